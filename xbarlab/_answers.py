"""What a report leads with: for each design, how much variation it tolerates and which part limits it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from xbarlab._keys import is_fraction
from xbarlab._labels import budget_text, computed_text, part_text, value_text
from xbarlab._plots import cases_of, natural_x, series_of
from xbarlab._result import Result

_USUAL_TARGET = 1e-6


class Answer(NamedTuple):
    design: str
    verdicts: list[str]
    """With no retry, and with all."""
    basis: str
    point_id: str
    """Where it starts to fail."""
    limit: str


def _is_sigma(key: str) -> bool:
    return key == "cell.sigma_scale" or (key.endswith("sigma") and is_fraction(key))


def _rate(row: "pd.Series[float]") -> str:
    if not math.isnan(row["log2_failure_rate"]):
        return computed_text(row["log2_failure_rate"])
    return f"{row['failure_rate']:.3g}" if row["failures"] else f"below {row['ci_high']:.2g}"


def _searched(rows: pd.DataFrame) -> tuple[list[str], str]:
    verdicts = []
    for row in rows.iloc[sorted({0, len(rows) - 1})].to_dict("records"):
        sigma, over = row["largest_sigma"], "over " * (row["limited_by"] != "the target")
        size = (
            "fails too often even at 0"
            if math.isnan(sigma)
            else f"up to {over}{value_text(row['key'], float(f'{sigma:.3g}'))}"
        )
        verdicts.append(f"{row['key']} {size} with {budget_text(row['retries'])}")
    return (
        verdicts,
        f"The largest whose computed failure rate is at most {computed_text(row['log2_target'])}.",
    )


def _swept(rows: pd.DataFrame, x: str, log2_target: float) -> tuple[list[str], str]:
    verdicts, computed = [], rows["log2_failure_rate"].notna().all()
    for retries in sorted({0, int(rows["retries"].max())}):
        own = rows[rows["retries"] == retries].sort_values(x)
        passed = int(
            np.cumprod(own["log2_failure_rate"] <= log2_target if computed else own["failures"] == 0).sum()
        )
        row, words = own.iloc[max(passed - 1, 0)], "up to" if passed else "fails too often even at"
        ending = ", the largest that was tried" * (passed == len(own))
        verdicts.append(
            f"{x} {words} {value_text(x, row[x])} with {budget_text(retries)}{ending} (rate {_rate(row)})"
        )
    if computed:
        return (
            verdicts,
            f"The largest swept value whose computed rate is at most {computed_text(log2_target)}.",
        )
    return (
        verdicts,
        "The largest swept value at which no trial failed. For rarer failures, use xbarlab tails.",
    )


def _unswept(rows: pd.DataFrame, x: str) -> tuple[list[str], str]:
    last, key = rows[rows["retries"] == rows["retries"].max()], "log2_failure_rate"
    last = last.sort_values(key if last[key].notna().all() else "failure_rate", kind="stable")
    verdicts = [
        f"failure rate {_rate(row)} with {budget_text(int(row['retries']))}"
        + f", at {x} = {value_text(x, row[x])}" * (len(last) > 1)
        for _, row in last.iloc[sorted({0, len(last) - 1})].iterrows()
    ]
    return verdicts, "No sigma was swept, so this is its failure rate" + " at best and at worst" * (
        len(last) > 1
    ) + "."


def _first_to_fail(rows: pd.DataFrame, x: str) -> str:
    own = rows[rows["retries"] == 0].sort_values(x) if _is_sigma(x) else rows
    failing = own[
        (own["failures"] > 0)
        | (own["failures"].isna() & (own["log2_failure_rate"] > math.log2(_USUAL_TARGET)))
    ]
    return str(failing["point_id"].iloc[0] if len(failing) else own["point_id"].iloc[-1])


def _limit(result: Result, rows: pd.DataFrame, x: str, edge: str) -> str:
    tables = (
        own[own["point_id"].isin(rows["point_id"])] for own in (result.limits, result.budget) if not own.empty
    )
    if (table := next((own for own in tables if not own.empty), None)) is None:
        return ""
    parts = table[
        table["point_id"] == (edge if edge in set(table["point_id"]) else table["point_id"].iloc[0])
    ]
    shares = parts[parts["variance_share"] >= 0.005].sort_values("variance_share", ascending=False)
    if shares.empty:
        return "It has no analog error."
    first, *rest = (
        f"{part_text(row['part'])} ({row['variance_share']:.0%})" for row in shares.to_dict("records")
    )
    place = f" at {value_text(x, parts[x].iloc[0])}" if _is_sigma(x) else ""
    return (
        f"The error's variance{place} comes most from {first}"
        + f", then {', '.join(rest)}" * bool(rest)
        + "."
    )


def find_answers(result: Result, max_failure: float | None = None) -> Iterator[Answer]:
    """A target that was searched for holds unless another is given."""
    if result.curves.empty and result.tails.empty:
        return
    log2_target = math.log2(max_failure or _USUAL_TARGET)
    for case in cases_of(result):
        for series in series_of(result, case, x := natural_x(result, case)):
            rows, found = series.rows, result.tolerance
            if not found.empty:
                wanted = np.isclose(found["log2_target"], log2_target, atol=1e-3) | (max_failure is None)
                found = found[found["point_id"].isin(rows["point_id"]) & wanted]
            if not found.empty and found["point_id"].nunique() == 1:
                verdicts, basis = _searched(found)
            else:
                verdicts, basis = _swept(rows, x, log2_target) if _is_sigma(x) else _unswept(rows, x)
                found = rows
            if found["extrapolated"].eq(True).any():
                basis += " Computed rates rest on the tail law, beyond what ngspice has checked."
            yield Answer(
                series.label, verdicts, basis, edge := _first_to_fail(rows, x), _limit(result, rows, x, edge)
            )
