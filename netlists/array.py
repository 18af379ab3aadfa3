"""Gives the currents of a whole resistive array with all of its wires: by a sparse nodal solve, or as a deck.

ngspice needs over a minute for 128 by 128 cells, and the solve a fifth of a second. Both take cells as
linear, and every bit line as ending in a virtual ground. Both wires must have some resistance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse import block_array, dia_array, diags_array, eye_array, kron
from scipy.sparse.linalg import splu

from device_models.array_types import Floats
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import Deck, spice_number

_SHORT_CIRCUIT = 1e-6
"""This many ohms stand for a pitch of a word line whose only resistance is its driver's."""


def _wire_bands(nodes: int, pitch_resistance: float, source_resistance: float) -> Floats:
    """Return the tridiagonal conductance matrix of a wire whose node 0 leads to a fixed voltage.

    Args:
        nodes: The number of nodes along the wire.
        pitch_resistance: The resistance between neighbouring nodes, in ohms.
        source_resistance: The resistance between node 0 and the fixed voltage, in ohms.

    Returns:
        The upper, main and lower diagonal in siemens, shape (3, nodes), laid out as ``solve_banded`` wants.
    """
    links = np.full(nodes - 1, 1 / pitch_resistance)
    to_previous_node = np.append(1 / source_resistance, links)
    to_next_node = np.append(links, 0)
    upper = np.append(0, -links)
    lower = np.append(-links, 0)
    return np.array([upper, to_previous_node + to_next_node, lower])


@dataclass(frozen=True)
class CrossbarArray:
    """A crossbar whose word lines are driven at column 0, and whose bit lines are read after the last row."""

    circuit: ColumnCircuit
    cells: Floats
    """The conductance of each cell in siemens, shape (rows, columns)."""

    @property
    def _word_line_pitch(self) -> float:
        """The resistance between neighbouring cells of a word line, in ohms."""
        return self.circuit.word_line_resistance or _SHORT_CIRCUIT

    @property
    def _feed_resistance(self) -> float:
        """The resistance between a row's input and its first cell, in ohms."""
        return self.circuit.word_line_resistance + self.circuit.driver_resistance

    def _conductance_matrix(self) -> Any:
        """Return the sparse nodal matrix, in siemens.

        Each cell has a node on its word line and one on its bit line. All word line nodes come first, row by
        row, and then all bit line nodes in the same order.
        """
        rows, columns = self.cells.shape
        bit_line_pitch = self.circuit.bit_line_resistance

        word_line_bands = _wire_bands(columns, self._word_line_pitch, self._feed_resistance)
        word_line: Any = dia_array((word_line_bands, np.array([1, 0, -1])), shape=(columns, columns))
        # A bit line's fixed voltage is at its last node, so its matrix is mirrored.
        bit_line_bands = _wire_bands(rows, bit_line_pitch, bit_line_pitch)[:, ::-1]
        bit_line: Any = dia_array((bit_line_bands, np.array([-1, 0, 1])), shape=(rows, rows))

        word_lines = kron(eye_array(rows), word_line)
        bit_lines = kron(bit_line, eye_array(columns))
        cells: Any = diags_array(self.cells.ravel())
        return block_array([[word_lines + cells, -cells], [-cells, bit_lines + cells]], format="csc")

    def currents(self, voltages: Floats) -> Floats:
        """Solve the whole array.

        Args:
            voltages: The input of each row in volts, shape (reads, rows).

        Returns:
            The current out of each column in amperes, shape (reads, columns).
        """
        columns = self.cells.shape[1]
        # Each driver is a Norton source at the first node of its word line.
        first_word_line_nodes = slice(0, self.cells.size, columns)
        injected_currents = np.zeros((2 * self.cells.size, len(voltages)))
        injected_currents[first_word_line_nodes] = voltages.T / self._feed_resistance

        factorization = splu(self._conductance_matrix(), permc_spec="MMD_AT_PLUS_A")
        node_voltages = factorization.solve(injected_currents)
        last_bit_line_voltages = node_voltages[-columns:]
        return last_bit_line_voltages.T / self.circuit.bit_line_resistance

    def isolated_column_currents(self, voltages: Floats, position: int) -> Floats:
        """Solve one column with the other bit lines at 0 V, as the column's deck has them.

        Args:
            voltages: The input of each row in volts, shape (reads, rows).
            position: The index of the column.

        Returns:
            The current out of the column in amperes, shape (reads,).
        """
        rows = len(self.cells)
        state = ColumnState(self.cells, position, selected=np.ones(rows, dtype=bool))
        series_resistance, shunt_resistance = self.circuit.word_lines(state)

        # Seen from the bit line, a row is its divided input, behind the word line's Thevenin resistance
        # and the cell in series.
        divider = shunt_resistance / (series_resistance + shunt_resistance)
        cells = self.cells[:, position]
        row_conductance = cells / (1 + cells * series_resistance * divider)
        injected_currents = voltages * divider * row_conductance

        pitch = self.circuit.bit_line_resistance
        bands = _wire_bands(rows, pitch, pitch)[::-1, ::-1].copy()  # The fixed voltage is at the last node.
        bands[1] += row_conductance
        node_voltages = solve_banded((1, 1), bands, injected_currents.T)
        return node_voltages[-1] / pitch

    def deck(self, voltages: Floats) -> Deck:
        """Return one read of these row voltages, shape (rows,). ``vout<c>#branch`` is column c's current."""
        rows, columns = self.cells.shape
        lines = [f"Vout{column} b{rows}_{column} 0 0" for column in range(columns)]
        for row in range(rows):
            lines.append(f"V{row} in{row} 0 {spice_number(voltages[row])}")
            for column in range(columns):
                lines += self._crosspoint(row, column)
        return Deck(f"Crossbar array, {rows} by {columns}", tuple(lines))

    def _crosspoint(self, row: int, column: int) -> list[str]:
        """Return one cell, with the pitch of word line before it and the pitch of bit line after it."""
        if column == 0:
            previous_node = f"in{row}"
            word_line_resistance = self._feed_resistance or _SHORT_CIRCUIT
        else:
            previous_node = f"w{row}_{column - 1}"
            word_line_resistance = self._word_line_pitch
        label = f"{row}_{column}"
        return [
            f"Rw{label} {previous_node} w{label} {spice_number(word_line_resistance)}",
            f"Rc{label} w{label} b{label} {spice_number(1 / self.cells[row, column])}",
            f"Rb{label} b{label} b{row + 1}_{column} {spice_number(self.circuit.bit_line_resistance)}",
        ]
