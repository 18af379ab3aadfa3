"""Adds ordinary trials to an estimate whose failures are common enough to count.

They are importance sampling with equal weights, and are the quicker where one fault spoils many reads at
once.
"""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import is_quick
from saber_link.importance.rates import LEAST_EFFECTIVE_TRIALS, Rate
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally, exact_interval

_FIRST_TRIAL = 2**40
"""Trials are numbered from here, so that they are not those of ``run``, which can then check them."""
_QUICK_TRIALS = 4096
_SLOW_TRIALS = 128
"""A batch has so many trials, which take about as long as a batch of weighted ones."""


class PlainRequest(NamedTuple):
    """A batch of ordinary trials."""

    first: int
    trials: int


class PlainBatch(NamedTuple):
    """What came of a ``PlainRequest``."""

    failures: list[int]
    """So many trials failed with each retry limit."""
    seconds: float


def with_independent_trials(point: TrialPoint) -> TrialPoint:
    """Return a point whose trials each have a key and a chip of their own. Its failure rate is the same."""
    return point._replace(experiment=replace(point.experiment, decryptions_per_chip=1, chips_per_key=1))


def run_plain(point: TrialPoint, request: PlainRequest) -> PlainBatch:
    """Run ordinary trials, and count their failures."""
    start = time.process_time()
    max_retries = point.experiment.max_retries
    trials = range(request.first, request.first + request.trials)
    (outcomes,) = run_trials([with_independent_trials(point)], trials)
    tally = Tally.of(outcomes, 1, max_retries)
    return PlainBatch(
        [tally.failures(retries) for retries in range(max_retries + 1)], time.process_time() - start
    )


class PlainCount:
    """The ordinary trials of one point so far."""

    def __init__(self, point: TrialPoint) -> None:
        self._batch_size = _QUICK_TRIALS if is_quick(with_independent_trials(point)) else _SLOW_TRIALS
        self._failures = np.zeros(point.experiment.max_retries + 1, int)
        self.batches = 0
        self.seconds = 0.0

    def batches_needed(self, log2_rate: float, failures: float) -> float:
        """Return how many more batches it should take to see so many failures at this rate."""
        return failures * 2.0**-log2_rate / self._batch_size - self.batches

    def ask(self, batches: int) -> list[PlainRequest]:
        """Return the requests for so many more batches."""
        numbers = range(self.batches, self.batches + batches)
        return [
            PlainRequest(_FIRST_TRIAL + number * self._batch_size, self._batch_size) for number in numbers
        ]

    def add(self, batch: PlainBatch) -> None:
        """Count one more batch."""
        self._failures += batch.failures
        self.batches += 1
        self.seconds += batch.seconds

    def rate(self, retries: int) -> Rate | None:
        """Return the rate with its exact binomial interval, or None while too few trials have failed."""
        failures = int(self._failures[retries])
        trials = self.batches * self._batch_size
        if failures < LEAST_EFFECTIVE_TRIALS:
            return None
        low, high = exact_interval(failures, trials)
        return Rate(math.log2(failures / trials), math.log2(low), math.log2(high), trials, failures, failures)
