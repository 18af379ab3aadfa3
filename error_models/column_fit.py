"""Fits and scores a column's model."""

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from error_models._fitting import Feature, Term, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.column import ColumnModel, ColumnRange
from error_models.model import Kind, Samples, Score, TailDistribution, spread_ratio
from error_models.wire_loads import bit_line_loads

_STRESS_WEIGHT = 0.2
"""Patterns that no key gives only anchor the edges of the range."""


class _Reads:
    """A table's samples as arrays of shape (samples, rows) or (samples,)."""

    def __init__(self, table: pd.DataFrame, limits: ColumnRange) -> None:
        self.samples = samples = Samples.of(table)
        self.on, self.active, self.output = samples["stored"] > 0, samples["input"], samples["output"]
        self.targets = np.where(self.on, 1.0, limits.leak) * samples["connected"]
        self.count, self.train = (self.on * self.active).sum(axis=1), ~samples.held_out
        self.loads = bit_line_loads(self.targets[:, :, None])[:, :, 0], samples["word_line_load"]

    def features(self, knots: int, degree: int) -> tuple[Feature, ...]:
        axes = (Axis(name=f"{wire}-line load", low=0, high=1) for wire in ("bit", "word"))
        return tuple(Feature(axis, load, knots, degree) for axis, load in zip(axes, self.loads, strict=True))


def _coupling(kind: Kind, table: pd.DataFrame, limits: ColumnRange) -> tuple[Surface, float, Score]:
    """Only real patterns are solved, so a gentle surface is fitted, which goes straight on beyond them."""
    reads = _Reads(table, limits)
    driven = reads.active * reads.targets
    (surface,) = fit_surfaces(kind, [Term(driven, reads.features(2, 1))], reads.output, 1.0 * reads.train)
    predicted = (driven * surface(*reads.loads)).sum(axis=1)
    variance = np.sum((predicted - reads.output)[reads.train] ** 2) / max(reads.count[reads.train].sum(), 1)
    return surface, variance, Score.of("coupling", reads.output[~reads.train], predicted[~reads.train])


def _tail(reads: _Reads, currents: Floats, drawn: Floats, distribution: str) -> TailDistribution:
    samples = reads.samples
    on, off = (np.hypot(samples[f"{p}programming_sigma"], samples[f"{p}read_sigma"]) for p in ("", "off_"))
    sigma = np.linalg.norm(currents * np.where(reads.on, on[:, None], off[:, None]), axis=1)
    checked = samples.held_out & (sigma > 0)
    law = f"sum of {distribution} cells; Gaussian residual and thermal noise"
    return TailDistribution(law=law, checked_to_sigma=np.abs(drawn[checked] / sigma[checked]).max(initial=0))


def fit_column(
    kind: Kind, table: pd.DataFrame, coupling: pd.DataFrame | None, limits: ColumnRange
) -> ColumnModel:
    reads = _Reads(table, limits)
    samples, targets, output, count, train = (
        reads.samples,
        reads.targets,
        reads.output,
        reads.count,
        reads.train,
    )
    errors, typical = samples["programming_error"] + samples["read_error"], samples["typical"] > 0
    weights: Floats = np.where(typical, 1.0, _STRESS_WEIGHT) * train
    knots, degree = (9, 4) if train.sum() >= 600 else (4, 2)

    # First the transfer, with the cells as drawn. A selector matters in proportion to its cell's conductance.
    driven = reads.active * targets
    terms = [Term(driven * (1 + errors), reads.features(knots, degree), 1.0)]
    variation = np.einsum("sr,srk->ks", driven * targets, samples["variation"].reshape(*targets.shape, -1))
    if limits.gated:
        terms += [Term(driven * (1 - targets)), Term(driven * targets * errors), *map(Term, variation)]
    transfer, *constants = fit_surfaces(kind, terms, output, weights)
    off_excess, _, *selector = [float(constant()) for constant in constants] or [0.0, 0.0]
    currents = driven * (transfer(*reads.loads) + off_excess * (1 - targets))
    deviation, by_selectors = output - currents.sum(axis=1), np.array(selector) @ variation[: len(selector)]

    # Then the response to the cells' errors, and what is left over with and without them.
    drawn = (currents * errors).sum(axis=1)
    terms = [Term(drawn, ideal=1.0), Term(count * drawn)]
    intercept, slope = (
        float(s()) for s in fit_surfaces(kind, terms, deviation - by_selectors, 1.0 * (train & typical))
    )
    explained = (intercept + slope * count) * drawn + by_selectors
    squares, unvaried = (deviation - explained) ** 2, ~errors.any(axis=1)
    alone, varied = train & typical & unvaried, train & typical & ~unvaried
    pattern_variance = squares[alone].sum() / max(count[alone].sum(), 1)
    spill = max(0.0, (squares - pattern_variance * count)[varied].sum() / np.sum(drawn[varied] ** 2))

    load, actual_load = targets.sum(axis=1), (targets * (1 + errors)).sum(axis=1)
    most = float(samples["connected"].sum(axis=1).max())
    by_load = [Term(actual_load, (Feature(Axis(name="column load", low=0, high=most), load, knots, degree),))]
    first_count = samples["first_count"] * limits.nonlinear
    share, steeper = fit_surfaces(kind, [*by_load, Term(first_count)], samples["conductance"], weights)
    (noise,) = fit_surfaces(kind, by_load, samples["noise_power"], weights)
    sources = {
        "conductance": actual_load * share(load) + steeper() * first_count,
        "noise_power": actual_load * noise(load),
    }

    test, predicted = ~train & typical, output - deviation + explained
    ratio = spread_ratio(deviation[test], (explained**2 + spill * drawn**2 + pattern_variance * count)[test])
    scores = [
        Score.of("output", output[test], predicted[test], ratio),
        Score.of("output, any density", output[~train], predicted[~train]),
        *(Score.of(name, samples[name][test], fit[test]) for name, fit in sources.items()),
    ]
    coupled, coupling_variance = None, 0.0
    if coupling is not None:
        coupled, coupling_variance, score = _coupling(kind, coupling, limits)
        scores.append(score)
    return ColumnModel(
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        tail=_tail(reads, currents, drawn, limits.distribution),
        scores=tuple(scores),
        range=limits,
        transfer=transfer,
        off_excess=off_excess,
        coupling=coupled,
        sensitivity_line=(intercept, slope),
        spill=spill,
        selector_weights=tuple(weight / (intercept + slope * count[typical].mean()) for weight in selector),
        pattern_variance=pattern_variance,
        coupling_variance=coupling_variance,
        conductance_share=share,
        conductance_per_count=float(steeper()) if limits.nonlinear else 0.0,
        noise_power_per_cell=noise,
    )
