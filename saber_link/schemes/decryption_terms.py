"""Writes a decryption in terms of independent coefficients, so that rare keys and ciphertexts can be drawn.

A uniform public matrix makes the operand that drives the crossbar, and the errors of every rounding, look
uniform and independent of the secrets. The schemes' designers compute their failure rates on that basis, and
without it no one could draw a ciphertext that fails.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Ints
from saber_link.numerics.polynomials import inner_product


class Coefficients(NamedTuple):
    """One key and one ciphertext. Each array has shape (rank, degree), but the last has (degree,)."""

    key: Ints
    key_error: Ints
    operand: Ints
    operand_error: Ints
    ephemeral: Ints
    last_error: Ints


class DecryptionTerms(NamedTuple):
    """The distribution of each of the ``Coefficients``, as an urn of values that are equally likely.

    With products of polynomials, a bit that is 0 has the phase

        centre + (key * operand_error + key_error * ephemeral) / divisor + last_error.
    """

    key: Ints
    """This is the secret that the crossbar stores."""
    key_error: Ints
    """This is the error in the public key."""
    operand: Ints
    """This is the part of the ciphertext that drives the rows."""
    operand_error: Ints
    ephemeral: Ints
    """This is the sender's secret."""
    last_error: Ints
    """This is the error in the ciphertext's last polynomial, which carries the message."""
    centres: Ints
    """These are not drawn. They are the constant in each bit's phase, shape (degree,)."""
    divisor: int = 1

    def draw(self, rng: np.random.Generator, rank: int) -> Coefficients:
        """Return an ordinary key and ciphertext."""
        degree = len(self.centres)
        urns = (self.key, self.key_error, self.operand, self.operand_error, self.ephemeral)
        vectors = [rng.choice(urn, (rank, degree)) for urn in urns]
        return Coefficients._make([*vectors, rng.choice(self.last_error, degree)])

    def phases(self, drawn: Coefficients) -> Ints:
        """Return the phases of bits that are 0, before any reduction by the modulus, shape (degree,)."""
        products = inner_product(drawn.key, drawn.operand_error)
        products += inner_product(drawn.key_error, drawn.ephemeral)
        # SABER's true sum is a whole number. Rounding this one adds 0.03% to its variance.
        return self.centres + np.rint(products / self.divisor).astype(np.int64) + drawn.last_error
