"""Record all that a set of small campaigns writes and prints, to show that a change alters no result.

    python scripts/pinned_outputs.py runs/before
    python scripts/pinned_outputs.py runs/after --against runs/before

The campaigns in ``scripts/pinned/`` cover every command, architecture, engine, readout and export. The last
digits of a result can differ between processors, so compare only recordings that one machine made.
"""

import argparse
import contextlib
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from error_models.exports.targets import TARGETS
from xbarlab._cli import app

CAMPAIGNS = Path(__file__).parent / "pinned"
LAB_FILES = Path(__file__).parents[1] / "tests" / "xbarlab" / "cases" / "measurements"
UNPINNED = ("cache/*", "xbarlab-files.json", "*.svg")
"""The first two follow a digest of the source code. An SVG's ids vary by run, and its PNG is pinned."""
PROGRESS_BAR = "━"


def on_campaign(name: str, *commands: str) -> list[str]:
    """Return command lines that take one campaign to a folder of its name."""
    return [f"{command} {name}.toml --out {name} --workers 1" for command in commands]


GROUPS = {
    "trials": [
        *on_campaign("engines", "run"),
        *on_campaign("schemes", "run"),
        *on_campaign("conjecture", "run"),
    ],
    "tails": [
        *on_campaign("engines", "tails", "cost"),
        *on_campaign("schemes", "cost"),
        *on_campaign("search", "tails --max-failure 1e-6", "search --max-failure 1e-6"),
    ],
    "fitted": [
        *on_campaign("fitted", "characterize", "validate", "run", "tails", "cost", "budget"),
        *(f"export fitted --to {target} --set case=column" for target in TARGETS),
        *(f"export fitted --to {target} --set case=sac --out sac-{target}" for target in TARGETS),
    ],
    "transistors": [
        *on_campaign("transistors", "characterize", "validate", "run", "cost"),
        *(f"netlist {block} transistors.toml" for block in ("column", "tia", "sac", "adc", "gate")),
    ],
    "rivals": on_campaign("rivals", "characterize", "run", "cost", "tails"),
    "files": [
        "import-cells lab/base.csv --out cells",
        "import-cells lab/cells.tsv.gz --out packed",
        "import-cells lab/origin-three-header-rows.csv --out origin",
        "import-cells lab/four-levels.csv --out mixed",
        "import-cells lab/overflow-991e37.csv --out overflow",
        "export cells --to json",
        *on_campaign("own-files", "run", "tails", "characterize"),
        *on_campaign("conjecture", "run"),
        "report own-files conjecture --out both.html",
        "init new.toml --set cell.r_on=100k",
        "run conjecture.toml --set cell.read_sgima=1",
        "netlist sac",
    ],
}


def write_tia_samples(path: Path) -> None:
    """Write samples of a TIA, as another simulator might give them."""
    rng = np.random.default_rng(1)
    signal = rng.uniform(-1, 9, 400)
    offset = rng.normal(0.1, 0.05, 400)
    load = rng.uniform(0, 16, 400)
    table = pd.DataFrame({"signal": signal, "load": load, "output": 0.97 * signal + offset, "rest": offset})
    table.assign(noise_variance=4e-4, noise_bandwidth=5e7).to_csv(path, index=False)


def transcript(command: str) -> str:
    """Run a command, and return what it printed, without its progress bars."""
    done = CliRunner(env={"COLUMNS": "160"}).invoke(app, shlex.split(command), catch_exceptions=False)
    output = [line for line in done.stdout.split("\n") if PROGRESS_BAR not in line]
    messages = [line for line in done.stderr.splitlines() if line.startswith(("warning:", "error:"))]
    return "\n".join([f"$ xbarlab {command}", *output, *messages, f"exit {done.exit_code}", ""])


def record(group: str, folder: Path) -> None:
    """Run a group's commands in a new folder."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CAMPAIGNS, folder)
    shutil.copytree(LAB_FILES, folder / "lab")
    write_tia_samples(folder / "own-tia.csv")
    with contextlib.chdir(folder):
        printed = "\n".join(transcript(command) for command in GROUPS[group])
    (folder / "printed.txt").write_text(printed.replace(str(folder.resolve()), "."), "utf-8")


def contents(folder: Path) -> dict[Path, bytes]:
    """Return the pinned files of a recording by their paths in it."""
    files = (path for path in folder.rglob("*") if path.is_file())
    pinned = (path for path in files if not any(map(path.match, UNPINNED)))
    return {path.relative_to(folder): path.read_bytes() for path in pinned}


def differences(folder: Path, earlier: Path) -> list[Path]:
    """Return the files that differ between two recordings, or that only one has."""
    new = contents(folder)
    old = contents(earlier)
    return sorted(path for path in new.keys() | old.keys() if new.get(path) != old.get(path))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, help="Where to record. Each group's folder in it is replaced.")
    parser.add_argument("--against", type=Path, help="An earlier recording to compare with.")
    parser.add_argument("--group", action="append", choices=GROUPS, help="Only this group; may be repeated.")
    arguments = parser.parse_args()
    changed = []
    for group in arguments.group or GROUPS:
        record(group, arguments.out / group)
        if arguments.against:
            paths = differences(arguments.out / group, arguments.against / group)
            print(f"{group}: {len(paths)} files differ", *paths, sep="\n  ", flush=True)
            changed += paths
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
