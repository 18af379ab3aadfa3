"""A point whose architecture is ``logic-pim``: CryptoPIM's multiplier, and the study of its gates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from device_models.vteam import GATE_FAULTS, GATE_PATTERNS, Vteam
from error_models.gate import FaultProbability, GateModel, fit_gates
from error_models.model import Kind
from error_models.storage import Model
from logic_pim.failures import ProductExperiment, exposures, pattern_counts
from logic_pim.ntt import Multiplier, usual_modulus
from logic_pim.pipeline import BLOCK_SIZE, NODE_NM, pipeline_of, quoted_energy
from netlists.gate import GateCircuit
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.gate import GateBench
from saber_link.costs.components import LISTED_CELLS
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._campaign.keys import resolve
from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware.architecture import Architecture
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.subcircuits import Parts
from xbarlab._readers.spice_files import UserFile

_FEWEST_SAMPLES = 30
"""For each fault."""
_UNCHECKED = {"retry.max": 0, "decryptions_per_chip": 1, "chips_per_key": 1}
"""A product has no check that could call for a retry, and no key."""


@dataclass(frozen=True)
class GateJob(CharacterizationJob):
    """Each chunk is of one fault."""

    block: ClassVar[str] = "gate"
    pins: ClassVar[tuple[str, ...]] = ()
    bench: GateBench

    @property
    def part(self) -> Subcircuit | None:
        return None

    @property
    def process(self) -> Process:
        return self.bench.circuit.process

    @property
    def _chunk_size(self) -> int:
        return self.samples // len(GATE_FAULTS)

    def printable(self) -> str:
        return self.bench.printable(GATE_FAULTS[0].pattern)

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.edges(GATE_FAULTS[chunk.start // self._chunk_size], len(chunk), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        return fit_gates(table)


def _circuit(settings: Settings, files: Mapping[str, UserFile]) -> GateCircuit:
    gate = settings.gate
    if gate.r_off <= 10 * gate.r_on:
        raise ImpossibleDesignError(
            f"gate.r_off ({gate.r_off:g}) must be over ten times gate.r_on ({gate.r_on:g})"
        )
    device = Vteam(**{own.name: getattr(gate, own.name) for own in fields(Vteam)})
    process = Parts(settings, files).process(
        Subcircuit.built_in("gate_drivers") if gate.driver_width else None
    )
    pulses = gate.voltage, gate.set_voltage, gate.cycle_time
    return GateCircuit(device, *pulses, gate.driver_width, gate.select_voltage, process)


class LogicPim(Architecture):
    sigmas = ("gate.memristor_sigma", "gate.transistor_sigma")

    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        self.settings = settings = resolve({**values, **_UNCHECKED})
        ntt, gate = settings.ntt, settings.gate
        modulus = usual_modulus(ntt.degree) if ntt.modulus == "auto" else ntt.modulus
        if (modulus - 1) % (2 * ntt.degree):
            raise ImpossibleDesignError(f"the modulus {modulus} has no transform of degree {ntt.degree}")
        if settings.model.kind == "conjecture":
            raise ImpossibleDesignError("the conjecture is about a crossbar")
        self.multiplier = Multiplier(ntt.degree, modulus)
        each = max(math.ceil(settings.model.samples / len(GATE_FAULTS)), _FEWEST_SAMPLES)
        self.job = GateJob(settings.seed, each * len(GATE_FAULTS), GateBench(_circuit(settings, files)))
        self.jobs = [self.job] * (settings.model.kind != "ideal")
        self.spreads = {
            "memristor": gate.memristor_sigma,
            "transistor": gate.transistor_sigma * bool(gate.driver_width),
        }

    def _model(self, models: Mapping[CharacterizationJob, Model]) -> GateModel | None:
        model = models.get(self.job)
        assert isinstance(model, GateModel | None)
        return model

    def chances(self, models: Mapping[CharacterizationJob, Model]) -> list[FaultProbability]:
        """Of each fault, in a single gate."""
        model = self._model(models)
        return (
            [edge.chance(self.spreads) for edge in model.edges]
            if model
            else [FaultProbability(0, 0, 0)] * len(GATE_FAULTS)
        )

    def _chances_in_products(self, models: Mapping[CharacterizationJob, Model]) -> list[FaultProbability]:
        """An input drifts on over all of its reads, among which its chance is then shared."""
        chances, model, wires = self.chances(models), self._model(models), self.multiplier.reads
        reads = np.flatnonzero(wires[1:]) + 1
        for index, edge in enumerate(model.edges if model else ()):
            if GATE_FAULTS[index].cell != "input":
                continue
            fitted, beyond, depths = np.array([edge.chance(self.spreads, n) for n in reads.tolist()]).T
            shares = wires[reads] / (wires[reads] @ reads)
            chances[index] = FaultProbability(
                shares @ fitted, shares @ beyond, depths[(shares * fitted).argmax()]
            )
        return chances

    def subject(self, models: Mapping[CharacterizationJob, Model]) -> ProductExperiment:
        chances = tuple(
            float(f"{min(own.fitted + own.beyond, 1):.6g}") for own in self._chances_in_products(models)
        )
        return ProductExperiment(self.multiplier, self.settings.ntt.products, chances, self.settings.seed)

    def evidence(self, models: Mapping[CharacterizationJob, Model]) -> dict[str, object]:
        """The columns that say what a computed rate rests on."""
        fitted, beyond, depths = np.array(self._chances_in_products(models)).T
        harms = exposures(self.multiplier) * np.array([fitted, beyond])
        bound = harms[1].sum() > harms[0].sum()
        return {
            "method": "an upper bound from the model's range"
            if bound
            else "importance sampling and fault injection",
            "extrapolated": bool(bound),
            "depth_sigma": round(float(depths[harms[0].argmax()]), 2),
            "tail_law": "lognormal parameters, drawn for every gate" if self.jobs else "gates that never err",
        }

    @property
    def physics(self) -> tuple[object, ...]:
        settings = self.settings
        gates = (self.job, self.spreads, settings.gate.runs) if self.jobs else settings.gate.cycle_time
        return gates, self.multiplier, settings.ntt

    @property
    def noise_sources(self) -> list[str]:
        return [f"{kind}s" for kind, sigma in self.spreads.items() if sigma and self.jobs]

    @property
    def ideal_parts(self) -> str:
        return "" if self.jobs else "ideal gates"

    def costs(self, models: Mapping[CharacterizationJob, Model]) -> dict[str, Any]:
        """Products follow each other down the pipeline, a stage apart."""
        settings, count, model = self.settings, self.settings.ntt.products, self._model(models)
        line, gates = (
            pipeline_of(self.multiplier, settings.ntt.pipeline),
            count * pattern_counts(self.multiplier),
        )
        by_pattern = {edge.fault.partition(",")[0]: edge.energy for edge in model.edges} if model else {}
        *energies, setting = gates * [by_pattern.get(str(pattern), math.nan) for pattern in GATE_PATTERNS]
        cycles, cells = (line.stages + count - 1) * line.stage_cycles, line.blocks * BLOCK_SIZE**2
        return {
            "latency_s": cycles * settings.gate.cycle_time,
            "energy_j": sum(energies) + setting,
            "area_mm2": cells * float(settings["cost.array_area_um2"]) / LISTED_CELLS / 1e6,
            "node_nm": NODE_NM,
            "mean_attempts": 1.0,
            "arrays": line.blocks,
            "cells": cells,
            "cycles": cycles,
            "stages": line.stages,
            "stage_cycles": line.stage_cycles,
            "nor_stage_cycles": line.nor_stage_cycles,
            "throughput_per_s": 1 / (count * line.stage_cycles * settings.gate.cycle_time),
            "gates": round(gates[-1]),
            "gate_energy_j": sum(energies),
            "write_energy_j": setting,
            "quoted_energy_j": count * quoted_energy(self.multiplier),
            "quoted": "the cycles of each operation",
            "inferred": line.inferred,
            "source": "Nejatollahi et al., CryptoPIM, DAC 2020",
        }
