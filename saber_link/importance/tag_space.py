"""Numbers all of a design's tags, and says what any two of them have in common."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Ints
from saber_link.importance.local.design import LocalBank, LocalDesign
from saber_link.importance.tags import Kind, Tag
from saber_link.importance.windows import Windows

_NEIGHBOURS = 8
"""So many adjacent output columns hold nearly the same cells, and load the same stretch of a word line."""

_FIELDS = (
    "kind bank conversion column direction site block group cycle line height bit_slice reads converter "
    "polynomial position at_high_count"
)
_TAG_TYPE = np.dtype(
    [
        *((name, np.int32) for name in _FIELDS.split()),
        ("harm", float),
        ("word_line", float),
        ("bit_line", float),
    ]
)
"""The ``site`` is the output column of the banks. A read's first row takes the input's coefficient at
``position`` in ``polynomial``. The last two are places along those lines, from 0 to 1."""


class Relation(NamedTuple):
    """A way in which tags can be alike. It divides them into classes."""

    labels: Ints
    """This is the class of each tag."""
    members: Ints
    """These are the tags, in the order of their classes."""
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, *properties: Ints) -> "Relation":
        """Return the relation between tags that agree in all these properties."""
        keys = np.zeros(len(properties[0]), np.int64)
        for values in properties:
            keys = keys * (int(np.ptp(values)) + 1) + (values - values.min())
        _, labels, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(labels, np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Ints:
        """Return a tag from each of these classes, all of whose members are equally likely."""
        return self.members[self.starts[labels] + rng.integers(self.sizes[labels])]


def _reach(bank: LocalBank, direction: int) -> Ints:
    """Return how far past one end of the converter's range each conversion's exact value can lie."""
    plan = bank.plan
    max_counts = plan.layout.max_counts[plan.reads.block, plan.reads.group]
    gains = direction * plan.stages[-1].toarray()
    gains = abs(gains) if plan.rounds and plan.layout.flip else np.maximum(gains, 0)
    lowest, highest = plan.conversions.span
    return gains @ max_counts - (highest if direction > 0 else -lowest)


def _conversion_tags(index: int, bank: LocalBank, kind: Kind, direction: int) -> NDArray[Any]:
    """Return a bank's tags of one kind and direction."""
    plan = bank.plan
    significance = bank.significance
    is_tagged = significance.is_high
    if kind == Kind.CLIPPING:
        is_tagged = (significance.least_clipping > 0) & (
            _reach(bank, direction) >= significance.least_clipping
        )
    conversions = np.flatnonzero(is_tagged)[:, None]
    columns = np.arange(plan.product.output_columns)
    summed_reads = plan.stages[-1]
    read = summed_reads.indices[summed_reads.indptr[conversions]]
    reads = plan.reads
    layout = plan.layout

    tags = np.zeros((len(conversions), len(columns)), _TAG_TYPE)
    tags["kind"] = kind
    tags["bank"] = index
    tags["conversion"] = conversions
    tags["column"] = tags["site"] = columns
    tags["direction"] = direction
    for name in ("block", "group", "cycle", "bit_slice"):
        tags[name] = getattr(reads, name)[read]
    tags["line"] = plan.conversions.line[conversions]
    tags["height"] = layout.heights[reads.block[read], reads.group[read]]
    group_starts = np.array([group.start for group in layout.groups])
    first_rows = reads.block[read] * layout.rows + group_starts[reads.group[read]]
    tags["polynomial"], tags["position"] = np.divmod(first_rows, len(columns))
    tags["reads"] = np.diff(summed_reads.indptr)[conversions]
    tags["converter"] = plan.conversions.adc[plan.conversions.route[conversions], columns]
    tags["harm"] = significance.harm[conversions] if kind == Kind.MISREAD else 1.0
    tags["word_line"] = (
        (columns * layout.bit_slices + reads.bit_slice[read]) % layout.columns / layout.columns
    )
    tags["bit_line"] = reads.group[read] / len(layout.groups)
    return tags.ravel()


def _high_count_tags(bank: LocalBank, misreads: NDArray[Any], direction: int) -> NDArray[Any]:
    """Return a second tag for each of these misreads whose read can have a high count."""
    max_counts = bank.plan.layout.max_counts[misreads["block"], misreads["group"]]
    tags = misreads[max_counts >= bank.least_high_counts[direction]]
    tags["at_high_count"] = 1
    return tags


def _sum_tags(design: LocalDesign) -> NDArray[Any]:
    """Return the two tags of each coefficient's sum, the one for a low value first."""
    plan = design.banks[0].plan
    tags = np.zeros((design.sizes.degree, 2), _TAG_TYPE)
    tags["kind"] = Kind.SUM
    tags["column"] = np.arange(design.sizes.degree)[:, None]
    tags["site"] = output_sites(design)[:, None]
    tags["line"] = tags["column"]
    tags["converter"] = tags["site"] // design.experiment.design.columns_per_adc
    tags["direction"] = (-1, 1)
    tags["harm"] = 1.0
    tags["word_line"] = tags["site"] * plan.layout.bit_slices % plan.layout.columns / plan.layout.columns
    return tags.ravel()


def output_sites(design: LocalDesign) -> Ints:
    """Return the first output column of the banks that feeds each coefficient of the product."""
    reaches = np.any([bank.plan.product.output_map.toarray() for bank in design.banks], axis=0)
    return np.argmax(reaches, axis=1)


class TagSpace:
    """All the tags of a design. The sums' come first.

    Attributes:
        table: A record for each tag.
        windows: The coefficients that clipping tags read.
        relations: The ways in which tags can be alike, by name.
    """

    def __init__(self, design: LocalDesign) -> None:
        tables = [_sum_tags(design)]
        for index, bank in enumerate(design.banks):
            for direction in (-1, 1):
                misreads = _conversion_tags(index, bank, Kind.MISREAD, direction)
                tables += [misreads, _high_count_tags(bank, misreads, direction)]
            tables += [_conversion_tags(index, bank, Kind.CLIPPING, direction) for direction in (-1, 1)]
        table = self.table = np.concatenate(tables)

        is_sum = (table["kind"] == Kind.SUM).astype(int)
        side = (is_sum, table["bank"], table["direction"])
        rows = (*side, table["block"], table["group"])
        self.relations = {
            "kind": Relation.of(table["kind"]),
            "tag": Relation.of(np.arange(len(table))),
            "cells": Relation.of(*rows, table["line"], table["site"]),
            "input": Relation.of(*rows, table["cycle"]),
            "neighbours": Relation.of(*rows, table["site"] // _NEIGHBOURS),
            "site": Relation.of(table["site"]),
        }
        if any(len(bank.plan.layout.groups) > 1 for bank in design.banks):
            self.relations["wire"] = Relation.of(*side, table["line"], table["site"])
        if design.banks[0].circuits.adc:
            self.relations["converter"] = Relation.of(*side, table["converter"])
        if (table["kind"] == Kind.CLIPPING).any():
            # Cells on one diagonal of the matrix hold the same coefficients of the key.
            key = (*side, table["polynomial"])
            diagonal = table["site"] - table["position"]
            self.relations["diagonal"] = Relation.of(*key, table["bit_slice"], diagonal)
            self.relations["near diagonals"] = Relation.of(*key, diagonal // _NEIGHBOURS)

        families = Relation.of(table["kind"], *side, table["polynomial"], table["cycle"], table["bit_slice"])
        self.windows = Windows(table, families.labels, design.banks[0].plan.product.output_columns)

    def tag(self, index: int) -> Tag:
        """Return the tag that has this number."""
        return Tag._make(int(self.table[index][name]) for name in Tag._fields)

    @staticmethod
    def sum_tags(outputs: Ints, directions: Ints) -> Ints:
        """Return the numbers of some sums' tags."""
        return 2 * outputs + (directions > 0)
