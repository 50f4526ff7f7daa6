"""ingot/runtime.h for ctypes. A function that returns a status raises Error instead."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from ingot._errors import Error
from ingot._installation import load_library

MEMORY_HOST, MEMORY_CUDA = 0, 1
# Parameters that start at a multiple of this are read in place.
PARAMETER_ALIGNMENT = 64

Poll = ctypes.CFUNCTYPE(c_int32, ctypes.py_object)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("memory", c_int32),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("bytes", c_size_t),
        ("data_dependent", c_int32),
    )


class Dimension(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("low", c_int64), ("high", c_int64), ("step", c_int64))


class ModelOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("device", c_int64), ("level", c_char_p))


class ModelFiles(ctypes.Structure):
    _fields_ = (
        ("graph", c_void_p),
        ("graph_bytes", c_size_t),
        ("library", c_void_p),
        ("library_bytes", c_size_t),
        ("parameters", c_void_p),
        ("parameter_bytes", c_size_t),
    )


class ExecutorOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int32),
        ("pin_threads", c_int32),
        ("stream", c_void_p),
    )


_library = load_library("libingot_runtime.so.0")


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _function(name: str, result: Any, *arguments: Any) -> Any:
    function = _library["ingot_" + name]
    function.restype, function.argtypes = result, arguments
    return function


def _raise_on_failure(status: int, *_: Any) -> None:
    if status != 0:
        raise Error(text(_last_error()), status)


def _checked(name: str, *arguments: Any) -> Any:
    function = _function(name, c_int32, *arguments)
    function.errcheck = _raise_on_failure
    return function


_last_error = _function("last_error", c_char_p)
_version = _function("version", c_char_p)
default_threads = _function("default_threads", c_int32)
dtype_name = _function("dtype_name", c_char_p, c_int32)

model_load = _checked("model_load", c_char_p, POINTER(ModelOptions), POINTER(c_void_p))
model_load_from_memory = _checked(
    "model_load_from_memory", POINTER(ModelFiles), POINTER(ModelOptions), POINTER(c_void_p)
)
model_release = _function("model_release", None, c_void_p)
model_plan_count = _function("model_plan_count", c_size_t, c_void_p)
model_input_count = _function("model_input_count", c_size_t, c_void_p)
model_output_count = _function("model_output_count", c_size_t, c_void_p)
model_state_count = _function("model_state_count", c_size_t, c_void_p)
model_input = _checked("model_input", c_void_p, c_size_t, c_size_t, POINTER(Port))
model_output = _checked("model_output", c_void_p, c_size_t, c_size_t, POINTER(Port))
model_input_dimension, model_output_dimension = (
    _checked(f"model_{side}_dimension", c_void_p, c_size_t, c_size_t, c_size_t, POINTER(Dimension))
    for side in ("input", "output")
)
model_target = _function("model_target", c_char_p, c_void_p)
model_level = _function("model_level", c_char_p, c_void_p)
model_metadata_key = _function("model_metadata_key", c_char_p, c_void_p, c_size_t)
model_metadata = _function("model_metadata", c_char_p, c_void_p, c_char_p)

executor_create = _checked("executor_create", c_void_p, POINTER(ExecutorOptions), POINTER(c_void_p))
executor_release = _function("executor_release", None, c_void_p)
executor_threads = _function("executor_threads", c_int32, c_void_p)
executor_bind_input = _checked("executor_bind_input", c_void_p, c_size_t, POINTER(Tensor))
executor_bind_output = _checked(
    "executor_bind_output", c_void_p, c_size_t, c_void_p, c_size_t, c_int32
)
executor_keep_output_on_device = _checked("executor_keep_output_on_device", c_void_p, c_size_t)
executor_next_output = _checked("executor_next_output", c_void_p, c_size_t, POINTER(Port))
model_state = _checked("model_state", c_void_p, c_size_t, c_size_t, POINTER(Port))
model_find_state = _checked("model_find_state", c_void_p, c_char_p, POINTER(c_size_t))
executor_reset_states = _checked("executor_reset_states", c_void_p)
executor_get_state = _checked("executor_get_state", c_void_p, c_size_t, POINTER(Tensor))
executor_set_state = _checked("executor_set_state", c_void_p, c_size_t, POINTER(Tensor))
executor_truncate_states = _checked("executor_truncate_states", c_void_p, c_char_p, ctypes.c_int64)
executor_set_seed = _checked("executor_set_seed", c_void_p, ctypes.c_uint64)
executor_run = _checked("executor_run", c_void_p)
executor_run_with_poll = _checked("executor_run_with_poll", c_void_p, Poll, ctypes.py_object)
executor_cancel = _function("executor_cancel", c_int32, c_void_p)
executor_get_output = _checked("executor_get_output", c_void_p, c_size_t, POINTER(Tensor))


def version() -> str:
    return text(_version())
