"""Describes candidates by the numbers from which their probabilities are predicted."""

import itertools
import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.importance.candidates import Candidates, negation_keeps_bits, same_bit
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.tag_space import Relation, TagSpace
from saber_link.importance.tags import Kind
from saber_link.importance.terms import Term
from saber_link.importance.windows import circular_distance
from saber_link.schemes.operations import POLICIES


class Group(IntEnum):
    """Features whose effects are expected to be about as large as each other."""

    KIND = 0
    SHARED_HARDWARE = 1
    SHARED_INPUT = 2
    SHARED_NEIGHBOURHOOD = 3
    BIT_SLICE = 4
    CYCLE = 5
    DIRECTION = 6
    PLACE = 7


class Features(NamedTuple):
    """A row for each feature, with its value for each candidate from about 0 to 1."""

    values: Floats
    groups: Ints


_Rows = list[tuple[Group, Floats]]
_HARDWARE = ("cells", "converter")
_LESSER_RELATIONS = ("tag", "wire", "neighbours", "site")


def _shares(labels: Ints, classes: int) -> Floats:
    """Return the share of each candidate's tags in each class, shape (classes, candidates)."""
    count, tags = labels.shape
    cells = labels * count + np.arange(count)[:, None]
    return np.bincount(cells.ravel(), minlength=classes * count).reshape(classes, count) / tags


def _kept_by_negation(design: LocalDesign) -> Floats:
    """Return the correlation of an input's bit in each cycle with its negative's, where that is positive."""
    product = design.banks[0].plan.product
    values = np.arange(product.input_modulus)
    negatives = -values % product.input_modulus
    correlations = np.zeros(max(bank.plan.product.cycles for bank in design.banks))
    for cycle in range(min(len(correlations), (product.input_modulus - 1).bit_length())):
        correlations[cycle] = np.corrcoef((values >> cycle) & 1, (negatives >> cycle) & 1)[0, 1]
    return np.maximum(correlations, 0)


class Describer:
    """Works out the features of a design's candidates."""

    def __init__(self, design: LocalDesign, space: TagSpace) -> None:
        self._design = design
        self._space = space
        table = space.table
        self._kinds = np.unique(table["kind"]).tolist()
        self._has_high_counts = bool(table["at_high_count"].any())
        self._classes = {
            Group.KIND: space.relations["kind"],
            Group.BIT_SLICE: Relation.of(
                *(table[name] for name in ("kind", "bank", "bit_slice", "reads", "height"))
            ),
            Group.CYCLE: Relation.of(table["kind"], table["cycle"]),
            Group.DIRECTION: Relation.of(table["kind"], table["direction"]),
        }

    def _of_single_tags(self, tags: Ints) -> _Rows:
        rows: _Rows = []
        for group, relation in self._classes.items():
            rows += [(group, share) for share in _shares(relation.labels[tags], len(relation.sizes))]
        table = self._space.table
        if self._has_high_counts:
            rows.append((Group.KIND, table["at_high_count"][tags].mean(axis=1)))
        if len(self._design.banks) > 1:
            is_conversion = table["kind"][tags] != Kind.SUM
            by_bank = _shares((table["bank"][tags] + 1) * is_conversion, len(self._design.banks) + 1)
            rows += [(Group.KIND, share) for share in by_bank[1:]]

        places = []
        if self._design.banks[0].is_fitted:
            places += [table["word_line"][tags], table["bit_line"][tags]]
        if self._design.terms.key.mean():
            # Such a key's cells differ on the two sides of the matrix's diagonal.
            places.append(table["site"][tags] / self._design.banks[0].plan.product.output_columns)
        for place, power in itertools.product(places, (1, 2, 3)):
            shape = (2 * place - 1) ** power
            for factor in (1, table["direction"][tags], table["kind"][tags] == Kind.SUM):
                rows.append((Group.PLACE, (shape * factor).mean(axis=1)))
        return rows

    def _likenesses(self, tags: Ints, rotations: Ints, same_ciphertext: bool) -> _Rows:
        """Return how alike two tags are in each respect. Both arrays have shape (candidates, 2)."""
        degree = self._design.sizes.degree
        alike = {name: np.equal(*relation.labels[tags].T) for name, relation in self._space.relations.items()}
        kinds = self._space.table["kind"][tags[:, 0]]
        distance = circular_distance(rotations[:, 0], rotations[:, 1], 2 * degree)
        overlaps = [same_ciphertext * (distance == 0)]
        if POLICIES[self._design.experiment.policy].rotates:
            # Half a turn further, an input is negated, and so drives the rows that it did not.
            height = np.maximum(self._space.table["height"][tags[:, 0]], 1)
            overlaps += [
                np.maximum(1 - distance / height, 0),
                np.maximum(1 - (degree - distance) / height, 0),
            ]
            if negation_keeps_bits(self._design):
                kept = _kept_by_negation(self._design)[self._space.table["cycle"][tags[:, 0]]]
                overlaps.append((distance == degree) * kept)

        rows: _Rows = [(Group.SHARED_NEIGHBOURHOOD, alike["site"] & ~alike["kind"])]
        for kind in self._kinds:
            both = alike["kind"] & (kinds == kind)
            rows += [(Group.SHARED_HARDWARE, both & alike[name]) for name in _HARDWARE if name in alike]
            if kind == Kind.SUM:
                moved = same_bit(self._space, tags[:, 0], rotations[:, 0], rotations[:, 1], degree)
                in_same_bit = both & same_ciphertext & (moved == tags[:, 1])
                rows += [
                    (Group.SHARED_HARDWARE, in_same_bit),
                    (Group.SHARED_INPUT, in_same_bit & alike["cells"]),
                ]
                rows.append((Group.SHARED_NEIGHBOURHOOD, both & alike["site"]))
                continue
            if kind == Kind.CLIPPING:
                # The last few coefficients that two windows come to share gain the most.
                for overlap in self._space.windows.overlaps(tags, rotations, same_ciphertext):
                    rows += [(Group.SHARED_INPUT, both * overlap**power) for power in (1, 4)]
                continue
            rows += [
                (Group.SHARED_NEIGHBOURHOOD, both & alike[name])
                for name in _LESSER_RELATIONS
                if name in alike
            ]
            for overlap in overlaps:
                same_input = overlap * (both & alike["input"])
                rows += [(Group.SHARED_INPUT, same_input), (Group.SHARED_INPUT, same_input * alike["cells"])]
        if self._has_high_counts:
            rows += self._high_count_likenesses(tags, overlaps[0] * alike["input"], alike["cells"])
        return rows

    def _high_count_likenesses(self, tags: Ints, same_input: Floats, same_cells: Bools) -> _Rows:
        """Return what two tags share of a high count. One read's count cannot be both high and low."""
        first, second = self._space.table["at_high_count"][tags].T
        both = first * second
        return [
            (Group.SHARED_INPUT, both * same_cells),
            (Group.SHARED_INPUT, both * same_input),
            (Group.SHARED_HARDWARE, both * same_input * same_cells),
            (Group.SHARED_HARDWARE, (first != second) * same_input * same_cells),
        ]

    def _of_pairs(self, candidates: Candidates, term: Term) -> _Rows:
        """Return each likeness as a mean over all pairs of tags, and over the tags' closest partners.

        The second tag that shares a bad column gains more from it than the third does, and so on.
        """
        attempts = term.attempt_of_tag
        rotations = candidates.rotations[:, attempts]
        resends = POLICIES[self._design.experiment.policy].resends
        of_pairs = []
        of_closest = []
        for later in range(1, len(attempts)):
            likenesses = []
            for earlier in range(later):
                pair = [earlier, later]
                same_ciphertext = not resends or attempts[earlier] == attempts[later]
                rows = self._likenesses(candidates.tags[:, pair], rotations[:, pair], same_ciphertext)
                likenesses.append(np.array([values for _, values in rows], np.float32))
            of_pairs.append(np.sum(likenesses, axis=0))
            of_closest.append(np.max(likenesses, axis=0))

        groups = [group for group, _ in rows]
        closest = np.mean(of_closest, axis=0)
        features = list(zip(groups, closest, strict=True))
        if len(attempts) > 2:
            mean = np.sum(of_pairs, axis=0) / math.comb(len(attempts), 2)
            smaller_groups = [max(group, Group.SHARED_INPUT) for group in groups]
            features += zip(smaller_groups, closest - mean, strict=True)
        return features

    def features(self, candidates: Candidates, term: Term) -> Features:
        """Return the features of some of a term's candidates."""
        rows = self._of_single_tags(candidates.tags)
        if candidates.tags.shape[1] > 1:
            rows += self._of_pairs(candidates, term)
        return Features(
            np.array([values for _, values in rows], np.float32), np.array([group for group, _ in rows])
        )
