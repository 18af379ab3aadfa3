"""Prints the values that ``size`` has found, and what each block may have."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import alert, heading, plain_table
from xbarlab._views.cost_text import is_certified, sized_design_text
from xbarlab._views.labels import figure_text


def print_sizing(console: Console, result: Result) -> None:
    """Print each sized value beside the one that it started from, the allowances, and the verdict."""
    sizes = plain_table("key", "start", "sized", "bound")
    for row in result.sizes.fillna("").to_dict("records"):
        start, value = (figure_text(row[column], row["unit"]) for column in ("start", "value"))
        sizes.add_row(Text(row["key"]), start, value, row["at_bound"])
    console.print(heading("Sized values"), sizes)

    allowances = plain_table("block", "quantity", "allowed", "share of the\nerror variance")
    for row in result.allocation.fillna({"unit": ""}).to_dict("records"):
        share = "" if pd.isna(row["variance_share"]) else f"{row['variance_share']:.0%}"
        allowances.add_row(row["block"], row["quantity"], figure_text(row["allowed"], row["unit"]), share)
    console.print(heading("What each block may have"), allowances)

    verdict = sized_design_text(result)
    console.print(Text(f"\n{verdict}") if is_certified(result) else alert(f"\n{verdict}"))
