"""Times column samples against a new PySpice circuit for each sample, on one core, and watches their memory.

Usage: python benchmarks/column_sampling.py [SAMPLES]
"""

import itertools
import logging
import os
import sys
import time

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from pyspice_flows.benches.column import ColumnPattern
from pyspice_flows.ngspice.library import find_library
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.column import ColumnJob
from xbarlab._hardware.sweep import expand

BASELINE_SAMPLES = 100
BASELINE_CELL_SIGMA = 0.05
USUAL_SAMPLES = 2000


def column_job(samples: int) -> ColumnJob:
    """Return the job that samples the default campaign's column."""
    (point,) = expand(read_campaign(None, {"model.samples": samples})).points
    return point.crossbar.blocks[0].column


def simulate_new_circuit(job: ColumnJob, pattern: ColumnPattern, rng: np.random.Generator) -> np.ndarray:
    """Build a column as a PySpice circuit, and return its current in amperes."""
    from PySpice.Spice.Netlist import Circuit

    column = job.bench.circuit
    resistances = column.values(job.bench.state(pattern))
    *_, inputs = pattern
    circuit = Circuit("column")
    for row, is_active in enumerate(inputs[0].tolist()):
        cell_resistance = resistances[f"r.xcell{row}.rcell"] / rng.normal(1, BASELINE_CELL_SIGMA)
        circuit.V(row, f"in{row}", 0, column.read_voltage if is_active else 0.0)
        circuit.R(f"s{row}", f"in{row}", f"word{row}", resistances[f"r.xword{row}.rseries"])
        circuit.R(f"p{row}", f"word{row}", 0, resistances[f"r.xword{row}.rshunt"])
        circuit.R(f"c{row}", f"word{row}", f"bit{row}", cell_resistance)
        circuit.R(f"b{row}", f"bit{row}", f"bit{row + 1}", column.bit_line_resistance)
    circuit.V("sense", f"bit{column.rows}", 0, 0)
    return np.asarray(circuit.simulator().operating_point().branches["vsense"])


def baseline_rate(job: ColumnJob) -> float:
    """Return the samples a second of plain PySpice, on the same circuit and patterns as the bench.

    It gives only the current, where the bench also gives the noise.
    """
    os.environ["NGSPICE_LIBRARY_PATH"] = find_library()
    logging.getLogger("PySpice").setLevel(logging.CRITICAL)
    # Both are imported before the clock starts, and after PySpice has been told where ngspice is.
    import PySpice.Spice.Netlist  # noqa: F401
    from PySpice.Spice.NgSpice.Shared import NgSpiceShared

    NgSpiceShared.new_instance().exec_command("set num_threads=1")
    rng = np.random.default_rng(1)
    patterns = list(itertools.islice(job.patterns(rng), BASELINE_SAMPLES))
    start = time.perf_counter()
    for pattern in patterns:
        simulate_new_circuit(job, pattern, rng)
    return BASELINE_SAMPLES / (time.perf_counter() - start)


def bench_rate(job: ColumnJob) -> tuple[float, list[float]]:
    """Return the bench's samples a second, and this process's resident megabytes after each chunk.

    The time includes starting ngspice for each chunk, making the patterns, and packing the table as a run
    stores it.
    """
    megabytes = []
    start = time.perf_counter()
    for chunk in job.chunks:
        table = job.simulate(chunk, timeout=60)
        assert (table["status"] == "ok").all()
        table.to_parquet()
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    return job.samples / (time.perf_counter() - start), megabytes


def main(samples: int) -> None:
    """Print the rates of the baseline, of a usual job, and of a job of this many samples."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # ngspice's processes inherit it.
    threadpool_limits(1)
    usual_job = column_job(USUAL_SAMPLES)
    usual_rate, _ = bench_rate(usual_job)
    long_rate, megabytes = bench_rate(column_job(samples))
    baseline = baseline_rate(usual_job)

    print(f"A new circuit per sample: {baseline:.0f} a second")
    for count, rate in ((USUAL_SAMPLES, usual_rate), (samples, long_rate)):
        print(f"The bench, {count:,} samples: {rate:.0f} a second, {rate / baseline:.0f} times that")
    early_megabytes = megabytes[len(megabytes) // 10]
    growth = megabytes[-1] / early_megabytes
    print(f"Memory after all of them: {growth:.2f} times the {early_megabytes:.0f} MB after a tenth")
    print("ngspice's own process is replaced after each chunk, so it cannot grow.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
