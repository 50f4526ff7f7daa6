"""What one node computes, by ONNX Runtime with its optimiser off."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from bench.match import TOLERANCES

OPSET = 25
# The operator of a node that stands for the nodes of its `body`. Their other results have no
# reference, so they are never a graph's inputs or outputs.
GROUP = "Group"
CENTRING = {"GroupNormalization", "InstanceNormalization", "LayerNormalization"}
HALVES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
NARROW_INTEGERS = {"int8", "int16", "int32", "uint8", "uint16", "uint32"}

onnxruntime.disable_telemetry_events()
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4
OPTIONS.enable_cpu_mem_arena = False
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


class Unsuitable(Exception):
    """The node is invalid, has no reference, or its result would be no fair test."""


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_float(dtype):
    return np.dtype(dtype).name in TOLERANCES


def attributes_of(node):
    return {a.name: helper.get_attribute_value(a) for a in node.attribute}


def ungrouped(nodes):
    return [n for g in nodes for n in (g.attribute[0].g.node if g.op_type == GROUP else [g])]


def is_half(dtype):
    return element_type(dtype) in HALVES


def declare(name, array):
    return helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)


def make_model(nodes, inputs, output_names, initializers=()):
    """`inputs` are arrays by name. The outputs' types are left open."""
    graph = helper.make_graph(
        ungrouped(nodes),
        "random",
        [declare(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in output_names],
        initializers,
    )
    versions = {"": OPSET} | {node.domain: 1 for node in nodes if node.domain}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=13)


def result_types(node, inputs):
    """Also proves that the specification allows the node on these types and shapes."""
    try:
        model = make_model([node], inputs, node.output)
        graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    except onnx.shape_inference.InferenceError as error:
        raise Unsuitable(str(error)) from None
    types = {info.name: info.type.tensor_type.elem_type for info in graph.value_info}
    types |= {info.name: info.type.tensor_type.elem_type for info in graph.output}
    return [helper.tensor_dtype_to_np_dtype(types[name]) for name in node.output]


def centred(node, x):
    """The first input of a normalisation without each group's mean, which changes no result.

    ONNX Runtime subtracts the mean only after squaring or scaling, and so loses the digits of a
    group whose elements lie close together.
    """
    attributes = attributes_of(node)
    if node.op_type == "LayerNormalization":
        groups = x.shape[: attributes["axis"]]
    else:
        groups = x.shape[0], attributes.get("num_groups", x.shape[1])
    rows = x.astype(np.float64).reshape(*groups, -1)
    # A row of one number then has a mean of exactly 0, in float64 too.
    rows = rows - rows[..., :1]
    return (rows - rows.mean(-1, keepdims=True)).reshape(x.shape).astype(x.dtype)


def convolution(x, w, bias=None, *, group=1, strides=None, pads=None, dilations=None, **_):
    """Conv by its definition, in the type of its operands."""
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0, 0] * rank
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in strides + dilations))]
    places = windows.shape[2 : 2 + rank]
    columns = np.moveaxis(windows, range(2, 2 + rank), range(-rank, 0))
    y = w.reshape(group, -1, w[0].size) @ columns.reshape(len(x), group, w[0].size, -1)
    y = y.reshape(len(x), len(w), *places)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


class Reference:
    """Evaluates `node` on arrays like `inputs`.

    The half types are computed in float32 and rounded once. Integers for which ONNX Runtime has no
    kernel are computed in int64 and wrapped, and a float64 convolution by its definition.
    """

    def __init__(self, node, inputs):
        self.node = node
        self.types = result_types(node, inputs)
        self.wider = {name: np.float32 for name, array in inputs.items() if is_half(array.dtype)}
        # Its Python interface takes no arrays of four-bit integers.
        self.wider |= {n: np.int8 for n, a in inputs.items() if a.dtype.name in ("int4", "uint4")}
        if node.op_type == "LayerNormalization":
            # Its float32 kernel adds a whole row in turn, and drifts on a long one.
            self.wider = dict.fromkeys(inputs, np.float64)
        if node.op_type == "Cast" and node.attribute[0].i in HALVES:
            node = helper.make_node("Cast", node.input, node.output, to=TensorProto.FLOAT)
        self.session = self._open(node, inputs)
        if not self.session:
            self.wider |= {
                n: np.int64 for n, a in inputs.items() if a.dtype.name in NARROW_INTEGERS
            }
            self.session = self._open(node, inputs)
        if not self.session and node.op_type != "Conv":
            raise Unsuitable(f"no reference for {node.op_type}")

    def __call__(self, inputs):
        results = self.before_narrowing(inputs)
        return [array.astype(t) for array, t in zip(results, self.types, strict=True)]

    def before_narrowing(self, inputs):
        """The results, with float32 for a half type that no Cast asks for."""
        types = [
            np.float32 if is_half(t) and self.node.op_type != "Cast" else t for t in self.types
        ]
        results = self._run(self._widened(inputs))
        return [np.asarray(array).astype(t) for array, t in zip(results, types, strict=True)]

    def _run(self, inputs):
        if not self.session:
            operands = [inputs.get(name) for name in self.node.input]
            return [convolution(*operands, **attributes_of(self.node))]
        if self.node.op_type in CENTRING:
            inputs[self.node.input[0]] = centred(self.node, inputs[self.node.input[0]])
        try:
            return self.session.run(None, inputs)
        except (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException) as error:
            raise Unsuitable(str(error)) from None

    def _widened(self, inputs):
        return {name: a.astype(self.wider.get(name, a.dtype)) for name, a in inputs.items()}

    def _open(self, node, inputs):
        model = make_model([node], self._widened(inputs), node.output).SerializeToString()
        try:
            return onnxruntime.InferenceSession(model, OPTIONS, ["CPUExecutionProvider"])
        except (ort_errors.NotImplemented, ort_errors.InvalidGraph, ort_errors.Fail):
            return None
