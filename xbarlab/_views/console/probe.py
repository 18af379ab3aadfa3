"""Prints the operating points and the figures that ``probe`` found."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._views.console.layout import plain_table
from xbarlab._views.labels import figure_text, quantity_text

_MAX_ROWS = 30
_LEAST_SHOWN = {"A": 1e-12, "V": 1e-6, "S": 1e-12}
"""A smaller value is only leakage or rounding, and is shown as 0."""
_SUPPORTING_INSTANCES = ("m.xcap", "m.xtop", "m.xload_")
"""The DAC's switches and the selectors that load a TIA are listed last."""
_COLUMNS = {"id_a": "A", "vgs_v": "V", "vds_v": "V", "gm_s": "S"}


def _instance_name(transistor: str) -> str:
    """Return the path of a transistor inside its block, without the PDK's own name for it at the end."""
    _, *instances, device = transistor.split(".")
    is_wrapped = len(instances) > 1 and (device in ("m0", "m1") or "__" in device)
    return ".".join(instances).removesuffix(".xpdk") if is_wrapped else ".".join([*instances, device])


def _figure_text(value: float, unit: str) -> str:
    return quantity_text(value if abs(value) >= _LEAST_SHOWN[unit] else 0.0, unit)


def print_operating_points(table: pd.DataFrame) -> None:
    """Print each transistor's region and bias at time 0."""
    if table.empty:
        return
    console = Console(highlight=False)
    headers = [column.partition("_")[0] for column in _COLUMNS]
    shown = plain_table("transistor", "region", *headers, title="Operating points at time 0")
    table = table.sort_values(
        "transistor", key=lambda names: names.str.startswith(_SUPPORTING_INSTANCES), kind="stable"
    )
    for row in table.head(_MAX_ROWS).to_dict("records"):
        figures = [_figure_text(row[column], unit) for column, unit in _COLUMNS.items()]
        shown.add_row(Text(_instance_name(row["transistor"])), row["region"], *figures)
    console.print(shown)
    if len(table) > _MAX_ROWS:
        console.print(f"operating_points.csv has the other {len(table) - _MAX_ROWS}.")


def print_figures(figures: pd.DataFrame) -> None:
    """Print the figures that were measured on the one instance, if any were."""
    if figures.empty:
        return
    shown = plain_table("quantity", "value", title="Figures without variation")
    for row in figures.dropna().to_dict("records"):
        shown.add_row(row["quantity"], figure_text(row["value"], row["unit"]))
    Console(highlight=False).print(shown)
