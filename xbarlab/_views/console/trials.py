"""Prints the sampled failure rates of ``run``."""

from collections import Counter
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import heading, key_header, plain_table
from xbarlab._views.labels import point_architectures, point_names, printable, value_text

_NOTE_TITLES = {"noise_sources": "Noise", "calibration": "Calibration", "ideal_parts": "Idealized"}
"""These columns of summary.csv each get a line above a case's table."""
_FEWEST_EXPECTED_FAILURES = 4
"""A chip or key can show that it meets a target only if its trials would fail this often at that rate."""


def _note_text(points: pd.DataFrame, column: str) -> str:
    """Return all that a column of summary.csv lists for a case, marked where only some points have it."""
    lists = [text.split(", ") for text in points[column]]
    point_counts: Counter[str] = Counter()
    for items in sorted(lists, key=len, reverse=True):  # The longest list sets the order.
        point_counts.update(dict.fromkeys(items, 1))

    words = []
    for item, count in point_counts.items():
        # "none" is a kind of calibration. In the other columns it stands for an empty list.
        if not item or (item == "none" and column != "calibration"):
            continue
        words.append(item if count == len(points) else f"{item} (some points)")
    return ", ".join(words) or "none"


def _rate_text(row: "pd.Series[float]") -> str:
    if not row["failures"]:
        return f"< {row['ci_high']:.2g}"
    return f"{row['failure_rate']:.3g}"


def _retries_needed_text(point: "pd.Series[Any]", all_retries: "pd.Series[Any]") -> str:
    if all_retries["undetected"]:
        return "none will do"
    if pd.isna(point["retries_needed"]):
        return f"over {all_retries['retries']}"
    return str(point["retries_needed"])


def _point_row(
    point: "pd.Series[Any]", rates: pd.DataFrame, keys: list[str], has_crc: bool
) -> dict[str, str]:
    """Return a point's texts by their headers, from its row of summary.csv and its rows of curves.csv."""
    no_retry = rates.iloc[0]
    all_retries = rates.iloc[-1]
    row = {key_header(key): value_text(key, point[key]) for key in keys}
    row["trials"] = f"{no_retry['trials']:,}"
    row["failure\nrate"] = _rate_text(no_retry)
    row["after\nretries"] = _rate_text(all_retries) if all_retries["retries"] else ""
    if has_crc:
        row["missed\nby CRC"] = str(all_retries["undetected"] or "")
        row["retries for\nno failures"] = _retries_needed_text(point, all_retries)
    return row


def _table_without_empty_columns(rows: list[dict[str, str]]) -> Table:
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    table = plain_table(*headers)
    for row in rows:
        table.add_row(*(Text(row[header]) for header in headers))
    return table


def _print_spread(console: Console, result: Result) -> None:
    """Print the share of chips, and of keys, that meet the target after all retries."""
    names = point_names(result.manifest)
    after_retries = result.spread.drop_duplicates(["point_id", "of"], keep="last")
    headers = ("", "of", "target", "share that meets it", "at least", "at most")
    table = plain_table(*headers, title="\nAfter all retries")
    for row in after_retries.to_dict("records"):
        table.add_row(
            Text(names[row["point_id"]]),
            f"{row['count']:,} {row['of']}",
            f"{row['target']:.3g}",
            f"{row['share_meeting']:.1%}",
            f"{row['share_low']:.1%}",
            f"{row['share_high']:.1%}",
        )
    console.print(table)
    expected_failures = after_retries["trials_each"] * after_retries["target"]
    if (expected_failures < _FEWEST_EXPECTED_FAILURES).any():
        console.print("So few trials on each cannot show that it meets the target; read only the bounds.")


def print_trials(console: Console, result: Result) -> None:
    """Print each case's noise sources and calibration, and a table of its points' failure rates."""
    keys_by_case = {point["case"]: list(point["swept"]) for point in result.manifest["points"]}
    architectures = point_architectures(result.manifest)
    rates_by_point = dict(iter(result.curves.groupby("point_id")))
    for case, points in result.summary.groupby("case", sort=False):
        console.print(heading(printable(str(case))))
        for column, title in _NOTE_TITLES.items():
            console.print(Text(f"{title}: {_note_text(points, column)}"))

        # A trial of logic-pim is a bare polynomial product, which no CRC checks.
        has_crc = any(architectures[point_id] != "logic-pim" for point_id in points["point_id"])
        rows = [
            _point_row(point, rates_by_point[point["point_id"]], keys_by_case[case], has_crc)
            for _, point in points.iterrows()
        ]
        console.print(_table_without_empty_columns(rows))
    console.print('Where nothing failed, "<" gives the 95% upper bound.')
    if not result.spread.empty:
        _print_spread(console, result)
