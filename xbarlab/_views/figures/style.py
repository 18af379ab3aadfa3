"""The touches that several figures share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

LIST_FONT_SIZE = 7.5
"""A chart with a row for each design names the rows in this size, in points, so that dozens of them fit."""


def add_grid(axes: Axes, grey: str = "0.9") -> None:
    """Draw a faint grid."""
    axes.grid(True, color=grey, linewidth=0.6)


def add_footnote(figure: FigureBase, text: str) -> None:
    """Write small grey text below a figure."""
    figure.supxlabel(text, fontsize="small", color="0.35")


def top_down_limits(row_count: int) -> tuple[float, float]:
    """Return the limits of a y axis that lists rows 0, 1, ... from the top, with a margin at each end."""
    return row_count - 0.4, -0.6


APPROXIMATE_RING: dict[str, Any] = {
    "marker": "o",
    "linestyle": "none",
    "markersize": 9,
    "markerfacecolor": "none",
    "markeredgecolor": "red",
    "markeredgewidth": 0.7,
}
"""This is drawn around a rate that has a reason in its column ``approximate``."""
APPROXIMATE_LEGEND = "approximate, and may be far off"
