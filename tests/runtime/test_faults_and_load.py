"""A compiler that is killed or finds the disk full, and a runtime under load."""

import itertools
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from onnx import helper
from small_models import contents, model_of
from small_programs import LIB, build_program, output_of

from harness import BIN


def convolution(channels):
    weights = np.random.default_rng(0).normal(size=(channels, 4, 3, 3)).astype(np.float32)
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1])
    return model_of([node], {"x": [1, 4, 12, 12]}, {"y": [1, channels, 12, 12]}, {"w": weights})


def faulty_compiles(ingot, fault):
    """Yields the result and the folder of a compile that meets the fault at each moment in turn,
    with what the folder held before and what it should hold after."""
    model = ingot.save(convolution(8))
    original = ingot.compile(convolution(4))
    (original / "notes.txt").write_text("mine")
    old = contents(original)
    new = old | contents(ingot.compile(model))
    for moment in itertools.count():
        folder = shutil.copytree(original, ingot.folder / f"out{moment}")
        settings = {"LD_PRELOAD": LIB / "libfaults.so", "FAULT": fault, "FAULT_AT": str(moment)}
        result = subprocess.run(
            [BIN / "ingot", "compile", model, "-o", folder],
            env=os.environ | settings | {"TMPDIR": ingot.folder},
            capture_output=True,
            text=True,
        )
        if result.returncode == 0:
            assert contents(folder) == new
            assert moment > 6, "each file is written and flushed"
            return
        yield result, folder, old, new
        ingot("compile", model, "-o", folder)
        assert contents(folder) == new, "the next compile mends the folder, and leaves nothing else"


def test_a_killed_compiler_leaves_the_old_set_or_one_that_is_refused(ingot):
    mixed = 0
    for result, folder, old, new in faulty_compiles(ingot, "kill"):
        assert result.returncode == -signal.SIGKILL
        left = {name: data for name, data in contents(folder).items() if name in old}
        assert all(left[name] in (old[name], new[name]) for name in old)
        if left not in (old, new):
            mixed += 1
            assert "do not belong together" in ingot("bench", folder, status=1).stderr
    assert mixed == 2, "only between the three renames"


def test_a_full_disk_leaves_the_old_set(ingot):
    for result, folder, old, _ in faulty_compiles(ingot, "full"):
        assert result.returncode == 1, result.stderr
        assert "No space left on device" in result.stderr
        assert not list(ingot.folder.glob("ingot-link*")), "temporary files are removed"
        assert contents(folder) == old


@pytest.mark.parametrize("runs", [2_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_eight_executors_give_equal_results_in_flat_memory(ingot, runs):
    compiled = ingot.compile(convolution(8), "--threads=3")
    # A leak of one allocation in each run would be 2,800 KiB over 100,000.
    assert int(output_of(BIN / "many_executors", compiled, runs)) < 512


@pytest.mark.slow
def test_eight_executors_are_clean_under_thread_sanitizer(ingot):
    flags = [f"-DCMAKE_{language}_FLAGS=-fsanitize=thread -g1" for language in ("C", "CXX")]
    program = build_program("many_executors", ingot.folder / "build", *flags)
    compiled = ingot.compile(convolution(8), "--threads=3")
    # A report makes the status 66. This sanitizer cannot cope with widely random addresses.
    output_of("setarch", "--addr-no-randomize", program, compiled, 100_000)
