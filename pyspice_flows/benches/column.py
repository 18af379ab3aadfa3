"""Monte Carlo bench of a crossbar column, and the coupling between columns that it leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models.array_types import Bools, Floats
from device_models.cell import Cell, CellSigmas
from netlists.array import Array
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import Deck
from netlists.subcircuit import MismatchParameter, Transistors
from pyspice_flows.benches._monte_carlo import Draw, Row, collect
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_NOISE = Analysis("noise v(current) vsense lin 1 1e6 1e6", ("onoise_spectrum", "inoise_spectrum"))
_UNVARIED_SHARE = 0.25
"""Chips with no variation, which show the wires' error alone."""
_STRESS_SHARE = 0.25
"""Chips with patterns of any density, so that the model's range covers every key."""
_COUPLED_COLUMNS = 24

ColumnPattern = tuple[Bools, int, Bools, Bools]
"""An array's ON cells (rows, columns), a column, a group of rows, and inputs to it (reads, rows)."""


@dataclass(frozen=True)
class ColumnBench:
    """Currents are in ON-cell currents and conductances in ON-cell conductances."""

    circuit: ColumnCircuit
    cell: Cell
    sigma_limit: CellSigmas
    """Each chip draws its programming and its read sigma between 0 and this."""

    @property
    def unit_current(self) -> float:
        return self.circuit.read_voltage / self.cell.r_on

    def state(self, pattern: ColumnPattern) -> ColumnState:
        on, position, selected, _ = pattern
        return ColumnState(self.cell.targets(on) / self.cell.r_on, position, selected)

    def printable(self, pattern: ColumnPattern) -> str:
        deck = self.circuit.deck(self.state(pattern), pattern[3][0])
        return deck.text(["op", f"let cells = v(current)/{self.unit_current!r}", "print v(current) cells"])

    def sample(
        self, patterns: Iterable[ColumnPattern], rng: np.random.Generator, timeout: float
    ) -> pd.DataFrame:
        """A new chip for each pattern, and a sample for each of its inputs, all in one DC sweep."""
        nothing = np.zeros((self.circuit.rows, 1), dtype=bool)
        deck = self.circuit.swept_deck(self.state((nothing, 0, ~nothing[:, 0], nothing.T)))

        def draws(transistors: Transistors) -> Iterable[Draw]:
            mismatch_parameters = self.circuit.mismatch_parameters(transistors)
            return (
                self._draw(chip, pattern, mismatch_parameters, rng) for chip, pattern in enumerate(patterns)
            )

        return collect(
            Deck(deck.title, (*deck.elements, ".save current onoise_spectrum inoise_spectrum")),
            draws,
            self._measure,
            timeout,
        )

    def _word_line_ohms(self, columns: int) -> Floats:
        """From the source to each column. A perfect line has loads too, as if it had one ohm a pitch."""
        pitch = self.circuit.word_line_resistance if self.circuit.has_word_lines else 1.0
        return self.circuit.driver_resistance + pitch * np.arange(1.0, columns + 1)

    def driver_share(self, columns: int) -> float:
        return float(self.circuit.driver_resistance * columns / self._word_line_ohms(columns).sum())

    def _describe(self, on: Bools, position: int, selected: Bools) -> dict[str, object]:
        circuit, shared = self.circuit, self._word_line_ohms(on.shape[1])
        load = self.cell.targets(on) @ np.minimum(shared, shared[position]) / shared.sum()
        connected = selected if circuit.selector else np.ones_like(selected)
        return {
            "position": position,
            "stored": on[:, position],
            "connected": connected,
            "word_line_load": load,
        }

    def _draw(
        self,
        chip: int,
        pattern: ColumnPattern,
        mismatch_parameters: list[MismatchParameter],
        rng: np.random.Generator,
    ) -> Draw:
        on, position, selected, inputs = pattern
        typical = rng.random() >= _STRESS_SHARE
        if not typical:
            others, own = np.clip(rng.uniform(-0.1, 1.1, 2), 0, 1)
            on = rng.random(on.shape) < others
            on[:, position] = rng.random(len(on)) < own
        stored, state = on[:, position], self.state((on, position, selected, inputs))
        drawn = {"chip": chip, "typical": typical, **self._describe(on, position, selected)}
        varied = rng.random() >= _UNVARIED_SHARE
        factor = np.ones(len(stored))
        kinds = {"programming": self.cell.programming, "read": self.cell.reading}
        for (kind, errors_of), share in zip(kinds.items(), rng.random(2) * varied, strict=True):
            spread = CellSigmas(share * self.sigma_limit.on, share * self.sigma_limit.off)
            # No cell conducts less than nothing; the table holds the error that was simulated.
            errors = np.maximum(errors_of(spread).draw(rng, stored), -factor)
            drawn |= {f"{kind}_sigma": spread.on, f"off_{kind}_sigma": spread.off, f"{kind}_error": errors}
            factor += errors
        state.array[:, position] *= factor
        drawn["variation"] = variation = rng.standard_normal(len(mismatch_parameters))
        drawn["first_count"] = int((stored & inputs[0]).sum())  # Which the noise analysis sees.
        last = max(len(inputs) - 1, 1)  # ngspice cannot sweep a single point.
        sweep = Analysis(f"dc vread 0 {last} 1", ("v-sweep", "current"), last)
        values = self.circuit.values(state) | self.circuit.swept_values(inputs)
        rows = [drawn | {"input": active, "count": int((stored & active).sum())} for active in inputs]
        return rows, SpiceRun((sweep, _NOISE), values).with_mismatch(mismatch_parameters, variation)

    def _measure(self, spice: Simulator, job: SpiceRun) -> Iterable[Row]:
        sweep, noise = spice.run(job)
        current_noise, voltage_noise = noise["onoise_spectrum"][0], noise["inoise_spectrum"][0]
        source = {
            "conductance": current_noise / voltage_noise * self.cell.r_on,
            "noise_power": (current_noise / self.unit_current) ** 2,
        }
        return [{"output": current / self.unit_current, **source} for current in sweep["current"]]

    @property
    def couples(self) -> bool:
        """Current crosses between columns only if both wires have resistance."""
        return bool(self.circuit.has_word_lines and self.circuit.bit_line_resistance)

    def coupling(self, patterns: Iterable[ColumnPattern], rng: np.random.Generator) -> pd.DataFrame:
        """From the nodal solver, not ngspice: what reads of whole arrays add to those of a lone column."""
        rows = []
        for chip, (on, _, selected, inputs) in enumerate(patterns):
            cells = self.cell.targets(on) / self.cell.r_on
            array = Array(self.circuit, cells * selected[:, None] if self.circuit.selector else cells)
            whole = array.currents(1.0 * inputs)
            for position in rng.permutation(on.shape[1])[:_COUPLED_COLUMNS].tolist():
                extra = (whole[:, position] - array.lone_currents(1.0 * inputs, position)) * self.cell.r_on
                column = {"status": "ok", "chip": chip, **self._describe(on, position, selected)}
                rows += [
                    column | {"input": active, "output": more}
                    for active, more in zip(inputs, extra, strict=True)
                ]
        return pd.DataFrame(rows)
