"""Tensors on a GPU, through the DLPack protocol."""

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from ingot._errors import Error

_CUDA = 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
# An executor's stream keeps in order with this one, CUDA's default.
_LEGACY_STREAM = 1


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray:
    """A dense tensor on a GPU. `torch.from_dlpack` and the like take it without a copy."""

    def __init__(
        self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], device: int, owner: object
    ) -> None:
        self.address, self.shape, self.dtype, self.device = address, shape, dtype, device
        self._owner = owner

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.device

    def __dlpack__(self, **_: object) -> Any:
        # NumPy makes the capsule and manages its life. It never reads the elements.
        layout = {"shape": self.shape, "typestr": f"<u{self.dtype.itemsize}", "version": 3}
        data = {"data": (self.address, False)}
        view = SimpleNamespace(__array_interface__=layout | data, owner=self)
        capsule = np.asarray(view).__dlpack__()
        tensor = _open_capsule(capsule, b"dltensor").contents
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        kind = self.dtype.name.rstrip("0123456789")
        tensor.code = next(code for code, name in _KINDS.items() if name == kind)
        return capsule


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA


def borrow(value: Any, name: str, dtype: np.dtype[Any], device: int) -> DeviceArray:
    """The tensor for the port `name`, which must have that type and lie densely on that GPU."""
    capsule = value.__dlpack__(stream=_LEGACY_STREAM)
    tensor = _open_capsule(capsule, b"dltensor").contents
    kind = _KINDS.get(tensor.code, "unknown")
    if (given := kind if kind == "bool" else f"{kind}{tensor.bits}") != dtype.name:
        raise Error(f"{name!r} is {dtype}, and {given} was given")
    if tensor.device_id != device:
        raise Error(f"the tensor for {name!r} is on GPU {tensor.device_id}, not {device}")
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides and any(
        size > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    ):
        raise Error(f"the tensor for {name!r} must be contiguous")
    return DeviceArray((tensor.data or 0) + tensor.byte_offset, shape, dtype, device, capsule)
