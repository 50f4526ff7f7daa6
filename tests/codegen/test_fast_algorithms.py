"""Where Winograd's and Strassen's algorithms are used, and where they must not be."""

import json

import numpy as np
import pytest
from onnx import helper
from small_models import model_of

from harness import assert_all_match, reference_session

random = np.random.default_rng(0)
IMAGE = [1, 32, 32, 32]


def normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def schedules(compiled):
    kernels = json.loads((compiled / "deploy_graph.json").read_text())["metadata"]["kernels"]
    return " ".join(kernel["schedule"] for kernel in kernels)


def uses_winograd(compiled):
    return any(f"winograd={size}" in schedules(compiled) for size in (2, 4, 6))


def convolution_then(*operators, weights=None):
    nodes = [helper.make_node("Conv", ["x", "w"], ["v0"], pads=[1] * 4)]
    for n, operator in enumerate(operators):
        nodes.append(helper.make_node(operator, [f"v{n}"], [f"v{n + 1}"]))
    weights = normal(32, 32, 3, 3) if weights is None else weights
    return model_of(nodes, {"x": IMAGE}, {f"v{len(operators)}": IMAGE}, {"w": weights})


@pytest.mark.parametrize("operators", [(), ("Relu",), ("Sigmoid", "Neg")])
def test_winograd_is_used_before_smooth_maps(ingot, operators):
    assert uses_winograd(ingot.compile(convolution_then(*operators)))


@pytest.mark.parametrize("operator", ["Sqrt", "Log", "Reciprocal", "Floor", "Round", "Sign"])
def test_winograd_is_avoided_before_a_map_that_amplifies_its_error(ingot, operator):
    model = convolution_then("Relu", operator)
    assert not uses_winograd(ingot.compile(model))
    assert uses_winograd(ingot.compile(model, "--fast-algorithms=all"))


def test_a_filter_of_one_sign_keeps_exact_zeros(ingot):
    compiled = ingot.compile(convolution_then(weights=np.abs(normal(32, 32, 3, 3))))
    x = np.zeros(IMAGE, np.float32)
    x[..., 5, 5] = 1e3
    (y,) = ingot.run(compiled, {"x": x})
    assert np.count_nonzero(y) == 32 * 9
    assert y.min() == 0


def product(shape):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    return model_of([node], {"x": shape}, {"y": shape}, {"w": normal(512, 512)})


def test_strassen_is_used_only_on_request(ingot):
    assert "strassen" not in schedules(ingot.compile(product([1, 256, 512])))


@pytest.mark.parametrize("shape", [[256, 512], [256, 1, 512], [64, 4, 512]])
def test_a_nan_stays_in_its_row_with_all_algorithms(ingot, shape):
    compiled = ingot.compile(product(shape), "--fast-algorithms=all")
    x = normal(*shape)
    x.reshape(-1, 512)[6] = np.nan
    (y,) = ingot.run(compiled, {"x": x})
    assert np.flatnonzero(np.isnan(y).reshape(-1, 512).any(axis=1)).tolist() == [6]


def test_strassen_pairs_the_pixels_of_one_image(ingot):
    shape = [2, 256, 16, 16]
    nodes = [
        helper.make_node("MaxPool", ["x"], ["near"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("Conv", ["near", "w"], ["y"]),
    ]
    model = model_of(nodes, {"x": shape}, {"y": shape}, {"w": normal(256, 256, 1, 1)})
    compiled, x = ingot.compile(model, "--fast-algorithms=all"), normal(*shape)
    assert "strassen=1" in schedules(compiled)
    assert "strassen" not in schedules(ingot.compile(model))
    want = reference_session(model).run(None, {"x": x})[0]
    x[0] = np.nan
    assert_all_match([ingot.run(compiled, {"x": x})[0][1]], [want[1]])


def test_a_stored_schedule_with_strassen_needs_all_algorithms(ingot):
    """Release 1 allowed it by default, so its records name no limit."""
    nodes = [
        helper.make_node("MaxPool", ["x"], ["near"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("Conv", ["near", "w"], ["y"]),
    ]
    shape = [1, 256, 16, 16]
    model = ingot.save(model_of(nodes, {"x": shape}, {"y": shape}, {"w": normal(256, 256, 1, 1)}))
    target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3"
    options = ["--target", target, "--threads=1"]
    graph = json.loads((ingot.compile(model, *options) / "deploy_graph.json").read_text())
    (task,) = (k["task"] for k in graph["metadata"]["kernels"] if "contraction" in k["schedule"])
    record = {"format": 1, "event": "winner", "task": task, "target": target, "threads": 1}
    record |= {"template": "contraction", "version": 1, "schedule": {"strassen": 1, "unroll": 8}}
    record |= {"time": 1.0, "seconds": 1e-3, "relative": 0.9}
    (ingot.folder / "db").write_text(json.dumps(record, separators=(",", ":")) + "\n")
    options += ["--database=db"]
    assert "strassen" not in schedules(ingot.compile(model, *options))
    assert "unroll=8" in schedules(ingot.compile(model, *options, "--fast-algorithms=all"))
