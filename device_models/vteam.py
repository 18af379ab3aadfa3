"""The VTEAM memristor, the in-memory gates that are made of it, and the ways in which they err."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Vteam:
    """Beyond a threshold, its state moves by k (v / threshold - 1) ** alpha metres a second."""

    r_on: float
    r_off: float
    v_on: float
    v_off: float
    k_on: float
    k_off: float
    alpha_on: float
    alpha_off: float
    thickness: float


class GatePattern(NamedTuple):
    """One operation on cells. ON is 1. A gate without inputs sets a cell to 1, as every output first is."""

    gate: str
    inputs: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.gate} {''.join(map(str, self.inputs))}".strip()

    @property
    def result(self) -> int:
        return int(not any(self.inputs))

    @property
    def switches(self) -> bool:
        return any(self.inputs) or not self.inputs


class GateFault(NamedTuple):
    pattern: GatePattern
    cell: str
    """``output``, which ends wrong, or ``input``, a 0 that is overwritten."""

    @property
    def must_switch(self) -> bool:
        """Or else the fault is that it does."""
        return self.cell == "output" and self.pattern.switches

    def __str__(self) -> str:
        return f"{self.pattern}, {self.cell}"


GATE_PATTERNS = (
    *(GatePattern("nor", inputs) for inputs in ((0, 0), (0, 1), (1, 1))),
    *(GatePattern("not", (bit,)) for bit in (0, 1)),
    GatePattern("set", ()),
)
GATE_FAULTS = (
    *(GateFault(pattern, "output") for pattern in sorted(GATE_PATTERNS, key=lambda own: not own.switches)),
    *(GateFault(pattern, "input") for pattern in GATE_PATTERNS if 0 in pattern.inputs),
)
LOG_LIMITS = {"memristor": 0.7, "transistor": 1.0}
"""The logarithms of the largest factors by which a gate's bench changes a parameter."""
MOST_READS = 24
"""Of one input, over which its drift adds up. They move it as one would at so many times its rate."""


def kind_of(parameter: str) -> str:
    return "transistor" if parameter.endswith(("_size", "_threshold")) else "memristor"
