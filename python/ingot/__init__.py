"""Compiles ONNX models ahead of time, and runs them on NumPy arrays.

compile() and tune() write a model's three files, and load() gives an Executor that runs them.
"""

from ingot._c_api import version
from ingot._errors import Error, Status
from ingot._installation import prefix
from ingot.compiler import ImageInput, Options, Range, TuneSummary, compile, tune
from ingot.runtime import Dimension, Executor, Model, Port, load
from ingot.verification import OutputCheck, Verification, verify

__version__ = version()

__all__ = [
    "Dimension",
    "Error",
    "Executor",
    "ImageInput",
    "Model",
    "Options",
    "OutputCheck",
    "Port",
    "Range",
    "Status",
    "TuneSummary",
    "Verification",
    "compile",
    "load",
    "prefix",
    "tune",
    "verify",
]
