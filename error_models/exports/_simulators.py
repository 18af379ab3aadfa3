"""Exports to the simulators that have arrays of their own: CrossSim, AIHWKit and NeuroSim."""

import math
import pprint

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from error_models.exports._text import Files, fill_template, header, statement
from error_models.exports.portable import Portable, Quantizer, Stage


def _curve(stage: Stage, name: str, counts: Floats) -> Floats:
    """Return one of a stage's curves at these counts, in ON-cell currents."""
    return np.interp(counts, stage.inputs, getattr(stage, name))


def _largest_count(model: Portable) -> float:
    """Return the most cells that can conduct in one read of the design."""
    return model.stage("column").inputs[-1]


def _columns_only(model: Portable) -> Portable:
    """Return the model with an ideal ADC on each column, in place of any SACs and the ADC after them."""
    if not model.has_sacs:
        return model
    ends = [0.0, 2 * _largest_count(model)]  # With headroom, so that noise on the largest count is not cut.
    adc = Stage(name="adc", meaning="", inputs=ends, mean=ends, fixed_sigma=[0, 0], noise_sigma=[0, 0])
    stages = [model.stage("column"), adc, model.stage("read")]
    quantizer = Quantizer(step=1.0, lowest=ends[0], highest=ends[1])
    return model.model_copy(update={"stages": stages, "quantizer": quantizer})


def _readout_limits(model: Portable) -> list[str]:
    """Return what the user of a simulator that converts each column must know of the design's readout."""
    if model.has_sacs:
        return ["The SACs and the ADC after them are left out, and each column is rounded by an ideal ADC."]
    if model.quantizer.highest < _largest_count(model):
        return [f"The design's own ADC clips at {model.quantizer.highest:g}, below its largest count."]
    return []


def _array_limits(model: Portable, paired_in: str) -> list[str]:
    """Return how an array in CrossSim or AIHWKit departs from the design's."""
    off = model.levels[0]
    on = model.levels[-1]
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
        *_readout_limits(model),
    ]


def _as_python(model: Portable) -> str:
    """Return the model's tables as a Python literal."""
    parts = model.model_dump(include={"normals", "levels", "quantizer"})
    stages = {stage.name: stage.model_dump(exclude={"name", "meaning"}) for stage in model.stages}
    return pprint.pformat(parts | {"stages": stages}, width=110, compact=True, sort_dicts=False)


def crosssim_files(model: Portable) -> Files:
    """Return a module that adds the model to CrossSim as a device and an ADC."""
    head = header(
        "#",
        model,
        "CrossSim cuts conductances at 0. Its own wire model is refused, since wires are in the column.",
        *_array_limits(model, paired_in="a balanced core"),
    )
    tables = _as_python(_columns_only(model))
    return {"xbarlab_crosssim.py": fill_template("crosssim.txt", head=head, id=model.id, model=tables)}


def _output_noise(model: Portable, counts: Floats) -> Floats:
    """Return the sigma of all of a read's errors but the cells' programming, in ON-cell currents."""
    fresh = _curve(model.stage("read"), "noise_sigma", counts)
    column_mismatch = _curve(model.stage("column"), "fixed_sigma", counts)
    adc_mismatch = _curve(model.stage("adc"), "fixed_sigma", counts)
    return np.sqrt(fresh**2 + column_mismatch**2 + adc_mismatch**2)


def aihwkit_files(model: Portable) -> Files:
    """Return a module that adds the model to AIHWKit as a noise model and a tile."""
    columns = _columns_only(model)
    column = columns.stage("column")
    largest = _largest_count(model)
    at_zero, at_half, at_largest = _output_noise(columns, np.array([0, largest / 2, largest])).tolist()
    largest_bias = np.abs(np.subtract(column.mean, column.inputs)).max()
    head = header(
        "#",
        model,
        "AIHWKit has one normal output noise, redrawn on each read, which holds the cells' read noise and "
        f"the circuits' errors. Its sigma of {at_half:.3g} is right at a count of {largest / 2:g}. The "
        f"design has {at_zero:.3g} at 0 and {at_largest:.3g} at {largest:g}.",
        f"The circuits' bias, which reaches {largest_bias:.3g} ON-cell currents, is left out.",
        *_array_limits(model, paired_in="AIHWKit"),
    )
    module = fill_template("aihwkit.txt", head=head, model=_as_python(columns), output_noise=at_half)
    return {"xbarlab_aihwkit.py": module}


def _neurosim_cell_limits(model: Portable, rows: int) -> list[str]:
    """Return how NeuroSim's use of mem_states.csv departs from the model, with that many rows read."""
    off = model.levels[0]
    on = model.levels[-1]
    aged_step = on.mean - off.mean
    drift = aged_step / (on.target - off.target) - 1
    reference_sigma = math.sqrt(rows) * math.hypot(off.programming_sigma, off.read_sigma) / aged_step
    return [
        "mem_states.csv has only the cells, whose read noise then stays fixed.",
        "With mem_states.csv, NeuroSim subtracts a reference column of OFF cells, drawn once, from every "
        f"column. With {rows} rows active it adds an error with a sigma of {reference_sigma:.3g} LSB, which "
        "all columns share and these cells alone do not have.",
        "With mem_states.csv, NeuroSim's ADC step is the ON mean less the OFF mean, as if it were "
        f"calibrated again at the cells' age. That erases their drift, here {drift:+.2%} of every sum. "
        "output_noise.csv keeps the drift.",
    ]


def neurosim_files(model: Portable) -> Files:
    """Return NeuroSim's two kinds of noise table, and a README with the flags for each."""
    adc_bits = int(math.log2(_largest_count(model)))
    rows = 2**adc_bits  # NeuroSim clips a sum above this, so no more rows may be read together.

    cells = [model.levels[0], model.levels[-1]]
    mem_states = pd.DataFrame(
        {
            "states": [0, 1],
            "mean": [cell.mean for cell in cells],
            "std": [math.hypot(cell.programming_sigma, cell.read_sigma) for cell in cells],
        }
    )
    read = model.stage("read")
    counts = np.arange(rows + 1.0)
    output_noise = pd.DataFrame(
        {
            "output": counts.astype(int),
            "mean": _curve(read, "mean", counts),
            "std": np.hypot(_curve(read, "fixed_sigma", counts), _curve(read, "noise_sigma", counts)),
        }
    )

    limits = [
        "Errors are normal in NeuroSim, whatever the cells' distribution, so rare misreads come out wrong.",
        *_neurosim_cell_limits(model, rows),
        "output_noise.csv has the total error and replaces all device noise. It is redrawn on each read, so "
        "it cannot express errors that persist.",
        f"NeuroSim's ADC has a step of one cell and clips at {rows}, whatever the design's own does.",
        "NeuroSim makes signed weights and inputs positive, and subtracts the reads of a dummy column and a "
        "dummy row. These add their own errors to a layer's output.",
        *_readout_limits(model),
    ]
    shared_flags = (
        f"--hardware 1 --bitcell 1 --dac_precision 1 --adc_precision {adc_bits} --parallel_read {rows} "
        f'--sub_array "[{max(rows, 128)},128]"'
    )
    usage = [
        "",
        "Use one file or the other, with all of its flags. NeuroSim checks none of them against the file.",
        f"{shared_flags} --output_noise 0 --read_noise 0 --v 0 --mem_states_file mem_states.csv",
        f"{shared_flags} --output_noise -1 --output_noise_file output_noise.csv",
    ]
    readme = "\n".join([*statement(model, limits), *usage, ""])
    return {"mem_states.csv": mem_states, "output_noise.csv": output_noise, "README.txt": readme}
