"""Writes a crossbar column with its bit line, and the word lines that reach it through the rest of the array.

Each row is this chain, from which a wire without resistance and a missing selector are left out::

    in<row> -- word line -- cell -- selector -- one pitch of bit line -- the next row, or the output

A ``tag`` goes before each row's number in the names of nodes and instances, so that one deck can hold several
columns. They all share the row inputs ``in0``, ``in1`` and so on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from device_models.array_types import Bools, Floats
from netlists.deck import (
    GATE_CURRENT_TOLERANCE,
    OPEN_CIRCUIT,
    Deck,
    built_in_circuit,
    instance_line,
    spice_number,
)
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors, variable_name

_LEAST_CONDUCTANCE = 1e-30
"""A drawn conductance below this many siemens, such as a negative one, becomes an open cell."""
_DRAIN_FARADS_PER_METRE = 0.9e-9
"""A transistor's junction and overlap have about this capacitance for its width, in any process."""

# These are ngspice's names of the devices that a column's state sets, with {} for the row.
_BUILT_IN_CELL_RESISTOR = "r.xcell{}.rcell"
_USER_CELL_RESISTOR = "r.xselect{}.rcell"
_NOISE_RESISTOR = "r.xnoise{}.rcell"
_SERIES_RESISTOR = "r.xword{}.rseries"
_SHUNT_RESISTOR = "r.xword{}.rshunt"
_GATE_SOURCE = "vgate{}"

_CURRENT_METER = ("Vsense out 0 dc 0 ac 1", "Hsense current 0 Vsense 1")


@dataclass(frozen=True)
class ColumnState:
    """One column of one chip. Row 0 is farthest from the TIA, and column 0 is nearest to the drivers."""

    array: Floats
    """The conductance of every cell of the array in siemens, shape (rows, columns)."""
    position: int
    """The index of the column that is read."""
    selected: Bools
    """Which rows are in the group that is being read, shape (rows,). Selectors cut the others off."""
    cell_states: Floats | None = None
    """With a compact cell model, these are the cells' state variables, such as their filament gaps."""
    adds_noise: bool = False
    """Whether those cells are given a resistor's thermal noise, since their model has none."""


@dataclass(frozen=True)
class CompactState:
    """The parameter that sets a compact cell model's conductance, with any limits that its user gives it."""

    parameter: str
    lowest: float | None = None
    highest: float | None = None


@dataclass(frozen=True)
class SelectorLoad:
    """The capacitance that a column's selectors hang on its TIA, which changes how that settles."""

    selector: Subcircuit
    process: Process
    on: int
    """The number of selectors that are on."""
    off: int
    """The number of selectors that are off."""

    @property
    def estimated_capacitance(self) -> float:
        """About the farads that they add to the bit line. A user's are taken to be as wide as ours."""
        process = self.process
        wide = 2.0 if self.selector.origin else dict(self.selector.parameters).get("wide", 2.0)
        width = max(wide * process.length, process.least_width) * (
            process.library.unit if process.library else 1
        )
        return (self.on + self.off) * width * _DRAIN_FARADS_PER_METRE

    def elements(self, node: str) -> list[str]:
        """Return lines that load a node as all of the selectors would.

        Only two are simulated, one on and one off, without variation of their parameters. They hang on a copy
        of the node, and their currents are multiplied and then drawn from the node itself.
        """
        return [
            GATE_CURRENT_TOLERANCE,
            *self.process.transistors(),
            f"Ecopy copy 0 {node} 0 1",
            *self._bias_and_multiplier("on", node, self.on, gate_voltage=self.process.supply),
            *self._bias_and_multiplier("off", node, self.off, gate_voltage=0.0),
            *self._nominal_selectors(),
        ]

    @staticmethod
    def _bias_and_multiplier(name: str, node: str, count: int, gate_voltage: float) -> list[str]:
        """Return the bias of one selector, and the source that draws ``count`` times its current."""
        return [
            f"Vgate_{name} gate_{name} 0 {spice_number(gate_voltage)}",
            f"Rcell_{name} cell_{name} 0 1e12 noisy=0",
            f"Vbit_{name} copy bit_{name} 0",
            f"Fload_{name} {node} 0 Vbit_{name} {count}",
        ]

    def _nominal_selectors(self) -> list[str]:
        """Return the two selectors."""
        nominal_selector = replace(self.selector, sigmas=(), absolute_sigmas=())
        nodes = {"load_on": "cell_on bit_on gate_on", "load_off": "cell_off bit_off gate_off"}
        return nominal_selector.instances(nodes)


@dataclass(frozen=True)
class ColumnCircuit:
    """The cells and wires of a column, whatever the cells hold."""

    rows: int
    read_voltage: float
    """The voltage on an active row, in volts."""
    word_line_resistance: float
    """The word line's resistance, in ohms per cell pitch."""
    bit_line_resistance: float
    """The bit line's resistance, in ohms per cell pitch."""
    driver_resistance: float = 0.0
    """The output resistance of a row's driver, in ohms."""
    nonlinearity: float = 0.0
    """A cell's current goes as sinh(nonlinearity * V / read_voltage). At 0, cells are linear."""
    selector: Subcircuit | None = None
    """A selector with the pins ``cell bit gate``, or a user's whole cell with the pins ``word bit gate``."""
    process: Process = field(default_factory=Process)
    compact_state: CompactState | None = None
    """If it is given, ``selector`` is a whole cell that is set by this parameter, and not by a resistor."""

    @property
    def has_user_cell(self) -> bool:
        """Whether ``selector`` is a user's whole cell, which holds the memory element too."""
        return self.selector is not None and (self.selector.is_cell or self.compact_state is not None)

    @property
    def _cell_resistor(self) -> str:
        """ngspice's name of a cell's resistor, with {} for the row."""
        if self.compact_state:
            return _NOISE_RESISTOR
        return _USER_CELL_RESISTOR if self.has_user_cell else _BUILT_IN_CELL_RESISTOR

    @property
    def has_word_lines(self) -> bool:
        """Whether any resistance lies between a row's input and its cell."""
        return bool(self.word_line_resistance or self.driver_resistance)

    def word_lines(self, state: ColumnState) -> tuple[Floats, Floats]:
        """Reduce each row's driver, word line and other cells to two resistors.

        With the other bit lines at 0 V, a row is a resistor ladder. Seen from the column that is read, it
        equals a series resistor from the row's input and a shunt resistor to ground.

        Returns:
            The series and the shunt resistances in ohms, each of shape (rows,).
        """
        pitch = self.word_line_resistance
        columns = state.array.T

        # Walk from the driver to this column, keeping the Thevenin equivalent for an input of 1 V.
        voltage = np.ones(self.rows)
        resistance = np.full(self.rows, pitch + self.driver_resistance)
        for cells in columns[: state.position]:
            divider = 1 / (1 + resistance * cells)
            voltage = voltage * divider
            resistance = resistance * divider + pitch

        # Walk from the far end back to this column, keeping the conductance of all that lies beyond.
        conductance_beyond = np.zeros(self.rows)
        for cells in columns[: state.position : -1]:
            load = conductance_beyond + cells
            conductance_beyond = load / (1 + pitch * load)

        series_resistance = resistance / voltage
        shunt_conductance = (1 - voltage) / resistance + conductance_beyond
        shunt_resistance = 1 / np.maximum(shunt_conductance, 1 / OPEN_CIRCUIT)
        return series_resistance, shunt_resistance

    def values(self, state: ColumnState, tag: str = "") -> dict[str, float]:
        """Return what to alter in a loaded deck to put it in this state, in ohms and volts."""
        conductances = np.maximum(state.array[:, state.position], _LEAST_CONDUCTANCE)
        if self.compact_state:
            conductances = np.where(state.selected & state.adds_noise, conductances, _LEAST_CONDUCTANCE)
        row_values: dict[str, Floats] = {self._cell_resistor: 1 / conductances}
        if self.has_word_lines:
            series_resistance, shunt_resistance = self.word_lines(state)
            row_values[_SERIES_RESISTOR] = series_resistance
            row_values[_SHUNT_RESISTOR] = shunt_resistance
        if self.selector:
            row_values[_GATE_SOURCE] = np.where(state.selected, self.process.supply, 0.0)

        values = {}
        for device, value_of_each_row in row_values.items():
            for row, value in enumerate(value_of_each_row.tolist()):
                values[device.format(f"{tag}{row}")] = value
        return values

    def parameters(self, state: ColumnState, tag: str = "") -> dict[str, float]:
        """Return the ``.param`` values that put compact cells in this state. Other cells need none."""
        if not self.compact_state:
            return {}
        assert state.cell_states is not None
        names = (variable_name(f"select{tag}{row}", self.compact_state.parameter) for row in range(self.rows))
        return dict(zip(names, state.cell_states.tolist(), strict=True))

    def mismatch_parameters(self, transistors: Transistors, tag: str = "") -> list[MismatchParameter]:
        """Return what varies in the selectors, row by row. Each row has the same number of parameters."""
        if not self.selector:
            return []
        parameters = []
        for row in range(self.rows):
            instance = f"select{tag}{row}"
            parameters += self.selector.mismatch_parameters(instance, transistors, self.process.mismatch)
        return parameters

    def elements(self, state: ColumnState, output: str, tag: str = "", capacitance: float = 0.0) -> list[str]:
        """Return everything between the row inputs and the output node.

        Args:
            state: The cells' conductances and the selected rows.
            output: The node at the foot of the bit line.
            tag: What tells this column's names from those of others in the deck.
            capacitance: The bit line's capacitance, in farads per cell pitch.
        """
        values = self.values(state, tag) | self.parameters(state, tag)
        labels = [f"{tag}{row}" for row in range(self.rows)]
        bit_nodes = [f"bit{label}" if self.bit_line_resistance else output for label in labels]
        bit_nodes.append(output)

        lines = [self.process.temperature_line, built_in_circuit("column")]
        for row, label in enumerate(labels):
            word_node = f"in{row}"
            if self.has_word_lines:
                word_node = f"word{label}"
                lines.append(self._word_line(label, f"in{row} {word_node}", values))
            lines += self._cell_and_selector(label, word_node, bit_nodes[row], values)
            if self.bit_line_resistance:
                nodes = f"{bit_nodes[row]} {bit_nodes[row + 1]}"
                pitch = self.bit_line_resistance
                lines.append(instance_line(f"bit{label}", nodes, "bit_line", r_pitch=pitch))
            if capacitance:
                lines.append(f"Cbit{label} {bit_nodes[row]} 0 {spice_number(capacitance)}")
        if self.selector:
            lines += self.process.transistors()
        return lines

    @staticmethod
    def _word_line(label: str, nodes: str, values: Mapping[str, float]) -> str:
        """Return the two resistors that stand for one row's word line."""
        return instance_line(
            f"word{label}",
            nodes,
            "word_line",
            r_series=values[_SERIES_RESISTOR.format(label)],
            r_shunt=values[_SHUNT_RESISTOR.format(label)],
        )

    def _cell_and_selector(
        self, label: str, word_node: str, bit_node: str, values: Mapping[str, float]
    ) -> list[str]:
        """Return what lies between one row's word line and the bit line."""
        r_cell = values[self._cell_resistor.format(label)]
        if not self.selector:
            return [self._built_in_cell(label, f"{word_node} {bit_node}", r_cell)]

        lines = []
        if self.has_user_cell:
            selector_input = word_node
        else:
            selector_input = f"inner{label}"
            lines.append(self._built_in_cell(label, f"{word_node} {selector_input}", r_cell))
        gate_voltage = values[_GATE_SOURCE.format(label)]
        lines.append(f"Vgate{label} gate{label} 0 {spice_number(gate_voltage)}")
        nodes = f"{selector_input} {bit_node} gate{label}"
        instance = f"select{label}"
        if not self.compact_state:
            return lines + self.selector.instances({instance: nodes}, r_cell=r_cell)
        parameter = self.compact_state.parameter
        lines.append(instance_line(f"noise{label}", f"{word_node} {bit_node}", "cell_noise", r_cell=r_cell))
        return lines + self.selector.instances(
            {instance: nodes}, {parameter: values[variable_name(instance, parameter)]}
        )

    def _built_in_cell(self, label: str, nodes: str, r_cell: float) -> str:
        """Return a cell that has this resistance at the read voltage, in ohms."""
        if not self.nonlinearity:
            return instance_line(f"cell{label}", nodes, "linear_cell", r_cell=r_cell)
        return instance_line(
            f"cell{label}",
            nodes,
            "sinh_cell",
            r_cell=r_cell,
            v_read=self.read_voltage,
            steepness=self.nonlinearity,
        )

    def deck(self, state: ColumnState, active: Bools) -> Deck:
        """Return one read. The ``active`` rows, shape (rows,), are driven and the others are grounded."""
        voltages = self._row_voltages(active)
        drivers = [f"V{row} in{row} 0 {spice_number(voltages[row])}" for row in range(self.rows)]
        return self._deck(state, drivers)

    def lone_cell_deck(self, cell_state: float) -> Deck:
        """Return one compact cell, ``Xcell``, without variation and at the read voltage."""
        assert self.selector
        assert self.compact_state
        cell = replace(self.selector, sigmas=(), absolute_sigmas=())
        lines = (
            self.process.temperature_line,
            *self.process.transistors(),
            f"Vword word 0 {spice_number(self.read_voltage)}",
            f"Vgate gate 0 {spice_number(self.process.supply)}",
            *cell.instances({"cell": "word out gate"}, {self.compact_state.parameter: cell_state}),
            *_CURRENT_METER,
        )
        return Deck("One cell", lines)

    def stepped_deck(self, state: ColumnState, active: Bools, capacitance: float) -> Deck:
        """Return one read whose inputs step at time 0, with this many farads on each pitch of bit line."""
        voltages = self._row_voltages(active)
        drivers = [
            f"V{row} in{row} 0 pwl(0 0 1e-13 {spice_number(voltages[row])})" for row in range(self.rows)
        ]
        tolerances = [GATE_CURRENT_TOLERANCE] if self.selector else []
        return self._deck(state, [*drivers, *tolerances], capacitance)

    def swept_deck(self, state: ColumnState) -> Deck:
        """Return a deck that makes many reads in one DC sweep of ``Vread``.

        Each row's inputs are packed into the voltage of its source ``Vbits<row>``, as ``swept_values`` gives
        it. When ``Vread`` is k, the row is driven by bit k of that voltage.
        """
        drivers = [self._swept_driver(row) for row in range(self.rows)]
        deck = self._deck(state, drivers)
        place_value = (
            "Vread read 0 0",
            "Bplace place 0 V=floor(2**v(read)+0.5)",
            ".nodeset v(place)=1",
        )
        return Deck(deck.title, deck.elements + place_value)

    @staticmethod
    def swept_values(inputs: Bools) -> dict[str, float]:
        """Return what to alter in a swept deck to make it read these inputs, shape (reads, rows)."""
        place_values = 2.0 ** np.arange(len(inputs))
        packed_inputs = place_values @ inputs
        return {f"vbits{row}": packed for row, packed in enumerate(packed_inputs.tolist())}

    def _swept_driver(self, row: int) -> str:
        """Return the driver that picks one bit out of a row's packed inputs."""
        shifted = f"(v(bits{row})+0.5)/v(place)"
        bit = f"(floor({shifted})-2*floor({shifted}/2))"
        return f"Vbits{row} bits{row} 0 0\nB{row} in{row} 0 V={spice_number(self.read_voltage)}*{bit}"

    def _row_voltages(self, active: Bools) -> Floats:
        """Return the voltage of each row's input, shape (rows,)."""
        return np.where(active, self.read_voltage, 0.0)

    def _deck(self, state: ColumnState, drivers: Sequence[str], capacitance: float = 0.0) -> Deck:
        """Return the column between these drivers and a virtual ground. ``v(current)`` is in amperes."""
        lines = (
            *self.elements(state, "out", capacitance=capacitance),
            *drivers,
            *_CURRENT_METER,
        )
        return Deck(f"Crossbar column {state.position}, {self.rows} rows", lines)
