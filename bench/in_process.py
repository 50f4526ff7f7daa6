"""For the benchmarks that call Ingot and ONNX Runtime in turns, from one Python process."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

onnxruntime.disable_telemetry_events()

TURN_SECONDS = 0.04


def open_onnxruntime(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its workers would otherwise keep their cores during the other's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """Its result and its seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def turn(call: Callable[[], Any], length: float = TURN_SECONDS) -> float:
    """The median seconds of a few calls, after one that warms the caches."""
    call()
    seconds = [timed(call)[1]]
    while sum(seconds) < length:
        seconds.append(timed(call)[1])
    return statistics.median(seconds)


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
