"""The second stage of a run: trials at every point, in batches that are counted in order as they come.

A trial's outcome depends only on the seed and on the trial's number. So a batch can be cached, and no
result depends on the number of workers or on the order in which they finish.
"""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from device_models.array_types import Ints
from error_models.model import ModelError
from saber_link.trials.tally import Tally, failed
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

_SHORTEST_BATCH = 64
_LONGEST_SLOW_BATCH = 512
_LONGEST_QUICK_BATCH = 8192
_BRIEF_SLOW_TRIALS = 64
_BRIEF_QUICK_TRIALS = 2048
"""So many trials in all take about as long as starting the workers."""


class TrialRequest(NamedTuple):
    """How many trials of an experiment are wanted."""

    case: str
    """An error message names this."""
    experiment: PointExperiment
    trials: int
    max_failures: int = 0
    """Trials stop early after so many failures. With 0 they never do."""


def _run_batch(trials: range, case: str, family: list[PointExperiment]) -> list[bytes]:
    """Run in a worker, and return each experiment's outcomes, compressed."""
    try:
        all_outcomes = family[0].run_trials(family, trials)
    except ModelError as error:
        raise SimulationError(f"case {case!r}: {error}") from None
    return [zlib.compress(outcomes.tobytes()) for outcomes in all_outcomes]


def _batches(experiment: PointExperiment) -> Iterator[range]:
    """Yield batches that grow, so that a short run is spread over the workers and a long one is cheap."""
    longest = _LONGEST_QUICK_BATCH if experiment.is_quick else _LONGEST_SLOW_BATCH
    trials_per_chip = experiment.sharing.trials_per_chip
    start = 0
    while True:
        length = min(max(start // 2, _SHORTEST_BATCH), longest)
        end = start + length
        if trials_per_chip <= length:  # A chip that two batches share must be made twice.
            end -= end % trials_per_chip
        yield range(start, end)
        start = end


class _RunningTally:
    """The count of one request's outcomes so far."""

    def __init__(self, request: TrialRequest) -> None:
        self.request = request
        self.name = digest(request.experiment)
        self.tally = Tally.empty(request.experiment.max_retries)
        self.has_enough_failures = False
        self._early_batches: dict[int, bytes] = {}
        """These came before an earlier batch, and wait for it. They are listed by their first trials."""
        self._uncounted = bytearray()
        """These are the outcomes so far of a key whose trials are not all in."""

    def trials_wanted(self, batch: range) -> range:
        """Return the part of a batch that it still needs, which may be empty."""
        if self.has_enough_failures:
            return range(0)
        return batch[: max(self.request.trials - batch.start, 0)]

    def add(self, first_trial: int, compressed_outcomes: bytes) -> None:
        """Take a batch's outcomes, and count all that have now come in order."""
        self._early_batches[first_trial] = compressed_outcomes
        while not self.has_enough_failures:
            next_trial = self.tally.trials + len(self._uncounted)
            if next_trial not in self._early_batches:
                return
            self._uncounted += zlib.decompress(self._early_batches.pop(next_trial))
            self._count_whole_keys()

    def _count_whole_keys(self) -> None:
        experiment = self.request.experiment
        sharing = experiment.sharing
        ready = len(self._uncounted)
        is_last_batch = self.tally.trials + ready >= self.request.trials
        if not is_last_batch:
            ready -= ready % sharing.trials_per_key
        outcomes = self._until_enough_failures(np.frombuffer(self._uncounted[:ready], np.uint8))
        del self._uncounted[:ready]
        self.tally += Tally.of(
            outcomes, sharing.trials_per_chip, experiment.max_retries, sharing.chips_per_key
        )

    def _until_enough_failures(self, outcomes: Ints) -> Ints:
        """Return the outcomes up to the end of the key on which ``max_failures`` is reached."""
        experiment = self.request.experiment
        if not self.request.max_failures:
            return outcomes
        failures_to_go = self.request.max_failures - self.tally.failures(experiment.max_retries)
        failed_trials = np.flatnonzero(failed(outcomes))
        if len(failed_trials) < failures_to_go:
            return outcomes
        self.has_enough_failures = True
        trials_per_key = experiment.sharing.trials_per_key
        last_key = failed_trials[failures_to_go - 1] // trials_per_key
        return outcomes[: (last_key + 1) * trials_per_key]


_Waiting = dict[str, list[tuple[_RunningTally, int]]]
"""For each batch under way, by its cache key, these are the tallies that want it and its first trial."""


def _family_tasks(family: Sequence[_RunningTally], waiting: _Waiting, is_brief: bool) -> Iterator[Task]:
    """Yield tasks until no member of a family wants more trials, and note in ``waiting`` who wants each.

    A task is made only when a worker is free, so a point that has enough failures gets no more.
    """
    for batch in _batches(family[0].request.experiment):
        tasks: dict[range, Task] = {}
        for member in family:
            trials = member.trials_wanted(batch)
            if not trials:
                continue
            if trials not in tasks:
                work = partial(_run_batch, trials, member.request.case)
                tasks[trials] = Task(work, {}, len(trials), is_brief=is_brief)
            key = digest(member.name, trials)
            tasks[trials].arguments[key] = member.request.experiment
            waiting.setdefault(key, []).append((member, trials.start))
        if not tasks:
            return
        yield from tasks.values()


def _are_brief(requests: Sequence[TrialRequest]) -> bool:
    """Return whether all these trials together are too few to start workers for."""
    shares = [
        request.trials / (_BRIEF_QUICK_TRIALS if request.experiment.is_quick else _BRIEF_SLOW_TRIALS)
        for request in requests
    ]
    return sum(shares) <= 1


def tally_trials(requests: Sequence[TrialRequest], workers: Workers) -> list[Tally]:
    """Run the trials, and return a tally for each request."""
    tallies = [_RunningTally(request) for request in requests]
    families: dict[str, list[_RunningTally]] = {}
    for running in tallies:
        families.setdefault(running.request.experiment.family, []).append(running)

    waiting: _Waiting = {}
    is_brief = _are_brief(requests)
    tasks = (task for family in families.values() for task in _family_tasks(family, waiting, is_brief))
    total_trials = sum(request.trials for request in requests)
    for key, outcomes in workers.stream("trials", tasks, total_trials):
        for running, first_trial in waiting.pop(key):
            running.add(first_trial, outcomes)
    return [running.tally for running in tallies]
