"""Elementwise motifs. A motif takes the builder and a value, and returns the last value it made."""

import numpy as np
from onnx import TensorProto, helper

from .builder import NOISE, require, root_mean_square
from .reference import element_type, is_float, is_half

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
FLOATS = [np.dtype(t) for t in ("float32", "float64", "float16", BFLOAT16)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]

ACTIVATIONS = """Relu Relu Relu Sigmoid Tanh LeakyRelu Elu Selu Celu HardSigmoid HardSwish Softplus
    Softsign Mish Gelu Erf Exp Abs Neg Sin Identity"""


def activation(g, x):
    require(x.dtype.kind != "b")
    if not is_float(x.dtype):
        return g.node(g.pick("Abs", "Neg", "Relu", "Sign", "BitwiseNot"), x)
    if g.one_in(8):
        low, high = (g.pick(None, g.constant(limit, x.dtype)) for limit in (-0.5, 1.25))
        return g.node("Clip", x, low, high)
    if g.one_in(8):
        positive = g.node("Add", g.node("Abs", x), g.constant(0.5, x.dtype))
        return g.node(g.pick("Sqrt", "Log", "Reciprocal"), positive)
    if g.one_in(12):
        return g.node("Pow", x, g.constant(g.pick(1, 2, 3), x.dtype))
    return g.node(g.choice(ACTIVATIONS.split()), x)


def gate(g, x):
    """SiLU, and what only looks like it."""
    source = g.pick(x, x, x, None) or g.like(x)
    factors = [x, g.node(g.pick("Sigmoid", "Sigmoid", "Sigmoid", "Tanh"), source)]
    g.shuffle(factors)
    return g.node(g.pick("Mul", "Mul", "Mul", "Add"), *factors)


def combine(g, a, b):
    if a.dtype.kind == "b":
        return g.node(g.pick("And", "Or", "Xor"), a, b)
    ops = ["Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"]
    if not is_float(a.dtype):
        ops += ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    return g.node(g.choice(ops), *g.sample([a, b], 2))


def broadcast_shape(g, x):
    """Mostly one number for each channel, or for each column."""
    kept = g.pick({1}, {1}, {1}, {x.rank - 1}, set(), {d for d in range(x.rank) if g.one_in(2)})
    shape = [size if d in kept else 1 for d, size in enumerate(x.shape)]
    while shape and shape[0] == 1 and not g.one_in(3):
        shape.pop(0)
    return shape


def scale_or_shift(g, x):
    """What can move into weights, and near misses: other axes, a reversed difference, zeros."""
    data = g.array(broadcast_shape(g, x), x.dtype)
    if x.dtype.kind != "b" and g.one_in(4):
        divisor = np.asarray(np.abs(data) + 1).astype(x.dtype)
        require((divisor > 0).all())
        op = "Div" if is_float(x.dtype) else g.pick("Div", "Mod")
        return g.node(op, x, g.operand(divisor))
    if g.one_in(8):
        data.flat[0] = g.pick(0, 1)
    if is_float(x.dtype) and g.one_in(10):
        return g.node("PRelu", x, g.operand(data))
    return combine(g, x, g.operand(data))


def batch_normalization(g, x):
    require(x.rank >= 2 and is_float(x.dtype))
    scale, bias, mean = (g.weights([x.shape[1]], x.dtype) for _ in range(3))
    variance = g.operand(g.numbers.uniform(0.3, 2, x.shape[1]).astype(x.dtype))
    return g.node("BatchNormalization", x, scale, bias, mean, variance, epsilon=g.pick(1e-5, 0.1))


def residual(g, x):
    def broadcasts(other):
        return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], other.shape[::-1]))  # noqa: B905

    return combine(g, x, x if g.one_in(10) else g.like(x, g.pick(None, None, broadcasts)))


def cast(g, x):
    wanted = g.pick(FLOATS[0], g.choice(FLOATS), g.choice(TYPES))
    if is_float(x.dtype) and not is_float(wanted):
        # Out of the type's range the result is undefined.
        require(x.is_exact and np.abs(x.data).max() < 120)
        x = g.node("Abs", x) if wanted.kind == "u" else x
    # A reference that passes through float32 would round twice.
    require(not (is_half(wanted) and x.dtype == np.float64))
    return g.node("Cast", x, to=element_type(wanted), exact=x.is_exact)


def threshold_in_a_gap(g, x):
    """A number amid the elements of `x` that is near none of them."""
    ordered = np.sort(x.data.astype(np.float64), axis=None)
    middle = ordered[ordered.size // 10 : ordered.size - ordered.size // 10]
    require(middle.size > 1)
    widest = np.argmax(np.diff(middle))
    low, high = middle[widest : widest + 2]
    require(high - low > 200 * NOISE[x.dtype.name] * root_mean_square(ordered))
    return g.constant((low + high) / 2, x.dtype)


def compare_and_select(g, x):
    require(x.dtype.kind != "b")
    other = g.like(x) if x.is_exact else threshold_in_a_gap(g, x)
    require(other.is_exact)
    op = g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal")
    condition = g.node(op, x, other)
    if g.one_in(4):
        condition = g.node("Not", condition)
    choices = [x, g.pick(None, g.weights(broadcast_shape(g, x), x.dtype)) or g.like(x)]
    return g.node("Where", condition, *g.sample(choices, 2))


def rounding(g, x):
    require(x.is_exact and is_float(x.dtype))
    return g.node(g.pick("Floor", "Ceil", "Round", "Sign"), x)


def quantization(g, x):
    require(x.dtype == np.float32 and x.is_exact)
    # A power of two divides exactly.
    scale, zero = g.constant(g.pick(2**-4, 2**-6), x.dtype), g.array([], g.pick("int8", "uint8"))
    small = g.node("QuantizeLinear", x, scale, g.constant(zero))
    return g.node("DequantizeLinear", small, scale, g.constant(zero), exact=True)


def epilogue(g, x):
    """Up to three of the maps that follow a product."""
    for _ in range(g.pick(0, 1, 1, 2, 2, 3)):
        x = g.pick(activation, gate, scale_or_shift, scale_or_shift, batch_normalization, residual)(
            g, x
        )
    return x
