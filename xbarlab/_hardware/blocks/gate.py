"""The gate block: the in-memory NOR and NOT gates of the ``logic-pim`` architecture."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
import pandas as pd

from device_models.vteam import GATE_FAULTS, GATE_PATTERNS, GateFault, GatePattern, Vteam
from error_models.gate import GateModel, fit_gates
from error_models.model import Kind
from error_models.storage import Model
from netlists.gate import GateCircuit
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.gate import GateBench
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.datasheet import Figures
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.subcircuits import CircuitChoices
from xbarlab._readers.spice_files import UserFile

_FEWEST_SAMPLES_PER_FAULT = 30
_LEAST_RESISTANCE_RATIO = 10
_NOTABLE_THRESHOLD_ERROR = 0.01
_MONTE_CARLO_STREAM = 4
"""This keeps the data sheet's random numbers apart from those of other work with the same seed."""


def gate_sigmas(settings: Settings) -> dict[str, float]:
    """Return the relative sigmas of memristors and transistors. Ideal drivers have no transistors."""
    gate = settings.gate
    return {
        "memristor": gate.memristor_sigma,
        "transistor": gate.transistor_sigma if gate.driver_width else 0.0,
    }


def _pattern_figures(pattern: GatePattern, nominal: "pd.Series[float]", varied: pd.DataFrame) -> Figures:
    """Return a pattern's margin, delay and energy, without variation and at their worst."""
    least_margin = varied["margin"].min()
    figures = {
        (f"{pattern}: noise margin", ""): nominal["margin"],
        (f"{pattern}: least noise margin", ""): least_margin,
    }
    if nominal["margin"] > 0:
        figures[f"{pattern}: largest loss of margin", "%"] = 100 * (1 - least_margin / nominal["margin"])
    if pattern.switches:
        figures[f"{pattern}: delay", "s"] = nominal["delay"]
        figures[f"{pattern}: longest delay", "s"] = varied["delay"].max()
    figures[f"{pattern}: energy", "J"] = nominal["energy"]
    figures[f"{pattern}: mean energy", "J"] = varied["energy"].mean()
    return figures


def _fault_figures(fault: GateFault, varied: pd.DataFrame, probability: float) -> Figures:
    """Return how often a fault occurred in these runs, and how often the model expects it."""
    if fault.cell == "output":
        occurred = varied["output_wrong"].sum()
        cells_at_risk = 1
    else:
        occurred = varied["inputs_overwritten"].sum()
        cells_at_risk = fault.pattern.inputs.count(0)
    return {
        (f"{fault}: faults", ""): occurred,
        (f"{fault}: faults by the model", ""): cells_at_risk * len(varied) * probability,
    }


@dataclass(frozen=True)
class GateJob(CharacterizationJob):
    """A gate, simulated at the edge of each of its faults. Each chunk of samples is of one fault.

    Those edges depend on no sigma, so one model serves a whole sweep. The data sheet does depend on the
    sigmas: it is plain Monte Carlo, beside what the model expects.
    """

    block: ClassVar[str] = "gate"

    bench: GateBench

    @property
    def subcircuit(self) -> Subcircuit | None:
        return None

    @property
    def process(self) -> Process:
        return self.bench.circuit.process

    @property
    def _chunk_size(self) -> int:
        return self.samples // len(GATE_FAULTS)

    def deck(self) -> str:
        return self.bench.printable(GATE_FAULTS[0].pattern)

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        fault = GATE_FAULTS[chunk.start // self._chunk_size]
        return self.bench.edges(fault, len(chunk), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        return fit_gates(table)

    def monte_carlo(
        self, pattern: GatePattern, runs: range, sigmas: Mapping[str, float], timeout: float
    ) -> pd.DataFrame:
        """Simulate some of the data sheet's runs of one pattern. Run 0 comes alone, and has no variation."""
        place = (_MONTE_CARLO_STREAM, GATE_PATTERNS.index(pattern), runs.start)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))
        if runs.start == 0:
            sigmas = dict.fromkeys(sigmas, 0.0)
        return self.bench.sample(pattern, len(runs), sigmas, rng, timeout).assign(run=runs)

    def figures(self, model: Model, runs: pd.DataFrame, sigmas: Mapping[str, float]) -> Figures:
        """Return its data sheet's figures, from all the runs of ``monte_carlo`` at these sigmas."""
        assert isinstance(model, GateModel)
        figures = {
            ("runs of each pattern", ""): runs["run"].max(),
            ("runs that failed to simulate", ""): (runs["status"] != "ok").sum(),
        }
        for pattern in GATE_PATTERNS:
            rows = runs[runs["pattern"] == str(pattern)]
            varied = rows[(rows["run"] > 0) & (rows["status"] == "ok")]
            figures |= _pattern_figures(pattern, rows.iloc[0], varied)
            for fault, edge in zip(GATE_FAULTS, model.edges, strict=True):
                if fault.pattern == pattern:
                    figures |= _fault_figures(fault, varied, edge.chance(sigmas).fitted)
        return figures

    def _misfit_cause(self) -> str:
        return "a gate that barely switches within gate.cycle_time at this gate.voltage"

    def fit_warnings(self, model: Model) -> Iterator[str]:
        fit_error = max(score.rms_error for score in model.scores)
        if fit_error > _NOTABLE_THRESHOLD_ERROR:
            file = self.model_file(model)
            yield f"{file} misses held-out thresholds by {fit_error:.1%} rms; {self.misfit_advice()}"


def size_gate(settings: Settings, files: Mapping[str, UserFile]) -> GateJob:
    """Return the job of a point's gates."""
    gate = settings.gate
    if gate.r_off <= _LEAST_RESISTANCE_RATIO * gate.r_on:
        raise ImpossibleDesignError(
            f"gate.r_off ({gate.r_off:g}) must be over ten times gate.r_on ({gate.r_on:g})"
        )
    drivers = Subcircuit.built_in("gate_drivers") if gate.driver_width else None
    circuit = GateCircuit(
        device=Vteam(**{field.name: getattr(gate, field.name) for field in fields(Vteam)}),
        voltage=gate.voltage,
        set_voltage=gate.set_voltage,
        cycle_time=gate.cycle_time,
        driver_width=gate.driver_width,
        select_voltage=gate.select_voltage,
        process=CircuitChoices(settings, files).process(drivers),
    )
    samples_per_fault = max(math.ceil(settings.model.samples / len(GATE_FAULTS)), _FEWEST_SAMPLES_PER_FAULT)
    return GateJob(settings.seed, samples_per_fault * len(GATE_FAULTS), GateBench(circuit))
