"""Draws the patterns of cells and inputs that real keys and ciphertexts put on a bank."""

import math
from collections.abc import Iterator

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import input_bits, program
from saber_link.schemes.protocol import Scheme

_SEED_BYTES = 32
"""The schemes take 256-bit seeds for their keys, and as many random bits for an encryption."""


def real_operands(scheme: Scheme, rng: np.random.Generator, inputs: int = 1) -> tuple[Ints, list[Ints]]:
    """Return the operand of a new key, and those of ``inputs`` ciphertexts for it.

    Each operand has shape (rank, degree).
    """
    matrix_seed = rng.bytes(_SEED_BYTES)
    secret_seed = rng.bytes(_SEED_BYTES)
    public_key, secret_key = scheme.generate_keys(matrix_seed, secret_seed)
    input_operands = []
    for _ in range(inputs):
        message = rng.bytes(scheme.message_bytes)
        coins = rng.bytes(_SEED_BYTES)
        ciphertext = scheme.encrypt(public_key, message, coins)
        input_operands.append(scheme.input_operand(ciphertext))
    return scheme.key_operand(secret_key), input_operands


def widened(operand: Ints, scheme: Scheme, bank: Bank, rng: np.random.Generator) -> Ints:
    """Return a realistic input operand for a bank, given a ciphertext's.

    A bank that decrypts takes the ciphertext's operand itself. One that encrypts has a wider modulus, and
    is driven by uniform polynomials.
    """
    modulus = bank.product.input_modulus
    if modulus == scheme.operands.modulus:
        return operand
    return rng.integers(modulus, size=operand.shape)


def real_patterns(
    scheme: Scheme, bank: Bank, reads: int, rng: np.random.Generator, per_key: int = 8
) -> Iterator[tuple[Bools, int, Bools, Bools]]:
    """Yield, without end, random columns of a bank with the inputs that real decryptions drive them with.

    Args:
        scheme: The scheme whose keys and ciphertexts are drawn.
        bank: The bank that they are mapped to.
        reads: The number of inputs for each column.
        rng: The source of all random choices.
        per_key: The number of columns that are taken from one key before the next is drawn.

    Yields:
        The ON cells of one array, shape (rows, columns); the position of a column in it; the group of rows
        that is read, shape (rows,); and the rows that each input drives, shape (reads, rows).
    """
    layout = bank.layout
    ciphertexts = math.ceil(reads / bank.product.cycles)
    used_columns = bank.product.output_columns * layout.bit_slices
    while True:
        key, operands = real_operands(scheme, rng, ciphertexts)
        on = program(bank, key).on
        bits = np.hstack([input_bits(bank, operand) for operand in operands])
        for _ in range(per_key):
            block, group = rng.choice(np.argwhere(layout.heights))
            array, position = divmod(int(rng.integers(used_columns)), layout.columns)
            array_columns = slice(array * layout.columns, (array + 1) * layout.columns)
            selected_rows = np.zeros(layout.rows, dtype=bool)
            selected_rows[layout.groups[group]] = True
            inputs = rng.permutation(bits[block])[:reads] & selected_rows
            yield on[block, :, array_columns], position, selected_rows, inputs
