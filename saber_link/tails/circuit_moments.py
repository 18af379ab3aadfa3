"""What a design's fitted circuits add to the level at its converters, measured on a few chips.

Nothing here depends on a sigma of the cells, so one measurement serves a whole sweep.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.cell import CellSigmas
from error_models.column import ColumnModel
from saber_link.chip.calibration import adc_offsets
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.plan import Bank
from saber_link.numerics.memo import by_repr
from saber_link.numerics.random_streams import derive
from saber_link.schemes.protocol import Scheme

_CHIPS, _CONVERTERS, _ENOUGH = 12, 20_000, 1000
_STRETCHES = 8
_DENSITIES = (0.5, 0.3, 0.65, 0.1, 0.8, 0.9, 1.0)
"""Of active rows, from that of real inputs outwards. The others reach counts that real ones rarely do."""


class CircuitErrors(NamedTuple):
    """By count where each column is converted, else by conversion. In ON-cell currents, and their squares."""

    bias: Floats
    fixed: Floats
    """Variance that stays for a chip and an input."""
    of_adc: Floats
    """The converter's part of it."""
    fresh: Floats
    on_gain: Floats
    """On the variance that ON cells would give in a perfect circuit."""
    off_power: Floats
    """Variance for a sigma of 1 on OFF cells."""
    tia_gain: Floats
    thresholds: Floats
    """The mean error of the threshold below each code, where each column is converted."""


def _samples(scheme: Scheme, bank: Bank, circuits: Circuits, density: float) -> Iterator[tuple[Ints, Floats]]:
    """Exact values, and rows of: miss, its square, noise, and what unit sigmas add here and ideally."""
    rng, layout = np.random.default_rng(0), bank.layout
    chips = _CHIPS if density == 0.5 else 2
    for key in scheme.draw_keys(derive(np.zeros(chips, np.uint64), np.arange(chips))).operands:
        pair = Chip(bank, circuits, key, rng), Chip(bank, Circuits(), key, rng)
        for _ in range(4 if bank.rounds else 1):
            bits = rng.random((layout.blocks, bank.product.cycles, layout.rows)) < density
            bits &= np.arange(layout.rows) < layout.heights.sum(axis=1)[:, None, None]
            real, ideal = (MatrixReader(chip, bits, rng) for chip in pair)
            (level, noise), exact = real.moments(ReadNoise()), np.rint(ideal.moments(ReadNoise())[0])
            on, off, tia = ReadNoise(CellSigmas(1)), ReadNoise(CellSigmas(0, 1)), ReadNoise(tia=1e-2)
            added: list[Floats] = [real.moments(unit)[1] - noise for unit in (on, off, tia)]
            added += [ideal.moments(unit)[1] for unit in (on, tia)]
            yield (
                exact.astype(np.int64),
                np.array([level - exact, (level - exact) ** 2, noise, *added], float),
            )


def _by_count(scheme: Scheme, bank: Bank, circuits: Circuits) -> Floats:
    size = int(bank.layout.max_counts.max()) + 1
    seen, sums = np.zeros(size), np.zeros((8, size))
    for density in _DENSITIES:
        wanted = seen < _ENOUGH
        for exact, rows in _samples(scheme, bank, circuits, density) if wanted.any() else ():
            seen += wanted * np.bincount(exact.ravel(), minlength=size)
            sums += wanted * np.array([np.bincount(exact.ravel(), row.ravel(), size) for row in rows])
    known = np.flatnonzero(seen >= 10)
    return np.array([np.interp(np.arange(size), known, row[known] / seen[known]) for row in sums])


def threshold_errors(circuits: Circuits, codes: Ints) -> tuple[Floats, Floats]:
    """Their mean and variance over converters, in codes."""
    if not (adc := circuits.adc):
        return np.zeros(codes.shape), np.zeros(codes.shape)
    weights, offsets = adc.draw(np.random.default_rng(0), _CONVERTERS)
    errors = np.column_stack([weights - 2.0 ** np.arange(adc.bits), -adc_offsets(circuits, offsets)])
    held = np.clip(codes, 1, 2**adc.bits - 1)[..., None] + (1 << adc.bits) >> np.arange(adc.bits + 1) & 1
    return held @ errors.mean(axis=0), np.einsum("...i,ij,...j->...", held, np.cov(errors.T), held)


def _measure(scheme: Scheme, bank: Bank, circuits: Circuits) -> CircuitErrors:
    plan, adc = bank.conversions, circuits.adc
    thresholds: Floats
    if bank.rounds:
        exacts, rows = map(np.array, zip(*_samples(scheme, bank, circuits, 0.5), strict=True))
        bias, square, fresh, on, off, tia, ideal_on, ideal_tia = rows.mean(axis=(0, 3))
        mean, variance = threshold_errors(circuits, exacts[::4, :, ::4] // plan.step + plan.zero_code)
        of_adc, thresholds = (mean**2 + variance).mean(axis=(0, 2)), np.zeros(1)
    else:
        bias, square, fresh, on, off, tia, ideal_on, ideal_tia = _by_count(scheme, bank, circuits)
        thresholds, variance = threshold_errors(circuits, np.arange(len(bias) + 1) // plan.step)
        of_adc = (variance[:-1] + variance[1:]) / 2
    noise = adc.sigmas.sampling_noise**2 + adc.comparator_noise**2 if adc else 0.0
    on_gain, tia_gain = (
        np.where(b > 0, a / np.maximum(b, 1e-30), 1.0) for a, b in ((on, ideal_on), (tia, ideal_tia))
    )
    of_adc = of_adc * plan.step**2
    fixed = np.maximum(square - bias**2, 0) + of_adc
    return CircuitErrors(
        bias, fixed, of_adc, fresh + noise * plan.step**2, on_gain, off, tia_gain, thresholds * plan.step
    )


@by_repr
def _measure_bank(place: tuple[Experiment, int]) -> CircuitErrors:
    experiment, index = place
    return _measure(experiment.scheme, experiment.banks[index], experiment.circuits[index])


def circuit_errors(experiment: Experiment, index: int) -> CircuitErrors:
    """Of one bank."""
    if isinstance(experiment.circuits[index].column, ColumnModel):
        return _measure_bank((experiment.without_cell_errors(), index))
    bank = experiment.banks[index]
    size = len(bank.conversions.weight) if bank.rounds else int(bank.layout.max_counts.max()) + 1
    return CircuitErrors._make([*np.outer([0, 0, 0, 0, 1.0, 0, 1], np.ones(size)), np.zeros(size + 1)])


@by_repr
def _measure_word_line(place: tuple[Experiment, int]) -> Floats:
    experiment, index = place
    bank = experiment.banks[index]
    layout = bank.layout
    columns = np.arange(bank.product.output_columns) * layout.bit_slices + bank.reads.bit_slice[:, None]
    stretch = (columns % layout.columns * _STRETCHES // layout.columns).ravel()
    samples = _samples(experiment.scheme, bank, experiment.circuits[index], 0.5)
    squares = np.mean([rows[1].ravel() for _, rows in samples], axis=0)
    return np.array([squares[stretch == number].mean() for number in np.unique(stretch)])


def variance_along_word_line(experiment: Experiment, index: int) -> Floats:
    """Return the mean square of a column's circuit error in each stretch of a word line, from its driver on.

    The unit is ON-cell currents squared. The bank must convert each column.
    """
    if not isinstance(experiment.circuits[index].column, ColumnModel):
        return np.zeros(1)
    return _measure_word_line((experiment.without_cell_errors(), index))
