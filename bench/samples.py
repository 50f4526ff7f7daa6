"""The samples that a model is calibrated and judged on, and what kind of model it is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from bench.match import Array

PHOTOS = Path(__file__).resolve().parents[2] / "shared" / "photos"
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png"}
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Kind:
    """A detector, a classifier or an embedder. It decides the preprocessing and the measure."""

    name: str
    takes_photos: bool = False
    # Of a detector: how many fields after the box are class scores.
    classes: int = 0


def kind_of(inputs: Inputs, output: Array) -> Kind:
    """Judges by the inputs and the first output of one run."""
    first, *others = inputs.values()
    if others or first.dtype != np.float32 or first.ndim != 4 or first.shape[:2] != (1, 3):
        return Kind("embedder")
    if output.ndim == 2:
        return Kind("classifier", True)
    if output.ndim == 3 and 4 < output.shape[1] < output.shape[2]:
        is_score = ((output[0, 4:] >= 0) & (output[0, 4:] <= 1)).all(axis=1)
        if classes := int(np.cumprod(is_score).sum()):
            return Kind("detector", True, classes)
    return Kind("embedder", True)


def fit(path: Path, height: int, width: int, *, crop: bool) -> Array:
    """RGB from 0 to 255 as float32 [1, 3, height, width], centred: cropped, or else letterboxed."""
    photo = Image.open(path).convert("RGB")
    scale = (max if crop else min)(width / photo.width, height / photo.height)
    size = round(photo.width * scale), round(photo.height * scale)
    canvas = Image.new("RGB", (width, height), (114, 114, 114))
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    canvas.paste(photo.resize(size, Image.Resampling.BILINEAR), corner)
    return np.ascontiguousarray(np.asarray(canvas, np.float32).transpose(2, 0, 1)[None])


def read_sample(path: Path, kind: Kind, like: Inputs) -> Inputs:
    """Inputs with the names, shapes and types of `like`."""
    name, first = next(iter(like.items()))
    if path.suffix == ".npz":
        sample = dict(np.load(path))
    elif path.suffix == ".npy":
        sample = {name: np.load(path)}
    elif kind.name == "classifier":
        photo = fit(path, *first.shape[2:], crop=True)
        sample = {name: (photo / 255 - IMAGENET_MEAN) / IMAGENET_STD}
    else:
        sample = {name: fit(path, *first.shape[2:], crop=False) / 255}
    for name, array in like.items():
        if name not in sample or sample[name].shape != array.shape:
            raise SystemExit(f"error: {path} must hold '{name}' of shape {list(array.shape)}")
    return {name: sample[name].astype(array.dtype) for name, array in like.items()}


def list_samples(folder: Path, kind: Kind) -> list[Path]:
    suffixes = {".npy", ".npz"} | (PHOTO_SUFFIXES if kind.takes_photos else set())
    files = sorted(path for path in folder.resolve().glob("*") if path.suffix.lower() in suffixes)
    if not files:
        raise SystemExit(
            f"error: {folder} holds no {', '.join(sorted(suffixes))} file; "
            "name folders of samples with --calibrate and --evaluate"
        )
    return files


def calibration_samples(folder: Path | None, kind: Kind) -> list[Path]:
    """Empty if the model takes no photos and no folder is given."""
    if not folder and not kind.takes_photos:
        return []
    return list_samples(folder or PHOTOS / "coco-calibration", kind)


def evaluation_samples(folder: Path | None, kind: Kind) -> list[Path]:
    """Empty if the model takes no photos and no folder is given."""
    if not folder and not kind.takes_photos:
        return []
    default = PHOTOS / ("imagenet" if kind.name == "classifier" else "coco-val")
    return list_samples(folder or default, kind)
