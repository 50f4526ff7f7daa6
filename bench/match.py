"""When two results match: the measure of graph/interpreter/compare.h, for NumPy arrays."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TABLE = Path(__file__).resolve().parents[1] / "graph" / "interpreter" / "tolerances.inc"
# The relative and the absolute term of each floating-point type.
TOLERANCES = {
    name: (float(relative), float(absolute))
    for name, relative, absolute in re.findall(r'{"(\w+)", (\S+), (\S+)},', TABLE.read_text())
}


def mismatch(got: Array, want: Array) -> str | None:
    """How `got` fails to match `want`, or None if it matches."""
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    if want.dtype.name not in TOLERANCES:
        wrong = np.count_nonzero(got != want)
        return f"{wrong} of {want.size} elements differ" if wrong else None
    relative, absolute = TOLERANCES[want.dtype.name]
    actual, wanted = (array.astype(np.float64).astype(np.longdouble) for array in (got, want))
    finite = np.isfinite(wanted) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], wanted[~finite], equal_nan=True):
        return "NaNs or infinities differ"
    error = np.linalg.norm(actual[finite] - wanted[finite])
    allowed = relative * np.linalg.norm(wanted[finite]) + absolute * np.sqrt(finite.sum())
    return None if error <= allowed else f"error {error:.3g}, allowed {allowed:.3g}"


def model_mismatch(name: str, got: list[Array], want: list[Array]) -> str | None:
    """The first mismatch among the outputs of the model `name`."""
    if len(got) != len(want):
        return f"got {len(got)} outputs, want {len(want)}"
    parts = {f"output {i}": pair for i, pair in enumerate(zip(got, want, strict=True))}
    if name.startswith("yolo") and got[0].shape == want[0].shape:
        # Boxes, masks and key points dominate the norm, and would hide wrong class scores.
        fields = int(np.argmin(want[0].shape[1:])) + 1
        pieces = [np.split(outputs[0], [4, 5, 84], fields)[1:3] for outputs in (got, want)]
        parts["first scores"] = (pieces[0][0], pieces[1][0])
        parts["other scores"] = (pieces[0][1], pieces[1][1])
    problems = ((label, mismatch(*pair)) for label, pair in parts.items())
    return next((f"{label}: {problem}" for label, problem in problems if problem), None)
