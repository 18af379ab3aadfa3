import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.constants import Boltzmann

from netlists.sac import Sac
from netlists.tia import AmplifierCircuit, Hold, OpAmp, Tia
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

OPAMP = OpAmp(gain=500, bandwidth=1e9, swing=0.6, offset_sigma=0, noise_density=8e-9)
TIA = Tia(AmplifierCircuit(OPAMP), feedback_resistance=4e4, wire_capacitance=25e-15)
SOURCE = 5e-5
NOISE_GAIN = 1 + SOURCE * 4e4
LOOP = 1 / (1 + NOISE_GAIN / OPAMP.gain)
SETTLE = Analysis("tran 1e-10 5e-8", ("time", "out"), 5e-8)


def simulate(deck, analysis, values=None):
    with Simulator(deck.text()) as spice:
        return spice.run(SpiceRun((analysis,), values or {}))[0]


def test_finite_gain_and_offset():
    out = simulate(TIA.deck(1e-7, SOURCE), SETTLE, {"v.xtia.voffset": -1e-3})["out"][-1]
    assert out == pytest.approx((1e-7 * 4e4 + 1e-3 * NOISE_GAIN) * LOOP, rel=1e-5)


def test_the_hold_adds_its_gain_error_and_pedestal():
    tia = Tia(AmplifierCircuit(None, Hold(gain_error=-0.01)), 4e4, 0)
    out = simulate(tia.deck(1e-6, SOURCE), SETTLE, {"v.xtia_hold.vpedestal": 2e-3})["out"][-1]
    assert out == pytest.approx(0.99 * 0.04 + 2e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_output_stops_at_the_swing(sign):
    assert simulate(TIA.deck(sign * 1e-4, SOURCE), SETTLE)["out"][-1] == pytest.approx(sign * 0.6, rel=1e-4)


def test_frequency_response_is_that_of_a_one_pole_op_amp():
    run = simulate(TIA.deck(0, SOURCE), Analysis("ac dec 3 1e6 1e10", ("frequency", "out")))
    s = 2j * np.pi * run["frequency"]
    gain = OPAMP.gain / (1 + s * OPAMP.gain / (2 * np.pi * OPAMP.bandwidth))
    feedback = 1 / 4e4 + s * math.sqrt(30e-15 / (np.pi * 1e9 * 4e4))
    assert run["out"] == pytest.approx(np.abs(gain / (SOURCE + s * 30e-15 + feedback * (1 + gain))), rel=1e-6)


def test_noise_is_the_resistor_and_the_op_amp():
    run = simulate(TIA.deck(0, SOURCE), Analysis("noise v(out) iprobe lin 1 1e3 1e3", ("onoise_spectrum",)))
    expected = LOOP * math.hypot(math.sqrt(4 * Boltzmann * 300.15 * 4e4), 8e-9 * NOISE_GAIN)
    assert run["onoise_spectrum"][0] == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize(("opamp", "tolerance"), [(None, 1e-9), (replace(OPAMP, gain=1e6), 2e-5)])
def test_stacked_sacs_give_a_weighted_sum(opamp, tolerance):
    rounds = [[{0: 1, 1: 2, 2: -4}, {3: 32, 4: -1}], [{0: 1, 1: 32}]]
    volts = [0.1, 0.2, 0.3, 0.25, 0.05]
    out = simulate(Sac(AmplifierCircuit(opamp), 32e3, 0.2e-15, True).deck(rounds, volts), SETTLE)["out"][-1]
    assert out == pytest.approx(np.dot([1, 2, -4, 1024, -32], volts) / 33 / 33, rel=tolerance)


@pytest.mark.parametrize("weight", [64, 3, 0])
def test_a_sac_cell_holds_only_a_six_bit_power_of_two(weight):
    with pytest.raises(ValueError, match="power of two up to 32"):
        Sac(AmplifierCircuit(None), 32e3, 0, True).deck([[{0: 1, 1: weight}]], [0.1, 0.1])
