"""tolerance.csv: the largest sigma whose computed failure rate meets a target."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from scipy.optimize import brentq

from error_models.model import ModelError
from error_models.storage import Model
from saber_link.chip.experiment import TrialPoint
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.tail_warnings import doubt_warnings
from xbarlab._analyses.tails import evidence_of, tail_of
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.values import choice
from xbarlab._campaign.keys import FILES, UNSWEPT
from xbarlab._campaign.schema import Value
from xbarlab._hardware.architecture import Subject
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._hardware.sweep import Point, Sweep, build_architecture
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers
from xbarlab._readers.spice_files import UserFile

_UNITS = {"cell.sigma_scale": 0.01}
"""The sigma that a value of 1 is searched as."""
_LEAST_SIGMA, _MOST_SIGMA = 1e-6, 0.5


def read_key(key: str) -> str:
    try:
        return choice(key, (*Crossbar.sigmas, *LogicPim.sigmas))
    except ValueError as error:
        raise CampaignError(f"the key {key!r} {error}") from None


def _largest_sigmas(
    case: str,
    values: dict[str, Value],
    files: Mapping[str, UserFile],
    models: Mapping[CharacterizationJob, Model],
    key: str,
    targets: list[float],
) -> list[bytes]:
    """For each retry budget: the sigma, what limits it, and the depth and the doubts there."""

    def subject(sigma: float) -> Subject:
        architecture = build_architecture(values | {key: sigma / _UNITS.get(key, 1)}, files)
        return architecture.subject(dict(zip(architecture.jobs, models.values(), strict=True)))

    tried: dict[float, Tail] = {}

    def tail(log_sigma: float) -> Tail:
        if log_sigma not in tried:
            tried[log_sigma] = tail_of(case, subject(math.exp(log_sigma)))
        return tried[log_sigma]

    def excess(retries: int, target: float, log_sigma: float) -> float:
        """Nearly straight in the logarithm of sigma, for a normal tail."""
        rate = min(max(tail(log_sigma).rates[retries], 1e-300), 1 - 1e-12)
        return math.log((10 - math.log(-math.log1p(-target))) / (10 - math.log(-math.log1p(-rate))))

    def covered(sigma: float) -> bool:
        try:
            if isinstance(own := subject(sigma), TrialPoint):
                own.check()
        except (ModelError, ImpossibleDesignError):
            return False
        return True

    most = _MOST_SIGMA
    while not covered(most):
        most *= 0.98
    ends, results = (math.log(_LEAST_SIGMA), math.log(most)), []
    for target in targets:
        rows: list[tuple[float | None, str, Tail]] = []
        for retries in range(len(tail(ends[0]).rates)):
            miss = partial(excess, retries, target)
            if miss(ends[0]) > 0:
                rows.append((None, "other errors", tail(ends[0])))
                continue
            nearest = min(tried.keys() - {ends[0]}, key=lambda at: abs(miss(at)), default=math.log(0.003))
            low = high = min(nearest, ends[1])
            while miss(low) > 0:
                low, high = max(low - min(0.05 + miss(low), 0.7), ends[0]), low
            while miss(high) <= 0 and high < ends[1]:
                low, high = high, min(high + min(0.05 - miss(high), 0.7), ends[1])
            if miss(high) <= 0:
                rows.append((most / _UNITS.get(key, 1), "the range searched", tail(high)))
                continue
            root = brentq(miss, low, high, xtol=1e-3)
            rows.append(
                (
                    float(f"{math.exp(root - 1e-3) / _UNITS.get(key, 1):.4g}"),
                    "the target",
                    tail(root),
                )
            )
        found = [
            (sigma, limit, there.depths[retries], there.doubts)
            for retries, (sigma, limit, there) in enumerate(rows)
        ]
        results.append(json.dumps(found).encode())
    return results


def _sigma_of(point: Point) -> str:
    """The swept one, else the one that is set."""
    swept, given = (
        [key for key in point.architecture.sigmas if key in keys]
        for keys in (point.swept, {k for k, v in point.values.items() if v and k not in _UNITS})
    )
    if (
        len(options := swept or given or [point.architecture.sigmas[-1 if point.settings.cell.model else 0]])
        > 1
    ):
        raise CampaignError(
            f"case {point.case!r} has {' and '.join(options)}; say with --key which to search"
        )
    return options[0]


def lines_to_search(sweep: Sweep, key: str | None) -> Sequence[tuple[Point, str]]:
    """Of points that differ only in the sigma to be searched, the one with the largest."""
    lines: dict[Any, tuple[Point, str]] = {}
    for point in sweep.points:
        if not point.architecture.sigmas or (key and key not in point.architecture.sigmas):
            continue
        own = key or _sigma_of(point)
        if point.settings.cell.model and own.startswith(("cell.", "sac.")) and own not in _UNITS:
            raise CampaignError(f"cell.model replaces {own}; search cell.sigma_scale")
        line = point.case, repr(point.swept | {own: None})
        if line not in lines or float(point.settings[own]) > float(lines[line][0].settings[own]):
            lines[line] = point, own
    if not lines:
        raise CampaignError(f"{sweep.campaign.origin}: no point has {key or 'a sigma'} to search")
    return list(lines.values())


def _evidence(
    point: Point,
    key: str,
    sigma: float | None,
    sweep: Sweep,
    found: Characterization,
    validation: pd.DataFrame,
) -> Callable[[float], dict[str, object]]:
    """A gate's follows the sigma. A crossbar's does not, and it may have no models for that one."""
    if isinstance(point.architecture, LogicPim):
        point = replace(
            point, architecture=LogicPim(point.values | {key: sigma or 0.0}, sweep.campaign.files)
        )
    return evidence_of(point, found, validation)


def tolerance_table(
    sweep: Sweep,
    lines: Sequence[tuple[Point, str]],
    target: float,
    found: Characterization,
    validation: pd.DataFrame,
    workers: Workers,
) -> tuple[pd.DataFrame, list[str]]:
    """Return tolerance.csv and the warnings about it."""
    tasks, rows = [], []
    doubts: list[tuple[Point, str]] = []
    files = sweep.campaign.files
    for point, key in lines:
        models = found.models_of(point)
        work = partial(_largest_sigmas, point.case, point.values, files, models, key)
        # A file counts by its content, which may have changed under the same name.
        settings = {
            name: files[str(value)].digest if name in FILES and value in files else value
            for name, value in sorted(point.values.items())
            if name not in UNSWEPT
        }
        tasks.append(Task(work, {digest(settings, list(models.values()), key, target): target}))
    done = workers.complete("tolerances", tasks)
    for (point, key), task in zip(lines, tasks, strict=True):
        searches = json.loads(done[next(iter(task.arguments))])
        reasons = dict.fromkeys(reason for *_, reasons in searches for reason in reasons)
        doubts += [(point, reason) for reason in reasons]
        for retries, (sigma, limit, depth, _) in enumerate(searches):
            row = {
                "retries": retries,
                "log2_target": round(math.log2(target), 4),
                "key": key,
                "largest_sigma": sigma,
                "limited_by": limit,
            }
            rows.append(
                sweep.label(point) | row | _evidence(point, key, sigma, sweep, found, validation)(depth)
            )
    return pd.DataFrame(rows).astype({"largest_sigma": float}), doubt_warnings("largest sigma", doubts)
