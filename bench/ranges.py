"""Times one build with ranges at several shapes, against a build for each and ONNX Runtime."""

import argparse
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from bench.__main__ import ROOT, counts, describe_machine, find_model, names
from bench.in_process import open_onnxruntime, row, turn


def build(model: Path, folder: str, threads: int, flags: list[str]) -> ingot.Executor:
    command: list[Any] = [ROOT / "build" / "bin" / "ingot", "compile", model, "-o", folder]
    subprocess.run([*command, f"--threads={threads}", *flags], check=True, capture_output=True)
    return ingot.load(folder, threads=threads)


def invent(port: ingot.Port, shape: list[int]) -> Any:
    random = np.random.default_rng(0)
    if port.dtype.kind == "f":
        return random.random(shape).astype(port.dtype)
    return random.integers(1, 1000 if port.name == "input_ids" else 2, shape, port.dtype)


def compare(model: Path, threads: int, options: argparse.Namespace, folder: str) -> None:
    shared = options.flags.split()
    ranged = build(model, folder, threads, [*options.ranges.split(), *shared])
    peer = open_onnxruntime(model, threads)
    ratios = []
    for shape in options.shapes:
        sizes = [int(size) for size in shape.split("x")]
        feed = {port.name: invent(port, sizes) for port in ranged.model.inputs()}
        fixed = build(model, folder, threads, [f"--input-shape={n}={shape}" for n in feed] + shared)
        calls = [partial(ranged.run, feed), partial(fixed.run, feed), partial(peer.run, None, feed)]
        got, want = ranged.run(feed)[0], peer.run(None, feed)[0]
        times = np.array([[turn(call) for call in calls] for _ in range(options.rounds)])
        ratios.append(np.median(times[:, 1:] / times[:, :1], axis=0))
        milliseconds = f"{1e3 * np.median(times[:, 0]):.2f}"
        error = f"{np.sqrt(np.mean(np.square(got - want))):.0e}"
        print(
            row(shape, threads, milliseconds, *(f"{r:.2f}" for r in ratios[-1]), error), flush=True
        )
    means = [f"{statistics.geometric_mean(column):.2f}" for column in np.transpose(ratios)]
    print(row("Geometric mean", threads, "", *means, ""))


def main() -> None:
    parser = argparse.ArgumentParser("bench/run ranges", description=__doc__)
    add = parser.add_argument
    add("model", help="an ONNX file whose inputs all have one shape, or a name for models/export")
    add("--ranges", required=True, help="flags for the build with ranges, as '--dim batch=1..8'")
    add("--shapes", type=names, required=True, help="such as 1x16,17x33")
    add("--flags", default="", help="more flags for both builds, as '--precision bf16'")
    add("--threads", type=counts, default="1,2", help="thread counts (default: 1,2)")
    add("--rounds", type=int, default=7, help="turns of each engine (default: 7)")
    options = parser.parse_args()
    model = find_model(options.model, ROOT / "models" / "exported")
    print(f"{describe_machine()}; {model.stem}, untuned\n")
    print(row("Shape", "Threads", "ms", "Against fixed", "Against ONNX Runtime", "RMS difference"))
    print(row(*["---"] * 6))
    for threads in options.threads:
        with tempfile.TemporaryDirectory() as folder:
            compare(model, threads, options, folder)


if __name__ == "__main__":
    main()
