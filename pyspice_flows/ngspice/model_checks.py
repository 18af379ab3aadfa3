"""Catches two things that process libraries do silently, and that would make every sample wrong."""

import re

from netlists.subcircuit import Transistors
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.simulator import Simulator

_CONTROL_SECTION = re.compile(r"(?s)\n\.control\nset numdgt.*\.endc")
_MULTIPLIED_NFET = re.compile(r"(?m)^X.* nfet .*count=")
_MULTIPLIER_PROBES = "Xone 0 0 0 0 nfet wide=4 long=2\nXtwo 0 0 0 0 nfet wide=4 long=2 count=2\n"
"""These two transistors differ only in their multiplier, so the second should have twice the gate area."""
_LEAST_AREA_RATIO = 1.5
"""This lies halfway between a multiplier of 2 that is ignored and one that is obeyed."""


def _load_with_seed(circuit: str, seed: int, added_lines: str) -> tuple[Transistors, str]:
    """Load a circuit with a random seed and more lines after its title. Return its transistors and digest."""
    deck = circuit.replace("\n", f"\n.options seed={seed}\n{added_lines}", 1)
    with Simulator(deck) as spice:
        return spice.transistors, spice.digest()


def _gate_area(transistors: Transistors, instance: str) -> float:
    """Return the total gate area of the MOSFETs inside a subcircuit instance, in square metres."""
    return sum(it.gate_area for name, it in transistors.items() if name.startswith(f"m.{instance}."))


def check_models(deck: str) -> None:
    """Raise SpiceError if a deck's models draw random values, or ignore a multiplier that it relies on."""
    circuit = _CONTROL_SECTION.sub("", deck)
    needs_multiplier = bool(_MULTIPLIED_NFET.search(circuit))
    probes = _MULTIPLIER_PROBES if needs_multiplier else ""

    _, first_digest = _load_with_seed(circuit, 1, probes)
    transistors, second_digest = _load_with_seed(circuit, 2, probes)
    if first_digest != second_digest:
        raise SpiceError(
            "Its files draw random values of their own, with agauss or the like. Switch those off: "
            "variation is drawn from process.mismatch and parameter_sigmas"
        )

    single_area = _gate_area(transistors, "xone")
    double_area = _gate_area(transistors, "xtwo")
    if needs_multiplier and double_area < _LEAST_AREA_RATIO * single_area:
        raise SpiceError(
            "The subcircuit in process.nmos ignores the multiplier m, which built-in circuits need"
        )
