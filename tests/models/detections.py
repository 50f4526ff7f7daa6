"""Photos in, and the comparison of boxes whose order or number rounding may change."""

import numpy as np

from bench.accuracy import decode, overlap
from bench.samples import fit
from harness import assert_matches


def letterbox(path, height, width):
    """RGB values from 0 to 255, as float32 [1, 3, height, width]."""
    return fit(path, height, width, crop=False)


def assert_same_objects(got, want):
    """Each confident box of either raw output is in the other: same class, place and score."""
    for one, other in ((got, want), (want, got)):
        candidates = decode(other, 80, 0.1)
        for row in decode(one, 80, 0.7):
            alike = candidates[(candidates[:, 5] == row[5]) & (overlap(row, candidates) > 0.9)]
            assert np.any(abs(alike[:, 4] - row[4]) < 0.05), f"only one side has {row}"


def assert_same_rows(got, want):
    """Final boxes [1, n, 6] match as sets. Those that tie with the last may be left out."""
    assert got.shape == want.shape
    got, want = got[0], want[0]
    assert_matches(np.sort(got[:, 4]), np.sort(want[:, 4]), "scores")
    certain = want[want[:, 4] > want[:, 4].min() * (1 + 1e-4) + 3e-7]
    free = np.ones(len(got), bool)
    paired = np.empty_like(certain)
    for position, row in enumerate(certain):
        distances = np.where(free & (got[:, 5] == row[5]), abs(got - row).sum(axis=1), np.inf)
        assert distances.min() < 0.1, f"the box {row} is missing"
        free[distances.argmin()] = False
        paired[position] = got[distances.argmin()]
    assert_matches(paired[:, :4], certain[:, :4], "boxes")
    assert_matches(paired[:, 4], certain[:, 4], "their scores")
    return len(certain)
