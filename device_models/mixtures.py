"""Tells whether conductances that are to be fitted as one level plainly come from several.

One level may be skewed and have heavy tails, but it has one peak, and it is not both flat and wide.
"""

import numpy as np

from device_models.array_types import Floats

_SEPARATE = 0.88
"""Of the variance, between the best two halves. One normal distribution has 0.64, and a uniform one 0.75."""
_FEWEST = 30
_VALLEY_SIGMAS = 5.0
_VALLEY_DEPTH = 0.7
"""A valley holds at most this share of what the lower peak beside it does."""
_LEAST_SIDE = 0.08
"""The share of the cells that each side of a valley must have. A few stuck cells are a tail."""
_WIDE = 1.7
"""The 95th percentile over the 5th."""


def _scales(siemens: Floats) -> tuple[Floats, Floats]:
    """Levels are spaced evenly either in conductance or in its logarithm."""
    return np.sort(siemens), np.sort(np.log(siemens[siemens > 0]))


def are_separate(siemens: Floats) -> bool:
    """Whether the conductances fall into two groups with almost nothing between them."""
    for values in _scales(siemens):
        size = len(values)
        below = np.arange(size // 10 + 1, size - size // 10)
        if not below.size or values[0] == values[-1]:
            continue
        centred = values - values.mean()
        between = np.cumsum(centred)[below - 1] ** 2 * size / (below * (size - below))
        if between.max() > _SEPARATE * (centred @ centred):
            return True
    return False


def _without_steps(siemens: Floats) -> Floats:
    """Spread equal readings over their instrument's step, whose comb would pass for many peaks."""
    distinct, starts, counts = np.unique(np.sort(siemens), return_index=True, return_counts=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    widest = 10 * np.minimum(gaps[:-1], gaps[1:])  # A step grows so much from one decade to the next.
    below = np.minimum(np.append(gaps[1], gaps[1:-1]), widest) / 2
    above = np.minimum(np.append(gaps[1:-1], gaps[-2]), widest) / 2
    ranks = np.arange(len(siemens)) - np.repeat(starts, counts)
    shares = (ranks + 0.5) / np.repeat(counts, counts)
    spread = np.repeat(distinct - below, counts) + shares * np.repeat(below + above, counts)
    return np.where(np.repeat(counts, counts) > 1, spread, np.sort(siemens))


def _has_valley(ordered: Floats) -> bool:
    low, high = np.quantile(ordered, [0.02, 0.98])
    centres = np.linspace(low, high, 200)
    share_below = np.searchsorted(ordered, centres) / len(ordered)
    inside = (share_below > _LEAST_SIDE) & (share_below < 1 - _LEAST_SIDE)
    for half_width in (high - low) / np.array([10, 20, 40, 80]):
        counts = np.searchsorted(ordered, centres + half_width) - np.searchsorted(
            ordered, centres - half_width
        )
        peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        significant = peaks - counts > _VALLEY_SIGMAS * np.sqrt(peaks + counts)
        if (inside & significant & (counts < _VALLEY_DEPTH * peaks)).any():
            return True
    return False


def _is_flat(ordered: Floats) -> bool:
    """The central 90% of a normal distribution spans 2.44 times its central half, and a uniform one's 1.8."""
    low, first, third, high = np.quantile(ordered, [0.05, 0.25, 0.75, 0.95])
    sampling_error = 2.3 / np.sqrt(len(ordered))
    return bool(high - low < (third - first) * min(2.1, 2.44 - 3.5 * sampling_error))


def has_several_peaks(siemens: Floats) -> bool:
    """Whether these conductances, one for each cell, have a valley that sampling cannot explain."""
    if len(siemens) < _FEWEST or np.ptp(siemens) == 0:
        return False
    scales = (values for values in _scales(_without_steps(siemens)) if len(values) >= _FEWEST)
    return are_separate(siemens) or any(map(_has_valley, scales))


def is_flat_and_wide(siemens: Floats) -> bool:
    """Whether they fill a wide range evenly, as many overlapping levels do."""
    low, high = np.quantile(siemens, [0.05, 0.95])
    if len(siemens) < _FEWEST or high <= _WIDE * low or low == high:
        return False
    return any(_is_flat(values) for values in _scales(_without_steps(siemens)) if len(values) >= _FEWEST)
