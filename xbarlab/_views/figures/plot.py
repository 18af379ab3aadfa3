"""The public ``plot`` function, which draws a result's curves on axes that the user can go on to edit."""

from collections.abc import Collection, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like

from xbarlab._base.errors import CampaignError
from xbarlab._results.result import Result
from xbarlab._views.figures.curves import Y_TITLES, add_legend, draw_curves
from xbarlab._views.labels import COLOURS
from xbarlab._views.series import Series, default_x_key, rates_by_case, split_into_series, swept_keys

_MAX_SERIES_WITH_INNER_LEGEND = 4
"""The legend of more series would cover their lines, so it goes beside the axes."""


def _chosen_cases(result: Result, cases: str | Sequence[str] | None) -> list[pd.DataFrame]:
    """Return the rates of the named cases, in the order given."""
    rates = rates_by_case(result)
    if cases is None:
        names = list(rates)
    elif isinstance(cases, str):
        names = [cases]
    else:
        names = list(cases)
    if not names or not set(names) <= rates.keys():
        raise CampaignError(f"cannot plot the cases {names}; choose from {list(rates)}")
    return [rates[name] for name in names]


def _require_option(argument: str, value: str, options: Collection[str]) -> None:
    if value not in options:
        raise CampaignError(f"cannot plot {argument} = {value!r}; choose from {', '.join(options)}")


def _series_along(result: Result, cases: list[pd.DataFrame], x_key: str) -> list[Series]:
    """Return the cases' series. If some cases sweep ``x_key``, those that sweep only others are left out."""
    keys_of_cases = [swept_keys(result, case_rows) for case_rows in cases]
    is_swept = any(x_key in keys for keys in keys_of_cases)
    series: list[Series] = []
    for case_rows, keys in zip(cases, keys_of_cases, strict=True):
        sweeps_only_others = bool(keys) and x_key not in keys
        if not (is_swept and sweeps_only_others):
            series += split_into_series(result, case_rows, x_key)
    return series


def _new_axes(series_count: int) -> Axes:
    """Return the axes of a new pyplot figure that has room for its legend."""
    from matplotlib import pyplot  # Only this needs pyplot, with its backend and its global state.

    size_inches = None
    if series_count > _MAX_SERIES_WITH_INNER_LEGEND:
        size_inches = (10.5, max(4.8, 1.5 + 0.33 * series_count))
    _, axes = pyplot.subplots(layout="constrained", figsize=size_inches)
    return axes


def plot(
    result: Result,
    *,
    x: str | None = None,
    y: str = "failure_rate",
    cases: str | Sequence[str] | None = None,
    colors: Sequence[str] = COLOURS,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line for each design and retry limit, with 95% bands, and return the axes.

    If the result has tails, they are the lines, and the sampled rates are points on top.

    Args:
        result: What ``run`` or ``load`` returned.
        x: A swept key, or ``"case"``; by default the first case's swept sigma. If some cases sweep it,
            those that only sweep other keys are left out.
        y: ``"failure_rate"``, ``"mean_attempts"``, or ``"log2_failure_rate"`` for the whole of the tails.
        cases: The names of the cases to draw, in this order; all by default.
        colors: A matplotlib colour for each design in turn.
        ax: Where to draw; by default a new pyplot figure.
    """
    if not isinstance(result, Result):
        raise CampaignError(
            f"plot takes a result, not a {type(result).__name__}; open a folder with xbarlab.load, "
            "or draw a table with its own plot method"
        )
    chosen_cases = _chosen_cases(result, cases)
    if isinstance(colors, str) or not colors or not all(map(is_color_like, colors)):
        raise CampaignError(f"colors is {colors!r}; give a list of matplotlib's colours")
    x_key = x or default_x_key(result, chosen_cases[0])
    _require_option("x", x_key, [*result.manifest["keys"], "case"])
    _require_option("y", y, list(Y_TITLES))

    series = _series_along(result, chosen_cases, x_key)
    if ax is None:
        ax = _new_axes(len(series))
    legend_entries = draw_curves(ax, series, x_key, y, colors)
    if len(series) > _MAX_SERIES_WITH_INNER_LEGEND:
        add_legend(ax, legend_entries, framealpha=0.85, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        add_legend(ax, legend_entries, framealpha=0.85)
    return ax
