"""Programs of NOR and NOT gates, which all rows of a block run at once, each with faults of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled

ZERO, ONE = -1, -2
Word = list[int]
"""Wires or constants, the least significant first."""
Wires = NDArray[np.uint64]
FIRST_INPUT, SECOND_INPUT, OUTPUT, SETTING = range(4)
"""Where a fault strikes."""


class Strikes(NamedTuple):
    """Possible faults, in the order of their gates. Each happens if its draw is below its chance."""

    places: Ints
    """Rows of gate, row and what is struck."""
    draws: Floats
    chances: Floats
    """By what is struck, the gate's inputs less one, and how many of them are 1."""


NO_STRIKES = Strikes(np.zeros((0, 3), np.int64), np.zeros(0), np.zeros((4, 2, 3)))


@compiled()
def _run(gates: Ints, wires: Wires, strikes: Strikes) -> None:
    places, draws, chances = strikes
    first, next_strike = len(wires) - len(gates), 0
    for gate in range(len(gates)):
        a, b, out = gates[gate, 0], gates[gate, 1], first + gate
        for word in range(wires.shape[1]):
            wires[out, word] = ~(wires[a, word] | wires[b, word])
        while next_strike < len(draws) and places[next_strike, 0] == gate:
            row, struck = places[next_strike, 1], places[next_strike, 2]
            word, bit = row >> 6, np.uint64(1) << np.uint64(row & 63)
            ones = int(wires[a, word] & bit != 0) + int(a != b and wires[b, word] & bit != 0)
            if draws[next_strike] < chances[struck, int(a != b), ones]:
                if struck == OUTPUT and ones:
                    wires[out, word] |= bit
                else:  # An input that is overwritten stays so, and is taken to switch the output.
                    wires[out, word] &= ~bit
                    if struck < OUTPUT:
                        wires[gates[gate, struck], word] |= bit
            next_strike += 1


@dataclass(frozen=True, eq=False)
class Program:
    widths: tuple[int, ...]
    """Of its operands, whose bits are the first wires. Then each gate has one."""
    gates: Ints
    """The two wires that each reads, which for a NOT are the same."""
    outputs: Ints

    def wires(self, operands: Sequence[Ints], strikes: Strikes = NO_STRIKES) -> Wires:
        """Shape (wires, words of 64 rows)."""
        rows = len(operands[0])
        bits = np.zeros((sum(self.widths), -(-rows // 64) * 64), np.uint8)
        pairs = zip(operands, self.widths, strict=True)
        bits[:, :rows] = np.vstack([values >> np.arange(width)[:, None] & 1 for values, width in pairs])
        wires = np.empty((len(bits) + len(self.gates), bits.shape[1] // 64), np.uint64)
        wires[: len(bits)] = np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
        _run(self.gates, wires, strikes)
        return wires

    def __call__(self, *operands: Ints, strikes: Strikes = NO_STRIKES) -> Ints:
        packed = self.wires(operands, strikes)[self.outputs].view(np.uint8)
        bits = np.unpackbits(packed, axis=1, count=len(operands[0]), bitorder="little")
        return (1 << np.arange(len(bits))) @ bits


class Builder:
    """Makes no gate whose result is known, is made elsewhere or is never used."""

    def __init__(self, *widths: int) -> None:
        self._widths, self._inputs = widths, sum(widths)
        self._gates: list[tuple[int, int]] = []
        self._made: dict[tuple[int, int], int] = {}
        self.operands = [own.tolist() for own in np.split(np.arange(self._inputs), np.cumsum(widths)[:-1])]

    def nor(self, a: int, b: int = ZERO) -> int:
        """
        >>> gates = Builder(1)
        >>> gates.nor(0), gates.nor(gates.nor(0)), gates.nor(0, ONE) == ZERO
        (1, 0, True)
        """
        if ONE in (a, b) or self._made.get((a, a)) == b:
            return ZERO
        if not (wires := sorted({a, b} - {ZERO})):
            return ONE
        if (key := (wires[0], wires[-1])) not in self._made:
            self._made[key] = out = self._inputs + len(self._gates)
            self._gates.append(key)
            if len(wires) == 1:
                self._made[out, out] = wires[0]
        return self._made[key]

    def program(self, result: Word) -> Program:
        used = np.arange(self._inputs + len(self._gates)) < self._inputs
        used[result] = True
        for wire in range(len(used) - 1, self._inputs - 1, -1):
            used[list(self._gates[wire - self._inputs])] |= used[wire]
        names = np.cumsum(used) - 1
        return Program(self._widths, names[np.array(self._gates)[used[self._inputs :]]], names[result])
