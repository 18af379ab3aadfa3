"""Writing decks: numbers that every ngspice reads alike, subcircuit calls, and the frame around them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

OPEN_CIRCUIT = 1e30
"""Ohms. Stands for a missing resistor, so that one deck serves every pattern."""

# ngspice's own tolerances leave DC errors near 1e-3, which is several percent of an LSB.
_OPTIONS = ".options reltol=1e-6 vntol=1e-9 abstol=1e-15 method=gear"


def spice_number(value: float) -> str:
    """A plain float. Suffixes are never written, since ngspice versions disagree on them.

    >>> spice_number(1e6), spice_number(1e-15)
    ('1000000.0', '1e-15')
    """
    if not math.isfinite(value):
        raise ValueError(f"a netlist cannot hold the value {value}")
    return repr(float(value))


def instance_line(name: str, nodes: str, subcircuit: str, **parameters: float) -> str:
    """One instance of a subcircuit. A parameter whose name starts with ``r_`` is a resistance."""
    for key, value in parameters.items():
        if key.startswith("r_") and not value > 0:
            raise ValueError(f"{name}: {key} is {value} ohms, which ngspice would silently accept or change")
    settings = " ".join(f"{key}={spice_number(value)}" for key, value in parameters.items())
    return f"X{name} {nodes} {subcircuit} {settings}".rstrip()


def built_in_circuit(name: str) -> str:
    """The text of one of this package's .cir files."""
    return files("netlists").joinpath("circuits", f"{name}.cir").read_text("ascii")


@dataclass(frozen=True)
class Deck:
    title: str
    elements: tuple[str, ...]
    """Definitions, instances and directives. Blocks may each bring the same one: it is written once."""

    def text(self, commands: Iterable[str] = ()) -> str:
        """The deck. With commands, it gains a control section so that ``ngspice -b`` runs it."""
        lines = [f"* {self.title}", _OPTIONS, "", *dict.fromkeys(self.elements)]
        if control := list(commands):
            lines += ["", ".control", "set numdgt=12", *control, "quit", ".endc"]
        return "\n".join([*lines, ".end", ""])
