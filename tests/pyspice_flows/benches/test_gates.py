"""The memristor and its gates in ngspice, against VTEAM's equations integrated apart."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

from device_models.vteam import GATE_FAULTS, GATE_PATTERNS, kind_of
from netlists.deck import Deck, built_in_circuit

PIM = {"architecture": "logic-pim", "model__samples": 200}


def nor_delay(volts, state, v_off=0.3):
    """With one input ON, for the output to reach a state."""
    inputs = 1 / (1 / 1e3 + 1 / 3e5)

    def slowness(x):
        ohms = 1e3 + 299e3 * x
        return 3e-9 / 0.091 / (volts * ohms / (ohms + inputs) / v_off - 1) ** 4

    return quad(slowness, 0, state, points=[1e-3, 1e-2])[0]


def sampled_chance(edge, spreads):
    """That a cell which must switch does not, by plain Monte Carlo on the fitted edge."""
    sigmas = np.array([spreads["memristor"], *(spreads[kind_of(name)] for name in edge.names)])
    log_variances = np.log1p(sigmas**2)
    logs = np.random.default_rng(2).normal(-log_variances / 2, np.sqrt(log_variances), (200_000, len(sigmas)))
    thresholds = logs[:, 0]
    return np.mean(thresholds > edge.at(logs[:, 1:]))


def architecture_of(rig, **keys):
    return rig(**PIM | keys).architecture


@pytest.mark.parametrize(("volts", "start", "seconds"), [(1, 0, 1.11e-9), (-2, 1, 1.124e-9)])
def test_a_lone_device_switches_in_its_time(plain_ngspice, volts, start, seconds):
    lines = built_in_circuit("vteam"), f"V1 p 0 pwl(0 0 1p {volts})", f"X1 p 0 x vteam start={start}"
    commands = "tran 10p 2n", f"meas tran switched when v(x)={abs(0.9999 - start)}"
    assert float(plain_ngspice(Deck("lone", lines).text(commands))["switched"]) == pytest.approx(
        seconds, rel=0.01
    )


@pytest.mark.parametrize(("volts", "seconds"), [(1, 1.30e-9), (1.2, 0.45e-9)])
def test_a_nor_switches_in_its_time(rig, volts, seconds):
    bench = architecture_of(rig, gate__voltage=volts, gate__driver_width=0).job.bench
    delay = bench.nominal(GATE_PATTERNS[1], 60, cycles=2).crossing_time("out", 1e3 + 0.9 * 299e3)
    assert [delay, delay] == pytest.approx([seconds, nor_delay(volts, 0.9)], rel=0.015)


@pytest.mark.parametrize(
    ("volts", "pattern", "wrong", "overwritten"), [(0.58, 1, True, 0), (2.4, 0, True, 2)]
)
def test_outside_its_window_a_nor_fails(rig, volts, pattern, wrong, overwritten):
    bench, still = architecture_of(rig, gate__voltage=volts).job.bench, {"memristor": 0, "transistor": 0}
    (row,) = bench.sample(GATE_PATTERNS[pattern], 1, still, np.random.default_rng(0), 60).to_dict("records")
    assert (row["output_wrong"], row["inputs_overwritten"]) == (wrong, overwritten)


@pytest.mark.slow
def test_the_model_finds_the_edge_and_foretells_fresh_runs(rig, agrees):
    hardware = rig(**PIM, gate__memristor_sigma=0.15, gate__transistor_sigma=0.1)
    architecture, edge = hardware.architecture, hardware.model(hardware.architecture.job).edges[0]
    ideal = brentq(lambda v_off: nor_delay(1, (math.sqrt(3e8) - 1e3) / 299e3, v_off) - 1.1e-9, 0.2, 0.45)
    assert 0 < math.log(ideal / 0.3) - edge.constant < 0.05  # The drivers take a little of the voltage.
    runs = architecture.job.bench.sample(
        GATE_FAULTS[0].pattern, 250, architecture.gate_sigmas, np.random.default_rng(1), 60
    )
    faults, chance = runs["output_wrong"].sum(), edge.chance(architecture.gate_sigmas).fitted
    assert agrees(faults, 250, chance, math.inf)
    assert not agrees(faults, 250, edge.chance({"memristor": 0.075, "transistor": 0.1}).fitted, math.inf)

    # A count of 250 runs cannot show a sigma that is 20% off, so each step to it is checked apart.
    memristor_draws = runs.filter(regex="^(out|in1|in2)_").to_numpy()
    assert memristor_draws.std() == pytest.approx(math.sqrt(math.log1p(0.15**2)), rel=0.04)
    foretold = runs["out_v_off"] > edge.at(runs[list(edge.names)].to_numpy())
    assert np.mean(foretold == runs["output_wrong"]) > 0.94
    assert chance == pytest.approx(sampled_chance(edge, architecture.gate_sigmas), rel=0.03)


@pytest.mark.slow
def test_a_planes_chance_is_a_normal_tail_however_small(rig):
    hardware = rig(**PIM)
    edge, sigma = hardware.model(hardware.architecture.job).edges[0], 0.012
    edge = edge.model_copy(update={"quadratic": np.zeros_like(edge.quadratic).tolist()})
    slopes = np.array(edge.linear)[[not name.endswith(("size", "threshold")) for name in edge.names]]
    spread = math.sqrt(math.log1p(sigma**2))
    depth = (edge.constant + (1 - slopes.sum()) * spread**2 / 2) / spread / math.hypot(1, *slopes)
    chance = edge.chance({"memristor": sigma, "transistor": 0})
    assert depth > 8
    assert chance[:2] == pytest.approx((math.erfc(depth / 2**0.5) / 2, 0), rel=0.03, abs=1e-60)


def test_an_input_that_survives_one_read_is_overwritten_by_several(rig):
    """Its threshold for n reads, by the closed form for a cell that has nearly the whole pulse across it."""
    hardware = rig(**PIM)
    edges = {edge.fault: edge for edge in hardware.model(hardware.architecture.job).edges}
    drift, spreads = edges["nor 00, input"], {"memristor": 0.2, "transistor": 0}
    for reads in (1, 14):
        overdrive = (0.945 * 3e-9 / 216.2 / 1.1e-9 / reads) ** 0.25
        shift = math.log(reads) * np.array([name == "in1_k_on" for name in drift.names])
        assert drift.at(shift) == pytest.approx(math.log(1 / (1 + overdrive) / 1.5), abs=0.04)
        # Reading n times is reading once with the edge moved that far.
        moved = drift.model_copy(update={"constant": float(drift.at(shift))})
        assert drift.chance(spreads, reads).fitted == pytest.approx(moved.chance(spreads).fitted, rel=0.03)
    assert drift.chance(spreads, 14).fitted > 3 * drift.chance(spreads).fitted
    # An output that should stay 1 has a 151st of the pulse, against half of it when it should switch.
    assert edges["nor 00, output"].constant == pytest.approx(
        edges["nor 01, output"].constant - math.log(75.5), abs=0.3
    )
