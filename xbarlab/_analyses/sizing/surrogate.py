"""Fits a power law to each of a candidate's figures, and finds the cheapest values nearby on those.

Noise, energy and area mostly go as powers of a circuit's values, and errors and costs are sums of such parts.
So the problem is nearly a geometric program, which is convex in the logarithms of the values. A ``step`` is a
vector of changes in those logarithms.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from device_models.array_types import Floats
from xbarlab._analyses.sizing.candidates import Candidate, Figure

_PENALTY = 50.0
"""Missing a limit by 1% weighs as much as this many percent of cost."""
_OTHER_COSTS_WEIGHT = 0.02
"""The other two costs count a little, so that a value which the goal does not depend on stays sensible."""
_PARTS_OF_COSTS = {"energy_j": "_energy_j", "area_mm2": "_area_mm2", "latency_s": "_latency_s"}
_STEEPEST_POWER = 12.0
"""A figure that is steeper than this has met an edge, such as a rail, and no power law follows it."""


class Limit(NamedTuple):
    """A limit on a figure, or on the sum of several."""

    name: str
    figures: tuple[Figure, ...]
    value: float
    is_upper: bool = True


class Solution(NamedTuple):
    """The best step on a surrogate."""

    step: Floats
    excesses: Floats
    """Each limit is missed by this share, or met with room to spare if it is negative."""


def variances(figures: Iterable[Figure], corner: str) -> tuple[Figure, ...]:
    """Return the figures whose sum is a corner's error variance at the converter."""
    return tuple(figure for figure in figures if figure.kind == "variance" and figure.corner == corner)


@dataclass(frozen=True)
class Surrogate:
    """Every figure as a function of the step from one candidate.

    Attributes:
        values: Each figure without a step.
        slopes: Its change with the logarithm of each variable. That of a power law is relative.
        power_laws: The figures that are power laws. The others, which are not always positive, are linear.
    """

    values: dict[Figure, float]
    slopes: dict[Figure, Floats]
    power_laws: frozenset[Figure]

    @classmethod
    def fit(cls, centre: Candidate, neighbours: Sequence[Candidate | None], steps: Floats) -> Self:
        """Return the surrogate through a candidate, and through each neighbour at its step along one key."""
        slopes = {}
        power_laws = set()
        for figure, value in centre.figures.items():
            others = np.array([it.figures.get(figure, value) if it else value for it in neighbours])
            if value > 0 and not (others <= 0).any():
                power_laws.add(figure)
                changes = np.clip(np.log(others / value) / steps, -_STEEPEST_POWER, _STEEPEST_POWER)
            else:
                changes = (others - value) / steps
            slopes[figure] = np.nan_to_num(changes)
        return cls(dict(centre.figures), slopes, frozenset(power_laws))

    def moved_to(self, candidate: Candidate) -> Self:
        """Return the same slopes through another candidate's figures."""
        values = {figure: candidate.figures.get(figure, value) for figure, value in self.values.items()}
        return replace(self, values=values)

    def total(self, figures: Iterable[Figure], step: Floats) -> float:
        """Return the sum of some figures after a step."""
        total = 0.0
        for figure in figures:
            change = float(self.slopes[figure] @ step)
            value = self.values[figure]
            total += value * math.exp(change) if figure in self.power_laws else value + change
        return total

    def excess(self, limit: Limit, step: Floats) -> float:
        """Return the share by which a step misses a limit. It is negative if the limit is met."""
        total = self.total(limit.figures, step)
        if not math.isfinite(total):
            return 1.0
        if limit.value > 0 and total > 0 and self.power_laws.issuperset(limit.figures):
            above = math.log(total / limit.value)
        else:
            scale = abs(limit.value) or abs(self.total(limit.figures, 0 * step)) or 1.0
            above = (total - limit.value) / scale
        return above if limit.is_upper else -above

    def cost_parts(self, column: str) -> tuple[Figure, ...]:
        """Return the parts of a column of costs.csv, at the corner where it is greatest."""
        totals = [figure for figure in self.values if figure.kind == "cost" and figure.name == column]
        corner = max(totals, key=self.values.__getitem__).corner
        return tuple(
            figure
            for figure in self.values
            if (figure.kind, figure.corner) == ("cost", corner)
            and figure.name.endswith(_PARTS_OF_COSTS[column])
            and not figure.name.startswith("key_")
        )

    def _objective(self, goal: str) -> Callable[[Floats], float]:
        weights = {
            self.cost_parts(column): 1.0 if column == goal else _OTHER_COSTS_WEIGHT
            for column in _PARTS_OF_COSTS
        }
        return lambda step: sum(
            weight * math.log(self.total(parts, step)) for parts, weight in weights.items()
        )

    def solve(
        self, goal: str, limits: Sequence[Limit], room: tuple[Floats, Floats], caution: float
    ) -> Solution:
        """Return the step within some room that has the least of a cost, and misses the limits by least.

        Each limit has a slack that is penalized, so that there is a best step even if none meets them all.
        A step's squared length times ``caution`` counts as cost, since a surrogate is less sure further out.
        """
        lowest, highest = room
        count = len(lowest)
        objective = self._objective(goal)

        def excesses(step: Floats) -> Floats:
            return np.array([self.excess(limit, step) for limit in limits])

        def penalized_cost(unknowns: Floats) -> float:
            step, slacks = np.split(unknowns, [count])
            return objective(step) + caution * float(step @ step) + _PENALTY * float(slacks.sum())

        def spare_slacks(unknowns: Floats) -> Floats:
            return unknowns[count:] - excesses(unknowns[:count])

        no_step = np.clip(0.0, lowest, highest)
        no_slack = np.zeros(len(limits))
        result = minimize(
            penalized_cost,
            x0=np.append(no_step, np.maximum(excesses(no_step), 0)),
            method="SLSQP",
            bounds=Bounds(np.append(lowest, no_slack), np.append(highest, no_slack + np.inf)),
            constraints=NonlinearConstraint(spare_slacks, 0, np.inf),
            options={"maxiter": 300, "ftol": 1e-9},
        )
        step = np.clip(result.x[:count], lowest, highest)
        return Solution(step, excesses(step))
