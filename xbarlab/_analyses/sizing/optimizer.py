"""Moves a design's values step by step to the cheapest that meet its limits, and certifies the result.

Each round simulates the present values and a neighbour along each key with quick models, and steps to the
best values on the surrogate through those. A key's steps are halved whenever it turns back. Once the cost has
settled, the values are simulated with the campaign's own models, corrected, and certified.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.importance.estimation import Goal
from xbarlab._analyses import confirmation
from xbarlab._analyses.confirmation import Check, check_in_turn
from xbarlab._analyses.sizing.candidates import Candidate, Evaluator
from xbarlab._analyses.sizing.limits import RATE, rate_limits, rule_limits, spec_limits
from xbarlab._analyses.sizing.space import Space
from xbarlab._analyses.sizing.surrogate import Limit, Solution, Surrogate
from xbarlab._analyses.sizing.variables import Variable
from xbarlab._analyses.specs import Spec
from xbarlab._analyses.tails import compute_tails
from xbarlab._base.rounding import log2_of
from xbarlab._parallel.workers import Workers

_NEIGHBOUR_STEP = math.log(1.15)
_FIRST_REACH = math.log(2.5)
"""A round may change a value by this much in its logarithm, until that value turns back."""
_LAST_REACH = math.log(1.3)
_COST_UNITS = {"energy_j": "J", "latency_s": "s", "area_mm2": "mm²"}
_ROUND_CAUTION = 0.005
_CORRECTION_CAUTION = 1.0
"""Corrections use the last round's slopes, and so move no further than they must."""
_MOST_ROUNDS = 12
_MOST_RETREATS = 4
_MOST_CORRECTIONS = 6
_MOST_CERTIFICATES = 3
_SETTLED_COST = 0.015
"""The rounds end when a step changes the cost by less than this share, and the limits nearly hold."""
_NEARLY_MET = 0.03
_STALLED = 0.01
"""A limit is out of reach once a step brings it closer by less than this share."""
_AIM_BITS = 1.6
"""The rate is aimed at so many bits below the target, which leaves room for its interval."""
_ON_AIM_BITS = 0.8
LANDING_BITS = math.log2(10)


class Problem(NamedTuple):
    """What is to be found."""

    variables: Sequence[Variable]
    cost: str
    """This column of costs.csv is to be least."""
    target: float
    specs: Sequence[Spec]
    goal: Goal
    """This says when importance sampling stops."""


class Sizing(NamedTuple):
    """The values that were found, or those that came closest."""

    candidate: Candidate
    surrogate: Surrogate
    limits: list[Limit]
    check: Check | None
    """This is None if the values miss their limits by so much that they were not checked."""


class Optimizer:
    """Sizes one design. ``report`` is given a line about each step."""

    def __init__(
        self, problem: Problem, evaluator: Evaluator, workers: Workers, report: Callable[[str], None]
    ) -> None:
        self._problem = problem
        self._evaluator = evaluator
        self._workers = workers
        self._report = report
        self._space = Space(problem.variables)
        self._aim = problem.target * 2**-_AIM_BITS
        self._start = evaluator.evaluate({variable.key: variable.start for variable in problem.variables})
        self._fixed_limits = [*rule_limits(self._start), *spec_limits(self._start, problem.specs)]

    def _surrogate(self, centre: Candidate) -> Surrogate:
        """Return the surrogate through a candidate and its neighbours, which lie on a side that works."""
        space = self._space
        down, up = space.room(centre.values, _NEIGHBOUR_STEP)
        steps = np.diag(np.where(up >= -down, up, down))
        neighbours = self._evaluator.workable([space.moved(centre.values, step) for step in steps])
        lengths = np.ones(len(steps))
        for index, step in enumerate(steps):
            if not neighbours[index]:
                (neighbours[index],) = self._evaluator.workable([space.moved(centre.values, -step)])
            if neighbour := neighbours[index]:
                lengths[index] = (space.position(neighbour.values) - space.position(centre.values))[
                    index
                ] or 1
        return Surrogate.fit(centre, neighbours, lengths)

    def _rates(self, candidate: Candidate) -> list[float]:
        tails = compute_tails(candidate.sweep.points, candidate.experiments, self._evaluator.workers)
        return [tail.rates[-1] for tail in tails]

    def _solve(
        self, candidate: Candidate, surrogate: Surrogate, limits: list[Limit], reach: Floats
    ) -> Solution:
        room = self._space.room(candidate.values, reach)
        caution = _ROUND_CAUTION if candidate.is_quick else _CORRECTION_CAUTION
        return surrogate.solve(self._problem.cost, limits, room, caution)

    def _describe(self, stage: str, candidate: Candidate, rates: Sequence[float]) -> None:
        cost = max(
            value
            for figure, value in candidate.figures.items()
            if figure[1:3] == ("cost", self._problem.cost)
        )
        rate = f"a computed rate of 2^{log2_of(max(rates)):.1f}, aiming at 2^{log2_of(self._aim):.1f}"
        self._report(f"{stage}: it takes {cost:.4g} {_COST_UNITS[self._problem.cost]}, at {rate}")

    def _next_workable(
        self,
        centre: Candidate,
        surrogate: Surrogate,
        limits: list[Limit],
        reach: Floats,
    ) -> tuple[Candidate, Solution] | None:
        """Return the candidate after the best step. Where circuits fail, ``reach`` is halved in place."""
        for _ in range(_MOST_RETREATS):
            solution = self._solve(centre, surrogate, limits, reach)
            (candidate,) = self._evaluator.workable(
                [self._space.moved(centre.values, solution.step)], centre.is_quick
            )
            if candidate:
                return candidate, solution
            reach /= 2
        return None

    def _descend(self) -> tuple[Candidate, Surrogate]:
        """Return the values at which the rounds end, with the last surrogate."""
        centre = self._start
        reach = np.full(len(self._space.free), _FIRST_REACH)
        last_step = no_step = np.zeros_like(reach)
        for number in range(1, _MOST_ROUNDS + 1):
            rates = self._rates(centre)
            self._describe(f"round {number} of at most {_MOST_ROUNDS}", centre, rates)
            surrogate = self._surrogate(centre)
            limits = [*rate_limits(centre, rates, self._aim), *self._fixed_limits]
            moved = self._next_workable(centre, surrogate, limits, reach)
            if not moved:
                break
            centre, solution = moved
            parts = surrogate.cost_parts(self._problem.cost)
            cost_change = surrogate.total(parts, solution.step) / surrogate.total(parts, no_step) - 1
            missed = sum(max(surrogate.excess(limit, no_step), 0) for limit in limits)
            still_missed = np.maximum(solution.excesses, 0).sum()
            is_settled = abs(cost_change) < _SETTLED_COST and missed < _NEARLY_MET
            is_stalled = still_missed > _NEARLY_MET and missed - still_missed < _STALLED
            if is_settled or is_stalled:
                break
            reach[solution.step * last_step < 0] /= 2
            last_step = solution.step
        return centre, surrogate

    def _certify(self, candidate: Candidate) -> Check:
        points = candidate.sweep.points
        tails = compute_tails(points, candidate.experiments, self._evaluator.workers)
        corners = list(map(confirmation.Candidate, points, candidate.experiments, tails))
        goal = self._problem.goal._replace(last_only=True)
        return next(check_in_turn([corners], math.log2(self._problem.target), goal, self._workers))

    def _needs_no_correction(
        self, surrogate: Surrogate, limits: list[Limit], solution: Solution, rate: float
    ) -> bool:
        """Return whether the present values are on aim, or as near to it as the bounds let them come."""
        no_step = np.zeros_like(solution.step)
        others_hold = all(surrogate.excess(it, no_step) < _STALLED for it in limits if it.name != RATE)
        bits_above_aim = log2_of(rate) - math.log2(self._aim)
        rate_excess = max(
            excess for limit, excess in zip(limits, solution.excesses, strict=True) if limit.name == RATE
        )
        is_held_below = bits_above_aim < 0 and rate_excess < -_NEARLY_MET
        return others_hold and (abs(bits_above_aim) <= _ON_AIM_BITS or is_held_below)

    def run(self) -> Sizing:
        """Return the cheapest values that were found, with their certificate."""
        centre, surrogate = self._descend()
        candidate = self._evaluator.evaluate(centre.values, is_quick=False)
        log2_target = math.log2(self._problem.target)
        reach = np.full(len(self._space.free), _LAST_REACH)
        certificates = 0
        for corrections_left in reversed(range(_MOST_CORRECTIONS)):
            rates = self._rates(candidate)
            self._describe("with the campaign's own models", candidate, rates)
            surrogate = surrogate.moved_to(candidate)
            limits = [*rate_limits(candidate, rates, self._aim), *self._fixed_limits]
            solution = self._solve(candidate, surrogate, limits, reach)
            is_last = not corrections_left or solution.excesses.max() > _NEARLY_MET
            sizing = Sizing(candidate, surrogate, limits, None)
            if is_last and log2_of(max(rates)) > log2_target + confirmation.LEEWAY_BITS:
                break
            if is_last or self._needs_no_correction(surrogate, limits, solution, max(rates)):
                check = self._certify(candidate)
                sizing = sizing._replace(check=check)
                certificates += 1
                estimate = check.rates[-1].log2_rate
                bits_off = estimate - log2_of(max(rates))
                has_landed = check.is_accepted and estimate >= log2_target - LANDING_BITS
                # A marked estimate may be too low, so it is no ground for a noisier design.
                is_doubtfully_low = bits_off < 0 and bool(check.rates[-1].doubts)
                is_final = is_last or certificates == _MOST_CERTIFICATES or is_doubtfully_low
                if has_landed or is_final or not abs(bits_off) > _ON_AIM_BITS / 2:
                    break
                self._aim = self._problem.target * 2 ** (-_AIM_BITS - bits_off)
                limits = [*rate_limits(candidate, rates, self._aim), *self._fixed_limits]
            moved = self._next_workable(candidate, surrogate, limits, reach)
            if not moved:
                break
            candidate, _ = moved
        return sizing
