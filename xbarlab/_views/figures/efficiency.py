"""The chart of efficiency against failure rate, over each design's energy by part."""

import itertools
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from saber_link.costs.bank import PARTS
from xbarlab._results.result import Result
from xbarlab._views.labels import AMBER, BLUE, GREEN, ORANGE, PINK, SKY, part_text, point_names

_MOST_LISTED = 48
_COLOURS = (SKY, BLUE, PINK, AMBER, GREEN, "#F0E442", "#999999", ORANGE)
_EFFICIENCIES = {
    "energy_efficiency": "Energy efficiency (Gbit/J)",
    "computational_efficiency": "Computational efficiency (Gbit/s/mm²)",
}
_X, _NEAR, _DOT = "log2_failure_rate", (0.02, 0.02), 0.008


def _runs(numbers: list[int]) -> str:
    """
    >>> _runs([1, 3, 4, 5])
    '1, 3-5'
    """
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _number(ax: Axes, listed: pd.DataFrame, y: str) -> None:
    """Points that nearly coincide share one label."""
    ax.autoscale_view()
    places = (ax.transData + ax.transAxes.inverted()).transform(listed[[_X, y]].to_numpy())
    labels: dict[int, list[int]] = {}
    for index, place in enumerate(places):
        first = next((own for own in labels if (np.abs(places[own] - place) < _NEAR).all()), index)
        labels.setdefault(first, []).append(index + 1)
    taken = [Bbox([place - _DOT, place + _DOT]) for place in places]
    for first, numbers in labels.items():
        size, place = np.array([0.0135 * len(text := _runs(numbers)), 0.028]), places[first]
        steps = sorted(itertools.product((1, -1), np.arange(-9, 10)), key=lambda step: abs(step[1]))
        centres = [place + np.array([side * (size[0] / 2 + 0.014), 0.03 * up]) for side, up in steps]
        boxes = [Bbox([centre - size / 2, centre + size / 2]) for centre in centres]
        box = min(
            boxes, key=lambda own: own.count_overlaps(taken) + 9 * (min(own.min) < 0 or max(own.max) > 1)
        )
        taken.append(box)
        line = (
            {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0}
            if box is not boxes[0]
            else None
        )
        where = {"xycoords": "axes fraction", "ha": "center", "va": "center", "arrowprops": line}
        ax.annotate(text, tuple(place), tuple(box.get_points().mean(axis=0)), fontsize=7, **where)  # type: ignore[arg-type]


def _scatter(ax: Axes, result: Result, listed: pd.DataFrame, y: str) -> None:
    costs, front = result.costs, result.pareto
    ax.set(xlabel="Computed failure rate, log2", ylabel=_EFFICIENCIES[y], yscale="log")
    ax.grid(True, color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    if front.empty:
        ax.plot(costs[_X], costs[y], "o", color=BLUE, markersize=4)
    else:
        ax.plot(costs[_X], costs[y], "o", color="0.75", markersize=3, label="beaten on all counts")
        ax.plot(front[_X], front[y], "o", color=BLUE, markersize=4, label="Pareto front")
        ax.axvline(front["log2_target"].iloc[0], color="0.3", linewidth=0.8, linestyle="--", label="target")
        if not (best := front[front["best"]]).empty:
            ax.plot(best[_X], best[y], "*", color=ORANGE, markersize=11, label="best")
    _number(ax, listed, y)


def _bars(ax: Axes, result: Result, listed: pd.DataFrame) -> None:
    names, left, rows = point_names(result.manifest), np.zeros(len(listed)), np.arange(len(listed))
    for part, colour in zip((*PARTS, "write"), _COLOURS, strict=True):
        if (share := (100 * listed[f"{part}_energy_j"] / listed["energy_j"]).to_numpy()).any():
            ax.barh(rows, share, left=left, color=colour, label=part_text(part))
            left += share
    labels = [
        f"{textwrap.shorten(names[own], 125)}  {row + 1:>2}" for row, own in enumerate(listed["point_id"])
    ]
    ax.set_yticks(rows, labels, parse_math=False, fontsize=7.5)
    ax.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xlabel="Share of the energy (%)")
    totals = [EngFormatter("J")(float(f"{energy:.3g}")) for energy in listed["energy_j"]]
    ax.secondary_yaxis("right").set_yticks(rows, totals, fontsize=7.5)


def efficiency_figure(result: Result) -> Figure:
    """If the result has a Pareto front, only that is listed, and those that meet the target come first."""
    everything = (
        result.costs
        if result.pareto.empty
        else result.pareto.sort_values("meets_target", ascending=False, kind="stable")
    )
    listed = everything.head(_MOST_LISTED)
    heights = 4.6, 1.2 + 0.16 * len(listed)
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for ax, y in zip(top.subplots(1, 2), _EFFICIENCIES, strict=True):
        _scatter(ax, result, listed, y)
    if not result.pareto.empty:
        top.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    _bars(bottom.subplots(), result, listed)
    bottom.legend(loc="outside upper right", ncols=8, frameon=False, fontsize="small")
    hidden = len(everything) - len(listed)
    note = "Rates after all retries. Most small ones rest on the tail law; see extrapolated in costs.csv."
    bottom.supxlabel(note + f" {hidden} more are not listed." * bool(hidden), fontsize="small", color="0.35")
    return figure
