"""Motifs around convolutions, pools and matrix products."""

import math

import numpy as np

from .builder import require
from .maps import activation, combine, epilogue, scale_or_shift
from .reference import is_float
from .views import concat, pad, split, split_and_rejoin

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 16, 17, 24, 31, 32, 32, 33, 48, 64, 80]


def require_image(x):
    require(3 <= x.rank <= 5 and is_float(x.dtype) and x.shape[1] <= 300)


def filters(g, shape, dtype, terms):
    """Weights that keep a sum of `terms` near 1: plain, computed from constants, or shared."""
    used = [g.values[name] for name in sorted(g.constants)]
    used = [value for value in used if value.shape == shape and value.dtype == dtype]
    if used and g.one_in(2):
        return g.choice(used)
    if g.one_in(8):
        stored = g.weights(shape[::-1], dtype, terms**-0.5)
        return g.node("Transpose", stored, pooled=False)
    return g.weights(shape, dtype, terms**-0.5)


def window(g, x, taps):
    """Attributes of a window of `taps` that fits `x`."""
    rank = x.rank - 2
    if g.one_in(3):
        dilations = [g.pick(1, 1, 2) for _ in taps]
        strides = [g.pick(1, 1, 2, 3) for _ in taps]
        pads = [g.randint(0, min(2, tap - 1)) for _ in range(2) for tap in taps]
    else:
        dilations, strides = [1] * rank, [g.pick(1, 1, 2)] * rank
        pads = [(tap - 1) // 2 for tap in taps] * 2
    for d in range(rank):
        require((taps[d] - 1) * dilations[d] < x.shape[d + 2] + pads[d] + pads[d + rank])
    return {"kernel_shape": taps, "strides": strides, "pads": pads, "dilations": dilations}


def random_taps(g, x):
    if g.one_in(6) or x.rank == 5:
        return [g.randint(1, 3) for _ in x.shape[2:]]
    return [g.pick(1, 1, 1, 2, 3, 3, 3, 3, 5)] * (x.rank - 2)


def convolve(g, x, channels, attributes, group=1):
    shape = [channels, x.shape[1] // group, *attributes["kernel_shape"]]
    weights = filters(g, shape, x.dtype, math.prod(shape[1:]))
    bias = None if g.one_in(3) else g.weights([channels], x.dtype)
    return g.node("Conv", x, weights, bias, group=group, **attributes)


def same_size_convolution(g, x, channels=None, tap=None):
    require_image(x)
    tap, rank = tap or g.pick(1, 3), x.rank - 2
    attributes = {"kernel_shape": [tap] * rank, "pads": [tap // 2] * 2 * rank}
    return epilogue(g, convolve(g, x, channels or x.shape[1], attributes))


def convolution(g, x):
    require_image(x)
    if g.one_in(8):
        x = pad(g, x, first_axis=2)
    group = g.choice([n for n in (1, 1, 1, 1, 1, 2, 3, 4) if x.shape[1] % n == 0])
    channels = group * math.ceil(g.choice(CHANNELS) / group)
    return epilogue(g, convolve(g, x, channels, window(g, x, random_taps(g, x)), group))


def three_by_three(g, x):
    """Wide and large enough for Winograd's algorithm to be offered."""
    require(x.rank == 4 and x.dtype == np.float32)
    if min(x.shape[1:]) < 8:
        x = g.fresh([x.shape[0], g.choice(CHANNELS[5:]), *g.sample(range(6, 30), 2)], x.dtype)
    pads = [1] * 4 if g.one_in(2) else [g.randint(0, 2) for _ in range(4)]
    attributes = {"kernel_shape": [3, 3], "strides": [g.pick(1, 2)] * 2, "pads": pads}
    return epilogue(g, convolve(g, x, g.choice(CHANNELS[5:]), attributes))


def depthwise(g, x):
    require_image(x)
    channels = x.shape[1] * g.pick(1, 1, 1, 2)
    y = epilogue(g, convolve(g, x, channels, window(g, x, random_taps(g, x)), x.shape[1]))
    return same_size_convolution(g, y, g.choice(CHANNELS), 1) if g.one_in(2) else y


def siblings(g, x):
    """Convolutions of one value, whose windows are the same or nearly so."""
    require_image(x)
    taps = random_taps(g, x)
    attributes = window(g, x, taps)
    results = []
    for _ in range(g.pick(2, 2, 3)):
        own = window(g, x, taps) if g.one_in(4) else attributes
        results.append(epilogue(g, convolve(g, x, g.choice(CHANNELS), own)))
    return g.node("Concat", *results, axis=1) if g.one_in(2) else results[-1]


def bottleneck(g, x):
    require_image(x)
    inner = same_size_convolution(g, x, g.choice(CHANNELS))
    return g.node("Add", x, same_size_convolution(g, inner, x.shape[1]))


def cross_stage(g, x):
    """A convolution, a split, work on one piece, and a convolution of all the pieces."""
    x = same_size_convolution(g, x, g.pick(8, 16, 24, 32, 34), 1)
    joined = split_and_rejoin(g, x, g.pick(same_size_convolution, bottleneck))
    return same_size_convolution(g, joined, g.choice(CHANNELS), 1)


def transposed_convolution(g, x):
    require_image(x)
    taps = [g.randint(1, 4) for _ in x.shape[2:]]
    group = g.choice([n for n in (1, 1, 2, x.shape[1]) if x.shape[1] % n == 0])
    shape = [x.shape[1], g.choice(CHANNELS[:9] if group < 3 else [1]), *taps]
    strides = [g.pick(1, 2, 2, 3) for _ in taps]
    y = g.node(
        "ConvTranspose",
        x,
        filters(g, shape, x.dtype, x.shape[1] // group),
        g.pick(None, g.weights([shape[1] * group], x.dtype)),
        group=group,
        strides=strides,
        pads=[g.randint(0, (tap - 1) // 2) for _ in range(2) for tap in taps],
        output_padding=[g.randrange(stride) for stride in strides],
    )
    return epilogue(g, y)


def pool(g, x):
    require(3 <= x.rank <= 5)
    if g.one_in(4):
        x = pad(g, x, first_axis=2)
    attributes = window(g, x, [g.pick(2, 3, 3, 5)] * (x.rank - 2))
    # A window that holds only padding has no result.
    if any(attributes["pads"]):
        attributes["dilations"] = [1] * (x.rank - 2)
    if g.one_in(2):
        return epilogue(g, g.node("MaxPool", x, **attributes))
    return epilogue(g, g.node("AveragePool", x, count_include_pad=g.randint(0, 1), **attributes))


def pooling_pyramid(g, x):
    require(x.rank == 4)
    pieces, tap = [x], g.pick(3, 5)
    for _ in range(g.randint(2, 3)):
        pieces.append(g.node("MaxPool", pieces[-1], kernel_shape=[tap] * 2, pads=[tap // 2] * 4))
    return same_size_convolution(g, g.node("Concat", *pieces, axis=1), g.choice(CHANNELS), 1)


def squeeze_and_excite(g, x):
    require_image(x)
    summary = g.node(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    return g.node("Mul", x, g.node("Sigmoid", same_size_convolution(g, summary, tap=1)))


def upsample(g, x):
    """Alone or joined to another image, and mostly into a pointwise convolution."""
    require(x.rank == 4 and is_float(x.dtype))
    scales = g.pick([2, 2], [2, 2], [2, 2], [3, 2], [1, 2], [1.5, 2.5], [0.5, 0.5])
    mode = g.pick("nearest", "nearest", "nearest", "linear")
    y = g.node(
        "Resize",
        x,
        None,
        g.constant([1, 1, *scales], np.float32),
        mode=mode,
        coordinate_transformation_mode=g.pick("asymmetric", "asymmetric", "half_pixel"),
        nearest_mode="floor",
        exact=mode == "nearest",
    )
    if not g.one_in(3):
        shapes = ([y.shape[0], g.choice(CHANNELS), *y.shape[2:]] for _ in range(g.pick(1, 1, 2)))
        pieces = [y, *(g.fresh(shape, x.dtype) for shape in shapes)]
        y = g.node("Concat", *g.sample(pieces, len(pieces)), axis=1)
    if g.one_in(4):
        return g.pick(convolution, concat, activation)(g, y)
    return same_size_convolution(g, y, g.choice(CHANNELS), 1)


def project(g, x, columns):
    return g.node("MatMul", x, filters(g, [x.shape[-1], columns], x.dtype, x.shape[-1]))


def matrix_product(g, x):
    require(x.rank > 0 and x.dtype.kind != "b")
    size, kind = g.choice(CHANNELS), g.randrange(6)
    if kind == 0:
        x = x if x.rank == 2 else g.node("Flatten", x, axis=g.randint(0, x.rank))
        flip_x, flip_w = g.randint(0, 1), g.randint(0, 1)
        depth = x.shape[1 - flip_x]
        weights = filters(g, [size, depth] if flip_w else [depth, size], x.dtype, depth)
        bias = g.weights(g.pick([], [size], [x.shape[flip_x], 1]), x.dtype)
        factors = {"alpha": g.pick(1.0, 0.5), "beta": g.pick(1.0, -2.0)}
        y = g.node("Gemm", x, weights, bias, transA=flip_x, transB=flip_w, **factors)
    elif kind == 1 and x.rank > 1:
        y = g.node("MatMul", filters(g, [size, x.shape[-2]], x.dtype, x.shape[-2]), x)
    elif kind == 2:
        shape = [*(g.pick(n, 1) for n in x.shape[:-2]), x.shape[-1], size]
        y = g.node("MatMul", x, g.weights(shape, x.dtype, x.shape[-1] ** -0.5))
    elif kind == 3 and x.rank == 4:
        weights = filters(g, [size, x.shape[1]], x.dtype, x.shape[1])
        y = g.node("Einsum", x, weights, equation=g.pick("nchw,oc->nohw", "nchw,oc->wnoh"))
    else:
        y = project(g, x, size)
    return epilogue(g, y)


def large_pointwise(g, _):
    """Large enough for the algorithms that halve their operands."""
    image = g.fresh([g.pick(1, 2, 3), 256, g.randint(3, 11), g.randint(5, 12)], np.float32)
    y = same_size_convolution(g, image, g.pick(256, 290, 384), 1)
    # Strassen's algorithm pairs only pixels that the model mixes.
    return convolve(g, y, y.shape[1], window(g, y, [3, 3]), y.shape[1])


def gated_product(g, x):
    require(x.rank > 1 and is_float(x.dtype))
    first, second, *_ = split(g, scale_or_shift(g, project(g, x, 2 * g.choice(CHANNELS))), -1)
    return combine(g, activation(g, first), second)
