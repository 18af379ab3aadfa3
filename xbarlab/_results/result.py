"""Reads a results folder back, as a manifest and a table for each of its CSV files."""

import html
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
"""This version of a folder's format is the one that is written, and the only one that is read."""
_NOTEBOOK_ROWS = 20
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
    "ranges": ("block", "quantity", "least", "typical", "greatest", "unit"),
    "specs": ("spec", "corner", "value", "unit", "min", "max", "passed", "note"),
    "validation": ("block", "model", "passed"),
    "tails": ("retries", "log2_failure_rate", "method", "extrapolated"),
    "causes": ("retries", "kind", "cause", "share"),
    "tolerance": ("retries", "key", "largest_sigma"),
    "budget": ("part", "error_rms", "failure_rate_without"),
    "limits": ("part", "error_rms", "variance_share"),
    "spread": ("retries", "of", "share_meeting"),
    "costs": ("latency_s", "energy_j", "area_mm2", "log2_failure_rate"),
    "pareto": ("latency_s", "energy_j", "area_mm2", "log2_failure_rate", "best"),
    "candidates": ("log2_computed_rate", "log2_failure_rate", "verdict"),
    "confirmation": ("retries", "failure_rate", "computed_rate", "confirmed"),
    "sizes": ("key", "value", "unit", "start", "at_bound"),
    "allocation": ("block", "quantity", "allowed", "unit", "variance_share"),
    "certificate": ("failure_rate", "confirmed", "log2_target"),
}
"""These are the tables that a folder can hold, each with the columns that its readers rely on."""


class _ListedPoint(BaseModel):
    """The part of a point's entry in the manifest that readers of a result rely on."""

    point_id: str
    case: str
    swept: dict[str, Any]
    ideal_parts: str


class _Manifest(BaseModel):
    """The part of a manifest that readers of a result rely on."""

    campaign: str
    versions: dict[str, Any]
    keys: list[str]
    warnings: list[str]
    points: list[_ListedPoint]


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The tables of a results folder, each named after its CSV file. One that no command has made is empty.

    Attributes:
        folder: Where the results are.
        manifest: The campaign's name, the versions that ran it, its points and its warnings.
        curves: The sampled failure rate of each point at each retry limit.
        retries: How many trials ended after each number of attempts.
        summary: The retries that each point needs for no failures among its trials.
        fit: The error of each fitted model, on samples that it was not fitted to.
        datasheet: The figures of merit of each block.
        ranges: The least, typical and greatest value of each of those over the corners.
        specs: The value of each spec at each corner, and whether it passed.
        validation: How the models compare with ngspice's runs of the chained circuit.
        tails: The computed failure rates, which reach far below those that can be sampled.
        causes: What importance sampling found behind those rates.
        tolerance: The largest sigma that meets a target failure rate.
        budget: The error that each part causes, and the failure rate without that part.
        limits: Each part's share of the error variance, where a design starts to fail.
        spread: How the failure rate varies between chips or keys.
        costs: The latency, energy and area of each point.
        pareto: The designs of a search that no other beats on every cost and on failure rate.
        candidates: The designs that a search checked, cheapest first, each with its verdict.
        confirmation: The estimated rates of a search's best design, beside its computed ones.
        sizes: The value that ``size`` found for each key, with its bounds.
        allocation: The errors that each block of that design may have, and what they cost.
        certificate: That design's estimated rate after all retries, and whether it meets its target.
    """

    folder: Path
    manifest: dict[str, Any] = field(repr=False)
    curves: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    retries: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    summary: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    fit: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    datasheet: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    ranges: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    specs: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    validation: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    tails: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    causes: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    tolerance: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    budget: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    limits: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    spread: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    costs: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    pareto: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    candidates: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    confirmation: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    sizes: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    allocation: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    certificate: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)

    def _repr_html_(self) -> str:
        """Return what a notebook shows: its warnings, and each of its tables under a folded heading."""
        parts = [f"<p>The results in <code>{html.escape(str(self.folder))}</code></p>"]
        parts += [f"<p>Warning: {html.escape(text)}</p>" for text in self.manifest["warnings"]]
        for name in TABLES:
            table: pd.DataFrame = getattr(self, name)
            if not table.empty:
                rows = table.drop(columns=["campaign", "point_id"]).to_html(max_rows=_NOTEBOOK_ROWS)
                parts.append(f"<details><summary>{name}, {len(table):,} rows</summary>{rows}</details>")
        return "".join(parts)


def read_table(path: Path) -> pd.DataFrame:
    """Return one of a folder's tables, or raise CampaignError if it is damaged or lacks a column."""
    advice = "delete it and run its command again"
    try:
        table = from_csv(path.read_bytes())
        required_columns = ("point_id", *TABLES[path.stem])
        missing_columns = [column for column in required_columns if column not in table]
    except KeyError as error:  # It lacks one of the columns that name a point.
        missing_columns = [error.args[0]]
    except ValueError as error:
        raise CampaignError(f"{path} is damaged ({str(error).strip()}); {advice}") from None
    if missing_columns:
        raise CampaignError(f"{path} has no column {missing_columns[0]}; {advice}")
    return table


def _table_paths(folder: Path) -> list[Path]:
    """Return the paths of a folder's tables, without any file of the user's that has a table's name."""
    paths = [folder / f"{name}.csv" for name in TABLES]
    if not (folder / RECORD).exists():
        # Without a record, a damaged table cannot be told from a user's file, and must not pass as absent.
        return [path for path in paths if path.is_file()]
    our_files = Contents(folder).files
    return [path for path in paths if path.name in our_files]


def _read_manifest(folder: Path, folder_as_given: str | os.PathLike[str]) -> dict[str, Any]:
    """Return a folder's manifest, or raise CampaignError if it is missing, damaged or of another version."""
    path = folder / MANIFEST
    damaged_message = f"{path} is damaged; run the folder again to restore it"
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"]
    except OSError:
        raise CampaignError(
            f"{folder_as_given} has no {MANIFEST}, so it is not the folder of a finished run"
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CampaignError(damaged_message) from None
    if version != FORMAT_VERSION:
        raise CampaignError(
            f"{folder_as_given} has format_version {version!r}, and this xbarlab reads {FORMAT_VERSION}"
        )
    try:
        _Manifest.model_validate(manifest)
    except ValidationError:
        raise CampaignError(damaged_message) from None
    return manifest


def load(folder: str | os.PathLike[str]) -> Result:
    """Open a folder that a command wrote, and return its manifest and its tables.

    Raises:
        CampaignError: The folder holds no finished run, has another format version, or has a damaged file.
    """
    folder_path = Path(folder).expanduser()
    manifest = _read_manifest(folder_path, folder_as_given=folder)
    tables = {path.stem: read_table(path) for path in _table_paths(folder_path)}
    return Result(folder=folder_path, manifest=manifest, **tables)
