"""Writes what a report leads with: how much variation each design tolerates, and which part limits it.

An answer rests on the best evidence that the result has. That is a search for the largest sigma
(tolerance.csv), or else a sweep over a sigma, or else the failure rates alone.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from xbarlab._campaign.keys import is_fraction
from xbarlab._results.result import Result
from xbarlab._views.labels import (
    EXTRAPOLATED_NOTE,
    has_interval,
    is_approximate,
    part_text,
    point_architectures,
    printable,
    retry_limit_text,
    setting_text,
    sigma_name,
    swept_values,
    value_text,
)
from xbarlab._views.series import default_x_key, rates_by_case, split_into_series
from xbarlab._views.tolerances import Verdict, Verdicts, rate_verdicts, search_verdicts, sweep_verdicts

_DEFAULT_LOG2_TARGET = math.log2(1e-6)
"""Computed rates are held to this unless the user has named a target."""
_LOG2_TARGET_TOLERANCE = 1e-3
"""Two targets this close are the same, since tolerance.csv holds a rounded logarithm."""
_LEAST_NAMED_SHARE = 0.005
"""A smaller share of the error's variance would print as 0%."""
_LEAST_NAMED_CAUSE = 0.03


class Answer(NamedTuple):
    """What the report and the console say of one design."""

    design: str
    """The design's name."""
    verdicts: list[Verdict]
    """How much variation it tolerates, from no retry to all of them, or else how often it fails."""
    x_key: str
    """The key along which it was swept or searched."""
    notes: list[str]
    """Sentences on what the verdicts rest on. Designs that are judged alike have the same."""
    point_id: str
    """The point of its series near where it starts to fail."""
    found: dict[str, float]
    """The sigma, by its key, at which a search found that it starts to fail. It is empty with no search."""
    limit: str
    """Which parts most of its error comes from, if the result says."""


def _is_sigma(key: str) -> bool:
    return key == "cell.sigma_scale" or (key.endswith("sigma") and is_fraction(key))


def _is_sigma_of(key: str, architecture: str) -> bool:
    """Return whether a key is a sigma that acts on an architecture."""
    acts_on = "logic-pim" if key.startswith("gate.") else "crossbar"
    return _is_sigma(key) and architecture == acts_on


def _first_failing_point(rows: pd.DataFrame, x_key: str) -> str:
    """Return the ``point_id`` at which a series starts to fail, or its worst if it never does."""
    if _is_sigma(x_key):
        rows = rows[rows["retries"] == 0].sort_values(x_key)
    fails_in_trials = rows["failures"] > 0
    fails_as_computed = rows["failures"].isna() & (rows["log2_failure_rate"] > _DEFAULT_LOG2_TARGET)
    failing = rows[fails_in_trials | fails_as_computed]
    if failing.empty:
        by_rate = rows[rows["retries"] == 0].sort_values("log2_failure_rate", kind="stable")
        return str(by_rate["point_id"].iloc[-1])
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
    text = ", ".join(f"{part_text(row['part'])} ({row['variance_share']:.0%})" for row in ranked)
    where = ""
    if _is_sigma(x_key) and x_key in budget:
        where = f" at {value_text(x_key, budget[x_key].iloc[0])}"
    elif x_key != "case" and x_key in budget:
        where = f" with {setting_text(x_key, budget[x_key].iloc[0])}"
    return f"Its error{where} comes from {text}."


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


def _notes(basis: str, judged: pd.DataFrame) -> Iterator[str]:
    """Yield the sentences that explain verdicts on these rows, and their marks."""
    if basis:
        yield basis
    if judged["extrapolated"].eq(True).any():  # It is NaN where nothing was computed.
        yield EXTRAPOLATED_NOTE
    rows = judged.to_dict("records")
    if any(map(has_interval, rows)):
        yield "The rates are from importance sampling, with 95% intervals in brackets."
    reasons = (reason for row in filter(is_approximate, rows) for reason in row["approximate"].split("; "))
    for reason in dict.fromkeys(reasons):
        yield f"A figure with (?) may be far off, because {reason}."


def _answer(
    result: Result, design: str, rows: pd.DataFrame, x_key: str, verdicts: Verdicts, judged: pd.DataFrame
) -> Answer:
    """Return the answer that gives a series' verdicts, from the rows ``judged``, with what limits it."""
    point_id = _first_failing_point(rows, x_key)
    budget = _error_budget(result, rows, point_id)
    limit = "" if budget is None else _limit_text(budget, x_key)
    if point_id in set(result.causes.get("point_id", ())):
        limit += f" {causes_text(result, point_id)}"
    notes = list(_notes(verdicts.basis, judged))
    return Answer(design, verdicts.by_retries, x_key, notes, point_id, found={}, limit=limit)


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
            verdicts=search_verdicts(tolerances),
            judged=tolerances,
        )
        sigma_with_no_retry = float(tolerances["largest_sigma"].fillna(0).iloc[0])
        yield answer._replace(x_key=sigma_key, point_id=point_id, found={sigma_key: sigma_with_no_retry})


def _series_answers(result: Result, case_rows: pd.DataFrame, log2_target: float) -> Iterator[Answer]:
    """Yield an answer for each series of a case that was not searched."""
    architectures = point_architectures(result.manifest)
    x_key = default_x_key(result, case_rows)
    for _, design, rows in split_into_series(result, case_rows, x_key):
        if _is_sigma_of(x_key, architectures[rows["point_id"].iloc[0]]):
            verdicts = sweep_verdicts(rows, x_key, log2_target)
        else:
            verdicts = rate_verdicts(rows, x_key)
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


def comparisons(answers: Sequence[Answer]) -> Iterator[str]:
    """Yield a sentence for each design that tolerates a sigma at which all that are judged alike fail."""
    rivals: dict[tuple[str, int, str], list[Answer]] = {}
    for answer in answers:
        if _is_sigma(answer.x_key) and answer.notes:
            rivals.setdefault((answer.x_key, answer.verdicts[-1].retries, answer.notes[0]), []).append(answer)
    for (key, retries, _), alike in rivals.items():
        for best in alike:
            tolerated = best.verdicts[-1].sigma
            others = [answer.verdicts[-1] for answer in alike if answer is not best]
            if others and all(other.failing_sigma <= tolerated for other in others):
                name = sigma_name(key)
                yield f'With {retry_limit_text(retries)}, "{best.design}" tolerates the largest {name}.'
