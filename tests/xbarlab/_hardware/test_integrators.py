"""Integrating readouts, ours and a user's, against the closed forms of a capacitor that a column charges."""

import numpy as np
import pytest
from scipy.constants import Boltzmann

from error_models.model import ModelError
from pyspice_flows.benches.figures_of_merit import measure_column
from xbarlab import CampaignError

KT = Boltzmann * 300.15
INTEGRATING = {"readout__sensing": "integrating", "cell__selector": "transistor", "array__rows_per_read": 8}
BOTH = INTEGRATING | {"adc__architecture": "flash"}
BARE = {"readout__sensing": "integrating", "adc__level": "ideal", "array__rows": 8, "model__samples": 200}
SECONDS = 11e-9 * 0.995 - 2e-9
PASSIVE = """.subckt mine IN OUT RST params: c_integrate=1p
C1 IN 0 {c_integrate}
S1 IN 0 RST 0 s
.model s sw vt=0 ron=200 roff=1e15
E1 OUT 0 IN 0 1
.ends
"""
OP_AMP = """.subckt amp inp inn out
G1 0 x inp inn 1m
R1 x 0 10Meg noisy=0
C1 x 0 20f
E1 out 0 x 0 1
.ends
"""


def test_our_own_has_the_gain_and_the_noise_of_a_capacitor_that_its_cells_drain(rig):
    it = rig(**BARE, tia__integration_capacitance=1e-13)
    model = it.model(it.blocks.tia)
    farads = 1e-13 + 8 * 0.2e-15
    load = np.linspace(0.5, 8, 16)
    conductance = load / 1e6
    decay = np.exp(-conductance * SECONDS / farads)
    reset_ohms = 1 / (conductance + 10 * farads / 2e-9)
    ohms = (1 - decay) / conductance + reset_ohms * decay
    drive = it.blocks.tia.bench.drive
    assert model.gain(np.full(16, 2.0), load) * drive.tia.feedback_resistance == pytest.approx(ohms, rel=2e-3)

    own_noise = np.sqrt(model.noise_variance(load)) * drive.volts_per_unit
    assert own_noise == pytest.approx(np.sqrt(KT / farads) * decay, rel=0.025)
    # With the cells' own noise, the capacitor stays in equilibrium whatever they conduct.
    cells_power = 4 * KT * conductance / drive.unit_current**2
    whole_noise = np.sqrt(model.noise_variance(load, cells_power)) * drive.volts_per_unit
    assert whole_noise == pytest.approx(np.full(16, np.sqrt(KT / farads)), rel=0.015)


def test_a_full_read_takes_back_the_share_of_its_cells_errors_that_the_exponential_gives(rig):
    it = rig(**BOTH)
    (circuits,) = it.experiment().circuits
    lone = it.model(it.blocks.column).sensitivity(np.array([4.0]))
    # The output is 1 - exp(-x) with x = -ln(0.75), so it follows x by x exp(-x) / (1 - exp(-x)).
    x = -np.log(0.75)
    assert circuits.column.sensitivity(np.array([4.0])) / lone == pytest.approx(x * 0.75 / 0.25, rel=0.012)


@pytest.mark.slow
def test_a_short_reset_simulates_beside_the_selectors_tiny_currents(rig):
    timing = {"array__read_time": 2.2e-9, "tia__settling_time": 5e-10, "array__read_voltage": 0.3}
    capacitors = {"tia__integration_capacitance": 2e-15, "adc__unit_capacitance": 3e-15}
    it = rig(**INTEGRATING | {"array__rows_per_read": 30, "cell__per_bit": 5}, **timing, **capacitors)
    samples = it.blocks.tia.simulate(range(20), timeout=60)
    assert (samples["status"] == "ok").all()


@pytest.mark.parametrize("wide", [400, 1000])
def test_a_columns_step_simulates_beside_wide_selectors_gate_currents(rig, wide):
    cells = {"cell__r_on": 25.7e3, "cell__per_bit": 12, "cell__parameters__wide": wide}
    array = {"array__rows": 112, "array__rows_per_read": 14, "array__columns": 4, "array__read_voltage": 0.13}
    job = rig(**INTEGRATING | cells | array, array__wire_resistance=0.5).blocks.column
    figures = measure_column(job.bench, job.first_pattern(), 2e-16, 1e-9, timeout=60).figures
    assert 0 < figures["settling time to 0.5%", "s"] < 1e-10


def test_a_tia_leaves_its_columns_model_as_it_is(rig):
    it = rig()
    assert it.experiment().circuits[0].column == it.model(it.blocks.column)


def test_with_a_flash_adc_it_decrypts_at_zero_variance(rig):
    it = rig(**BOTH)
    assert not list(it.crossbar.warnings())
    assert it.run(6).failures(0) == 0


def test_a_users_own_is_reset_by_its_pin_and_sized_by_its_capacitor(rig, tmp_path):
    (tmp_path / "mine.cir").write_text(PASSIVE)
    keys = BARE | {"tia__subcircuit": str(tmp_path / "mine.cir"), "tia__swing": 0.03}
    keys |= {"tia__pins": {"in": "IN", "out": "OUT", "reset": "RST"}}
    inverted = rig(**keys)
    with pytest.raises(ModelError, match=r"tia\.inverts = false"):
        inverted.model(inverted.blocks.tia)

    it = rig(**keys, tia__inverts=False)
    tia = it.blocks.tia.bench.drive.tia
    assert tia.capacitance == pytest.approx(4.04 * 0.2e-6 * SECONDS / 0.024)
    assert it.model(it.blocks.tia).gain(np.ones(1), np.zeros(1))[0] == pytest.approx(1, rel=0.01)


def test_an_op_amp_gets_an_integrators_feedback_and_holds_the_bit_line(rig, tmp_path):
    (tmp_path / "amp.cir").write_text(OP_AMP)
    it = rig(**BARE, tia__opamp=str(tmp_path / "amp.cir"))
    gains = it.model(it.blocks.tia).gain(np.ones(2), np.array([0.5, 8]))
    # It has collected a tenth of its 4 ns reset too, since the switch is sized for ten time constants.
    assert gains == pytest.approx([1 + 0.4 / 6.945] * 2, abs=0.02)
    assert gains[0] == pytest.approx(gains[1], rel=0.01)


def test_a_circuit_that_nothing_resets_is_refused(rig, tmp_path):
    (tmp_path / "tia.cir").write_text(".subckt plain in out vdd vss\nV1 in 0 0\nH1 out 0 V1 -40k\n.ends\n")
    with pytest.raises(CampaignError, match="nothing resets plain"):
        rig(**BARE, tia__subcircuit=str(tmp_path / "tia.cir"))


def test_sacs_after_integrators_are_tias(rig):
    (sac,) = rig(**INTEGRATING, readout__design="sac-basic").blocks.sacs
    assert not sac.bench.drive.tia.is_clocked
    assert sac.bench.drive.sampling == sac.bench.drive.window
