"""A CRC in the last bits of a message: all that the hardware has to notice a failed decryption."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from crccheck import crc
from numpy.typing import NDArray
from scipy.stats import poisson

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


@dataclass(frozen=True)
class Crc:
    bits: int
    """0 accepts every message."""

    def seal(self, message: bytes) -> bytes:
        """The message with its last bits replaced by the CRC of the others."""
        if not self.bits:
            return message
        payload = int.from_bytes(message) >> self.bits
        check = CRCS[self.bits].calc(payload.to_bytes(len(message) - self.bits // 8))
        return int(payload << self.bits | check).to_bytes(len(message))


@cache
def syndromes(bits: int, length: int) -> NDArray[np.uint64]:
    """What an error in each message bit adds to the check. The CRC passes if those of all errors cancel."""
    crc, units = Crc(bits), (pack(row, 1) for row in np.eye(length + 1, length, -1, dtype=np.int64))
    none, *each = (int.from_bytes(crc.seal(unit)) ^ int.from_bytes(unit) for unit in units)
    return np.array([check ^ none for check in each], np.uint64)


@cache
def _blind_spots(bits: int, length: int) -> tuple[float, ...]:
    """The share of errors in 1, 2, 3 and 4 bits that the CRC passes."""
    each = syndromes(bits, length)
    pairs = (each[:, None] ^ each)[np.triu_indices(length, 1)]
    values, times = np.unique(pairs, return_counts=True)
    ones, twos = int(np.sum(each == 0)), int(np.sum(pairs == 0))
    threes = sum(int(times[values == one].sum()) for one in each) - ones * (length - 1)
    fours = int(times @ (times - 1)) // 2 - twos * (length - 2)
    return tuple(
        count / math.comb(length, size) for size, count in enumerate((ones, twos, threes / 3, fours / 3), 1)
    )


def undetected_share(bits: int, length: int, failure_rate: float, reach: int = 1) -> float:
    """Of wrong messages, if their causes fall independently and each turns up to ``reach`` bits.

    Five or more wrong bits count as a random message.
    """
    mean, shares = -math.log1p(-min(failure_rate, 1 - 1e-12)), (*_blind_spots(bits, length), 2.0**-bits)
    worst = [max(shares[causes - 1 : causes * reach]) for causes in range(1, 5)]
    few = np.dot(poisson.pmf(np.arange(1, 5), mean), worst)
    return min(float((few + poisson.sf(4, mean) * 2.0**-bits) / poisson.sf(0, mean)), 1.0)
