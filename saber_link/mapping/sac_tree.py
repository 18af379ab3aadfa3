"""Builds the rounds of shift-and-add crossbars (SACs) of a read plan. The terms are defined in ``plan``.

A SAC multiplies each of its analog inputs by a power of two, which one cell holds, and adds them. A sum whose
weights span more than a cell can hold is spread over several rounds.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.mapping.design import Readout
from saber_link.mapping.plan import TYPICAL_CONDUCTING_SHARE, ImpossibleDesignError, Layout, Reads, Round

_CELL_BITS = 6
"""A SAC's or a buffer's cell holds this many bits."""
_MAX_SHIFT = _CELL_BITS - 1
"""So the largest weight in a SAC is 2 to this power."""


@dataclass(frozen=True)
class Nodes:
    """The outputs of one analog stage. Each array has shape (nodes,), and values are in ON-cell currents."""

    weight: Ints
    """The factor by which each must still be multiplied to enter the product."""
    instance: Ints
    """The physical column or SAC that gives each."""
    slot: Ints
    low: Ints
    """The least faultless value of each."""
    high: Ints
    """The greatest faultless value of each."""
    mean: Floats
    """The rough mean of each over keys and inputs."""

    @classmethod
    def of_reads(cls, reads: Reads, layout: Layout) -> Self:
        """Return the first stage, whose nodes are the reads themselves."""
        physical_block = reads.copy_of_cycle[reads.cycle] * layout.blocks + reads.block
        max_counts = layout.max_counts[reads.block, reads.group]
        return cls(
            weight=reads.weight,
            instance=physical_block * layout.bit_slices + reads.bit_slice,
            slot=reads.slot,
            low=np.zeros_like(max_counts),
            high=max_counts,
            mean=layout.heights[reads.block, reads.group] * TYPICAL_CONDUCTING_SHARE,
        )


def analog_sums(reads: Reads, layout: Layout, readout: Readout) -> tuple[Nodes, tuple[Round, ...]]:
    """Return the nodes that reach the ADCs, and the rounds of sums that lead there."""
    nodes = Nodes.of_reads(reads, layout)
    if not (readout.sums_bit_slices or readout.buffers):
        return nodes, ()
    if layout.flip:
        # A flipped column enters its sum with a minus sign.
        nodes = replace(nodes, low=-nodes.high, mean=np.zeros_like(nodes.mean))

    if readout.buffers:
        nodes, buffer_round = _sum_in_buffers(nodes, reads)
        block_rounds = [buffer_round]
        digital_weight = np.ones_like(nodes.weight)
    else:
        physical_block = nodes.instance // layout.bit_slices
        nodes, block_rounds = _sum_in_rounds(nodes, physical_block, final_weight=1 << reads.cycle)
        if readout.cycles_at_once == 1:
            return nodes, tuple(block_rounds)
        # The cycles that are read together leave the weight of their first to be applied digitally.
        cycle = np.log2(nodes.weight).astype(int)
        first_cycle = cycle - cycle % readout.cycles_at_once
        digital_weight = 1 << first_cycle

    single_tree = np.zeros_like(digital_weight)
    nodes, bank_rounds = _sum_in_rounds(nodes, single_tree, final_weight=digital_weight)
    return nodes, (*block_rounds, *bank_rounds)


def _sum_in_buffers(nodes: Nodes, reads: Reads) -> tuple[Nodes, Round]:
    """Give each read a cell in its block's buffer, where reads of equal weight share a bit line."""
    largest_count = int(nodes.high.max())
    if largest_count > 2**_CELL_BITS:
        raise ImpossibleDesignError(
            f"a read can count {largest_count} cells, but a buffer's cell holds six bits"
        )
    # The buffers are summed once the last read has been written.
    last_slot = np.full_like(nodes.slot, nodes.slot.max())
    stored = replace(nodes, instance=np.arange(len(nodes.slot)), slot=last_slot)
    magnitude = np.abs(reads.weight)
    bit_line = _number_combinations(reads.block, magnitude)
    outputs, sums = _sum_once(stored, bit_line, remaining_weight=magnitude)
    return outputs, replace(sums, rewritten=True)


def _sum_in_rounds(nodes: Nodes, tree: Ints, final_weight: Ints) -> tuple[Nodes, list[Round]]:
    """Add rounds until each tree of SACs gives one sum in a slot, and return those sums and the rounds.

    Args:
        nodes: The values to sum.
        tree: The tree that each node feeds, shape (nodes,).
        final_weight: The part of each node's weight that its tree does not apply, shape (nodes,).
    """
    rounds: list[Round] = []
    while True:
        shift = np.log2(np.abs(nodes.weight) // final_weight).astype(int)
        # One SAC takes a window of as many shifts as a cell has bits, counted down from the largest.
        window = (shift.max() - shift) // _CELL_BITS
        top_of_window = shift.max() - window * _CELL_BITS
        remaining_shift = np.maximum(top_of_window - _MAX_SHIFT, 0)

        sac = _number_combinations(tree, window)
        nodes, sums = _sum_once(nodes, sac, remaining_weight=final_weight << remaining_shift)
        rounds.append(sums)
        if not remaining_shift.any():
            return nodes, rounds
        first_sources = sums.source[sums.starts]
        tree = tree[first_sources]
        final_weight = final_weight[first_sources]


def _sum_once(nodes: Nodes, sac: Ints, remaining_weight: Ints) -> tuple[Nodes, Round]:
    """Sum the nodes that reach the same SAC in the same slot, and return the sums and their round.

    Args:
        nodes: The values to sum.
        sac: The SAC that each node feeds, shape (nodes,).
        remaining_weight: The part of each node's weight that is left for later, shape (nodes,).
    """
    sum_of_node = _number_combinations(sac, nodes.slot)
    source = np.argsort(sum_of_node, kind="stable")
    starts = np.flatnonzero(np.diff(sum_of_node[source], prepend=-1))
    first_sources = source[starts]
    sums = Round(
        source=source,
        weight=(nodes.weight // remaining_weight)[source],
        cell=_number_combinations(sac, nodes.instance)[source],
        starts=starts,
        instance=_number_combinations(sac)[first_sources],
        slot=nodes.slot[first_sources] + 1,
    )

    # A negative weight swaps the ends of a term's range.
    term_at_low = sums.weight * nodes.low[source]
    term_at_high = sums.weight * nodes.high[source]
    outputs = Nodes(
        weight=remaining_weight[first_sources],
        instance=sums.instance,
        slot=sums.slot,
        low=np.add.reduceat(np.minimum(term_at_low, term_at_high), starts),
        high=np.add.reduceat(np.maximum(term_at_low, term_at_high), starts),
        mean=np.add.reduceat(sums.weight * nodes.mean[source], starts),
    )
    return outputs, sums


def _number_combinations(*columns: Ints) -> Ints:
    """Number the distinct combinations of these columns from 0, and return the number of each row's.

    >>> _number_combinations(np.array([5, 5, 9, 5]), np.array([0, 1, 0, 0]))
    array([0, 1, 2, 0])
    """
    _, numbers = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return numbers.ravel()
