"""Intervals and their diagnosis, on weights whose mean is known."""

import numpy as np
import pytest

from saber_link.importance.attribution import Attribution
from saber_link.importance.batches import SCENARIOS, Batch, WeightedTrial
from saber_link.importance.guide import Observation
from saber_link.importance.rates import Summand, rate_of
from saber_link.importance.term_estimate import TermEstimate
from saber_link.importance.terms import Term
from saber_link.importance.whole_trial import Outcome

LOG_MEAN = -600.0


def rate_from(log_weights, chain_difference=1.0, level_error=0.0):
    """Return the rate of batches with these log weights, shape (batches, scenarios)."""
    estimate = TermEstimate(Term(1))
    while not estimate.is_explored:
        estimate.add([Batch([], [Observation([], LOG_MEAN, LOG_MEAN, 1)]) for _ in estimate.ask(1)])
    estimate.ask(len(log_weights))
    batches = []
    for row in log_weights:
        attribution = Attribution({"cell reads": 1.0}, "fresh noise", 9.0)
        trials = [WeightedTrial(value, Outcome(wrong=1.0), attribution) for value in row if value > -np.inf]
        batches.append(Batch([], [], trials, [chain_difference], [level_error]))
    estimate.add(batches)
    return rate_of([Summand(estimate, "wrong")])


def skewed(rng, sigma, batches):
    """Return log weights with a mean of exp(LOG_MEAN), of which half are of trials that did not fail."""
    log_weights = rng.normal(LOG_MEAN + np.log(2) - sigma**2 / 2, sigma, (batches, SCENARIOS))
    return np.where(rng.random(log_weights.shape) < 0.5, log_weights, -np.inf)


def test_intervals_hold_the_mean_of_skewed_weights_about_95_times_in_100():
    rng = np.random.default_rng(0)
    rates = [rate_from(skewed(rng, 0.8, 12)) for _ in range(300)]
    covered = [rate.log2_low <= LOG_MEAN / np.log(2) <= rate.log2_high for rate in rates]
    assert 0.92 < np.mean(covered) < 0.99


def test_each_way_in_which_an_interval_can_lie_is_named():
    rng = np.random.default_rng(1)
    sound = skewed(rng, 0.5, 20)
    assert not rate_from(sound).doubts
    assert "a few weights dominate" in rate_from(skewed(rng, 4, 20)).doubts[0]
    assert rate_from(sound + rng.choice([-3, 0], (20, 1))).doubts == ("independent replicates disagree",)
    assert "have not converged" in rate_from(sound, chain_difference=4).doubts[0]
    assert "differs from the chip" in rate_from(sound, level_error=0.1).doubts[0]


def test_no_failure_yet_is_no_rate():
    rate = rate_from(np.full((2, SCENARIOS), -np.inf))
    assert (rate.log2_rate, rate.log2_high) == (pytest.approx(np.nan, nan_ok=True), 0)
    assert rate.doubts
