"""tails.csv: computed failure rates, and how far ngspice has checked what they rest on."""

import json
import math
from dataclasses import asdict
from functools import partial

import pandas as pd

from error_models._model import ModelError
from saber_link._experiment import Point as TrialPoint
from saber_link._tails import MOST_RETRIES, Tail, failure_tail
from xbarlab._characterization import Characterization, model_file
from xbarlab._errors import SimulationError
from xbarlab._pools import Task
from xbarlab._store import digest
from xbarlab._sweep import Point, Sweep
from xbarlab._workers import Workers

_LEAST_LOG2 = -1000.0


def tail_of(case: str, point: TrialPoint) -> Tail:
    try:
        return failure_tail(point)
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


def _compute(case: str, points: list[TrialPoint]) -> list[bytes]:
    return [json.dumps(asdict(tail_of(case, point))).encode() for point in points]


class Evidence:
    """How far ngspice has checked a point's models."""

    def __init__(self, point: Point, found: Characterization, validation: pd.DataFrame) -> None:
        models = found.models_of(point)
        files, self._law = {model_file(*pair) for pair in models.items()}, point.settings.cell.distribution
        tails = (model.tail for model in models.values() if model.tail and model.tail.checked_to_sigma)
        self._checked = min((tail.checked_to_sigma for tail in tails), default=0.0)
        for _, rows in validation.groupby("point_id") if not validation.empty else ():
            chain = rows.iloc[-1]
            if rows["passed"].all() and set(chain["model"].split()) == files:
                self._checked = max(self._checked, chain["depth_sigma"])
        self._sums = any(bank.rounds for bank in point.hardware.plan.banks)

    def columns(self, depth: float) -> dict[str, object]:
        law = f"{self._law} cells" + (", their sums taken as normal" * (self._sums and self._law != "normal"))
        return {
            "method": "convolution and importance sampling" if self._sums else "convolution",
            "extrapolated": depth > self._checked,
            "depth_sigma": abs(round(depth, 2)),
            "checked_to_sigma": round(self._checked, 2),
            "tail_law": law,
        }


def tail_table(
    sweep: Sweep, found: Characterization, validation: pd.DataFrame, workers: Workers
) -> pd.DataFrame:
    tasks, rows = [], []
    for point in sweep.points:
        own = TrialPoint(point.hardware.experiment(found.models_of(point)), point.hardware.noise)
        tasks.append(Task(partial(_compute, point.case), {digest("tail", own): own}))
    done = workers.complete("tails", tasks)
    for point, task in zip(sweep.points, tasks, strict=True):
        tail, evidence = (
            Tail(**json.loads(done[next(iter(task.arguments))])),
            Evidence(point, found, validation),
        )
        for retries, (rate, depth) in enumerate(zip(tail.rates, tail.depths, strict=True)):
            log2 = round(math.log2(max(rate, 2**_LEAST_LOG2)), 4) + 0.0  # Never -0.
            rows.append(
                sweep.label(point) | {"retries": retries, "log2_failure_rate": log2} | evidence.columns(depth)
            )
    return pd.DataFrame(rows)


def tail_warnings(sweep: Sweep) -> list[str]:
    if any(point.settings.retry.max > MOST_RETRIES for point in sweep.points):
        return [f"tails are computed for up to {MOST_RETRIES} retries"]
    return []
