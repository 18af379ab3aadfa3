"""All of a chip's reads as matrix products, and one noise draw a read.

It departs from the reference in two ways, both far below sampling error. A read's noise passes through
the TIA by the slope at its level. And where the cells' law is not normal, each conducting cell draws on
its own but carries the read's rms current.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.chip.chip import Chip, ChipColumns, ChipSacs
from saber_link.chip.circuits import ReadNoise

Grid = NDArray[Any]
"""Broadcasts to (blocks, groups, cycles, columns)."""


@compiled(fastmath=True)
def _add_gaussian(means: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
    values = np.empty_like(means)
    for n in range(means.size):
        values[n] = means[n] + np.sqrt(variances[n]) * rng.standard_normal()
    return values


def _gaussian(means: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
    return _add_gaussian(means.ravel(), variances.ravel(), rng).reshape(means.shape)


def _grid(chip: Chip, per_column: Floats) -> Grid:
    """From shape (copies, blocks, groups, columns)."""
    copies = chip.bank.reads.copy_of_cycle if len(per_column) > 1 else slice(None)
    return np.moveaxis(per_column[copies], 0, 2)


class _Sensed:
    """The TIA outputs of some columns under one input, split into what stays and what each read draws."""

    def __init__(
        self,
        chip: Chip,
        columns: ChipColumns,
        bits: Bools,
        pick: Callable[[Grid], Grid],
        rng: np.random.Generator,
    ) -> None:
        circuits = chip.circuits
        self._groups, self._bits = chip.bank.layout.groups, bits.astype(np.float32)
        self._cell, self._columns, self._pick = circuits.cell, columns, pick
        count, signal = self._sum(columns.on), self._sum(columns.currents)
        sensitivity = circuits.column.sensitivity(count)
        for copy, errors in enumerate(columns.fixed_errors):
            cycles = np.flatnonzero(chip.bank.reads.copy_of_cycle == copy)
            factor = np.broadcast_to(sensitivity, count.shape)[:, :, cycles]
            signal[:, :, cycles] += factor * self._sum(errors, cycles)
        if circuits.column.residual_variance:
            signal = _gaussian(signal, count * circuits.column.residual_variance, rng)
        load = circuits.column.loaded(_grid(chip, columns.load), count)
        tias = columns.tias.map(lambda each: _grid(chip, each))
        variance = circuits.tia.noise_variance(load, _grid(chip, columns.thermal_power))
        level, slope = circuits.tia.output_and_slope(signal, load, tias)
        self._level = pick(level)
        self._variance = pick(np.broadcast_to(variance, level.shape))
        self._power_gain = (slope * sensitivity) ** 2
        self._powers: dict[bool, Floats] = {}
        self._numbers: dict[bool, Ints] = {}

    def _sum(self, cells: Floats | Bools, cycles: Ints | slice = slice(None)) -> Grid:
        """Over the active rows of each read."""
        bits, values = self._bits[:, cycles], cells.astype(np.float32, copy=False)
        sums = np.empty((len(cells), len(self._groups), bits.shape[1], cells.shape[2]), dtype=np.float32)
        for index, rows in enumerate(self._groups):
            np.matmul(bits[:, :, rows], values[:, rows], out=sums[:, index])
        return sums

    def _power(self, on: bool) -> Floats:
        """The output variance that a sigma of 1 on the ON or the OFF cells would give."""
        if on not in self._powers:
            squares = self._columns.currents**2
            squares *= self._columns.on == on
            self._powers[on] = self._pick(self._power_gain * self._sum(squares))
        return self._powers[on]

    def _number(self, on: bool) -> Ints:
        if on not in self._numbers:
            self._numbers[on] = self._pick(self._sum(self._columns.on == on)).astype(np.int64)
        return self._numbers[on]

    def moments(self, noise: ReadNoise) -> tuple[Floats, Floats]:
        sigmas = (True, noise.cells.on), (False, noise.cells.off)
        variance = self._variance + sum(sigma**2 * self._power(on) for on, sigma in sigmas if sigma)
        return self._level, variance + noise.tia**2 * (self._level**2 + variance)

    def draw(self, noise: ReadNoise, rng: np.random.Generator) -> Floats:
        output, variance = self._level, self._variance
        for on, error in zip((True, False), self._cell.reading(noise.cells), strict=True):
            if not error.is_normal:
                rms = np.sqrt(self._power(on) / np.maximum(self._number(on), 1))
                output = output + rms * error.draw_sums(rng, self._number(on))
            elif error.sigma:
                variance = variance + error.sigma**2 * self._power(on)
        if noise.tia:
            variance = variance + noise.tia**2 * (output**2 + variance)
        return _gaussian(output, variance, rng) if variance.any() else output


class MatrixReader:
    """One chip with one input applied. Calling it reads the product, shape (lanes,), with fresh noise."""

    def __init__(self, chip: Chip, bits: Bools, rng: np.random.Generator) -> None:
        self._chip = chip
        reads, layout, trim = chip.bank.reads, chip.bank.layout, chip.trim
        output_columns = chip.bank.product.output_columns

        def pick(grid: Grid) -> Grid:
            """The plan's reads out of a grid, shape (reads, lanes)."""
            bit_slices = grid[..., : output_columns * layout.bit_slices].reshape(
                *grid.shape[:3], output_columns, layout.bit_slices
            )
            group, cycle = (
                reads.group % grid.shape[1],
                reads.cycle % grid.shape[2],
            )  # An axis of 1 broadcasts.
            return bit_slices[reads.block, group, cycle, :, reads.bit_slice]

        self._pick = pick
        self._columns = _Sensed(chip, chip.columns, bits, pick, rng)
        self._reference = _Sensed(chip, chip.reference, bits, np.asarray, rng) if chip.reference else None
        counts = np.add.reduceat(bits, [rows.start for rows in layout.groups], axis=2, dtype=np.int64)
        active = counts[reads.block, reads.cycle, reads.group]
        flipped = pick(chip.program.flipped[:, :, None])
        self._sign = 1 - 2 * flipped.astype(np.int8)
        # A flipped column's count is the active rows less its reading.
        self._digital = np.einsum("r,rl->l", reads.weight * active, flipped)
        self._digital -= layout.encoding.offset * (counts.sum(axis=(0, 2)) << np.arange(bits.shape[1])).sum()
        self._gain = pick(_grid(chip, trim.gain))
        self._shift = self._gain * pick(_grid(chip, trim.offset))
        self._shift += trim.leak * active[:, None].astype(np.float32)
        plan = chip.bank.conversions
        self._factors = (plan.weight * plan.step)[:, None] * (
            np.ones(output_columns, np.int8) if chip.sacs else self._sign
        )
        self._zero_level = (chip.adc_offsets + (plan.zero_code + 0.5))[plan.route]
        self._digital -= plan.zero_code * self._factors.sum(axis=0)

    def __call__(self, noise: ReadNoise, rng: np.random.Generator) -> Ints:
        votes = self._chip.bank.conversions.votes
        codes, *more = (self._convert(self.analog(noise, rng), rng) for _ in range(votes.max()))
        if more:
            codes[votes > 1] = np.sort(np.array([codes, *more])[:, votes > 1], axis=0)[len(more) // 2]
        total: Ints = np.einsum("nl,nl->l", self._factors, codes)
        return (total + self._digital) % self._chip.bank.product.modulus

    def analog(self, noise: ReadNoise, rng: np.random.Generator) -> Floats:
        """What reaches the converters, shape (conversions, lanes)."""
        values = self._columns.draw(noise, rng)
        if self._reference:
            values = values - self._spread(self._reference.draw(noise, rng))
        values = self._trimmed(values)
        for sacs in self._chip.sacs:
            if sacs.write_sigma:
                values = values * (
                    1 + self._chip.circuits.cell.weight_law.draw(rng, sacs.write_sigma, values.shape)
                )
            output = sacs.model.output(self._signal(sacs, values), sacs.load, sacs.made)
            if sacs.noise_sigma.any():
                output = output + sacs.noise_sigma * rng.standard_normal(output.shape)
            if noise.tia and sacs is not self._chip.sacs[-1]:
                output = output * rng.normal(1, noise.tia, output.shape)
            values = sacs.trim.gain * (output - sacs.trim.offset)
        return values

    def moments(self, noise: ReadNoise) -> tuple[Floats, Floats]:
        """Its mean and variance, with the SACs taken as linear for the noise."""
        mean, variance = self._columns.moments(noise)
        if self._reference:
            baseline, more = map(self._spread, self._reference.moments(noise))
            mean, variance = mean - baseline, variance + more
        mean, variance = self._trimmed(mean), self._gain**2 * variance
        for sacs in self._chip.sacs:
            variance = variance + sacs.write_sigma**2 * (mean**2 + variance)
            output, slope = sacs.model.output_and_slope(self._signal(sacs, mean), sacs.load, sacs.made)
            variance = np.add.reduceat(sacs.weights**2 * variance[sacs.plan.source], sacs.plan.starts)
            variance = slope**2 * variance + sacs.noise_sigma**2
            if sacs is not self._chip.sacs[-1]:
                variance += noise.tia**2 * (output**2 + variance)
            mean, variance = sacs.trim.gain * (output - sacs.trim.offset), sacs.trim.gain**2 * variance
        return mean, variance

    def _spread(self, by_array: Floats) -> Floats:
        return self._pick(np.repeat(by_array, self._chip.bank.layout.columns, axis=3))

    def _trimmed(self, outputs: Floats) -> Floats:
        values = self._gain * outputs
        values -= self._shift
        return values * self._sign if self._chip.sacs else values

    @staticmethod
    def _signal(sacs: ChipSacs, values: Floats) -> Floats:
        return np.add.reduceat(sacs.weights * values[sacs.plan.source], sacs.plan.starts)

    def _convert(self, values: Floats, rng: np.random.Generator) -> Ints:
        chip, plan, adc = self._chip, self._chip.bank.conversions, self._chip.circuits.adc
        levels = self._zero_level + (values / plan.step if plan.step > 1 else values)
        if adc is None:
            return np.floor(np.clip(levels, 0, 2**plan.bits - 1) if plan.clips else levels).astype(np.int64)
        return adc.convert(rng, levels, plan.route, chip.adc_weights)
