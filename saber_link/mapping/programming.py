"""Turns a key into cells and flips, and an input operand into the bits that drive the rows.

The terms are defined in ``plan``. A key or an input operand has shape (rank, degree).
"""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.plan import Bank, Layout, LinearMap


@dataclass(frozen=True)
class Programmed:
    """The states to which a bank's cells are programmed for one key."""

    on: Bools
    """Whether each cell is ON, shape (blocks, rows, columns of a block). Unused cells are OFF."""
    flipped: Bools
    """Whether the complement is stored, shape (blocks, groups, columns of a block)."""


def _map_each(linear_map: LinearMap, operands: Ints) -> Ints:
    """Apply a map to each flattened operand of a batch, and return shape (operands, outputs)."""
    flattened = operands.reshape(len(operands), -1)
    return np.asarray(linear_map @ flattened.T).T


def cell_codes(bank: Bank, keys: Ints) -> Ints:
    """Return the code of each value that a batch of keys stores, shape (keys, values).

    Bit s of a code says whether the value's cell in bit slice s is ON, before any flip.
    """
    product = bank.product
    values = _map_each(product.key_map, keys)
    if np.abs(values).max() > product.key_bound:
        raise ValueError(f"the key has a coefficient beyond {product.key_bound}, which the cells cannot hold")
    codes = bank.layout.encoding.codes.astype(np.int32)
    return codes.take(values + product.key_bound)


def row_values(bank: Bank, operands: Ints) -> Ints:
    """Return the value that each of a batch of inputs puts on each row, shape (operands, blocks, rows)."""
    product = bank.product
    layout = bank.layout
    if product.divisor > 1:
        operands = operands % np.int64(product.input_modulus)
    unreduced = _map_each(product.input_map, operands)

    values = np.zeros((len(operands), layout.blocks * layout.rows), dtype=np.int64)
    used_rows = len(product.placement)
    # This is the remainder. numpy's % is slower.
    values[:, :used_rows] = unreduced - unreduced // product.modulus * product.modulus
    return values.reshape(len(operands), layout.blocks, layout.rows)


def input_bits(bank: Bank, operand: Ints) -> Bools:
    """Return which rows one input drives, shape (blocks, cycles, rows)."""
    (values,) = row_values(bank, operand[None])
    cycles = np.arange(bank.product.cycles)[:, None]
    return ((values[:, None] >> cycles) & 1).astype(bool)


def program(bank: Bank, key: Ints) -> Programmed:
    """Return the states of a bank's cells when it stores this key."""
    layout = bank.layout
    placement = bank.product.placement
    (codes,) = cell_codes(bank, key[None])
    cells_of_value = ((codes[:, None] >> np.arange(layout.bit_slices)) & 1).astype(bool)
    used_cells = np.take(cells_of_value, placement, axis=0).reshape(len(placement), -1)

    used_rows, used_columns = used_cells.shape
    on: Bools = np.zeros((layout.blocks * layout.rows, layout.arrays * layout.columns), dtype=bool)
    on[:used_rows, :used_columns] = used_cells
    on = on.reshape(layout.blocks, layout.rows, -1)
    flipped = _flip_in_place(on, layout)
    return Programmed(on, flipped)


def _flip_in_place(on: Bools, layout: Layout) -> Bools:
    """Invert a group's cells in each column where most are ON, if the layout flips, and return where."""
    flipped: Bools = np.zeros((layout.blocks, len(layout.groups), on.shape[2]), dtype=bool)
    if not layout.flip:
        return flipped
    for group, rows in enumerate(layout.groups):
        on_counts = on[:, rows].sum(axis=1, dtype=np.int16)
        flipped[:, group] = on_counts > layout.heights[:, group, None] // 2
        on[:, rows] ^= flipped[:, group, None]
    # Flipping has also turned on the unused rows at the end of the last block.
    used_rows = layout.heights[-1].sum()
    on[-1, used_rows:] = False
    return flipped
