"""Estimates how long each point of a sweep would take, by timing a little of each kind of work."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from statistics import mean
from typing import cast

import pandas as pd

from error_models.model import Kind, ModelError
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError, SimulationError
from xbarlab._campaign.schema.value_types import Value
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep

_MAX_PROBES = 8
"""So many pieces of each kind of work are timed. The rest are taken to cost their mean."""
_PROBED_QUICK_SAMPLES = 40
_PROBED_TRANSISTOR_SAMPLES = 6
_FIT_SECONDS = 3.0
_LEAST_TIMED_SECONDS = 0.2
_ROUGH_SAMPLES = 200
"""Models from so few samples take trials through the same engines, and as many retries, as the real ones."""
_STAND_INS: tuple[dict[str, Value], ...] = (
    {},
    {"tia.level": "behavioural", "adc.level": "behavioural"},
    {"tia.level": "ideal", "adc.level": "ideal"},
)
"""Those models come from the first of these changes after which every block is quick to simulate."""
_COLUMN_FITTED_FACTOR = 2.0
_SAC_FITTED_FACTOR = 8.0
"""Without such models, trials take about these many times as long as those of the ideal model."""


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


def _duration(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def _is_quick(job: CharacterizationJob) -> bool:
    """Return whether a block's samples take milliseconds each."""
    return job.block == "column" or not job.subcircuit


def _job_seconds(job: CharacterizationJob, timeout: float) -> float:
    """Return the time to simulate and fit a block. Each chunk pays for starting ngspice once."""
    samples = _PROBED_QUICK_SAMPLES if _is_quick(job) else _PROBED_TRANSISTOR_SAMPLES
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
    # Processor time is the same on a busy machine.
    while (seconds := _duration(partial(run, range(trials)), time.process_time)) < _LEAST_TIMED_SECONDS:
        trials *= 4
    return seconds / trials / len(sample)


def _in_ideal_model(point: Point, sweep: Sweep) -> PointExperiment:
    """Return a point's experiment without any fitted model."""
    if point.architecture.jobs:
        point = point.changed({"model.kind": "ideal"}, sweep.campaign.files)
    return point.architecture.with_models({})


def _with_rough_models(rough_points: Sequence[Point]) -> list[PointExperiment]:
    """Simulate and fit the blocks that some points share, and return their experiments."""
    settings = rough_points[0].settings.model
    models = {}
    for job in rough_points[0].architecture.jobs:
        samples = pd.concat(
            [job.simulate(chunk, settings.timeout) for chunk in job.chunks], ignore_index=True
        )
        models[job] = job.fit(cast(Kind, settings.kind), samples)
    return [point.architecture.with_models(models) for point in rough_points]


def _family_seconds(points: Sequence[Point], ideal: Sequence[PointExperiment], sweep: Sweep) -> float:
    """Return the time of one trial at one of a family's points, given their ideal experiments."""
    architecture = points[0].architecture
    if not architecture.fitted:
        return _seconds_per_trial(ideal)
    for stand_ins in _STAND_INS:
        changes = {**stand_ins, "model.samples": _ROUGH_SAMPLES, "model.adc_samples": "auto"}
        # A stand-in may not suit the other keys, and a rough model's range may be too narrow.
        # Neither says anything about the real design.
        with suppress(CampaignError, ImpossibleDesignError, ModelError, SpiceError):
            rough_points = [point.changed(changes, sweep.campaign.files) for point in points]
            if all(_is_quick(job) and not job.imported for job in rough_points[0].architecture.jobs):
                return _seconds_per_trial(_with_rough_models(rough_points))
    has_sacs = any(job.block == "sac" for job in architecture.jobs)
    return _seconds_per_trial(ideal) * (_SAC_FITTED_FACTOR if has_sacs else _COLUMN_FITTED_FACTOR)


def _trial_seconds(sweep: Sweep, probes: _Probes) -> list[float]:
    """Return the time of each point's trials."""
    ideal = [_in_ideal_model(point, sweep) for point in sweep.points]
    families: dict[str, list[int]] = defaultdict(list)
    for index, (point, experiment) in enumerate(zip(sweep.points, ideal, strict=True)):
        families[repr((experiment.family, point.architecture.jobs))].append(index)

    all_seconds = [0.0] * len(ideal)
    for indices in families.values():
        points = [sweep.points[index] for index in indices]
        experiments = [ideal[index] for index in indices]
        blocks = frozenset(job.block for job in points[0].architecture.jobs)
        kind = (type(experiments[0]), experiments[0].is_quick, blocks)
        seconds_per_trial = probes.seconds(kind, partial(_family_seconds, points, experiments, sweep))
        for index, point in zip(indices, points, strict=True):
            all_seconds[index] = seconds_per_trial * point.settings.trials
    return all_seconds


def estimate_table(sweep: Sweep) -> pd.DataFrame:
    """Return a row for each point, with its trials and its rough times on one core, in seconds."""
    probes = _Probes()
    table = pd.DataFrame([sweep.label(point) | {"trials": point.settings.trials} for point in sweep.points])
    return table.assign(
        spice_seconds=_spice_seconds(sweep, probes), trial_seconds=_trial_seconds(sweep, probes)
    )
