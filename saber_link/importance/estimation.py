"""Estimates one point's failure rates, wave after wave, until their intervals are narrow enough.

A wave's requests depend only on the batches before it. So the seed fixes the result, however the batches are
shared among workers, and a run that is repeated finds its batches in a cache.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from saber_link.chip.experiment import TrialPoint
from saber_link.importance.batches import Batch, BatchRequest, run_batch
from saber_link.importance.plain import PlainBatch, PlainCount, PlainRequest, run_plain
from saber_link.importance.rates import (
    LEAST_EFFECTIVE_TRIALS,
    TAKEN_AS_RANDOM,
    Rate,
    Summand,
    log_total,
    rate_of,
    variance_shares,
)
from saber_link.importance.term_estimate import TermEstimate
from saber_link.importance.terms import MOST_RETRIES, Term, fewest_cancelling_columns, retries_can_help

Request = BatchRequest | PlainRequest

_FIRST_BATCHES = 2
_LEAST_BATCHES = 5
"""A term that may matter gets at least so many, to see whether it does."""
_LEAST_GROWTH_IN_DOUBT = 0.25
_TRIALS_TO_REFUTE = 4
"""A skewed estimate errs on the low side, so few trials are enough to show that a rate is above a target."""
_WIDTH_AT_TARGET = 0.3
"""An interval that holds the target is narrowed to so many bits, to find on which side the rate lies."""
_WIDTH_OF_LEAST_TRIALS = 0.8
_ALMOST_DONE = 0.99
_PLAIN_FAILURES = 30
_PLAIN_EFFORT = 3
"""Ordinary trials are run if they should need at most this many times the weighted ones' batches."""
_LARGEST_GROWTH = 1.0
"""A wave adds at most this share to a term's batches."""
_NOTABLE_VARIANCE_SHARE = 0.15
_LOG_NEGLIGIBLE = math.log(0.003)
"""A term that cannot be more than this share of any rate is not estimated."""
_LACKS_TERM = "the time ran out before every way to fail had been tried, so it may be too low"
_NO_ESTIMATE = "the time ran out before any weighted trial had failed"


@dataclass(frozen=True)
class SampledTail:
    """A point's estimated failure rates."""

    rates: tuple[Rate, ...]
    """There is one for each retry limit from 0."""
    log2_bit_rate: float
    """This is the rate of wrong message bits in a first attempt."""
    seconds: float
    """This is the processor time that it took."""
    is_out_of_time: bool


class Goal(NamedTuple):
    """When an estimate is to stop."""

    width: float = 1.0
    """An interval is narrow enough if it reaches no more bits than this to either side."""
    time_limit: float = math.inf
    """The batches may take about so many seconds, on all workers together. The last wave is cut to fit."""
    last_only: bool = False
    """This says that only the rate at the point's own retry limit must be that precise."""
    log2_target: float | None = None
    """If a target is given, the estimate stops as soon as the rate after all retries is clearly above it."""
    uses_plain_trials: bool = True
    """This allows ordinary trials where they are quicker. Without them, they can check the weighted ones."""


def _growth_needed(rate: Rate, width: float) -> float:
    """Return by what share a rate's trials must grow, or 0 if it is final."""
    if rate.failures == 0:
        return _LARGEST_GROWTH if rate.doubts else 0.0
    growth = max((rate.width / width) ** 2, LEAST_EFFECTIVE_TRIALS / rate.effective_trials) - 1
    if set(rate.doubts) - {TAKEN_AS_RANDOM}:
        growth = max(growth, _LEAST_GROWTH_IN_DOUBT)
    return min(max(growth, 0.0), _LARGEST_GROWTH)


def _seconds_of(wave: dict[TermEstimate, int]) -> float:
    return sum(batches * estimate.next_batch_seconds for estimate, batches in wave.items())


def _cut_to_fit(wave: dict[TermEstimate, int], seconds: float) -> dict[TermEstimate, int]:
    """Return a wave with each term's batches cut in proportion, to take about so long."""
    share = seconds / _seconds_of(wave)
    cut = {estimate: round(batches * share) for estimate, batches in wave.items()}
    return {estimate: batches for estimate, batches in cut.items() if batches}


class Estimation:
    """The state of the estimate for one point, which ``support.uncovered`` must have nothing against."""

    def __init__(self, point: TrialPoint, goal: Goal) -> None:
        point.check()
        self._experiment = point.experiment
        self._goal = goal
        self._is_out_of_time = False
        self._plain = PlainCount(point)
        self._retry_limits = range(min(point.experiment.max_retries, MOST_RETRIES) + 1)
        attempts = len(self._retry_limits) if retries_can_help(point) else 1
        self._wrong = [TermEstimate(Term(count)) for count in range(1, attempts + 1)]
        self._served_limits = self._retry_limits
        self._cancelling: list[TermEstimate] = []
        self._asked: list[tuple[TermEstimate, int]] = []
        self._cut_short: list[TermEstimate] = []

    @property
    def seconds(self) -> float:
        """The processor time that all batches have taken."""
        return self._plain.seconds + sum(estimate.seconds for estimate in self._wrong + self._cancelling)

    def _summands(self, retries: int) -> list[Summand]:
        retries = min(retries, len(self._wrong) - 1)
        earlier = self._wrong[:retries] + self._cancelling[:retries]
        return [
            Summand(self._wrong[retries], "wrong"),
            *(Summand(estimate, "undetected") for estimate in earlier),
        ]

    def _log_least_rate(self, attempt: int) -> float:
        """Return the logarithm of the least rate that a message which passes in this attempt adds to."""
        return min(log_total(self._summands(retries)) for retries in self._served_limits[attempt + 1 :])

    def _add_cancelling_term(self) -> None:
        """Start on the next attempt's errors that cancel in the CRC, unless they cannot matter.

        Such a term is at most that of the attempt before it, and at most its attempt's share of wrong
        messages that pass. For that share, 16 times a random message's is taken.
        """
        attempt = len(self._cancelling)
        if attempt >= min(len(self._wrong), len(self._served_limits)) - 1:
            return
        log_least_rate = self._log_least_rate(attempt)
        log_bound = log_total([Summand(self._wrong[attempt], "wrong")]) + (
            4 - self._experiment.crc_bits
        ) * math.log(2)
        if self._cancelling:
            log_bound = min(log_bound, self._cancelling[-1].log_upper_guess)
        if log_bound > log_least_rate + _LOG_NEGLIGIBLE:
            term = Term(attempt + 1, fewest_cancelling_columns(self._experiment))
            self._cancelling.append(TermEstimate(term, log_least_rate))

    def _wanted_widths(self) -> dict[int, float]:
        """Return the retry limits whose intervals are wanted for now, with how narrow each must be."""
        goal = self._goal
        last = self._retry_limits[-1]
        if goal.log2_target is not None:
            rate = self._rate(last)
            if rate.log2_low > goal.log2_target and rate.effective_trials >= _TRIALS_TO_REFUTE:
                return {}
            if not rate.log2_high <= goal.log2_target:
                return {last: min(goal.width, _WIDTH_AT_TARGET)}
            if _growth_needed(rate, math.inf):  # The verdict rests on this rate, so its doubts come first.
                return {last: goal.width}
        return dict.fromkeys([last] if goal.last_only else self._served_limits, goal.width)

    @property
    def progress(self) -> float:
        """About what share of the work is done."""
        trials = [self._rate(retries).effective_trials for retries in self._retry_limits]
        needed = LEAST_EFFECTIVE_TRIALS * max((_WIDTH_OF_LEAST_TRIALS / self._goal.width) ** 2, 1)
        by_precision = np.average(
            np.minimum(np.array(trials) / needed, 1), weights=np.arange(len(trials)) + 1
        )
        return min(max(float(by_precision), self.seconds / self._goal.time_limit), _ALMOST_DONE)

    def _weighted_rate(self, retries: int) -> Rate:
        """Return the weighted trials' rate, with the doubts that their weights alone cannot show."""
        summands = self._summands(retries)
        rate = rate_of(summands)
        doubts = list(rate.doubts)
        if any(estimate in self._cut_short and not estimate.replicates() for estimate, _ in summands):
            doubts = [*doubts, _LACKS_TERM] if rate.failures else [_NO_ESTIMATE]
        return replace(rate, doubts=tuple(doubts))

    def _rate(self, retries: int) -> Rate:
        """Return the weighted trials' rate, or the ordinary trials' if that is better, with the causes."""
        weighted = self._weighted_rate(retries)
        plain = self._plain.rate(retries)
        if plain is None or (not weighted.doubts and weighted.width < plain.width):
            return weighted
        return replace(
            plain,
            part_shares=weighted.part_shares,
            culprit_shares=weighted.culprit_shares,
            depth=weighted.depth,
        )

    def _plain_batches(self, retries: int, width: float) -> int:
        """Return how many batches of ordinary trials to add for a rate, or 0 if they would take too long."""
        rate = self._rate(retries)
        if not self._goal.uses_plain_trials or not rate.failures:
            return 0
        needed = self._plain.batches_needed(rate.log2_rate, _PLAIN_FAILURES / min(width, 1) ** 2)
        weighted_batches = sum(len(estimate.replicates()) for estimate, _ in self._summands(retries))
        affordable = _PLAIN_EFFORT * max(weighted_batches, _LEAST_BATCHES) - self._plain.batches
        return max(math.ceil(needed), 1) if max(needed, 1) <= affordable else 0

    def _weighted_batches(self, retries: int, width: float) -> dict[TermEstimate, int]:
        """Return how many batches to add to the terms that make most of a rate's variance."""
        summands = self._summands(retries)
        rate = rate_of(summands)
        growth = _growth_needed(rate, width)
        shares = variance_shares(summands) if rate.failures else np.eye(len(summands))[0]
        return {
            estimate: max(math.ceil(growth * len(estimate.replicates())), _FIRST_BATCHES)
            for (estimate, _), share in zip(summands, shares, strict=True)
            if share > _NOTABLE_VARIANCE_SHARE or share == shares.max()
        }

    def _give_up_on_slow_limits(self) -> None:
        """Leave out the highest retry limits if the time cannot reach them, so that the lower ones get it."""
        if self._goal.last_only or self._goal.log2_target is not None:
            return
        seconds_left = self._goal.time_limit - self.seconds
        seconds_needed = 0.0
        for retries, estimate in enumerate(self._wrong[: len(self._served_limits)]):
            if estimate.replicates():
                continue
            if estimate.has_begun:
                seconds_needed = estimate.seconds_to_count(_FIRST_BATCHES)
            else:
                seconds_needed *= (retries + 1) / retries  # Each attempt adds at least its share.
            seconds_left -= seconds_needed
            if seconds_left < 0 and retries > 0:
                self._served_limits = range(retries)
                self._cut_short += self._wrong[retries:]
                return

    def _next_wave(self) -> tuple[dict[TermEstimate, int], int]:
        """Return how many batches each term needs next, and how many batches of ordinary trials."""
        if not self._wrong[0].has_begun:  # Its time shows whether the retries can be afforded.
            return {self._wrong[0]: _FIRST_BATCHES}, 0
        self._give_up_on_slow_limits()
        served = self._wrong[: len(self._served_limits)]
        wave = {estimate: _FIRST_BATCHES for estimate in served if not estimate.replicates()}
        if wave:
            return wave, 0
        if all(estimate.is_explored for estimate in self._cancelling):
            self._add_cancelling_term()
        for attempt, estimate in enumerate(self._cancelling):
            matters = estimate.log_upper_guess > self._log_least_rate(attempt) + _LOG_NEGLIGIBLE
            if not estimate.is_explored or (matters and len(estimate.replicates()) < _LEAST_BATCHES):
                wave[estimate] = _FIRST_BATCHES

        plain_batches = 0
        for retries, width in self._wanted_widths().items():
            if not _growth_needed(self._rate(retries), width):
                continue
            if for_this_rate := self._plain_batches(retries, width):
                plain_batches = max(plain_batches, for_this_rate)
                continue
            for estimate, batches in self._weighted_batches(retries, width).items():
                wave[estimate] = max(wave.get(estimate, 0), batches)
        return wave, plain_batches

    def requests(self) -> list[Request]:
        """Return the next wave's requests, or none if the estimate is final or out of time."""
        if self._is_out_of_time:
            return []
        wave, plain_batches = self._next_wave()
        seconds_left = self._goal.time_limit - self.seconds
        if (wave or plain_batches) and _seconds_of(wave) >= seconds_left:
            self._is_out_of_time = True
            self._cut_short += wave
            if seconds_left <= 0:
                return []
            wave = _cut_to_fit(wave, seconds_left)
        requests_by_term = {estimate: estimate.ask(batches) for estimate, batches in wave.items()}
        self._asked = [(estimate, len(requests)) for estimate, requests in requests_by_term.items()]
        weighted = [request for requests in requests_by_term.values() for request in requests]
        return [*weighted, *self._plain.ask(plain_batches)]

    def add(self, answers: Sequence[bytes]) -> None:
        """Take what ``answer`` gave for the last requests, in their order."""
        remaining = iter(answers)
        for estimate, count in self._asked:
            estimate.add([Batch.from_json(next(remaining)) for _ in range(count)])
        for text in remaining:
            self._plain.add(PlainBatch(*json.loads(text)))

    def result(self) -> SampledTail:
        """Return the rates so far."""
        rates = [self._rate(retries) for retries in self._retry_limits]
        # Wrong bits are counted in weighted trials alone, and so are scaled to the rate that is reported.
        log_bits = log_total([Summand(self._wrong[0], "wrong_bits")])
        log2_bit_rate = rates[0].log2_rate
        if log_bits > -math.inf:
            log_bits_per_failure = log_bits - log_total(self._summands(0))
            log2_bit_rate += math.log2(
                math.exp(log_bits_per_failure) / self._experiment.scheme.operands.degree
            )
        return SampledTail(
            tuple(rates), log2_bit_rate, self.seconds, bool(self._cut_short) or self._is_out_of_time
        )


def request_name(request: Request) -> str:
    """Return a text that tells a request from every other of its point."""
    return json.dumps(request, default=np.ndarray.tolist)


def answer(point: TrialPoint, request: Request) -> bytes:
    """Do what one of a point's requests asks, and return the result as JSON."""
    if isinstance(request, PlainRequest):
        return json.dumps(run_plain(point, request)).encode()
    return run_batch(point, request).to_json().encode()


def sampled_tail(point: TrialPoint, goal: Goal = Goal()) -> SampledTail:  # noqa: B008
    """Estimate a point's failure rates in this process."""
    estimation = Estimation(point, goal)
    while requests := estimation.requests():
        estimation.add([answer(point, request) for request in requests])
    return estimation.result()
