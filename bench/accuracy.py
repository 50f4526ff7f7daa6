"""How well a model in low precision agrees with the same model in float32."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.match import Array
from bench.samples import Inputs, Kind, read_sample

# Ultralytics' settings for validation, and its default threshold for what counts as an object.
LOWEST_SCORE = 0.001
SUPPRESSED_OVERLAP = 0.7
MOST_DETECTIONS = 300
OBJECT_SCORE = 0.25
OVERLAPS = np.linspace(0.5, 0.95, 10)
MOST_VALUES = 1 << 16


@dataclass(frozen=True)
class Answer:
    """What is kept of the first output on one sample."""

    # All of it, or for a large output the same seeded choice of values each time.
    values: Array
    # Rows of x1, y1, x2, y2, score and class, best first. Empty unless the model is a detector.
    detections: Array


def overlap(box: Array, others: Array) -> Array:
    """Intersection over union, of boxes given as x1, y1, x2, y2."""
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (others[:, 2:4] - others[:, :2]).prod(axis=1)
    return np.asarray(shared / np.maximum((box[2:4] - box[:2]).prod() + areas - shared, 1e-12))


def decode(raw: Array, classes: int, threshold: float) -> Array:
    """Rows of x1, y1, x2, y2, score and class, from a YOLO's raw [1, fields, anchors]."""
    centres, sizes, scores, _ = np.split(raw[0].T, [2, 4, 4 + classes], axis=1)
    rows = np.column_stack(
        [centres - sizes / 2, centres + sizes / 2, scores.max(axis=1), scores.argmax(axis=1)]
    )
    return np.asarray(rows[rows[:, 4] > threshold])


def suppress(rows: Array) -> Array:
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    kept: list[Array] = []
    while len(rows) and len(kept) < MOST_DETECTIONS:
        best, rows = rows[0], rows[1:]
        kept.append(best)
        rows = rows[(rows[:, 5] != best[5]) | (overlap(best, rows) <= SUPPRESSED_OVERLAP)]
    return np.array(kept).reshape(-1, 6)


def answer_of(output: Array, kind: Kind) -> Answer:
    values = output.ravel()
    if values.size > MOST_VALUES and kind.name != "classifier":
        values = values[np.random.default_rng(0).integers(values.size, size=MOST_VALUES)]
    rows = decode(output, kind.classes, LOWEST_SCORE) if kind.classes else np.empty((0, 6))
    return Answer(values.astype(np.float32), suppress(rows))


def answer_samples(
    run: Callable[[], list[Array]], inputs: Inputs, kind: Kind, files: list[Path]
) -> list[Answer]:
    """`run` reads `inputs` in place. They are left as they were found."""
    original = {name: array.copy() for name, array in inputs.items()}
    answers = []
    for file in files:
        for name, array in read_sample(file, kind, inputs).items():
            np.copyto(inputs[name], array)
        answers.append(answer_of(run()[0], kind))
    for name, array in original.items():
        np.copyto(inputs[name], array)
    return answers


def mark_hits(found: Array, truth: Array) -> Array:
    """For each row of `found` and each of OVERLAPS, whether it claims an object of its class."""
    hits = np.zeros((len(found), len(OVERLAPS)), bool)
    free = np.ones((len(OVERLAPS), len(truth)), bool)
    levels = np.arange(len(OVERLAPS))
    for position in np.flatnonzero(np.isin(found[:, 5], truth[:, 5])):
        row = found[position]
        overlaps = np.where(free & (truth[:, 5] == row[5]), overlap(row, truth), 0)
        best = overlaps.argmax(axis=1)
        hits[position] = overlaps[levels, best] >= OVERLAPS
        free[levels, best] &= ~hits[position]
    return hits


def mean_average_precision(found: list[Array], truths: list[Array]) -> float:
    """COCO's measure, over photos: 101 levels of recall, and the classes that the truth has."""
    hits = np.concatenate([mark_hits(*pair) for pair in zip(found, truths, strict=True)])
    rows, objects = np.concatenate(found), np.concatenate(truths)
    order = np.argsort(-rows[:, 4], kind="stable")
    averages = []
    for label, count in zip(*np.unique(objects[:, 5], return_counts=True), strict=True):
        for claims in hits[order][rows[order, 5] == label].T:
            right = claims.cumsum()
            precision = np.append(right / np.arange(1, len(right) + 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            averages.append(envelope[np.searchsorted(right / count, np.arange(101) / 100)].mean())
    return float(np.mean(averages))


def judge(kind: Kind, got: list[Answer], want: list[Answer]) -> dict[str, float | str]:
    """The kind's own measure of agreement, from 0 to 1, and the relative error of the values."""
    ours, theirs = (np.stack([a.values for a in side]).astype(np.float64) for side in (got, want))
    truths = [answer.detections[answer.detections[:, 4] > OBJECT_SCORE] for answer in want]
    if kind.name == "classifier":
        measure, agreement = "top-1", float(np.mean(ours.argmax(axis=1) == theirs.argmax(axis=1)))
    elif any(map(len, truths)):
        measure, agreement = "mAP", mean_average_precision([a.detections for a in got], truths)
    else:
        # Also for an untrained detector, which finds nothing to agree on.
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        measure, agreement = "cosine", float(np.mean((ours * theirs).sum(axis=1) / lengths))
    error = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return {"measure": measure, "agreement": agreement, "relative_error": error}
