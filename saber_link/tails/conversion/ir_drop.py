"""The error that IR drop adds to a column's read, which depends on which rows the input drives.

A trim sets a column's gain for the mean loss of its cells. Each cell keeps a small error d of its own, since
its word line and bit line are loaded by other cells. An input adds the d of the rows that it drives. This
error is far from normal over a chip: it grows along the word line, differs from key to key, and in a short
column it is a sum of only a few terms. So it is convolved exactly for columns of a few simulated chips.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from device_models.array_types import Floats
from error_models.column import ColumnModel
from saber_link.chip.chip import Chip
from saber_link.chip.experiment import Experiment
from saber_link.numerics.memo import by_repr
from saber_link.schemes.protocol import as_scheme
from saber_link.tails.conversion.distributions import MASSES, NORMALS
from saber_link.tails.conversion.operand_statistics import sample_keys

_CHIPS = 12
_NEGLIGIBLE_RMS = 0.008
"""A smaller error, in ON-cell currents, is left with the circuits' other errors and taken as normal."""
_CONVOLVED_COLUMNS = 240
_STEPS_PER_RMS = 24
_CLASS_EDGES = (0, 0.0005, 0.004, 0.03, 0.15, 0.5, 1)
"""Columns are sorted by falling variance, and cut into classes at these fractions of their number."""


class IrDropErrors(NamedTuple):
    """The error of IR drop in a bank's columns, for inputs that drive half of the rows."""

    variance: float
    """In ON-cell currents squared."""
    quantiles: Floats
    """Its values at ``NORMALS`` over all columns and inputs, in units of its sigma."""
    class_probabilities: Floats
    """The share of the columns in each class, the worst class first."""
    class_variances: Floats
    """The variance in each class, over ``variance``."""


def _cell_errors(experiment: Experiment, bank_index: int) -> Floats:
    """Return d for the columns of some chips, shape (columns, rows). Each group of rows is a column."""
    bank = experiment.banks[bank_index]
    layout = bank.layout
    rows_per_read = layout.groups[0].stop
    used_columns = bank.product.output_columns * layout.bit_slices
    rng = np.random.default_rng(0)
    errors = []
    for key in sample_keys(as_scheme(experiment.scheme), _CHIPS):
        columns = Chip(bank, experiment.circuits[bank_index], key, rng).columns
        for block, group in np.argwhere(layout.heights > 0).tolist():
            start = layout.groups[group].start
            cells = np.s_[block, start : start + layout.heights[block, group], :used_columns]
            targets = columns.targets[cells]
            currents = columns.currents[cells]
            gains = targets.sum(axis=0) / np.maximum(currents.sum(axis=0), 1e-30)
            errors.append(np.pad((gains * currents - targets).T, [(0, 0), (0, rows_per_read - len(targets))]))
    return np.concatenate(errors)


def _sum_pmfs(cell_errors: Floats, step: float) -> Floats:
    """Return each column's distribution of errors over inputs, on a grid whose middle point is 0.

    A column's d add up to 0, so its error is the sum of d / 2 or -d / 2 over all of its rows.
    """
    shifts = np.rint(np.abs(cell_errors) / 2 / step).astype(int)
    reach = int(shifts.sum(axis=1).max())
    grid = np.arange(2 * reach + 1)
    pmfs = np.tile((grid == reach).astype(float), (len(shifts), 1))
    for row_shifts in shifts.T[:, :, None]:
        raised = np.take_along_axis(pmfs, (grid - row_shifts) % len(grid), axis=1)
        pmfs = (raised + raised[:, ::-1]) / 2
    return pmfs


def _quantiles(sorted_errors: Floats, rms: float) -> Floats:
    """Return ``IrDropErrors.quantiles`` for columns in the order of falling variance.

    The worst columns decide the tail, so each of them is convolved. Further down, one stands for many.
    """
    ends = np.unique(np.geomspace(1, len(sorted_errors), _CONVOLVED_COLUMNS).round().astype(int))
    sizes = np.diff(ends, prepend=0)
    pmf = sizes / sizes.sum() @ _sum_pmfs(sorted_errors[ends - 1 - sizes // 2], rms / _STEPS_PER_RMS)
    steps_below_middle = len(pmf) // 2 - np.searchsorted(np.cumsum(pmf), ndtr(-np.abs(NORMALS)))
    quantiles = np.sign(NORMALS) * steps_below_middle
    return quantiles / np.sqrt(MASSES @ quantiles**2)


@by_repr
def _measure(experiment_and_bank: tuple[Experiment, int]) -> IrDropErrors | None:
    cell_errors = _cell_errors(*experiment_and_bank)
    variances = np.sum(cell_errors**2, axis=1, dtype=float) / 4
    variance = float(variances.mean())
    if variance < _NEGLIGIBLE_RMS**2:
        return None
    order = np.argsort(-variances)
    class_starts = np.ceil(np.array(_CLASS_EDGES[1:-1]) * len(order)).astype(int)
    classes = np.split(variances[order], class_starts)
    return IrDropErrors(
        variance=variance,
        quantiles=_quantiles(cell_errors[order], variance**0.5),
        class_probabilities=np.array([len(members) / len(order) for members in classes]),
        class_variances=np.array([members.mean() / variance for members in classes]),
    )


def ir_drop_errors(experiment: Experiment, bank_index: int) -> IrDropErrors | None:
    """Return the errors of IR drop in one bank's columns, or None if they are negligible."""
    if isinstance(experiment.circuits[bank_index].column, ColumnModel):
        return _measure((experiment.without_cell_errors(), bank_index))
    return None
