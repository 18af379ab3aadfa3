"""Times trials against plain numpy, on one core, with the default circuits' fitted models.

Usage: python benchmarks/trials.py [TRIALS]

With TRIALS, a campaign of programming variation then runs at that many trials and at a tenth, on two cores.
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
from numpy_baseline import Job, check_known_rates, seconds_per_trial
from threadpoolctl import threadpool_limits
from trial_points import temporary_workers, trial_points

from saber_link.chip.experiment import TrialPoint
from saber_link.trials.run import run_trials

SIGMAS = np.linspace(0, 0.025, 11).round(4).tolist()
ROUNDS = 9
SECONDS_PER_ROUND = 2.0
FIRST_CHIPS = 8
"""So many chips are timed to find how many fill a round."""
BASELINE_TRIALS_PER_ROUND = 100
MEMORY_POLL_SECONDS = 0.2


class TimedCampaign(NamedTuple):
    """One line of the benchmark."""

    name: str
    keys: dict[str, object]
    baseline: Job


ONE_ATTEMPT = {"retry.max": 0}
SLOW_READS = ONE_ATTEMPT | {"array.read_time": "100 ns", "adc.level": "ideal"}
LOGNORMAL = {"cell.distribution": "lognormal", "cell.programming_sigma": 0.015, "cell.read_sigma": 0.007}
CAMPAIGNS = (
    TimedCampaign("Read sigma 1.7%", ONE_ATTEMPT | {"cell.read_sigma": 0.017}, Job(read_sigma=0.017)),
    TimedCampaign(
        "Programming sigma 1.7%",
        ONE_ATTEMPT | {"cell.programming_sigma": 0.017},
        Job(programming_sigma=0.017),
    ),
    TimedCampaign(
        "Lognormal, programming 1.5% and read 0.7%",
        ONE_ATTEMPT | LOGNORMAL,
        Job(programming_sigma=0.015, read_sigma=0.007, is_lognormal=True),
    ),
    TimedCampaign(
        "`sac-basic`, read sigma 0.55%",
        SLOW_READS | {"readout.design": "sac-basic", "cell.read_sigma": 0.0055},
        Job("sac-basic", read_sigma=0.0055),
    ),
    TimedCampaign(
        "`sac-all`, programming sigma 0.1%",
        SLOW_READS | {"readout.design": "sac-all", "cell.programming_sigma": 0.001},
        Job("sac-all", programming_sigma=0.001),
    ),
    TimedCampaign(
        "`sac-all`, ideal model, read sigma 0.4%",
        ONE_ATTEMPT | {"readout.design": "sac-all", "cell.read_sigma": 0.004, "model.kind": "ideal"},
        Job("sac-all", read_sigma=0.004),
    ),
    TimedCampaign(
        "Read sigma, 11 points to 2.5%, 3 retries", {"cell.read_sigma": SIGMAS}, Job(read_sigma=0.02)
    ),
    TimedCampaign(
        "Programming sigma, the same, 100 decryptions a chip",
        {"cell.programming_sigma": SIGMAS, "decryptions_per_chip": 100},
        Job(programming_sigma=0.02, decryptions_per_chip=100),
    ),
)


def engine_seconds(points: list[TrialPoint], trials: range) -> float:
    """Return the time for each trial and point."""
    start = time.perf_counter()
    run_trials(points, trials)
    return (time.perf_counter() - start) / len(trials) / len(points)


def compare_with_baseline(campaign: TimedCampaign, points: list[TrialPoint]) -> None:
    """Print a row of the table. Rounds alternate, so that a busy machine slows both sides."""
    chip_trials = campaign.baseline.decryptions_per_chip
    run_trials(points, range(chip_trials))  # This compiles the kernels.
    seconds_per_chip = len(points) * chip_trials * engine_seconds(points, range(FIRST_CHIPS * chip_trials))
    trials = chip_trials * max(round(SECONDS_PER_ROUND / seconds_per_chip), FIRST_CHIPS)

    ours = []
    baseline = []
    for start in range(0, ROUNDS * trials, trials):
        ours.append(engine_seconds(points, range(start, start + trials)))
        baseline.append(seconds_per_trial(campaign.baseline, BASELINE_TRIALS_PER_ROUND))
    speedups = np.divide(baseline, ours)
    times = f"{1e3 * np.median(ours):.3g} ms | {1e3 * np.median(baseline):.2g} ms"
    spread = f"{speedups.min():.2g} to {speedups.max():.2g}"
    print(f"| {campaign.name} | {times} | {np.median(speedups):.3g} ({spread}) |", flush=True)


def time_engines() -> None:
    """Fit every campaign's models on all cores, and then time its trials on one."""
    with temporary_workers() as workers:
        points_of_campaigns = [trial_points(campaign.keys, workers) for campaign in CAMPAIGNS]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    print("| Job | A trial and point | The baseline | Times its rate |\n|---|---|---|---|")
    with threadpool_limits(1):
        check_known_rates()
        for campaign, points in zip(CAMPAIGNS, points_of_campaigns, strict=True):
            compare_with_baseline(campaign, points)
    os.sched_setaffinity(0, cores)


def run_campaign(trials: int) -> tuple[float, float]:
    """Return the seconds from netlists to curves, and the most megabytes that any one process held."""
    command = [sys.executable, "-m", "xbarlab", "run", "campaign.toml", "--workers", "2"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "campaign.toml").write_text(f"trials = {trials}\ncell.programming_sigma = 0.017")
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


def time_whole_campaign(trials: int) -> None:
    """Print how long that campaign takes, and whether its memory grows with the trials."""
    _, megabytes_at_a_tenth = run_campaign(trials // 10)
    seconds, megabytes = run_campaign(trials)
    growth = megabytes / megabytes_at_a_tenth
    print(f"{trials:,} trials with a new chip each: {seconds:.0f} s on two workers")
    print(f"Its largest process: {megabytes:.0f} MB, {growth:.2f} times that at a tenth of the trials")


if __name__ == "__main__":
    campaign_trials = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    time_engines()
    if campaign_trials:
        time_whole_campaign(campaign_trials)
