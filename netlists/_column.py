"""A crossbar column with its bit line, and the word lines that reach it through the rest of the array."""

from dataclasses import dataclass

import numpy as np

from device_models._arrays import Bools, Floats
from netlists._deck import OPEN_CIRCUIT, Deck, call, number

_FLOOR = 1e-30
"""Siemens. A drawn conductance below this, such as a negative one, becomes an open cell."""


@dataclass(frozen=True)
class ColumnState:
    """One read of one column. Row 0 is farthest from the TIA, and column 0 is nearest to the drivers."""

    array: Floats
    """Siemens, shape (rows, columns)."""
    position: int
    """The column that is read."""
    active: Bools
    """The rows that are driven, shape (rows,). The others are grounded."""


@dataclass(frozen=True)
class ColumnCircuit:
    rows: int
    read_voltage: float
    word_line_resistance: float
    """Ohms per cell pitch, like the bit line's."""
    bit_line_resistance: float

    def _word_lines(self, state: ColumnState) -> tuple[Floats, Floats]:
        """The series and shunt resistance that equal each row's ladder, with other bit lines at 0 V."""
        pitch = self.word_line_resistance
        voltage, resistance = np.ones(self.rows), np.full(self.rows, pitch)
        for cells in state.array.T[: state.position]:
            divider = 1 / (1 + resistance * cells)
            voltage, resistance = voltage * divider, resistance * divider + pitch
        beyond = np.zeros(self.rows)
        for cells in state.array.T[: state.position : -1]:
            beyond = (beyond + cells) / (1 + pitch * (beyond + cells))
        shunt = (1 - voltage) / resistance + beyond
        return resistance / voltage, 1 / np.maximum(shunt, 1 / OPEN_CIRCUIT)

    def values(self, state: ColumnState) -> dict[str, float]:
        """What to alter in a loaded deck to put it in this state."""
        parts = {
            "v{}": state.active * self.read_voltage,
            "r.xcell{}.rcell": 1 / np.maximum(state.array[:, state.position], _FLOOR),
        }
        if self.word_line_resistance:
            parts["r.xword{}.rseries"], parts["r.xword{}.rshunt"] = self._word_lines(state)
        return {
            device.format(row): value
            for device, values in parts.items()
            for row, value in enumerate(values.tolist())
        }

    def deck(self, state: ColumnState) -> Deck:
        """The column into a virtual ground. ``v(current)`` is its output in amperes."""
        values = self.values(state)
        bit = [f"bit{row}" if self.bit_line_resistance else "out" for row in range(self.rows)] + ["out"]
        lines = []
        for row in range(self.rows):
            word = f"in{row}"
            lines.append(f"V{row} {word} 0 {number(values[f'v{row}'])}")
            if self.word_line_resistance:
                word = f"word{row}"
                ladder = {f"r_{part}": values[f"r.xword{row}.r{part}"] for part in ("series", "shunt")}
                lines.append(call(f"word{row}", f"in{row} {word}", "word_line", **ladder))
            lines.append(
                call(f"cell{row}", f"{word} {bit[row]}", "cell", r_cell=values[f"r.xcell{row}.rcell"])
            )
            if self.bit_line_resistance:
                nodes = f"{bit[row]} {bit[row + 1]}"
                lines.append(call(f"bit{row}", nodes, "bit_line", r_pitch=self.bit_line_resistance))
        lines += ["Vsense out 0 dc 0 ac 1", "Hsense current 0 Vsense 1"]
        return Deck(f"Crossbar column {state.position}, {self.rows} rows", ("column",), tuple(lines))
