"""Attention as exporters write it, and its near misses."""

import numpy as np

from .builder import lowest, require
from .maps import activation, epilogue
from .products import project
from .reference import is_float, is_half


def masked(g, scores):
    """A bias, or keys that count for nothing: the first ones, the later ones, or any."""
    queries, keys = scores.shape[-2:]
    if g.one_in(4):
        return g.node("Add", scores, g.weights([g.pick(queries, 1), keys], scores.dtype))
    seen = g.pick(
        np.arange(keys) >= g.randrange(keys),
        np.tri(queries, keys, dtype=bool),
        g.numbers.random((queries, keys)) < 0.7,
    )
    never = g.pick(-np.inf, lowest(scores.dtype))
    # The lowest float swallows a score, so a row that sees nothing takes all keys alike. In a half
    # type that depends on where the sum is rounded.
    if is_half(scores.dtype):
        require(seen.any(-1).all())
    elif np.isfinite(never) and g.one_in(2):
        seen = seen & (g.numbers.random((queries, 1)) < 0.8)
    if g.one_in(2):
        return g.node("Where", g.operand(seen), scores, g.constant(never, scores.dtype))
    return g.node("Add", scores, g.operand(np.where(seen, 0, never).astype(scores.dtype)))


def attend(g, query, key, value):
    """`key` has the keys along its last axis."""
    scale = g.constant(query.shape[-1] ** -0.5 * g.pick(1, 1, 3), query.dtype)
    if g.one_in(3):
        scores = g.node("MatMul", g.node("Mul", query, scale), key)
    else:
        scores = g.node("Mul", g.node("MatMul", query, key), scale)
    if g.one_in(10):
        scores = activation(g, scores)
    if g.one_in(2):
        scores = masked(g, scores)
    shares = g.node("Softmax", scores, axis=-2 if g.one_in(10) else -1)
    if g.one_in(12):
        shares = activation(g, shares)
    if g.one_in(4):
        # As in YOLO, whose features are its channels.
        swap = [*range(query.rank - 2), query.rank - 1, query.rank - 2]
        return g.node("MatMul", *(g.node("Transpose", x, perm=swap) for x in (value, shares)))
    return g.node("MatMul", shares, value)


def self_attention(g, x):
    require(x.rank >= 2 and is_float(x.dtype))
    tokens = x if x.rank == 3 else g.node("Reshape", x, g.integers([1, -1, x.shape[-1]]))
    batch, length, _ = tokens.shape
    require(length <= 200)
    heads, width = g.pick(1, 2, 3), g.pick(4, 7, 16, 32)
    if g.one_in(2):
        parts = [project(g, tokens, heads * width) for _ in range(3)]
    else:
        whole = project(g, tokens, 3 * heads * width)
        parts = g.results("Split", 3, whole, axis=-1, num_outputs=3)
    by_head = g.integers([batch, length, heads, width])
    orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    operands = [
        g.node("Transpose", g.node("Reshape", part, by_head), perm=order)
        for part, order in zip(parts, orders, strict=True)
    ]
    return g.node("Transpose", attend(g, *operands), perm=[0, 2, 1, 3])


def cross_attention(g, _):
    """On operands of its own, whose heads may share their keys and values."""
    batch = [g.randint(1, 3) for _ in range(g.randint(0, 2))]
    shared = [g.pick(size, size, 1) for size in batch]
    queries, keys, depth, width = g.randint(28, 110), g.randint(12, 150), *g.sample(range(1, 50), 2)
    query = g.fresh([*batch, queries, depth], np.float32)
    key, value = (
        g.pick(g.input, g.input, g.constant)(g.array([*shared, *shape], np.float32))
        for shape in ([depth, keys], [keys, width])
    )
    return epilogue(g, attend(g, query, key, value))


def operator_mask(g, shape, dtype):
    """Of bools, a bias, or an addend that masks. A left-padded sample has rows that see nothing."""
    batch, _, queries, keys = shape
    shape = g.pick([queries, keys], [batch, 1, queries, keys], shape)
    if g.one_in(6):
        return g.weights(shape, dtype)
    padding = g.numbers.integers(0, keys, [*shape[:-2], 1, 1])
    seen = g.pick(np.arange(keys) >= padding, g.numbers.random(shape) < 0.7)
    if g.one_in(2):
        seen = seen & (g.numbers.random([*shape[:-1], 1]) < 0.8)
    seen = np.broadcast_to(seen, shape)
    if g.one_in(2):
        return g.operand(seen.copy())
    return g.operand(np.where(seen, 0, -np.inf).astype(dtype))


def attention_operator(g, _):
    """ONNX's Attention, with a cache that grows or one whose end is padding."""
    dtype = g.pick(np.float32, np.float32, np.float32, np.float16)
    batch, shared, depth, width = g.randint(1, 3), g.randint(1, 2), *g.choices([4, 7, 16, 32], k=2)
    heads, queries = shared * g.pick(1, 1, 3), g.pick(1, g.randint(2, 9), g.randint(32, 70))
    keys = g.pick(queries, queries + g.randint(1, 40), g.randint(1, 40))
    attributes = {"is_causal": g.randint(0, 1)} | g.pick({}, {}, {"scale": 0.3}, {"softcap": 2.0})
    if g.one_in(4):
        attributes["left_window_size"] = g.pick(-1, 0, 3, 20)
        attributes["right_window_size"] = -1 if attributes["is_causal"] else g.pick(-1, 0, 5)
    shapes = [[heads, queries, depth], [shared, keys, depth], [shared, keys, width]]
    if g.one_in(3):
        shapes = [[length, count * size] for count, length, size in shapes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    operands = [g.fresh([batch, *shape], dtype) for shape in shapes]
    past = g.randint(1, 30) if g.one_in(4) else 0
    scores = [batch, heads, queries, past + keys]
    operands.append(operator_mask(g, scores, dtype) if g.one_in(2) else None)
    if past:
        operands += [g.fresh([batch, shared, past, size], dtype) for size in (depth, width)]
    elif g.one_in(2):
        operands += [None, None, g.input(g.numbers.integers(g.pick(0, 1), keys + 1, batch))]
    return g.results("Attention", 3 if past else 1, *operands, **attributes)[0]
