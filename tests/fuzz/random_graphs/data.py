"""Float data as trained models see it. Each function spoils an array of standard normal noise."""

import numpy as np


def along(axis, values, rank):
    """A vector, shaped to broadcast along `axis`."""
    return np.reshape(values, [-1 if d == axis % rank else 1 for d in range(rank)])


def channel_axis(g, x):
    return g.pick(min(1, x.ndim - 1), -1)


def outlier_factors(g, count, factor):
    """Ones, but for a few."""
    factors = np.ones(count)
    factors[g.numbers.integers(count, size=g.randint(1, 3))] = factor
    return factors


def outlier_channels(g, x):
    axis = channel_axis(g, x)
    return x * along(axis, outlier_factors(g, x.shape[axis], g.pick(30, 300, 3000)), x.ndim)


def large_offset(g, x):
    axis, offset = channel_axis(g, x), g.pick(10, -30, 100, 1000)
    if g.one_in(2):
        return x + offset
    return x + offset * along(axis, g.numbers.standard_normal(x.shape[axis]), x.ndim)


def zero_regions(g, x):
    """Padding: the ends of the last two axes."""
    x = x.copy()
    for axis in range(x.ndim)[-2:]:
        size = x.shape[axis]
        np.moveaxis(x, axis, 0)[g.randint((size + 1) // 2, size) :] = 0
    return x


def sparse(g, x):
    return np.where(g.numbers.random(x.shape) < g.pick(0.5, 0.1), x, 0)


def non_negative(g, x):
    """After a Relu, as a power, as pixels, or as a mask."""
    return g.pick(np.maximum(x, 0), x * x, np.round(np.minimum(np.abs(x) * 90, 255)), 1.0 * (x > 0))


def loud_and_quiet(g, x):
    """Rows of powers that lie many decades apart, as in a spectrogram."""
    return x * x * 10 ** g.numbers.uniform(-7, 2, (*x.shape[:-1], 1))


def constant_rows(g, x, axes=1):
    """About half of the blocks over the last `axes` axes hold one number each."""
    shape = (*x.shape[:-axes], *[1] * axes)
    levels = g.numbers.standard_normal(shape) * 10 ** g.numbers.uniform(-1, 3.5, shape)
    return np.where(g.numbers.random(shape) < 0.5, levels, x)


KINDS = [
    outlier_channels,
    large_offset,
    zero_regions,
    sparse,
    non_negative,
    loud_and_quiet,
    constant_rows,
]
