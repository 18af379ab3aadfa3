"""What a bank holds, and what it does for one input, counted from its plan over all lanes."""

import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from device_models.array_types import Floats, Ints
from saber_link.mapping.plan import Bank


def additions(matrix: "csr_array[np.int64]") -> int:
    """To apply a map by shifts and adds."""
    return int(np.bitwise_count(matrix.data).sum(dtype=int) - np.count_nonzero(np.diff(matrix.indptr)))


class Inventory:
    def __init__(self, bank: Bank) -> None:
        layout, reads, output_columns = bank.layout, bank.reads, bank.product.output_columns
        copies, per_row = len(np.unique(reads.copy_of_cycle[reads.cycle])), layout.bit_slices * output_columns
        self.arrays = copies * layout.blocks * layout.arrays
        self.columns = copies * layout.blocks * per_row
        self.bits = copies * int(layout.heights.sum()) * per_row
        self.column_groups = np.count_nonzero(layout.heights) * per_row
        """In one copy. Each has a flip flag, and a gain to trim."""
        self.copies = copies
        self.sacs = output_columns * sum(int(sums.instance.max()) + 1 for sums in bank.rounds)
        self.sac_cells = output_columns * sum(int(sums.cell.max()) + 1 for sums in bank.rounds)


def converter_widths(bank: Bank, widths: Ints) -> Ints:
    """Of each converter that is used, given those that the conversions need."""
    plan = bank.conversions
    widest = np.zeros(plan.adc.max() + 1, int)
    np.maximum.at(widest, plan.adc[plan.route], widths[:, None])
    return widest[widest > 0]


class Activity:
    """Reads before the first cycle are not made. Arrays count how often each node works, votes included."""

    def __init__(self, bank: Bank, first_cycle: int) -> None:
        self._bank, self.output_columns = bank, bank.product.output_columns
        feeds = [abs(stage).sign() for stage in bank.stages]
        self.reads: Ints = np.asarray(feeds[-1].T @ bank.conversions.votes) * (
            bank.reads.cycle >= first_cycle
        )
        self.sums: list[Ints] = [
            np.maximum.reduceat(self.reads[own.indices], own.indptr[:-1]) for own in feeds[1:]
        ]
        self.conversions: Ints = [self.reads, *self.sums][-1]

    @cached_property
    def driven_rows(self) -> int:
        """Of blocks, each of which has several arrays."""
        reads, layout = self._bank.reads, self._bank.layout
        times = np.zeros((*layout.heights.shape, self._bank.product.cycles), int)
        np.maximum.at(times, (reads.block, reads.group, reads.cycle), self.reads)
        return int((times.sum(axis=2) * layout.heights).sum())

    @property
    def terms(self) -> list[int]:
        """Signals that enter each round."""
        return [int(nodes.sum()) * self.output_columns for nodes in [self.reads, *self.sums][:-1]]

    def duration(self, read_time: float, write_time: float, conversion_time: float, converted: Ints) -> float:
        """Stages overlap, and a slot lasts as long as its slowest. ``converted`` counts each conversion."""
        bank, plan = self._bank, self._bank.conversions
        slots: Floats = np.zeros(plan.slot.max() + 1)
        if bank.rounds and bank.rounds[0].rewritten:  # An array's lanes each take a row of its buffer.
            read = read_time + write_time * min(
                math.ceil(bank.layout.columns / bank.layout.bit_slices), self.output_columns
            )
        else:
            read = read_time
        np.maximum.at(slots, bank.reads.slot, read * self.reads)
        for sums, times in zip(bank.rounds, self.sums, strict=True):
            np.maximum.at(slots, sums.slot, read_time * times)
        places = plan.slot[:, None] * (size := int(plan.adc.max()) + 1) + plan.adc[plan.route]
        loads = np.bincount(places.ravel(), np.repeat(converted, self.output_columns), len(slots) * size)
        return float(np.maximum(slots, conversion_time * loads.reshape(-1, size).max(axis=1)).sum())
