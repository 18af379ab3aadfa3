"""Counts of outcomes, and the coverage of their confidence intervals."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from saber_link.trials.tally import Tally


def tally_of(failures_by_chip, per_chip):
    chips = (Counter((per_chip, int(failures)) for failures in failures_by_chip),)
    trials = per_chip * len(failures_by_chip)
    correct = trials - int(np.sum(failures_by_chip))
    return Tally(trials, correct=(correct,), undetected=(0,), chips=chips, keys=chips)


def test_counts_by_retry_limit():
    tally = Tally.of(np.array([2, 2, 4, 5, 0]), per_chip=2, max_retries=2)
    assert tally.chips[0] == {(2, 0): 1, (2, 2): 1, (1, 1): 1}
    assert tally.chips[2] == {(2, 0): 1, (2, 1): 1, (1, 1): 1}
    assert [tally.failures(retries) for retries in range(3)] == [3, 2, 2]
    assert [tally.unresolved(retries) for retries in range(3)] == [3, 1, 1]
    assert [tally.mean_attempts(retries) for retries in range(3)] == pytest.approx([1, 8 / 5, 9 / 5])


@given(st.lists(st.integers(0, 1), min_size=1, max_size=300))
def test_independent_trials_get_the_exact_binomial_interval(failures):
    tally = Tally.empty(0)
    for failure in failures:
        tally += Tally.of(np.array([0 if failure else 2]), 1, 0)
    assert tally == tally_of(failures, 1)
    binomial_interval = stats.binomtest(sum(failures), len(failures)).proportion_ci()
    assert tally.interval(0) == pytest.approx(tuple(binomial_interval))


def test_with_no_failures_a_chip_counts_as_about_one_trial():
    assert tally_of([0] * 200, 50).interval(0) == pytest.approx(tally_of([0] * 200, 1).interval(0))


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "likeness"), [(0.2, 1.0), (0.01, 0.5), (0.02, 0.01), (0.3, 1e6)])
def test_intervals_cover_when_trials_share_chips(rate, likeness):
    """Each of 500 runs has 100 chips of 50 trials, whose rates are closer the greater their likeness."""
    rng = np.random.default_rng(1)
    chip_rates = rng.beta(rate * likeness, (1 - rate) * likeness, (500, 100))
    runs = rng.binomial(50, chip_rates)
    low, high = np.array([tally_of(run, 50).interval(0) for run in runs]).T
    naive_low, naive_high = np.array(
        [stats.binomtest(int(run.sum()), 5000).proportion_ci() for run in runs]
    ).T
    assert np.mean((low <= rate) & (rate <= high)) > 0.94
    assert (high - low >= naive_high - naive_low - 1e-12).all()
    if likeness < 2:
        assert np.mean((naive_low <= rate) & (rate <= naive_high)) < 0.6
    else:
        assert np.mean(high - low) < 1.7 * np.mean(naive_high - naive_low)
