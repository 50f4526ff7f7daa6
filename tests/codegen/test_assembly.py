"""The innermost loops of contractions keep their sums in registers, on each instruction set."""

import re
import subprocess

import numpy as np
import pytest

from harness import BIN, Ingot

# A target, its vector multiply-add, and an access to a vector on the stack.
X86_SPILL = r"^\s+v\w+\s.*\(%rsp\)"
ARM_SPILL = r"\s[qds]\d+, \[sp"
KERNELS = {
    "avx2": ("x86_64 -mcpu=x86-64-v3", "fp32", r"vfmadd\d+ps.*%ymm", X86_SPILL),
    "avx512": ("x86_64 -mcpu=x86-64-v4", "fp32", r"vfmadd\d+ps.*%zmm", X86_SPILL),
    "neon": ("arm64 -mcpu=cortex-a76", "fp32", r"fmla\s+v\d+\.4s", ARM_SPILL),
    "avx2-int8": ("x86_64 -mcpu=x86-64-v3", "int8", r"vpmaddwd.*%ymm", X86_SPILL),
    "avx-vnni": ("x86_64 -mcpu=alderlake", "int8", r"vpdpbusd.*%ymm", X86_SPILL),
    "avx512-vnni": ("x86_64 -mcpu=znver4", "int8", r"vpdpbusd.*%zmm", X86_SPILL),
    "avx512-bf16": ("x86_64 -mcpu=znver4", "bf16", r"vdpbf16ps.*%zmm", X86_SPILL),
    "sdot": ("arm64 -mcpu=cortex-a76", "int8", r"sdot\s", ARM_SPILL),
    "smmla": ("arm64 -mcpu=neoverse-v1", "int8", r"smmla\s", ARM_SPILL),
    "bfmmla": ("arm64 -mcpu=neoverse-v1", "bf16", r"bfmmla\s", ARM_SPILL),
}


def depth_loops(assembly, multiply_add):
    """The loops of one block whose only vector arithmetic is a tile's multiply-adds."""
    for loop in re.finditer(
        r"^(\.LBB\w+):.*\n((?:\s.*\n)*?)\s+(?:j\w+|b\.\w+)\s+\1\b", assembly, re.M
    ):
        body = loop[2]
        is_plain = not re.search(r"\s(v(add|sub|mul|div|max)ps|f(add|sub|mul|div|max))\s", body)
        if is_plain and len(re.findall(multiply_add, body)) >= 8:
            yield body


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    """The model, and a calibration for it. A small image gives the same layers their ranges."""
    ingot = Ingot(tmp_path_factory.mktemp("yolo"))
    for side in (64, 640):
        command = [BIN / "ingot-yolo11n", ingot.folder / f"{side}.onnx", str(side)]
        subprocess.run(command, check=True, capture_output=True)
    np.save(ingot.folder / "x.npy", np.random.default_rng(0).random((2, 3, 64, 64), np.float32))
    small = ingot.compile("64.onnx", "--precision=int8", "--calibrate=x.npy")
    return ingot.folder / "640.onnx", small / "calibration.json"


@pytest.mark.xdist_group("assembly")
@pytest.mark.parametrize("name", KERNELS)
def test_depth_loops_do_not_spill(ingot, yolo, name):
    target, precision, multiply_add, spill = KERNELS[name]
    options = ["--calibrate", yolo[1]] if precision == "int8" else []
    options += ["--target", target, "--precision", precision, "--threads", 2, "--emit", "asm"]
    compiled = ingot.compile(yolo[0], *options)
    loops = list(depth_loops((compiled / "model.s").read_text(), multiply_add))
    assert len(loops) >= (50 if precision == "fp32" else 30)
    spilling = [loop for loop in loops if re.search(spill, loop, re.M)]
    assert not spilling, f"{len(spilling)} of {len(loops)} loops spill, such as\n{spilling[0]}"
