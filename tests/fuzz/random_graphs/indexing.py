"""Motifs whose indices and sizes are computed: by the graph, from data, or from constants."""

import numpy as np

from . import maps, reductions, views
from .builder import require
from .reference import is_float


def count_along(g, x, axis):
    """For each line, an index that a reduction gives."""
    if x.is_exact and g.one_in(2):
        return g.node("ArgMax", x, axis=axis, pooled=False)
    mask = g.input(g.numbers.integers(0, 2, x.shape))
    ones = g.node("ReduceSum", mask, g.integers([axis]), pooled=False)
    return g.node("Sub", ones, g.integers(1), pooled=False)


def gather_by_result(g, x):
    """As a language model takes its last token, also from a view."""
    axis = g.axis(x)
    places = count_along(g, x, axis)
    if g.one_in(2):
        pads = [int(d == axis % x.rank) for d in range(x.rank)] * 2
        x = g.node("Pad", x, g.integers(pads), mode=g.pick("constant", "edge"))
    if x.rank < 3 and g.one_in(2):
        return g.node("Gather", x, places, axis=axis)
    return g.node("GatherElements", x, places, axis=axis)


def by_coordinates(g, x):
    require(x.rank > 1)
    depth, count = g.randint(1, x.rank), g.randint(1, 9)
    if g.one_in(2):
        points = np.stack([g.numbers.integers(-n, n, count) for n in x.shape[:depth]], -1)
        return g.node("GatherND", x, g.operand(points))
    axis = g.axis(x)
    places = np.argsort(g.numbers.random(x.shape), axis)
    return g.node("ScatterElements", x, g.operand(places), g.like(x), axis=axis)


def view_chain(g, x):
    steps = [views.transpose, views.reshape, views.reshape, views.slice_, views.pad, views.triangle]
    for _ in range(g.randint(4, 12)):
        x = g.choice(steps)(g, x)
    return x


def on_constants(g, x):
    """Work that is folded, or that is too large for that, and whose result meets `x`."""
    require(is_float(x.dtype) and x.rank > 0)
    c = g.constant(g.array(maps.broadcast_shape(g, x), x.dtype))
    c = g.node("Expand", c, g.integers(x.shape))
    steps = [maps.activation, reductions.softmax, reductions.running_sum, views.triangle, after_cut]
    for _ in range(g.randint(1, 3)):
        c = g.choice(steps)(g, c)
    return maps.combine(g, x, c)


def cut_at_run_time(g, x, axis):
    size = x.shape[axis]
    kind = g.randrange(3)
    if kind == 0:
        return g.node("Compress", x, g.operand(g.array([size], bool)), axis=axis)
    if kind == 1:
        bounds = (g.input(np.array([n], np.int64)) for n in (g.randint(0, size // 3), size - 1))
        return g.node("Slice", x, *bounds, g.integers([axis]))
    ones = g.node("NonZero", g.operand(g.array([size], bool)), pooled=False)
    return g.node("Gather", x, g.node("Squeeze", ones, g.integers([0]), pooled=False), axis=axis)


def after_cut(g, x):
    """Operators on a size that depends on data, until a reduction takes it away."""
    require(is_float(x.dtype))
    axis = g.axis(x) % x.rank
    with g.unpooled():
        kept = cut_at_run_time(g, x, axis)
        for _ in range(g.randint(1, 4)):
            kept, axis = g.choice(ON_ANY_SIZE)(g, kept, axis)
    return g.node(g.pick("ReduceSum", "ReduceMean", "ReduceMax"), kept, g.integers([axis]))


def keeping_axis(motif):
    return lambda g, x, axis: (motif(g, x), axis)


def transposed(g, x, axis):
    order = g.sample(range(x.rank), x.rank)
    return g.node("Transpose", x, perm=order), order.index(axis)


def padded(g, x):
    return g.node("Pad", x, g.integers([g.randint(0, 2) for _ in range(2 * x.rank)]))


def joined_to_itself(g, x):
    pieces = [x, maps.activation(g, x)] * g.pick(1, 1, 5)
    return g.node("Concat", *pieces, axis=g.axis(x))


def projected(g, x, axis):
    require(axis < x.rank - 1)
    size = x.shape[-1]
    return g.node("MatMul", x, g.weights([size, g.randint(1, 20)], x.dtype, size**-0.5)), axis


def centred(g, x):
    return g.node("Sub", x, g.node("ReduceMean", x, g.integers([g.axis(x)])))


# Each takes and gives a value and its axis of unknown size.
ON_ANY_SIZE = [
    transposed,
    projected,
    *map(keeping_axis, (maps.activation, reductions.softmax, reductions.running_sum)),
    *map(keeping_axis, (views.slice_, padded, joined_to_itself, centred)),
]
