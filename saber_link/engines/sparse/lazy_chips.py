"""Many chips of a bank without SACs, whose columns are worked out only when one of their reads is asked for.

They are equal in distribution to ``Chip``, and a read passes through the same models as in ``MatrixReader``.
A TIA is drawn from a seed that its chip and column fix, so it is the same whenever it is asked for.
Conductances and currents are in units of an ON cell's.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierInstances
from error_models.column import ColumnModel
from error_models.wire_loads import bit_line_loads, word_line_loads
from saber_link.chip.calibration import Trim, adc_offsets, amplifier_trim, column_trim, column_trim_range
from saber_link.chip.circuits import Circuits
from saber_link.engines.bitpack import pack_cells
from saber_link.engines.cell_errors import CellErrors
from saber_link.engines.sparse.column_kernels import (
    ColumnSums,
    column_sums,
    packed_word_line_loads,
    unpack_rows,
)
from saber_link.engines.sparse.hidden_errors import HiddenCellErrors
from saber_link.mapping.plan import Bank
from saber_link.numerics.random_streams import Seeds, derive, normals

# These label the random streams that are derived from a chip's seed.
_CELLS, _TIAS, _ADCS = range(3)


class SelectedReads(NamedTuple):
    """Some reads, each of one output column of one chip. Shapes are (reads,) unless stated."""

    chip: Ints
    read: Ints
    """This is its index in the plan's reads."""
    output_column: Ints
    active: Ints
    """These are the driven rows, packed, shape (reads, words)."""
    seeds: Seeds
    """This is the seed of its input, which fixes the column model's residual."""
    error_scale: Floats
    """This is the factor on its chip's cell errors."""


class VarianceParts(NamedTuple):
    """The variance of some reads' noise, by its source. All but the first are for a relative sigma of 1."""

    circuits: Floats
    """This is the circuits' own noise."""
    on_cells: Floats
    off_cells: Floats
    tia: Floats
    """This is the extra TIA noise, so it is the square of the output."""


@dataclass(frozen=True)
class ReadLevels:
    """What some reads bring to their converters. Shapes are (reads,) unless stated."""

    count: Ints
    """This is the number of conducting cells, which a faultless read returns."""
    off_count: Ints
    """This is the number of OFF cells in its active rows."""
    level: Floats
    """This is the calibrated value, without noise."""
    variances: VarianceParts
    gain: Floats
    """This is the slope from the column's current to the level."""
    transfers: Floats
    """This is the share of each cell's current that reaches the TIA, shape (rows, reads)."""


@lru_cache(maxsize=8)
def _word_line_weights(columns: int, driver_share: float) -> Floats:
    """Return the load at each position of a word line from an ON cell at each other, as a matrix."""
    return word_line_loads(np.eye(columns, dtype=np.float32), columns, columns, driver_share)


class LazyChips:
    """One bank of a batch of chips.

    Attributes:
        cells: Their programmed cells.
        cell_errors: The fixed errors of their cells, or None if cells are made perfectly.
        adc_weights: The converters' bit weights in codes, shape (chips, converters, bits). An ideal converter
            has no bits.
        adc_offsets: Their offsets after calibration in codes, shape (chips, converters).
    """

    def __init__(
        self,
        bank: Bank,
        circuits: Circuits,
        keys: Ints,
        seeds: Seeds,
        write_seeds: Seeds | None = None,
        hides_errors: bool = False,
    ) -> None:
        """Make a chip for each key. ``Engine.program`` and ``hidden_errors`` explain the arguments."""
        self.bank = bank
        self.circuits = circuits
        self._seeds = seeds
        self.cells = pack_cells(bank, keys)
        self.adc_weights, self.adc_offsets = self._draw_adcs(derive(seeds, _ADCS))
        self.cell_errors: CellErrors | None = None
        if hides_errors:
            self.cell_errors = HiddenCellErrors(bank, circuits, self.cells, derive(seeds, _CELLS))
        elif circuits.has_cell_errors:
            self.cell_errors = CellErrors(bank, circuits, self.cells, derive(seeds, _CELLS), write_seeds)

    def _draw_adcs(self, seeds: Seeds) -> tuple[Floats, Floats]:
        """Return ``adc_weights`` and ``adc_offsets``."""
        chips = len(seeds)
        converters = int(self.bank.conversions.adc.max()) + 1
        model = self.circuits.adc
        if model is None:
            return np.zeros((chips, converters, 0), np.float32), np.zeros((chips, converters), np.float32)
        assert isinstance(model, AdcModel)  # This engine supports no other converter.
        draws = normals(seeds, converters * model.freedom).reshape(chips, model.freedom, converters)
        weights, offsets = model.mix(draws.mT)
        return weights, adc_offsets(self.circuits, offsets)

    def sense(self, selected: SelectedReads) -> ReadLevels:
        """Work out some reads through the full models of their columns, TIAs and trims."""
        circuits = self.circuits
        model = circuits.column
        sums, transfers, active = self._sum_cells(selected)

        sensitivity = model.sensitivity(sums.on_count)
        signal = sums.current
        if self.cell_errors:
            block, bit_slice, _ = self._locate(selected)
            places = np.column_stack([selected.chip, block, bit_slice, selected.output_column])
            cell_errors, selector_errors = self.cell_errors.of_columns(places)
            # A selector's error is a current already, so only the cell's own is scaled by its transfer.
            errors = cell_errors * transfers.T + selector_errors
            signal += sensitivity * selected.error_scale * np.einsum("nr,rn->n", errors, active)
        residuals = normals(derive(selected.seeds, selected.read, selected.output_column), 1)[:, 0]
        signal += np.sqrt(sums.on_count * model.residual_variance) * residuals

        tias = self._tias(selected)
        connected_conductance = sums.group_conductance if model.gated else sums.column_conductance
        rest_load, thermal_power = circuits.tia_source(connected_conductance)
        load = model.loaded(rest_load, sums.on_count)
        output, slope = circuits.tia.output_and_slope(signal, load, tias)

        trim = self._calibrate(sums, rest_load, tias)
        level = trim.gain * (output - trim.offset) - trim.leak * sums.active_rows
        gain = trim.gain * slope * sensitivity
        variances = VarianceParts(
            circuits=circuits.tia.noise_variance(load, thermal_power) * trim.gain**2,
            on_cells=gain**2 * sums.on_squares,
            off_cells=gain**2 * sums.off_squares,
            tia=(trim.gain * output) ** 2,
        )
        count = sums.on_count.astype(np.int64)
        return ReadLevels(count, sums.active_rows.astype(np.int64) - count, level, variances, gain, transfers)

    def _locate(self, selected: SelectedReads) -> tuple[Ints, Ints, Ints]:
        """Return each read's block, its bit slice, and its column in that block."""
        block = self.bank.reads.block[selected.read]
        bit_slice = self.bank.reads.bit_slice[selected.read]
        return block, bit_slice, selected.output_column * self.bank.layout.bit_slices + bit_slice

    def _sum_cells(self, selected: SelectedReads) -> tuple[ColumnSums, Floats, Bools]:
        """Return the sums down each read's column, and its transfers and active rows, shape (rows, reads)."""
        layout = self.bank.layout
        block, bit_slice, column = self._locate(selected)
        group = self.bank.reads.group[selected.read]
        on = unpack_rows(
            self.cells.on[selected.chip, block, bit_slice, :, selected.output_column], layout.rows
        )
        targets = np.maximum(on, self.circuits.cell.leak)
        active = unpack_rows(selected.active & self.cells.masks[block, group], layout.rows)

        rows_per_group = layout.groups[0].stop
        group_of_row = np.arange(layout.rows) // rows_per_group
        rows_by_group = group_of_row[:, None] == np.arange(len(layout.groups))
        in_group = rows_by_group.take(group, axis=1)

        transfers = self._transfers(targets, in_group, np.column_stack([selected.chip, block]), column)
        return column_sums(targets, active, in_group, transfers), transfers, active

    def _transfers(self, targets: Floats, in_group: Bools, sites: Ints, columns: Ints) -> Floats:
        """Return the share of each cell's current that IR drop leaves, shape (rows, reads)."""
        model = self.circuits.column
        if not isinstance(model, ColumnModel):
            return np.ones_like(targets)
        layout = self.bank.layout
        leak = self.circuits.cell.leak
        weights = _word_line_weights(layout.columns, model.range.driver_share)
        word_line = packed_word_line_loads(self.cells.on, sites, columns, weights, leak, layout.rows)
        connected = targets * in_group if model.gated else targets
        bit_line = bit_line_loads(connected[None])[0]
        return model.transfers_at(targets, bit_line, word_line)

    def _tias(self, selected: SelectedReads) -> AmplifierInstances:
        """Return the fixed errors of each read's TIA."""
        block, _, column = self._locate(selected)
        seeds = derive(self._seeds[selected.chip], _TIAS, block, column)
        draws = normals(seeds, len(AmplifierInstances._fields))
        return self.circuits.tia.mix(draws.T.astype(float))

    def _calibrate(self, sums: ColumnSums, rest_load: Floats, tias: AmplifierInstances) -> Trim:
        """Return the correction of each read's column, as ``ChipColumns.calibrate`` sets it."""
        circuits = self.circuits
        intended = sums.group_conductance
        delivered_share = np.divide(
            sums.group_current, intended, out=np.ones_like(intended), where=intended > 0
        )
        typical = np.full((), self.bank.layout.typical_count)
        driven_load = circuits.column.loaded(rest_load, typical)
        tia_trim = amplifier_trim(circuits.tia, typical, (rest_load, driven_load), tias)
        trim = column_trim(circuits.calibration, tia_trim, delivered_share, circuits.cell.leak)
        if circuits.calibration != "trim":
            return trim
        return trim.quantized(self._trim_range, circuits.trim_bits)

    @cached_property
    def _trim_range(self) -> Trim:
        return column_trim_range(self.circuits, self.bank.layout)
