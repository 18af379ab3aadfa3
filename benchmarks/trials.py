"""Trials a second against plain numpy, on one core, with the default circuits' fitted models.

Usage: python benchmarks/trials.py [TRIALS]

With TRIALS, the read-noise sweep then runs whole at that many trials a point and at a tenth, on two cores.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from numpy_baseline import seconds_per_trial
from threadpoolctl import threadpool_limits

from saber_link.chip.experiment import TrialPoint
from saber_link.trials.run import run_trials
from xbarlab._analyses.characterization import characterize_points
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.sweep import expand
from xbarlab._parallel.local import local_pool
from xbarlab._parallel.workers import Workers
from xbarlab._results.cache import open_cache

SIGMAS = np.linspace(0, 0.025, 11).round(4).tolist()
ROUNDS = 9
JOBS = {
    "Read noise, 11 points, a key a trial": (8192, {"cell.read_sigma": SIGMAS}),
    "Programming, 11 points, 100 a chip": (
        2000,
        {"cell.programming_sigma": SIGMAS, "decryptions_per_chip": 100},
    ),
    "Read noise, only 2%": (2048, {"cell.read_sigma": 0.02}),
    "Programming, only 2%, 100 a chip": (1000, {"cell.programming_sigma": 0.02, "decryptions_per_chip": 100}),
    "Programming, only 2%, a chip a trial": (40, {"cell.programming_sigma": 0.02}),
    "sac-all, ideal model, only 0.4%": (
        2000,
        {"readout.design": "sac-all", "cell.read_sigma": 0.004, "model.kind": "ideal"},
    ),
    "sac-basic, fitted, only 0.6%": (30, {"readout.design": "sac-basic", "cell.read_sigma": 0.006}),
}


def points_of(keys: dict[str, object], workers: Workers) -> list[TrialPoint]:
    points = expand(read_campaign(None, keys)).points
    found = characterize_points(points, BLOCKS, workers)
    return [
        TrialPoint(point.crossbar.experiment(found.models_of(point)), point.crossbar.noise)
        for point in points
    ]


def compare(name: str, trials: int, points: list[TrialPoint]) -> None:
    """Rounds alternate with the baseline, so that a busy machine slows both."""
    run_trials(points, range(10))
    ours, theirs = [], []
    for number in range(ROUNDS):
        start = time.perf_counter()
        run_trials(points, range(number * trials, (number + 1) * trials))
        ours.append((time.perf_counter() - start) / trials / len(points))
        theirs.append(seconds_per_trial(600))
    ratios = np.divide(theirs, ours)
    print(
        f"{name:<38}{1e6 * np.median(ours):>7.0f} µs against {1e6 * np.median(theirs):.0f}: "
        f"{np.median(ratios):.3g} times ({ratios.min():.3g} to {ratios.max():.3g})"
    )


def whole_run(trials: int) -> tuple[float, float]:
    """Seconds from netlists to curves, and the most megabytes that any one process held."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(f"trials = {trials}\ncell.read_sigma = {SIGMAS}")
        command, start, most = (
            [sys.executable, "-m", "xbarlab", "run", "sweep.toml", "--workers", "2"],
            time.time(),
            0,
        )
        run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                most = max(
                    most, *(process.memory_info().rss for process in [run, *run.children(recursive=True)])
                )
            time.sleep(0.2)
        assert run.returncode == 0
        return time.time() - start, most / 1e6


def main(trials: int) -> None:
    with tempfile.TemporaryDirectory() as folder, local_pool(None) as pool, open_cache(Path(folder)) as store:
        jobs = {
            name: (size, points_of(keys, Workers(store, pool, False))) for name, (size, keys) in JOBS.items()
        }
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    print("Per trial and point, with 3 retries, against the numpy baseline:")
    with threadpool_limits(1):
        for name, job in jobs.items():
            compare(name, *job)
    os.sched_setaffinity(0, cores)
    if trials:
        (_, early), (seconds, memory) = whole_run(trials // 10), whole_run(trials)
        print(f"The read-noise sweep at {trials:,} trials a point: {seconds:.0f} s on two workers")
        print(
            f"Its largest process: {memory:.0f} MB, {memory / early:.2f} times that at a tenth of the trials"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
