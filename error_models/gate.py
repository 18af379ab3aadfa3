"""The error model of an in-memory gate: the probability of each fault, for each input pattern.

A cell switches within a cycle if its threshold lies below an edge, which the gate's other parameters move.
That edge is what is fitted. It does not depend on any sigma, so rare faults lie among the samples just as
common ones do.

Every parameter varies by a lognormal factor. An "error" here is the logarithm of such a factor.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from scipy.special import log_ndtr, logsumexp, ndtr

from device_models.array_types import Floats
from device_models.distributions import log_factors
from device_models.stored import FrozenModel
from device_models.vteam import GATE_FAULTS, LOG_LIMITS, GateFault, kind_of
from error_models.model import BlockModel, Samples, Score

_IMPORTANCE_DRAWS = 20_000
_SEARCH_ITERATIONS = 12
_GRADIENT_STEP = 0.01
"""The margin's gradient is taken over this many sigmas."""
_MAX_DEPTH = 40
"""The search goes no further than this many sigmas, where a normal's tail is too small for a float."""
_LEAST_LOG_SIGMA = 1e-9
_LEAST_LOG_VARIANCE = 1e-30
"""These two keep a sigma of 0 from being divided by."""
_CURVATURE = 0.3
"""This shrinks the quadratic terms against the ridge penalty, so that too few samples give nearly a plane."""
_RIDGE_PENALTY = 1e-5


class FaultProbability(NamedTuple):
    """The probability of one fault in one operation of a gate, in two parts."""

    fitted: float
    """This is the probability that the fitted edge gives."""
    beyond: float
    """This is the probability that a parameter lies outside the fit, on the side that harms.

    Such a gate counts as faulty.
    """
    depth: float
    """The likeliest way for the fault to happen lies this many sigmas out."""


def _likeliest_fault(
    margin: Callable[[Floats], Floats], parameters: int, threshold_sigma: float
) -> tuple[Floats, float]:
    """Return the likeliest standard normals at which a margin is used up, and their depth in sigmas.

    Each step takes the margin as linear, and moves halfway to the nearest point at which that is zero. The
    threshold's own variation is one more direction, which counts in the depth.
    """
    centre = np.zeros(parameters)
    depth = 0.0
    for _ in range(_SEARCH_ITERATIONS):
        margin_here = margin(centre)
        gradient = (margin(centre + _GRADIENT_STEP * np.eye(parameters)) - margin_here) / _GRADIENT_STEP
        margin_sigma = math.hypot(np.linalg.norm(gradient), threshold_sigma)
        nominal_margin = margin_here - gradient @ centre
        depth = float(np.clip(nominal_margin / margin_sigma, 0, _MAX_DEPTH))
        centre = (centre - depth * gradient / margin_sigma) / 2
    return centre, depth


class Edge(FrozenModel):
    """The error of a cell's threshold at which the cell only just switches within one cycle.

    It is a quadratic in the errors e of the other parameters: ``constant + linear @ e + e @ quadratic @ e``.
    """

    fault: str
    energy: float
    """One cycle of the fault's pattern takes this many joules, without variation."""
    must_switch: bool
    """If so, a threshold above the edge is a fault. Otherwise one below it is."""
    names: tuple[str, ...]
    """These name the parameters of e, such as ``out_r_on``."""
    constant: float
    linear: tuple[float, ...]
    quadratic: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        sizes = {len(terms) for terms in (self.linear, self.quadratic, *self.quadratic)}
        if sizes != {len(self.names)}:
            raise ValueError("its terms are not one for each name")
        return self

    def at(self, errors: Floats) -> Floats:
        """Return the edge for errors of shape (..., parameters)."""
        return self.constant + errors @ self.linear + np.sum(errors @ self.quadratic * errors, axis=-1)

    def chance(self, sigmas: Mapping[str, float], reads: int = 1) -> FaultProbability:
        """Return the fault's probability, by importance sampling around the likeliest way for it to happen.

        Only the other parameters are sampled. The threshold itself is integrated in closed form.

        Args:
            sigmas: The relative sigma of every parameter of a ``"memristor"``, and of a ``"transistor"``.
            reads: The number of cycles over which the cell's drift adds up.
        """
        kinds = [kind_of(name) for name in self.names]
        parameter_sigmas = np.array([sigmas[kind] for kind in kinds])
        limits = np.array([LOG_LIMITS[kind] for kind in kinds])
        threshold_mean, one_sigma_up = log_factors(np.array([0.0, 1.0]), np.array(sigmas["memristor"]))
        threshold_sigma = max(one_sigma_up - threshold_mean, _LEAST_LOG_SIGMA)
        # Several reads move a cell as one read would at that many times its rate.
        is_rate = ["_k_" in name for name in self.names]
        speed_up = np.where(is_rate, math.log(reads), 0.0)
        sign = 1 if self.must_switch else -1

        def margin(normals: Floats) -> Floats:
            """Return how far the mean threshold lies on the safe side of the edge."""
            errors = np.clip(log_factors(normals, parameter_sigmas), -limits, limits)
            return sign * (self.at(errors + speed_up) - threshold_mean)

        centre, depth = _likeliest_fault(margin, len(kinds), threshold_sigma)
        steps = np.random.default_rng(0).standard_normal((_IMPORTANCE_DRAWS, len(kinds)))
        log_probabilities = log_ndtr(-margin(centre + steps) / threshold_sigma)
        # Each draw is weighted by the true density over that of the shifted normal it came from.
        log_weighted = log_probabilities - steps @ centre - centre @ centre / 2
        fitted = min(math.exp(logsumexp(log_weighted)) / _IMPORTANCE_DRAWS, 1)

        log_sigmas = np.sqrt(np.log1p(parameter_sigmas**2) + _LEAST_LOG_VARIANCE)
        beyond = float(ndtr(-limits / log_sigmas).sum())
        return FaultProbability(fitted, beyond, depth)


class GateModel(BlockModel):
    """A fitted gate, with an edge for each of ``GATE_FAULTS``."""

    block: Literal["gate"] = "gate"
    edges: tuple[Edge, ...]

    @model_validator(mode="after")
    def _has_every_fault(self) -> Self:
        faults = [str(fault) for fault in GATE_FAULTS]
        if [edge.fault for edge in self.edges] != faults:
            raise ValueError(f"its edges must be: {'; '.join(faults)}")
        return self


def _fit_edge(fault: GateFault, table: pd.DataFrame) -> tuple[Edge, Score]:
    """Return one fault's edge, and its score on the held-out samples."""
    from sklearn.linear_model import Ridge  # It takes a second to import, and only fits need it.
    from sklearn.preprocessing import PolynomialFeatures

    samples = Samples.of(table)
    test = samples.held_out
    train = ~test
    errors = samples["errors"]
    threshold = samples["threshold"]
    parameters = errors.shape[1]

    # The columns are the errors, their products in pairs, and two of lateness. A sample switched a little
    # early or late, which is regressed away: the edge is the fit at a lateness of 0.
    lateness = samples["late"]
    polynomial = PolynomialFeatures(2, include_bias=False).fit_transform(errors)
    features = np.column_stack([polynomial, lateness**2, lateness])
    features[:, parameters:-1] *= _CURVATURE
    # Samples with small errors count most, since a quadratic fits them best.
    sample_weights = samples["scale"][train] ** -3.0 / 100
    fit = Ridge(_RIDGE_PENALTY).fit(features[train], threshold[train], sample_weights)

    quadratic = np.zeros((parameters, parameters))
    quadratic[np.triu_indices(parameters)] = _CURVATURE * fit.coef_[parameters:-2]
    first_row = table.iloc[0]
    edge = Edge(
        fault=first_row["fault"],
        energy=first_row["energy"],
        must_switch=fault.must_switch,
        names=tuple(first_row["names"]),
        constant=fit.intercept_,
        linear=fit.coef_[:parameters].tolist(),
        quadratic=tuple(map(tuple, quadratic.tolist())),
    )
    return edge, Score.of(edge.fault, threshold[test], fit.predict(features[test]))


def fit_gates(table: pd.DataFrame) -> GateModel:
    """Return the scored model of the gates.

    Args:
        table: A row for each search for an edge. It has the ``fault`` with its ``energy`` and its parameters'
            ``names``; their ``errors``, and the ``scale`` that those were drawn at; the error of the
            ``threshold`` that was found; and in ``late`` the logarithm of the switching time in cycles.
    """
    edges = []
    scores = []
    for fault in GATE_FAULTS:
        edge, score = _fit_edge(fault, table[table["fault"] == str(fault)])
        edges.append(edge)
        scores.append(score)
    return GateModel(
        kind="regression",
        samples=len(table),
        failed_samples=int((table["status"] != "ok").sum()),
        edges=tuple(edges),
        scores=tuple(scores),
    )
