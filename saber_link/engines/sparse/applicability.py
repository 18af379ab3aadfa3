"""Says which points the sparse engine is right for, and at which of them it saves time."""

import numpy as np
from scipy.special import erfc

from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.sparse.bounds import bounds_by_bank, fixed_cell_sigmas
from saber_link.engines.support import CELL_FEATURES, PLAN_FEATURES, TRIAL_FEATURES, Support, any_value

_MOST_COMPARATOR_NOISE = 0.1
"""Each decision draws its own noise, but up to this many codes rms only the closest decision matters."""
_MOST_LEVEL_ERROR = 0.2
"""A wider bound than this, in codes, leaves too many codes open for thinning to save time."""
_MOST_SUSPECT_SHARE = 0.08
"""Nor does it save time if more than this share of the usual reads may reach a threshold."""


def _converts_each_read(point: TrialPoint) -> bool:
    """Return whether every read goes straight to a converter that has one code for each count."""
    return all(not bank.rounds and bank.conversions.step == 1 for bank in point.experiment.banks)


def _takes_no_votes(point: TrialPoint) -> bool:
    """Return whether each conversion is made only once in an attempt."""
    return all(bank.conversions.votes.max() == 1 for bank in point.experiment.banks)


SUPPORT = Support(
    features={
        **TRIAL_FEATURES,
        **PLAN_FEATURES,
        **CELL_FEATURES,
        **any_value(
            "circuits.sac_weight_sigma",  # It has no effect without SACs.
            "circuits.tia.noise_bandwidth",
            "circuits.thermal_noise",
            "circuits.trim_bits",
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
    conditions=(_converts_each_read, _takes_no_votes),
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
