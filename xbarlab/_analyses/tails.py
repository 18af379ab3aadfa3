"""tails.csv: computed failure rates, and how far ngspice has checked what they rest on."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

import pandas as pd

from error_models.model import ModelError
from logic_pim.failures import ProductExperiment, failure_rate
from saber_link.tails.failure_rate import Tail, failure_tail
from xbarlab._analyses.characterization import Characterization, model_file
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.architecture import Subject
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

_LEAST_LOG2 = -1000.0


def tail_of(case: str, subject: Subject) -> Tail:
    if isinstance(subject, ProductExperiment):
        return Tail((failure_rate(subject),), (0.0,), 1.0)
    try:
        return failure_tail(subject)
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


def _compute(case: str, subjects: list[Subject]) -> list[bytes]:
    return [json.dumps(asdict(tail_of(case, own))).encode() for own in subjects]


class _CrossbarEvidence:
    def __init__(self, point: Point, found: Characterization, validation: pd.DataFrame) -> None:
        models = found.models_of(point)
        files, cell = {model_file(*pair) for pair in models.items()}, point.settings.cell
        self._law = (
            f"{point.crossbar.cell.shapes.name} cells"
            + " as fitted in cell.model" * bool(cell.model)
            + ", none past the verifying tolerance" * bool(cell.verify_tolerance)
        )
        tails = (model.tail for model in models.values() if model.tail and model.tail.checked_to_sigma)
        self._checked = min((tail.checked_to_sigma for tail in tails), default=0.0)
        self._checked *= not any(job.imported for job in models)
        for _, rows in validation.groupby("point_id") if not validation.empty else ():
            chain = rows.iloc[-1]
            if rows["passed"].all() and set(chain["model"].split()) == files:
                self._checked = max(self._checked, chain["depth_sigma"])
        self._normal = point.crossbar.cell.shapes.name == "normal" and not cell.verify_tolerance
        self._circuits = "; normal circuit errors" * point.crossbar.fitted
        self._sums = any(bank.rounds for bank in point.crossbar.banks)

    def columns(self, depth: float) -> dict[str, object]:
        law = self._law + ", their sums taken as normal" * (self._sums and not self._normal)
        return {
            "method": "convolution and importance sampling" if self._sums else "convolution",
            "extrapolated": depth > self._checked,
            "depth_sigma": abs(round(depth, 2)),
            "checked_to_sigma": round(self._checked, 2),
            "tail_law": law + self._circuits,
        }


def evidence_of(
    point: Point, found: Characterization, validation: pd.DataFrame
) -> Callable[[float], dict[str, object]]:
    """From a rate's depth to the columns that say how far ngspice has checked what it rests on."""
    if isinstance(point.architecture, Crossbar):
        return _CrossbarEvidence(point, found, validation).columns
    columns: dict[str, object] = {
        "method": "convolution",
        "extrapolated": False,
        "tail_law": "the scheme's own noise",
    }
    if isinstance(point.architecture, LogicPim):
        columns = point.architecture.evidence(found.models_of(point))
    return lambda _: columns


def log2_of(rate: float) -> float:
    return round(math.log2(max(rate, 2**_LEAST_LOG2)), 4) + 0.0  # Never -0.


def compute_tails(points: Sequence[Point], subjects: Sequence[Subject], workers: Workers) -> list[Tail]:
    keys = [digest("tail", own) for own in subjects]
    tasks = {
        key: Task(partial(_compute, point.case), {key: own})
        for key, point, own in zip(keys, points, subjects, strict=True)
    }
    done = workers.complete("tails", list(tasks.values()))
    return [Tail(**json.loads(done[key])) for key in keys]


def tail_table(
    sweep: Sweep, tails: Sequence[Tail], found: Characterization, validation: pd.DataFrame
) -> pd.DataFrame:
    rows = []
    for point, tail in zip(sweep.points, tails, strict=True):
        evidence = evidence_of(point, found, validation)
        for retries, (rate, depth) in enumerate(zip(tail.rates, tail.depths, strict=True)):
            row = {"retries": retries, "log2_failure_rate": log2_of(rate)}
            bits = {"log2_bit_rate": None if retries or tail.bit_rate is None else log2_of(tail.bit_rate)}
            rows.append(sweep.label(point) | row | evidence(depth) | bits)
    return pd.DataFrame(rows).astype({"log2_bit_rate": float})
