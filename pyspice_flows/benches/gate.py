"""Transients of in-memory gates: at the edge of each fault for a model, and as they come for a data sheet."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from device_models.distributions import log_factors
from device_models.vteam import LOG_LIMITS, MOST_READS, GateFault, GatePattern, kind_of
from netlists.deck import spice_number
from netlists.gate import EDGE, VARIED, GateCircuit
from netlists.subcircuit import Transistors
from pyspice_flows.benches._monte_carlo import Draw, Row, collect
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_THRESHOLD = 0.5
"""Volts, of which a transistor's threshold varies by a share. It is that of the built-in card."""
_STEPS, _CYCLES, _TRIES = 60, 3, 12


class Transient(NamedTuple):
    time: Floats
    resistances: dict[str, Floats]
    volts: dict[str, Floats]
    """Across each cell."""
    power: Floats

    def reaches(self, cell: str, ohms: float) -> float:
        """When a cell's resistance passes this; infinity if it never does."""
        gap = self.resistances[cell] - ohms
        if not len(past := np.flatnonzero(gap * gap[0] <= 0)):
            return math.inf
        last = slice(max(past[0] - 1, 0), past[0] + 1)
        return float(np.interp(0, -np.sign(gap[0]) * gap[last], self.time[last]))


@dataclass(frozen=True)
class GateBench:
    """Errors are the logarithms of factors on parameters, by names such as ``out_r_on``."""

    circuit: GateCircuit

    def _job(
        self, pattern: GatePattern, errors: Mapping[str, float], transistors: Transistors, cycles: int
    ) -> SpiceRun:
        circuit, terminals = self.circuit, self.circuit.terminals(pattern)
        end, nodes = (
            cycles * circuit.cycle_time,
            {node for pair in terminals.values() for node in pair} - {"0"},
        )
        vectors = (
            "time",
            "vpulse#branch",
            *sorted(nodes | {"pulse"}),
            *(f"{cell}_state" for cell in terminals),
        )
        shifts = {
            f"{name} delvto": own
            + _THRESHOLD * math.expm1(errors.get(f"{name.split('.')[1][1:]}_threshold", 0))
            for name, (_, own) in transistors.items()
        }
        names = (name for name in self.parameters(pattern) if not name.endswith("_threshold"))
        step = spice_number(circuit.cycle_time / _STEPS)
        return SpiceRun(
            (Analysis(f"tran {step} {spice_number(end)} 0 {step}", vectors, end),),
            shifts,
            {name: math.exp(errors.get(name, 0)) for name in names},
        )

    def parameters(self, pattern: GatePattern) -> list[str]:
        """All that vary."""
        names = [f"{cell}_{name}" for cell in self.circuit.cells(pattern) for name in VARIED]
        return names + [
            f"{own}_{name}" for own in self.circuit.drivers(pattern) for name in ("size", "threshold")
        ]

    def _transient(self, pattern: GatePattern, spice: Simulator, job: SpiceRun) -> Transient:
        (vectors,), device, resistances, volts = spice.run(job), self.circuit.device, {}, {}
        for cell, (plus, minus) in self.circuit.terminals(pattern).items():
            on, off = (job.parameters[f"{cell}_{name}"] * getattr(device, name) for name in ("r_on", "r_off"))
            resistances[cell] = on + (off - on) * np.clip(vectors[f"{cell}_state"], 0, 1)
            volts[cell] = np.abs(vectors.get(plus, 0) - vectors.get(minus, 0))
        return Transient(vectors["time"], resistances, volts, -vectors["pulse"] * vectors["vpulse#branch"])

    def nominal(self, pattern: GatePattern, timeout: float, cycles: int = 1) -> Transient:
        with Simulator(self.circuit.deck(pattern).text(), timeout) as spice:
            return self._transient(pattern, spice, self._job(pattern, {}, spice.transistors, cycles))

    def printable(self, pattern: GatePattern) -> str:
        (analysis,), device = self._job(pattern, {}, {}, 1).analyses, self.circuit.device
        state = "out_state[length(out_state) - 1]"
        ohms = (
            f"let ohms = {spice_number(device.r_on)} + {spice_number(device.r_off - device.r_on)} * {state}"
        )
        return self.circuit.deck(pattern).text([analysis.command, ohms, "print ohms"])

    def _level(self, pattern: GatePattern, job: SpiceRun) -> float:
        """The resistance at which a cell has switched."""
        circuit = self.circuit
        own = circuit.r_set(circuit.device.r_on * job.parameters["out_r_on"])
        return circuit.r_threshold if pattern.inputs else own

    def _outcome(self, pattern: GatePattern, spice: Simulator, job: SpiceRun) -> list[Row]:
        circuit, run, level = self.circuit, self._transient(pattern, spice, job), self._level(pattern, job)
        ends, device = {cell: float(own[-1]) for cell, own in run.resistances.items()}, circuit.device
        zeros = [ends[cell] for cell, bit in circuit.cells(pattern).items() if cell != "out" and not bit]
        ideal = device.r_on if pattern.result else device.r_off
        row = {
            "resistance": ends["out"],
            "margin": (ends["out"] - circuit.r_threshold) / (ideal - circuit.r_threshold),
            "delay": run.reaches("out", level) if pattern.switches else math.nan,
            "energy": float(np.trapezoid(run.power, run.time)),
            "output_wrong": (ends["out"] < level) != pattern.result,
            "inputs_overwritten": sum(ohms < level for ohms in zeros),
        }
        return [row]

    def sample(
        self,
        pattern: GatePattern,
        count: int,
        sigmas: Mapping[str, float],
        rng: np.random.Generator,
        timeout: float,
    ) -> pd.DataFrame:
        """Plain Monte Carlo over one cycle, with a sigma for each kind of device."""
        names = self.parameters(pattern)
        own = np.array([sigmas[kind_of(name)] for name in names])

        def draws(transistors: Transistors) -> Iterator[Draw]:
            for logs in log_factors(rng.standard_normal((count, len(own))), own).tolist():
                errors = dict(zip(names, logs, strict=True))
                yield [{"pattern": str(pattern), **errors}], self._job(pattern, errors, transistors, 1)

        return collect(self.circuit.deck(pattern), draws, partial(self._outcome, pattern), timeout)

    def _edge(self, fault: GateFault, cell: str, way: str, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Moves the cell's threshold until it switches in about one cycle."""
        device, cycle = self.circuit.device, self.circuit.cycle_time
        nominal, power = abs(getattr(device, f"v_{way}")), getattr(device, f"alpha_{way}")
        volts = self.circuit.voltage if fault.pattern.inputs else self.circuit.set_voltage
        threshold = (
            min(0.3 * volts, nominal) if way == "off" else volts / (2.9 if any(fault.pattern.inputs) else 1.4)
        )
        for _ in range(_TRIES):
            parameters = {**job.parameters, f"{cell}_v_{way}": threshold / nominal}
            run = self._transient(fault.pattern, spice, SpiceRun(job.analyses, job.values, parameters))
            delay = run.reaches(cell, self._level(fault.pattern, job))
            if abs(late := math.log(delay / cycle)) < 0.3:
                return [{"threshold": math.log(threshold / nominal), "late": late}]
            # Its speed goes as a power of the overdrive, which is least at one end of the way.
            least = float(
                np.interp([2 * EDGE * cycle, min(delay, run.time[-1])], run.time, run.volts[cell]).min()
            )
            overdrive = (least / threshold - 1) * math.exp(min(late, 3) / power)
            threshold = least / (1 + max(overdrive, 0.02 if late < 0 else 0.2))
        raise SpiceError(f"no threshold makes the {fault.cell} of {fault.pattern} switch in about a cycle")

    def edges(self, fault: GateFault, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """For random errors, the threshold of the faulty cell at which it only just switches.

        The other cells are held still. For an input that is the worst case.
        """
        pattern, cells = fault.pattern, self.circuit.cells(fault.pattern)
        cell = "out" if fault.cell == "output" else f"in{pattern.inputs.index(0) + 1}"
        way = "off" if cells[cell] else "on"
        held = {f"{other}_k_{own}": -50.0 for other in cells if other != cell for own in ("on", "off")}
        resistances = [f"{other}_r_{'on' if bit else 'off'}" for other, bit in cells.items() if other != cell]
        names = [*(f"{cell}_{name}" for name in ("r_on", "r_off", f"k_{way}")), *resistances]
        names += [name for name in self.parameters(pattern) if kind_of(name) == "transistor"]
        run, limits = self.nominal(pattern, timeout), np.array([LOG_LIMITS[kind_of(name)] for name in names])
        common = {"fault": str(fault), "energy": float(np.trapezoid(run.power, run.time)), "names": names}

        def draws(transistors: Transistors) -> Iterator[Draw]:
            for scale in rng.uniform(0.05, 0.4, count):
                logs = limits * np.clip(scale * rng.standard_normal(len(names)), -1, 1)
                logs[names.index(f"{cell}_k_{way}")] += rng.uniform(0, math.log(MOST_READS)) * (cell != "out")
                job = self._job(
                    pattern, held | dict(zip(names, logs.tolist(), strict=True)), transistors, _CYCLES
                )
                yield [common | {"scale": scale, "errors": logs}], job

        return collect(self.circuit.deck(pattern), draws, partial(self._edge, fault, cell, way), timeout)
