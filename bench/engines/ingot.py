"""Ingot, through its command and the runtime's C API."""

import ctypes
import os
import subprocess
from typing import Any

import numpy as np

from bench.engines import BUILD, Job, Run
from bench.match import Array

RUNTIME = ctypes.CDLL(str(BUILD / "lib" / "libingot_runtime.so"))
for text_function in (RUNTIME.ingot_version, RUNTIME.ingot_last_error, RUNTIME.ingot_dtype_name):
    text_function.restype = ctypes.c_char_p
VERSION: str = RUNTIME.ingot_version().decode()
DTYPES = {name.decode(): code for code in range(17) if (name := RUNTIME.ingot_dtype_name(code))}


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("memory", ctypes.c_int32),
    ]

    def view(self) -> Array:
        dtype = np.dtype(RUNTIME.ingot_dtype_name(self.dtype).decode())
        shape = self.shape[: self.rank]
        memory = ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory.from_address(self.data or 0))


class ExecutorOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("threads", ctypes.c_int32), ("pin", ctypes.c_int32)]


def call(function: str, *arguments: Any) -> None:
    if getattr(RUNTIME, f"ingot_{function}")(*arguments) != 0:
        raise RuntimeError(RUNTIME.ingot_last_error().decode())


def prepare(job: Job) -> None:
    command = [str(BUILD / "bin" / "ingot"), "tune" if job.tune_seconds else "compile"]
    command += [str(job.model), "-o", str(job.folder), "--threads", str(job.threads)]
    for name, array in job.inputs.items():
        if array.ndim:
            command += ["--input-shape", f"{name}={'x'.join(map(str, array.shape))}"]
    if job.precision != "fp32":
        command += ["--precision", job.precision]
    if job.calibration:
        command += ["--calibrate", job.calibration]
    if job.avx2:
        command += ["--target", "llvm -mcpu=x86-64-v3"]
    if job.tune_seconds:
        command += ["--database", str(job.folder / "tuning.jsonl")]
        command += ["--time", f"{job.tune_seconds}s"]
    subprocess.run(command, check=True)


def load(job: Job) -> Run:
    model, executor, index = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    call("model_load", os.fsencode(job.folder), None, ctypes.byref(model))
    options = ExecutorOptions(ctypes.sizeof(ExecutorOptions), job.threads)
    call("executor_create", model, ctypes.byref(options), ctypes.byref(executor))
    for name, array in job.inputs.items():
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        tensor = Tensor(array.ctypes.data, shape, array.ndim, DTYPES[array.dtype.name])
        call("model_find_input", model, name.encode(), ctypes.byref(index))
        call("executor_bind_input", executor, index, ctypes.byref(tensor))
    outputs = [Tensor() for _ in range(RUNTIME.ingot_model_output_count(model))]

    def run() -> list[Array]:
        call("executor_run", executor)
        for position, output in enumerate(outputs):
            call("executor_get_output", executor, ctypes.c_size_t(position), ctypes.byref(output))
        return [output.view() for output in outputs]

    return run
