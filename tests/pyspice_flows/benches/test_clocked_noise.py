"""The noise of clocked circuits, against closed forms, a stationary analysis and noisy transients."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.constants import Boltzmann

from netlists.comparator import Latch
from netlists.deck import Deck
from netlists.process import Process
from netlists.reader.statements import read_statements
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.clocked_noise import ClockedCircuit, clocked_noise
from pyspice_flows.benches.latch_noise import latch_noise
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

KT = Boltzmann * 300.15
LATCH = Latch(Subcircuit.built_in("strongarm"), Process(), common_mode=0.55, bit_time=1e-9, lsb=0.01)


def noise_of(*lines, end=1e-8):
    circuit = ClockedCircuit(Deck("test", lines), end, ("a",), lambda it: it["a"][-1], -end, 1e5, source="a")
    return clocked_noise(circuit, [{}], timeout=60)[0]


@pytest.mark.parametrize(
    ("ohms", "farads", "control", "model"),
    [
        (100, 5e-14, "Vr r 0 pwl(0 1 2n 1 2.01n 0)", "vt=0.5"),
        (3e3, 2e-13, "Vr r 0 dc 0 pulse(1 0 1.5n 1n 1n 50n 100n)", "vt=0.7 vh=0.2"),
        (1e3, 1e-13, "Br r 0 V=1-min(max((time-1.5n)*1e9,0),1)", "vt=0.5"),
    ],
)
def test_an_opened_switch_leaves_kt_over_c_and_the_capacitor_then_integrates(ohms, farads, control, model):
    switch = f"S1 a 0 r 0 s\n.model s sw {model} ron={ohms} roff=1e15"
    noise = noise_of(control, switch, f"C1 a 0 {farads}")
    # On a slow edge, ngspice opens a switch up to a time step early.
    tolerance = 0.015 if "pwl" in control else 0.05
    assert math.sqrt(noise.variance) == pytest.approx(math.sqrt(KT / farads), rel=tolerance)
    seconds = 8e-9 + ohms * farads / 2
    assert noise.variance_per_source_power == pytest.approx(seconds / 2 / farads**2, rel=0.02)


def test_a_transistor_switch_leaves_kt_over_c_too():
    lines = (*Process().transistors(), "Vr r 0 pwl(0 1 2n 1 2.002n 0)", "X1 a r 0 0 nfet wide=20")
    noise = noise_of(".options abstol=1e-10", *lines, "C1 a 0 2e-13")
    assert math.sqrt(noise.variance) == pytest.approx(math.sqrt(KT / 2e-13), rel=0.06)


def test_a_circuit_that_does_not_change_has_its_stationary_noise(rig):
    bench = rig().blocks.tia.bench
    drive = bench.drive
    with Simulator(bench.deck().text()) as spice:
        (stationary,) = spice.run(SpiceRun((drive.window.noise_analysis("out", "iprobe"),)))
    circuit = ClockedCircuit(bench.deck(), drive.window.end, ("out",), drive.held_volts, -1e-8, 1e5)
    (noise,) = clocked_noise(circuit, [{"gcolumn gain": 0.0}], timeout=60)
    assert noise.variance == pytest.approx(drive.window.variance(stationary["onoise_spectrum"]), rel=0.02)


def test_a_source_that_cannot_be_delayed_is_named():
    with pytest.raises(SpiceError, match=r"Vr r 0 sffm.*write it as pwl"):
        noise_of("Vr r 0 sffm(0 1 1e9 1 1e8)", "R1 r a 1k", "C1 a 0 1p")


def test_a_comparator_without_noisy_devices_has_no_derived_noise():
    text = ".subckt ideal inp inn clock outp outn vdd vss\nBp outp 0 V=v(inp)>v(inn)\nVn outn 0 0.5\n.ends"
    assert latch_noise(replace(LATCH, subcircuit=Subcircuit("ideal", text, origin="mine"))) is None


def channel_densities(width, volts_by_terminal):
    """Return the white noise of one transistor's channel at each of some biases, from a deck of it alone."""
    kind, wide = width
    sources = [f"V{terminal} {terminal} 0 0" for terminal in "dgsb"]
    lines = (
        *Process().transistors(),
        *sources,
        f"X1 d g s b {kind} wide={wide}",
        "Hi i 0 Vd 1",
        "Ip 0 d ac 1",
    )
    analysis = Analysis("noise v(i) ip lin 2 1e10 1.1e10", ("onoise_spectrum",))
    with Simulator(Deck("one transistor", (".options abstol=1e-10", *lines)).text()) as spice:
        biases = [dict(zip(("vd", "vg", "vs", "vb"), volts, strict=True)) for volts in volts_by_terminal.T]
        return np.array([spice.run(SpiceRun((analysis,), it))[0]["onoise_spectrum"][0] ** 2 for it in biases])


@pytest.mark.slow
def test_a_latch_has_the_noise_that_noisy_transients_show():
    step = 6e-12
    times = np.arange(0.42e-9, 0.8e-9, step)
    end = float(times[-1])
    analysis = Analysis(f"tran 2e-12 {end!r} 0 2e-12", ("time", "above", "below"), end=end)
    pins = {
        "inp": "against",
        "inn": "top",
        "clock": "clock",
        "outp": "above",
        "outn": "below",
        "vdd": "adc_vdd",
    }
    devices = [it for it in read_statements(LATCH.subcircuit.text) if it.letter == "x"]
    nodes = [["0" if n == "vss" else pins.get(n, f"xcomparator.{n}") for n in it.nodes] for it in devices]
    deck = LATCH.decision_deck()

    with Simulator(deck.text()) as spice:
        names = tuple({node for terminals in nodes for node in terminals} - {"0"})
        (balanced,) = spice.run(SpiceRun((replace(analysis, vectors=("time", *names)),)))
        (known,) = spice.run(SpiceRun((analysis,), {"vagainst": 2e-4}))
    balanced["0"] = 0 * balanced["time"]
    known_output = known["above"] - known["below"]
    seen_at = known["time"][np.argmax(known_output > 0.015)]  # It is still linear there, after a gain of 75.
    assert seen_at

    sigmas = []
    lines = []
    for number, (device, terminals) in enumerate(zip(devices, nodes, strict=True)):
        volts = np.array([np.interp(times, balanced["time"], balanced[node]) for node in terminals])
        wide = device.settings["wide"].replace("*size", "")
        sigmas.append(np.sqrt(channel_densities((device.name, wide), volts) / (2 * step)))
        corners = " ".join(f"{time!r} {{n{number}_{place}}}" for place, time in enumerate(times.tolist()))
        lines += [f".param n{number}_{place}=0" for place in range(len(times))]
        lines.append(f"Inoise{number} {terminals[0]} {terminals[2]} pwl(0 0 0.39e-9 0 {corners})")

    rng = np.random.default_rng(1)
    outputs = []
    with Simulator(Deck("noisy", (*deck.elements, ".options trtol=1e9 reltol=1e-4", *lines)).text()) as spice:
        for _ in range(150):
            currents = np.array(sigmas) * rng.standard_normal(np.shape(sigmas))
            parameters = {
                f"n{number}_{place}": amperes for (number, place), amperes in np.ndenumerate(currents)
            }
            (noisy,) = spice.run(SpiceRun((analysis,), parameters=parameters))
            outputs.append(np.interp(seen_at, noisy["time"], noisy["above"] - noisy["below"]))
    sampled = np.std(outputs) * 2e-4 / np.interp(seen_at, known["time"], known_output)
    assert latch_noise(LATCH) == pytest.approx(sampled, rel=0.18)  # This is three standard errors.
