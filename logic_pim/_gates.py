"""Runs programs of NOR and NOT gates on all rows of a memory block at once, each row with its own faults.

A wire is a column of cells, with one bit in each row. Its bits are packed 64 rows to an integer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled

PackedWires = NDArray[np.uint64]
"""The bit of every wire in every row, shape (wires, packs of 64 rows)."""
_ROWS_PER_PACK = 64

# A fault has one of four targets. The numbers of the first two are also their columns in Program.gates.
FIRST_INPUT = 0
SECOND_INPUT = 1
OUTPUT = 2
SETTING = 3
"""This is the operation that sets a gate's output to 1 before the gate runs."""

FAULT_TABLE_SHAPE = (4, 2, 3)
"""A fault table is indexed by the target, the gate's number of inputs less one, and how many are 1."""


class FaultCandidates(NamedTuple):
    """Faults that may happen, in the order of their gates.

    A fault's probability depends on the bits that its gate meets, which only the run shows. A candidate
    becomes a fault if its draw is below that probability.
    """

    sites: Ints
    """The gate, the row and the target of each candidate, shape (candidates, 3)."""
    draws: Floats
    """A random number for each candidate, shape (candidates,)."""
    fault_table: Floats
    """The probability of each fault, shape ``FAULT_TABLE_SHAPE``."""


NO_FAULTS = FaultCandidates(np.zeros((0, 3), np.int64), np.zeros(0), np.zeros(FAULT_TABLE_SHAPE))


@compiled()
def _run_gates(gates: Ints, wires: PackedWires, faults: FaultCandidates) -> None:
    """Fill in each gate's output wire in turn, and apply that gate's faults before the next one runs."""
    sites, draws, fault_table = faults
    operand_wires = len(wires) - len(gates)
    candidate = 0
    for gate in range(len(gates)):
        first = gates[gate, 0]
        second = gates[gate, 1]
        output = operand_wires + gate
        for pack in range(wires.shape[1]):
            wires[output, pack] = ~(wires[first, pack] | wires[second, pack])

        while candidate < len(draws) and sites[candidate, 0] == gate:
            row = sites[candidate, 1]
            target = sites[candidate, 2]
            pack = row // _ROWS_PER_PACK
            row_mask = np.uint64(1) << np.uint64(row % _ROWS_PER_PACK)
            is_nor = first != second
            inputs_at_one = 0
            if wires[first, pack] & row_mask:
                inputs_at_one += 1
            if is_nor and wires[second, pack] & row_mask:
                inputs_at_one += 1

            if draws[candidate] < fault_table[target, int(is_nor), inputs_at_one]:
                if target == OUTPUT and inputs_at_one:  # The output fails to switch, and stays at 1.
                    wires[output, pack] |= row_mask
                else:  # The output switches when it should not, or was never set.
                    wires[output, pack] &= ~row_mask
                if (
                    target < OUTPUT
                ):  # An input that is overwritten stays so, and is taken to switch the output.
                    wires[gates[gate, target], pack] |= row_mask
            candidate += 1


@dataclass(frozen=True, eq=False)
class Program:
    """A sequence of gates. The first wires hold the operands' bits, and then each gate has one."""

    widths: tuple[int, ...]
    """The number of bits of each operand."""
    gates: Ints
    """The two wires that each gate reads, shape (gates, 2). For a NOT they are the same."""
    outputs: Ints
    """The wires of the result, the least significant first."""

    def __call__(self, *operands: Ints, faults: FaultCandidates = NO_FAULTS) -> Ints:
        """Return each row's result. It and each operand have the shape (rows,)."""
        packed_bits = self.wires(operands, faults)[self.outputs].view(np.uint8)
        bits = np.unpackbits(packed_bits, axis=1, count=len(operands[0]), bitorder="little")
        place_values = 1 << np.arange(len(bits))
        return place_values @ bits

    def wires(self, operands: Sequence[Ints], faults: FaultCandidates = NO_FAULTS) -> PackedWires:
        """Run the program, and return what every wire holds in the end."""
        operand_wires = self._packed(operands)
        wires = np.empty((len(operand_wires) + len(self.gates), operand_wires.shape[1]), np.uint64)
        wires[: len(operand_wires)] = operand_wires
        _run_gates(self.gates, wires, faults)
        return wires

    def _packed(self, operands: Sequence[Ints]) -> PackedWires:
        """Return a wire for each bit of each operand. Rows of zeros fill up the last pack."""
        bits_of_operands = []
        for values, width in zip(operands, self.widths, strict=True):
            shifts = np.arange(width)[:, None]
            bits_of_operands.append((values >> shifts) & 1)
        rows = len(operands[0])
        padded_rows = math.ceil(rows / _ROWS_PER_PACK) * _ROWS_PER_PACK
        bits = np.zeros((sum(self.widths), padded_rows), np.uint8)
        bits[:, :rows] = np.vstack(bits_of_operands)
        return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
