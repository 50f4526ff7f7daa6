"""The compiled forms of one model: in memory, in the cache, or yet to be compiled."""

import contextlib
import json
import logging
import os
import threading
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from ingot._cache import Cache, key_of
from ingot._errors import Error
from ingot._shapes import Coverage, Shapes, as_options, breadth, covers, exactly, widened
from ingot.compiler import ModelSource, Range, compile
from ingot.runtime import Executor, Model

_MOST_IN_MEMORY = 8
_COVERAGE_FILE = "shapes.json"
_log = logging.getLogger("ingot")


@dataclass
class Variant:
    coverage: Coverage
    model: Model
    threads: int
    # By process, since an executor does not survive fork().
    _idle: dict[int, list[Executor]] = field(default_factory=dict)

    @contextlib.contextmanager
    def executor(self) -> Iterator[Executor]:
        """One that no other thread has meanwhile."""
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            executor = idle.pop()
        except IndexError:
            executor = Executor(self.model, threads=self.threads)
        try:
            yield executor
        finally:
            idle.append(executor)


class Variants:
    def __init__(self, source: ModelSource, key: str, options: dict[str, Any]) -> None:
        self._source, self._key, self._options = source, key, options
        self._cache = Cache()
        self._loaded: list[Variant] = []
        self._lock = threading.Lock()
        self._takes_ranges = True

    def for_shapes(self, shapes: Shapes, *, is_exact: bool = False) -> Variant:
        """The narrowest that takes them. With `is_exact`, one that takes nothing else."""

        def suits(coverage: Coverage) -> bool:
            return covers(coverage, shapes) and (not is_exact or breadth(coverage) == 1)

        def loaded() -> Variant | None:
            fitting = [variant for variant in self._loaded if suits(variant.coverage)]
            return min(fitting, key=lambda variant: breadth(variant.coverage), default=None)

        if variant := loaded():
            return variant
        with self._lock:
            if variant := loaded():
                return variant
            with self._cache.turn(self._key):
                stored = self._stored()
                variant = self._load_first([entry for entry in stored if suits(entry[0])])
                known = [coverage for coverage, _ in stored] + [v.coverage for v in self._loaded]
                variant = variant or self._compile(shapes, [] if is_exact else known)
            self._loaded = [*self._loaded[1 - _MOST_IN_MEMORY :], variant]
            self._cache.trim()
            return variant

    def _stored(self) -> list[tuple[Coverage, Path]]:
        stored: list[tuple[Coverage, Path]] = []
        for entry in self._cache.entries(self._key):
            try:
                listed = json.loads((entry / _COVERAGE_FILE).read_text())
                stored.append(({name: [Range(*r) for r in listed[name]] for name in listed}, entry))
            except (OSError, ValueError, TypeError):
                self._cache.remove(entry)
        return sorted(stored, key=lambda item: breadth(item[0]))

    def _load_first(self, stored: list[tuple[Coverage, Path]]) -> Variant | None:
        for coverage, entry in stored:
            try:
                return self._load(coverage, entry)
            except Error as error:
                _log.warning("dropping a damaged model from the cache: %s", error)
                self._cache.remove(entry)
        return None

    def _load(self, coverage: Coverage, entry: Path) -> Variant:
        os.utime(entry)
        return Variant(coverage, Model(entry), self._options["threads"])

    def _compile(self, shapes: Shapes, known: list[Coverage]) -> Variant:
        if known and self._takes_ranges:
            try:
                return self._compile_for(widened(max(known, key=breadth), shapes), shapes)
            except Error as error:
                # If this fails too, the shapes are at fault and not the ranges.
                variant = self._compile_for(exactly(shapes), shapes)
                _log.warning("each new shape now needs a compilation of its own: %s", error)
                self._takes_ranges = False
                return variant
        return self._compile_for(exactly(shapes), shapes)

    def _compile_for(self, coverage: Coverage, usual: Shapes) -> Variant:
        listed = {name: list(map(astuple, ranges)) for name, ranges in coverage.items()}

        def fill(folder: Path) -> None:
            _log.info("compiling for %s", as_options(coverage))
            sizes: dict[str, Any] = {"input_shapes": as_options(coverage), "typical": usual}
            compile(self._source, folder, **(self._options | sizes))
            (folder / _COVERAGE_FILE).write_text(json.dumps(listed))

        return self._load(coverage, self._cache.add(self._key, key_of(listed), fill))
