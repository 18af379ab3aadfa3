"""Says which points importance sampling covers. Any other is refused, and the reason is named.

The local model must know every source of error, or it could not steer towards that source's failures. So, as
for a fast engine, a new field of the circuits is refused until it is listed here.
"""

from saber_link.chip.experiment import TrialPoint
from saber_link.engines.support import PLAN_FEATURES, TRIAL_FEATURES, Accepts, any_value, features_of
from saber_link.importance.local.hardware import CoveredConverter

_FEATURES: dict[str, Accepts] = {
    **TRIAL_FEATURES,
    **PLAN_FEATURES,
    **any_value(
        *(f"circuits.cell.{name}" for name in ("r_on", "r_off", "shapes", "devices", "tolerance")),
        *(
            f"circuits.faults.{name}"
            for name in ("stuck_on", "stuck_off", "drift_exponent", "drift_sigma", "age", "gains")
        ),
        *(f"circuits.{name}" for name in ("sac_weight_sigma", "column", "tia", "sacs", "thermal_noise")),
        "circuits.programming.on",
        "circuits.programming.off",
        "circuits.tia.noise_bandwidth",
        "circuits.calibration",
        "circuits.trim_bits",
        "noise.cells.on",
        "noise.cells.off",
        "noise.tia",
    ),
    "circuits.adc": lambda adc: isinstance(adc, CoveredConverter),
}


def uncovered(point: TrialPoint) -> str:
    """Return, in words, what importance sampling does not cover in a point, or nothing if it covers all."""
    operation = point.experiment.operation
    if operation != "decrypt":
        return f'operation = "{operation}"'
    for name, value in features_of(point):
        if name not in _FEATURES or not _FEATURES[name](value):
            return f"its {name}"
    return ""
