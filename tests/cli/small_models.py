"""Models for the tests of the command line, each compiled in a fraction of a second."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def model_of(nodes, inputs, outputs, weights=None, dtype=TensorProto.FLOAT):
    """Inputs and outputs are shapes by name."""

    def declare(shapes):
        return [helper.make_tensor_value_info(name, dtype, shape) for name, shape in shapes.items()]

    initializers = [numpy_helper.from_array(data, name) for name, data in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def negation(shape, name="x", dtype=TensorProto.FLOAT):
    node = helper.make_node("Neg", [name], ["y"], name=f"negate {name}")
    return model_of([node], {name: shape}, {"y": shape}, dtype=dtype)


def two_convolutions(second_scale=1.0):
    random = np.random.default_rng(0)
    weights = {
        "w1": random.normal(0, 0.1, (16, 16, 3, 3)).astype(np.float32),
        "w2": random.normal(0, 0.1, (24, 16, 1, 1)).astype(np.float32) * np.float32(second_scale),
    }
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], name="first", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["a"], ["b"], name="relu"),
        helper.make_node("Conv", ["b", "w2"], ["y"], name="second"),
    ]
    return model_of(nodes, {"x": [1, 16, 24, 24]}, {"y": [1, 24, 24, 24]}, weights)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
