"""Turns a key into cells and flips, and an input operand into the bits that drive the rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from device_models._arrays import Bools, Ints
from saber_link._plan import Bank
from saber_link._scheme import Scheme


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
    planes = ((values[:, None] >> np.arange(layout.planes)) & 1).astype(bool)
    used = np.take(planes, product.placement, axis=0).reshape(len(product.placement), -1)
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


def real_operands(scheme: Scheme, rng: np.random.Generator, inputs: int = 1) -> tuple[Ints, list[Ints]]:
    """A new key's operand, and those of some ciphertexts for it."""
    public_key, secret_key = scheme.generate_keys(rng.bytes(32), rng.bytes(32))
    ciphertexts = (
        scheme.encrypt(public_key, rng.bytes(scheme.message_bytes), rng.bytes(32)) for _ in range(inputs)
    )
    return scheme.key_operand(secret_key), [scheme.input_operand(ciphertext) for ciphertext in ciphertexts]


def widened(operand: Ints, scheme: Scheme, bank: Bank, rng: np.random.Generator) -> Ints:
    """A ciphertext's operand for a bank that decrypts. One that encrypts is driven by uniform polynomials."""
    modulus = bank.product.input_modulus
    return operand if modulus == scheme.operands.modulus else rng.integers(modulus, size=operand.shape)


def real_patterns(
    scheme: Scheme, bank: Bank, reads: int, rng: np.random.Generator, per_key: int = 8
) -> Iterator[tuple[Bools, int, Bools, Bools]]:
    """Endlessly, from real decryptions: an array's ON cells, a column, a group of rows, and some inputs."""
    layout = bank.layout
    while True:
        key, operands = real_operands(scheme, rng, math.ceil(reads / bank.product.cycles))
        on, bits = program(bank, key).on, np.hstack([input_bits(bank, operand) for operand in operands])
        for _ in range(per_key):
            block, group = rng.choice(np.argwhere(layout.heights))
            array, position = divmod(int(rng.integers(bank.product.lanes * layout.planes)), layout.columns)
            selected = np.zeros(layout.rows, dtype=bool)
            selected[layout.groups[group]] = True
            inputs = rng.permutation(bits[block])[:reads] & selected
            yield (
                on[block, :, array * layout.columns : (array + 1) * layout.columns],
                position,
                selected,
                inputs,
            )
