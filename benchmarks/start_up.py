"""Times a short run from the command to its report, against the first release. It needs the git history.

Usage: python benchmarks/start_up.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from release import REPOSITORY, unpacked_release

CAMPAIGN = 'model.kind = "ideal"\ntrials = 40\ncell.read_sigma = 0.02\n'
ROUNDS = 5


def seconds_to_report(source: Path, kernels: Path) -> float:
    """Return how long the xbarlab in one folder takes, with its compiled kernels kept in another."""
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(kernels)}
    command = [sys.executable, "-m", "xbarlab", "run", "short.toml"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "short.toml").write_text(CAMPAIGN)
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start


def print_row(name: str, seconds: np.ndarray) -> None:
    """Print the medians of some rounds, each of which has our time and then the release's."""
    ours, release = np.median(seconds, axis=0)
    print(f"| {name} | {ours:.1f} s | {release:.1f} s | {np.median(seconds[:, 1] / seconds[:, 0]):.1f} |")


def main() -> None:
    """Print the table. Rounds alternate, so that a busy machine slows both sides."""
    with unpacked_release() as release, tempfile.TemporaryDirectory() as folder:
        sides = [(REPOSITORY, Path(folder, "our kernels")), (release, Path(folder, "its kernels"))]
        seconds = np.array([[seconds_to_report(*side) for side in sides] for _ in range(1 + ROUNDS)])

    print("| Forty ideal trials | Now | The first release | Times as fast |\n|---|---|---|---|")
    print_row("The first run, which compiles", seconds[:1])
    print_row("Any later run", seconds[1:])


if __name__ == "__main__":
    main()
