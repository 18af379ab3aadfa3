"""The second stage of a run: trials at every point, in batches that are counted in order as they come."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from device_models.array_types import Ints
from error_models.model import ModelError
from logic_pim.failures import ProductExperiment, wrong_trials
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import is_quick, relatives
from saber_link.engines.protocol import EngineType
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally, failed
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.architecture import Subject
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

_LEAST_BATCH, _MOST_SLOW_BATCH, _MOST_BATCH = 64, 512, 8192


class Sharing(NamedTuple):
    max_retries: int = 0
    per_chip: int = 1
    chips_per_key: int = 1

    @property
    def per_key(self) -> int:
        return self.per_chip * self.chips_per_key


class Trials(NamedTuple):
    case: str
    subject: Subject
    number: int
    max_failures: int = 0
    engine: EngineType | None = None

    @property
    def sharing(self) -> Sharing:
        if isinstance(self.subject, ProductExperiment):
            return Sharing()
        own = self.subject.experiment
        return Sharing(own.max_retries, own.decryptions_per_chip, own.chips_per_key)

    @property
    def family(self) -> str:
        """The same for those that are cheaper to run together."""
        own = self.subject
        return digest(own if isinstance(own, ProductExperiment) else relatives(own), self.engine)


def _run_batch(trials: range, case: str, engine: EngineType | None, subjects: list[Any]) -> list[bytes]:
    if isinstance(
        subjects[0], ProductExperiment
    ):  # As the outcome of one attempt, whose errors nothing notices.
        return [zlib.compress((2 + wrong_trials(own, trials)).astype(np.uint8).tobytes()) for own in subjects]
    try:
        return [zlib.compress(outcomes.tobytes()) for outcomes in run_trials(subjects, trials, engine)]
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None


def _batches(wanted: Trials) -> Iterator[range]:
    """Yield batches that grow, so that a short run is spread over the workers and a long one is cheap."""
    quick = wanted.engine or (isinstance(wanted.subject, TrialPoint) and is_quick(wanted.subject))
    most = _MOST_BATCH if quick else _MOST_SLOW_BATCH
    per_chip = wanted.sharing.per_chip
    start = 0
    while True:
        length = min(max(start // 2, _LEAST_BATCH), most)
        end = start + length
        if per_chip <= length:  # A chip that two batches share must be made twice.
            end -= end % per_chip
        yield range(start, end)
        start = end


class _Count:
    def __init__(self, wanted: Trials) -> None:
        self.wanted, self.name = wanted, digest(wanted.subject, wanted.engine)
        self.tally, self.done = Tally.empty(wanted.sharing.max_retries), False
        self._early: dict[int, bytes] = {}
        self._uncounted = bytearray()
        """The outcomes so far of a key whose trials are not all in."""

    def _until_enough(self, outcomes: Ints) -> Ints:
        """Up to the end of the key on which ``max_failures`` is reached."""
        sharing, most = self.wanted.sharing, self.wanted.max_failures
        failures, left = np.flatnonzero(failed(outcomes)), most - self.tally.failures(sharing.max_retries)
        if not most or len(failures) < left:
            return outcomes
        self.done, per_key = True, sharing.per_key
        return outcomes[: (failures[left - 1] // per_key + 1) * per_key]

    def add(self, start: int, data: bytes) -> None:
        """Take a batch's outcomes. They are counted in order, and by whole keys."""
        self._early[start] = data
        sharing = self.wanted.sharing
        while not self.done and (received := self.tally.trials + len(self._uncounted)) in self._early:
            self._uncounted += zlib.decompress(self._early.pop(received))
            ready = len(self._uncounted)
            if self.tally.trials + ready < self.wanted.number:
                ready -= ready % sharing.per_key
            counted = self._until_enough(np.frombuffer(self._uncounted[:ready], np.uint8))
            del self._uncounted[:ready]
            self.tally += Tally.of(counted, sharing.per_chip, sharing.max_retries, sharing.chips_per_key)


def _tasks(family: Sequence[_Count], waiting: dict[str, list[tuple[_Count, int]]]) -> Iterator[Task]:
    for batch in _batches(family[0].wanted):
        tasks: dict[range, Task] = {}
        for count in family:
            if not count.done and (own := batch[: max(count.wanted.number - batch.start, 0)]):
                task = Task(partial(_run_batch, own, count.wanted.case, count.wanted.engine), {}, len(own))
                tasks.setdefault(own, task).arguments[key := digest(count.name, own)] = count.wanted.subject
                waiting.setdefault(key, []).append((count, own.start))
        if not tasks:
            return
        yield from tasks.values()


def tally_trials(wanted: Sequence[Trials], workers: Workers) -> list[Tally]:
    """A tally for each."""
    counts, families = [_Count(trials) for trials in wanted], dict[str, list[_Count]]()
    for count in counts:
        families.setdefault(count.wanted.family, []).append(count)
    waiting: dict[str, list[tuple[_Count, int]]] = {}
    tasks = (task for family in families.values() for task in _tasks(family, waiting))
    for key, data in workers.stream("trials", tasks, sum(trials.number for trials in wanted)):
        for count, start in waiting.pop(key):
            count.add(start, data)
    return [count.tally for count in counts]
