"""Drives the `ingot` command and ONNX Runtime, and compares their results."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench.match import mismatch

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("INGOT_BIN", ROOT / "build" / "bin"))
SHARED = ROOT.parent / "shared"

onnxruntime.disable_telemetry_events()


class Ingot:
    """A model is a path or an onnx.ModelProto. Inputs are arrays by name."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0):
        """Runs the command and checks its exit status, unless `status` is None."""
        command = [str(BIN / "ingot"), *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if status is not None:
            assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
        return result

    def save(self, model):
        """The model's file."""
        if not isinstance(model, onnx.ModelProto):
            return model
        path = self._new_folder() / "model.onnx"
        onnx.save(model, path)
        return path

    def tensor_options(self, flag, arrays):
        """`flag NAME=FILE` for each array."""
        folder = self._new_folder()
        options = []
        for position, (name, array) in enumerate(arrays.items()):
            np.save(folder / f"{position}.npy", array)
            options += [flag, f"{name}={folder}/{position}.npy"]
        return options

    def compile(self, model, *options):
        """The folder of the three files."""
        compiled = self._new_folder()
        self("compile", self.save(model), "-o", compiled, *options)
        return compiled

    def run(self, compiled, inputs, *options):
        """The outputs, in the graph's order."""
        out = self._new_folder()
        self("run", compiled, *self.tensor_options("--input", inputs), "-o", out, *options)
        count = len(list(out.glob("output_*.npy")))
        return [np.load(out / f"output_{position}.npy") for position in range(count)]

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))


def exported(name):
    """The model's file, and its inputs."""
    path = ROOT / "models" / "exported" / f"{name}.onnx"
    if not path.exists():
        subprocess.run([ROOT / "models" / "export", name], check=True)
    return path, dict(np.load(path.with_suffix(".npz")))


def reference_session(model):
    """ONNX Runtime on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_matches(got, want, label="output"):
    problem = mismatch(np.asarray(got), np.asarray(want))
    assert problem is None, f"{label}: {problem}"


def assert_all_match(got, want):
    for position, (actual, wanted) in enumerate(zip(got, want, strict=True)):
        assert_matches(actual, wanted, f"output {position}")
