"""Cross-compiled models, run by a cross-compiled runtime under qemu-user, against ONNX Runtime."""

import json

import numpy as np
import pytest
from small_programs import (
    FOR_AARCH64,
    build_program,
    needs_aarch64,
    on_aarch64,
    output_of,
    run_model,
    small_network,
)

from bench.match import model_mismatch
from harness import BIN, assert_all_match, reference_session

pytestmark = [pytest.mark.slow, needs_aarch64]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_program("run_model", tmp_path_factory.mktemp("aarch64"), *FOR_AARCH64)


def schedules(compiled):
    kernels = json.loads((compiled / "deploy_graph.json").read_text())["metadata"]["kernels"]
    return [kernel["schedule"] for kernel in kernels]


@pytest.mark.parametrize(
    ("target", "processor"),
    [
        ("portable -mtriple=aarch64-linux-gnu", "cortex-a53"),
        ("raspberry-pi/4b-aarch64", "cortex-a72"),
        ("aws/graviton2", "neoverse-n1"),
    ],
)
def test_each_template_is_right_on_neon(ingot, program, target, processor):
    model, x = small_network()
    compiled = ingot.compile(model, "--target", target)
    used = " ".join(schedules(compiled))
    assert all(word in used for word in ("winograd", "window", "rows"))
    want = reference_session(model).run(None, {"x": x})
    _, got = run_model([*on_aarch64(processor), program, compiled], [x], want)
    assert_all_match(got, want)


@pytest.mark.parametrize(
    ("cpu", "emulated", "precision", "instruction"),
    [
        ("cortex-a53", "cortex-a53", "int8", "mla"),
        ("cortex-a76", "cortex-a76", "int8", "sdot"),
        ("neoverse-v1", "max", "int8", "smmla"),
        ("neoverse-v1", "max", "bf16", "bfmmla"),
    ],
)
def test_low_precision_on_neon(ingot, program, cpu, emulated, precision, instruction):
    model, x = small_network()
    np.save(ingot.folder / "x.npy", np.concatenate([x, -x, x[..., ::-1]]))
    options = ["--precision", precision, *(["--calibrate=x.npy"] if precision == "int8" else [])]
    compiled = ingot.compile(model, f"--target=arm64 -mcpu={cpu}", "--emit=asm", *options)
    assert f"\t{instruction}\t" in (compiled / "model.s").read_text()
    # Integer sums are exact, so this machine's kernels differ only where a tie is rounded.
    want = ingot.run(ingot.compile(model, *(options if precision == "int8" else [])), {"x": x})
    _, got = run_model([*on_aarch64(emulated), program, compiled], [x], want)
    assert np.linalg.norm(got[0] - want[0]) < 0.02 * np.linalg.norm(want[0])


def check_yolo(ingot, program, model, shape, *options):
    frame = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    images = np.ascontiguousarray(frame[..., ::-1].transpose(0, 3, 1, 2)) / np.float32(255)
    want = reference_session(model).run(None, {"images": images})
    compiled = ingot.compile(
        model, "--target=raspberry-pi/5-aarch64", "--image-input=bgr", *options
    )
    _, got = run_model([*on_aarch64("cortex-a76"), program, compiled], [frame], want)
    assert model_mismatch(model.stem, got, want) is None


def test_the_built_in_yolo(ingot, program):
    model = ingot.folder / "yolo11n.onnx"
    output_of(BIN / "ingot-yolo11n", model, 128)
    check_yolo(ingot, program, model, (1, 128, 128, 3))


def test_ultralytics_yolo(ingot, program, shared):
    model = shared / "models" / "yolo11n-dynamic.onnx"
    check_yolo(ingot, program, model, (1, 96, 160, 3), "--input-shape=images=1x3x96x160")
