"""Sums the cells of every read of one chip, to the current that reaches its TIA.

Conductances are in units of an ON cell's, and currents in units of its current.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from error_models.column import ColumnModel
from saber_link.chip.circuits import Circuits
from saber_link.engines.bitpack import WORD_BITS, PackedCells
from saber_link.engines.cell_errors import BlockReads, CellErrors
from saber_link.engines.linear.ir_drop import IrDrop
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import aligned_empty

_WHOLE_SHARE = np.ones((), np.float32)
_UNKNOWN_LOADS = np.full((1, 1, 1, 1), np.nan, np.float32)


class ChipCurrents(NamedTuple):
    """What one chip's cells deliver under some inputs."""

    nominal: Floats | None
    """This is each read's current without the cells' errors, shape (inputs, reads, output columns).

    It is None if there is no IR drop, since the read's count then gives it.
    """
    errors: Floats | None
    """This is what those errors add, in the same shape. It is None if the cells were not drawn."""
    delivered_share: Floats
    """This share of a group's current arrives.

    It broadcasts to (blocks, groups, bit slices, output columns).
    """
    connected: Floats
    """This loads each bit line while a group is read. Without selectors, that is all of its cells.

    The shape is (blocks, groups or 1, bit slices, output columns).
    """


class BankCurrents:
    """Works out the currents of one bank, on any chip."""

    def __init__(self, bank: Bank, circuits: Circuits, needs_loads: bool) -> None:
        """Prepare for a bank. Unless it ``needs_loads``, ``connected`` is not worked out."""
        self._bank = bank
        self._needs_loads = needs_loads
        self._shape = (len(bank.reads.weight), bank.product.output_columns)
        self._column = circuits.column
        self._leak = circuits.cell.leak
        self._reads = [BlockReads(bank, block) for block in range(bank.layout.blocks)]
        self._ir_drop = None
        if isinstance(circuits.column, ColumnModel):
            self._ir_drop = IrDrop(bank, circuits.column, self._leak)

    def _group_conductances(self, cells: PackedCells, chip: int) -> Floats:
        """Return the total of each group's cells, shape (blocks, groups, bit slices, output columns)."""
        groups = self._bank.layout.groups
        on_counts = []
        for group, rows in enumerate(groups):
            words = slice(rows.start // WORD_BITS, (rows.stop - 1) // WORD_BITS + 1)
            in_group = cells.on[chip, :, :, words] & cells.masks[:, group, None, words, None]
            on_counts.append(np.bitwise_count(in_group).sum(axis=2, dtype=np.float32))
        heights = np.array([rows.stop - rows.start for rows in groups], np.float32)
        return np.stack(on_counts, axis=1) * (1 - self._leak) + self._leak * heights[:, None, None]

    def _errors_without_ir_drop(self, chip: int, inputs: Ints, cell_errors: CellErrors) -> Floats:
        errors = aligned_empty((len(inputs), *self._shape), np.float32)
        for block in range(self._bank.layout.blocks):
            cell_errors.sum_block(chip, block, inputs, errors)
        return errors

    def of_chip(
        self, cells: PackedCells, chip: int, inputs: Ints, cell_errors: CellErrors | None
    ) -> ChipCurrents:
        """Return the currents of one of a batch of chips, for packed inputs as ``pack_inputs`` gives them."""
        layout = self._bank.layout
        intended = self._group_conductances(cells, chip) if self._needs_loads else _UNKNOWN_LOADS
        connected = intended if self._column.gated else intended.sum(axis=1, keepdims=True)
        if self._ir_drop is None:
            errors = self._errors_without_ir_drop(chip, inputs, cell_errors) if cell_errors else None
            return ChipCurrents(None, errors, _WHOLE_SHARE, connected)

        nominal, errors = aligned_empty((2, len(inputs), *self._shape), np.float32)
        delivered = np.empty_like(intended)
        every_row = np.ones(layout.rows, np.float32)
        for block, reads in enumerate(self._reads):
            transfers, currents = self._ir_drop.of_block(cells.on[chip, block], connected[block])
            reads.sum_active(currents, cells, inputs, nominal)
            for group, rows in enumerate(layout.groups):
                np.matmul(every_row[rows], currents[:, rows], out=delivered[block, group])
            if cell_errors:
                cell_errors.sum_block(chip, block, inputs, errors, transfers)
        delivered_share = np.divide(delivered, intended, out=np.ones_like(intended), where=intended > 0)
        return ChipCurrents(nominal, errors if cell_errors else None, delivered_share, connected)
