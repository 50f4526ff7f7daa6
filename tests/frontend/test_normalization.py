"""Rows without spread, and per-channel steps that must not be merged."""

import numpy as np
import pytest
from cases import Fixed, floats, parse, reference, single_node
from onnx import numpy_helper

from harness import assert_all_match

LEVELS = np.float32([0.1, -3.3, 1000.1, 1e-3])


def ones(count):
    return Fixed(np.ones(count, np.float32))


def zeros(count):
    return Fixed(np.zeros(count, np.float32))


@pytest.mark.parametrize(
    ("op", "parameters", "attributes"),
    [
        ("LayerNormalization", [ones(777)], {}),
        ("LayerNormalization", [ones(777)], {"epsilon": 1e-3}),
        ("LayerNormalization", [ones(777)], {"epsilon": 1e-12}),
        ("LayerNormalization", [ones(777)], {"epsilon": 1e-6, "axis": 1}),
        ("InstanceNormalization", [ones(6), zeros(6)], {}),
        ("GroupNormalization", [ones(6), zeros(6)], {"num_groups": 2, "epsilon": 1e-12}),
        ("MeanVarianceNormalization", [], {"axes": [1, 2]}),
    ],
)
def test_constant_rows_give_zeros(runner, op, parameters, attributes):
    x = np.broadcast_to(LEVELS.reshape(4, 1, 1), (4, 6, 777)).copy()
    for (y,) in runner.every_way(*single_node(op, 21, x, *parameters, **attributes)):
        assert y.shape == x.shape and not y.any()


def test_tiny_epsilon_beside_an_outlier_and_an_offset(runner):
    x = floats(3, 768)
    x[0, 384] = 1e4
    x[1] += 1e4
    wide = x.astype(np.float64)
    mean, deviation = wide.mean(1, keepdims=True), wide.std(1, keepdims=True)
    want = [array.astype(np.float32) for array in ((wide - mean) / deviation, mean)]
    node = single_node("LayerNormalization", 17, x, ones(768), outputs=2, epsilon=1e-12)
    runner.check(*node, want)


@pytest.mark.parametrize("opset", [7, 14])
def test_layer_normalization_before_its_opset(runner, opset):
    runner.check(*single_node("LayerNormalization", opset, floats(2, 5), floats(5), floats(5)))


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "Squeeze"])
def test_axis_listed_twice_counts_once(runner, op):
    x = floats(2, 1 if op == "Squeeze" else 3, 4)
    want = reference(*single_node(op, 18, x, Fixed([1])))
    runner.check(*single_node(op, 18, x, Fixed([1, -2])), want)


def after_a_product(nodes, **constants):
    model = parse(f"g (float[8,64] x) => (float[8,64] y) {{ h = MatMul(x, w) {nodes} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array, np.float32), name)
        for name, array in constants.items()
    )
    return model


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Mul(h, s) b = Add(a, r) y = Sub(b, r)",
        "a = Div(h, s) b = Add(a, r) c = Sub(b, r) y = Mul(c, s)",
        "a = Add(h, r) b = Mul(a, s) t = Mul(r, s) y = Sub(b, t)",
    ],
)
@pytest.mark.parametrize(
    "where", ["every channel", "one channel", "scalar", "fine grid", "small data"]
)
def test_adding_and_removing_a_large_number_still_rounds(runner, nodes, where):
    # Sums of these are exact, so no order of summing moves one across a tie.
    unit = 2.0**-12 if where == "fine grid" else 1
    x = np.round(floats(8, 64) * 4) / 4
    w = (np.round(floats(64, 64) * 8) / 8 * unit).astype(np.float32)
    if where == "small data":
        unit = 2.0**-14
        x *= unit
    rounder = 1.5 * 2**23 * unit
    r = {"one channel": np.eye(64)[5] * rounder, "every channel": np.full(64, rounder)}
    model = after_a_product(nodes, w=w, s=2.0 ** (np.arange(64) % 3), r=r.get(where, rounder))
    (want,) = runner.run(model, [x], engine="interpreter")
    np.testing.assert_array_equal(runner.run(model, [x])[0], want)


@pytest.mark.parametrize("size", [1, 1e4])
def test_batch_normalization_that_cancels_a_bias_is_folded(ingot, size):
    bias = floats(64) * size
    model = after_a_product(
        "a = Add(h, bias) y = BatchNormalization(a, scale, zero, bias, variance)",
        w=floats(64, 64) * size,
        bias=bias,
        scale=floats(64, seed=1),
        zero=np.zeros(64),
        variance=np.full(64, size**2),
    )
    compiled = ingot.compile(model, "--emit", "graph")
    assert ".weight: const" in (compiled / "model_tasks.txt").read_text()
    x = floats(8, 64)
    assert_all_match(ingot.run(compiled, {"x": x}), reference(model, [x]))
