"""Checks a search's candidates at their own settings, cheapest first, until one meets the target."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from saber_link.importance.estimation import Goal
from saber_link.importance.rates import LEAST_LOG2_RATE, Rate
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.importance import held_to_convolution, not_covered, rate_columns, sample_tails
from xbarlab._analyses.tails import Evidence
from xbarlab._analyses.trials import TrialRequest, tally_trials
from xbarlab._base.rounding import log2_of, significant
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.workers import Workers

LEEWAY_BITS = 2.0
"""A design is a candidate up to so many bits above the target, since its computed rate may be too high."""
MARKED_EXPONENT_SHARE = 0.5
"""A marked estimate of 2^-n is trusted only as far as 2^-(n times this)."""
_ENOUGH_FAILURES = 60


class Candidate(NamedTuple):
    """A design that may meet the target."""

    point: Point
    experiment: PointExperiment
    tail: Tail


class Check(NamedTuple):
    """A candidate with its estimated rates, one for each retry limit."""

    candidate: Candidate
    rates: Sequence[Rate]
    uncovered: str
    """Importance sampling does not cover this in the design, so ordinary trials ran. Or it is empty."""
    verdict: str
    """This is "meets", "misses", or "unproven" if the estimate cannot tell."""

    @property
    def is_accepted(self) -> bool:
        """Whether the search ends with it. If no estimate is possible, the computed rate has to do."""
        return self.verdict == "meets" or (self.verdict == "unproven" and bool(self.uncovered))


def _counted_rates(candidate: Candidate, workers: Workers) -> list[Rate]:
    """Return the rates that a point's own number of ordinary trials shows."""
    point = candidate.point
    request = TrialRequest(point.case, candidate.experiment, point.settings.trials, _ENOUGH_FAILURES)
    (tally,) = tally_trials([request], workers)
    rates = []
    for retries in range(len(candidate.tail.rates)):
        failures = tally.failures(retries)
        low, high = tally.interval(retries)
        log2_rate = math.log2(failures / tally.trials) if failures else math.nan
        rates.append(Rate(log2_rate, log2_of(low), log2_of(high), tally.trials, failures))
    return rates


def _meets(rate: Rate, computed_rate: float, log2_target: float) -> bool:
    """Return whether an estimate's whole interval meets the target.

    An interval that is marked may be too low. It counts only if both methods leave a wide margin.
    """
    if not rate.doubts:
        return rate.log2_high <= log2_target
    return MARKED_EXPONENT_SHARE * max(rate.log2_high, log2_of(computed_rate)) <= log2_target


def _check(candidate: Candidate, log2_target: float, goal: Goal, workers: Workers) -> Check:
    point, experiment, tail = candidate
    uncovered = not_covered(point, experiment)
    if uncovered:
        rates: Sequence[Rate] = _counted_rates(candidate, workers)
    else:
        (sampled,) = sample_tails([point], [experiment], goal._replace(log2_target=log2_target), workers)
        rates = held_to_convolution(sampled, tail).rates

    rate = rates[-1]
    verdict = "unproven"
    if _meets(rate, tail.rates[-1], log2_target):
        verdict = "meets"
    elif rate.log2_low > log2_target or (uncovered and log2_of(tail.rates[-1]) > log2_target):
        verdict = "misses"
    return Check(candidate, rates, uncovered, verdict)


def _check_at_corners(
    corners: Sequence[Candidate], log2_target: float, goal: Goal, workers: Workers
) -> Check:
    """Return the check of the corner that decides a design: the first that fails, or else the worst."""
    checks = []
    for candidate in sorted(corners, key=lambda corner: -corner.tail.rates[-1]):
        checks.append(_check(candidate, log2_target, goal, workers))
        if not checks[-1].is_accepted:
            return checks[-1]
    return max(checks, key=lambda check: (check.verdict != "meets", check.rates[-1].log2_high))


def check_in_turn(
    designs: Sequence[Sequence[Candidate]], log2_target: float, goal: Goal, workers: Workers
) -> Iterator[Check]:
    """Yield the check of each design, which has a candidate for each corner, until one is accepted."""
    for corners in designs:
        check = _check_at_corners(corners, log2_target, goal, workers)
        yield check
        if check.is_accepted:
            return


def _rate_columns(check: Check, retries: int, evidence: Evidence) -> Columns:
    columns = rate_columns(check.candidate.point, check.rates[retries], evidence)
    if check.uncovered:
        columns["method"] = "ordinary trials"
    return columns


def checked_columns(checks: Sequence[Check], evidence: Evidence) -> dict[str, Columns]:
    """Return what replaces each checked design's computed rate in pareto.csv, by its ``point_id``."""
    return {
        check.candidate.point.id: _rate_columns(check, -1, evidence)
        for check in checks
        if not (check.uncovered and check.verdict == "unproven") and not math.isnan(check.rates[-1].log2_rate)
    }


def candidate_table(sweep: Sweep, checks: Sequence[Check], evidence: Evidence) -> pd.DataFrame:
    """Return candidates.csv, with a row for each design that was checked."""
    rows = [
        {
            **sweep.label(check.candidate.point),
            "retries": len(check.rates) - 1,
            "log2_computed_rate": log2_of(check.candidate.tail.rates[-1]),
            **_rate_columns(check, -1, evidence),
            "verdict": check.verdict,
        }
        for check in checks
    ]
    return pd.DataFrame(rows)


def _power_of_two(log2_rate: float) -> float:
    return significant(2**log2_rate, 4) if log2_rate > LEAST_LOG2_RATE else 0.0


def confirmation_table(sweep: Sweep, check: Check, evidence: Evidence) -> pd.DataFrame:
    """Return confirmation.csv: the best design's estimated and computed rates, for each retry limit."""
    point, _, tail = check.candidate
    keys = point.settings.cell
    cells = point.crossbar.cells
    rows = []
    for retries, (rate, computed_rate) in enumerate(zip(check.rates, tail.rates, strict=True)):
        rows.append(
            {
                **sweep.label(point),
                "programming_sigma": significant(keys.sigma_scale * cells.programming.on, 6),
                "read_sigma": significant(keys.sigma_scale * cells.read.on, 6),
                "verify_tolerance": significant(keys.verify_tolerance, 6),
                "retries": retries,
                "trials": rate.trials,
                "failures": rate.failures,
                "failure_rate": _power_of_two(rate.log2_rate),
                "ci_low": _power_of_two(rate.log2_low),
                "ci_high": _power_of_two(rate.log2_high),
                "computed_rate": significant(computed_rate, 4),
                "confirmed": check.verdict == "meets",
                **_rate_columns(check, retries, evidence),
            }
        )
    return pd.DataFrame(rows)
