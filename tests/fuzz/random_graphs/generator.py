"""Strings motifs together into a graph."""

from typing import NamedTuple

import numpy as np

from . import (
    attention,
    control_flow,
    indexing,
    maps,
    numerics,
    products,
    quantised,
    reductions,
    views,
)
from .builder import Builder, require
from .reference import attributes_of


def twin(g, x):
    """An earlier node again, the same or with one operand changed, beside the original."""
    candidates = [n for n in g.nodes if n.op_type in TWINNED and g.values[n.output[0]] in g.pool]
    require(candidates)
    node = g.choice(candidates)
    operands = [g.values.get(name) for name in node.input]
    require(all(v is None or v in g.pool or v.name in g.constants for v in operands))
    attributes = attributes_of(node)
    if "axis" in attributes and g.one_in(2):
        attributes["axis"] = g.axis(operands[0])
    elif g.one_in(2):
        operands.reverse()
        require(None not in operands)
    elif operands[-1] and g.one_in(2):
        operands[-1] = g.constant(g.array(operands[-1].shape, operands[-1].dtype))
    return maps.combine(g, g.values[node.output[0]], g.node(node.op_type, *operands, **attributes))


TWINNED = {"Add", "Concat", "Conv", "MatMul", "Mul", "Sigmoid", "Softmax", "Sub"}

# Each motif, with how often it is tried.
QUANTISED = {quantised.network: 8, quantised.integer_product: 1, quantised.dynamic_layers: 1}
NUMERICS = {
    numerics.one_signed_filter: 1,
    numerics.filter_on_padding: 0.7,
    numerics.counting_filter: 0.7,
    numerics.batched_product: 1,
    numerics.mixed_tokens: 0.7,
    numerics.large_recurrence: 0.3,
    numerics.compensated_outliers: 0.2,
    numerics.filter_bank: 0.2,
    numerics.constant_rows: 0.7,
    numerics.large_addend: 1,
    numerics.beyond_half_range: 0.7,
    attention.attention_operator: 2.5,
}
STRUCTURES = {
    maps.activation: 4,
    maps.gate: 2,
    maps.scale_or_shift: 4,
    maps.batch_normalization: 1,
    maps.residual: 6,
    maps.cast: 5,
    maps.compare_and_select: 3,
    maps.rounding: 1,
    maps.quantization: 1,
    views.transpose: 5,
    views.reshape: 5,
    views.reshape_by_own_shape: 1,
    views.channel_shuffle: 2,
    views.move_blocks: 1,
    views.slice_: 5,
    views.pad: 2,
    views.repeat: 2,
    views.concat: 7,
    views.split_and_rejoin: 6,
    views.gather: 2,
    views.scatter: 1,
    views.triangle: 1,
    products.convolution: 12,
    products.three_by_three: 7,
    products.depthwise: 4,
    products.siblings: 3,
    products.bottleneck: 2,
    products.cross_stage: 3,
    products.transposed_convolution: 2,
    products.pool: 4,
    products.pooling_pyramid: 1,
    products.squeeze_and_excite: 1,
    products.upsample: 5,
    products.matrix_product: 7,
    products.large_pointwise: 0.6,
    attention.self_attention: 2,
    attention.cross_attention: 3,
    products.gated_product: 1,
    reductions.reduction: 5,
    reductions.softmax: 3,
    reductions.normalization: 3,
    reductions.written_out_normalization: 2,
    reductions.expectation: 1,
    reductions.running_sum: 1,
    reductions.ranking: 2,
    reductions.filtering: 2,
    reductions.suppression: 0.5,
    reductions.recurrence: 1,
    indexing.gather_by_result: 2,
    indexing.by_coordinates: 1,
    indexing.view_chain: 2,
    indexing.on_constants: 3,
    indexing.after_cut: 4,
    control_flow.branch: 1.5,
    control_flow.loop: 1.5,
    twin: 4,
}


class Motifs(NamedTuple):
    weights: dict
    # How many are strung together.
    counts: range


MOTIFS = {
    "all": Motifs(STRUCTURES | NUMERICS | QUANTISED, range(2, 7)),
    "numerics": Motifs(NUMERICS, range(1, 2)),
    "quantised": Motifs(QUANTISED, range(1, 3)),
}


def first_input(g):
    def side(most):
        return g.pick(g.randint(1, most), g.randint(most // 3, most))

    if g.one_in(3):
        rank = g.randint(1, 5)
        shape = [side([300, 70, 24, 10, 6][rank - 1]) for _ in range(rank)]
    else:
        shape = [g.pick(1, 1, 1, 2, 3), g.choice(products.CHANNELS), side(20), side(22)]
    dtype = g.pick(np.float32, np.float32, np.float32, g.choice(maps.FLOATS), g.choice(maps.TYPES))
    return g.fresh(shape, dtype)


def generate(seed, motifs="all", on_gpu=False):
    """The same Case for the same arguments."""
    weights, counts = MOTIFS[motifs]
    if on_gpu:
        weights = weights | {numerics.beyond_half_range: 0}
    g = Builder(seed)
    latest = first_input(g)
    remaining = g.choice(counts)
    while remaining > 0 and len(g.nodes) < 40:
        (motif,) = g.choices(list(weights), list(weights.values()))
        before = len(g.nodes)
        with g.attempt():
            motif(g, g.choice(g.pool) if g.one_in(4) else latest)
        if len(g.nodes) > before:
            latest = g.pool[-1]
            remaining -= 1
    return g.finish()
