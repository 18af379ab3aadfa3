"""Writes a MAGIC gate: its input cells in parallel, in series with its output cell, under one pulse.

The cells are VTEAM memristors named ``out``, ``in1`` and ``in2``, and a cell that is ON holds a 1. A pattern
without inputs is the operation that sets an output to 1.
"""

import math
from dataclasses import asdict, dataclass

from device_models.vteam import GatePattern, Vteam
from netlists.deck import Deck, built_in_circuit, spice_number
from netlists.process import Process

VARIED_PARAMETERS = ("r_on", "r_off", "v_on", "v_off", "k_on", "k_off")
"""These parameters of a memristor vary from cell to cell."""
RISE_FRACTION = 1e-3
"""The pulse rises in this share of a cycle."""
_TOLERANCES = ".options reltol=1e-5 abstol=1e-9"
"""Currents here are microamperes and up. At the tolerances of a read, some runs do not converge."""
_SET_LEVEL = 1.1
"""A cell counts as set below this many times its ON resistance.

A cell that is set only so far that it reads as 1 could not drive a gate.
"""
_MOST_SWINGS_PER_EDGE = 10
"""A state crosses its range at most this often in the pulse's rise time, so ngspice can follow a runaway."""


@dataclass(frozen=True)
class GateCircuit:
    """The cells and drivers of an in-memory NOR or NOT gate."""

    device: Vteam
    voltage: float
    """The height of the pulse that runs a gate, in volts."""
    set_voltage: float
    """The height of the pulse that sets an output to 1, in volts."""
    cycle_time: float
    """The time that one gate is given, in seconds."""
    driver_width: float
    """The width of the drivers in minimum lengths, or 0 for perfect drivers."""
    select_voltage: float
    """The gate-to-source voltage that turns a driver on, in volts."""
    process: Process

    @property
    def r_threshold(self) -> float:
        """The resistance that parts a 1 from a 0, in ohms: the geometric mean of ON and OFF."""
        return math.sqrt(self.device.r_on * self.device.r_off)

    def r_set(self, r_on: float) -> float:
        """Return the resistance at which a cell with this ON resistance counts as set, in ohms."""
        return _SET_LEVEL * r_on

    @staticmethod
    def cells(pattern: GatePattern) -> dict[str, int]:
        """Return the bit that each cell starts with. A gate's output starts at 1, and one to be set at 0."""
        start_bits = {"out": 1 if pattern.inputs else 0}
        for number, bit in enumerate(pattern.inputs, start=1):
            start_bits[f"in{number}"] = bit
        return start_bits

    def drivers(self, pattern: GatePattern) -> list[str]:
        """Return the names of the drivers, which are also those of the nodes that they drive.

        ``low`` connects to ground. ``high1`` and ``high2`` connect the inputs, or the cell to be set, to the
        pulse. Perfect drivers are plain wires, and are not listed.
        """
        if not self.driver_width:
            return []
        high_drivers = max(len(pattern.inputs), 1)
        return ["low"] + [f"high{number}" for number in range(1, high_drivers + 1)]

    def terminals(self, pattern: GatePattern) -> dict[str, tuple[str, str]]:
        """Return the positive and the negative node of each cell.

        The pulse drives a gate's output towards 0. It drives the inputs, and a cell to be set, towards 1.
        """
        low_node = "low" if self.driver_width else "0"

        def high_node(number: int) -> str:
            return f"high{number}" if self.driver_width else "pulse"

        if not pattern.inputs:
            return {"out": (low_node, high_node(1))}
        terminals = {"out": ("word", low_node)}
        for number in range(1, len(pattern.inputs) + 1):
            terminals[f"in{number}"] = ("word", high_node(number))
        return terminals

    def deck(self, pattern: GatePattern) -> Deck:
        """Return one operation on this pattern.

        Each value that varies is multiplied by a ``.param`` of its own, such as ``out_r_on`` or ``low_size``.
        """
        pulse_voltage = self.voltage if pattern.inputs else self.set_voltage
        lines = [
            _TOLERANCES,
            self.process.temperature_line,
            built_in_circuit("vteam"),
            f"Vpulse pulse 0 pwl(0 0 {spice_number(self._rise_time)} {spice_number(pulse_voltage)})",
        ]
        terminals = self.terminals(pattern)
        for cell, start_bit in self.cells(pattern).items():
            lines += self._memristor(cell, terminals[cell], start_bit)
        for driver in self.drivers(pattern):
            lines += self._driver(driver)
        return Deck(f"In-memory gate: {pattern}", tuple(lines))

    @property
    def _rise_time(self) -> float:
        """The time in which the pulse rises, in seconds."""
        return RISE_FRACTION * self.cycle_time

    def _memristor(self, cell: str, terminals: tuple[str, str], start_bit: int) -> list[str]:
        """Return one cell, after the factors on its parameters. The node ``<cell>_state`` shows its state."""
        settings = []
        for name, value in asdict(self.device).items():
            if name in VARIED_PARAMETERS:
                settings.append(f"{name}={{{spice_number(value)}*{cell}_{name}}}")
            else:
                settings.append(f"{name}={spice_number(value)}")
        settings.append(f"start={1 - start_bit}")  # The state is 0 when the cell is ON.
        settings.append(f"fastest={spice_number(_MOST_SWINGS_PER_EDGE / self._rise_time)}")

        factors = [f"{cell}_{name}=1" for name in VARIED_PARAMETERS]
        return [
            " ".join([".param", *factors]),
            " ".join([f"X{cell}", *terminals, f"{cell}_state", "vteam", *settings]),
        ]

    def _driver(self, name: str) -> list[str]:
        """Return one driver, after its definitions and the factor on its width."""
        nodes_and_subcircuit = "low low_driver" if name == "low" else f"pulse {name} high_driver"
        width = f"{{{spice_number(self.driver_width)}*{name}_size}}"
        return [
            *self.process.transistors(),
            built_in_circuit("gate_drivers"),
            f".param {name}_size=1",
            f"X{name} {nodes_and_subcircuit} wide={width} v_select={spice_number(self.select_voltage)}",
        ]
