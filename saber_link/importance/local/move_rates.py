"""How often and how far the chain moves each kind of variable. This decides only how fast it converges."""

from typing import NamedTuple

import numpy as np

from saber_link.importance.tags import Kind


class Rates(NamedTuple):
    """How often a sweep moves each kind of variable."""

    key: float
    operand: float
    cell: float
    circuit: float
    rows_per_move: int = 1
    """Where each cell moves a score only a little, so many are drawn anew together."""

    def scaled(self, importance: float) -> "Rates":
        """Return the rates for a part whose gain is this share of its tag's largest."""
        factor = max(importance, LEAST_IMPORTANCE)
        return self._replace(cell=factor * self.cell, circuit=factor * self.circuit)


RATES = {
    Kind.MISREAD: Rates(key=0.4, operand=1.0, cell=2.0, circuit=24.0),
    Kind.CLIPPING: Rates(key=1.0, operand=1.0, cell=0.01, circuit=0.01),
    Kind.SUM: Rates(key=0.12, operand=0.12, cell=1.0, circuit=8.0),
}
CELL_REACHES = np.array([0, 0, 3, 3, 3, 3, 3, 12.0])
CIRCUIT_REACHES = np.array([0, 0.4, 1.2, 3, 3, 3, 6, 12.0])
"""Short steps suit a variable that holds a level at its threshold, and long ones reach a heavy tail."""
LEAST_IMPORTANCE = 0.03
MOST_ROWS_PER_MOVE = 16
READS_PER_ROW_MOVED = 6
CHEAP_LINES = 60
CHEAP_READS = 250
CHEAP_IMPORTANCE = 60
"""A sum moves keys, inputs and circuits less often once it has more lines, reads or importance."""
CHEAP_CELLS = 4096
LEAST_KEY_FACTOR = 0.3
MOST_KEY_FACTOR = 4.0
"""A move of the key sums all cells on a fitted line's word lines, so its rate goes as one over those."""
LAST_ERROR_RATE = 20.0
"""This one variable has a wide range, of which a failure needs the very end."""
