"""One module per engine. To add one, write the two functions of `Engine` and list it in PEERS."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from bench.match import Array

BUILD = Path(__file__).resolve().parents[2] / "build"
PEERS = ["onnxruntime", "openvino", "ncnn", "iree", "tvm"]
# The peers that are set up for precisions below float32, and those that can be held to AVX2.
LOW_PRECISION_PEERS = ["onnxruntime", "openvino"]
AVX2_PEERS = ["openvino"]

# Runs the model once, from inputs to outputs in the model's own layout.
Run = Callable[[], list[Array]]


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: dict[str, Array]
    # For whatever the engine makes of the model.
    folder: Path
    threads: int
    tune_seconds: int
    # "fp32", "bf16" or "int8". A peer's `model` is already quantised.
    precision: str = "fp32"
    # A folder of samples, for an engine that quantises the model itself.
    calibration: str | None = None
    avx2: bool = False


class Engine(Protocol):
    VERSION: str

    def prepare(self, job: Job) -> None:
        """Does the work that a user does once, ahead of time."""

    def load(self, job: Job) -> Run:
        """Does the work of each start of a program, in `job.precision` on `job.threads` threads."""


def find(name: str) -> Engine:
    return cast(Engine, importlib.import_module(f"bench.engines.{name}"))
