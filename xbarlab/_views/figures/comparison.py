"""Draws the costs of a campaign that has other architectures than the crossbar."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from xbarlab._results.result import Result
from xbarlab._views.figures.style import LIST_FONT_SIZE, add_footnote, add_grid, top_down_limits
from xbarlab._views.labels import BLUE, GREEN, ORANGE, computed_rate_text, point_architectures, point_names


class _CostPanel(NamedTuple):
    """A column of costs.csv, with the title of its axis and the unit of its ticks, if they have one."""

    column: str
    title: str
    tick_unit: str


_PANELS = (
    _CostPanel("latency_s", "Latency", "s"),
    _CostPanel("energy_j", "Energy", "J"),
    _CostPanel("area_mm2", "Area (mm²)", ""),
)
_MAX_DESIGNS = 48
_MAX_TICKS = 5
_ARCHITECTURE_COLOURS = {"crossbar": BLUE, "logic-pim": ORANGE, "digital": GREEN}
_FOOTNOTE = (
    "Multiplications only, each at its own process node. A digital chip's energy and area are those of the "
    "whole chip, and logic-pim's area is its cells alone. A gap is a figure that its paper does not give."
)


def _draw_cost(axes: Axes, costs: pd.DataFrame, panel: _CostPanel, colours: list[str]) -> None:
    """Draw a dot for each design's cost, and a ring at the figure in its paper if that is known too."""
    rows = np.arange(len(costs))
    quoted = costs.get(f"quoted_{panel.column}", pd.Series(np.nan, rows))
    axes.scatter(costs[panel.column], rows, s=28, c=colours, zorder=3)
    axes.scatter(quoted, rows, s=40, c="none", edgecolors=colours, zorder=3)

    is_logarithmic = axes.dataLim.x1 > 0  # It cannot be if no design has this figure.
    axes.set(
        xlabel=panel.title, xscale="log" if is_logarithmic else "linear", ylim=top_down_limits(len(rows))
    )
    axes.xaxis.set_major_formatter(EngFormatter(panel.tick_unit) if panel.tick_unit else "{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    if is_logarithmic:
        axes.locator_params("x", numticks=_MAX_TICKS)
    else:
        axes.locator_params("x", nbins=_MAX_TICKS)
    axes.margins(x=0.08)
    add_grid(axes)


def _label_rows(left_axes: Axes, right_axes: Axes, costs: pd.DataFrame, names: dict[str, str]) -> None:
    """Write each design's name, work and process node on the left, and its failure rate on the right."""
    rows = np.arange(len(costs))
    labels = [
        f"{textwrap.shorten(names[row['point_id']], width=70)}\n{row['work']}, {row['node_nm']:g} nm"
        for row in costs.to_dict("records")
    ]
    left_axes.set_yticks(rows, labels, parse_math=False, fontsize=LIST_FONT_SIZE)
    rates = [computed_rate_text(log2_rate) for log2_rate in costs["log2_failure_rate"]]
    rate_axis = right_axes.secondary_yaxis("right")
    rate_axis.set_yticks(rows, rates, fontsize=LIST_FONT_SIZE)
    rate_axis.set_ylabel("Computed failure rate")


def _add_legend(figure: Figure, architectures: Iterable[str]) -> None:
    marks = {
        name: Line2D([], [], marker="o", linestyle="none", color=_ARCHITECTURE_COLOURS[name])
        for name in dict.fromkeys(architectures)
    }
    ring = Line2D([], [], marker="o", linestyle="none", color="0.3", markerfacecolor="none")
    marks["the paper's own figure"] = ring
    figure.legend(marks.values(), marks.keys(), loc="outside upper center", ncols=4, frameon=False)


def comparison_figure(result: Result) -> Figure:
    """Return a figure with a row for each design, and a panel each for latency, energy and area."""
    costs = result.costs.head(_MAX_DESIGNS)
    architectures = point_architectures(result.manifest)
    colours = [_ARCHITECTURE_COLOURS[architectures[point_id]] for point_id in costs["point_id"]]

    figure = Figure(figsize=(12, 1.9 + 0.36 * len(costs)), layout="constrained")
    all_axes = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, panel in zip(all_axes, _PANELS, strict=True):
        _draw_cost(axes, costs, panel, colours)
    _label_rows(all_axes[0], all_axes[-1], costs, point_names(result.manifest))
    _add_legend(figure, architectures.values())

    footnote = _FOOTNOTE
    if hidden_count := len(result.costs) - len(costs):
        footnote += f" {hidden_count} more are not listed."
    add_footnote(figure, textwrap.fill(footnote, width=150))
    return figure
