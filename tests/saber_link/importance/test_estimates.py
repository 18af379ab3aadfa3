"""Importance sampling against closed forms, published figures, independent models and ordinary trials."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from saber_link.chip.circuits import Circuits
from saber_link.importance.batches import run_batch
from saber_link.importance.estimation import Estimation, Goal, sampled_tail
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.local.model import LocalModel
from saber_link.importance.support import uncovered
from saber_link.importance.tag_space import TagSpace
from saber_link.importance.tags import Kind, Scenario
from saber_link.importance.whole_trial import WholeTrial

NOISY = {"cell__read_sigma": 0.01, "cell__programming_sigma": 0.01}
IDEAL = {"model__kind": "ideal"}
FLASH = {"adc__architecture": "flash", "cell__selector": "transistor", "array__rows_per_read": 8}
FAULTS = {"cell__stuck_on": 1e-3, "cell__stuck_off": 1e-3, "cell__age": 1e3, "cell__drift_sigma": 1e-3}


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"retry__policy": "rotate"},
        {"model__kind": "regression", "readout__calibration": "reference", "retry__policy": "resend"},
        {"array__rows_per_read": 48, "readout__votes": 3, "adc__sharing": True, "scheme": "ml-kem-512"},
        FLASH | {"readout__sensing": "integrating", "readout__trim_bits": 3, "retry__policy": "rotate"},
        {"readout__design": "sac-2x", "tia__noise_sigma": 1e-3, "cell__distribution": "lognormal"},
        IDEAL
        | FAULTS
        | {"cell__per_bit": 2, "cell__verify_tolerance": 0.02, "cell__distribution": "uniform"},
        IDEAL | {"array__multiplier": "toom-cook-4", "array__encoding": "offset", "retry__policy": "rotate"},
        IDEAL | {"array__multiplier": "kina", "array__heavy_rows_per_read": 16, "scheme": "rblwe-256"},
        IDEAL | {"readout__design": "cascade", "adc__step": 8, "array__encoding": "differential"},
        IDEAL | {"adc__bits": 5, "array__flip": False, "array__rows": 100, "array__columns": 30},
    ],
)
def test_the_local_model_keeps_up_with_its_moves_and_agrees_with_the_whole_chip(rig, keys):
    design = LocalDesign(rig(**{"scheme": "lightsaber"} | NOISY | keys).point())
    space = TagSpace(design)
    rng = np.random.default_rng(0)
    rotations = (0, 300) if keys.get("retry__policy") == "rotate" else (0, 0)
    for kind in np.unique(space.table["kind"]):
        tag = space.tag(rng.choice(np.flatnonzero(space.table["kind"] == kind)))
        model = LocalModel(design, Scenario((tag, tag), (0, 1), rotations))
        model.pilot(-25.0, rng)
        moved_scores = model.network.tags["score"].copy()
        model.rebuild()
        assert model.network.tags["score"] == pytest.approx(moved_scores, abs=1e-7)

        trial = WholeTrial(model, rng)
        trial.attempt(0)
        trial.attempt(1)
        assert trial.level_error < (2e-3 if kind == Kind.SUM else 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "log2_rate", "part", "culprit"),
    [
        ({"cell__read_sigma": 0.008}, -64.3, "cell reads", "fresh noise"),
        ({"cell__programming_sigma": 0.012}, np.log2(8.0e-9), "cell programming", "one bad column"),
        ({}, -136.14, "the scheme's own noise", "one bad ciphertext"),
        # As test_a_six_bit_adc_clips_only_a_count_of_64 works it out.
        ({"adc__bits": 6}, -56.13, "ADC clipping", "one bad ciphertext"),
    ],
)
def test_a_first_attempt_meets_closed_forms_and_names_its_cause(rig, keys, log2_rate, part, culprit):
    tail = sampled_tail(rig(**IDEAL, **keys, retry__max=0).point())
    (rate,) = tail.rates
    assert rate.log2_rate == pytest.approx(log2_rate, abs=1.3 * rate.width)
    assert (rate.width < 1, rate.doubts) == (True, ())
    assert rate.part_shares[part] > 0.95
    assert rate.culprit_shares[culprit] > 0.95
    assert tail.log2_bit_rate == pytest.approx(rate.log2_rate - 8, abs=0.1)


@pytest.mark.slow
def test_a_rare_count_that_only_the_tia_misreads_is_found(rig):
    """This TIA stops at a count of 31, and so fails as a 5-bit ADC does. Noise alone fails far less often."""
    keys = {"array__rows": 64, "array__columns": 4, "array__wire_resistance": 0, "cell__r_off": 1e12}
    point = rig(**keys, retry__max=0).point()
    (circuits,) = point.experiment.circuits
    unit_gain = circuits.tia.gain.model_copy(update={"form": "polynomial", "coefficients": ((1.0,),)})
    tia = circuits.tia.model_copy(update={"gain": unit_gain, "knob_weights": (), "rails": (-31.0, 31.0)})
    circuits = dataclasses.replace(circuits, tia=tia, adc=None)
    experiment = dataclasses.replace(point.experiment, circuits=(circuits,))
    (rate,) = sampled_tail(point._replace(experiment=experiment)).rates

    # It takes a column with 32 ON cells, all driven. A weight of 512 flips a bit, and 256 does half the time.
    secrets = np.arange(-4, 5)
    on_shares = [stats.binom.pmf(secrets + 4, 8, 0.5) @ (secrets >> bit_slice & 1) for bit_slice in range(4)]
    expected = 12 * 256 * 1.5 * stats.binom.pmf(32, 64, on_shares).sum() * 2.0**-32
    assert rate.log2_rate == pytest.approx(np.log2(expected), abs=1.3 * rate.width)
    assert rate.width < 1


@pytest.mark.slow
def test_three_rotated_retries_meet_an_independent_model(rig):
    """Its figure is 2^-46.8 within 0.1 bit. With a new ciphertext for each retry it would be 2^-48.0."""
    point = rig(**IDEAL, cell__programming_sigma=0.0125, retry__policy="rotate").point()
    rate = sampled_tail(point, Goal(last_only=True)).rates[-1]
    assert rate.log2_rate == pytest.approx(-46.8, abs=rate.width + 0.2)
    assert rate.culprit_shares["one bad column"] > 0.95


@pytest.mark.slow
def test_the_one_power_that_negates_an_ml_kem_ciphertext_is_not_overlooked(rig):
    """The convolution gives 2^-74.8. Trials that are not steered to that power give 2^-78."""
    keys = {"scheme": "ml-kem-768", "cell__programming_sigma": 0.009, "retry__policy": "rotate"}
    rate = sampled_tail(rig(**IDEAL, **keys, retry__max=1).point(), Goal(last_only=True)).rates[-1]
    assert rate.log2_rate == pytest.approx(-74.8, abs=rate.width + 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "keys"),
    [
        (20_000, {"cell__read_sigma": 0.021, "retry__crc_bits": 4, "retry__max": 1}),
        (6000, {"cell__read_sigma": 0.006, "readout__design": "sac-basic", "retry__max": 0}),
        (6000, {"model__kind": "lookup", "cell__read_sigma": 0.017, "retry__max": 0}),
        # Only a column that is not flipped can clip here, so half of the chains are trapped.
        (3000, {"adc__bits": 4, "array__rows_per_read": 32, "retry__max": 0}),
    ],
)
def test_weighted_trials_agree_with_ordinary_ones(rig, trials, keys):
    made = rig(**IDEAL | {"scheme": "lightsaber"} | keys)
    tally = made.run(trials)
    for retries, rate in enumerate(sampled_tail(made.point(), Goal(uses_plain_trials=False)).rates):
        low, high = np.log2(tally.interval(retries))
        assert high - low < 1.2
        assert rate.log2_rate == pytest.approx(
            (low + high) / 2, abs=1.3 * np.hypot(rate.width, (high - low) / 2)
        )


@pytest.mark.slow
def test_columns_that_cannot_be_misread_do_not_take_the_trials_from_those_that_can(rig):
    """A binary key leaves some columns empty. Of 60,000 ordinary trials, 177 failed."""
    keys = {"scheme": "rblwe-256", "cell__read_sigma": 0.0275, "readout__votes": 3, "retry__max": 0}
    points = [rig(**IDEAL, **keys, seed=seed).point() for seed in (1, 2, 3)]
    rates = [sampled_tail(point, Goal(uses_plain_trials=False)).rates[0] for point in points]
    assert [rate.log2_rate for rate in rates] == pytest.approx([np.log2(177 / 60_000)] * 3, abs=0.7)
    # One outlying weight can make a single run long.
    assert np.median([rate.trials for rate in rates]) < 300


@pytest.mark.slow
def test_without_a_crc_or_fresh_noise_retries_change_nothing(rig):
    for keys in ({"cell__read_sigma": 0.012, "retry__crc_bits": 0}, {"cell__programming_sigma": 0.012}):
        first, *others = sampled_tail(rig(**IDEAL, **keys).point()).rates
        assert others == [first] * 3


def test_a_source_of_error_that_the_local_model_lacks_is_refused_by_name(rig):
    @dataclasses.dataclass(frozen=True)
    class WithCrosstalk(Circuits):
        crosstalk: float = 0.0

    point = rig(**IDEAL, **NOISY, **FAULTS).point()
    assert uncovered(point) == ""
    experiment = dataclasses.replace(point.experiment, circuits=(WithCrosstalk(crosstalk=0.1),))
    assert uncovered(point._replace(experiment=experiment)) == "its circuits.crosstalk"


def test_every_pilot_of_a_batch_gives_up_far_below_the_terms_best(rig):
    point = rig(**IDEAL, cell__read_sigma=0.008, retry__max=0).point()
    request, *_ = Estimation(point, Goal()).requests()
    followed, given_up = (
        run_batch(point, request._replace(refinement=2, best_log_contribution=best)).observations[0]
        for best in (-np.inf, 120.0)
    )
    assert followed.log_probability < -40 < given_up.log_probability


def run_wave(point, estimation):
    """Charge a batch a second for each pilot's worth of its work, so that no clock is involved."""
    batches = [run_batch(point, request) for request in estimation.requests()]
    for batch in batches:
        batch.seconds = sum(observation.refinement for observation in batch.observations)
    if batches:
        estimation.add([batch.to_json().encode() for batch in batches])
    return batches


def within_time(point, time_limit):
    estimation = Estimation(point, Goal(time_limit=time_limit))
    while run_wave(point, estimation):
        pass
    return estimation.result()


@pytest.mark.slow
def test_no_wave_is_started_that_would_overrun_the_time_limit_and_the_rates_say_so(rig):
    point = rig(**IDEAL, cell__read_sigma=0.008, retry__max=0).point()
    explored = Estimation(point, Goal())
    for _ in range(3):
        run_wave(point, explored)
    time_limit = explored.seconds + 20

    tail = within_time(point, time_limit)
    assert tail.seconds <= time_limit
    assert "time ran out" in str(tail.rates[0].doubts)


@pytest.mark.slow
def test_a_rate_that_is_to_meet_a_target_gets_all_the_trials_while_it_is_marked(rig):
    point = rig(**IDEAL, cell__read_sigma=0.012, retry__max=1).point()
    estimation = Estimation(point, Goal(log2_target=-10, uses_plain_trials=False))
    while not estimation.result().rates[1].failures:
        run_wave(point, estimation)
    first_before, last_before = estimation.result().rates
    assert last_before.log2_high < -10
    assert last_before.doubts

    run_wave(point, estimation)
    first, last = estimation.result().rates
    assert first.trials == first_before.trials
    assert last.trials > last_before.trials


@pytest.mark.slow
def test_time_that_cannot_reach_the_retries_goes_to_the_first_attempt(rig):
    tail = within_time(rig(**IDEAL, cell__read_sigma=0.008, retry__max=3).point(), time_limit=900)
    assert tail.rates[0].log2_low < -64.3 < tail.rates[0].log2_high
    assert not tail.rates[0].doubts
    assert "time ran out" in str(tail.rates[3].doubts)
    assert tail.is_out_of_time


@pytest.mark.slow
def test_weighted_trials_of_clipping_after_rotated_retries_meet_125_024_ordinary_ones(rig):
    keys = {"adc__bits": 4, "array__rows_per_read": 32, "retry__policy": "rotate", "retry__max": 2}
    goal = Goal(width=1.5, last_only=True, uses_plain_trials=False)
    last = sampled_tail(rig(**IDEAL, **keys).point(), goal).rates[-1]
    # Independent attempts would give -14.1, and the count has an interval of 0.45 bit.
    assert last.log2_rate == pytest.approx(np.log2(47 / 125_024), abs=np.hypot(last.width, 0.45))


@pytest.mark.slow
def test_a_sum_whose_pilots_lag_far_behind_is_not_overlooked(rig):
    """Misreads of high significance give 2^-42.4, and sums of misreads of middle significance the rest."""
    keys = {"readout__heavy_weight": 64, "array__heavy_rows_per_read": 8, "retry__max": 0}
    (rate,) = sampled_tail(rig(**IDEAL, cell__read_sigma=0.03, **keys).point()).rates
    assert rate.log2_rate == pytest.approx(-41.7, abs=1.3 * rate.width)
    assert rate.culprit_shares["one bad ciphertext"] > 0.1


@pytest.mark.slow
def test_neither_direction_is_lost_where_the_first_columns_never_fail(rig):
    """Under offset encoding, this key leaves its first columns nearly empty."""
    keys = {"scheme": "rblwe-256", "readout__design": "sac-basic", "array__encoding": "offset"}
    keys |= {"array__rows_per_read": 64, "cell__programming_sigma": 0.01188, "sac__weight_sigma": 0}
    keys |= IDEAL | {"retry__max": 0}
    counted = np.log2(rig(**keys).run(100_000).failures(0) / 100_000)
    for seed in (2, 2031):
        (rate,) = sampled_tail(rig(**keys, seed=seed).point(), Goal(uses_plain_trials=False)).rates
        assert rate.log2_rate == pytest.approx(counted, abs=0.8)
