"""A bank's latency, energy and area: what its plan holds and does, times what one of each part costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.costs.activity import Activity, Inventory, additions, converter_widths, has_buffer
from saber_link.costs.components import LISTED_CELLS, Components
from saber_link.mapping.plan import Bank

_BUFFER_BITS = 6
"""The bits that a buffer's cell holds."""
TRIMS_PER_AMPLIFIER = 2
"""An amplifier has a trim DAC for its gain and one for its offset. An ADC has only the second."""
_WRITE_SERIES_LENGTH = 50
"""The series for the slowest cell is cut off at this many times one cell's mean number of writes."""


class SimulatedCosts(NamedTuple):
    """The joules of one use of each circuit, and the seconds of a conversion, where ngspice gave them."""

    column: float | None = None
    tia: float | None = None
    sacs: tuple[float | None, ...] = ()
    """One for each round."""
    adc: float | None = None
    conversion_time: float | None = None


@dataclass(frozen=True)
class BuildOptions:
    """What costs depend on beside the plan."""

    parts: Components
    read_time: float
    """In seconds. It is 0 if columns have no TIA, and are sampled as part of a conversion."""
    precision: str = "full"
    """Which bits of a conversion are paid for: one of ``PRECISIONS``."""
    trim_bits: int = 0
    """The width of each trim DAC, or 0 if nothing is trimmed."""
    reference: bool = False
    """Whether each array has a reference column."""
    devices: int = 1
    """The number of parallel cells that hold one bit."""
    accepted: float | None = None
    """The probability that a write passes, if it is verified."""


class Cost(NamedTuple):
    """What it takes a bank to process one input, or to be written once."""

    counts: Mapping[str, float]
    """How many things of each kind are done."""
    energy: Mapping[str, float]
    """The joules of each part."""
    seconds: float


def _writes_until_all_pass(accepted: float, cells: int) -> float:
    """Return the mean number of writes until every one of so many cells has passed.

    If one write passes with probability a, that is 1 + sum over k >= 1 of 1 - (1 - (1 - a)**k) ** cells.
    """
    writes = np.arange(1, math.ceil(_WRITE_SERIES_LENGTH / accepted))
    one_cell_is_left = (1 - accepted) ** writes
    any_cell_is_left = -np.expm1(cells * np.log1p(-one_cell_is_left))
    return 1 + float(any_cell_is_left.sum())


class BankCosts:
    """The costs of one bank. A simulated figure takes the place of the listed one.

    Attributes:
        build: The options that it is built with.
        inventory: How many of each part it holds.
        converter_bits: The width of each ADC, shape (converters,).
        tias: The number of TIAs on columns, reference columns included.
        buffer_writes: The writes to its buffer's most written cell for each input, or 0 with no buffer.
        retry_energy: The joules that it takes to make a retry's new input, or None if that is not priced.
    """

    retry_energy: float | None = None

    def __init__(self, bank: Bank, build: BuildOptions, measured: SimulatedCosts) -> None:
        self._bank = bank
        self._measured = measured
        self.build = build
        self.inventory = Inventory(bank)
        parts = build.parts
        conversions = bank.conversions

        full_widths = np.full(len(conversions.weight), conversions.bits)
        self._widths = conversions.kept_bits if build.precision == "modulo-published" else full_widths
        self.converter_bits = converter_widths(bank, self._widths)
        self._conversion_time = measured.conversion_time or parts.adc_time
        # A simulated ADC has the full width, so its energy is first scaled to the listed one's width.
        listed_energy = (
            measured.adc / parts.adc_scale(full_widths) if measured.adc else parts.adc_power * parts.adc_time
        )
        self._conversion_energies = listed_energy * parts.adc_scale(self._widths)

        self._on_time = build.read_time or self._conversion_time  # The seconds that a read powers its row.
        self._cell_energy = parts.array_power / LISTED_CELLS * self._on_time
        self._tia_energy = measured.tia or parts.tia_power * build.read_time
        self._reference_columns = self.inventory.arrays if build.reference else 0
        self.tias = self.inventory.columns + self._reference_columns if build.read_time else 0
        self.buffer_writes = int(conversions.votes.max()) if has_buffer(bank) else 0

    def _accumulation_bits(self, activity: Activity) -> int:
        """Return the bits that one output column adds to vote on its conversions, sum them and reduce."""
        bank = self._bank
        modulus = bank.product.modulus
        widths: Ints | int
        if modulus % 2:
            # Sums cannot wrap, so they grow. Barrett's method then reduces them with two constant products.
            widths = int(np.abs(bank.reads.weight).sum() * bank.layout.heights.max()).bit_length()
            reduction_additions = ((1 << widths) // modulus).bit_count() + modulus.bit_count()
            reduction_bits = reduction_additions * widths
        else:
            widths = (
                (modulus - 1).bit_length() if self.build.precision == "full" else bank.conversions.kept_bits
            )
            reduction_bits = 0
        votes = activity.conversions
        sum_bits = np.where(votes > 0, widths, 0)
        comparisons = votes * (votes - 1) // 2  # A median compares every pair.
        return int((sum_bits + comparisons * bank.conversions.bits).sum()) + reduction_bits

    def _multiplier_bits(self) -> int:
        """Return the bits added to evaluate an input, to interpolate, and to remove an encoding's offset."""
        product = self._bank.product
        # Each coefficient that the bank reaches is merged into the result, with those of other banks.
        merges = int(np.count_nonzero(np.diff(product.output_map.indptr)))
        count = additions(product.input_map) + additions(product.output_map) + merges
        if product.modulus % 2:  # Each addition is followed by a reduction.
            count *= 2
        if self._bank.layout.encoding.offset:
            count += product.output_columns
        return (product.ring - 1).bit_length() * count

    def _sum_bits(self, activity: Activity) -> int:
        """Return all the bits that are added for one input, but for those that undo flips."""
        layout = self._bank.layout
        bits = self._bank.product.output_columns * self._accumulation_bits(activity) + self._multiplier_bits()
        counts_active_rows = layout.flip or layout.encoding.offset or self.build.trim_bits
        if counts_active_rows:
            bits += activity.driven_rows
        return bits

    def _flip_bits(self, activity: Activity) -> int:
        """Return the bits that are added to undo flips for one input: one subtraction for each read."""
        layout = self._bank.layout
        if not layout.flip:
            return 0
        distinct_reads = int(np.count_nonzero(activity.reads)) * self._bank.product.output_columns
        return distinct_reads * int(layout.heights.max()).bit_length()

    def _fetches(self, activity: Activity) -> int:
        """Return how often a column's flag or gain is fetched. It stays until the next group of rows."""
        if len(self._bank.layout.groups) > 1:
            return activity.total(activity.reads)
        return self.inventory.columns

    @property
    def _fetch_energy(self) -> float:
        """The joules to fetch one bit of a flag or a gain."""
        return self.build.parts.memory_energy

    @property
    def _adder_time(self) -> float:
        """The seconds of one addition."""
        return self.build.parts.adc_time

    def _array_energy(self, activity: Activity) -> float:
        """Return the joules of the cells, the row drivers and the sample-and-holds for one input."""
        layout = self._bank.layout
        parts = self.build.parts
        reads = activity.total(activity.reads)
        array_rows = activity.driven_rows * layout.arrays
        if self._measured.column:
            cells = reads * self._measured.column
        else:
            cells = array_rows * layout.columns * self.build.devices * self._cell_energy
        return cells + (array_rows * parts.dac_power + reads * parts.hold_power) * self._on_time

    def _sac_energy(self, activity: Activity) -> float:
        """Return the joules of the SACs' TIAs and cells for one input."""
        sums = [activity.total(times) for times in activity.sums]
        listed_energy = self.build.parts.tia_power * self.build.read_time
        simulated_energies = self._measured.sacs or (None,) * len(sums)
        energies = [simulated or listed_energy for simulated in simulated_energies]
        return float(np.dot(sums, energies)) + activity.sac_inputs * self._cell_energy

    def _flag_energy(self, activity: Activity) -> float:
        """Return the joules to fetch the flip flags and undo the flips for one input."""
        if not self._bank.layout.flip:
            return 0.0
        parts = self.build.parts
        return self._flip_bits(activity) * parts.adder_energy + self._fetches(activity) * self._fetch_energy

    def _calibration_energy(self, activity: Activity, conversions: int) -> float:
        """Return the joules of trim DACs, stored gains and reference columns for one input."""
        build = self.build
        reads = activity.total(activity.reads)
        amplifier_uses = reads + sum(activity.total(times) for times in activity.sums)
        amplifier_dac_time = TRIMS_PER_AMPLIFIER * amplifier_uses * self._on_time
        dac_time = amplifier_dac_time + conversions * self._conversion_time
        energy = build.trim_bits * dac_time * build.parts.dac_power
        energy += build.trim_bits * self._fetches(activity) * self._fetch_energy
        if build.reference:  # One reference column is read with every array's columns.
            energy += reads / self._bank.layout.columns * self._tia_energy
        return energy

    def of_input(self, first_cycle: int) -> Cost:
        """Return the cost of one product, for an input that drives no row before ``first_cycle``."""
        parts = self.build.parts
        activity = Activity(self._bank, first_cycle)
        reads = activity.total(activity.reads)
        times_converted = np.where(self._widths > 0, activity.conversions, 0)
        conversions = activity.total(times_converted)
        buffer_writes = reads if self.buffer_writes else 0
        sum_bits = self._sum_bits(activity)
        counts = {
            "reads": reads,
            "conversions": conversions,
            "writes": buffer_writes,
            "sum_bits": sum_bits,
            "flip_bits": self._flip_bits(activity),
        }
        energy = {
            "array": self._array_energy(activity),
            "tia": reads * self._tia_energy,
            "sac": self._sac_energy(activity),
            "adc": self._bank.product.output_columns * float(times_converted @ self._conversion_energies),
            "digital": sum_bits * parts.adder_energy,
            "flag": self._flag_energy(activity),
            "calibration": self._calibration_energy(activity, conversions),
            "write": buffer_writes * _BUFFER_BITS * parts.write_energy,
        }
        slot_times = activity.slot_times(
            self.build.read_time, parts.write_time, self._conversion_time, times_converted
        )
        return Cost(counts, energy, self._duration(*slot_times))

    def _duration(self, analog_times: Floats, adc_times: Floats) -> float:
        """Return the seconds that one input takes. Stages overlap, so a slot's slowest sets its length."""
        return float(np.maximum(analog_times, adc_times).sum())

    def _bits_to_prepare_key(self) -> int:
        """Return the bits added to evaluate a key, and to work out flips and trims from its pattern."""
        layout = self._bank.layout
        additions_per_bit = self.build.trim_bits
        if layout.flip:
            additions_per_bit += 1
        bits_per_copy = self.inventory.bits // self.inventory.copies
        return bits_per_copy * additions_per_bit + additions(self._bank.product.key_map) * layout.bit_slices

    def of_writing(self) -> Cost:
        """Return the cost of storing a key or a secret.

        All arrays are written at once, a row at a time. With verifying, each write is followed by a read and
        a conversion, and a row is written again until its last cell has passed.
        """
        build = self.build
        layout = self._bank.layout
        writes = self.inventory.bits * build.devices / (build.accepted or 1)
        energy_per_write = build.parts.write_energy
        row_time = build.parts.write_time
        if build.accepted:
            energy_per_write += self._tia_energy + float(self._conversion_energies.max())
            columns_per_converter = math.ceil(self.inventory.columns / len(self.converter_bits))
            verify_time = build.read_time + columns_per_converter * self._conversion_time
            row_time += build.devices * verify_time  # Cells that share a bit line are read one by one.
            row_time *= _writes_until_all_pass(build.accepted, layout.columns * build.devices)

        energy = writes * energy_per_write + self._bits_to_prepare_key() * build.parts.adder_energy
        rows = layout.heights.sum(axis=1).max()
        return Cost({"writes": writes}, {"write": energy}, rows * row_time)

    def _trim_area(self) -> float:
        """Return the square micrometres of the trim DACs and of the memory for their settings."""
        build = self.build
        inventory = self.inventory
        trims = TRIMS_PER_AMPLIFIER * (inventory.columns + inventory.sacs) + len(self.converter_bits)
        further_gains = inventory.copies * inventory.column_groups - inventory.columns  # For later groups.
        dac_bits = build.trim_bits * trims
        stored_bits = dac_bits + build.trim_bits * further_gains
        return dac_bits * build.parts.dac_area_um2 + stored_bits * build.parts.memory_area_um2

    def areas(self, costliest_input: Cost) -> dict[str, float]:
        """Return the square micrometres of each part.

        There are adders enough to keep up with the costliest input.
        """
        parts = self.build.parts
        inventory = self.inventory
        layout = self._bank.layout
        cell_area = parts.array_area_um2 / LISTED_CELLS
        array_area = layout.rows * (layout.columns * self.build.devices * cell_area + parts.dac_area_um2)
        sac_area = parts.tia_area_um2 + parts.hold_area_um2
        reference_tias_area = self._reference_columns * parts.tia_area_um2
        area_per_added_bit = parts.adder_area_um2 * self._adder_time / costliest_input.seconds
        flags = inventory.column_groups if layout.flip else 0
        return {
            "array": inventory.arrays * array_area + inventory.columns * parts.hold_area_um2,
            "tia": self.tias * parts.tia_area_um2 - reference_tias_area,
            "sac": inventory.sacs * sac_area + inventory.sac_cells * cell_area,
            "adc": parts.adc_area_um2 * float(parts.adc_scale(self.converter_bits).sum()),
            "digital": costliest_input.counts["sum_bits"] * area_per_added_bit,
            "flag": costliest_input.counts["flip_bits"] * area_per_added_bit + flags * parts.memory_area_um2,
            "calibration": self._trim_area() + reference_tias_area,
        }
