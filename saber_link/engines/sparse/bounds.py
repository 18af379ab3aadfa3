"""How far a design's reads can lie from their counts, from a pilot of reads at every count that can occur.

Thinning takes the code of a read as known if these bounds allow only one. They cost time if loose, and are
set so that under one misread in a thousand is misjudged, as often one way as the other.

A read's level error is its level without noise, less its count and the plain sum of its cells' fixed errors.
Levels and sigmas are in ON-cell currents, which for this engine are codes.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.cell import CellSigmas
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.bitpack import WORD_BITS, words_per_column
from saber_link.engines.sparse.converters import ROUNDING_MARGIN
from saber_link.engines.sparse.lazy_chips import LazyChips, ReadLevels, SelectedReads, VarianceParts
from saber_link.engines.sparse.nearly_normal import hidden_departures, hides_errors
from saber_link.engines.sparse.read_noise import noise_departures, noise_sigmas, total_variance
from saber_link.mapping.plan import Bank
from saber_link.numerics.memo import by_repr
from saber_link.numerics.random_streams import derive
from saber_link.schemes.protocol import Workload

_PILOT_CHIPS = 32
_READS_PER_DENSITY = 3000
_REAL_DENSITY = 0.5
_DENSITIES = (0.1, 0.3, 0.5, 0.5, 0.5, 0.5, 0.65, 0.8, 0.9, 1.0)
"""The pilot drives these shares of the rows. Real inputs have 0.5, and the others reach the rare counts."""
_USUAL_QUANTILE = 0.9
"""This share of a real input's reads have the usual count or less."""
_QUIET_QUANTILE = 0.001
"""The circuits' own noise variance is taken to be at least this quantile of the pilot's."""

# A level error is bounded by _NEAR_SIGMAS times its rms, and by more where misreads favour large errors. That
# bound is capped by _SLACK times the pilot's largest error, or by _FAR_SIGMAS sigmas if that is more.
_NEAR_SIGMAS = 3.3
_FAR_SIGMAS = 7.0
_SLACK = 1.4
_UNKNOWN = 1e4
"""This bound allows any code, so a read that has it is always worked out in full if it matters."""

_NEIGHBOURS = 2
"""The pilot's reads speak for the counts up to this far from their own."""
_LEAST_SAMPLES = 100
"""An rms from fewer reads than this is not trusted."""

# Fixed cell errors move a read's output by at most this many of their sigmas, and this many whole cells more.
_CELL_ERROR_SIGMAS = 10
_CELL_ERROR_CELLS = 4
_OFF_POWER_MARGIN = 2
"""The OFF cells' squared currents are at most this times those of a whole group of nominal ones."""


class ReadBounds(NamedTuple):
    """Bounds at one level of noise, indexed by a read's count after any axis of points.

    Bounds at a count also serve all lower counts, except for ``least_sigma``.
    """

    level_error: Floats
    """This is the largest size of the level error."""
    gain_error: Floats
    """This is what more the level may be off by, as a share of the sum of the cells' fixed errors."""
    least_sigma: Floats
    """This and ``most_sigma`` bracket the rms of the read's noise."""
    most_sigma: Floats


def fixed_cell_sigmas(circuits: Circuits) -> CellSigmas:
    """Return about the rms of a cell's fixed relative error, from all of its causes."""
    tolerance = circuits.cell.tolerance or np.inf
    programming = CellSigmas(
        min(circuits.programming.on, tolerance), min(circuits.programming.off, tolerance)
    )
    selectors = CellSigmas(circuits.column.selector_sigma, circuits.column.selector_sigma)
    faults = circuits.faults
    stuck = CellSigmas(on=np.sqrt(faults.stuck_on + faults.stuck_off))
    return programming + selectors + faults.drift + stuck


def _run_pilot(workload: Workload, bank: Bank, circuits: Circuits) -> list[ReadLevels]:
    """Return random reads of random chips for each of the densities. The seeds are always the same."""
    rng = np.random.default_rng(0)
    seeds = derive(np.zeros(_PILOT_CHIPS, np.uint64), np.arange(_PILOT_CHIPS))
    keys = workload.draw_keys(seeds).operands
    chips = LazyChips(bank, circuits, keys, derive(seeds, 0))
    padded_rows = WORD_BITS * words_per_column(bank.layout)
    size = _READS_PER_DENSITY
    pilot = []
    for density in _DENSITIES:
        selected = SelectedReads(
            chip=rng.integers(_PILOT_CHIPS, size=size),
            read=rng.integers(len(bank.reads.weight), size=size),
            output_column=rng.integers(bank.product.output_columns, size=size),
            active=np.packbits(rng.random((size, padded_rows)) < density, axis=1).view(np.uint64),
            seeds=rng.integers(2**63, size=size, dtype=np.uint64),
            error_scale=np.zeros(size),
        )
        pilot.append(chips.sense(selected))
    return pilot


class Pilot:
    """What a pilot shows of one bank, whose circuits have no cell errors. ``bounds`` adds those.

    Attributes:
        usual_count: A count that few of the bank's reads exceed.
    """

    def __init__(self, workload: Workload, bank: Bank, circuits: Circuits) -> None:
        self._circuits = circuits
        self._counts = np.arange(int(bank.layout.max_counts.max()) + 1)
        self._rows = int(bank.layout.heights.max())
        self._top_count = bank.conversions.span[1] if bank.conversions.clips else len(self._counts)

        samples = _run_pilot(workload, bank, circuits)
        real_counts = samples[_DENSITIES.index(_REAL_DENSITY)].count
        self.usual_count = int(np.quantile(real_counts, _USUAL_QUANTILE))
        count = np.hstack([sample.count for sample in samples])

        level_errors = np.hstack([sample.level for sample in samples]) - count
        usual_sigma = level_errors[count <= self.usual_count].std()
        self._rms_level_error = np.maximum(self._rms_by_count(count, level_errors), usual_sigma)
        largest_seen = _SLACK * self._ceiling(count, np.abs(level_errors))
        self._most_level_error = np.maximum(largest_seen, _FAR_SIGMAS * usual_sigma)
        self._most_level_error[count.max() + 1 :] = _UNKNOWN

        gain_errors = [np.abs(sample.gain * sample.transfers - 1).max(axis=0) for sample in samples]
        self._gain_error = _SLACK * self._ceiling(count, np.concatenate(gain_errors))

        variances = VarianceParts(*np.hstack([sample.variances for sample in samples]))
        self._least_circuit_variance = np.quantile(variances.circuits, _QUIET_QUANTILE)
        self._most_circuit_variance = self._ceiling(count, variances.circuits)
        # In a perfect read, the ON cells' part equals the count, and the TIA's part equals its square.
        power_per_cell = variances.on_cells / np.maximum(count, 1)
        perfect_power = np.minimum(count, 1)
        self._power_error = self._ceiling(count, np.abs(power_per_cell - perfect_power))
        self._output_error = _SLACK * self._ceiling(count, np.abs(np.sqrt(variances.tia) - count))

    def _ceiling(self, count: Ints, values: Floats) -> Floats:
        """Return, for each count, the largest value of any read whose count is lower or just above it."""
        largest = np.zeros(len(self._counts) + _NEIGHBOURS)
        np.maximum.at(largest, count, values)
        return np.maximum.accumulate(largest)[_NEIGHBOURS:]

    def _sum_nearby(self, count: Ints, values: Floats | None = None) -> Floats:
        """Return, for each count, the sum of the values of the reads near it, or else their number."""
        sums = np.bincount(count, values, len(self._counts))
        return np.convolve(sums, np.ones(2 * _NEIGHBOURS + 1))[_NEIGHBOURS:-_NEIGHBOURS]

    def _rms_by_count(self, count: Ints, values: Floats) -> Floats:
        """Return the rms of the values near each count, made to rise. It is unknown at rare, high counts."""
        sample_sizes = self._sum_nearby(count)
        is_rare = sample_sizes < _LEAST_SAMPLES
        rms = np.sqrt(self._sum_nearby(count, values**2) / np.maximum(sample_sizes, 1))
        rms[is_rare] = 0
        rms[is_rare & (self._counts > self.usual_count)] = _UNKNOWN
        return np.maximum.accumulate(rms)

    def _sigma_range(self, output_error: Floats, noise: ReadNoise) -> tuple[Floats, Floats]:
        """Return the least and the most rms noise at each count, given how far the output can be from it."""
        counts = self._counts.astype(float)
        least_parts = VarianceParts(
            circuits=np.full(len(counts), self._least_circuit_variance),
            on_cells=counts * np.maximum(1 - self._power_error, 0),
            off_cells=np.zeros(len(counts)),
            tia=np.maximum(counts - output_error, 0) ** 2,
        )
        most_parts = VarianceParts(
            circuits=self._most_circuit_variance,
            on_cells=counts * (1 + self._power_error),
            off_cells=np.full(len(counts), _OFF_POWER_MARGIN * self._rows * self._circuits.cell.leak**2),
            tia=(counts + output_error) ** 2,
        )
        sigmas = noise_sigmas(noise)
        least_sigma = np.sqrt(total_variance(least_parts, sigmas, self._circuits))
        most_sigma = np.sqrt(total_variance(most_parts, sigmas, self._circuits))
        return least_sigma, most_sigma

    def bounds(self, fixed: CellSigmas, noise: ReadNoise, departures: Floats) -> ReadBounds:
        """Return the bank's bounds at a level of read noise.

        Args:
            fixed: The relative rms of the cells' fixed errors.
            noise: The read noise.
            departures: For each count, how far the cells' errors can be from normals that stand for them.
        """
        cell = self._circuits.cell
        on_sigma = fixed.on * np.sqrt(self._counts)
        off_sigma = fixed.off * cell.leak * np.sqrt(self._rows)
        fixed_sigma = on_sigma + off_sigma
        output_error = self._output_error + _CELL_ERROR_SIGMAS * fixed_sigma
        if fixed:
            output_error += _CELL_ERROR_CELLS
        least_sigma, most_sigma = self._sigma_range(output_error, noise)

        # Misreads favour reads with larger level errors, the more so the less else there is to blame.
        other_variance = least_sigma[self.usual_count] ** 2 + on_sigma[self.usual_count] ** 2
        favoured_sigmas = 0.5 * self._rms_level_error / (other_variance + 1e-12)
        likely_error = self._rms_level_error * (_NEAR_SIGMAS + favoured_sigmas)
        level_error = np.minimum(self._most_level_error, likely_error)
        level_error += self._gain_error * fixed_sigma + ROUNDING_MARGIN
        # A count beyond the converter's range is misread without any noise.
        level_error[self._top_count + 1 :] = _UNKNOWN

        # This need not rise with the count: it is the departure of a far tail, which low counts need to err.
        level_error += (1 + self._gain_error) * departures
        most_sigma = np.maximum(most_sigma, 1e-9)  # Thinning divides by it.
        return ReadBounds(level_error, self._gain_error, least_sigma, most_sigma)


@by_repr
def _pilots(experiment: Experiment) -> list[Pilot]:
    return [Pilot(experiment.scheme, bank, circuits) for bank, circuits in experiment.banks_with_circuits]


def bounds_by_bank(point: TrialPoint) -> list[tuple[ReadBounds, int]]:
    """Return the bounds of each bank of a point, with a count that few of its reads exceed."""
    experiment, noise = point
    pilots = _pilots(experiment.without_cell_errors())
    all_bounds = []
    for pilot, (bank, circuits) in zip(pilots, experiment.banks_with_circuits, strict=True):
        departures = noise_departures(bank, circuits, noise)
        if hides_errors(experiment, circuits):
            departures += hidden_departures(bank, circuits)
        all_bounds.append((pilot.bounds(fixed_cell_sigmas(circuits), noise, departures), pilot.usual_count))
    return all_bounds
