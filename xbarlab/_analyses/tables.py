"""The tables of a results folder."""

from collections.abc import Iterator, Sequence

import pandas as pd

from saber_link.trials.spread import spread_rows
from saber_link.trials.tally import Tally
from xbarlab._analyses.characterization import Characterization, model_file
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep

Rows = Iterator[dict[str, object]]


def _curves(point: Point, tally: Tally) -> Rows:
    for retries in range(point.settings.retry.max + 1):
        failures, (low, high) = tally.failures(retries), tally.interval(retries)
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


def _retries(point: Point, tally: Tally) -> Rows:
    last = point.settings.retry.max
    for retries in range(last + 1):
        outcomes = {"correct": tally.correct[retries], "undetected": tally.undetected[retries]}
        outcomes["gave_up"] = tally.unresolved(last) if retries == last else 0
        yield {"attempts": retries + 1, "trials": sum(outcomes.values()), **outcomes}


def _summary(point: Point, tally: Tally) -> Rows:
    budgets = range(point.settings.retry.max + 1)
    calibrated = isinstance(point.architecture, Crossbar) and point.architecture.fitted
    yield {
        "retries_needed": next((retries for retries in budgets if not tally.failures(retries)), None),
        "noise_sources": ", ".join(point.architecture.noise_sources) or "none",
        "calibration": point.settings.readout.calibration if calibrated else "not needed",
        "ideal_parts": point.architecture.ideal_parts,
    }


def _spread(point: Point, tally: Tally) -> Rows:
    settings = point.settings
    sizes = settings.decryptions_per_chip, settings.chips_per_key
    for retries in range(settings.retry.max + 1):
        yield from (
            {"retries": retries} | row for row in spread_rows(tally, retries, *sizes, settings.chip_target)
        )


def trial_tables(sweep: Sweep, tallies: Sequence[Tally]) -> dict[str, pd.DataFrame]:
    pairs = list(zip(sweep.points, tallies, strict=True))
    tables = {
        name: pd.DataFrame([sweep.label(point) | row for point, tally in pairs for row in rows(point, tally)])
        for name, rows in (
            ("curves", _curves),
            ("retries", _retries),
            ("summary", _summary),
            ("spread", _spread),
        )
    }
    tables["summary"] = tables["summary"].astype({"retries_needed": "Int64"})
    return {name: table for name, table in tables.items() if not table.empty}


def fit_table(sweep: Sweep, found: Characterization) -> pd.DataFrame:
    rows = [
        sweep.label(point)
        | {"block": job.block, "kind": model.kind, "model": model_file(job, model), "bench_id": job.id}
        | {"samples": model.samples, "failed": model.failed_samples, "origin": model.origin}
        | score.model_dump()
        | (
            {"tail_law": model.tail.law, "tail_checked_to_sigma": model.tail.checked_to_sigma}
            if model.tail
            else {}
        )
        for point in sweep.points
        for job, model in found.models_of(point).items()
        for score in model.scores
    ]
    return pd.DataFrame(rows)


def sample_tables(campaign: str, found: Characterization) -> dict[str, pd.DataFrame]:
    """By block. Points share samples, so ``bench_id`` joins them to points through fit.csv."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for job, table in found.samples.items():
        labels = pd.DataFrame({"campaign": campaign, "bench_id": job.id}, index=table.index)
        parts.setdefault(job.block, []).append(labels.join(table))
    return {block: pd.concat(tables, ignore_index=True) for block, tables in parts.items()}
