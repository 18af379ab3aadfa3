"""Decodes products that have errors, and says what the CRC makes of them."""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Ints
from device_models.compiled import compiled
from saber_link.numerics.polynomials import rotate

RIGHT, UNDETECTED, REJECTED = range(3)


class Decoder(NamedTuple):
    """For some ciphertexts, by output of the crossbar. Shapes (ciphertexts, degree)."""

    phases: Ints
    signs: Ints
    """With which an output's error enters its phase."""
    messages: Bools
    syndromes: Ints
    modulus: int

    def rotated(self, powers: Ints) -> "Decoder":
        """For inputs that were multiplied by x to these powers."""
        places = rotate(np.broadcast_to(np.arange(1, self.phases.shape[1] + 1), self.phases.shape), powers)
        own, signs = (np.arange(len(places))[:, None], np.abs(places) - 1), np.sign(places).astype(np.int8)
        return Decoder(self.phases[own], signs, self.messages[own], self.syndromes[own], self.modulus)


@compiled(error_model="numpy")
def judge(decoder: Decoder, inputs: Ints, least: Ints, most: Ints) -> tuple[Ints, Bools]:
    """The verdict on each row of errors, and where it is not yet certain, the outputs that it hangs on.

    A message is certainly rejected if no choice of its doubtful bits cancels the syndrome of the others.
    """
    phases, signs, messages, syndromes, modulus = decoder
    verdicts, doubtful = np.empty(len(inputs), np.uint8), np.zeros(least.shape, np.bool_)
    basis, half, risky = np.empty(65, np.uint64), (modulus + 1) // 2, np.empty(least.shape[1], np.bool_)
    for row, n in enumerate(inputs):
        for output in range(len(risky)):  # Most outputs stay within their own half, which needs no division.
            place = np.int32(phases[n, output] - half * messages[n, output])
            reach = max(-least[row, output], most[row, output])
            risky[output] = (place < reach) | (place + reach >= half - 1)
        wrong, syndrome, size = False, np.uint64(0), 0
        for output in range(len(risky)):
            if not risky[output]:
                continue
            low, high = np.int64(least[row, output]), np.int64(most[row, output])
            phase, sign = np.int64(phases[n, output]), signs[n, output]
            bit = (phase + sign * low) % modulus >= half
            if high - low >= half - 1 or bit != ((phase + sign * high) % modulus >= half):
                doubtful[row, output], new = True, syndromes[n, output]
                for index in range(size):
                    new = min(new, new ^ basis[index])
                basis[size] = new
                size += new != 0
            elif bit != messages[n, output]:
                wrong, syndrome = True, syndrome ^ syndromes[n, output]
        for index in range(size):
            syndrome = min(syndrome, syndrome ^ basis[index])
        verdicts[row] = REJECTED if syndrome else UNDETECTED if wrong else RIGHT
        if syndrome and size:
            doubtful[row] = False
    return verdicts, doubtful


class Judgement:
    """Of one attempt on each of some ciphertexts, which an engine may first ask what is in doubt."""

    def __init__(self, decoder: Decoder, inputs: Ints, divisor: int) -> None:
        self._decoder, self._inputs, self._divisor = decoder, inputs, divisor
        self._verdicts: Ints = np.empty(len(inputs), np.uint8)
        self._open: Ints = np.arange(len(inputs))

    def _divided(self, errors: Ints) -> Ints:
        return errors // self._divisor if self._divisor > 1 else errors

    def doubt(self, least: Ints, most: Ints) -> Bools:
        self._verdicts, doubtful = judge(
            self._decoder, self._inputs, self._divided(least), self._divided(most)
        )
        self._open = np.flatnonzero(doubtful.any(axis=1))
        return doubtful

    def verdicts(self, errors: Ints) -> Ints:
        errors = self._divided(errors[self._open])
        self._verdicts[self._open] = judge(self._decoder, self._inputs[self._open], errors, errors)[0]
        return self._verdicts
