"""Tabulates the sum of many cells' errors, so that one normal number draws it for any distribution.

One device's distribution is laid on a fine grid, and convolved with itself by raising its Fourier transform
to a power. A table then holds the sum at the quantiles of a standard normal. It ends at 7 sigmas, so it
leaves out tails of about 1e-12.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from device_models.array_types import Floats, Ints
from device_models.cell import ConductanceError
from device_models.compiled import compiled

_TABLE_SIGMAS = 7
_STEPS_PER_SIGMA = 64
_TABLE_NORMALS = np.linspace(-_TABLE_SIGMAS, _TABLE_SIGMAS, 2 * _TABLE_SIGMAS * _STEPS_PER_SIGMA + 1)

# One device's errors are taken at these quantiles of a standard normal, with these probabilities.
_DEVICE_NORMALS = np.linspace(-8.5, 8.5, 100_001)
_DEVICE_DENSITIES = np.exp(-(_DEVICE_NORMALS**2) / 2)
_DEVICE_PROBABILITIES = _DEVICE_DENSITIES / _DEVICE_DENSITIES.sum()

_GRID_STEPS_PER_SIGMA = 100
_MOST_GRID_POINTS = 2**17
_GRID_SIGMAS = 9
"""The grid holds so many sigmas of the longest sum, and two of the largest errors besides."""


def _on_grid(errors: Floats, step: float, points: int) -> Floats:
    """Return the probability of each point of a grid that wraps around, for errors at ``_DEVICE_NORMALS``.

    Each error is shared between the two points beside it, which keeps the mean.
    """
    below, upper_share = np.divmod(errors / step, 1)
    below = below.astype(np.int64)
    at_lower = np.bincount(below % points, _DEVICE_PROBABILITIES * (1 - upper_share), points)
    at_upper = np.bincount((below + 1) % points, _DEVICE_PROBABILITIES * upper_share, points)
    return np.add(at_lower, at_upper, dtype=float)


def _quantiles(values: Floats, probabilities: Floats) -> Floats:
    """Return the values at the quantiles of ``_TABLE_NORMALS``. Each half is summed from its own end."""
    half_step = (values[1] - values[0]) / 2
    tails = ndtr(-np.abs(_TABLE_NORMALS))
    # Rounding leaves some probabilities just below zero.
    from_below = np.maximum.accumulate(np.cumsum(probabilities))
    from_above = np.maximum.accumulate(np.cumsum(probabilities[::-1]))
    lower = np.interp(tails, from_below, values + half_step)
    upper = np.interp(tails, from_above, values[::-1] - half_step)
    return np.where(_TABLE_NORMALS < 0, lower, upper)


@lru_cache(maxsize=512)  # A sweep needs two for each sigma.
def sum_table(error: ConductanceError, most_cells: int) -> Floats:
    """Return the table that ``scaled_sums`` takes, with a row for each number of cells from 0 to the most."""
    device_errors = error.shares(_DEVICE_NORMALS)
    mean = _DEVICE_PROBABILITIES @ device_errors  # Verifying a skewed distribution moves its mean.
    deviations = device_errors - mean
    sigma = math.sqrt(_DEVICE_PROBABILITIES @ deviations**2)

    reach = 2 * np.abs(deviations).max() + _GRID_SIGMAS * sigma * math.sqrt(most_cells * error.devices)
    points = min(2 ** math.ceil(math.log2(2 * reach / sigma * _GRID_STEPS_PER_SIGMA)), _MOST_GRID_POINTS)
    step = 2 * reach / points
    values = (np.arange(points) - points // 2) * step
    one_device = _on_grid(deviations, step, points)
    # The grid adds a little variance, which this takes off again.
    values *= sigma / math.sqrt(np.fft.fftshift(one_device) @ values**2)

    one_cell = np.fft.rfft(one_device) ** error.devices
    spectrum = np.ones_like(one_cell)
    table = np.zeros((most_cells + 1, len(_TABLE_NORMALS)), np.float32)
    for cells in range(1, most_cells + 1):
        spectrum *= one_cell
        probabilities = np.fft.fftshift(np.fft.irfft(spectrum))
        sums = _quantiles(values, probabilities) + cells * error.devices * mean
        table[cells] = sums / math.sqrt(cells)
    return table


@lru_cache(maxsize=64)
def cell_table(error: ConductanceError) -> Floats:
    """Return the row of ``sum_table`` for one cell. It needs no grid if the cell is normal or one device."""
    if error.is_normal:
        return np.asarray(error.sigma * _TABLE_NORMALS, np.float32)
    if error.devices == 1:
        return np.asarray(error.shares(_TABLE_NORMALS), np.float32)
    return sum_table(error, 1)[1]


def largest_departures(error: ConductanceError, most_cells: int) -> Floats:
    """Return, for 0 to the most cells, how far their sum can be from a normal one at the same quantile."""
    scaled_departures = np.abs(sum_table(error, most_cells) - error.sigma * _TABLE_NORMALS)
    return np.sqrt(np.arange(most_cells + 1)) * scaled_departures.max(axis=1)


@compiled(fastmath=True)
def scaled_sums(table: Floats, counts: Ints, normals: Floats) -> Floats:
    """Return sums of cells' relative errors, each divided by the root of its number of cells.

    Args:
        table: What ``sum_table`` returned.
        counts: The number of cells in each sum, shape (sums,).
        normals: Each sum lies at the quantile of one of these standard normals, shape (sums,).
    """
    last_step = np.float32(table.shape[1] - 1.001)
    sums = np.empty(len(counts), np.float32)
    for index in range(len(counts)):
        position = (normals[index] + np.float32(_TABLE_SIGMAS)) * np.float32(_STEPS_PER_SIGMA)
        position = min(max(position, np.float32(0)), last_step)
        cells = np.uint32(counts[index])
        below = np.uint32(position)
        lower = table[cells, below]
        upper = table[cells, below + np.uint32(1)]
        sums[index] = lower + (position - np.float32(below)) * (upper - lower)
    return sums
