"""What a design's fitted circuits add to the level at its converters, measured on a few simulated chips.

Nothing here depends on a sigma of the cells, so one measurement serves a whole sweep.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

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
from saber_link.schemes.protocol import Scheme, as_scheme
from saber_link.tails.conversion.operand_statistics import sample_keys

_REAL_DENSITY = 0.5
"""The fraction of rows that real inputs drive."""
_DENSITIES = (_REAL_DENSITY, 0.3, 0.65, 0.1, 0.8, 0.9, 1.0)
"""From the density of real inputs outwards. The others reach counts that real inputs rarely do."""
_CHIPS_AT_REAL_DENSITY = 12
_CHIPS_AT_OTHER_DENSITIES = 2
_INPUTS_PER_CHIP_WITH_SACS = 4
"""SACs leave few conversions for each input, so their chips get several."""
_SAMPLED_CONVERTERS = 20_000
_CONVERTERS_WITH_ALL_THRESHOLDS = 1000
_DRIVEN_IN_FAILURES = 0.62
"""A read that fails drives about this fraction of a full column's ON cells."""
_ADC_COLUMN_STRIDE = 4
"""After SACs, the ADC's error is averaged over the codes of one output column in this many."""
_ENOUGH_READS = 1000
"""A count that has been read this often takes no samples from densities further out."""
_MIN_READS = 10
"""A count that has been read less often than this is interpolated from its neighbours."""

# Sources of noise, whose effect on a real circuit is compared with their effect on a perfect one.
_ON_CELL_PROBE = ReadNoise(CellSigmas(1))
_OFF_CELL_PROBE = ReadNoise(CellSigmas(0, 1))
_TIA_PROBE = ReadNoise(tia=1e-2)


class CircuitErrors(NamedTuple):
    """The error that a bank's circuits add at its converters, in ON-cell currents and their squares.

    Arrays have shape (counts,) where each column is converted, and shape (conversions,) after SACs.
    """

    bias: Floats
    """The mean error."""
    fixed_variance: Floats
    """The variance that stays the same for one chip and one input."""
    adc_variance: Floats
    """The converter's part of ``fixed_variance``."""
    shared_adc_variance: Floats
    """The part of that which another input meets again, although it lands on another threshold."""
    fresh_variance: Floats
    """The variance that is new in every read."""
    on_gain: Floats
    """The factor on the variance that ON cells would give in a perfect circuit."""
    off_power: Floats
    """The variance that OFF cells give if their relative sigma is 1."""
    tia_gain: Floats
    """The factor on the variance that the TIAs' relative noise would give in a perfect circuit."""
    threshold_errors: Floats
    """The mean error of the ADC's threshold below each count, shape (counts + 1,). Unused after SACs."""


class _LevelMoments(NamedTuple):
    """What is measured of the level at a converter, in ON-cell currents and their squares."""

    error: Floats
    """The noiseless level minus the exact value."""
    squared_error: Floats
    noise_variance: Floats
    on_variance: Floats
    """What ``_ON_CELL_PROBE`` adds to the noise. The next two are for the other probes."""
    off_variance: Floats
    tia_variance: Floats
    ideal_on_variance: Floats
    """What ``_ON_CELL_PROBE`` gives in a perfect circuit. The next is for ``_TIA_PROBE``."""
    ideal_tia_variance: Floats


def _compare(real: MatrixReader, ideal: MatrixReader) -> tuple[Ints, _LevelMoments]:
    """Return the exact values for one input, and a real chip's moments, all (conversions, output columns)."""
    level, noise_variance = real.moments(ReadNoise())
    exact = np.rint(ideal.moments(ReadNoise())[0])
    error = level - exact
    moments = _LevelMoments(
        error=error,
        squared_error=error**2,
        noise_variance=noise_variance,
        on_variance=real.moments(_ON_CELL_PROBE)[1] - noise_variance,
        off_variance=real.moments(_OFF_CELL_PROBE)[1] - noise_variance,
        tia_variance=real.moments(_TIA_PROBE)[1] - noise_variance,
        ideal_on_variance=ideal.moments(_ON_CELL_PROBE)[1],
        ideal_tia_variance=ideal.moments(_TIA_PROBE)[1],
    )
    return exact.astype(np.int64), moments


def _samples(scheme: Scheme, bank: Bank, circuits: Circuits, density: float) -> Iterator[tuple[Ints, Floats]]:
    """Read a few simulated chips with random inputs, which drive each row with probability ``density``.

    Each chip stores a different secret key.

    Yields:
        For each input, the exact values, shape (conversions, output columns); and the fields of
        ``_LevelMoments``, stacked to shape (fields, conversions, output columns).
    """
    rng = np.random.default_rng(0)
    layout = bank.layout
    chips = _CHIPS_AT_REAL_DENSITY if density == _REAL_DENSITY else _CHIPS_AT_OTHER_DENSITIES
    inputs_per_chip = _INPUTS_PER_CHIP_WITH_SACS if bank.rounds else 1
    row_is_used = np.arange(layout.rows) < layout.heights.sum(axis=1)[:, None, None]
    for key in sample_keys(scheme, chips):
        real_chip = Chip(bank, circuits, key, rng)
        ideal_chip = Chip(bank, Circuits(), key, rng)
        for _ in range(inputs_per_chip):
            bits = rng.random((layout.blocks, bank.product.cycles, layout.rows)) < density
            bits &= row_is_used
            exact, moments = _compare(MatrixReader(real_chip, bits, rng), MatrixReader(ideal_chip, bits, rng))
            yield exact, np.array(moments, float)


def _moments_by_count(scheme: Scheme, bank: Bank, circuits: Circuits) -> _LevelMoments:
    """Return a column's moments averaged over the reads that have each count, each of shape (counts,)."""
    size = int(bank.layout.max_counts.max()) + 1
    reads = np.zeros(size)
    totals = np.zeros((len(_LevelMoments._fields), size))
    for density in _DENSITIES:
        wanted = reads < _ENOUGH_READS
        if not wanted.any():
            break
        for exact, moments in _samples(scheme, bank, circuits, density):
            counts = exact.ravel()
            new_totals = np.array([np.bincount(counts, moment.ravel(), size) for moment in moments])
            reads[wanted] += np.bincount(counts, minlength=size)[wanted]
            totals[:, wanted] += new_totals[:, wanted]
    known = np.flatnonzero(reads >= _MIN_READS)
    means = [np.interp(np.arange(size), known, total[known] / reads[known]) for total in totals]
    return _LevelMoments(*means)


def adc_threshold_errors(circuits: Circuits, codes: Ints) -> tuple[Floats, Floats]:
    """Return the mean and variance, over converters, of the error of the threshold below each code.

    Returns:
        The means in LSB and the variances in LSB squared, each in the shape of ``codes``.
    """
    adc = circuits.adc
    if not adc:
        return np.zeros(codes.shape), np.zeros(codes.shape)
    rng = np.random.default_rng(0)
    weights, offsets = adc.draw(rng, _SAMPLED_CONVERTERS)
    codes_with_thresholds = np.clip(codes, 1, adc.top_code)
    return adc.threshold_errors(weights, adc_offsets(circuits, offsets, rng), codes_with_thresholds)


def _shared_threshold_fractions(circuits: Circuits, codes: Ints) -> Floats:
    """Return the fraction of each threshold's variance that is common to the counts at which reads fail.

    ``codes`` has the code of each count. What is common is the mean error of those counts' thresholds.
    """
    adc = circuits.adc
    if not adc:
        return np.ones(len(codes))
    rng = np.random.default_rng(0)
    weights, offsets = adc.draw(rng, _CONVERTERS_WITH_ALL_THRESHOLDS)
    thresholds = np.array([adc.thresholds(of_converter) for of_converter in weights])
    errors = (
        thresholds[:, np.clip(codes, 1, thresholds.shape[1]) - 1]
        - adc_offsets(circuits, offsets, rng)[:, None]
    )
    errors -= errors.mean(axis=0)
    common = errors @ scipy.stats.binom.pmf(np.arange(len(codes)), len(codes) - 1, _DRIVEN_IN_FAILURES)
    return _gain((common @ errors) ** 2, (common @ common) * (errors**2).sum(axis=0))


def adc_noise_variance(circuits: Circuits) -> float:
    """Return the variance of the ADC's noise in LSB squared, which is 0 for an ideal converter."""
    adc = circuits.adc
    if not adc:
        return 0.0
    return adc.noise_variance


def _gain(real_variance: Floats, ideal_variance: Floats) -> Floats:
    """Return the ratio of two variances, or 1 where a perfect circuit has none."""
    return np.where(ideal_variance > 0, real_variance / np.maximum(ideal_variance, 1e-30), 1.0)


def _with_adc(
    moments: _LevelMoments, circuits: Circuits, step: int, adc_variance: Floats, threshold_errors: Floats
) -> CircuitErrors:
    """Join the analog circuits' moments to the ADC's errors, which are given in LSB of ``step`` currents."""
    adc_variance = adc_variance * step**2
    analog_variance = np.maximum(moments.squared_error - moments.error**2, 0)
    return CircuitErrors(
        bias=moments.error,
        fixed_variance=analog_variance + adc_variance,
        adc_variance=adc_variance,
        shared_adc_variance=adc_variance,
        fresh_variance=moments.noise_variance + adc_noise_variance(circuits) * step**2,
        on_gain=_gain(moments.on_variance, moments.ideal_on_variance),
        off_power=moments.off_variance,
        tia_gain=_gain(moments.tia_variance, moments.ideal_tia_variance),
        threshold_errors=threshold_errors * step,
    )


def _measure_columns(scheme: Scheme, bank: Bank, circuits: Circuits) -> CircuitErrors:
    """Return the errors of a bank that converts each column, by count."""
    step = bank.conversions.step
    moments = _moments_by_count(scheme, bank, circuits)
    codes = np.arange(len(moments.error) + 1) // step
    threshold_means, threshold_variances = adc_threshold_errors(circuits, codes)
    adc_variance = (threshold_variances[:-1] + threshold_variances[1:]) / 2  # A count lies between two.
    errors = _with_adc(moments, circuits, step, adc_variance, threshold_means)
    shared_variances = threshold_variances * _shared_threshold_fractions(circuits, codes) * step**2
    return errors._replace(shared_adc_variance=(shared_variances[:-1] + shared_variances[1:]) / 2)


def _measure_sacs(scheme: Scheme, bank: Bank, circuits: Circuits) -> CircuitErrors:
    """Return the errors of a bank with SACs, by conversion. Thresholds' mean errors count as variance."""
    conversions = bank.conversions
    exact_values, stacked_moments = zip(*_samples(scheme, bank, circuits, _REAL_DENSITY), strict=True)
    moments = _LevelMoments(*np.array(stacked_moments).mean(axis=(0, 3)))

    some_values = np.array(exact_values)[::_INPUTS_PER_CHIP_WITH_SACS, :, ::_ADC_COLUMN_STRIDE]
    codes = some_values // conversions.step + conversions.zero_code
    threshold_means, threshold_variances = adc_threshold_errors(circuits, codes)
    adc_variance = (threshold_means**2 + threshold_variances).mean(axis=(0, 2))
    return _with_adc(moments, circuits, conversions.step, adc_variance, np.zeros(1))


@by_repr
def _measure_bank(experiment_and_bank: tuple[Experiment, int]) -> CircuitErrors:
    """Measure the bank with this index, once for each experiment."""
    experiment, bank_index = experiment_and_bank
    bank = experiment.banks[bank_index]
    measure = _measure_sacs if bank.rounds else _measure_columns
    return measure(as_scheme(experiment.scheme), bank, experiment.circuits[bank_index])


def _no_errors(bank: Bank) -> CircuitErrors:
    """Return what perfect circuits add."""
    size = len(bank.conversions.weight) if bank.rounds else int(bank.layout.max_counts.max()) + 1
    return CircuitErrors(
        bias=np.zeros(size),
        fixed_variance=np.zeros(size),
        adc_variance=np.zeros(size),
        shared_adc_variance=np.zeros(size),
        fresh_variance=np.zeros(size),
        on_gain=np.ones(size),
        off_power=np.zeros(size),
        tia_gain=np.ones(size),
        threshold_errors=np.zeros(size + 1),
    )


def circuit_errors(experiment: Experiment, bank_index: int) -> CircuitErrors:
    """Return the error that the circuits of one bank add, which is none for the ideal model."""
    if isinstance(experiment.circuits[bank_index].column, ColumnModel):
        return _measure_bank((experiment.without_cell_errors(), bank_index))
    return _no_errors(experiment.banks[bank_index])
