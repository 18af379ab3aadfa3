"""Writes the text of a deck: numbers that every ngspice reads alike, subcircuit calls, and the frame."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

OPEN_CIRCUIT = 1e30
"""This many ohms stand for a missing resistor, so that one deck serves every pattern."""

OSDI_DIRECTIVE = ".osdi"
"""In our netlists this loads a compiled Verilog-A model. A deck has it as ngspice's command ``pre_osdi``."""

TOLERANCES = ".options reltol=1e-6 vntol=1e-9 abstol=1e-15 method=gear"
"""ngspice's default tolerances leave DC errors near 1e-3, which is several percent of an LSB."""
GATE_CURRENT_TOLERANCE = ".options abstol=1e-10"
"""At a tighter abstol, the gate currents in a transient's first tiny steps are all rounding error."""


def spice_number(value: float) -> str:
    """Return a value as a plain float. It never has a suffix, since ngspice versions disagree on those.

    >>> spice_number(1e6), spice_number(1e-15)
    ('1000000.0', '1e-15')
    """
    if not math.isfinite(value):
        raise ValueError(f"a netlist cannot hold the value {value}")
    return repr(float(value))


def instance_line(name: str, nodes: str, subcircuit: str, **parameters: float) -> str:
    """Return the line of one instance of a subcircuit.

    A parameter whose name starts with ``r_`` is a resistance, and must be positive.

    >>> instance_line("cell3", "word3 bit3", "linear_cell", r_cell=1e6)
    'Xcell3 word3 bit3 linear_cell r_cell=1000000.0'
    """
    for key, value in parameters.items():
        if key.startswith("r_") and not value > 0:
            raise ValueError(f"{name}: {key} is {value} ohms, which ngspice would silently accept or change")
    settings = " ".join(f"{key}={spice_number(value)}" for key, value in parameters.items())
    return f"X{name} {nodes} {subcircuit} {settings}".rstrip()


def built_in_circuit(name: str) -> str:
    """Return the text of ``circuits/<name>.cir``."""
    return files("netlists").joinpath("circuits", f"{name}.cir").read_text("ascii")


@dataclass(frozen=True)
class Deck:
    """A whole circuit, as ngspice loads it."""

    title: str
    elements: tuple[str, ...]
    """The definitions, instances and directives. One that several blocks bring is written only once."""

    def text(self, commands: Iterable[str] = ()) -> str:
        """Return the deck's text. Any commands go into a control section, so that ``ngspice -b`` runs it."""
        distinct_elements = dict.fromkeys(self.elements)
        lines = [f"* {self.title}", TOLERANCES, "", *distinct_elements]
        control_lines = list(commands)
        if control_lines:
            lines += ["", ".control", "set numdgt=12", *control_lines, "quit", ".endc"]
        text = "\n".join([*lines, ".end", ""])
        # ngspice would take the quotes for a part of the path.
        return re.sub(rf'(?m)^\{OSDI_DIRECTIVE} "(.*)"$', r"*# pre_osdi \1", text)
