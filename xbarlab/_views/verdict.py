"""Words the outcome of ``check``: each spec's worst value with its corner, and the verdict on them all."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xbarlab._results.result import Result
from xbarlab._views.labels import computed_rate_text, figure_text, has_several_cases, printable, setting_text

HEADERS = ("spec", "limit", "worst", "at", "verdict")


class SpecLine(NamedTuple):
    """One spec at the point where it is worst, as the texts under ``HEADERS``."""

    spec: str
    limit: str
    worst: str
    place: str
    verdict: str
    note: str


def _value_text(value: float, row: dict[Any, Any]) -> str:
    if math.isnan(value):
        return "none"
    if row["spec"].lower().startswith("failure"):
        return computed_rate_text(math.log2(value) if value else -math.inf)
    return figure_text(value, row["unit"] if isinstance(row["unit"], str) else "")


def _limit_text(row: dict[Any, Any]) -> str:
    if math.isnan(row["min"]):
        return f"at most {_value_text(row['max'], row)}"
    if math.isnan(row["max"]):
        return f"at least {_value_text(row['min'], row)}"
    return f"{_value_text(row['min'], row)} to {_value_text(row['max'], row)}"


def _place_text(result: Result, row: dict[Any, Any]) -> str:
    parts = [printable(str(row["corner"]))]
    if has_several_cases(result.manifest):
        parts.append(printable(row["case"]))
    keys = [key for key in result.manifest["keys"] if key != "corner" and result.specs[key].nunique() > 1]
    return ", ".join([*parts, *(setting_text(key, row[key]) for key in keys)])


def _worst_row(rows: pd.DataFrame) -> dict[Any, Any]:
    """Return the row that is furthest outside its limits, or nearest to them. One with no value is worst."""
    # A rate's distance from its limit would be lost in rounding, so with one limit the value alone decides.
    if rows["min"].isna().all():
        badness = rows["value"]
    elif rows["max"].isna().all():
        badness = -rows["value"]
    else:
        badness = pd.concat([rows["min"] - rows["value"], rows["value"] - rows["max"]], axis=1).max(axis=1)
    order = np.lexsort([badness.fillna(np.inf), ~rows["passed"]])
    return rows.to_dict("records")[order[-1]]


def spec_lines(result: Result) -> list[SpecLine]:
    """Return a line for each spec of a result."""
    lines = []
    for name, rows in result.specs.groupby("spec", sort=False):
        row = _worst_row(rows)
        verdict = "passed" if row["passed"] else "NOT MEASURED" if math.isnan(row["value"]) else "FAILED"
        note = row["note"] if isinstance(row["note"], str) else ""
        worst = _value_text(row["value"], row)
        lines.append(
            SpecLine(printable(str(name)), _limit_text(row), worst, _place_text(result, row), verdict, note)
        )
    return lines


def verdict_text(result: Result) -> str:
    """Return one sentence on all of a result's specs."""
    passed = result.specs.groupby("spec", sort=False)["passed"].all()
    corners = result.specs["corner"].unique()
    only_corner = f'the corner "{printable(str(corners[0]))}", which is the only one that was checked'
    if passed.all():
        where = only_corner if len(corners) == 1 else f"all {len(corners)} corners"
        return f"Passed: every spec holds at {where}."

    failed_rows = result.specs[~result.specs["passed"]]
    corner_counts = failed_rows.groupby("spec", sort=False)["corner"].nunique()
    clauses = []
    for corner_count, specs in corner_counts.groupby(corner_counts, sort=False):
        names = ", ".join(printable(str(name)) for name in specs.index)
        verb = "does" if len(specs) == 1 else "do"
        where = only_corner if len(corners) == 1 else f"{corner_count} of {len(corners)} corners"
        clauses.append(f"{names} {verb} not hold at {where}")
    return f"Failed: {'; '.join(clauses)}."
