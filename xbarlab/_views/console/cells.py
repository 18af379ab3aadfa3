"""Prints the cell model that ``import-cells`` has fitted."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._views.console.layout import plain_table
from xbarlab._views.labels import printable, quantity_text


def _measured_text(value: float, unit: str) -> str:
    """Return a quantity to four digits, or nothing if it was not measured."""
    return "" if pd.isna(value) else quantity_text(value, unit, digits=4)


def print_cells(states: pd.DataFrame) -> None:
    """Print the OFF and ON levels of the table that ``xbarlab.import_cells`` returns, a row for each time."""
    console = Console(highlight=False)
    console.print(Text(printable(states.attrs["origin"])), soft_wrap=True)

    roles = {states.attrs["off_level"]: "OFF", states.attrs["on_level"]: "ON"}
    distribution_header = (
        "distribution,\ncells / reads" if states["read_law"].notna().any() else "distribution"
    )
    table = plain_table(
        "",
        "level",
        "time",
        "cells",
        "mean",
        "sigma,\ncells",
        "sigma,\nreads",
        "kurtosis",
        distribution_header,
    )
    for row in states[states["level"].isin(roles)].to_dict("records"):
        distributions = [name for name in (row["law"], row["read_law"]) if pd.notna(name)]
        table.add_row(
            roles[row["level"]],
            Text(printable(row["level"])),
            _measured_text(row["time_s"], "s"),
            f"{row['cells']:,}",
            _measured_text(row["mean_siemens"], "S"),
            _measured_text(row["cell_sigma_siemens"], "S"),
            _measured_text(row["read_sigma_siemens"], "S"),
            f"{row['excess_kurtosis']:.1f}",
            "\n".join(distributions),
        )
    console.print(table, f"cells.csv has all {states['level'].nunique()} levels, and cells.png the fit.")
