"""Times trials against plain numpy, on one core, with the default circuits' fitted models.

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
from typing import NamedTuple

import numpy as np
import psutil
from numpy_baseline import seconds_per_trial
from threadpoolctl import threadpool_limits
from trial_points import temporary_workers, trial_points

from saber_link.chip.experiment import TrialPoint
from saber_link.trials.run import run_trials

SIGMAS = np.linspace(0, 0.025, 11).round(4).tolist()
ROUNDS = 9
BASELINE_TRIALS_PER_ROUND = 600
MEMORY_POLL_SECONDS = 0.2


class TimedCampaign(NamedTuple):
    """One line of the benchmark."""

    name: str
    trials_per_round: int
    keys: dict[str, object]


CAMPAIGNS = (
    TimedCampaign("Read noise, 11 points, a key a trial", 8192, {"cell.read_sigma": SIGMAS}),
    TimedCampaign(
        "Programming, 11 points, 100 a chip",
        2000,
        {"cell.programming_sigma": SIGMAS, "decryptions_per_chip": 100},
    ),
    TimedCampaign("Read noise, only 2%", 2048, {"cell.read_sigma": 0.02}),
    TimedCampaign(
        "Programming, only 2%, 100 a chip",
        1000,
        {"cell.programming_sigma": 0.02, "decryptions_per_chip": 100},
    ),
    TimedCampaign("Programming, only 2%, a chip a trial", 40, {"cell.programming_sigma": 0.02}),
    TimedCampaign(
        "sac-all, ideal model, only 0.4%",
        2000,
        {"readout.design": "sac-all", "cell.read_sigma": 0.004, "model.kind": "ideal"},
    ),
    TimedCampaign(
        "sac-basic, fitted, only 0.6%", 30, {"readout.design": "sac-basic", "cell.read_sigma": 0.006}
    ),
)


def compare_with_baseline(campaign: TimedCampaign, points: list[TrialPoint]) -> None:
    """Print the time for each trial and point. Rounds alternate, so that a busy machine slows both sides."""
    run_trials(points, range(10))  # This compiles the kernels.
    trials = campaign.trials_per_round
    engine_seconds = []
    baseline_seconds = []
    for round_number in range(ROUNDS):
        start = time.perf_counter()
        run_trials(points, range(round_number * trials, (round_number + 1) * trials))
        engine_seconds.append((time.perf_counter() - start) / trials / len(points))
        baseline_seconds.append(seconds_per_trial(BASELINE_TRIALS_PER_ROUND))
    speedups = np.divide(baseline_seconds, engine_seconds)
    print(
        f"{campaign.name:<38}{1e6 * np.median(engine_seconds):>7.0f} µs "
        f"against {1e6 * np.median(baseline_seconds):.0f}: "
        f"{np.median(speedups):.3g} times ({speedups.min():.3g} to {speedups.max():.3g})"
    )


def time_engines() -> None:
    """Fit every campaign's models on all cores, and then time its trials on one."""
    with temporary_workers() as workers:
        points_of_campaigns = [trial_points(campaign.keys, workers) for campaign in CAMPAIGNS]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    print("Per trial and point, with 3 retries, against the numpy baseline:")
    with threadpool_limits(1):
        for campaign, points in zip(CAMPAIGNS, points_of_campaigns, strict=True):
            compare_with_baseline(campaign, points)
    os.sched_setaffinity(0, cores)


def run_sweep(trials: int) -> tuple[float, float]:
    """Return the seconds from netlists to curves, and the most megabytes that any one process held."""
    command = [sys.executable, "-m", "xbarlab", "run", "sweep.toml", "--workers", "2"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(f"trials = {trials}\ncell.read_sigma = {SIGMAS}")
        peak_bytes = 0
        start = time.time()
        run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):  # A process may end while it is being read.
                for process in [run, *run.children(recursive=True)]:
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(MEMORY_POLL_SECONDS)
        assert run.returncode == 0
        return time.time() - start, peak_bytes / 1e6


def time_whole_sweep(trials: int) -> None:
    """Print how long the read-noise sweep takes, and whether its memory grows with the trials."""
    _, megabytes_at_a_tenth = run_sweep(trials // 10)
    seconds, megabytes = run_sweep(trials)
    growth = megabytes / megabytes_at_a_tenth
    print(f"The read-noise sweep at {trials:,} trials a point: {seconds:.0f} s on two workers")
    print(f"Its largest process: {megabytes:.0f} MB, {growth:.2f} times that at a tenth of the trials")


if __name__ == "__main__":
    sweep_trials = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    time_engines()
    if sweep_trials:
        time_whole_sweep(sweep_trials)
