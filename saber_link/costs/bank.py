"""A bank's latency, energy and area: what its plan holds and does, times what one of each part costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from saber_link.costs.activity import Activity, Inventory, additions, converter_widths
from saber_link.costs.components import LISTED_CELLS, Components
from saber_link.mapping.plan import Bank

PARTS = ("array", "tia", "sac", "adc", "digital", "flag", "calibration")
_BUFFER_BITS = 6


class SimulatedCosts(NamedTuple):
    """Joules of one use of a bank's circuits, and the seconds of a conversion, where ngspice gave them."""

    column: float | None = None
    tia: float | None = None
    sacs: tuple[float | None, ...] = ()
    adc: float | None = None
    conversion_time: float | None = None


@dataclass(frozen=True)
class BuildOptions:
    """What costs depend on beside the plan."""

    parts: Components
    read_time: float
    """0 if columns have no TIA, and are sampled as part of a conversion."""
    precision: str = "full"
    trim_bits: int = 0
    reference: bool = False
    devices: int = 1
    accepted: float | None = None
    """The chance that a write passes, if it is verified."""


class Cost(NamedTuple):
    counts: Mapping[str, float]
    """Of things done."""
    energy: Mapping[str, float]
    seconds: float


def _slowest(accepted: float, cells: int) -> float:
    """The mean number of writes until every one of so many cells has passed."""
    left = (1 - accepted) ** np.arange(1, math.ceil(50 / accepted))
    return 1 + float(-np.expm1(cells * np.log1p(-left)).sum())


class BankCosts:
    def __init__(self, bank: Bank, build: BuildOptions, measured: SimulatedCosts) -> None:
        self._bank, self.build, self._measured, self.held = bank, build, measured, Inventory(bank)
        parts, plan = build.parts, bank.conversions
        full = np.full(len(plan.weight), plan.bits)
        self._widths = plan.kept_bits if build.precision == "modulo-published" else full
        self.converters = converter_widths(bank, self._widths)
        self._conversion_time = measured.conversion_time or parts.adc_time
        listed = measured.adc / parts.adc_scale(full) if measured.adc else parts.adc_power * parts.adc_time
        self._conversion_energies = listed * parts.adc_scale(self._widths)
        self._tia_energy = measured.tia or parts.tia_power * build.read_time
        self.buffer_writes = int(plan.votes.max()) if bank.rounds and bank.rounds[0].rewritten else 0
        """To its most written cell, for each input."""
        self.tias = (self.held.columns + build.reference * self.held.arrays) * bool(build.read_time)

    def _adder_bits(self, activity: Activity) -> tuple[int, int]:
        """Bits that are added for one input: to sum and recombine, and to undo flips."""
        bank, layout, product = self._bank, self._bank.layout, self._bank.product
        plan, sum_bits, reductions = bank.conversions, (product.modulus - 1).bit_length(), 0
        if odd := product.modulus % 2:  # Sums cannot wrap, so they grow, and Barrett's method reduces them.
            sum_bits = int(np.abs(bank.reads.weight).sum() * layout.heights.max()).bit_length()
            reductions = ((1 << sum_bits) // product.modulus).bit_count() + product.modulus.bit_count()
        made = activity.conversions > 0
        widths = sum_bits if self.build.precision == "full" or odd else plan.kept_bits
        comparisons = activity.conversions * (activity.conversions - 1) // 2
        sums = product.output_columns * (
            int((made * widths + comparisons * plan.bits).sum()) + reductions * sum_bits
        )
        merged = int(np.sum(np.diff(product.output_map.indptr) > 0))  # Into the result, with other banks'.
        maps = (additions(product.input_map) + additions(product.output_map) + merged) * (1 + odd)
        sums += (product.ring - 1).bit_length() * (
            maps + product.output_columns * bool(layout.encoding.offset)
        )
        flips = (
            layout.flip
            * int(np.sum(activity.reads > 0))
            * product.output_columns
            * int(layout.heights.max()).bit_length()
        )
        counts_rows = layout.flip or layout.encoding.offset or self.build.trim_bits
        return sums + activity.driven_rows * bool(counts_rows), flips

    def of_input(self, first_cycle: int) -> Cost:
        bank, build, parts, measured = self._bank, self.build, self.build.parts, self._measured
        layout, activity, held = bank.layout, Activity(bank, first_cycle), self.held
        output_columns, driven = activity.output_columns, activity.driven_rows * layout.arrays
        reads, sums = (
            output_columns * int(activity.reads.sum()),
            [output_columns * int(own.sum()) for own in activity.sums],
        )
        on_time = build.read_time or self._conversion_time
        cell = parts.array_power / LISTED_CELLS * on_time
        cells = reads * measured.column if measured.column else driven * layout.columns * build.devices * cell
        sac_energies = [
            own or parts.tia_power * build.read_time for own in measured.sacs or [None] * len(sums)
        ]
        buffered = reads * bool(self.buffer_writes)
        # A flag or a gain stays in place until its column moves on to another group of rows.
        fetches = reads if len(layout.groups) > 1 else held.columns
        conversions, (sum_bits, flip_bits) = (
            activity.conversions * (self._widths > 0),
            self._adder_bits(activity),
        )
        trims = build.trim_bits * (
            2 * (reads + sum(sums)) * on_time + output_columns * conversions.sum() * self._conversion_time
        )
        references = build.reference * reads / layout.columns * self._tia_energy
        energy = {
            "array": cells + (driven * parts.dac_power + reads * parts.hold_power) * on_time,
            "tia": reads * self._tia_energy,
            "sac": float(np.dot(sums, sac_energies)) + sum(activity.terms) * cell,
            "adc": output_columns * float(conversions @ self._conversion_energies),
            "digital": sum_bits * parts.adder_energy,
            "flag": flip_bits * parts.adder_energy + layout.flip * fetches * parts.memory_energy,
            "calibration": trims * parts.dac_power
            + build.trim_bits * fetches * parts.memory_energy
            + references,
            "write": buffered * _BUFFER_BITS * parts.write_energy,
        }
        counts = {"reads": reads, "conversions": output_columns * int(conversions.sum()), "writes": buffered}
        counts |= {"sum_bits": sum_bits, "flip_bits": flip_bits}
        seconds = activity.duration(build.read_time, parts.write_time, self._conversion_time, conversions)
        return Cost(counts, energy, seconds)

    def of_writing(self) -> Cost:
        """All arrays at once, a row at a time. A row is written again until its last cell has passed."""
        bank, build, parts, layout = self._bank, self.build, self.build.parts, self._bank.layout
        writes, row_time = self.held.bits * build.devices / (build.accepted or 1), parts.write_time
        each = parts.write_energy
        if build.accepted:  # Cells that share a bit line are read one by one.
            each += self._tia_energy + float(self._conversion_energies.max())
            turns = math.ceil(self.held.columns / len(self.converters)) * self._conversion_time
            row_time += build.devices * (build.read_time + turns)
            row_time *= _slowest(build.accepted, layout.columns * build.devices)
        # Flips and trims are worked out from the pattern.
        bits = self.held.bits // self.held.copies * (layout.flip + build.trim_bits)
        bits += additions(bank.product.key_map) * layout.bit_slices
        energy = writes * each + bits * parts.adder_energy
        return Cost({"writes": writes}, {"write": energy}, layout.heights.sum(axis=1).max() * row_time)

    def areas(self, widest: Cost) -> dict[str, float]:
        """Square micrometres. There are adders enough to keep up with the costliest input."""
        build, parts, held, layout = self.build, self.build.parts, self.held, self._bank.layout
        cell, adder = (
            parts.array_area_um2 / LISTED_CELLS,
            parts.adder_area_um2 * parts.adc_time / widest.seconds,
        )
        array = layout.rows * (layout.columns * build.devices * cell + parts.dac_area_um2)
        trim_dacs = build.trim_bits * (2 * (held.columns + held.sacs) + len(self.converters))
        stored = trim_dacs + build.trim_bits * (held.copies * held.column_groups - held.columns)
        references = build.reference * held.arrays * parts.tia_area_um2
        return {
            "array": held.arrays * array + held.columns * parts.hold_area_um2,
            "tia": self.tias * parts.tia_area_um2 - references,
            "sac": held.sacs * (parts.tia_area_um2 + parts.hold_area_um2) + held.sac_cells * cell,
            "adc": parts.adc_area_um2 * float(parts.adc_scale(self.converters).sum()),
            "digital": widest.counts["sum_bits"] * adder,
            "flag": widest.counts["flip_bits"] * adder
            + layout.flip * held.column_groups * parts.memory_area_um2,
            "calibration": trim_dacs * parts.dac_area_um2 + stored * parts.memory_area_um2 + references,
        }
