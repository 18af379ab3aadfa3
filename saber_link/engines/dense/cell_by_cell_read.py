"""The plainest engine: node by node, with every cell drawn on every read. Faster ones are held to it."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from error_models.adc import decide
from saber_link.chip.chip import Chip, ChipColumns, ChipSacs
from saber_link.chip.circuits import ReadNoise

Site = tuple[int, int, int]
"""A copy of the arrays, a block and a group of rows."""


def _at(per_column: Floats, site: Site, columns: Ints) -> Floats:
    return per_column[tuple(np.remainder(site, per_column.shape[:3]))][columns]


class CellByCellReader:
    """One chip with one input applied. Calling it reads the product, shape (lanes,), with fresh noise."""

    def __init__(self, chip: Chip, bits: Bools, rng: np.random.Generator) -> None:
        self._chip, self._bits = chip, bits
        self._pattern_seed = rng.integers(2**63)  # The same input meets the same residual on every call.

    def __call__(self, noise: ReadNoise, rng: np.random.Generator) -> Ints:
        self._noise, self._rng = noise, rng
        bank = self._chip.bank
        total, votes = np.zeros(bank.product.output_columns, dtype=np.int64), bank.conversions.votes
        for _, cycle, _ in np.argwhere(self._bits) if bank.layout.encoding.offset else ():
            total -= bank.layout.encoding.offset << cycle
        flips, results = zip(*(self._results() for _ in range(votes.max())), strict=True)
        for node, weight in enumerate(bank.conversions.weight):
            total += weight * np.sort([own[node] for own in results[: votes[node]]], axis=0)[votes[node] // 2]
        return (total + flips[0]) % bank.product.modulus

    def _results(self) -> tuple[Ints, list[Ints]]:
        """What flips add to the product, and each conversion's signed value."""
        bank = self._chip.bank
        total, values, signs = np.zeros(bank.product.output_columns, dtype=np.int64), [], []
        for weight, (value, flipped, active) in zip(bank.reads.weight, self._reads(), strict=True):
            values.append(value)
            signs.append(np.where(flipped, -1, 1))
            total += weight * flipped * active  # A flipped column's true count is active - reading.
        if self._chip.sacs:
            values = [sign * value for sign, value in zip(signs, values, strict=True)]
            for sacs in self._chip.sacs:
                values = list(self._sums(sacs, values))
        return total, [
            (1 if self._chip.sacs else signs[node]) * self._convert(value, bank.conversions.route[node])
            for node, value in enumerate(values)
        ]

    def _reads(self) -> Iterator[tuple[Floats, Bools, int]]:
        chip, layout, reads = self._chip, self._chip.bank.layout, self._chip.bank.reads
        patterns, driven = np.random.default_rng(self._pattern_seed), None
        for block, group, cycle, bit_slice in zip(
            reads.block, reads.group, reads.cycle, reads.bit_slice, strict=True
        ):
            site, rows = (
                (reads.copy_of_cycle[cycle], block, group),
                np.arange(layout.rows)[layout.groups[group]],
            )
            active = rows[self._bits[block, cycle, rows]]
            own = np.arange(chip.bank.product.output_columns) * layout.bit_slices + bit_slice
            value = self._sense(chip.columns, site, active, own, patterns)
            if chip.reference:
                if driven != (block, group, cycle):  # The planes of one read share a reading of it.
                    driven = block, group, cycle
                    baseline = self._sense(chip.reference, site, active, np.arange(layout.arrays), patterns)
                value -= baseline[own // layout.columns]
            value = _at(chip.trim.gain, site, own) * (value - _at(chip.trim.offset, site, own))
            value -= chip.trim.leak * len(active)
            yield value, chip.program.flipped[block, group, own], len(active)

    def _sense(
        self, columns: ChipColumns, site: Site, rows: Ints, own: Ints, patterns: np.random.Generator
    ) -> Floats:
        """The TIA outputs of some columns."""
        circuits, cells, (copy, block, _) = self._chip.circuits, np.ix_(rows, own), site
        on, currents = columns.on[block][cells], columns.currents[block][cells].astype(float)
        errors = currents * circuits.cell.reading(self._noise.cells).draw(self._rng, on)
        if columns.fixed_errors:
            errors += columns.fixed_errors[copy][block][cells]
        count = on.sum(axis=0)
        signal = currents.sum(axis=0) + circuits.column.sensitivity(1.0 * count) * errors.sum(axis=0)
        signal += patterns.normal(0, np.sqrt(circuits.column.residual_variance * count))
        load = circuits.column.loaded(_at(columns.load, site, own), 1.0 * count)
        output = circuits.tia.output(signal, load, columns.tias.map(lambda each: _at(each, site, own)))
        variance = circuits.tia.noise_variance(load, _at(columns.thermal_power, site, own))
        return self._with_tia_noise(self._rng.normal(output, np.sqrt(variance)))

    def _with_tia_noise(self, output: Floats) -> Floats:
        return output * self._rng.normal(1, self._noise.tia, output.shape)

    def _sums(self, sacs: ChipSacs, values: list[Floats]) -> Iterator[Floats]:
        if sacs.write_sigma:
            law = self._chip.circuits.cell.weight_law
            values = [value * (1 + law.draw(self._rng, sacs.write_sigma, value.shape)) for value in values]
        for node, terms in enumerate(np.split(np.arange(len(sacs.weights)), sacs.plan.starts[1:])):
            signal = np.sum([sacs.weights[term] * values[sacs.plan.source[term]] for term in terms], axis=0)
            output = sacs.model.output(signal, sacs.load[node], sacs.made.map(itemgetter(node)))
            output = self._rng.normal(output, sacs.noise_sigma[node])
            if sacs is not self._chip.sacs[-1]:
                output = self._with_tia_noise(output)
            yield sacs.trim.gain[node] * (output - sacs.trim.offset[node])

    def _convert(self, value: Floats, route: int) -> Ints:
        chip, plan, adc = self._chip, self._chip.bank.conversions, self._chip.circuits.adc
        level = value / plan.step + plan.zero_code + 0.5 + chip.adc_offsets[route]
        if adc is None:
            code = np.floor(np.clip(level, 0, 2**plan.bits - 1) if plan.clips else level).astype(np.int64)
        else:
            noise = self._rng.normal(0, adc.comparator_noise, (len(level), adc.bits))
            code = decide(
                self._rng.normal(level, adc.sigmas.sampling_noise), chip.adc_weights[route].T, noise
            )
        return (code - plan.zero_code) * plan.step
