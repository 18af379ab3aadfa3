"""Measure a crossbar's errors in ngspice, and use them in CrossSim.

    PYTHONPATH=<a checkout of sandialabs/cross-sim> python examples/in_crosssim.py

Both simulators multiply the same bits, and should misread about as many of the sums.
"""

import runpy
import tempfile

import numpy as np
from simulator import AnalogCore, CrossSimParameters

import xbarlab

ROWS = 32
cell = xbarlab.RramCell(r_on="500k", read_sigma="8%")
design = xbarlab.CrossbarDesign(
    cell, array={"rows": ROWS, "columns": 32, "flip": False}, model={"samples": 400}
)

# The export simulates and fits each block. Its file needs numpy and CrossSim, but not xbarlab.
with tempfile.TemporaryDirectory() as folder:
    (file,) = design.export("crosssim", folder)
    configure = runpy.run_path(str(file))["configure"]

rng = np.random.default_rng(0)
weights = rng.integers(2, size=(ROWS, 200))
inputs = rng.integers(2, size=(100, ROWS))

core = AnalogCore(weights.astype(float), configure(CrossSimParameters()))
crosssim_errors = np.rint(inputs.astype(float) @ core) - inputs @ weights
_, xbarlab_errors = design.matmul(inputs, weights)

print(f"CrossSim misreads {np.mean(crosssim_errors != 0):.1%} of the sums.")
print(f"xbarlab misreads {np.mean(xbarlab_errors != 0):.1%} of the sums.")
