"""Holds each tuned path to the cell-by-cell engine at a common rate, and importance sampling at a rare one.

Usage: python benchmarks/agreement.py {common,rare} [--trials N] [--only PART_OF_A_NAME ...]

The scheme is LightSaber. The convolution only chooses the variation at which each path is tried.
"""

import argparse
import math
from functools import partial

import loky
import numpy as np
from audit_designs import Keys, point_of
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits
from trial_points import temporary_workers

from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import engine_for
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.protocol import EngineType
from saber_link.importance.estimation import Goal, sampled_tail
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally
from xbarlab._analyses.characterization import characterize_points
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import BLOCKS, Models
from xbarlab._hardware.sweep import expand

IDEAL = {"model.kind": "ideal"}
SLOW_READS = {"array.read_time": "100 ns", "adc.level": "ideal"}
PATHS: dict[str, Keys] = {
    "Read noise": {"cell.read_sigma": 0.03},
    "Programming variation, rotated": {"cell.programming_sigma": 0.03, "retry.policy": "rotate"},
    "Lognormal cells": {
        "cell.distribution": "lognormal",
        "cell.programming_sigma": 0.025,
        "cell.read_sigma": 0.012,
    },
    "Uniform cells with selectors, resent": {
        "cell.distribution": "uniform",
        "cell.selector": "transistor",
        "cell.programming_sigma": 0.03,
        "retry.policy": "resend",
    },
    "`sac-basic`, read noise": SLOW_READS | {"readout.design": "sac-basic", "cell.read_sigma": 0.01},
    "`sac-all`, ideal, read noise": IDEAL | {"readout.design": "sac-all", "cell.read_sigma": 0.01},
    "`sac-all`, ideal, programming": IDEAL | {"readout.design": "sac-all", "cell.programming_sigma": 0.002},
}
"""Each path's variation is at its highest here, and is then scaled down to the rate that is wanted."""
LEAST_SCALE = 0.02

COMMON_RATE = 0.55
REFERENCE_TRIALS = 1000
"""At the common rate, so many trials measure it to 3%."""
TUNED_TRIALS_EACH = 8
RARE_TRIALS = 1_000_000
SLOW_PATHS = (
    "Uniform cells with selectors, resent",
    "`sac-basic`, read noise",
    "`sac-all`, ideal, programming",
)
SLOW_PATHS_SHARE = 0.1
"""These take some milliseconds a trial, so by default they count only this share of the rare trials."""
RARE_FAILURES = 30
"""The rare rate is that at which about so many of the trials fail."""
TRIALS_AT_ONCE = 10_000
GOAL = Goal(width=0.3, time_limit=120, uses_plain_trials=False)


def point_at_rate(keys: Keys, models: Models, rate: float) -> TrialPoint:
    """Return the point whose variation is scaled so that its first attempt fails about this often."""

    def excess_bits(scale: float) -> float:
        point = point_of(keys | {"cell.sigma_scale": scale, "retry.max": 0}, models)
        return math.log2(failure_tail(point).rates[0] / rate)

    scale = brentq(excess_bits, LEAST_SCALE, 1, rtol=0.003)
    return point_of(keys | {"cell.sigma_scale": round(scale, 3)}, models)


def tally(point: TrialPoint, trials: range, engine: EngineType | None = None) -> Tally:
    """Return the outcomes of some trials, each with a new key and chip."""
    batches = [trials[start : start + TRIALS_AT_ONCE] for start in range(0, len(trials), TRIALS_AT_ONCE)]
    outcomes = np.concatenate([run_trials([point], batch, engine)[0] for batch in batches])
    return Tally.of(outcomes, per_chip=1, max_retries=point.experiment.max_retries)


def ratio_text(tuned: Tally, reference: Tally, retries: int) -> str:
    """Return the reference's rate, and the tuned path's over it with its standard error."""
    tuned_rate, reference_rate = (side.failures(retries) / side.trials for side in (tuned, reference))
    relative_variance = (1 - tuned_rate) / tuned_rate * (1 / tuned.trials + 1 / reference.trials)
    return f"{reference_rate:.2f} | {tuned_rate / reference_rate:.2f} ± {math.sqrt(relative_variance):.2f}"


def common_row(keys: Keys, models: Models, trials: int) -> tuple[TrialPoint, str]:
    """Compare a path with the cell-by-cell engine, before and after a retry. The two get different keys."""
    point = point_at_rate(keys | {"retry.max": 1}, models, COMMON_RATE)
    reference = tally(point, range(trials), partial(DenseEngine, reader=CellByCellReader))
    tuned = tally(point, range(trials, (1 + TUNED_TRIALS_EACH) * trials))
    return point, " | ".join(ratio_text(tuned, reference, retries) for retries in (0, 1))


def rare_row(keys: Keys, models: Models, trials: int) -> tuple[TrialPoint, str]:
    """Compare a path's first attempts with importance sampling. Both have their 95% intervals."""
    point = point_at_rate(keys | {"retry.max": 0}, models, RARE_FAILURES / trials)
    counted = tally(point, range(trials))
    (estimate,) = sampled_tail(point, GOAL).rates
    figures = [
        (counted.failures(0) / trials, *counted.interval(0)),
        (2**estimate.log2_rate, 2**estimate.log2_low, 2**estimate.log2_high),
    ]
    texts = [f"{1e5 * rate:.1f} ({1e5 * low:.1f} to {1e5 * high:.1f})" for rate, low, high in figures]
    return point, " | ".join(texts) + (", marked" if estimate.doubts else "")


CHECKS = {
    "common": (
        common_row,
        REFERENCE_TRIALS,
        "Cell by cell | Tuned over that | After a retry | Tuned over that",
    ),
    "rare": (rare_row, RARE_TRIALS, "Counted, in 100,000 | Importance sampling"),
}


def table_row(check: str, trials: int | None, name: str, keys: Keys, models: Models) -> str:
    """Run one check on one path, and return its line of the table."""
    compare, usual_trials, _ = CHECKS[check]
    if check == "rare" and name in SLOW_PATHS:
        usual_trials = round(SLOW_PATHS_SHARE * usual_trials)
    with threadpool_limits(1):
        point, figures = compare(keys, models, trials or usual_trials)
    return f"| {name} | {engine_for(point).__name__.removesuffix('Engine')} | {figures} |"


def main(check: str, trials: int | None, only: list[str]) -> None:
    """Print one check's table."""
    paths = []
    with temporary_workers() as workers:
        for name, path_keys in PATHS.items():
            if not only or any(part in name for part in only):
                keys = path_keys | {"scheme": "lightsaber"}
                (point,) = expand(read_campaign(None, keys)).points
                paths.append((name, keys, characterize_points([point], BLOCKS, workers).models_of(point)))

    header = f"| Path | Engine | {CHECKS[check][2]} |"
    print(header, "|---" * (header.count("|") - 1) + "|", sep="\n")
    rows = [loky.get_reusable_executor().submit(table_row, check, trials, *path) for path in paths]
    for row in rows:
        print(row.result(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument(
        "--trials", type=int, help="cell-by-cell trials, or the counted ones of rare failures"
    )
    parser.add_argument("--only", nargs="*", default=[], metavar="PART_OF_A_NAME")
    main(**vars(parser.parse_args()))
