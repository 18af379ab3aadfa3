"""Column samples per second against a new PySpice circuit per sample, on one core, and their memory.

Usage: python benchmarks/column_sampling.py [SAMPLES]
"""

import itertools
import logging
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from pyspice_flows.ngspice.library import find_library
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import ColumnJob
from xbarlab._hardware.sweep import expand

BASELINE_SAMPLES = 100


def column_job(samples: int) -> ColumnJob:
    return expand(read_campaign(None, {"model.samples": samples})).points[0].crossbar.blocks[0].column


def baseline_rate(job: ColumnJob) -> float:
    """The same circuit and patterns. It gives only the current, where the bench also gives the noise."""
    os.environ["NGSPICE_LIBRARY_PATH"] = find_library()
    logging.getLogger("PySpice").setLevel(logging.CRITICAL)
    from PySpice.Spice.Netlist import Circuit
    from PySpice.Spice.NgSpice.Shared import NgSpiceShared

    NgSpiceShared.new_instance().exec_command("set num_threads=1")
    column, rng = job.bench.circuit, np.random.default_rng(1)
    patterns = list(itertools.islice(job.patterns(rng), BASELINE_SAMPLES))
    start = time.perf_counter()
    for pattern in patterns:
        values, circuit = column.values(job.bench.state(pattern)), Circuit("column")
        for row, active in enumerate(pattern[3][0].tolist()):
            circuit.V(row, f"in{row}", 0, active * column.read_voltage)
            circuit.R(f"s{row}", f"in{row}", f"word{row}", values[f"r.xword{row}.rseries"])
            circuit.R(f"p{row}", f"word{row}", 0, values[f"r.xword{row}.rshunt"])
            circuit.R(
                f"c{row}", f"word{row}", f"bit{row}", values[f"r.xcell{row}.rcell"] / rng.normal(1, 0.05)
            )
            circuit.R(f"b{row}", f"bit{row}", f"bit{row + 1}", column.bit_line_resistance)
        circuit.V("sense", f"bit{column.rows}", 0, 0)
        np.asarray(circuit.simulator().operating_point().branches["vsense"])
    return BASELINE_SAMPLES / (time.perf_counter() - start)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def bench_rate(job: ColumnJob) -> tuple[float, list[float]]:
    """With starting ngspice for each chunk, making the patterns, and packing the table as a run stores it."""
    start, memory = time.perf_counter(), []
    for chunk in job.chunks:
        table = job.simulate(chunk, timeout=60)
        assert (table["status"] == "ok").all()
        table.to_parquet()
        memory.append(resident_megabytes())
    return job.samples / (time.perf_counter() - start), memory


def main(samples: int) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # ngspice's processes inherit it.
    threadpool_limits(1)
    default = column_job(2000)
    (usual, _), (long, memory) = bench_rate(default), bench_rate(column_job(samples))
    baseline = baseline_rate(default)
    print(f"A new circuit per sample: {baseline:.0f} a second")
    print(f"The bench, 2,000 samples: {usual:.0f} a second, {usual / baseline:.0f} times that")
    print(f"The bench, {samples:,} samples: {long:.0f} a second, {long / baseline:.0f} times that")
    early = memory[len(memory) // 10]
    print(f"Memory after all of them: {memory[-1] / early:.2f} times the {early:.0f} MB after a tenth")
    print("ngspice's own process is replaced after each chunk, so it cannot grow.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
