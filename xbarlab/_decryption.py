"""The second stage of a run: trials at every point, in seeded batches."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial

from error_models._model import ModelError
from saber_link._tally import Tally
from saber_link._trials import Experiment
from xbarlab._errors import SimulationError
from xbarlab._store import digest
from xbarlab._sweep import Point, describe
from xbarlab._workers import Task, Workers

_BATCH_TRIALS = 100


def _run_batch(experiment: Experiment, trials: range, point: str) -> bytes:
    try:
        return json.dumps(astuple(experiment.run(trials))).encode()
    except ModelError as error:
        raise SimulationError(f"{point}: {error}") from None


def _batches(point: Point, experiment: Experiment) -> list[Task]:
    trials, per_chip = point.settings.trials, experiment.decryptions_per_chip
    size, name = per_chip * math.ceil(_BATCH_TRIALS / per_chip), digest(experiment)
    ranges = (range(start, min(start + size, trials)) for start in range(0, trials, size))
    where = describe(point.case, point.swept)
    return [
        Task(digest(name, batch), len(batch), partial(_run_batch, experiment, batch, where))
        for batch in ranges
    ]


def _tally(data: bytes) -> Tally:
    return Tally(*(tuple(field) if isinstance(field, list) else field for field in json.loads(data)))  # type: ignore[arg-type]


def decrypt_points(
    points: Sequence[Point], experiments: Sequence[Experiment], workers: Workers
) -> list[Tally]:
    batches = [_batches(point, experiment) for point, experiment in zip(points, experiments, strict=True)]
    done = workers.complete("decryptions", [task for tasks in batches for task in tasks])
    return [
        sum((_tally(done[task.key]) for task in tasks), Tally.empty(experiment.max_retries))
        for tasks, experiment in zip(batches, experiments, strict=True)
    ]
