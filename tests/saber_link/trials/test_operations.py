"""Encryption and the KEM on the crossbar, and computed rates for every kind of design against sampling."""

import math

import numpy as np
import pytest
from scipy import stats

from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.xcrypt_conjecture import Conjecture
from saber_link.numerics.polynomials import inner_product
from saber_link.numerics.random_streams import derive
from saber_link.schemes.registry import SCHEMES
from saber_link.tails.failure_rate import failure_tail

LIGHT = {"model__kind": "ideal", "scheme": "lightsaber"}


def on_share(bit_slice):
    """Return the share of a bit slice's cells that SABER's secret turns ON, in two's complement."""
    return sum(math.comb(8, value + 4) for value in range(-4, 5) if value >> bit_slice & 1) / 256


@pytest.mark.parametrize("scheme", SCHEMES.values())
def test_an_encryptions_sums_round_to_the_ciphertext(scheme):
    seeds = derive(np.zeros(5, np.uint64), np.arange(5))
    keys = scheme.draw_keys(seeds)
    messages = np.random.default_rng(0).random((5, scheme.operands.degree)) < 0.5
    sums = scheme.draw_encryptions(keys, messages, derive(seeds, 1)).sums
    ciphertexts = scheme.round_to_ciphertexts(sums)
    operands, phases = scheme.draw_inputs(keys, messages, derive(seeds, 1))
    shift = scheme.decrypt_to_phases(keys._replace(operands=0 * keys.operands), ciphertexts) - phases.astype(
        int
    )
    assert not ((shift + inner_product(operands, keys.operands)) % scheme.operands.modulus).any()
    assert np.array_equal(scheme.decrypt_to_phases(keys, ciphertexts), phases)
    assert np.array_equal(2 * phases.astype(int) >= scheme.operands.modulus, messages)


@pytest.mark.parametrize("operation", ["encrypt", "encapsulate", "decapsulate"])
def test_without_noise_nothing_fails_in_the_dense_engine(rig, operation):
    hardware = rig(**LIGHT, operation=operation, array__multiplier="toom-cook-4", array__encoding="offset")
    assert hardware.run(2, DenseEngine).correct[0] == 2


def test_a_kem_rejects_errors_that_a_decryption_forgives(rig):
    keys = LIGHT | {"readout__design": "sac-all", "adc__step": 4, "retry__max": 0}
    failures = [
        rig(**keys, operation=operation).run(20).failures(0)
        for operation in ("decrypt", "encrypt", "encapsulate", "decapsulate")
    ]
    assert failures == [0, 0, 20, 20]


@pytest.mark.slow
def test_an_encryption_is_written_anew_for_a_retry_but_on_the_same_chip(rig):
    keys = LIGHT | {"operation": "encapsulate", "retry__max": 2}
    varied = rig(**keys, cell__programming_sigma=0.02).run(40)
    stuck = rig(**keys, cell__stuck_on=2e-6).run(20)
    assert varied.failures(0) > 2 * varied.failures(2) + 5
    assert varied.failures(1) > varied.failures(2)  # The second retry is a new write too.
    assert stuck.failures(0) == stuck.failures(2) > 3


def test_any_misread_fails_an_encapsulation_but_those_too_small_to_cross_a_rounding_step(rig):
    """Against a closed form that knows nothing of the plan."""
    ones = np.arange(129)
    counts = np.arange(1, 65)
    hazard = 0.0
    for bit_slice in range(4):
        chances = stats.binom.pmf(ones, 128, on_share(bit_slice)) @ stats.binom.pmf(
            counts, np.minimum(ones, 128 - ones)[:, None], 0.5
        )
        weights = 2.0 ** np.arange(bit_slice, 13)
        fatal = 3 * np.minimum(weights / 8, 1).sum() + np.minimum(weights[3:] / 512, 1).sum()
        hazard += 6 * 256 * fatal * chances @ (2 * stats.norm.sf(0.5 / (0.013 * np.sqrt(counts))))
    point = rig(model__kind="ideal", operation="encapsulate", cell__read_sigma=0.013, retry__max=0).point()
    assert failure_tail(point).rates == pytest.approx([hazard], rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "keys"),
    [
        (1500, {"cell__read_sigma": 0.0235, "array__multiplier": "karatsuba-2", "array__encoding": "offset"}),
        (1500, {"cell__read_sigma": 0.021, "array__multiplier": "striding-toom-cook-4"}),
        (1000, {"cell__read_sigma": 0.0205, "operation": "encrypt", "retry__policy": "rotate"}),
        (1000, {"cell__read_sigma": 0.0195, "operation": "decapsulate", "retry__policy": "resend"}),
        (1500, {"cell__read_sigma": 0.006, "readout__design": "sac-3x"}),
        (1000, {"cell__read_sigma": 0.038, "array__heavy_rows_per_read": 32, "adc__sharing": True}),
        (1500, {"cell__read_sigma": 0.0235, "cell__distribution": "uniform"}),
        (60, {"sac__weight_sigma": 0.0006, "readout__design": "cascade"}),
        (800, {"sac__weight_sigma": 0.0006, "readout__design": "cascade"}),
    ],
)
def test_computed_rates_agree_with_sampling(rig, agrees, trials, keys):
    hardware = rig(**LIGHT, **keys, retry__max=1)
    tally = hardware.run(trials)
    tail = failure_tail(hardware.point())
    assert 0.1 < tail.rates[0] < 0.8
    assert all(agrees(tally.failures(r), trials, rate, math.inf) for r, rate in enumerate(tail.rates))
    assert tail.mean_attempts == pytest.approx(1 + tail.rates[0], rel=1e-6)


def test_a_bad_pair_of_cells_fails_retries_with_other_inputs_too(rig):
    """With 4 rows a read, only a group with two ON cells errs, in the cycles that drive both."""
    keys = {"model__kind": "ideal", "array__rows_per_read": 4, "cell__programming_sigma": 0.05}
    rates = np.array(failure_tail(rig(**keys, retry__policy="rotate").point()).rates)
    rng = np.random.default_rng(0)
    expected = np.zeros(4)
    for bit_slice in range(4):
        share = on_share(bit_slice)
        errors = (rng.random((200_000, 10)) < 0.25) @ (1 << np.arange(10) + bit_slice)
        fails = np.mean((rng.normal(256, 24.5, 200_000) + errors) % 1024 >= 512)
        bad = 192 * 256 * stats.binom.pmf(2, 4, share) * 2 * stats.norm.sf(0.5 / (0.05 * 2**0.5))
        expected += bad * fails ** np.arange(1, 5)
    assert rates == pytest.approx(expected, rel=0.25, abs=0)


@pytest.mark.parametrize(("percent", "rate"), [(5, 0), (10, 0.27)])
def test_the_conjecture_gives_the_rates_of_an_independent_model(rig, agrees, percent, rate):
    keys = {"cell__distribution": "uniform", "tia__noise_sigma": 0.02 / 3**0.5, "retry__max": 0}
    hardware = rig(model__kind="conjecture", cell__read_sigma=percent / 100 / 3**0.5, **keys)
    assert agrees(hardware.run(3000, Conjecture).failures(0), 3000, rate)


def test_an_encryptions_errors_turn_so_many_bits_that_a_crc_passes_them_at_random(rig):
    hardware = rig(**LIGHT, operation="encrypt", cell__read_sigma=0.012, retry__max=5)
    first, *_, last = failure_tail(hardware.point()).rates
    assert last == pytest.approx(first * 2.0**-32, rel=1e-3, abs=0)


@pytest.mark.slow
def test_an_encryptions_tail_is_not_too_low_where_sac_weights_err_in_step(rig):
    keys = {"readout__design": "sac-all", "array__rows_per_read": 32, "array__flip": False}
    hardware = rig(**LIGHT, **keys, operation="encrypt", sac__weight_sigma=5e-6, retry__max=0)
    assert failure_tail(hardware.point()).rates[0] >= hardware.run(100).interval(0)[0] > 0.05


@pytest.mark.slow
def test_a_columns_low_significance_misreads_add_up_in_step_where_the_others_are_safe(rig, agrees):
    """Taken as independent, they would give a quarter of this rate."""
    keys = {"array__heavy_rows_per_read": 16, "readout__heavy_weight": 128, "retry__max": 0}
    hardware = rig(**LIGHT, **keys, cell__programming_sigma=0.046)
    (rate,) = failure_tail(hardware.point()).rates
    failures = hardware.run(150).failures(0)
    assert agrees(failures, 150, rate, math.inf)
    assert not agrees(failures, 150, rate / 2, math.inf)
