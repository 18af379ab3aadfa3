"""A converter that is no SAR needs only a model to go through chips, engines, tails and data sheets."""

from dataclasses import replace

import numpy as np
import pytest

from error_models.converter import ConverterModel
from error_models.linearity import effective_bits
from saber_link.engines.choice import engine_for
from saber_link.engines.linear.engine import LinearEngine
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import failed

SMALL = {"scheme": "lightsaber", "array__rows": 32, "array__columns": 16, "model__samples": 200}


class Flash(ConverterModel):
    """It has a comparator for each threshold, so its weights are its thresholds."""

    threshold_sigma: float = 0.0
    noise_sigma: float = 0.0

    @property
    def systematic_offset(self):
        return 0.0

    @property
    def offset_sigma(self):
        return 0.0

    @property
    def noise_sigmas(self):
        return (self.noise_sigma,)

    def draw(self, rng, count):
        nominal = np.arange(1, 2**self.bits)
        return rng.normal(nominal, self.threshold_sigma, (count, len(nominal))), np.zeros(count)

    def thresholds(self, weights):
        return np.sort(weights)

    def threshold_errors(self, weights, offsets, codes):
        errors = weights - np.arange(1, 2**self.bits) - offsets[:, None]
        return errors.mean(axis=0)[codes - 1], errors.var(axis=0)[codes - 1]

    def convert(self, rng, levels, lines, weights):
        noisy_levels = rng.normal(levels, self.noise_sigma)
        return (noisy_levels[:, None] > weights[lines]).sum(axis=1)

    def convert_plainly(self, rng, levels, weights):
        noisy_levels = rng.normal(levels, self.noise_sigma)
        return (noisy_levels[:, None] > weights).sum(axis=1)


def flash(bits, **sigmas):
    return Flash(bits=bits, kind="lookup", samples=1, failed_samples=0, **sigmas)


def point_with_flash(rig, **sigmas):
    point = rig(**SMALL, retry__max=0).point()
    (circuits,) = point.experiment.circuits
    circuits = replace(circuits, adc=flash(circuits.adc.bits, **sigmas))
    return point._replace(experiment=replace(point.experiment, circuits=(circuits,)))


def test_a_perfect_one_decrypts_on_the_general_engine(rig):
    point = point_with_flash(rig)
    assert engine_for(point) is LinearEngine
    assert not failed(run_trials([point], range(5))).any()


@pytest.mark.slow
def test_its_computed_failure_rate_is_the_sampled_one(rig, agrees):
    point = point_with_flash(rig, noise_sigma=0.112)
    trials = 300
    rate = failure_tail(point).rates[0]
    assert 0.1 < rate < 0.7
    assert agrees(failed(run_trials([point], range(trials))).sum(), trials, rate)


def test_its_effective_bits_follow_its_thresholds_and_its_noise():
    model = flash(6, threshold_sigma=0.1, noise_sigma=0.2)
    rng = np.random.default_rng(1)
    weights, _ = model.draw(rng, 50)
    expected = 6 - np.log2(1 + 12 * (0.1**2 + 0.2**2)) / 2
    assert effective_bits(model, weights, rng) == pytest.approx(expected, abs=0.02)
