"""Draws the error budget and the retry counts, each as bars that are split into shares."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xbarlab._results.result import Result
from xbarlab._views.figures.style import LIST_FONT_SIZE, add_footnote, top_down_limits
from xbarlab._views.labels import (
    AMBER,
    GREEN,
    ORANGE,
    PINK,
    SKY,
    part_text,
    point_names,
    retry_limit_text,
    round_to_digits,
    setting_text,
    swept_values,
)

_MAX_BARS = 40
_NAME_WIDTH = 60
_LEAST_LABELLED_SHARE = 0.06
_PART_COLOURS = {"cells": SKY, "wires": AMBER, "wires and selectors": AMBER, "tia": GREEN, "sac": PINK}
_OTHER_PART_COLOUR = "#F0E442"
_RETRY_COLOURS = ("0.88", SKY, GREEN, AMBER, PINK)
"""These are for no retry, one, two, three, and more."""
_FAILED = "failed in the end"


def _share_figure(shares: pd.DataFrame, colours: Sequence[str], notes: Sequence[str], title: str) -> Figure:
    """Return a bar for each row of some shares, named by the index, with a note at its right."""
    shown = shares.head(_MAX_BARS)
    unbroken_settings = [name.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}") for name in shown.index]
    names = [textwrap.fill(name, _NAME_WIDTH, max_lines=2) for name in unbroken_settings]
    row_height = 0.34 if any("\n" in name for name in names) else 0.24
    figure = Figure(figsize=(9, 1.2 + row_height * len(shown)), layout="constrained")
    axes = figure.add_subplot()
    rows = np.arange(len(shown))
    starts = shown.cumsum(axis=1) - shown
    for (label, widths), colour in zip(shown.items(), colours, strict=True):
        bars = axes.barh(rows, 100 * widths, left=100 * starts[label], color=colour, label=label)
        texts = [f"{width:.0%}" if width >= _LEAST_LABELLED_SHARE else "" for width in widths]
        axes.bar_label(bars, texts, label_type="center", size=LIST_FONT_SIZE)
    axes.set(xlabel=title, xlim=(0, 100), ylim=top_down_limits(len(shown)))
    axes.set_yticks(rows, names, parse_math=False, fontsize=LIST_FONT_SIZE)
    right_side = axes.secondary_yaxis("right")
    right_side.set_yticks(rows, notes[:_MAX_BARS], fontsize=LIST_FONT_SIZE)
    right_side.tick_params(length=0)
    figure.legend(loc="outside upper center", ncols=len(colours), frameon=False)
    if len(shares) > len(shown):
        add_footnote(figure, f"{len(shares) - len(shown)} more are only in the table.")
    return figure


def _budget_names(result: Result, budget: pd.DataFrame) -> list[str]:
    """Return the names of a budget's points, with the sigma that a search found in place of a swept one."""
    names = point_names(result.manifest)
    swept = swept_values(result.manifest)
    texts = []
    for row in budget.drop_duplicates("point_id").to_dict("records"):
        name = names[row["point_id"]]
        for key, value in swept[row["point_id"]].items():
            if isinstance(value, float) and isinstance(row[key], float) and row[key] != value:
                name = name.replace(setting_text(key, value), setting_text(key, round_to_digits(row[key], 3)))
        texts.append(name)
    return texts


def budget_figure(result: Result) -> Figure:
    """Return each part's share of the error variance, from budget.csv or else from limits.csv."""
    budget = result.limits
    if not result.budget.empty:  # Folders that are laid over one another may have either table.
        has_no_budget = ~budget["case"].isin(result.budget["case"]) if not budget.empty else slice(0)
        budget = pd.concat([result.budget, budget[has_no_budget]])
    shares = budget.pivot_table("variance_share", "point_id", "part", fill_value=0, sort=False)
    total_variances = (budget["error_rms"] ** 2).groupby(budget["point_id"], sort=False).sum()
    colours = [_PART_COLOURS.get(part, _OTHER_PART_COLOUR) for part in shares.columns]
    shares = shares.set_axis(_budget_names(result, budget)).rename(columns=part_text)
    notes = [f"{np.sqrt(variance):.2g} LSB rms" for variance in total_variances]
    return _share_figure(shares, colours, notes, "Share of the error variance at the converter (%)")


def _retried_points(retries: pd.DataFrame) -> list[str]:
    return list(retries.query("attempts > 1 and trials > 0")["point_id"].unique())


def has_retried_trials(result: Result) -> bool:
    """Return whether any of a result's trials took a retry."""
    return not result.retries.empty and bool(_retried_points(result.retries))


def retry_figure(result: Result) -> Figure:
    """Return how many retries the trials took, at each point where any took one."""
    retries = result.retries
    most_listed = len(_RETRY_COLOURS) - 1
    right = retries.assign(retries=np.minimum(retries["attempts"] - 1, most_listed))
    counts = right.pivot_table("correct", "point_id", "retries", aggfunc="sum", fill_value=0, sort=False)
    trials = retries.groupby("point_id")["trials"].sum()

    colours = [*_RETRY_COLOURS[: len(counts.columns)], ORANGE]
    labels = [retry_limit_text(count) for count in range(len(counts.columns))]
    if len(labels) > most_listed:
        labels[-1] += " or more"
    shares = counts.set_axis(labels, axis=1).div(trials, axis=0)
    shares[_FAILED] = 1 - counts.sum(axis=1) / trials
    shares = shares.loc[_retried_points(retries)]
    attempts = (retries["attempts"] * retries["trials"]).groupby(retries["point_id"]).sum() / trials
    notes = [f"{attempts[point_id]:.3f} attempts" for point_id in shares.index]
    return _share_figure(
        shares.rename(point_names(result.manifest)), colours, notes, "Share of the trials (%)"
    )
