"""Passes the currents of one chip's reads through their TIAs and trims.

For its noise, each conducting cell of a read is taken to carry their mean current. IR drop that spreads those
currents widely enough to change a variance would cause far more misreads itself: in a read of n cells, the
bias on a rate is at most about 1 / (16 n).

A chip's TIAs and trims have a row for each copy, block, group and bit slice, and a column for each output
column.
"""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from error_models.amplifier import AmplifierInstances, AmplifierModel, IdealAmplifier
from error_models.column import ColumnModel, IdealColumn
from saber_link.chip.calibration import Trim, column_trim, column_trim_range
from saber_link.chip.chip import Rng
from saber_link.chip.circuits import Circuits
from saber_link.engines.linear.amplifiers import CompiledAmplifier, LoadedAmplifiers
from saber_link.engines.linear.moments import Moments, Source
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import fast_kernel

_LEAST_CURRENT = np.float32(1e-12)
"""A read with no current at all still needs a divisor."""


class ReadCurrents(NamedTuple):
    """One input's reads as they reach the TIAs. Arrays have shape (reads, output columns) or broadcast."""

    counts: Ints
    active_rows: Floats
    nominal: Floats | None
    """This and ``errors`` are as in ``ChipCurrents``."""
    errors: Floats | None


class ChipTias(NamedTuple):
    """One chip's TIAs and trims."""

    rest_load: Floats
    """This and the next two broadcast to (copies, blocks, groups, bit slices, output columns)."""
    thermal_power: Floats
    instances: AmplifierInstances
    at_rest: LoadedAmplifiers | None
    """Ideal TIAs have none."""
    noise_variance: Floats
    """This is the variance after the trim, with the load at rest."""
    trim: Trim


@fast_kernel
def _calibrate(
    gains: Floats, offsets: Floats, rows: Ints, leakage: Floats, outputs: Floats, slopes: Floats
) -> None:
    """Turn the TIAs' outputs into levels, and their slopes into power gains, by each read's trims."""
    for read, row in enumerate(rows):
        read_leakage = leakage[read, 0]
        for column in range(outputs.shape[1]):
            gain = gains[row, column]
            outputs[read, column] = gain * (outputs[read, column] - offsets[row, column]) - read_leakage
            slopes[read, column] *= slopes[read, column] * gain * gain


@fast_kernel
def _fill_cell_variances(
    currents: tuple[Floats, Floats, Floats],
    leak: np.float32,
    off_excess: np.float32,
    power_gains: Floats,
    on_variances: Floats,
    off_variances: Floats,
) -> None:
    """Fill in the variances that a relative sigma of 1 would give, in ON cells and in OFF cells.

    ``currents`` has the reads' counts, their active rows and their nominal currents.
    """
    counts, active_rows, nominal = currents
    for read in range(len(counts)):
        active = active_rows[read, 0]
        for column in range(counts.shape[1]):
            count = counts[read, column]
            off_count = active - count
            intended = max(count + leak * off_count, _LEAST_CURRENT)
            on_current = (nominal[read, column] - leak * off_excess * off_count) / intended
            off_current = leak * (on_current + off_excess)
            power_gain = power_gains[read, column]
            on_variances[read, column] = power_gain * count * on_current * on_current
            off_variances[read, column] = power_gain * off_count * off_current * off_current


class BankReads:
    """Works out the reads of one bank, on any chip.

    Attributes:
        is_perfect: Whether a read's level is just its current, so that a chip needs no ``ChipTias``.
    """

    def __init__(self, bank: Bank, circuits: Circuits, sources: Set[Source], sums_selectors: bool) -> None:
        """Prepare for the sources of variance that are needed.

        If ``sums_selectors``, the selectors' mismatch was not drawn with the cells, and is a variance too.
        """
        layout = bank.layout
        reads = bank.reads
        column = circuits.column
        self._layout = layout
        self._circuits = circuits
        self._sources = sources
        self._selector_variance = column.selector_sigma**2 if sums_selectors else 0.0
        self._trim_range = column_trim_range(circuits, layout)
        self._tia = None
        if isinstance(circuits.tia, AmplifierModel):
            self._tia = CompiledAmplifier(circuits.tia, np.float32)
        self._load_follows_count = isinstance(column, ColumnModel) and bool(column.conductance_per_count)
        has_ideal_circuits = column == IdealColumn() and circuits.tia == IdealAmplifier()
        self.is_perfect = has_ideal_circuits and not circuits.cell.leak

        output_columns = bank.product.output_columns
        self._shape = (reads.copies, layout.blocks, len(layout.groups), layout.bit_slices, output_columns)
        place = (reads.copy_of_cycle[reads.cycle], reads.block, reads.group, reads.bit_slice)
        self._rows = np.ravel_multi_index(place, self._shape[:-1])

    def _as_rows(self, values: Floats) -> Floats:
        """Return values that broadcast over copies, blocks, groups and bit slices, with a row for each."""
        return np.full(self._shape, values, np.float32).reshape(-1, self._shape[-1])

    def draw_tias(self, connected: Floats, delivered_share: Floats, rng: Rng) -> ChipTias:
        """Draw and calibrate a chip's TIAs, as ``ChipColumns`` does. ``BankCurrents`` gives the arguments."""
        circuits = self._circuits
        rest_load, thermal_power = circuits.tia_source(connected)
        copies, blocks, _, bit_slices, columns = self._shape
        instances = circuits.tia.make(rng, (copies, blocks, 1, bit_slices, columns))

        if self._tia is None:
            at_rest = None
            tia_trim = Trim(gain=self._as_rows(np.ones(())), offset=self._as_rows(np.zeros(())))
        else:
            # The groups of a column share its TIA, but each has a row.
            every_group = instances.map(lambda errors: np.broadcast_to(errors, self._shape))
            at_rest = self._tia.loaded(rest_load, every_group)
            typical = np.full((), self._layout.typical_count, np.float32)
            driven = at_rest
            if self._load_follows_count:
                driven = self._tia.loaded(circuits.column.loaded(rest_load, typical), every_group)
            tia_trim = self._tia.trim(at_rest, driven, typical)

        trim = column_trim(circuits.calibration, tia_trim, self._as_rows(delivered_share), circuits.cell.leak)
        if circuits.calibration == "trim":
            trim = trim.quantized(self._trim_range, circuits.trim_bits)
        noise_variance = self._as_rows(circuits.tia.noise_variance(rest_load, thermal_power)) * trim.gain**2
        return ChipTias(rest_load, thermal_power, instances, at_rest, noise_variance, trim)

    def perfect_moments(self, currents: ReadCurrents) -> Moments:
        """Return the moments of one input's reads, for a bank that ``is_perfect``."""
        count: Floats = currents.counts.astype(np.float32)
        level = count if currents.errors is None else count + currents.errors
        variances = {Source.ON_CELLS: count} if Source.ON_CELLS in self._sources else {}
        if Source.TIA in self._sources:
            variances[Source.TIA] = level**2
        return Moments(level, variances)

    def _amplify(self, signal: Floats, count: Floats, tias: ChipTias) -> tuple[Floats, Floats, Floats]:
        """Return each read's TIA output and slope, and the variance of the circuits' noise after its trim."""
        noise_variance = tias.noise_variance[self._rows]
        amplifiers = tias.at_rest
        rows = self._rows
        if self._load_follows_count:
            load = self._circuits.column.loaded(self._as_rows(tias.rest_load)[rows], count)
            noise_variance = self._circuits.tia.noise_variance(load, self._as_rows(tias.thermal_power)[rows])
            noise_variance *= tias.trim.gain[rows] ** 2
            if self._tia:
                instances = tias.instances.map(lambda errors: self._as_rows(errors)[self._rows])
                amplifiers = self._tia.loaded(load, instances)
                rows = np.arange(len(rows))
        if self._tia is None or amplifiers is None:
            return signal.copy(), np.ones_like(signal), noise_variance
        return *self._tia.output_and_slope(amplifiers, rows, signal), noise_variance

    def moments(self, currents: ReadCurrents, tias: ChipTias) -> Moments:
        """Return the moments of one input's reads."""
        column = self._circuits.column
        leak = self._circuits.cell.leak
        active_rows = currents.active_rows
        count = currents.counts.astype(np.float32)
        nominal = count + leak * (active_rows - count) if currents.nominal is None else currents.nominal
        sensitivity = column.sensitivity(count)
        signal = nominal if currents.errors is None else nominal + sensitivity * currents.errors

        output, slope, noise_variance = self._amplify(signal, count, tias)
        trim = tias.trim
        variances = {Source.CIRCUITS: noise_variance}
        if Source.TIA in self._sources:
            variances[Source.TIA] = (trim.gain[self._rows] * output) ** 2
        _calibrate(trim.gain, trim.offset, self._rows, trim.leak * active_rows, output, slope)
        level = output
        power_gain = slope

        if column.residual_variance or self._selector_variance:
            variances[Source.FIXED] = column.residual_variance * count * power_gain
        power_gain *= sensitivity**2
        if self._selector_variance:
            squared_targets = count + leak**4 * (active_rows - count)
            variances[Source.FIXED] += self._selector_variance * squared_targets * power_gain

        on_variance = np.empty_like(level)
        off_variance = np.empty_like(level)
        off_excess = np.float32(column.off_excess * (1 - leak))
        _fill_cell_variances(
            (count, active_rows, nominal), np.float32(leak), off_excess, power_gain, on_variance, off_variance
        )
        by_level = {Source.ON_CELLS: on_variance, Source.OFF_CELLS: off_variance}
        variances |= {source: variance for source, variance in by_level.items() if source in self._sources}
        return Moments(level, variances)
