"""Builds the rounds of shift-and-add crossbars (SACs) of a read plan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.mapping.design import Readout
from saber_link.mapping.plan import ImpossibleDesignError, Layout, Reads, Round

_MAX_SHIFT = 5
"""A SAC's or a buffer's cell holds six bits."""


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
        ) * layout.bit_slices + reads.bit_slice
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


def _shifted_sums(nodes: Nodes, owner: Ints, base: Ints) -> tuple[Nodes, list[Round]]:
    """Rounds that leave each owner one sum a slot, lacking its base. Each takes up to five shifts off."""
    rounds: list[Round] = []
    while True:
        shift = np.log2(np.abs(nodes.weight) // base).astype(int)
        window = (shift.max() - shift) // (_MAX_SHIFT + 1)
        left = np.maximum(shift.max() - window * (_MAX_SHIFT + 1) - _MAX_SHIFT, 0)
        nodes, sums = _round(nodes, _labels(owner, window), base << left)
        rounds.append(sums)
        if not left.any():
            return nodes, rounds
        owner, base = owner[sums.source[sums.starts]], base[sums.source[sums.starts]]


def _buffer(nodes: Nodes, reads: Reads) -> tuple[Nodes, list[Round]]:
    """Each read has a cell in its block's buffer, where those of equal weight share a bit line."""
    if (most := int(nodes.high.max())) > 2 << _MAX_SHIFT:
        raise ImpossibleDesignError(f"a read can count {most} cells, but a buffer's cell holds six bits")
    stored = replace(
        nodes, instance=np.arange(len(nodes.slot)), slot=np.full_like(nodes.slot, nodes.slot.max())
    )
    summed, sums = _round(stored, _labels(reads.block, np.abs(reads.weight)), np.abs(reads.weight))
    return summed, [replace(sums, rewritten=True)]


def analog_sums(reads: Reads, layout: Layout, readout: Readout) -> tuple[Nodes, tuple[Round, ...]]:
    """What reaches the converters, and the rounds that lead there."""
    nodes = Nodes.of_reads(reads, layout)
    if not (readout.sums_bit_slices or readout.buffers):
        return nodes, ()
    if layout.flip:  # A flipped column enters its sum with a minus sign.
        nodes = replace(nodes, low=-nodes.high, mean=0 * nodes.mean)
    if readout.buffers:
        nodes, first = _buffer(nodes, reads)
        base = np.ones_like(nodes.weight)
    else:
        nodes, first = _shifted_sums(nodes, nodes.instance // layout.bit_slices, 1 << reads.cycle)
        if readout.cycles_at_once == 1:
            return nodes, tuple(first)
        base = 1 << np.log2(nodes.weight).astype(int) // readout.cycles_at_once * readout.cycles_at_once
    nodes, later = _shifted_sums(nodes, np.zeros_like(base), base)
    return nodes, (*first, *later)
