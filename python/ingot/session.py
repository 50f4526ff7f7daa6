"""ONNX Runtime's Python interface, over models that are compiled at their first run."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ingot import _c_api as c
from ingot._cache import Cache, key_of
from ingot._errors import Error, Status
from ingot._installation import prefix
from ingot._shapes import breadth
from ingot._variants import Variants
from ingot.compiler import FilePath, ModelSource, Options, _check_names, _model_bytes, _model_file
from ingot.runtime import Array

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ONNX_TYPES = {"float32": "float", "float64": "double"}
# The session decides the shapes and has no use for the rest.
_FOREIGN_OPTIONS = (
    "input_shapes",
    "dims",
    "typical",
    "state",
    "image_input",
    "static_name",
    "emit",
)
# What ONNX Runtime reports for a model without a version.
_NO_VERSION = 2**63 - 1


@dataclass
class SessionOptions:
    """Only the thread count has an effect. Any other attribute may be set too."""

    intra_op_num_threads: int = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. Any threads may call one at once.

    The keywords are compile()'s. `providers` is accepted and ignored: `target` chooses the device.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        database: FilePath | None = None,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        **options: "Unpack[Options]",
    ) -> None:
        _check_names(options)
        if foreign := [name for name in _FOREIGN_OPTIONS if name in options]:
            raise TypeError(
                f"a session takes no {foreign[0]!r}; for that, use compile() and load()"
            )
        self._session_options = SessionOptions() if sess_options is None else sess_options
        threads = options.get("threads") or max(self._session_options.intra_op_num_threads, 0)
        settings: dict[str, Any] = {**options, "database": database}
        settings["threads"] = threads or c.default_threads()
        if not isinstance(settings.get("calibrate"), str | os.PathLike | Mapping | None):
            settings["calibrate"] = list(settings["calibrate"])
        self._is_on_gpu = bool(re.search("cuda|nvidia/(?!.*-cpu)", options.get("target") or ""))

        source, content = _read(path_or_bytes)
        model_key = key_of(content, _compiler())
        self._facts = _facts_of(source, model_key)
        self._bound = set(options.get("bind") or ())
        key = key_of(model_key, _machine(), _with_paths(settings))
        self._variants = Variants(source, key, settings)
        self._input_types = {
            port["name"]: port["type"]
            for port in self._facts["inputs"]
            if port["name"] not in self._bound
        }
        self._output_names = [port["name"] for port in self._facts["outputs"]]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """The named outputs, or all of them for None or an empty list."""
        if missing := [name for name in self._input_types if name not in input_feed]:
            raise ValueError(f"the inputs {missing} are missing from the feed {list(input_feed)}")
        if unknown := [name for name in input_feed if name not in self._input_types]:
            raise Error(f"the model has no input {unknown[0]!r}; it has {list(self._input_types)}")
        if unknown := [name for name in output_names or () if name not in self._output_names]:
            raise Error(f"the model has no output {unknown[0]!r}; it has {self._output_names}")
        feed = {
            name: np.asarray(value, self._input_types[name] if isinstance(value, list) else None)
            for name, value in input_feed.items()
        }
        outputs = dict(zip(self._output_names, self._run(feed), strict=True))
        return [outputs[name] for name in output_names or self._output_names]

    def _run(self, feed: dict[str, Array]) -> list[Array]:
        shapes = {name: array.shape for name, array in feed.items()}
        variant = self._variants.for_shapes(shapes)
        try:
            with variant.executor() as executor:
                return executor.run(feed)
        except Error as error:
            # Ranges that share a name are compiled as one size, which these shapes may not keep to.
            if error.status != Status.ARGUMENT or breadth(variant.coverage) == 1:
                raise
        with self._variants.for_shapes(shapes, is_exact=True).executor() as executor:
            return executor.run(feed)

    def get_inputs(self) -> list[NodeArg]:
        return [_arg(port) for port in self._facts["inputs"] if port["name"] not in self._bound]

    def get_outputs(self) -> list[NodeArg]:
        return [_arg(port) for port in self._facts["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since weights are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        header = self._facts["header"]
        fields = header | {"version": int(header["version"] or _NO_VERSION)}
        return ModelMetadata(**fields, custom_metadata_map=dict(self._facts["metadata"]))

    def get_providers(self) -> list[str]:
        return ["CUDAExecutionProvider"] * self._is_on_gpu + ["CPUExecutionProvider"]

    def get_session_options(self) -> Any:
        return self._session_options


def _arg(port: Mapping[str, Any]) -> NodeArg:
    element = _ONNX_TYPES.get(port["type"], port["type"])
    return NodeArg(port["name"], f"tensor({element})", list(port["shape"] or ()))


def _read(model: ModelSource) -> tuple[ModelSource, object]:
    """What to compile later, when the file may be gone, and what identifies it."""
    if not isinstance(model, str | os.PathLike):
        content = _model_bytes(model)
        return content, content
    path = Path(model).absolute()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read {model}: {error.strerror}", Status.FILE) from None
    if not (others := sorted({path.parent / name for name in _external_files(content)})):
        return content, content
    return path, (content, [other for other in others if other.is_file()])


def _external_files(content: bytes) -> Iterator[str]:
    """Each is in an entry of the key "location", with a length of one or two bytes."""
    for entry in re.finditer(rb"\n\x08location\x12([\x80-\xff]?)([\x00-\x7f])", content):
        low, last = entry.groups()
        length = (low[0] - 128 + 128 * last[0]) if low else last[0]
        yield os.fsdecode(content[entry.end() : entry.end() + length])


def _with_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    def as_file(value: Any) -> Any:
        is_file = isinstance(value, str | os.PathLike) and Path(value).exists()
        return Path(value) if is_file else value

    files = {name: as_file(settings.get(name)) for name in ("database", "calibrate")}
    bound = {name: as_file(value) for name, value in (settings.get("bind") or {}).items()}
    return {**settings, **files, "bind": bound}


def _compiler() -> object:
    return c.version(), prefix() / "bin" / "ingot"


@functools.cache
def _machine() -> list[str]:
    """What `native` depends on, since a cache may be shared between machines."""
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    return re.findall(r"^(?:model name|cache size|flags|Features|CPU part).*", first, re.M)


def _facts_of(source: ModelSource, key: str) -> dict[str, Any]:
    """What `ingot inspect --json` says of the model."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="ingot-") as scratch:
            file = _model_file(source, Path(scratch, "model.onnx"))
            command = [str(prefix() / "bin" / "ingot"), "inspect", "--json", "--", file]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Error(done.stderr.strip().removeprefix("ingot: error: "))
        (folder / "facts.json").write_text(done.stdout)

    def read(entry: Path) -> dict[str, Any]:
        os.utime(entry)
        return dict(json.loads((entry / "facts.json").read_text()))

    cache = Cache()
    with cache.turn(key):
        with contextlib.suppress(IndexError, OSError, ValueError):
            return read(cache.entries(key)[0])
        return read(cache.add(key, "facts", fill))
