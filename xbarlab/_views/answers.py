"""Writes what a report leads with: how much variation each design tolerates, and which part limits it.

An answer rests on the best evidence that the result has. That is a search for the largest sigma
(tolerance.csv), or else a sweep over a sigma, or else the failure rates alone.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from xbarlab._campaign.keys import is_fraction
from xbarlab._results.result import Result
from xbarlab._views.labels import (
    are_unknown,
    computed_rate_text,
    has_interval,
    interval_text,
    is_approximate,
    largest_sigma_text,
    part_text,
    point_architectures,
    printable,
    retry_limit_text,
    setting_text,
    shown_retry_limits,
    swept_values,
    value_text,
)
from xbarlab._views.series import default_x_key, rates_by_case, split_into_series

_DEFAULT_LOG2_TARGET = math.log2(1e-6)
"""Computed rates are held to this unless the user has named a target."""
_LOG2_TARGET_TOLERANCE = 1e-3
"""Two targets this close are the same, since tolerance.csv holds a rounded logarithm."""
_LEAST_NAMED_SHARE = 0.005
"""A smaller share of the error's variance would print as 0%."""
_LEAST_NAMED_CAUSE = 0.03
_SEARCH_HINT = "xbarlab tails --max-failure finds the sigma for any rate."


class Answer(NamedTuple):
    """What the report says of one design."""

    design: str
    """The design's name."""
    verdicts: list[str]
    """How much variation it tolerates, from no retry to all of them, or else how often it fails."""
    basis: str
    """What the verdicts rest on."""
    point_id: str
    """The point of its series near where it starts to fail."""
    found: dict[str, float]
    """The sigma, by its key, at which a search found that it starts to fail. It is empty with no search."""
    limit: str
    """Which parts most of its error comes from, if the result says."""


class _Verdicts(NamedTuple):
    """An answer's ``verdicts`` with their ``basis``."""

    lines: list[str]
    basis: str


def _is_sigma(key: str) -> bool:
    return key == "cell.sigma_scale" or (key.endswith("sigma") and is_fraction(key))


def _is_sigma_of(key: str, architecture: str) -> bool:
    """Return whether a key is a sigma that acts on an architecture."""
    acts_on = "logic-pim" if key.startswith("gate.") else "crossbar"
    return _is_sigma(key) and architecture == acts_on


def _rate_text(row: "pd.Series[float]") -> str:
    """Return a row's computed rate, or else its sampled one, or else an upper bound."""
    if not math.isnan(row["log2_failure_rate"]):
        text = computed_rate_text(row["log2_failure_rate"]) + "?" * is_approximate(row.to_dict())
        return f"{text} [{interval_text(row.to_dict())}]" if has_interval(row.to_dict()) else text
    if has_interval(row.to_dict()):
        return "unknown?"
    if row["failures"]:
        return f"{row['failure_rate']:.3g}"
    return f"below {row['ci_high']:.2g}"


def _search_verdicts(tolerances: pd.DataFrame) -> _Verdicts:
    """Return the verdicts of one search, from its rows of tolerance.csv, one for each retry limit."""
    retry_limits = shown_retry_limits(len(tolerances) - 1)
    lines = []
    for row in tolerances[tolerances["retries"].isin(retry_limits)].to_dict("records"):
        if math.isnan(row["largest_sigma"]):
            reach = "none, since it fails too often even at 0"
        else:
            reach = f"up to {largest_sigma_text(row)}"
        if is_approximate(row):
            reach += "?"
        lines.append(f"{row['key']} with {retry_limit_text(row['retries'])}: {reach}")
    target = computed_rate_text(tolerances["log2_target"].iloc[0])
    return _Verdicts(lines, f"The largest sigma whose computed failure rate is at most {target}.")


def _sweep_verdict(rows: pd.DataFrame, x_key: str, passed_count: int) -> str:
    """Return the verdict on one retry limit's rows, by rising sigma, of which the first so many pass."""
    if passed_count == 0:
        reach = "not known" if are_unknown(rows).iloc[0] else "none of those tried"
    else:
        reach = f"up to {value_text(x_key, rows[x_key].iloc[passed_count - 1])}"
    if passed_count == len(rows):
        reach += " or more"

    # The evidence is the last row that passes and the first that fails.
    bracket = rows.iloc[max(passed_count - 1, 0) : passed_count + 1]
    evidence = "; ".join(
        f"at {value_text(x_key, row[x_key])} the rate is {_rate_text(row)}" for _, row in bracket.iterrows()
    )
    retry_limit = retry_limit_text(int(rows["retries"].iloc[0]))
    return f"{x_key} with {retry_limit}: {reach} ({evidence})"


def _sweep_verdicts(rows: pd.DataFrame, x_key: str, log2_target: float) -> _Verdicts:
    """Return how far along a swept sigma a design passes, with no retry and with all."""
    highest_rates = rows["log2_ci_high"].fillna(rows["log2_failure_rate"])
    if highest_rates.notna().all():
        rows = rows.assign(passes=highest_rates <= log2_target)
        condition = f"its computed rate is at most {computed_rate_text(log2_target)}"
    else:
        rows = rows.assign(passes=rows["failures"] == 0)
        condition = "none of its trials failed"

    lines = []
    for retry_limit in sorted({0, int(rows["retries"].max())}):
        by_sigma = rows[rows["retries"] == retry_limit].sort_values(x_key)
        passed_count = int(by_sigma["passes"].cumprod().sum())  # Counts up to the first that fails.
        lines.append(_sweep_verdict(by_sigma, x_key, passed_count))
    return _Verdicts(lines, f"A swept value passes if {condition}. {_SEARCH_HINT}")


def _rate_verdict(row: "pd.Series[float]") -> str:
    return f"failure rate {_rate_text(row)} with {retry_limit_text(int(row['retries']))}"


def _rate_verdicts(rows: pd.DataFrame, x_key: str) -> _Verdicts:
    """Return the best and worst failure rate, after all retries, of a design that sweeps no sigma."""
    after_retries = rows[rows["retries"] == rows["retries"].max()]
    basis = "No sigma of it was swept, so this is its failure rate"
    if len(after_retries) == 1:
        last_known = rows[~are_unknown(rows)].tail(1)
        shown = pd.concat([last_known, after_retries]).drop_duplicates("retries")
        return _Verdicts([_rate_verdict(row) for _, row in shown.iterrows()], f"{basis}.")

    is_computed = (after_retries["log2_failure_rate"].notna() | are_unknown(after_retries)).all()
    by_rate = after_retries.sort_values("log2_failure_rate" if is_computed else "failure_rate", kind="stable")
    best_and_worst = (by_rate.iloc[0], by_rate.iloc[-1])
    lines = [f"{_rate_verdict(row)}, at {setting_text(x_key, row[x_key])}" for row in best_and_worst]
    return _Verdicts(lines, f"{basis} at best and at worst.")


def _first_failing_point(rows: pd.DataFrame, x_key: str) -> str:
    """Return the ``point_id`` at which a series starts to fail, or its last if it never does."""
    if _is_sigma(x_key):
        rows = rows[rows["retries"] == 0].sort_values(x_key)
    fails_in_trials = rows["failures"] > 0
    fails_as_computed = rows["failures"].isna() & (rows["log2_failure_rate"] > _DEFAULT_LOG2_TARGET)
    failing = rows[fails_in_trials | fails_as_computed]
    if failing.empty:
        return str(rows["point_id"].iloc[-1])
    return str(failing["point_id"].iloc[0])


def _error_budget(result: Result, rows: pd.DataFrame, point_id: str) -> pd.DataFrame | None:
    """Return each part's error at this point of a series, or else at the first point that has a budget."""
    for table in (result.limits, result.budget):
        if table.empty:
            continue
        budgets = table[table["point_id"].isin(rows["point_id"])]
        if budgets.empty:
            continue
        if point_id not in set(budgets["point_id"]):
            point_id = budgets["point_id"].iloc[0]
        return budgets[budgets["point_id"] == point_id]
    return None


def _limit_text(budget: pd.DataFrame, x_key: str) -> str:
    """Return a sentence that ranks the parts in one point's error budget."""
    named = budget[budget["variance_share"] >= _LEAST_NAMED_SHARE]
    if named.empty:
        return "It has no analog error."
    ranked = named.sort_values("variance_share", ascending=False).to_dict("records")
    largest, *others = (f"{part_text(row['part'])} ({row['variance_share']:.0%})" for row in ranked)

    text = "The error's variance"
    if _is_sigma(x_key) and x_key in budget:
        text += f" at {value_text(x_key, budget[x_key].iloc[0])}"
    text += f" comes most from {largest}"
    if others:
        text += f", then {', '.join(others)}"
    return f"{text}."


def causes_text(result: Result, point_id: str) -> str:
    """Return what importance sampling found behind a point's failures, at its highest known retry limit."""
    causes = result.causes[result.causes["point_id"] == point_id]
    causes = causes[(causes["retries"] == causes["retries"].max()) & (causes["share"] >= _LEAST_NAMED_CAUSE)]
    texts = {
        kind: ", ".join(f"{row['cause']} ({row['share']:.0%})" for row in rows.to_dict("records"))
        for kind, rows in causes.groupby("kind")
    }
    retry_limit = int(causes["retries"].max())
    text = f"With {retry_limit_text(retry_limit)}, the errors that make it fail are from {texts['part']}."
    if retry_limit:
        text += f" Its attempts fail together through {texts['culprit']}."
    return text


def _answer(
    result: Result, design: str, rows: pd.DataFrame, x_key: str, verdicts: _Verdicts, judged: pd.DataFrame
) -> Answer:
    """Return the answer that gives a series' verdicts, from the rows ``judged``, with what limits it."""
    basis = verdicts.basis
    if judged["extrapolated"].eq(True).any():  # It is NaN where nothing was computed.
        basis += " Some computed rates rest on the tail law, beyond what ngspice has checked."
    judged_rows = judged.to_dict("records")
    if any(map(has_interval, judged_rows)):
        basis += " The rates are from importance sampling, with 95% intervals in brackets."
    reasons = dict.fromkeys(
        reason for row in filter(is_approximate, judged_rows) for reason in row["approximate"].split("; ")
    )
    if reasons:
        basis += f" A figure with a ? may be far off, because {'; '.join(reasons)}."
    point_id = _first_failing_point(rows, x_key)
    budget = _error_budget(result, rows, point_id)
    limit = "" if budget is None else _limit_text(budget, x_key)
    if point_id in set(result.causes.get("point_id", ())):
        limit += f" {causes_text(result, point_id)}"
    return Answer(design, verdicts.lines, basis, point_id, found={}, limit=limit)


def _search_answers(result: Result, case_rows: pd.DataFrame, searches: pd.DataFrame) -> Iterator[Answer]:
    """Yield an answer for each search of a case, which covers all points that differ only in its sigma."""
    swept = swept_values(result.manifest)
    for group, tolerances in searches.groupby("point_id", sort=False):
        point_id = str(group)
        sigma_key = tolerances["key"].iloc[0]
        fixed_values = {key: value for key, value in swept[point_id].items() if key != sigma_key}
        covered_ids = [
            other_id for other_id, values in swept.items() if fixed_values.items() <= values.items()
        ]
        name_parts = [printable(tolerances["case"].iloc[0])]
        name_parts += [setting_text(key, value) for key, value in fixed_values.items()]
        answer = _answer(
            result,
            design=", ".join(name_parts),
            rows=case_rows[case_rows["point_id"].isin(covered_ids)],
            x_key=sigma_key if sigma_key in swept[point_id] else "case",
            verdicts=_search_verdicts(tolerances),
            judged=tolerances,
        )
        sigma_with_no_retry = float(tolerances["largest_sigma"].fillna(0).iloc[0])
        yield answer._replace(point_id=point_id, found={sigma_key: sigma_with_no_retry})


def _series_answers(result: Result, case_rows: pd.DataFrame, log2_target: float) -> Iterator[Answer]:
    """Yield an answer for each series of a case that was not searched."""
    architectures = point_architectures(result.manifest)
    x_key = default_x_key(result, case_rows)
    for _, design, rows in split_into_series(result, case_rows, x_key):
        if _is_sigma_of(x_key, architectures[rows["point_id"].iloc[0]]):
            verdicts = _sweep_verdicts(rows, x_key, log2_target)
        else:
            verdicts = _rate_verdicts(rows, x_key)
        yield _answer(result, design, rows, x_key, verdicts, judged=rows)


def find_answers(result: Result, max_failure: float | None = None) -> Iterator[Answer]:
    """Yield an answer for each design whose failure rate was sampled or computed.

    Args:
        result: The tables to answer from.
        max_failure: The rate that computed tails are held to. By default it is the target that was searched
            for, or else 1e-6. A search for any other target is not used.
    """
    if result.curves.empty and result.tails.empty:
        return
    searches = result.tolerance
    if searches.empty:
        searches = pd.DataFrame(columns=["case", "log2_target"])

    if max_failure:
        log2_target = math.log2(max_failure)
        searches = searches[(searches["log2_target"] - log2_target).abs() < _LOG2_TARGET_TOLERANCE]
    elif searches.empty:
        log2_target = _DEFAULT_LOG2_TARGET
    else:
        log2_target = float(searches["log2_target"].iloc[0])

    for case, case_rows in rates_by_case(result).items():
        case_searches = searches[searches["case"] == case]
        if case_searches.empty:
            yield from _series_answers(result, case_rows, log2_target)
        else:
            yield from _search_answers(result, case_rows, case_searches)
