"""Estimates how failure rates differ between chips and between keys, for the rows of ``spread.csv``.

A group of trials is those of one chip, or of one key.
"""

import math
from collections.abc import Iterator

import numpy as np

from device_models.array_types import Floats
from saber_link.trials.tally import GroupCounts, Tally, exact_interval


def spread_rows(
    tally: Tally, retries: int, per_chip: int, chips_per_key: int, target: float
) -> Iterator[dict[str, object]]:
    """Yield a row for chips if trials share them, and a row for keys if chips share them.

    Args:
        tally: The counts of a point's trials.
        retries: The retry limit under which failures are counted.
        per_chip: The number of trials that share a chip.
        chips_per_key: The number of chips that share a key.
        target: The failure rate that a chip or a key should meet.
    """
    per_key = per_chip * chips_per_key
    chip_rates = _complete_rates(tally.chips[retries], per_chip)
    key_rates = _complete_rates(tally.keys[retries], per_key)
    if per_chip > 1 and len(chip_rates):
        # A trial fails or not, so the mean square of a chip's trials is their mean.
        sigma = _true_sigma(chip_rates, part_rates=np.sqrt(chip_rates), parts_each=per_chip)
        yield _row("chips", chip_rates, per_chip, target, sigma)
    if chips_per_key > 1 and len(key_rates):
        sigma = _true_sigma(key_rates, part_rates=chip_rates, parts_each=chips_per_key)
        yield _row("keys", key_rates, per_key, target, sigma)


def _complete_rates(groups: GroupCounts, trials_each: int) -> Floats:
    """Return the sampled failure rate of each group that had all of its trials, in rising order."""
    rates = []
    repeats = []
    for (trials, failures), number in sorted(groups.items()):
        if trials == trials_each:
            rates.append(failures / trials)
            repeats.append(number)
    return np.repeat(rates, repeats)


def _true_sigma(rates: Floats, part_rates: Floats, parts_each: int) -> float:
    """Return the standard deviation of groups' true rates, or NaN if there is only one group.

    A group's sampled rate is the mean of its parts, which are a chip's trials or a key's chips. Their scatter
    adds (variance within a group) / parts_each to the variance of the rates, and that is taken out.

    Args:
        rates: The sampled rate of each group.
        part_rates: Values whose mean square is that of the parts' rates.
        parts_each: The number of parts in a group, at least 2.
    """
    if len(rates) < 2:
        return math.nan
    within_variance = (np.mean(part_rates**2) - np.mean(rates**2)) * parts_each / (parts_each - 1)
    true_variance = float(rates.var(ddof=1) - within_variance / parts_each)
    return math.sqrt(max(true_variance, 0.0))


def _share_interval(rates: Floats, trials_each: int, target: float) -> tuple[float, float]:
    """Return bounds on the true share of groups that meet the target.

    The lower counts only groups whose own interval shows that they meet it. The upper counts all whose
    interval allows that. Both are then widened for the few groups that were drawn.
    """
    intervals = {}
    for rate in np.unique(rates).tolist():
        intervals[rate] = exact_interval(round(rate * trials_each), trials_each)
    lows, highs = np.array([intervals[rate] for rate in rates.tolist()]).T
    surely_meeting = int(np.sum(highs <= target))
    possibly_meeting = int(np.sum(lows <= target))
    share_low, _ = exact_interval(surely_meeting, len(rates))
    _, share_high = exact_interval(possibly_meeting, len(rates))
    return share_low, share_high


def _row(name: str, rates: Floats, trials_each: int, target: float, sigma: float) -> dict[str, object]:
    share_low, share_high = _share_interval(rates, trials_each, target)
    return {
        "of": name,
        "count": len(rates),
        "trials_each": trials_each,
        "target": target,
        "share_meeting": float(np.mean(rates <= target)),
        "share_low": share_low,
        "share_high": share_high,
        "rate_sigma": sigma,
        "worst_rate": rates.max(),
    }
