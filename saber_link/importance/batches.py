"""Runs one batch of a term's scenarios. A batch depends only on its point and its request."""

import json
import time
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from device_models.array_types import Floats
from saber_link.chip.experiment import TrialPoint
from saber_link.importance.attribution import Attribution, attribute
from saber_link.importance.candidates import draw_candidates
from saber_link.importance.features import Describer, Group
from saber_link.importance.guide import Guide, Observation, fit_guide
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.local.model import LocalModel, refined
from saber_link.importance.local.variables import analog_errors
from saber_link.importance.tag_space import TagSpace
from saber_link.importance.tags import Kind, Scenario
from saber_link.importance.terms import Term
from saber_link.importance.whole_trial import Outcome, WholeTrial
from saber_link.numerics.memo import by_repr

SCENARIOS = 8
"""A batch that counts has this many scenarios, and each gives at most one weighted trial."""
CHAINS = 2
"""So many chains anneal each scenario, and their weights show whether the schedule is fine enough."""
LEAST_LOG_PROBABILITY = -740.0
"""No scenario is followed below this, which is near the least number that a float can hold."""

_PREPARED_POINTS = 4
"""A point can have a million tags, so a worker keeps only a few."""
_CANDIDATES = 12_000
_CANDIDATES_FOR_ONE_TAG = 2000
_EXPLORED_SCENARIOS = 12
_EXPLORED_BLINDLY = 4
_EXPLORED_SUMS = 6
_GUIDE_DRAWS = 8
_DEFENSIVE_SHARE = 0.12
_DEFENSIVE_POWER = 1 / 3
"""That share of the scenarios is chosen by this power of the prediction, in case the guide is wrong."""
_BLIND_SHARE = 0.15
"""This share is chosen without regard to place and direction.

A guide that has seen one direction only in a quiet place would otherwise blame the direction, never try it
again, and lose half of the rate with no sign.
"""
_LOG_SUM_COST = 1.5
"""A sum takes far longer than a misread, so it is chosen less often by a factor with this logarithm."""
_HOPELESS_NATS = 40.0
"""A pilot gives up this far below the best one. That is ten times its scatter."""
_STUCK_NATS = 120.0
"""It also gives up this far below the term's best, or one stuck pilot's chains could take half an hour."""
_DOUBTFUL_NATS = 14.0
_DOUBT_SCALE = 4.0
"""Below the best pilot by more than that, a scenario's chance of going on falls by e in so many nats."""
_EXPLORING_REFINEMENT = 3
_EXPLORING_SUM_REFINEMENT = 6
_SMALL_WEIGHT_SHARE = 0.3
"""A trial whose weight is below this share of the mean is run only now and then, with a larger weight."""


class BatchRequest(NamedTuple):
    """What a batch is to do."""

    term: Term
    number: int
    """This tells the term's batches apart, and so seeds them."""
    guide: Guide | None
    refinement: int
    """The pilots' schedules are made this many times as fine. With 0 the batch only explores."""
    best_log_contribution: float
    """A batch need not follow scenarios that are far below this."""


class WeightedTrial(NamedTuple):
    """A trial that counted for its term."""

    log_weight: float
    outcome: Outcome
    attribution: Attribution


@dataclass
class Batch:
    """What came of a request. The term's estimate is the sum of weight * outcome, over ``SCENARIOS``."""

    feature_groups: list[int]
    observations: list[Observation] = field(default_factory=list)
    trials: list[WeightedTrial] = field(default_factory=list)
    chain_differences: list[float] = field(default_factory=list)
    """The log weights of two chains in the same scenario differed by this much."""
    level_errors: list[float] = field(default_factory=list)
    """The local model missed the whole chip's scores by this much, in each trial that was run."""
    seconds: float = 0.0

    def to_json(self) -> str:
        """Return the batch as text, from which ``from_json`` restores it."""
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Return the batch that ``to_json`` wrote."""
        batch = cls(**json.loads(text))
        batch.observations = [Observation(*observation) for observation in batch.observations]
        batch.trials = [
            WeightedTrial(log_weight, Outcome(*outcome), Attribution(*attribution))
            for log_weight, outcome, attribution in batch.trials
        ]
        return batch


def _prepare_anew(point: TrialPoint) -> tuple[LocalDesign, TagSpace, Describer]:
    design = LocalDesign(point)
    space = TagSpace(design)
    # A first use compiles the local model, which must not count against the time limit.
    model = LocalModel(design, Scenario((space.tag(0),), attempts=(0,), rotations=(0,)))
    rng = np.random.default_rng(0)
    model.anneal(model.pilot(0.0, rng)[0], rng)
    analog_errors(design.hardware, model.network)
    return design, space, Describer(design, space)


_prepare = by_repr(_prepare_anew, _PREPARED_POINTS)


class _Choice(NamedTuple):
    """A candidate that was chosen as a scenario."""

    candidate: int
    log_weight: float
    promise: float
    """This is near 1 if the guide favours it, and near 0 if it was chosen only in case the guide is wrong."""


class _Piloted(NamedTuple):
    """A scenario whose pilot has run."""

    candidate: int
    model: LocalModel
    schedule: Floats
    log_probability: float
    gave_up: bool
    """Its schedule is valid all the same, but may end before the scenario's errors happen."""


class _BatchRun:
    """Draws candidates, chooses scenarios among them, and follows those."""

    def __init__(self, point: TrialPoint, request: BatchRequest) -> None:
        self._request = request
        self._design, self._space, describer = _prepare(point)
        term = request.term
        self._rng = np.random.Generator(np.random.SFC64([point.experiment.seed, *term, request.number]))
        count = _CANDIDATES if len(term.attempt_of_tag) > 1 else _CANDIDATES_FOR_ONE_TAG
        self._candidates = draw_candidates(self._design, self._space, term, count, self._rng)
        self._features, groups = describer.features(self._candidates, term)
        self._is_place_or_direction = np.isin(groups, (Group.PLACE, Group.DIRECTION))
        self._guide = request.guide or fit_guide([], groups)
        self._log_factors = self._candidates.log_weights + self._candidates.log_harms
        self._has_sum = (self._space.table["kind"][self._candidates.tags] == Kind.SUM).any(axis=1)
        self.batch = Batch(groups.tolist())

    def _predictions(self, count: int, is_blind: bool = False) -> Floats:
        """Return plausible log contributions of the candidates, but for a constant, (count, candidates)."""
        coefficients = self._guide.draw(count, self._rng).astype(np.float32)
        if is_blind:
            coefficients[:, self._is_place_or_direction] = 0
        return coefficients @ self._features + self._log_factors - _LOG_SUM_COST * self._has_sum

    def _observe(self, candidate: int, log_probability: float, refinement: int) -> None:
        features = self._features[:, candidate].astype(float).round(4).tolist()
        log_contribution = log_probability + self._log_factors[candidate]
        has_sum = bool(self._has_sum[candidate])
        self.batch.observations.append(
            Observation(features, log_probability, log_contribution, refinement, has_sum)
        )

    def _pilot(self, candidate: int, least_log_probability: float) -> _Piloted:
        """Run a scenario's pilot, which gives up below that probability."""
        model = LocalModel(
            self._design, self._candidates.scenario(candidate, self._space, self._request.term)
        )
        least = max(least_log_probability, LEAST_LOG_PROBABILITY)
        schedule, log_probability = model.pilot(least, self._rng)
        self._observe(candidate, log_probability, refinement=1)
        return _Piloted(candidate, model, schedule, log_probability, gave_up=log_probability < least)

    def _look_closer(self, piloted: _Piloted, refinement: int) -> None:
        log_probability = piloted.model.anneal(refined(piloted.schedule, refinement), self._rng)
        if not piloted.model.is_trapped:
            self._observe(piloted.candidate, log_probability, refinement)

    def explore(self) -> None:
        """Estimate scenarios that may matter, each the likeliest under one plausible guide."""
        best = self._request.best_log_contribution
        predictions = np.vstack(
            [self._predictions(_EXPLORED_SCENARIOS), self._predictions(_EXPLORED_BLINDLY, is_blind=True)]
        )
        chosen = np.argmax(predictions + self._rng.gumbel(size=predictions.shape), axis=1)
        # The quick ones come first, so that slow ones can give up early.
        sums = chosen[self._has_sum[chosen]][:_EXPLORED_SUMS]
        piloted_sums = []
        for candidate in [*chosen[~self._has_sum[chosen]].tolist(), *sums.tolist()]:
            log_factor = self._log_factors[candidate]
            piloted = self._pilot(candidate, best - _HOPELESS_NATS - log_factor)
            if piloted.gave_up:
                continue
            best = max(best, piloted.log_probability + log_factor)
            may_matter = piloted.log_probability + log_factor > best - _DOUBTFUL_NATS
            if self._has_sum[candidate]:
                piloted_sums.append(piloted)
            elif self._request.guide and may_matter:
                self._look_closer(piloted, _EXPLORING_REFINEMENT)

        # A sum's pilot can lag by 20 nats, so the best one may matter however far behind it seems.
        if piloted_sums:
            best_sum = max(piloted_sums, key=lambda it: it.log_probability + self._log_factors[it.candidate])
            self._look_closer(best_sum, _EXPLORING_SUM_REFINEMENT)

    def _choose(self) -> list[_Choice]:
        """Return the batch's scenarios among the candidates."""
        predictions = self._predictions(_GUIDE_DRAWS)
        guided = softmax(predictions, axis=1).mean(axis=0)
        missing_share = self._guide.least_sum_share - guided[self._has_sum].sum()
        if missing_share > 0 and self._has_sum.any():
            guided *= 1 - missing_share
            guided[self._has_sum] += missing_share * softmax(predictions[:, self._has_sum], axis=1).mean(
                axis=0
            )
        defensive = softmax(_DEFENSIVE_POWER * predictions, axis=1).mean(axis=0)
        blind = softmax(self._predictions(_GUIDE_DRAWS, is_blind=True), axis=1).mean(axis=0)
        guided_share = 1 - _DEFENSIVE_SHARE - _BLIND_SHARE
        probabilities = guided_share * guided + _DEFENSIVE_SHARE * defensive + _BLIND_SHARE * blind
        choices = []
        for candidate in self._rng.choice(len(probabilities), SCENARIOS, p=probabilities).tolist():
            probability = probabilities[candidate]
            log_weight = self._candidates.log_weights[candidate] - np.log(len(probabilities) * probability)
            choices.append(_Choice(candidate, log_weight, min(guided[candidate] / probability, 1.0)))
        return choices

    def _log_luck(self, log_chance: float) -> float:
        """Play Russian roulette: return minus infinity, or what makes up for those that do not go on."""
        log_chance = min(log_chance, 0.0)
        return -log_chance if -self._rng.standard_exponential() <= log_chance else -np.inf

    def _anneal(self, piloted: _Piloted) -> float:
        """Run a scenario's chains, leave its model in the state of one, and return its log probability."""
        model = piloted.model
        refinement = self._request.refinement
        if self._has_sum[piloted.candidate] and not piloted.gave_up:
            refinement *= self._guide.sum_refining
        schedule = refined(piloted.schedule, refinement)
        log_weights = []
        free_log_weights = []
        states = []
        for _ in range(CHAINS):
            log_weights.append(model.anneal(schedule, self._rng))
            states.append(model.network.variables.copy())
            if not model.is_trapped:
                free_log_weights.append(log_weights[-1])
        # A trapped chain counts like any other, but says nothing about the schedule or the scenario.
        if len(free_log_weights) == CHAINS:
            self.batch.chain_differences.append(log_weights[0] - log_weights[1])
        if free_log_weights:
            self._observe(piloted.candidate, float(np.mean(free_log_weights)), refinement)

        model.network.variables[:] = states[self._rng.choice(CHAINS, p=softmax(log_weights))]
        model.rebuild()
        return float(logsumexp(log_weights, b=1 / CHAINS))

    def _pilot_all(self) -> list[tuple[_Piloted, float]]:
        """Return the scenarios that are worth annealing, each with its log weight.

        A pilot alone must not rule a scenario out, since it can be trapped where another chain would not be.
        """
        choices = self._choose()
        pilots = []
        log_contributions: list[float] = []
        for candidate, log_weight, _ in choices:
            log_factor = log_weight + self._candidates.log_harms[candidate]
            least_in_batch = max(log_contributions, default=-np.inf) - _HOPELESS_NATS - log_factor
            least_in_term = self._request.best_log_contribution - _STUCK_NATS - self._log_factors[candidate]
            pilots.append(self._pilot(candidate, max(least_in_batch, least_in_term)))
            log_contributions.append(pilots[-1].log_probability + log_factor)

        survivors = []
        for choice, piloted, log_contribution in zip(choices, pilots, log_contributions, strict=True):
            shortfall = max(log_contributions) - log_contribution
            chance_by_pilot = 0.0 if piloted.gave_up else np.exp((_DOUBTFUL_NATS - shortfall) / _DOUBT_SCALE)
            chance = min(max(chance_by_pilot, choice.promise), 1.0)
            if self._rng.random() < chance:
                survivors.append((piloted, choice.log_weight - np.log(chance)))
        return survivors

    def count(self) -> None:
        """Make the batch's weighted trials."""
        annealed = []
        for piloted, log_weight in self._pilot_all():
            log_probability = self._anneal(piloted)
            annealed.append((piloted, log_probability, log_weight + log_probability))
        if not annealed:
            return

        expected = [
            log_weight + self._candidates.log_harms[piloted.candidate] for piloted, _, log_weight in annealed
        ]
        small = logsumexp(expected, b=_SMALL_WEIGHT_SHARE / SCENARIOS)
        for (piloted, log_probability, log_weight), log_expected in zip(annealed, expected, strict=True):
            log_luck = self._log_luck(log_expected - small)
            if np.isfinite(log_luck):
                trial = WholeTrial(piloted.model, self._rng)
                outcome = trial.outcome(self._request.term)
                self.batch.level_errors.append(trial.level_error)
                if any(outcome):
                    attribution = attribute(piloted.model, log_probability)
                    log_trial_weight = float(log_weight + log_luck + piloted.model.penalty)
                    self.batch.trials.append(WeightedTrial(log_trial_weight, outcome, attribution))


def run_batch(point: TrialPoint, request: BatchRequest) -> Batch:
    """Return what comes of a request.

    Raises:
        ModelError: If a trial leaves the range that one of the point's models was fitted for.
    """
    _prepare(point)
    start = time.process_time()
    run = _BatchRun(point, request)
    if request.refinement:
        run.count()
    else:
        run.explore()
    run.batch.seconds = time.process_time() - start
    return run.batch
