"""confirmation.csv: a search's winner, sampled at a sigma raised until its failures can be counted."""

import math
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from saber_link.chip.experiment import TrialPoint
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.characterization import characterize_points
from xbarlab._analyses.tails import compute_tails
from xbarlab._analyses.trials import Trials, tally_trials
from xbarlab._campaign.schema import Value
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.workers import Workers

_LEEWAY = 2.0
"""Sampling confirms a computed rate unless it shows the true one to be over so many times as high."""
_COUNTABLE, _AIM, _TOO_HIGH = 0.05, 0.15, 0.5
_MOST_TRIALS, _ENOUGH_FAILURES, _MOST_STEPS = 2000, 60, 12
_FIRST_SIGMA, _MOST_SIGMA = 0.005, 0.8


class _Raised(NamedTuple):
    factor: float
    point: Point
    trial: TrialPoint
    tail: Tail


def _values(point: Point, factor: float) -> dict[str, Value]:
    """A verifying tolerance rises too, since it would hide a larger sigma. With no sigma, reads get one."""
    cell, crossbar = point.settings.cell, point.crossbar
    values = point.values | {"decryptions_per_chip": 1, "chips_per_key": 1}
    if crossbar.programming.on or crossbar.noise.cells.on:
        tolerance = min(factor * cell.verify_tolerance, 1.0)
        return values | {"cell.sigma_scale": factor * cell.sigma_scale, "cell.verify_tolerance": tolerance}
    return values | {"cell.read_sigma": (factor - 1) * _FIRST_SIGMA, "cell.sigma_scale": 1.0}


def _raised(sweep: Sweep, point: Point, factor: float, workers: Workers) -> _Raised:
    values = _values(point, factor)
    own = replace(point, values=values, architecture=Crossbar(values, sweep.campaign.files))
    trial = own.crossbar.subject(characterize_points([own], BLOCKS, workers).models_of(own))
    return _Raised(factor, own, trial, *compute_tails([own], [trial], workers))


def _depth(rate: float) -> float:
    """Nearly straight in the logarithm of sigma, for a normal tail."""
    return math.log(12 - math.log(-math.log1p(-min(max(rate, 1e-300), 1 - 1e-12))))


def _countable(sweep: Sweep, point: Point, workers: Workers) -> _Raised:
    low, high = _raised(sweep, point, 1.0, workers), None
    for _ in range(_MOST_STEPS):
        if low.tail.rates[-1] >= _COUNTABLE or low.point.crossbar.spread.on > _MOST_SIGMA:
            break
        to_go = _depth(low.tail.rates[-1]) - _depth(_AIM)
        if high:
            share = to_go / (_depth(low.tail.rates[-1]) - _depth(high.tail.rates[-1]))
            step = (high.factor / low.factor) ** min(max(share, 0.2), 0.8)
        else:
            step = min(max(math.exp(to_go / 2), 1.05), 2)
        tried = _raised(sweep, point, round(low.factor * step, 3), workers)
        low, high = (low, tried) if tried.tail.rates[-1] > _TOO_HIGH else (tried, high)
    return high if high and low.tail.rates[-1] < _COUNTABLE else low


def confirmation_table(sweep: Sweep, point: Point, workers: Workers) -> pd.DataFrame:
    _, raised, trial, tail = _countable(sweep, point, workers)
    (tally,) = tally_trials(
        [Trials(point.case, trial, min(point.settings.trials, _MOST_TRIALS), _ENOUGH_FAILURES)], workers
    )
    cell, cells, rows = raised.settings.cell, raised.crossbar.cells, []
    sigmas = {
        "programming_sigma": float(f"{cell.sigma_scale * cells.programming.on:.6g}"),
        "read_sigma": float(f"{cell.sigma_scale * cells.read.on:.6g}"),
        "verify_tolerance": float(f"{cell.verify_tolerance:.6g}"),
    }
    for retries, rate in enumerate(tail.rates):
        failures, (low, high) = tally.failures(retries), tally.interval(retries)
        row: dict[str, object] = {"retries": retries, "trials": tally.trials, "failures": failures}
        row |= {"failure_rate": failures / tally.trials, "ci_low": low, "ci_high": high}
        row |= {
            "computed_rate": float(f"{rate:.4g}"),
            "confirmed": rate * tally.trials >= 5 and low <= _LEEWAY * rate,
        }
        rows.append(sweep.label(point) | sigmas | row)
    return pd.DataFrame(rows)
