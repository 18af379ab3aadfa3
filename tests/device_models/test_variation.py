"""The distributions of a cell's errors against SciPy's, and its faults."""

import math

import numpy as np
import pytest
from scipy import stats

from device_models.cell import Cell, CellSigmas, ConductanceError
from device_models.distributions import DISTRIBUTIONS, Distribution
from device_models.faults import Faults
from device_models.shapes import Shape, distribution_of, goes_negative

SIGMA = 0.4
LOG_SIGMA = math.sqrt(math.log1p(SIGMA**2))
EXPECTED = {
    "normal": stats.norm(1, SIGMA),
    "uniform": stats.uniform(1 - math.sqrt(3) * SIGMA, math.sqrt(12) * SIGMA),
    "lognormal": stats.lognorm(LOG_SIGMA, scale=math.exp(-(LOG_SIGMA**2) / 2)),
}
"""This is the distribution of a conductance with mean 1 and SIGMA, for each of DISTRIBUTIONS."""


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_distribution_has_the_stated_sigma_and_only_its_own_shape(name):
    conductances = 1 + DISTRIBUTIONS[name].draw(np.random.default_rng(1), SIGMA, 200_000)
    assert conductances.mean() == pytest.approx(1, abs=0.004)
    assert conductances.std() == pytest.approx(SIGMA, rel=0.01)
    fitting = [
        other for other in DISTRIBUTIONS if stats.kstest(conductances, EXPECTED[other].cdf).pvalue > 1e-3
    ]
    assert fitting == [name]


def test_a_distribution_needs_only_its_quantiles():
    laplace = stats.laplace(scale=0.5**0.5)
    distribution = Distribution.from_quantiles(
        lambda normals, sigmas: sigmas * np.sign(normals) * laplace.isf(stats.norm.sf(np.abs(normals)))
    )
    errors = distribution.draw(np.random.default_rng(2), SIGMA, (200, 100))
    assert errors.shape == (200, 100)
    assert stats.kstest(errors.ravel() / SIGMA, laplace.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "safe", "unsafe"),
    [("normal", (0.17,), (0.17, 0.17)), ("uniform", (0.57,), (0.3, 0.3)), ("lognormal", (3.0,), (1.0, 1.0))],
)
def test_negative_conductances_are_noticed(name, safe, unsafe):
    assert not goes_negative(*((Shape(name), sigma) for sigma in safe))
    assert goes_negative(*((Shape(name), sigma) for sigma in unsafe))


def test_a_heavy_tail_goes_negative_at_a_sigma_where_a_normal_does_not():
    heavy = Shape("johnson-su", skew=0.0, weight=1.0, lowest=-20.0)
    error_at_1e_5 = distribution_of(heavy).from_normal(stats.norm.ppf([1e-5]), np.array(0.1))
    assert error_at_1e_5 < -1
    assert goes_negative((heavy, 0.1))
    assert not goes_negative((Shape("normal"), 0.1))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_errors_rise_with_the_normal_and_stay_finite_far_out(name):
    errors = DISTRIBUTIONS[name].from_normal(np.linspace(-30, 30, 601), np.array(SIGMA))
    assert np.isfinite(errors).all()
    assert (np.diff(errors) >= 0).all()


def test_sums_keep_the_distribution_and_are_zero_for_no_cells():
    counts = np.tile([0, 1, 3, 0], (50_000, 1))
    sums = DISTRIBUTIONS["uniform"].draw_sums(np.random.default_rng(3), 0.1, counts)
    assert not sums[:, [0, 3]].any()
    assert sums[:, 2].std() == pytest.approx(0.1 * math.sqrt(3), rel=0.015)
    assert stats.kurtosis(sums[:, 1:3]) == pytest.approx([-1.2, -0.4], abs=0.05)


def test_on_and_off_cells_take_their_own_sigma():
    on = np.arange(100_000) % 2 == 0
    errors = Cell().reading(CellSigmas(0.01, 0.3)).draw(np.random.default_rng(4), on)
    assert (errors[on].std(), errors[~on].std()) == pytest.approx((0.01, 0.3), rel=0.015)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_normals_quantile_is_kept(name):
    normals = np.linspace(-3, 3, 7)
    errors = DISTRIBUTIONS[name].from_normal(normals, np.full(7, SIGMA))
    assert 1 + errors == pytest.approx(EXPECTED[name].ppf(stats.norm.cdf(normals)))


def test_faults_have_their_rates_and_their_drift():
    rng = np.random.default_rng(5)
    cells = np.full(200_000, 0.5, np.float32)
    stuck = Faults(stuck_on=0.01, stuck_off=0.03).apply(rng, cells, cells > 0, leak=0.125)
    assert (np.mean(stuck == 1), np.mean(stuck == 0.125)) == pytest.approx((0.01, 0.03), rel=0.07)
    aged = Faults(drift_exponent=0.01, drift_sigma=0.002, age=math.e**5).apply(rng, cells, cells > 0, 0)
    drift = np.log(aged / 0.5)
    assert (drift.mean(), drift.std()) == pytest.approx((-0.05, 0.01), rel=0.01)


@pytest.mark.parametrize("sigma", [0.0, 0.001, 0.1])
def test_verified_errors_stay_within_the_tolerance_at_any_depth(sigma):
    errors = ConductanceError(Shape(), sigma, tolerance=0.07).shares(np.linspace(-40, 40, 81))
    assert np.all(np.abs(errors) <= 0.07 + 1e-9)
