"""A circuit with closed forms, which shows whether this machine's ngspice simulates correctly."""

import math

from scipy.constants import Boltzmann

from netlists.deck import Deck
from netlists.process import Process
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator


def simulate_known_circuit() -> dict[str, tuple[float, float]]:
    """ngspice's value and the exact one, for each analysis that the benches use."""
    upper, lower, capacitance = 1e3, 3e3, 1e-12
    share, parallel = lower / (upper + lower), upper * lower / (upper + lower)
    tau = parallel * capacitance
    elements = (
        "Vin in 0 pwl(0 1 1e-16 2) ac 1",
        f"Rupper in out {upper}",
        "Rlower out 0 1",
        f"Cload out 0 {capacitance}",
    )
    corner = 1 / (2 * math.pi * tau)
    analyses = (
        Analysis("op", ("out",)),
        Analysis(f"tran {tau / 1000!r} {tau!r}", ("time", "out"), tau),
        Analysis(f"ac lin 1 {corner!r} {corner!r}", ("out",)),
        Analysis("noise v(out) vin lin 1 1 1", ("onoise_spectrum",)),
    )
    with Simulator(Deck("RC divider", elements).text()) as spice:
        op, step, ac, noise = spice.run(SpiceRun(analyses, {"rlower": lower}))
    return {
        "divider, V": (op["out"][0], share),
        "step response at RC, V": (step["out"][-1], share * (2 - math.exp(-1))),
        "gain at the corner": (ac["out"][0], share / math.sqrt(2)),
        "thermal noise, V per root Hz": (
            noise["onoise_spectrum"][0],
            math.sqrt(4 * Boltzmann * Process.temperature * parallel),
        ),
    }
