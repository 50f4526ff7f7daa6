"""`ingot verify` for Python, with ONNX Runtime as a second reference where it is installed."""

import importlib.util
import json
import logging
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ingot._errors import Error, Status
from ingot._installation import prefix
from ingot.compiler import FilePath, ModelSource, _model_file, _tensor_file

_log = logging.getLogger("ingot")


@dataclass(frozen=True)
class OutputCheck:
    """How an output, or a piece of one, stands to one reference on one set of inputs."""

    name: str
    # "interpreter", "onnxruntime", or the path of a sample.
    reference: str
    matches: bool
    # None where shapes, NaNs or infinities differ, or the reference is all zeros.
    relative_error: float | None
    all_nan: bool
    description: str


@dataclass(frozen=True)
class Verification:
    """True as a condition if the model passed."""

    passed: bool
    outputs: tuple[OutputCheck, ...]
    # The first kernel that differs in each run, with its ONNX nodes.
    differences: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [
            f"{check.name}, against {check.reference}: {'all NaN; ' * check.all_nan}"
            f"{check.description}{'' if check.matches else ' (DIFFERS)'}"
            for check in self.outputs
        ]
        return "\n".join([*lines, *self.differences, "passed" if self.passed else "FAILED"])


def verify(
    model: ModelSource,
    compiled: FilePath,
    *,
    inputs: Mapping[str, ArrayLike | FilePath] | None = None,
    samples: FilePath | None = None,
    tolerance: float | None = None,
    bind: Mapping[str, ArrayLike | FilePath] | None = None,
    threads: int | None = None,
    level: str | None = None,
    onnxruntime: bool | None = None,
) -> Verification:
    """Checks the folder `compiled` against `model`. The keywords mean what the command's flags do.

    Without `samples`, ONNX Runtime is asked too, if it is installed and can run the model.
    `onnxruntime=True` makes it an error if not, and False leaves it out. A model that fails the
    check is no error: look at the result.
    """
    if samples is not None and (inputs or onnxruntime):
        raise ValueError("samples hold every input and output; leave out inputs and onnxruntime")
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        scratch = Path(folder)
        path = _model_file(model, scratch / "model.onnx")
        bound = _tensor_files(bind, scratch / "bound")
        named = {"tolerance": tolerance, "threads": threads, "level": level}
        words = [f"--{flag}={value}" for flag, value in named.items() if value is not None]
        words += [f"--bind={name}={file}" for name, file in bound.items()]
        given = [f"--input={n}={f}" for n, f in _tensor_files(inputs, scratch / "input").items()]
        operands = ["--", path, os.fspath(compiled)]

        asked = False
        if samples is None and _wants_onnxruntime(onnxruntime):
            _run([*words, *given, f"--save-inputs={scratch / 'samples'}", *operands])
            try:
                _add_outputs_of_onnxruntime(path, bound, scratch / "samples")
                samples, asked = scratch / "samples", True
            except Exception as error:  # Its exceptions have no common class but this.
                if onnxruntime:
                    message = f"ONNX Runtime cannot run the model: {error}"
                    raise Error(message, Status.UNSUPPORTED) from error
                _log.warning("ONNX Runtime is left out, since it cannot run the model: %s", error)
        words += given if samples is None else [f"--samples={os.fspath(samples)}"]
        return _read_report(json.loads(_run([*words, "--json", *operands])), asked)


def _tensor_files(tensors: Mapping[str, ArrayLike | FilePath] | None, stem: Path) -> dict[str, str]:
    return {
        name: _tensor_file(tensor, Path(f"{stem}{position}.npy"))
        for position, (name, tensor) in enumerate((tensors or {}).items())
    }


def _wants_onnxruntime(choice: bool | None) -> bool:
    if choice is not None:
        return choice
    return importlib.util.find_spec("onnxruntime") is not None


def _run(words: list[str]) -> str:
    """The command's standard output. A check that fails has one, and an error has none."""
    command = [str(prefix() / "bin" / "ingot"), "verify", *words]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
    if done.returncode != 0 and not done.stdout:
        message = done.stderr.rpartition("error: ")[2].strip()
        raise Error(message, Status.ARGUMENT if done.returncode in (1, 2) else Status.INTERNAL)
    for line in done.stderr.splitlines():
        _log.info("%s", line)
    return done.stdout


def _read_tensor(file: str) -> Any:
    if not file.lower().endswith(".pb"):
        return np.load(file)
    import onnx

    return onnx.numpy_helper.to_array(onnx.load_tensor(file))


def _add_outputs_of_onnxruntime(model: str, bound: Mapping[str, str], samples: Path) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Its rewrites change what some models compute, quantised ones above all.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    constants = {name: _read_tensor(file) for name, file in bound.items()}
    names = [output.name for output in session.get_outputs()]
    for sample in samples.iterdir():
        with np.load(sample) as saved:
            feed = dict(saved)
        outputs = dict(zip(names, session.run(names, feed | constants), strict=True))
        # numpy.savez cannot take every name as a keyword.
        with zipfile.ZipFile(sample, "a") as archive:
            for name in outputs.keys() - feed.keys():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, np.asarray(outputs[name]), allow_pickle=False)


def _read_report(report: Mapping[str, Any], asked_onnxruntime: bool) -> Verification:
    outputs, differences = [], []
    for check in report["checks"]:
        other = "onnxruntime" if asked_onnxruntime else check["sample"]
        outputs += [OutputCheck(reference="interpreter", **r) for r in check["against_interpreter"]]
        outputs += [OutputCheck(reference=other, **r) for r in check["against_sample"]]
        if kernel := check["first_difference"]:
            nodes = ", ".join(kernel["nodes"])
            differences.append(f"{kernel['kernel']} ({nodes}) differs: {kernel['description']}")
    return Verification(report["passed"], tuple(outputs), tuple(differences))
