"""Times 21 varied designs against the first release, and against what ``--dry-run`` expects of them.

Usage: python benchmarks/designs.py [PART_OF_A_NAME ...]

All have fitted models and three retries unless they say otherwise. It needs the git history.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from release import REPOSITORY, unpacked_release
from threadpoolctl import threadpool_limits

import xbarlab

ROUNDS = 3
ESTIMATED_TRIALS = 1_000_000
MEASURED_CELLS = str(REPOSITORY / "results" / "measured-cells" / "included" / "cells.json")

IDEAL = {"model.kind": "ideal"}
SLOW_READS = {"array.read_time": "100 ns", "adc.level": "ideal"}
ROTATED = {"retry.policy": "rotate"}
MANY_CELLS = ROTATED | {
    "cell.programming_sigma": 0.05,
    "array.columns": 16,
    "array.multiplier": "karatsuba-2",
}
DESIGNS: dict[str, dict[str, object]] = {
    "Read sigma 2%": {"cell.read_sigma": 0.02},
    "Programming 1.5% and read 1%, rotated": ROTATED
    | {"cell.programming_sigma": 0.015, "cell.read_sigma": 0.01},
    "Programming 2%, 100 decryptions a chip": {"cell.programming_sigma": 0.02, "decryptions_per_chip": 100},
    "Uniform read noise of 2%, ideal": IDEAL | {"cell.distribution": "uniform", "cell.read_sigma": 0.02},
    "Measured cells": {
        "cell.model": MEASURED_CELLS,
        "cell.sigma_scale": 0.5,
        "array.rows": 32,
        "array.columns": 32,
        "array.wire_resistance": 0.5,
    },
    "Stuck and drifting cells": {"cell.stuck_on": 1e-7, "cell.age": 100, "cell.drift_sigma": 0.002},
    "Verified writes": {"cell.programming_sigma": 0.03, "cell.verify_tolerance": 0.025},
    "Selectors, 8 rows a read": {
        "cell.selector": "transistor",
        "array.rows_per_read": 8,
        "cell.read_sigma": 0.04,
    },
    "Selectors, 7 read sigmas to 2.6%": {
        "cell.selector": "transistor",
        "cell.read_sigma": [0, 0.01, 0.014, 0.017, 0.02, 0.023, 0.026],
    },
    "Three votes": {"readout.votes": 3, "cell.read_sigma": 0.025},
    "A reference column": {"readout.calibration": "reference", "cell.read_sigma": 0.01},
    "Encryption": {"operation": "encrypt", "cell.programming_sigma": 0.012},
    "ML-KEM-768": {"scheme": "ml-kem-768", "cell.programming_sigma": 0.01, "cell.read_sigma": 0.01},
    "Ring-Binary-LWE, regression": {
        "scheme": "rblwe-256",
        "model.kind": "regression",
        "cell.read_sigma": 0.02,
    },
    "Toom-Cook": {"array.multiplier": "toom-cook-4", "cell.programming_sigma": 0.015},
    "`sac-basic`, lognormal": SLOW_READS
    | {"readout.design": "sac-basic", "cell.distribution": "lognormal", "cell.read_sigma": 0.005},
    "`sac-all`, ideal, 5 read sigmas": IDEAL
    | {"readout.design": "sac-all", "cell.read_sigma": [0.003, 0.004, 0.005, 0.006, 0.007]},
    "`sac-2x`, ideal, programming 0.2%, rotated": IDEAL
    | ROTATED
    | {"readout.design": "sac-2x", "cell.programming_sigma": 0.002},
    "`cascade`, ideal": IDEAL | {"readout.design": "cascade", "cell.programming_sigma": 0.001},
    "The winner of the search for 1e-6": MANY_CELLS | {"cell.per_bit": 16},
    "A finalist of the search for 2^-128": MANY_CELLS | {"cell.per_bit": 32, "array.heavy_rows_per_read": 16},
}


def start_timer(source: Path, version: str) -> subprocess.Popen[str]:
    """Start ``design_timer.py`` on the source in one folder."""
    search_path = os.pathsep.join([str(source), str(source / "benchmarks")])
    command = [sys.executable, "-P", str(Path(__file__).with_name("design_timer.py")), version]
    environment = os.environ | {"PYTHONPATH": search_path}
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def seconds_per_trial(timer: subprocess.Popen[str], keys: dict[str, object]) -> float:
    """Return what a timer measures for one trial at one point."""
    assert timer.stdin
    assert timer.stdout
    print(json.dumps(keys), file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


def estimated_seconds(keys: dict[str, object]) -> float:
    """Return what a dry run expects of one trial at one point."""
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        campaign = Path(folder, "campaign.toml")
        campaign.write_text(f"trials = {ESTIMATED_TRIALS}")
        table = xbarlab.estimate(campaign, overrides=keys)
    return float(table["trial_seconds"].mean()) / ESTIMATED_TRIALS


def main(wanted: list[str]) -> None:
    """Print the table. Rounds alternate, so that a busy machine slows both sides."""
    print("| Design | A trial | In the release | Times as fast | The dry run's figure over ours |")
    print("|---|---|---|---|---|")
    with (
        unpacked_release() as release,
        start_timer(REPOSITORY, "today") as our_timer,
        start_timer(release, "release") as its_timer,
    ):
        for name, keys in DESIGNS.items():
            if wanted and not any(part in name for part in wanted):
                continue
            rounds = np.array(
                [[seconds_per_trial(timer, keys) for timer in (our_timer, its_timer)] for _ in range(ROUNDS)]
            )
            ours, theirs = np.median(rounds, axis=0)
            speedup = np.median(rounds[:, 1] / rounds[:, 0])
            times = f"{1e3 * ours:.3g} ms | {1e3 * theirs:.3g} ms"
            print(f"| {name} | {times} | {speedup:.1f} | {estimated_seconds(keys) / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
