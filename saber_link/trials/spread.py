"""How failure rates differ between chips and between keys."""

import math
from collections.abc import Iterator

import numpy as np

from device_models.array_types import Floats
from saber_link.trials.tally import GroupCounts, Tally, exact_interval


def _whole(groups: GroupCounts, size: int) -> Floats:
    """The sampled rate of each that had all of its trials."""
    pairs = sorted((failures, number) for (own, failures), number in groups.items() if own == size)
    return np.repeat([failures / size for failures, _ in pairs], [number for _, number in pairs])


def _shares(rates: Floats, size: int, target: float) -> dict[str, float]:
    bounds = {rate: exact_interval(round(rate * size), size) for rate in np.unique(rates).tolist()}
    lows, highs = np.array([bounds[rate] for rate in rates.tolist()]).T
    return {
        "share_meeting": float(np.mean(rates <= target)),
        "share_low": exact_interval(int(np.sum(highs <= target)), len(rates))[0],
        "share_high": exact_interval(int(np.sum(lows <= target)), len(rates))[1],
    }


def _true_variance(rates: Floats, parts: Floats, each: int) -> float:
    """Of rates that are each the mean of so many parts, less what the parts' own scatter adds to it."""
    if len(rates) < 2 or each < 2:
        return math.nan
    within = (np.mean(parts**2) - np.mean(rates**2)) * each / (each - 1)
    return max(float(rates.var(ddof=1) - within / each), 0.0)


def spread_rows(
    tally: Tally, retries: int, per_chip: int, chips_per_key: int, target: float
) -> Iterator[dict[str, object]]:
    """One for chips if trials share them, and one for keys if chips do."""
    chips, keys = (
        _whole(tally.chips[retries], per_chip),
        _whole(tally.keys[retries], per_chip * chips_per_key),
    )
    # A trial fails or not, so its mean square is its mean.
    for name, rates, parts, each, size in (
        ("chips", chips, np.sqrt(chips), per_chip, per_chip),
        ("keys", keys, chips, chips_per_key, per_chip * chips_per_key),
    ):
        if each > 1 and len(rates):
            row = {"of": name, "count": len(rates), "trials_each": size, "target": target}
            row |= _shares(rates, size, target)
            yield row | {
                "rate_sigma": math.sqrt(_true_variance(rates, parts, each)),
                "worst_rate": rates.max(),
            }
