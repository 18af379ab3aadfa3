"""Says which points the linear engine is right for."""

from error_models.amplifier import AmplifierModel, IdealAmplifier
from error_models.column import ColumnModel
from saber_link.engines.support import CELL_FEATURES, PLAN_FEATURES, TRIAL_FEATURES, Support, any_value

_MOST_TIA_SIGMA = 0.05
"""The moments leave out products of the TIA's noise with other noise: up to here, 0.25% of a variance."""

SUPPORT = Support(
    features={
        **TRIAL_FEATURES,
        **PLAN_FEATURES,
        **CELL_FEATURES,
        **any_value(
            "circuits.sac_weight_sigma",
            "circuits.tia.noise_bandwidth",
            "circuits.adc",
            "circuits.thermal_noise",
            "circuits.trim_bits",
        ),
        "noise.tia": lambda sigma: sigma <= _MOST_TIA_SIGMA,
        # The classes must match exactly, since a subclass may model something that this engine does not.
        "circuits.column": lambda model: type(model) is ColumnModel,
        "circuits.tia": lambda model: type(model) is AmplifierModel,
        "circuits.sacs": lambda models: {type(model) for model in models} <= {AmplifierModel, IdealAmplifier},
        # A reference column's noise is shared by its whole array, so no conversion could draw it alone.
        "circuits.calibration": lambda calibration: calibration == "trim",
    },
)
