"""Monte Carlo bench of a crossbar column."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models._arrays import Bools
from device_models._cell import Cell, Spread
from netlists._column import ColumnCircuit, ColumnState
from pyspice_flows._jobs import Analysis, Job, Vectors
from pyspice_flows._sampling import Row, collect

_ANALYSES = (
    Analysis("op", ("current",)),
    Analysis("noise v(current) vsense lin 1 1e6 1e6", ("onoise_spectrum", "inoise_spectrum")),
)
_UNVARIED_SHARE = 0.25
"""Samples with no variation, which show the wires' error alone."""
_STRESS_SHARE = 0.25
"""Samples with patterns of any density, so that the model's range covers every key."""

Pattern = tuple[Bools, int, Bools]
"""An array's ON cells (rows, columns), the column that is read, and the active rows."""


@dataclass(frozen=True)
class ColumnBench:
    """Currents are in ON-cell currents and conductances in ON-cell conductances."""

    circuit: ColumnCircuit
    cell: Cell
    sigma_limit: Spread
    """Each sample draws its programming and its read sigma between 0 and this."""

    def _state(self, pattern: Pattern) -> ColumnState:
        on, position, active = pattern
        return ColumnState(self.cell.targets(on) / self.cell.r_on, position, active)

    def printable(self, pattern: Pattern) -> str:
        cells = f"let cells = v(current)/{self.circuit.read_voltage / self.cell.r_on!r}"
        return self.circuit.deck(self._state(pattern)).text(["op", cells, "print v(current) cells"])

    def sample(self, patterns: Iterable[Pattern], rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """A sample for each pattern, every one on a new chip."""
        empty = np.zeros((self.circuit.rows, 1), dtype=bool)
        deck = self.circuit.deck(self._state((empty, 0, empty[:, 0])))
        return collect(deck, (self._draw(pattern, rng) for pattern in patterns), self._measure, timeout)

    def _draw(self, pattern: Pattern, rng: np.random.Generator) -> tuple[Row, Job]:
        on, position, active = pattern
        typical = rng.random() >= _STRESS_SHARE
        if not typical:
            others, own = np.clip(rng.uniform(-0.1, 1.1, 2), 0, 1)
            on = rng.random(on.shape) < others
            on[:, position] = rng.random(len(on)) < own
        stored, state = on[:, position], self._state((on, position, active))
        distance = np.minimum(np.arange(on.shape[1]), position) + 1
        drawn = {"typical": typical, "position": position, "stored": stored, "input": active}
        drawn["count"] = int((stored & active).sum())
        drawn["word_line_load"] = self.cell.targets(on) @ distance
        shares = rng.random(2) * (rng.random() >= _UNVARIED_SHARE)
        factor = np.ones(len(stored))
        for kind, share in zip(("programming", "read"), shares, strict=True):
            spread = Spread(share * self.sigma_limit.on, share * self.sigma_limit.off)
            # No cell conducts less than nothing; the table holds the error that was simulated.
            errors = np.maximum(self.cell.draw_errors(rng, spread, stored), -factor)
            drawn |= {f"{kind}_sigma": spread.on, f"off_{kind}_sigma": spread.off, f"{kind}_error": errors}
            factor += errors
        state.array[:, position] *= factor
        return drawn, Job(_ANALYSES, self.circuit.values(state))

    def _measure(self, results: list[Vectors]) -> Row:
        operating_point, noise = results
        unit = self.circuit.read_voltage / self.cell.r_on
        current_noise, voltage_noise = noise["onoise_spectrum"][0], noise["inoise_spectrum"][0]
        return {
            "output": operating_point["current"][0] / unit,
            "conductance": current_noise / voltage_noise * self.cell.r_on,
            "noise_power": (current_noise / unit) ** 2,
        }
