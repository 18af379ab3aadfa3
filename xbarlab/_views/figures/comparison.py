"""The chart of costs for a campaign that has other architectures than the crossbar."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from xbarlab._results.result import Result
from xbarlab._views.labels import BLUE, GREEN, ORANGE, architectures, computed_text, point_names

_MOST_LISTED = 48
_PANELS = {"latency_s": ("Latency", "s"), "energy_j": ("Energy", "J"), "area_mm2": ("Area (mm²)", "")}
_COLOURS = {"crossbar": BLUE, "logic-pim": ORANGE, "digital": GREEN}
_NOTE = (
    "Multiplications only, each at its own process node. A digital chip's energy and area are those of the "
    "whole chip, and logic-pim's area is its cells alone. A gap is a figure that its paper does not give."
)


def comparison_figure(result: Result) -> Figure:
    costs, names = result.costs.head(_MOST_LISTED), point_names(result.manifest)
    kinds = architectures(result.manifest)
    colours, rows = costs["point_id"].map(kinds).map(_COLOURS).tolist(), np.arange(len(costs))
    figure = Figure(figsize=(12, 1.9 + 0.36 * len(costs)), layout="constrained")
    axes = figure.subplots(1, len(_PANELS), sharey=True)
    for ax, (column, (title, unit)) in zip(axes, _PANELS.items(), strict=True):
        ax.scatter(costs[column], rows, c=colours, s=28, zorder=3)
        ax.scatter(
            costs.get(f"quoted_{column}", pd.Series(np.nan, rows)),
            rows,
            40,
            "none",
            edgecolors=colours,
            zorder=3,
        )
        ax.set(xlabel=title, xscale="log" if ax.dataLim.x1 > 0 else "linear", ylim=(len(rows) - 0.4, -0.6))
        ax.xaxis.set_major_formatter(EngFormatter(unit) if unit else "{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.locator_params("x", **{"numticks" if ax.get_xscale() == "log" else "nbins": 5})
        ax.margins(x=0.08)
        ax.grid(True, color="0.9", linewidth=0.6)
    labels = [
        f"{textwrap.shorten(names[row['point_id']], 70)}\n{row['work']}, {row['node_nm']:g} nm"
        for row in costs.to_dict("records")
    ]
    axes[0].set_yticks(rows, labels, parse_math=False, fontsize=7.5)
    rates = axes[-1].secondary_yaxis("right")
    rates.set_yticks(rows, list(map(computed_text, costs["log2_failure_rate"])), fontsize=7.5)
    rates.set_ylabel("Computed failure rate")
    entries = {kind: {"color": _COLOURS[kind]} for kind in dict.fromkeys(kinds.values())}
    entries["the paper's own figure"] = {"color": "0.3", "markerfacecolor": "none"}
    marks = [Line2D([], [], marker="o", linestyle="none", **style) for style in entries.values()]  # type: ignore[arg-type]
    figure.legend(marks, entries, loc="outside upper center", ncols=4, frameon=False)
    hidden = len(result.costs) - len(costs)
    note = _NOTE + f" {hidden} more are not listed." * bool(hidden)
    figure.supxlabel(textwrap.fill(note, 150), fontsize="small", color="0.35")
    return figure
