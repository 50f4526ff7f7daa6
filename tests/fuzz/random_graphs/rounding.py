"""Judges results of which some are quantised, and so may be rounded the other way.

Such a difference is a whole step, and later layers amplify it. No tolerance could allow for that
and still notice a fault. So a quantised output that is rounded differently takes the place of the
reference's, and all that follows is computed again from it.
"""

import numpy as np

from .case import names_read
from .quantised_reference import reference_for, saturated, unrounded

# How far from halfway, in steps, a number may be and still be rounded either way. An error of a
# whole step everywhere, as from truncating or a wrong zero point, is thus a fault.
NEAR_HALFWAY = 1 / 16


def expected_given(case, got):
    """The right outputs of `case`, if its quantised ones were rounded as in `got`."""
    got = dict(zip(case.outputs, got, strict=True))
    values, changed = dict(case.values), set()
    for node in case.nodes:
        inputs = {name: values[name] for name in names_read(node) if name in values}
        if changed.intersection(inputs):
            values.update(zip(node.output, reference_for(node, inputs)(inputs), strict=True))
            changed.update(node.output)
        name = node.output[0]
        if name in case.rounded and name in got and _differs_in_content(got[name], values[name]):
            steps = saturated(unrounded(node, inputs), got[name].dtype)
            is_fair = np.abs(got[name] - steps) <= 0.5 + NEAR_HALFWAY
            values[name] = np.where(is_fair, got[name], values[name])
            changed.add(name)
    return [values[name] for name in case.outputs]


def _differs_in_content(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and not np.array_equal(a, b)
