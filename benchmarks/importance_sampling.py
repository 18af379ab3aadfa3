"""Times importance sampling on one core, and counts how often its intervals cover known rates.

Usage: python benchmarks/importance_sampling.py [--seeds N]
"""

import argparse
import math
import time
from typing import Any

import loky
import numpy as np
from audit_designs import point_of
from scipy import stats
from threadpoolctl import threadpool_limits

from saber_link.importance.estimation import Goal, sampled_tail
from saber_link.importance.rates import Rate
from saber_link.trials.run import run_trials

Keys = dict[str, Any]

IDEAL = {"model.kind": "ideal"}
TIMED: dict[str, Keys] = {
    "Read sigma 0.8%, no retry": {"cell.read_sigma": 0.008, "retry.max": 0},
    "Programming sigma 0.7%, no retry": {"cell.programming_sigma": 0.007, "retry.max": 0},
    "Programming sigma 1.25%, `resend`": {"cell.programming_sigma": 0.0125, "retry.policy": "resend"},
    "Programming sigma 0.88%, `rotate`": {"cell.programming_sigma": 0.0088, "retry.policy": "rotate"},
}
ORDINARY_TRIALS = 200


def closed_form(sigma: float, rows: int) -> float:
    """Return log2 of SABER's rate with one normal error in each ON cell, no retry, and rare failures.

    A misread of weight 512 turns its bit, and one of weight 256 does so half of the time. Each bit slice has
    one of each in every group of rows and output column.
    """
    stored = np.arange(rows + 1)
    counts = np.arange(1, rows + 1)
    misread = 2 * stats.norm.sf(0.5 / (sigma * np.sqrt(counts)))
    given_stored = stats.binom.pmf(counts, np.minimum(stored, rows - stored)[:, None], 0.5) @ misread
    coefficients = np.arange(-4, 5)
    probabilities = stats.binom.pmf(coefficients + 4, 8, 0.5)
    on_shares = [probabilities @ (coefficients >> bit_slice & 1) for bit_slice in range(4)]
    by_bit_slice = [stats.binom.pmf(stored, rows, on_share) @ given_stored for on_share in on_shares]
    return math.log2(1.5 * 768 / rows * 256 * sum(by_bit_slice))


KNOWN: dict[str, tuple[Keys, float]] = {
    "Read sigma 0.6%": ({"cell.read_sigma": 0.006}, closed_form(0.006, 128)),
    "Programming sigma 1.2%": ({"cell.programming_sigma": 0.012}, closed_form(0.012, 128)),
    "Programming sigma 2%, 16 rows": (
        {"cell.programming_sigma": 0.02, "array.rows_per_read": 16},
        closed_form(0.02, 16),
    ),
    "Read sigma 2%, 32 rows": ({"cell.read_sigma": 0.02, "array.rows_per_read": 32}, closed_form(0.02, 32)),
}


def timed_row(name: str, keys: Keys) -> str:
    """Return a row of the table of times, which leave out compiling."""
    with threadpool_limits(1):
        point = point_of(IDEAL | keys, {})
        tail = sampled_tail(point)
        run_trials([point], range(1))
        start = time.process_time()
        run_trials([point], range(ORDINARY_TRIALS))
        trial_seconds = (time.process_time() - start) / ORDINARY_TRIALS
    rate = tail.rates[-1]
    estimate = f"{rate.log2_rate:.1f} ± {rate.width:.1f}"
    return f"| {name} | {estimate} | {tail.seconds:.0f} s | {tail.seconds / trial_seconds:,.0f} |"


def first_rate(keys: Keys, seed: int) -> Rate:
    """Return the estimate of a first attempt's rate."""
    with threadpool_limits(1):
        point = point_of(IDEAL | keys | {"retry.max": 0, "seed": seed}, {})
        return sampled_tail(point, Goal(uses_plain_trials=False)).rates[0]


def main(seeds: int) -> None:
    """Print both tables."""
    executor = loky.get_reusable_executor()
    print("| Design | Last rate, log2 | Time | As long as so many ordinary trials |\n|---|---|---|---|")
    print(*executor.map(timed_row, TIMED, TIMED.values()), sep="\n", flush=True)

    print("\n| Design | Closed form, log2 | Mean estimate | Intervals that cover it |\n|---|---|---|---|")
    for name, (keys, log2_rate) in KNOWN.items():
        rates = list(executor.map(first_rate, [keys] * seeds, range(seeds)))
        covering = sum(rate.log2_low <= log2_rate <= rate.log2_high for rate in rates)
        mean = math.log2(np.mean([2**rate.log2_rate for rate in rates]))
        print(f"| {name} | {log2_rate:.2f} | {mean:.2f} | {covering} of {seeds} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=25, help="estimates of each known rate")
    main(**vars(parser.parse_args()))
