"""Gives some sizes of a case's inputs ranges, and runs one compilation at several sizes in turn.

At the case's own sizes the reference judges. At the others the interpreter does, with those sizes
fixed, so it shares no arithmetic on symbols with what it judges.
"""

import random
import shutil
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from cases import Failed, Refused

from .hunt import Hunt, first_mismatch

MOST_RANGES = 3
OTHER_SIZES = 3
# Of an input's elements.
MOST_GROWTH = 2.5


class Range(NamedTuple):
    """`places` are the pairs of an input's name and an axis that have this size."""

    places: tuple
    sizes: range
    typical: int


def resized(inputs, ranges, sizes):
    """The same data, cut short or repeated."""
    inputs = dict(inputs)
    for each, size in zip(ranges, sizes, strict=True):
        for name, axis in each.places:
            inputs[name] = np.take(inputs[name], range(size), axis, mode="wrap")
    return inputs


def range_around(size, places, dice):
    step = dice.choice([1, 1, 1, 2, 3, 8])
    low = size - step * dice.choice([(size - 1) // step, dice.randint(0, (size - 1) // step)])
    sizes = range(low, size + step * dice.randint(1, (size + 20) // step + 1) + 1, step)
    return Range(places, sizes, dice.choice([size, sizes[-1], dice.choice(sizes)]))


def candidates(inputs, dice):
    """Axes of equal size together, and each of them alone."""
    groups = {}
    for name, array in inputs.items():
        for axis, size in enumerate(array.shape):
            # Most sizes of 1 are there to be broadcast.
            if size > 1 or axis == 0:
                groups.setdefault(size, []).append((name, axis))
    found = [(size, tuple(places)) for size, places in groups.items()]
    alone = [(size, (place,)) for size, places in found if len(places) > 1 for place in places]
    dice.shuffle(found)
    return found + dice.sample(alone, min(len(alone), 3))


def other_sizes(inputs, ranges, dice):
    """Often the ends. Where those would make the interpreter slow, smaller ones are drawn."""

    def growth(sizes):
        factors = dict.fromkeys(inputs, 1.0)
        for each, size in zip(ranges, sizes, strict=True):
            for name, axis in each.places:
                factors[name] *= size / inputs[name].shape[axis]
        return max((f for name, f in factors.items() if f * inputs[name].size > 2000), default=1)

    sizes = [dice.choice([r.sizes[0], r.sizes[-1], *dice.choices(r.sizes, k=3)]) for r in ranges]
    while growth(sizes) > MOST_GROWTH:
        which = dice.randrange(len(ranges))
        sizes[which] = dice.choice([size for size in ranges[which].sizes if size <= sizes[which]])
    return sizes


def with_names(model, ranges):
    declared = {port.name: port.type.tensor_type.shape.dim for port in model.graph.input}
    for number, each in enumerate(ranges):
        for name, axis in each.places:
            declared[name][axis].dim_param = f"n{number}"
    return model


class RangeHunt(Hunt):
    def _checks(self, case, seed):
        dice = random.Random(seed)
        self.ranges = self._choose_ranges(case, dice)
        engine = self._engine(seed, "safe")
        compiled = self._run_with_most_ranges(case, engine)
        self.seen["ranges"][f"{len(self.ranges)} in a graph"] += 1
        yield "ranged against reference", self._inaccuracy(case, compiled, engine)

        for _ in range(OTHER_SIZES if self.ranges else 0):
            inputs = resized(
                case.inputs(), self.ranges, other_sizes(case.inputs(), self.ranges, dice)
            )
            yield self._check_other_size(case, inputs, engine)

    def _run_with_most_ranges(self, case, engine):
        """Some sizes must be constants, such as those of a convolution's filter."""
        while self.ranges:
            try:
                return self._run(case, case.inputs(), engine)
            except Refused as refusal:
                self.seen["ranges"][f"refused: {str(refusal).split(': ')[-1][:50]}"] += 1
                self.ranges.pop()
        return self._run(case, case.inputs(), engine)

    def _check_other_size(self, case, inputs, engine):
        wanted = self._at_fixed_sizes(case, inputs, "interpreter")
        try:
            got = self._run(case, inputs, engine)
        except Failed as failure:
            return "a size that fails", None if wanted is None else f"but is valid: {failure}"
        if wanted is None:
            # A part of the graph that no output needs may be what is invalid.
            return "an invalid size that runs", None
        problem = first_mismatch(case, got, wanted)
        # Only the case's own data is known to stay clear of jumps and cancellation.
        if problem and self._is_unsteady(case, inputs, engine, wanted):
            return "an unfair size", None
        if problem and case.rounded and self._starts_with_a_tie(case, inputs, engine):
            return "a tie rounded the other way", None
        return "ranged against interpreter", problem

    def _starts_with_a_tie(self, case, inputs, engine):
        """Whether the first quantised tensor that differs is off by one step, in a few places."""
        shown = replace(case, outputs=()).showing(case.rounded)
        wanted = self._at_fixed_sizes(shown, inputs, "interpreter")
        for got, want in zip(self._run(shown, inputs, engine), wanted, strict=True):
            steps = np.abs(got.astype(np.float64) - want.astype(np.float64))
            if steps.any():
                return steps.max() == 1 and steps.sum() <= 1 + steps.size / 20
        return False

    def _is_unsteady(self, case, inputs, engine, wanted):
        """Whether a compilation for just these sizes strays too."""
        fixed = self._at_fixed_sizes(case, inputs, engine)
        return fixed is None or first_mismatch(case, fixed, wanted)

    def _choose_ranges(self, case, dice):
        """Mostly sizes that the graph lets change."""
        chosen = []
        for size, places in candidates(case.inputs(), dice):
            taken = {place for each in chosen for place in each.places}
            if len(chosen) == MOST_RANGES or taken.intersection(places):
                continue
            each = range_around(size, places, dice)
            longer = resized(case.inputs(), [each], [size + each.sizes.step])
            if dice.random() < 0.05 or self._at_fixed_sizes(case, longer, "interpreter"):
                chosen.append(each)
        return chosen

    def _at_fixed_sizes(self, case, inputs, engine):
        """The outputs, or None if the graph is not valid for `inputs`."""
        try:
            return self.runner.run(case.model(inputs), inputs.values(), engine=engine)
        except (Refused, Failed):
            return None

    def _run(self, case, inputs, engine):
        shutil.rmtree(self.compiled, ignore_errors=True)
        self.inputs = inputs
        ranges = {
            f"n{number}": (each.sizes[0], each.sizes[-1], each.sizes.step, each.typical)
            for number, each in enumerate(self.ranges)
        }
        self.remark = f"{ranges} at {[each.places for each in self.ranges]}"
        model = with_names(case.model(), self.ranges)
        return self.runner.run(model, inputs.values(), (), engine, self.compiled, ranges)
