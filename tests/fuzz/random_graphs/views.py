"""Motifs that move elements: views, concatenation, gathers and scatters."""

import math

import numpy as np

from .builder import require
from .maps import activation, combine
from .reference import is_float


def parts_of(g, total, count):
    """`count` positive sizes with that sum."""
    require(total >= count)
    if total % count == 0 and g.one_in(2):
        return [total // count] * count
    return np.diff([0, *sorted(g.sample(range(1, total), count - 1)), total]).tolist()


def transpose(g, x):
    require(x.rank > 1)
    return g.node("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def reshape(g, x):
    """Joins neighbouring dimensions, cuts one in two, or deals the factors out anew."""
    require(x.rank > 0)
    shape, d = x.shape, g.randrange(x.rank)
    if g.one_in(3):
        shape, rest = [], x.data.size
        for _ in range(g.randint(1, 3)):
            shape.append(g.choice([n for n in range(1, 40) if rest % n == 0]))
            rest //= shape[-1]
        shape.append(rest)
    elif g.one_in(2):
        shape[d : d + 2] = [math.prod(shape[d : d + 2])]
    else:
        factor = g.choice([n for n in range(1, 40) if shape[d] % n == 0])
        shape[d : d + 1] = [factor, shape[d] // factor]
    require(len(shape) <= 6)
    if g.one_in(3):
        shape[g.randrange(len(shape))] = -1
    return g.node("Reshape", x, g.integers(shape))


def reshape_by_own_shape(g, x):
    """As exporters write a flattening."""
    require(x.rank > 2)
    front = g.node("Shape", x, end=2, pooled=False)
    return g.node("Reshape", x, g.node("Concat", front, g.integers([-1]), axis=0, pooled=False))


def channel_shuffle(g, x):
    require(x.rank == 4)
    n, c, h, w = x.shape
    groups = g.choice([k for k in (1, 2, 3, 4) if c % k == 0])
    grouped = g.node("Reshape", x, g.integers([n, groups, c // groups, h, w]))
    return g.node(
        "Reshape", g.node("Transpose", grouped, perm=[0, 2, 1, 3, 4]), g.integers(x.shape)
    )


def move_blocks(g, x):
    require(x.rank == 4)
    if x.shape[1] % 4 == 0 and g.one_in(2):
        return g.node("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    return g.node("SpaceToDepth", x, blocksize=2)


def slice_(g, x):
    require(x.rank > 0)
    axes = g.sample(range(x.rank), g.randint(1, min(2, x.rank)))
    starts, ends, steps = [], [], []
    for size in (x.shape[axis] for axis in axes):
        first, last = g.randint(0, size // 3), size - 1 - g.randint(0, size // 3)
        steps.append(g.pick(1, 1, 1, 2, 3, -1, -2))
        starts.append(first if steps[-1] > 0 else last - size)
        ends.append(g.pick(last + 1, 2**62) if steps[-1] > 0 else first - 1 - size)
    return g.node("Slice", x, *map(g.integers, (starts, ends, axes, steps)))


def pad(g, x, first_axis=0):
    require(x.rank > first_axis)
    mode = g.pick("constant", "constant", "constant", "reflect", "edge", "wrap")
    most = [min(2, size - 1) if mode != "constant" else 2 for size in x.shape]
    pads = [g.randint(0, most[d]) * (d >= first_axis) for _ in range(2) for d in range(x.rank)]
    fill = g.constant(g.array([], x.dtype)) if mode == "constant" and g.one_in(2) else None
    return g.node("Pad", x, g.integers(pads), fill, mode=mode)


def repeat(g, x):
    require(0 < x.rank < 5)
    if g.one_in(2):
        return g.node("Tile", x, g.integers([g.pick(1, 1, 2, 3) for _ in x.shape]))
    widened = g.node("Unsqueeze", x, g.integers([g.randint(0, x.rank)]))
    shape = [g.randint(2, 3) if size == 1 else 1 for size in widened.shape]
    return g.node("Expand", widened, g.integers(shape))


def split(g, x, axis):
    sizes = parts_of(g, x.shape[axis], g.pick(2, 2, 3))
    return g.results("Split", len(sizes), x, g.integers(sizes), axis=axis)


def favourite_axis(g, x):
    return 1 if x.rank > 1 and g.one_in(2) else g.axis(x)


def concat(g, x):
    """With earlier values, itself, constants and maps of itself."""
    axis = favourite_axis(g, x)

    def fits(other):
        return other.rank == x.rank and all(
            other.shape[d] == x.shape[d] for d in range(x.rank) if d != axis % x.rank
        )

    def piece():
        shape = x.shape
        shape[axis] = g.randint(0, 5)
        kind = g.randrange(8)
        if kind < 2:
            return x if kind == 0 else g.weights(shape, x.dtype)
        return activation(g, x) if kind < 4 else g.like(x, fits)

    pieces = [x] + [piece() for _ in range(g.pick(0, 1, 1, 1, 2, 3))]
    return g.node("Concat", *g.sample(pieces, len(pieces)), axis=axis)


def split_and_rejoin(g, x, branch=activation):
    """The pieces meet again: in order or not, all or some, on the same axis or another."""
    axis = favourite_axis(g, x)
    pieces = split(g, x, axis)
    for _ in range(g.randint(0, 2)):
        pieces.append(branch(g, pieces[-1]))
    if g.one_in(3):
        g.shuffle(pieces)
    if g.one_in(4):
        pieces[g.randrange(len(pieces))] = g.choice(pieces)
    if g.one_in(5):
        return combine(g, pieces[0], pieces[-1])
    return g.node("Concat", *pieces, axis=g.axis(x) if g.one_in(6) else axis)


def positions(g, size, shape):
    return g.operand(g.numbers.integers(-size, size, shape).astype(g.pick("int32", "int64")))


def gather(g, x):
    axis = g.axis(x)
    if g.one_in(3):
        shape = x.shape
        shape[axis] = g.randint(1, 9)
        return g.node("GatherElements", x, positions(g, x.shape[axis], shape), axis=axis)
    shape = g.pick([], [g.randint(1, 20)], [2, 3])
    require(x.rank + len(shape) <= 6)
    return g.node("Gather", x, positions(g, x.shape[axis], shape), axis=axis)


def scatter(g, x):
    require(x.rank > 0)
    rows = g.sample(range(x.shape[0]), g.randint(1, x.shape[0]))
    updates = g.fresh([len(rows), *x.shape[1:]], x.dtype)
    reduction = g.pick("none", "add", "max") if is_float(x.dtype) else "none"
    indices = g.operand(np.array(rows, np.int64)[:, None])
    return g.node("ScatterND", x, indices, updates, reduction=reduction)


def triangle(g, x):
    require(x.rank > 1)
    return g.node("Trilu", x, g.integers(g.randint(-2, 2)), upper=g.randint(0, 1))
