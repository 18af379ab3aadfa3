"""Two things that process libraries do without a word, and that would make every sample wrong."""

import re

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.simulator import Simulator

_SCALING = "Xone 0 0 0 0 nfet wide=4 long=2\nXtwo 0 0 0 0 nfet wide=4 long=2 count=2\n"


def check_models(deck: str) -> None:
    circuit, digests = re.sub(r"(?s)\n\.control\n.*\.endc", "", deck), set()
    scales = bool(re.search(r"(?m)^X.* nfet .*count=", circuit))
    for seed in (1, 2):
        with Simulator(circuit.replace("\n", f"\n.options seed={seed}\n{_SCALING * scales}", 1)) as spice:
            digests.add(spice.digest)
    if len(digests) > 1:
        raise SpiceError(
            "Its files draw random values of their own, with agauss or the like. Switch those off: "
            "variation is drawn from process.mismatch and parameter_sigmas"
        )
    one, two = (
        sum(a for name, (a, _) in spice.transistors.items() if name.startswith(f"m.x{x}."))
        for x in ("one", "two")
    )
    if scales and two < 1.5 * one:
        raise SpiceError(
            "The subcircuit in process.nmos ignores the multiplier m, which built-in circuits need"
        )
