"""Prints what is known of the circuit blocks: their fits, their data sheets and their validation."""

from typing import Any

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import alert, heading, plain_table
from xbarlab._views.labels import figure_text, point_names, printable, setting_text, swept_values


def print_fits(console: Console, result: Result) -> None:
    """Print how well each fitted model predicts its held-out samples."""
    headers = ("block", "kind", "bench", "samples", "failed", "rms\nerror", "spread\nratio")
    table = plain_table(*headers, title="Models against held-out samples")
    for _, row in result.fit.groupby("model", sort=False).first().iterrows():
        plain_texts = [str(row[column]) for column in ("block", "kind", "bench_id", "samples", "failed")]
        spread_ratio = "" if pd.isna(row["spread_ratio"]) else f"{row['spread_ratio']:.4f}"
        table.add_row(*plain_texts, f"{row['rms_error']:.2g}", spread_ratio)
    console.print(table)


def _print_ranges(console: Console, result: Result) -> None:
    """Print the least, the typical and the greatest value of each figure over a design's corners."""
    swept = swept_values(result.manifest)
    for (point_id, block), rows in result.ranges.groupby(["point_id", "block"], sort=False):
        settings = [
            setting_text(key, value) for key, value in swept[str(point_id)].items() if key != "corner"
        ]
        table = plain_table("", "least", "typical", "greatest")
        for row in rows.to_dict("records"):
            values = [row[column] for column in ("least", "typical", "greatest")]
            table.add_row(
                row["quantity"], *("" if pd.isna(it) else figure_text(it, row["unit"]) for it in values)
            )
        console.print(heading(f"{block}: {', '.join([printable(rows['case'].iloc[0]), *settings])}"), table)


def print_datasheets(console: Console, result: Result) -> None:
    """Print each bench's data sheet once, under the name of the first point that has it."""
    if result.datasheet.empty:
        return
    if not result.ranges.empty:
        _print_ranges(console, result)
        return
    names = point_names(result.manifest)
    sheets = result.datasheet.drop_duplicates(["bench_id", "quantity"])
    for (block, bench_id), rows in sheets.groupby(["block", "bench_id"], sort=False):
        point_name = names[rows["point_id"].iloc[0]]
        console.print(heading(f"{block} {bench_id}: {point_name}"))
        for quantity, value, unit in rows[["quantity", "value", "unit"]].itertuples(index=False):
            console.print(Text(f"  {quantity:<38}{figure_text(value, unit)}"))


def _print_chain(console: Console, chain: dict[Any, Any]) -> None:
    """Print how often the chained blocks misread, from their row of validation.csv."""
    console.print(
        f"Misread rate: {chain['misread_rate']:.2g} ({chain['ci_low']:.2g} to {chain['ci_high']:.2g}) "
        f"in ngspice, {chain['model_misread_rate']:.2g} in the model."
    )
    console.print(
        f"{chain['reads']} reads ({chain['failed']} failed), out to {chain['depth_sigma']:.1f} sigma."
    )
    if chain["not_checked"]:
        console.print(f"Left out of the chain, and of that rate: {chain['not_checked']}.")


def print_validation(console: Console, result: Result) -> None:
    """Print, for each point, whether its models agree with fresh ngspice runs."""
    names = point_names(result.manifest)
    for point_id, point_rows in result.validation.groupby("point_id", sort=False):
        rows = point_rows.to_dict("records")
        table = plain_table("block", "verdict", "bias, LSB", "spread ratio")
        for row in rows:
            verdict = Text("passed", "green") if row["passed"] else alert("FAILED")
            bias = "" if pd.isna(row["bias"]) else f"{row['bias']:+.4f}"
            table.add_row(row["block"], verdict, bias, f"{row['spread_ratio']:.4f}")
        console.print(heading(names[str(point_id)]), table)
        _print_chain(console, rows[-1])
