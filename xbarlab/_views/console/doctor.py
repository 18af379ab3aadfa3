"""Prints the checks of ``doctor``."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._views.console.layout import alert


def print_checks(checks: pd.DataFrame) -> None:
    """Print a line for each row of the table that ``xbarlab.doctor`` returns."""
    console = Console()
    for check, ok, detail in checks.itertuples(index=False):
        verdict = Text("ok    ", "green") if ok else alert("FAILED")
        console.print(verdict, Text(f"{check}: {detail}"), soft_wrap=True)
