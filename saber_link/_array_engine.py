"""The engine that campaigns use: all of a chip's reads as matrix products, and one noise draw a read.

It departs from the reference in two ways, both far below sampling error. A read's noise passes through
the TIA by the slope at its level. And where the cells' law is not normal, each conducting cell draws on
its own but carries the read's rms current.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models._arrays import Bools, Floats, Ints
from saber_link._chip import Chip, Columns, Sacs

Grid = NDArray[Any]
"""Broadcasts to (blocks, groups, cycles, columns)."""


def _by_cycle(chip: Chip, per_copy: Floats) -> Grid:
    """From shape (copies, blocks, columns)."""
    copies = chip.bank.reads.copy_of_cycle if len(per_copy) > 1 else slice(None)
    return per_copy[copies].swapaxes(0, 1)[:, None]


class _Sensed:
    """The TIA outputs of some columns under one input, split into what stays and what is drawn per read."""

    def __init__(
        self,
        chip: Chip,
        columns: Columns,
        bits: Bools,
        pick: Callable[[Grid], Grid],
        rng: np.random.Generator,
    ) -> None:
        circuits, cell = chip.circuits, chip.circuits.cell
        self._groups, self._bits = chip.bank.layout.groups, bits.astype(np.float32)
        self._law, self._rng = cell.law, rng
        on = columns.on.astype(np.float32)
        count, signal = self._sum(on), self._sum(columns.currents)
        sensitivity = circuits.column.sensitivity(count)
        for copy, errors in enumerate(columns.programming_errors):
            cycles = np.flatnonzero(chip.bank.reads.copy_of_cycle == copy)
            signal[:, :, cycles] += np.broadcast_to(sensitivity, count.shape)[:, :, cycles] * self._sum(
                errors, cycles
            )
        if circuits.column.pattern_variance:
            signal += np.sqrt(count * circuits.column.pattern_variance) * rng.standard_normal(
                count.shape, np.float32
            )

        load, offset = columns.load[:, None, None], _by_cycle(chip, columns.offsets)
        level, slope = circuits.tia.output_and_slope(signal, load, offset)
        variance = np.broadcast_to(columns.noise_variance[:, None, None], level.shape)
        self._cell_noise: list[tuple[float, Ints, Floats]] = []
        if cell.read:
            squares, gain = columns.currents**2, (slope * sensitivity) ** 2
            if cell.law.gaussian:
                squares *= cell.read.off**2 + (cell.read.on**2 - cell.read.off**2) * on
                variance = variance + gain * self._sum(squares)
            else:
                for sigma, cells in ((cell.read.on, on), (cell.read.off if cell.leak else 0.0, 1 - on)):
                    if sigma:
                        number = self._sum(cells)
                        rms = np.sqrt(gain * self._sum(squares * cells) / np.maximum(number, 1))
                        self._cell_noise.append((sigma, pick(number).astype(np.int64), pick(rms)))
        if circuits.tia_noise_sigma:
            variance = variance + circuits.tia_noise_sigma**2 * (level**2 + variance)
        self._level, self._sigma = pick(level), np.sqrt(pick(variance))
        self._noisy = self._sigma.any()

    def _sum(self, cells: Floats, cycles: Ints | slice = slice(None)) -> Grid:
        """Over the active rows of each read."""
        bits = self._bits[:, cycles]
        sums = np.empty((len(cells), len(self._groups), bits.shape[1], cells.shape[2]), dtype=np.float32)
        for index, rows in enumerate(self._groups):
            np.matmul(bits[:, :, rows], cells[:, rows], out=sums[:, index])
        return sums

    def draw(self) -> Floats:
        output = self._level
        if self._noisy:
            output = output + self._sigma * self._rng.standard_normal(output.shape, np.float32)
        for sigma, number, rms in self._cell_noise:
            output = output + rms * self._law.draw_sums(self._rng, sigma, number)
        return output


class ArrayEngine:
    """One chip with one input applied. Calling it reads the product, shape (lanes,), with fresh noise."""

    def __init__(self, chip: Chip, bits: Bools, rng: np.random.Generator) -> None:
        self._chip, self._rng = chip, rng
        reads, layout, trim = chip.bank.reads, chip.bank.layout, chip.trim
        self._columns = _Sensed(chip, chip.columns, bits, self._pick, rng)
        self._reference = (
            _Sensed(chip, chip.reference, bits, lambda grid: grid, rng) if chip.reference else None
        )
        counts = np.add.reduceat(bits, [rows.start for rows in layout.groups], axis=2, dtype=np.int64)
        active = counts[reads.block, reads.cycle, reads.group]
        flipped = self._pick(chip.program.flipped[:, :, None])
        self._sign = 1 - 2 * flipped.astype(np.int8)
        self._flip_total = np.einsum(
            "r,rl->l", reads.weight * active, flipped
        )  # True count: active - reading.
        self._gain = self._pick(trim.gain[:, :, None])
        self._shift = self._gain * self._pick(_by_cycle(chip, trim.offset))
        self._shift += trim.leak * active[:, None].astype(np.float32)

    def _pick(self, grid: Grid) -> Grid:
        """The plan's reads out of a grid, shape (reads, lanes)."""
        reads, layout, lanes = self._chip.bank.reads, self._chip.bank.layout, self._chip.bank.product.lanes
        planes = grid[..., : lanes * layout.planes].reshape(*grid.shape[:3], lanes, layout.planes)
        group, cycle = reads.group % grid.shape[1], reads.cycle % grid.shape[2]  # An axis of 1 broadcasts.
        picked: Grid = planes[reads.block, group, cycle, :, reads.plane]
        return picked

    def __call__(self) -> Ints:
        chip, bank = self._chip, self._chip.bank
        values = self._columns.draw()
        if self._reference:
            values = values - self._pick(np.repeat(self._reference.draw(), bank.layout.columns, axis=3))
        values = self._gain * values - self._shift
        if chip.sacs:
            values = values * self._sign
            for sacs in chip.sacs:
                values = self._sums(sacs, values)
        results = self._convert(values)
        if not chip.sacs:
            results *= self._sign
        total: Ints = np.einsum("n,nl->l", bank.conversions.weight * bank.conversions.step, results)
        return (total + self._flip_total) % bank.product.modulus

    def _sums(self, sacs: Sacs, values: Floats) -> Floats:
        signal = np.add.reduceat(sacs.weights * values[sacs.plan.source], sacs.plan.starts)
        output = sacs.model.output(signal, sacs.load, sacs.offset)
        output += sacs.noise_sigma * self._rng.standard_normal(output.shape)
        if sacs is not self._chip.sacs[-1]:
            output *= self._rng.normal(1, self._chip.circuits.tia_noise_sigma, output.shape)
        return sacs.trim.gain * (output - sacs.trim.offset)

    def _convert(self, values: Floats) -> Ints:
        """Codes, counted from the one that means zero."""
        chip, plan, adc = self._chip, self._chip.bank.conversions, self._chip.circuits.adc
        levels = (chip.adc_offsets + (plan.zero_code + 0.5))[plan.line]
        levels += values / plan.step if plan.step > 1 else values
        if adc is None:
            codes = np.floor(np.clip(levels, 0, 2**plan.bits - 1) if plan.clips else levels).astype(np.int64)
        else:
            codes = adc.convert(self._rng, levels, plan.line, chip.adc_weights)
        codes -= plan.zero_code
        return codes
