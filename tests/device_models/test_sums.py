"""Tabulated sums of cells' errors, against closed forms and against drawing every cell."""

import math

import numpy as np
import pytest
from scipy import stats

from device_models.cell import ConductanceError
from device_models.shapes import Shape, distribution_of
from device_models.sums import cell_table, largest_departures, scaled_sums, sum_table

NORMALS = np.linspace(-6.5, 6.5, 53, dtype=np.float32)
HEAVY_TAILED = Shape("johnson-su", skew=0.8, weight=1.2, lowest=-20.0)


def sums_at(error, count, normals=NORMALS):
    return math.sqrt(count) * scaled_sums(sum_table(error, 40), np.full(len(normals), count), normals)


@pytest.mark.parametrize("count", [1, 7, 40])
@pytest.mark.parametrize("devices", [1, 3])
def test_normal_cells_sum_to_a_normal(count, devices):
    error = ConductanceError(Shape("normal"), 0.02, devices)
    assert sums_at(error, count) == pytest.approx(0.02 * math.sqrt(count) * NORMALS, rel=2e-3, abs=1e-6)
    assert largest_departures(error, 40)[count] < 0.03 * 0.02 * math.sqrt(count)


@pytest.mark.parametrize("count", [2, 5, 40])
def test_uniform_cells_sum_as_irwin_and_hall_found(count):
    lower_half = NORMALS[NORMALS < 0]
    sums = sums_at(ConductanceError(Shape("uniform"), 12**-0.5), count, lower_half) + count / 2
    exact = stats.irwinhall(count)
    # The grid blurs the very end of a bounded distribution, by about a hundredth of a cell's sigma.
    assert (exact.cdf(sums - 0.005) < stats.norm.cdf(lower_half)).all()
    assert (exact.cdf(sums + 0.005) > stats.norm.cdf(lower_half)).all()


def test_one_cell_of_a_heavy_tailed_distribution_keeps_its_quantiles():
    exact = distribution_of(HEAVY_TAILED).from_normal(NORMALS, np.array(0.01))
    assert sums_at(ConductanceError(HEAVY_TAILED, 0.01), 1) == pytest.approx(exact, rel=0.002, abs=2e-4)


@pytest.mark.parametrize(
    "error",
    [
        ConductanceError(Shape("lognormal"), 0.5),
        ConductanceError(Shape("lognormal"), 0.6, devices=2, tolerance=1.5),
        ConductanceError(HEAVY_TAILED, 0.03),
    ],
)
def test_a_sum_is_that_of_cells_drawn_one_by_one_and_not_a_normal(error):
    rng = np.random.default_rng(1)
    drawn = error.draw(rng, (100_000, 6)).sum(axis=1)
    normals = rng.standard_normal(100_000, np.float32)
    assert stats.ks_2samp(sums_at(error, 6, normals), drawn).pvalue > 1e-3
    assert stats.ks_2samp(drawn.mean() + drawn.std() * normals, drawn).pvalue < 1e-3


@pytest.mark.parametrize(
    "error",
    [
        ConductanceError(Shape("normal"), 0.03, devices=4),
        ConductanceError(Shape("normal"), 0.03, tolerance=0.025),
        ConductanceError(HEAVY_TAILED, 0.03),
        ConductanceError(Shape("uniform"), 0.03, devices=2),
    ],
)
def test_a_tabulated_cell_is_a_drawn_one(error):
    rng = np.random.default_rng(2)
    tabulated = scaled_sums(cell_table(error)[None], np.zeros(200_000, int), rng.standard_normal(200_000))
    assert stats.ks_2samp(tabulated, error.draw(rng, 200_000)).pvalue > 1e-3
    assert stats.ks_2samp(1.05 * tabulated, error.draw(rng, 200_000)).pvalue < 1e-3


def test_no_cells_sum_to_nothing():
    table = sum_table(ConductanceError(HEAVY_TAILED, 0.01), 40)
    assert not scaled_sums(table, np.zeros(len(NORMALS), int), NORMALS).any()
