"""Surfaces, their fitting and the wires' loads, against libraries and definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyval2d
from scipy.interpolate import RegularGridInterpolator

from error_models._fitting import Feature, Term, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.wire_loads import bit_line_loads, word_line_loads

AXES = Axis(name="x", low=-2, high=3), Axis(name="y", low=10, high=11)
SEEDS = st.integers(0, 2**32)
SIZES = st.integers(2, 7)


@given(SEEDS, SIZES, SIZES)
def test_surfaces_equal_scipy_and_numpy(seed, rows, columns):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, columns))
    x = np.append(rng.uniform(-2, 3, 700), [-2, 3])
    y = np.append(rng.uniform(10, 11, 700), [11, 10])
    lookup = Surface(form="table", axes=AXES, coefficients=table.tolist())
    polynomial = Surface(form="polynomial", axes=AXES, coefficients=table.tolist())
    grid = np.linspace(-2, 3, rows), np.linspace(10, 11, columns)
    bilinear = rng.normal(size=(2, 2)).tolist()
    for surface in (lookup, polynomial):
        other = Surface(form=surface.form, axes=AXES, coefficients=bilinear)
        assert (surface + other)(x, y) == pytest.approx(surface(x, y) + other(x, y))
    assert lookup(x, y) == pytest.approx(RegularGridInterpolator(grid, table)((x, y)))
    assert polynomial(x, y) == pytest.approx(polyval2d((x - 0.5) / 2.5, (y - 10.5) / 0.5, table))


@pytest.mark.parametrize("kind", ["lookup", "regression"])
def test_recovers_surfaces_from_sums_over_elements(kind):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 3, (400, 8))
    y = rng.uniform(10, 11, (400, 8))
    active = rng.random((400, 8))
    drawn = rng.normal(0, 1e-4, 400)
    target = (active * (1 + 0.1 * x * y)).sum(axis=1) + 250 * drawn
    terms = [Term(active, (Feature(AXES[0], x, 5, 3), Feature(AXES[1], y, 3, 2)), ideal=1.0), Term(drawn)]
    surface, gain = fit_surfaces(kind, terms, target, np.ones(400))
    assert surface(np.array(2.0), np.array(10.25)) == pytest.approx(3.05, rel=1e-6)
    assert gain() == pytest.approx(250, rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_regression_that_needs_no_penalty_is_plain_least_squares(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 3, 160)
    target = 0.3 * x - 0.02 * x**3 + rng.normal(0, 1e-9, 160)
    term = Term(np.ones(160), (Feature(AXES[0], x, 5, 3),))
    (surface,) = fit_surfaces("regression", [term], target, np.ones(160))
    assert surface(x) == pytest.approx(np.polynomial.Polynomial.fit(x, target, 3)(x), abs=1e-8)


@given(SEEDS, SIZES, SIZES)
def test_wire_loads_equal_their_definition(seed, rows, columns):
    targets = np.random.default_rng(seed).random((2, rows, 2 * columns))
    to_tia = np.arange(rows, 0, -1)
    to_driver = np.arange(1, columns + 1)
    expected = np.minimum.outer(to_tia, to_tia) @ targets / to_tia.sum()
    assert bit_line_loads(targets) == pytest.approx(expected)
    second_array = targets[:, :, columns:] @ np.minimum.outer(to_driver, to_driver) / to_driver.sum()
    assert word_line_loads(targets, columns, columns)[:, :, columns:] == pytest.approx(second_array)
    shared = np.minimum.outer(5 + to_driver, 5 + to_driver) / (5 + to_driver).sum()
    with_driver = word_line_loads(targets, columns, columns, 5 * columns / (5 + to_driver).sum())
    assert with_driver[:, :, columns:] == pytest.approx(targets[:, :, columns:] @ shared)
    alone = bit_line_loads(targets * (np.arange(rows) == 0)[:, None])
    assert bit_line_loads(targets, [slice(0, 1), slice(1, rows)])[:, 0] == pytest.approx(alone[:, 0])
