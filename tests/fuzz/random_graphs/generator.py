"""Strings motifs together into a graph."""

import contextlib

import numpy as np
from onnx import helper

from . import attention, control_flow, indexing, maps, products, reductions, views
from .builder import Builder, require
from .reference import Unsuitable


def twin(g, x):
    """An earlier node again, the same or with one operand changed, beside the original."""
    candidates = [n for n in g.nodes if n.op_type in TWINNED and g.values[n.output[0]] in g.pool]
    require(candidates)
    node = g.choice(candidates)
    operands = [g.values.get(name) for name in node.input]
    require(all(v is None or v in g.pool or v.name in g.constants for v in operands))
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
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
MOTIFS = {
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
    products.large_product: 0.7,
    attention.self_attention: 2,
    attention.cross_attention: 3,
    products.gated_product: 1,
    products.integer_product: 1,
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


def first_input(g):
    def side(most):
        return g.pick(g.randint(1, most), g.randint(most // 3, most))

    if g.one_in(3):
        rank = g.randint(1, 5)
        shape = [side([300, 70, 24, 10, 6][rank - 1]) for _ in range(rank)]
    else:
        shape = [g.pick(1, 1, 1, 2, 3), g.choice(products.CHANNELS), side(20), side(22)]
    dtype = g.pick(np.float32, np.float32, np.float32, g.choice(maps.FLOATS), g.choice(maps.TYPES))
    return g.input(g.array(shape, dtype))


def generate(seed):
    """The same Case for the same seed."""
    g = Builder(seed)
    latest = first_input(g)
    remaining = g.randint(2, 6)
    while remaining > 0 and len(g.nodes) < 40:
        (motif,) = g.choices(list(MOTIFS), list(MOTIFS.values()))
        before = len(g.nodes)
        # A motif that stops halfway leaves a valid graph, and often a near miss.
        with contextlib.suppress(Unsuitable), np.errstate(all="ignore"):
            motif(g, g.choice(g.pool) if g.one_in(4) else latest)
        if len(g.nodes) > before:
            latest = g.pool[-1]
            remaining -= 1
    return g.finish()
