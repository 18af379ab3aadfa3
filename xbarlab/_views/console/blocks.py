"""Prints what is known of the circuit blocks: their fits, their data sheets and their validation."""

from typing import Any

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.circuit_names import circuit_names
from xbarlab._views.console.layout import alert, heading, plain_table
from xbarlab._views.labels import figure_text, point_names, printable, setting_text, swept_values

_MAX_LISTED_SHEETS = 6


def _print_worst_fit(console: Console, result: Result) -> None:
    """Print how well the worst of the analog blocks' models predicts its held-out samples."""
    scores = result.fit.drop_duplicates("model").query("block != 'gate'")
    if not scores.empty:
        worst = scores.nlargest(1, "rms_error").iloc[0]
        name = circuit_names(result)[worst["bench_id"]]
        console.print(Text(f"\nThe largest fit error is {worst['rms_error']:.2g} LSB rms, in the {name}."))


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


def _print_sheets(console: Console, result: Result) -> None:
    names = circuit_names(result)
    sheets = result.datasheet.drop_duplicates(["bench_id", "quantity"])
    for bench_id, rows in sheets.groupby("bench_id", sort=False):
        point_name = point_names(result.manifest)[rows["point_id"].iloc[0]]
        # Only fitted circuits have names. A gate's data sheet is simulated apart from its fit.
        circuit_name = names.get(str(bench_id), f"gate of {point_name}")
        console.print(heading(f"The {circuit_name}"))
        for quantity, value, unit in rows[["quantity", "value", "unit"]].itertuples(index=False):
            console.print(Text(f"  {quantity:<38}{figure_text(value, unit)}"))


def print_datasheets(console: Console, result: Result) -> None:
    """Print each circuit's data sheet if there are few, and the worst error of a fit."""
    if not result.ranges.empty:
        _print_ranges(console, result)
    elif not result.datasheet.empty:
        count = result.datasheet["bench_id"].nunique()
        if count <= _MAX_LISTED_SHEETS:
            _print_sheets(console, result)
        else:
            console.print(f"The report has the data sheets of {count:,} circuits.")
    _print_worst_fit(console, result)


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
    if result.validation["passed"].all():
        console.print(heading("Every model agrees with ngspice."))
    else:
        console.print(
            alert("\nSome models do not agree with ngspice, so do not rely on their failure rates.")
        )
