"""The plainest way to read a chip: node by node, with every cell drawn on every read.

It is too slow for campaigns. The tests hold every faster way to it, so it is also the place to learn what a
read does. Analog values are in ON-cell currents.
"""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.chip.chip import Chip, ChipColumns, ChipSacs
from saber_link.chip.circuits import ReadNoise

Site = tuple[int, int, int]
"""A site names a copy of the arrays, a block and a group of rows."""


def _at_site(per_column: Floats, site: Site, columns: Ints) -> Floats:
    """Return some columns' entries of shape (copies, blocks, groups, columns), where an axis may be 1."""
    index = tuple(np.remainder(site, per_column.shape[:3]))
    return per_column[index][columns]


class CellByCellReader:
    """One chip with one input applied. Each call reads the product with fresh noise."""

    def __init__(self, chip: Chip, bits: Bools, rng: np.random.Generator) -> None:
        """Apply an input, whose ``bits`` say which rows are driven, shape (blocks, cycles, rows)."""
        self._chip = chip
        self._bits = bits
        # The same input meets the same residual of the column model on every call.
        self._residual_seed = rng.integers(2**63)

    def __call__(self, noise: ReadNoise, rng: np.random.Generator) -> Ints:
        """Return the bank's product as the chip computes it, shape (output columns,)."""
        self._noise = noise
        self._rng = rng
        bank = self._chip.bank
        votes = bank.conversions.votes
        passes = [self._convert_all() for _ in range(votes.max())]

        # The correction for flipped columns is digital, so every pass gives the same one.
        product, _ = passes[0]
        for node, weight in enumerate(bank.conversions.weight):
            ballots = [results[node] for _, results in passes[: votes[node]]]
            median = np.sort(ballots, axis=0)[votes[node] // 2]
            product += weight * median
        encoding_offset = bank.layout.encoding.offset
        if encoding_offset:
            for _, cycle, _ in np.argwhere(self._bits):
                product -= encoding_offset << cycle
        return product % bank.product.modulus

    def _convert_all(self) -> tuple[Ints, list[Ints]]:
        """Make every read once. Return what flips add to the product, and each conversion's signed value."""
        chip = self._chip
        bank = chip.bank
        from_flips = np.zeros(bank.product.output_columns, dtype=np.int64)
        values = []
        signs = []
        for weight, (value, flipped, active_rows) in zip(bank.reads.weight, self._read_all(), strict=True):
            values.append(value)
            # A flipped column's true count is the number of active rows less its reading.
            signs.append(np.where(flipped, -1, 1))
            from_flips[flipped] += weight * active_rows

        # The sign of a flip is applied in analog ahead of a SAC, and otherwise to the converter's code.
        if chip.sacs:
            values = [sign * value for sign, value in zip(signs, values, strict=True)]
            for sacs in chip.sacs:
                values = list(self._sum_round(sacs, values))
        routes = bank.conversions.route
        results = [self._convert(value, route) for value, route in zip(values, routes, strict=True)]
        if not chip.sacs:
            results = [sign * result for sign, result in zip(signs, results, strict=True)]
        return from_flips, results

    def _read_all(self) -> Iterator[tuple[Floats, Bools, int]]:
        """Yield each read's calibrated value and flips by output column, and its number of active rows."""
        chip = self._chip
        layout = chip.bank.layout
        reads = chip.bank.reads
        residual_rng = np.random.default_rng(self._residual_seed)
        last_drive = None
        schedule = zip(reads.block, reads.group, reads.cycle, reads.bit_slice, strict=True)
        for block, group, cycle, bit_slice in schedule:
            site = (reads.copy_of_cycle[cycle], block, group)
            group_rows = np.arange(layout.rows)[layout.groups[group]]
            active_rows = group_rows[self._bits[block, cycle, group_rows]]
            columns = np.arange(chip.bank.product.output_columns) * layout.bit_slices + bit_slice
            value = self._tia_outputs(chip.columns, site, active_rows, columns, residual_rng)
            if chip.reference:
                # The bit slices that are driven together share one reading of the reference columns.
                if last_drive != (block, group, cycle):
                    last_drive = (block, group, cycle)
                    arrays = np.arange(layout.arrays)
                    baseline = self._tia_outputs(chip.reference, site, active_rows, arrays, residual_rng)
                value -= baseline[columns // layout.columns]
            gain = _at_site(chip.trim.gain, site, columns)
            offset = _at_site(chip.trim.offset, site, columns)
            value = gain * (value - offset)
            value -= chip.trim.leak * len(active_rows)
            yield value, chip.program.flipped[block, group, columns], len(active_rows)

    def _tia_outputs(
        self, hardware: ChipColumns, site: Site, rows: Ints, columns: Ints, residual_rng: np.random.Generator
    ) -> Floats:
        """Return the noisy TIA outputs of some columns while these rows are driven."""
        circuits = self._chip.circuits
        copy, block, _ = site
        cells = np.ix_(rows, columns)
        on = hardware.on[block][cells]
        currents = hardware.currents[block][cells].astype(float)
        errors = currents * circuits.cell.reading(self._noise.cells).draw(self._rng, on)
        if hardware.fixed_errors:
            errors += hardware.fixed_errors[copy][block][cells]

        count = on.sum(axis=0).astype(float)
        signal = currents.sum(axis=0) + circuits.column.sensitivity(count) * errors.sum(axis=0)
        signal += residual_rng.normal(0, np.sqrt(circuits.column.residual_variance * count))

        load = circuits.column.loaded(_at_site(hardware.load, site, columns), count)
        tias = hardware.tias.map(lambda per_column: _at_site(per_column, site, columns))
        output = circuits.tia.output(signal, load, tias)
        variance = circuits.tia.noise_variance(load, _at_site(hardware.thermal_power, site, columns))
        return self._with_tia_noise(self._rng.normal(output, np.sqrt(variance)))

    def _with_tia_noise(self, output: Floats) -> Floats:
        """Return an output with the extra TIA noise, which is relative to it."""
        return output * self._rng.normal(1, self._noise.tia, output.shape)

    def _sum_round(self, sacs: ChipSacs, values: list[Floats]) -> Iterator[Floats]:
        """Yield each calibrated sum of one round, given the values of the stage before."""
        rng = self._rng
        if sacs.write_sigma:
            distribution = self._chip.circuits.cell.weight_distribution
            values = [value * (1 + distribution.draw(rng, sacs.write_sigma, value.shape)) for value in values]
        terms_by_node = np.split(np.arange(len(sacs.weights)), sacs.plan.starts[1:])
        for node, terms in enumerate(terms_by_node):
            signal = np.sum([sacs.weights[term] * values[sacs.plan.source[term]] for term in terms], axis=0)
            output = sacs.model.output(signal, sacs.load[node], sacs.instances.map(itemgetter(node)))
            output = rng.normal(output, sacs.noise_sigma[node])
            if sacs is not self._chip.sacs[-1]:
                output = self._with_tia_noise(output)
            yield sacs.trim.gain[node] * (output - sacs.trim.offset[node])

    def _convert(self, value: Floats, route: int) -> Ints:
        """Return what the converters on a route make of a value, in whole ON-cell currents."""
        chip = self._chip
        plan = chip.bank.conversions
        adc = chip.circuits.adc
        # A converter rounds down, so half a code is added to make it round to the nearest.
        level = value / plan.step + plan.zero_code + 0.5 + chip.adc_offsets[route]
        if adc is None:
            if plan.clips:
                level = np.clip(level, 0, plan.top_code)
            code = np.floor(level).astype(np.int64)
        else:
            code = adc.convert_plainly(self._rng, level, chip.adc_weights[route].T)
        return (code - plan.zero_code) * plan.step
