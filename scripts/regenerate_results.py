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
    "cheapest-designs": ["cost"],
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
    "sized-1e-6": ["size --max-failure 1e-6 --time-limit 1800"],
    "sized-2e-128": ["size --max-failure 2^-128 --time-limit 1800"],
    "sized-measured-cells": ["size --max-failure 1e-6"],
    "transistor": ["run", "characterize", "validate"],
    "transistors-1e-6": ["cost", "validate"],
    "transistors-2e-128": ["cost", "validate"],
    "xcrypt-adc": ["run", "characterize"],
    "xcrypt-designs": ["cost"],
    "xcrypt-figure-14": ["run"],
    "zero-variance": ["run"],
}
"""These commands make each folder, in this order."""
STARTS = {
    "sized-1e-6": "for-1e-6.toml",
    "sized-2e-128": "for-2e-128.toml",
    "sized-measured-cells": "measured-cells.toml",
}
"""A sized folder's own campaign is the outcome, so it is made from one of these in examples/cheapest-chip."""
FAILING_COMMANDS = {
    ("search-2e-128", "search"),
    ("sized-2e-128", "size"),
    ("sized-measured-cells", "size"),
    ("transistors-1e-6", "validate"),
}
"""These exit with 1, since they confirm no design or find a model wrong. The others must exit with 0."""


def regenerate(name: str) -> None:
    """Run one folder's commands, and bring the files that it keeps up to date."""
    kept_folder = KEPT_RESULTS / name
    whole_folder = WHOLE_RESULTS / name
    campaign = ROOT / "examples" / "cheapest-chip" / STARTS[name] if name in STARTS else kept_folder
    for command in COMMANDS[name]:
        command_name, *options = command.split()
        arguments = [command_name, *options, campaign, "--out", whole_folder]
        expected_exit_code = 1 if (name, command_name) in FAILING_COMMANDS else 0
        finished = subprocess.run([sys.executable, "-m", "xbarlab", *arguments], check=False)
        if finished.returncode != expected_exit_code:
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
