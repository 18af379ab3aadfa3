"""Puts into words how much variation one design tolerates, or else how often it fails."""

import math
from typing import NamedTuple

import pandas as pd

from xbarlab._views.labels import (
    are_approximate,
    are_unknown,
    computed_rate_text,
    has_interval,
    interval_text,
    is_approximate,
    largest_sigma_text,
    setting_text,
    sigma_name,
    value_text,
)

_CLEAR_FAILURES = 10
"""Another design may be spared fewer failures than this by chance."""
_COMPUTED_BITS = 2
"""A computed rate that is not marked is within this many bits of the true one."""
_SURE_SEARCH_RATIO = 1.05
"""A computed rate's 2 bits of error can move the sigma that meets a target by nearly this factor."""


class Verdict(NamedTuple):
    """How a design does at one retry limit."""

    retries: int
    text: str
    """This follows the word "it", as "tolerates a read variation of 1.2%" does."""
    evidence: str = ""
    """These are the rates behind it."""
    sigma: float = math.nan
    """This is the sigma that it tolerates, if it tolerates any."""
    failing_sigma: float = math.nan
    """It fails beyond doubt at this sigma and above, if it was seen to."""


class Verdicts(NamedTuple):
    """A design's verdicts, from no retry to all of them, with a sentence on how they were reached."""

    by_retries: list[Verdict]
    basis: str


def _computed_text(row: "pd.Series[float]") -> str:
    """Return a row's computed rate, with its mark and its interval if it has them."""
    record = row.to_dict()
    if math.isnan(row["log2_failure_rate"]):
        return "unknown"
    text = computed_rate_text(row["log2_failure_rate"])
    if is_approximate(record):
        text += " (?)"
    return f"{text} [{interval_text(record)}]" if has_interval(record) else text


def _is_counted(row: "pd.Series[float]") -> bool:
    return math.isnan(row["log2_failure_rate"]) and not has_interval(row.to_dict())


def _count_text(row: "pd.Series[float]") -> str:
    failures = f"{row['failures']:,.0f}" if row["failures"] else "none"
    return f"{failures} of {row['trials']:,.0f}"


def search_verdicts(tolerances: pd.DataFrame) -> Verdicts:
    """Return the verdicts of one search, from its rows of tolerance.csv, one for each retry limit."""
    verdicts = []
    for row in tolerances.iloc[sorted({0, len(tolerances) - 1})].to_dict("records"):
        name = sigma_name(row["key"])
        text = f"fails too often even with no {name}"
        if not math.isnan(row["largest_sigma"]):
            text = f"tolerates a {name} of {largest_sigma_text(row)}"
        if is_approximate(row):
            text += " (?)"
        is_sure = row["limited_by"] == "the target" and not is_approximate(row)
        failing_sigma = _SURE_SEARCH_RATIO * row["largest_sigma"] if is_sure else math.nan
        verdicts.append(
            Verdict(row["retries"], text, sigma=row["largest_sigma"], failing_sigma=failing_sigma)
        )
    target = computed_rate_text(tolerances["log2_target"].iloc[0])
    return Verdicts(
        verdicts, f"A design tolerates the largest sigma whose computed rate is at most {target}."
    )


def _evidence_text(row: "pd.Series[float]", x_key: str) -> str:
    where = f"At {value_text(x_key, row[x_key])}"
    if _is_counted(row):
        return f"{where}, {_count_text(row)} failed."
    return f"{where}, the rate is {_computed_text(row)}."


def _sweep_verdict(rows: pd.DataFrame, x_key: str, passed_count: int) -> Verdict:
    """Return the verdict on one retry limit's rows, by rising sigma, of which the first so many pass."""
    name = sigma_name(x_key)
    least = rows[x_key].iloc[0]
    tolerated = math.nan
    if passed_count:
        tolerated = float(rows[x_key].iloc[passed_count - 1])
        text = f"tolerates a {name} of {value_text(x_key, tolerated)}"
        if passed_count == len(rows):
            text += ", the most that was tried"
    elif are_unknown(rows).iloc[0]:
        text = "has no estimate yet"
    elif least:
        text = f"fails at a {name} of {value_text(x_key, least)}, the least that was tried"
    else:
        text = f"fails even with no {name}"

    last_passed_and_first_failed = rows.iloc[max(passed_count - 1, 0) : passed_count + 1]
    evidence = " ".join(_evidence_text(row, x_key) for _, row in last_passed_and_first_failed.iterrows())
    failing_sigma = float(rows.loc[rows["clearly_fails"], x_key].min())
    return Verdict(int(rows["retries"].iloc[0]), text, evidence, tolerated, failing_sigma)


def sweep_verdicts(rows: pd.DataFrame, x_key: str, log2_target: float) -> Verdicts:
    """Return how far along a swept sigma a design passes, with no retry and with all."""
    highest_rates = rows["log2_ci_high"].fillna(rows["log2_failure_rate"])
    if highest_rates.notna().all():
        rows = rows.assign(passes=highest_rates <= log2_target)
        is_far_above = rows["log2_ci_low"].fillna(rows["log2_failure_rate"] - _COMPUTED_BITS) > log2_target
        rows = rows.assign(clearly_fails=is_far_above & ~are_approximate(rows))
        basis = f"its computed failure rate is at most {computed_rate_text(log2_target)}."
    else:
        rows = rows.assign(passes=rows["failures"] == 0, clearly_fails=rows["failures"] >= _CLEAR_FAILURES)
        basis = "none of its trials failed. After N trials, that leaves room for a rate of about 4 in N."

    verdicts = []
    for retry_limit in sorted({0, int(rows["retries"].max())}):
        by_sigma = rows[rows["retries"] == retry_limit].sort_values(x_key)
        passed_count = int(by_sigma["passes"].cumprod().sum())  # Counts up to the first that fails.
        verdicts.append(_sweep_verdict(by_sigma, x_key, passed_count))
    return Verdicts(verdicts, f"A design tolerates a swept sigma if {basis}")


def _rate_verdict(row: "pd.Series[float]", where: str = "") -> Verdict:
    retries = int(row["retries"])
    if math.isnan(row["log2_failure_rate"]) and has_interval(row.to_dict()):
        return Verdict(retries, f"has no estimate yet{where}")
    if not _is_counted(row):
        text = f"fails at a rate of {_computed_text(row)}{where}"
        if row["trials"] > 0:
            return Verdict(retries, text, f"That is computed, and {_count_text(row)} trials failed.")
        return Verdict(retries, text)
    interval = f"The rate's 95% interval is {row['ci_low']:.2g} to {row['ci_high']:.2g}."
    return Verdict(retries, f"fails in {_count_text(row)} trials{where}", interval)


def rate_verdicts(rows: pd.DataFrame, x_key: str) -> Verdicts:
    """Return the failure rates of a design that sweeps no sigma, or along another key its best and worst."""
    after_retries = rows[rows["retries"] == rows["retries"].max()]
    if len(after_retries) == 1:
        last_known = rows[~are_unknown(rows)].tail(1)
        shown = pd.concat([rows.head(1), last_known, after_retries]).drop_duplicates("retries")
        return Verdicts([_rate_verdict(row) for _, row in shown.iterrows()], "")

    is_computed = (after_retries["log2_failure_rate"].notna() | are_unknown(after_retries)).all()
    by_rate = after_retries.sort_values("log2_failure_rate" if is_computed else "failure_rate", kind="stable")
    best_and_worst = [by_rate[x_key].iloc[0], by_rate[x_key].iloc[-1]]
    verdicts = []
    for retry_limit in sorted({0, int(rows["retries"].max())}):
        for value in best_and_worst:
            row = rows[(rows["retries"] == retry_limit) & (rows[x_key] == value)].iloc[0]
            verdicts.append(_rate_verdict(row, f" with {setting_text(x_key, value)}"))
    return Verdicts(verdicts, f"Of all values of {x_key}, the best and the worst are shown.")
