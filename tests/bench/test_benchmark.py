"""The benchmark's own checks and arithmetic. Nothing here depends on how long anything takes."""

import re

import numpy as np
import onnx
import onnx.parser
import pytest

from bench import report
from bench.contest import Contest, Entrant
from bench.match import TOLERANCES, mismatch, model_mismatch
from bench.workload import study
from harness import ROOT


@pytest.mark.parametrize(
    ("got", "want", "dtype", "matches"),
    [
        ([3, 4.0004], [3, 4], "float32", True),
        ([3, 4.0006], [3, 4], "float32", False),
        ([4e-7, 0], [0, 0], "float32", True),
        ([5e-7, 0], [0, 0], "float32", False),
        ([np.nan, np.inf], [np.nan, np.inf], "float32", True),
        ([np.nan, 1], [1, 1], "float32", False),
        ([-np.inf, 1], [np.inf, 1], "float32", False),
        ([3, 4.03], [3, 4], "float16", False),
        ([3e300, 4.000001e300], [3e300, 4e300], "float64", False),
        ([2**62 + 1], [2**62], "int64", False),
        ([[1]], [1], "int64", False),
    ],
)
def test_match_measure(got, want, dtype, matches):
    assert (mismatch(np.array(got, dtype), np.array(want, dtype)) is None) == matches


def test_boxes_do_not_hide_wrong_scores():
    want = np.full((1, 84, 100), 0.001, np.float32)
    want[:, :4] = 500
    got = want.copy()
    got[:, 9] *= 2
    assert mismatch(got, want) is None
    assert "scores" in model_mismatch("yolo11n", [got], [want])


def test_speeds_are_paired_against_the_faster_baseline():
    times = {"ingot": [1, 2, 4], "onnxruntime": [9, 9, 9], "openvino": [2, 6, 4]}
    engines = {name: {"ms": ms} for name, ms in times.items()} | {"tvm": {"error": "no"}}
    speeds = report.speeds({"engines": engines})
    assert speeds["ingot"] == [1.5, 2, 2.5]
    assert "tvm" not in speeds


@pytest.fixture
def workload(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        product (float[4, 8] x, float[8, 16] w) => (float[4, 16] y) { y = MatMul(x, w) }
    """)
    onnx.save(model, tmp_path / "product.onnx")
    return study(tmp_path / "product.onnx", tmp_path)


def test_a_contest_times_right_results_only(workload, tmp_path):
    assert workload.gflop == 2 * 4 * 8 * 16 / 1e9
    entrants = [Entrant(name, name) for name in ("ingot", "onnxruntime", "absent")]
    entries = Contest(workload, 1, tmp_path).run(entrants, rounds=2)
    assert len(entries["ingot"]["ms"]) == len(entries["onnxruntime"]["ms"]) == 2
    assert entries["ingot"]["alone"]["peak_mb"] > 0
    assert "No module named" in entries["absent"]["error"]

    workload.outputs[0][0, 0] += 1
    entries = Contest(workload, 1, tmp_path).run(entrants[:1], rounds=2)
    assert entries["ingot"]["error"].startswith("wrong result")


def test_the_manual_has_the_tolerances_in_use():
    manual = (ROOT / "docs" / "testing.md").read_text()
    rows = re.findall(r"^\| (b?float\d+) \| (\S+) \| (\S+) \|$", manual, re.MULTILINE)
    assert len(rows) == 4
    assert {name: (float(a), float(b)) for name, a, b in rows} == TOLERANCES
