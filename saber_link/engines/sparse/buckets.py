"""Sorts the reads of some inputs into buckets of like count and like fixed error.

Thinning treats every read of a bucket as if it were the bucket's worst. So any sorting would be right, and a
good one is fast.

A site is one read of one output column, numbered ``read * output columns + output column``. A unit is what is
sorted as a whole: one output column of a segment, which is a run of adjacent reads. In the kernels, a column
is an output column.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from saber_link.mapping.plan import Bank

# These indices are compiled into the kernels of thinning.py too, and numba renews those only when that file
# changes. So after changing an index, touch that file.

# These are the columns of PlanTables.reads.
BLOCK, GROUP, CYCLE, BIT_SLICE, WEIGHT, ROUTE = range(6)

# Three things take a read toward a threshold: its count, which sets its noise; the error of its converter's
# thresholds; and the size of the sum of its cells' fixed errors.
_RISKS = 3
COUNT, THRESHOLD_ERROR, CELL_ERROR = range(_RISKS)

_BUCKETS = 128
# Each risk is cut into this many bins. A bucket is one bin of each, so their product is _BUCKETS.
_BINS_WITH_CELL_ERRORS = (4, 2, 16)
_BINS_WITHOUT_CELL_ERRORS = (32, 4, 1)
_UNITS_TO_SCALE_BINS = 512
"""The largest risk among this many units sets the width of the bins. Any larger one joins the top bin."""
_UNCLIPPED_CODES = (-(2**20), 2**20)
"""No read reaches these codes, which stand for the range of a converter that never clips."""


class PlanTables(NamedTuple):
    """A bank's plan as plain arrays, which a kernel can take."""

    reads: Ints
    """There is a row for each read, with its block, group, cycle, bit slice, weight and route."""
    adc: Ints
    """This is the physical converter, shape (routes, output columns)."""
    outputs: Ints
    """These are the coefficients that each output column adds to, shape (output columns, terms)."""
    factors: Ints
    """These are the factors with which it adds to them, in the same shape. Spare entries are 0."""
    code_range: tuple[int, int]
    """These are the converters' lowest and highest code."""
    segment_reads: int
    """This is the number of adjacent reads that are sorted as one unit."""
    ring: int
    """This is the modulus of the output map."""


def _padded(rows: Sequence[list[int]]) -> Ints:
    """Return rows of unequal length as an array, filled up with zeros."""
    table = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


@lru_cache(maxsize=8)
def plan_tables(bank: Bank, has_cell_errors: bool) -> PlanTables:
    """Return the tables of a bank that converts each read."""
    reads = bank.reads
    plan = bank.conversions
    table = np.column_stack([reads.block, reads.group, reads.cycle, reads.bit_slice, plan.weight, plan.route])
    if has_cell_errors:
        # The sum of cell errors differs from each read to the next, so each is sorted on its own.
        segment_reads = 1
    else:
        _, reads_per_group = np.unique(table[:, [BLOCK, GROUP]], axis=0, return_counts=True)
        segment_reads = int(np.gcd.reduce(reads_per_group))
    output_map = bank.product.output_map.T.tolil()
    return PlanTables(
        reads=table,
        adc=plan.adc.astype(np.uint32),
        outputs=_padded(list(output_map.rows)),
        factors=_padded(list(output_map.data)),
        code_range=(0, plan.top_code) if plan.clips else _UNCLIPPED_CODES,
        segment_reads=segment_reads,
        ring=bank.product.ring,
    )


class SortedReads(NamedTuple):
    """The reads of some inputs on their chips, sorted into buckets."""

    owners: Ints
    """This is the index of each input's chip."""
    inputs: Ints
    """These are the driven rows, packed, shape (inputs, blocks, cycles, words)."""
    cell_errors: Floats
    """This is each read's sum of fixed cell errors, shape (inputs, sites), or else it is empty."""
    counts: Ints
    """This is the number of conducting cells, shape (inputs, sites)."""
    order: Ints
    """This is each unit's first site, bucket by bucket, shape (inputs, units)."""
    starts: Ints
    """This is where each bucket starts in ``order``, and last its length, shape (inputs, buckets + 1)."""
    worst: Floats
    """This is the largest of each risk in each bucket, shape (inputs, buckets, 3)."""


@compiled(fastmath=True)
def _find_risks(
    tables: PlanTables, threshold_errors: Floats, sorted_reads: SortedReads, input_index: int, risks: Floats
) -> None:
    """Fill ``risks``, shape (3, segments, output columns), with the largest of each in one input's units."""
    reads = tables.reads
    adcs = tables.adc
    routes, columns = adcs.shape
    cell_errors = sorted_reads.cell_errors[input_index].reshape(-1, columns)
    counts = sorted_reads.counts[input_index].reshape(-1, columns)

    errors_by_converter = threshold_errors[sorted_reads.owners[input_index]]
    errors_by_route = np.empty(adcs.shape, np.float32)
    for route in range(routes):
        for column in range(columns):
            errors_by_route[route, column] = errors_by_converter[adcs[route, column]]

    # Counts are compared in their own narrow type, which is faster, and copied when a segment ends.
    largest_counts = np.zeros(columns, sorted_reads.counts.dtype)
    last_segment_of_route = np.full(routes, -1)
    risks[THRESHOLD_ERROR] = 0
    risks[CELL_ERROR] = 0
    for read in range(len(reads)):
        route = reads[read, ROUTE]
        segment = read // tables.segment_reads
        for column in range(columns):
            largest_counts[column] = max(largest_counts[column], counts[read, column])
        if last_segment_of_route[route] != segment:
            last_segment_of_route[route] = segment
            for column in range(columns):
                error = errors_by_route[route, column]
                risks[THRESHOLD_ERROR, segment, column] = max(risks[THRESHOLD_ERROR, segment, column], error)
        if cell_errors.size:
            for column in range(columns):
                size = abs(cell_errors[read, column])
                risks[CELL_ERROR, segment, column] = max(risks[CELL_ERROR, segment, column], size)
        if (read + 1) % tables.segment_reads == 0:
            for column in range(columns):
                risks[COUNT, segment, column] = largest_counts[column]
                largest_counts[column] = 0


@compiled(fastmath=True)
def _assign_buckets(risks: Floats, bins: tuple[int, int, int], buckets: Ints) -> None:
    """Fill ``buckets`` from risks of shape (3, units). A bucket's number has a digit for each risk's bin."""
    buckets[:] = 0
    for risk in range(_RISKS):
        values = risks[risk]
        top_bin = np.int32(bins[risk] - 1)
        largest = values[:_UNITS_TO_SCALE_BINS].max() + 1e-9  # It may be zero, and is a divisor.
        scale = np.float32(bins[risk] / largest)
        for unit in range(len(buckets)):
            buckets[unit] = buckets[unit] * bins[risk] + min(np.int32(values[unit] * scale), top_bin)


@compiled(fastmath=True)
def _measure_buckets(risks: Floats, buckets: Ints, starts: Ints, worst: Floats) -> None:
    """Fill one input's ``starts`` and ``worst``, which are zero, from each unit's risks and bucket."""
    for unit in range(len(buckets)):
        bucket = buckets[unit]
        starts[bucket + 1] += 1
        for risk in range(_RISKS):
            if risks[risk, unit] > worst[bucket, risk]:
                worst[bucket, risk] = risks[risk, unit]
    starts[:] = np.cumsum(starts)


@compiled(fastmath=True)
def _sort_inputs(tables: PlanTables, threshold_errors: Floats, sorted_reads: SortedReads) -> None:
    """Fill ``order``, ``starts`` and ``worst`` of every input, by a counting sort."""
    units = sorted_reads.order.shape[1]
    columns = tables.adc.shape[1]
    segments = units // columns
    risks = np.empty((_RISKS, segments, columns), np.float32)
    risks_by_unit = risks.reshape(_RISKS, units)
    buckets = np.empty(units, np.uint8)
    bins = _BINS_WITH_CELL_ERRORS if sorted_reads.cell_errors.size else _BINS_WITHOUT_CELL_ERRORS
    for input_index in range(len(sorted_reads.owners)):
        starts = sorted_reads.starts[input_index]
        order = sorted_reads.order[input_index]
        _find_risks(tables, threshold_errors, sorted_reads, input_index, risks)
        _assign_buckets(risks_by_unit, bins, buckets)
        _measure_buckets(risks_by_unit, buckets, starts, sorted_reads.worst[input_index])

        # Unsigned indices spare a check for negative ones.
        next_places = starts.astype(np.uint32)
        for segment in range(segments):
            for column in range(columns):
                bucket = buckets[np.uint64(segment * columns + column)]
                order[next_places[bucket]] = segment * tables.segment_reads * columns + column
                next_places[bucket] += 1


def sort_reads(
    tables: PlanTables,
    threshold_errors: Floats,
    owners: Ints,
    inputs: Ints,
    counts: Ints,
    cell_errors: Floats,
) -> SortedReads:
    """Return the reads of some inputs, sorted into buckets.

    Args:
        tables: The bank's plan.
        threshold_errors: Those of each converter, shape (chips, converters).
        owners: As in ``SortedReads``, like ``inputs`` and ``cell_errors``.
        counts: The conducting cells of each read, shape (inputs, reads, output columns).
    """
    input_count = len(owners)
    segments = len(tables.reads) // tables.segment_reads
    sorted_reads = SortedReads(
        owners=owners,
        inputs=inputs,
        cell_errors=cell_errors,
        counts=counts.reshape(input_count, -1),
        order=np.empty((input_count, segments * tables.adc.shape[1]), np.uint32),
        starts=np.zeros((input_count, _BUCKETS + 1), np.int64),
        worst=np.zeros((input_count, _BUCKETS, _RISKS), np.float32),
    )
    _sort_inputs(tables, threshold_errors, sorted_reads)
    return sorted_reads
