"""Times `import-cells` on a million reads against pandas' plain reading of the same file, with its memory."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

READS = 1_000_000


def measure(*command: str | Path) -> tuple[float, float]:
    """Seconds, and the largest resident size in MB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write(folder: Path) -> None:
    rng, number = np.random.default_rng(0), np.arange(READS)
    level = number // 4 % 8
    table = pd.DataFrame({"cell": number // 4, "level": level, "time (s)": 10.0 ** (number % 2)})
    table["G (uS)"] = 5 * (level + 1) + 0.3 * rng.standard_t(4, READS)
    table.to_csv(folder / "plain.csv", index=False)
    table.to_csv(folder / "german.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    if "xlsx" in sys.argv:
        table.to_excel(folder / "book.xlsx", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write, args=(folder := Path(name),))
        writer.start()
        writer.join()
        baseline, _ = measure("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", folder / "plain.csv")
        for file in sorted(folder.iterdir()):
            seconds, memory = measure("-m", "xbarlab", "import-cells", file, "--out", folder / file.stem)
            print(
                f"{file.name}: {seconds:.1f} s, {seconds / baseline:.1f} times the baseline; {memory:.0f} MB"
            )
