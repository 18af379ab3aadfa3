"""Puts the results of ``cost`` and ``search`` into words, for both the HTML report and the console."""

import math
from typing import NamedTuple

import pandas as pd

from xbarlab._results.result import Result
from xbarlab._views.labels import computed_rate_text, mark_extrapolated, point_names, quantity_text

COST_HEADERS = ("latency", "energy", "area,\nmm²", "Gbit/s\n/mm²", "Gbit/J", "failure\nrate")


class CostRow(NamedTuple):
    """One design's line in a table of costs."""

    design: str
    figures: list[str]
    """These go under ``COST_HEADERS``."""


def _figure_text(value: float, unit: str = "") -> str:
    """Return a figure to three digits, or nothing if the design has none."""
    if pd.isna(value):
        return ""
    return quantity_text(value, unit) if unit else f"{value:.3g}"


def cost_rows(result: Result, costs: pd.DataFrame) -> list[CostRow]:
    """Return the text of some rows of a result's costs.csv or pareto.csv."""
    names = point_names(result.manifest)
    rows = []
    for row in costs.to_dict("records"):
        figures = [
            _figure_text(row["latency_s"], "s"),
            _figure_text(row["energy_j"], "J"),
            _figure_text(row["area_mm2"]),
            _figure_text(row.get("computational_efficiency", math.nan)),
            _figure_text(row.get("energy_efficiency", math.nan)),
            mark_extrapolated(computed_rate_text(row["log2_failure_rate"]), row["extrapolated"]),
        ]
        rows.append(CostRow(names[row["point_id"]], figures))
    return rows


def best_design_text(result: Result) -> str:
    """Return what a search found in a few sentences, or nothing if the result has no search."""
    front = result.pareto
    if front.empty:
        return ""
    target = computed_rate_text(front["log2_target"].iloc[0])
    if not front["best"].any():
        return f"No design fails at most {target}."

    best = front[front["best"]].iloc[0]
    name = point_names(result.manifest)[best["point_id"]]
    energy = _figure_text(best["energy_j"], "J")
    latency = _figure_text(best["latency_s"], "s")
    area = _figure_text(best["area_mm2"])
    rate = computed_rate_text(best["log2_failure_rate"])
    confirmed = not result.confirmation.empty and result.confirmation["confirmed"].all()
    return (
        f"The cheapest design that fails at most {target} is: {name}. "
        f"It takes {energy}, {latency} and {area} mm². "
        f"Its computed rate of {rate} rests on {best['tail_law']}. "
        f"Sampling at a raised sigma {'confirmed' if confirmed else 'did NOT confirm'} the computation."
    )
