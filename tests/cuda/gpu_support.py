"""What the GPU tests in Python share."""

import pytest

from harness import BIN

STAND_INS = BIN.parent / "standin"

needs_toolkit = pytest.mark.skipif(
    not (STAND_INS / "libcuda.so.1").exists(), reason="the CUDA Toolkit was not found"
)


def use_stand_ins(monkeypatch):
    """Makes the programs that start from now on compile for the emulator, and run on it."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_INS), prepend=":")
    monkeypatch.setenv("INGOT_NVRTC", str(STAND_INS / "libnvrtc_standin.so"))
