"""Compiles a workload's operands and a design into a read plan. The terms are defined in ``plan``."""

import functools
import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array

from device_models.array_types import Bools, Ints
from saber_link.mapping.adc_sizing import plan_conversions
from saber_link.mapping.design import READOUTS, Design, MatrixSizes, Operands
from saber_link.mapping.encodings import ENCODINGS
from saber_link.mapping.multipliers import MULTIPLIERS
from saber_link.mapping.plan import (
    Bank,
    ImpossibleDesignError,
    Layout,
    LinearMap,
    Plan,
    Product,
    Reads,
    stage_maps,
)
from saber_link.mapping.sac_tree import analog_sums

_BEYOND_ANY_SUM = 2**60
"""This stands for no modulus. A product of 16-bit numbers over a million rows is still far below it."""


@functools.lru_cache(maxsize=256)
def compile_plan(operands: Operands, design: Design) -> Plan:
    """Return the plan by which this design multiplies these operands.

    Raises:
        ImpossibleDesignError: The hardware cannot exist. The message gives the reason.
    """
    products = MULTIPLIERS[design.multiplier](operands)
    # The products' rounding errors are independent, so they add in quadrature.
    slack_per_product = operands.slack / math.sqrt(len(products))
    banks = []
    for product in products:
        banks += _plan_banks(product, design, slack_per_product)
    return Plan(tuple(banks), operands.modulus)


def compile_matrix_plan(sizes: MatrixSizes, design: Design) -> Plan:
    """Return the plan by which this design multiplies inputs by any matrix of these sizes.

    Its key is the matrix, and no modulus hides a read.
    """
    entries = sizes.rows * sizes.columns
    product = Product(
        input_modulus=_BEYOND_ANY_SUM,
        input_map=_identity(sizes.rows),
        cycles=sizes.input_bits,
        key_map=_identity(entries),
        placement=np.arange(entries).reshape(sizes.rows, sizes.columns),
        key_bound=sizes.largest_entry,
        modulus=_BEYOND_ANY_SUM,
        output_map=_identity(sizes.columns),
        divisor=1,
    )
    return Plan(tuple(_plan_banks(product, design, slack=0)), _BEYOND_ANY_SUM)


def _identity(size: int) -> LinearMap:
    return csr_array(eye_array(size, dtype=np.int64))


def _plan_banks(product: Product, design: Design, slack: float) -> list[Bank]:
    """Return a product's bank, after one for its high-significance reads if the design sets those apart."""
    layout = _lay_out(product, design, design.rows_per_read)
    # These have shape (cycles, bit slices).
    weights = layout.encoding.weights << np.arange(product.cycles)[:, None]
    is_significant = product.significance(weights) >= design.heavy_weight
    is_read = np.ones(weights.shape, bool)
    if design.skip_dead_reads:
        is_read = weights % product.modulus != 0

    banks = []
    if design.heavy_rows_per_read and is_significant.any():
        if design.heavy_rows_per_read > design.rows_per_read:
            raise ImpossibleDesignError(
                f"heavy reads would take {design.heavy_rows_per_read} rows, "
                f"more than the {design.rows_per_read} of the others"
            )
        significant_layout = _lay_out(product, design, design.heavy_rows_per_read)
        banks.append(_plan_bank(product, significant_layout, design, is_significant, slack))
        is_read &= ~is_significant
        # The encoding's offset must be taken off only once, and the first bank does it.
        layout = replace(layout, encoding=replace(layout.encoding, offset=0))
    if is_read.any():
        banks.append(_plan_bank(product, layout, design, is_read, slack))
    return banks


def _lay_out(product: Product, design: Design, rows_per_read: int) -> Layout:
    """Cut a product's matrix into blocks, arrays and groups of ``rows_per_read`` rows."""
    if rows_per_read > design.rows:
        raise ImpossibleDesignError(f"an array of {design.rows} rows cannot read {rows_per_read} at once")
    if design.flip and rows_per_read == 1:
        raise ImpossibleDesignError(
            "with one row a read, flipping would move the whole key out of the array; set array.flip = false"
        )
    encoding = ENCODINGS[design.encoding](product.key_bound)
    physical_columns = product.output_columns * len(encoding.weights)
    matrix_rows = len(product.placement)
    blocks = math.ceil(matrix_rows / design.rows)

    group_starts = np.arange(0, design.rows, rows_per_read)
    group_ends = np.minimum(group_starts + rows_per_read, design.rows)
    rows_left_at_block = matrix_rows - design.rows * np.arange(blocks)[:, None]
    used_ends = np.minimum(group_ends, rows_left_at_block)
    return Layout(
        rows=design.rows,
        columns=design.columns,
        blocks=blocks,
        arrays=math.ceil(physical_columns / design.columns),
        groups=tuple(map(slice, group_starts.tolist(), group_ends.tolist())),
        heights=np.maximum(used_ends - group_starts, 0),
        encoding=encoding,
        flip=design.flip,
    )


def _plan_bank(product: Product, layout: Layout, design: Design, is_read: Bools, slack: float) -> Bank:
    """Return the bank that makes the reads marked in ``is_read``, shape (cycles, bit slices)."""
    reads = _plan_reads(product, layout, design, is_read)
    nodes, rounds = analog_sums(reads, layout, READOUTS[design.readout])

    # A conversion has high significance if any read that enters it has.
    read_is_significant = product.significance(reads.weight) >= design.heavy_weight
    reads_to_nodes = abs(stage_maps(reads, rounds)[-1])
    node_is_significant = reads_to_nodes @ read_is_significant.astype(int) > 0

    conversions = plan_conversions(
        nodes,
        product,
        layout,
        design,
        is_significant=node_is_significant,
        after_sacs=bool(rounds),
        slack=slack,
    )
    return Bank(product, layout, reads, rounds, conversions)


def _plan_reads(product: Product, layout: Layout, design: Design, is_read: Bools) -> Reads:
    """List and schedule the reads marked in ``is_read``, shape (cycles, bit slices), of each group in use."""
    group_is_used = layout.heights > 0
    block, group, cycle, bit_slice = np.nonzero(group_is_used[:, :, None, None] & is_read)

    readout = READOUTS[design.readout]
    cycles_at_once = min(readout.cycles_at_once, product.cycles)
    # Blocks that feed one analog sum must keep in step.
    blocks_are_summed = cycles_at_once > 1 or readout.buffers
    staggered = design.pools_adcs and not blocks_are_summed
    return Reads(
        block=block,
        group=group,
        cycle=cycle,
        bit_slice=bit_slice,
        weight=layout.encoding.weights[bit_slice] << cycle,
        slot=_schedule(block, group, cycle // cycles_at_once, layout, staggered),
        copy_of_cycle=np.arange(product.cycles) % cycles_at_once,
    )


def _schedule(block: Ints, group: Ints, turn: Ints, layout: Layout, staggered: bool) -> Ints:
    """Return the slot of each read.

    A turn is a set of cycles that are read at once, and it takes one slot for each group. If blocks are
    staggered, each starts at a different turn and wraps around.
    """
    turn = turn - turn.min()
    if staggered:
        turns = int(turn.max()) + 1
        delay = block * turns // layout.blocks
        turn = (turn + delay) % turns
    return turn * len(layout.groups) + group
