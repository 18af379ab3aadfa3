"""``estimate``: a campaign's points, and how long a run from nothing would take."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import mean

import pandas as pd
from threadpoolctl import threadpool_limits

from logic_pim.failures import ProductExperiment, wrong_trials
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import is_quick
from saber_link.engines.protocol import EngineType
from saber_link.trials.run import run_trials
from xbarlab._analyses.trials import Trials
from xbarlab._base.errors import SimulationError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._campaign.schema import Value
from xbarlab._hardware.architecture import Subject
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import build_architecture, expand
from xbarlab._readers.spice_files import UserFile

_MOST_PROBES = 8
"""Of each kind of work. The rest are taken to cost their mean."""
_FITTED_QUICK, _FITTED_SLOW = 3.0, 3.5
"""What fitted models cost over the ideal one that stands in for them."""
_FIT_SECONDS = 3.0


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _spice_seconds(job: CharacterizationJob, timeout: float) -> float:
    few = 40 if job.block == "column" or not job.part else 6
    try:
        start, more = (_seconds(partial(job.simulate, range(count), timeout)) for count in (1, 1 + few))
    except (SpiceError, NgspiceMissingError) as error:
        raise SimulationError(f"the {job.block} block: {error}") from None
    return _FIT_SECONDS + len(job.chunks) * start + job.samples * max(more - start, 0) / few


def _trial_seconds(subjects: Sequence[Subject], engine: EngineType | None) -> float:
    """For each trial and point."""
    if isinstance(first := subjects[0], ProductExperiment):  # As if every product had a fault.
        faulty = replace(first, chances=(1e-6,) * len(first.chances))
        wrong_trials(faulty, range(1))
        return _seconds(partial(wrong_trials, faulty, range(4))) / 4
    sample = [own for own in subjects[:: -(-len(subjects) // 12)] if isinstance(own, TrialPoint)]
    count = 256 if engine or is_quick(first) else min(max(first.experiment.decryptions_per_chip, 4), 32)
    run_trials(sample, range(1), engine)  # Compiles.
    return _seconds(partial(run_trials, sample, range(count), engine)) / count / len(sample)


def _stand_in(values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Subject:
    return build_architecture({**values, "model.kind": "ideal"}, files).subject({})


def _is_quick(subject: Subject) -> bool:
    return isinstance(subject, TrialPoint) and is_quick(subject)


def estimate(campaign: Source, *, overrides: Mapping[str, object] | None = None) -> pd.DataFrame:
    """A row per point, with its ``trials`` and rough ``spice_seconds`` and ``trial_seconds`` on one core.

    A circuit counts for the first point that needs it. ``attrs["skipped"]`` lists the points that cannot
    exist. Nothing is written, and neither finished work nor ``max_failures`` is taken off.
    """
    sweep, families = expand(read_campaign(campaign, overrides)), dict[str, list[Subject]]()
    names, timed, seen = [], dict[str, list[float]](), set[CharacterizationJob]()
    engines: dict[str, EngineType | None] = {}
    for point in sweep.points:
        stand_in = _stand_in(point.values, sweep.campaign.files)
        family = Trials(point.case, stand_in, 0, engine=point.architecture.engine).family
        names.append((repr((family, point.architecture.jobs)), _is_quick(stand_in)))
        engines[names[-1][0]] = point.architecture.engine
        families.setdefault(names[-1][0], []).append(stand_in)

    def probe(kind: str, measure: Callable[[], float]) -> float:
        if len(earlier := timed.setdefault(kind, [])) >= _MOST_PROBES:
            return mean(earlier)
        earlier.append(measure())
        return earlier[-1]

    with threadpool_limits(1):
        rates = {
            name: probe(str((type(own[0]), _is_quick(own[0]))), partial(_trial_seconds, own, engines[name]))
            for name, own in families.items()
        }
        rows = []
        for point, (name, quick) in zip(sweep.points, names, strict=True):
            settings, new = (
                point.settings,
                [job for job in point.architecture.jobs if job not in seen and not job.imported],
            )
            spice = sum(
                probe(
                    f"{job.block} {bool(job.part)}",
                    partial(_spice_seconds, job, settings.model.timeout),
                )
                for job in new
            )
            seen.update(new)
            fitted = isinstance(point.architecture, Crossbar) and point.architecture.fitted
            factor = (_FITTED_QUICK if quick else _FITTED_SLOW) if fitted else 1
            times = {"spice_seconds": float(spice), "trial_seconds": factor * rates[name] * settings.trials}
            rows.append(sweep.label(point) | {"trials": settings.trials} | times)
    table = pd.DataFrame(rows)
    table.attrs["skipped"] = sweep.skipped
    return table
