"""The transimpedance amplifier, alone and loaded by a column."""

import math
from dataclasses import dataclass

from netlists._deck import Deck, call, number

STEP = "Vstep step 0 pwl(0 0 1e-12 1)"
"""Inputs are multiples of this source, so that every read starts from rest."""

PROBE = "Iprobe 0 sum dc 0 ac 1"
"""Small-signal input for AC and noise analyses."""

_INPUT_CAPACITANCE = 5e-15
"""Farads, of the op-amp itself."""


@dataclass(frozen=True)
class OpAmp:
    gain: float
    bandwidth: float
    swing: float
    offset_sigma: float
    noise_density: float


@dataclass(frozen=True)
class Tia:
    opamp: OpAmp | None
    """None for an ideal one."""
    feedback_resistance: float
    wire_capacitance: float
    """Of the line that feeds it."""

    @property
    def template(self) -> str:
        return "tia" if self.opamp else "ideal_tia"

    def elements(self, name: str, source: str, output: str) -> list[str]:
        """The TIA and the capacitance at its input. Its feedback capacitor makes it maximally flat."""
        nodes = f"{source} {output}"
        if self.opamp is None:
            return [call(name, nodes, "tia", r_feedback=self.feedback_resistance)]
        capacitance = self.wire_capacitance + _INPUT_CAPACITANCE
        amplifier = call(
            name,
            nodes,
            "tia",
            r_feedback=self.feedback_resistance,
            c_feedback=math.sqrt(capacitance / (math.pi * self.opamp.bandwidth * self.feedback_resistance)),
            gain=self.opamp.gain,
            bandwidth=self.opamp.bandwidth,
            swing=self.opamp.swing,
            offset=0.0,
            noise_density=self.opamp.noise_density,
        )
        return [amplifier, f"C{name} {source} 0 {number(capacitance)}"]

    def values(self, offset: float) -> dict[str, float]:
        """What to alter to give the instance named ``tia`` an offset, in volts."""
        return {"v.xtia.voffset": -offset} if self.opamp else {}

    def deck(self, current: float, source_conductance: float) -> Deck:
        """A step of current from a column's Norton equivalent, whose own noise is left to the column."""
        lines = [
            STEP,
            f"Gcolumn 0 sum step 0 {number(current)}",
            f"Rcolumn sum 0 {number(1 / source_conductance)} noisy=0",
            PROBE,
            *self.elements("tia", "sum", "out"),
        ]
        return Deck("Transimpedance amplifier", (self.template,), tuple(lines))
