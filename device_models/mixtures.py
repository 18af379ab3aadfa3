"""Tells whether conductances that are to be fitted as one level plainly come from several.

One level may be skewed and have heavy tails, but it has one peak, and it is not both flat and wide.
"""

import numpy as np

from device_models.array_types import Floats

_FEWEST_VALUES = 30
"""Fewer values than this say too little about their shape."""

_SEPARATE_SHARE = 0.88
"""Two groups are separate if over this share of the variance lies between them.

The best split of one normal distribution gives 0.64, and that of a uniform one 0.75.
"""

_VALLEY_SIGMAS = 5.0
"""A valley must be this many sigmas of counting noise below the lower peak beside it."""
_VALLEY_DEPTH = 0.7
"""A valley holds at most this share of what the lower peak beside it does."""
_LEAST_SIDE = 0.08
"""Each side of a valley must have this share of the cells. A few stuck cells are a tail."""
_SEARCHED_QUANTILES = (0.02, 0.98)
_WINDOW_POSITIONS = 200
_WINDOW_DIVISORS = np.array([10, 20, 40, 80])
"""A valley is sought with windows whose half widths are the searched range over each of these."""
_STEP_GROWTH = 10
"""An instrument's step grows this much from one decade to the next."""

_WIDE_RATIO = 1.7
"""Conductances are wide if their 95th percentile is over this many times their 5th."""
_NORMAL_SPAN_RATIO = 2.44
"""The central 90% of a normal distribution spans this many times its central half. A uniform one has 1.8."""
_FLAT_SPAN_RATIO = 2.1
"""Values are flat only if that ratio is below this, about midway between the two."""
_SPAN_RATIO_ERROR = 2.3
"""The standard error of that ratio is this over the root of the number of values."""
_FLAT_SIGMAS = 3.5
"""The ratio must also be this many standard errors below a normal distribution's."""


def _on_both_scales(siemens: Floats) -> tuple[Floats, Floats]:
    """Return the sorted conductances and their sorted logarithms. Levels are evenly spaced in either."""
    return np.sort(siemens), np.sort(np.log(siemens[siemens > 0]))


def _splits_in_two(ordered: Floats) -> bool:
    """Return whether some cut through sorted values has nearly all their variance between its two sides."""
    size = len(ordered)
    least_side = size // 10 + 1
    lower_sizes = np.arange(least_side, size - least_side + 1)
    if not lower_sizes.size or ordered[0] == ordered[-1]:
        return False
    centred = ordered - ordered.mean()
    lower_sums = np.cumsum(centred)[lower_sizes - 1]
    squares_between = lower_sums**2 * size / (lower_sizes * (size - lower_sizes))
    return bool(squares_between.max() > _SEPARATE_SHARE * (centred @ centred))


def are_separate(siemens: Floats) -> bool:
    """Return whether the conductances fall into two groups with almost nothing between them."""
    return any(_splits_in_two(ordered) for ordered in _on_both_scales(siemens))


def _dequantized(siemens: Floats) -> Floats:
    """Return the readings with equal ones spread evenly over their instrument's step.

    The comb of a coarse instrument would otherwise pass for many peaks.
    """
    ordered = np.sort(siemens)
    distinct, starts, counts = np.unique(ordered, return_index=True, return_counts=True)

    # A reading reaches halfway to each neighbour. The first and the last have one, and mirror it.
    gaps = np.diff(distinct)
    gap_below = np.append(gaps[0], gaps)
    gap_above = np.append(gaps, gaps[-1])
    widest_step = _STEP_GROWTH * np.minimum(gap_below, gap_above)
    reach_below = np.minimum(gap_below, widest_step) / 2
    reach_above = np.minimum(gap_above, widest_step) / 2

    ties = np.repeat(counts, counts)
    rank_in_tie = np.arange(len(siemens)) - np.repeat(starts, counts)
    step_start = np.repeat(distinct - reach_below, counts)
    step_width = np.repeat(reach_below + reach_above, counts)
    spread_out = step_start + (rank_in_tie + 0.5) / ties * step_width
    return np.where(ties > 1, spread_out, ordered)


def _testable_scales(siemens: Floats) -> list[Floats]:
    """Return the dequantized, sorted values on each scale on which there are enough of them."""
    return [ordered for ordered in _on_both_scales(_dequantized(siemens)) if len(ordered) >= _FEWEST_VALUES]


def _has_valley(ordered: Floats) -> bool:
    """Return whether a window that slides over sorted values finds a significant dip between two peaks."""
    low, high = np.quantile(ordered, _SEARCHED_QUANTILES)
    centres = np.linspace(low, high, _WINDOW_POSITIONS)
    share_below = np.searchsorted(ordered, centres) / len(ordered)
    has_both_sides = (share_below > _LEAST_SIDE) & (share_below < 1 - _LEAST_SIDE)
    for half_width in (high - low) / _WINDOW_DIVISORS:
        window_starts = np.searchsorted(ordered, centres - half_width)
        window_ends = np.searchsorted(ordered, centres + half_width)
        counts = window_ends - window_starts
        left_peak = np.maximum.accumulate(counts)
        right_peak = np.maximum.accumulate(counts[::-1])[::-1]
        lower_peak = np.minimum(left_peak, right_peak)
        significant = lower_peak - counts > _VALLEY_SIGMAS * np.sqrt(lower_peak + counts)
        deep = counts < _VALLEY_DEPTH * lower_peak
        if (has_both_sides & significant & deep).any():
            return True
    return False


def _is_flat(ordered: Floats) -> bool:
    """Return whether the values have plainly shorter tails than a normal distribution has."""
    low, lower_quartile, upper_quartile, high = np.quantile(ordered, [0.05, 0.25, 0.75, 0.95])
    standard_error = _SPAN_RATIO_ERROR / np.sqrt(len(ordered))
    largest_ratio = min(_FLAT_SPAN_RATIO, _NORMAL_SPAN_RATIO - _FLAT_SIGMAS * standard_error)
    return bool(high - low < (upper_quartile - lower_quartile) * largest_ratio)


def has_several_peaks(siemens: Floats) -> bool:
    """Return whether these conductances, one for each cell, have a valley that sampling cannot explain."""
    if len(siemens) < _FEWEST_VALUES or np.ptp(siemens) == 0:
        return False
    return are_separate(siemens) or any(_has_valley(ordered) for ordered in _testable_scales(siemens))


def is_flat_and_wide(siemens: Floats) -> bool:
    """Return whether these conductances fill a wide range evenly, as many overlapping levels do."""
    low, high = np.quantile(siemens, [0.05, 0.95])
    if len(siemens) < _FEWEST_VALUES or high <= _WIDE_RATIO * low or low == high:
        return False
    return any(_is_flat(ordered) for ordered in _testable_scales(siemens))
