"""The counts, ADC sizes and programmed cells of plans for SABER's decryption."""

import numpy as np
import pytest

from saber_link import get_scheme
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.mapping.programming import input_bits, program
from saber_link.numerics.polynomials import inner_product

SABER = get_scheme("saber").operands


def bank_of(operands=SABER, **design):
    return compile_plan(operands, Design(**design)).banks[0]


def multiply(bank, key, operand, engine=MatrixReader):
    rng = np.random.default_rng(0)
    return engine(Chip(bank, Circuits(), key, rng), input_bits(bank, operand), rng)(ReadNoise(), rng)


def test_counts_of_sabers_decryption():
    bank = bank_of()
    assert bank.layout.blocks * bank.layout.arrays == 48
    assert len(bank.reads.weight) == 6 * (10 + 9 + 8 + 7)
    assert len(bank_of(skip_dead_reads=False).reads.weight) * 256 == 48 * 128 * 10
    assert set(np.bincount(bank.conversions.adc.ravel())) == {8}
    assert (bank.reads.slot.max(), bank_of(rows_per_read=16).reads.slot.max()) == (9, 79)
    everything = bank_of(readout="sac-all")
    assert (everything.reads.copies, everything.reads.slot.max(), len(everything.conversions.weight)) == (
        10,
        0,
        1,
    )


@pytest.mark.parametrize(
    ("design", "step", "bits"),
    [
        ({}, 1, 7),
        ({"flip": False}, 1, 8),
        ({"rows_per_read": 16}, 1, 4),
        ({"readout": "sac-basic", "real_adc": True}, 1, 11),
        ({"readout": "sac-basic", "real_adc": True, "rows": 768, "rows_per_read": 768}, 1, 14),
        ({"readout": "sac-all"}, 1, 22),
        ({"readout": "sac-all", "real_adc": True}, 64, 16),
    ],
)
def test_automatic_adc(design, step, bits):
    conversions = bank_of(**design).conversions
    assert (conversions.step, conversions.bits) == (step, bits)


def test_a_narrow_or_coarse_adc_really_errs():
    rng = np.random.default_rng(2)
    key = rng.integers(-4, 5, (3, 256))
    operand = rng.integers(1024, size=(3, 256))
    exact = inner_product(operand, key)
    assert not np.array_equal(multiply(bank_of(adc_bits=5), key, operand), exact % 1024)
    errors = (multiply(bank_of(readout="sac-all", adc_step=64), key, operand) - exact + 512) % 1024 - 512
    assert 28 < np.abs(errors).max() <= 32


@pytest.mark.parametrize(("readout", "bits"), [("sac-basic", 9), ("sac-all", 17)])
def test_a_narrow_adc_sits_where_real_sums_lie(readout, bits):
    scheme = get_scheme("saber")
    rng = np.random.default_rng(4)
    key = scheme.key_operand(scheme.generate_keys(bytes(32), bytes(32))[1])
    operand = rng.integers(1024, size=(3, 256))
    bank = bank_of(readout=readout, flip=False, adc_bits=bits)
    assert not bank.conversions.covers
    assert np.array_equal(multiply(bank, key, operand), inner_product(operand, key) % 1024)


def test_flip_leaves_at_most_half_of_each_group_on():
    cells = program(bank_of(rows_per_read=16), np.random.default_rng(3).integers(-4, 5, (3, 256)))
    assert cells.on.reshape(6, 8, 16, -1).sum(axis=2).max() == 8
    assert 0.2 < cells.flipped.mean() < 0.5


def test_impossible_designs_and_keys_are_refused():
    with pytest.raises(ImpossibleDesignError, match="64 rows cannot read 128"):
        bank_of(rows=64)
    with pytest.raises(ImpossibleDesignError, match="whole key out of the array"):
        bank_of(rows_per_read=1)
    with pytest.raises(ValueError, match="beyond 4"):
        program(bank_of(), np.full((3, 256), 9))
