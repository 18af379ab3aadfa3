"""What retries and the CRC do to trials, and what a trial's outcome may depend on."""

from dataclasses import replace

import numpy as np
import pytest

from device_models.cell import CellSigmas
from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.trials.attempts import _draw_powers
from saber_link.trials.run import run_trials

QUICK = {"model__kind": "ideal", "scheme": "lightsaber"}


@pytest.mark.slow
def test_garbage_passes_a_short_crc_at_its_rate_and_counts_as_failure(rig, agrees):
    tally = rig(**QUICK, cell__read_sigma=0.1, retry__crc_bits=4).run(200)
    assert tally.failures(3) == 200
    assert agrees(sum(tally.undetected), 200, 1 - (15 / 16) ** 4)


def test_without_a_crc_nothing_is_retried(rig):
    tally = rig(**QUICK, cell__read_sigma=0.1, retry__crc_bits=0).run(5)
    assert (tally.undetected, tally.mean_attempts(3)) == ((5, 0, 0, 0), 1)


@pytest.mark.slow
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
        pytest.param({"model__kind": "lookup", "cell__read_sigma": 0.022}, marks=pytest.mark.slow),
        pytest.param(
            {"model__kind": "lookup", "cell__read_sigma": 0.015, "cell__programming_sigma": 0.017},
            marks=pytest.mark.slow,
        ),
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


def test_distinct_powers_never_repeat_and_are_uniform(rig):
    def powers(policy):
        experiment = rig(**QUICK, retry__policy=policy).experiment()
        return np.array([_draw_powers(experiment, 4, np.arange(7000), retry) for retry in range(1, 8)])

    distinct = powers("rotate-distinct")
    assert (np.arange(1, 8) == np.sort(distinct, axis=0).T).all()
    assert np.bincount(distinct[2])[1:] == pytest.approx(1000, abs=120)
    first, second, *_ = powers("rotate")
    assert np.mean(first == second) == pytest.approx(1 / 7, abs=0.02)
