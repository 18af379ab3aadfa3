"""Which part of the hardware a design's errors come from, found by making the others perfect."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from device_models.array_types import Floats
from device_models.cell import CellSigmas
from device_models.faults import Faults
from error_models.amplifier import AmplifierModel, IdealAmplifier
from error_models.column import ColumnModel, IdealColumn
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment
from saber_link.chip.patterns import real_operands, widened
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.programming import input_bits

PARTS = ("cells", "wires", "tia", "sac", "adc")
_CHIPS = 3


def _perfect(circuits: Circuits, parts: Collection[str]) -> Circuits:
    column, tia = circuits.column, circuits.tia
    if "cells" in parts:
        cell = replace(circuits.cell, r_off=math.inf)
        column = column.with_perfect_cells() if isinstance(column, ColumnModel) else column
        circuits = replace(
            circuits, cell=cell, programming=CellSigmas(), faults=Faults(), thermal_noise=False
        )
    if "wires" in parts and isinstance(column, ColumnModel):
        column = column.with_perfect_wires()
    if "tia" in parts and isinstance(tia, AmplifierModel):
        tia = IdealAmplifier(float(tia.noise_bandwidth(np.zeros(1))[0]))
    if "sac" in parts:
        circuits = replace(circuits, sacs=(), sac_weight_sigma=0.0)
    return replace(circuits, column=column, tia=tia, adc=None if "adc" in parts else circuits.adc)


def with_perfect(
    experiment: Experiment, noise: ReadNoise, parts: Collection[str]
) -> tuple[Experiment, ReadNoise]:
    design = experiment.design
    if "adc" in parts:
        design = replace(design, real_adc=False, adc_step=None, adc_bits=None, columns_per_adc=1)
    circuits = tuple(_perfect(own, parts) for own in experiment.circuits)
    quieter = ReadNoise(
        CellSigmas() if "cells" in parts else noise.cells, 0.0 if "tia" in parts else noise.tia
    )
    return replace(experiment, design=design, circuits=circuits), quieter


def _adc_variance(chip: Chip, exact: Floats, rng: np.random.Generator) -> float:
    """Of its thresholds and noise, found by dithering, with a coarse step's rounding and any clipping."""
    plan, model = chip.bank.conversions, chip.circuits.adc
    clipping = np.mean((exact - np.clip(exact, *plan.span)) ** 2) if plan.clips else 0.0
    own = 0.0
    if model:
        levels = np.clip(exact / plan.step + plan.zero_code + rng.random(exact.shape), 1, 2**plan.bits - 1)
        codes = model.convert(rng, levels + chip.adc_offsets[plan.route], plan.route, chip.adc_weights)
        own = max(np.mean((codes + 0.5 - levels) ** 2) - np.mean((np.floor(levels) + 0.5 - levels) ** 2), 0)
    return float(own * plan.step**2 + (plan.step**2 - 1) / 12 + clipping)


def _is_perfect(circuits: Circuits) -> bool:
    return isinstance(circuits.column, IdealColumn) and not (
        circuits.has_cell_errors or circuits.sac_weight_sigma
    )


def error_rms(experiment: Experiment, noise: ReadNoise, part: str) -> float:
    """At the converters' inputs, in ON-cell currents, when only this part is imperfect."""
    alone, noise = with_perfect(experiment, noise, set(PARTS) - {part})
    variances = []
    if not (noise.cells or noise.tia or part == "adc") and all(map(_is_perfect, alone.circuits)):
        return 0.0
    for number in range(_CHIPS):
        rng = np.random.default_rng(np.random.SeedSequence(experiment.seed, spawn_key=(3, number)))
        key, (operand,) = real_operands(experiment.scheme, rng)
        for bank, circuits in zip(alone.banks, alone.circuits, strict=True):
            bits, chip = (
                input_bits(bank, widened(operand, experiment.scheme, bank, rng)),
                Chip(bank, circuits, key, rng),
            )
            exact = MatrixReader(Chip(bank, Circuits(), key, rng), bits, rng).analog(ReadNoise(), rng)
            analog = np.mean((MatrixReader(chip, bits, rng).analog(noise, rng) - exact) ** 2)
            variances.append(analog + _adc_variance(chip, exact, rng))
    return math.sqrt(np.mean(variances))
