"""Builds modular arithmetic from gates, with Barrett's and Montgomery's reductions as shifts and adds.

The modulus is called q. "The paper" is CryptoPIM's (Nejatollahi et al., DAC 2020).
"""

from functools import cache
from typing import NamedTuple

from logic_pim._builder import ONE, ZERO, ProgramBuilder, Word
from logic_pim._gates import Program

SignedPowers = tuple[tuple[int, int], ...]
"""A constant as the sum of ``sign * 2**shift`` over its ``(sign, shift)`` pairs."""


class Reduction(NamedTuple):
    """The constants with which numbers are reduced modulo one q."""

    modulus: SignedPowers
    quotient: SignedPowers
    """Barrett's estimate of a / q is a times this, shifted down by ``quotient_bits``."""
    quotient_bits: int
    inverse: SignedPowers
    """This is -1 / q modulo Montgomery's radix."""
    radix_bits: int
    """Montgomery's radix is 2 to this power."""


# The paper's Algorithm 3 prints 7679 for Barrett's 7681, swaps Montgomery's two constants for 7681, and has
# 262145 and 786431 for his 786431 and 786433. These are the right ones.
REDUCTIONS = {
    7681: Reduction(
        modulus=((1, 13), (-1, 9), (1, 0)),
        quotient=((1, 0),),
        quotient_bits=13,
        inverse=((1, 13), (-1, 9), (-1, 0)),
        radix_bits=18,
    ),
    12289: Reduction(
        modulus=((1, 13), (1, 12), (1, 0)),
        quotient=((1, 2), (1, 0)),
        quotient_bits=16,
        inverse=((1, 13), (1, 12), (-1, 0)),
        radix_bits=18,
    ),
    786433: Reduction(
        modulus=((1, 19), (1, 18), (1, 0)),
        quotient=((1, 0),),
        quotient_bits=20,
        inverse=((1, 19), (1, 18), (-1, 0)),
        radix_bits=32,
    ),
}

_QUOTIENT_FACTOR_BITS = 3
"""The largest ``Reduction.quotient`` is 5, which widens a product by this many bits."""


def _resized(word: Word, width: int) -> Word:
    """Return a word padded with zeros, or cut off, to this many bits."""
    return (word + [ZERO] * width)[:width]


class Arithmetic(ProgramBuilder):
    """A builder of unsigned arithmetic. An operation that takes a ``width`` wraps at that many bits.

    Args:
        modulus: One of the moduli of ``REDUCTIONS``.
        widths: The number of bits of each operand.

    Attributes:
        modulus: The modulus, as a word of constants.
    """

    def __init__(self, modulus: int, *widths: int) -> None:
        super().__init__(*widths)
        self._reduction = REDUCTIONS[modulus]
        self._modulus_bits = modulus.bit_length()
        self.modulus = [ONE if (modulus >> bit) & 1 else ZERO for bit in range(self._modulus_bits)]

    def add(self, first: Word, second: Word, width: int, carry: int = ZERO) -> Word:
        """Return the sum of two words and a carry, by a ripple-carry adder of nine gates to a bit."""
        total = []
        for a, b in zip(_resized(first, width), _resized(second, width), strict=True):
            are_equal = self.xnor(a, b)
            total.append(self.xnor(are_equal, carry))
            both_zero = self.nor(a, b)
            differ_without_carry = self.nor(are_equal, carry)
            carry = self.nor(both_zero, differ_without_carry)
        return total

    def subtract(self, first: Word, second: Word, width: int) -> Word:
        """Return the first word less the second, in two's complement."""
        inverted = [self.invert(bit) for bit in _resized(second, width)]
        return self.add(first, inverted, width, carry=ONE)

    def multiply(self, first: Word, second: Word) -> Word:
        """Return the whole product of two words, by adding a partial product for each bit of the second."""
        total: Word = []
        for shift, second_bit in enumerate(second):
            partial_product = [self.both(first_bit, second_bit) for first_bit in first]
            total[shift:] = self.add(total[shift:], partial_product, len(first) + 1)
        return total

    def barrett(self, word: Word) -> Word:
        """Return the sum of two residues modulo q, by taking off q times an estimate of the quotient."""
        reduction = self._reduction
        scaled = self._times_constant(word, reduction.quotient, len(word) + _QUOTIENT_FACTOR_BITS)
        quotient = scaled[reduction.quotient_bits :]
        width = self._modulus_bits + 1  # The remainder is below 2q.
        multiple_of_modulus = self._times_constant(quotient, reduction.modulus, width)
        remainder = self.subtract(word, multiple_of_modulus, width)
        return self._below_modulus(remainder)

    def montgomery(self, word: Word) -> Word:
        """Return a word divided by Montgomery's radix, modulo q.

        It adds the multiple of q that makes the word divisible by the radix, and drops the low zeros.
        """
        reduction = self._reduction
        factor = self._times_constant(word, reduction.inverse, reduction.radix_bits)
        width = reduction.radix_bits + self._modulus_bits + 1
        multiple_of_modulus = self._times_constant(factor, reduction.modulus, width)
        divisible = self.add(word, multiple_of_modulus, width)
        return self._below_modulus(divisible[reduction.radix_bits :])

    def _times_constant(self, word: Word, constant: SignedPowers, width: int) -> Word:
        """Return a word times a constant, by shifts and adds."""
        total: Word = []
        for sign, shift in constant:
            shifted = [ZERO] * shift + word
            operation = self.add if sign > 0 else self.subtract
            total = operation(total, shifted, width)
        return total

    def _below_modulus(self, word: Word) -> Word:
        """Return a word that is below 2q modulo q, by taking off q unless that leaves it negative.

        None of the paper's routines has this last step, and all need it.
        """
        bits = self._modulus_bits
        difference = self.subtract(word, self.modulus, bits + 2)
        is_negative = difference[-1]
        return [
            self.select(is_negative, word_bit, difference_bit)
            for word_bit, difference_bit in zip(_resized(word, bits), difference[:bits], strict=True)
        ]


class Programs(NamedTuple):
    """The three programs that the multiplier runs. Each takes residues, and gives one."""

    product: Program
    """This computes a * b / R, where R is Montgomery's radix."""
    sum: Program
    """This computes a + b."""
    scaled_difference: Program
    """This computes (a - b) * c / R."""


@cache
def programs(modulus: int) -> Programs:
    """Return the programs for one of the moduli of ``REDUCTIONS``."""
    return Programs(_product_program(modulus), _sum_program(modulus), _scaled_difference_program(modulus))


def _product_program(modulus: int) -> Program:
    bits = modulus.bit_length()
    builder = Arithmetic(modulus, bits, bits)
    a, b = builder.operands
    product = builder.multiply(a, b)
    return builder.program(builder.montgomery(product))


def _sum_program(modulus: int) -> Program:
    bits = modulus.bit_length()
    builder = Arithmetic(modulus, bits, bits)
    a, b = builder.operands
    total = builder.add(a, b, bits + 1)
    return builder.program(builder.barrett(total))


def _scaled_difference_program(modulus: int) -> Program:
    bits = modulus.bit_length()
    builder = Arithmetic(modulus, bits, bits, bits)
    a, b, factor = builder.operands
    a_plus_modulus = builder.add(a, builder.modulus, bits + 1)  # This keeps the difference positive.
    difference = builder.subtract(a_plus_modulus, b, bits + 1)
    product = builder.multiply(difference, factor)
    return builder.program(builder.montgomery(product))
