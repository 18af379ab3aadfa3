"""What a report leads with: for each design, how much variation it tolerates and which part limits it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from xbarlab._campaign.keys import is_fraction
from xbarlab._results.result import Result
from xbarlab._views.figures.curves import cases_of, natural_x, series_of
from xbarlab._views.labels import (
    architectures,
    computed_text,
    part_text,
    printable,
    retry_limit_text,
    shown_retry_limits,
    value_text,
)

_USUAL_TARGET = 1e-6
_HINT = "xbarlab tails --max-failure finds the sigma for any rate."


class Answer(NamedTuple):
    design: str
    verdicts: list[str]
    """With no retry, and with all."""
    basis: str
    point_id: str
    """Of its line, near where that starts to fail."""
    found: dict[str, float]
    """The sigma that a search put that at."""
    limit: str


def _is_sigma(key: str) -> bool:
    return key == "cell.sigma_scale" or (key.endswith("sigma") and is_fraction(key))


def _rate(row: "pd.Series[float]") -> str:
    if not math.isnan(row["log2_failure_rate"]):
        return computed_text(row["log2_failure_rate"])
    return f"{row['failure_rate']:.3g}" if row["failures"] else f"below {row['ci_high']:.2g}"


def _searched(rows: pd.DataFrame) -> tuple[list[str], str]:
    verdicts = []
    for row in rows[rows["retries"].isin(shown_retry_limits(len(rows) - 1))].to_dict("records"):
        sigma, over = row["largest_sigma"], "over " * (row["limited_by"] != "the target")
        size = (
            "none, since it fails too often even at 0"
            if math.isnan(sigma)
            else f"up to {over}{value_text(row['key'], float(f'{sigma:.3g}'))}"
        )
        verdicts.append(f"{row['key']} with {retry_limit_text(row['retries'])}: {size}")
    return (
        verdicts,
        f"The largest sigma whose computed failure rate is at most {computed_text(row['log2_target'])}.",
    )


def _verdict(rows: pd.DataFrame, x: str, passed: int) -> str:
    """Of rows by rising sigma, of which the first so many pass."""
    places = [
        f"at {value_text(x, row[x])} the rate is {_rate(row)}"
        for _, row in rows.iloc[max(passed - 1, 0) : passed + 1].iterrows()
    ]
    reach = f"up to {value_text(x, rows[x].iloc[passed - 1])}" if passed else "none of those tried"
    reach += " or more" * (passed == len(rows))
    return f"{x} with {retry_limit_text(int(rows['retries'].iloc[0]))}: {reach} ({'; '.join(places)})"


def _swept(rows: pd.DataFrame, x: str, log2_target: float) -> tuple[list[str], str]:
    verdicts, computed = [], rows["log2_failure_rate"].notna().all()
    for retries in sorted({0, int(rows["retries"].max())}):
        own = rows[rows["retries"] == retries].sort_values(x)
        passes = own["log2_failure_rate"] <= log2_target if computed else own["failures"] == 0
        verdicts.append(_verdict(own, x, int(np.cumprod(passes).sum())))
    if computed:
        return (
            verdicts,
            f"A swept value passes if its computed rate is at most {computed_text(log2_target)}. " + _HINT,
        )
    return (
        verdicts,
        "A swept value passes if none of its trials failed. " + _HINT,
    )


def _unswept(rows: pd.DataFrame, x: str) -> tuple[list[str], str]:
    last, key = rows[rows["retries"] == rows["retries"].max()], "log2_failure_rate"
    last = last.sort_values(key if last[key].notna().all() else "failure_rate", kind="stable")
    verdicts = [
        f"failure rate {_rate(row)} with {retry_limit_text(int(row['retries']))}"
        + f", at {x} = {value_text(x, row[x])}" * (len(last) > 1)
        for _, row in last.iloc[sorted({0, len(last) - 1})].iterrows()
    ]
    return verdicts, "No sigma of it was swept, so this is its failure rate" + " at best and at worst" * (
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
    place = f" at {value_text(x, parts[x].iloc[0])}" if _is_sigma(x) and x in parts else ""
    return (
        f"The error's variance{place} comes most from {first}"
        + f", then {', '.join(rest)}" * bool(rest)
        + "."
    )


def _answer(
    result: Result, design: str, rows: pd.DataFrame, x: str, said: tuple[list[str], str], beyond: bool
) -> Answer:
    basis = said[1] + " Some computed rates rest on the tail law, beyond what ngspice has checked." * beyond
    return Answer(design, said[0], basis, edge := _first_to_fail(rows, x), {}, _limit(result, rows, x, edge))


def _searched_answers(result: Result, case: pd.DataFrame, found: pd.DataFrame) -> Iterator[Answer]:
    """One for each line that was searched, which is all points that differ only in that sigma."""
    points = {point["point_id"]: point["swept"] for point in result.manifest["points"]}
    for point_id, own in found.groupby("point_id", sort=False):
        key = own["key"].iloc[0]
        others = {name: value for name, value in points[point_id].items() if name != key}
        rows = case[
            case["point_id"].isin([name for name, swept in points.items() if others.items() <= swept.items()])
        ]
        name = [
            printable(own["case"].iloc[0]),
            *(f"{k} = {value_text(k, value)}" for k, value in others.items()),
        ]
        x = key if key in points[point_id] else "case"
        answer = _answer(result, ", ".join(name), rows, x, _searched(own), bool(own["extrapolated"].any()))
        yield answer._replace(
            point_id=str(point_id), found={key: float(own["largest_sigma"].fillna(0).iloc[0])}
        )


def _acts(x: str, architecture: str) -> bool:
    return _is_sigma(x) and architecture == ("logic-pim" if x.startswith("gate.") else "crossbar")


def find_answers(result: Result, max_failure: float | None = None) -> Iterator[Answer]:
    """A target that was searched for holds unless another is given."""
    if result.curves.empty and result.tails.empty:
        return
    searched = result.tolerance if len(result.tolerance) else pd.DataFrame(columns=["case", "log2_target"])
    log2_target = (
        math.log2(max_failure)
        if max_failure
        else next(iter(searched["log2_target"]), math.log2(_USUAL_TARGET))
    )
    searched = searched[(searched["log2_target"] - log2_target).abs() < 1e-3] if max_failure else searched
    kinds = architectures(result.manifest)
    for case in cases_of(result):
        if len(found := searched[searched["case"] == case["case"].iloc[0]]):
            yield from _searched_answers(result, case, found)
            continue
        for _, design, rows in series_of(result, case, x := natural_x(result, case)):
            acts = _acts(x, kinds[rows["point_id"].iloc[0]])
            said = _swept(rows, x, log2_target) if acts else _unswept(rows, x)
            yield _answer(result, design, rows, x, said, bool(rows["extrapolated"].eq(True).any()))
