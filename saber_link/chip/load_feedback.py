"""Accounts for a readout that lets its bit line move, as an integrator or a voltage-mode read does.

Such a circuit gives ``gain(load) * current``, where the load is the conductance of all connected cells. So a
cell that errs high adds current if it is driven, but in any case lowers the gain. With e for the cells'
errors, n for the count and k for -d ln(gain) / d load, the read errs by

    sum over driven cells of e - n * k * sum over all N connected ON cells of e,

whose variance is that of the driven cells alone times 1 - n * k * (2 - N * k).

The engines know only nominal loads. So the root of that factor joins the column's sensitivity, as the same
effect of its wires does. That has the right variance for the reads in which misreads happen, but takes
the error of a cell that is not driven as if it came from one that is.
"""

import math

import numpy as np

from error_models.amplifier import AmplifierModel, AnyAmplifier
from error_models.column import ColumnModel
from saber_link.mapping.plan import TYPICAL_CONDUCTING_SHARE, Layout

NOTABLE_FEEDBACK = 0.01
"""If a hard read changes its cells' errors by less than this share, its bit line counts as held still."""
MOST_FEEDBACK = 0.25
"""Beyond this share, the cells that are not driven matter too much to be taken as driven ones."""
_HARD_READ_SIGMAS = 2.5
"""The count of a read that errs lies about so many sigmas above the usual one."""
_USUAL_ON_SHARE = 0.42
"""About this share of a real key's cells is ON, after flipping."""
_FITTED_COUNTS = np.linspace(0.6, 1, 5)
"""The sensitivity is fitted as a line over these shares of a hard read's count."""
_LOAD_STEP = 0.1
"""The gain's slope is taken over this share of the load, to either side."""


def hard_read(column: ColumnModel, layout: Layout) -> tuple[float, float]:
    """Return the count of a read in which misreads happen, and the ON cells that then load its bit line."""
    height = int(layout.heights.max())
    count_sigma = math.sqrt(layout.typical_count * (1 - TYPICAL_CONDUCTING_SHARE))
    count = min(layout.typical_count + _HARD_READ_SIGMAS * count_sigma, float(layout.max_counts.max()))
    in_other_groups = 0.0 if column.gated else _USUAL_ON_SHARE * (layout.rows - height)
    return count, max(count, height / 2) + in_other_groups


def _gain_loss_per_cell(tia: AmplifierModel, count: float, load: float) -> float:
    """Return -d ln(gain) / d load, at a signal and a load in ON cells."""
    loads = np.minimum(load * np.array([1 - _LOAD_STEP, 1 + _LOAD_STEP]), tia.range.load_limit)
    lighter_gain, heavier_gain = tia.gain(np.full(2, min(count, tia.range.linear_limit)), loads)
    if loads[1] <= loads[0] or min(lighter_gain, heavier_gain) <= 0:
        return 0.0
    return math.log(lighter_gain / heavier_gain) / float(loads[1] - loads[0])


def load_feedback(column: ColumnModel, tia: AnyAmplifier, layout: Layout) -> float:
    """Return the share of its own error that a cell takes back in a hard read, by loading the bit line."""
    if not isinstance(tia, AmplifierModel):
        return 0.0
    count, load = hard_read(column, layout)
    return count * _gain_loss_per_cell(tia, count, load)


def with_load_feedback(column: ColumnModel, tia: AnyAmplifier, layout: Layout) -> ColumnModel:
    """Return a column whose sensitivity to its cells' errors holds for this readout."""
    feedback = load_feedback(column, tia, layout)
    if feedback < NOTABLE_FEEDBACK:
        return column
    hard_count, load = hard_read(column, layout)
    loss = feedback / hard_count
    counts = hard_count * _FITTED_COUNTS
    factors = np.sqrt(1 - counts * loss * (2 - load * loss))
    intercept, slope = column.sensitivity_line
    new_slope, new_intercept = np.polyfit(counts, (intercept + slope * counts) * factors, 1)
    return column.model_copy(update={"sensitivity_line": (float(new_intercept), float(new_slope))})
