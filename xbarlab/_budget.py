"""budget.csv: for each point, what cells, wires, TIAs, SACs and ADCs add to its error and failures."""

from functools import partial

import pandas as pd

from saber_link._budget import PARTS, error_rms, with_perfect
from saber_link._circuits import ReadNoise
from saber_link._experiment import Experiment, Point
from xbarlab._characterization import Characterization
from xbarlab._decryption import Trials, decrypt
from xbarlab._pools import Task
from xbarlab._store import digest
from xbarlab._sweep import Sweep
from xbarlab._workers import Workers


def _errors(experiment: Experiment, noise: ReadNoise, parts: list[str]) -> list[bytes]:
    return [repr(error_rms(experiment, noise, part)).encode() for part in parts]


def budget_table(sweep: Sweep, found: Characterization, workers: Workers) -> pd.DataFrame:
    tasks, trials = [], []
    for point in sweep.points:
        experiment, noise = point.hardware.subject(found.models_of(point))
        parts = [part for part in PARTS if part != "sac" or any(bank.rounds for bank in experiment.banks)]
        tasks.append(
            Task(
                partial(_errors, experiment, noise), {digest(experiment, noise, part): part for part in parts}
            )
        )
        variants = [(experiment, noise), *(with_perfect(experiment, noise, [part]) for part in parts)]
        trials += [Trials(point.case, Point(*variant), point.settings.trials) for variant in variants]
    errors, tallies, rows = workers.complete("errors", tasks), iter(decrypt(trials, workers)), []
    for point, task in zip(sweep.points, tasks, strict=True):
        whole, sizes = next(tallies), {part: float(errors[key]) for key, part in task.arguments.items()}
        total = sum(size**2 for size in sizes.values())
        for (part, size), without in zip(sizes.items(), tallies, strict=False):
            low, high = without.interval(0)
            shared = part == "wires" and any(blocks.column.part for blocks in point.hardware.blocks)
            row = {
                "part": "wires and selectors" if shared else part,
                "error_rms": size,
                "variance_share": size**2 / total if total else 0.0,
            }
            row |= {"trials": whole.trials, "failure_rate": whole.failures(0) / whole.trials}
            row |= {
                "failure_rate_without": without.failures(0) / without.trials,
                "ci_low": low,
                "ci_high": high,
            }
            rows.append(sweep.label(point) | row)
    return pd.DataFrame(rows)
