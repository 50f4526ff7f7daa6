"""Motifs whose results a careless algorithm or rewrite changes, though it is right on noise."""

import numpy as np
from onnx import TensorProto, helper

from . import data
from .builder import lowest
from .maps import epilogue
from .products import CHANNELS, project
from .reference import element_type


def magnitudes(g, shape):
    """Non-negative, with exact zeros or with small elements beside large ones."""
    x = g.array(shape, np.float64)
    x = g.pick(data.non_negative, data.loud_and_quiet)(g, x)
    return g.input(np.float32(g.pick(data.zero_regions, data.sparse)(g, x)))


def after_magnitude(g, y):
    """What turns a small error in the non-negative `y` into a large one, or into NaN."""
    tiny, kind = g.constant(g.pick(1e-6, 1e-12), y.dtype), g.randrange(5)
    if kind == 0:
        return g.node("Sqrt", g.pick(y, None) or g.node("Add", y, tiny))
    if kind == 1:
        return g.node("Log", g.node(g.pick("Add", "Max"), y, tiny))
    if kind == 2:
        return g.node("Div", y, g.node("Add", y, tiny))
    if kind == 3:
        return g.node("Pow", y, g.constant(g.pick(0.5, 0.25), y.dtype))
    return g.node(g.pick("Equal", "Greater"), y, g.constant(0, y.dtype))


def winograd_image(g):
    """A shape, that of a 3x3 filter, and attributes, for which Winograd's algorithm is offered."""
    shape = [g.pick(1, 1, 2), g.choice(CHANNELS[6:-2]), *g.sample(range(8, 26), 2)]
    attributes = {"pads": [g.pick(1, 1, 0)] * 4, "strides": [g.pick(1, 1, 2)] * 2}
    return shape, [g.choice(CHANNELS[6:-2]), shape[1], 3, 3], attributes


def one_signed_filter(g, _):
    """Its sums keep their sign and their zeros, whatever lies between them and their reader."""
    shape, filter_shape, attributes = winograd_image(g)
    sign = g.pick(1, 1, -1)
    weights = g.pick(np.abs(g.array(filter_shape, np.float32)), np.ones(filter_shape)) / shape[1]
    with g.precisely():
        x = magnitudes(g, shape)
        y = g.node("Conv", x, g.constant(sign * weights, np.float32), **attributes)
        y = y if sign > 0 else g.node("Neg", y)
        if g.one_in(3):
            y = g.node(g.pick("MaxPool", "AveragePool"), y, kernel_shape=[2, 2])
        return after_magnitude(g, y)


def filter_on_padding(g, _):
    """A filter of both signs gives exact zeros where an image is padded."""
    shape, filter_shape, attributes = winograd_image(g)
    weights = g.constant(g.array(filter_shape, np.float32, (9 * shape[1]) ** -0.5))
    with g.precisely():
        x = g.input(data.zero_regions(g, g.array(shape, np.float32)))
        y = g.node("Conv", x, weights, **attributes)
        if g.one_in(3):
            return g.node("Equal", y, g.constant(0, y.dtype))
        y = g.node("Abs", y)
        if g.one_in(2):
            return g.node("Pow", y, g.constant(0.5, y.dtype)) if g.one_in(3) else g.node("Sqrt", y)
        return g.node("Div", y, g.node("Max", y, g.constant(1e-12, y.dtype)))


def whole_numbers(g, shape, reach):
    """Their products and sums are exact in float32, in any order."""
    return np.float32(g.numbers.integers(-reach, reach, shape, endpoint=True))


def counting_filter(g, _):
    """Sums of whole numbers, which are then rounded or compared."""
    shape, filter_shape, attributes = winograd_image(g)
    with g.precisely():
        x, weights = g.input(whole_numbers(g, shape, 3)), whole_numbers(g, filter_shape, 2)
        y = g.node("Conv", x, g.constant(weights), exact=True, **attributes)
        if g.one_in(2):
            y = g.node("Mul", y, g.constant(g.pick(0.5, 0.25), y.dtype), exact=True)
        kind = g.randrange(3)
        if kind == 0:
            return g.node(g.pick("Floor", "Ceil", "Round", "Sign"), y)
        if kind == 1:
            return g.node("Cast", y, to=g.pick(TensorProto.INT32, TensorProto.BOOL))
        return g.node(g.pick("Equal", "Less", "GreaterOrEqual"), y, g.constant(2, y.dtype))


def batched_product(g, _):
    """Large enough for Strassen's algorithm, with samples along each axis that exporters use."""
    depth, columns = g.pick(256, 320, 386, 512), g.pick(256, 290, 384)
    batch, length = g.randint(2, 16), g.randint(5, 13)
    rows = g.randint(64, 150)
    shape, sample_axis = g.pick(
        ([rows, depth], 0),
        ([rows, 1, depth], 0),
        ([batch, length, depth], 0),
        ([length, batch, depth], 1),
        ([rows, depth, 1, 1], 0),
    )
    if len(shape) == 4:
        weights = g.constant(g.array([columns, depth, 1, 1], np.float32, depth**-0.5))
        return epilogue(g, g.node("Conv", g.fresh(shape, np.float32), weights))
    x = g.fresh(shape, np.float32, sample_axis)
    if len(shape) == 3 and g.one_in(2):
        x = g.node("Reshape", x, g.integers([-1, depth]))
    if x.rank == 3 or g.one_in(2):
        return epilogue(g, project(g, x, columns))
    weights = g.constant(g.array([columns, depth], np.float32, depth**-0.5))
    y = g.node("Gemm", x, weights, g.weights([columns], np.float32), transB=1)
    return epilogue(g, g.node("Reshape", y, g.integers([*shape[:-1], columns])))


def mixed_tokens(g, _):
    """A large product, and then one along the sequence: tokens may be paired, but no samples."""
    batch, length = g.randint(2, 6), g.randint(15, 40)
    depth, columns = g.pick(256, 320, 386, 512), g.pick(256, 290, 384)
    if g.one_in(2):
        x, order = g.fresh([batch, length, depth], np.float32), [0, 2, 1]
    else:
        x, order = g.fresh([length, batch, depth], np.float32, sample_axis=1), [1, 2, 0]
    if g.one_in(4):
        rows = project(g, g.node("Reshape", x, g.integers([-1, depth])), columns)
        y = g.node("Reshape", rows, g.integers([*x.shape[:2], columns]))
    else:
        y = project(g, x, columns)
    return project(g, g.node("Transpose", epilogue(g, y), perm=order), g.choice(CHANNELS[:8]))


def large_recurrence(g, _):
    """Its input's product, for all steps at once, is large enough for Strassen's algorithm."""
    op, gates = g.pick(("LSTM", 4), ("LSTM", 4), ("GRU", 3))
    depth, hidden = g.pick(256, 384), g.pick(64, 96)
    x = g.fresh([g.randint(2, 9), g.randint(8, 24), depth], np.float32, sample_axis=1)
    weights = [
        g.constant(g.array([1, gates * hidden, size], np.float32, size**-0.5))
        for size in (depth, hidden)
    ]
    return g.node(op, x, *weights, hidden_size=hidden)


def compensated_outliers(g, _):
    """A few channels are far larger than the rest and their weights as much smaller."""
    rows, depth, columns = g.randint(64, 150), g.pick(256, 384), g.pick(256, 384)
    factors = data.outlier_factors(g, depth, g.pick(1e3, 1e4, 1e5))
    g.is_delicate = True
    x = g.input(np.float32(g.array([rows, depth], np.float64) * factors))
    weights = g.array([depth, columns], np.float64, depth**-0.5) / factors[:, None]
    return g.node("MatMul", x, g.constant(weights, np.float32))


def filter_bank(g, _):
    """As a log-mel front end sums powers, of which most are far below the loudest."""
    frames, bins, bands = g.randint(64, 150), g.pick(256, 400), g.pick(128, 256)
    weights = np.abs(data.sparse(g, g.array([bins, bands], np.float32, 0.1)))
    with g.precisely():
        powers = magnitudes(g, [1, frames, bins])
        return after_magnitude(g, g.node("MatMul", powers, g.constant(weights)))


def constant_rows(g, _):
    """They normalise to the bias, however small epsilon is."""
    shape = [g.randint(1, 3), g.pick(2, 4, 6), g.pick(3, 7, 64, 100, 768)]
    dtype, options = g.pick(np.float32, np.float32, np.float64), {"epsilon": g.pick(1e-12, 1e-5)}
    op = g.pick("LayerNormalization", "InstanceNormalization", "GroupNormalization")
    x = data.constant_rows(g, g.array(shape, np.float64), 2 if op == "GroupNormalization" else 1)
    if op == "LayerNormalization":
        options["axis"] = -1
    elif op == "GroupNormalization":
        options |= {"num_groups": 2, "stash_type": element_type(dtype)}
    size = shape[-1 if op == "LayerNormalization" else 1]
    scale, bias = (g.weights([size], dtype) for _ in range(2))
    return g.node(op, g.input(x.astype(dtype)), scale, bias, **options)


def large_addend(g, _):
    """Adding a large number and taking it away again rounds, so the two must not cancel."""
    depth, channels, unit = g.choice(CHANNELS[5:]), g.choice(CHANNELS[3:]), 2.0 ** -g.randint(6, 16)
    if g.one_in(2):
        op, shape, weight_shape, along = "MatMul", [9, depth], [depth, channels], [channels]
    else:
        op, shape, weight_shape, along = "Conv", [2, depth, 5], [channels, depth, 1], [channels, 1]

    def per_channel(options):
        return g.numbers.choice(options, g.pick(along, along, []))

    # Every step is exact, or is one addition.
    large = per_channel([3 * 2**24, 3 * 2**25, -3 * 2**25]) * unit
    steps = [("Add", large), g.pick(("Sub", large), ("Add", -large))]
    place = g.randrange(3)
    scale = per_channel([0.5, 2, 4] if place == 1 else [0.75, 1.25, -3, 2])
    if place == 1:
        steps[1] = (steps[1][0], steps[1][1] * scale)
    steps.insert(place, ("Mul", scale))
    g.is_delicate = True
    x, weights = whole_numbers(g, shape, 60) * np.float32(unit), whole_numbers(g, weight_shape, 9)
    y = g.node(op, g.input(x), g.constant(weights), exact=True, pooled=False)
    for step in steps:
        y = g.node(
            step[0], y, g.constant(step[1], np.float32), exact=True, pooled=step is steps[-1]
        )
    return y


def chain(g, *steps):
    """A group of nodes. A step is an operator, then values or the places of earlier steps."""
    names = [f"inner{len(g.nodes)}_{place}" for place in range(len(steps))]
    return g.group(
        [
            helper.make_node(op, [names[v] if isinstance(v, int) else v.name for v in read], [name])
            for (op, *read), name in zip(steps, names, strict=True)
        ]
    )


def beyond_half_range(g, _):
    """Float16 models whose intermediate values overflow that type. A CPU keeps them in float32."""
    shape = [g.randint(1, 3), g.randint(1, 20), g.pick(7, 32, 64, 100)]
    x = g.array(shape, np.float64)
    if g.one_in(2):
        is_seen = g.numbers.random(shape[1:]) < 0.7
        is_seen[:, 0] |= g.one_in(2)
        mask = g.operand(np.float16(np.where(is_seen, 0, lowest(np.float16))))
        # Where all are masked, float32 holds these exactly beside the masks.
        scores = g.input(np.float16(np.round(x * 16) / 16))
        return chain(g, ("Add", scores, mask), ("Add", 0, mask), ("Softmax", 1))
    x = g.input(np.float16(x * data.outlier_factors(g, shape[-1], g.pick(400, 3000))))
    last, two, epsilon = g.integers([-1]), *(g.constant(c, np.float16) for c in (2, 1e-5))
    return chain(
        g,
        ("ReduceMean", x, last),
        ("Sub", x, 0),
        g.pick(("Pow", 1, two), ("Mul", 1, 1)),
        ("ReduceMean", 2, last),
        ("Add", 3, epsilon),
        ("Sqrt", 4),
        ("Div", 1, 5),
    )
