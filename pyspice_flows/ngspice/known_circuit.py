"""Simulates a circuit with closed-form answers, which shows whether this machine's ngspice works."""

import math

from scipy.constants import Boltzmann

from netlists.deck import Deck
from netlists.process import Process
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_UPPER_OHMS = 1e3
_LOWER_OHMS = 3e3
_LOAD_FARADS = 1e-12


def simulate_known_circuit() -> dict[str, tuple[float, float]]:
    """Return ngspice's value and the exact one, for each kind of analysis that the benches use.

    The circuit is a resistive divider with a capacitor at its output. Its input steps from 1 V to 2 V.
    """
    divider_gain = _LOWER_OHMS / (_UPPER_OHMS + _LOWER_OHMS)
    output_resistance = _UPPER_OHMS * _LOWER_OHMS / (_UPPER_OHMS + _LOWER_OHMS)
    time_constant = output_resistance * _LOAD_FARADS
    corner_frequency = 1 / (2 * math.pi * time_constant)
    noise_density = math.sqrt(4 * Boltzmann * Process.temperature * output_resistance)

    elements = (
        "Vin in 0 pwl(0 1 1e-16 2) ac 1",
        f"Rupper in out {_UPPER_OHMS}",
        "Rlower out 0 1",  # The job sets its true value, so that altering a device is checked too.
        f"Cload out 0 {_LOAD_FARADS}",
    )
    analyses = (
        Analysis("op", ("out",)),
        Analysis(f"tran {time_constant / 1000!r} {time_constant!r}", ("time", "out"), end=time_constant),
        Analysis(f"ac lin 1 {corner_frequency!r} {corner_frequency!r}", ("out",)),
        Analysis("noise v(out) vin lin 1 1 1", ("onoise_spectrum",)),
    )
    with Simulator(Deck("RC divider", elements).text()) as spice:
        operating_point, step, ac, noise = spice.run(SpiceRun(analyses, {"rlower": _LOWER_OHMS}))
    return {
        "divider, V": (operating_point["out"][0], divider_gain),
        "step response at RC, V": (step["out"][-1], divider_gain * (2 - math.exp(-1))),
        "gain at the corner": (ac["out"][0], divider_gain / math.sqrt(2)),
        "thermal noise, V per root Hz": (noise["onoise_spectrum"][0], noise_density),
    }
