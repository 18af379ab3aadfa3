"""Learns which scenarios carry a term, so that the effort goes to them.

The logarithms of scenarios' probabilities differ by tens. They are fitted to the scenarios' features by
Bayesian linear regression. A wrong prediction costs time and widens the interval, but biases nothing, since
every weight is divided by the probability with which its scenario was chosen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from device_models.array_types import Bools, Floats, Ints
from saber_link.importance.features import Group

_FIRST_PRIOR_SIGMAS = {Group.KIND: 60.0, Group.SHARED_HARDWARE: 40.0, Group.SHARED_INPUT: 15.0}
_OTHER_PRIOR_SIGMA = 6.0
_LEAST_PRIOR_SHARE = 0.15
"""The observations can narrow a group's prior to this share of its first sigma."""
_PRIOR_ROUNDS = 6
_ORDINARY_SIGMAS = 2.0
"""An observation counts less if it lies further than this below the fit."""
_PILOT_VARIANCE = 12.0
"""This is about the variance of the log probability from a pilot. Finer schedules divide it."""
_LAG_SIGMAS = (12.0, 15.0)
"""A pilot lags behind a scenario's log probability by about this much: without a sum, and with one."""
_USUAL_LAG = 3.0
_MOST_SUM_REFINING = 8
_SUM_SHARE = 0.25
"""Sums get this share of the scenarios if their best observation is about as large as any other."""
_SUM_SLACK = 5.0
_SUM_FALL = 2.0
"""If it is over that many nats behind, the share falls by e in so many more."""
_MODEL_VARIANCE = 0.5
_SLACK_PER_NAT = 0.1
"""The fit may miss a scenario by this share of how far its contribution lies below the largest."""


class Observation(NamedTuple):
    """A rough estimate of one scenario's probability."""

    features: list[float]
    log_probability: float
    log_contribution: float
    """This adds the scenario's weight among the candidates, and its harm."""
    refinement: int
    """The schedule was this many times as fine as the pilot's."""
    has_sum: bool = False


class Guide(NamedTuple):
    """The distribution of the features' coefficients, which is normal."""

    mean: Floats
    precision_root: Floats
    """This upper triangle R gives the inverse of the covariance as R'R."""
    least_sum_share: float = 0.0
    """Scenarios with a sum get at least this share, since their chains can scatter too much to be fitted."""

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return coefficients that are all plausible, shape (count, features)."""
        normals = rng.standard_normal((len(self.mean), count))
        return (self.mean + solve_triangular(self.precision_root, normals).T)[:, :-3]

    @property
    def sum_refining(self) -> int:
        """How many times as fine a sum's schedule must be as another's, for its chains to scatter as little.

        A sum of a few large errors, such as misreads of middle significance, is the hardest to anneal.
        """
        lag, sum_lag = -self.mean[-2:]
        return int(np.clip(round(sum_lag / max(lag, _USUAL_LAG)), 1, _MOST_SUM_REFINING))


def _least_sum_share(contributions: Floats, has_sum: Bools) -> float:
    """Return the share that sums deserve, by the best that any has done. Weights are dominated by such."""
    gap = contributions.max() - contributions.max(where=has_sum, initial=-np.inf)
    return float(_SUM_SHARE * np.exp(-max(gap - _SUM_SLACK, 0) / _SUM_FALL))


def fit_guide(observations: Sequence[Observation], groups: Ints) -> Guide:
    """Return what these observations, which may be none, say of features in these groups.

    Three more coefficients take a constant, and how far a chain with a coarse schedule lags, without a sum
    and with one. The lag is half the variance of the chain's log weight.
    """
    first_sigmas = np.array([_FIRST_PRIOR_SIGMAS.get(Group(group), _OTHER_PRIOR_SIGMA) for group in groups])
    sigmas = np.append(first_sigmas, [1000.0, *_LAG_SIGMAS])
    if not observations:
        return Guide(np.zeros(len(sigmas)), np.diag(1 / sigmas))

    refinements = np.array([observation.refinement for observation in observations])
    features = np.array([observation.features for observation in observations])
    has_sum = np.array([observation.has_sum for observation in observations])
    coarseness = np.column_stack([~has_sum, has_sum]) / refinements[:, None]
    features = np.column_stack([features, np.ones(len(features)), coarseness])
    targets = np.array([observation.log_probability for observation in observations])
    contributions = np.array([observation.log_contribution for observation in observations])
    slack = _SLACK_PER_NAT * (contributions.max() - contributions)
    variances = _MODEL_VARIANCE + _PILOT_VARIANCE / refinements + slack**2
    lags = np.zeros(len(targets))

    for _ in range(_PRIOR_ROUNDS):
        weighted = features.T / (variances + lags**2)
        factor = cho_factor(weighted @ features + np.diag(sigmas**-2.0))
        mean = cho_solve(factor, weighted @ targets)
        pilot_variances = np.maximum(-2 * mean[-1] * has_sum, _PILOT_VARIANCE)
        variances = _MODEL_VARIANCE + pilot_variances / refinements + slack**2
        # A chain that was held up lies far below the others, and must not drag its like down with it.
        lags = np.maximum(features @ mean - targets - _ORDINARY_SIGMAS * np.sqrt(variances), 0)
        # MacKay's rule: a prior's variance is the sum of squares over the number of well-determined terms.
        determined = 1 - np.diag(cho_solve(factor, np.eye(len(mean)))) / sigmas**2
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            first_sigma = first_sigmas[members[0]]
            squares = np.sum(mean[members] ** 2) + (_LEAST_PRIOR_SHARE * first_sigma) ** 2
            sigmas[members] = max(
                np.sqrt(squares / (determined[members].sum() + 1e-3)), _LEAST_PRIOR_SHARE * first_sigma
            )
            sigmas[members] = min(sigmas[members[0]], 3 * first_sigma)
    return Guide(mean, np.triu(factor[0]), _least_sum_share(contributions, has_sum))
