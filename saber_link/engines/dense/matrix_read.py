"""Reads a chip with matrix products, and one noise draw a read.

It departs from the cell-by-cell reader in two ways, both far below sampling error. A read's noise passes
through the TIA by the slope at its level. And where the cells' distribution is not normal, each conducting
cell draws on its own but carries the read's rms current.

Analog values are in ON-cell currents, and variances in their squares.
"""

from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Bools, Floats, Ints
from saber_link.chip.chip import Chip, ChipColumns, ChipSacs
from saber_link.chip.circuits import ReadNoise
from saber_link.engines.dense.pinned_draws import NONE_PINNED, PinnedDraws, Source
from saber_link.mapping.plan import Bank

Grid = NDArray[Any]
"""A grid has a value for every possible read. It broadcasts to (blocks, groups, cycles, columns)."""


def _as_grid(bank: Bank, per_column: Floats) -> Grid:
    """Return values of shape (copies, blocks, groups, columns) as a grid, where each cycle has its copy's."""
    copy_of_cycle = bank.reads.copy_of_cycle if len(per_column) > 1 else slice(None)
    return np.moveaxis(per_column[copy_of_cycle], 0, 2)


def _planned_reads(bank: Bank, grid: Grid) -> NDArray[Any]:
    """Return a grid's values for the reads that the plan makes, shape (reads, output columns)."""
    reads = bank.reads
    output_columns = bank.product.output_columns
    bit_slices = bank.layout.bit_slices
    blocks, groups, cycles, _ = grid.shape
    used_columns = grid[..., : output_columns * bit_slices]
    by_bit_slice = used_columns.reshape(blocks, groups, cycles, output_columns, bit_slices)
    # The remainders let an axis of length 1 broadcast.
    return by_bit_slice[reads.block, reads.group % groups, reads.cycle % cycles, :, reads.bit_slice]


def _weighted_sums(sacs: ChipSacs, values: Floats) -> Floats:
    """Return the signals at a round's amplifiers, shape (sums, output columns), from the stage before."""
    return np.add.reduceat(sacs.weights * values[sacs.plan.source], sacs.plan.starts)


class _TiaOutputs:
    """The TIA outputs of some columns under one input, split into what stays and what each read draws."""

    def __init__(
        self,
        chip: Chip,
        columns: ChipColumns,
        bits: Bools,
        rng: np.random.Generator,
        pinned: PinnedDraws,
    ) -> None:
        """Work out all that stays. A reference column keeps its whole grid, and others the planned reads."""
        circuits = chip.circuits
        bank = chip.bank
        is_reference = columns is chip.reference
        select = np.asarray if is_reference else partial(_planned_reads, bank)
        self._place: Literal["columns", "reference"] = "reference" if is_reference else "columns"
        self._groups = bank.layout.groups
        self._bits = bits.astype(np.float32)
        self._cell = circuits.cell
        self._columns = columns
        self._select = select

        count = self._sum_active(columns.on)
        signal = self._sum_active(columns.currents)
        sensitivity = circuits.column.sensitivity(count)
        for copy, errors in enumerate(columns.fixed_errors):
            cycles = np.flatnonzero(bank.reads.copy_of_cycle == copy)
            copy_sensitivity = np.broadcast_to(sensitivity, count.shape)[:, :, cycles]
            signal[:, :, cycles] += copy_sensitivity * self._sum_active(errors, cycles)
        if circuits.column.residual_variance:
            residual_variance = count * circuits.column.residual_variance
            signal = pinned.normals(Source("residual", self._place), signal, residual_variance, rng)

        load = circuits.column.loaded(_as_grid(bank, columns.load), count)
        tias = columns.tias.map(partial(_as_grid, bank))
        circuit_variance = circuits.tia.noise_variance(load, _as_grid(bank, columns.thermal_power))
        level, slope = circuits.tia.output_and_slope(signal, load, tias)
        self._level = select(level)
        self._circuit_variance = select(np.broadcast_to(circuit_variance, level.shape))
        self._power_gain = (slope * sensitivity) ** 2
        # These are kept for ON (True) and OFF (False) cells, and worked out only if their noise needs them.
        self._unit_variances: dict[bool, Floats] = {}
        self._active_counts: dict[bool, Ints] = {}

    def _sum_active(self, per_cell: Floats | Bools, cycles: Ints | slice = slice(None)) -> Grid:
        """Sum values of shape (blocks, rows, columns) over the active rows of each read in these cycles."""
        bits = self._bits[:, cycles]
        values = per_cell.astype(np.float32, copy=False)
        blocks, _, columns = values.shape
        sums = np.empty((blocks, len(self._groups), bits.shape[1], columns), dtype=np.float32)
        for group, rows in enumerate(self._groups):
            np.matmul(bits[:, :, rows], values[:, rows], out=sums[:, group])
        return sums

    def _unit_variance(self, on: bool) -> Floats:
        """Return the output variance that a read sigma of 1 on the ON or the OFF cells would give."""
        if on not in self._unit_variances:
            squared_currents = self._columns.currents**2
            squared_currents *= self._columns.on == on  # This masks much faster than an assignment would.
            self._unit_variances[on] = self._select(self._power_gain * self._sum_active(squared_currents))
        return self._unit_variances[on]

    def active_count(self, on: bool) -> Ints:
        """Return the number of ON or OFF cells in the active rows of each read."""
        if on not in self._active_counts:
            counts = self._sum_active(self._columns.on == on)
            self._active_counts[on] = self._select(counts).astype(np.int64)
        return self._active_counts[on]

    def moments(self, noise: ReadNoise) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each output, from read to read."""
        sigmas = {True: noise.cells.on, False: noise.cells.off}
        cell_variance = sum(sigma**2 * self._unit_variance(on) for on, sigma in sigmas.items() if sigma)
        variance = self._circuit_variance + cell_variance
        return self._level, variance + noise.tia**2 * (self._level**2 + variance)

    def draw(self, noise: ReadNoise, rng: np.random.Generator, pinned: PinnedDraws) -> Floats:
        """Return each output with fresh noise. All of its normal parts are drawn as one."""
        output = self._level
        variance = self._circuit_variance
        for on, read_error in zip((True, False), self._cell.reading(noise.cells), strict=True):
            if not read_error.is_normal:
                cell_count = self.active_count(on)
                rms_current = np.sqrt(self._unit_variance(on) / np.maximum(cell_count, 1))
                source = Source("ON cells" if on else "OFF cells", self._place)
                output = output + rms_current * pinned.overwrite(
                    source, read_error.draw_sums(rng, cell_count)
                )
            elif read_error.sigma:
                variance = variance + read_error.sigma**2 * self._unit_variance(on)
        if noise.tia:
            variance = variance + noise.tia**2 * (output**2 + variance)
        if not variance.any():
            return output
        return pinned.normals(Source("column noise", self._place), output, variance, rng)


class MatrixReader:
    """One chip with one input applied. Each call reads the product with fresh noise.

    A call takes the steps ``analog``, ``levels``, ``convert`` and ``product``.

    Attributes:
        code_signs: The sign that logic gives each code. It broadcasts to (conversions, output columns).
    """

    def __init__(
        self, chip: Chip, bits: Bools, rng: np.random.Generator, pinned: PinnedDraws = NONE_PINNED
    ) -> None:
        """Apply an input, and work out all that does not change from one attempt to the next.

        Args:
            chip: The bank that is read.
            bits: Which rows are driven, shape (blocks, cycles, rows).
            rng: Draws the column model's residual, which is fixed per chip and input.
            pinned: Any of those draws that are chosen.
        """
        self._chip = chip
        bank = chip.bank
        reads = bank.reads
        plan = bank.conversions
        self._columns = _TiaOutputs(chip, chip.columns, bits, rng, pinned)
        self._reference = None
        if chip.reference:
            self._reference = _TiaOutputs(chip, chip.reference, bits, rng, pinned)

        group_starts = [rows.start for rows in bank.layout.groups]
        active_by_group = np.add.reduceat(bits, group_starts, axis=2, dtype=np.int64)
        active_rows = active_by_group[reads.block, reads.cycle, reads.group]

        # Calibration turns a TIA's output into gain * output - shift.
        self._gain = _planned_reads(bank, _as_grid(bank, chip.trim.gain))
        self._shift = self._gain * _planned_reads(bank, _as_grid(bank, chip.trim.offset))
        self._shift += chip.trim.leak * active_rows[:, None].astype(np.float32)
        # A converter rounds down, so half a code is added to make it round to the nearest.
        self._zero_level = (chip.adc_offsets + (plan.zero_code + 0.5))[plan.route]

        # A flipped column's count is the number of active rows less its reading. The minus sign is applied
        # in analog ahead of a SAC, and otherwise to the converter's code.
        flipped = _planned_reads(bank, chip.program.flipped[:, :, None])
        self._flip_signs = 1 - 2 * flipped.astype(np.int8)
        self.code_signs = np.ones(bank.product.output_columns, np.int8) if chip.sacs else self._flip_signs
        # One code of a conversion adds this much to each output column, with its sign.
        weight_per_code = plan.weight * plan.step
        self._code_weights = weight_per_code[:, None] * self.code_signs

        # Logic adds the flipped columns' active rows, and takes off the encoding's and converters' zeros.
        input_total = (active_by_group.sum(axis=(0, 2)) << np.arange(bits.shape[1])).sum()
        self._digital_part = np.einsum("r,rc->c", reads.weight * active_rows, flipped)
        self._digital_part -= bank.layout.encoding.offset * input_total
        self._digital_part -= plan.zero_code * self._code_weights.sum(axis=0)

    def __call__(self, noise: ReadNoise, rng: np.random.Generator) -> Ints:
        """Return the bank's product as the chip computes it, shape (output columns,)."""
        plan = self._chip.bank.conversions
        passes = [self.convert(self.levels(self.analog(noise, rng)), rng) for _ in range(plan.votes.max())]
        return self.product(plan.vote(passes))

    def product(self, codes: Ints) -> Ints:
        """Return the product that logic makes of these codes, shape (output columns,)."""
        weighted_codes: Ints = np.einsum("nc,nc->c", self._code_weights, codes)
        return (weighted_codes + self._digital_part) % self._chip.bank.product.modulus

    def exact_values(self) -> Ints:
        """Return what perfect circuits would bring to the converters, shape (conversions, output columns)."""
        counts = self._columns.active_count(on=True)
        if self._chip.sacs:
            return self._chip.bank.stages[-1] @ (counts * self._flip_signs)
        return counts

    def analog(self, noise: ReadNoise, rng: np.random.Generator, pinned: PinnedDraws = NONE_PINNED) -> Floats:
        """Return one draw of what reaches the converters, shape (conversions, output columns)."""
        values = self._columns.draw(noise, rng, pinned)
        if self._reference:
            values = values - self._reference_by_read(self._reference.draw(noise, rng, pinned))
        values = self._calibrated(values)
        for index, sacs in enumerate(self._chip.sacs):
            if sacs.write_sigma:
                distribution = self._chip.circuits.cell.weight_distribution
                write_errors = distribution.draw(rng, sacs.write_sigma, values.shape)
                values = values * (1 + pinned.overwrite(Source("buffer", index), write_errors))
            output = sacs.model.output(_weighted_sums(sacs, values), sacs.load, sacs.instances)
            if sacs.noise_sigma.any():
                normals = pinned.overwrite(Source("SAC noise", index), rng.standard_normal(output.shape))
                output = output + sacs.noise_sigma * normals
            if noise.tia and sacs is not self._chip.sacs[-1]:
                normals = pinned.overwrite(Source("TIA noise", index), rng.standard_normal(output.shape))
                output = output * (1 + noise.tia * normals)
            values = sacs.trim.gain * (output - sacs.trim.offset)
        return values

    def moments(self, noise: ReadNoise) -> tuple[Floats, Floats]:
        """Return the mean and the variance of ``analog``, with the SACs taken as linear for the noise."""
        mean, variance = self._columns.moments(noise)
        if self._reference:
            reference_mean, reference_variance = self._reference.moments(noise)
            mean = mean - self._reference_by_read(reference_mean)
            variance = variance + self._reference_by_read(reference_variance)
        mean = self._calibrated(mean)
        variance = self._gain**2 * variance
        for sacs in self._chip.sacs:
            variance = variance + sacs.write_sigma**2 * (mean**2 + variance)
            output, slope = sacs.model.output_and_slope(_weighted_sums(sacs, mean), sacs.load, sacs.instances)
            variance = np.add.reduceat(sacs.weights**2 * variance[sacs.plan.source], sacs.plan.starts)
            variance = slope**2 * variance + sacs.noise_sigma**2
            if sacs is not self._chip.sacs[-1]:
                variance += noise.tia**2 * (output**2 + variance)
            mean = sacs.trim.gain * (output - sacs.trim.offset)
            variance = sacs.trim.gain**2 * variance
        return mean, variance

    def _reference_by_read(self, by_array: Grid) -> Floats:
        """Give each read the value of its array's reference column, shape (reads, output columns)."""
        bank = self._chip.bank
        return _planned_reads(bank, np.repeat(by_array, bank.layout.columns, axis=3))

    def _calibrated(self, tia_outputs: Floats) -> Floats:
        """Return the reads after their trims, and with the signs of their flips if they go on to SACs."""
        values = self._gain * tia_outputs
        values -= self._shift
        if self._chip.sacs:
            return values * self._flip_signs
        return values

    def levels(self, values: Floats) -> Floats:
        """Return the levels in LSB, with the converters' offsets, for the values that ``analog`` gives."""
        step = self._chip.bank.conversions.step
        if step > 1:
            values = values / step
        return self._zero_level + values

    def convert(self, levels: Floats, rng: np.random.Generator) -> Ints:
        """Return the converters' codes for levels of shape (conversions, output columns)."""
        chip = self._chip
        plan = chip.bank.conversions
        adc = chip.circuits.adc
        if adc is not None:
            return adc.convert(rng, levels, plan.route, chip.adc_weights)
        if plan.clips:
            levels = np.clip(levels, 0, plan.top_code)
        return np.floor(levels).astype(np.int64)
