"""Lays out curves.png and tails.png: a panel for each swept key, and more where one would be crowded."""

import math
import textwrap
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas.api.types import is_any_real_numeric_dtype

from xbarlab._results.result import Result
from xbarlab._views.figures.curves import add_legend, draw_curves
from xbarlab._views.figures.style import add_footnote
from xbarlab._views.labels import COLOURS, are_unknown, computed_rate_text
from xbarlab._views.series import Series, default_x_key, rates_by_case, split_into_series

_MAX_SERIES_PER_PANEL = len(COLOURS)
_MAX_PANELS = 12
_MAX_COLUMNS = 2
_PANEL_WIDTH_INCHES = 7.2
_PANEL_HEIGHT_INCHES = 4.8
_PANEL_WITH_ATTEMPTS_HEIGHT_INCHES = 5.8


class _CurvePanel(NamedTuple):
    """The series that are drawn together, along one key."""

    x_key: str
    series: list[Series]
    colours: tuple[str, ...]


def _split_into_panels(result: Result) -> list[_CurvePanel]:
    series_by_key: dict[str, list[Series]] = {}
    for case_rows in rates_by_case(result).values():
        x_key = default_x_key(result, case_rows)
        series_by_key.setdefault(x_key, []).extend(split_into_series(result, case_rows, x_key))
    panels: list[_CurvePanel] = []
    for x_key, series in series_by_key.items():
        for start in range(0, len(series), _MAX_SERIES_PER_PANEL):
            # The colours go on from the last panel, so that two designs share one only if they must.
            first_colour = sum(len(panel.series) for panel in panels) % len(COLOURS)
            colours = (*COLOURS[first_colour:], *COLOURS[:first_colour])
            panels.append(_CurvePanel(x_key, series[start : start + _MAX_SERIES_PER_PANEL], colours))
    return panels


def _draw_rate_panel(axes: Axes, result: Result, panel: _CurvePanel, y_column: str) -> bool:
    """Draw failure rates and a level line at the target that was searched for. Return whether that shows."""
    legend_entries = draw_curves(axes, panel.series, panel.x_key, y_column, panel.colours)
    add_legend(axes, legend_entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    if result.tolerance.empty:
        return False
    log2_target = result.tolerance["log2_target"].iloc[0]
    level = log2_target if y_column == "log2_failure_rate" else 2**log2_target
    axes.axhline(level, color="0.3", linewidth=0.7, dashes=(8, 4))
    bottom, top = axes.get_ylim()
    return bottom <= level <= top


def _footnote(result: Result, has_lines: bool, shows_target: bool, hidden_panel_count: int) -> str:
    """Return the text below the overview, which says how to read its marks."""
    lines = []
    if not result.curves.empty:
        fewest = result.curves["trials"].min()
        most = result.curves["trials"].max()
        trials = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        lines.append(
            f"Each point has {trials} trials. "
            "Bands are 95% intervals; a dash is an upper bound where nothing failed."
        )
    if has_lines and not result.tails.empty:
        lines.append("Lines only join the computed rates, and between distant ones can lie far too low.")
    if "log2_ci_high" in result.tails and result.tails["log2_ci_high"].notna().any():
        lines.append("The rates are from importance sampling, and the bars through them are 95% intervals.")
        if unknown_count := are_unknown(result.tails).sum():
            lines.append(
                f"Not drawn, since the time ran out before they had an estimate: {unknown_count} rates."
            )
    if shows_target:
        target = computed_rate_text(result.tolerance["log2_target"].iloc[0])
        lines.append(f"The level line is the target, {target}.")
    if hidden_panel_count:
        lines.append(f"{hidden_panel_count} more panels are not drawn.")
    return "\n".join(textwrap.fill(line, width=120) for line in lines)


def overview_figure(result: Result, y_column: str) -> Figure:
    """Return a figure of every design's ``"failure_rate"`` or ``"log2_failure_rate"``.

    Where trials were retried, each panel of sampled rates has a strip of mean attempts below it.
    """
    all_panels = _split_into_panels(result)
    panels = all_panels[:_MAX_PANELS]
    shows_attempts = y_column == "failure_rate" and result.curves["retries"].max() > 0

    column_count = min(len(panels), _MAX_COLUMNS)
    row_count = math.ceil(len(panels) / column_count)
    panel_height = _PANEL_WITH_ATTEMPTS_HEIGHT_INCHES if shows_attempts else _PANEL_HEIGHT_INCHES
    size = (_PANEL_WIDTH_INCHES * column_count, panel_height * row_count)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(row_count, column_count)

    shows_target = False
    for index, panel in enumerate(panels):
        if shows_attempts:
            strips = grid[index].subgridspec(2, 1, height_ratios=(3, 1.1))
            rate_axes = figure.add_subplot(strips[0])
            rate_axes.tick_params(labelbottom=False)
            attempt_axes = figure.add_subplot(strips[1], sharex=rate_axes)
            draw_curves(attempt_axes, panel.series, panel.x_key, "mean_attempts", panel.colours)
            shows_target |= _draw_rate_panel(rate_axes, result, panel, y_column)
            rate_axes.set_xlabel("")
        else:
            shows_target |= _draw_rate_panel(figure.add_subplot(grid[index]), result, panel, y_column)
    has_lines = any(is_any_real_numeric_dtype(panel.series[0].rows[panel.x_key]) for panel in panels)
    add_footnote(figure, _footnote(result, has_lines, shows_target, len(all_panels) - len(panels)))
    return figure
