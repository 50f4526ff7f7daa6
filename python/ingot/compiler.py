"""ingot/compiler.hpp for Python."""

import math
import operator
import os
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ingot import _bridge
from ingot._bridge import Progress

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Serializable(Protocol):
    """Such as an onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


FilePath = str | os.PathLike[str]
# An ONNX or .kernel file, or an ONNX model in memory.
ModelSource = FilePath | bytes | Serializable


@dataclass(frozen=True)
class ImageInput:
    """An input of uint8 frames, channels last. The model gets (byte * scale - mean) / std."""

    frame: Literal["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420", "yuyv"] = "rgb"
    # The model's channels. None means "rgb", or "gray" if it has one.
    model: Literal["rgb", "bgr", "gray"] | None = None
    scale: float = 1 / 255
    # One value for all channels, or one for each in the model's order.
    mean: float | Sequence[float] = ()
    std: float | Sequence[float] = ()
    # The model's own. None leaves it to the input's shape.
    layout: Literal["nchw", "nhwc"] | None = None
    # The frame's size in pixels if it is not the model's, and the bytes of a padded row.
    width: int = 0
    height: int = 0
    stride: int = 0
    # How a frame of another size becomes the model's, and the byte that a letterbox's bars have.
    fit: Literal["letterbox", "stretch", "crop"] = "letterbox"
    fill: int = 114
    # For video formats. "-full" means that luma spans 0 to 255.
    colors: Literal["bt601", "bt709", "bt601-full", "bt709-full"] = "bt601"


@dataclass(frozen=True)
class Range:
    """The sizes low, low + step and so on up to high, which one plan serves."""

    low: int
    high: int
    step: int = 1


Size = int | Range


class Options(TypedDict, total=False):
    """The keywords that compile() and tune() share. They mean what `ingot compile`'s flags do."""

    target: str | None
    threads: int | None
    precision: Literal["fp32", "bf16", "fp16", "int8"] | None
    # By input: a shape, or several.
    input_shapes: Mapping[str, Sequence[Size] | Sequence[Sequence[Size]]] | None
    # By free dimension: a size, or several.
    dims: Mapping[str, Size | Sequence[Size]] | None
    # By a range's name, the size that schedules are chosen for. Or by input, that shape.
    typical: Mapping[str, int | Sequence[int]] | None
    # A bound for all sizes from data that have none, or bounds by the name of a tensor.
    max_size: int | Mapping[str, int] | None
    # By output, the input that it becomes in the next run. One * on each side is the same text.
    state: Mapping[str, str] | None
    # By input: the array, or the .npy or .pb file, that it becomes as a constant.
    bind: Mapping[str, ArrayLike | FilePath] | None
    # For the model's only image, or by input. A string is an ImageInput's `frame`.
    image_input: str | ImageInput | Mapping[str, str | ImageInput] | None
    static_name: str | None
    # True means "safe", and False "none".
    fast_algorithms: bool | Literal["none", "safe", "all"] | None
    weights: Literal["packed", "compact"] | None
    max_weight_growth: float | None
    emit: Iterable[str] | None
    # For "int8": a folder of samples, a calibration.json, or the samples themselves. Each of those
    # is the model's only input, or its inputs by name.
    calibrate: FilePath | Iterable[ArrayLike | Mapping[str, ArrayLike]] | None
    max_error: float | None


@dataclass(frozen=True)
class TuneSummary:
    """What one call of tune() did. The times are of one run of the model, or 0 if unmeasured."""

    trials: int
    failures: int
    default_seconds: float
    tuned_seconds: float


def compile(
    model: ModelSource,
    output: FilePath,
    *,
    database: FilePath | None = None,
    progress: Progress | None = None,
    **options: "Unpack[Options]",
) -> Path:
    """Writes the three files into the folder `output`, and returns its path.

    `progress(activity, done, total)` is called on this thread, with a total of 0 where that is
    unknown. After an error the folder is as it was.
    """
    request = {"call": "compile", "output": _path(output), "database": _path(database)}
    _call(request, model, options, progress)
    return Path(output)


def tune(
    model: ModelSource,
    database: FilePath,
    *,
    output: FilePath | None = None,
    seconds: float | None = None,
    trials: int | None = None,
    runners: Iterable[str] = (),
    tasks: Iterable[int] = (),
    random_search: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
    **options: "Unpack[Options]",
) -> TuneSummary:
    """Searches for faster schedules, and compiles the tuned model into `output` if that is given.

    With neither `seconds` nor `trials` it takes 10 minutes. Ctrl-C, or an exception from
    `progress`, ends it soon; `database` keeps every finished trial, and the same call resumes.
    """
    for name, bound in (("seconds", seconds), ("trials", trials)):
        if bound is not None and not 0 < bound < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {bound}")
    request = {
        "call": "tune",
        "database": _path(database),
        "output": _path(output),
        "seconds": None if seconds is None else float(seconds),
        "trials": _integer(trials),
        "runners": _strings(runners),
        "tasks": [operator.index(task) for task in tasks],
        "random_search": random_search,
        "seed": _integer(seed),
    }
    return TuneSummary(**_call(request, model, options, progress))


def _call(
    request: Mapping[str, Any], model: ModelSource, options: Options, progress: Progress | None
) -> Any:
    _check_names(options)
    # The compiler reads files, so what is in memory goes through these.
    with tempfile.TemporaryDirectory(prefix="ingot-") as scratch:
        spelled_out = {
            "model": _model_file(model, Path(scratch, "model.onnx")),
            "threads": _integer(options.get("threads")),
            **_shape_fields(options),
            "state": dict(options.get("state") or {}),
            "bind": {
                name: _tensor_file(given, Path(scratch, f"{position}.npy"))
                for position, (name, given) in enumerate((options.get("bind") or {}).items())
            },
            "image_input": _images(options.get("image_input") or {}),
            "max_weight_growth": _limit(options.get("max_weight_growth")),
            "calibrate": _sample_files(options.get("calibrate"), Path(scratch, "samples")),
            "max_error": _limit(options.get("max_error")),
            "emit": _strings(options.get("emit") or ()),
        }
        return _bridge.call({**request, **options, **spelled_out}, progress)


def _check_names(options: Mapping[str, object]) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {known}")


def _path(path: FilePath | None) -> str | None:
    return None if path is None else os.fspath(path)


def _integer(number: SupportsIndex | None) -> int | None:
    return None if number is None else operator.index(number)


def _limit(number: float | None) -> float | None:
    return None if number is None or number == math.inf else float(number)


def _strings(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) else [given]


def _range(size: Size) -> list[int]:
    ends = astuple(size) if isinstance(size, Range) else (size, size, 1)
    return [operator.index(number) for number in ends]


def _shape_fields(options: Options) -> dict[str, Any]:
    """The options about sizes, as the compiler's ModelSource has them."""
    dims: dict[str, list[int]] = {}
    dim_ranges = {}
    for name, given in (options.get("dims") or {}).items():
        sizes = _as_list(given)
        ranges = [size for size in sizes if isinstance(size, Range)]
        if len(ranges) > 1:
            raise ValueError(f"dims gives {name!r} two ranges; give one that covers both")
        dims[name] = [operator.index(size) for size in sizes if not isinstance(size, Range)]
        if ranges:
            dim_ranges[name] = _range(ranges[0])

    input_shapes, input_ranges = {}, {}
    for name, shapes in (options.get("input_shapes") or {}).items():
        several: Any = shapes if len(shapes) > 0 and isinstance(shapes[0], Iterable) else [shapes]
        if any(isinstance(size, Range) for shape in several for size in shape):
            input_ranges[name] = [[_range(size) for size in shape] for shape in several]
        else:
            input_shapes[name] = [[operator.index(size) for size in shape] for shape in several]

    typical = {}
    for name, usual in (options.get("typical") or {}).items():
        for axis, size in enumerate(_as_list(usual)):
            key = f"{name}[{axis}]" if isinstance(usual, Iterable) else name
            typical[key] = operator.index(size)

    limit = options.get("max_size")
    limits = limit if isinstance(limit, Mapping) else {} if limit is None else {"": limit}
    return {
        "dims": dims,
        "dim_ranges": dim_ranges,
        "input_shapes": input_shapes,
        "input_ranges": input_ranges,
        "typical": typical,
        "max_size": {name: operator.index(size) for name, size in limits.items()},
    }


def _images(given: str | ImageInput | Mapping[str, str | ImageInput]) -> dict[str, Any]:
    def fields(image: str | ImageInput) -> dict[str, Any]:
        if isinstance(image, str):
            return {"frame": image}
        mean, std = (np.ravel(values).tolist() for values in (image.mean, image.std))
        return asdict(image) | {"scale": float(image.scale), "mean": mean, "std": std}

    by_name = given if isinstance(given, Mapping) else {"": given}
    return {name: fields(image) for name, image in by_name.items()}


def _model_bytes(model: bytes | Serializable) -> bytes:
    if not isinstance(model, bytes) and not hasattr(model, "SerializeToString"):
        raise TypeError(
            f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    return model if isinstance(model, bytes) else model.SerializeToString()


def _model_file(model: ModelSource, spare: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    spare.write_bytes(_model_bytes(model))
    return str(spare)


def _sample_files(samples: FilePath | Iterable[Any] | None, spare: Path) -> str | None:
    if samples is None or isinstance(samples, str | os.PathLike):
        return _path(samples)
    spare.mkdir()
    for position, sample in enumerate([samples] if isinstance(samples, Mapping) else samples):
        if not isinstance(sample, Mapping):
            np.save(spare / f"{position:09}.npy", np.asarray(sample), allow_pickle=False)
            continue
        # np.savez takes the names as keywords, and so has trouble with an input named "file".
        with zipfile.ZipFile(spare / f"{position:09}.npz", "w") as archive:
            for name, array in sample.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    return str(spare)


def _tensor_file(tensor: ArrayLike | FilePath, spare: Path) -> str:
    if isinstance(tensor, str | os.PathLike):
        return os.fspath(tensor)
    np.save(spare, tensor, allow_pickle=False)
    return str(spare)
