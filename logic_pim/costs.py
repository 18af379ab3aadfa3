"""Counts the latency, energy and area of polynomial products on CryptoPIM's pipeline."""

import math
from typing import Any

from device_models.vteam import GATE_PATTERNS
from error_models.gate import GateModel
from logic_pim.failures import pattern_counts
from logic_pim.ntt import Multiplier
from logic_pim.pipeline import BLOCK_SIZE, NODE_NM, pipeline_of, quoted_energy

_UM2_PER_MM2 = 1e6


def _pattern_energies(model: GateModel | None) -> list[float]:
    """Return ngspice's energy for each of ``GATE_PATTERNS``, in joules. Ideal gates have none, so NaN."""
    energies = {}
    for edge in model.edges if model else ():
        pattern_name = edge.fault.partition(",")[0]
        energies[pattern_name] = edge.energy
    return [energies.get(str(pattern), math.nan) for pattern in GATE_PATTERNS]


def product_costs(
    multiplier: Multiplier,
    model: GateModel | None,
    *,
    products: int,
    pipeline_name: str,
    cycle_time: float,
    cell_area_um2: float,
) -> dict[str, Any]:
    """Return the costs of some products, by the names of their columns in costs.csv.

    The products follow each other down the pipeline, a stage apart, and so take ``stages + products - 1``
    stages' time in all.

    Args:
        multiplier: The circuit that computes one product.
        model: The gates' model, which holds their simulated energies, or None for ideal gates.
        products: How many products there are.
        pipeline_name: Which of the paper's pipelines runs them.
        cycle_time: The time of one gate, in seconds.
        cell_area_um2: The area of one memristor, in square micrometres.
    """
    pipeline = pipeline_of(multiplier, pipeline_name)
    cycles = (pipeline.stages + products - 1) * pipeline.stage_cycles
    cells = pipeline.blocks * BLOCK_SIZE**2

    # The last pattern is the setting of a gate's output, which every gate needs once.
    occurrences = products * pattern_counts(multiplier)
    *gate_energies, write_energy = occurrences * _pattern_energies(model)
    gate_energy = sum(gate_energies)
    return {
        "latency_s": cycles * cycle_time,
        "energy_j": gate_energy + write_energy,
        "area_mm2": cells * cell_area_um2 / _UM2_PER_MM2,
        "node_nm": NODE_NM,
        "mean_attempts": 1.0,
        "arrays": pipeline.blocks,
        "cells": cells,
        "cycles": cycles,
        "stages": pipeline.stages,
        "stage_cycles": pipeline.stage_cycles,
        "nor_stage_cycles": pipeline.nor_stage_cycles,
        "throughput_per_s": 1 / (products * pipeline.stage_cycles * cycle_time),
        "gates": round(occurrences[-1]),
        "gate_energy_j": gate_energy,
        "write_energy_j": write_energy,
        "quoted_energy_j": products * quoted_energy(multiplier),
        "quoted": "the cycles of each operation",
        "inferred": pipeline.inferred,
        "source": "Nejatollahi et al., CryptoPIM, DAC 2020",
    }
