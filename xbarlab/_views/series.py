"""Splits a result's failure rates into series, each of which is one design along one swept key.

A plot draws a series as a set of lines, and the report gives it one answer.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import FOLLOWS, is_fraction
from xbarlab._results.result import Result
from xbarlab._views.labels import has_several_cases, printable, setting_text

_SAMPLED_COLUMNS = ["trials", "failures", "failure_rate", "ci_low", "ci_high", "mean_attempts"]
_COMPUTED_COLUMNS = ["log2_failure_rate", "extrapolated", "log2_ci_low", "log2_ci_high", "approximate"]


class Series(NamedTuple):
    """One design along one axis. It has a row for each value on the axis and each retry limit."""

    case: str
    label: str
    rows: pd.DataFrame


def _join_rates(result: Result) -> pd.DataFrame:
    """Return curves.csv with the computed rates of tails.csv, or the one of them that the result has."""
    if result.tails.empty:
        return result.curves
    if result.curves.empty:
        return result.tails
    rates = result.curves.merge(result.tails.filter(["point_id", "retries", *_COMPUTED_COLUMNS]), how="left")
    only_computed = result.tails[~result.tails["point_id"].isin(rates["point_id"])]
    if only_computed.empty:
        return rates
    return pd.concat([rates, only_computed], ignore_index=True)


def rates_by_case(result: Result) -> dict[str, pd.DataFrame]:
    """Return each case's sampled and computed rates side by side. What the folder lacks of either is NaN."""
    rates = _join_rates(result)
    if rates.empty:
        raise CampaignError(f"{result.folder} has no curves; `xbarlab run` or `xbarlab tails` makes them")
    missing = [column for column in _SAMPLED_COLUMNS + _COMPUTED_COLUMNS if column not in rates]
    rates = rates.assign(**dict.fromkeys(missing, np.nan))
    return {str(case): rows for case, rows in rates.groupby("case", sort=False)}


def swept_keys(result: Result, case_rows: pd.DataFrame) -> list[str]:
    """Return the keys that one case's rows sweep. A key that only follows another is no axis."""
    case = case_rows["case"].iloc[0]
    axes = set()
    for point in result.manifest["points"]:
        if point["case"] == case:
            axes.update(point["swept"])
    return [key for key in result.manifest["keys"] if key in axes and case_rows[key].nunique() > 1]


def default_x_key(result: Result, case_rows: pd.DataFrame) -> str:
    """Return the key to plot a case against, or ``"case"`` if it sweeps none.

    That is a sigma if one is swept, and of several keys the one with the most values.
    """

    def preference(key: str) -> tuple[bool, bool, bool, int]:
        values = case_rows[key]
        return is_fraction(key), is_any_real_numeric_dtype(values), key not in FOLLOWS, values.nunique()

    return max(swept_keys(result, case_rows), key=preference, default="case")


def _unsimulated_parts(result: Result) -> dict[str, str]:
    """Return, by ``point_id``, the parts that are ideal or whose samples were imported."""
    parts = {}
    for point in result.manifest["points"]:
        texts = (point["ideal_parts"], point.get("imported_parts"))
        parts[point["point_id"]] = ", ".join(text for text in texts if text)
    return parts


def _caveat(unsimulated_parts: set[str]) -> str:
    """Return the end of a series' label, from the different lists of such parts that its points have."""
    if len(unsimulated_parts) > 1:
        return " (partly ideal or imported)"
    (parts,) = unsimulated_parts
    return f" ({parts})" if parts else ""


def split_into_series(result: Result, case_rows: pd.DataFrame, x_key: str) -> Iterator[Series]:
    """Yield a series along ``x_key`` for each combination of the other keys that a case sweeps."""
    case = case_rows["case"].iloc[0]
    other_keys = [key for key in swept_keys(result, case_rows) if key != x_key]
    names_case = has_several_cases(result.manifest) or not other_keys
    unsimulated_parts = _unsimulated_parts(result)
    for _, rows in case_rows.groupby(["case", *other_keys], sort=False):
        name_parts = [setting_text(key, rows[key].iloc[0]) for key in other_keys]
        if names_case:
            name_parts.insert(0, printable(case))
        caveat = _caveat(set(rows["point_id"].map(unsimulated_parts)))
        yield Series(case, ", ".join(name_parts) + caveat, rows)
