"""The script that ``make`` runs to install the project."""

import subprocess
import sys
from pathlib import Path

SETUP = Path(__file__).parents[1] / "scripts" / "setup.sh"


def test_it_finds_an_installed_ngspice_and_installs_nothing():
    done = subprocess.run(["sh", SETUP, sys.prefix, "-"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
