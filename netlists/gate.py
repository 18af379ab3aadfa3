"""A MAGIC gate: its inputs in parallel, in series with its output, under one pulse."""

import math
from dataclasses import asdict, dataclass

from device_models.vteam import GatePattern, Vteam
from netlists.deck import Deck, built_in_circuit, spice_number
from netlists.process import Process

VARIED = ("r_on", "r_off", "v_on", "v_off", "k_on", "k_off")
EDGE = 1e-3
"""Of the pulse, in cycles."""
_TOLERANCE = ".options reltol=1e-5 abstol=1e-9"
"""Currents here are microamperes and up. At the tolerances of a read, some runs do not converge."""
_SET_LEVEL = 1.1
"""Times its ON resistance. A cell that is set only so far that it reads as 1 could not drive a gate."""


@dataclass(frozen=True)
class GateCircuit:
    device: Vteam
    voltage: float
    set_voltage: float
    cycle_time: float
    driver_width: float
    """In least lengths; 0 for perfect drivers."""
    select_voltage: float
    process: Process

    @property
    def r_threshold(self) -> float:
        """Between a 1 and a 0."""
        return math.sqrt(self.device.r_on * self.device.r_off)

    def r_set(self, r_on: float) -> float:
        return _SET_LEVEL * r_on

    @staticmethod
    def cells(pattern: GatePattern) -> dict[str, int]:
        """The bit that each starts with."""
        inputs = {f"in{n}": bit for n, bit in enumerate(pattern.inputs, start=1)}
        return {"out": int(bool(inputs)), **inputs}

    def drivers(self, pattern: GatePattern) -> list[str]:
        names = ["low", *(f"high{n + 1}" for n in range(len(pattern.inputs) or 1))]
        return names if self.driver_width else []

    def terminals(self, pattern: GatePattern) -> dict[str, tuple[str, str]]:
        """Of each cell. The pulse drives an output towards 0, and inputs and a cell to be set towards 1."""
        low, high = ("low", "high{}") if self.driver_width else ("0", "pulse")
        inputs = {f"in{n + 1}": ("word", high.format(n + 1)) for n in range(len(pattern.inputs))}
        return {"out": ("word", low) if inputs else (low, high.format(1)), **inputs}

    def deck(self, pattern: GatePattern) -> Deck:
        """Each value that varies has a factor, such as ``out_r_on`` or ``low_size``."""
        volts, edge = self.voltage if pattern.inputs else self.set_voltage, EDGE * self.cycle_time
        lines = [
            built_in_circuit("vteam"),
            f"Vpulse pulse 0 pwl(0 0 {spice_number(edge)} {spice_number(volts)})",
        ]
        for cell, bit in self.cells(pattern).items():
            values = (
                f"{name}={{{spice_number(value)}*{cell}_{name}}}"
                if name in VARIED
                else f"{name}={spice_number(value)}"
                for name, value in asdict(self.device).items()
            )
            nodes = " ".join(self.terminals(pattern)[cell])
            lines.append(".param " + " ".join(f"{cell}_{name}=1" for name in VARIED))
            start = f"start={1 - bit} fastest={spice_number(10 / edge)}"
            lines.append(f"X{cell} {nodes} {cell}_state vteam {' '.join(values)} {start}")
        for name in self.drivers(pattern):
            call = "low low_driver" if name == "low" else f"pulse {name} high_driver"
            width = spice_number(self.driver_width)
            size = f"wide={{{width}*{name}_size}} v_select={spice_number(self.select_voltage)}"
            lines += [*self.process.transistors(), built_in_circuit("gate_drivers"), f".param {name}_size=1"]
            lines.append(f"X{name} {call} {size}")
        return Deck(f"In-memory gate: {pattern}", (_TOLERANCE, self.process.temperature_line, *lines))
