"""Checks, sanitizes, tunes and times YOLO11n on this machine's GPU, beside PyTorch and TensorRT."""

import argparse
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
STEP_SECONDS = 240


class Skipped(Exception):
    """A step's tool is not here."""


def run(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=STEP_SECONDS, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def tool(name: str, folder: str) -> str:
    found = shutil.which(name) or shutil.which(name, path=folder)
    if not found:
        raise Skipped(f"{name} is not installed")
    return found


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.output
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = self.folder / "yolo11n.onnx"
        run("ingot-yolo11n", self.model, options.side)
        shape = (1, 3, options.side, options.side)
        self.image = np.random.default_rng(1).random(shape, dtype=np.float32)
        np.save(self.folder / "image.npy", self.image)
        self.input = ("--input", self.folder / "image.npy")
        self.is_emulated = False

    def compile(self, precision: str) -> str:
        target = ("--target", "cuda", "--precision", precision, "--emit", "cuda")
        return run("ingot", "compile", self.model, "-o", self.folder / precision, *target).strip()

    def verify(self, name: str) -> str:
        return run("ingot", "verify", self.model, self.folder / name, *self.input).strip()

    def run_once(self, name: str) -> tuple[object, ...]:
        return ("ingot", "run", self.folder / name, *self.input, "-o", self.folder / "result")

    def sanitize(self, checker: str, name: str) -> str:
        sanitizer = tool("compute-sanitizer", "/usr/local/cuda/bin")
        flags = ("--tool", checker, "--target-processes", "all", "--error-exitcode", 1)
        return run(sanitizer, *flags, *self.run_once(name)).splitlines()[-1]

    def tune(self) -> str:
        target = ("--target", "cuda", "--precision", "fp16", "--time", self.options.tune)
        files = ("--database", self.folder / "tuning.jsonl", "-o", self.folder / "tuned")
        summary = run("ingot", "tune", self.model, *target, *files).strip()
        return "under emulation, where times mean nothing" if self.is_emulated else summary

    def bench(self, name: str) -> str:
        runs = ("--runs", self.options.runs, "--json")
        result = json.loads(run("ingot", "bench", self.folder / name, *runs))
        self.is_emulated = "not a GPU" in result["device"]
        if self.is_emulated:
            return f"ran on the {result['device']}"
        return "{device_ms:.3f} ms on {device}, {median_ms:.3f} ms with copies".format(**result)

    def torch_model(self, device: str, precision: str) -> Callable[[], Any]:
        if not importlib.util.find_spec("torch"):
            raise Skipped("PyTorch is not installed")
        import torch

        from bench.gpu.torch_model import TorchModel

        if device == "cuda" and not torch.cuda.is_available():
            raise Skipped("PyTorch finds no GPU")
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        dtype = torch.float16 if precision == "fp16" else torch.float32
        image = torch.tensor(self.image, device=device, dtype=dtype)
        return partial(TorchModel(self.model, device, dtype), image)

    def compare_with_torch(self, precision: str) -> str:
        """This is the run as a graph, where `verify` launches each kernel alone."""
        want = self.torch_model("cpu", "fp32")().numpy()
        run(*self.run_once(precision))
        got = np.load(self.folder / "result" / "output_0.npy")
        boxes, scores = (
            np.linalg.norm((got - want)[:, part]) / np.linalg.norm(want[:, part])
            for part in (slice(4), slice(4, None))
        )
        text = f"relative error {boxes:.1e} in the boxes, {scores:.1e} in the scores"
        if not (boxes <= TOLERANCES[precision] and scores <= TOLERANCES[precision]):
            raise RuntimeError(text)
        return text

    def bench_torch(self, precision: str) -> str:
        model = self.torch_model("cuda", precision)
        import torch

        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        warm_up, times = 10, []
        with torch.inference_mode():
            for _ in range(warm_up + self.options.runs):
                start.record()
                model()
                stop.record()
                stop.synchronize()
                times.append(start.elapsed_time(stop))
        return f"{np.median(times[warm_up:]):.3f} ms"

    def bench_tensorrt(self) -> str:
        trtexec = tool("trtexec", "/usr/src/tensorrt/bin")
        log = run(trtexec, f"--onnx={self.model}", "--fp16", "--useCudaGraph")
        found = re.search(r"GPU Compute Time:.*median = ([\d.]+ ms)", log)
        if not found:
            raise RuntimeError(f"trtexec printed no time:\n{log}")
        return found[1]

    def steps(self) -> dict[str, Callable[[], str]]:
        steps: dict[str, Callable[[], str]] = {}
        for precision in TOLERANCES:
            steps[f"compile {precision}"] = partial(self.compile, precision)
            steps[f"verify {precision}"] = partial(self.verify, precision)
            steps[f"{precision} against PyTorch"] = partial(self.compare_with_torch, precision)
            steps[f"time {precision}"] = partial(self.bench, precision)
            steps[f"time PyTorch {precision}"] = partial(self.bench_torch, precision)
            steps[f"memcheck {precision}"] = partial(self.sanitize, "memcheck", precision)
        return steps | {
            "racecheck fp16": partial(self.sanitize, "racecheck", "fp16"),
            "tune fp16": self.tune,
            "verify tuned": partial(self.verify, "tuned"),
            "time tuned": partial(self.bench, "tuned"),
            "time TensorRT fp16": self.bench_tensorrt,
        }


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("ingot-gpu-check"), help="a folder")
    parser.add_argument("--side", type=int, default=640, help="of the image")
    parser.add_argument("--tune", default="150s", help="how long to tune")
    parser.add_argument("--runs", type=int, default=200, help="per timing")
    failed = False
    for name, step in Check(parser.parse_args()).steps().items():
        try:
            print(f"ok       {name}: {step()}", flush=True)
        except Skipped as reason:
            print(f"skipped  {name}: {reason}", flush=True)
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"FAILED   {name}: {error}", flush=True)
            failed = True
            if name.startswith("compile"):
                break
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
