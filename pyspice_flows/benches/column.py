"""Holds the Monte Carlo bench of a crossbar column, and the coupling between columns that it leaves out.

In its tables, currents are in ON-cell currents and conductances are in ON-cell conductances.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models.array_types import Bools, Floats
from device_models.cell import Cell, CellSigmas
from netlists.array import CrossbarArray
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import Deck
from netlists.subcircuit import MismatchParameter, Transistors
from pyspice_flows.benches._monte_carlo import Draw, Row, collect_samples
from pyspice_flows.benches.cell_states import StateCurve, state_curve
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_NOISE_ANALYSIS = Analysis("noise v(current) vsense lin 1 1e6 1e6", ("onoise_spectrum", "inoise_spectrum"))
"""Thermal noise is white, so one frequency stands for all."""
_UNVARIED_SHARE = 0.25
"""This share of the chips has no cell variation, and so shows the error of IR drop alone."""
_STRESS_SHARE = 0.25
"""This share of the chips has ON cells of any density, so that the model's range covers every key."""
_STRESS_DENSITY_RANGE = (-0.1, 1.1)
"""A density is drawn from this range and then clipped, so that some chips are all OFF or all ON."""
_COUPLED_COLUMNS = 24
"""The coupling is tabulated for this many random columns of each array, at most."""

ColumnPattern = tuple[Bools, int, Bools, Bools]
"""A pattern says what a column holds and how it is read. Its four parts are:

- which cells of the whole array are ON, shape (rows, columns);
- the column's position in the array;
- which rows are in the group that is read, shape (rows,);
- which of those rows each read drives, shape (reads, rows).
"""


def _draw_stress_cells(shape: tuple[int, ...], position: int, rng: np.random.Generator) -> Bools:
    """Return an array's ON cells, with one random density in a column and another in all the others."""
    array_density, column_density = np.clip(rng.uniform(*_STRESS_DENSITY_RANGE, 2), 0, 1)
    on_cells = rng.random(shape) < array_density
    on_cells[:, position] = rng.random(len(on_cells)) < column_density
    return on_cells


@dataclass(frozen=True)
class ColumnBench:
    """The bench of one column, which is read into a virtual ground.

    Attributes:
        circuit: The column with its wires and selectors.
        cell: Its cells, with the shapes of their errors.
        sigma_limit: Each chip draws its relative programming sigma and read sigma between 0 and this.
        used_sigmas: Trials give compact cells up to these sigmas, so their model must reach that far.
    """

    circuit: ColumnCircuit
    cell: Cell
    sigma_limit: CellSigmas
    used_sigmas: CellSigmas | None = None

    @property
    def unit_current(self) -> float:
        """The current of one ON cell at the read voltage, in amperes."""
        return self.circuit.read_voltage / self.cell.r_on

    @property
    def couples(self) -> bool:
        """Whether current crosses between columns, which needs resistance in both word and bit lines."""
        return bool(self.circuit.has_word_lines and self.circuit.bit_line_resistance)

    def state(self, pattern: ColumnPattern) -> ColumnState:
        """Return the state of a column that holds a pattern with no variation."""
        on_cells, position, selected_rows, _ = pattern
        return self.column_state(self._nominal_conductances(on_cells), position, selected_rows)

    @property
    def state_curve(self) -> StateCurve | None:
        """The conductance of its compact cells against their state, or None if its cells are resistors."""
        if not self.circuit.compact_state:
            return None
        return state_curve(self.circuit, self.cell.r_on, self.cell.r_off)

    def column_state(self, conductances: Floats, position: int, selected_rows: Bools) -> ColumnState:
        """Return the state of one column in an array whose cells have these siemens."""
        column = ColumnState(conductances, position, selected_rows)
        return self.state_curve.applied_to(column) if self.state_curve else column

    def printable(self, pattern: ColumnPattern) -> str:
        """Return a deck for plain ngspice, which prints the current of a pattern's first read."""
        *_, inputs = pattern
        deck = self.circuit.deck(self.state(pattern), inputs[0])
        return deck.text(["op", f"let cells = v(current)/{self.unit_current!r}", "print v(current) cells"])

    def driver_share(self, columns: int) -> float:
        """Return the driver's share of the largest IR drop on a word line of this many columns."""
        return float(self.circuit.driver_resistance * columns / self._word_line_ohms(columns).sum())

    def sample(
        self, patterns: Iterable[ColumnPattern], rng: np.random.Generator, timeout: float
    ) -> pd.DataFrame:
        """Simulate a new chip for each pattern, with all of the pattern's reads in one DC sweep.

        Returns:
            A table with a row for each read. Besides ``status`` and ``message``, its columns are:

            - ``chip``: the pattern's number.
            - ``typical``: whether the chip holds the pattern's cells, and not cells of a random density.
            - ``position``, ``stored``, ``connected`` and ``word_line_load``: see ``_describe_column``.
            - ``programming_sigma``, ``read_sigma`` and their ``off_`` twins: the chip's relative sigmas.
            - ``programming_error`` and ``read_error``: each cell's relative error, shape (rows,).
            - ``variation``: a standard normal for each mismatch parameter of the selectors.
            - ``input`` and ``count``: the rows that the read drives, and how many ON cells they hold.
            - ``output``: the column's current.
            - ``conductance`` and ``noise_power``: the column's output conductance, and the power per hertz
              of its current noise. Both are at the chip's first read, whose count is ``first_count``.
        """

        def draws(transistors: Transistors) -> Iterator[Draw]:
            mismatch_parameters = self.circuit.mismatch_parameters(transistors)
            for chip, pattern in enumerate(patterns):
                yield self._draw_chip(chip, pattern, mismatch_parameters, rng)

        return collect_samples(self._blank_deck(), draws, self._measure, timeout)

    def coupling(self, patterns: Iterable[ColumnPattern], rng: np.random.Generator) -> pd.DataFrame:
        """Return what reads of whole arrays add to those of a lone column, by the nodal solver, not ngspice.

        Returns:
            A table with a row for each read of some columns of each pattern's array. Its ``output`` is the
            added current, and its other columns are as in ``sample``.
        """
        rows = []
        for chip, (on_cells, _, selected_rows, inputs) in enumerate(patterns):
            conductances = self._nominal_conductances(on_cells)
            if self.circuit.selector:
                conductances[~selected_rows] = 0
            array = CrossbarArray(self.circuit, conductances)
            row_volts = inputs.astype(float)  # At 1 V, a current times r_on is in ON-cell currents.
            coupled_currents = array.currents(row_volts)

            positions = rng.permutation(on_cells.shape[1])[:_COUPLED_COLUMNS]
            for position in positions.tolist():
                isolated_column_currents = array.isolated_column_currents(row_volts, position)
                added_currents = (coupled_currents[:, position] - isolated_column_currents) * self.cell.r_on
                description = self._describe_column(on_cells, position, selected_rows)
                for active_rows, added in zip(inputs, added_currents, strict=True):
                    rows.append(
                        {"status": "ok", "chip": chip, **description, "input": active_rows, "output": added}
                    )
        return pd.DataFrame(rows)

    def _nominal_conductances(self, on_cells: Bools) -> Floats:
        """Return a new array of each cell's conductance without variation, in siemens."""
        return self.cell.targets(on_cells) / self.cell.r_on

    def _blank_deck(self) -> Deck:
        """Return the deck that every chip alters: one column of OFF cells, with all of its rows selected."""
        off_cells = np.zeros((self.circuit.rows, 1), dtype=bool)
        all_rows = np.ones(self.circuit.rows, dtype=bool)
        deck = self.circuit.swept_deck(self.column_state(self._nominal_conductances(off_cells), 0, all_rows))
        return Deck(deck.title, (*deck.elements, ".save current onoise_spectrum inoise_spectrum"))

    def _word_line_ohms(self, columns: int) -> Floats:
        """Return the resistance from a row's source to each column, in ohms, shape (columns,).

        A perfect word line counts as one ohm a pitch, so that its loads are defined too.
        """
        pitch_ohms = self.circuit.word_line_resistance if self.circuit.has_word_lines else 1.0
        return self.circuit.driver_resistance + pitch_ohms * np.arange(1.0, columns + 1)

    def _describe_column(self, on_cells: Bools, position: int, selected_rows: Bools) -> dict[str, object]:
        """Return the table's entries that say where a column lies and what it holds.

        Besides its ``position``, they have a value for each row:

        - ``stored``: whether the column's cell is ON.
        - ``connected``: whether that cell loads the bit line. Without selectors, all do.
        - ``word_line_load``: the first-order IR drop on the word line at this column, as a share of the drop
          at the far end of a row of ON cells.
        """
        source_ohms = self._word_line_ohms(on_cells.shape[1])
        # Each cell's current lowers this column's voltage through the stretch of line that the two share.
        shared_ohms = np.minimum(source_ohms, source_ohms[position])
        word_line_load = self.cell.targets(on_cells) @ shared_ohms / source_ohms.sum()
        connected = selected_rows if self.circuit.selector else np.ones_like(selected_rows)
        return {
            "position": position,
            "stored": on_cells[:, position],
            "connected": connected,
            "word_line_load": word_line_load,
        }

    def _reachable_factors(self, stored: Bools) -> tuple[Floats | float, Floats | float]:
        """Return the least and the greatest factor that each cell's conductance can take."""
        curve = self.state_curve
        if curve is None:
            return 0.0, np.inf
        targets = self._nominal_conductances(stored)
        return curve.conductances[0] / targets, curve.conductances[-1] / targets

    def _draw_cell_errors(self, stored: Bools, rng: np.random.Generator) -> tuple[Row, Floats]:
        """Draw a chip's sigmas, and then the programming error and the read error of each cell of a column.

        Returns:
            The table's entries for these draws, and the factor on each cell's conductance, shape (rows,).
        """
        is_varied = rng.random() >= _UNVARIED_SHARE
        shares_of_limit = rng.random(2)
        if not is_varied:
            shares_of_limit = np.zeros(2)

        drawn: dict[str, object] = {}
        factors = np.ones(len(stored))
        least_factors, most_factors = self._reachable_factors(stored)
        error_sources = {"programming": self.cell.programming, "read": self.cell.reading}
        for (kind, distribution_with), share in zip(error_sources.items(), shares_of_limit, strict=True):
            sigmas = CellSigmas(share * self.sigma_limit.on, share * self.sigma_limit.off)
            errors = distribution_with(sigmas).draw(rng, stored)
            # The table holds the error that was simulated.
            errors = np.clip(errors, least_factors - factors, most_factors - factors)
            factors += errors
            drawn[f"{kind}_sigma"] = sigmas.on
            drawn[f"off_{kind}_sigma"] = sigmas.off
            drawn[f"{kind}_error"] = errors
        return drawn, factors

    def _draw_chip(
        self,
        chip: int,
        pattern: ColumnPattern,
        mismatch_parameters: list[MismatchParameter],
        rng: np.random.Generator,
    ) -> Draw:
        """Draw one chip, and return a row for each of its reads with the job that makes them all."""
        on_cells, position, selected_rows, inputs = pattern
        is_typical = rng.random() >= _STRESS_SHARE
        if not is_typical:
            on_cells = _draw_stress_cells(on_cells.shape, position, rng)
        stored = on_cells[:, position]
        drawn_errors, conductance_factors = self._draw_cell_errors(stored, rng)
        variation = rng.standard_normal(len(mismatch_parameters))

        counts = (stored & inputs).sum(axis=1).tolist()
        drawn = {
            "chip": chip,
            "typical": is_typical,
            **self._describe_column(on_cells, position, selected_rows),
            **drawn_errors,
            "variation": variation,
            "first_count": counts[0],  # The noise analysis sees the first read.
        }
        rows = [
            {**drawn, "input": active_rows, "count": count}
            for active_rows, count in zip(inputs, counts, strict=True)
        ]

        conductances = self._nominal_conductances(on_cells)
        conductances[:, position] *= conductance_factors
        job = self._sweep_job(self.column_state(conductances, position, selected_rows), inputs)
        return rows, job.with_mismatch(mismatch_parameters, variation)

    def _sweep_job(self, state: ColumnState, inputs: Bools) -> SpiceRun:
        """Return the job that reads a column with each of these inputs, and then finds its noise."""
        last_read = max(len(inputs) - 1, 1)  # ngspice cannot sweep a single point.
        sweep = Analysis(f"dc vread 0 {last_read} 1", ("v-sweep", "current"), end=last_read)
        values = self.circuit.values(state) | self.circuit.swept_values(inputs)
        return SpiceRun((sweep, _NOISE_ANALYSIS), values, self.circuit.parameters(state))

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Run one chip's job, and return the measurements of each of its reads."""
        sweep, noise = spice.run(job)
        current_noise = noise["onoise_spectrum"][0]
        # Referred to the source that holds the bit line, the noise is divided by the column's conductance.
        voltage_noise = noise["inoise_spectrum"][0]
        conductance = current_noise / voltage_noise * self.cell.r_on
        noise_power = (current_noise / self.unit_current) ** 2
        return [
            {"output": current / self.unit_current, "conductance": conductance, "noise_power": noise_power}
            for current in sweep["current"]
        ]
