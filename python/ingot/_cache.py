"""Compiled models on disk, for any number of processes at once.

An entry is a folder that appears whole, by a rename, and never changes. Its time of modification
is that of its latest use. Removing one does no harm to a process that has loaded it.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np

from ingot._errors import Error

_USUAL_BYTES = 4 << 30
_UNFINISHED = ".part"
_LOCKS = 64


class Cache:
    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.root = Path(os.environ.get("INGOT_CACHE_DIR") or Path(home, "ingot"), "sessions")
        self.most_bytes = int(os.environ.get("INGOT_CACHE_BYTES") or _USUAL_BYTES)
        try:
            # It holds code, which nobody else may change.
            self.root.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot keep compiled models: {error}; set INGOT_CACHE_DIR") from None

    def entries(self, key: str) -> list[Path]:
        return sorted(path for path in self.root.glob(f"{key}-*") if path.suffix != _UNFINISHED)

    @contextlib.contextmanager
    def turn(self, key: str, *, waits: bool = True) -> Iterator[None]:
        """One holder at a time reads, adds and removes the entries of a key."""
        with (self.root / f"lock{int(key[:4], 16) % _LOCKS}").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
            try:
                yield
            finally:
                # A child of fork() may have the file open too.
                fcntl.flock(lock, fcntl.LOCK_UN)

    def add(self, key: str, name: str, fill: Callable[[Path], object]) -> Path:
        entry = self.root / f"{key}-{name}"
        unfinished = entry.with_suffix(_UNFINISHED)
        self.remove(unfinished)
        unfinished.mkdir()
        try:
            fill(unfinished)
            self.remove(entry)
            return unfinished.rename(entry)
        finally:
            self.remove(unfinished)

    @staticmethod
    def remove(entry: Path) -> None:
        shutil.rmtree(entry, ignore_errors=True)

    def trim(self) -> None:
        """Removes the entries that have rested longest. The caller must have no turn."""
        found = []
        for entry in self.root.glob("*-*"):
            with contextlib.suppress(FileNotFoundError):
                size = sum(file.stat().st_size for file in entry.iterdir())
                found.append((entry.stat().st_mtime_ns, size, entry))
        total = sum(size for _, size, _ in found)
        for _, size, entry in sorted(found):
            if total <= self.most_bytes:
                return
            with contextlib.suppress(BlockingIOError), self.turn(entry.name, waits=False):
                self.remove(entry)
                total -= size


def key_of(*values: object) -> str:
    """Differs if any value does. A Path stands for its files, by their sizes and times."""
    digest = hashlib.sha256()
    for part in _parts(values):
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()[:32]


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray):
        yield from _parts((str(value.dtype), value.shape, value.tobytes()))
    elif isinstance(value, Path):
        for file in sorted(value.iterdir()) if value.is_dir() else [value]:
            yield from _parts((str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns))
    elif is_dataclass(value) and not isinstance(value, type):
        yield from _parts(asdict(value))
    elif isinstance(value, Mapping):
        yield from _parts([(name, value[name]) for name in sorted(value)])
    elif isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _parts(item)
    else:
        yield repr(value).encode()
