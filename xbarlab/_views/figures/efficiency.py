"""Draws the costs of crossbars: efficiency against failure rate, above each design's energy by part."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xbarlab._results.result import Result
from xbarlab._views.figures.point_numbers import number_points
from xbarlab._views.figures.style import (
    APPROXIMATE_LEGEND,
    APPROXIMATE_RING,
    LIST_FONT_SIZE,
    add_footnote,
    add_grid,
    top_down_limits,
)
from xbarlab._views.labels import (
    AMBER,
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    SKY,
    are_approximate,
    part_text,
    point_names,
    quantity_text,
)

_MAX_DESIGNS = 48
_YELLOW = "#F0E442"
_GREY = "#999999"
_PART_COLOURS = {
    "array": SKY,
    "tia": BLUE,
    "sac": PINK,
    "adc": AMBER,
    "digital": GREEN,
    "flag": _YELLOW,
    "calibration": _GREY,
    "write": ORANGE,
    "register": "#332288",
    "wiring": "#882255",
    "clock": "#000000",
    "leakage": "#DDDDDD",
    "retry": "#999933",
}
"""Only a design that is priced from its circuits has the last five."""
_RATE = "log2_failure_rate"
_EFFICIENCY_TITLES = {
    "energy_efficiency": "Energy efficiency (Gbit/J)",
    "computational_efficiency": "Computational efficiency (Gbit/s/mm²)",
}
_FOOTNOTE = "Rates after all retries. costs.csv says which rest on errors rarer than ngspice has checked."


def _designs_off_front(result: Result) -> pd.DataFrame:
    """Return the costs of the designs off the front, with the estimated rates of those that were checked."""
    costs = result.costs
    if result.pareto.empty:
        return costs
    costs = costs[~costs["point_id"].isin(result.pareto["point_id"])]
    if result.candidates.empty:
        return costs
    estimates = result.candidates.dropna(subset=_RATE).set_index("point_id")[[_RATE, "approximate"]]
    is_checked = costs["point_id"].isin(estimates.index)
    checked = costs[is_checked].drop(columns=estimates.columns).join(estimates, on="point_id")
    return pd.concat([costs[~is_checked], checked])


def _draw_efficiencies(axes: Axes, result: Result, column: str) -> None:
    """Draw every design's efficiency against its failure rate, with what a search found among them."""
    costs = _designs_off_front(result)
    front = result.pareto
    axes.set(xlabel="Failure rate, log2", ylabel=_EFFICIENCY_TITLES[column], yscale="log")
    add_grid(axes)
    axes.set_axisbelow(True)
    shown = pd.concat([costs, front])
    doubted = shown[are_approximate(shown)]
    if not doubted.empty:
        axes.plot(doubted[_RATE], doubted[column], label=APPROXIMATE_LEGEND, **APPROXIMATE_RING)
    if front.empty:
        axes.plot(costs[_RATE], costs[column], "o", color=BLUE, markersize=4)
        return
    axes.plot(costs[_RATE], costs[column], "o", color="0.75", markersize=3, label="beaten on all counts")
    axes.plot(front[_RATE], front[column], "o", color=BLUE, markersize=4, label="Pareto front")
    axes.axvline(front["log2_target"].iloc[0], color="0.3", linewidth=0.8, linestyle="--", label="target")
    best = front[front["best"]]
    if not best.empty:
        axes.plot(best[_RATE], best[column], "*", color=ORANGE, markersize=11, label="best")


def _draw_energy_shares(axes: Axes, listed: pd.DataFrame, names: dict[str, str]) -> None:
    """Draw a stacked bar for each design, between its name and number and its total energy."""
    rows = np.arange(len(listed))
    bar_starts = np.zeros(len(listed))
    energies = listed.reindex(columns=[f"{part}_energy_j" for part in _PART_COLOURS]).fillna(0)
    for part, colour in _PART_COLOURS.items():
        percentages = (100 * energies[f"{part}_energy_j"] / listed["energy_j"]).to_numpy()
        if percentages.any():
            axes.barh(rows, percentages, left=bar_starts, color=colour, label=part_text(part))
            bar_starts += percentages

    labels = [
        f"{textwrap.shorten(names[point_id], width=125)}  {number:>2}"
        for number, point_id in enumerate(listed["point_id"], start=1)
    ]
    axes.set_yticks(rows, labels, parse_math=False, fontsize=LIST_FONT_SIZE)
    axes.set(xlim=(0, 100), ylim=top_down_limits(len(rows)), xlabel="Share of the energy (%)")
    totals = [quantity_text(energy, "J") for energy in listed["energy_j"]]
    axes.secondary_yaxis("right").set_yticks(rows, totals, fontsize=LIST_FONT_SIZE)


def _designs_to_list(result: Result) -> pd.DataFrame:
    """Return every design, or after a search only its Pareto front, led by those that meet the target."""
    if result.pareto.empty:
        return result.costs
    return result.pareto.sort_values("meets_target", ascending=False, kind="stable")


def efficiency_figure(result: Result) -> Figure:
    """Return two scatter plots of efficiency, whose numbers refer to the list of designs below them."""
    designs = _designs_to_list(result)
    listed = designs.head(_MAX_DESIGNS)
    heights_inches = (4.6, 1.2 + 0.16 * len(listed))
    figure = Figure(figsize=(11, sum(heights_inches)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights_inches)
    top = figure.add_subfigure(grid[0])
    bottom = figure.add_subfigure(grid[1])

    scatter_axes = top.subplots(1, len(_EFFICIENCY_TITLES))
    for axes, column in zip(scatter_axes, _EFFICIENCY_TITLES, strict=True):
        _draw_efficiencies(axes, result, column)
        number_points(axes, listed[[_RATE, column]].to_numpy())
    handles, labels = scatter_axes[-1].get_legend_handles_labels()
    if handles:
        top.legend(handles, labels, loc="outside upper center", ncols=5, frameon=False)

    _draw_energy_shares(bottom.subplots(), listed, point_names(result.manifest))
    bottom.legend(loc="outside upper right", ncols=len(_PART_COLOURS), frameon=False, fontsize="small")
    footnote = _FOOTNOTE
    if hidden_count := len(designs) - len(listed):
        footnote += f" {hidden_count} more are not listed."
    add_footnote(bottom, footnote)
    return figure
