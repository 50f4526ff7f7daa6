"""Finds the native programs and libraries."""

import ctypes
import os
import sys
from pathlib import Path


def prefix() -> Path:
    """The folder with Ingot's bin, include and lib, which also serves as CMAKE_PREFIX_PATH.

    It lies within the package, unless INGOT_PREFIX names a build folder to use instead.
    """
    if chosen := os.environ.get("INGOT_PREFIX"):
        return Path(chosen).absolute()
    # An editable installation has two folders: the sources, and what was built.
    for folder in sys.modules["ingot"].__path__:
        if (native := Path(folder, "native")).is_dir():
            return native
    raise ImportError(
        "this copy of ingot has no native libraries; install it with pip, or set INGOT_PREFIX to "
        "the folder that scripts/build made"
    )


def load_library(name: str) -> ctypes.CDLL:
    """Calls into it release the GIL."""
    try:
        return ctypes.CDLL(str(prefix() / "lib" / name))
    except OSError as error:
        raise ImportError(f"cannot load {name}: {error}. Install the package again.") from None
