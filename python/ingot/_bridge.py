"""Calls the compiler through python/bridge.cpp, in a way that Ctrl-C can interrupt."""

import ctypes
import functools
import json
import logging
import queue
import threading
from collections.abc import Callable
from typing import Any

from ingot._errors import Error
from ingot._installation import load_library

Progress = Callable[[str, int, int], object]

_Listener = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_log = logging.getLogger("ingot")


@functools.cache
def _entry() -> Any:
    """Loaded at the first use, so that a program that only runs models needs no LLVM."""
    function = load_library("libingot_python.so").ingot_python_call
    function.restype = None
    function.argtypes = (ctypes.c_char_p, ctypes.POINTER(ctypes.c_bool), _Listener)
    return function


def call(request: dict[str, Any], progress: Progress | None) -> Any:
    """Python handles signals only between bytecodes, so another thread does the work."""
    text = json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    events: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    interrupt = ctypes.c_bool(False)
    work = threading.Thread(target=_entry(), args=(text, interrupt, _Listener(events.put)))
    try:
        work.start()
        while True:
            try:
                # A signal that lands on another thread does not end this wait.
                kind, content = json.loads(events.get(timeout=0.1))
            except queue.Empty:
                continue
            if kind == "result":
                return content
            if kind == "error":
                raise Error(*content)
            if kind == "note":
                _log.log(
                    logging.WARNING if content.startswith("warning") else logging.INFO, content
                )
            elif progress is not None:
                progress(*content)
    finally:
        interrupt.value = True
        if work.is_alive():
            work.join()
