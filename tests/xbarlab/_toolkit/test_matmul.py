"""Products with any matrix, against numpy, a closed form for noise, and a nodal solve of the array."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from xbarlab import CampaignError, CrossbarDesign

IDEAL = {"model": {"kind": "ideal"}, "workers": 1}


@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 9)),
    largest=st.tuples(st.sampled_from([0, 1, 7, 128, 65535]), st.sampled_from([0, 1, 255, 65535])),
    encoding=st.sampled_from(["twos-complement", "offset", "differential"]),
    readout=st.sampled_from(["column", "sac-basic", "sac-all"]),
    heavy_rows=st.sampled_from([4, 6]),
)
def test_without_noise_any_product_is_exact(shape, largest, encoding, readout, heavy_rows):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-largest[0], largest[0], shape, endpoint=True)
    inputs = rng.integers(-largest[1], largest[1], (2, shape[0]), endpoint=True)
    array = {"rows": 16, "columns": 8, "rows_per_read": 6, "heavy_rows_per_read": heavy_rows}
    design = CrossbarDesign(array=array | {"encoding": encoding}, readout={"design": readout}, **IDEAL)
    outputs, errors = design.matmul(inputs, matrix)
    assert np.array_equal(outputs, inputs @ matrix) and not errors.any()


def test_read_noise_misreads_a_count_as_often_as_a_normal_error_crosses_half_a_code():
    design = CrossbarDesign({"read_sigma": 0.1}, array={"rows": 32, "flip": False}, **IDEAL)
    _, errors = design.matmul(np.ones((100, 25)), np.ones((25, 200)))
    assert np.mean(errors != 0) == pytest.approx(2 * stats.norm.sf(0.5 / (0.1 * 5)), abs=0.012)


def test_programming_errors_stay_with_a_chip_and_the_seed_chooses_it():
    design = CrossbarDesign({"programming_sigma": 0.1}, array={"rows": 32, "flip": False}, **IDEAL)
    operands = (np.ones((2, 25)), np.ones((25, 200)))
    (first, again), _ = design.matmul(*operands, seed=1)
    assert np.array_equal(first, again) and first.std() > 0
    assert np.array_equal(first, design.matmul(*operands, seed=1)[0][0])
    assert not np.array_equal(first, design.matmul(*operands, seed=2)[0][0])


def nodal_counts(on, driven, wire_siemens, leak):
    """Solve an array whose drivers are at its first column, and whose TIAs are after its last row."""
    rows, columns = on.shape
    word, bit = np.arange(2 * on.size).reshape(2, rows, columns)
    conductance = np.zeros((2 * on.size, 2 * on.size))
    for first, second, siemens in (
        (word, bit, np.where(on, 1, leak)),
        (word[:, :-1], word[:, 1:], wire_siemens),
        (bit[:-1], bit[1:], wire_siemens),
    ):
        for here, there in ((first, second), (second, first)):
            np.add.at(conductance, (here, here), siemens)
            np.add.at(conductance, (here, there), -siemens)
    for ends in (word[:, 0], bit[-1]):
        conductance[ends, ends] += wire_siemens
    currents = np.zeros(2 * on.size)
    currents[word[:, 0]] = wire_siemens * driven
    return wire_siemens * np.linalg.solve(conductance, currents)[bit[-1]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
def test_a_dense_matrix_loses_to_ir_drop_what_a_nodal_solve_does():
    rng = np.random.default_rng(3)
    matrix = rng.random((32, 16)) < np.linspace(0.3, 1, 16)
    inputs = rng.random((20, 32)) < 0.8
    design = CrossbarDesign(
        {"r_on": "20k", "thermal_noise": False},
        array={"rows": 32, "columns": 32, "flip": False, "wire_resistance": 4},
        readout={"calibration": "none"},
        tia={"level": "ideal"},
        adc={"level": "ideal"},
        workers=1,
    )
    outputs, errors = design.matmul(inputs, matrix)
    on = np.zeros((32, 32), bool)
    on[:, ::2] = matrix  # Each entry's second cell is its sign bit.
    solved = np.array([nodal_counts(on, driven, 20e3 / 4, 20e3 / 1e8)[::2] for driven in inputs])
    assert errors.mean() < -0.1
    assert np.abs(outputs - solved).max() < 0.5 + 0.1


@pytest.mark.parametrize(
    ("inputs", "matrix", "complaint"),
    [
        ([1, 2], [[1], [0.5]], "matrix must hold whole numbers"),
        ([1, np.nan], [[1], [1]], "inputs must hold whole numbers"),
        ([1, 2, 3], [[1], [1]], "each input has 3 values, but the matrix has 2 rows"),
        ([1], [1], "matrix must have the shape (rows, columns)"),
        ([], [[1]], "inputs must have the shape"),
        ([70_000], [[1]], "at most 16 bits"),
        ("ab", [[1]], "must be an array of whole numbers"),
        ([1], [[1] * 40_000], "multiply it in parts"),
    ],
)
def test_what_cannot_be_multiplied_is_named(inputs, matrix, complaint):
    with pytest.raises(CampaignError, match=re.escape(complaint)):
        CrossbarDesign(**IDEAL).matmul(inputs, matrix)


def test_a_multiplier_of_polynomials_is_refused():
    with pytest.raises(CampaignError, match="schoolbook"):
        CrossbarDesign(array={"multiplier": "karatsuba-2"}, **IDEAL).matmul([1], [[1]])
