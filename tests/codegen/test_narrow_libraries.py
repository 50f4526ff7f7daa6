"""What a library in int8 or bfloat16 needs, holds and says."""

import json
import subprocess

import numpy as np
import pytest
from networks import detector, noise, relative_error, save_samples

from harness import BIN, reference_session


def metadata(compiled):
    return json.loads((compiled / "deploy_graph.json").read_text())["metadata"]


def features(compiled):
    return set(metadata(compiled)["target"]["cpu_features"])


def levels(compiled):
    described = metadata(compiled)
    return [level["target"]["cpu"] for level in [described, *described.get("higher_levels", [])]]


@pytest.fixture
def int8(ingot):
    return [
        "--precision=int8",
        "--calibrate",
        save_samples(ingot.folder / "s", noise(6, 1, 3, 16, 24)),
    ]


def test_a_library_requires_only_the_narrow_features_that_it_uses(ingot, int8):
    model, target = ingot.save(detector()), "--target=x86_64 -mcpu=sapphirerapids"
    plain = features(ingot.compile(model, target))
    assert plain == features(ingot.compile(model, "--target=x86_64 -mcpu=x86-64-v4"))
    on_bytes = features(ingot.compile(model, target, *int8))
    assert on_bytes - plain == {"avx512vnni", "amx-tile", "amx-int8"}
    on_halves = features(ingot.compile(model, target, "--precision=bf16"))
    assert on_halves - plain == {"avx512bf16", "amx-tile", "amx-bf16"}


def test_portable_gains_the_levels_of_a_precision(ingot, int8):
    model = ingot.save(detector())
    assert len(levels(ingot.compile(model, "--target=x86_64"))) == 3
    assert {"alderlake", "cascadelake"} < set(
        levels(ingot.compile(model, "--target=x86_64", *int8))
    )
    assert "znver4" in levels(ingot.compile(model, "--target=x86_64", "--precision=bf16"))
    on_arm = levels(ingot.compile(model, "--target=arm64", *int8))
    assert on_arm == ["generic", "cortex-a76", "neoverse-v1"]


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_each_level_that_runs_here_is_verified(ingot, int8, precision):
    model = ingot.save(detector())
    options = int8 if precision == "int8" else ["--precision=bf16"]
    compiled = ingot.compile(model, "--target=portable", *options)
    assert "matches" in ingot("verify", model, compiled).stdout
    inputs = {"x": noise(1, 1, 3, 16, 24, seed=9)[0]}
    want = reference_session(model).run(None, inputs)[0]
    assert relative_error(ingot.run(compiled, inputs)[0], want) < 0.1


def test_without_bfloat16_instructions_the_model_stays_float32_and_says_so(ingot):
    model, target = ingot.save(detector()), "--target=x86_64 -mcpu=x86-64-v3"
    notes = ingot("compile", model, "-o", "out", target, "--precision=bf16").stderr
    assert "stays float32 on x86-64-v3" in notes
    plain = ingot.compile(model, target)
    for name in ("deploy_lib.so", "deploy_param.params"):
        assert (ingot.folder / "out" / name).read_bytes() == (plain / name).read_bytes()


def test_the_tuner_tunes_integer_kernels(ingot, int8):
    model = ingot.save(detector())
    ingot("tune", model, *int8, "--threads=1", "--database=db", "--trials=12", "-o", "out")
    records = [json.loads(line) for line in (ingot.folder / "db").read_text().splitlines()]
    assert any(record["template"] == "contraction" for record in records)
    assert not [record for record in records if "error" in record]
    assert "matches" in ingot("verify", model, "out").stdout


@pytest.mark.slow
def test_an_int8_yolo11n_takes_under_five_megabytes(ingot):
    subprocess.run([BIN / "ingot-yolo11n", ingot.folder / "yolo.onnx"], check=True)
    np.save(ingot.folder / "x.npy", np.random.default_rng(0).random((2, 3, 640, 640), np.float32))
    calibration = "x.npy"
    for target in ("x86_64 -mcpu=znver4", "raspberry-pi/5-aarch64"):
        compiled = ingot.compile(
            "yolo.onnx", "--target", target, "--precision=int8", "--calibrate", calibration
        )
        calibration = compiled / "calibration.json"
        assert sum(file.stat().st_size for file in compiled.glob("deploy_*")) <= 5e6
