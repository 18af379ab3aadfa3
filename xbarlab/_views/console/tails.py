"""Prints the computed failure rates of ``tails``, and the largest sigmas that meet its target."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.answers import print_answers
from xbarlab._views.console.layout import heading, key_header, plain_table
from xbarlab._views.labels import (
    APPROXIMATE_NOTE,
    computed_rate_text,
    has_interval,
    is_approximate,
    marked,
    printable,
    retry_limit_text,
    shown_retry_limits,
    swept_values,
    value_text,
)

_Row = dict[Any, Any]
_MAX_LISTED_POINTS = 10


def _retry_table(case_rows: pd.DataFrame, keys: list[str], entry_text: Callable[[_Row], str]) -> Table:
    """Return a table with a row for each point, and a column for each key and each of a few retry limits."""
    retry_limits = shown_retry_limits(int(case_rows["retries"].max()))
    table = plain_table(*map(key_header, keys), *map(retry_limit_text, retry_limits))
    for _, point_rows in case_rows.groupby("point_id", sort=False):
        entries = {row["retries"]: entry_text(row) for row in point_rows.to_dict("records")}
        texts = [value_text(key, point_rows[key].iloc[0]) for key in keys]
        texts += [entries.get(retry_limit, "") for retry_limit in retry_limits]
        table.add_row(*map(Text, texts))
    return table


def _rate_entry(row: _Row) -> str:
    if pd.isna(row["log2_failure_rate"]):
        return "unknown ?"
    text = marked(computed_rate_text(row["log2_failure_rate"]), row)
    if has_interval(row):
        width = max(
            row["log2_ci_high"] - row["log2_failure_rate"], row["log2_failure_rate"] - row["log2_ci_low"]
        )
        text += f"\n±{width:.1f} bit"
    return text


def _print_rates(console: Console, result: Result) -> None:
    swept = swept_values(result.manifest)
    for case, rows in result.tails.groupby("case", sort=False):
        keys = list(swept[rows["point_id"].iloc[0]])
        console.print(heading(printable(str(case))), _retry_table(rows, keys, _rate_entry))


def _print_footnotes(console: Console, result: Result) -> None:
    """Explain the marks that some figure has."""
    rows = result.tails.to_dict("records")
    if any(map(has_interval, rows)):
        console.print("± gives the 95% interval. One bit is a factor of 2 in the rate.")
    if any(row["extrapolated"] for row in rows):
        advice = (
            "the ideal model simulates no circuit"
            if result.fit.empty
            else "`xbarlab validate` checks deeper than a fit"
        )
        console.print(f"* Rests on rare errors beyond what ngspice has checked; {advice}.")
    if any(map(is_approximate, rows)):
        console.print(f"? {APPROXIMATE_NOTE}")


def print_tails(console: Console, result: Result) -> None:
    """Print the computed rates by retry limit if there are few, and then what each design tolerates."""
    if result.tails["point_id"].nunique() <= _MAX_LISTED_POINTS:
        _print_rates(console, result)
        _print_footnotes(console, result)
    log2_bit_rates = result.tails["log2_bit_rate"].dropna()
    if len(log2_bit_rates) == 1:
        console.print(f"A message bit is wrong at a rate of 2^{log2_bit_rates.iloc[0]:.2f}, with no retry.")
    print_answers(console, result)
