"""One engine in a process of its own, which keeps its threads, memory and crashes apart."""

import ctypes
import json
import os
import pickle
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import engines
from bench.accuracy import answer_samples
from bench.samples import Kind

PR_SET_PDEATHSIG = 1
PREPARE_LIMIT_SECONDS = 1200


class EngineError(Exception):
    """An engine cannot run a model."""


@dataclass(frozen=True)
class Worker:
    """The benchmark's end. A worker is stopped between requests, so an idle one cannot spin."""

    process: "subprocess.Popen[str]"
    log: Path

    @staticmethod
    def start(engine: str, log: Path, **job: Any) -> "Worker":
        with log.open("a") as errors:
            command = [sys.executable, "-m", "bench.worker", engine, json.dumps(job, default=str)]
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        return Worker(process, log)

    def ask(self, request: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        try:
            print(json.dumps([request, *arguments]), file=self.process.stdin, flush=True)
            reply = self.process.stdout.readline()
        except BrokenPipeError:
            reply = ""
        if not reply:
            raise EngineError(self.last_words())
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(reply)

    def last_words(self) -> str:
        status = self.process.wait()
        lines = self.log.read_text(errors="replace").strip().splitlines()
        cause = next((line for line in lines if re.search(r"error:|Error:|not exists", line)), None)
        ending = signal.strsignal(-status) if status < 0 else "".join(lines[-1:])
        return f"{cause or ending}"[:200]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Service:
    """The worker's end: each public method is a request."""

    def __init__(self, name: str, job: engines.Job) -> None:
        self.baseline_mb = memory_mb("VmRSS")
        self.engine = engines.find(name)
        self.job = job

    def prepare(self) -> dict[str, Any]:
        signal.alarm(PREPARE_LIMIT_SECONDS + 2 * self.job.tune_seconds)
        start = time.perf_counter()
        self.engine.prepare(self.job)
        tools_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        return {
            "version": self.engine.VERSION,
            "compile_s": time.perf_counter() - start,
            "compile_mb": max(tools_mb, memory_mb("VmHWM")),
        }

    def load(self, outputs_file: str) -> dict[str, Any]:
        start = time.perf_counter()
        self.run = self.engine.load(self.job)
        load_ms = (time.perf_counter() - start) * 1e3
        self.run()
        outputs = self.run()
        peak_mb = memory_mb("VmHWM") - self.baseline_mb
        np.savez(outputs_file, *outputs)
        return {"load_ms": load_ms, "peak_mb": peak_mb}

    def answer(self, kind: dict[str, Any], files: list[str], answers_file: str) -> None:
        answers = answer_samples(self.run, self.job.inputs, Kind(**kind), list(map(Path, files)))
        Path(answers_file).write_bytes(pickle.dumps(answers))

    def time(self, seconds: float) -> float:
        """The median run of one round, in milliseconds, after a run that warms the caches."""
        self.run()
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            self.run()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e3


def main(name: str, description: str) -> None:
    # A stopped worker would never notice that the benchmark has gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # What engines print must not mix with the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    job = json.loads(description)
    job.update(
        model=Path(job["model"]), folder=Path(job["folder"]), inputs=dict(np.load(job["inputs"]))
    )
    if job.get("avx2"):
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    service = Service(name, engines.Job(**job))
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        print(json.dumps(getattr(service, request)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
