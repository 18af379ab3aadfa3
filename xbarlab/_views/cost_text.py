"""Puts the results of ``cost``, ``search`` and ``size`` into words, for the report and the console."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from xbarlab._results.result import Result
from xbarlab._views.labels import (
    APPROXIMATE_NOTE,
    computed_rate_text,
    has_interval,
    interval_text,
    is_approximate,
    marked,
    point_names,
    quantity_text,
)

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
            marked(computed_rate_text(row["log2_failure_rate"]), row),
        ]
        rows.append(CostRow(names[row["point_id"]], figures))
    return rows


def cost_notes(costs: pd.DataFrame) -> list[str]:
    """Return the sentences that explain the marks in a table of these rows."""
    if costs.empty:
        return []
    notes = []
    if "quoted" in costs:
        notes.append("Some figures are quoted from papers; see quoted, inferred and source in costs.csv.")
    for distribution in costs.loc[costs["extrapolated"], "tail_law"].unique():
        notes.append(f"* Beyond what ngspice has checked, these distributions are assumed: {distribution}.")
    if any(map(is_approximate, costs.to_dict("records"))):
        notes.append(f"? {APPROXIMATE_NOTE}")
    return notes


def certificate_text(result: Result) -> str:
    """Return, in a few sentences, how a search's best design was checked and what its rate still rests on."""
    (best,) = result.pareto[result.pareto["best"]].to_dict("records")
    check = result.confirmation.to_dict("records")[-1] if not result.confirmation.empty else {}
    # The first release checked another design, at a raised sigma, and stored no interval.
    if not (has_interval(check) and check["confirmed"]):
        rate = computed_rate_text(best["log2_failure_rate"])
        return f"NOT CONFIRMED: its rate of {rate} is only computed, and rests on {best['tail_law']}."
    return _confirmed_text(check)


def _confirmed_text(check: Mapping[Hashable, Any]) -> str:
    """Return the estimated rate of a design that is confirmed, and what that still rests on."""
    confirmed = f"Confirmed by {check['method']} at its own settings"
    if not check["failures"]:
        return (
            f"{confirmed}: none of {check['trials']:,} failed, so its rate is below {check['ci_high']:.2g}."
        )
    rate = f"it fails at {computed_rate_text(check['log2_failure_rate'])}"
    depth = f", out to errors of about {check['depth_sigma']:.1f} sigmas" if check["depth_sigma"] else ""
    checked = f"to {check['checked_to_sigma']:.1f} sigmas" if check["checked_to_sigma"] else "not at all"
    caveat = ""
    if is_approximate(check):
        caveat = f"Do not cite that interval, although it is far below the target: {check['approximate']}. "
    return (
        f"{confirmed}: {rate}, with a 95% interval of {interval_text(check)}. {caveat}"
        f"That still rests on {check['tail_law']}{depth}. Nothing here checks the cells' distribution "
        f"far out in its tail, and ngspice has checked the circuits {checked}."
    )


def best_design_text(result: Result) -> str:
    """Return what a search found in a few sentences, or nothing if the result has no search."""
    front = result.pareto
    if front.empty:
        return ""
    target = computed_rate_text(front["log2_target"].iloc[0])
    if not front["best"].any():
        return f"No design is shown to fail at most {target}."

    best = front[front["best"]].iloc[0]
    name = point_names(result.manifest)[best["point_id"]]
    energy = _figure_text(best["energy_j"], "J")
    latency = _figure_text(best["latency_s"], "s")
    area = _figure_text(best["area_mm2"])
    return (
        f"The cheapest design that fails at most {target} is: {name}. "
        f"It takes {energy}, {latency} and {area} mm². {certificate_text(result)}"
    )


def is_certified(result: Result) -> bool:
    """Return whether a sized design is shown to meet its target and its specs."""
    return not result.certificate.empty and bool(result.certificate["confirmed"].all())


def sized_design_text(result: Result) -> str:
    """Return what ``size`` found in a few sentences, or nothing if the result is not from that command."""
    if result.sizes.empty:
        return ""
    costs = result.costs
    energy = _figure_text(costs["energy_j"].max(), "J")
    latency = _figure_text(costs["latency_s"].max(), "s")
    takes = f"takes {energy}, {latency} and {_figure_text(costs['area_mm2'].max())} mm²"
    if is_certified(result):
        (check,) = result.certificate.to_dict("records")
        return f"The sized design {takes}. {_confirmed_text(check)}"
    rate = computed_rate_text(costs["log2_failure_rate"].max())
    return f"NOT CERTIFIED: the closest design {takes}, at a computed rate of {rate}. The warnings say why."
