"""The closing tables of the command line."""

from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xbarlab._labels import printable, value_text
from xbarlab._result import Result

_NOTES = {"noise_sources": "Noise", "calibration": "Calibration", "ideal_parts": "Idealized"}


def _table(title: str | None, *headers: str) -> Table:
    table = Table(
        title=Text(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def _rate(row: "pd.Series[float]") -> str:
    if not row["failures"]:
        return f"< {row['ci_high']:.2g}"
    return f"{row['failure_rate']:.3g}"


def _note(points: pd.DataFrame, column: str, label: str) -> Text:
    """Everything that a column lists for a case, marked where only some points have it."""
    lists = [text.split(", ") for text in points[column]]
    items = dict.fromkeys(item for items in sorted(lists, key=len, reverse=True) for item in items)
    items = {item: None for item in items if item and (item != "none" or column == "calibration")}
    words = [
        item + " (some points)" * (sum(item in items for items in lists) < len(points)) for item in items
    ]
    return Text(f"{label}: {', '.join(words) or 'none'}")


def _retries_needed(point: "pd.Series[Any]", last: "pd.Series[Any]") -> str:
    if last["undetected"]:
        return "none will do"
    return f"over {last['retries']}" if pd.isna(point["retries_needed"]) else str(point["retries_needed"])


def _print_trials(console: Console, result: Result) -> None:
    axes = {point["case"]: list(point["swept"]) for point in result.manifest["points"]}
    budgets = dict(iter(result.curves.groupby("point_id")))
    for case, points in result.summary.groupby("case", sort=False):
        console.print(Text(f"\n{printable(str(case))}", "bold"))
        for column, label in _NOTES.items():
            console.print(_note(points, column, label))
        rows = []
        for _, point in points.iterrows():
            first, last = (budgets[point["point_id"]].iloc[index] for index in (0, -1))
            row = {key.replace(".", ".\n"): value_text(key, point[key]) for key in axes[case]}
            row |= {"trials": f"{first['trials']:,}", "failure\nrate": _rate(first)}
            row |= {
                "after\nretries": _rate(last) if last["retries"] else "",
                "missed\nby CRC": str(last["undetected"] or ""),
            }
            rows.append(row | {"retries for\nno failures": _retries_needed(point, last)})
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        table = _table(None, *headers)
        for row in rows:
            table.add_row(*(Text(row[header]) for header in headers))
        console.print(table)
    console.print('Where nothing failed, "<" gives the 95% upper bound.')


def _print_fits(console: Console, result: Result) -> None:
    table = _table(
        "Models against held-out ngspice samples",
        "block",
        "kind",
        "bench",
        "samples",
        "failed",
        "rms error,\nLSB",
        "spread\nratio",
    )
    for _, row in result.fit.drop_duplicates("model").iterrows():
        ratio = "" if pd.isna(row["spread_ratio"]) else f"{row['spread_ratio']:.4f}"
        cells = [row[name] for name in ("block", "kind", "bench_id", "samples", "failed")]
        table.add_row(*map(str, cells), f"{row['rms_error']:.2g}", ratio)
    console.print(table)


def print_result(result: Result, with_trials: bool) -> None:
    console = Console(highlight=False)
    if not result.fit.empty:
        _print_fits(console, result)
    if with_trials:
        _print_trials(console, result)


def print_checks(checks: pd.DataFrame) -> None:
    console = Console()
    for check, ok, detail in checks.itertuples(index=False):
        verdict = Text("ok    ", "green") if ok else Text("FAILED", "bold red")
        console.print(verdict, Text(f"{check}: {detail}"), soft_wrap=True)
