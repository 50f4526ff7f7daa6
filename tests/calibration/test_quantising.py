"""--precision int8 on networks of our own: what is rounded, and how well."""

import re

import numpy as np
import pytest
from networks import (
    Network,
    calibration_of,
    detector,
    modes_of,
    noise,
    perceptron,
    relative_error,
    save_samples,
)
from onnx import TensorProto, helper
from small_models import contents, model_of

from harness import assert_matches, reference_session

INT8 = ["--precision", "int8"]


def calibrated(ingot, model, samples, *options):
    """The compiled folder, and the report."""
    out = ingot.folder / f"out{len(list(ingot.folder.iterdir()))}"
    folder = save_samples(out.with_suffix(".samples"), samples)
    done = ingot("compile", ingot.save(model), "-o", out, *INT8, "--calibrate", folder, *options)
    return out, done.stderr


def both_results(ingot, model, compiled, x):
    return ingot.run(compiled, {"x": x})[0], reference_session(model).run(None, {"x": x})[0]


def error_on(ingot, model, compiled, x):
    return relative_error(*both_results(ingot, model, compiled, x))


def reported_error(report, part):
    return float(re.search(rf"([\d.e-]+)%  {re.escape(part)}\n", report)[1]) / 100


def test_every_layer_of_a_detector_is_int8_and_its_decoding_is_not(ingot):
    model, samples = detector(), noise(13, 1, 3, 16, 24)
    compiled, report = calibrated(ingot, model, samples[:12])
    assert list(modes_of(compiled).values()) == ["int8"] * 5
    assert "5 of 5 products" in report
    tensors = calibration_of(compiled)["tensors"]
    assert tensors.keys() == {"x", "stem", "residual", "depthwise"}
    for key in ("scale", "zero_point"):
        assert tensors["stem"][key] == tensors["residual"][key]
    assert tensors["depthwise"]["zero_point"] == 0

    got, want = both_results(ingot, model, compiled, samples[12])
    assert 1e-4 < relative_error(got[:, :4], want[:, :4]) < 0.03
    assert 1e-4 < relative_error(got[:, 4:], want[:, 4:]) < 0.01


def blocks_that_float32_joins():
    """An inverted residual too large for the cache, and two heads that read its result."""
    net = Network()
    wide = net.node("Relu", net.conv("x", 16, 96))
    mixed = net.node("Relu", net.conv(wide, 96, 96, 3, group=96))
    narrow = net.conv(mixed, 96, 16)
    heads = [net.conv(net.silu(net.conv(narrow, 16, 32)), 32, 16) for _ in range(2)]
    net.node("Concat", *heads, axis=1, name="y")
    return net.model({"x": [1, 16, 256, 48]}, {"y": [1, 32, 256, 48]})


def test_layers_are_calibrated_where_float32_would_chain_or_merge_them(ingot):
    compiled, _ = calibrated(ingot, blocks_that_float32_joins(), noise(4, 1, 16, 256, 48))
    assert list(modes_of(compiled).values()) == ["int8"] * 7


def test_the_report_gives_each_parts_error_on_samples_that_set_no_range(ingot):
    model, samples = detector(), noise(6, 1, 3, 16, 24)
    usual, _ = calibrated(ingot, model, samples)
    samples[5] *= 3
    compiled, report = calibrated(ingot, model, samples)
    assert calibration_of(compiled) == calibration_of(usual)
    assert "on 1 held-out sample:" in report
    got, want = both_results(ingot, model, compiled, samples[5])
    for name, part in (("y[:, 0:4]", np.s_[:, :4]), ("y[:, 4:12]", np.s_[:, 4:])):
        error = relative_error(got[part], want[part])
        assert reported_error(report, name) == pytest.approx(error, rel=0.06)


@pytest.mark.parametrize("target", ["native", "portable"])
def test_the_calibration_file_gives_the_same_bytes_again(ingot, target):
    model = detector("batch", "height")
    options = ["--dim=batch=1,2", "--dim=height=16", "--target", target]
    first, _ = calibrated(ingot, model, noise(4, 1, 3, 16, 24), *options)
    again = ingot.compile(model, *INT8, "--calibrate", first / "calibration.json", *options)
    assert contents(again) == contents(first)


def test_one_calibration_serves_other_shapes_and_samples_never_mix(ingot):
    model = detector("batch", "height")
    first, _ = calibrated(ingot, model, noise(8, 3, 16, 24), "--dim=batch=3", "--dim=height=16")
    shapes = ["--input-shape", "x=1x3x9x24,2x3x9x24"]
    other = ingot.compile(model, *INT8, "--calibrate", first / "calibration.json", *shapes)
    x = noise(2, 3, 9, 24, seed=5)
    assert 1e-4 < error_on(ingot, model, other, x) < 0.03
    assert 1e-4 < error_on(ingot, model, other, x[:1]) < 0.03
    beside_others = ingot.run(other, {"x": x * np.float32([1, 50]).reshape(2, 1, 1, 1)})[0]
    np.testing.assert_array_equal(beside_others[0], ingot.run(other, {"x": x})[0][0])


@pytest.mark.parametrize(("calibrated_side", "side"), [(6, 1), (1, 6)])
def test_one_calibration_serves_an_upsampling_of_a_single_pixel(ingot, calibrated_side, side):
    net = Network()
    coarse = net.silu(net.conv("x", 8, 16))
    doubling = "", np.float32([1, 1, 2, 2])
    fine = net.silu(net.conv(net.node("Resize", "x", *doubling), 8, 16))
    net.conv(
        net.node("Concat", net.node("Resize", coarse, *doubling), fine, axis=1), 32, 16, name="y"
    )
    model = net.model({"x": [1, 8, "side", "side"]}, {"y": [1, 16, None, None]})
    samples = noise(256, 1, 8, calibrated_side, calibrated_side)
    first, _ = calibrated(ingot, model, samples, f"--dim=side={calibrated_side}")
    file = first / "calibration.json"
    other = ingot.compile(model, *INT8, "--calibrate", file, f"--dim=side={side}")
    assert 1e-4 < error_on(ingot, model, other, noise(1, 8, side, side, seed=5)) < 0.03


def test_uneven_channels_get_factors(ingot):
    net = Network()
    sizes = np.float32(2.0 ** (np.arange(16) % 6))
    hidden = net.node("Conv", "x", net.normal(16, 8, 1, 1) * sizes[:, None, None, None], name="h")
    net.node("Conv", hidden, net.normal(8, 16, 3, 3) / sizes[:, None, None], name="y")
    model = net.model({"x": [1, 8, 20, 20]}, {"y": [1, 8, 18, 18]})
    samples = noise(9, 1, 8, 20, 20)
    compiled, _ = calibrated(ingot, model, samples[:8])
    assert max(calibration_of(compiled)["tensors"]["h"]["factors"]) > 8
    assert error_on(ingot, model, compiled, samples[8]) < 0.03


def test_a_range_leaves_out_a_stray_value_that_does_not_recur(ingot):
    net = Network()
    net.conv("x", 1, 8, 3, name="y")
    model = net.model({"x": [1, 1, 512, 512]}, {"y": [1, 8, 512, 512]})
    samples = noise(9, 1, 1, 512, 512)
    samples[:2, 0, 0, 0, 0] = [40, 40]
    compiled, _ = calibrated(ingot, model, samples)
    x = calibration_of(compiled)["tensors"]["x"]
    assert 4 < x["scale"] * (255 - x["zero_point"]) < 35


def test_the_bias_makes_up_for_the_weights_rounding(ingot):
    net = Network()
    # Beside the large weight, each of the others is 0.4 of a step, and rounds to nothing.
    weight = np.full((8, 64, 1, 1), 0.4, np.float32)
    weight[:, 0] = 127
    net.node("Conv", "x", weight, name="y")
    model = net.model({"x": [1, 64, 8, 8]}, {"y": [1, 8, 8, 8]})
    samples = 1 + 0.1 * noise(7, 1, 64, 8, 8)
    compiled, _ = calibrated(ingot, model, samples[:6])
    got, want = both_results(ingot, model, compiled, samples[6])
    assert abs((got - want).mean()) < 0.01 * 63 * 0.4


def one_fragile_layer():
    """The layer `fragile` subtracts pairs of channels that are nearly equal."""
    net = Network()
    base = net.normal(8, 8, 1, 1)
    twins = net.node("Conv", "x", np.concatenate([base, base + net.normal(8, 8, 1, 1, scale=0.1)]))
    difference = np.float32(np.hstack([np.eye(8), -np.eye(8)])).reshape(8, 16, 1, 1)
    fragile = net.node("Conv", twins, difference, name="fragile")
    net.conv(net.node("Tanh", net.conv(fragile, 8, 8)), 8, 8, name="y")
    return net.model({"x": [1, 8, 16, 16]}, {"y": [1, 8, 16, 16]})


def test_max_error_keeps_the_costliest_layers_in_float(ingot):
    model, samples = one_fragile_layer(), noise(13, 1, 8, 16, 16)
    compiled, report = calibrated(ingot, model, samples[:12])
    assert re.search(r"cost most.*\n.*%  fragile\n", report)
    assert error_on(ingot, model, compiled, samples[12]) > 0.1

    compiled, report = calibrated(ingot, model, samples[:12], "--max-error=0.04")
    assert modes_of(compiled)["fragile"] == "float"
    assert modes_of(compiled)["y"] == "int8"
    assert re.search(r"because --max-error asks for it: .*fragile", report)
    assert reported_error(report, "y") <= 0.04
    assert error_on(ingot, model, compiled, samples[12]) < 0.045

    compiled, _ = calibrated(ingot, model, samples[:12], "--max-error=1e-9")
    assert set(modes_of(compiled).values()) == {"float"}
    assert_matches(*both_results(ingot, model, compiled, samples[12]))


def rows_of_any_size(seed):
    sizes = 10.0 ** np.random.default_rng(seed).uniform(-3, 3, (12, 1))
    return np.float32(noise(12, 32, seed=seed) * sizes)


def test_without_samples_each_row_gets_its_own_scale(ingot):
    model, x = perceptron(), rows_of_any_size(0)
    x[3] = 0
    compiled = ingot.compile(model, *INT8)
    assert modes_of(compiled) == {"hidden": "int8 by rows", "y": "int8 by rows"}
    got, want = both_results(ingot, model, compiled, x)
    assert not got[3].any()
    for row in set(range(12)) - {3}:
        assert 1e-4 < relative_error(got[row], want[row]) < 0.03


def test_samples_choose_row_scales_only_where_fixed_ones_lose_much(ingot):
    model = perceptron()
    even, _ = calibrated(ingot, model, noise(24, 12, 32))
    assert set(modes_of(even).values()) == {"int8"}
    samples = noise(24, 12, 32)
    samples[1, 0] *= 100
    uneven, report = calibrated(ingot, model, samples)
    assert set(modes_of(uneven).values()) == {"int8 by rows"}
    assert "2 of them scale each row at run time" in report


def test_without_samples_a_note_says_what_stays_float(ingot):
    model = detector()
    done = ingot("compile", ingot.save(model), "-o", "out", *INT8)
    assert re.search(r"5 stay float .*a convolution needs samples.*--calibrate.*stem", done.stderr)
    assert_matches(*both_results(ingot, model, ingot.folder / "out", noise(1, 3, 16, 24)))


def test_a_product_inside_a_branch_scales_rows(ingot):
    net = Network()
    result = [helper.make_tensor_value_info("r", TensorProto.FLOAT, [12, 16])]
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node("MatMul", ["x", net.constant(net.normal(32, 16))], ["r"])],
            side,
            [],
            result,
        )
        for side in ("then", "else")
    }
    is_positive = net.node("Greater", net.node("ReduceSum", "x", keepdims=0), np.float32(0))
    net.node("If", is_positive, name="y", **branches)
    model = net.model({"x": [12, 32]}, {"y": [12, 16]})
    compiled = ingot.compile(model, *INT8)
    assert list(modes_of(compiled).values()) == ["int8 by rows"] * 2
    for x in (noise(12, 32), -noise(12, 32)):
        assert 1e-4 < error_on(ingot, model, compiled, x) < 0.02


def test_a_float16_model_is_quantised_between_its_ends(ingot):
    net = Network()
    hidden = net.silu(net.conv("x", 8, 16, 3), name="first")
    net.node("Softmax", net.conv(hidden, 16, 8, name="second"), name="y", axis=1)
    weights = {name: np.float16(array) for name, array in net.weights.items()}
    shape = [1, 8, 12, 12]
    model = model_of(net.nodes, {"x": shape}, {"y": shape}, weights, TensorProto.FLOAT16)
    samples = np.float16(noise(7, *shape))
    compiled, report = calibrated(ingot, model, samples[:6])
    assert "2 of 2 products" in report
    got, want = both_results(ingot, model, compiled, samples[6])
    assert got.dtype == np.float16
    assert relative_error(np.float32(got), np.float32(want)) < 0.02


def test_a_model_with_its_own_scales_keeps_them(ingot):
    net = Network()
    scale, zero = np.float32(0.05), np.uint8(128)
    x = net.node("DequantizeLinear", net.node("QuantizeLinear", "x", scale, zero), scale, zero)
    weight = net.node("DequantizeLinear", np.int8(net.normal(32, 16, scale=20)), scale)
    net.node("MatMul", x, weight, name="y")
    model = net.model({"x": [12, 32]}, {"y": [12, 16]})
    done = ingot("compile", ingot.save(model), "-o", "out", *INT8)
    assert "quantised already" in done.stderr
    x = {"x": noise(12, 32)}
    assert_matches(ingot.run(ingot.folder / "out", x)[0], ingot.run(ingot.compile(model), x)[0])


def test_a_model_without_products_stays_as_it_is(ingot):
    model = model_of([helper.make_node("Neg", ["x"], ["y"])], {"x": [4]}, {"y": [4]})
    compiled, report = calibrated(ingot, model, noise(2, 4))
    assert "no convolution or matrix product" in report
    assert error_on(ingot, model, compiled, noise(4)) == 0


def test_tune_and_inspect_take_the_same_options(ingot, monkeypatch):
    monkeypatch.setenv("INGOT_LOCK_FILE", str(ingot.folder / "lock"))
    model = ingot.save(perceptron())
    options = [*INT8, "--calibrate", save_samples(ingot.folder / "s", noise(6, 12, 32))]
    assert "2 of 2 products" in ingot("inspect", model, *options, "--max-error=0.5").stderr
    ingot("tune", model, "--database=db.jsonl", "--trials=2", "-o", "tuned", *options)
    assert calibration_of(ingot.folder / "tuned") == calibration_of(ingot.compile(model, *options))
