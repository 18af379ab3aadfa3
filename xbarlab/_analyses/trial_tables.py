"""Turns each point's tally of trials into curves.csv, retries.csv, summary.csv and spread.csv."""

from collections.abc import Iterator, Sequence

import pandas as pd

from saber_link.trials.spread import spread_rows
from saber_link.trials.tally import Tally
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.sweep import Point, Sweep


def _retry_limits(point: Point) -> range:
    return range(point.settings.retry.max + 1)


def _curve_rows(point: Point, tally: Tally) -> Iterator[Columns]:
    """Yield the failure rate at each retry limit."""
    for retries in _retry_limits(point):
        failures = tally.failures(retries)
        low, high = tally.interval(retries)
        yield {
            "retries": retries,
            "trials": tally.trials,
            "failures": failures,
            "undetected": failures - tally.unresolved(retries),
            "failure_rate": failures / tally.trials,
            "ci_low": low,
            "ci_high": high,
            "mean_attempts": tally.mean_attempts(retries),
        }


def _retry_rows(point: Point, tally: Tally) -> Iterator[Columns]:
    """Yield how many trials ended at each attempt, and how."""
    limit = point.settings.retry.max
    for retries in _retry_limits(point):
        outcomes = {
            "correct": tally.correct[retries],
            "undetected": tally.undetected[retries],
            "gave_up": tally.unresolved(limit) if retries == limit else 0,
        }
        yield {"attempts": retries + 1, "trials": sum(outcomes.values()), **outcomes}


def _summary_rows(point: Point, tally: Tally) -> Iterator[Columns]:
    """Yield the fewest retries that left no failure, with what was simulated."""
    architecture = point.architecture
    sufficient_limits = [retries for retries in _retry_limits(point) if not tally.failures(retries)]
    yield {
        "retries_needed": min(sufficient_limits, default=None),
        "noise_sources": ", ".join(architecture.noise_sources) or "none",
        "calibration": architecture.calibration,
        "ideal_parts": architecture.ideal_parts,
    }


def _spread_rows(point: Point, tally: Tally) -> Iterator[Columns]:
    """Yield how the failure rate varies between chips and between keys, where trials share them."""
    settings = point.settings
    for retries in _retry_limits(point):
        rows = spread_rows(
            tally, retries, settings.decryptions_per_chip, settings.chips_per_key, settings.chip_target
        )
        for row in rows:
            yield {"retries": retries} | row


_ROWS_OF_TABLES = {
    "curves": _curve_rows,
    "retries": _retry_rows,
    "summary": _summary_rows,
    "spread": _spread_rows,
}


def trial_tables(sweep: Sweep, tallies: Sequence[Tally]) -> dict[str, pd.DataFrame]:
    """Return the tables that have rows, by their names. There is a tally for each point."""
    tables = {}
    for name, rows_of in _ROWS_OF_TABLES.items():
        rows = []
        for point, tally in zip(sweep.points, tallies, strict=True):
            rows += [sweep.label(point) | row for row in rows_of(point, tally)]
        if rows:
            tables[name] = pd.DataFrame(rows)
    tables["summary"] = tables["summary"].astype({"retries_needed": "Int64"})
    return tables
