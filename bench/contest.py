"""One model at one thread count: prepares each engine, checks it, and times all in turn."""

import contextlib
import json
import pickle
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.accuracy import Answer, judge
from bench.engines import BUILD
from bench.match import model_mismatch
from bench.samples import Kind
from bench.worker import EngineError, Worker
from bench.workload import Workload

ROUND_SECONDS = 0.15
Entry = dict[str, Any]


@dataclass(frozen=True)
class Entrant:
    label: str
    engine: str
    tune_seconds: int = 0
    precision: str = "fp32"
    avx2: bool = False
    calibration: Path | None = None
    # A quantised file to run in place of the workload's model, and how long it took to make.
    model: Path | None = None
    quantise_seconds: float = 0


@dataclass(frozen=True)
class Examination:
    """Samples, and the float32 model's answers to them."""

    kind: Kind
    files: list[Path]
    answers: list[Answer]


def stamp_of(*files: Path) -> list[int]:
    return [file.stat().st_mtime_ns for file in files]


def ingot_stamp() -> list[int]:
    return stamp_of(BUILD / "bin" / "ingot", BUILD / "lib" / "libingot_runtime.so")


def run_tool(name: str, *arguments: object) -> Any:
    command = [str(BUILD / "bin" / name), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def examine(worker: Worker, examination: Examination, folder: Path) -> Entry:
    record = folder / "answers.pickle"
    worker.ask("answer", asdict(examination.kind), list(map(str, examination.files)), str(record))
    answers: list[Answer] = pickle.loads(record.read_bytes())
    record.unlink()
    for file, got, want in zip(examination.files, answers, examination.answers, strict=True):
        if not np.array_equal(np.isfinite(got.values), np.isfinite(want.values)):
            raise EngineError(f"wrong result: another shape, NaNs or infinities on {file.name}")
    return judge(examination.kind, answers, examination.answers) | {"samples": len(answers)}


class Contest:
    """With an examination, each engine's accuracy is reported. Without, its results must match."""

    def __init__(
        self, workload: Workload, threads: int, folder: Path, examination: Examination | None = None
    ) -> None:
        self.examination = examination
        self.workload = workload
        self.threads = threads
        self.folder = folder

    def start(self, entrant: Entrant) -> Worker:
        folder = self.folder / entrant.label
        return Worker.start(
            entrant.engine,
            folder / "log.txt",
            model=entrant.model or self.workload.model,
            inputs=self.workload.inputs_file,
            folder=folder,
            threads=self.threads,
            tune_seconds=entrant.tune_seconds,
            precision=entrant.precision,
            calibration=entrant.calibration,
            avx2=entrant.avx2,
        )

    def prepare(self, entrant: Entrant) -> Entry:
        """Compiling and tuning are slow, so their result is kept while its sources stand."""
        folder = self.folder / entrant.label
        record = folder / "prepared.json"
        stamp = [repr(entrant), *stamp_of(entrant.model or self.workload.model)]
        stamp += stamp_of(entrant.calibration) if entrant.calibration else []
        stamp += ingot_stamp() if entrant.engine == "ingot" else []
        if not record.exists() or json.loads(record.read_text())["stamp"] != stamp:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with closing(self.start(entrant)) as worker:
                record.write_text(json.dumps({"stamp": stamp, "figures": worker.ask("prepare")}))
        figures: Entry = json.loads(record.read_text())["figures"]
        return figures | {"compile_s": figures["compile_s"] + entrant.quantise_seconds}

    def load(self, entrant: Entrant, worker: Worker) -> Entry:
        folder = self.folder / entrant.label
        figures: Entry = worker.ask("load", str(folder / "outputs.npz"))
        outputs = list(np.load(folder / "outputs.npz").values())
        if self.examination:
            figures |= examine(worker, self.examination, folder)
        elif problem := model_mismatch(self.workload.model.stem, outputs, self.workload.outputs):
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
