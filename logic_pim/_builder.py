"""Assembles a program of NOR and NOT gates, one gate at a time.

A signal is the index of a wire, or one of the constants ``ZERO`` and ``ONE``.
"""

import numpy as np

from logic_pim._gates import Program

# The constants are negative so that they are no wire's index.
ZERO = -1
ONE = -2

Word = list[int]
"""The signals of a number's bits, the least significant first."""


class ProgramBuilder:
    """Collects gates. It makes none whose result is known, is made elsewhere or is never used.

    Args:
        widths: The number of bits of each operand.

    Attributes:
        operands: The word of each operand.
    """

    def __init__(self, *widths: int) -> None:
        self._widths = widths
        self.operands: list[Word] = []
        self._operand_wires = 0
        for width in widths:
            self.operands.append(list(range(self._operand_wires, self._operand_wires + width)))
            self._operand_wires += width
        self._gates: list[tuple[int, int]] = []
        self._wire_by_inputs: dict[tuple[int, int], int] = {}

    def nor(self, a: int, b: int = ZERO) -> int:
        """Return the NOR of two signals.

        >>> builder = ProgramBuilder(1)
        >>> builder.nor(0), builder.nor(builder.nor(0)), builder.nor(0, ONE) == ZERO
        (1, 0, True)
        """
        are_complements = self._wire_by_inputs.get((a, a)) == b
        if ONE in (a, b) or are_complements:
            return ZERO
        wires = sorted({a, b} - {ZERO})
        if not wires:
            return ONE

        inputs = (wires[0], wires[-1])
        if inputs not in self._wire_by_inputs:
            output = self._operand_wires + len(self._gates)
            self._gates.append(inputs)
            self._wire_by_inputs[inputs] = output
            if len(wires) == 1:  # The NOT of this NOT is its input, and needs no gate.
                self._wire_by_inputs[output, output] = wires[0]
        return self._wire_by_inputs[inputs]

    def invert(self, a: int) -> int:
        """Return the NOT of a signal."""
        return self.nor(a)

    def both(self, a: int, b: int) -> int:
        """Return the AND of two signals."""
        return self.nor(self.invert(a), self.invert(b))

    def xnor(self, a: int, b: int) -> int:
        """Return a signal that is 1 where two signals are equal."""
        neither = self.nor(a, b)
        only_b = self.nor(a, neither)
        only_a = self.nor(b, neither)
        return self.nor(only_b, only_a)

    def select(self, condition: int, if_one: int, if_zero: int) -> int:
        """Return one of two signals, by the value of a third."""
        first_gives_zero = self.nor(if_one, self.invert(condition))
        second_gives_zero = self.nor(if_zero, condition)
        return self.nor(first_gives_zero, second_gives_zero)

    def program(self, result: Word) -> Program:
        """Return a program of only those gates on which this result depends."""
        is_used = np.zeros(self._operand_wires + len(self._gates), dtype=bool)
        is_used[: self._operand_wires] = True
        is_used[result] = True
        for gate in reversed(range(len(self._gates))):
            if is_used[self._operand_wires + gate]:
                is_used[list(self._gates[gate])] = True

        used_gates = np.array(self._gates)[is_used[self._operand_wires :]]
        new_wire_indices = np.cumsum(is_used) - 1
        return Program(self._widths, new_wire_indices[used_gates], new_wire_indices[result])
