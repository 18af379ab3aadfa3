"""Estimates failure rates by importance sampling on the workers, for tails.csv and causes.csv."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import pandas as pd
from threadpoolctl import threadpool_limits

from error_models.model import ModelError
from saber_link.chip.experiment import TrialPoint
from saber_link.importance.estimation import Estimation, Goal, Request, SampledTail, answer, request_name
from saber_link.importance.plain import with_independent_trials
from saber_link.importance.rates import Rate
from saber_link.importance.support import uncovered
from saber_link.importance.terms import MOST_RETRIES
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.tail_warnings import doubt_warnings
from xbarlab._analyses.tails import Evidence, approximation_columns
from xbarlab._base.arguments import read_positive
from xbarlab._base.errors import CampaignError, SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.experiments import PointExperiment, SchemeExperiment
from xbarlab._hardware.sweep import Point, Sweep, describe
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

_DEFAULT_SECONDS = 600.0
_SECONDS_IN = {"m": 60, "min": 60, "h": 3600}
"""Nobody means milliseconds by a time limit of 10m."""
_PERCENT = 100
_LEAST_LISTED_SHARE = 0.0005
_CONVOLUTION_BITS = 2
"""A computed rate that is not marked is within so many bits of the true one."""


def _read_seconds(time_limit: object) -> float:
    """Return a time limit that is given in seconds, or with a unit of minutes or hours."""
    longer = re.fullmatch(r"(.*[\d.])\s*(m|min|h)", str(time_limit).strip())
    if not longer:
        return read_positive("the time limit", time_limit, "s")
    return read_positive("the time limit", longer[1]) * _SECONDS_IN[longer[2]]


def read_goal(width: object, time_limit: object) -> Goal:
    """Return the goal that a user's arguments set. Either may be None."""
    return Goal(
        width=1.0 if width is None else read_positive("the width", width),
        time_limit=_DEFAULT_SECONDS if time_limit is None else _read_seconds(time_limit),
    )


def not_covered(point: Point, experiment: PointExperiment | None = None) -> str:
    """Return what importance sampling does not cover in a point, or nothing. Some shows before any fit."""
    settings = point.settings
    if settings.architecture == "logic-pim":
        return 'architecture = "logic-pim"'
    if settings.operation != "decrypt":
        return f'operation = "{settings.operation}"'
    if point.architecture.jobs != point.architecture.own_jobs:
        return 'readout.trim_at = "once"'
    return uncovered(experiment.point) if isinstance(experiment, SchemeExperiment) else ""


def require_covered(sweep: Sweep, experiments: Sequence[PointExperiment] = ()) -> None:
    """Refuse a sweep with a point that importance sampling does not cover, and name what that is."""
    for point, experiment in zip_longest(sweep.points, experiments):
        if feature := not_covered(point, experiment):
            raise CampaignError(
                f"{sweep.campaign.origin}: importance sampling does not cover {feature} "
                f"({describe(point.case, point.swept)}); `xbarlab run` samples it, and "
                "`--method convolution` approximates it"
            )


def _answer(case: str, point: TrialPoint, requests: list[Request]) -> list[bytes]:
    """Run in a worker."""
    try:
        return [answer(point, request) for request in requests]
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


class _RunningEstimate:
    """One point's estimate, with the wave that it is waiting for."""

    def __init__(self, case: str, point: TrialPoint, goal: Goal) -> None:
        self._work = partial(_answer, case, point)
        self._name = digest(point)
        try:
            self.estimation = Estimation(point, goal)
        except ModelError as error:
            raise SimulationError(f"case {case!r}: {error}") from None
        self.progress = 0.0
        self.is_final = False
        self.answers: dict[str, bytes | None] = {}
        """These are by their cache keys in the order of the requests, with None for those still to come."""

    def next_tasks(self) -> list[Task]:
        """Return the next wave's tasks, or none while the last wave is under way."""
        answers = [text for text in self.answers.values() if text is not None]
        if len(answers) < len(self.answers):
            return []
        # Threaded sums round differently, which would change the next wave.
        with threadpool_limits(1):
            self.estimation.add(answers)
            requests = self.estimation.requests()
        self.is_final = not requests
        self.progress = 1.0 if self.is_final else max(self.progress, self.estimation.progress)
        by_key = {digest(self._name, request_name(request)): request for request in requests}
        self.answers = dict.fromkeys(by_key)
        return [Task(self._work, {key: request}) for key, request in by_key.items()]


def _tasks(estimates: Sequence[_RunningEstimate]) -> Iterator[Task | None]:
    """Yield tasks until every estimate is final, and None whenever all must wait."""
    while unfinished := [estimate for estimate in estimates if not estimate.is_final]:
        tasks = next(filter(None, (estimate.next_tasks() for estimate in unfinished)), [None])
        yield from tasks


def sample_tails(
    points: Sequence[Point], experiments: Sequence[PointExperiment], goal: Goal, workers: Workers
) -> list[SampledTail]:
    """Return the estimated rates of each point's experiment. Equal experiments are estimated once."""
    estimates: dict[str, _RunningEstimate] = {}
    names = []
    for point, experiment in zip(points, experiments, strict=True):
        assert isinstance(experiment, SchemeExperiment)
        trial_point = with_independent_trials(experiment.point)
        names.append(digest(trial_point))
        estimates.setdefault(names[-1], _RunningEstimate(point.case, trial_point, goal))

    running = list(estimates.values())

    def percent_done() -> float:
        return _PERCENT * sum(estimate.progress for estimate in running) / len(running)

    for key, text in workers.stream("importance", _tasks(running), _PERCENT, percent_done):
        for estimate in running:
            if key in estimate.answers:
                estimate.answers[key] = text
    return [estimates[name].estimation.result() for name in names]


def held_to_convolution(sampled: SampledTail, computed: Tail) -> SampledTail:
    """Return an estimate with a doubt on each rate that lies far below an unmarked computed one.

    Annealing can miss a way to fail that no small step leads to, and its weights do not show that.
    """
    rates = []
    for rate, computed_rate, computed_doubts in zip(
        sampled.rates, computed.rates, computed.doubts, strict=True
    ):
        if not computed_doubts and computed_rate > 2 ** (rate.log2_high + _CONVOLUTION_BITS):
            log2_computed = math.log2(computed_rate)
            doubt = f"the convolution gives 2^{log2_computed:.1f}, so its trials may miss a way to fail"
            rates.append(replace(rate, doubts=(*rate.doubts, doubt)))
        else:
            rates.append(rate)
    return replace(sampled, rates=tuple(rates))


def _rounded(log2_rate: float) -> float:
    return round(log2_rate, 4) + 0.0  # This turns -0.0 into 0.0.


def rate_columns(point: Point, rate: Rate, evidence: Evidence) -> Columns:
    """Return the columns that give an estimated rate, and say what it rests on."""
    basis = evidence.columns(point, rate.depth, sampled=True)
    if math.isnan(rate.log2_rate):
        basis |= {"extrapolated": True, "depth_sigma": math.nan}
    return {
        "log2_failure_rate": _rounded(rate.log2_rate),
        **basis,
        **approximation_columns(rate.doubts),
        "log2_ci_low": _rounded(rate.log2_low),
        "log2_ci_high": _rounded(rate.log2_high),
    }


def sampled_tail_table(sweep: Sweep, tails: Sequence[SampledTail], evidence: Evidence) -> pd.DataFrame:
    """Return tails.csv, with a row for each point and retry limit."""
    rows = []
    for point, tail in zip(sweep.points, tails, strict=True):
        for retries, rate in enumerate(tail.rates):
            rows.append(
                {
                    **sweep.label(point),
                    "retries": retries,
                    **rate_columns(point, rate, evidence),
                    "log2_bit_rate": _rounded(tail.log2_bit_rate) if retries == 0 else math.nan,
                    "effective_trials": round(rate.effective_trials, 1),
                }
            )
    return pd.DataFrame(rows)


def cause_table(sweep: Sweep, tails: Sequence[SampledTail]) -> pd.DataFrame:
    """Return causes.csv, with a row for each part and each culprit of each point's rates."""
    rows = []
    for point, tail in zip(sweep.points, tails, strict=True):
        for retries, rate in enumerate(tail.rates):
            for kind, shares in (("part", rate.part_shares), ("culprit", rate.culprit_shares)):
                rows += [
                    {
                        **sweep.label(point),
                        "retries": retries,
                        "kind": kind,
                        "cause": cause,
                        "share": round(share, 3),
                    }
                    for cause, share in shares.items()
                    if share >= _LEAST_LISTED_SHARE
                ]
    return pd.DataFrame(rows, columns=[*sweep.label(sweep.points[0]), "retries", "kind", "cause", "share"])


def sampling_warnings(points: Sequence[Point], tails: Sequence[SampledTail], goal: Goal) -> list[str]:
    """Return the warnings about each point's estimated rates."""
    doubts = []
    for point, tail in zip(points, tails, strict=True):
        limits_by_doubt: dict[str, list[str]] = defaultdict(list)
        for retries, rate in enumerate(tail.rates):
            for doubt in rate.doubts:
                limits_by_doubt[doubt].append(str(retries))
        reasons = [
            f"with retries = {', '.join(limits)}, {doubt}" for doubt, limits in limits_by_doubt.items()
        ]
        if tail.is_out_of_time:
            reasons.append(
                f"its {goal.time_limit:g} s ran out before its intervals were final. "
                "Run it again with a longer time limit, and it goes on from there"
            )
        doubts += [(point, reason) for reason in dict.fromkeys(reasons)]
    warnings = doubt_warnings("estimated failure rate", doubts)
    if any(point.settings.retry.max > MOST_RETRIES for point in points):
        warnings.append(f"tails are estimated for up to {MOST_RETRIES} retries")
    return warnings
