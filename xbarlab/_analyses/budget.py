"""Finds what cells, wires, TIAs, SACs and ADCs each add to a crossbar's error, and to its failures."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from saber_link.chip.experiment import TrialPoint
from saber_link.summaries.error_budget import PARTS, error_rms, with_perfect
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.trials import TrialRequest, tally_trials
from xbarlab._base.hashing import digest
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.experiments import SchemeExperiment
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

SigmasByPoint = Mapping[str, Mapping[str, float]]
"""These are other values for some of a point's sigmas, by the point's id."""

_BRIEF_POINTS = 3
"""The errors of so many points take about as long as starting the workers."""


def _parts(point: Point) -> list[str]:
    """Return the parts of a crossbar that can be made perfect one by one."""
    return [part for part in PARTS if part != "sac" or point.crossbar.has_sacs]


def _errors_of_parts(trial_point: TrialPoint, parts: list[str]) -> list[bytes]:
    """Run in a worker, and return the rms error that each part causes alone."""
    return [repr(error_rms(trial_point.experiment, trial_point.noise, part)).encode() for part in parts]


def _limit_rows(point: Point, errors: Mapping[str, float]) -> list[Columns]:
    total_variance = sum(error**2 for error in errors.values())
    rows = []
    for part, error in errors.items():
        includes_selectors = part == "wires" and point.crossbar.has_selectors
        rows.append(
            {
                "part": "wires and selectors" if includes_selectors else part,
                "error_rms": error,
                "variance_share": error**2 / total_variance if total_variance else 0.0,
            }
        )
    return rows


def limit_table(
    sweep: Sweep, characterization: Characterization, workers: Workers, other_sigmas: SigmasByPoint
) -> pd.DataFrame:
    """Return limits.csv: each part's error at each point. A point's models must cover its other sigmas."""
    is_brief = len(sweep.points) <= _BRIEF_POINTS
    tasks = []
    for point in sweep.points:
        crossbar = point.changed(other_sigmas.get(point.id, {}), sweep.campaign.files).crossbar
        models = characterization.models_of(point).values()
        trial_point = crossbar.trial_point(dict(zip(crossbar.jobs, models, strict=True)))
        parts_by_key = {digest(trial_point, part): part for part in _parts(point)}
        tasks.append(Task(partial(_errors_of_parts, trial_point), parts_by_key, is_brief=is_brief))
    results = workers.complete("errors", tasks)

    rows = []
    for point, task in zip(sweep.points, tasks, strict=True):
        sigmas = other_sigmas.get(point.id, {})
        label = {key: sigmas.get(key, value) for key, value in sweep.label(point).items()}
        errors = {part: float(results[key]) for key, part in task.arguments.items()}
        rows += [label | row for row in _limit_rows(point, errors)]
    return pd.DataFrame(rows)


def budget_table(sweep: Sweep, characterization: Characterization, workers: Workers) -> pd.DataFrame:
    """Return budget.csv: each part's error, and the failure rate of first attempts with that part perfect."""
    requests = []
    for point in sweep.points:
        as_built = point.crossbar.trial_point(characterization.models_of(point))
        improved = [TrialPoint(*with_perfect(*as_built, [part])) for part in _parts(point)]
        for variant in (as_built, *improved):
            requests.append(TrialRequest(point.case, SchemeExperiment(variant), point.settings.trials))
    tallies = iter(tally_trials(requests, workers))

    rows = []
    for point in sweep.points:
        with_all_errors = next(tallies)
        for _ in _parts(point):
            without_part = next(tallies)
            low, high = without_part.interval(0)
            rows.append(
                {
                    "trials": with_all_errors.trials,
                    "failure_rate": with_all_errors.failures(0) / with_all_errors.trials,
                    "failure_rate_without": without_part.failures(0) / without_part.trials,
                    "ci_low": low,
                    "ci_high": high,
                }
            )
    return limit_table(sweep, characterization, workers, {}).join(pd.DataFrame(rows))
