"""What the exports share whose simulators have arrays of their own: CrossSim, AIHWKit and NeuroSim.

Those simulators convert each column, and know nothing of SACs.
"""

import math
import pprint

import numpy as np

from device_models.array_types import Floats
from error_models.exports.portable import Portable, Quantizer, Stage


def curve_at(stage: Stage, name: str, counts: Floats) -> Floats:
    """Return one of a stage's curves at these counts, in ON-cell currents."""
    return np.interp(counts, stage.inputs, getattr(stage, name))


def largest_count(model: Portable) -> float:
    """Return the most cells that can conduct in one read of the design."""
    return model.stage("column").inputs[-1]


def columns_only(model: Portable) -> Portable:
    """Return the model with an ideal ADC on each column, in place of any SACs and the ADC after them."""
    if not model.has_sacs:
        return model
    ends = [0.0, 2 * largest_count(model)]  # With headroom, so that noise on the largest count is not cut.
    adc = Stage(name="adc", meaning="", inputs=ends, mean=ends, fixed_sigma=[0, 0], noise_sigma=[0, 0])
    stages = [model.stage("column"), adc, model.stage("read")]
    quantizer = Quantizer(step=1.0, lowest=ends[0], highest=ends[1])
    return model.model_copy(update={"stages": stages, "quantizer": quantizer})


def readout_limits(model: Portable) -> list[str]:
    """Return what the user of a simulator that converts each column must know of the design's readout."""
    if model.has_sacs:
        return ["The SACs and the ADC after them are left out, and each column is rounded by an ideal ADC."]
    if model.quantizer.highest < largest_count(model):
        return [f"The design's own ADC clips at {model.quantizer.highest:g}, below its largest count."]
    return []


def array_limits(model: Portable, paired_in: str) -> list[str]:
    """Return how an array in CrossSim or AIHWKit departs from the design's."""
    off = model.off
    on = model.on
    off_variance = off.programming_sigma**2 + off.read_sigma**2
    on_variance = on.programming_sigma**2 + on.read_sigma**2
    # An ON and an OFF cell gain one OFF partner each.
    variance_added = 2 * off_variance / (on_variance + off_variance) if off_variance else 0.0
    widening = math.sqrt(1 + variance_added) - 1
    calibration_gain = on.target / (on.target - off.target)
    return [
        f"In {paired_in} a weight is a pair of cells. The second cancels the OFF level's drift and adds its "
        f"errors, which widens the cells' spread by {widening:.1%} when half of them are ON.",
        "The cells' errors are scaled as calibration scales them. Without calibration they come out "
        f"{calibration_gain - 1:.1%} too large.",
        "IR drop is that of the exported design's array, whatever the shape of the matrix.",
        *readout_limits(model),
    ]


def as_python(model: Portable) -> str:
    """Return the model's tables as a Python literal."""
    parts = model.model_dump(include={"normals", "levels", "quantizer"})
    stages = {stage.name: stage.model_dump(exclude={"name", "meaning"}) for stage in model.stages}
    return pprint.pformat(parts | {"stages": stages}, width=110, compact=True, sort_dicts=False)
