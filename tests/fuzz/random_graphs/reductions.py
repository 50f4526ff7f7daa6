"""Motifs that sum, normalise, sort and select."""

import numpy as np

from .builder import require
from .maps import activation, combine, threshold_in_a_gap
from .reference import element_type, is_float
from .views import favourite_axis


def some_axes(g, x):
    require(x.rank > 0)
    return g.pick([-1], [favourite_axis(g, x)], g.sample(range(x.rank), g.randint(1, x.rank)))


def reduction(g, x):
    ops = ["ReduceSum", "ReduceMax", "ReduceMin"]
    if is_float(x.dtype):
        ops += ["ReduceMean", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSumExp"]
    else:
        # ONNX Runtime reduces integers in float64, and saturates.
        require(np.abs(x.data.astype(np.float64)).sum() < 2**31)
    keeps = g.randint(0, 1)
    y = g.node(g.choice(ops), x, g.integers(some_axes(g, x)), keepdims=keeps)
    return combine(g, x, y) if keeps and g.one_in(2) else y


def softmax(g, x):
    return g.node(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.pick(-1, g.axis(x)))


def normalization(g, x):
    require(is_float(x.dtype) and x.rank > 1)
    kind = g.randrange(5)
    if kind == 0:
        return g.node("LpNormalization", x, axis=g.axis(x), p=g.pick(1, 2))
    if kind < 3 and x.rank > 2:
        scale, bias = (g.weights([x.shape[1]], x.dtype) for _ in range(2))
        if kind == 1:
            return g.node("InstanceNormalization", x, scale, bias)
        groups = g.choice([n for n in (1, 2, 4, x.shape[1]) if x.shape[1] % n == 0])
        stash = element_type(x.dtype if x.dtype == np.float64 else np.float32)
        return g.node("GroupNormalization", x, scale, bias, num_groups=groups, stash_type=stash)
    axis = g.pick(-1, -1, -2)
    scale, bias = (g.weights(x.shape[axis:], x.dtype) for _ in range(2))
    op, epsilon = g.pick(*["LayerNormalization"] * 3, "RMSNormalization"), g.pick(1e-5, 1e-6)
    operands = [g.pick(bias, None)] if op == "LayerNormalization" else []
    return g.node(op, x, scale, *operands, axis=axis, epsilon=epsilon)


def written_out_normalization(g, x):
    """As exporters write one, or with its two means over different axes."""
    require(is_float(x.dtype))
    axes = some_axes(g, x)
    centred = g.node("Sub", x, g.node("ReduceMean", x, g.integers(axes)))
    axes = some_axes(g, x) if g.one_in(3) else axes
    variance = g.node("ReduceMean", g.node("Mul", centred, centred), g.integers(axes))
    return g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, g.constant(0.1, x.dtype))))


def expectation(g, x):
    """The distribution focal loss's decoding, as in YOLO's head."""
    require(x.rank == 4 and is_float(x.dtype) and x.shape[1] % 4 == 0)
    bins = g.node("Reshape", x, g.integers([x.shape[0], 4, x.shape[1] // 4, -1]))
    shares = g.node("Softmax", g.node("Transpose", bins, perm=[0, 2, 1, 3]), axis=1)
    steps = np.arange(x.shape[1] // 4).reshape(1, -1, 1, 1)
    return g.node("Conv", shares, g.constant(steps, x.dtype))


def running_sum(g, x):
    flags = {"exclusive": g.randint(0, 1), "reverse": g.randint(0, 1)}
    return g.node("CumSum", x, g.integers(g.axis(x)), **flags)


def recurrence(g, x):
    require(x.rank == 3 and x.dtype == np.float32 and x.shape[0] < 16)
    op, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = g.pick("forward", "reverse", "bidirectional"), g.randint(1, 12)
    count = 2 if direction == "bidirectional" else 1
    weights = [
        g.weights([count, gates * hidden, size], x.dtype, size**-0.5)
        for size in (x.shape[2], hidden)
    ]
    return g.node(op, x, *weights, hidden_size=hidden, direction=direction)


def ranking(g, x):
    require(x.is_exact)
    axis = g.axis(x)
    if g.one_in(2):
        op = g.pick("ArgMax", "ArgMin")
        return g.node(op, x, axis=axis, keepdims=g.randint(0, 1), select_last_index=g.randint(0, 1))
    count = g.integers([g.randint(1, x.shape[axis])])
    _, places = g.results("TopK", 2, x, count, axis=axis, largest=g.randint(0, 1))
    return g.node("GatherElements", g.like(x), places, axis=axis)


def filtering(g, x):
    """Work on a size that depends on data."""
    require(is_float(x.dtype))
    axis = g.axis(x)
    if x.rank < 3 and g.one_in(3):
        return g.node("NonZero", g.node("Less", x, threshold_in_a_gap(g, x)), pooled=False)
    with g.unpooled():
        mask = g.fresh([x.shape[axis]], bool)
        kept = activation(g, g.node("Compress", x, mask, axis=axis))
        if g.one_in(2):
            kept = g.node("Softmax", kept, axis=g.axis(x))
        if g.one_in(3):
            kept = g.node("Concat", kept, x, axis=axis)
    return g.node(g.pick("ReduceSum", "ReduceMean", "ReduceMax"), kept, g.integers([axis]))


def suppression(g, _):
    """Of which only the first rows may be read."""
    count, classes = g.randint(2, 60), g.randint(1, 3)
    # Whole numbers, whose overlaps are never near the threshold.
    corners = g.numbers.integers(0, 10, (1, count, 2))
    boxes = np.concatenate([corners, corners + g.numbers.integers(2, 7, corners.shape)], -1)
    scores = g.input(g.numbers.random((1, classes, count), np.float32))
    limits = g.integers([g.randint(1, 40)]), *(g.constant([t], np.float32) for t in (0.4567, 0.2))
    rows = g.node(
        "NonMaxSuppression", g.input(boxes.astype(np.float32)), scores, *limits, pooled=False
    )
    first = g.pick(0, 0, 1)
    bounds = map(g.integers, ([first], [first + g.randint(1, 6)], [0]))
    return g.node("Slice", rows, *bounds, pooled=False)
