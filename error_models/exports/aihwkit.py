"""The export for AIHWKit: a Python module, whose code is in ``templates/aihwkit.txt``."""

import numpy as np

from device_models.array_types import Floats
from error_models.exports._simulators import array_limits, as_python, columns_only, curve_at, largest_count
from error_models.exports._text import Files, fill_template, header
from error_models.exports.portable import Portable


def _output_noise(model: Portable, counts: Floats) -> Floats:
    """Return the sigma of all of a read's errors but the cells' programming, in ON-cell currents."""
    read_noise = curve_at(model.stage("read"), "noise_sigma", counts)
    column_mismatch = curve_at(model.stage("column"), "fixed_sigma", counts)
    adc_mismatch = curve_at(model.stage("adc"), "fixed_sigma", counts)
    return np.sqrt(read_noise**2 + column_mismatch**2 + adc_mismatch**2)


def aihwkit_files(model: Portable) -> Files:
    """Return a module that adds the model to AIHWKit as a noise model and a tile."""
    columns = columns_only(model)
    column = columns.stage("column")
    largest = largest_count(model)
    at_zero, at_half, at_largest = _output_noise(columns, np.array([0, largest / 2, largest])).tolist()
    largest_bias = np.abs(np.subtract(column.mean, column.inputs)).max()
    head = header(
        "#",
        model,
        "AIHWKit has one normal output noise, redrawn on each read, which holds the cells' read noise and "
        f"the circuits' errors. Its sigma of {at_half:.3g} is right at a count of {largest / 2:g}. The "
        f"design has {at_zero:.3g} at 0 and {at_largest:.3g} at {largest:g}.",
        f"The circuits' bias, which reaches {largest_bias:.3g} ON-cell currents, is left out.",
        *array_limits(model, paired_in="AIHWKit"),
    )
    module = fill_template("aihwkit.txt", head=head, model=as_python(columns), output_noise=at_half)
    return {"xbarlab_aihwkit.py": module}
