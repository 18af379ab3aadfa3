"""Which part of the hardware a design's errors come from, found by making the other parts perfect."""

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
from saber_link.schemes.protocol import as_scheme

PARTS = ("cells", "wires", "tia", "sac", "adc")
"""The parts among which the error budget is divided."""
_CHIPS = 3
"""The number of chips, each with one key and one input, over which an error is averaged."""
_RANDOM_STREAM = 3
"""Keeps these chips' random numbers apart from others that come from the same seed."""


def _with_perfect_cells(circuits: Circuits) -> Circuits:
    """Return circuits whose cells have no leakage, variation, faults or thermal noise."""
    column = circuits.column
    if isinstance(column, ColumnModel):
        column = column.with_perfect_cells()
    return replace(
        circuits,
        cell=replace(circuits.cell, r_off=math.inf),
        column=column,
        programming=CellSigmas(),
        faults=Faults(),
        thermal_noise=False,
    )


def _with_perfect_parts(circuits: Circuits, parts: Collection[str]) -> Circuits:
    """Return one bank's circuits with these parts made perfect."""
    if circuits.when_trimmed:
        circuits = replace(circuits, when_trimmed=_with_perfect_parts(circuits.when_trimmed, parts))
    if "cells" in parts:
        circuits = _with_perfect_cells(circuits)
    if "wires" in parts and isinstance(circuits.column, ColumnModel):
        circuits = replace(circuits, column=circuits.column.with_perfect_wires())
    if "tia" in parts and isinstance(circuits.tia, AmplifierModel):
        # A perfect TIA keeps its bandwidth, so that it passes as much of the cells' thermal noise.
        bandwidth = float(circuits.tia.noise_bandwidth(np.zeros(1))[0])
        circuits = replace(circuits, tia=IdealAmplifier(bandwidth))
    if "sac" in parts:
        circuits = replace(circuits, sacs=(), sac_weight_sigma=0.0)
    if "adc" in parts:
        circuits = replace(circuits, adc=None)
    return circuits


def with_perfect(
    experiment: Experiment, noise: ReadNoise, parts: Collection[str]
) -> tuple[Experiment, ReadNoise]:
    """Return an experiment and its read noise with some of ``PARTS`` made perfect."""
    design = experiment.design
    if "adc" in parts:
        design = replace(design, real_adc=False, adc_step=None, adc_bits=None, columns_per_adc=1)
    if "cells" in parts:
        noise = replace(noise, cells=CellSigmas())
    if "tia" in parts:
        noise = replace(noise, tia=0.0)
    circuits = tuple(_with_perfect_parts(bank_circuits, parts) for bank_circuits in experiment.circuits)
    return replace(experiment, design=design, circuits=circuits), noise


def _threshold_and_noise_variance(chip: Chip, exact: Floats, rng: np.random.Generator) -> float:
    """Return the variance that a real ADC adds to an ideal one's, in LSB squared.

    The exact values are dithered over one code and converted. The ideal quantizer's mean squared error on
    the same levels is then taken from the real one's.
    """
    model = chip.circuits.adc
    if not model:
        return 0.0
    adc = chip.bank.conversions
    dithered = exact / adc.step + adc.zero_code + rng.random(exact.shape)
    levels = np.clip(dithered, 1, adc.top_code)
    codes = model.convert(rng, levels + chip.adc_offsets[adc.route], adc.route, chip.adc_weights)
    real_error = np.mean((codes + 0.5 - levels) ** 2)
    ideal_error = np.mean((np.floor(levels) + 0.5 - levels) ** 2)
    return max(real_error - ideal_error, 0)


def _adc_variance(chip: Chip, exact: Floats, rng: np.random.Generator) -> float:
    """Return the mean squared error of a chip's converters, in ON-cell currents squared.

    It is that of their thresholds and noise, plus (step**2 - 1) / 12 for rounding whole numbers to a coarse
    step, plus that of any clipping. ``exact`` has shape (conversions, output columns).
    """
    adc = chip.bank.conversions
    thresholds_and_noise = _threshold_and_noise_variance(chip, exact, rng) * adc.step**2
    rounding = (adc.step**2 - 1) / 12
    clipping = np.mean((exact - np.clip(exact, *adc.span)) ** 2) if adc.clips else 0.0
    return float(thresholds_and_noise + rounding + clipping)


def _is_perfect(circuits: Circuits) -> bool:
    """Return whether these are the ideal model's circuits, with no fixed error in cells or SAC weights."""
    has_fixed_errors = circuits.has_cell_errors or circuits.sac_weight_sigma
    return isinstance(circuits.column, IdealColumn) and not has_fixed_errors


def _mean_squared_errors(experiment: Experiment, noise: ReadNoise, rng: np.random.Generator) -> list[float]:
    """Draw one chip, key and input, and return each bank's mean squared error in ON-cell currents squared."""
    key, (operand,) = real_operands(as_scheme(experiment.scheme), rng)
    squared_errors = []
    for bank, circuits in zip(experiment.banks, experiment.circuits, strict=True):
        bits = input_bits(bank, widened(operand, as_scheme(experiment.scheme), bank, rng))
        chip = Chip(bank, circuits, key, rng)
        perfect_chip = Chip(bank, Circuits(), key, rng)
        exact = MatrixReader(perfect_chip, bits, rng).analog(ReadNoise(), rng)
        levels = MatrixReader(chip, bits, rng).analog(noise, rng)
        squared_errors.append(np.mean((levels - exact) ** 2) + _adc_variance(chip, exact, rng))
    return squared_errors


def error_rms(experiment: Experiment, noise: ReadNoise, part: str) -> float:
    """Return the rms error at the converters' inputs, in ON-cell currents, if only this part is imperfect."""
    experiment, noise = with_perfect(experiment, noise, set(PARTS) - {part})
    has_noise = noise.cells or noise.tia
    if part != "adc" and not has_noise and all(map(_is_perfect, experiment.circuits)):
        return 0.0
    squared_errors = []
    for chip_index in range(_CHIPS):
        seed = np.random.SeedSequence(experiment.seed, spawn_key=(_RANDOM_STREAM, chip_index))
        squared_errors += _mean_squared_errors(experiment, noise, np.random.default_rng(seed))
    return math.sqrt(np.mean(squared_errors))
