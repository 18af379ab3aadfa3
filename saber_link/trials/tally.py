"""Counts of outcomes that add up across batches, and the intervals that follow from them."""

from collections import Counter
from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np
from scipy.special import betaincinv

from device_models.array_types import Bools, Ints

CONFIDENCE = 0.95


def failed(outcomes: Ints) -> Bools:
    """Which trials ended wrong, whatever the budget."""
    return (outcomes == 0) | (outcomes % 2 == 1)


GroupCounts = Counter[tuple[int, int]]
"""How many chips, or keys, had so many trials and so many failures."""


def _grouped(failures: Bools, size: int) -> GroupCounts:
    if size == 1:
        return +Counter({(1, 0): int(np.sum(~failures)), (1, 1): int(failures.sum())})
    owners = np.arange(len(failures)) // size
    return Counter(
        zip(np.bincount(owners).tolist(), np.bincount(owners, failures).astype(int).tolist(), strict=True)
    )


def exact_interval(count: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(count, trials - count + 1, tail) if count else 0.0
    return float(low), float(betaincinv(count + 1, trials - count, 1 - tail) if count < trials else 1.0)


@dataclass(frozen=True)
class Tally:
    """Tuples have an entry per retry budget, from 0."""

    trials: int
    correct: tuple[int, ...]
    """Trials that ended right at exactly this many retries."""
    undetected: tuple[int, ...]
    """Trials that ended there with a wrong message that passed the CRC."""
    chips: tuple[GroupCounts, ...]
    keys: tuple[GroupCounts, ...]

    @classmethod
    def empty(cls, max_retries: int) -> Self:
        return cls.of(np.zeros(0, np.uint8), 1, max_retries)

    @classmethod
    def of(cls, outcomes: Ints, per_chip: int, max_retries: int, chips_per_key: int = 1) -> Self:
        """From ``run_trials``, for trials that start on a new key."""
        counts = np.bincount(outcomes, minlength=2 * max_retries + 4).tolist()
        needed = np.where(failed(outcomes), max_retries + 2, outcomes // 2)
        chips, keys = (
            tuple(_grouped(needed > retries + 1, size) for retries in range(max_retries + 1))
            for size in (per_chip, per_chip * chips_per_key)
        )
        return cls(len(outcomes), tuple(counts[2::2]), tuple(counts[3::2]), chips, keys)

    def __add__(self, other: Self) -> Self:
        names = "correct", "undetected", "chips", "keys"
        sums = (tuple(map(add, getattr(self, name), getattr(other, name))) for name in names)
        return type(self)(self.trials + other.trials, *sums)

    def failures(self, retries: int) -> int:
        """Trials still wrong with this budget, noticed or not."""
        return self.trials - sum(self.correct[: retries + 1])

    def unresolved(self, retries: int) -> int:
        """Trials that the CRC still rejects with this budget."""
        return self.failures(retries) - sum(self.undetected[: retries + 1])

    def mean_attempts(self, retries: int) -> float:
        return 1 + sum(self.unresolved(r) for r in range(retries)) / self.trials

    def _effective_trials(self, retries: int) -> float:
        """Independent trials that would be as informative, between the number of keys and of trials.

        Keys whose chips behave unlike all those seen cannot be ruled out. So the spread between keys is taken
        as if one more had always failed and one more never, which with no failures leaves one trial a key.
        """
        keys = self.keys[retries]
        if keys.total() == self.trials:
            return self.trials
        size = sum(number * own**2 for (own, _), number in keys.items()) / self.trials
        trials = self.trials + 2 * size
        rate = (self.failures(retries) + size) / trials
        scatter = sum(
            number * (failures - rate * own) ** 2 for (own, failures), number in sorted(keys.items())
        )
        scatter += size**2 * (rate**2 + (1 - rate) ** 2)
        return self.trials / max(1.0, scatter / (trials * rate * (1 - rate)))

    def interval(self, retries: int) -> tuple[float, float]:
        """The exact interval for the failure rate, on the effective number of trials."""
        trials = self._effective_trials(retries)
        return exact_interval(trials * (self.failures(retries) / self.trials), trials)
