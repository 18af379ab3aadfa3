"""Runs the notebook and the scripts in ``examples/``."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
def test_the_notebook_draws_a_rising_failure_curve_without_a_warning(tmp_path):
    notebook = nbformat.read(EXAMPLES / "netlist-to-failure-curve.ipynb", as_version=4)
    check = 'print(*curves.query("retries == 0")["failure_rate"])'
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    *outputs, printed = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "CampaignWarning" not in str(outputs)
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
    assert sum("text/html" in output.get("data", ()) for output in outputs) == 4
    rates = list(map(float, printed["text"].split()))
    assert rates == sorted(rates) and rates[0] < 0.1 < rates[-1]


@pytest.mark.slow
@pytest.mark.skipif("CROSSSIM" not in os.environ, reason="CROSSSIM names a checkout of CrossSim")
def test_crosssim_misreads_as_many_sums_as_we_do():
    environment = os.environ | {"PYTHONPATH": os.environ["CROSSSIM"]}
    done = subprocess.run(
        [sys.executable, EXAMPLES / "in_crosssim.py"], env=environment, capture_output=True, text=True
    )
    theirs, ours = map(float, re.findall(r"([\d.]+)%", done.stdout))
    assert ours > 1 and theirs == pytest.approx(ours, rel=0.15)
