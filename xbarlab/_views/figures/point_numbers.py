"""Writes numbers beside the points of a scatter plot, where they cover no point and no other number.

All positions and sizes here are fractions of the axes' width and height.

The placing is written out because neither library for it serves: adjustText 1.4 leaves labels on top of
crowded points, and textalloc 1.2 cannot draw in a subfigure.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from device_models.array_types import Floats

_FONT_SIZE = 7
_CHARACTER_WIDTH = 0.0135
_LABEL_HEIGHT = 0.028
_DOT_RADIUS = 0.008
_SAME_SPOT = 0.02
"""Points that are closer than this both ways cannot be told apart, and share one label."""
_SIDE_GAP = 0.014
"""A label starts this far to the right or left of its point."""
_LINE_SPACING = 0.03
_MAX_LINES_AWAY = 9
_OUTSIDE_PENALTY = 9
"""A label that leaves the axes is as bad as one that covers this many things."""


def _ranges_text(numbers: list[int]) -> str:
    """Return rising numbers with each run of them written as a range.

    >>> _ranges_text([1, 3, 4, 5])
    '1, 3-5'
    """
    run_starts = np.flatnonzero(np.diff(numbers) > 1) + 1
    runs = np.split(numbers, run_starts)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _group_by_spot(positions: Floats) -> list[list[int]]:
    """Return the indices of the points, in groups that lie on the spot of their first."""
    groups: list[list[int]] = []
    for index, position in enumerate(positions):
        for group in groups:
            if (np.abs(positions[group[0]] - position) < _SAME_SPOT).all():
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def _candidate_boxes(position: Floats, text: str) -> list[Bbox]:
    """Return the places for a point's label, best first: right, left, and then ever further down and up."""
    size = np.array([_CHARACTER_WIDTH * len(text), _LABEL_HEIGHT])
    sideways = size[0] / 2 + _SIDE_GAP
    boxes = []
    for lines_away in range(_MAX_LINES_AWAY + 1):
        for x_offset in (sideways, -sideways):
            for line in sorted({-lines_away, lines_away}):
                centre = position + np.array([x_offset, _LINE_SPACING * line])
                boxes.append(Bbox([centre - size / 2, centre + size / 2]))
    return boxes


def _penalty(box: Bbox, occupied: list[Bbox]) -> int:
    penalty = box.count_overlaps(occupied)
    if min(box.min) < 0 or max(box.max) > 1:
        penalty += _OUTSIDE_PENALTY
    return penalty


def number_points(axes: Axes, points: Floats) -> None:
    """Label points, of shape (points, 2) in data coordinates, with 1, 2, ... in their order."""
    axes.autoscale_view()
    positions = (axes.transData + axes.transAxes.inverted()).transform(points)
    occupied = [Bbox([position - _DOT_RADIUS, position + _DOT_RADIUS]) for position in positions]
    for group in _group_by_spot(positions):
        position = positions[group[0]]
        text = _ranges_text([index + 1 for index in group])
        candidates = _candidate_boxes(position, text)
        box = min(candidates, key=lambda candidate: _penalty(candidate, occupied))
        occupied.append(box)

        # Only a label that is not in its usual place needs a line to its point.
        leader = None
        if box is not candidates[0]:
            leader = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0}
        axes.annotate(
            text,
            xy=tuple(position),
            xytext=tuple(box.get_points().mean(axis=0)),
            xycoords="axes fraction",
            fontsize=_FONT_SIZE,
            ha="center",
            va="center",
            arrowprops=leader,
        )
