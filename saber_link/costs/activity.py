"""What a bank holds, and what it does for one input, counted from its read plan."""

import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from device_models.array_types import Floats, Ints
from saber_link.mapping.plan import Bank


def additions(matrix: "csr_array[np.int64]") -> int:
    """Return how many additions apply an integer matrix by shifts and adds.

    Each set bit of an entry is a term, and a row of n terms takes n - 1 additions.
    """
    terms = np.bitwise_count(matrix.data).sum(dtype=int)
    rows_with_terms = np.count_nonzero(np.diff(matrix.indptr))
    return int(terms - rows_with_terms)


class Inventory:
    """How many of each part a bank holds, over all its output columns.

    Attributes:
        copies: Copies of the arrays, one for each cycle that is read at the same time.
        arrays: Crossbar arrays, in all copies.
        columns: Columns of cells, in all copies.
        bits: Stored bits, in all copies.
        column_groups: Groups of rows of a column, in one copy. Each has a flip flag, and a gain to trim.
        sacs_by_round: SACs, in each round.
        sacs: SACs, in all rounds.
        sac_cells: Cells that hold the SACs' weights, or a buffer's signals.
    """

    def __init__(self, bank: Bank) -> None:
        layout = bank.layout
        output_columns = bank.product.output_columns
        bits_per_row = layout.bit_slices * output_columns
        self.copies = len(np.unique(bank.reads.copy_of_cycle[bank.reads.cycle]))
        self.arrays = self.copies * layout.blocks * layout.arrays
        self.columns = self.copies * layout.blocks * bits_per_row
        self.bits = self.copies * int(layout.heights.sum()) * bits_per_row
        self.column_groups = np.count_nonzero(layout.heights) * bits_per_row
        self.sacs_by_round = [output_columns * (int(sums.instance.max()) + 1) for sums in bank.rounds]
        self.sacs = sum(self.sacs_by_round)
        self.sac_cells = output_columns * sum(int(sums.cell.max()) + 1 for sums in bank.rounds)


def has_buffer(bank: Bank) -> bool:
    """Return whether a bank writes its reads to a buffer crossbar, and sums them from there."""
    return bool(bank.rounds) and bank.rounds[0].rewritten


def converter_widths(bank: Bank, conversion_widths: Ints) -> Ints:
    """Return the bits of each ADC that is used: the most that any of its conversions needs.

    ``conversion_widths`` has shape (conversions,), and the result (converters,).
    """
    conversions = bank.conversions
    widest = np.zeros(conversions.adc.max() + 1, int)
    np.maximum.at(widest, conversions.adc[conversions.route], conversion_widths[:, None])
    return widest[widest > 0]


class Activity:
    """How often each node of one output column works for one input, votes included.

    Attributes:
        reads: The times that each read is made, shape (reads,).
        sums: For each round of SACs, the times that each of its sums is made, shape (sums,).
        conversions: The times that each conversion is made, shape (conversions,).
    """

    def __init__(self, bank: Bank, first_cycle: int) -> None:
        """Count for an input that drives no row before ``first_cycle``, so that those reads are not made."""
        self._bank = bank
        feeds = [abs(stage).sign() for stage in bank.stages]  # 1 where a read feeds a node of that stage.
        votes_by_read = np.asarray(feeds[-1].T @ bank.conversions.votes)
        self.reads: Ints = np.where(bank.reads.cycle >= first_cycle, votes_by_read, 0)
        # A sum is made as often as the most repeated of its reads.
        self.sums: list[Ints] = [
            np.maximum.reduceat(self.reads[stage.indices], stage.indptr[:-1]) for stage in feeds[1:]
        ]
        self.conversions: Ints = self.sums[-1] if self.sums else self.reads

    def total(self, times: Ints) -> int:
        """Return the sum of some nodes' counts over all output columns."""
        return self._bank.product.output_columns * int(times.sum())

    @cached_property
    def driven_rows(self) -> int:
        """How many times a row of a block is read. Each such row runs through all of the block's arrays."""
        reads = self._bank.reads
        heights = self._bank.layout.heights
        times = np.zeros((*heights.shape, self._bank.product.cycles), int)
        np.maximum.at(times, (reads.block, reads.group, reads.cycle), self.reads)
        return int((times.sum(axis=2) * heights).sum())

    @property
    def sac_inputs(self) -> int:
        """How many signals enter a SAC, over all rounds and output columns."""
        stages = [self.reads, *self.sums]
        return sum(self.total(times) for times in stages[:-1])

    def _busiest_converter(self, conversions: Ints, slot_count: int) -> Floats:
        """Return the most conversions that any one ADC makes in each time slot, shape (slots,)."""
        plan = self._bank.conversions
        converter_count = int(plan.adc.max()) + 1
        slot_and_converter = plan.slot[:, None] * converter_count + plan.adc[plan.route]
        times = np.repeat(conversions, self._bank.product.output_columns)
        loads = np.bincount(slot_and_converter.ravel(), times, slot_count * converter_count)
        return loads.reshape(slot_count, converter_count).max(axis=1)

    def slot_times(
        self, read_time: float, write_time: float, conversion_time: float, conversions: Ints
    ) -> tuple[Floats, Floats]:
        """Return the seconds of the slowest analog stage and of the busiest ADC, each of shape (slots,).

        Args:
            read_time: The seconds of one read, and of one analog sum.
            write_time: The seconds to write one row of a buffer.
            conversion_time: The seconds of one conversion.
            conversions: The times that each conversion occupies its ADC, shape (conversions,).
        """
        bank = self._bank
        time_per_read = read_time
        if has_buffer(bank):  # Each of an array's output columns takes a row of its buffer.
            columns_per_array = math.ceil(bank.layout.columns / bank.layout.bit_slices)
            time_per_read += write_time * min(columns_per_array, bank.product.output_columns)

        analog_times: Floats = np.zeros(bank.conversions.slot.max() + 1)
        np.maximum.at(analog_times, bank.reads.slot, time_per_read * self.reads)
        for sums, times in zip(bank.rounds, self.sums, strict=True):
            np.maximum.at(analog_times, sums.slot, read_time * times)
        adc_times = conversion_time * self._busiest_converter(conversions, len(analog_times))
        return analog_times, adc_times
