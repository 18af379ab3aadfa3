"""Turns a key into cells and flips, and an input operand into the bits that drive the rows."""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.plan import Bank


@dataclass(frozen=True)
class Programmed:
    on: Bools
    """Shape (blocks, rows, columns of a block). Unused cells are OFF."""
    flipped: Bools
    """Shape (blocks, groups, columns of a block)."""


def cell_codes(bank: Bank, keys: Ints) -> Ints:
    """Shape (keys, values). Bit p of each is its cell in plane p."""
    product = bank.product
    values = np.asarray(product.key_map @ keys.reshape(len(keys), -1).T).T
    if np.abs(values).max() > product.key_bound:
        raise ValueError(f"the key has a coefficient beyond {product.key_bound}, which the cells cannot hold")
    return bank.layout.encoding.codes.astype(np.int32).take(values + product.key_bound)


def row_values(bank: Bank, operands: Ints) -> Ints:
    """Shape (operands, blocks, rows)."""
    product, layout = bank.product, bank.layout
    values = np.zeros((len(operands), layout.blocks * layout.rows), dtype=np.int64)
    if product.divisor > 1:
        operands = operands % np.int64(product.input_modulus)
    used = np.asarray(product.input_map @ operands.reshape(len(operands), -1).T).T
    values[:, : len(product.placement)] = used - used // product.modulus * product.modulus  # % is slower.
    return values.reshape(len(operands), layout.blocks, layout.rows)


def program(bank: Bank, key: Ints) -> Programmed:
    product, layout, (values,) = bank.product, bank.layout, cell_codes(bank, key[None])
    bit_slices = ((values[:, None] >> np.arange(layout.bit_slices)) & 1).astype(bool)
    used = np.take(bit_slices, product.placement, axis=0).reshape(len(product.placement), -1)
    on: Bools = np.zeros((layout.blocks * layout.rows, layout.arrays * layout.columns), dtype=bool)
    on[: used.shape[0], : used.shape[1]] = used
    on = on.reshape(layout.blocks, layout.rows, -1)
    flipped: Bools = np.zeros((layout.blocks, len(layout.groups), on.shape[2]), dtype=bool)
    if layout.flip:
        for index, group in enumerate(layout.groups):
            heights = layout.heights[:, index, None]
            flipped[:, index] = on[:, group].sum(axis=1, dtype=np.int16) > heights // 2
            on[:, group] ^= flipped[:, index, None]
        on[-1, layout.heights[-1].sum() :] = False
    return Programmed(on, flipped)


def input_bits(bank: Bank, operand: Ints) -> Bools:
    """Which rows are driven, shape (blocks, cycles, rows)."""
    cycles = np.arange(bank.product.cycles)[:, None]
    return ((row_values(bank, operand[None])[0, :, None] >> cycles) & 1).astype(bool)
