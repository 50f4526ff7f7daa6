"""The steps of the check, in the order of their worth."""

import argparse
import importlib.util
import json
import re
import shutil
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from bench.gpu.commands import Commands, Failed, Skipped, find_tool

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
STAGES = ("correctness", "timing", "profile", "tuning", "sanitizers")
SANITIZER_REFUSALS = "Device not supported|Unable to find injection|not supported on this"


class Steps:
    """Models lie in `work`. Only what is worth bringing back goes to the output folder."""

    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.output: Path = options.output
        self.work = work
        self.run = Commands(options.deadline)
        self.model = work / "yolo11n.onnx"
        self.run("ingot-yolo11n", self.model, options.side)
        self.image = work / "image.npy"
        shape = (1, 3, options.side, options.side)
        np.save(self.image, np.random.default_rng(1).random(shape, dtype=np.float32))

    def compiled(self, name: str) -> Path:
        """The first step that needs a precision compiles it."""
        folder = self.work / name
        if folder.exists():
            return folder
        if name not in TOLERANCES:
            raise Skipped("tuning gave no model")
        target = ("--target", "cuda", "--precision", name, "--emit", "cuda")
        self.run("ingot", "compile", self.model, "-o", folder, *target, limit=240)
        shutil.copy(folder / "model_kernel.cu", self.output / f"kernels-{name}.cu")
        return folder

    @cached_property
    def is_emulated(self) -> bool:
        once = ("ingot", "bench", self.compiled("fp16"), "--runs", 1, "--json")
        return "not a GPU" in json.loads(self.run(*once))["device"]

    def verify(self, name: str) -> str:
        return self.run("ingot", "verify", self.model, self.compiled(name), "--input", self.image)

    def run_once(self, name: str) -> tuple[object, ...]:
        return ("ingot", "run", self.compiled(name), "--input", self.image, "-o", self.work)

    def pytorch(self, action: str, *arguments: object) -> str:
        if not importlib.util.find_spec("torch"):
            raise Skipped("PyTorch is not installed")
        program = (sys.executable, "-m", "bench.gpu.pytorch")
        return self.run(*program, action, self.model, self.image, *arguments)

    def compare_with_pytorch(self, precision: str) -> str:
        """This is the run as a graph, where `verify` launches each kernel alone."""
        reference = self.work / "reference.npy"
        if not reference.exists():
            self.pytorch("reference", reference)
        self.run(*self.run_once(precision))
        got, want = np.load(self.work / "output_0.npy"), np.load(reference)
        boxes, scores = (
            np.linalg.norm((got - want)[:, part]) / np.linalg.norm(want[:, part])
            for part in (slice(4), slice(4, None))
        )
        text = f"relative error {boxes:.1e} in the boxes, {scores:.1e} in the scores"
        if not (boxes <= TOLERANCES[precision] and scores <= TOLERANCES[precision]):
            raise Failed(text)
        return text

    def time(self, name: str) -> str:
        runs = ("--runs", self.options.runs, "--json")
        result = json.loads(self.run("ingot", "bench", self.compiled(name), *runs))
        if self.is_emulated:
            return f"ran on the {result['device']}"
        return "{device_ms:.3f} ms on {device}, {median_ms:.3f} ms with copies".format(**result)

    def time_pytorch(self, precision: str) -> str:
        if not self.is_emulated and (time := self.pytorch("time", precision, self.options.runs)):
            return time
        raise Skipped("PyTorch has no GPU")

    def time_tensorrt(self) -> str:
        trtexec = find_tool("trtexec", "/usr/src/tensorrt/bin")
        log = self.run(trtexec, f"--onnx={self.model}", "--fp16", "--useCudaGraph", limit=300)
        found = re.search(r"GPU Compute Time:.*median = ([\d.]+ ms)", log)
        if not found:
            raise Failed(f"trtexec printed no time:\n{log}")
        return found[1]

    def profile(self, name: str) -> str:
        file = self.output / f"profile-{name}.json"
        runs = ("--runs", min(self.options.runs, 50), "--json")
        file.write_text(self.run("ingot", "profile", self.compiled(name), *runs))
        return file.name

    def tune(self) -> str:
        # The rest of the time is for the steps that follow.
        seconds = int(min(self.options.tune, self.run.seconds_left() * 0.6))
        if seconds < 10:
            raise Skipped("too little time is left")
        target = ("--target", "cuda", "--precision", "fp16", "--time", f"{seconds}s")
        files = ("--database", self.output / "tuning.jsonl", "-o", self.work / "tuned")
        summary = self.run("ingot", "tune", self.model, *target, *files, limit=seconds + 120)
        return "under emulation, where times mean nothing" if self.is_emulated else summary

    def sanitize(self, checker: str, name: str) -> str:
        sanitizer = find_tool("compute-sanitizer", "/usr/local/cuda/bin")
        if self.is_emulated:
            raise Skipped("compute-sanitizer needs a GPU")
        flags = ("--tool", checker, "--target-processes", "all", "--error-exitcode", 1)
        try:
            return self.run(sanitizer, *flags, *self.run_once(name)).splitlines()[-1]
        except Failed as failure:
            if refusal := re.search(f".*({SANITIZER_REFUSALS}).*", str(failure)):
                raise Skipped(refusal[0]) from None
            raise

    def of_stage(self, stage: str) -> dict[str, Callable[[], str]]:
        def each(name: str, step: Callable[[str], str]) -> dict[str, Callable[[], str]]:
            return {name.format(precision): partial(step, precision) for precision in TOLERANCES}

        stages: dict[str, dict[str, Callable[[], str]]] = {
            "correctness": each("verify {}", self.verify)
            | each("{} against PyTorch", self.compare_with_pytorch),
            "timing": each("time {}", self.time)
            | each("time PyTorch {}", self.time_pytorch)
            | {"time TensorRT fp16": self.time_tensorrt},
            "profile": each("profile {}", self.profile),
            "tuning": {
                "tune fp16": self.tune,
                "verify tuned": partial(self.verify, "tuned"),
                "time tuned": partial(self.time, "tuned"),
                "profile tuned": partial(self.profile, "tuned"),
            },
            "sanitizers": each("memcheck {}", partial(self.sanitize, "memcheck"))
            | {"racecheck fp16": partial(self.sanitize, "racecheck", "fp16")},
        }
        return stages[stage]
