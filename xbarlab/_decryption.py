"""The second stage of a run: trials at every point, in seeded batches."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from typing import NamedTuple

from error_models._model import ModelError
from saber_link._circuits import ReadNoise
from saber_link._tally import Tally
from saber_link._trials import Experiment
from xbarlab._errors import SimulationError
from xbarlab._store import digest
from xbarlab._workers import Task, Workers

_BATCH_TRIALS = 50


class Trials(NamedTuple):
    case: str
    experiment: Experiment
    noise: ReadNoise
    number: int


def _run_batch(experiment: Experiment, trials: range, case: str, noises: list[ReadNoise]) -> list[bytes]:
    try:
        return [json.dumps(astuple(tally)).encode() for tally in experiment.run(trials, noises)]
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


def _batches(trials: int, per_chip: int) -> list[range]:
    size = per_chip * math.ceil(_BATCH_TRIALS / per_chip)
    return [range(start, min(start + size, trials)) for start in range(0, trials, size)]


def _tally(data: bytes) -> Tally:
    return Tally(*(tuple(field) if isinstance(field, list) else field for field in json.loads(data)))  # type: ignore[arg-type]


def decrypt(wanted: Sequence[Trials], workers: Workers) -> list[Tally]:
    """Those that differ only in read noise share the work of making keys and chips."""
    tasks: dict[tuple[str, range], Task] = {}
    keys: list[list[str]] = []
    for case, experiment, noise, count in wanted:
        name, batches = digest(experiment), _batches(count, experiment.decryptions_per_chip)
        keys.append([digest(name, noise, batch) for batch in batches])
        for key, batch in zip(keys[-1], batches, strict=True):
            task = Task(partial(_run_batch, experiment, batch, case), {}, len(batch))
            tasks.setdefault((name, batch), task).arguments[key] = noise
    done = workers.complete("decryptions", list(tasks.values()))
    return [
        sum((_tally(done[key]) for key in own), Tally.empty(trials.experiment.max_retries))
        for own, trials in zip(keys, wanted, strict=True)
    ]
