"""What the integer operators compute, by their definitions.

ONNX Runtime is no oracle for them: without VNNI its products of unsigned and signed bytes saturate.
An operator on quantised tensors is its float operator between dequantising and quantising.
"""

from typing import NamedTuple

import numpy as np
from onnx import helper

from .data import along
from .reference import Reference, Unsuitable, attributes_of, convolution


class Layout(NamedTuple):
    """Positions among a node's inputs. A scale and a zero point follow each tensor."""

    float_op: str
    tensors: tuple
    result_scale: int
    bias: int | None = None


LAYOUTS = {
    "QGemm": Layout("Gemm", (0, 3), 7, bias=6),
    "QLinearAdd": Layout("Add", (0, 3), 6),
    "QLinearAveragePool": Layout("AveragePool", (0,), 3),
    "QLinearConcat": Layout("Concat", range(2, 100, 3), 0),
    "QLinearConv": Layout("Conv", (0, 3), 6, bias=8),
    "QLinearGlobalAveragePool": Layout("GlobalAveragePool", (0,), 3),
    "QLinearLeakyRelu": Layout("LeakyRelu", (0,), 3),
    "QLinearMatMul": Layout("MatMul", (0, 3), 6),
    "QLinearMul": Layout("Mul", (0, 3), 6),
    "QLinearSigmoid": Layout("Sigmoid", (0,), 3),
    "QLinearSoftmax": Layout("Softmax", (0,), 3),
    "QLinearWhere": Layout("Where", (1, 4), 7),
}


def domain_of(op):
    return None if op in ("QLinearConv", "QLinearMatMul") else "com.microsoft"


def spread(parameter, x, axis):
    """A scale or zero point in float64, ready to broadcast with `x`. None stands for 0."""
    wide = np.asarray(0 if parameter is None else parameter, np.float64)
    return along(axis, wide, x.ndim) if wide.ndim == 1 else wide


def operands_of(node, inputs):
    """By position, with None for those that are left out."""
    return [inputs.get(name) for name in node.input] + [None] * 9


def real_result(op, operands, attributes):
    """What an operator of LAYOUTS gives before its result is quantised."""
    layout = LAYOUTS[op]
    if attributes.get("channels_last"):
        operands = [np.moveaxis(operands[0], -1, 1), *operands[1:]]
        return np.moveaxis(real_result(op, operands, attributes | {"channels_last": 0}), 1, -1)
    attributes = {k: v for k, v in attributes.items() if k not in ("channels_last", "opset")}
    weight_axis = 0 if op == "QLinearConv" or attributes.get("transB") else -1
    reals = [operands[0]] if op == "QLinearWhere" else []
    for at in layout.tensors:
        if at < len(operands) and operands[at] is not None:
            x, scale, zero = operands[at : at + 3]
            reals.append((x - spread(zero, x, weight_axis)) * spread(scale, x, weight_axis))
    if layout.bias and operands[layout.bias] is not None:
        unit = np.float64(operands[1]) * operands[4] * attributes.get("alpha", 1)
        reals.append(operands[layout.bias] * unit)
    inputs = {f"x{i}": real for i, real in enumerate(reals)}
    node = helper.make_node(layout.float_op, inputs, ["y"], **attributes)
    try:
        return Reference(node, inputs)(inputs)[0]
    except Unsuitable:
        # ONNX Runtime pools only in float32.
        inputs = {name: real.astype(np.float32) for name, real in inputs.items()}
        return Reference(node, inputs)(inputs)[0].astype(np.float64)


def unrounded(node, inputs, with_zero_point=True):
    """The quantised result of `node` before it is rounded and saturated."""
    operands, attributes = operands_of(node, inputs), attributes_of(node)
    if node.op_type in LAYOUTS:
        at = LAYOUTS[node.op_type].result_scale
        real, (scale, zero) = real_result(node.op_type, operands, attributes), operands[at : at + 2]
    elif node.op_type == "DynamicQuantizeLinear":
        real, (_, scale, zero) = operands[0], Reference(node, inputs)(inputs)
    else:
        real, scale, zero = operands[:3]
    axis = attributes.get("axis", 1)
    return real / spread(scale, real, axis) + spread(zero, real, axis) * with_zero_point


def saturated(steps, dtype):
    return np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)


class QuantisedReference:
    """Has the interface of Reference."""

    def __init__(self, node):
        self.node = node

    def __call__(self, inputs):
        op, operands = self.node.op_type, operands_of(self.node, inputs)
        if op in LAYOUTS:
            zero = operands[LAYOUTS[op].result_scale + 1]
            if op == "QGemm" and zero is None:
                return [real_result(op, operands, attributes_of(self.node)).astype(np.float32)]
            dtype = (operands[0] if zero is None else zero).dtype
            return [saturated(np.rint(unrounded(self.node, inputs)), dtype).astype(dtype)]
        # Float64 holds these sums exactly.
        x, w, x_zero, w_zero = operands[:4]
        if op == "ConvInteger":
            x, w = x - spread(x_zero, x, 0), w - spread(w_zero, w, 0)
            return [convolution(x, w, **attributes_of(self.node)).astype(np.int32)]
        return [((x - spread(x_zero, x, -2)) @ (w - spread(w_zero, w, -1))).astype(np.int32)]

    before_narrowing = __call__


def reference_for(node, inputs):
    if node.op_type in LAYOUTS or node.op_type in ("ConvInteger", "MatMulInteger"):
        return QuantisedReference(node)
    return Reference(node, inputs)
