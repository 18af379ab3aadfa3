"""Computed failure rates against closed forms, published figures and sampling."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from saber_link.chip.patterns import real_operands
from saber_link.mapping.programming import input_bits, program
from saber_link.numerics.modular_pmf import convolve_power
from saber_link.schemes.crc import blind_spots, syndromes
from saber_link.tails.failure_rate import failure_tail


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def rates(rig):
    return lambda **keys: np.array(failure_tail(rig(**{"model__kind": "ideal"} | keys).point()).rates)


@pytest.mark.parametrize(
    ("scheme", "log2"), [("lightsaber", -120.33), ("saber", -136.14), ("firesaber", -165.24)]
)
def test_without_noise_it_is_the_saber_teams_figure_and_a_repeat_cannot_help(rates, scheme, log2):
    assert np.log2(rates(scheme=scheme)) == pytest.approx([log2] * 4, abs=0.25)


def test_a_resend_helps_but_less_than_a_new_key_would(rates):
    first, second = np.log2(rates(retry__policy="resend", retry__max=1))
    assert 2 * first + 4 < second < 2 * first + 16


def test_a_resend_fails_again_as_often_as_the_spread_of_keys_says(rates):
    """Against normal noise whose variance follows the key's squared secret and squared rounding errors."""
    coefficients = 3 * 256

    def relative_power(values, chances):
        """The sum of a key's squared values over its mean, and the chance of each sum."""
        one = np.bincount(values**2, chances)
        total = np.ones(1)
        for _ in range(coefficients):
            total = np.convolve(total, one)
        sums = np.flatnonzero(total > 1e-60)[::15]  # The distribution is smooth, so a coarse grid serves.
        sum_chances = total[sums] / total[sums].sum()
        return sums / (sums @ sum_chances), sum_chances

    values = np.arange(-4, 5)
    secret_power, secret_chances = relative_power(values, stats.binom.pmf(values + 4, 8, 0.5))
    rounding_power, rounding_chances = relative_power(values[:-1], np.full(8, 1 / 8))
    key_chances = np.outer(secret_chances, rounding_chances)
    key_sigmas = np.sqrt(np.add.outer(secret_power, rounding_power) / 2)

    def log2_rate(margin, attempts):
        failures = 256 * stats.norm.sf(margin / key_sigmas)
        return np.log2(np.sum(key_chances * failures**attempts))

    first, second = np.log2(rates(retry__policy="resend", retry__max=1))
    margin = brentq(lambda sigmas: log2_rate(sigmas, 1) - first, 10, 20, xtol=1e-3)
    assert second == pytest.approx(log2_rate(margin, 2), abs=1.5)


@pytest.mark.parametrize(
    ("sigma", "rate"), [(0.016, 2.5e-4), (0.014, 3.8e-6), (0.012, 8.0e-9), (0.008, 2**-64.3)]
)
def test_closed_forms_for_read_noise_and_the_same_for_programming_on_every_repeat(rates, sigma, rate):
    assert rates(cell__read_sigma=sigma, retry__max=0) == pytest.approx([rate], rel=0.04, abs=0)
    assert rates(cell__programming_sigma=sigma, retry__max=1) == pytest.approx([rate] * 2, rel=0.05, abs=0)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"cell__read_sigma": 0.022}, [0.236, 0.057, 0.014, 0.0033]),
        ({"cell__read_sigma": 0.025}, [0.835, 0.708, 0.595, 0.5]),
        ({"cell__programming_sigma": 0.022, "retry__policy": "rotate"}, [0.239, 0.06, 0.017, 0.0064]),
        ({"tia__noise_sigma": 0.0037}, [0.195]),
        ({"cell__read_sigma": 0.05, "array__rows_per_read": 16}, [0.244]),
        ({"cell__read_sigma": 0.0075, "readout__design": "sac-basic"}, [0.374]),
        ({"cell__read_sigma": 0.005, "readout__design": "sac-all"}, [0.242]),
    ],
)
def test_the_rates_of_independent_cell_level_models(rates, agrees, keys, expected):
    computed = rates(**keys, retry__max=len(expected) - 1)
    assert all(
        agrees(15_000 * rate, 15_000, own, math.inf) for rate, own in zip(expected, computed, strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "keys"),
    [
        slow(4000, {"model__kind": "lookup", "cell__read_sigma": 0.021}),
        (2000, {"cell__read_sigma": 0.015, "cell__programming_sigma": 0.018, "decryptions_per_chip": 20}),
        (2000, {"cell__read_sigma": 0.024, "retry__crc_bits": 0}),
        (2000, {"cell__read_sigma": 0.03, "retry__crc_bits": 4}),
        (2000, {"adc__bits": 4, "array__rows_per_read": 32, "cell__read_sigma": 0.038}),
        (300, {"cell__stuck_on": 3e-6, "retry__policy": "rotate"}),
        (300, {"sac__weight_sigma": 0.001, "tia__noise_sigma": 5e-4, "readout__design": "sac-basic"}),
        slow(
            10_000, {"cell__read_sigma": 0.015, "cell__programming_sigma": 0.018, "decryptions_per_chip": 20}
        ),
        slow(2000, {"cell__stuck_on": 3e-6, "retry__policy": "rotate"}),
    ],
)
def test_it_agrees_with_sampling(rig, rates, agrees, trials, keys):
    keys = {"model__kind": "ideal", "scheme": "lightsaber"} | keys
    tally, computed = rig(**keys).run(trials), rates(**keys)
    assert computed[0] > 0.1
    assert all(
        agrees(tally.failures(r), trials, min(rate, 0.9999), math.inf) for r, rate in enumerate(computed)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "keys"),
    [
        (30_000, {"cell__read_sigma": 0.0185}),
        slow(300_000, {"cell__read_sigma": 0.017}),
        slow(800_000, {"cell__read_sigma": 0.0158}),
        slow(80_000, {"cell__read_sigma": 0.014, "model__kind": "lookup"}),
        slow(120_000, {"cell__read_sigma": 0.018, "cell__distribution": "uniform"}),
        slow(60_000, {"cell__read_sigma": 0.04, "array__rows_per_read": 16}),
        slow(200_000, {"tia__noise_sigma": 0.0028}),
        slow(80_000, {"cell__read_sigma": 0.0055, "readout__design": "sac-basic"}),
        slow(120_000, {"cell__read_sigma": 0.0037, "readout__design": "sac-all"}),
        slow(
            50_000, {"cell__read_sigma": 0.012, "cell__programming_sigma": 0.015, "decryptions_per_chip": 20}
        ),
        slow(
            50_000, {"cell__programming_sigma": 0.019, "retry__policy": "rotate", "decryptions_per_chip": 20}
        ),
    ],
)
def test_it_agrees_with_sampling_where_failures_are_rare(rig, rates, agrees, trials, keys):
    """These rest on reads further out in their tails than those of a design that fails often."""
    keys = {"model__kind": "ideal", "scheme": "lightsaber"} | keys
    computed = rates(**keys)
    tally = rig(**keys).run(trials)
    assert 1e-4 < computed[0] < 2e-2
    assert computed[0] * trials > 100, "too few failures to tell a rate from half of it"
    for retries, rate in enumerate(computed):
        assert agrees(tally.failures(retries), trials, rate, math.inf), retries


def test_a_short_crc_ends_the_retries_as_often_as_in_sampling(rig):
    """Nearly every trial fails either way, so only the number of attempts shows what the CRC lets through."""
    made = rig(model__kind="ideal", scheme="lightsaber", cell__read_sigma=0.03, retry__crc_bits=4)
    computed = failure_tail(made.point()).mean_attempts
    assert made.run(4000).mean_attempts(3) == pytest.approx(computed, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "sigma"), [("saber", 0.003), ("ml-kem-512", 0.0018)])
def test_a_buffer_adds_a_cells_error_in_step_over_the_cycles(rig, rates, scheme, sigma):
    keys = {"scheme": scheme, "readout__design": "cascade", "sac__weight_sigma": 0, "retry__max": 0}
    counted = rig(model__kind="ideal", cell__programming_sigma=sigma, **keys).run(3000).failures(0) / 3000
    assert 0.02 < counted < 0.3
    assert rates(cell__programming_sigma=sigma, **keys)[0] == pytest.approx(counted, rel=0.25)
    assert rates(cell__read_sigma=sigma, **keys)[0] < counted / 3


@pytest.mark.slow
def test_no_one_sac_is_blamed_for_the_sum_of_several(rig, rates):
    """Four conversions add up in each output. With one to blame, a third of the retries would fail."""
    keys = {"scheme": "lightsaber", "readout__design": "sac-all", "array__rows_per_read": 32}
    keys |= {
        "cell__programming_sigma": 0.0052,
        "sac__weight_sigma": 0,
        "retry__policy": "resend",
        "retry__max": 1,
    }
    tally = rig(model__kind="ideal", **keys).run(3000)
    counted = np.array([tally.failures(0), tally.failures(1)]) / 3000
    assert 0.05 < counted[0] < 0.2
    assert rates(**keys) == pytest.approx(counted, rel=0.5)


@pytest.mark.slow
def test_a_sacs_weight_errors_add_up_in_step_over_cycles_and_groups_of_rows(rates):
    """Against coefficients that plain numpy draws."""
    rng, size, live = np.random.default_rng(0), 30_000, np.add.outer(range(10), range(4)) < 10
    totals = rng.normal(256, 24.5, size)
    for errors in rng.normal(0, 0.0029, (6, size, 1, 4)) * [1, 2, 4, -8]:
        for _ in range(4):
            on = (rng.binomial(8, 0.5, (size, 32, 1)) - 4 >> np.arange(4) & 1).astype(bool)
            flipped = on.sum(axis=1, keepdims=True) > 16
            counts = rng.integers(2, size=(size, 10, 32), dtype=np.int8).astype(np.float32) @ (on ^ flipped)
            totals += np.rint(
                (counts * live * np.where(flipped, -errors, errors)).sum(axis=2)
            ) @ 2.0 ** np.arange(10)
    keys = {
        "sac__weight_sigma": 0.0029,
        "array__rows_per_read": 32,
        "readout__design": "sac-basic",
        "retry__max": 0,
    }
    assert -np.log1p(-rates(**keys)[0]) / 256 == pytest.approx(np.mean(totals % 1024 >= 512), rel=0.4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"readout__design": "sac-all", "adc__step": 64},
        {"readout__design": "sac-all", "adc__step": 400},
        {"readout__design": "sac-all", "cell__programming_sigma": 1e-4},
        {"readout__design": "sac-basic", "adc__step": 2, "cell__programming_sigma": 1e-3},
        {"cell__stuck_off": 1e-9, "cell__drift_sigma": 0.001, "cell__age": 1e4},
    ],
)
def test_a_repeat_cures_nothing_without_fresh_noise(rates, keys):
    computed = rates(**keys, retry__max=2)
    assert computed == pytest.approx([computed[0]] * 3, rel=0.02, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "mismatch", "columns_per_adc", "persistence", "excess", "tolerance"),
    [
        (12_000, 0.021, 8, 8, [1.18, 0.95, 0.83], [0.1, 0.2, 0.3]),
        slow(60_000, 0.021, 8, 8, [1.18, 0.95, 0.83], [0.06, 0.12, 0.2]),
        slow(6000, 0.025, 64, 3.5, [1.83, 1.96, 1.87], [0.08, 0.1, 0.12]),
    ],
)
def test_one_bad_converter_fails_attempt_after_attempt(
    rig, rates, trials, mismatch, columns_per_adc, persistence, excess, tolerance
):
    """``excess`` is the computed rate's measured ratio to the sampled one, by retries.

    It records the method's error on both sides, since it takes a converter's thresholds as one normal error.
    ``persistence`` is the least factor by which three attempts fail more often than independent ones would.
    """
    keys = {
        "model__kind": "lookup",
        "adc__mismatch_sigma": mismatch,
        "adc__columns_per_adc": columns_per_adc,
        "retry__policy": "rotate",
        "retry__max": 2,
    }
    computed = rates(**keys)
    tally = rig(**keys).run(trials)
    sampled = np.array([tally.failures(retries) / trials for retries in range(3)])
    if_independent = sampled[0] ** 3
    assert sampled[2] > persistence * if_independent
    for retries, ratio in enumerate(computed / sampled):
        assert ratio == pytest.approx(excess[retries], rel=tolerance[retries]), retries


def test_a_six_bit_adc_clips_only_a_count_of_64(rates):
    # It takes a column with 64 ON cells, all active. A weight of 512 flips a bit, and 256 does half the time.
    bit_slices = [
        sum(math.comb(8, s + 4) for s in range(-4, 5) if s >> bit_slice & 1) / 256 for bit_slice in range(4)
    ]
    columns = 1.5 * stats.binom.pmf(64, 128, bit_slices).sum()
    assert rates(adc__bits=6)[0] == pytest.approx(6 * 256 * columns * 2.0**-64, rel=0.1, abs=0)


def test_retries_share_their_counts_as_real_keys_and_ciphertexts_do(rig, rates):
    """Against the mean of the exact conditional rate's powers over real keys and inputs."""
    experiment, rng, conditional = rig(model__kind="ideal").experiment(), np.random.default_rng(1), []
    (bank,), misread = experiment.plan.banks, 2 * stats.norm.sf(0.5 / (0.015 * np.sqrt(np.arange(65) + 1e-9)))
    weights = np.abs((1 << np.arange(10))[:, None] * bank.layout.encoding.weights)
    fatal_fractions = np.tile((weights == 512) + 0.5 * (weights == 256), 256)
    for _ in range(150):
        key, operands = real_operands(experiment.scheme, rng, 4)
        on = program(bank, key).on.astype(np.float32)
        conditional += [
            np.sum(misread[(input_bits(bank, x) @ on).astype(int)] * fatal_fractions) for x in operands
        ]
    powers = np.mean(np.array(conditional)[:, None] ** np.arange(1, 5), axis=0)
    assert powers[3] > 2.4 * powers[0] ** 4
    # Neighbouring output columns hold nearly the same cells, which the computed retries leave out.
    assert (np.abs(np.log2(rates(cell__read_sigma=0.015) / powers)) < [0.1, 0.2, 0.4, 0.7]).all()


def test_convolution_holds_at_2_to_the_minus_400():
    steps = convolve_power(np.append([0.5, 0.5], np.zeros(1022)), 400)
    assert steps[[0, 3, 400]] == pytest.approx(
        np.array([1, math.comb(400, 3), 1]) * 2.0**-400, rel=1e-9, abs=0
    )


@pytest.mark.parametrize("bits", [0, 4, 8])
def test_a_crcs_blind_spots_are_counted_exactly(bits):
    each = syndromes(bits, 24)
    patterns = (np.array(list(itertools.combinations(range(24), size))) for size in range(1, 5))
    expected = [np.mean(np.bitwise_xor.reduce(each[own], axis=1) == 0) for own in patterns]
    assert blind_spots(bits, 24) == pytest.approx(expected)


@pytest.mark.slow
def test_off_cells_that_matter_vary_in_number_with_the_input(rig):
    """Against the exact conditional rate of real keys and inputs. Their mean number would give far less."""
    keys = {"array__rows": 32, "array__columns": 16, "array__wire_resistance": 0, "cell__r_off": 2e6}
    keys |= {"cell__thermal_noise": False, "tia__level": "ideal", "adc__level": "ideal", "retry__max": 0}
    point, rng, hazards = rig(**keys, cell__off_read_sigma=0.022).point(), np.random.default_rng(1), []
    (bank,) = point.experiment.banks
    weights = np.abs((1 << np.arange(10))[:, None] * bank.layout.encoding.weights)
    fatal_fractions = np.tile((weights == 512) + 0.5 * (weights == 256), 256)
    for _ in range(30):
        key, (operand,) = real_operands(point.experiment.scheme, rng)
        off_cells = input_bits(bank, operand) @ (1.0 - program(bank, key).on)
        hazards.append(np.sum(2 * stats.norm.sf(0.5 / (0.022 * np.sqrt(off_cells + 1e-9))) * fatal_fractions))
    assert failure_tail(point).rates[0] == pytest.approx(np.mean(hazards), rel=0.3)
