"""The flash converter, from its circuit to failure rates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from error_models.flash import FlashModel
from error_models.linearity import effective_bits
from error_models.storage import parse_model
from saber_link.chip.calibration import trimmed_flash
from saber_link.importance.estimation import Goal, sampled_tail
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import failed
from xbarlab import CampaignError
from xbarlab._hardware.crossbar import Crossbar

FEW_ROWS = {"adc__architecture": "flash", "cell__selector": "transistor", "array__rows_per_read": 8}
SMALL = {"scheme": "lightsaber", "array__rows": 32, "array__columns": 16, "adc__architecture": "flash"}


def flash(comparators, offset=0.0, ladder=0.0, noise=0.0, bias=0.0):
    fitted = {"kind": "lookup", "samples": 1, "failed_samples": 0, "bits": comparators.bit_length()}
    errors = {"offset_weights": (offset,), "ladder_sigma": ladder, "comparator_noise": noise}
    return FlashModel(biases=(bias,) * comparators, **fitted, **errors)


def point_with(rig, **errors):
    point = rig(**SMALL, retry__max=0).point()
    (circuits,) = point.experiment.circuits
    circuits = replace(circuits, adc=flash(circuits.adc.top_code, **errors))
    return point._replace(experiment=replace(point.experiment, circuits=(circuits,)))


@pytest.mark.parametrize(
    ("keys", "comparators"),
    [({}, 4), ({"array__flip": False}, 8), ({"adc__bits": 3}, 7), ({"array__rows_per_read": 2}, 1)],
)
def test_it_has_only_the_comparators_that_its_reads_need(rig, keys, comparators):
    crossbar = rig(**FEW_ROWS | keys).crossbar
    assert crossbar.blocks[0].adc.bench.adc.top_code == comparators
    assert crossbar.banks[0].conversions.span == (0, comparators)


def test_one_that_is_too_wide_is_refused():
    with pytest.raises(ImpossibleDesignError, match="comparators, and at most 255"):
        Crossbar({"adc.architecture": "flash", "readout.design": "sac-basic"}, {})


def test_a_capacitors_mismatch_is_not_taken_for_the_ladders():
    with pytest.raises(CampaignError, match="state that of the ladder"):
        Crossbar({"adc.architecture": "flash", "adc.mismatch_sigma": "auto"}, {})


def test_its_thresholds_vary_as_a_ladder_and_separate_offsets_do(rig):
    it = rig(**FEW_ROWS, adc__mismatch_sigma=0.05, adc__offset_sigma=2e-4)
    job = it.blocks.adc
    taps = np.arange(1, 5)
    sigmas = np.sqrt(0.05**2 * taps * (5 - taps) / 5 + (2e-4 / job.bench.adc.lsb) ** 2)
    samples = it.samples(job)
    normals = (samples["threshold"] - samples["output"]) / sigmas[samples["output"] - 1]
    assert stats.kstest(normals, "norm").pvalue > 0.01

    model = parse_model(it.model(job).model_dump_json().encode(), "flash.json")
    thresholds, _ = model.draw(np.random.default_rng(0), 20_000)
    assert thresholds.std(axis=0) == pytest.approx(sigmas, rel=0.02)
    assert model.scores[0].rms_error < 1e-6


def test_its_printed_deck_converts(rig, plain_ngspice):
    assert float(plain_ngspice(rig(**FEW_ROWS).blocks.adc.deck())["result"]) == 1


def test_a_trim_leaves_each_comparator_a_uniform_error_and_what_has_drifted():
    then = flash(4, offset=0.3, bias=0.5)
    step = (0.5 + 5 * 0.3) / 2**5
    thresholds, _ = trimmed_flash(then, then, bits=6).draw(np.random.default_rng(0), 5000)
    errors = thresholds - np.arange(1, 5)
    assert stats.kstest(errors.ravel(), "uniform", (-step / 2, step)).pvalue > 0.01

    now = flash(4, offset=0.36, bias=0.6)
    thresholds, _ = trimmed_flash(now, then, bits=12).draw(np.random.default_rng(0), 5000)
    errors = thresholds - np.arange(1, 5)
    assert (errors.mean(), errors.std()) == pytest.approx((-0.1, 0.06), abs=0.002)


def test_its_effective_bits_follow_its_thresholds_and_its_noise():
    model = flash(63, offset=0.1, noise=0.15)
    rng = np.random.default_rng(1)
    thresholds, _ = model.draw(rng, 50)
    expected = 6 - np.log2(1 + 12 * (0.1**2 + 0.15**2)) / 2
    assert effective_bits(model, thresholds, rng) == pytest.approx(expected, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("errors", [{"noise": 0.112}, {"noise": 0.09, "offset": 0.06, "ladder": 0.015}])
def test_both_methods_give_the_rate_that_trials_count(rig, errors):
    point = point_with(rig, **errors)
    rate = failed(run_trials([point], range(400))).mean()
    assert 0.1 < rate < 0.7
    assert failure_tail(point).rates[0] == pytest.approx(rate, rel=0.35)
    (estimate,) = sampled_tail(point, Goal(width=0.4, time_limit=60, uses_plain_trials=False)).rates
    assert 2**estimate.log2_low < 1.25 * rate and rate < 1.25 * 2**estimate.log2_high
