"""Holds the bench of in-memory gates, which runs two kinds of Monte Carlo.

``GateBench.sample`` simulates gates as they come, for a data sheet. ``GateBench.edges`` finds the edge of
each fault for a model: the threshold voltage at which the faulty cell only just switches within a cycle.

Parameters have names such as ``out_r_on`` and ``low_size``. A parameter's log error is the natural logarithm
of the factor on its nominal value. A cell's direction is ``on`` or ``off``, the state that it switches to.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from device_models.distributions import log_factors
from device_models.vteam import LOG_LIMITS, MOST_READS, GateFault, GatePattern, kind_of
from netlists.deck import spice_number
from netlists.gate import RISE_FRACTION, VARIED_PARAMETERS, GateCircuit
from netlists.subcircuit import Transistors
from pyspice_flows.benches._monte_carlo import Draw, Row, collect_samples
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_TRANSISTOR_THRESHOLD = 0.5
"""A transistor's threshold varies by a share of this many volts, which is that of the built-in model card."""
_STEPS_PER_CYCLE = 60

_EDGE_CYCLES = 3
"""A transient of the edge search lasts this many cycles, so that a late cell still shows its delay."""
_EDGE_TRIES = 12
"""The edge search gives up after this many transients."""
_LOG_DELAY_TOLERANCE = 0.3
"""The search ends when |log(delay / cycle time)| is below this. The fit corrects for what remains."""
_LARGEST_LOG_DELAY = 3
"""A cell that never switches has an infinite delay, so log(delay / cycle time) is capped at this."""
_LEAST_OVERDRIVE_IF_EARLY = 0.02
_LEAST_OVERDRIVE_IF_LATE = 0.2
"""These two keep the next threshold below the cell's voltage, and well below it for a cell that was late."""
_FROZEN_LOG_ERROR = -50.0
"""This log error on a cell's switching rates holds the cell still."""
_ERROR_SCALE_RANGE = (0.05, 0.4)
"""Each edge sample draws the sigma of its log errors from this range, as a share of ``LOG_LIMITS``."""


class Transient(NamedTuple):
    """The waveforms of one gate operation, each of shape (points,).

    Attributes:
        time: The time since the pulse began, in seconds.
        resistances: Each cell's resistance in ohms, by the cell's name.
        volts: The magnitude of the voltage across each cell.
        power: The watts that the pulse delivers.
    """

    time: Floats
    resistances: dict[str, Floats]
    volts: dict[str, Floats]
    power: Floats

    @property
    def energy(self) -> float:
        """The joules that the pulse delivers in all."""
        return float(np.trapezoid(self.power, self.time))

    def crossing_time(self, cell: str, ohms: float) -> float:
        """Return when a cell's resistance first reaches a value, in seconds, or infinity if it never does."""
        gap = self.resistances[cell] - ohms
        crossed_points = np.flatnonzero(gap * gap[0] <= 0)
        if not len(crossed_points):
            return math.inf
        first_crossed = crossed_points[0]
        bracket = slice(max(first_crossed - 1, 0), first_crossed + 1)
        rising_gap = -np.sign(gap[0]) * gap[bracket]  # np.interp needs values that rise.
        return float(np.interp(0, rising_gap, self.time[bracket]))


def _threshold_shifts(transistors: Transistors, log_errors: Mapping[str, float]) -> dict[str, float]:
    """Return the device values that give each driver's transistors the error of that driver's threshold."""
    values = {}
    for name, transistor in transistors.items():
        instance = name.split(".")[1]  # The transistors of the driver `low` are named m.xlow.*.
        driver = instance[1:]
        relative_error = math.expm1(log_errors.get(f"{driver}_threshold", 0))
        values[f"{name} delvto"] = transistor.threshold_shift + _TRANSISTOR_THRESHOLD * relative_error
    return values


def _faulty_cell(fault: GateFault) -> str:
    """Return the name of the cell that errs: the output, or the first input that holds a 0."""
    if fault.cell == "output":
        return "out"
    return f"in{fault.pattern.inputs.index(0) + 1}"


def _next_threshold(threshold: float, least_volts: float, log_delay: float, exponent: float) -> float:
    """Return the threshold, in volts, that should make a cell switch in one cycle.

    A VTEAM cell's speed goes as its overdrive, V / threshold - 1, to the power ``exponent``.

    Args:
        threshold: The threshold that was just tried, in volts.
        least_volts: The least voltage across the cell as it switched, which is where it was slowest.
        log_delay: The natural logarithm of the delay that it then had, in cycles.
        exponent: The cell's ``alpha_on`` or ``alpha_off``.
    """
    overdrive = least_volts / threshold - 1
    needed_overdrive = overdrive * math.exp(min(log_delay, _LARGEST_LOG_DELAY) / exponent)
    least_overdrive = _LEAST_OVERDRIVE_IF_EARLY if log_delay < 0 else _LEAST_OVERDRIVE_IF_LATE
    return least_volts / (1 + max(needed_overdrive, least_overdrive))


@dataclass(frozen=True)
class GateBench:
    """The bench of a MAGIC gate, for any pattern of its inputs."""

    circuit: GateCircuit

    def varied_parameters(self, pattern: GatePattern) -> list[str]:
        """Return the names of all the parameters that vary: each cell's, and then each driver's."""
        names = []
        for cell in self.circuit.cells(pattern):
            names += [f"{cell}_{parameter}" for parameter in VARIED_PARAMETERS]
        for driver in self.circuit.drivers(pattern):
            names += [f"{driver}_size", f"{driver}_threshold"]
        return names

    def nominal(self, pattern: GatePattern, timeout: float, cycles: int = 1) -> Transient:
        """Return the waveforms of a gate without variation."""
        with Simulator(self.circuit.deck(pattern).text(), timeout) as spice:
            job = self._job(pattern, {}, spice.transistors, cycles)
            return self._run_transient(pattern, spice, job)

    def printable(self, pattern: GatePattern) -> str:
        """Return a deck for plain ngspice, which prints the output cell's resistance after one cycle."""
        device = self.circuit.device
        on_ohms = spice_number(device.r_on)
        range_ohms = spice_number(device.r_off - device.r_on)
        commands = [
            self._analysis(pattern, cycles=1).command,
            f"let ohms = {on_ohms} + {range_ohms} * out_state[length(out_state) - 1]",
            "print ohms",
        ]
        return self.circuit.deck(pattern).text(commands)

    def sample(
        self,
        pattern: GatePattern,
        count: int,
        sigmas: Mapping[str, float],
        rng: np.random.Generator,
        timeout: float,
    ) -> pd.DataFrame:
        """Simulate one cycle of ``count`` new gates, given a relative sigma for each kind of device.

        Returns:
            A table with a row for each gate. Besides ``status``, ``message``, ``pattern`` and the log error
            of each parameter, its columns are:

            - ``resistance``: the output cell's final resistance, in ohms.
            - ``margin``: how far that lies beyond the threshold between 0 and 1. It is 1 for an ideal
              result, and negative on the wrong side.
            - ``delay``: when the output switched, in seconds, or NaN if it should not switch.
            - ``energy``: the joules that the pulse delivered.
            - ``output_wrong`` and ``inputs_overwritten``: whether the output erred, and how many inputs did.
        """
        names = self.varied_parameters(pattern)
        parameter_sigmas = np.array([sigmas[kind_of(name)] for name in names])

        def draws(transistors: Transistors) -> Iterator[Draw]:
            normals = rng.standard_normal((count, len(names)))
            for gate_errors in log_factors(normals, parameter_sigmas).tolist():
                log_errors = dict(zip(names, gate_errors, strict=True))
                drawn = {"pattern": str(pattern), **log_errors}
                yield [drawn], self._job(pattern, log_errors, transistors, cycles=1)

        measure = partial(self._measure_outcome, pattern)
        return collect_samples(self.circuit.deck(pattern), draws, measure, timeout)

    def edges(self, fault: GateFault, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Find the threshold at which the faulty cell only just switches, for ``count`` draws of the errors.

        The other cells are held still. For an input that is the worst case.

        Returns:
            A table with a row for each draw. Besides ``status``, ``message`` and ``fault``, its columns are:

            - ``energy``: the joules of the gate without variation.
            - ``names`` and ``errors``: the parameters that were drawn, and their log errors.
            - ``scale``: the sigma of those errors, as a share of their limits.
            - ``threshold``: the log error of the cell's threshold at the edge.
            - ``late``: the natural logarithm of the cell's delay at that threshold, in cycles.
        """
        pattern = fault.pattern
        cell = _faulty_cell(fault)
        direction = "off" if self.circuit.cells(pattern)[cell] else "on"
        names = self._edge_parameters(pattern, cell, direction)
        limits = np.array([LOG_LIMITS[kind_of(name)] for name in names])
        rate_index = names.index(f"{cell}_k_{direction}")
        frozen_rates = self._freeze_other_cells(pattern, cell)
        nominal_energy = self.nominal(pattern, timeout).energy
        common_entries = {"fault": str(fault), "energy": nominal_energy, "names": names}

        def draws(transistors: Transistors) -> Iterator[Draw]:
            for scale in rng.uniform(*_ERROR_SCALE_RANGE, count):
                errors = limits * np.clip(scale * rng.standard_normal(len(names)), -1, 1)
                # An input that is read n times drifts as it would in one read at n times its rate.
                log_read_count = rng.uniform(0, math.log(MOST_READS))
                if cell != "out":
                    errors[rate_index] += log_read_count
                log_errors = frozen_rates | dict(zip(names, errors.tolist(), strict=True))
                drawn = {**common_entries, "scale": scale, "errors": errors}
                yield [drawn], self._job(pattern, log_errors, transistors, _EDGE_CYCLES)

        measure = partial(self._search_edge, fault, cell, direction)
        return collect_samples(self.circuit.deck(pattern), draws, measure, timeout)

    def _analysis(self, pattern: GatePattern, cycles: int) -> Analysis:
        """Return a transient of the pulse, and of each cell's terminals and state."""
        terminals = self.circuit.terminals(pattern)
        nodes = {"pulse"}
        for cell_nodes in terminals.values():
            nodes.update(cell_nodes)
        nodes.discard("0")
        states = [f"{cell}_state" for cell in terminals]
        vectors = ("time", "vpulse#branch", *sorted(nodes), *states)

        end = cycles * self.circuit.cycle_time
        time_step = spice_number(self.circuit.cycle_time / _STEPS_PER_CYCLE)
        return Analysis(f"tran {time_step} {spice_number(end)} 0 {time_step}", vectors, end=end)

    def _job(
        self, pattern: GatePattern, log_errors: Mapping[str, float], transistors: Transistors, cycles: int
    ) -> SpiceRun:
        """Return the job of a gate with these log errors. Every other parameter is nominal."""
        # A transistor's threshold is altered on the device, while all else has a factor in a .param line.
        names = [name for name in self.varied_parameters(pattern) if not name.endswith("_threshold")]
        factors = {name: math.exp(log_errors.get(name, 0)) for name in names}
        return SpiceRun(
            analyses=(self._analysis(pattern, cycles),),
            values=_threshold_shifts(transistors, log_errors),
            parameters=factors,
        )

    def _run_transient(self, pattern: GatePattern, spice: Simulator, job: SpiceRun) -> Transient:
        """Run a job, and return its waveforms."""
        (vectors,) = spice.run(job)
        device = self.circuit.device
        resistances = {}
        volts = {}
        for cell, (plus_node, minus_node) in self.circuit.terminals(pattern).items():
            r_on = job.parameters[f"{cell}_r_on"] * device.r_on
            r_off = job.parameters[f"{cell}_r_off"] * device.r_off
            state = np.clip(vectors[f"{cell}_state"], 0, 1)
            resistances[cell] = r_on + (r_off - r_on) * state
            volts[cell] = np.abs(vectors.get(plus_node, 0) - vectors.get(minus_node, 0))  # Ground has none.
        power = -vectors["pulse"] * vectors["vpulse#branch"]
        return Transient(vectors["time"], resistances, volts, power)

    def _switching_ohms(self, pattern: GatePattern, job: SpiceRun) -> float:
        """Return the resistance at which a cell has switched. One that is set must get near its own r_on."""
        if pattern.inputs:
            return self.circuit.r_threshold
        r_on = self.circuit.device.r_on * job.parameters["out_r_on"]
        return self.circuit.r_set(r_on)

    def _measure_outcome(self, pattern: GatePattern, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Run one gate operation, and return how it ended."""
        circuit = self.circuit
        transient = self._run_transient(pattern, spice, job)
        switching_ohms = self._switching_ohms(pattern, job)
        final_ohms = {cell: float(ohms[-1]) for cell, ohms in transient.resistances.items()}
        ends_on = {cell: ohms < switching_ohms for cell, ohms in final_ohms.items()}
        zero_inputs = [cell for cell, bit in circuit.cells(pattern).items() if cell != "out" and not bit]
        ideal_ohms = circuit.device.r_on if pattern.result else circuit.device.r_off
        row = {
            "resistance": final_ohms["out"],
            "margin": (final_ohms["out"] - circuit.r_threshold) / (ideal_ohms - circuit.r_threshold),
            "delay": transient.crossing_time("out", switching_ohms) if pattern.switches else math.nan,
            "energy": transient.energy,
            "output_wrong": ends_on["out"] != pattern.result,
            "inputs_overwritten": sum(ends_on[cell] for cell in zero_inputs),
        }
        return [row]

    def _edge_parameters(self, pattern: GatePattern, cell: str, direction: str) -> list[str]:
        """Return the names of the parameters that move a cell's edge, besides its own threshold."""
        names = [f"{cell}_r_on", f"{cell}_r_off", f"{cell}_k_{direction}"]
        for other_cell, bit in self.circuit.cells(pattern).items():
            if other_cell != cell:
                # It is held still, so only the resistance that it starts with matters.
                names.append(f"{other_cell}_r_on" if bit else f"{other_cell}_r_off")
        names += [name for name in self.varied_parameters(pattern) if kind_of(name) == "transistor"]
        return names

    def _freeze_other_cells(self, pattern: GatePattern, cell: str) -> dict[str, float]:
        """Return the log errors that keep every cell but this one from switching."""
        log_errors = {}
        for other_cell in self.circuit.cells(pattern):
            if other_cell != cell:
                log_errors[f"{other_cell}_k_on"] = _FROZEN_LOG_ERROR
                log_errors[f"{other_cell}_k_off"] = _FROZEN_LOG_ERROR
        return log_errors

    def _first_threshold(self, pattern: GatePattern, direction: str) -> float:
        """Return the volts at which the edge search starts: a guess at the edge, from the pulse's height."""
        pulse_volts = self.circuit.voltage if pattern.inputs else self.circuit.set_voltage
        if direction == "off":
            return min(0.3 * pulse_volts, abs(self.circuit.device.v_off))
        if any(pattern.inputs):
            return pulse_volts / 2.9  # Beside an ON input, the cell has about half of the pulse across it.
        return pulse_volts / 1.4  # The cell has nearly all of the pulse across it.

    def _search_edge(
        self, fault: GateFault, cell: str, direction: str, spice: Simulator, job: SpiceRun
    ) -> list[Row]:
        """Move a cell's threshold until it switches in about one cycle, and return where that is."""
        pattern = fault.pattern
        cycle_time = self.circuit.cycle_time
        nominal_threshold = abs(getattr(self.circuit.device, f"v_{direction}"))
        exponent = getattr(self.circuit.device, f"alpha_{direction}")
        switching_ohms = self._switching_ohms(pattern, job)
        pulse_is_up = 2 * RISE_FRACTION * cycle_time

        threshold = self._first_threshold(pattern, direction)
        for _ in range(_EDGE_TRIES):
            threshold_factor = threshold / nominal_threshold
            parameters = {**job.parameters, f"{cell}_v_{direction}": threshold_factor}
            transient = self._run_transient(pattern, spice, replace(job, parameters=parameters))
            delay = transient.crossing_time(cell, switching_ohms)
            log_delay = math.log(delay / cycle_time)
            if abs(log_delay) < _LOG_DELAY_TOLERANCE:
                return [{"threshold": math.log(threshold_factor), "late": log_delay}]
            # The cell's voltage is least either as it starts to switch or as it ends.
            start_and_end = [pulse_is_up, min(delay, transient.time[-1])]
            least_volts = float(np.interp(start_and_end, transient.time, transient.volts[cell]).min())
            threshold = _next_threshold(threshold, least_volts, log_delay, exponent)
        raise SpiceError(f"no threshold makes the {fault.cell} of {pattern} switch in about a cycle")
