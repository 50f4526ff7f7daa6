"""What one node computes, by ONNX Runtime with its optimiser off."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

OPSET = 21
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


def is_half(dtype):
    return element_type(dtype) in HALVES


def declare(name, array):
    return helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)


def make_model(nodes, inputs, output_names, initializers=()):
    """`inputs` are arrays by name. The outputs' types are left open."""
    graph = helper.make_graph(
        nodes,
        "random",
        [declare(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in output_names],
        initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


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
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type == "LayerNormalization":
        groups = x.shape[: attributes["axis"]]
    else:
        groups = x.shape[0], attributes.get("num_groups", x.shape[1])
    rows = x.astype(np.float64).reshape(*groups, -1)
    return (rows - rows.mean(-1, keepdims=True)).reshape(x.shape).astype(x.dtype)


class Reference:
    """Evaluates `node` on arrays like `inputs`.

    The half types are computed in float32 and rounded once. Integers for which ONNX Runtime has no
    kernel are computed in int64 and wrapped, and a float64 convolution by onnx's own evaluator.
    """

    def __init__(self, node, inputs):
        self.node = node
        self.types = result_types(node, inputs)
        self.wider = {name: np.float32 for name, array in inputs.items() if is_half(array.dtype)}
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
        if not self.session and node.op_type == "Conv":
            from onnx.reference import ReferenceEvaluator

            self.session = ReferenceEvaluator(make_model([node], inputs, node.output))
        if not self.session:
            raise Unsuitable(f"no reference for {node.op_type}")

    def __call__(self, inputs):
        inputs = self._widened(inputs)
        if self.node.op_type in CENTRING:
            inputs[self.node.input[0]] = centred(self.node, inputs[self.node.input[0]])
        try:
            results = self.session.run(None, inputs)
        except (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException) as error:
            raise Unsuitable(str(error)) from None
        return [np.asarray(array).astype(t) for array, t in zip(results, self.types, strict=True)]

    def _widened(self, inputs):
        return {name: a.astype(self.wider.get(name, a.dtype)) for name, a in inputs.items()}

    def _open(self, node, inputs):
        model = make_model([node], self._widened(inputs), node.output).SerializeToString()
        try:
            return onnxruntime.InferenceSession(model, OPTIONS, ["CPUExecutionProvider"])
        except (ort_errors.NotImplemented, ort_errors.InvalidGraph, ort_errors.Fail):
            return None
