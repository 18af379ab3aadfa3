"""Each bench against closed forms, and against the values that it says it drew."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.constants import Boltzmann

from netlists.deck import Deck
from pyspice_flows.benches._monte_carlo import collect_samples
from pyspice_flows.benches.figures_of_merit import measure_amplifier
from pyspice_flows.benches.window import Window
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

KT = Boltzmann * 300.15


def test_failed_samples_keep_their_rows():
    deck = Deck("divider", ("V1 a 0 1", "R1 a b 1", "R2 b 0 1"))
    op, endless = Analysis("op", ("b",)), Analysis("tran 1e-12 1 0.9999999 1e-12", ("time",), 1.0)
    jobs = [(3.0, op), (-1.0, op), (1.0, endless), (1.0, op)]
    draws = [([{"ohms": ohms}], SpiceRun((analysis,), {"r2": ohms})) for ohms, analysis in jobs]
    table = collect_samples(
        deck, lambda _: draws, lambda spice, job: [{"output": spice.run(job)[0]["b"][0]}], timeout=2
    )
    assert table["status"].tolist() == ["ok", "error", "timeout", "ok"]
    assert table["ohms"].tolist() == [3, -1, 1, 1]
    assert table["output"].tolist() == pytest.approx([0.75, np.nan, np.nan, 0.5], nan_ok=True)


def test_column_samples_hold_what_was_simulated(rig):
    hardware = rig(array__wire_resistance=0, array__rows=32, cell__read_sigma=0.7, model__samples=900)
    table = hardware.samples(hardware.blocks.column)
    stored, active, programming, read = (
        np.stack(table[name]) for name in ("stored", "input", "programming_error", "read_error")
    )
    cells = np.where(stored, 1, 0.01) * (1 + programming.astype(float) + read)
    assert cells.min() == pytest.approx(0, abs=1e-6)  # Some draws were cut off at zero.
    assert table["output"].to_numpy() == pytest.approx((cells * active).sum(axis=1), abs=1e-5)
    assert table["conductance"].to_numpy() == pytest.approx(cells.sum(axis=1), abs=1e-5)


def test_column_noise_obeys_nyquist(rig):
    hardware = rig()
    table = hardware.samples(hardware.blocks.column)
    expected = 4 * KT * table["conductance"] * 1e-6 / 0.2e-6**2
    assert (table["noise_power"] / expected).to_numpy() == pytest.approx(1, rel=1e-5)


def test_window_noise_matches_the_closed_form_for_a_filtered_source():
    window, tau = Window(2e-9, 11e-9), 3e-9
    elements = ("Iprobe 0 out dc 0 ac 1", "R1 out 0 1000", f"C1 out 0 {tau / 1000}")
    with Simulator(Deck("RC", elements).text()) as spice:
        noise = spice.run(SpiceRun((window.noise_analysis("out", "iprobe"),)))[0]["onoise_spectrum"]
    ratio = window.duration / tau
    assert window.variance(noise) / (KT / (tau / 1000)) == pytest.approx(
        2 / ratio**2 * (ratio - 1 + np.exp(-ratio)), rel=0.002
    )
    assert window.variance(np.ones_like(noise)) == pytest.approx(window.noise_bandwidth, rel=0.001)


def test_window_average_ignores_the_settling_time():
    time = np.array([0, 1, 4, 5.0])
    assert Window(2, 5).average(time, 2 * time) == pytest.approx(7)


def test_sac_samples_hold_what_was_simulated(rig):
    hardware = rig(readout__design="sac-basic", tia__level="ideal")
    table = hardware.samples(hardware.blocks.sacs[0])
    inputs, weights, errors = (np.stack(table[name]) for name in ("input", "weight", "weight_error"))
    assert table["output"].to_numpy() == pytest.approx(
        (inputs * weights * (1 + errors)).sum(axis=1), abs=1e-6
    )
    assert set(weights.ravel()) == {0, 1, 2, 4, -8}


def test_sampling_noise_is_kt_over_c_as_ngspice_finds_it(rig):
    bench = rig().blocks.adc.bench
    adc, deck = bench.adc, bench.adc.deck(0.0)
    charge = "+".join(f"{units}*v(top,xcap{index}.bottom)" for index, units in enumerate(adc.units))
    probe = f"Bcharge charge 0 V=({charge})/{2**adc.bits}+{adc.parasitic}*v(top)"
    closed = "Rclosed top 0 2"  # The top-plate switch, which a noise analysis takes as open.
    deck = replace(deck, elements=(*deck.elements, probe, closed, "Vprobe p 0 dc 0 ac 1", "Rprobe p 0 1"))
    analysis = Analysis("noise v(charge) vprobe dec 40 1e6 1e17", ("frequency", "onoise_spectrum"))
    with Simulator(deck.text()) as spice:
        run = spice.run(SpiceRun((analysis,)))[0]
    variance = np.trapezoid(run["onoise_spectrum"] ** 2, run["frequency"])
    assert np.sqrt(variance) == pytest.approx(adc.sampling_sigma, rel=0.002)


def test_phase_margin_and_bandwidth_match_closed_forms(rig):
    bench = rig().blocks.tia.bench
    figures, resistance = measure_amplifier(bench, 60).figures, bench.drive.tia.feedback_resistance
    s, capacitance = 2j * np.pi * np.logspace(6, 11, 20_000), 128 * 0.2e-15 + 5e-15
    gain = 2000 / (1 + s * 2000 / (2 * np.pi * 2e9))
    feedback = 1 / resistance + s * np.sqrt(capacitance / (np.pi * 2e9 * resistance))
    total = 64e-6 + s * capacitance + feedback
    loop, response = gain * feedback / total, np.abs(gain / (total + gain * feedback))
    margin = 180 + np.degrees(np.angle(loop[np.argmax(np.abs(loop) < 1)]))
    assert figures["phase margin", "degrees"] == pytest.approx(margin, abs=0.1)
    corner = abs(s[np.argmax(response < response[0] / np.sqrt(2))]) / (2 * np.pi)
    assert figures["bandwidth", "Hz"] == pytest.approx(corner, rel=0.003)


def test_the_transistor_tia_draws_about_its_bias_currents(rig):
    figures = measure_amplifier(rig(tia__level="transistor").blocks.tia.bench, 60).figures
    assert figures["energy per read", "J"] == pytest.approx(20e-6 * (1 + 10 + 15) * 1.0 * 11e-9, rel=0.1)


def test_the_transistor_tia_keeps_a_phase_margin_under_its_converters_load(rig):
    margins = []
    for load in (1e-15, "auto"):
        bench = rig(tia__level="transistor", adc__input_capacitance=load).blocks.tia.bench
        margins.append(measure_amplifier(bench, 60).figures["phase margin", "degrees"])
    unloaded, loaded = margins
    assert 45 < loaded < 50 < unloaded < 90


def test_thermal_noise_follows_the_temperature(rig):
    hardware = rig(array__rows=8, process__temperature="127 C")
    table = hardware.samples(hardware.blocks.column)
    expected = 4 * Boltzmann * 400.15 * table["conductance"] * 1e-6 / 0.2e-6**2
    assert (table["noise_power"] / expected).to_numpy() == pytest.approx(1, rel=1e-5)
