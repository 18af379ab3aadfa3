"""Prints the tables of ``cost`` and ``search``."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import alert, heading, plain_table
from xbarlab._views.cost_text import COST_HEADERS, certificate_text, cost_notes, cost_rows
from xbarlab._views.labels import (
    computed_rate_text,
    interval_text,
    marked,
    point_names,
)

_MAX_LISTED_DESIGNS = 12
_CLOSEST_DESIGNS = 3
"""This many designs are listed when none meets the target."""
_FIGURES_WIDTH = 54
"""The figures take about this many characters of a row, and the design's name gets the rest."""


def _print_designs(console: Console, result: Result, costs: pd.DataFrame) -> None:
    """Print a table of designs' costs. If their names are too long for it, they are listed below it."""
    rows = cost_rows(result, costs)
    names_fit = max(len(row.design) for row in rows) <= console.width - _FIGURES_WIDTH
    table = plain_table("", *COST_HEADERS)
    for number, row in enumerate(rows, start=1):
        table.add_row(Text(row.design if names_fit else str(number)), *row.figures)
    console.print(table)
    if not names_fit:
        for number, row in enumerate(rows, start=1):
            console.print(Text(f"{number}: {row.design}"), soft_wrap=True)

    for note in cost_notes(costs):
        console.print(Text(note))


def print_costs(console: Console, result: Result) -> None:
    """Print each design's latency, energy, area and failure rate, or of many designs the cheapest's."""
    console.print(heading("Costs of one operation, with its expected retries"))
    costs = result.costs
    if len(costs) > _MAX_LISTED_DESIGNS:
        costs = costs.nsmallest(_MAX_LISTED_DESIGNS, "energy_j")
        console.print(f"Of {len(result.costs):,} designs, these take the least energy. The report has all.")
    _print_designs(console, result, costs)


def _print_candidates(console: Console, result: Result) -> None:
    """Print each design that was checked, with its estimated rate beside its computed one."""
    names = point_names(result.manifest)
    table = plain_table("design", "computed", "estimated", "95% interval", "verdict")
    for row in result.candidates.to_dict("records"):
        table.add_row(
            Text(names[row["point_id"]]),
            computed_rate_text(row["log2_computed_rate"]),
            marked(computed_rate_text(row["log2_failure_rate"]), row | {"extrapolated": False}),
            interval_text(row),
            row["verdict"],
        )
    console.print(heading("Checked at their own settings, cheapest first"), table)


def print_search(console: Console, result: Result) -> None:
    """Print the designs on the Pareto front that meet the target, or else those that come closest."""
    front = result.pareto
    target = computed_rate_text(front["log2_target"].iloc[0])
    meeting = front[front["meets_target"]]
    console.print(f"\nOf {len(result.costs):,} designs, {len(front):,} are on the Pareto front.")
    if meeting.empty:
        console.print(alert(f"None is shown to fail at most {target}. These come closest:"))
        _print_designs(console, result, front.nsmallest(_CLOSEST_DESIGNS, "log2_failure_rate"))
    else:
        console.print(Text(f"Those that fail at most {target}, the best first", "bold"))
        _print_designs(console, result, meeting.head(_MAX_LISTED_DESIGNS))
    if len(meeting) > _MAX_LISTED_DESIGNS:
        console.print(f"pareto.csv has {len(meeting) - _MAX_LISTED_DESIGNS} more.")
    if not result.candidates.empty:
        _print_candidates(console, result)
    if front["best"].any():
        certificate = certificate_text(result)
        console.print(Text(certificate) if result.confirmation["confirmed"].all() else alert(certificate))
