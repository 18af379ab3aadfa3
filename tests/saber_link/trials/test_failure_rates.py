"""Whole decryptions against the rates of two independent cell-level models, from 15,000 trials each."""

from functools import partial
from pathlib import Path

import pytest

import xbarlab
from device_models.cell import CellSigmas
from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.engine import DenseEngine
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

PERFECT_CIRCUITS = {
    "cell__r_off": 1e15,
    "cell__thermal_noise": False,
    "array__wire_resistance": 0,
    "tia__level": "ideal",
    "adc__level": "ideal",
}
LARGE_IR_DROP = {"cell__r_on": 1e4, "array__wire_resistance": 2.5}
SLOW = pytest.mark.slow
KINDS = ["ideal", pytest.param("lookup", marks=SLOW), pytest.param("regression", marks=SLOW)]
SIXTEEN_ROWS = {"array__rows_per_read": 16, "cell__read_sigma": 0.05}
PROGRAMMING = {"repeat": [0.229] * 4, "rotate": [0.239, 0.06, 0.017, 0.0064]}
READ_NOISE = {
    ReadNoise(CellSigmas(0.018)): [0.00515],
    ReadNoise(CellSigmas(0.02)): [0.0474],
    ReadNoise(CellSigmas(0.022)): [0.236, 0.057, 0.014, 0.0033],
    ReadNoise(CellSigmas(0.025)): [0.835, 0.708, 0.595, 0.5],
    ReadNoise(tia=0.0037): [0.195],
}


@pytest.mark.parametrize("kind", KINDS)
def test_column_with_read_noise(rig, agrees, kind):
    wrong = ReadNoise(CellSigmas(0.022 * 1.02))
    experiment = rig(model__kind=kind, **PERFECT_CIRCUITS).experiment()
    outcomes = run_trials([TrialPoint(experiment, noise) for noise in (*READ_NOISE, wrong)], range(5000))
    *tallies, too_noisy = (Tally.of(row, 1, 3) for row in outcomes)
    for tally, rates in zip(tallies, READ_NOISE.values(), strict=True):
        assert all(agrees(tally.failures(retries), 5000, rate) for retries, rate in enumerate(rates)), tally
    assert not agrees(too_noisy.failures(0), 5000, 0.236)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("policy", "rates"), PROGRAMMING.items())
def test_column_with_programming_variation(rig, agrees, kind, policy, rates):
    tally = rig(
        model__kind=kind, cell__programming_sigma=0.022, retry__policy=policy, **PERFECT_CIRCUITS
    ).run(300)
    assert all(agrees(tally.failures(retries), 300, rate) for retries, rate in enumerate(rates)), tally
    assert (tally.failures(3) == tally.failures(0)) == (policy == "repeat")


@pytest.mark.parametrize(
    ("kind", "keys", "rate"),
    [
        ("ideal", SIXTEEN_ROWS, 0.244),
        pytest.param("lookup", SIXTEEN_ROWS, 0.244, marks=SLOW),
        pytest.param("regression", SIXTEEN_ROWS, 0.244, marks=SLOW),
        ("ideal", {"readout__design": "sac-basic", "cell__read_sigma": 0.0075}, 0.374),
        ("ideal", {"readout__design": "sac-all", "cell__read_sigma": 0.005}, 0.242),
    ],
)
def test_other_readouts(rig, agrees, kind, keys, rate):
    tally = rig(model__kind=kind, retry__max=0, **PERFECT_CIRCUITS, **keys).run(2000)
    assert agrees(tally.failures(0), 2000, rate, 3600)


@pytest.mark.slow
@pytest.mark.parametrize(("sigma", "trials", "rate"), [(0.025, 60, 0.835), (0.022, 150, 0.236)])
def test_the_reference_engine_gives_the_same_rate(rig, agrees, sigma, trials, rate):
    """A rate near 1 cannot show too much noise, so one of these is lower."""
    hardware = rig(model__kind="ideal", cell__read_sigma=sigma, retry__max=0)
    tally = hardware.run(trials, partial(DenseEngine, reader=CellByCellReader))
    assert agrees(tally.failures(0), trials, rate)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "keys", "failures"),
    [
        ("lookup", {}, 0),
        ("regression", {}, 0),
        ("lookup", {"array__rows_per_read": 16}, 0),
        ("regression", {"array__rows_per_read": 16}, 0),
        ("lookup", LARGE_IR_DROP, 20),
        ("regression", LARGE_IR_DROP, 20),
        ("lookup", {"readout__calibration": "none"}, 20),
        ("regression", {"readout__calibration": "none"}, 20),
    ],
)
def test_at_zero_variance(rig, kind, keys, failures):
    tally = rig(model__kind=kind, **keys).run(20)
    assert (tally.failures(0), tally.failures(3)) == (failures, failures)


@pytest.mark.slow
def test_a_reference_column_cancels_off_cells_as_a_trim_does(rig):
    leaky = PERFECT_CIRCUITS | {"cell__r_off": 5e6}
    failures = {
        how: rig(readout__calibration=how, **leaky).run(5).failures(0)
        for how in ("none", "reference", "trim")
    }
    assert failures == {"none": 5, "reference": 0, "trim": 0}


@pytest.mark.parametrize("folder", ["ideal-table", "fitted-table"])
def test_the_stored_reference_results_agree_too(agrees, folder):
    curves = xbarlab.load(Path(__file__).parents[3] / "results" / folder).curves
    sigmas = [0.018, 0.02, 0.022, 0.025]
    expected = {("read noise", sigma, "repeat"): READ_NOISE[ReadNoise(CellSigmas(sigma))] for sigma in sigmas}
    expected |= {("programming", 0, policy): rates for policy, rates in PROGRAMMING.items()}
    expected |= {("TIA noise", 0, "repeat"): [0.195], ("16 rows", 0.05, "repeat"): [0.244]}
    expected |= {("sac-basic", 0.0075, "repeat"): [0.374], ("sac-all", 0.005, "repeat"): [0.242]}
    for _, rows in curves.groupby("point_id"):
        key = tuple(rows[["case", "cell.read_sigma", "retry.policy"]].iloc[0])
        for failures, trials, rate in zip(rows["failures"], rows["trials"], expected[key], strict=False):
            assert agrees(failures, trials, rate, 3600 if key[0] == "16 rows" else 15_000), key
