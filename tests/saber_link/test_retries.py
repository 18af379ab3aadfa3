from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from device_models._cell import Spread
from saber_link._circuits import ReadNoise
from saber_link._crc import CRCS, Crc
from saber_link._tally import Outcome, Tally

RIGHT, LOST = Outcome(1, True, True), Outcome(1, False, False)
QUICK = {"model__kind": "ideal", "scheme": "lightsaber"}


@given(st.binary(min_size=32, max_size=32), st.sampled_from(list(CRCS)), st.integers(0, 255))
def test_crc_accepts_its_own_message_and_no_single_error(message, bits, position):
    sealed = Crc(bits).seal(message)
    assert Crc(bits).accepts(sealed)
    assert int.from_bytes(sealed) >> bits == int.from_bytes(message) >> bits
    assert not Crc(bits).accepts((int.from_bytes(sealed) ^ 1 << position).to_bytes(32))


def test_crc_has_the_catalogues_check_value():
    assert Crc(32).seal(b"123456789....") == b"123456789\x03\x76\xe6\xe7"


def test_garbage_passes_a_short_crc_at_its_rate_and_counts_as_failure(rig, agrees):
    tally = rig(**QUICK, cell__read_sigma=0.1, retry__crc_bits=4).run(200)
    assert tally.failures(3) == 200
    assert agrees(sum(tally.undetected), 200, 1 - (15 / 16) ** 4)


def test_without_a_crc_nothing_is_retried(rig):
    tally = rig(**QUICK, cell__read_sigma=0.1, retry__crc_bits=0).run(5)
    assert (tally.undetected, tally.mean_attempts(3)) == ((5, 0, 0, 0), 1)


def test_new_inputs_get_round_programming_errors_and_repeats_do_not(rig):
    tallies = {
        p: rig(**QUICK, cell__programming_sigma=0.023, retry__policy=p).run(80)
        for p in ("repeat", "resend", "rotate")
    }
    (first,) = {tally.failures(0) for tally in tallies.values()}
    assert first > 10
    assert tallies["repeat"].failures(3) == first
    assert max(tallies["resend"].failures(3), tallies["rotate"].failures(3)) < first / 4


@pytest.mark.parametrize("policy", ["repeat", "resend", "rotate"])
def test_results_depend_on_the_seed_but_not_on_batches_or_other_points(rig, policy):
    experiment = rig(**QUICK, retry__policy=policy, decryptions_per_chip=3).experiment()
    noise, other = ReadNoise(Spread(0.025)), ReadNoise(Spread(0.03))
    (whole,) = experiment.run(range(20), [noise])
    assert whole == experiment.run(range(9, 20), [other, noise])[1] + experiment.run(range(9), [noise])[0]
    assert (whole.trials, whole.chips) == (20, 7)
    assert whole != replace(experiment, seed=2).run(range(20), [noise])[0]


def test_counts_by_budget():
    outcomes = [RIGHT, RIGHT, Outcome(2, True, True), Outcome(2, True, False), Outcome(3, False, False)]
    tally = Tally.of_chip(outcomes, max_retries=2)
    assert [tally.failures(r) for r in range(3)] == [3, 2, 2]
    assert [tally.unresolved(r) for r in range(3)] == [3, 1, 1]
    assert [tally.mean_attempts(r) for r in range(3)] == pytest.approx([1, 8 / 5, 9 / 5])


def tally_of(failures_by_chip, size):
    failures = np.asarray(failures_by_chip)
    trials, total = size * len(failures), int(failures.sum())
    return Tally(
        trials,
        len(failures),
        (trials - total,),
        (0,),
        trials * size,
        (int(failures @ failures),),
        (total * size,),
    )


@given(st.lists(st.integers(0, 1), min_size=1, max_size=300))
def test_independent_trials_get_the_exact_binomial_interval(failed):
    tally = sum((Tally.of_chip([LOST if f else RIGHT], 0) for f in failed), Tally.empty(0))
    assert tally == tally_of(failed, 1)
    assert tally.interval(0) == pytest.approx(
        tuple(stats.binomtest(sum(failed), len(failed)).proportion_ci())
    )


def test_with_no_failures_a_chip_counts_as_about_one_trial():
    assert tally_of([0] * 200, 50).interval(0) == pytest.approx(tally_of([0] * 200, 1).interval(0))


@pytest.mark.parametrize(("rate", "likeness"), [(0.2, 1.0), (0.01, 0.5), (0.02, 0.01), (0.3, 1e6)])
def test_intervals_cover_when_trials_share_chips(rate, likeness):
    rng = np.random.default_rng(1)
    runs = rng.binomial(50, rng.beta(rate * likeness, (1 - rate) * likeness, (500, 100)))
    low, high = np.array([tally_of(run, 50).interval(0) for run in runs]).T
    naive = np.array([stats.binomtest(int(run.sum()), 5000).proportion_ci() for run in runs]).T
    assert np.mean((low <= rate) & (rate <= high)) > 0.94
    assert (high - low >= naive[1] - naive[0] - 1e-12).all()
    if likeness < 2:
        assert np.mean((naive[0] <= rate) & (rate <= naive[1])) < 0.6
    else:
        assert np.mean(high - low) < 1.7 * np.mean(naive[1] - naive[0])
