"""The sparse and the linear engine against the cell-by-cell one, and their parts against plain numpy."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from device_models.cell import CellSigmas
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.bitpack import pack_cells, pack_inputs, unpack_words
from saber_link.engines.choice import engine_for
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.engines.linear.bank import LinearBank
from saber_link.engines.linear.engine import LinearEngine
from saber_link.engines.linear.noise import NoiseSampler
from saber_link.engines.sparse.engine import SparseEngine
from saber_link.engines.sparse.lazy_chips import LazyChips, SelectedReads
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design, Operands
from saber_link.mapping.programming import input_bits, program
from saber_link.numerics.random_streams import derive, normals
from saber_link.schemes.saber import Saber
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

SMALL = {"array__rows": 32, "array__columns": 16}
GATED = {"cell__selector": "transistor", "cell__nonlinearity": 2, "array__rows_per_read": 8}
IDEAL = {"model__kind": "ideal"}


def seeds(count, label=0):
    return derive(np.zeros(count, np.uint64), np.arange(count), label)


def one_polynomial(point):
    return TrialPoint(replace(point.experiment, scheme=Saber(rank=1, mu=8, t_bits=4)), point.noise)


def test_keyed_normals_are_normal_and_unrelated():
    drawn = normals(seeds(1000), 1001).astype(float)
    assert stats.kstest(drawn.ravel(), "norm").pvalue > 1e-3
    assert np.mean(np.abs(drawn) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.2)
    assert np.abs(np.corrcoef(drawn.T**2) - np.eye(1001)).max() < 0.22
    assert np.abs(np.corrcoef(drawn) - np.eye(1000)).max() < 0.18


@given(
    st.integers(0, 2**32),
    st.builds(
        Operands, st.sampled_from([4, 80]), st.integers(1, 3), st.sampled_from([8, 3329]), st.integers(1, 9)
    ),
    st.builds(Design, st.integers(8, 150), st.integers(1, 70), st.integers(2, 140), flip=st.booleans()),
)
def test_packed_cells_and_inputs_are_the_plain_ones(seed, operands, design):
    assume(design.rows_per_read <= design.rows)
    rng = np.random.default_rng(seed)
    shape = (1, operands.rank, operands.degree)
    key = rng.integers(-operands.key_bound, operands.key_bound + 1, shape)
    operand = rng.integers(-9000, 9000, shape)
    (bank,) = compile_plan(operands, design).banks
    packed = pack_cells(bank, key)
    plain = program(bank, key[0])
    used = operands.degree * bank.layout.bit_slices
    on = unpack_words(np.ascontiguousarray(packed.on[0].transpose(0, 3, 1, 2)), design.rows)
    assert np.array_equal(on.reshape(len(on), used, -1).swapaxes(1, 2), plain.on[..., :used])
    assert np.array_equal(packed.flipped[0].swapaxes(2, 3).ravel(), plain.flipped[..., :used].ravel())
    assert np.array_equal(
        unpack_words(pack_inputs(bank, operand)[0], design.rows), input_bits(bank, operand[0])
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"cell__read_sigma": 0.02},
        pytest.param({"cell__r_on": 2e4}, marks=pytest.mark.slow),
        pytest.param({"model__kind": "regression", **GATED}, marks=pytest.mark.slow),
    ],
)
def test_a_lazy_read_is_the_whole_chips_when_nothing_is_random(rig, keys):
    experiment, _ = one_polynomial(rig(**SMALL, **keys).point())
    ((bank, circuits),) = experiment.banks_with_circuits
    rng = np.random.default_rng(1)
    still = {"pattern_variance": 0.0, "coupling_variance": 0.0, "selector_weights": ()}
    circuits = replace(
        circuits,
        column=circuits.column.model_copy(update=still),
        tia=circuits.tia.model_copy(update={"knob_weights": ()}),
        trim_bits=24,
    )
    key, operand = rng.integers(-4, 5, (1, 1, 256)), rng.integers(1024, size=(1, 1, 256))
    noise = ReadNoise(CellSigmas(0.03, 0.5), 0.002)
    mean, variance = MatrixReader(
        Chip(bank, circuits, key[0], rng), input_bits(bank, operand[0]), rng
    ).moments(noise)
    read, output_column = rng.integers(len(mean), size=500), rng.integers(256, size=500)
    active = pack_inputs(bank, operand)[0, bank.reads.block[read], bank.reads.cycle[read]]
    sensed = LazyChips(bank, circuits, key, seeds(1)).sense(
        SelectedReads(0 * read, read, output_column, active, seeds(500), np.ones(500))
    )
    assert sensed.level == pytest.approx(mean[read, output_column], abs=2e-5)
    assert [1, 0.03**2, 0.5**2, 0.002**2] @ np.array(sensed.variances) == pytest.approx(
        variance[read, output_column], rel=2e-3
    )


def output_column_errors(engine_type, point, chips):
    """Return exact errors of shape (chips, output columns). All engines get the same keys and ciphertexts."""
    scheme = point.experiment.scheme
    engine = engine_type([point])
    only_chip = np.zeros(1, np.int64)
    only_pair = np.zeros((1, 2), np.int64)
    errors = []
    for chip in chips:
        keys = scheme.draw_keys(seeds(1, chip % 12))
        operands, _ = scheme.draw_inputs(keys, np.zeros((1, 256), bool), seeds(1, 100 + chip % 12))
        engine.program(keys.operands, seeds(1, 200 + chip))
        attempt = engine.apply(only_chip, operands, seeds(1, 300 + chip))
        errors.append(attempt(only_pair, seeds(1, 400 + chip), np.not_equal)[0] % 1024)
    return np.array(errors)


def same_distribution(first, second):
    """Return whether two sets of errors agree in how often an output errs, which way, and about how far."""
    edges = [1, 4, 32, 256, 512, 513, 769, 993, 1021]
    table = np.array(
        [np.bincount(np.digitize(errors.ravel(), edges), minlength=10) for errors in (first, second)]
    )
    rates = [
        np.array([np.mean(errors == 0), np.mean(errors != 0)]) * errors.size for errors in (first, second)
    ]
    assert 0.1 < np.mean(second != 0) < 0.9, "the comparison has no power at this noise"
    tables = (table[:, table.all(axis=0)], rates)
    return min(stats.chi2_contingency(counts).pvalue for counts in tables) > 1e-4


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({"cell__read_sigma": 0.052}, marks=pytest.mark.slow),
        pytest.param(
            {"cell__programming_sigma": 0.058, "cell__distribution": "uniform"}, marks=pytest.mark.slow
        ),
        pytest.param(
            {"cell__read_sigma": 0.037, "cell__programming_sigma": 0.037, "model__kind": "regression"},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"cell__read_sigma": 0.085, "cell__programming_sigma": 0.035, **GATED}, marks=pytest.mark.slow
        ),
        pytest.param({"tia__noise_sigma": 0.015, "readout__calibration": "none"}, marks=pytest.mark.slow),
        pytest.param(
            {"cell__read_sigma": 0.03, "adc__mismatch_sigma": 0.07, "adc__columns_per_adc": 1},
            marks=pytest.mark.slow,
        ),
        pytest.param({"cell__off_read_sigma": 0.04, "cell__r_off": 2e6}, marks=pytest.mark.slow),
        {"cell__read_sigma": 0.045, "array__rows": 100, "array__rows_per_read": 70, "adc__bits": 5, **IDEAL},
        pytest.param(
            {
                "cell__programming_sigma": 0.055,
                "cell__distribution": "lognormal",
                "cell__stuck_on": 1e-4,
                **IDEAL,
            },
            marks=pytest.mark.slow,
        ),
        # With so little current, thermal noise is a large part of a read's noise.
        pytest.param(
            {"cell__read_sigma": 0.048, "cell__r_on": 1e7, "cell__r_off": 1e9}, marks=pytest.mark.slow
        ),
        pytest.param(
            {"cell__distribution": "lognormal", "cell__read_sigma": 0.04, "cell__programming_sigma": 0.03},
            marks=pytest.mark.slow,
        ),
        pytest.param({"cell__distribution": "uniform", "cell__read_sigma": 0.058}, marks=pytest.mark.slow),
        {"cell__programming_sigma": 0.055, "decryptions_per_chip": 2, **IDEAL},
        pytest.param(
            {"cell__programming_sigma": 0.03, "cell__r_off": 3e6, "cell__off_programming_sigma": 0.06},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_output_columns_err_as_in_the_reference_engine_and_a_wrong_sigma_would_show(rig, keys):
    experiment, noise = point = one_polynomial(rig(**SMALL | keys).point())
    reference = output_column_errors(partial(DenseEngine, reader=CellByCellReader), point, range(12))
    fixed = experiment.circuits[0].programming
    fixed, cells = (CellSigmas(1.12 * spread.on, 1.12 * spread.off) for spread in (fixed, noise.cells))
    louder = TrialPoint(experiment.programmed(fixed), ReadNoise(cells, 1.12 * noise.tia))
    for engine in (SparseEngine, LinearEngine):
        assert same_distribution(output_column_errors(engine, point, range(12, 48)), reference), engine
        assert not same_distribution(output_column_errors(engine, louder, range(12, 48)), reference), engine


@pytest.mark.parametrize(
    "keys",
    [
        {"readout__design": "sac-basic", "cell__read_sigma": 0.0075, "array__rows_per_read": 64},
        {
            "readout__design": "sac-basic",
            "tia__noise_sigma": 0.0005,
            "sac__weight_sigma": 0.0006,
            "adc__bits": 9,
        },
        pytest.param(
            {
                "readout__design": "sac-all",
                "cell__programming_sigma": 0.004,
                "sac__weight_sigma": 0,
                "adc__step": 64,
            },
            marks=pytest.mark.slow,
        ),
        {"readout__design": "sac-all", "tia__noise_sigma": 0.0004, "sac__weight_sigma": 0.0004},
        # Each of those two alone, since a wrong size of one hides behind the other.
        {"readout__design": "sac-all", "tia__noise_sigma": 0.0006, "sac__weight_sigma": 0},
        {"readout__design": "sac-all", "sac__weight_sigma": 0.0006},
        {"readout__design": "sac-basic", "cell__programming_sigma": 0.0075, "sac__weight_sigma": 0},
        {"readout__design": "cascade", "array__rows": 64, "sac__weight_sigma": 0.005},
        *(
            pytest.param(keys | {"cell__distribution": "uniform"}, marks=pytest.mark.slow)
            for keys in (
                {"readout__design": "cascade", "array__rows": 64, "sac__weight_sigma": 0.005},
                {"readout__design": "sac-basic", "cell__read_sigma": 0.009, "readout__votes": 3},
                {"readout__design": "sac-all", "cell__programming_sigma": 0.004, "sac__weight_sigma": 0},
            )
        ),
        pytest.param(
            {
                "readout__design": "sac-2x",
                "cell__programming_sigma": 0.005,
                "cell__stuck_on": 1e-6,
                "sac__weight_sigma": 0,
            },
            marks=pytest.mark.slow,
        ),
    ],
)
def test_sums_drawn_once_err_as_in_the_reference_engine_and_a_wrong_sigma_would_show(rig, keys):
    def sizes(engine, scale, chips):
        scaled = {key: value * scale if key.endswith("sigma") else value for key, value in keys.items()}
        errors = output_column_errors(engine, one_polynomial(rig(**IDEAL, **scaled).point()), chips)
        return np.abs((errors.ravel() + 512) % 1024 - 512)

    assert engine_for(rig(**IDEAL, **keys).point()) is LinearEngine
    reference = sizes(partial(DenseEngine, reader=CellByCellReader), 1, range(12))
    same, louder = (
        stats.mannwhitneyu(sizes(LinearEngine, scale, range(12, 48)), reference) for scale in (1, 1.2)
    )
    assert same.pvalue > 1e-3 > 100 * louder.pvalue


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"readout__design": "sac-basic", "cell__read_sigma": 0.01, "cell__programming_sigma": 0.005},
        {"readout__design": "sac-basic", "readout__calibration": "none", "array__rows_per_read": 16},
        {"readout__design": "sac-all", "model__kind": "regression", "cell__programming_sigma": 0.002},
        {
            "readout__design": "sac-all",
            "cell__programming_sigma": 0.005,
            "cell__distribution": "lognormal",
            **GATED,
        },
    ],
)
def test_fitted_sacs_err_as_in_the_dense_engine_to_a_few_percent(rig, keys):
    """A modulus would hide the size of large errors, so they are taken in analog, ahead of the converters."""
    slow_reads = {"array__read_time": "100 ns", "adc__level": "ideal"}
    experiment, noise = one_polynomial(rig(**SMALL, **slow_reads, **keys).point())
    ((bank, circuits),) = experiment.banks_with_circuits
    linear = LinearBank(experiment, bank, circuits, [noise])
    rng = np.random.default_rng(1)
    linear_errors = []
    dense_errors = []
    for chip in range(30):
        key, operand = rng.integers(-4, 5, (1, 1, 256)), rng.integers(1024, size=(1, 1, 256))
        reader = MatrixReader(Chip(bank, circuits, key[0], rng), input_bits(bank, operand[0]), rng)
        dense_errors.append(reader.analog(noise, rng) - reader.exact_values())
        linear.program(key, seeds(1, chip), None)
        (driven,) = linear.apply(np.zeros(1, np.int64), operand, seeds(1, 100 + chip))
        sampler = NoiseSampler(bank, circuits, [noise], sums_cell_errors=False)
        (values,), _ = sampler.draw([driven.signals], [0], sampler.streams(seeds(1, 200 + chip)))
        linear_errors.append(values - reader.exact_values())

    # The errors of one output column's conversions add up as they share TIAs, SACs and cells.
    for summary in (np.ravel, lambda errors: np.sum(errors, axis=1).ravel()):
        ours, theirs = summary(linear_errors), summary(dense_errors)
        assert ours.mean() == pytest.approx(theirs.mean(), abs=0.06 * theirs.std())
        assert stats.iqr(ours) == pytest.approx(stats.iqr(theirs), rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["repeat", "resend", "rotate"])
def test_retries_with_both_kinds_of_variation_fail_as_often_as_in_the_dense_engine(rig, agrees, policy):
    keys = {
        "cell__read_sigma": 0.02,
        "cell__programming_sigma": 0.04,
        "retry__policy": policy,
        "retry__max": 1,
    }
    point = one_polynomial(rig(**SMALL, **keys).point())
    assert engine_for(point) is SparseEngine
    sparse, linear, dense = (
        Tally.of(run_trials([point], range(trials), engine)[0], 1, 1)
        for trials, engine in ((2000, SparseEngine), (2000, LinearEngine), (200, DenseEngine))
    )
    assert 0.3 < sparse.failures(0) / 2000 < 0.85
    for retries in (0, 1):
        rate = sparse.failures(retries) / 2000
        assert agrees(dense.failures(retries), 200, rate, 2000)
        assert agrees(linear.failures(retries), 2000, rate, 2000)
