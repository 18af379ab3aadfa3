"""A CRC in the last bits of a message: all that the hardware has to notice a failed decryption."""

from dataclasses import dataclass

from crccheck import crc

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

    def accepts(self, message: bytes) -> bool:
        return self.seal(message) == message
