"""From frames to objects, with a compiled YOLO or RT-DETR: ingot/vision/detector.hpp for Python."""

import ctypes
import functools
import os
import threading
import weakref
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint8, c_void_p
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ingot._errors import Error
from ingot._installation import load_library
from ingot.runtime import Array

__all__ = ["Detection", "Detector", "Mask"]

_TASKS = ("detect", "segment", "pose", "obb", "classify")


@dataclass(frozen=True)
class Mask:
    """Booleans for the frame's pixels from (left, top) on, as far as the object's box reaches."""

    left: int
    top: int
    pixels: Array


@dataclass(frozen=True)
class Detection:
    """In the frame's pixels. A classifier gives its five best classes, with the whole frame."""

    # Left, top, right and bottom.
    box: tuple[float, ...]
    score: float
    class_id: int
    name: str
    mask: Mask | None
    # A row of x, y and score for each.
    keypoints: Array | None
    # The centre's x and y, the width, the height, and the clockwise angle in radians.
    oriented: tuple[float, ...] | None


class _Frame(ctypes.Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("row_bytes", c_size_t),
        ("order", c_int),
    )


class _Settings(ctypes.Structure):
    _fields_ = (("confidence", c_float), ("iou", c_float), ("max_detections", c_size_t))


class _Found(ctypes.Structure):
    _fields_ = (
        ("box", c_float * 4),
        ("score", c_float),
        ("class_id", c_int),
        ("name", c_char_p),
        ("oriented", POINTER(c_float)),
        ("keypoints", POINTER(c_float)),
        ("mask", POINTER(c_uint8)),
        ("keypoint_count", c_int),
        ("mask_place", c_int * 4),
    )


@functools.cache
def _function(name: str) -> Any:
    library = load_library("libingot_python_vision.so")
    function = library["ingot_vision_" + name]
    function.restype = None if name == "close" else c_char_p
    return function


def _call(name: str, *arguments: Any) -> None:
    if message := _function(name)(*arguments):
        raise Error(message.decode(errors="replace"))


class Detector:
    """Calls from several threads take turns."""

    def __init__(self, folder: str | os.PathLike[str], *, threads: int = 0) -> None:
        """Loads a compiled model, and raises Error if it does not recognise it."""
        self._handle, facts = c_void_p(), (c_int * 3)()
        _call("open", os.fsencode(folder), threads, ctypes.byref(self._handle), facts)
        weakref.finalize(self, _function("close"), self._handle).atexit = False
        self._turn = threading.Lock()
        self.task = _TASKS[facts[0]]
        # The width and height of the camera's frames, if the model was compiled for one.
        self.camera_size = (facts[1], facts[2]) if facts[1] else None

    def detect(
        self,
        picture: ArrayLike,
        *,
        order: Literal["rgb", "bgr"] = "rgb",
        confidence: float = 0.25,
        iou: float = 0.7,
        max_detections: int = 300,
    ) -> list[Detection]:
        """The objects in uint8 [height, width, 3] of any size, best first."""
        pixels = np.ascontiguousarray(picture)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
            given = f"{pixels.dtype}{list(pixels.shape)}"
            raise Error(f"a picture is uint8[height, width, 3], and {given} was given")
        if order not in ("rgb", "bgr"):
            raise ValueError(f"order must be 'rgb' or 'bgr', not {order!r}")
        frame = _Frame(pixels.ctypes.data, pixels.shape[1], pixels.shape[0], 0, order == "bgr")
        return self._detect(frame, _Settings(confidence, iou, max_detections))

    def detect_camera_frame(
        self, frame: Any, *, confidence: float = 0.25, iou: float = 0.7, max_detections: int = 300
    ) -> list[Detection]:
        """The same for a contiguous buffer with one frame, as `image_input` described them."""
        data = np.frombuffer(frame, np.uint8)
        raw = _Frame(data.ctypes.data, -1, -1, data.size, 0)
        return self._detect(raw, _Settings(confidence, iou, max_detections))

    def _detect(self, frame: _Frame, settings: _Settings) -> list[Detection]:
        count = c_size_t()
        with self._turn:
            _call("detect", self._handle, *map(ctypes.byref, (frame, settings, count)))
            return [self._detection(index) for index in range(count.value)]

    def _detection(self, index: int) -> Detection:
        found = _Found()
        _call("get", self._handle, c_size_t(index), ctypes.byref(found))
        left, top, width, height = found.mask_place
        mask = np.frombuffer(ctypes.string_at(found.mask, width * height), bool)
        points = np.array(found.keypoints[: 3 * found.keypoint_count], np.float32)
        return Detection(
            box=tuple(found.box),
            score=found.score,
            class_id=found.class_id,
            name=found.name.decode(errors="replace"),
            mask=Mask(left, top, mask.reshape(height, width)) if self.task == "segment" else None,
            keypoints=points.reshape(-1, 3) if self.task == "pose" else None,
            oriented=tuple(found.oriented[:5]) if found.oriented else None,
        )
