"""Times importance sampling on one core, and counts how often its intervals cover known rates.

Usage: python benchmarks/importance_sampling.py [--seeds N] [--retry-seeds N]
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
KNOWN_AFTER_RETRIES: dict[str, tuple[Keys, float]] = {
    "Programming sigma 0.7%, one `resend`": (
        {"cell.programming_sigma": 0.007, "retry.policy": "resend", "retry.max": 1},
        -107.1,
    ),
    "Programming sigma 0.88%, three `rotate`": (
        {"cell.programming_sigma": 0.0088, "retry.policy": "rotate", "retry.max": 3},
        -85.9,
    ),
}
"""These rates are from a model that shares no code with xbarlab, and are good to 0.1 bit."""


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


def last_rate(keys: Keys, seed: int) -> Rate:
    """Return the estimate of the rate after all retries, of which there are none unless the keys say so."""
    with threadpool_limits(1):
        point = point_of(IDEAL | {"retry.max": 0, "seed": seed} | keys, {})
        return sampled_tail(point, Goal(last_only=True, uses_plain_trials=False)).rates[-1]


def main(seeds: int, retry_seeds: int) -> None:
    """Print both tables."""
    executor = loky.get_reusable_executor()
    print("| Design | Last rate, log2 | Time | As long as so many ordinary trials |\n|---|---|---|---|")
    print(*executor.map(timed_row, TIMED, TIMED.values()), sep="\n", flush=True)

    print("\n| Design | Known rate, log2 | Mean estimate | Intervals that cover it |\n|---|---|---|---|")
    for known, count in ((KNOWN, seeds), (KNOWN_AFTER_RETRIES, retry_seeds)):
        for name, (keys, log2_rate) in known.items():
            rates = list(executor.map(last_rate, [keys] * count, range(count)))
            covering = sum(rate.log2_low <= log2_rate <= rate.log2_high for rate in rates)
            mean = math.log2(np.mean([2**rate.log2_rate for rate in rates]))
            print(f"| {name} | {log2_rate:.1f} | {mean:.1f} | {covering} of {count} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=25, help="estimates of each known rate with no retry")
    parser.add_argument("--retry-seeds", type=int, default=10, help="estimates of each one with retries")
    main(**vars(parser.parse_args()))
