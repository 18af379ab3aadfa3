"""Says which points the sparse engine is right for, and at which of them it saves time."""

import numpy as np
from scipy.special import erfc

from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel, IdealColumn
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.sparse.bounds import bounds_by_bank, fixed_cell_sigmas
from saber_link.engines.support import PLAN_FEATURES, TRIAL_FEATURES, Support, any_value, takes_no_votes

_MOST_COMPARATOR_NOISE = 0.1
"""Each decision draws its own noise, but up to this many codes rms only the closest decision matters."""
_MOST_LEVEL_ERROR = 0.2
"""A wider bound than this, in codes, leaves too many codes open for thinning to save time."""
_MOST_SUSPECT_SHARE = 0.08
"""Nor does it save time if more than this share of the usual reads may reach a threshold."""


def _converts_each_read(point: TrialPoint) -> bool:
    """Return whether every read goes straight to a converter that has one code for each count."""
    return all(not bank.rounds and bank.conversions.step == 1 for bank in point.experiment.banks)


def _noise_has_known_quantiles(point: TrialPoint) -> bool:
    """Return whether a read's noise is normal, or only a sum of cells whose distribution is tabulated."""
    experiment, noise = point
    for circuits in experiment.circuits:
        read_errors = circuits.cell.reading(noise.cells)
        only_cells_are_noisy = isinstance(circuits.column, IdealColumn) and not noise.tia
        is_tabulated = read_errors.on.distribution.sum_from_normal is not None
        if not (read_errors.are_normal or (only_cells_are_noisy and is_tabulated)):
            return False
    return True


SUPPORT = Support(
    features={
        **TRIAL_FEATURES,
        **PLAN_FEATURES,
        **any_value(
            "circuits.cell.r_on",
            "circuits.cell.r_off",
            "circuits.cell.shapes",
            "circuits.cell.devices",
            "circuits.cell.tolerance",
            "circuits.programming.on",
            "circuits.programming.off",
            "circuits.faults.stuck_on",
            "circuits.faults.stuck_off",
            "circuits.faults.drift_exponent",
            "circuits.faults.drift_sigma",
            "circuits.faults.age",
            "circuits.faults.gains",
            "circuits.sac_weight_sigma",  # It has no effect without SACs.
            "circuits.tia.noise_bandwidth",
            "circuits.thermal_noise",
            "circuits.trim_bits",
            "noise.cells.on",
            "noise.cells.off",
            "noise.tia",
        ),
        # The classes must match exactly, since a subclass may model something that this engine does not.
        "circuits.column": lambda model: type(model) is ColumnModel,
        "circuits.tia": lambda model: type(model) is AmplifierModel,
        "circuits.adc": lambda model: (
            type(model) is AdcModel and model.comparator_noise <= _MOST_COMPARATOR_NOISE
        ),
        "circuits.calibration": lambda calibration: calibration == "trim",
    },
    conditions=(_converts_each_read, takes_no_votes, _noise_has_known_quantiles),
)


def worth_thinning(point: TrialPoint) -> bool:
    """Return whether a point's bounds are tight, and few of its reads come near them. This runs a pilot."""
    for (bounds, usual_count), circuits in zip(bounds_by_bank(point), point.experiment.circuits, strict=True):
        level_error = bounds.level_error[usual_count]
        fixed_sigma = fixed_cell_sigmas(circuits).on * np.sqrt(usual_count)
        total_sigma = np.hypot(bounds.most_sigma[usual_count], fixed_sigma)
        suspect_share = erfc((0.5 - level_error) / total_sigma / np.sqrt(2))
        if level_error > _MOST_LEVEL_ERROR or suspect_share > _MOST_SUSPECT_SHARE:
            return False
    return True
