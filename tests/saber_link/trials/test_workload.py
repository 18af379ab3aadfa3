"""A workload that is no KEM, and no cipher at all, runs through the trials."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from device_models.cell import CellSigmas
from saber_link import get_scheme
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.dense.engine import DenseEngine
from saber_link.mapping.design import Design, Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.numerics.random_streams import words
from saber_link.schemes.protocol import DrawnInputs, Keys, as_scheme
from saber_link.schemes.registry import SCHEMES
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

TAPS = 64
MODULUS = 256


@dataclass(frozen=True)
class Filter:
    """A filter with taps of -1, 0 or 1 on 8-bit samples. An output may be too high by up to ``tolerance``."""

    tolerance: int = MODULUS // 4
    operands = Operands(degree=TAPS, rank=1, modulus=MODULUS, key_bound=1)

    def draw_keys(self, seeds):
        taps = (words(seeds, TAPS) % 3).astype(np.int8) - 1
        return Keys(taps[:, None])

    def draw_inputs(self, keys, messages, seeds):
        samples = (words(seeds, TAPS) % MODULUS).astype(np.int16)
        top_of_half = np.where(messages, MODULUS - 1, MODULUS // 2 - 1)
        phases = (top_of_half - self.tolerance).astype(np.uint16)
        return DrawnInputs(samples[:, None], phases)


def run(workload, trials, read_sigma=0.0, engine=None, design=None, circuits=None, **settings):
    experiment = Experiment(workload, design or Design(), (circuits or Circuits(),), **settings)
    point = TrialPoint(experiment, ReadNoise(CellSigmas(read_sigma)))
    (outcomes,) = run_trials([point], range(trials), engine)
    return Tally.of(outcomes, 1, experiment.max_retries)


@pytest.mark.parametrize("readout", ["column", "sac-all"])
@pytest.mark.parametrize("engine", [None, DenseEngine])
def test_without_noise_every_output_is_right(readout, engine):
    tally = run(Filter(tolerance=0), 5, engine=engine, design=Design(readout=readout))
    assert tally.correct == (5, 0, 0, 0)


def test_the_workload_says_how_much_error_is_too_much():
    """A step of 8 rounds each output by up to 4."""
    coarse = Design(readout="sac-all", adc_step=8)
    assert run(Filter(tolerance=4), 20, design=coarse).failures(0) == 0
    assert run(Filter(tolerance=2), 20, design=coarse).failures(0) == 20


def test_retries_cure_read_noise_as_independent_attempts_would(agrees):
    tally = run(Filter(), 1000, read_sigma=0.048)
    first_rate = tally.failures(0) / 1000
    assert 0.1 < first_rate < 0.6
    assert agrees(tally.failures(1), 1000, first_rate**2, math.inf)


def test_only_new_inputs_get_round_programming_errors():
    circuits = Circuits(programming=CellSigmas(0.048))
    repeat = run(Filter(), 100, circuits=circuits, policy="repeat")
    assert repeat.failures(3) == repeat.failures(0) > 10
    for policy in ("resend", "rotate"):
        tally = run(Filter(), 100, circuits=circuits, policy=policy)
        assert tally.failures(3) < tally.failures(0) / 2


@pytest.mark.parametrize("operation", ["encrypt", "encapsulate", "decapsulate"])
def test_operations_that_need_a_scheme_are_refused(operation):
    with pytest.raises(ImpossibleDesignError, match="not an encryption scheme"):
        run(Filter(), 1, operation=operation)


@pytest.mark.parametrize("name", SCHEMES)
def test_every_registered_scheme_is_more_than_a_workload(name):
    assert as_scheme(get_scheme(name)) == get_scheme(name)
