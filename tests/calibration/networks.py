"""Small networks to quantise, and samples for them."""

import json

import numpy as np
from onnx import helper
from small_models import model_of


class Network:
    """Adds nodes with seeded weights. Each method returns the name of its result."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], {}

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def normal(self, *shape, scale=1.0):
        return (self.random.normal(size=shape) * scale).astype(np.float32)

    def node(self, kind, *inputs, name=None, **attributes):
        name = name or f"v{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def conv(self, x, before, after, size=1, *, group=1, name=None, scale=1.0):
        depth = before // group
        weight = self.normal(after, depth, size, size, scale=scale / np.sqrt(depth) / size)
        bias = self.normal(after, scale=0.1)
        return self.node("Conv", x, weight, bias, name=name, group=group, pads=[size // 2] * 4)

    def silu(self, x, name=None):
        return self.node("Mul", x, self.node("Sigmoid", x), name=name)

    def model(self, inputs, outputs):
        return model_of(self.nodes, inputs, outputs, self.weights)


def detector(batch=1, height=16, seed=0):
    """A residual, a Concat, a pool and a depthwise layer, then boxes beside far smaller scores."""
    net = Network(seed)
    stem = net.silu(net.conv("x", 3, 16, 3), name="stem")
    total = net.node("Add", stem, net.silu(net.conv(stem, 16, 16, 3)), name="residual")
    pool = net.node("MaxPool", total, kernel_shape=[3, 3], pads=[1] * 4)
    joined = net.node("Concat", stem, total, pool, axis=1)
    depthwise = net.node("Relu", net.conv(joined, 48, 48, 3, group=48), name="depthwise")
    sizes = net.node("Exp", net.conv(depthwise, 48, 4))
    boxes = net.node("Mul", sizes, np.float32(100), name="boxes")
    scores = net.node("Sigmoid", net.conv(depthwise, 48, 8), name="scores")
    net.node("Concat", boxes, scores, axis=1, name="y")
    return net.model({"x": [batch, 3, height, 24]}, {"y": [batch, 12, height, 24]})


def perceptron(shape=(12, 32)):
    net = Network()
    hidden = net.node("Relu", net.node("MatMul", "x", net.normal(32, 48)), name="hidden")
    net.node("MatMul", hidden, net.normal(48, 16), name="y")
    return net.model({"x": list(shape)}, {"y": [*shape[:-1], 16]})


def noise(count, *shape, seed=1):
    return np.random.default_rng(seed).normal(size=(count, *shape)).astype(np.float32)


def save_samples(folder, samples):
    folder.mkdir()
    for position, sample in enumerate(samples):
        np.save(folder / f"{position:02}.npy", sample)
    return folder


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def calibration_of(compiled):
    return json.loads((compiled / "calibration.json").read_text())


def modes_of(compiled):
    return {name: layer["mode"] for name, layer in calibration_of(compiled)["layers"].items()}
