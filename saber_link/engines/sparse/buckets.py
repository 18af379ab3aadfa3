"""Sorts the reads of some inputs into buckets of like count and like fixed error."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from saber_link.mapping.plan import Bank

_BUCKETS = 128


class Wiring(NamedTuple):
    """A bank's plan as plain arrays."""

    reads: Ints
    """Rows of (block, group, cycle, plane, weight, route)."""
    adc: Ints
    outputs: Ints
    """Which outputs each lane adds to, shape (lanes, most), like ``factors``."""
    factors: Ints
    code_limits: tuple[int, int]
    depth: int
    """Reads that are sorted as one unit: adjacent ones of one lane."""
    ring: int


@lru_cache(maxsize=8)
def wiring_of(bank: Bank, with_errors: bool) -> Wiring:
    reads, plan, by_output_column = bank.reads, bank.conversions, bank.product.output_map.T.tolil()
    most = max(map(len, by_output_column.rows))
    outputs, factors = (
        np.array([[*row, *[0] * (most - len(row))] for row in part], np.int64)
        for part in (by_output_column.rows, by_output_column.data)
    )
    table = np.column_stack([reads.block, reads.group, reads.cycle, reads.bit_slice, plan.weight, plan.route])
    together = int(np.gcd.reduce(np.unique(table[:, :2], axis=0, return_counts=True)[1]))
    codes = (0, 2**plan.bits - 1) if plan.clips else (-(2**20), 2**20)
    return Wiring(
        table,
        plan.adc.astype(np.uint32),
        outputs,
        factors,
        codes,
        1 if with_errors else together,
        bank.product.ring,
    )


class Applied(NamedTuple):
    """Inputs on their chips."""

    chips: Ints
    inputs: Ints
    errors: Floats
    """Each read's sum of cell errors, shape (blocks, groups, inputs, cycles, planes, lanes), or empty."""
    counts: Ints
    """By site, which is ``read * lanes + lane``. Shape (inputs, sites)."""
    order: Ints
    """Each unit's first site, bucket by bucket, shape (inputs, units)."""
    starts: Ints
    worst: Floats
    """Each bucket's largest count, converter's reach and sum of errors, shape (inputs, buckets, 3)."""


@compiled(fastmath=True)
def _survey(wiring: Wiring, reach: Floats, applied: Applied, n: int, found: Floats) -> None:
    """The largest count, converter's reach and sum of errors of each unit of input n."""
    (reads, adcs), output_columns, sums, own = (
        wiring[:2],
        wiring.adc.shape[1],
        applied.errors,
        reach[applied.chips[n]],
    )
    counts, most = (
        applied.counts[n].reshape(-1, output_columns),
        np.zeros(output_columns, applied.counts.dtype),
    )
    by_route, seen = np.empty(adcs.shape, np.float32), np.full(len(adcs), -1)
    for route in range(len(adcs)):
        for output_column in range(output_columns):
            by_route[route, output_column] = own[adcs[route, output_column]]
    found[1:] = 0
    for read in range(len(reads)):
        block, group, cycle, bit_slice, route = (
            reads[read, 0],
            reads[read, 1],
            reads[read, 2],
            reads[read, 3],
            reads[read, 5],
        )
        segment = read // wiring.depth
        for output_column in range(output_columns):
            most[output_column] = max(most[output_column], counts[read, output_column])
        if seen[route] != segment:
            seen[route] = segment
            for output_column in range(output_columns):
                found[1, segment, output_column] = max(
                    found[1, segment, output_column], by_route[route, output_column]
                )
        if sums.size:
            for output_column in range(output_columns):
                error = abs(sums[block, group, n, cycle, bit_slice, output_column])
                found[2, segment, output_column] = max(found[2, segment, output_column], error)
        if (read + 1) % wiring.depth == 0:
            for output_column in range(output_columns):
                found[0, segment, output_column], most[output_column] = most[output_column], 0


@compiled(fastmath=True)
def _sort(wiring: Wiring, reach: Floats, applied: Applied) -> None:
    """Any sorting would be right, and a good one is fast."""
    units, output_columns = applied.order.shape[1], wiring.adc.shape[1]
    found = np.empty((3, units // output_columns, output_columns), np.float32)
    flat, keys = found.reshape(3, units), np.empty(units, np.uint8)
    levels = (4, 2, 16) if applied.errors.size else (32, 4, 1)
    for n in range(len(applied.chips)):
        _survey(wiring, reach, applied, n, found)
        keys[:] = 0
        for kind in range(3):
            values, top = flat[kind], np.int32(levels[kind] - 1)
            scale = np.float32(levels[kind] / (values[:512].max() + 1e-9))
            for unit in range(units):
                keys[unit] = keys[unit] * levels[kind] + min(np.int32(values[unit] * scale), top)
        starts, worst, order = applied.starts[n], applied.worst[n], applied.order[n]
        for unit in range(units):
            key = keys[unit]
            starts[key + 1] += 1
            for kind in range(3):
                if flat[kind, unit] > worst[key, kind]:
                    worst[key, kind] = flat[kind, unit]
        starts[:] = np.cumsum(starts)
        places = starts.astype(np.uint32)
        for segment in range(found.shape[1]):
            for output_column in range(output_columns):
                key = keys[np.uint64(segment * output_columns + output_column)]
                order[places[key]] = segment * wiring.depth * output_columns + output_column
                places[key] += 1


def sort_reads(
    wiring: Wiring, reach: Floats, chips: Ints, inputs: Ints, counts: Ints, errors: Floats
) -> Applied:
    order = np.empty((len(chips), len(wiring.reads) // wiring.depth * wiring.adc.shape[1]), np.uint32)
    starts, worst = (
        np.zeros((len(chips), _BUCKETS + 1), np.int64),
        np.zeros((len(chips), _BUCKETS, 3), np.float32),
    )
    applied = Applied(chips, inputs, errors, counts.reshape(len(chips), -1), order, starts, worst)
    _sort(wiring, reach, applied)
    return applied
