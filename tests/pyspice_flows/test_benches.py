from dataclasses import replace

import numpy as np
import pytest
from scipy.constants import Boltzmann

from netlists._deck import Deck
from pyspice_flows._jobs import Analysis, Job
from pyspice_flows._sampling import collect
from pyspice_flows._simulator import Simulator
from pyspice_flows._window import Window

KT = Boltzmann * 300.15


def test_failed_samples_keep_their_rows():
    deck = Deck("divider", (), ("V1 a 0 1", "R1 a b 1", "R2 b 0 1"))
    op, endless = Analysis("op", ("b",)), Analysis("tran 1e-12 1 0.9999999 1e-12", ("time",), 1.0)
    jobs = [(3.0, op), (-1.0, op), (1.0, endless), (1.0, op)]
    draws = [({"ohms": ohms}, Job((analysis,), {"r2": ohms})) for ohms, analysis in jobs]
    table = collect(deck, draws, lambda results: {"output": results[0]["b"][0]}, timeout=2)
    assert table["status"].tolist() == ["ok", "error", "timeout", "ok"]
    assert table["ohms"].tolist() == [3, -1, 1, 1]
    assert table["output"].tolist() == pytest.approx([0.75, np.nan, np.nan, 0.5], nan_ok=True)


def test_column_samples_hold_what_was_simulated(rig):
    made = rig(array__wire_resistance=0, array__rows=32, cell__read_sigma=0.7)
    table = made.samples(made.blocks.column)
    stored, active, programming, read = (
        np.stack(table[name]) for name in ("stored", "input", "programming_error", "read_error")
    )
    cells = np.where(stored, 1, 0.01) * (1 + programming.astype(float) + read)
    assert cells.min() == pytest.approx(0, abs=1e-6)  # Some draws were cut off at zero.
    assert table["output"].to_numpy() == pytest.approx((cells * active).sum(axis=1), abs=1e-5)
    assert table["conductance"].to_numpy() == pytest.approx(cells.sum(axis=1), abs=1e-5)


def test_column_noise_obeys_nyquist(rig):
    made = rig()
    table = made.samples(made.blocks.column)
    expected = 4 * KT * table["conductance"] * 1e-6 / 0.2e-6**2
    assert (table["noise_power"] / expected).to_numpy() == pytest.approx(1, rel=1e-5)


def test_window_noise_matches_the_closed_form_for_a_filtered_source():
    window, tau = Window(2e-9, 11e-9), 3e-9
    elements = ("Iprobe 0 out dc 0 ac 1", "R1 out 0 1000", f"C1 out 0 {tau / 1000}")
    with Simulator(Deck("RC", (), elements).text()) as spice:
        noise = spice.run(Job(window.analyses("out", "iprobe")[2:]))[0]["onoise_spectrum"]
    ratio = window.duration / tau
    assert window.variance(noise) / (KT / (tau / 1000)) == pytest.approx(
        2 / ratio**2 * (ratio - 1 + np.exp(-ratio)), rel=0.002
    )
    assert window.variance(np.ones_like(noise)) == pytest.approx(window.noise_bandwidth, rel=0.001)


def test_window_average_ignores_the_settling_time():
    time = np.array([0, 1, 4, 5.0])
    assert Window(2, 5).average(time, 2 * time) == pytest.approx(7)


def test_sac_samples_hold_what_was_simulated(rig):
    made = rig(readout__design="sac-basic", tia__level="ideal")
    table = made.samples(made.blocks.sacs[0])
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
        run = spice.run(Job((analysis,)))[0]
    variance = np.trapezoid(run["onoise_spectrum"] ** 2, run["frequency"])
    assert np.sqrt(variance) == pytest.approx(bench.sampling_sigma, rel=0.002)
