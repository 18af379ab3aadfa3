"""Makes sizes.csv and allocation.csv, and says what holds a sized design where it is."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from device_models.array_types import Bools, Floats
from saber_link.chip.experiment import TrialPoint
from saber_link.summaries.error_budget import PARTS, with_perfect
from xbarlab._analyses.sizing.candidates import Figure
from xbarlab._analyses.sizing.limits import RATE, SETTLED_SHARE
from xbarlab._analyses.sizing.optimizer import Problem, Sizing
from xbarlab._analyses.sizing.space import Space
from xbarlab._analyses.sizing.surrogate import Limit, variances
from xbarlab._analyses.sizing.variables import USUAL_BOUNDS, Variable
from xbarlab._base.rounding import log2_of, significant
from xbarlab._campaign.keys import unit_of
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.experiments import SchemeExperiment
from xbarlab._hardware.sweep import Point

_AT_BOUND = 0.002
_AT_LIMIT = 0.02
_RELAXED = 1.1
"""An allowance is relaxed by this factor to find what that would save."""
_REACH = math.log(1.5)
_CAUTION = 0.05
_NO_SLOPE = 1e-6
_COST_PARTS = {"column": "array"}
"""A block's part of the costs has the block's own name, unless this gives another."""


def _bound_reached(variable: Variable, value: float) -> str:
    if variable.lowest == variable.highest:
        return "held"
    if value <= variable.lowest * (1 + _AT_BOUND):
        return "min"
    return "max" if value >= variable.highest * (1 - _AT_BOUND) else ""


def _worst_point(sizing: Sizing) -> Point:
    """Return the corner that has the least room in its error variance."""
    points = sizing.candidate.sweep.points
    if sizing.check:
        return sizing.check.candidate.point
    no_step = _no_step(sizing)
    limits = [limit for limit in sizing.limits if limit.name == RATE]
    return points[int(np.argmax([sizing.surrogate.excess(limit, no_step) for limit in limits]))]


def _no_step(sizing: Sizing) -> Floats:
    return np.zeros_like(next(iter(sizing.surrogate.slopes.values())))


def size_table(problem: Problem, sizing: Sizing) -> pd.DataFrame:
    """Return sizes.csv, with a row for each sized key."""
    label = sizing.candidate.sweep.label(_worst_point(sizing))
    rows = []
    for variable in problem.variables:
        value = sizing.candidate.values[variable.key]
        rows.append(
            label
            | {
                "key": variable.key,
                "value": value,
                "unit": unit_of(variable.key),
                "start": significant(variable.start, 4),
                "min": variable.lowest,
                "max": variable.highest,
                "at_bound": _bound_reached(variable, value),
            }
        )
    return pd.DataFrame(rows)


class _Savings:
    """Finds what the cost would fall by if one allowance were relaxed, and all others stayed."""

    def __init__(self, problem: Problem, sizing: Sizing, corner: str) -> None:
        self._problem = problem
        self._surrogate = surrogate = sizing.surrogate
        self._room = Space(problem.variables).room(sizing.candidate.values, _REACH)
        errors = variances(surrogate.values, corner)
        self._limits = [Limit("", (figure,), surrogate.values[figure]) for figure in errors]
        self._limits += [limit for limit in sizing.limits if limit.name != RATE]
        self._unrelaxed = self._least_cost(self._limits)

    def _least_cost(self, limits: Sequence[Limit]) -> float:
        step, _ = self._surrogate.solve(self._problem.cost, limits, self._room, _CAUTION)
        return self._surrogate.total(self._surrogate.cost_parts(self._problem.cost), step)

    def of(self, figure: Figure) -> float:
        """Return the saving from relaxing the limit on a variance, or on the settled share."""

        def relaxed(limit: Limit) -> Limit:
            if limit.figures != (figure,):
                return limit
            return limit._replace(
                value=limit.value * _RELAXED**2 if limit.is_upper else 1 - _RELAXED * (1 - limit.value)
            )

        return max(self._unrelaxed - self._least_cost(list(map(relaxed, self._limits))), 0.0)


def _volts_per_lsb(point: Point, block: str) -> float:
    blocks = point.crossbar.blocks[0]
    if block == "adc":
        return blocks.adc.bench.adc.lsb
    return (blocks.sacs[-1] if block == "sac" else blocks.tia).bench.drive.volts_per_unit


def _allowances(problem: Problem, sizing: Sizing, point: Point) -> Iterator[Columns]:
    figures = sizing.candidate.figures
    errors = variances(figures, point.corner)
    total_variance = sum(figures[figure] for figure in errors)
    savings = _Savings(problem, sizing, point.corner)
    for figure in errors:
        size = figures[figure._replace(kind="size")]
        yield {
            "block": figure.block,
            "quantity": figure.name,
            "allowed": size,
            "unit": "LSB rms",
            "allowed_v": size * _volts_per_lsb(point, figure.block),
            "variance_share": figures[figure] / total_variance,
            "saving_if_relaxed": savings.of(figure),
        }
    settled_share = Figure(point.corner, "rule", SETTLED_SHARE)
    yield {
        "block": "tia",
        "quantity": "settling error",
        "allowed": max(1 - figures[settled_share], 0.0),
        "unit": "",
        "saving_if_relaxed": savings.of(settled_share),
    }
    blocks = point.crossbar.blocks[0]
    yield {
        "block": "tia",
        "quantity": "settling time",
        "allowed": blocks.tia.bench.drive.window.start,
        "unit": "s",
    }
    yield {
        "block": "adc",
        "quantity": "conversion time",
        "allowed": blocks.adc.bench.adc.conversion_time,
        "unit": "s",
    }


def allocation_table(problem: Problem, sizing: Sizing) -> pd.DataFrame:
    """Return allocation.csv: what each block may have at the deciding corner, and what that costs."""
    point = _worst_point(sizing)
    figures = sizing.candidate.figures
    rows = []
    for allowance in _allowances(problem, sizing, point):
        part = _COST_PARTS.get(allowance["block"], allowance["block"])
        costs = {
            f"block_{cost}": figures[Figure(point.corner, "cost", f"{part}_{cost}")]
            for cost in ("energy_j", "area_mm2")
        }
        row = allowance | costs | {"minimized": problem.cost}
        rounded = {
            name: significant(value, 4) if isinstance(value, float) else value for name, value in row.items()
        }
        rows.append(sizing.candidate.sweep.label(point) | rounded)
    table = pd.DataFrame(rows)
    block_order = {block: place for place, block in enumerate(dict.fromkeys(table["block"]))}
    return table.sort_values(
        "block", key=lambda blocks: blocks.map(block_order), kind="stable", ignore_index=True
    )


def what_holds_it(problem: Problem, sizing: Sizing) -> str:
    """Return, in words, the bounds and the other limits that a design has run into."""
    no_step = _no_step(sizing)
    holds = []
    for variable in problem.variables:
        if (bound := _bound_reached(variable, sizing.candidate.values[variable.key])) in ("min", "max"):
            value = variable.lowest if bound == "min" else variable.highest
            holds.append(f"{variable.key} is at its {bound} of {value:g} {unit_of(variable.key)}".rstrip())
    for limit in sizing.limits:
        excess = sizing.surrogate.excess(limit, no_step)
        if limit.name != RATE and excess > -_AT_LIMIT:
            holds.append(f"{limit.name} is {'beyond' if excess > _AT_LIMIT else 'at'} its limit")
    return "; ".join(dict.fromkeys(holds)) or "no value is at a bound"


def what_limits_it(problem: Problem, sizing: Sizing) -> str:
    """Return a sentence that names the cause of the failures that no sizing has removed."""
    experiment = sizing.candidate.experiments[0]
    assert isinstance(experiment, SchemeExperiment)
    perfect = SchemeExperiment(TrialPoint(*with_perfect(*experiment.point, PARTS)))
    if (floor := perfect.tail().rates[-1]) > problem.target / 2:
        return f"The scheme itself fails at 2^{log2_of(floor):.1f}, even on perfect hardware"
    faults = experiment.point.experiment.circuits[0].faults
    stuck = (
        ", besides its stuck cells, which no circuit can mend" if faults.stuck_on or faults.stuck_off else ""
    )
    figures = sizing.candidate.figures
    errors = variances(figures, _worst_point(sizing).corner)
    largest = max(errors, key=figures.__getitem__)
    share = figures[largest] / sum(figures[figure] for figure in errors)
    return (
        f"Its largest error is the {largest.block}'s {largest.name}, with {share:.0%} of the variance{stuck}"
    )


def free_variables(problem: Problem, sizing: Sizing) -> list[str]:
    """Return the keys from ``[bounds]`` that change the errors and no cost.

    The usual keys all have a price, although one may be flat for a while, as a large capacitor's matching is.
    """
    free = [variable.key for variable in Space(problem.variables).free]

    def changes(kind: str) -> Bools:
        slopes = [slope for figure, slope in sizing.surrogate.slopes.items() if figure.kind == kind]
        return np.abs(slopes).max(axis=0) > _NO_SLOPE

    are_free = changes("variance") & ~changes("cost")
    return [key for key, is_free in zip(free, are_free, strict=True) if is_free and key not in USUAL_BOUNDS]
