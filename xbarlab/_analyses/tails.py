"""Makes tails.csv: computed failure rates, and how far ngspice has checked what they rest on."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import pandas as pd

from error_models.model import ModelError
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.characterization import Characterization
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._base.rounding import log2_of
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers


def tail_of(case: str, experiment: PointExperiment) -> Tail:
    """Compute an experiment's failure rates. An error names its case."""
    try:
        return experiment.tail()
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


def _compute(case: str, experiments: list[PointExperiment]) -> list[bytes]:
    """Run in a worker, and return each experiment's tail as JSON."""
    return [json.dumps(asdict(tail_of(case, experiment))).encode() for experiment in experiments]


def compute_tails(
    points: Sequence[Point], experiments: Sequence[PointExperiment], workers: Workers
) -> list[Tail]:
    """Return the tail of each point's experiment. Equal experiments are computed once."""
    keys = [digest("tail", experiment) for experiment in experiments]
    tasks = {}
    for key, point, experiment in zip(keys, points, experiments, strict=True):
        tasks[key] = Task(partial(_compute, point.case), {key: experiment})
    results = workers.complete("tails", list(tasks.values()))
    return [Tail(**json.loads(results[key])) for key in keys]


def _validated_depths(validation: pd.DataFrame) -> list[tuple[set[str], float]]:
    """Return the model files of each design that passed validation, and how many sigmas out it reached."""
    if validation.empty:
        return []
    depths = []
    for _, verdicts in validation.groupby("point_id"):
        if verdicts["passed"].all():
            whole_chain = verdicts.iloc[-1]
            depths.append((set(whole_chain["model"].split()), whole_chain["depth_sigma"]))
    return depths


class Evidence:
    """What ngspice has shown of a sweep's models, in their fits and in ``validate``."""

    def __init__(self, characterization: Characterization, validation: pd.DataFrame) -> None:
        self._characterization = characterization
        self._validated = _validated_depths(validation)

    def columns(self, point: Point, depth: float, sampled: bool = False) -> Columns:
        """Return the columns that say what a rate rests on, whose errors lie ``depth`` sigmas out.

        The rate is computed, unless it is ``sampled`` by importance sampling.
        """
        models = self._characterization.models_of(point)
        files = {job.model_file(model) for job, model in models.items()}
        depths = [reached for validated_files, reached in self._validated if validated_files == files]
        columns = point.architecture.evidence(models, depth, max(depths, default=0.0))
        return columns | {"method": "importance sampling"} if sampled else columns


def approximation_columns(doubts: Sequence[str]) -> Columns:
    """Return the columns of a rate that has no interval, with the reasons why it may be far off."""
    return {"log2_ci_low": math.nan, "log2_ci_high": math.nan, "approximate": "; ".join(doubts)}


def tail_table(sweep: Sweep, tails: Sequence[Tail], evidence: Evidence) -> pd.DataFrame:
    """Return tails.csv, with a row for each point and retry limit."""
    rows = []
    for point, tail in zip(sweep.points, tails, strict=True):
        for retries, (rate, depth) in enumerate(zip(tail.rates, tail.depths, strict=True)):
            log2_bit_rate = None
            if retries == 0 and tail.bit_rate is not None:
                log2_bit_rate = log2_of(tail.bit_rate)
            rows.append(
                {
                    **sweep.label(point),
                    "retries": retries,
                    "log2_failure_rate": log2_of(rate),
                    **evidence.columns(point, depth),
                    "log2_bit_rate": log2_bit_rate,
                    **approximation_columns(tail.doubts[retries]),
                }
            )
    return pd.DataFrame(rows).astype({"log2_bit_rate": float})
