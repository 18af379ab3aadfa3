"""The export for NeuroSim: a table of the cells' states, and one of a whole read's noise."""

import math

import numpy as np
import pandas as pd

from error_models.exports._simulators import curve_at, largest_count, readout_limits
from error_models.exports._text import Files, statement
from error_models.exports.portable import Portable

_SUB_ARRAY_SIZE = 128
"""The README's flags ask for arrays with this many columns, and at least as many rows."""


def _memory_states(model: Portable) -> pd.DataFrame:
    """Return the mean and sigma of an OFF and of an ON cell's conductance, in siemens."""
    cells = [model.off, model.on]
    return pd.DataFrame(
        {
            "states": [0, 1],
            "mean": [cell.mean for cell in cells],
            "std": [math.hypot(cell.programming_sigma, cell.read_sigma) for cell in cells],
        }
    )


def _output_noise(model: Portable, rows: int) -> pd.DataFrame:
    """Return the mean and sigma of a whole read at each count up to ``rows``, in ON-cell currents."""
    read = model.stage("read")
    counts = np.arange(rows + 1.0)
    return pd.DataFrame(
        {
            "output": counts.astype(int),
            "mean": curve_at(read, "mean", counts),
            "std": np.hypot(curve_at(read, "fixed_sigma", counts), curve_at(read, "noise_sigma", counts)),
        }
    )


def _cell_limits(model: Portable, rows: int) -> list[str]:
    """Return how NeuroSim's use of mem_states.csv departs from the model, with that many rows read."""
    off = model.off
    on = model.on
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
    adc_bits = int(math.log2(largest_count(model)))
    rows = 2**adc_bits  # NeuroSim clips a sum above this, so no more rows may be read together.

    limits = [
        "Errors are normal in NeuroSim, whatever the cells' distribution, so rare misreads come out wrong.",
        *_cell_limits(model, rows),
        "output_noise.csv has the total error and replaces all device noise. It is redrawn on each read, so "
        "it cannot express errors that persist.",
        f"NeuroSim's ADC has a step of one cell and clips at {rows}, whatever the design's own does.",
        "NeuroSim makes signed weights and inputs positive, and subtracts the reads of a dummy column and a "
        "dummy row. These add their own errors to a layer's output.",
        *readout_limits(model),
    ]
    shared_flags = (
        f"--hardware 1 --bitcell 1 --dac_precision 1 --adc_precision {adc_bits} --parallel_read {rows} "
        f'--sub_array "[{max(rows, _SUB_ARRAY_SIZE)},{_SUB_ARRAY_SIZE}]"'
    )
    usage = [
        "",
        "Use one file or the other, with all of its flags. NeuroSim checks none of them against the file.",
        f"{shared_flags} --output_noise 0 --read_noise 0 --v 0 --mem_states_file mem_states.csv",
        f"{shared_flags} --output_noise -1 --output_noise_file output_noise.csv",
    ]
    readme = "\n".join([*statement(model, limits), *usage, ""])
    return {
        "mem_states.csv": _memory_states(model),
        "output_noise.csv": _output_noise(model, rows),
        "README.txt": readme,
    }
