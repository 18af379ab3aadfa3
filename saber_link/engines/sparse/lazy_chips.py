"""Many chips of a bank without SACs, whose columns are worked out only when one of their reads is asked for.

They are equal in distribution to ``Chip``, and a read passes through the same models as in ``ArrayEngine``.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from error_models.column import ColumnModel
from error_models.wire_loads import bit_line_loads, word_line_loads
from saber_link.chip.calibration import Trim, adc_offsets, amplifier_trim, column_reach, column_trim
from saber_link.chip.chip import Rng, draw_cell_errors
from saber_link.chip.circuits import Circuits
from saber_link.engines.bitpack import loads_along_rows, pack_cells, rows_of
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import program
from saber_link.numerics.random_streams import Seeds, derive, generator, normals

_CELLS, _TIAS, _ADCS = range(3)


class SelectedReads(NamedTuple):
    """Some reads, each of one lane."""

    chip: Ints
    read: Ints
    output_column: Ints
    active: Ints
    """Packed rows, shape (reads, words)."""
    seeds: Seeds
    """Of the input, which fixes the model's residual."""
    scale: Floats
    """On the chip's cell errors."""


@dataclass(frozen=True)
class ReadLevels:
    """What reaches the converter."""

    count: Ints
    level: Floats
    """Without noise."""
    variances: Floats
    """The circuits' own, then for a sigma of 1 on ON cells, OFF cells and the TIA. Shape (4, reads)."""
    gain: Floats
    """From the column's current to the level."""
    transfers: Floats
    """Of each cell, shape (rows, reads)."""


@lru_cache(maxsize=8)
def _word_line_weights(columns: int, driver_share: float) -> Floats:
    return word_line_loads(np.eye(columns, dtype=np.float32), columns, columns, driver_share)


def _on_a_grid(errors: Floats, step: float) -> Floats:
    """Sums of these are exact in single precision, so they do not depend on how BLAS orders them."""
    return np.rint(errors * np.float32(1 / step)) * np.float32(step)


@compiled(fastmath=True)
def _sums(targets: Floats, active: Bools, grouped: Bools, transfers: Floats) -> Floats:
    """From shape (rows, reads), of each read: its count, its current, and its ON and OFF cells' squared
    currents. Then the conductance of its column and of its group, that group's current, and its active rows.
    """
    sums = np.zeros((8, targets.shape[1]))
    for row in range(len(targets)):
        for n in range(targets.shape[1]):
            current = targets[row, n] * transfers[row, n] if active[row, n] else 0.0
            lit = 1.0 if (targets[row, n] == 1) & active[row, n] else 0.0
            sums[0, n] += lit
            sums[1, n] += current
            sums[2, n] += current * current * lit
            sums[3, n] += current * current * (1 - lit)
        for n in range(targets.shape[1]):
            near = targets[row, n] if grouped[row, n] else 0.0
            sums[4, n] += targets[row, n]
            sums[5, n] += near
            sums[6, n] += near * transfers[row, n]
            sums[7, n] += active[row, n]
    return sums


class LazyChips:
    def __init__(
        self, bank: Bank, circuits: Circuits, keys: Ints, seeds: Seeds, writes: Seeds | None = None
    ) -> None:
        self.bank, self.circuits, self._seeds = bank, circuits, seeds
        self.cells = pack_cells(bank, keys)
        self.adc_weights, self.adc_offsets = self._converters(derive(seeds, _ADCS))
        self.errors: list[Floats] = []
        """Per chip, each cell's with its selector's, shape (blocks, rows, planes, lanes)."""
        self._by_selectors: list[Floats] = []
        for chip, seed in enumerate(derive(seeds, _CELLS)) if circuits.has_cell_errors else ():
            self._draw_cells(keys[chip], generator(seed), None if writes is None else generator(writes[chip]))

    @cached_property
    def _reach(self) -> Trim:
        return column_reach(self.circuits, self.bank.layout)

    def _draw_cells(self, key: Ints, rng: Rng, writing: Rng | None) -> None:
        layout, output_columns = self.bank.layout, self.bank.product.output_columns
        on = program(self.bank, key).on[..., : output_columns * layout.bit_slices]
        on = np.ascontiguousarray(on.reshape(layout.blocks, layout.rows, output_columns, -1).swapaxes(2, 3))
        own, by_selectors = draw_cell_errors(self.circuits, on, rng, writing)
        own += by_selectors
        largest = max(float(own.max()), -float(own.min()), 1e-20)
        self.errors.append(_on_a_grid(own, 2.0 ** (np.ceil(np.log2(largest * layout.rows)) - 24)))
        self._by_selectors.append(np.broadcast_to(by_selectors, on.shape))

    def _converters(self, seeds: Seeds) -> tuple[Floats, Floats]:
        """Bit weights (chips, converters, bits) and offsets (chips, converters). An ideal one has no bits."""
        count, adc = int(self.bank.conversions.adc.max()) + 1, self.circuits.adc
        if adc is None:
            return np.zeros((len(seeds), count, 0), np.float32), np.zeros((len(seeds), count), np.float32)
        weights, offsets = adc.mix(normals(seeds, count * adc.freedom).reshape(len(seeds), -1, count).mT)
        return weights, adc_offsets(self.circuits, offsets)

    def _transfers(self, targets: Floats, connected: Bools, sites: Ints, columns: Ints) -> Floats:
        model, layout, leak = self.circuits.column, self.bank.layout, self.circuits.cell.leak
        if not isinstance(model, ColumnModel):
            return np.ones_like(targets)
        weights = _word_line_weights(layout.columns, model.range.driver_share)
        word = loads_along_rows(self.cells.on, sites, columns, weights, leak, layout.rows)
        bit = bit_line_loads((targets * connected if model.gated else targets)[None])[0]
        return model.transfers_at(targets, bit, word)

    def _cell_errors(self, chosen: SelectedReads, block: Ints, bit_slice: Ints, transfers: Floats) -> Floats:
        errors = np.zeros_like(transfers)
        for chip, (both, by_selectors) in enumerate(zip(self.errors, self._by_selectors, strict=True)):
            own = np.flatnonzero(chosen.chip == chip)
            cells = block[own], slice(None), bit_slice[own], chosen.output_column[own]
            errors[own] = (both[cells] - by_selectors[cells]) * transfers[own] + by_selectors[cells]
        return errors

    def sense(self, chosen: SelectedReads) -> ReadLevels:
        circuits, layout, reads = self.circuits, self.bank.layout, self.bank.reads
        model, tia, leak = circuits.column, circuits.tia, circuits.cell.leak
        block, group, bit_slice = (axis[chosen.read] for axis in (reads.block, reads.group, reads.bit_slice))
        column, rows = chosen.output_column * layout.bit_slices + bit_slice, self.cells.masks[block, group]
        on = rows_of(self.cells.on[chosen.chip, block, bit_slice, :, chosen.output_column], layout.rows)
        grouped = (
            np.arange(layout.rows)[:, None] // layout.groups[0].stop == np.arange(len(layout.groups))
        ).take(group, axis=1)
        active, targets = rows_of(chosen.active & rows, layout.rows), np.maximum(on, leak)
        transfers = self._transfers(targets, grouped, np.column_stack([chosen.chip, block]), column)
        count, signal, of_on, of_off, total, wanted, delivered, driven = _sums(
            targets, active, grouped, transfers
        )
        sensitivity = model.sensitivity(count)
        if self.errors:
            errors = self._cell_errors(chosen, block, bit_slice, transfers.T)
            signal += sensitivity * chosen.scale * np.einsum("nr,rn->n", errors, active)
        residual = normals(derive(chosen.seeds, chosen.read, chosen.output_column), 1)[:, 0]
        signal += np.sqrt(count * model.residual_variance) * residual

        made = tia.mix(normals(derive(self._seeds[chosen.chip], _TIAS, block, column), 3).T.astype(float))
        rest, power = model.source(wanted if model.gated else total)
        load, typical = model.loaded(rest, 1.0 * count), np.full((), layout.typical_count)
        output, slope = tia.output_and_slope(signal, load, made)
        share = np.divide(delivered, wanted, out=np.ones_like(wanted), where=wanted > 0)
        amplifier = amplifier_trim(tia, typical, (rest, model.loaded(rest, typical)), made)
        trim = column_trim(circuits.calibration, amplifier, share, leak)
        if circuits.calibration == "trim":
            trim = trim.settable(self._reach, circuits.trim_bits)

        gain, own = trim.gain * slope * sensitivity, tia.noise_variance(load, power * circuits.thermal_noise)
        variances = own * trim.gain**2, gain**2 * of_on, gain**2 * of_off, (trim.gain * output) ** 2
        level = trim.gain * (output - trim.offset) - trim.leak * driven
        return ReadLevels(count.astype(np.int64), level, np.array(variances), gain, transfers)
