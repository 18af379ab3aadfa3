"""Estimates how long each point of a sweep would take, by timing a little of each kind of work."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from statistics import mean

import pandas as pd

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from xbarlab._base.errors import SimulationError
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep

_MAX_PROBES = 8
"""So many pieces of each kind of work are timed. The rest are taken to cost their mean."""
_PROBED_QUICK_SAMPLES = 40
_PROBED_TRANSISTOR_SAMPLES = 6
_FIT_SECONDS = 3.0
_QUICK_FITTED_FACTOR = 3.0
_SLOW_FITTED_FACTOR = 3.5
"""Trials through fitted models take these many times as long as those of the ideal model."""


class _Probes:
    """Times a few pieces of each kind of work."""

    def __init__(self) -> None:
        self._seconds_by_kind: dict[Hashable, list[float]] = defaultdict(list)

    def seconds(self, kind: Hashable, measure: Callable[[], float]) -> float:
        """Return what ``measure`` gives, or the mean of its kind if enough of those have been measured."""
        earlier = self._seconds_by_kind[kind]
        if len(earlier) >= _MAX_PROBES:
            return mean(earlier)
        earlier.append(measure())
        return earlier[-1]


def _duration(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _job_seconds(job: CharacterizationJob, timeout: float) -> float:
    """Return the time to simulate and fit a block. Each chunk pays for starting ngspice once."""
    is_quick = job.block == "column" or not job.subcircuit
    samples = _PROBED_QUICK_SAMPLES if is_quick else _PROBED_TRANSISTOR_SAMPLES
    try:
        start_seconds = _duration(partial(job.simulate, range(1), timeout))
        longer_seconds = _duration(partial(job.simulate, range(1 + samples), timeout))
    except (SpiceError, NgspiceMissingError) as error:
        raise SimulationError(f"the {job.block} block: {error}") from None
    seconds_per_sample = max(longer_seconds - start_seconds, 0) / samples
    return _FIT_SECONDS + len(job.chunks) * start_seconds + job.samples * seconds_per_sample


def _spice_seconds(sweep: Sweep, probes: _Probes) -> list[float]:
    """Return each point's time in ngspice. A block counts for the first point that needs it."""
    counted: set[CharacterizationJob] = set()
    all_seconds = []
    for point in sweep.points:
        seconds = 0.0
        for job in point.architecture.jobs:
            if job not in counted and not job.imported:
                counted.add(job)
                kind = (job.block, bool(job.subcircuit))
                seconds += probes.seconds(kind, partial(_job_seconds, job, point.settings.model.timeout))
        all_seconds.append(seconds)
    return all_seconds


def _seconds_per_trial(family: Sequence[PointExperiment]) -> float:
    """Return the time of one trial at one point, when a family's points run together."""
    sample, trials = family[0].timing_sample(family)
    run = partial(family[0].run_trials, sample)
    run(range(1))  # The first run compiles the kernels.
    return _duration(partial(run, range(trials))) / trials / len(sample)


def _stand_in(point: Point, sweep: Sweep) -> PointExperiment:
    """Return a point's experiment with the ideal model, since nothing has been fitted yet."""
    if point.architecture.jobs:
        point = point.changed({"model.kind": "ideal"}, sweep.campaign.files)
    return point.architecture.with_models({})


def _trial_seconds(sweep: Sweep, probes: _Probes) -> list[float]:
    """Return the time of each point's trials."""
    stand_ins = [_stand_in(point, sweep) for point in sweep.points]
    family_names = []
    families: dict[str, list[PointExperiment]] = defaultdict(list)
    for point, stand_in in zip(sweep.points, stand_ins, strict=True):
        name = repr((stand_in.family, point.architecture.jobs))
        family_names.append(name)
        families[name].append(stand_in)

    seconds_per_trial = {}
    for name, family in families.items():
        kind = (type(family[0]), family[0].is_quick)
        seconds_per_trial[name] = probes.seconds(kind, partial(_seconds_per_trial, family))

    all_seconds = []
    for point, stand_in, name in zip(sweep.points, stand_ins, family_names, strict=True):
        seconds = seconds_per_trial[name] * point.settings.trials
        if point.architecture.fitted:
            seconds *= _QUICK_FITTED_FACTOR if stand_in.is_quick else _SLOW_FITTED_FACTOR
        all_seconds.append(seconds)
    return all_seconds


def estimate_table(sweep: Sweep) -> pd.DataFrame:
    """Return a row for each point, with its trials and its rough times on one core, in seconds."""
    probes = _Probes()
    table = pd.DataFrame([sweep.label(point) | {"trials": point.settings.trials} for point in sweep.points])
    trial_seconds = _trial_seconds(sweep, probes)
    return table.assign(spice_seconds=_spice_seconds(sweep, probes), trial_seconds=trial_seconds)
