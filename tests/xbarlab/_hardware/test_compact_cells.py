"""Cells that are set by a state, against closed forms and against the built-in cell."""

import math
from pathlib import Path

import numpy as np
import pytest

import xbarlab
from xbarlab import CampaignError, SimulationError
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand

GAP_CELL = """\
.subckt rram te be params: gap=0.1
Bcell te be I=61.4u*exp(-min(max(gap,0.05),{widest})/0.275)*sinh(v(te,be)/0.43)
.ends
"""
# This is the built-in cell with a nonlinearity of 1.
BUILT_IN_SHAPE = """\
.subckt rram word bit gate params: gap=1
Bcell word bit I=0.2*1e-4*exp(-gap)*sinh(v(word,bit)/0.2)/sinh(1)
.ends
"""
KEYS = {"cell.subcircuit": "rram.cir", "cell.state": "gap", "array.rows": 16, "array.columns": 8}
PINS = {"cell.pins.word": "te", "cell.pins.bit": "be"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column_job(text, keys):
    Path("rram.cir").write_text(text)
    (point,) = expand(read_campaign(None, keys)).points
    return point.crossbar.blocks[0].column


def test_each_conductance_gets_the_gap_of_the_closed_form():
    curve = column_job(GAP_CELL.replace("{widest}", "9"), KEYS | PINS).bench.state_curve
    conductances = np.geomspace(5e-9, 2e-6, 50)
    gaps = -0.275 * np.log(conductances * 0.2 / (61.4e-6 * math.sinh(0.2 / 0.43)))
    assert curve.states_for(conductances) == pytest.approx(gaps, abs=1e-5)
    assert not curve.has_own_noise


@pytest.mark.parametrize(
    "body", ["Rcell word bit {2*r_cell}", "R1 word inner {r_cell}\nR2 inner bit {r_cell/10}"]
)
def test_a_cell_that_does_more_with_r_cell_is_solved_for_it_and_keeps_its_own_noise(body):
    text = f".subckt rram word bit gate params: r_cell=1e6\n{body}\n.ends"
    curve = column_job(text, {"cell.subcircuit": "rram.cir"}).bench.state_curve
    factor = 2 if "2*" in body else 1.1
    assert curve.states_for(np.array([1.03e-6])) == pytest.approx(1 / 1.03e-6 / factor, rel=3e-5)
    assert curve.has_own_noise


@pytest.mark.parametrize(
    ("widest", "keys", "reach"),
    [("2", {}, r"to 9\.\d+e\+06 Ω"), ("9", {"cell.state_min": 1.37}, r"reaches from 9\.\d+e\+05 to")],
)
def test_a_conductance_that_the_model_cannot_reach_is_refused(widest, keys, reach):
    Path("rram.cir").write_text(GAP_CELL.replace("{widest}", widest))
    with pytest.raises(SimulationError, match=reach):
        xbarlab.characterize(
            "demo",
            block="column",
            overrides=KEYS | PINS | keys | {"cell.read_sigma": 0.01, "array.rows_per_read": 16},
            workers=1,
            progress=False,
        )


def test_a_state_that_does_nothing_or_does_not_exist_is_refused():
    Path("rram.cir").write_text(BUILT_IN_SHAPE.replace("exp(-gap)", "0.01"))
    with pytest.raises(SimulationError, match="DC current does not follow gap"):
        xbarlab.probe("column", overrides=KEYS)
    with pytest.raises(CampaignError, match=r"no parameter 'gapp'\. Did you mean gap"):
        xbarlab.netlist("column", overrides=KEYS | {"cell.state": "gapp"})


def test_our_selector_cuts_off_a_cell_that_has_none():
    keys = KEYS | PINS | {"cell.selector": "transistor", "array.rows_per_read": 4, "array.wire_resistance": 0}
    table = column_job(GAP_CELL.replace("{widest}", "9"), keys).simulate(range(20), 60)
    for row in table.to_dict("records"):
        errors = 1 + row["programming_error"] + row["read_error"]
        assert row["output"] == pytest.approx(
            (np.where(row["stored"], 1, 0.01) * errors) @ row["input"], rel=3e-3, abs=1e-4
        )
        assert row["conductance"] < 4 * 2


def test_a_cell_with_the_built_in_curve_gives_the_built_in_cells_currents_and_noise():
    compact = column_job(BUILT_IN_SHAPE, KEYS).simulate(range(20), 60)
    keys = {"cell.nonlinearity": 1, "array.rows": 16, "array.columns": 8}
    built_in = column_job("", keys).simulate(range(20), 60)
    for column in ("output", "conductance", "noise_power"):
        assert compact[column].tolist() == pytest.approx(built_in[column].tolist(), rel=2e-4, abs=1e-30)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
def test_such_a_cell_fails_as_often_as_the_built_in_cell_and_passes_validation():
    Path("rram.cir").write_text(BUILT_IN_SHAPE)
    Path("both.toml").write_text(
        "array.rows = 16\narray.columns = 8\nretry.max = 0\n"
        "model.samples = 400\nmodel.validation_reads = 40\n"
        'cell.programming_sigma = "3%"\nadc.level = "ideal"\n'
        '[[case]]\nname = "built in"\ncell.nonlinearity = 1\n'
        '[[case]]\nname = "compact"\ncell.subcircuit = "rram.cir"\ncell.state = "gap"\n'
    )
    built_in, compact = xbarlab.tails("both.toml", workers=1, progress=False).tails["log2_failure_rate"]
    assert -40 < built_in < -10
    assert compact == pytest.approx(built_in, abs=0.3)
    assert xbarlab.validate("both.toml", workers=1, progress=False).validation["passed"].all()
