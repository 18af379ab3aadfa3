"""Decodes the outputs of a crossbar that errs, and says what the CRC makes of the message.

Phases are explained in ``schemes/protocol.py``. An engine may first give only bounds on each output's error,
and then work out just the outputs that those bounds leave undecided.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Ints
from device_models.compiled import compiled
from saber_link.numerics.polynomials import rotate
from saber_link.schemes.crc import syndromes

RIGHT = 0
"""This is the verdict on an attempt whose every bit is right."""
UNDETECTED = 1
"""This is the verdict on a wrong message that passes the CRC."""
REJECTED = 2
"""This is the verdict on a wrong message that is noticed."""

_SYNDROME_BITS = 64
"""No CRC is wider, so no more syndromes than this can be independent."""


class Decoder(NamedTuple):
    """What is needed to judge each output of the crossbar for some inputs. Shapes are (inputs, degree)."""

    phases: Ints
    """The phase of each output if it has no error."""
    signs: Ints
    """The sign with which each output's error enters its phase."""
    messages: Bools
    """The bit that each output must stand for."""
    syndromes: Ints
    """What each output XORs into the CRC's mismatch if its bit is wrong."""
    modulus: int

    @classmethod
    def unrotated(cls, phases: Ints, messages: Bools, crc_bits: int, modulus: int) -> "Decoder":
        """Return the decoder for inputs whose outputs come in the order of their messages' bits."""
        inputs, degree = phases.shape
        signs = np.ones(phases.shape, np.int8)
        bit_syndromes = np.tile(syndromes(crc_bits, degree), (inputs, 1))
        return cls(phases, signs, messages, bit_syndromes, modulus)

    def rotated(self, powers: Ints) -> "Decoder":
        """Return the decoder for these inputs once they are multiplied by x to these powers."""
        inputs, degree = self.phases.shape
        # Rotating the bits' numbers shows where each goes. They count from 1, so that the first has a sign.
        bit_numbers = np.broadcast_to(np.arange(1, degree + 1), self.phases.shape)
        signed_numbers = rotate(bit_numbers, powers)
        signs = np.sign(signed_numbers).astype(np.int8)
        source = (np.arange(inputs)[:, None], np.abs(signed_numbers) - 1)
        return Decoder(
            self.phases[source], signs, self.messages[source], self.syndromes[source], self.modulus
        )


@compiled(inline="always")
def _eliminate(syndrome: np.uint64, basis: Ints, basis_size: int) -> np.uint64:
    """Return what is left of a syndrome after Gaussian elimination. It is 0 if the basis can cancel it."""
    for index in range(basis_size):
        syndrome = min(syndrome, syndrome ^ basis[index])
    return syndrome


@compiled(error_model="numpy")
def judge(decoder: Decoder, inputs: Ints, least: Ints, most: Ints) -> tuple[Ints, Bools]:
    """Judge attempts whose errors are known to lie within bounds.

    A message is certainly rejected if no choice of its undecided bits cancels the syndrome of the others.

    Args:
        decoder: The decoder of all inputs.
        inputs: The index in the decoder of each attempt's input, shape (attempts,).
        least, most: The bounds on each output's error, shape (attempts, degree).

    Returns:
        The verdict on each attempt, and the undecided outputs that it depends on, shape (attempts, degree).
        A verdict is certain only if it depends on none.
    """
    phases, signs, messages, bit_syndromes, modulus = decoder
    degree = least.shape[1]
    half = (modulus + 1) // 2
    verdicts = np.empty(len(inputs), np.uint8)
    undecided = np.zeros(least.shape, np.bool_)
    near_edge = np.empty(degree, np.bool_)
    # This spans the syndromes of an attempt's undecided bits.
    basis = np.empty(_SYNDROME_BITS, np.uint64)

    for attempt, row in enumerate(inputs):
        # Most outputs stay within their own half, and finding that out needs no division.
        for output in range(degree):
            phase_in_half = np.int32(phases[row, output] - half * messages[row, output])
            reach = max(-least[attempt, output], most[attempt, output])
            near_edge[output] = (phase_in_half < reach) | (phase_in_half + reach >= half - 1)

        any_wrong = False
        syndrome = np.uint64(0)
        basis_size = 0
        for output in range(degree):
            if not near_edge[output]:
                continue
            low = np.int64(least[attempt, output])
            high = np.int64(most[attempt, output])
            phase = np.int64(phases[row, output])
            sign = signs[row, output]
            bit_at_low = (phase + sign * low) % modulus >= half
            spans_a_half = high - low >= half - 1
            if spans_a_half or bit_at_low != ((phase + sign * high) % modulus >= half):
                undecided[attempt, output] = True
                independent_part = _eliminate(bit_syndromes[row, output], basis, basis_size)
                if independent_part:
                    basis[basis_size] = independent_part
                    basis_size += 1
            elif bit_at_low != messages[row, output]:
                any_wrong = True
                syndrome ^= bit_syndromes[row, output]

        if _eliminate(syndrome, basis, basis_size):
            verdicts[attempt] = REJECTED
            if basis_size:
                undecided[attempt] = False
        elif any_wrong:
            verdicts[attempt] = UNDETECTED
        else:
            verdicts[attempt] = RIGHT
    return verdicts, undecided


def judge_known_errors(decoder: Decoder, inputs: Ints, errors: Ints) -> Ints:
    """Return the verdict on each attempt, given its errors of shape (attempts, degree)."""
    verdicts, _ = judge(decoder, inputs, errors, errors)
    return verdicts


class Judgement:
    """The verdicts on some attempts, which an engine may first narrow down from bounds on the errors.

    Errors have shape (attempts, degree), and are given before the plan's division.
    """

    def __init__(self, decoder: Decoder, inputs: Ints, divisor: int) -> None:
        self._decoder = decoder
        self._inputs = inputs
        self._divisor = divisor
        self._verdicts: Ints = np.empty(len(inputs), np.uint8)
        self._uncertain_attempts: Ints = np.arange(len(inputs))

    def find_undecided(self, least: Ints, most: Ints) -> Bools:
        """Settle the verdicts that these bounds settle, and return the outputs that the others depend on."""
        least = self._divided(least)
        most = self._divided(most)
        self._verdicts, undecided = judge(self._decoder, self._inputs, least, most)
        self._uncertain_attempts = np.flatnonzero(undecided.any(axis=1))
        return undecided

    def verdicts(self, errors: Ints) -> Ints:
        """Return every attempt's verdict, using these errors for those that are not settled yet."""
        uncertain = self._uncertain_attempts
        errors = self._divided(errors[uncertain])
        self._verdicts[uncertain] = judge_known_errors(self._decoder, self._inputs[uncertain], errors)
        return self._verdicts

    def _divided(self, errors: Ints) -> Ints:
        return errors // self._divisor if self._divisor > 1 else errors
