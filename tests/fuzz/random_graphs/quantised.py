"""Quantised networks as quantisers write them, and their near misses."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
from onnx import TensorProto

from . import views
from .builder import Value, error_of, is_near_halfway, require
from .data import along, outlier_factors
from .maps import epilogue
from .products import CHANNELS, random_taps, window
from .quantised_reference import LAYOUTS, domain_of, real_result, saturated

BYTES = [np.dtype("uint8"), np.dtype("int8")]
# The operator on quantised tensors that stands for each float one.
INTEGER_FORMS = {layout.float_op: op for op, layout in LAYOUTS.items()}


class Quantised(NamedTuple):
    """`axis` is that of a scale and a zero point that are vectors."""

    steps: Value
    scale: Value
    zero: Value
    axis: int = 1

    @property
    def shape(self):
        return self.steps.shape

    @property
    def rank(self):
        return self.steps.rank

    @property
    def is_plain(self):
        """Whether the operators on quantised tensors take it."""
        return self.scale.data.size == 1 and self.steps.dtype in BYTES


def full_range(g, shape, dtype):
    """Any bytes, or only the extremes, whose products overflow 16 bits when added in pairs."""
    require(math.prod(shape) <= 300_000)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if g.one_in(4):
        return np.where(g.numbers.random(shape) < g.pick(0.5, 0.9, 0.1), high, low).astype(dtype)
    return g.numbers.integers(low, high, shape, dtype, endpoint=True)


def any_zero_point(g, dtype, shape=()):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    middle = (low + high + 1) // 2
    near_middle = g.numbers.integers(middle - 20, middle + 20, shape)
    zero = g.pick(middle, near_middle, near_middle, g.pick(low, high), full_range(g, shape, dtype))
    return np.broadcast_to(zero, shape).astype(dtype)


def weight_bytes(g, shape, axis):
    """With their scales and zero points, which are for each index along `axis` or for all."""
    dtype = g.pick(BYTES[1], BYTES[1], BYTES[0])
    channels = () if g.one_in(3) else (shape[axis],)
    is_symmetric = dtype == np.int8 and not g.one_in(3)
    zero = np.zeros(channels, dtype) if is_symmetric else any_zero_point(g, dtype, channels)
    scale = g.numbers.uniform(0.5, 2, channels) / 74 / math.sqrt(math.prod(shape) / shape[axis])
    if channels and g.one_in(6):
        scale *= outlier_factors(g, shape[axis], g.pick(10, 0.01))
    return full_range(g, shape, dtype), np.float32(scale), zero


class Network:
    """The layers of one file have one style. Each takes and gives a Quantised."""

    def __init__(self, g):
        self.g = g
        self.dtype = g.choice(BYTES)
        self.has_integer_forms = g.one_in(3)
        self.has_powers_of_two = g.one_in(12)
        self.tensors = []
        self._dequantised = {}

    def node(self, op, *operands, **options):
        return self.g.node(op, *operands, pooled=False, **options)

    def parameters(self, real, shadow, dtype, axis=None):
        """A scale and a zero point as calibration gives them, or ones that saturate.

        Mostly the scale leaves no element near halfway between two steps. Every engine then gives
        the same tensor, and it need not be an output, which would stop it from being fused away.
        """
        g, limits = self.g, np.iinfo(dtype)
        others = None if axis is None else tuple(d for d in range(real.ndim) if d != axis)
        low, high = np.minimum(real.min(others), 0), np.maximum(real.max(others), 0.01)
        if dtype.kind == "i" and g.one_in(3):
            scale, zero = np.maximum(-low, high) / min(limits.max, 500), np.zeros_like(low)
        else:
            scale = (high - low) / min(limits.max - limits.min, 1000)
            zero = saturated(np.rint(limits.min - low / scale), dtype)
        scale = np.float32(scale * g.pick(1, 1, 1, 0.8, 0.4))
        if self.has_powers_of_two:
            scale = np.exp2(np.round(np.log2(scale)))
        elif axis is None and not g.one_in(10):
            scale = scale_without_ties(g, scale, real, shadow)
        if axis is None and not self.has_integer_forms and g.one_in(12):
            scale, zero = np.reshape(scale, 1), np.reshape(zero, 1)
        return (g.operand if g.one_in(4) else g.constant)(scale), g.constant(zero, dtype)

    def quantise(self, x, like=None):
        """With the scale and zero point of `like`, or with its own."""
        g, dtype, axis = self.g, self.dtype, None
        if g.one_in(15):
            dtype = g.pick(*BYTES, *BYTES, np.dtype("int16"))
        if x.rank > 1 and g.one_in(25):
            axis = 1
        is_shared = like and like.is_plain
        scale, zero = like[1:3] if is_shared else self.parameters(x.data, x.shadow, dtype, axis)
        return self.keep(self.node("QuantizeLinear", x, scale, zero, rounds=True), scale, zero)

    def keep(self, steps, scale, zero):
        self.tensors.append(Quantised(steps, scale, zero))
        return self.tensors[-1]

    def dequantise(self, q):
        """Readers share one node, or each has its own."""
        if q.steps not in self._dequantised or self.g.one_in(2):
            zero = None if not q.zero.data.any() and self.g.one_in(3) else q.zero
            real = self.node("DequantizeLinear", q.steps, q.scale, zero, axis=q.axis, exact=True)
            self._dequantised[q.steps] = real
        return self._dequantised[q.steps]

    def source(self, shape, is_constant=False):
        """A tensor that no layer makes."""
        g = self.g
        if not is_constant and g.one_in(2):
            return self.quantise(g.fresh(shape, np.float32))
        steps = (g.constant if is_constant else g.input)(full_range(g, shape, self.dtype))
        scale = g.constant(2**-6 if self.has_powers_of_two else g.uniform(0.005, 0.05), np.float32)
        return self.keep(steps, scale, g.constant(any_zero_point(g, self.dtype)))

    def like(self, q):
        """Another tensor of that shape."""
        others = [t for t in self.tensors if t is not q and t.shape == q.shape]
        return self.g.choice(others) if others and not self.g.one_in(5) else self.source(q.shape)

    def weights(self, shape, axis):
        """Stored as bytes, or as floats that the graph quantises, as after training for it."""
        g = self.g
        steps, scale, zero = weight_bytes(g, shape, axis)
        parameters = g.constant(scale), g.constant(zero)
        if not g.one_in(6):
            return Quantised((g.operand if g.one_in(2) else g.constant)(steps), *parameters, axis)
        near = steps + g.numbers.uniform(-0.4, 0.4, shape) - along(axis, zero, len(shape))
        real = g.constant(near * along(axis, scale, len(shape)), np.float32)
        steps = self.node("QuantizeLinear", real, *parameters, axis=axis)
        return Quantised(steps, *parameters, axis)

    def bias(self, q, weights):
        """In units of a product of two steps."""
        g = self.g
        unit = np.float32(q.scale.data.flat[0] * weights.scale.data)
        steps = g.numbers.normal(0, 1, weights.shape[weights.axis]) / unit
        steps = g.constant(np.clip(steps, -1e9, 1e9), np.int32)
        return Quantised(steps, g.constant(unit), g.constant(np.zeros(unit.shape, np.int32)), 0)

    def layer(self, op, *operands, bias=None, like=None, **attributes):
        """`op` between dequantising and quantising, or its integer form."""
        if self._has_integer_form(op, operands):
            return self._integer_form(INTEGER_FORMS[op], operands, bias, like, attributes)
        reals = [self.dequantise(q) if isinstance(q, Quantised) else q for q in operands]
        if bias:
            reals.append(self._real_bias(bias))
        y = self.node(op, *reals, **attributes)
        return self.quantise(y if like else self._activation(y), like)

    def _real_bias(self, bias):
        """Some quantisers leave it as floats, or give it a scale of its own."""
        g = self.g
        if g.one_in(4):
            return g.constant(g.array(bias.shape, np.float32))
        if g.one_in(8):
            bias = bias._replace(scale=g.constant(bias.scale.data * np.float32(0.7)))
        return self.dequantise(bias)

    def _activation(self, y):
        """What stays float before the next QuantizeLinear."""
        g, kind = self.g, self.g.randrange(14)
        if kind < 3:
            return self.node(g.pick("Relu", "Relu", "LeakyRelu", "HardSwish"), y)
        if kind == 3:
            return self.node("Clip", y, *(g.constant(limit, y.dtype) for limit in (0, 6)))
        if kind == 4:
            return self.node("Mul", y, self.node("Sigmoid", y))
        if kind == 5:
            others = [t for t in self.tensors if t.shape == y.shape]
            return self.node("Add", y, self.dequantise(g.choice(others))) if others else y
        return y

    def _has_integer_form(self, op, operands):
        tensors = [q for q in operands if isinstance(q, Quantised)]
        data = tensors[:1] if op in ("Conv", "Gemm", "MatMul") else tensors
        return (
            self.has_integer_forms
            and op in INTEGER_FORMS
            and all(q.is_plain and q.steps.dtype == self.dtype for q in data)
            and all(
                q.steps.dtype in BYTES and (q.is_plain or q not in self.tensors) for q in tensors
            )
        )

    def _integer_form(self, op, operands, bias, like, attributes):
        g, layout = self.g, LAYOUTS[op]
        if op == "QLinearSoftmax":
            attributes["opset"] = 13
        if op.endswith("Pool"):
            attributes["channels_last"] = int(g.one_in(4))
        if attributes.get("channels_last"):
            operands = [self._with_axis_moved(operands[0], 1, -1)]
        inputs = {0: operands[0]} if op == "QLinearWhere" else {}
        for at, q in zip(layout.tensors, operands[len(inputs) :], strict=False):
            inputs.update(enumerate(q[:3], at))
        if bias:
            inputs[layout.bias] = bias.steps

        def add(**options):
            listed = map(inputs.get, range(max(inputs) + 1))
            return self.node(op, *listed, domain=domain_of(op), **options, **attributes)

        if op == "QGemm" and g.one_in(5):
            return self.quantise(add())
        arrays = [inputs[at].data if at in inputs else None for at in range(max(inputs) + 4)]
        real = real_result(op, arrays, attributes)
        scale, zero = like[1:3] if like else self.parameters(real, real, self.dtype)
        inputs.update(enumerate((scale, zero), layout.result_scale))
        y = self.keep(add(rounds=True), scale, zero)
        return self._with_axis_moved(y, -1, 1) if attributes.get("channels_last") else y

    def _with_axis_moved(self, q, source, place):
        order = list(range(q.rank))
        order.insert(place % q.rank, order.pop(source))
        return self.keep(self.node("Transpose", q.steps, perm=order), q.scale, q.zero)


def scale_without_ties(g, scale, real, shadow):
    """Slightly above `scale`. A large tensor may have none."""
    distinct, places = np.unique(real.astype(np.float64), return_index=True)
    error = error_of(real, shadow).flat[places]
    for candidate in np.float32(scale * g.numbers.uniform(1, 1.03, 150)):
        if not is_near_halfway(distinct / candidate, error / candidate):
            return candidate
    return scale


def convolve(net, q, channels, attributes, group=1):
    weights = net.weights([channels, q.shape[1] // group, *attributes["kernel_shape"]], 0)
    bias = None if net.g.one_in(4) else net.bias(q, weights)
    return net.layer("Conv", q, weights, bias=bias, group=group, **attributes)


def same_size_convolution(net, q, channels, tap=1):
    require(3 <= q.rank <= 5)
    rank = q.rank - 2
    return convolve(net, q, channels, {"kernel_shape": [tap] * rank, "pads": [tap // 2] * 2 * rank})


def convolution(net, q):
    g = net.g
    require(3 <= q.rank <= 5)
    group = g.choice([n for n in (1, 1, 1, 1, 1, 2, 3, 4) if q.shape[1] % n == 0])
    channels = group * math.ceil(g.choice(CHANNELS) / group)
    return convolve(net, q, channels, window(g, q, random_taps(g, q)), group)


def depthwise(net, q):
    g = net.g
    require(3 <= q.rank <= 5)
    taps = g.pick(random_taps(g, q), [3] * (q.rank - 2))
    return convolve(net, q, q.shape[1] * g.pick(1, 1, 1, 2), window(g, q, taps), q.shape[1])


def bottleneck(net, q):
    g = net.g
    inner = same_size_convolution(net, q, g.choice(CHANNELS), g.pick(1, 3))
    inner = g.pick(silu, lambda _, same: same)(net, inner)
    outer = same_size_convolution(net, inner, q.shape[1], g.pick(1, 3))
    return net.layer("Add", *g.sample([q, outer], 2))


def transposed_convolution(net, q):
    g = net.g
    require(q.rank == 4)
    weights = net.weights([q.shape[1], g.choice(CHANNELS[:10]), 2, 2], 1)
    return net.layer("ConvTranspose", q, weights, bias=net.bias(q, weights), strides=[2, 2])


def matrix_product(net, q):
    g, columns = net.g, net.g.choice(CHANNELS)
    require(q.rank > 1)
    if g.one_in(4):
        return net.layer("MatMul", q, net.source([*q.shape[:-2], q.shape[-1], columns]))
    if g.one_in(2):
        return net.layer("MatMul", q, net.weights([q.shape[-1], columns], 1))
    if q.rank > 2:
        q = moved(net, q, lambda g, x: g.node("Flatten", x, axis=g.pick(1, q.rank - 1)))
    flip = g.randint(0, 1)
    weights = net.weights([columns, q.shape[1]] if flip else [q.shape[1], columns], 1 - flip)
    bias = None if g.one_in(4) else net.bias(q, weights)
    return net.layer("Gemm", q, weights, bias=bias, transB=flip, alpha=g.pick(1.0, 1.0, 0.5))


def four_bit_product(net, q):
    """Its weights have a scale for each column, or for each block of a column."""
    g = net.g
    require(q.rank > 1)
    depth, columns, block = q.shape[-1], g.choice(CHANNELS), g.pick(0, 16, 32)
    dtype, low = g.pick((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0))
    shape = [math.ceil(depth / block), columns] if block else [columns]
    steps = g.constant(g.numbers.integers(low, low + 16, [depth, columns]), dtype)
    scale = g.constant(g.numbers.uniform(0.1, 0.4, shape) / math.sqrt(depth), np.float32)
    zero = g.pick(None, g.constant(g.numbers.integers(low + 6, low + 10, shape), dtype))
    attributes = {"axis": 0, "block_size": block} if block else {"axis": 1}
    weights = net.node("DequantizeLinear", steps, scale, zero, **attributes)
    return net.quantise(net.node("MatMul", net.dequantise(q), weights))


def attention(net, q):
    g = net.g
    require(q.rank > 1 and q.shape[-2] <= 100)
    batch, keys = q.shape[:-2], g.randint(2, 50)
    scores = net.layer("MatMul", q, net.source([*batch, q.shape[-1], keys]))
    shares = net.layer("Softmax", scores, axis=-1)
    return net.layer("MatMul", shares, net.source([*batch, keys, g.choice(CHANNELS)]))


def arithmetic(net, q):
    g = net.g
    if g.one_in(3):
        shape = [g.pick(size, 1) for size in q.shape]
        other = net.source(shape[g.randrange(q.rank) :], is_constant=g.one_in(2))
    else:
        other = q if g.one_in(8) else net.like(q)
    return net.layer(g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub"), *g.sample([q, other], 2))


def selection(net, q):
    return net.layer("Where", net.g.input(net.g.array(q.shape, bool)), q, net.like(q))


def activation(net, q):
    op = net.g.pick("Sigmoid", "Sigmoid", "LeakyRelu", "Relu", "HardSwish", "Tanh", "Softmax")
    attributes = {"LeakyRelu": {"alpha": 0.1}, "Softmax": {"axis": net.g.pick(-1, q.rank // 2)}}
    return net.layer(op, q, **attributes.get(op, {}))


def silu(net, q):
    """With the sigmoid quantised too, as ONNX Runtime writes it."""
    return net.layer("Mul", *net.g.sample([q, net.layer("Sigmoid", q)], 2))


def concat(net, q):
    """Of pieces with their own scales, or with that of the first."""
    g = net.g
    axis = views.favourite_axis(g, q)

    def piece():
        if q.rank > 2 and axis == 1 and g.one_in(2):
            return same_size_convolution(net, q, g.choice(CHANNELS))
        if g.one_in(3):
            return net.layer(g.pick("Relu", "Sigmoid"), q, like=q)
        return net.like(q)

    pieces = [q] + [piece() for _ in range(g.pick(1, 1, 2))]
    return net.layer("Concat", *g.sample(pieces, len(pieces)), like=g.pick(q, None), axis=axis)


def cross_stage(net, q):
    """A convolution, a split, work on one half, and a convolution of all the pieces."""
    g = net.g
    q = silu(net, same_size_convolution(net, q, g.pick(8, 16, 32, 34)))
    halves = g.results("Split", 2, net.dequantise(q), axis=1, num_outputs=2)
    pieces = [net.quantise(half, g.pick(q, q, None)) for half in halves]
    joined = net.layer("Concat", *pieces, bottleneck(net, pieces[1]), axis=1)
    return same_size_convolution(net, joined, g.choice(CHANNELS))


def pool(net, q):
    g = net.g
    require(3 <= q.rank <= 5)
    if g.one_in(4):
        means = net.layer("GlobalAveragePool", q)
        return net.layer("Mul", q, net.layer("Sigmoid", means)) if g.one_in(2) else means
    attributes = window(g, q, [g.pick(2, 3, 3, 5)] * (q.rank - 2))
    del attributes["dilations"]
    if g.one_in(2):
        return moved(net, q, lambda g, x: g.node("MaxPool", x, **attributes))
    counts_padding = g.randint(0, 1)
    like = g.pick(q, None)
    return net.layer("AveragePool", q, like=like, count_include_pad=counts_padding, **attributes)


def resize(net, q):
    g = net.g
    require(q.rank == 4)
    scales = g.constant([1, 1, *g.pick([2, 2], [2, 2], [3, 2], [1.5, 2.5], [0.5, 0.5])], np.float32)
    if g.one_in(4):
        return net.layer("Resize", q, None, scales, like=g.pick(q, None), mode="linear")
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = moved(net, q, lambda g, x: g.node("Resize", x, None, scales, **nearest))
    return concat(net, y) if g.one_in(2) else y


def moved(net, q, motif):
    """`motif` on the bytes themselves, or between a pair of nodes that mostly keep the scale."""
    g = net.g
    if q.is_plain and (net.has_integer_forms or g.one_in(6)):
        return net.keep(motif(g, q.steps), q.scale, q.zero)
    return net.quantise(motif(g, net.dequantise(q)), g.pick(q, q, q, None))


def view(net, q):
    return moved(net, q, net.g.pick(views.transpose, views.reshape, views.slice_, views.pad))


LAYERS = {
    convolution: 10,
    depthwise: 5,
    bottleneck: 2,
    cross_stage: 1,
    transposed_convolution: 0.5,
    matrix_product: 5,
    four_bit_product: 1,
    attention: 1,
    arithmetic: 4,
    selection: 0.5,
    activation: 2,
    silu: 3,
    concat: 3,
    pool: 4,
    resize: 2,
    view: 2,
}


def network(g, x):
    """A few layers, on `x` or on an input of their own."""
    net = Network(g)
    with g.unpooled():
        if x.dtype == np.float32 and x.rank > 1 and x.data.size < 20_000 and g.one_in(2):
            q = net.quantise(x)
        else:
            image = [g.pick(1, 1, 2, 3), g.choice(CHANNELS), g.randint(1, 16), g.randint(2, 18)]
            tokens = [g.randint(1, 3), g.randint(1, 40), g.choice(CHANNELS + [130, 384])]
            q = net.source(g.pick(image, image, image, image, tokens, tokens[1:]))
        remaining = g.randint(1, 4)
        for layer in g.choices(list(LAYERS), list(LAYERS.values()), k=8):
            with g.attempt():
                require(remaining > 0)
                q = layer(net, q)
                remaining -= 1
    if g.one_in(4):
        return q.steps
    y = g.node("DequantizeLinear", *q[:3])
    if q.rank > 1 and g.one_in(5):
        # A last layer whose result stays float.
        weights = net.weights([q.shape[-1], g.choice(CHANNELS)], 1)
        return epilogue(g, g.node("MatMul", y, net.dequantise(weights)))
    return y


def integer_sums(g, steps, zero):
    """A ConvInteger or a MatMulInteger, and its weights' scale in a shape that broadcasts."""
    require(steps.rank > 1)
    columns = g.choice(CHANNELS)
    if 3 <= steps.rank <= 5 and steps.shape[1] <= 600 and not g.one_in(4):
        channels, taps = steps.shape[1], random_taps(g, steps)
        group = g.choice([n for n in (1, 1, 1, 2, channels) if channels % n == 0])
        shape = [group * math.ceil(columns / group), channels // group, *taps]
        op, axis, attributes = "ConvInteger", 0, window(g, steps, taps) | {"group": group}
    else:
        op, axis, attributes, shape = "MatMulInteger", 1, {}, [steps.shape[-1], columns]
    weights, scale, weight_zero = weight_bytes(g, shape, axis)
    weight_zero = g.constant(weight_zero) if weight_zero.any() or g.one_in(2) else None
    sums = g.node(op, steps, g.operand(weights), zero, weight_zero, **attributes)
    if op == "ConvInteger" and scale.ndim:
        scale = along(1, scale, sums.rank)
    return sums, g.constant(scale)


def integer_product(g, x):
    """Some are so deep that their sums pass 2^24, which float32 would round."""
    if g.one_in(4):
        shape = g.pick([g.randint(1, 20), g.randint(1100, 3000)], [1, g.randint(150, 400), 4, 5])
        x = g.input(full_range(g, shape, g.choice(BYTES)))
    elif x.dtype not in BYTES:
        x = g.input(full_range(g, x.shape, g.choice(BYTES)))
    zero = None if g.one_in(4) else g.operand(any_zero_point(g, x.dtype))
    return epilogue(g, integer_sums(g, x, zero)[0])


def dynamic_layers(g, x):
    """As ONNX Runtime's dynamic quantiser writes them."""
    if x.dtype != np.float32 or x.rank < 2:
        x = g.fresh([g.randint(1, 3), g.randint(1, 30), g.choice(CHANNELS)], np.float32)
    for _ in range(g.pick(1, 1, 2)):
        # The zero point is rounded too, and moves every element.
        low, high = min(x.data.min(), 0), max(x.data.max(), 0)
        require(not is_near_halfway(255 * low / (high - low), 0.05))
        steps, scale, zero = g.results("DynamicQuantizeLinear", 3, x, rounds=True, pooled=False)
        with g.unpooled():
            sums, weight_scale = integer_sums(g, steps, zero)
            factor = g.node("Mul", scale, weight_scale, exact=True, pooled=False)
            real = g.node("Cast", sums, to=TensorProto.FLOAT)
        x = epilogue(g, g.node("Mul", real, factor))
    return x
