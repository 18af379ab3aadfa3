"""Describes a cell's conductance levels, with their errors, in the form that exports share."""

import numpy as np

from device_models.cell import ConductanceError
from device_models.faults import Faults
from error_models.exports.portable import NORMALS, Level
from saber_link.summaries.export_tables import distribution_table, rounded


def export_level(
    target: float, gain: float, programming: ConductanceError, read: ConductanceError, faults: Faults
) -> Level:
    """Return one level of a cell, with drift taken into its programming error.

    Args:
        target: The conductance that the cell is programmed to, in siemens.
        gain: The measured mean conductance at the cell's age, over the target.
        programming: The relative error that is fixed per cell.
        read: The relative error that is fresh in every read.
        faults: The cell's drift, by which it is multiplied by ``(age / 1 s) ** -exponent``.
    """
    drift_factors = None
    if faults.age > 1:
        exponents = faults.drift_exponent + faults.drift_sigma * NORMALS
        drift_factors = faults.age**-exponents
    mean_error, programming_sigma, programming_quantiles = distribution_table(programming, drift_factors)
    _, read_sigma, read_quantiles = distribution_table(read)

    relative_sizes = np.array([1, gain * (1 + mean_error), gain * programming_sigma, read_sigma])
    target, mean, programming_sigma, read_sigma = rounded(target * relative_sizes)
    return Level(
        target=target,
        mean=mean,
        programming_sigma=programming_sigma,
        read_sigma=read_sigma,
        programming_law=programming_quantiles,
        read_law=read_quantiles,
    )
