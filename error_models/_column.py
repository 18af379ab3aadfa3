"""The error model of a crossbar column, in ON-cell currents.

    read = sum over active cells of transfer * target * (1 + sensitivity * error) + pattern residual

``transfer`` is the share of a cell's current that the wires deliver. It is fixed per chip, and with
the residual it makes the error that is fixed per chip and input. The cells' own errors are drawn by
their law, once at programming and afresh on each read.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from device_models._arrays import Floats
from device_models._cell import Cell, Spread
from error_models._fitting import Feature, Term, fit_surfaces
from error_models._model import BlockModel, Kind, ModelError, Samples, Score, Tail, spread_ratio
from error_models._surface import Axis, Surface
from error_models._wire_loads import bit_line_loads, full_load, word_line_loads

_STRESS_WEIGHT = 0.2
"""Patterns that no key gives only anchor the edges of the range."""


@dataclass(frozen=True)
class IdealColumn:
    """Perfect wires, and no thermal noise."""

    pattern_variance = 0.0

    def check(self, cell: Cell, spread: Spread, rows: int, columns: int) -> None:
        """Everything is in range."""

    def currents(self, targets: Floats, line_length: int) -> Floats:
        return targets

    def sensitivity(self, count: Floats) -> Floats:
        return np.ones((), dtype=np.float32)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        return load, np.zeros_like(load)


class ColumnModel(BlockModel):
    block: Literal["column"] = "column"
    rows: int = Field(gt=0)
    columns: int = Field(gt=0)
    leak: float
    distribution: str
    sigma_limit: Spread
    transfer: Surface
    sensitivity_line: tuple[float, float]
    """Against the count: a cell that errs high also loads the wire for the others."""
    spill: float = Field(ge=0)
    """Variance that the line leaves unexplained, as a share of the variance that was drawn."""
    pattern_variance: float = Field(ge=0)
    """Of the residual, per conducting cell."""
    conductance_share: Surface
    noise_power_per_cell: Surface

    def check(self, cell: Cell, spread: Spread, rows: int, columns: int) -> None:
        if (rows, columns, cell.leak, cell.distribution) != (
            self.rows,
            self.columns,
            self.leak,
            self.distribution,
        ):
            raise ModelError("the column model was fitted to another array or another cell")
        if spread.on > self.sigma_limit.on or spread.off > self.sigma_limit.off:
            raise ModelError(f"the cells vary by {spread}, but only up to {self.sigma_limit} was simulated")

    def currents(self, targets: Floats, line_length: int) -> Floats:
        """What each cell delivers when active, for targets of shape (arrays, rows, columns)."""
        loads = bit_line_loads(targets), word_line_loads(targets, line_length, self.columns)
        return targets * self.transfer(*loads)

    def sensitivity(self, count: Floats) -> Floats:
        """The factor on the cells' own errors, in a read with this many conducting cells."""
        intercept, slope = self.sensitivity_line
        return np.sqrt((intercept + slope * count) ** 2 + self.spill)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        """The conductance that a TIA sees, and thermal noise power per hertz, given the cells' total."""
        return load * self.conductance_share(load), load * self.noise_power_per_cell(load)

    @classmethod
    def fit(cls, kind: Kind, table: pd.DataFrame, cell: Cell, columns: int, sigma_limit: Spread) -> Self:
        samples = Samples.of(table)
        stored, active, output = samples["stored"] > 0, samples["input"], samples["output"]
        targets, rows = cell.targets(stored), stored.shape[1]
        errors = samples["programming_error"] + samples["read_error"]
        train, typical, count = ~samples.held_out, samples["typical"] > 0, samples["count"]
        weights: Floats = np.where(typical, 1.0, _STRESS_WEIGHT) * train

        knots, degree = (9, 4) if train.sum() >= 600 else (4, 2)
        loads = bit_line_loads(targets[:, :, None])[:, :, 0], samples["word_line_load"] / full_load(columns)
        names = "bit-line load", "word-line load"
        features = tuple(
            Feature(Axis(name=n, low=0, high=1), v, knots, degree) for n, v in zip(names, loads, strict=True)
        )
        (transfer,) = fit_surfaces(
            kind, [Term(active * targets * (1 + errors), features, 1.0)], output, weights
        )

        currents = active * targets * transfer(*loads)
        deviation, drawn = output - currents.sum(axis=1), (currents * errors).sum(axis=1)
        slopes = fit_surfaces(
            kind, [Term(drawn, ideal=1.0), Term(count * drawn)], deviation, 1.0 * (train & typical)
        )
        intercept, slope = (float(surface()) for surface in slopes)
        explained = (intercept + slope * count) * drawn
        squares, unvaried = (deviation - explained) ** 2, ~errors.any(axis=1)
        alone, varied = train & typical & unvaried, train & typical & ~unvaried
        pattern_variance = squares[alone].sum() / max(count[alone].sum(), 1)
        spill = max(0.0, (squares - pattern_variance * count)[varied].sum() / np.sum(drawn[varied] ** 2))

        load, actual_load = targets.sum(axis=1), (targets * (1 + errors)).sum(axis=1)
        by_load = (Feature(Axis(name="column load", low=0, high=rows), load, knots, degree),)
        sources = {
            name: fit_surfaces(kind, [Term(actual_load, by_load)], samples[name], weights)[0]
            for name in ("conductance", "noise_power")
        }

        test = ~train & typical
        variance = explained**2 + spill * drawn**2 + pattern_variance * count
        predicted = output - deviation + explained
        scores = [
            Score.of("output", output[test], predicted[test], spread_ratio(deviation[test], variance[test])),
            Score.of("output, any density", output[~train], predicted[~train]),
            *(
                Score.of(name, samples[name][test], (actual_load * fitted(load))[test])
                for name, fitted in sources.items()
            ),
        ]
        return cls(
            kind=kind,
            samples=samples.total,
            failed_samples=samples.failed,
            tail=_tail(samples, currents, drawn, cell.distribution),
            scores=tuple(scores),
            rows=rows,
            columns=columns,
            leak=cell.leak,
            distribution=cell.distribution,
            sigma_limit=sigma_limit,
            transfer=transfer,
            sensitivity_line=(intercept, slope),
            spill=spill,
            pattern_variance=pattern_variance,
            conductance_share=sources["conductance"],
            noise_power_per_cell=sources["noise_power"],
        )


def _tail(samples: Samples, currents: Floats, drawn: Floats, distribution: str) -> Tail:
    on, off = (np.hypot(samples[f"{p}programming_sigma"], samples[f"{p}read_sigma"]) for p in ("", "off_"))
    sigma = np.linalg.norm(currents * np.where(samples["stored"] > 0, on[:, None], off[:, None]), axis=1)
    checked = samples.held_out & (sigma > 0)
    law = f"sum of {distribution} cells; Gaussian residual and thermal noise"
    return Tail(law=law, checked_to_sigma=np.abs(drawn[checked] / sigma[checked]).max())


Column = ColumnModel | IdealColumn
