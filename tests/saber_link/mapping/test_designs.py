"""Multipliers, encodings and readouts against a plain product.

With XBARLAB_EVERY_DESIGN=1 every combination runs at full size, which takes some minutes.
"""

import itertools
import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import READOUTS, Design, Operands
from saber_link.mapping.encodings import ENCODINGS
from saber_link.mapping.multipliers import MULTIPLIERS
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.mapping.programming import input_bits
from saber_link.numerics.polynomials import inner_product
from saber_link.schemes.registry import SCHEMES

SABER = SCHEMES["saber"].operands
SLOW_MULTIPLIERS = {"toom-cook-4-karatsuba-2"}
DESIGNS = list(itertools.product(MULTIPLIERS, ENCODINGS, READOUTS))
SABERS = [SCHEMES[name] for name in ("lightsaber", "saber", "firesaber")]
TILES = [operands for scheme in SABERS for operands in (scheme.operands, scheme.encryption_operands)]
OTHERS = [SCHEMES[name].operands for name in ("ml-kem-512", "ml-kem-1024", "rblwe-512")]


def products(plan, key, operands, engine=MatrixReader):
    rng = np.random.default_rng(0)
    chips = [Chip(bank, Circuits(), key, rng) for bank in plan.banks]
    for operand in operands:
        total = 0
        for chip in chips:
            read = engine(chip, input_bits(chip.bank, operand), rng)
            total = total + chip.bank.product.output_map @ read(ReadNoise(), rng)
        assert not (total % plan.divisor).any()
        yield total // plan.divisor % plan.modulus


def assert_exact(operands, multiplier, encoding, readout, keys):
    design = Design(multiplier=multiplier, encoding=encoding, readout=readout)
    plan = compile_plan(operands, design)
    rng = np.random.default_rng(1)
    n = operands.degree
    # Its converters really clip, so one that is too narrow would show.
    banks = tuple(replace(b, conversions=replace(b.conversions, clips=True)) for b in plan.banks)
    shape = (operands.rank, n)
    bound = operands.key_bound
    top = operands.modulus - 1
    # Alternating parts give the largest evaluations at negative points.
    by_part = np.broadcast_to((-1) ** (np.arange(n) * 4 // n), shape)
    by_stride = np.broadcast_to((-1) ** np.arange(n), shape)
    inputs = [
        rng.integers(top + 1, size=shape),
        np.full(shape, top),
        top * (by_part < 0),
        top * (by_stride < 0),
    ]
    extremes = [rng.integers(-bound, bound + 1, shape), np.full(shape, bound), np.full(shape, -bound)]
    for key in [*extremes, bound * by_part, bound * by_stride, np.full(shape, -1)][keys]:
        for operand, product in zip(inputs, products(replace(plan, banks=banks), key, inputs), strict=True):
            assert np.array_equal(product, inner_product(operand, key) % operands.modulus)


if os.environ.get("XBARLAB_EVERY_DESIGN"):
    FULL_SIZE = [(tile, *design, slice(None)) for tile in TILES + OTHERS for design in DESIGNS]
else:
    FULL_SIZE = [(TILES[n % 6], *DESIGNS[n * 13 % len(DESIGNS)], slice(n % 5, n % 5 + 1)) for n in range(6)]
    FULL_SIZE += [(tile, *DESIGNS[24 * n + 48], slice(n, n + 1)) for n, tile in enumerate(OTHERS)]


@pytest.mark.parametrize(("operands", "multiplier", "encoding", "readout", "keys"), FULL_SIZE)
def test_exact_at_full_size(operands, multiplier, encoding, readout, keys):
    assert_exact(operands, multiplier, encoding, readout, keys)


@pytest.mark.parametrize(
    "multiplier",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in SLOW_MULTIPLIERS else name
        for name in MULTIPLIERS
    ],
)
def test_every_encoding_and_readout_is_exact_on_short_polynomials(multiplier):
    for n, (encoding, readout) in enumerate(itertools.product(ENCODINGS, READOUTS)):
        design = Design(8, 16, 8, multiplier, encoding, readout=readout)
        operands = replace((TILES + OTHERS)[n % 9], degree=8)
        rng = np.random.default_rng(n)
        key = rng.choice([-operands.key_bound, operands.key_bound], (operands.rank, 8))
        operand = rng.integers(operands.modulus, size=key.shape)
        (product,) = products(compile_plan(operands, design), key, [operand])
        assert np.array_equal(product, inner_product(operand, key) % operands.modulus)


@given(
    seed=st.integers(0, 2**32),
    operands=st.builds(
        Operands,
        st.sampled_from([4, 16]),
        st.integers(1, 3),
        st.sampled_from([8, 1024, 3329]),
        st.integers(1, 9),
    ),
    design=st.builds(
        Design,
        rows=st.integers(8, 50),
        columns=st.integers(1, 70),
        rows_per_read=st.integers(2, 20),
        multiplier=st.sampled_from(["schoolbook", "karatsuba-2", "striding-toom-cook-4"]),
        encoding=st.sampled_from(list(ENCODINGS)),
        flip=st.booleans(),
        readout=st.sampled_from(list(READOUTS)),
        skip_dead_reads=st.booleans(),
        columns_per_adc=st.integers(1, 9),
        pools_adcs=st.booleans(),
        heavy_weight=st.sampled_from([1, 4, 200]),
        heavy_rows_per_read=st.sampled_from([None, 2]),
        votes=st.sampled_from([1, 3]),
    ),
)
def test_any_design_is_exact_in_both_engines_and_can_be_built(seed, operands, design):
    assume(design.rows_per_read <= design.rows)
    rng = np.random.default_rng(seed)
    shape = (operands.rank, operands.degree)
    key = rng.integers(-operands.key_bound, operands.key_bound + 1, shape)
    operand = rng.integers(-operands.modulus, operands.modulus, shape)
    plan = compile_plan(operands, design)
    engines = [MatrixReader]
    if sum(len(bank.reads.weight) for bank in plan.banks) < 300:
        engines.append(CellByCellReader)
    for engine in engines:
        (product,) = products(plan, key, [operand], engine)
        assert np.array_equal(product, inner_product(operand, key) % operands.modulus)
    for bank in plan.banks:
        for sums in bank.rounds:
            assert set(np.abs(sums.weight)) <= {1, 2, 4, 8, 16, 32}
            # A physical cell holds one weight, and a physical SAC makes one sum at a time.
            assert len(set(zip(sums.cell, sums.weight, strict=True))) == len(set(sums.cell))
            assert len(set(zip(sums.instance, sums.slot, strict=True))) == len(sums.slot)
        conversions = bank.conversions
        turns = conversions.slot[:, None] * (conversions.adc.max() + 1) + conversions.adc[conversions.route]
        assert np.bincount(turns.ravel()).max() <= design.columns_per_adc


@pytest.mark.parametrize(
    ("multiplier", "bounds", "cycles", "reached"),
    [
        ("karatsuba-2", [4, 4, 8], [10, 10, 10], [2, 2, 1]),
        ("kina", [4, 4, 8], [10, 10, 10], [2, 2, 1]),
        ("toom-cook-4", [4, 4, 16, 16, 60, 60, 60], [10, 10, 11, 11, 13, 13, 11], [4, 4, 4, 4, 3, 3, 2]),
        (
            "striding-toom-cook-4",
            [4, 4, 16, 16, 60, 60, 60],
            [10, 10, 11, 11, 13, 13, 11],
            [6, 6, 5, 5, 5, 4, 3],
        ),
    ],
)
def test_operands_grow_and_one_output_column_reaches_several_coefficients(
    multiplier, bounds, cycles, reached
):
    asked = MULTIPLIERS[multiplier](SABER)
    assert ([p.key_bound for p in asked], [p.cycles for p in asked]) == (bounds, cycles)
    assert [p.output_map[:, [0]].nnz for p in asked] == reached


def test_high_significance_reads_get_arrays_of_their_own_and_only_they_are_voted_on():
    heavy, light = compile_plan(SABER, Design(heavy_weight=64, heavy_rows_per_read=16, votes=3)).banks
    assert (set(np.abs(heavy.reads.weight)), np.abs(light.reads.weight).max()) == ({64, 128, 256, 512}, 32)
    assert [(b.conversions.bits, set(b.conversions.votes)) for b in (heavy, light)] == [(4, {3}), (7, {1})]


def test_the_modulus_keeps_the_bits_of_xcrypts_figure_8():
    (bank,) = compile_plan(SABER, Design(adc_bits=6, skip_dead_reads=False)).banks
    assert np.array_equal(
        bank.conversions.kept_bits, np.clip(10 - bank.reads.cycle - bank.reads.bit_slice, 0, 6)
    )


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        ({"readout": "cascade", "flip": False}, "holds six bits"),
        ({"rows_per_read": 16, "heavy_rows_per_read": 32}, "more than the 16 of the others"),
        (
            {"readout": "sac-all", "real_adc": True, "multiplier": "toom-cook-4", "skip_dead_reads": False},
            "-bit ADC",
        ),
    ],
)
def test_what_cannot_exist_is_refused_with_the_reason(design, reason):
    with pytest.raises(ImpossibleDesignError, match=reason):
        compile_plan(SCHEMES["lightsaber"].encryption_operands, Design(**design))
