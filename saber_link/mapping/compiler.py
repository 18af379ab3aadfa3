"""Compiles a scheme's operands and a design into a read plan."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.adc_sizing import plan_conversions
from saber_link.mapping.design import READOUTS, Design, Operands
from saber_link.mapping.encodings import ENCODINGS
from saber_link.mapping.multipliers import MULTIPLIERS
from saber_link.mapping.plan import Bank, ImpossibleDesignError, Layout, Plan, Product, Reads, stages_of
from saber_link.mapping.sac_tree import analog_sums


def _layout(product: Product, design: Design, rows_per_read: int) -> Layout:
    if rows_per_read > design.rows:
        raise ImpossibleDesignError(f"an array of {design.rows} rows cannot read {rows_per_read} at once")
    if design.flip and rows_per_read == 1:
        raise ImpossibleDesignError(
            "with one row a read, flipping would move the whole key out of the array; set array.flip = false"
        )
    encoding, used = ENCODINGS[design.encoding](product.key_bound), len(product.placement)
    blocks, starts = math.ceil(used / design.rows), np.arange(0, design.rows, rows_per_read)
    ends = np.minimum(starts + rows_per_read, design.rows)
    left = used - design.rows * np.arange(blocks)[:, None]
    return Layout(
        rows=design.rows,
        columns=design.columns,
        blocks=blocks,
        arrays=math.ceil(product.output_columns * len(encoding.weights) / design.columns),
        groups=tuple(map(slice, starts.tolist(), ends.tolist())),
        heights=np.maximum(np.minimum(ends, left) - starts, 0),
        encoding=encoding,
        flip=design.flip,
    )


def _slots(block: Ints, turn: Ints, group: Ints, layout: Layout, staggers: bool) -> Ints:
    """If staggered, each block starts at another of the turns and wraps around."""
    turn, turns = turn - turn.min(), int(np.ptp(turn)) + 1
    return (turn + staggers * block * turns // layout.blocks) % turns * len(layout.groups) + group


def _reads(product: Product, layout: Layout, design: Design, wanted: Bools) -> Reads:
    """``wanted`` has shape (cycles, planes)."""
    made = (layout.heights > 0)[:, :, None, None] & wanted
    (block, group, cycle, bit_slice), readout = np.nonzero(made), READOUTS[design.readout]
    at_once = min(readout.cycles_at_once, product.cycles)
    staggers = design.pools_adcs and at_once == 1 and not readout.buffers  # Blocks in one sum keep in step.
    slot, weight = (
        _slots(block, cycle // at_once, group, layout, staggers),
        layout.encoding.weights[bit_slice] << cycle,
    )
    return Reads(block, group, cycle, bit_slice, weight, slot, np.arange(product.cycles) % at_once)


def _bank(product: Product, layout: Layout, design: Design, wanted: Bools, slack: float) -> Bank:
    reads = _reads(product, layout, design, wanted)
    nodes, rounds = analog_sums(reads, layout, READOUTS[design.readout])
    is_heavy = 1 * (product.effects(reads.weight) >= design.heavy_weight)
    heavy = abs(stages_of(reads, rounds)[-1]) @ is_heavy > 0
    conversions = plan_conversions(nodes, heavy, bool(rounds), product, layout, design, slack)
    return Bank(product, layout, reads, rounds, conversions)


def _banks(product: Product, design: Design, slack: float) -> Iterator[Bank]:
    layout = _layout(product, design, design.rows_per_read)
    weights = layout.encoding.weights << np.arange(product.cycles)[:, None]
    wanted = (weights % product.modulus != 0) | (not design.skip_dead_reads)
    if design.heavy_rows_per_read and (heavy := product.effects(weights) >= design.heavy_weight).any():
        if design.heavy_rows_per_read > design.rows_per_read:
            raise ImpossibleDesignError(
                f"heavy reads would take {design.heavy_rows_per_read} rows, "
                f"more than the {design.rows_per_read} of the others"
            )
        yield _bank(product, _layout(product, design, design.heavy_rows_per_read), design, heavy, slack)
        # The offset is taken off once, above.
        layout, wanted = replace(layout, encoding=replace(layout.encoding, offset=0)), wanted & ~heavy
    if wanted.any():
        yield _bank(product, layout, design, wanted, slack)


@functools.lru_cache(maxsize=256)
def compile_plan(operands: Operands, design: Design) -> Plan:
    """Raises ImpossibleDesignError, with the reason, for hardware that cannot exist."""
    products = MULTIPLIERS[design.multiplier](operands)
    slack = operands.slack / math.sqrt(len(products))
    return Plan(tuple(bank for own in products for bank in _banks(own, design, slack)), operands.modulus)
