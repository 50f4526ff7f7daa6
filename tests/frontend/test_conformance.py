"""ONNX's own backend tests: compiled and run, and again with every input folded in."""

import numpy as np
import onnx
import pytest
from cases import Refused, reference
from onnx_cases import (
    DATA,
    INEXACT,
    INEXACT_TRANSFORMS,
    OVERHANGING_POOL,
    REFUSED,
    assert_close,
    bindable_positions,
    files,
    is_in_scope,
    is_random,
    load,
    true_inputs,
)

SETS = ["node", "simple"]
CASES = [f"{name}/{case.name}" for name in SETS for case in sorted((DATA / name).iterdir())]
LIGHT = sorted(path.stem for path in (DATA / "light").glob("*.onnx"))


def inverse_dft(x):
    y = np.fft.ifft(x[..., 0].astype(np.float64) + 1j * x[..., 1], axis=1)
    return np.stack([y.real, y.imag], -1).astype(np.float32)


def assert_possible_draw(case, inputs, got, want):
    """These cases are too small to show a distribution, which test_numerics.py does."""
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    if "bernoulli" in case:
        assert set(got[0]) == {0, 1}
        return
    x, ratio = inputs[:2]
    kept = got[1] if len(got) > 1 else got[0] != 0
    np.testing.assert_allclose(got[0], x * kept / (1 - ratio), rtol=1e-6)
    assert abs(kept.mean() - (1 - ratio)) < 4 * np.sqrt(ratio * (1 - ratio) / kept.size)


@pytest.mark.parametrize("case", CASES)
def test_case(runner, case):
    path = DATA / case / "model.onnx"
    model = onnx.load(path)
    data = DATA / case / "test_data_set_0"
    inputs = files(data, "input")
    bound = bindable_positions(model)
    # These only list a second domain, and use none of its operators.
    is_expanded_preview = "flexattention" in case and "expanded" in case
    if case in REFUSED or not (is_in_scope(model) or is_expanded_preview):
        with pytest.raises(Refused, match=r"model\.onnx: .*\w\. ?\|?[A-Z]|Export|must be"):
            runner.run(path, inputs, bound)
        return

    want = [load(file) for file in files(data, "output")]
    if case in INEXACT_TRANSFORMS:
        want = [inverse_dft(load(inputs[0]))]
    if case == OVERHANGING_POOL:
        want = reference(path, [load(inputs[0])])
    compiled = runner.run(path, inputs, bound)
    folded = runner.run(path, inputs, range(len(inputs)), "interpreter")
    for got in (compiled, folded):
        if is_random(case):
            assert_possible_draw(case, [load(file) for file in inputs], got, want)
        else:
            assert_close(got, want)


def test_enough_node_cases_pass():
    in_scope = {
        case
        for case in CASES
        if case.startswith("node/") and is_in_scope(onnx.load(DATA / case / "model.onnx"))
    }
    assert len(in_scope) == 1976
    assert len(in_scope - REFUSED - INEXACT) >= 1961
    assert set(CASES) >= REFUSED


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if "squeezenet" in name else pytest.mark.slow) for name in LIGHT],
)
def test_light_model(runner, name):
    path = DATA / "light" / f"{name}.onnx"
    (declared,) = true_inputs(onnx.load(path))
    shape = [dim.dim_value for dim in declared.type.tensor_type.shape.dim]
    # The input that ONNX's runner makes up for these.
    image = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    assert_close(runner.run(path, [image]), [load(DATA / "light" / f"{name}_output_0.pb")])
