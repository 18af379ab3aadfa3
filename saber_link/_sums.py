"""Builds the rounds of shift-and-add crossbars (SACs) of a read plan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from device_models._arrays import Floats, Ints
from saber_link._plan import Layout, Reads, Round

_MAX_SHIFT = 5
"""A SAC cell holds six bits."""


@dataclass(frozen=True)
class Nodes:
    """The outputs of one analog stage. Shapes (nodes,)."""

    weight: Ints
    """The factor that each still lacks in the product."""
    instance: Ints
    slot: Ints
    low: Ints
    """The range of its faultless value."""
    high: Ints
    mean: Floats
    """Roughly, over keys and inputs."""

    @classmethod
    def of_reads(cls, reads: Reads, layout: Layout) -> Self:
        column = (
            reads.copy_of_cycle[reads.cycle] * layout.blocks + reads.block
        ) * layout.planes + reads.plane
        high = layout.max_counts[reads.block, reads.group]
        return cls(
            reads.weight,
            column,
            reads.slot,
            np.zeros_like(high),
            high,
            layout.heights[reads.block, reads.group] / 4,
        )


def _labels(*keys: Ints) -> Ints:
    """0, 1, ... for the distinct combinations of keys."""
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()


def _round(nodes: Nodes, sac: Ints, remaining: Ints) -> tuple[Nodes, Round]:
    """Sum the nodes that reach the same SAC in the same slot, leaving the factor ``remaining`` for later."""
    sums = _labels(sac, nodes.slot)
    source = np.argsort(sums, kind="stable")
    starts = np.flatnonzero(np.diff(sums[source], prepend=-1))
    weight, first = (nodes.weight // remaining)[source], source[starts]
    ends = weight * nodes.low[source], weight * nodes.high[source]
    low, high = np.add.reduceat(np.minimum(*ends), starts), np.add.reduceat(np.maximum(*ends), starts)
    instance, slot = _labels(sac)[first], nodes.slot[first] + 1
    summed = Round(source, weight, _labels(sac, nodes.instance)[source], starts, instance, slot)
    mean = np.add.reduceat(weight * nodes.mean[source], starts)
    return Nodes(remaining[first], instance, slot, low, high, mean), summed


def sum_planes(nodes: Nodes, reads: Reads, layout: Layout) -> tuple[Nodes, list[Round]]:
    """One SAC under the planes of each block. A flipped column enters it with a minus sign."""
    signed = replace(nodes, low=-nodes.high, mean=0 * nodes.mean) if layout.flip else nodes
    summed, first_round = _round(signed, nodes.instance // layout.planes, 1 << reads.cycle)
    return summed, [first_round]


def sum_cycles_and_blocks(nodes: Nodes) -> tuple[Nodes, list[Round]]:
    """Rounds that leave one sum a slot. Each takes up to five shifts off every input."""
    rounds = []
    while nodes.instance.max() > 0 or nodes.weight.max() > 1:
        shift = np.log2(nodes.weight).astype(int)
        window = (shift.max() - shift) // (_MAX_SHIFT + 1)
        left = np.maximum(shift.max() - window * (_MAX_SHIFT + 1) - _MAX_SHIFT, 0)
        nodes, next_round = _round(nodes, window, 1 << left)
        rounds.append(next_round)
    return nodes, rounds
