"""What attempts share of a conversion's analog error, and what is left over for each attempt.

The shared part is one variable, which is followed on a grid of its normal score z. Given z and the state, the
rest of the error is taken as normal.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.conversion.distributions import SumShape

CHIP_SIGMAS = np.linspace(-30, 30, 241)
"""The usual grid for z."""
FINE_CHIP_SIGMAS = np.linspace(-25, 25, 2000)
"""The grid for a short column. There the shared part can be all of the error, so misreads start abruptly."""


class SharedError(NamedTuple):
    """The error of one kind of column or SAC. Errors are in ON-cell currents."""

    probabilities: Floats
    """P(state and kind), shape (states,)."""
    sigmas: Floats
    """The values of z."""
    offsets: Floats
    """The shared part, shape (states, values of z)."""
    rest_variances: Floats
    """The variance of the rest of the fixed error, shape (states, values of z)."""


class VarianceSplit(NamedTuple):
    """The variance of a fixed error, in ON-cell currents squared. Both parts have shape (states,)."""

    shared: Floats
    rest: Floats


def shared_normal(probabilities: Floats, split: VarianceSplit, sigmas: Floats = CHIP_SIGMAS) -> SharedError:
    """Return the error of a kind whose shared part is normal."""
    offsets = np.sqrt(split.shared)[:, None] * sigmas
    return SharedError(probabilities, sigmas, offsets, np.broadcast_to(split.rest[:, None], offsets.shape))


def shared_cells(
    probabilities: Floats, cells: VarianceSplit, shape: SumShape, others: VarianceSplit, sigmas: Floats
) -> SharedError:
    """Return the error of a kind of column whose ON cells are not normal.

    Attempts share the sum of the errors of all those cells, and the other parts' normal error. The two are
    taken to make up z as they would if both were normal.
    """
    cell_fraction = cells.shared / np.maximum(cells.shared + others.shared, 1e-30)
    cell_sigmas = np.sqrt(cell_fraction)[:, None] * sigmas
    cell_offsets = np.sqrt(cells.shared)[:, None] * np.interp(cell_sigmas, shape.sigmas, shape.sums)
    other_offsets = np.sqrt(others.shared * (1 - cell_fraction))[:, None] * sigmas
    cell_rest = cells.rest[:, None] * np.interp(cell_sigmas, shape.sigmas, shape.spreads)
    return SharedError(probabilities, sigmas, cell_offsets + other_offsets, cell_rest + others.rest[:, None])
