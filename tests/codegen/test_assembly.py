"""The innermost loops of contractions keep their sums in registers, on each instruction set."""

import re
import subprocess

import pytest

from harness import BIN

# A target, its vector multiply-add, and an access to a vector on the stack.
X86_SPILL = r"^\s+v\w+\s.*\(%rsp\)"
TARGETS = [
    ("llvm -mtriple=x86_64 -mcpu=x86-64-v3", r"vfmadd\d+ps.*%ymm", X86_SPILL),
    ("llvm -mtriple=x86_64 -mcpu=x86-64-v4", r"vfmadd\d+ps.*%zmm", X86_SPILL),
    ("llvm -mtriple=aarch64 -mcpu=cortex-a76", r"fmla\s+v\d+\.4s", r"\s[qds]\d+, \[sp"),
]


def depth_loops(assembly, multiply_add):
    """The loops of one block whose only vector arithmetic is a tile's multiply-adds."""
    for loop in re.finditer(
        r"^(\.LBB\w+):.*\n((?:\s.*\n)*?)\s+(?:j\w+|b\.\w+)\s+\1\b", assembly, re.M
    ):
        body = loop[2]
        is_plain = not re.search(r"\s(v(add|sub|mul|div|max)ps|f(add|sub|mul|div|max))\s", body)
        if is_plain and len(re.findall(multiply_add, body)) >= 8:
            yield body


@pytest.mark.parametrize(
    ("target", "multiply_add", "spill"), TARGETS, ids=["avx2", "avx512", "neon"]
)
def test_depth_loops_do_not_spill(ingot, tmp_path, target, multiply_add, spill):
    model = tmp_path / "yolo11n.onnx"
    subprocess.run([BIN / "ingot-yolo11n", model], check=True, capture_output=True)
    compiled = ingot.compile(model, "--target", target, "--threads", 2, "--emit", "asm")
    loops = list(depth_loops((compiled / "model.s").read_text(), multiply_add))
    assert len(loops) >= 50
    spilling = [loop for loop in loops if re.search(spill, loop, re.M)]
    assert not spilling, f"{len(spilling)} of {len(loops)} loops spill, such as\n{spilling[0]}"
