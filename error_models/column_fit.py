"""Fits and scores a column's model, whose equation and units ``error_models.column`` gives.

The fit has four steps: the transfer of each cell; the response to the cells' errors, with the residual that
is left; the conductance and noise that the TIA sees; and the coupling from the rest of the array.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from error_models._fitting import Feature, Term, constants, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.column import ColumnModel, ColumnRange
from error_models.model import Kind, Samples, Score, TailDistribution, spread_ratio
from error_models.wire_loads import bit_line_loads

_STRESS_WEIGHT = 0.2
"""Patterns that no key gives count this little, since they only anchor the edges of the range."""
_SAMPLES_FOR_FINE_FIT = 600
"""With this many training samples, surfaces get more knots or a higher degree."""


class _ColumnReads:
    """A table of reads as arrays. Those with a value for each cell have the shape (samples, rows)."""

    def __init__(self, table: pd.DataFrame, limits: ColumnRange) -> None:
        self.samples = Samples.of(table)
        self.train = ~self.samples.held_out
        self.output = self.samples["output"]

        active = self.samples["input"]
        self.on = self.samples["stored"] > 0
        self.count = np.where(self.on, active, 0.0).sum(axis=1)
        self.targets = np.where(self.on, 1.0, limits.leak) * self.samples["connected"]
        self.ideal_currents = active * self.targets
        self.bit_line_load = bit_line_loads(self.targets[:, :, None])[:, :, 0]
        self.word_line_load = self.samples["word_line_load"]

    def wire_features(self, knots: int, degree: int) -> tuple[Feature, Feature]:
        """Return each cell's two loads as features."""
        return (
            Feature(Axis(name="bit-line load", low=0, high=1), self.bit_line_load, knots, degree),
            Feature(Axis(name="word-line load", low=0, high=1), self.word_line_load, knots, degree),
        )


class _SpiceReads(_ColumnReads):
    """Reads from ngspice. Their cells vary, and only the typical ones hold patterns that a key gives."""

    def __init__(self, table: pd.DataFrame, limits: ColumnRange) -> None:
        super().__init__(table, limits)
        self.cell_errors = self.samples["programming_error"] + self.samples["read_error"]
        self.typical = self.samples["typical"] > 0
        self.typical_test = ~self.train & self.typical
        self.fit_weights = np.where(self.typical, 1.0, _STRESS_WEIGHT)
        self.fit_weights[~self.train] = 0.0

        fine = self.train.sum() >= _SAMPLES_FOR_FINE_FIT
        self.knots = 9 if fine else 4
        self.degree = 4 if fine else 2


class _TransferFit(NamedTuple):
    """The fitted transfer, and what it says of each read."""

    surface: Surface
    off_excess: float
    selector_weights: list[float]
    currents: Floats
    """Each cell would deliver this if it had no error. The shape is (samples, rows)."""
    selector_error: Floats
    """The selectors' mismatch adds this to each read."""


class _ResponseFit(NamedTuple):
    """The fitted response to the cells' errors, and the variance that it leaves unexplained."""

    intercept: float
    slope: float
    spill: float
    pattern_variance: float
    scores: list[Score]


class _SourceFit(NamedTuple):
    """The fitted conductance and noise that a column shows its TIA."""

    conductance_share: Surface
    conductance_per_count: float
    noise_power_per_cell: Surface
    scores: list[Score]


def _fit_transfer(kind: Kind, reads: _SpiceReads, gated: bool) -> _TransferFit:
    """Fit the share of each cell's current that arrives, with the cells as they were drawn."""
    ideal_currents = reads.ideal_currents
    targets = reads.targets
    features = reads.wire_features(reads.knots, reads.degree)
    terms = [Term(ideal_currents * (1 + reads.cell_errors), features, ideal=1.0)]

    if gated:
        # A selector matters in proportion to its cell's conductance.
        exposure = ideal_currents * targets
        selector_normals = reads.samples["variation"].reshape(*targets.shape, -1)
        summed_normals = np.einsum("sr,srk->ks", exposure, selector_normals)  # (parameters, samples)
        terms.append(Term(ideal_currents * (1 - targets)))
        # A selector also damps its cell's error. That is fitted only to keep it out of the other terms.
        terms.append(Term(exposure * reads.cell_errors))
        terms += [Term(normals) for normals in summed_normals]
        surface, *others = fit_surfaces(kind, terms, reads.output, reads.fit_weights)
        off_excess, _, *selector_weights = constants(others)
        selector_error = np.array(selector_weights) @ summed_normals
    else:
        (surface,) = fit_surfaces(kind, terms, reads.output, reads.fit_weights)
        off_excess = 0.0
        selector_weights = []
        selector_error = np.zeros_like(reads.output)

    transfers = surface(reads.bit_line_load, reads.word_line_load) + off_excess * (1 - targets)
    return _TransferFit(surface, off_excess, selector_weights, ideal_currents * transfers, selector_error)


def _summed_cell_error(reads: _SpiceReads, transfer: _TransferFit) -> Floats:
    """Return what the cells' errors would add to each read at a sensitivity of 1."""
    return (transfer.currents * reads.cell_errors).sum(axis=1)


def _fit_response(kind: Kind, reads: _SpiceReads, transfer: _TransferFit) -> _ResponseFit:
    """Fit the sensitivity to the cells' errors as a line in the count, and size what is left over."""
    count = reads.count
    train = reads.train & reads.typical
    deviation = reads.output - transfer.currents.sum(axis=1)
    cell_error = _summed_cell_error(reads, transfer)
    terms = [Term(cell_error, ideal=1.0), Term(count * cell_error)]
    intercept, slope = constants(fit_surfaces(kind, terms, deviation - transfer.selector_error, train))
    explained = (intercept + slope * count) * cell_error + transfer.selector_error

    # Chips without variation show the pattern's residual alone. What the others have beyond it is the spill.
    squared_residual = (deviation - explained) ** 2
    has_errors = reads.cell_errors.any(axis=1)
    unvaried = train & ~has_errors
    varied = train & has_errors
    pattern_variance = squared_residual[unvaried].sum() / max(count[unvaried].sum(), 1)
    excess = squared_residual - pattern_variance * count
    spill = max(0.0, excess[varied].sum() / np.sum(cell_error[varied] ** 2))

    predicted = reads.output - deviation + explained
    predicted_variance = explained**2 + spill * cell_error**2 + pattern_variance * count
    test = reads.typical_test
    ratio = spread_ratio(deviation[test], predicted_variance[test])
    scores = [
        Score.of("output", reads.output[test], predicted[test], ratio),
        Score.of("output, any density", reads.output[~reads.train], predicted[~reads.train]),
    ]
    return _ResponseFit(intercept, slope, spill, pattern_variance, scores)


def _fit_source(kind: Kind, reads: _SpiceReads, nonlinear: bool) -> _SourceFit:
    """Fit the column's output conductance and thermal noise against its cells' total conductance."""
    samples = reads.samples
    conductance = samples["conductance"]
    noise_power = samples["noise_power"]
    target_load = reads.targets.sum(axis=1)
    actual_load = (reads.targets * (1 + reads.cell_errors)).sum(axis=1)
    most_connected = float(samples["connected"].sum(axis=1).max())
    axis = Axis(name="column load", low=0, high=most_connected)
    load_term = Term(actual_load, (Feature(axis, target_load, reads.knots, reads.degree),))
    # The bench measures both during a chip's first read. Only nonlinear cells change when they are driven.
    steeper_cells = samples["first_count"] if nonlinear else np.zeros_like(target_load)

    share, per_count = fit_surfaces(kind, [load_term, Term(steeper_cells)], conductance, reads.fit_weights)
    (noise_per_cell,) = fit_surfaces(kind, [load_term], noise_power, reads.fit_weights)

    test = reads.typical_test
    predicted_conductance = actual_load * share(target_load) + per_count() * steeper_cells
    predicted_noise = actual_load * noise_per_cell(target_load)
    scores = [
        Score.of("conductance", conductance[test], predicted_conductance[test]),
        Score.of("noise_power", noise_power[test], predicted_noise[test]),
    ]
    return _SourceFit(share, float(per_count()) if nonlinear else 0.0, noise_per_cell, scores)


def _fit_coupling(kind: Kind, reads: _ColumnReads) -> tuple[Surface, float, Score]:
    """Return what the rest of the array adds to the transfer, its residual variance, and its score.

    Only real patterns are solved, so a gentle surface is fitted, which goes straight on beyond them.
    """
    train = reads.train
    term = Term(reads.ideal_currents, reads.wire_features(knots=2, degree=1))
    (surface,) = fit_surfaces(kind, [term], reads.output, train)
    predicted = (reads.ideal_currents * surface(reads.bit_line_load, reads.word_line_load)).sum(axis=1)
    variance_per_cell = np.sum((predicted - reads.output)[train] ** 2) / max(reads.count[train].sum(), 1)
    return surface, variance_per_cell, Score.of("coupling", reads.output[~train], predicted[~train])


def _tail(reads: _SpiceReads, transfer: _TransferFit, distribution: str) -> TailDistribution:
    """Return what is assumed of rare errors, and how many sigmas the held-out reads' cell errors reached."""
    samples = reads.samples
    on_sigma = np.hypot(samples["programming_sigma"], samples["read_sigma"])
    off_sigma = np.hypot(samples["off_programming_sigma"], samples["off_read_sigma"])
    cell_sigmas = np.where(reads.on, on_sigma[:, None], off_sigma[:, None])
    sum_sigma = np.linalg.norm(transfer.currents * cell_sigmas, axis=1)
    checked = samples.held_out & (sum_sigma > 0)
    sigmas_out = np.abs(_summed_cell_error(reads, transfer)[checked] / sum_sigma[checked])
    return TailDistribution(
        law=f"sum of {distribution} cells; Gaussian residual and thermal noise",
        checked_to_sigma=sigmas_out.max(initial=0),
    )


def fit_column(
    kind: Kind, table: pd.DataFrame, coupling: pd.DataFrame | None, limits: ColumnRange
) -> ColumnModel:
    """Return the scored model of a column.

    Args:
        kind: Whether to fit tables or polynomials.
        table: The column bench's samples, with a row for each read of a lone column.
        coupling: What the nodal solver finds that whole arrays add to such reads, if they add anything.
        limits: The array and the cells that were simulated.
    """
    reads = _SpiceReads(table, limits)
    transfer = _fit_transfer(kind, reads, limits.gated)
    response = _fit_response(kind, reads, transfer)
    source = _fit_source(kind, reads, limits.nonlinear)
    scores = [*response.scores, *source.scores]

    coupling_surface = None
    coupling_variance = 0.0
    if coupling is not None:
        coupling_surface, coupling_variance, score = _fit_coupling(kind, _ColumnReads(coupling, limits))
        scores.append(score)

    # Trials count a selector's error among its cell's, which the sensitivity then multiplies.
    typical_sensitivity = response.intercept + response.slope * reads.count[reads.typical].mean()
    return ColumnModel(
        kind=kind,
        samples=reads.samples.total,
        failed_samples=reads.samples.failed,
        tail=_tail(reads, transfer, limits.distribution),
        scores=tuple(scores),
        range=limits,
        transfer=transfer.surface,
        off_excess=transfer.off_excess,
        coupling=coupling_surface,
        sensitivity_line=(response.intercept, response.slope),
        spill=response.spill,
        selector_weights=tuple(weight / typical_sensitivity for weight in transfer.selector_weights),
        pattern_variance=response.pattern_variance,
        coupling_variance=coupling_variance,
        conductance_share=source.conductance_share,
        conductance_per_count=source.conductance_per_count,
        noise_power_per_cell=source.noise_power_per_cell,
    )
