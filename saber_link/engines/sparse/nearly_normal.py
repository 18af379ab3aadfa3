"""Decides whether a cell's programming errors are close enough to normal for ``hidden_errors``.

It also bounds the difference between a read's true sum of errors and its sum of normal ones.
A cell's true error is its distribution's value at the quantile of its normal. Errors are relative.
"""

import math

import numpy as np
from scipy.special import roots_hermitenorm

from device_models.array_types import Floats, Ints
from device_models.cell import ConductanceError
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import Experiment
from saber_link.mapping.plan import Bank

_MOST_DEPARTURE = 0.03
"""Errors are hidden only if they depart from normal ones by at most this share of their sigma, rms."""
_FAR_SIGMAS = 7.0
"""Bounds hold for sums, and for single cells, that lie up to this many sigmas out."""
_DEPARTURE_SIGMAS = 5.0
_NODES, _NODE_WEIGHTS = roots_hermitenorm(41)
_NODE_PROBABILITIES = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()


def at_quantiles(error: ConductanceError, normals: Floats) -> Floats:
    """Return the errors of cells that are normal or have one device, at the quantiles of these normals."""
    return error.distribution.from_normal(normals, np.full((), error.sigma, normals.dtype))


def _departures(error: ConductanceError, normals: Floats) -> Floats:
    """Return by how much errors differ from normal ones of the same sigma, at these quantiles."""
    return at_quantiles(error, normals) - error.sigma * normals


def _is_nearly_normal(error: ConductanceError) -> bool:
    if error.is_normal:
        return True
    if error.devices > 1 or error.tolerance:
        return False
    rms_departure = math.sqrt(_NODE_PROBABILITIES @ _departures(error, _NODES) ** 2)
    return rms_departure <= _MOST_DEPARTURE * error.sigma


def hides_errors(experiment: Experiment, circuits: Circuits) -> bool:
    """Return whether a bank's cells are drawn only when needed, which pays if chips get only one input."""
    has_one_input = experiment.decryptions_per_chip == 1 and not experiment.encrypts
    has_only_programming_errors = circuits.programming and not (
        circuits.faults or circuits.column.selector_sigma
    )
    errors = circuits.cell.programming(circuits.programming)
    return bool(has_one_input and has_only_programming_errors and all(map(_is_nearly_normal, errors)))


def _departure_bounds(error: ConductanceError, counts: Ints) -> Floats:
    """Return how far a sum of so many cells' errors can be from the sum of their normal counterparts.

    A sum that lies far out has shifted each of its normals alike, so the bound is taken at that shift.
    """
    largest_shift = _FAR_SIGMAS / np.sqrt(np.maximum(counts, 1))
    shifts = np.stack([-largest_shift, largest_shift])
    departures = _departures(error, shifts[..., None] + _NODES)
    mean = departures @ _NODE_PROBABILITIES
    variance = (departures - mean[..., None]) ** 2 @ _NODE_PROBABILITIES
    bounds = counts * np.abs(mean) + _DEPARTURE_SIGMAS * np.sqrt(counts * variance)
    return np.maximum.accumulate(bounds.max(axis=0))


def hidden_departures(bank: Bank, circuits: Circuits) -> Floats:
    """Return, for each count, how far a read's true sum of errors can be from its sum of normal ones."""
    on_error, off_error = circuits.cell.programming(circuits.programming)
    on_bounds = _departure_bounds(on_error, np.arange(bank.layout.max_counts.max() + 1))
    off_bounds = _departure_bounds(off_error, np.arange(bank.layout.heights.max() + 1))
    return on_bounds + circuits.cell.leak * off_bounds[-1]
