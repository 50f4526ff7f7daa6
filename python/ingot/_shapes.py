"""Which input shapes to compile for, as a session meets new ones."""

import math
from collections.abc import Mapping, Sequence

from ingot.compiler import Range, Size

# By input.
Shapes = Mapping[str, tuple[int, ...]]
Coverage = Mapping[str, Sequence[Range]]

# Models of images often need multiples of this.
_LARGEST_STEP = 32
_LEAST_ROOM = 16


def exactly(shapes: Shapes) -> Coverage:
    return {name: [Range(size, size) for size in shape] for name, shape in shapes.items()}


def covers(coverage: Coverage, shapes: Shapes) -> bool:
    return all(
        len(shapes[name]) == len(ranges)
        and all(
            size in range(r.low, r.high + 1, r.step)
            for r, size in zip(ranges, shapes[name], strict=True)
        )
        for name, ranges in coverage.items()
    )


def breadth(coverage: Coverage) -> int:
    """How many sets of shapes it takes."""
    return math.prod((r.high - r.low) // r.step + 1 for ranges in coverage.values() for r in ranges)


def widened(coverage: Coverage, shapes: Shapes) -> Coverage:
    """`coverage` and `shapes`, with room to spare along each dimension that has to change."""
    if any(len(shapes[name]) != len(ranges) for name, ranges in coverage.items()):
        return exactly(shapes)
    return {name: list(map(_holding, ranges, shapes[name])) for name, ranges in coverage.items()}


def _holding(known: Range, size: int) -> Range:
    if size in range(known.low, known.high + 1, known.step):
        return known
    step = math.gcd(_LARGEST_STEP, size, known.low, known.step if known.low < known.high else 0)
    # Small sizes share a factor only by chance.
    if step < 8 or min(size, known.low) == 0:
        step = 1
    largest = max(size, known.high if known.low == known.high else 0, _LEAST_ROOM)
    high = max(known.high, 2 << (largest - 1).bit_length())
    return Range(min(step, size, known.low), high, step)


def as_options(coverage: Coverage) -> dict[str, list[Size]]:
    return {
        name: [r.low if r.low == r.high else r for r in ranges] for name, ranges in coverage.items()
    }
