"""Finds a sweep's failure rates from its experiments, by trials or by either method of ``tails``."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from saber_link.importance.estimation import Goal
from xbarlab._analyses.importance import (
    cause_table,
    held_to_convolution,
    read_goal,
    require_covered,
    sample_tails,
    sampled_tail_table,
    sampling_warnings,
)
from xbarlab._analyses.tail_warnings import tail_warnings
from xbarlab._analyses.tails import Evidence, compute_tails, tail_table
from xbarlab._analyses.trial_tables import trial_tables
from xbarlab._analyses.trials import TrialRequest, tally_trials
from xbarlab._base.arguments import read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.workers import Workers

Tables = dict[str, pd.DataFrame]
"""These are tables by the names of their files, without the suffix."""

_METHODS = ("convolution", "importance")


class TailsMethod(NamedTuple):
    """How failure rates are to be found."""

    name: str
    goal: Goal
    """This says when importance sampling stops."""


def read_method(sweep: Sweep, method: str, width: object, time_limit: object) -> TailsMethod:
    """Return the method that a user's arguments choose, or refuse one that does not cover a sweep."""
    name = read_choice("the method", method, _METHODS)
    if name == "convolution" and (width, time_limit) != (None, None):
        raise CampaignError("--width and --time-limit need --method importance")
    goal = read_goal(width, time_limit)
    if name == "importance":
        require_covered(sweep)
    return TailsMethod(name, goal)


def counted_rates(sweep: Sweep, experiments: Sequence[PointExperiment], workers: Workers) -> Tables:
    """Run each point's trials, and return curves.csv with the tables that go with it."""
    requests = [
        TrialRequest(point.case, experiment, point.settings.trials, point.settings.max_failures)
        for point, experiment in zip(sweep.points, experiments, strict=True)
    ]
    return trial_tables(sweep, tally_trials(requests, workers))


def deep_rates(
    sweep: Sweep,
    experiments: Sequence[PointExperiment],
    method: TailsMethod,
    evidence: Evidence,
    workers: Workers,
) -> tuple[Tables, list[str]]:
    """Return tails.csv, with causes.csv if the method is importance sampling, and their warnings."""
    points = sweep.points
    if method.name == "convolution":
        computed = compute_tails(points, experiments, workers)
        return {"tails": tail_table(sweep, computed, evidence)}, tail_warnings(points, computed)
    require_covered(sweep, experiments)
    estimates = sample_tails(points, experiments, method.goal, workers)
    sampled = list(map(held_to_convolution, estimates, compute_tails(points, experiments, workers)))
    tables = {"tails": sampled_tail_table(sweep, sampled, evidence), "causes": cause_table(sweep, sampled)}
    return tables, sampling_warnings(points, sampled, method.goal)
