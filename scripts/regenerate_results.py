"""Regenerate the reference results under ``results/``, or only the folders that are named.

    python scripts/regenerate_results.py [NAME ...]

Each campaign runs in ``runs/results/``, where all its files stay and an interrupted run resumes. Only the
files that its folder under ``results/`` already has are copied back. To keep another, copy it there once.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
KEPT_RESULTS = ROOT / "results"
WHOLE_RESULTS = ROOT / "runs" / "results"

COMMANDS = {
    "behavioural": ["characterize", "validate", "budget"],
    "cryptopim": ["run", "tails --max-failure 1e-6", "cost"],
    "cryptopim-gates": ["characterize"],
    "demo": ["run"],
    "fitted-table": ["run"],
    "ideal-table": ["run", "tails"],
    "measured-cells": ["run", "tails"],
    "million": ["run", "validate", "tails"],
    "rivals": ["cost"],
    "search-1e-6": ["search --max-failure 1e-6 --time-limit 1500"],
    "search-2e-128": ["search --max-failure 2^-128"],
    "transistor": ["run", "characterize", "validate"],
    "xcrypt-adc": ["run", "characterize"],
    "xcrypt-designs": ["cost"],
    "xcrypt-figure-14": ["run"],
    "zero-variance": ["run"],
}
"""These commands make each folder, in this order."""
EXIT_CODES = {"search-2e-128": 1}
"""A search exits with 1 if no design meets its target. The other commands must exit with 0."""


def regenerate(name: str) -> None:
    """Run one folder's commands, and bring the files that it keeps up to date."""
    kept_folder = KEPT_RESULTS / name
    whole_folder = WHOLE_RESULTS / name
    for command in COMMANDS[name]:
        arguments = [*command.split(), kept_folder, "--out", whole_folder]
        finished = subprocess.run([sys.executable, "-m", "xbarlab", *arguments], check=False)
        if finished.returncode != EXIT_CODES.get(name, 0):
            sys.exit(f"{name}: `xbarlab {command}` exited with {finished.returncode}")
    for kept_file in kept_folder.iterdir():
        new_file = whole_folder / kept_file.name
        if new_file.is_file():
            shutil.copyfile(new_file, kept_file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(COMMANDS))
    names = parser.parse_args().names
    for name in names:
        if name not in COMMANDS:
            parser.error(f"{name} is none of {', '.join(COMMANDS)}")
    for name in names:
        regenerate(name)
