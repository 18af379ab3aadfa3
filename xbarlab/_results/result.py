"""A results folder, read back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from xbarlab._base.errors import CampaignError
from xbarlab._results.contents import RECORD, Contents
from xbarlab._results.csv_files import from_csv
from xbarlab._results.registry import MANIFEST

FORMAT_VERSION = 1
TABLES = {
    "curves": (
        "retries",
        "trials",
        "failures",
        "undetected",
        "failure_rate",
        "ci_low",
        "ci_high",
        "mean_attempts",
    ),
    "retries": ("attempts", "trials"),
    "summary": ("retries_needed", "ideal_parts"),
    "fit": ("block", "quantity", "rms_error"),
    "datasheet": ("block", "quantity", "value", "unit"),
    "validation": ("block", "model", "passed"),
    "tails": ("retries", "log2_failure_rate", "method", "extrapolated"),
    "tolerance": ("retries", "key", "largest_sigma"),
    "budget": ("part", "error_rms", "failure_rate_without"),
    "limits": ("part", "error_rms", "variance_share"),
    "spread": ("retries", "of", "share_meeting"),
    "costs": ("latency_s", "energy_j", "area_mm2", "log2_failure_rate"),
    "pareto": ("latency_s", "energy_j", "area_mm2", "log2_failure_rate", "best"),
    "confirmation": ("retries", "failure_rate", "computed_rate", "confirmed"),
}


class _ListedPoint(BaseModel):
    point_id: str
    case: str
    swept: dict[str, Any]
    ideal_parts: str


class _Manifest(BaseModel):
    """What readers of a result rely on."""

    campaign: str
    versions: dict[str, Any]
    keys: list[str]
    warnings: list[str]
    points: list[_ListedPoint]


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The tables of a results folder. One that no command has made is empty."""

    folder: Path
    manifest: dict[str, Any] = field(repr=False)
    curves: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    retries: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    summary: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    fit: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    datasheet: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    validation: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    tails: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    tolerance: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    budget: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    limits: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    spread: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    costs: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    pareto: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    confirmation: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)


def read_table(path: Path) -> pd.DataFrame:
    try:
        table = from_csv(path.read_bytes())
        missing = [column for column in ("point_id", *TABLES[path.stem]) if column not in table]
    except KeyError as error:
        missing = [error.args[0]]
    except ValueError as error:
        raise CampaignError(
            f"{path} is damaged ({str(error).strip()}); delete it and run its command again"
        ) from None
    if missing:
        raise CampaignError(f"{path} has no column {missing[0]}; delete it and run its command again")
    return table


def _table_paths(folder: Path) -> list[Path]:
    """Return the paths of a folder's tables, without any file of the user's that has a table's name."""
    paths = [folder / f"{name}.csv" for name in TABLES]
    if not (folder / RECORD).exists():
        # Without a record, a damaged table cannot be told from a user's file, and must not pass as absent.
        return [path for path in paths if path.is_file()]
    written = Contents(folder).files
    return [path for path in paths if path.name in written]


def load(folder: str | os.PathLike[str]) -> Result:
    """Open a folder that a command wrote."""
    path = Path(folder).expanduser()
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        version = manifest["format_version"]
    except OSError:
        raise CampaignError(
            f"{folder} has no {MANIFEST}, so it is not the folder of a finished run"
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CampaignError(f"{path / MANIFEST} is damaged; run the folder again to restore it") from None
    if version != FORMAT_VERSION:
        raise CampaignError(
            f"{folder} has format_version {version!r}, and this xbarlab reads {FORMAT_VERSION}"
        )
    try:
        _Manifest.model_validate(manifest)
    except ValidationError:
        raise CampaignError(f"{path / MANIFEST} is damaged; run the folder again to restore it") from None
    tables = {table.stem: read_table(table) for table in _table_paths(path)}
    return Result(folder=path, manifest=manifest, **tables)
