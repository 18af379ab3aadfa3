"""A whole resistive array with all of its wires: as a deck, and by a sparse nodal solve.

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

_SHORT = 1e-6
"""Ohms, for a word line whose only resistance is its driver's."""


def _wire(nodes: int, pitch: float, to_source: float) -> Floats:
    """The three bands of conductance, upper first, of a wire whose node 0 leads to a fixed voltage."""
    links = np.full(nodes - 1, 1 / pitch)
    return np.array(
        [np.append(0, -links), np.append(1 / to_source, links) + np.append(links, 0), np.append(-links, 0)]
    )


@dataclass(frozen=True)
class Array:
    circuit: ColumnCircuit
    cells: Floats
    """Siemens, shape (rows, columns)."""

    def currents(self, voltages: Floats) -> Floats:
        """Each column's, shape (reads, columns), for row voltages of shape (reads, rows)."""
        (rows, columns), circuit = self.cells.shape, self.circuit
        pitch, bit_pitch = circuit.word_line_resistance or _SHORT, circuit.bit_line_resistance
        feed = circuit.word_line_resistance + circuit.driver_resistance
        word, bit = _wire(columns, pitch, feed), _wire(rows, bit_pitch, bit_pitch)[:, ::-1]
        along: Any = dia_array((word, np.array([1, 0, -1])), shape=(columns, columns))
        down: Any = dia_array((bit, np.array([-1, 0, 1])), shape=(rows, rows))
        word_lines, bit_lines = kron(eye_array(rows), along), kron(down, eye_array(columns))
        cells: Any = diags_array(self.cells.ravel())
        matrix = block_array([[word_lines + cells, -cells], [-cells, bit_lines + cells]], format="csc")
        sources = np.zeros((2 * self.cells.size, len(voltages)))
        sources[: self.cells.size : columns] = voltages.T / feed
        return splu(matrix, permc_spec="MMD_AT_PLUS_A").solve(sources)[-columns:].T / bit_pitch

    def lone_currents(self, voltages: Floats, position: int) -> Floats:
        """One column's, shape (reads,), with the other bit lines at 0 V as the column's deck has them."""
        rows, pitch = len(self.cells), self.circuit.bit_line_resistance
        series, shunt = self.circuit.word_lines(ColumnState(self.cells, position, np.ones(rows, dtype=bool)))
        divider, cell = shunt / (series + shunt), self.cells[:, position]
        branch = cell / (1 + cell * series * divider)
        bands = _wire(rows, pitch, pitch)[::-1, ::-1].copy()
        bands[1] += branch
        return solve_banded((1, 1), bands, (voltages * divider * branch).T)[-1] / pitch

    def deck(self, voltages: Floats) -> Deck:
        """For one read. ``vout<c>#branch`` is column c's current."""
        (rows, columns), circuit = self.cells.shape, self.circuit
        lines = [f"Vout{c} b{rows}_{c} 0 0" for c in range(columns)]
        for r in range(rows):
            lines.append(f"V{r} in{r} 0 {spice_number(voltages[r])}")
            for c in range(columns):
                before = f"w{r}_{c - 1}" if c else f"in{r}"
                ohms = circuit.word_line_resistance + (0 if c else circuit.driver_resistance)
                lines.append(f"Rw{r}_{c} {before} w{r}_{c} {spice_number(ohms or _SHORT)}")
                lines.append(f"Rc{r}_{c} w{r}_{c} b{r}_{c} {spice_number(1 / self.cells[r, c])}")
                lines.append(f"Rb{r}_{c} b{r}_{c} b{r + 1}_{c} {spice_number(circuit.bit_line_resistance)}")
        return Deck(f"Crossbar array, {rows} by {columns}", tuple(lines))
