"""A shared installation, in which neither the source folders nor the home folder can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import xbarlab

ROOT = Path(__file__).parents[2]
PACKAGES = (
    "device_models",
    "error_models",
    "logic_pim",
    "netlists",
    "pyspice_flows",
    "saber_link",
    "xbarlab",
)


@pytest.mark.slow
def test_a_run_needs_no_place_for_compiled_code(tmp_path):
    """Permissions do not stop root, so files stand where the folders for caches would have to be made."""
    installed = tmp_path / "installed"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, installed / package, ignore=shutil.ignore_patterns("__pycache__"))
        (installed / package / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "mine.toml").write_text('model.kind = "ideal"\nscheme = "lightsaber"\ntrials = 2')
    environment = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], "PYTHONPATH": str(installed)}
    command = [sys.executable, "-m", "xbarlab", "run", "mine.toml", "--workers", "1"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert xbarlab.load(tmp_path / "runs" / "mine").curves["trials"].tolist() == [2] * 4
