"""Tabulated sums of cells' errors against closed forms."""

import numpy as np
import pytest
from scipy import stats

from saber_link.tails.conversion.distributions import NORMALS, CellSums, SummedCells

CELLS = 40


def tails_of_sum(cell_error, normal_variance, value):
    """Return both tails of the sum of ``CELLS`` cells' errors and a normal error."""
    cells = SummedCells([cell_error], counts=np.arange(CELLS + 1), gains=np.ones(CELLS + 1))
    return CellSums([cells], np.full(CELLS + 1, normal_variance)).tails(CELLS, np.array(value))


def test_a_sum_of_uniform_cells_follows_its_distribution_far_into_the_tail():
    uniform = (stats.norm.cdf(NORMALS) - 0.5) * 0.1
    _, above = tails_of_sum(uniform, 0.0, 0.9)
    assert above == pytest.approx(stats.irwinhall(CELLS).cdf(20 - 9), rel=0.03, abs=0)


def test_a_sum_of_normal_cells_and_normal_noise_stays_normal_far_into_the_tail():
    below, _ = tails_of_sum(0.01 * NORMALS, 0.002, -1.35)
    assert below == pytest.approx(stats.norm.cdf(-1.35 / 0.006**0.5), rel=0.1, abs=0)
