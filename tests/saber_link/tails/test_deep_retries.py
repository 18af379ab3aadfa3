"""Computed rates after retries, against models that share no code with the convolution."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from saber_link.schemes.crc import syndromes
from saber_link.tails.conversion.distributions import NORMALS, SummedCells
from saber_link.tails.conversion.ir_drop import _sum_pmfs
from saber_link.tails.conversion.operand_statistics import negation_correlations
from saber_link.tails.failure_rate import failure_tail
from saber_link.tails.rotation import AlikePowers, distinct_inputs, with_repeated_powers
from saber_link.tails.undetected import passing_share

P = "cell__programming_sigma"
R = "cell__read_sigma"
ROTATED = {"retry__policy": "rotate"}
DISTINCT = {"retry__policy": "rotate-distinct"}
RESENT = {"retry__policy": "resend"}
SHORT = {"array__rows_per_read": 16}
PERFECT_WEIGHTS = {"sac__weight_sigma": 0}
PERFECT_SAC = {"readout__design": "sac-basic"} | PERFECT_WEIGHTS


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def tail(rig):
    return lambda **keys: failure_tail(rig(**{"model__kind": "ideal"} | keys).point())


@pytest.mark.parametrize(
    ("keys", "log2_rate"),
    [
        slow({P: 0.006, R: 0.008}, -86.6),
        slow({P: 0.0088} | ROTATED, -86.0),
        ({P: 0.007} | ROTATED, -121.2),
        slow({P: 0.02} | SHORT | ROTATED, -74.6),
        slow({P: 0.008, R: 0.005} | ROTATED, -92.6),
        slow({R: 0.0018, "readout__design": "sac-all"} | ROTATED, -90.2),
        slow({R: 0.002, "readout__design": "sac-all"} | ROTATED, -83.1),
        slow({R: 0.03, "readout__heavy_weight": 64, "array__heavy_rows_per_read": 8} | ROTATED, -119.8),
        ({P: 0.04, "cell__distribution": "uniform"} | SHORT | RESENT, -41.9),
        ({P: 0.1, "cell__verify_tolerance": 0.07} | SHORT | RESENT, -42.3),
        ({P: 0.04, "cell__distribution": "lognormal", "array__rows_per_read": 8} | RESENT, -27.6),
        # These are from importance sampling, to half a bit.
        slow({R: 0.0085, "retry__max": 1} | ROTATED, -112.7),
        slow({"tia__noise_sigma": 0.0016, "retry__max": 2} | ROTATED, -103.8),
        slow({P: 0.003, "readout__design": "sac-basic", "retry__max": 1} | PERFECT_WEIGHTS | RESENT, -39.6),
        slow({P: 0.0005, "readout__design": "sac-basic", "retry__max": 1} | RESENT, -27.5),
        slow({R: 0.003, "readout__design": "sac-basic", "retry__max": 1}, -62.8),
        slow({P: 0.0005, "readout__design": "sac-basic", "array__rows_per_read": 32, "retry__max": 0}, -82.0),
        slow(
            {P: 0.001256, R: 0.001674, "scheme": "ml-kem-768", "retry__max": 1} | PERFECT_SAC | RESENT, -113.1
        ),
        # Without the power that negates the ciphertext, these would be 5 bits lower or more.
        ({P: 0.009, "scheme": "ml-kem-768", "retry__max": 1} | ROTATED, -75.3),
        slow({P: 0.007, "scheme": "ml-kem-1024", "retry__max": 1} | DISTINCT, -109.7),
        # Both retries draw that power, so the second repeats all of the first.
        ({P: 0.01, "scheme": "ml-kem-512", "retry__max": 2} | ROTATED, -69.6),
    ],
)
def test_the_last_rate_is_close_to_a_reference_and_is_not_marked(tail, keys, log2_rate):
    computed = tail(**keys)
    assert np.log2(computed.rates[-1]) == pytest.approx(log2_rate, abs=1.2)
    assert not any(computed.doubts)


@pytest.mark.parametrize(
    ("keys", "log2_rate"),
    [
        # An exact sum over both counts and their overlap. Their mean overlap alone would give -108.4.
        ({P: 0.007, "retry__max": 1} | RESENT, -107.1),
        ({P: 0.0125} | RESENT, -48.0),
        # These would be a bit higher if negated inputs did not drive the opposite rows.
        ({P: 0.0125} | ROTATED, -46.8),
        ({P: 0.0088} | DISTINCT, -87.3),
    ],
)
def test_the_rows_that_inputs_have_in_common_are_counted(tail, keys, log2_rate):
    assert np.log2(tail(**keys).rates[-1]) == pytest.approx(log2_rate, abs=0.35)


@pytest.mark.parametrize(
    ("keys", "marked_from", "reason"),
    [
        ({"adc__bits": 4, "array__rows_per_read": 32} | ROTATED, 1, "clips"),
        ({R: 0.0195, "array__multiplier": "karatsuba-2", "retry__crc_bits": 4}, 2, "pass the CRC"),
        ({"cell__per_bit": 2, "cell__stuck_on": 1e-9}, 0, "is stuck"),
        (RESENT, 1, "key to key"),
        slow(
            {R: 0.004, "readout__design": "sac-basic", "cell__distribution": "uniform"}, 0, "taken as normal"
        ),
        slow(
            {
                "cell__programming_sigma": 0.0009,
                "readout__design": "sac-basic",
                "cell__distribution": "uniform",
            },
            0,
            "taken as normal",
        ),
        slow({R: 0.016, "operation": "encrypt"}, 1, "encryption"),
    ],
)
def test_only_the_rows_that_an_approximation_reaches_are_marked(tail, keys, marked_from, reason):
    doubts = tail(**keys).doubts
    assert [reason in str(of_row) for of_row in doubts] == [retries >= marked_from for retries in range(4)]


@pytest.mark.parametrize("tolerance", [0.0626, 0.0639, 0.066, 0.07, 0.08])
def test_bounded_cells_meet_a_closed_form_or_are_marked(tail, tolerance):
    """A flipped column of 16 rows has at most 8 ON cells, which reach half a code at 6.25% each."""
    sigma = 0.043
    keys = {P: sigma, "cell__verify_tolerance": tolerance, "array__encoding": "differential"}
    computed = tail(**keys | SHORT, scheme="firesaber", retry__max=0)

    edges, step = np.linspace(-tolerance, tolerance, 2002, retstep=True)
    one_cell = np.diff(stats.norm.cdf(edges / sigma))
    sums = np.ones(1)
    misread = 0
    for count in range(1, 9):
        sums = np.convolve(sums, one_cell / one_cell.sum())
        is_beyond = np.abs(np.arange(len(sums)) - (len(sums) - 1) / 2) * step > 0.5
        stored = np.arange(17)  # A quarter of the key's coefficients are positive and odd.
        driven = stats.binom.pmf(count, np.minimum(stored, 16 - stored), 0.5)
        misread += stats.binom.pmf(stored, 16, 0.25) @ driven * sums[is_beyond].sum()
    # The top cycle's misreads always do harm, and half of the next one's.
    harmful_reads = 256 * 64 * 2 * 1.5

    if tolerance < 0.065:
        assert "near the bound" in str(computed.doubts)
    else:
        assert computed.doubts == ((),)
        assert np.log2(computed.rates[0]) == pytest.approx(np.log2(harmful_reads * misread), abs=1)


@pytest.mark.slow
def test_errors_that_a_converter_rounds_away_do_not_count_as_lasting(tail):
    """Importance sampling gives 2^-18.3. The analog errors' own lasting fraction would give 2^-15.5."""
    rate = tail(**{P: 0.00304, R: 0.00405, "retry__max": 1} | PERFECT_SAC).rates[-1]
    assert np.log2(rate) == pytest.approx(-18.3, abs=1.5)


@pytest.mark.parametrize(
    ("scheme", "cycle", "kept"), [("saber", 0, 1), ("saber", 8, -1), ("ml-kem-768", 8, 1)]
)
def test_negation_keeps_or_inverts_a_bit_as_its_arithmetic_says(rig, scheme, cycle, kept):
    """3329 - (256 h + l) is 256 (12 - h) + (257 - l) for all l above 1, and 12 - h is as odd as h."""
    (bank,) = rig(model__kind="ideal", scheme=scheme).point().experiment.banks
    assert negation_correlations(bank)[cycle, cycle] == pytest.approx(kept, abs=0.02)


def test_clipping_persists_under_rotate_as_in_125_024_trials(tail):
    rate = tail(adc__bits=4, array__rows_per_read=32, retry__max=2, **ROTATED).rates[-1]
    assert rate / (47 / 125_024) == pytest.approx(1.2, abs=0.7)


def test_a_stuck_rate_that_is_lost_in_one_minus_it_still_counts(tail):
    common, rare = (tail(cell__stuck_on=share, retry__max=0).rates[0] for share in (1e-12, 1e-22))
    assert rare == pytest.approx(common * 1e-10, rel=1e-3, abs=0)


def test_distinct_powers_take_away_the_retries_that_repeat_one_input(tail):
    with_replacement, distinct = (
        tail(cell__programming_sigma=0.007, retry__policy=policy).rates
        for policy in ("rotate", "rotate-distinct")
    )
    assert with_replacement[1] == pytest.approx(distinct[1], rel=1e-9, abs=0)
    same_power = [distinct[1] / 511**2, 3 * 510 * distinct[2] / 511**2, 510 * 509 * distinct[3] / 511**2]
    assert with_replacement[3] == pytest.approx(sum(same_power), rel=1e-6, abs=0)
    assert distinct[3] < with_replacement[3] / 10


@pytest.mark.parametrize("is_one_fault", [False, True])
def test_repeated_powers_are_counted_as_by_listing_every_draw(is_one_fault):
    """One input's errors are lasting in a third of its failures, and otherwise fail it again one time in ten.

    The draws are listed for inputs that fail independently, and for inputs that are all alike.
    """
    repeat_rates = 0.01 * (1 / 3 + 2 / 3 * 0.1 ** np.arange(3))
    distinct_rates = repeat_rates if is_one_fault else 0.01 ** np.arange(1, 4)
    expected = []
    for retries in range(3):
        rates = []
        for powers in itertools.product(range(1, 6), repeat=retries):
            _, uses = np.unique([0, *powers], return_counts=True)
            rates.append(repeat_rates[retries] if is_one_fault else repeat_rates[uses - 1].prod())
        expected.append(np.mean(rates))
    assert with_repeated_powers(distinct_rates, repeat_rates, AlikePowers(1 / 5, 0)) == pytest.approx(
        expected
    )


def test_inputs_that_are_equal_but_for_their_sign_are_counted_as_by_listing_all_powers():
    degree = 4
    powers = range(1, 2 * degree)
    alike = AlikePowers(same=1 / len(powers), opposite=1 / len(powers))
    for retries, probabilities in enumerate(distinct_inputs(alike, attempts=5)):
        draws = itertools.product(powers, repeat=retries)
        inputs = [len({power % degree for power in (0, *drawn)}) for drawn in draws]
        assert probabilities == pytest.approx(np.bincount(inputs, minlength=retries + 2)[1:] / len(inputs))


def test_the_crc_sees_karatsubas_pairs_of_wrong_bits(rig):
    """They lie 128 apart. No such pair passes 4 bits of CRC, though one in 15 of all pairs would."""
    of_bits = syndromes(4, 256)
    assert not (of_bits[:128] == of_bits[128:]).any()
    experiment = rig(model__kind="ideal", array__multiplier="karatsuba-2", retry__crc_bits=4).experiment()
    passing = passing_share(experiment, 0.01)
    assert passing.with_one_cause == 0
    assert passing.with_several_causes == pytest.approx(0.01 / 2 / 15, rel=0.2)


def test_the_shape_of_a_sum_is_plain_for_normal_cells_and_narrows_for_bounded_ones():
    def shape(quantiles):
        (of_sum,) = SummedCells([0.04 * quantiles], np.array([8]), np.ones(1)).shapes()
        return [np.interp([0, 7], of_sum.sigmas, values) for values in (of_sum.sums, of_sum.spreads)]

    sums, spreads = shape(NORMALS)
    assert (sums, spreads) == (pytest.approx([0, 7], abs=0.03), pytest.approx([1, 1], abs=0.02))

    # Near its end, eight uniform errors lie within d of it with probability (d / width)**8 / 8!.
    sums, spreads = shape(3**0.5 * (2 * stats.norm.cdf(NORMALS) - 1))
    shortfall = 2 * 3**0.5 * (stats.norm.sf(7) * 40_320) ** (1 / 8)
    assert sums[1] == pytest.approx((8 * 3**0.5 - shortfall) / 8**0.5, abs=0.04)
    assert spreads[1] < 0.02


def test_ir_drop_is_convolved_as_by_listing_every_input():
    errors = np.array([[6.0, -2, -8, 4, 0], [2, 2, 2, -6, 0]])
    inputs = np.array(list(itertools.product([0, 1], repeat=5)))
    for pmf, of_column in zip(_sum_pmfs(errors, step=1), errors, strict=True):
        listed = np.bincount((inputs @ of_column).astype(int) + len(pmf) // 2, minlength=len(pmf))
        assert pmf == pytest.approx(listed / len(inputs))


@pytest.mark.slow
def test_long_word_lines_fail_as_often_as_in_sampling(rig):
    """With one normal distribution for all of IR drop's errors, the rate would be 160 times too low."""
    keys = {P: 0.05, "cell__per_bit": 32, "adc__sharing": True, "retry__max": 0}
    made = rig(**keys, array__columns=16, array__multiplier="karatsuba-2")
    computed = failure_tail(made.point())
    low, high = made.run(4000).interval(0)
    assert low / 1.2 < computed.rates[0] < high * 1.2
    assert high < 2.5 * low
    assert computed.doubts == ((),)


@pytest.mark.slow
def test_a_doubtful_part_is_marked_though_the_schemes_own_failures_hide_it(rig):
    """Importance sampling puts this design near 2^-121, and the convolution its hardware near 2^-150."""
    keys = {P: 0.05, "cell__per_bit": 32, "adc__sharing": True} | SHORT | ROTATED
    computed = failure_tail(rig(**keys, array__columns=16, array__multiplier="karatsuba-2").point())
    of_scheme = failure_tail(rig(model__kind="ideal", retry__max=0).point()).rates[0]
    assert of_scheme < computed.rates[-1] < 1.2 * of_scheme
    assert "IR drop" in str(computed.doubts[-1])


MEASURED = Path(__file__).parents[3] / "results" / "measured-cells" / "included" / "cells.json"


@pytest.mark.slow
def test_a_stray_cell_outlasts_the_noise_that_fails_most_first_attempts(rig):
    cells = {"cell__model": MEASURED, "cell__per_bit": 2, "cell__sigma_scale": 0.75}
    array = {"array__rows": 16, "array__columns": 16, "array__wire_resistance": 0}
    circuits = {"tia__level": "ideal", "adc__level": "ideal", "tia__noise_sigma": 0.015}
    point = rig(scheme="lightsaber", **cells, **array, **circuits, **ROTATED).point()
    counted = np.array([678, 113, 22, 6]) / 8000  # These are from ordinary trials.
    assert np.abs(np.log2(failure_tail(point).rates / counted)).max() < 2
