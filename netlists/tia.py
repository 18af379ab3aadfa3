"""The transimpedance amplifier with its sample-and-hold, alone and loaded by a column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from scipy.constants import Boltzmann

from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors

STEP = "Vstep step 0 pwl(0 0 1e-12 1)"
"""Inputs are multiples of this source, so that every read starts from rest."""

PROBE = "Iprobe 0 sum dc 0 ac 1"
"""Small-signal input for AC and noise analyses."""

_INPUT_CAPACITANCE = 5e-15
"""Farads, of the behavioural op-amp."""


@dataclass(frozen=True)
class OpAmp:
    """A behavioural one."""

    gain: float
    bandwidth: float
    swing: float
    offset_sigma: float
    noise_density: float


@dataclass(frozen=True)
class Hold:
    gain_error: float = 0.0
    offset_sigma: float = 0.0
    capacitance: float = 0.0
    """0 for no kT/C noise."""


@dataclass(frozen=True)
class AmplifierCircuit:
    """What a TIA is made of, whatever its feedback."""

    core: OpAmp | Subcircuit | None
    """None for an ideal one. A part is a whole TIA with the pins ``in out vdd vss``."""
    hold: Hold = field(default_factory=Hold)
    process: Process = field(default_factory=Process)

    @property
    def hold_variance(self) -> float:
        """Volts squared."""
        return Boltzmann * self.process.temperature / self.hold.capacitance if self.hold.capacitance else 0.0


@dataclass(frozen=True)
class Tia:
    amplifier: AmplifierCircuit
    feedback_resistance: float
    wire_capacitance: float
    """Of the line that feeds it."""

    def elements(self, name: str, source: str, output: str) -> list[str]:
        """Current into ``source`` gives a positive voltage at ``output``."""
        core, process, nodes = self.amplifier.core, self.amplifier.process, f"{source} {name}_raw"
        held = instance_line(
            f"{name}_hold", f"{name}_raw {output}", "hold", gain_error=self.amplifier.hold.gain_error
        )
        lines, capacitance = [process.temperature_line, built_in_circuit("hold"), held], self.wire_capacitance
        if core is None:
            return [
                *lines,
                built_in_circuit("ideal_tia"),
                instance_line(name, nodes, "ideal_tia", r_feedback=self.feedback_resistance),
            ]
        if isinstance(core, Subcircuit):
            lines += [*process.transistors(), *process.rails(), f".nodeset v({source})=0 v({name}_raw)=0"]
            lines += core.instances({name: f"{nodes} vdd vss"}, r_feedback=self.feedback_resistance)
        else:
            capacitance += _INPUT_CAPACITANCE
            flattest = math.sqrt(capacitance / (math.pi * core.bandwidth * self.feedback_resistance))
            sizes = {"r_feedback": self.feedback_resistance, "c_feedback": flattest, "gain": core.gain}
            sizes |= {"bandwidth": core.bandwidth, "swing": core.swing, "noise_density": core.noise_density}
            lines += [
                built_in_circuit("behavioural_tia"),
                instance_line(name, nodes, "behavioural_tia", **sizes),
            ]
        return [*lines, f"C{name} {source} 0 {spice_number(capacitance)}"]

    def mismatch_parameters(self, name: str, transistors: Transistors) -> list[MismatchParameter]:
        core, mismatch_parameters = (
            self.amplifier.core,
            [MismatchParameter(f"v.x{name}_hold.vpedestal", self.amplifier.hold.offset_sigma)],
        )
        if isinstance(core, Subcircuit):
            mismatch_parameters += core.mismatch_parameters(
                name, transistors, self.amplifier.process.mismatch
            )
        elif core:
            mismatch_parameters.append(MismatchParameter(f"v.x{name}.voffset", core.offset_sigma))
        return [mismatch_parameter for mismatch_parameter in mismatch_parameters if mismatch_parameter.sigma]

    def deck(self, current: float, source_conductance: float, more: Sequence[str] = ()) -> Deck:
        """A step of current from a column's Norton equivalent, whose own noise is left to the column."""
        source = (
            f"Gcolumn 0 sum step 0 {spice_number(current)}",
            f"Rcolumn sum 0 {spice_number(1 / source_conductance)} noisy=0",
        )
        return Deck(
            "Transimpedance amplifier", (*self.elements("tia", "sum", "out"), STEP, *source, PROBE, *more)
        )
