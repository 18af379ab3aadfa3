"""Holds the convolution to importance sampling, and both to ordinary trials, on designs drawn at random.

Usage: python benchmarks/tails_audit.py [--seed N] [--designs N] [--skip N ...] [--seconds S] [--out FILE]

The output has a row for each design and retry limit. If it exists, its estimates and counts are kept and only
the convolution runs again, so an audit resumes, and a change to the convolution is checked in minutes.
"""

import argparse
import json
import math
import time
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from audit_designs import Design, draw_design, point_of, scaled_keys
from threadpoolctl import threadpool_limits
from trial_points import temporary_workers

from saber_link.chip.experiment import TrialPoint
from saber_link.importance.estimation import Goal, sampled_tail
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

Row = dict[str, Any]

TOLERATED_BITS = 2
LEAST_FAILURES = 10
"""Ordinary trials are compared with the other methods where so many of them fail."""
ENOUGH_FAILURES = 100
LEAST_COUNTED_LOG2_RATE = -14
COUNTING_SECONDS = 25
BATCH_TRIALS = 100


def count_failures(point: TrialPoint, log2_rate: float) -> Tally:
    """Run ordinary trials for a while, unless the first batch shows that too few would fail in that time."""
    run_trials([point], range(1))
    start = time.process_time()
    outcomes = [run_trials([point], range(BATCH_TRIALS))[0]]
    affordable_batches = COUNTING_SECONDS / (time.process_time() - start)
    failures_per_batch = BATCH_TRIALS * 2**log2_rate
    if affordable_batches * failures_per_batch >= LEAST_FAILURES:
        batches = math.ceil(min(affordable_batches, ENOUGH_FAILURES / failures_per_batch))
        outcomes.append(run_trials([point], range(BATCH_TRIALS, (batches + 1) * BATCH_TRIALS))[0])
    return Tally.of(np.concatenate(outcomes), 1, point.experiment.max_retries)


def sampled_rows(point: TrialPoint, seconds: float) -> list[Row]:
    """Return the rates from weighted trials alone, and from ordinary ones if some should fail."""
    tail = sampled_tail(point, Goal(time_limit=seconds, uses_plain_trials=False))
    rows = [
        {
            "retries": retries,
            "importance": round(rate.log2_rate, 2),
            "importance_low": round(rate.log2_low, 2),
            "importance_high": round(rate.log2_high, 2),
            "importance_doubts": "; ".join(rate.doubts),
            "importance_seconds": round(tail.seconds),
            "main_part": next(iter(rate.part_shares), ""),
        }
        for retries, rate in enumerate(tail.rates)
    ]
    if tail.rates[0].log2_high > LEAST_COUNTED_LOG2_RATE:
        tally = count_failures(point, tail.rates[0].log2_high)
        for retries, row in enumerate(rows):
            if tally.failures(retries) >= LEAST_FAILURES:
                low, high = np.log2(tally.interval(retries)).round(2)
                counted = round(math.log2(tally.failures(retries) / tally.trials), 2)
                row |= {"counted": counted, "counted_low": low, "counted_high": high}
    return rows


def audit(number: int, design: Design, known_rows: list[Row], seconds: float) -> list[Row]:
    """Return a design's rows. Those that are known already get only a new convolution."""
    with threadpool_limits(1):
        keys = json.loads(known_rows[0]["keys"]) if known_rows else scaled_keys(design)
        point = point_of(keys, design.models)
        rows = known_rows or sampled_rows(point, seconds)
        start = time.process_time()
        tail = failure_tail(point)
    return [
        {"design": number}
        | row
        | {
            "convolution": round(math.log2(max(rate, 2.0**-1000)), 2),
            "convolution_doubts": "; ".join(doubts),
            "convolution_seconds": round(time.process_time() - start, 1),
            "keys": json.dumps(keys),
        }
        for row, rate, doubts in zip(rows, tail.rates, tail.doubts, strict=True)
    ]


def family(keys_text: str) -> str:
    """Return the row of the summary that a design belongs to."""
    keys = json.loads(keys_text)
    if keys.get("cell.distribution") != "normal":
        return "Cells that are not normal"
    if keys["model.kind"] != "ideal":
        return "Columns, fitted circuits"
    return "Columns, ideal circuits" if keys["readout.design"] == "column" else "SACs"


def print_comparison(table: pd.DataFrame) -> None:
    """Print how far the convolution is from importance sampling."""
    is_sure = table["importance_doubts"].isna()
    is_marked = table["convolution_doubts"].notna()
    errors = table["convolution"] - table["importance"]
    rates = f"from 2^{table['importance'].max():.0f} to 2^{table['importance'].min():.0f}"
    print(f"{table['design'].nunique()} designs have {len(table)} rates, {rates}.")
    print(f"Importance sampling marks {(~is_sure).sum()} of them, which the table leaves out.\n")

    print("| Designs | Rates | Marked | Median error of the others, bits | Their range, bits |")
    print("|---|---|---|---|---|")
    for name, rows in table[is_sure].groupby(table["keys"].map(family)):
        unmarked = errors[rows.index[~is_marked[rows.index]]]
        spread = f"{unmarked.abs().median():.1f} | {unmarked.min():+.1f} to {unmarked.max():+.1f}"
        print(f"| {name} | {len(rows)} | {len(rows) - len(unmarked)} | {spread} |")

    # An estimate that is marked counts against the convolution only by the distance to its interval.
    below = table["importance_low"] - table["convolution"]
    above = table["convolution"] - table["importance_high"]
    distances = errors.abs().where(is_sure, np.maximum(below, above))
    misses = table[~is_marked & (distances > TOLERATED_BITS)]
    print(f"\nUnmarked rates that are over {TOLERATED_BITS} bits off: {len(misses)}")
    for index, row in misses.iterrows():
        print(f"  design {row['design']}, {row['retries']} retries: {errors[index]:+.1f} bits")


def print_counts(table: pd.DataFrame) -> None:
    """Print how both methods agree with ordinary trials, where those have counted failures."""
    rows = table.dropna(subset=["counted", "importance"])
    widths = [rows[f"{method}_high"] - rows[f"{method}_low"] for method in ("importance", "counted")]
    agrees = (rows["importance"] - rows["counted"]).abs() <= np.hypot(*widths) / 2
    unmarked = rows[rows["convolution_doubts"].isna()]
    worst = (unmarked["convolution"] - unmarked["counted"]).abs().max()
    print(
        f"Ordinary trials count {len(rows)} estimated rates. Importance sampling meets {agrees.sum()} of them"
    )
    print(f"within the joint 95% interval. No unmarked convolution is over {worst:.1f} bits from them.")


def main(seed: int, designs: int, skip: list[int], seconds: float, out: Path) -> None:
    """Run an audit, or go on with one, and print its summary."""
    known = pd.read_csv(out).to_dict("records") if out.exists() else []
    numbers = [number for number in range(designs + len(skip)) if number not in skip]
    rows_by_design = {number: [row for row in known if row["design"] == number] for number in numbers}
    with temporary_workers() as workers:
        drawn = {number: draw_design(seed, number, workers) for number in numbers}
    executor = loky.get_reusable_executor()
    audits = [
        executor.submit(audit, number, drawn[number], rows, seconds)
        for number, rows in rows_by_design.items()
    ]
    for finished in as_completed(audits):
        rows = finished.result()
        rows_by_design[rows[0]["design"]] = rows
        pd.DataFrame([row for rows in rows_by_design.values() for row in rows]).to_csv(out, index=False)
    table = pd.read_csv(out)
    print_comparison(table)
    if "counted" in table:
        print_counts(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=2032)
    parser.add_argument("--designs", type=int, default=60)
    parser.add_argument("--skip", type=int, nargs="*", default=[], help="designs to replace by further ones")
    parser.add_argument("--seconds", type=float, default=100, help="importance sampling's time for a design")
    parser.add_argument("--out", type=Path, default=Path("tails-audit.csv"))
    main(**vars(parser.parse_args()))
