"""Exports to the simulators that have arrays of their own: CrossSim, AIHWKit and NeuroSim."""

import math
import pprint

import numpy as np
import pandas as pd

from error_models._export_text import CURVES, Files, fill_template, header, statement
from error_models._portable import Portable, Stage

_PAIRED = "A weight is a pair of cells, so it has one more OFF cell's error than a bit has in xbarlab."
_NO_SACS = "The SACs and the ADC after them are left out, and each column is rounded by an ideal ADC."


def _as_python(model: Portable) -> str:
    parts = model.model_dump(include={"normals", "levels", "quantizer"})
    stages = {stage.name: stage.model_dump(exclude={"name", "meaning"}) for stage in model.stages}
    return pprint.pformat(parts | {"stages": stages}, width=110, compact=True, sort_dicts=False)


def crosssim_files(model: Portable) -> Files:
    cannot = [
        _PAIRED,
        "CrossSim cuts conductances at 0. Its own wire model must stay off, since wires are in the column.",
    ]
    head = header("#", model, *cannot, *[_NO_SACS] * model.has_sacs)
    return {
        "xbarlab_crosssim.py": fill_template(
            "crosssim.txt", head=head, id=model.id, model=_as_python(_columns_only(model))
        )
    }


def aihwkit_files(model: Portable) -> Files:
    cannot = [
        _PAIRED,
        "AIHWKit has one output noise. The circuits' errors enter it as their rms at half of the "
        "range, redrawn "
        "on each read, without their bias. Cell read noise enters it too, as a normal.",
        "Cells have the exported age, whatever t_inference is.",
    ]
    head = header("#", model, *cannot, *[_NO_SACS] * model.has_sacs)
    return {
        "xbarlab_aihwkit.py": fill_template("aihwkit.txt", head=head, model=_as_python(_columns_only(model)))
    }


def _columns_only(model: Portable) -> Portable:
    """For targets that convert each column."""
    if not model.has_sacs:
        return model
    column = model.stage("column")
    ends = [column.inputs[0], column.inputs[-1]]
    adc = Stage(name="adc", meaning="", inputs=ends, mean=ends, fixed_sigma=[0, 0], noise_sigma=[0, 0])
    quantizer = model.quantizer.model_copy(update={"step": 1.0, "lowest": ends[0], "highest": ends[1]})
    return model.model_copy(update={"stages": [column, adc, model.stage("read")], "quantizer": quantizer})


def neurosim_files(model: Portable) -> Files:
    read, levels = model.stage("read"), (model.levels[0], model.levels[-1])
    bits = int(math.log2(read.inputs[-1]))
    counts = np.arange(2**bits + 1)
    mean, fixed, noise = (np.interp(counts, read.inputs, getattr(read, name)) for name in CURVES)
    sigmas = [math.hypot(own.programming_sigma, own.read_sigma) for own in levels]
    cannot = [
        "Errors are normal in NeuroSim, whatever the cells' law, so rare misreads come out wrong.",
        "Use one file or the other. mem_states.csv has only the cells, whose read noise then stays fixed.",
        "output_noise.csv has the total error and replaces all device noise. It is redrawn on each "
        "read, so it "
        "cannot express errors that persist. Its step is always 1.",
        *[_NO_SACS] * model.has_sacs,
    ]
    usage = [
        "",
        "--bitcell 1 --mem_states_file mem_states.csv",
        f"--bitcell 1 --adc_precision {bits} --parallel_read {2**bits} --output_noise -1 "
        "--output_noise_file output_noise.csv",
    ]
    return {
        "mem_states.csv": pd.DataFrame(
            {"states": [0, 1], "mean": [own.mean for own in levels], "std": sigmas}
        ),
        "output_noise.csv": pd.DataFrame({"output": counts, "mean": mean, "std": np.hypot(fixed, noise)}),
        "README.txt": "\n".join([*statement(model, cannot), *usage, ""]),
    }
