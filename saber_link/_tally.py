"""Counts of outcomes that add up across batches, and the intervals that follow from them."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv

from device_models._arrays import Bools, Ints

CONFIDENCE = 0.95


def failed(outcomes: Ints) -> Bools:
    """Which trials ended wrong, whatever the budget."""
    return (outcomes == 0) | (outcomes % 2 == 1)


@dataclass(frozen=True)
class Tally:
    """Tuples have an entry per retry budget, from 0."""

    trials: int
    chips: int
    correct: tuple[int, ...]
    """Trials that ended right at exactly this many retries."""
    undetected: tuple[int, ...]
    """Trials that ended there with a wrong message that passed the CRC."""
    size_squares: int
    """Over chips: trials times trials, failures times failures, and failures times trials."""
    failure_squares: tuple[int, ...]
    failure_sizes: tuple[int, ...]

    @classmethod
    def empty(cls, max_retries: int) -> Self:
        return cls.of(np.zeros(0, np.uint8), 1, max_retries)

    @classmethod
    def of(cls, outcomes: Ints, per_chip: int, max_retries: int) -> Self:
        """From ``run_trials``, for trials that start on a new chip."""
        counts = np.bincount(outcomes, minlength=2 * max_retries + 4).tolist()
        chips = np.arange(len(outcomes)) // per_chip
        sizes = np.bincount(chips)
        needed = np.where(failed(outcomes), max_retries + 2, outcomes // 2)
        failures = [np.bincount(chips[needed > r + 1], minlength=len(sizes)) for r in range(max_retries + 1)]
        squares, products = tuple(int(f @ f) for f in failures), tuple(int(f @ sizes) for f in failures)
        ends = tuple(counts[2::2]), tuple(counts[3::2])
        return cls(len(outcomes), len(sizes), *ends, int(sizes @ sizes), squares, products)

    def __add__(self, other: Self) -> Self:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return type(self)(*(a + b if isinstance(a, int) else tuple(map(int, np.add(a, b))) for a, b in pairs))  # type: ignore[arg-type]

    def failures(self, retries: int) -> int:
        """Trials still wrong with this budget, noticed or not."""
        return self.trials - sum(self.correct[: retries + 1])

    def unresolved(self, retries: int) -> int:
        """Trials that the CRC still rejects with this budget."""
        return self.failures(retries) - sum(self.undetected[: retries + 1])

    def mean_attempts(self, retries: int) -> float:
        return 1 + sum(self.unresolved(r) for r in range(retries)) / self.trials

    def _effective_trials(self, retries: int) -> float:
        """Independent trials that would be as informative, between the number of chips and of trials.

        Chips that behave unlike all those seen cannot be ruled out. So the spread between chips is taken
        as if one more had always failed and one more never, which with no failures leaves one trial a chip.
        """
        if self.chips == self.trials:
            return self.trials
        size = self.size_squares / self.trials
        trials = self.trials + 2 * size
        rate = (self.failures(retries) + size) / trials
        scatter = (
            self.failure_squares[retries]
            - 2 * rate * self.failure_sizes[retries]
            + rate**2 * self.size_squares
        )
        scatter += size**2 * (rate**2 + (1 - rate) ** 2)
        return self.trials / max(1.0, scatter / (trials * rate * (1 - rate)))

    def interval(self, retries: int) -> tuple[float, float]:
        """Clopper and Pearson's exact interval for the failure rate, on the effective number of trials."""
        failures, tail = self.failures(retries), (1 - CONFIDENCE) / 2
        trials = self._effective_trials(retries)
        count = failures * trials / self.trials
        low = betaincinv(count, trials - count + 1, tail) if failures else 0.0
        high = betaincinv(count + 1, trials - count, 1 - tail) if failures < self.trials else 1.0
        return float(low), float(high)
