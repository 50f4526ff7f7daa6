"""Compiles ONNX models ahead of time, and runs them on NumPy arrays.

compile() and tune() write a model's three files, and load() gives an Executor that runs them.
InferenceSession does both behind ONNX Runtime's interface.
"""

from ingot import vision
from ingot._c_api import version
from ingot._dlpack import DeviceArray
from ingot._errors import Error, Status
from ingot._installation import prefix
from ingot.compiler import ImageInput, Options, Range, TuneSummary, compile, tune
from ingot.runtime import Dimension, Executor, Model, Port, load
from ingot.session import InferenceSession, ModelMetadata, NodeArg, SessionOptions
from ingot.verification import OutputCheck, Verification, verify

__version__ = version()

__all__ = [
    "DeviceArray",
    "Dimension",
    "Error",
    "Executor",
    "ImageInput",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Options",
    "OutputCheck",
    "Port",
    "Range",
    "SessionOptions",
    "Status",
    "TuneSummary",
    "Verification",
    "compile",
    "load",
    "prefix",
    "tune",
    "verify",
    "vision",
]
