"""A crossbar column with its bit line, and the word lines that reach it through the rest of the array."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from device_models.array_types import Bools, Floats
from netlists.deck import OPEN_CIRCUIT, Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors

_FLOOR = 1e-30
"""Siemens. A drawn conductance below this, such as a negative one, becomes an open cell."""


@dataclass(frozen=True)
class ColumnState:
    """One column of one chip. Row 0 is farthest from the TIA, and column 0 is nearest to the drivers."""

    array: Floats
    """Siemens, shape (rows, columns)."""
    position: int
    selected: Bools
    """The group of rows that is being read, shape (rows,). Selectors cut the others off."""


@dataclass(frozen=True)
class SelectorLoad:
    """The capacitance that a column's selectors hang on its TIA, which changes how that settles."""

    selector: Subcircuit
    process: Process
    on: int
    off: int

    def elements(self, node: str) -> list[str]:
        """One that is on and one that is off, on a copy of the node, with their currents multiplied."""
        lines, pins = [*self.process.transistors(), f"Ecopy copy 0 {node} 0 1"], {}
        for name, count, gate in (("on", self.on, self.process.supply), ("off", self.off, 0.0)):
            pins[f"load_{name}"] = f"cell_{name} bit_{name} gate_{name}"
            lines += [
                f"Vgate_{name} gate_{name} 0 {spice_number(gate)}",
                f"Rcell_{name} cell_{name} 0 1e12 noisy=0",
            ]
            lines += [f"Vbit_{name} copy bit_{name} 0", f"Fload_{name} {node} 0 Vbit_{name} {count}"]
        return lines + replace(self.selector, sigmas=(), absolute_sigmas=()).instances(pins)


@dataclass(frozen=True)
class ColumnCircuit:
    rows: int
    read_voltage: float
    word_line_resistance: float
    """Ohms per cell pitch, like the bit line's."""
    bit_line_resistance: float
    driver_resistance: float = 0.0
    nonlinearity: float = 0.0
    selector: Subcircuit | None = None
    process: Process = field(default_factory=Process)

    @property
    def own_cell(self) -> bool:
        """The selector's subcircuit holds the cell too."""
        return bool(self.selector and self.selector.is_cell)

    @property
    def _resistor(self) -> str:
        return "r.xselect{}.rcell" if self.own_cell else "r.xcell{}.rcell"

    @property
    def has_word_lines(self) -> bool:
        return bool(self.word_line_resistance or self.driver_resistance)

    def word_lines(self, state: ColumnState) -> tuple[Floats, Floats]:
        """The series and shunt resistance that equal each row's ladder, with other bit lines at 0 V."""
        pitch = self.word_line_resistance
        voltage, resistance = np.ones(self.rows), np.full(self.rows, pitch + self.driver_resistance)
        for cells in state.array.T[: state.position]:
            divider = 1 / (1 + resistance * cells)
            voltage, resistance = voltage * divider, resistance * divider + pitch
        beyond = np.zeros(self.rows)
        for cells in state.array.T[: state.position : -1]:
            beyond = (beyond + cells) / (1 + pitch * (beyond + cells))
        shunt = (1 - voltage) / resistance + beyond
        return resistance / voltage, 1 / np.maximum(shunt, 1 / OPEN_CIRCUIT)

    def values(self, state: ColumnState, tag: str = "") -> dict[str, float]:
        """What to alter in a loaded deck to put it in this state."""
        parts: dict[str, Floats] = {self._resistor: 1 / np.maximum(state.array[:, state.position], _FLOOR)}
        if self.has_word_lines:
            parts["r.xword{}.rseries"], parts["r.xword{}.rshunt"] = self.word_lines(state)
        if self.selector:
            parts["vgate{}"] = state.selected * self.process.supply
        return {
            device.format(f"{tag}{row}"): value
            for device, values in parts.items()
            for row, value in enumerate(values.tolist())
        }

    def mismatch_parameters(self, transistors: Transistors, tag: str = "") -> list[MismatchParameter]:
        """Row by row, the same number for each."""
        if not (selector := self.selector):
            return []
        names = (f"select{tag}{row}" for row in range(self.rows))
        return [
            mismatch_parameter
            for name in names
            for mismatch_parameter in selector.mismatch_parameters(name, transistors, self.process.mismatch)
        ]

    def elements(self, state: ColumnState, output: str, tag: str = "", capacitance: float = 0.0) -> list[str]:
        """Everything between the row inputs ``in0``, ``in1``, ... and the output node."""
        values, rows = self.values(state, tag), [f"{tag}{row}" for row in range(self.rows)]
        bits = [f"bit{row}" if self.bit_line_resistance else output for row in rows] + [output]
        shape = {"v_read": self.read_voltage, "steepness": self.nonlinearity} if self.nonlinearity else {}
        lines = [self.process.temperature_line, built_in_circuit("column")]
        for index, row in enumerate(rows):
            word, below = f"in{index}", f"inner{row}" if self.selector else bits[index]
            if self.has_word_lines:
                word = f"word{row}"
                ladder = {f"r_{part}": values[f"r.xword{row}.r{part}"] for part in ("series", "shunt")}
                lines.append(instance_line(f"word{row}", f"in{index} {word}", "word_line", **ladder))
            r_cell = values[self._resistor.format(row)]
            if not self.own_cell:
                cell = "sinh_cell" if shape else "linear_cell"
                lines.append(instance_line(f"cell{row}", f"{word} {below}", cell, r_cell=r_cell, **shape))
            if self.selector:
                pins = {f"select{row}": f"{word if self.own_cell else below} {bits[index]} gate{row}"}
                lines.append(f"Vgate{row} gate{row} 0 {spice_number(values[f'vgate{row}'])}")
                lines += self.selector.instances(pins, r_cell=r_cell)
            if self.bit_line_resistance:
                nodes = f"{bits[index]} {bits[index + 1]}"
                lines.append(instance_line(f"bit{row}", nodes, "bit_line", r_pitch=self.bit_line_resistance))
            if capacitance:
                lines.append(f"Cbit{row} {bits[index]} 0 {spice_number(capacitance)}")
        return lines + self.process.transistors() * bool(self.selector)

    def _deck(self, state: ColumnState, driver: Callable[[int], str], capacitance: float = 0.0) -> Deck:
        """The column into a virtual ground. ``v(current)`` is its output in amperes."""
        lines = [*self.elements(state, "out", capacitance=capacitance), *map(driver, range(self.rows))]
        lines += ["Vsense out 0 dc 0 ac 1", "Hsense current 0 Vsense 1"]
        return Deck(f"Crossbar column {state.position}, {self.rows} rows", tuple(lines))

    def deck(self, state: ColumnState, active: Bools) -> Deck:
        """One read. Inactive rows are grounded."""
        return self._deck(
            state, lambda row: f"V{row} in{row} 0 {spice_number(active[row] * self.read_voltage)}"
        )

    def stepped_deck(self, state: ColumnState, active: Bools, capacitance: float) -> Deck:
        """The same with capacitance on each pitch of bit line, and inputs that step at time 0."""
        volts = active * self.read_voltage
        return self._deck(
            state, lambda row: f"V{row} in{row} 0 pwl(0 0 1e-13 {spice_number(volts[row])})", capacitance
        )

    def swept_deck(self, state: ColumnState) -> Deck:
        """Many reads in one DC sweep of ``Vread``: read k drives each row with bit k of its ``Vbits``."""

        def driver(row: int) -> str:
            shifted = f"(v(bits{row})+0.5)/v(place)"
            bit = f"(floor({shifted})-2*floor({shifted}/2))"
            return f"Vbits{row} bits{row} 0 0\nB{row} in{row} 0 V={spice_number(self.read_voltage)}*{bit}"

        deck = self._deck(state, driver)
        index = "Vread read 0 0", "Bplace place 0 V=floor(2**v(read)+0.5)", ".nodeset v(place)=1"
        return Deck(deck.title, (*deck.elements, *index))

    @staticmethod
    def swept_values(inputs: Bools) -> dict[str, float]:
        """For inputs of shape (reads, rows)."""
        return {
            f"vbits{row}": bits for row, bits in enumerate((2.0 ** np.arange(len(inputs)) @ inputs).tolist())
        }
