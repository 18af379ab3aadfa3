"""Failure rate and attempts against a swept key."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogFormatter

from xbarlab._errors import CampaignError
from xbarlab._labels import key_title, printable, value_text
from xbarlab._result import Result
from xbarlab._schema import FOLLOWS, is_fraction

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^DvP"
_DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (3, 1.2, 1, 1.2)), (0, (1, 1.2)))
_Y_TITLES = {"failure_rate": "Decryption failure rate", "mean_attempts": "Mean attempts"}
_MAX_PANELS = 12


@dataclass(frozen=True)
class _Series:
    """One design along one axis, with a line for each retry budget."""

    label: str
    rows: pd.DataFrame


def _varying(result: Result, rows: pd.DataFrame) -> list[str]:
    """The keys that one case's rows sweep. A key that only follows another is no axis."""
    swept = {
        key
        for point in result.manifest["points"]
        if point["case"] == rows["case"].iloc[0]
        for key in point["swept"]
    }
    return [key for key in result.manifest["keys"] if key in swept and rows[key].nunique() > 1]


def _natural_x(result: Result, rows: pd.DataFrame) -> str:
    """A sigma if one is swept, and of several keys the one with most values."""
    keys = _varying(result, rows)
    ranks = {
        k: (
            is_fraction(k),
            pd.api.types.is_any_real_numeric_dtype(rows[k]),
            k not in FOLLOWS,
            rows[k].nunique(),
        )
        for k in keys
    }
    return max(keys, key=ranks.__getitem__, default="case")


def _series(result: Result, case_rows: pd.DataFrame, x: str) -> Iterator[_Series]:
    case, ideal = case_rows["case"].iloc[0], result.summary.set_index("point_id")["ideal_parts"]
    others = [key for key in _varying(result, case_rows) if key != x]
    for _, rows in case_rows.groupby(["case", *others], sort=False):
        parts = [printable(case)] * (result.curves["case"].nunique() > 1 or not others)
        parts += [f"{key} = {value_text(key, rows[key].iloc[0])}" for key in others]
        notes = set(ideal[rows["point_id"]])
        note = "" if notes == {""} else f" ({notes.pop()})" if len(notes) == 1 else " (partly ideal)"
        yield _Series(", ".join(parts) + note, rows)


def _cases(result: Result) -> list[pd.DataFrame]:
    if result.curves.empty or result.summary.empty:
        raise CampaignError(f"{result.folder} has no curves; `xbarlab run` makes them")
    return [rows for _, rows in result.curves.groupby("case", sort=False)]


def _x_axis(ax: Axes, x: str, values: "pd.Series[Any]") -> "dict[object, float]":
    """Lay the axis out, and say where each value lies."""
    ax.set_xlabel(key_title(x))
    if not pd.api.types.is_any_real_numeric_dtype(values):
        places = {value: float(place) for place, value in enumerate(values.unique())}
        names = [textwrap.fill(value_text(x, value), 16) for value in places]
        ax.set_xticks(list(places.values()), names, parse_math=False, rotation=0 if len(names) < 7 else 90)
        ax.set_xlim(-0.5, len(places) - 0.5)
        return places
    if values.min() > 0 and values.max() >= 30 * values.min():
        ax.set_xscale("log")
    if is_fraction(x):
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.6g}"))
    return {value: float(value) for value in values}


def _draw(ax: Axes, series: Sequence[_Series], x: str, y: str, legend: bool = True) -> None:
    everything = pd.concat([one.rows for one in series])
    places = _x_axis(ax, x, everything[x])
    budgets = sorted(everything["retries"].unique())
    floor = min(0.1, 0.4 / everything["trials"].max())
    joined = pd.api.types.is_any_real_numeric_dtype(everything[x])
    handles = []
    for index, one in enumerate(series):
        style = {
            "color": _COLOURS[index % 6],
            "marker": _MARKERS[(index + index // 6) % 6],
            "markersize": 3.5,
        }
        handles.append(Line2D([], [], **style))  # type: ignore[arg-type]
        for budget in budgets:
            rows = one.rows[one.rows["retries"] == budget]
            rows = rows.assign(place=rows[x].map(places)).sort_values("place")
            at, first = rows["place"].to_numpy(), budget == 0
            line: dict[str, Any] = style | {
                "linestyle": _DASHES[budget % 4],
                "linewidth": 1.5 if first else 1.0,
            }
            line |= {"markerfacecolor": style["color"] if first else "white", "markeredgewidth": 0.7}
            if not joined:
                at, line["linestyle"] = (
                    at + 0.6 * ((index * len(budgets) + budget + 0.5) / (len(series) * len(budgets)) - 0.5),
                    "none",
                )
            if y == "failure_rate":
                low = np.maximum(rows["ci_low"], floor / 10)
                if joined and len(rows) > 1:
                    ax.fill_between(at, low, rows["ci_high"], color=line["color"], alpha=0.11, linewidth=0)
                else:
                    ax.vlines(at, low, rows["ci_high"], color=line["color"], alpha=0.3, linewidth=4)
            if y == "failure_rate" or budget or len(budgets) == 1:
                # Where nothing failed there is only the band: an upper bound is not a rate.
                ax.plot(at, rows[y].where(rows[y] > 0), label=f"{one.label}, {_budget_text(budget)}", **line)
    ax.set_ylabel(_Y_TITLES[y])
    ax.grid(True, color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    if y == "failure_rate":
        ax.set_yscale("log")
        ax.set_ylim(floor, 1.5)
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0, 0)))
    if legend:
        _legend(ax, handles, [one.label for one in series], budgets, joined)


def _budget_text(budget: int) -> str:
    return {0: "no retry", 1: "1 retry"}.get(budget, f"{budget} retries")


def _legend(ax: Axes, handles: list[Line2D], labels: list[str], budgets: Sequence[int], joined: bool) -> None:
    if joined:
        shown = budgets[:4]
        handles += [
            Line2D([], [], color="0.25", linestyle=_DASHES[b], linewidth=1.0 if b else 1.5) for b in shown
        ]
        labels += [_budget_text(b) + (f", {b + 4}, ..." if b + 4 in budgets else "") for b in shown]
    elif len(budgets) > 1:
        handles.append(Line2D([], [], color="0.25", linestyle="none", marker="o", markerfacecolor="white"))
        labels.append(f"then 1 to {budgets[-1]} retries")
    wrapped = [textwrap.fill(label, 48) for label in labels]
    box = ax.legend(
        handles,
        ["."] * len(labels),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
        fontsize="small",
        handlelength=2.6,
    )
    for text, label in zip(
        box.get_texts(), wrapped, strict=True
    ):  # A leading _ or a $ is text here, not markup.
        text.set(text=label, parse_math=False)


def plot(result: Result, *, x: str | None = None, y: str = "failure_rate", ax: Axes | None = None) -> Axes:
    """Draw a line per design and retry budget, with 95% bands.

    Args:
        result: From ``run`` or ``load``.
        x: A swept key, or ``"case"``; by default the first case's swept sigma.
        y: ``"failure_rate"`` or ``"mean_attempts"``.
        ax: Where to draw; by default a new pyplot figure.
    """
    cases = _cases(result)
    x = x or _natural_x(result, cases[0])
    for name, value, options in (("x", x, [*result.manifest["keys"], "case"]), ("y", y, list(_Y_TITLES))):
        if value not in options:
            raise CampaignError(f"cannot plot {name} = {value!r}; choose from {', '.join(options)}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    _draw(ax, [one for rows in cases for one in _series(result, rows, x)], x, y)
    return ax


def render_figure(result: Result) -> dict[str, bytes]:
    """curves.png and curves.svg: a panel for each swept axis, and more where one would be crowded."""
    by_axis: dict[str, list[_Series]] = {}
    for rows in _cases(result):
        by_axis.setdefault(x := _natural_x(result, rows), []).extend(_series(result, rows, x))
    panels = [
        (x, series[start : start + 6]) for x, series in by_axis.items() for start in range(0, len(series), 6)
    ]
    hidden, panels = len(panels[_MAX_PANELS:]), panels[:_MAX_PANELS]
    columns = min(len(panels), 2)
    rows_of_panels, retried = math.ceil(len(panels) / columns), result.curves["retries"].max() > 0
    with matplotlib.rc_context({"svg.hashsalt": "xbarlab", "font.size": 9.5}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(
            figsize=(7.2 * columns, (5.8 if retried else 4.4) * rows_of_panels), layout="constrained"
        )
        grid = figure.add_gridspec(rows_of_panels, columns)
        for index, (x, series) in enumerate(panels):
            cell = grid[divmod(index, columns)]
            if retried:
                halves = cell.subgridspec(2, 1, height_ratios=(3, 1.1))
                top = figure.add_subplot(halves[0])
                top.tick_params(labelbottom=False)
                bottom = figure.add_subplot(halves[1], sharex=top)
                _draw(bottom, series, x, "mean_attempts", legend=False)
            else:
                top = figure.add_subplot(cell)
            _draw(top, series, x, "failure_rate")
            top.set_xlabel("" if retried else top.get_xlabel())
        trials = sorted(result.curves["trials"].unique())
        count = f"{trials[0]:,}" + (f" to {trials[-1]:,}" if len(trials) > 1 else "")
        note = f"{count} decryptions a point. Bands are 95% intervals; without a marker, upper bounds."
        figure.supxlabel(
            note + f" {hidden} more panels are not drawn." * bool(hidden), fontsize="small", color="0.35"
        )
        images = {}
        for kind, metadata in (("png", {"Software": None}), ("svg", {"Date": None, "Creator": None})):
            figure.savefig(image := io.BytesIO(), format=kind, dpi=200, metadata=metadata)
            images[f"curves.{kind}"] = image.getvalue()
    return images
