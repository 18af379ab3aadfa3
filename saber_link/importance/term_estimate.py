"""Keeps the batches of one term, asks for the next ones, and gives the term's weighted trials."""

import math
from typing import NamedTuple

import numpy as np

from saber_link.importance.batches import (
    CHAINS,
    LEAST_LOG_PROBABILITY,
    SCENARIOS,
    Batch,
    BatchRequest,
    WeightedTrial,
)
from saber_link.importance.guide import Guide, Observation, fit_guide
from saber_link.importance.terms import Term

_EXPLORING_WAVES = 3
_MOST_EXPLORING_BATCHES = 3
"""In each of those waves a term gets a batch for each of its attempts, up to this many."""
_NATS_PER_REFINEMENT = 7.0
"""The first schedules are made once as fine for so many nats of a scenario's probability."""
_REFINEMENT_RANGE = (2, 256)
_MOST_REFINING = 4
"""No wave's schedules are over this many times as fine as the last one's."""
_AIMED_CHAIN_VARIANCE = 1.0
"""Schedules are made so fine that a chain's log weight has about this variance, which is quickest."""
WORST_CHAIN_VARIANCE = 3.0
"""Above this variance of a chain's log weight, the rate rests on large weights that are seldom drawn."""
_MEDIAN_OF_SQUARED_NORMAL = 0.455
_LAG_ALLOWANCE = 2.0
_GIVE_UP_EARLIER = 15.0
"""A term that is only explored to see whether it matters gives up on scenarios so many nats earlier."""


class _Wave(NamedTuple):
    """Batches that were asked for together."""

    refinement: int
    batches: list[Batch]

    @property
    def chain_variance(self) -> float:
        """The variance of a chain's log weight. Medians keep scenarios that do not matter from raising it."""
        differences = [difference for batch in self.batches for difference in batch.chain_differences]
        if not differences:
            return 0.0
        return float(np.median(np.square(differences))) / 2 / _MEDIAN_OF_SQUARED_NORMAL


class Replicate(NamedTuple):
    """An estimate of a term that is independent of the others, given the guide."""

    share: float
    """The term's estimate is the sum of share * weight * outcome, over all replicates' trials."""
    trials: list[WeightedTrial]


class TermEstimate:
    """All that is known of one term so far."""

    def __init__(self, term: Term, least_log_rate: float = -math.inf) -> None:
        """Scenarios that contribute far less than ``least_log_rate`` are not followed."""
        self.term = term
        self._least_log_rate = least_log_rate
        self._waves: list[_Wave] = []
        self._asked_refinement = 0

    @property
    def _batches(self) -> list[Batch]:
        return [batch for wave in self._waves for batch in wave.batches]

    @property
    def _observations(self) -> list[Observation]:
        return [observation for batch in self._batches for observation in batch.observations]

    @property
    def _best_observation(self) -> Observation:
        return max(self._observations, key=lambda observation: observation.log_contribution)

    @property
    def _counted_waves(self) -> list[_Wave]:
        """The waves that count. One whose schedules proved too coarse is dropped once a finer one has run."""
        waves = [wave for wave in self._waves if wave.refinement]
        return [
            wave
            for wave in waves
            if wave.chain_variance <= WORST_CHAIN_VARIANCE or wave.refinement >= waves[-1].refinement
        ]

    @property
    def has_begun(self) -> bool:
        """Whether any of its batches has run."""
        return bool(self._waves)

    @property
    def is_explored(self) -> bool:
        """Whether it has learnt enough to start counting."""
        return len(self._waves) >= _EXPLORING_WAVES

    @property
    def best_log_contribution(self) -> float:
        """The most that any scenario has seemed to contribute. The term is seldom much above it."""
        return max((observation.log_contribution for observation in self._observations), default=-math.inf)

    @property
    def log_upper_guess(self) -> float:
        """A logarithm that the term is hardly above, since pilots lag and have not seen all scenarios."""
        return self.best_log_contribution + _LAG_ALLOWANCE

    @property
    def is_hopeless(self) -> bool:
        """Whether every scenario has been given up as too rare for a float to hold its probability."""
        return self.is_explored and all(
            observation.log_probability < LEAST_LOG_PROBABILITY for observation in self._observations
        )

    @property
    def seconds(self) -> float:
        """The processor time that its batches took."""
        return sum(batch.seconds for batch in self._batches)

    @property
    def chain_variance(self) -> float:
        """The variance of a chain's log weight in the waves that count."""
        return _Wave(0, [batch for wave in self._counted_waves for batch in wave.batches]).chain_variance

    @property
    def level_errors(self) -> list[float]:
        """How far the local model was from the whole chip in each trial."""
        return [error for batch in self._batches for error in batch.level_errors]

    def replicates(self) -> list[Replicate]:
        """Return a replicate for each batch that counts. Finer schedules scatter less, and so count more."""
        waves = self._counted_waves
        total = sum(math.sqrt(wave.refinement) * len(wave.batches) for wave in waves)
        return [
            Replicate(math.sqrt(wave.refinement) / total / SCENARIOS, batch.trials)
            for wave in waves
            for batch in wave.batches
        ]

    def _next_refinement(self) -> int:
        last = self._waves[-1]
        if last.refinement:
            # The variance goes as one over the refinement, so all waves tell what it takes.
            counting = [wave for wave in self._waves if wave.refinement * _MOST_REFINING > last.refinement]
            products = [wave.chain_variance * wave.refinement for wave in counting]
            needed = (
                np.average(products, weights=[len(wave.batches) for wave in counting]) / _AIMED_CHAIN_VARIANCE
            )
            refinement = min(needed, _MOST_REFINING * last.refinement)
        else:
            refinement = -self._best_observation.log_probability / _NATS_PER_REFINEMENT
        return int(np.clip(round(refinement), *_REFINEMENT_RANGE))

    @property
    def next_batch_seconds(self) -> float:
        """About how long a batch of the next wave will take, or 0 if none has run yet."""
        if not self._waves:
            return 0.0
        if self.is_explored:
            return self._counting_batch_seconds()
        return float(np.mean([batch.seconds for batch in self._waves[-1].batches]))

    def seconds_to_count(self, batches: int) -> float:
        """Return about how long exploring and then so many batches will still take, once it has begun."""
        exploring_waves = max(_EXPLORING_WAVES - len(self._waves), 0)
        return exploring_waves * self.seconds / len(self._waves) + batches * self._counting_batch_seconds()

    def _counting_batch_seconds(self) -> float:
        last = self._waves[-1]
        if last.refinement:
            batch_seconds = float(np.mean([batch.seconds for batch in last.batches]))
            return batch_seconds * self._next_refinement() / last.refinement
        # A chain whose schedule is n times as fine takes as long as n pilots.
        pilots = sum(observation.refinement for observation in self._observations)
        refinement = self._next_refinement()
        if self._best_observation.has_sum:
            refinement *= self._fit_guide().sum_refining
        return self.seconds / pilots * SCENARIOS * CHAINS * refinement

    def _fit_guide(self) -> Guide:
        return fit_guide(self._observations, np.array(self._batches[0].feature_groups))

    def ask(self, batches: int) -> list[BatchRequest]:
        """Return the next wave's requests: so many that count, or else as many as exploring takes."""
        known = self._batches
        guide = self._fit_guide() if known else None
        if self.is_explored:
            self._asked_refinement = self._next_refinement()
        else:
            batches = min(self.term.attempts, _MOST_EXPLORING_BATCHES)
        best = max(self.best_log_contribution, self._least_log_rate + _GIVE_UP_EARLIER)
        numbers = range(len(known), len(known) + batches)
        return [BatchRequest(self.term, number, guide, self._asked_refinement, best) for number in numbers]

    def add(self, batches: list[Batch]) -> None:
        """Take what came of the last requests, in their order."""
        self._waves.append(_Wave(self._asked_refinement, batches))
