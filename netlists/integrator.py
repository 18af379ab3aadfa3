"""Writes an integrator, which collects a column's current on a capacitor and is reset between reads.

It stands where a TIA would, and benches drive it in the same way. It is reset while the rows settle, then
integrates until the end of the read, and is sampled there.
"""

from dataclasses import dataclass

from netlists.deck import built_in_circuit, instance_line, spice_number
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors
from netlists.tia import Tia

_RESET_TIME_CONSTANTS = 10
"""Our switches are sized for so many time constants in a reset, which leaves 0.005% of the last read."""
_OHMS_OF_SQUARE_SWITCH = 2e4
"""An NMOS that is as wide as it is long has at most about this resistance when it is on."""
_RESET_EDGE_SHARE = 0.01
"""The reset falls in this share of its length."""
_SAMPLING_SHARE = 0.01
"""The hold averages over this last share of a read."""


def integration_time(reset_time: float, read_time: float) -> float:
    """Return the seconds from the end of a reset to the middle of the sampling."""
    return read_time * (1 - _SAMPLING_SHARE / 2) - reset_time


@dataclass(frozen=True, kw_only=True)
class Integrator(Tia):
    """An integrator with its sample-and-hold.

    Its ``feedback_resistance`` is its transimpedance: the volts at the end of a read for each ampere. A
    subcircuit at its core has the pins ``in out reset vdd vss``.
    """

    capacitance: float
    """The integration capacitor, in farads."""
    reset_time: float
    """The reset ends so many seconds after the rows are driven."""
    capacitor_sigma: float = 0.0
    """The relative sigma of that capacitor in our own circuits."""

    @property
    def is_clocked(self) -> bool:
        return True

    @property
    def is_passive(self) -> bool:
        """Whether it is the built-in integrator: a capacitor on the bit line, with no amplifier."""
        core = self.amplifier.core
        return not (isinstance(core, Subcircuit) and core.origin)

    def sampled_from(self, settling_time: float, read_time: float) -> float:
        return read_time * (1 - _SAMPLING_SHARE)

    @property
    def reset_resistance(self) -> float:
        """The ohms that our own switch is sized for."""
        total_capacitance = self.capacitance + self.wire_capacitance + self.amplifier.load_capacitance
        return self.reset_time / (_RESET_TIME_CONSTANTS * total_capacitance)

    @property
    def parameters(self) -> dict[str, float]:
        switch_width = _OHMS_OF_SQUARE_SWITCH / self.reset_resistance
        return {
            "c_integrate": self.capacitance,
            "r_reset": self.reset_resistance,
            "switch_width": switch_width,
        }

    def _reset_source(self, name: str) -> str:
        """Return the reset pulse. Our switch sits at ground, and a user's circuit between its two rails."""
        supply = self.amplifier.process.supply
        low = 0.0 if self.is_passive else -supply / 2
        half_edge = _RESET_EDGE_SHARE * self.reset_time / 2
        corners = (
            0,
            low + supply,
            self.reset_time - half_edge,
            low + supply,
            self.reset_time + half_edge,
            low,
        )
        return f"V{name}_reset {name}_reset 0 pwl({' '.join(map(spice_number, corners))})"

    def _core_lines(self, name: str, source: str, output: str) -> list[str]:
        core = self.amplifier.core
        nodes = f"{source} {output} {name}_reset"
        if isinstance(core, Subcircuit):
            return [self._reset_source(name), *self._subcircuit_core(core, name, nodes)]
        parameters = {
            "c_integrate": self.capacitance,
            "r_reset": self.reset_resistance,
            "v_switch": self.amplifier.process.supply / 2,
        }
        return [
            self._reset_source(name),
            built_in_circuit("behavioural_integrator"),
            instance_line(name, nodes, "behavioural_integrator", **parameters),
            f"C{name} {source} 0 {spice_number(self.wire_capacitance + self.amplifier.load_capacitance)}",
        ]

    def mismatch_parameters(self, name: str, transistors: Transistors) -> list[MismatchParameter]:
        parameters = super().mismatch_parameters(name, transistors)
        if self.is_passive and self.capacitor_sigma:
            sigma = self.capacitor_sigma * self.capacitance
            parameters.append(MismatchParameter(f"c.x{name}.cintegrate", sigma, self.capacitance))
        return parameters
