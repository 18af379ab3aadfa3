"""Modular arithmetic from gates, with Barrett's and Montgomery's reductions as shifts and adds."""

from functools import cache
from typing import NamedTuple

from logic_pim._gates import ONE, ZERO, Builder, Program, Word

Shifts = tuple[tuple[int, int], ...]
"""A constant as signs and powers of two."""


class Reduction(NamedTuple):
    modulus: Shifts
    quotient: Shifts
    quotient_bits: int
    """Barrett's estimate of a / q is a times ``quotient``, shifted down by these."""
    inverse: Shifts
    """-1 / q modulo Montgomery's radix."""
    radix_bits: int


# The paper's Algorithm 3 prints 7679 for Barrett's 7681, swaps Montgomery's two constants for 7681, and has
# 262145 and 786431 for his 786431 and 786433. These are the right ones.
REDUCTIONS = {
    7681: Reduction(((1, 13), (-1, 9), (1, 0)), ((1, 0),), 13, ((1, 13), (-1, 9), (-1, 0)), 18),
    12289: Reduction(((1, 13), (1, 12), (1, 0)), ((1, 2), (1, 0)), 16, ((1, 13), (1, 12), (-1, 0)), 18),
    786433: Reduction(((1, 19), (1, 18), (1, 0)), ((1, 0),), 20, ((1, 19), (1, 18), (-1, 0)), 32),
}


def _sized(word: Word, width: int) -> Word:
    return (word + [ZERO] * width)[:width]


class Arithmetic(Builder):
    """Sums wrap at a stated width."""

    def __init__(self, modulus: int, *widths: int) -> None:
        super().__init__(*widths)
        self._reduction, self._bits = REDUCTIONS[modulus], modulus.bit_length()
        self.modulus = [ONE if modulus >> bit & 1 else ZERO for bit in range(self._bits)]

    def _same(self, a: int, b: int) -> int:
        neither = self.nor(a, b)
        return self.nor(self.nor(a, neither), self.nor(b, neither))

    def add(self, first: Word, second: Word, width: int, carry: int = ZERO) -> Word:
        """Nine gates to a bit."""
        total = []
        for a, b in zip(_sized(first, width), _sized(second, width), strict=True):
            same = self._same(a, b)
            total.append(self._same(same, carry))
            carry = self.nor(self.nor(a, b), self.nor(same, carry))
        return total

    def subtract(self, first: Word, second: Word, width: int) -> Word:
        return self.add(first, [self.nor(bit) for bit in _sized(second, width)], width, ONE)

    def multiply(self, first: Word, second: Word) -> Word:
        total: Word = []
        for shift, bit in enumerate(second):
            partial = [self.nor(self.nor(own), self.nor(bit)) for own in first]
            total[shift:] = self.add(total[shift:], partial, len(first) + 1)
        return total

    def _times(self, word: Word, constant: Shifts, width: int) -> Word:
        total: Word = []
        for sign, shift in constant:
            total = (self.add if sign > 0 else self.subtract)(total, [ZERO] * shift + word, width)
        return total

    def _below_modulus(self, word: Word) -> Word:
        """From below twice that. None of the paper's routines has this last step, and all need it."""
        *less, negative = self.subtract(word, self.modulus, self._bits + 2)
        pairs = zip(_sized(word, self._bits), less, strict=False)
        return [
            self.nor(self.nor(own, self.nor(negative)), self.nor(other, negative)) for own, other in pairs
        ]

    def barrett(self, word: Word) -> Word:
        reduction, width = self._reduction, self._bits + 1
        quotient = self._times(word, reduction.quotient, len(word) + 3)[reduction.quotient_bits :]
        return self._below_modulus(
            self.subtract(word, self._times(quotient, reduction.modulus, width), width)
        )

    def montgomery(self, word: Word) -> Word:
        """It also divides by the radix."""
        reduction, radix_bits = self._reduction, self._reduction.radix_bits
        width, multiple = radix_bits + self._bits + 1, self._times(word, reduction.inverse, radix_bits)
        return self._below_modulus(
            self.add(word, self._times(multiple, reduction.modulus, width), width)[radix_bits:]
        )


class Programs(NamedTuple):
    """Each gives a residue. A product is divided by Montgomery's radix."""

    product: Program
    sum: Program
    scaled_difference: Program
    """The first operand less the second, times the third."""


@cache
def programs(modulus: int) -> Programs:
    bits = modulus.bit_length()
    one, two, three = (Arithmetic(modulus, *[bits] * count) for count in (2, 2, 3))
    a, b, factor = three.operands
    difference = three.subtract(three.add(a, three.modulus, bits + 1), b, bits + 1)
    return Programs(
        one.program(one.montgomery(one.multiply(one.operands[0], one.operands[1]))),
        two.program(two.barrett(two.add(two.operands[0], two.operands[1], bits + 1))),
        three.program(three.montgomery(three.multiply(difference, factor))),
    )
