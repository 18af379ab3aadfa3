"""Failure rate and attempts against a swept key."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from device_models.array_types import Floats
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import FOLLOWS, is_fraction
from xbarlab._results.result import Result
from xbarlab._views.labels import (
    COLOURS,
    key_title,
    printable,
    retry_limit_text,
    shown_retry_limits,
    value_text,
)

_MARKERS = "os^DvP"
_DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (3, 1.2, 1, 1.2)), (0, (1, 1.2)))
_COMPUTED = {False: ("+", "computed"), True: ("x", "computed, beyond what ngspice has checked")}
_SAMPLED = ["trials", "failures", "failure_rate", "ci_low", "ci_high", "mean_attempts"]
_Y_TITLES = {
    "failure_rate": "Failure rate",
    "mean_attempts": "Mean attempts",
    "log2_failure_rate": "Failure rate, log2",
}


class Series(NamedTuple):
    """One design along one axis, with a line for each retry budget."""

    case: str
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


def natural_x(result: Result, rows: pd.DataFrame) -> str:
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


def series_of(result: Result, case_rows: pd.DataFrame, x: str) -> Iterator[Series]:
    case, ideal = (
        case_rows["case"].iloc[0],
        {
            point["point_id"]: ", ".join(filter(None, (point["ideal_parts"], point.get("imported_parts"))))
            for point in result.manifest["points"]
        },
    )
    others = [key for key in _varying(result, case_rows) if key != x]
    for _, rows in case_rows.groupby(["case", *others], sort=False):
        parts = [printable(case)] * (
            len({point["case"] for point in result.manifest["points"]}) > 1 or not others
        )
        parts += [f"{key} = {value_text(key, rows[key].iloc[0])}" for key in others]
        notes = set(rows["point_id"].map(ideal))
        note = (
            "" if notes == {""} else f" ({notes.pop()})" if len(notes) == 1 else " (partly ideal or imported)"
        )
        yield Series(case, ", ".join(parts) + note, rows)


def cases_of(result: Result) -> list[pd.DataFrame]:
    """Sampled and computed rates side by side. What a folder lacks of either is NaN."""
    tables = [table for table in (result.curves, result.tails) if not table.empty]
    if not tables:
        raise CampaignError(f"{result.folder} has no curves; `xbarlab run` or `xbarlab tails` makes them")
    rows, computed = tables[0], ["log2_failure_rate", "extrapolated"]
    if len(tables) > 1:
        rows = rows.merge(tables[1][["point_id", "retries", *computed]], how="left")
        only_computed = tables[1][~tables[1]["point_id"].isin(rows["point_id"])]
        rows = pd.concat([rows, only_computed], ignore_index=True) if len(only_computed) else rows
    missing = dict.fromkeys(set(_SAMPLED + computed) - set(rows), np.nan)
    return [own for _, own in rows.assign(**missing).groupby("case", sort=False)]


def _x_axis(ax: Axes, x: str, values: "pd.Series[Any]") -> "dict[object, float]":
    """Lay the axis out, and say where each value lies."""
    ax.set_xlabel(key_title(x))
    if not pd.api.types.is_any_real_numeric_dtype(values):
        places = {value: float(place) for place, value in enumerate(values.unique())}
        names = [textwrap.fill(value_text(x, value), 14) for value in places]
        ax.set_xticks(list(places.values()), names, parse_math=False, rotation=0 if len(names) < 8 else 90)
        ax.set_xlim(-0.5, len(places) - 0.5)
        return places
    counts = pd.api.types.is_integer_dtype(values)
    if values.min() > 0 and values.max() >= (8 if counts else 30) * values.min():
        ax.set_xscale("log")
    if counts and values.nunique() <= 12:
        ax.set_xticks(values.unique(), [str(value) for value in values.unique()])
        ax.set_xticks([], minor=True)
    if is_fraction(x):
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.6g}"))
    return {value: float(value) for value in values}


def _budget_style(rank: int, colour: str, joined: bool) -> dict[str, Any]:
    style = {"color": colour, "markersize": 3.5, "markeredgewidth": 0.7, "linewidth": 1.0 if rank else 1.5}
    return style | {
        "linestyle": _DASHES[rank] if joined else "none",
        "markerfacecolor": "white" if rank else colour,
    }


def _draw_rates(
    ax: Axes, at: Floats, rows: pd.DataFrame, style: dict[str, Any], y: str, joined: bool
) -> None:
    scale, colour = np.log2 if y == "log2_failure_rate" else np.asarray, style["color"]
    if rows["log2_failure_rate"].notna().any():
        computed = scale(2.0 ** rows["log2_failure_rate"].to_numpy())
        line: dict[str, Any] = style | {"marker": "none", "zorder": 1, "label": style["label"] + ", computed"}
        ax.plot(at, computed, **line)
        for beyond, (marker, _) in _COMPUTED.items():
            own = rows["extrapolated"].eq(beyond).to_numpy()
            ax.plot(
                at[own], computed[own], marker, color=colour, markersize=4.5, markeredgewidth=0.6, zorder=1
            )
        style = style | {"linestyle": "none"}
    if rows["trials"].isna().all():
        return
    low, high = scale(np.maximum(rows["ci_low"].to_numpy(), 1e-30)), scale(rows["ci_high"].to_numpy())
    failed, first = rows["failures"].to_numpy() > 0, rows["retries"].to_numpy() == 0
    if y == "log2_failure_rate":  # A band down from a bound would cover the whole panel.
        ax.vlines(at[failed], low[failed], high[failed], color=colour, alpha=0.3, linewidth=4)
    elif joined and len(rows) > 1:
        # The bound for no failures is the same for every budget, and is drawn only once.
        ax.fill_between(at, low, high, where=(failed | first).tolist(), color=colour, alpha=0.13, linewidth=0)
    else:
        ax.vlines(at, low, high, color=colour, alpha=0.3, linewidth=4)
    ax.scatter(at[first & ~failed], high[first & ~failed], marker="_", color=colour, linewidths=1)
    # Where nothing failed there is no point: an upper bound is not a rate.
    ax.plot(at, scale(rows["failure_rate"].where(failed).to_numpy()), **style)


def draw(
    ax: Axes, series: Sequence[Series], x: str, y: str, colors: Sequence[str] = COLOURS
) -> dict[str, Line2D]:
    """Returns the legend's entries."""
    everything = pd.concat([one.rows for one in series])
    places, most = _x_axis(ax, x, everything[x]), int(everything["retries"].max())
    budgets = shown_retry_limits(most)
    joined, entries = pd.api.types.is_any_real_numeric_dtype(everything[x]), {}
    for index, one in enumerate(series):
        colour, marker = colors[index % len(colors)], _MARKERS[(index + index // 6) % 6]
        entries[one.label] = Line2D([], [], marker=marker, **_budget_style(0, colour, joined))
        for rank, budget in enumerate(budgets):
            rows = one.rows[one.rows["retries"] == budget]
            rows = rows.assign(place=rows[x].map(places)).sort_values("place")
            at = rows["place"].to_numpy(dtype=float)
            if not joined:  # Side by side within their place.
                sharing = [i for i, other in enumerate(series) if x != "case" or other.case == one.case]
                at = at + 0.6 * ((sharing.index(index) + (rank + 0.5) / len(budgets)) / len(sharing) - 0.5)
            label, style = f"{one.label}, {retry_limit_text(budget)}", _budget_style(rank, colour, joined)
            if y != "mean_attempts":
                _draw_rates(ax, at, rows, style | {"label": label, "marker": marker}, y, joined)
            elif budget or not most:
                ax.plot(at, rows[y], label=label, marker=marker, **style)
    ax.set_ylabel(_Y_TITLES[y])
    ax.grid(True, color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    if y == "failure_rate":
        ax.set_yscale("log")
        least = 0.4 / everything["trials"].fillna(1e7).max()
        ax.set_ylim(min(0.1, least / 30 if everything["log2_failure_rate"].notna().any() else least), 1.5)
        ax.yaxis.set_minor_formatter(NullFormatter())
    for beyond, (marker, text) in _COMPUTED.items():
        if y != "mean_attempts" and everything["extrapolated"].eq(beyond).any():
            entries[text] = Line2D([], [], marker=marker, color="0.25", linestyle="none", markeredgewidth=0.6)
    if joined:
        return entries | {
            retry_limit_text(b): Line2D([], [], **_budget_style(r, "0.25", True))
            for r, b in enumerate(budgets)
        }
    later = f"to the right, {', '.join(map(str, budgets[1:]))} retries"
    return entries | ({later: Line2D([], [], marker="o", **_budget_style(1, "0.25", False))} if most else {})


def add_legend(ax: Axes, entries: dict[str, Line2D], **place: Any) -> None:
    box = ax.legend(list(entries.values()), ["."] * len(entries), fontsize="small", handlelength=2.6, **place)
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set(text=textwrap.fill(label, 48), parse_math=False)  # A leading _ or a $ is text, not markup.


def plot(
    result: Result,
    *,
    x: str | None = None,
    y: str = "failure_rate",
    cases: str | Sequence[str] | None = None,
    colors: Sequence[str] = COLOURS,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line per design and retry budget, with 95% bands.

    If the result has tails, they are the lines, and the sampled rates are points on top.

    Args:
        result: From ``run`` or ``load``.
        x: A swept key, or ``"case"``; by default the first case's swept sigma. If some cases sweep it,
            those that only sweep other keys are left out.
        y: ``"failure_rate"``, ``"mean_attempts"``, or ``"log2_failure_rate"`` for the whole of the tails.
        cases: The names of those to draw, in this order; all by default.
        colors: matplotlib's, for each design in turn.
        ax: Where to draw; by default a new pyplot figure.
    """
    if not isinstance(result, Result):
        raise CampaignError(
            f"plot takes a result, not a {type(result).__name__}; open a folder with xbarlab.load"
        )
    tables = {rows["case"].iloc[0]: rows for rows in cases_of(result)}
    names = list(tables) if cases is None else [cases] if isinstance(cases, str) else list(cases)
    if not names or not set(names) <= tables.keys():
        raise CampaignError(f"cannot plot the cases {names}; choose from {list(tables)}")
    if isinstance(colors, str) or not colors or not all(map(is_color_like, colors)):
        raise CampaignError(f"colors is {colors!r}; give a list of matplotlib's colours")
    chosen = [tables[name] for name in names]
    x = x or natural_x(result, chosen[0])
    for name, value, options in (("x", x, [*result.manifest["keys"], "case"]), ("y", y, list(_Y_TITLES))):
        if value not in options:
            raise CampaignError(f"cannot plot {name} = {value!r}; choose from {', '.join(options)}")
    if any(x in _varying(result, rows) for rows in chosen):
        chosen = [rows for rows in chosen if x in (_varying(result, rows) or [x])]
    series = [one for rows in chosen for one in series_of(result, rows, x)]
    crowded = len(series) > 4
    if ax is None:
        from matplotlib import pyplot

        size = (10.5, max(4.8, 1.5 + 0.33 * len(series))) if crowded else None
        ax = pyplot.subplots(layout="constrained", figsize=size)[1]
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if crowded else {}
    add_legend(ax, draw(ax, series, x, y, colors), framealpha=0.85, **beside)
    return ax
