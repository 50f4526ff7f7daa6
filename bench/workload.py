"""A model with its inputs, its right outputs and its amount of arithmetic."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.match import Array

onnxruntime.disable_telemetry_events()


@dataclass(frozen=True)
class Workload:
    model: Path
    inputs_file: Path
    outputs: list[Array]
    gflop: float


def plain_session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def inputs_for(path: Path, session: Any) -> dict[str, Array]:
    """Those in the .npz file beside the model, or else seeded noise."""
    if path.with_suffix(".npz").exists():
        given = np.load(path.with_suffix(".npz"))
        return {port.name: given[port.name] for port in session.get_inputs()}
    inputs = {}
    for port in session.get_inputs():
        if port.type != "tensor(float)" or not all(isinstance(size, int) for size in port.shape):
            raise SystemExit(
                f"error: input '{port.name}' of {path} is not float32 of a fixed shape; "
                f"put the inputs in {path.with_suffix('.npz')}"
            )
        inputs[port.name] = np.random.default_rng(0).random(port.shape, dtype=np.float32)
    return inputs


def count_flop(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    """By the definition of a convolution or matrix product, whatever an engine makes of it."""
    first, second, result = shapes[node.input[0]], shapes[node.input[1]], shapes[node.output[0]]
    if node.op_type == "Conv":
        return 2 * math.prod(result) * math.prod(second[1:])
    if node.op_type == "ConvTranspose":
        return 2 * math.prod(first) * math.prod(second[1:])
    if node.op_type == "Gemm":
        return 2 * math.prod(first) * result[1]
    return 2 * math.prod(result) * first[-1]


def study(path: Path, folder: Path) -> Workload:
    model = onnx.load(path)
    graph = model.graph
    own_outputs = len(graph.output)
    products = [n for n in graph.node if n.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")]
    measured = sorted({name for node in products for name in (*node.input[:2], node.output[0])})
    for name in measured:
        graph.node.append(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]))
        graph.output.add().name = f"shape of {name}"
    session = plain_session(model)
    inputs: dict[str, Any] = inputs_for(path, session)
    np.savez(folder / "inputs.npz", **inputs)
    results = session.run(None, inputs)
    shapes = {name: x.tolist() for name, x in zip(measured, results[own_outputs:], strict=True)}
    gflop = sum(count_flop(node, shapes) for node in products) / 1e9
    return Workload(path, folder / "inputs.npz", results[:own_outputs], gflop)
