"""The closing tables of the command line."""

from typing import Any

import pandas as pd
from matplotlib.ticker import EngFormatter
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
    for _, row in result.fit.groupby("model", sort=False).first().iterrows():
        ratio = "" if pd.isna(row["spread_ratio"]) else f"{row['spread_ratio']:.4f}"
        cells = [row[name] for name in ("block", "kind", "bench_id", "samples", "failed")]
        table.add_row(*map(str, cells), f"{row['rms_error']:.2g}", ratio)
    console.print(table)


def _point_title(result: Result, point_id: object) -> Text:
    point = next(point for point in result.manifest["points"] if point["point_id"] == point_id)
    swept = (f"{key} = {value_text(key, value)}" for key, value in point["swept"].items())
    return Text("\n" + ", ".join([printable(point["case"]), *swept]), "bold")


def _print_datasheets(console: Console, result: Result) -> None:
    sheets = result.datasheet.drop_duplicates(["bench_id", "quantity"])
    for (block, bench), rows in sheets.groupby(["block", "bench_id"], sort=False):
        console.print(Text(f"\n{block} {bench}", "bold"))
        for quantity, value, unit in rows[["quantity", "value", "unit"]].itertuples(index=False):
            text = (
                EngFormatter(unit)(float(f"{value:.3g}"))
                if unit in ("s", "J", "V", "Hz", "Ω")
                else f"{value:.4g} {unit}"
            )
            console.print(Text(f"  {quantity:<34}{text}"))


def _print_validation(console: Console, result: Result) -> None:
    for point_id, rows in result.validation.groupby("point_id", sort=False):
        table = _table(None, "block", "verdict", "bias, LSB", "spread ratio")
        for row in rows.to_dict("records"):
            verdict = Text("passed", "green") if row["passed"] else Text("FAILED", "bold red")
            table.add_row(
                row["block"],
                verdict,
                "" if pd.isna(row["bias"]) else f"{row['bias']:+.4f}",
                f"{row['spread_ratio']:.4f}",
            )
        console.print(_point_title(result, point_id), table)
        rate, low, high, model = (
            f"{row[key]:.2g}" for key in ("misread_rate", "ci_low", "ci_high", "model_misread_rate")
        )
        console.print(f"Misread rate: {rate} ({low} to {high}) in ngspice, {model} in the model.")
        console.print(
            f"{row['reads']} reads ({row['failed']} failed), out to {row['depth_sigma']:.1f} sigma."
        )
        if row["not_checked"]:
            console.print(f"Left out of the chain, and of that rate: {row['not_checked']}.")


def _print_budget(console: Console, result: Result) -> None:
    for point_id, rows in result.budget.groupby("point_id", sort=False):
        table = _table(None, "part", "error, LSB rms", "share of variance", "failure rate if it were perfect")
        for row in rows.to_dict("records"):
            without = (
                f"{row['failure_rate_without']:.3g}"
                if row["failure_rate_without"]
                else f"< {row['ci_high']:.2g}"
            )
            table.add_row(row["part"], f"{row['error_rms']:.2g}", f"{row['variance_share']:.1%}", without)
        console.print(_point_title(result, point_id), table)
        failures = round(row["failure_rate"] * row["trials"])
        console.print(f"As it is, {failures:,} of {row['trials']:,} first attempts fail.")


def print_result(result: Result, table: str) -> None:
    console = Console(highlight=False)
    if not result.fit.empty:
        _print_fits(console, result)
    printers = {
        "curves": _print_trials,
        "datasheet": _print_datasheets,
        "validation": _print_validation,
        "budget": _print_budget,
    }
    printers[table](console, result)


def print_checks(checks: pd.DataFrame) -> None:
    console = Console()
    for check, ok, detail in checks.itertuples(index=False):
        verdict = Text("ok    ", "green") if ok else Text("FAILED", "bold red")
        console.print(verdict, Text(f"{check}: {detail}"), soft_wrap=True)
