"""Models the CRC in the last bits of a message, which is all that the hardware has to notice a failure."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from crccheck import crc
from numpy.typing import NDArray

from saber_link.numerics.polynomials import pack

CRCS = {
    4: crc.Crc4Interlaken,
    8: crc.Crc8Smbus,
    12: crc.Crc12Dect,
    16: crc.Crc16Ibm3740,
    24: crc.Crc24OpenPgp,
    32: crc.Crc32Mpeg2,
    64: crc.Crc64Ecma182,
}
"""These are the standard CRCs that are used, by their width in bits."""

MOST_COUNTED_BITS = 4
"""Patterns of up to this many wrong bits are counted exactly. Any more pass as a random message would."""


@dataclass(frozen=True)
class Crc:
    """A cyclic redundancy check that takes the last bits of a message."""

    bits: int
    """The check's width. A width of 0 accepts every message."""

    def seal(self, message: bytes) -> bytes:
        """Return the message with its last bits replaced by the CRC of the others."""
        if not self.bits:
            return message
        payload = int.from_bytes(message) >> self.bits
        payload_bytes = payload.to_bytes(len(message) - self.bits // 8)
        check = CRCS[self.bits].calc(payload_bytes)
        return int((payload << self.bits) | check).to_bytes(len(message))

    def mismatch(self, message: bytes) -> int:
        """Return the XOR of the check that a message carries and the one that it should. It passes at 0."""
        return int.from_bytes(self.seal(message)) ^ int.from_bytes(message)


@cache
def syndromes(bits: int, length: int) -> NDArray[np.uint64]:
    """Return what an error in each bit of a message XORs into its CRC's mismatch, shape (length,).

    A CRC is linear but for a constant, so a wrong message passes if the syndromes of its wrong bits cancel.

    Args:
        bits: The CRC's width.
        length: The number of bits in a message, with the CRC's.
    """
    check = Crc(bits)
    constant = check.mismatch(pack(np.zeros(length, np.int64), 1))
    one_bit_messages = [pack(row, 1) for row in np.eye(length, dtype=np.int64)]
    return np.array([check.mismatch(message) ^ constant for message in one_bit_messages], np.uint64)


@cache
def blind_spots(bits: int, length: int) -> tuple[float, ...]:
    """Return the shares of all patterns of 1, 2, 3 and 4 wrong bits that the CRC passes."""
    of_bits = syndromes(bits, length)
    of_pairs = (of_bits[:, None] ^ of_bits)[np.triu_indices(length, 1)]
    pair_syndromes, pair_counts = np.unique(of_pairs, return_counts=True)
    singles = int(np.sum(of_bits == 0))
    doubles = int(np.sum(of_pairs == 0))

    # A triple passes if a pair's syndrome equals a third bit's, and it splits that way in three ways. A match
    # with one of the pair's own bits is no triple: it means that the other bit passes alone.
    pair_bit_matches = sum(int(pair_counts[pair_syndromes == syndrome].sum()) for syndrome in of_bits)
    triples = (pair_bit_matches - singles * (length - 1)) / 3

    # Likewise a quadruple is two pairs with equal syndromes, unless the pairs share a bit.
    pair_pair_matches = int(pair_counts @ (pair_counts - 1)) // 2
    quadruples = (pair_pair_matches - doubles * (length - 2)) / 3

    passing = (singles, doubles, triples, quadruples)
    return tuple(count / math.comb(length, wrong_bits) for wrong_bits, count in enumerate(passing, start=1))


def fewest_passing_bits(bits: int, length: int) -> int:
    """Return the fewest wrong bits that can pass the CRC, or one more than ``MOST_COUNTED_BITS``."""
    passing = [count for count, share in enumerate(blind_spots(bits, length), start=1) if share]
    return min(passing, default=MOST_COUNTED_BITS + 1)
