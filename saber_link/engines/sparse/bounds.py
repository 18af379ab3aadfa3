"""How far a design's reads can lie from their counts, from a pilot of reads at every count that can occur.

Thinning takes the code of a read as known if these bounds allow only one. They cost time if loose, and are
set so that under one misread in a thousand is misjudged, as often one way as the other.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.cell import CellSigmas
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.bitpack import pack_inputs
from saber_link.engines.sparse.lazy_chips import LazyChips, ReadLevels, SelectedReads
from saber_link.mapping.plan import Bank
from saber_link.numerics.random_streams import derive
from saber_link.schemes.protocol import Scheme

_CHIPS, _READS = 32, 3000
_DENSITIES = (0.1, 0.3, 0.5, 0.5, 0.5, 0.5, 0.65, 0.8, 0.9, 1.0)
"""Of active rows. Real inputs have 0.5; the others reach the rare counts."""
_NEAR_SIGMAS, _FAR_SIGMAS, _SLACK = 3.3, 7.0, 1.4
_UNKNOWN = 1e4


class Limits(NamedTuple):
    """At one noise, by count, after any axis of points. All but ``least_sigma`` rise with the count."""

    miss: Floats
    """Of the level from the count and the plain sum of the cells' fixed errors."""
    gain_error: Floats
    """What more it may miss by, as a share of that sum."""
    least_sigma: Floats
    most_sigma: Floats


def total_variance(parts: Floats, noise: Floats, circuits: Circuits) -> Floats:
    """From ``Sensed.variances`` and rows of (ON, OFF, TIA) sigmas, with the converter's noise."""
    on, off, tia = noise.T**2
    variance = (parts[0] + on * parts[1] + off * parts[2]) * (1 + tia) + tia * parts[3]
    adc = circuits.adc
    return variance + (adc.sigmas.sampling_noise**2 + adc.comparator_noise**2 if adc else 0.0)


def sigmas_of(noise: ReadNoise) -> Floats:
    return np.array([noise.cells.on, noise.cells.off, noise.tia])


def _pilot(scheme: Scheme, bank: Bank, circuits: Circuits) -> list[ReadLevels]:
    rng, seeds = np.random.default_rng(0), derive(np.zeros(_CHIPS, np.uint64), np.arange(_CHIPS))
    keys = scheme.draw_keys(seeds).operands
    chips, (*_, words) = LazyChips(bank, circuits, keys, derive(seeds, 0)), pack_inputs(bank, keys[:1]).shape
    sensed = []
    for density in _DENSITIES:
        chip, read, output_column = (
            rng.integers(size, size=_READS)
            for size in (_CHIPS, len(bank.reads.weight), bank.product.output_columns)
        )
        active = np.packbits(rng.random((_READS, 64 * words)) < density, axis=1).view(np.uint64)
        inputs = rng.integers(2**63, size=_READS, dtype=np.uint64)
        sensed.append(chips.sense(SelectedReads(chip, read, output_column, active, inputs, np.zeros(_READS))))
    return sensed


class Bounds:
    """For circuits without cell errors, which ``limits`` adds."""

    def __init__(self, scheme: Scheme, bank: Bank, circuits: Circuits) -> None:
        pilot, self._circuits = _pilot(scheme, bank, circuits), circuits
        count, level = np.hstack([one.count for one in pilot]), np.hstack([one.level for one in pilot])
        parts = np.hstack([one.variances for one in pilot])
        self._counts = np.arange(int(bank.layout.max_counts.max()) + 1)
        self.usual_count = int(np.quantile(pilot[_DENSITIES.index(0.5)].count, 0.9))
        usual = count <= self.usual_count
        miss, self._rows = level - count, int(bank.layout.heights.max())
        self._miss = np.maximum(self._ceiling(count, np.abs(miss)), _FAR_SIGMAS * miss[usual].std())
        near = [
            np.convolve(np.bincount(count, part, len(self._counts)), np.ones(5))[2:-2]
            for part in (miss**2, None)
        ]
        self._rms = np.maximum.accumulate(
            np.where(near[1] < 100, 0, np.sqrt(near[0] / np.maximum(near[1], 1)))
        )
        self._rms[(near[1] < 100) & (self._counts > self.usual_count)] = _UNKNOWN
        self._rms = np.maximum(np.maximum.accumulate(self._rms), miss[usual].std())
        self._miss[count.max() + 1 :] = _UNKNOWN
        gains = np.concatenate([np.abs(one.gain * one.transfers - 1).max(axis=0) for one in pilot])
        self._power_error = self._ceiling(count, np.abs(parts[1] / np.maximum(count, 1) - (count > 0)), 1.0)
        self._gain_error = self._ceiling(count, gains)
        self._own = np.quantile(parts[0], 0.001), self._ceiling(count, parts[0], 1.0)
        self._output_miss = self._ceiling(count, np.abs(np.sqrt(parts[3]) - count))
        self._top = bank.conversions.span[1] if bank.conversions.clips else len(self._counts)

    def _ceiling(self, count: Ints, values: Floats, slack: float = _SLACK) -> Floats:
        """Above every value at counts up to two more than each."""
        largest = np.zeros(len(self._counts) + 2)
        np.maximum.at(largest, count, values)
        return slack * np.maximum.accumulate(largest)[2:]

    def limits(self, fixed: CellSigmas, noise: ReadNoise) -> Limits:
        """``fixed`` is the rms of the cells' fixed errors."""
        counts, error, leak = self._counts, self._gain_error, self._circuits.cell.leak
        of_on, of_off = fixed.on * np.sqrt(counts), fixed.off * leak * np.sqrt(self._rows)
        reach = self._output_miss + 10 * (of_on + of_off) + 4 * bool(fixed)
        lowest = [
            self._own[0],
            counts * np.maximum(1 - self._power_error, 0),
            0,
            np.maximum(counts - reach, 0) ** 2,
        ]
        highest = [
            self._own[1],
            counts * (1 + self._power_error),
            2 * self._rows * leak**2,
            (counts + reach) ** 2,
        ]
        least, most = (
            np.sqrt(total_variance(np.array(np.broadcast_arrays(*parts)), sigmas_of(noise), self._circuits))
            for parts in (lowest, highest)
        )
        # Misreads favour reads that miss by more, the more so the less else there is to blame.
        favour = 0.5 * self._rms / (least[self.usual_count] ** 2 + of_on[self.usual_count] ** 2 + 1e-12)
        miss = np.minimum(self._miss, self._rms * (_NEAR_SIGMAS + favour))
        miss += error * (of_on + of_off) + 1e-5
        miss[self._top + 1 :] = _UNKNOWN  # A count beyond the converter's range is misread without any noise.
        if not self._circuits.cell.reading(noise.cells).are_normal:  # See Law.sum_from_normal.
            least, most = 0 * least, most * (1 + 0.4 / np.maximum(counts, 1))
        return Limits(miss, error, least, np.maximum(most, 1e-9))
