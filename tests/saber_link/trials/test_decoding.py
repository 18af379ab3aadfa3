"""Verdicts from syndromes and from bounds on errors, against a real CRC and known errors."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from saber_link.numerics.polynomials import pack
from saber_link.schemes.crc import CRCS, Crc
from saber_link.trials.decoding import REJECTED, RIGHT, UNDETECTED, Decoder, judge, judge_known_errors


def decoder_of(phases, crc_bits):
    """Return the decoder of one input whose 256 bits are all 0, modulo 1024."""
    return Decoder.unrotated(phases[None].astype(np.uint16), np.zeros((1, 256), bool), crc_bits, 1024)


def test_crc_has_the_catalogues_check_value():
    assert Crc(32).seal(b"123456789....") == b"123456789\x03\x76\xe6\xe7"


@given(
    st.binary(min_size=32, max_size=32), st.sampled_from([0, *CRCS]), st.sets(st.integers(0, 255), max_size=5)
)
def test_verdicts_are_those_of_the_crc_on_the_message(message, crc_bits, wrong_bits):
    crc = Crc(crc_bits)
    turned = np.isin(np.arange(256), list(wrong_bits)).astype(int)
    received = (int.from_bytes(crc.seal(message)) ^ int.from_bytes(pack(turned, 1))).to_bytes(32)
    if crc.seal(received) != received:
        expected = REJECTED
    elif wrong_bits:
        expected = UNDETECTED
    else:
        expected = RIGHT
    decoder = decoder_of(np.full(256, 256), crc_bits)
    assert judge_known_errors(decoder, np.array([0]), 512 * turned[None]) == expected


@given(st.integers(0, 2**32), st.sampled_from([0, 4, 32]), st.integers(-511, 511))
def test_only_undecided_outputs_can_change_a_verdict(seed, crc_bits, power):
    rng = np.random.default_rng(seed)
    decoder = decoder_of(rng.integers(150, 350, 256), crc_bits).rotated(np.array([power]))
    inputs = np.zeros(20, int)
    least = rng.integers(-400, 300, (20, 256)) * (rng.random((20, 256)) < 0.02)
    most = least + rng.integers(600, size=least.shape) * (least != 0)
    _, undecided = judge(decoder, inputs, least, most)

    true_errors = rng.integers(least, most + 1)
    assumed_errors = np.where(undecided, true_errors, least)
    true_verdicts = judge_known_errors(decoder, inputs, true_errors)
    assert np.array_equal(judge_known_errors(decoder, inputs, assumed_errors), true_verdicts)
