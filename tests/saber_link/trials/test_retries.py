from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from device_models.cell import CellSigmas
from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.numerics.polynomials import pack
from saber_link.schemes.crc import CRCS, Crc, syndromes
from saber_link.trials.decoding import REJECTED, RIGHT, UNDETECTED, Decoder, judge
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

QUICK = {"model__kind": "ideal", "scheme": "lightsaber"}


@given(
    st.binary(min_size=32, max_size=32), st.sampled_from([0, *CRCS]), st.sets(st.integers(0, 255), max_size=5)
)
def test_verdicts_are_those_of_the_crc_on_the_message(message, bits, wrong):
    sealed, errors = Crc(bits).seal(message), 512 * np.isin(np.arange(256), list(wrong))[None]
    received = (int.from_bytes(sealed) ^ int.from_bytes(pack(errors // 512, 1))).to_bytes(32)
    expected = REJECTED if Crc(bits).seal(received) != received else UNDETECTED if wrong else RIGHT
    assert judge(decoder_of(np.full(256, 256), bits), np.array([0]), errors, errors)[0] == expected


def decoder_of(phases, bits):
    signs, messages = np.ones((1, 256), np.int8), np.zeros((1, 256), bool)
    return Decoder(phases[None].astype(np.uint16), signs, messages, syndromes(bits, 256)[None], 1024)


@given(st.integers(0, 2**32), st.sampled_from([0, 4, 32]), st.integers(-511, 511))
def test_errors_that_are_not_in_doubt_cannot_change_a_verdict(seed, bits, power):
    rng, first = np.random.default_rng(seed), np.zeros(20, int)
    decoder = decoder_of(rng.integers(150, 350, 256), bits).rotated(np.array([power]))
    least = rng.integers(-400, 300, (20, 256)) * (rng.random((20, 256)) < 0.02)
    most = least + rng.integers(600, size=least.shape) * (least != 0)
    doubtful, truth = judge(decoder, first, least, most)[1], rng.integers(least, most + 1)
    assumed = np.where(doubtful, truth, least)
    assert np.array_equal(judge(decoder, first, assumed, assumed)[0], judge(decoder, first, truth, truth)[0])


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
        policy: rig(**QUICK, cell__programming_sigma=0.023, retry__policy=policy).run(200)
        for policy in ("repeat", "resend", "rotate")
    }
    (first,) = {tally.failures(0) for tally in tallies.values()}
    assert first > 25
    assert tallies["repeat"].failures(3) == first
    for policy in ("resend", "rotate"):
        assert tallies[policy].failures(3) < first / 4
        # Every retry has a new input, and not only the first.
        assert tallies[policy].failures(3) < tallies[policy].failures(1) / 2


@pytest.mark.parametrize("policy", ["repeat", "resend", "rotate"])
@pytest.mark.parametrize(
    "keys",
    [
        {"model__kind": "lookup", "cell__read_sigma": 0.022},
        {"model__kind": "lookup", "cell__read_sigma": 0.015, "cell__programming_sigma": 0.017},
        {"readout__design": "sac-basic", "cell__read_sigma": 0.008},
    ],
)
def test_outcomes_depend_on_the_seed_but_not_on_batches_or_other_points(rig, policy, keys):
    experiment, noise = point = rig(**QUICK | keys, retry__policy=policy, decryptions_per_chip=3).point()
    programming = experiment.circuits[0].programming
    other = TrialPoint(experiment.programmed(programming + programming), ReadNoise(CellSigmas(0.024)))
    (whole,) = run_trials([point], range(20))
    assert len(set(whole)) > 1
    assert whole.tolist() == [*run_trials([point], range(8))[0], *run_trials([other, point], range(8, 20))[1]]
    assert (whole != run_trials([TrialPoint(replace(experiment, seed=2), noise)], range(20))).any()


def test_counts_by_budget():
    tally = Tally.of(np.array([2, 2, 4, 5, 0]), per_chip=2, max_retries=2)
    assert tally.chips[0] == {(2, 0): 1, (2, 2): 1, (1, 1): 1}
    assert tally.chips[2] == {(2, 0): 1, (2, 1): 1, (1, 1): 1}
    assert [tally.failures(r) for r in range(3)] == [3, 2, 2]
    assert [tally.unresolved(r) for r in range(3)] == [3, 1, 1]
    assert [tally.mean_attempts(r) for r in range(3)] == pytest.approx([1, 8 / 5, 9 / 5])


def tally_of(failures_by_chip, size):
    chips = (Counter((size, int(failures)) for failures in failures_by_chip),)
    trials = size * len(failures_by_chip)
    return Tally(trials, (trials - int(np.sum(failures_by_chip)),), (0,), chips, chips)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=300))
def test_independent_trials_get_the_exact_binomial_interval(failed):
    tally = sum((Tally.of(np.array([2 - 2 * f]), 1, 0) for f in failed), Tally.empty(0))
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
