"""What cells, wires, TIAs, SACs and ADCs add to a point's error, in limits.csv, and to its failures too."""

from collections.abc import Mapping
from functools import partial
from itertools import islice

import pandas as pd

from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.summaries.error_budget import PARTS, error_rms, with_perfect
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.trials import Trials, tally_trials
from xbarlab._base.hashing import digest
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers


def _errors(experiment: Experiment, noise: ReadNoise, parts: list[str]) -> list[bytes]:
    return [repr(error_rms(experiment, noise, part)).encode() for part in parts]


def _parts(point: Point) -> list[str]:
    return [part for part in PARTS if part != "sac" or any(bank.rounds for bank in point.crossbar.banks)]


def limit_table(
    sweep: Sweep, found: Characterization, workers: Workers, sigmas: Mapping[str, Mapping[str, float]]
) -> pd.DataFrame:
    """``sigmas`` replace a point's own, by its id. Its models must cover them."""
    tasks, rows = [], []
    for point in sweep.points:
        crossbar = Crossbar({**point.values, **sigmas.get(point.id, {})}, sweep.campaign.files)
        own = crossbar.subject(dict(zip(crossbar.jobs, found.models_of(point).values(), strict=True)))
        tasks.append(Task(partial(_errors, *own), {digest(*own, part): part for part in _parts(point)}))
    errors = workers.complete("errors", tasks)
    for point, task in zip(sweep.points, tasks, strict=True):
        sizes = {part: float(errors[key]) for key, part in task.arguments.items()}
        total, selectors = (
            sum(size**2 for size in sizes.values()),
            any(own.column.part for own in point.crossbar.blocks),
        )
        label = {key: sigmas.get(point.id, {}).get(key, value) for key, value in sweep.label(point).items()}
        for part, size in sizes.items():
            row = {"part": part + " and selectors" * (part == "wires" and selectors), "error_rms": size}
            rows.append(label | row | {"variance_share": size**2 / total if total else 0.0})
    return pd.DataFrame(rows)


def budget_table(sweep: Sweep, found: Characterization, workers: Workers) -> pd.DataFrame:
    trials, rows = [], []
    for point in sweep.points:
        own = point.crossbar.subject(found.models_of(point))
        variants = [own, *(TrialPoint(*with_perfect(*own, [part])) for part in _parts(point))]
        trials += [Trials(point.case, variant, point.settings.trials) for variant in variants]
    tallies = iter(tally_trials(trials, workers))
    for point in sweep.points:
        whole = next(tallies)
        for without in islice(tallies, len(_parts(point))):
            row = {"trials": whole.trials, "failure_rate": whole.failures(0) / whole.trials}
            row["failure_rate_without"] = without.failures(0) / without.trials
            rows.append(row | dict(zip(("ci_low", "ci_high"), without.interval(0), strict=True)))
    return limit_table(sweep, found, workers, {}).join(pd.DataFrame(rows))
