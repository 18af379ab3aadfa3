"""Makes costs.csv: each point's latency, energy and area, beside its computed failure rate."""

from collections.abc import Sequence

import pandas as pd

from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.caveats import named_by_cases
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.datasheets import measure_datasheets
from xbarlab._analyses.tails import Evidence, approximation_columns
from xbarlab._base.rounding import log2_of, significant
from xbarlab._hardware.architecture import Columns, MeasuredFigures
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.workers import Workers


def measured_figures(sweep: Sweep, characterization: Characterization, workers: Workers) -> MeasuredFigures:
    """Return the data sheets' figures of the points that are priced from them."""
    points = [point for point in sweep.points if point.architecture.is_priced_from_datasheets]
    figures = {}
    for job, sheet in measure_datasheets(points, characterization, workers).items():
        for quantity, _, value in sheet.figures:
            figures[job.id, quantity] = value
    return figures


def _rounded(costs: Columns) -> Columns:
    return {name: significant(cost, 6) if isinstance(cost, float) else cost for name, cost in costs.items()}


def _table_with_whole_counts(rows: list[Columns], swept_keys: Sequence[str]) -> pd.DataFrame:
    """Return the rows as a table. pandas would make floats of the counts that only some rows have."""
    table = pd.DataFrame(rows)
    counts = {name for row in rows for name, value in row.items() if type(value) is int}
    with_gaps = [name for name in counts.difference(swept_keys) if table[name].isna().any()]
    return table.astype(dict.fromkeys(with_gaps, "Int64"))


def cost_table(
    sweep: Sweep,
    tails: Sequence[Tail],
    characterization: Characterization,
    evidence: Evidence,
    figures: MeasuredFigures,
) -> pd.DataFrame:
    """Return costs.csv. A column that does not apply to a point's architecture is empty."""
    rows = []
    for point, tail in zip(sweep.points, tails, strict=True):
        costs = point.architecture.costs(characterization.models_of(point), tail.mean_attempts, figures)
        rows.append(
            {
                **sweep.label(point),
                "work": point.architecture.work,
                **_rounded(costs),
                "retries": len(tail.rates) - 1,
                "log2_failure_rate": log2_of(tail.rates[-1]),
                **evidence.columns(point, tail.depths[-1]),
                **approximation_columns(tail.doubts[-1]),
            }
        )
    return _table_with_whole_counts(rows, sweep.keys)


def cost_warnings(sweep: Sweep, figures: MeasuredFigures) -> list[str]:
    """Return the warnings about how the points are priced."""
    of_cases = [
        (point.case, text) for point in sweep.points for text in point.architecture.cost_warnings(figures)
    ]
    return list(named_by_cases(of_cases))
