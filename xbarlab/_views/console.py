"""The closing tables of the command line."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.ticker import EngFormatter
from rich.console import Console
from rich.text import Text

from xbarlab._parallel.local import count_workers
from xbarlab._results.result import Result
from xbarlab._views.console_costs import print_costs, print_search
from xbarlab._views.labels import (
    architectures,
    computed_text,
    plain_table,
    point_names,
    printable,
    retry_limit_text,
    shown_retry_limits,
    value_text,
)

_START_SECONDS = 6
_NOTES = {"noise_sources": "Noise", "calibration": "Calibration", "ideal_parts": "Idealized"}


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
    products = {name for name, kind in architectures(result.manifest).items() if kind == "logic-pim"}
    budgets = dict(iter(result.curves.groupby("point_id")))
    for case, points in result.summary.groupby("case", sort=False):
        console.print(Text(f"\n{printable(str(case))}", "bold"))
        for column, label in _NOTES.items():
            console.print(_note(points, column, label))
        rows, checked = [], not products.issuperset(points["point_id"])
        for _, point in points.iterrows():
            first, last = (budgets[point["point_id"]].iloc[index] for index in (0, -1))
            row = {key.replace(".", ".\n"): value_text(key, point[key]) for key in axes[case]}
            row |= {"trials": f"{first['trials']:,}", "failure\nrate": _rate(first)}
            row |= {
                "after\nretries": _rate(last) if last["retries"] else "",
                "missed\nby CRC": str(last["undetected"] or "") * checked,
            }
            rows.append(row | {"retries for\nno failures": _retries_needed(point, last) * checked})
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        table = plain_table(None, *headers)
        for row in rows:
            table.add_row(*(Text(row[header]) for header in headers))
        console.print(table)
    console.print('Where nothing failed, "<" gives the 95% upper bound.')
    if not result.spread.empty:
        _print_spread(console, result)


def _print_spread(console: Console, result: Result) -> None:
    names, last = point_names(result.manifest), result.spread.drop_duplicates(["point_id", "of"], keep="last")
    table = plain_table(
        "\nAfter all retries", "", "of", "target", "share that meets it", "at least", "at most"
    )
    for row in last.to_dict("records"):
        shares = (f"{row[f'share_{name}']:.1%}" for name in ("meeting", "low", "high"))
        table.add_row(
            Text(names[row["point_id"]]), f"{row['count']:,} {row['of']}", f"{row['target']:.3g}", *shares
        )
    console.print(table)
    if (last["trials_each"] * last["target"] < 4).any():
        console.print("So few trials on each cannot show that it meets the target; read only the bounds.")


def _print_fits(console: Console, result: Result) -> None:
    table = plain_table(
        "Models against held-out samples",
        "block",
        "kind",
        "bench",
        "samples",
        "failed",
        "rms\nerror",
        "spread\nratio",
    )
    for _, row in result.fit.groupby("model", sort=False).first().iterrows():
        ratio = "" if pd.isna(row["spread_ratio"]) else f"{row['spread_ratio']:.4f}"
        cells = [row[name] for name in ("block", "kind", "bench_id", "samples", "failed")]
        table.add_row(*map(str, cells), f"{row['rms_error']:.2g}", ratio)
    console.print(table)


def _point_title(result: Result, point_id: object) -> Text:
    return Text("\n" + point_names(result.manifest)[str(point_id)], "bold")


def _print_datasheets(console: Console, result: Result) -> None:
    if result.datasheet.empty:
        return
    sheets, names = result.datasheet.drop_duplicates(["bench_id", "quantity"]), point_names(result.manifest)
    for (block, bench), rows in sheets.groupby(["block", "bench_id"], sort=False):
        console.print(Text(f"\n{block} {bench}: {names[rows['point_id'].iloc[0]]}", "bold"))
        for quantity, value, unit in rows[["quantity", "value", "unit"]].itertuples(index=False):
            text = (
                EngFormatter(unit)(float(f"{value:.3g}"))
                if unit in ("s", "J", "V", "Hz", "Ω") and math.isfinite(value)
                else f"{value:.4g} {unit}"
            )
            console.print(Text(f"  {quantity:<38}{text}"))


def _print_validation(console: Console, result: Result) -> None:
    for point_id, rows in result.validation.groupby("point_id", sort=False):
        table = plain_table(None, "block", "verdict", "bias, LSB", "spread ratio")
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
        table = plain_table(
            None, "part", "error, LSB rms", "share of variance", "failure rate if it were perfect"
        )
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


def _by_budget(
    console: Console, result: Result, rows: pd.DataFrame, cell: Callable[[Any], str], hide: str = ""
) -> None:
    """A row per point, and a column for each of a few retry budgets."""
    swept = {point["point_id"]: point["swept"] for point in result.manifest["points"]}
    for case, own in rows.groupby("case", sort=False):
        keys = [key for key in swept[own["point_id"].iloc[0]] if not hide or key != own[hide].iloc[0]]
        budgets = shown_retry_limits(int(own["retries"].max()))
        title = printable(str(case)) + (f": {own[hide].iloc[0]}" if hide else "")
        table = plain_table(None, *(key.replace(".", ".\n") for key in keys), *map(retry_limit_text, budgets))
        for _, point in own.groupby("point_id", sort=False):
            cells = {
                row["retries"]: cell(row) + " *" * row["extrapolated"] for row in point.to_dict("records")
            }
            texts = [value_text(key, point[key].iloc[0]) for key in keys] + [
                cells.get(b, "") for b in budgets
            ]
            table.add_row(*map(Text, texts))
        console.print(Text(f"\n{title}", "bold"), table)


def _tolerated(row: Any) -> str:
    if pd.isna(row["largest_sigma"]):
        return "none"
    return "over " * (row["limited_by"] != "the target") + value_text(
        row["key"], float(f"{row['largest_sigma']:.3g}")
    )


def _print_tails(console: Console, result: Result) -> None:
    _by_budget(console, result, result.tails, lambda row: computed_text(row["log2_failure_rate"]))
    if not result.tolerance.empty:
        target = computed_text(result.tolerance["log2_target"].iloc[0])
        console.print(f"\nThe largest sigma that fails at most {target}:")
        _by_budget(console, result, result.tolerance, _tolerated, "key")
        if result.tolerance["largest_sigma"].isna().any():
            console.print("none: it fails more often than that even when this sigma is 0.")
    bits = result.tails.dropna(subset="log2_bit_rate")
    if len(bits) == 1:
        console.print(
            f"A message bit is wrong at a rate of 2^{bits['log2_bit_rate'].iloc[0]:.2f}, with no retry."
        )
    if result.tails["extrapolated"].any() or result.tolerance.get("extrapolated", pd.Series()).any():
        advice = (
            "`xbarlab validate` checks deeper than a fit" if len(result.fit) else "the ideal model runs none"
        )
        console.print(f"* Rests on the tail law beyond what ngspice has checked; {advice}.")


def print_result(result: Result, table: str) -> None:
    console = Console(highlight=False)
    if not result.fit.empty and table not in ("costs", "pareto"):
        _print_fits(console, result)
    printers = {
        "curves": _print_trials,
        "datasheet": _print_datasheets,
        "validation": _print_validation,
        "budget": _print_budget,
        "tails": _print_tails,
        "costs": print_costs,
        "pareto": print_search,
    }
    printers[table](console, result)


def _duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def print_estimate(points: pd.DataFrame, workers: int | None) -> None:
    console, count = Console(highlight=False), count_workers(workers)
    keys = [key for key in points.columns[3:-3] if points[key].nunique() > 1]
    table = plain_table(None, "case", *(key.replace(".", ".\n") for key in keys), "trials")
    for row in points.to_dict("records"):
        table.add_row(*(Text(value_text(key, row[key])) for key in ("case", *keys)), f"{row['trials']:,}")
    console.print(table)
    for skip in points.attrs["skipped"]:
        console.print(Text(printable(f"skipped {skip['point']}: {skip['reason']}")))
    spice, trials = (points[f"{stage}_seconds"].sum() / count for stage in ("spice", "trial"))
    console.print(
        f"Points: {len(points):,}. From nothing, on {count} of this machine's cores, roughly "
        f"{_duration(spice + trials + _START_SECONDS)}: "
        f"{_duration(spice)} of ngspice and fits, and {_duration(trials)} of trials. "
        "Points that reach max_failures end sooner."
    )


def print_checks(checks: pd.DataFrame) -> None:
    console = Console()
    for check, ok, detail in checks.itertuples(index=False):
        verdict = Text("ok    ", "green") if ok else Text("FAILED", "bold red")
        console.print(verdict, Text(f"{check}: {detail}"), soft_wrap=True)


def print_cells(states: pd.DataFrame) -> None:
    console, ends = (
        Console(highlight=False),
        {states.attrs["off_level"]: "OFF", states.attrs["on_level"]: "ON"},
    )
    console.print(Text(printable(states.attrs["origin"])), soft_wrap=True)
    laws = "law, cells\nlaw, reads" if states["read_law"].notna().any() else "law"
    table = plain_table(
        None, "", "level", "time", "cells", "mean", "sigma,\ncells", "sigma,\nreads", "kurtosis", laws
    )
    for row in states[states["level"].isin(ends)].to_dict("records"):
        sizes = [(row[f"{name}_siemens"], "S") for name in ("mean", "cell_sigma", "read_sigma")]
        time, *texts = (
            "" if pd.isna(v) else EngFormatter(unit)(float(f"{v:.4g}"))
            for v, unit in [(row["time_s"], "s"), *sizes]
        )
        table.add_row(
            ends[row["level"]],
            Text(printable(row["level"])),
            time,
            f"{row['cells']:,}",
            *texts,
            f"{row['excess_kurtosis']:.1f}",
            "\n".join(law for law in (row["law"], row["read_law"]) if pd.notna(law)),
        )
    console.print(table, f"cells.csv has all {states['level'].nunique()} levels, and cells.png the fit.")
