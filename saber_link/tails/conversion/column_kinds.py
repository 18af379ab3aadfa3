"""The kinds of column that a chip has, and what a new input meets again in each.

Attempts that all fail nearly always meet one bad column. It stores many ON cells, their errors have a large
sum, and it may lie where IR drop is worst.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.conversion.distributions import SummedCells, SumShape
from saber_link.tails.conversion.ir_drop import IrDropErrors
from saber_link.tails.conversion.read_counts import CountDistribution
from saber_link.tails.conversion.shared_errors import (
    CHIP_SIGMAS,
    FINE_CHIP_SIGMAS,
    SharedError,
    VarianceSplit,
    shared_cells,
)

_SHORT_COLUMN_STATES = 9
_NORMAL_SHAPE = SumShape(CHIP_SIGMAS, CHIP_SIGMAS, np.ones_like(CHIP_SIGMAS))


def _driven_fraction(mean_stored: Floats) -> Floats:
    """Return the fraction of a column's ON cells that a read drives, by count."""
    count = np.arange(len(mean_stored))
    return count / np.maximum(mean_stored, np.maximum(count, 1))


class ColumnVariances(NamedTuple):
    """The parts of a column's fixed variance, in ON-cell currents squared. Each has shape (counts,)."""

    on_cells: Floats
    other_cells: Floats
    """This is from OFF cells and selectors."""
    ir_drop: Floats
    other_circuits: Floats
    """This is from offsets, gain errors and what the ADC's thresholds have in common."""
    own_threshold: Floats
    """This is the rest of the ADC's mismatch."""

    def shared(self, mean_stored: Floats) -> Floats:
        """Return what another input meets again, which of the cells' part is the driven fraction."""
        return self.other_circuits + (self.on_cells + self.other_cells) * _driven_fraction(mean_stored)


def _sum_shapes(counts: CountDistribution, on_parts: Sequence[Floats]) -> list[SumShape]:
    """Return the shape of the sum of all ON cells' errors, in each of ``counts.column_kinds``."""
    if not on_parts:
        return [_NORMAL_SHAPE] * len(counts.column_kinds)
    stored = [probabilities @ stored / probabilities.sum() for probabilities, stored in counts.column_kinds]
    cell_counts = np.maximum(np.rint(stored).astype(int), 2)
    return SummedCells(on_parts, cell_counts, np.ones(len(cell_counts))).shapes()


def column_kinds(
    counts: CountDistribution,
    variances: ColumnVariances,
    ir_drop: IrDropErrors | None,
    on_parts: Sequence[Floats],
) -> list[SharedError]:
    """Return a kind for each class of IR drop, the worst first, and for each range of stored ON cells.

    ``on_parts`` are the parts of an ON cell's fixed error, or none if that is normal.
    """
    sigmas = FINE_CHIP_SIGMAS if len(counts.probabilities) <= _SHORT_COLUMN_STATES else CHIP_SIGMAS
    shapes = _sum_shapes(counts, on_parts)
    classes = zip(ir_drop.class_probabilities, ir_drop.class_variances, strict=True) if ir_drop else [(1, 1)]
    kinds = []
    for class_probability, class_variance in classes:
        for (probabilities, mean_stored), shape in zip(counts.column_kinds, shapes, strict=True):
            driven = _driven_fraction(mean_stored)
            on_cells = VarianceSplit(variances.on_cells * driven, variances.on_cells * (1 - driven))
            others = VarianceSplit(
                shared=variances.other_circuits + variances.other_cells * driven,
                rest=variances.other_cells * (1 - driven)
                + class_variance * variances.ir_drop
                + variances.own_threshold,
            )
            kinds.append(shared_cells(class_probability * probabilities, on_cells, shape, others, sigmas))
    return kinds
