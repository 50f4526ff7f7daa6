"""One model at one thread count: prepares each engine, checks it, and times all in turn."""

import contextlib
import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import BUILD
from bench.match import model_mismatch
from bench.worker import EngineError, Worker
from bench.workload import Workload

ROUND_SECONDS = 0.15
Entry = dict[str, Any]


@dataclass(frozen=True)
class Entrant:
    label: str
    engine: str
    tune_seconds: int = 0


def stamp_of(*files: Path) -> list[int]:
    return [file.stat().st_mtime_ns for file in files]


def ingot_stamp() -> list[int]:
    return stamp_of(BUILD / "bin" / "ingot", BUILD / "lib" / "libingot_runtime.so")


def run_tool(name: str, *arguments: object) -> Any:
    command = [str(BUILD / "bin" / name), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


class Contest:
    def __init__(self, workload: Workload, threads: int, folder: Path) -> None:
        self.workload = workload
        self.threads = threads
        self.folder = folder

    def start(self, entrant: Entrant) -> Worker:
        folder = self.folder / entrant.label
        return Worker.start(
            entrant.engine,
            folder / "log.txt",
            model=self.workload.model,
            inputs=self.workload.inputs_file,
            folder=folder,
            threads=self.threads,
            tune_seconds=entrant.tune_seconds,
        )

    def prepare(self, entrant: Entrant) -> Entry:
        """Compiling and tuning are slow, so their result is kept while its sources stand."""
        folder = self.folder / entrant.label
        record = folder / "prepared.json"
        stamp = [entrant.tune_seconds, *stamp_of(self.workload.model)]
        stamp += ingot_stamp() if entrant.engine == "ingot" else []
        if not record.exists() or json.loads(record.read_text())["stamp"] != stamp:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with closing(self.start(entrant)) as worker:
                record.write_text(json.dumps({"stamp": stamp, "figures": worker.ask("prepare")}))
        return dict(json.loads(record.read_text())["figures"])

    def load(self, entrant: Entrant, worker: Worker) -> Entry:
        folder = self.folder / entrant.label
        figures: Entry = worker.ask("load", str(folder / "outputs.npz"))
        outputs = list(np.load(folder / "outputs.npz").values())
        if problem := model_mismatch(self.workload.model.stem, outputs, self.workload.outputs):
            raise EngineError(f"wrong result: {problem}")
        if entrant.engine == "ingot":
            # It runs on zeros, which a model may reject: a sample rate of 0, say.
            with contextlib.suppress(subprocess.CalledProcessError):
                figures["alone"] = run_tool("ingot-footprint", folder, self.threads)
        return figures

    def run(self, entrants: list[Entrant], rounds: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        workers: dict[str, Worker] = {}
        with ExitStack() as cleanup:
            for entrant in entrants:
                print(f"    preparing {entrant.label}", file=sys.stderr)
                try:
                    figures = self.prepare(entrant)
                    worker = cleanup.enter_context(closing(self.start(entrant)))
                    entries[entrant.label] = figures | self.load(entrant, worker) | {"ms": []}
                    workers[entrant.label] = worker
                except EngineError as error:
                    entries[entrant.label] = {"error": str(error)}
            for number in range(rounds):
                # Every other round runs backwards, so that drift favours no engine.
                for label in list(workers)[:: 1 if number % 2 == 0 else -1]:
                    try:
                        entries[label]["ms"].append(workers[label].ask("time", ROUND_SECONDS))
                    except EngineError as error:
                        entries[label] = {"error": str(error)}
                        del workers[label]
        return entries
