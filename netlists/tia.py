"""Writes the transimpedance amplifier (TIA) with its sample-and-hold, alone and loaded by a column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from scipy.constants import Boltzmann

from netlists.deck import GATE_CURRENT_TOLERANCE, Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors

STEP_SOURCE = "Vstep step 0 pwl(0 0 1e-12 1)"
"""Inputs are multiples of this unit step, so that every read starts from rest."""

PROBE_SOURCE = "Iprobe 0 sum dc 0 ac 1"
"""This current is the small-signal input of AC and noise analyses."""

_COMPENSATION = ("c_miller", "c_feedback")
_OP_AMP_INPUT_CAPACITANCE = 5e-15
"""The behavioural op-amp's input has this many farads."""
_IDEAL_OUTPUT_OHMS = 1e3
"""An ideal source drives its load through this, which changes no output. Without it, the rounding errors of
a high gain become currents that stall a transient."""


@dataclass(frozen=True)
class OpAmp:
    """A behavioural op-amp with one pole."""

    gain: float
    """The open-loop gain at DC."""
    bandwidth: float
    """The unity-gain frequency, in hertz."""
    swing: float
    """The output compresses towards plus or minus this many volts."""
    offset_sigma: float
    """The sigma of the input offset, in volts."""
    noise_density: float
    """The white noise at the input, in volts per root hertz."""


@dataclass(frozen=True)
class ResetSwitch:
    """The behavioural core of a passive integrator."""

    offset_sigma: float
    """The sigma of the step that opening the switch leaves, in volts."""


@dataclass(frozen=True)
class Hold:
    """The errors of the sample-and-hold after a TIA."""

    gain_error: float = 0.0
    """The relative error of its gain."""
    offset_sigma: float = 0.0
    """The sigma of its pedestal, in volts."""
    capacitance: float = 0.0
    """The sampling capacitance in farads, or 0 for no kT/C noise."""


@dataclass(frozen=True)
class AmplifierCircuit:
    """What a TIA is made of, whatever its feedback."""

    core: OpAmp | ResetSwitch | Subcircuit | None
    """A subcircuit is a whole TIA with the pins ``in out vdd vss``. None stands for an ideal TIA."""
    hold: Hold = field(default_factory=Hold)
    process: Process = field(default_factory=Process)
    load_capacitance: float = 0.0
    """The hold and any converter load a subcircuit's output with this many farads."""
    feedback_time: float = 0.0
    """Around a user's op-amp, the feedback capacitor is sized for a time constant of so many seconds."""
    inverts: bool = True
    """Whether its output falls as current flows in. The hold then inverts it back."""

    def loaded_by(self, converter_capacitance: float) -> Self:
        """Return it with its hold's capacitor and so many more farads on its output.

        The behavioural op-amp's output is an ideal source, which no load changes.
        """
        if not isinstance(self.core, Subcircuit | ResetSwitch):
            return self
        return replace(self, load_capacitance=self.hold.capacitance + converter_capacitance)

    @property
    def hold_variance(self) -> float:
        """The variance kT/C of the sample-and-hold's noise, in volts squared."""
        if not self.hold.capacitance:
            return 0.0
        return Boltzmann * self.process.temperature / self.hold.capacitance


@dataclass(frozen=True)
class Tia:
    """An amplifier with its feedback resistor, followed by a sample-and-hold."""

    amplifier: AmplifierCircuit
    feedback_resistance: float
    """The feedback resistance, in ohms."""
    wire_capacitance: float
    """The capacitance of the line that feeds the TIA, in farads."""

    @property
    def is_clocked(self) -> bool:
        """Whether it changes during a read by itself, so that no stationary analysis describes it."""
        core = self.amplifier.core
        return isinstance(core, Subcircuit) and core.is_clocked

    def sampled_from(self, settling_time: float, read_time: float) -> float:
        """Return when the hold starts to average its output. All times are in seconds."""
        return settling_time

    def elements(self, name: str, source: str, output: str) -> list[str]:
        """Return the lines of a TIA. Current into the node ``source`` makes the node ``output`` positive."""
        raw_output = f"{name}_raw"
        hold = {"gain_error": self.amplifier.hold.gain_error}
        if not self.amplifier.inverts:
            hold["sign"] = 1.0
        return [
            self.amplifier.process.temperature_line,
            built_in_circuit("hold"),
            instance_line(f"{name}_hold", f"{raw_output} {output}", "hold", **hold),
            *self._core_lines(name, source, raw_output),
        ]

    def _core_lines(self, name: str, source: str, output: str) -> list[str]:
        core = self.amplifier.core
        if isinstance(core, Subcircuit):
            return self._subcircuit_core(core, name, f"{source} {output}")
        if isinstance(core, OpAmp):
            return self._behavioural_core(core, name, source, output)
        return self._ideal_core(name, source, output)

    def _ideal_core(self, name: str, source: str, output: str) -> list[str]:
        """Return a true virtual ground, which no capacitance can load."""
        return [
            built_in_circuit("ideal_tia"),
            instance_line(name, f"{source} {output}", "ideal_tia", r_feedback=self.feedback_resistance),
        ]

    @property
    def parameters(self) -> dict[str, float]:
        """The values that a subcircuit is sized by. It takes those that it declares."""
        core = self.amplifier.core
        assert isinstance(core, Subcircuit)
        process = self.amplifier.process
        parameters = {"r_feedback": self.feedback_resistance}
        if self.amplifier.feedback_time:
            parameters["c_feedback"] = self.amplifier.feedback_time / self.feedback_resistance
        if process.library and not core.origin:  # Our own TIA's compensation grows with its gates.
            for capacitor in _COMPENSATION:
                parameters[capacitor] = float(core.defaults[capacitor]) * process.slowness
        return parameters

    def _subcircuit_core(self, core: Subcircuit, name: str, nodes: str) -> list[str]:
        """Return a transistor-level core, with its rails and the capacitances at its input and output.

        ``nodes`` are those of all its pins but the rails, with the input and the output first.
        """
        process = self.amplifier.process
        source, output, *_ = nodes.split()
        lines = [
            GATE_CURRENT_TOLERANCE,
            *process.transistors(),
            *process.rails(),
            f".nodeset v({source})=0 v({output})=0",
            *core.instances({name: f"{nodes} vdd vss"}, **self.parameters),
            f"C{name} {source} 0 {spice_number(self.wire_capacitance)}",
        ]
        if self.amplifier.load_capacitance:
            loaded_node = output
            if core.has_ideal_output:
                loaded_node = f"{name}_load"
                lines.append(f"R{name}_load {output} {loaded_node} {_IDEAL_OUTPUT_OHMS} noisy=0")
            lines.append(f"C{name}_load {loaded_node} 0 {spice_number(self.amplifier.load_capacitance)}")
        return lines

    def _behavioural_core(self, op_amp: OpAmp, name: str, source: str, output: str) -> list[str]:
        """Return a TIA around a behavioural op-amp, with the capacitance at its input.

        The feedback capacitor, C_f = sqrt(C_in / (pi * bandwidth * R_f)), makes the response maximally flat
        without a column. A column's load damps it further.
        """
        input_capacitance = self.wire_capacitance + _OP_AMP_INPUT_CAPACITANCE
        feedback_capacitance = math.sqrt(
            input_capacitance / (math.pi * op_amp.bandwidth * self.feedback_resistance)
        )
        return [
            built_in_circuit("behavioural_tia"),
            instance_line(
                name,
                f"{source} {output}",
                "behavioural_tia",
                r_feedback=self.feedback_resistance,
                c_feedback=feedback_capacitance,
                gain=op_amp.gain,
                bandwidth=op_amp.bandwidth,
                swing=op_amp.swing,
                noise_density=op_amp.noise_density,
            ),
            f"C{name} {source} 0 {spice_number(input_capacitance)}",
        ]

    def mismatch_parameters(self, name: str, transistors: Transistors) -> list[MismatchParameter]:
        """Return what varies in the TIA of this name: the hold's pedestal, and then the core's values."""
        core = self.amplifier.core
        parameters = [MismatchParameter(f"v.x{name}_hold.vpedestal", self.amplifier.hold.offset_sigma)]
        if isinstance(core, Subcircuit):
            parameters += core.mismatch_parameters(name, transistors, self.amplifier.process.mismatch)
        elif core is not None:
            parameters.append(MismatchParameter(f"v.x{name}.voffset", core.offset_sigma))
        return [parameter for parameter in parameters if parameter.sigma]

    def deck(self, current: float, source_conductance: float, more: Sequence[str] = ()) -> Deck:
        """Return the TIA between the nodes ``sum`` and ``out``, driven by a column's Norton equivalent.

        Args:
            current: The height of the current step, in amperes.
            source_conductance: The column's conductance, in siemens. Its noise is left to the column's bench.
            more: Any further lines, such as a load on ``sum``.
        """
        lines = (
            *self.elements("tia", "sum", "out"),
            STEP_SOURCE,
            f"Gcolumn 0 sum step 0 {spice_number(current)}",
            f"Rcolumn sum 0 {spice_number(1 / source_conductance)} noisy=0",
            PROBE_SOURCE,
            *more,
        )
        return Deck("Transimpedance amplifier", lines)
