"""An in-memory gate's errors, for each input pattern.

A cell switches within a cycle if its threshold lies below an edge, which the other parameters move. That edge
is fitted. It does not depend on any sigma, so rare faults lie among the samples just as common ones do.
"""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from scipy.special import log_ndtr, logsumexp, ndtr
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from device_models.array_types import Floats
from device_models.distributions import log_factors
from device_models.stored import FrozenModel
from device_models.vteam import GATE_FAULTS, LOG_LIMITS, GateFault, kind_of
from error_models.model import BlockModel, Samples, Score

_DRAWS = 20_000
_CURVATURE = 0.3
"""Shrinks the quadratic terms, so that too few samples give nearly a plane."""


class FaultProbability(NamedTuple):
    fitted: float
    beyond: float
    """That a parameter lies outside the fit, on the side that harms. Such a gate counts as faulty."""
    depth: float
    """In sigmas, of the likeliest fault."""


class Edge(FrozenModel):
    """The logarithm of the factor on a cell's threshold at which it only just switches."""

    fault: str
    energy: float
    """Of one cycle of that pattern without variation, joules."""
    must_switch: bool
    names: tuple[str, ...]
    """Of the parameters whose factors' logarithms it is a quadratic in."""
    constant: float
    linear: tuple[float, ...]
    quadratic: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if {len(own) for own in (self.linear, self.quadratic, *self.quadratic)} != {len(self.names)}:
            raise ValueError("its terms are not one for each name")
        return self

    def at(self, errors: Floats) -> Floats:
        return self.constant + errors @ self.linear + np.sum(errors @ self.quadratic * errors, axis=-1)

    def chance(self, sigmas: Mapping[str, float], reads: int = 1) -> FaultProbability:
        """By importance sampling around the likeliest fault. The threshold itself is integrated."""
        own, limits = (
            np.array([table[kind_of(name)] for name in self.names]) for table in (sigmas, LOG_LIMITS)
        )
        sign, rng = 1 if self.must_switch else -1, np.random.default_rng(0)
        mean, top = log_factors(np.array([0.0, 1.0]), np.array(sigmas["memristor"]))
        spread, faster = (
            max(top - mean, 1e-9),
            math.log(reads) * np.array(["_k_" in own for own in self.names]),
        )

        def margin(normals: Floats) -> Floats:
            return sign * (self.at(np.clip(log_factors(normals, own), -limits, limits) + faster) - mean)

        centre, depth = np.zeros(len(own)), 0.0
        for _ in range(12):
            slope = (margin(centre + 0.01 * np.eye(len(own))) - margin(centre)) / 0.01
            norm = math.hypot(np.linalg.norm(slope), spread)
            depth = float(np.clip((margin(centre) - slope @ centre) / norm, 0, 40))
            centre = (centre - depth * slope / norm) / 2
        steps = rng.standard_normal((_DRAWS, len(own)))
        logs = log_ndtr(-margin(centre + steps) / spread) - steps @ centre - centre @ centre / 2
        outside = ndtr(-limits / np.sqrt(np.log1p(own**2) + 1e-30)).sum()
        return FaultProbability(min(math.exp(logsumexp(logs)) / _DRAWS, 1), float(outside), depth)


class GateModel(BlockModel):
    block: Literal["gate"] = "gate"
    edges: tuple[Edge, ...]

    @model_validator(mode="after")
    def _has_every_fault(self) -> Self:
        if [edge.fault for edge in self.edges] != list(map(str, GATE_FAULTS)):
            raise ValueError(f"its edges must be: {'; '.join(map(str, GATE_FAULTS))}")
        return self


def _fit_edge(fault: GateFault, table: pd.DataFrame) -> tuple[Edge, Score]:
    """A sample switched a little early or late, which is regressed away."""
    samples, first = Samples.of(table), table.iloc[0]
    errors, late, threshold, fitted = (
        samples["errors"],
        samples["late"],
        samples["threshold"],
        ~samples.held_out,
    )
    size = errors.shape[1]
    terms, quadratic = PolynomialFeatures(2, include_bias=False), np.zeros((size, size))
    features = np.column_stack([terms.fit_transform(errors), late**2, late])
    features[:, size:-1] *= _CURVATURE
    fit = Ridge(1e-5).fit(features[fitted], threshold[fitted], samples["scale"][fitted] ** -3.0 / 100)
    quadratic[np.triu_indices(size)] = _CURVATURE * fit.coef_[size:-2]
    edge = Edge(
        fault=first["fault"],
        energy=first["energy"],
        must_switch=fault.must_switch,
        names=tuple(first["names"]),
        constant=fit.intercept_,
        linear=fit.coef_[:size].tolist(),
        quadratic=tuple(map(tuple, quadratic.tolist())),
    )
    return edge, Score.of(first["fault"], threshold[~fitted], fit.predict(features[~fitted]))


def fit_gates(table: pd.DataFrame) -> GateModel:
    edges, scores = zip(
        *(_fit_edge(own, table[table["fault"] == str(own)]) for own in GATE_FAULTS), strict=True
    )
    failed = int((table["status"] != "ok").sum())
    return GateModel(kind="regression", samples=len(table), failed_samples=failed, edges=edges, scores=scores)
