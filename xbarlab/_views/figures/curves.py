"""Draws one panel of failure rates, or of mean attempts, against a swept key.

Each design has a colour and a marker, and each retry limit has a pattern of dashes. Along a key whose values
are not numbers, the points stand side by side and no line joins them.
"""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter
from pandas.api.types import is_any_real_numeric_dtype, is_integer_dtype

from device_models.array_types import Floats
from xbarlab._campaign.keys import is_fraction
from xbarlab._views.figures.style import APPROXIMATE_LEGEND, APPROXIMATE_RING, add_grid
from xbarlab._views.labels import (
    COLOURS,
    are_approximate,
    key_title,
    retry_limit_text,
    shown_retry_limits,
    value_text,
)
from xbarlab._views.series import Series

Y_TITLES = {
    "failure_rate": "Failure rate",
    "mean_attempts": "Mean attempts",
    "log2_failure_rate": "Failure rate, log2",
}
"""These are the columns that can be plotted, with the titles of their axes."""

_MARKERS = "os^DvP"
_DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (3, 1.2, 1, 1.2)), (0, (1, 1.2)))
"""There is one pattern for each of the retry limits that are shown."""
_COMPUTED_MARKS = {False: ("+", "computed"), True: ("x", "computed, beyond what ngspice has checked")}
"""A computed rate's marker and legend text depend on whether it is extrapolated."""
_LEGEND_GREY = "0.25"

_LOG_AXIS_SPAN = 30
"""An axis is logarithmic if its largest value is this many times its smallest."""
_LOG_AXIS_SPAN_OF_COUNTS = 8
"""Counts, such as rows, are mostly swept by doubling, so their axis turns logarithmic sooner."""
_MAX_TICKED_COUNTS = 12
_MAX_UPRIGHT_NAMES = 7
_CATEGORY_WIDTH = 0.6
"""Points that stand side by side fill this share of the distance between two categories."""
_HIGHEST_LOG2_BOTTOM = -4
"""An axis in log2 goes down at least this far, so that rates near 1 do not look far apart."""
_LEAST_BOUND = 1e-30
"""This stands in for a lower bound of 0, which has no logarithm."""


class _RateLine(NamedTuple):
    """One design at one retry limit."""

    positions: Floats
    """Where each row lies on the x axis, in rising order."""
    rows: pd.DataFrame
    style: dict[str, Any]
    """The arguments of ``Axes.plot``, with a colour, a marker and a label."""


def _lay_out_category_axis(axes: Axes, x_key: str, values: "pd.Series[Any]") -> dict[object, float]:
    """Give each value a tick, and return where each lies."""
    positions = {value: float(position) for position, value in enumerate(values.unique())}
    names = [textwrap.fill(value_text(x_key, value), width=14) for value in positions]
    rotation = 0 if len(names) <= _MAX_UPRIGHT_NAMES else 90
    axes.set_xticks(list(positions.values()), names, parse_math=False, rotation=rotation)
    axes.set_xlim(-0.5, len(positions) - 0.5)
    return positions


def _lay_out_retry_axis(axes: Axes, retry_limits: list[int]) -> None:
    """Give each retry limit a tick where ``_category_offset`` puts it, for one design at one setting."""
    slot_fractions = (np.arange(len(retry_limits)) + 0.5) / len(retry_limits)
    axes.set_xticks(_CATEGORY_WIDTH * (slot_fractions - 0.5), list(map(retry_limit_text, retry_limits)))
    axes.set_xlim(-_CATEGORY_WIDTH / 2, _CATEGORY_WIDTH / 2)
    axes.set_xlabel("Retry limit")


def _lay_out_number_axis(axes: Axes, x_key: str, values: "pd.Series[Any]") -> dict[object, float]:
    """Choose the scale and the ticks, and return where each value lies."""
    are_counts = is_integer_dtype(values)
    log_span = _LOG_AXIS_SPAN_OF_COUNTS if are_counts else _LOG_AXIS_SPAN
    if values.min() > 0 and values.max() >= log_span * values.min():
        axes.set_xscale("log")
    if are_counts and values.nunique() <= _MAX_TICKED_COUNTS:
        axes.set_xticks(values.unique(), [str(value) for value in values.unique()])
        axes.set_xticks([], minor=True)
    if is_fraction(x_key):
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.6g}"))
    return {value: float(value) for value in values}


def _lay_out_y_axis(axes: Axes, y_column: str, all_rows: pd.DataFrame) -> None:
    axes.set_ylabel(Y_TITLES[y_column])
    if y_column == "log2_failure_rate" and all_rows[["log2_failure_rate", "trials"]].isna().all(axis=None):
        axes.set_yticks([])
    elif y_column == "log2_failure_rate" and axes.get_ylim()[0] > _HIGHEST_LOG2_BOTTOM:
        axes.set_ylim(_HIGHEST_LOG2_BOTTOM, 0.2)
    if y_column != "failure_rate":
        return
    # The axis ends a little below one failure in all trials, and lower where computed rates go on down.
    # A point that was only computed counts as ten million trials.
    lowest_rate = 0.4 / all_rows["trials"].fillna(1e7).max()
    if all_rows["log2_failure_rate"].notna().any():
        lowest_rate /= 30
    axes.set_yscale("log")
    axes.set_ylim(min(0.1, lowest_rate), 1.5)
    axes.yaxis.set_minor_formatter(NullFormatter())


def _marker(series_index: int) -> str:
    """Return a series' marker. Each time that the colours start again, the markers shift by one."""
    shift = series_index // len(_MARKERS)
    return _MARKERS[(series_index + shift) % len(_MARKERS)]


def _line_style(retry_rank: int, colour: str, joined: bool) -> dict[str, Any]:
    """Return the style of the first, second, ... retry limit shown. Retries are thinner, and hollow."""
    has_retries = retry_rank > 0
    return {
        "color": colour,
        "linestyle": _DASHES[retry_rank] if joined else "none",
        "linewidth": 1.0 if has_retries else 1.5,
        "markersize": 3.5,
        "markeredgewidth": 0.7,
        "markerfacecolor": "white" if has_retries else colour,
    }


def _category_offset(all_series: Sequence[Series], index: int, x_key: str, slot_fraction: float) -> float:
    """Return how far from a category's tick a series' point stands.

    The series that share the category have a slot each, and the point is ``slot_fraction`` across its own.
    """
    sharing = list(range(len(all_series)))
    if x_key == "case":
        sharing = [other for other in sharing if all_series[other].case == all_series[index].case]
    category_fraction = (sharing.index(index) + slot_fraction) / len(sharing)
    return _CATEGORY_WIDTH * (category_fraction - 0.5)


def _heights(rates: Floats, y_column: str) -> Floats:
    """Return where failure rates lie on the y axis."""
    return np.log2(rates) if y_column == "log2_failure_rate" else rates


def _draw_computed_rates(axes: Axes, line: _RateLine, y_column: str) -> None:
    """Draw a line through the computed rates, with marks that say which are extrapolated."""
    heights = _heights(2.0 ** line.rows["log2_failure_rate"].to_numpy(), y_column)
    style: dict[str, Any] = line.style | {"marker": "none", "label": f"{line.style['label']}, computed"}
    axes.plot(line.positions, heights, zorder=1, **style)
    for extrapolated, (marker, _) in _COMPUTED_MARKS.items():
        marked = line.rows["extrapolated"].eq(extrapolated).to_numpy()
        axes.plot(
            line.positions[marked],
            heights[marked],
            marker,
            color=style["color"],
            markersize=4.5,
            markeredgewidth=0.6,
            zorder=1,
        )
    if line.rows["log2_ci_high"].notna().any():
        low, high = (
            _heights(2.0 ** line.rows[f"log2_ci_{end}"].to_numpy(), y_column) for end in ("low", "high")
        )
        has_estimate = line.rows["log2_failure_rate"].notna().to_numpy()
        axes.vlines(
            line.positions[has_estimate],
            low[has_estimate],
            high[has_estimate],
            color=style["color"],
            linewidth=1.2,
            zorder=1,
        )
    doubted = are_approximate(line.rows)
    if doubted.any():
        axes.plot(line.positions[doubted], heights[doubted], **APPROXIMATE_RING)


def _draw_sampled_rates(axes: Axes, line: _RateLine, y_column: str, joined: bool) -> None:
    """Draw the sampled rates with their 95% intervals, and a dash at the upper bound where nothing failed."""
    positions, rows, style = line
    colour = style["color"]
    low = _heights(np.maximum(rows["ci_low"].to_numpy(), _LEAST_BOUND), y_column)
    high = _heights(rows["ci_high"].to_numpy(), y_column)
    failed = rows["failures"].to_numpy() > 0
    # The bound for no failures is the same for every retry limit, so it is drawn only for the first.
    shows_bound = ~failed & (rows["retries"].to_numpy() == 0)

    if y_column == "log2_failure_rate":  # A band down from a bound would cover the whole panel.
        axes.vlines(positions[failed], low[failed], high[failed], color=colour, alpha=0.3, linewidth=4)
    elif joined and len(rows) > 1:
        in_band = (failed | shows_bound).tolist()
        axes.fill_between(positions, low, high, where=in_band, color=colour, alpha=0.13, linewidth=0)
    else:
        axes.vlines(positions, low, high, color=colour, alpha=0.3, linewidth=4)
    axes.scatter(positions[shows_bound], high[shows_bound], marker="_", color=colour, linewidths=1)
    # Where nothing failed there is no point: an upper bound is not a rate.
    rates = rows["failure_rate"].where(failed).to_numpy()
    axes.plot(positions, _heights(rates, y_column), **style)


def _draw_rates(axes: Axes, line: _RateLine, y_column: str, joined: bool) -> None:
    """Draw a line's failure rates. If any are computed, the line joins those and not the sampled ones."""
    if line.rows["log2_failure_rate"].notna().any():
        _draw_computed_rates(axes, line, y_column)
        line = line._replace(style=line.style | {"linestyle": "none"})
    if line.rows["trials"].notna().any():
        _draw_sampled_rates(axes, line, y_column, joined)


def _computed_legend_entries(all_rows: pd.DataFrame) -> dict[str, Line2D]:
    all_rows = all_rows[all_rows["log2_failure_rate"].notna()]
    entries = {}
    for extrapolated, (marker, text) in _COMPUTED_MARKS.items():
        if all_rows["extrapolated"].eq(extrapolated).any():
            entries[text] = Line2D(
                [], [], marker=marker, color=_LEGEND_GREY, linestyle="none", markeredgewidth=0.6
            )
    if are_approximate(all_rows).any():
        entries[APPROXIMATE_LEGEND] = Line2D([], [], **APPROXIMATE_RING)
    return entries


def _retry_legend_entries(retry_limits: list[int], joined: bool, is_sampled: bool) -> dict[str, Line2D]:
    if joined:
        return {
            retry_limit_text(retry_limit): Line2D([], [], **_line_style(rank, _LEGEND_GREY, joined))
            for rank, retry_limit in enumerate(retry_limits)
        }
    if retry_limits == [0]:
        return {}
    if not is_sampled:
        return {
            f"left to right, {', '.join(map(str, retry_limits))} retries": Line2D([], [], linestyle="none")
        }
    text = f"to the right, {', '.join(map(str, retry_limits[1:]))} retries"
    return {text: Line2D([], [], marker="o", **_line_style(1, _LEGEND_GREY, joined))}


def draw_curves(
    axes: Axes, all_series: Sequence[Series], x_key: str, y_column: str, colours: Sequence[str] = COLOURS
) -> dict[str, Line2D]:
    """Draw a line for each series and retry limit, and return the entries of their legend by text.

    Args:
        axes: Where to draw.
        all_series: The designs to draw.
        x_key: The campaign key along the x axis, or ``"case"``.
        y_column: One of ``Y_TITLES``.
        colours: A colour for each series in turn.
    """
    all_rows = pd.concat([series.rows for series in all_series])
    retry_limits = shown_retry_limits(int(all_rows["retries"].max()))
    joined = is_any_real_numeric_dtype(all_rows[x_key])
    axes.set_xlabel(key_title(x_key))
    lay_out_x_axis = _lay_out_number_axis if joined else _lay_out_category_axis
    position_of_value = lay_out_x_axis(axes, x_key, all_rows[x_key])

    legend_entries = {}
    for index, series in enumerate(all_series):
        colour = colours[index % len(colours)]
        marker = _marker(index)
        legend_entries[series.label] = Line2D([], [], marker=marker, **_line_style(0, colour, joined))
        for rank, retry_limit in enumerate(retry_limits):
            rows = series.rows[series.rows["retries"] == retry_limit]
            rows = rows.assign(position=rows[x_key].map(position_of_value)).sort_values("position")
            positions = rows["position"].to_numpy(dtype=float)
            if not joined:
                slot_fraction = (rank + 0.5) / len(retry_limits)
                positions = positions + _category_offset(all_series, index, x_key, slot_fraction)
            label = f"{series.label}, {retry_limit_text(retry_limit)}"
            style = _line_style(rank, colour, joined)
            style.update(label=label, marker=marker)
            if y_column != "mean_attempts":
                _draw_rates(axes, _RateLine(positions, rows, style), y_column, joined)
            elif retry_limit > 0 or retry_limits == [0]:  # With no retry there is always one attempt.
                axes.plot(positions, rows["mean_attempts"], **style)

    add_grid(axes)
    axes.set_axisbelow(True)
    _lay_out_y_axis(axes, y_column, all_rows)
    if y_column != "mean_attempts":
        legend_entries |= _computed_legend_entries(all_rows)
    if x_key == "case" and all_rows["point_id"].nunique() == 1:
        _lay_out_retry_axis(axes, retry_limits)
        return legend_entries
    is_sampled = bool(all_rows["trials"].notna().any())
    return legend_entries | _retry_legend_entries(retry_limits, joined, is_sampled)


def add_legend(axes: Axes, entries: dict[str, Line2D], **options: Any) -> None:
    """Add a legend whose texts are shown as they are. The options are those of ``Axes.legend``."""
    # matplotlib takes a leading _ or a $ for markup, so the texts go in after the legend is made.
    placeholders = ["."] * len(entries)
    legend = axes.legend(list(entries.values()), placeholders, fontsize="small", handlelength=2.6, **options)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=textwrap.fill(label, width=48), parse_math=False)
