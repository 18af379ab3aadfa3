"""Makes tolerance.csv: for each design, the largest sigma whose computed failure rate meets a target."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.sigma_search import SigmaSearch
from xbarlab._analyses.tail_warnings import doubt_warnings
from xbarlab._analyses.tails import Evidence
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.rounding import significant
from xbarlab._campaign.keys import FILE_KEYS, UNSWEPT_KEYS
from xbarlab._campaign.schema import Value
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import ARCHITECTURES, Point, Sweep, build_architecture
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers
from xbarlab._readers.spice_files import UserFile

SEARCHABLE_KEYS = [key for architecture in ARCHITECTURES.values() for key in architecture.sigmas]
_SCALE_KEY = "cell.sigma_scale"
_SIGMA_AT_UNIT_SCALE = 0.01
"""A scale is no sigma, so a scale of 1 is searched as if it were a sigma of this size."""


class SearchedSigma(NamedTuple):
    """A point, and the key of the sigma to search at it."""

    point: Point
    key: str


def _default_key(point: Point) -> str:
    """Return the sigma that is swept, or else the one that is set, or else the usual one."""
    searchable = point.architecture.sigmas
    swept = [key for key in searchable if key in point.swept]
    given = [key for key in searchable if point.values.get(key) and key != _SCALE_KEY]
    # A cell model replaces the other sigmas, and leaves only the scale, which is listed last.
    usual = searchable[-1] if point.settings.cell.model else searchable[0]
    candidates = swept or given or [usual]
    if len(candidates) > 1:
        raise CampaignError(
            f"case {point.case!r} has {' and '.join(candidates)}; say with --key which to search"
        )
    return candidates[0]


def sigmas_to_search(sweep: Sweep, chosen_key: str | None) -> list[SearchedSigma]:
    """Return one search for each set of points that differ only in the sigma to be searched.

    It is made at the point with the largest sigma, whose models cover the widest range.
    """
    searches: dict[str, SearchedSigma] = {}
    for point in sweep.points:
        searchable = point.architecture.sigmas
        if not searchable or (chosen_key and chosen_key not in searchable):
            continue
        key = chosen_key or _default_key(point)
        if point.settings.cell.model and key.startswith(("cell.", "sac.")) and key != _SCALE_KEY:
            raise CampaignError(f"cell.model replaces {key}; search {_SCALE_KEY}")
        line = point.line_along(key)
        if line not in searches or float(point.settings[key]) > float(searches[line].point.settings[key]):
            searches[line] = SearchedSigma(point, key)
    if not searches:
        raise CampaignError(f"{sweep.campaign.origin}: no point has {chosen_key or 'a sigma'} to search")
    return list(searches.values())


def _search(
    case: str,
    values: dict[str, Value],
    files: Mapping[str, UserFile],
    models: Models,
    key: str,
    targets: list[float],
) -> list[bytes]:
    """Run in a worker, and return for each target a JSON list with an entry for each retry limit."""
    sigma_per_unit = _SIGMA_AT_UNIT_SCALE if key == _SCALE_KEY else 1

    def experiment_at(sigma: float) -> PointExperiment:
        architecture = build_architecture(values | {key: sigma / sigma_per_unit}, files)
        # Another sigma may call for a bench of another range, but the point's own models stand in.
        return architecture.with_models(dict(zip(architecture.jobs, models.values(), strict=True)))

    search = SigmaSearch(case, experiment_at)
    results = []
    for target in targets:
        entries = []
        for retries, (sigma, limited_by, tail) in enumerate(search.limits(target)):
            value = None if sigma is None else sigma / sigma_per_unit
            if value is not None and limited_by == "the target":
                value = significant(value, 4)
            entries.append(
                {
                    "value": value,
                    "limited_by": limited_by,
                    "depth": tail.depths[retries],
                    "doubts": tail.doubts[retries],
                }
            )
        results.append(json.dumps(entries).encode())
    return results


def _task(search: SearchedSigma, target: float, models: Models, files: Mapping[str, UserFile]) -> Task:
    point, key = search
    values = {name: value for name, value in sorted(point.values.items()) if name not in UNSWEPT_KEYS}
    for name, value in values.items():
        if name in FILE_KEYS and value in files:
            # A file counts by its content, which may have changed under the same name.
            values[name] = files[str(value)].digest
    cache_key = digest(values, list(models.values()), key, target)
    return Task(partial(_search, point.case, point.values, files, models, key), {cache_key: target})


def tolerance_table(
    sweep: Sweep,
    searches: Sequence[SearchedSigma],
    target: float,
    characterization: Characterization,
    evidence: Evidence,
    workers: Workers,
) -> tuple[pd.DataFrame, list[str]]:
    """Return tolerance.csv for a target failure rate, and the warnings about it."""
    files = sweep.campaign.files
    tasks = [_task(search, target, characterization.models_of(search.point), files) for search in searches]
    results = workers.complete("tolerances", tasks)

    rows = []
    doubts: list[tuple[Point, str]] = []
    for (point, key), task in zip(searches, tasks, strict=True):
        (cache_key,) = task.arguments
        limits = json.loads(results[cache_key])
        reasons = dict.fromkeys(reason for limit in limits for reason in limit["doubts"])
        doubts += [(point, reason) for reason in reasons]
        for retries, limit in enumerate(limits):
            at_limit = point
            if point.architecture.evidence_follows_sigmas:
                at_limit = point.changed({key: limit["value"] or 0.0}, files)
            rows.append(
                {
                    **sweep.label(point),
                    "retries": retries,
                    "log2_target": round(math.log2(target), 4),
                    "key": key,
                    "largest_sigma": limit["value"],
                    "limited_by": limit["limited_by"],
                    **evidence.columns(at_limit, limit["depth"]),
                    "approximate": "; ".join(limit["doubts"]),
                }
            )
    return pd.DataFrame(rows).astype({"largest_sigma": float}), doubt_warnings("largest sigma", doubts)
