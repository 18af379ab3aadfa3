"""The states of a conversion over keys and inputs, with its error in each. A column's are its counts."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln
from scipy.stats import binom

from device_models.array_types import Floats, Ints
from device_models.cell import ConductanceError, OnOffErrors
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.mapping.plan import Bank
from saber_link.schemes.protocol import Scheme
from saber_link.tails.circuit_moments import CircuitErrors
from saber_link.tails.distributions import MASSES, NORMALS, CellSums, ErrorDistribution, Normal, Summed
from saber_link.tails.operand_statistics import cell_patterns

_KINDS_OF_COLUMN = 9
_LITTLE = 0.002
"""ON-cell currents rms, from one cell."""


@dataclass(frozen=True)
class Counts:
    """Of one read."""

    height: int
    density: float
    chances: Floats
    given_input: Floats
    """Shape (weights of the input, counts)."""
    inputs: Floats
    """The chance of each of those weights."""
    stored: Floats
    """The mean number of ON cells, given the count."""
    stored_variance: float
    """Around that mean."""
    by_column: list[tuple[Floats, Floats]]
    """For each range of a column's ON cells: ``chances`` joint with it, and ``stored`` given it."""


def _log_choices(size: Ints | int, taken: Ints) -> Floats:
    return np.where(
        (taken >= 0) & (taken <= size),
        gammaln(size + 1) - gammaln(np.abs(taken) + 1) - gammaln(np.abs(size - taken) + 1),
        -np.inf,
    )


@lru_cache(maxsize=256)
def read_counts(scheme: Scheme, bank: Bank, bit_slice: int, height: int, density: float = 0.5) -> Counts:
    """``density`` is the chance that a row is driven."""
    bits, patterns = cell_patterns(scheme, bank)
    cells, counts = np.arange(height + 1), np.arange(int(bank.layout.max_counts.max()) + 1)
    shares = patterns[:, bank.layout.heights.ravel() == height] @ bits[:, bit_slice]
    shares, times = np.unique(np.minimum(shares, 1), return_counts=True)
    unflipped = times / times.sum() @ binom.pmf(cells, height, shares[:, None])
    flips = bank.layout.flip & (cells > height // 2)
    stored = np.bincount(np.where(flips, height - cells, cells), unflipped)
    on = np.arange(len(stored))[:, None]
    joint, weights = stored[:, None] * binom.pmf(counts, on, density), cells[:: -(-height // 128)]
    given = [
        stored
        @ np.exp(
            _log_choices(on, counts)
            + _log_choices(height - on, weight - counts)
            - _log_choices(height, weight)
        )
        for weight in weights
    ]

    def of(rows: Ints) -> tuple[Floats, Floats]:
        chances = joint[rows].sum(axis=0)
        return chances, rows @ joint[rows] / np.maximum(chances, 1e-300)

    inputs, (chances, mean), usual = (
        binom.pmf(weights, height, density),
        of(on[:, 0]),
        np.flatnonzero(stored > 1e-12),
    )
    starts = [own[0] for own in np.array_split(usual, min(_KINDS_OF_COLUMN, len(usual)))[1:]]
    return Counts(
        height,
        density,
        chances,
        np.array(given),
        inputs / inputs.sum(),
        mean,
        max(float(stored @ on[:, 0] ** 2 - chances @ mean**2), 0),
        list(map(of, np.split(on[:, 0], starts))),
    )


@dataclass(frozen=True)
class States:
    chances: Floats
    given_setting: Floats
    """Shape (settings, states). A setting, such as an input's weight, is common to a run of lanes."""
    settings: Floats
    run: int
    bias: Floats
    fixed: ErrorDistribution
    """What stays for a chip and an input."""
    fresh: ErrorDistribution
    of_chip: Floats
    """The part of the fixed variance that another input meets again."""
    by_column: list[tuple[Floats, Floats]]
    """For each kind of column that a chip may have: ``chances`` joint with it, and ``of_chip`` given it."""
    of_adc: Floats
    """The part that every conversion of the same converter meets, as if all had one threshold."""
    written: Floats
    """The part of the fixed variance that writing the cells again would draw anew."""
    across_groups: float = 0.0
    """The share of ``of_chip`` that other groups of rows meet too."""
    flipped: float = 0.0
    """The chance that they meet it with the other sign."""


class CellError(NamedTuple):
    """A cell's relative error: its mean, and independent parts of mean 0, each given at ``NORMALS``."""

    mean: float
    parts: list[Floats]

    @classmethod
    def of(cls, shares: Floats, devices: int) -> "CellError":
        mean = float(MASSES @ shares)
        return cls(devices * mean * (abs(mean) > 1e-12), [shares - mean] * devices * bool(np.ptp(shares)))

    @property
    def variance(self) -> float:
        return sum(float(MASSES @ part**2) for part in self.parts)


def drift_of(circuits: Circuits) -> CellError:
    faults, devices = circuits.faults, circuits.cell.devices
    change = np.expm1(-np.log(faults.age) * (faults.drift_exponent + faults.drift_sigma * NORMALS))
    return CellError.of(change / devices, devices)


def cell_error(error: ConductanceError, gain: float = 1.0) -> CellError:
    return CellError.of(gain * error.shares(NORMALS), error.devices)


def steady_errors(circuits: Circuits) -> tuple[list[CellError], CellError, list[float]]:
    """The programming errors of ON and OFF cells at their age, their drift, and their whole mean change."""
    drift = drift_of(circuits)
    gains = [gain * (1 + drift.mean) for gain in circuits.faults.gains]
    written = list(map(cell_error, circuits.cell.programming(circuits.programming), gains))
    return written, drift, [gain - 1 + own.mean for gain, own in zip(gains, written, strict=True)]


def column_states(
    counts: Counts, output_columns: int, errors: CircuitErrors, circuits: Circuits, noise: ReadNoise
) -> States:
    count, cell, ((on, off), drift, shifts) = (
        np.arange(len(counts.chances)),
        circuits.cell,
        steady_errors(circuits),
    )
    off_cells = errors.off_power / cell.leak**2 if cell.leak else 0 * errors.off_power
    # The OFF cells that a read drives are taken as binomial, with their true mean and variance.
    driven_off = (counts.height - counts.stored) * counts.density
    crowding = counts.density * counts.stored_variance / max(float(counts.chances @ driven_off), 1e-9)
    driven = counts.density * max(1 - crowding, 0.3)

    def summed(
        kinds: OnOffErrors, parts: list[list[Floats]], drifts: bool, variance: Floats
    ) -> ErrorDistribution:
        """OFF cells are taken as one normal error while they add little."""
        of_on = Summed(parts[0], count, np.sqrt(errors.on_gain))
        of_off = Summed(parts[1], np.rint(driven_off / driven).astype(int), cell.leak * of_on.gains, driven)
        tabulated = []
        if drifts or not kinds.on.is_normal:
            tabulated.append(of_on)
        else:
            variance = variance + of_on.variance
        if of_off.sigma * cell.leak > _LITTLE:
            tabulated.append(of_off)
        else:
            variance = variance + of_off.sigma**2 * errors.off_power
        return CellSums(tabulated, variance) if tabulated else Normal(variance)

    steady = errors.fixed + circuits.column.selector_sigma**2 * count * errors.on_gain
    parts = [on.parts + drift.parts, off.parts + drift.parts]
    fixed = summed(cell.programming(circuits.programming), parts, bool(drift.parts), steady)
    reading = cell.reading(noise.cells)
    of_circuits = errors.fresh + errors.tia_gain * (noise.tia * count) ** 2
    fresh = summed(reading, [cell_error(own).parts for own in reading], False, of_circuits)

    def of_chip(stored: Floats) -> Floats:
        return errors.fixed + (fixed.variance - errors.fixed) * count / np.maximum(
            stored, np.maximum(count, 1)
        )

    bias = errors.bias + shifts[0] * count * np.sqrt(errors.on_gain) + shifts[1] * cell.leak * off_cells
    return States(
        counts.chances,
        counts.given_input,
        counts.inputs,
        output_columns,
        bias,
        fixed,
        fresh,
        of_chip(counts.stored),
        [(chances, of_chip(stored)) for chances, stored in counts.by_column],
        errors.of_adc,
        on.variance * count * errors.on_gain + off.variance * errors.off_power,
    )
