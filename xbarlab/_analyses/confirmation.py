"""Makes confirmation.csv: a search's winner, sampled at a sigma raised until its failures can be counted."""

import math
from typing import NamedTuple

import pandas as pd

from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.characterization import characterize_points
from xbarlab._analyses.sigma_search import squared_depth
from xbarlab._analyses.tails import compute_tails
from xbarlab._analyses.trials import TrialRequest, tally_trials
from xbarlab._base.rounding import significant
from xbarlab._campaign.schema import Value
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.workers import Workers

_LEEWAY = 2.0
"""Sampling confirms a computed rate unless it shows the true one to be over so many times as high."""
_FEWEST_EXPECTED_FAILURES = 5
_MAX_TRIALS = 2000
_ENOUGH_FAILURES = 60

_LEAST_COUNTABLE_RATE = 0.05
_AIMED_RATE = 0.15
_TOO_HIGH_RATE = 0.5
_LOG_OPPORTUNITIES = 12
_MAX_STEPS = 12
_LARGEST_SIGMA = 0.8
_ADDED_READ_SIGMA = 0.005
"""A design whose cells do not vary gains this much read noise for each 1 that the factor rises."""


class _RaisedPoint(NamedTuple):
    """A point whose cells' sigmas have been multiplied by a factor."""

    factor: float
    point: Point
    experiment: PointExperiment
    tail: Tail

    @property
    def rate(self) -> float:
        """Its computed failure rate after all retries."""
        return self.tail.rates[-1]


def _raised_values(point: Point, factor: float) -> dict[str, Value]:
    """Return the changes that raise a point's sigmas, and give each trial a chip of its own."""
    cell = point.settings.cell
    crossbar = point.crossbar
    changes: dict[str, Value] = {"decryptions_per_chip": 1, "chips_per_key": 1}
    if crossbar.programming.on or crossbar.noise.cells.on:
        changes["cell.sigma_scale"] = factor * cell.sigma_scale
        # A verifying tolerance rises too, since it would hide a larger sigma.
        changes["cell.verify_tolerance"] = min(factor * cell.verify_tolerance, 1.0)
    else:
        changes["cell.sigma_scale"] = 1.0
        changes["cell.read_sigma"] = (factor - 1) * _ADDED_READ_SIGMA
    return changes


def _raise(sweep: Sweep, point: Point, factor: float, workers: Workers) -> _RaisedPoint:
    raised = point.changed(_raised_values(point, factor), sweep.campaign.files)
    models = characterize_points([raised], BLOCKS, workers).models_of(raised)
    experiment = raised.architecture.with_models(models)
    (tail,) = compute_tails([raised], [experiment], workers)
    return _RaisedPoint(factor, raised, experiment, tail)


def _log_depth(rate: float) -> float:
    return math.log(squared_depth(rate, _LOG_OPPORTUNITIES))


def _next_factor(too_low: _RaisedPoint, too_high: _RaisedPoint | None) -> float:
    """Return the factor to try next. Any rate in a wide band will do, so a few rough steps are enough."""
    distance = _log_depth(too_low.rate) - _log_depth(_AIMED_RATE)
    if too_high:
        # Interpolate between the two, but stay clear of both.
        share = distance / (_log_depth(too_low.rate) - _log_depth(too_high.rate))
        step = (too_high.factor / too_low.factor) ** min(max(share, 0.2), 0.8)
    else:
        # The squared depth goes as 1 / sigma^2. A step is held between 5% and a doubling.
        step = min(max(math.exp(distance / 2), 1.05), 2)
    return round(too_low.factor * step, 3)


def _raise_until_countable(sweep: Sweep, point: Point, workers: Workers) -> _RaisedPoint:
    lower = _raise(sweep, point, 1.0, workers)
    too_high = None
    for _ in range(_MAX_STEPS):
        if lower.rate >= _LEAST_COUNTABLE_RATE or lower.point.crossbar.total_sigmas.on > _LARGEST_SIGMA:
            break
        tried = _raise(sweep, point, _next_factor(lower, too_high), workers)
        if tried.rate > _TOO_HIGH_RATE:
            too_high = tried
        else:
            lower = tried
    if too_high and lower.rate < _LEAST_COUNTABLE_RATE:
        return too_high
    return lower


def confirmation_table(sweep: Sweep, point: Point, workers: Workers) -> pd.DataFrame:
    """Return a point's sampled and computed failure rates at a raised sigma, for each retry limit."""
    raised = _raise_until_countable(sweep, point, workers)
    trials = min(point.settings.trials, _MAX_TRIALS)
    (tally,) = tally_trials([TrialRequest(point.case, raised.experiment, trials, _ENOUGH_FAILURES)], workers)

    keys = raised.point.settings.cell
    cells = raised.point.crossbar.cells
    rows = []
    for retries, computed_rate in enumerate(raised.tail.rates):
        failures = tally.failures(retries)
        low, high = tally.interval(retries)
        is_countable = computed_rate * tally.trials >= _FEWEST_EXPECTED_FAILURES
        rows.append(
            {
                **sweep.label(point),
                "programming_sigma": significant(keys.sigma_scale * cells.programming.on, 6),
                "read_sigma": significant(keys.sigma_scale * cells.read.on, 6),
                "verify_tolerance": significant(keys.verify_tolerance, 6),
                "retries": retries,
                "trials": tally.trials,
                "failures": failures,
                "failure_rate": failures / tally.trials,
                "ci_low": low,
                "ci_high": high,
                "computed_rate": significant(computed_rate, 4),
                "confirmed": is_countable and low <= _LEEWAY * computed_rate,
            }
        )
    return pd.DataFrame(rows)
