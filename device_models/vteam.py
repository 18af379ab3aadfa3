"""The VTEAM memristor, the in-memory gates that are made of it, and the faults that those gates can have.

A gate is a MAGIC NOR or NOT. An ON cell is a 1. The gate's output is first set to 1, and a pulse then resets
it if any input is 1.
"""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Vteam:
    """The parameters of a VTEAM memristor (Kvatinsky et al., 2015).

    While its voltage v is beyond a threshold, its state moves by ``k * (v / threshold - 1) ** alpha`` metres
    a second. Each direction, towards ON and towards OFF, has its own threshold, k and alpha.

    Attributes:
        r_on, r_off: The resistances at the two ends of the state's range, in ohms.
        v_on, v_off: The thresholds, in volts.
        k_on, k_off: The rates, in metres a second.
        alpha_on, alpha_off: The powers of the overdrive.
        thickness: The range of the state, in metres.
    """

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
    """One gate with one pattern of input bits. The gate ``set`` has no inputs, and sets a cell to 1."""

    gate: str
    inputs: tuple[int, ...]

    def __str__(self) -> str:
        """Return a name such as ``nor 01``."""
        bits = "".join(map(str, self.inputs))
        return f"{self.gate} {bits}".strip()

    @property
    def result(self) -> int:
        """The bit that the output should end with."""
        return int(not any(self.inputs))

    @property
    def switches(self) -> bool:
        """Whether the output should change: it is reset by an input of 1, or else it is being set."""
        return any(self.inputs) or not self.inputs


class GateFault(NamedTuple):
    """One way in which a gate can go wrong."""

    pattern: GatePattern
    cell: str
    """This is ``output``, which ends wrong, or ``input``, a 0 that is overwritten."""

    @property
    def must_switch(self) -> bool:
        """Whether the fault is that the cell fails to switch. Otherwise the fault is that it does switch."""
        return self.cell == "output" and self.pattern.switches

    def __str__(self) -> str:
        """Return a name such as ``nor 01, output``."""
        return f"{self.pattern}, {self.cell}"


GATE_PATTERNS = (
    GatePattern("nor", (0, 0)),
    GatePattern("nor", (0, 1)),
    GatePattern("nor", (1, 1)),
    GatePattern("not", (0,)),
    GatePattern("not", (1,)),
    GatePattern("set", ()),
)
"""These are all the patterns that differ. The NOR of (1, 0) is that of (0, 1)."""
GATE_FAULTS = (
    *(GateFault(pattern, "output") for pattern in GATE_PATTERNS if pattern.switches),
    *(GateFault(pattern, "output") for pattern in GATE_PATTERNS if not pattern.switches),
    *(GateFault(pattern, "input") for pattern in GATE_PATTERNS if 0 in pattern.inputs),
)
"""These are all the faults, in the order in which a gate's model file stores them."""
LOG_LIMITS = {"memristor": 0.7, "transistor": 1.0}
"""These are the logarithms of the largest factors by which a gate's bench changes a parameter."""
MOST_READS = 24
"""An input's drift adds up over at most so many reads. N reads move it as one would at N times its rate."""


def kind_of(parameter: str) -> str:
    """Return ``"transistor"`` or ``"memristor"`` for a gate's parameter, such as ``out_r_on``."""
    return "transistor" if parameter.endswith(("_size", "_threshold")) else "memristor"
