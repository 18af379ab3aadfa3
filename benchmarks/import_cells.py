"""Times ``import-cells`` on a million reads against pandas' plain reading of the same file, with its memory.

Usage: python benchmarks/import_cells.py [xlsx]

With xlsx, a workbook is timed as well as the two CSV files.
"""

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
READS_PER_CELL = 4
LEVELS = 8


def run_python(*arguments: str | Path) -> tuple[float, float]:
    """Run a new interpreter, and return its seconds and its largest resident size in MB."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_lab_files(folder: Path, with_workbook: bool) -> None:
    """Write, in each format, the same heavy-tailed reads of cells at 1 s and 10 s after programming."""
    rng = np.random.default_rng(0)
    read_numbers = np.arange(READS)
    cells = read_numbers // READS_PER_CELL
    levels = cells % LEVELS
    table = pd.DataFrame(
        {
            "cell": cells,
            "level": levels,
            "time (s)": 10.0 ** (read_numbers % 2),
            "G (uS)": 5 * (levels + 1) + 0.3 * rng.standard_t(4, READS),
        }
    )
    table.to_csv(folder / "plain.csv", index=False)
    table.to_csv(folder / "german.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    if with_workbook:
        table.to_excel(folder / "book.xlsx", index=False)


def main(folder: Path, with_workbook: bool) -> None:
    """Print the time and the memory that each file takes to import."""
    # The files are written in a process of their own, since a child's peak memory starts at its parent's.
    writer = multiprocessing.Process(target=write_lab_files, args=(folder, with_workbook))
    writer.start()
    writer.join()
    baseline, _ = run_python("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", folder / "plain.csv")
    for file in sorted(folder.iterdir()):
        seconds, megabytes = run_python("-m", "xbarlab", "import-cells", file, "--out", folder / file.stem)
        print(
            f"{file.name}: {seconds:.1f} s, {seconds / baseline:.1f} times the baseline; {megabytes:.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_folder:
        main(Path(temporary_folder), with_workbook="xlsx" in sys.argv)
