"""When two results match: the measure of graph/interpreter/compare.h, for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The relative and the absolute term of each floating-point type.
TOLERANCES = {
    "float64": (1e-10, 1e-14),
    "float32": (1e-4, 3e-7),
    "float16": (4e-3, 6e-5),
    "bfloat16": (3.2e-2, 6e-5),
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
