"""Draws the patterns of cells and inputs that real keys and ciphertexts put on a bank."""

import math
from collections.abc import Iterator

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import input_bits, program
from saber_link.schemes.protocol import Scheme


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
            array, position = divmod(
                int(rng.integers(bank.product.output_columns * layout.bit_slices)), layout.columns
            )
            selected = np.zeros(layout.rows, dtype=bool)
            selected[layout.groups[group]] = True
            inputs = rng.permutation(bits[block])[:reads] & selected
            yield (
                on[block, :, array * layout.columns : (array + 1) * layout.columns],
                position,
                selected,
                inputs,
            )
