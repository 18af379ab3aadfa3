"""Draws candidates for a term's scenarios, with the probability of each.

Attempts that fail together nearly always share something, such as a bad column or a power of x, and tags
drawn on their own would never do so. So each tag after the first is drawn *like* an earlier one, by one of
the relations of the ``TagSpace``. Each scenario has a favourite relation, which most of its tags follow.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.tag_space import TagSpace, output_sites
from saber_link.importance.tags import Kind, Scenario, message_bits
from saber_link.importance.terms import Term
from saber_link.importance.windows import circular_distance
from saber_link.schemes.crc import MOST_COUNTED_BITS, syndromes
from saber_link.schemes.operations import POLICIES

Rng = np.random.Generator

_FAVOURITE_SHARE = 0.8
_CANCELLING_SHARE = 0.5
"""The last tag takes a column whose error cancels the others' in the CRC this often, if there is one."""
_NEAR_ROTATION_SHARE = 0.3
"""A power of x is near another if they differ by at most this share of the rows in a read."""
_FOLLOW_THE_INPUT = ("tag", "cells", "input", "neighbours")
"""In these relations a clipping is like the place to which a power of x has moved its coefficients."""


class Candidates(NamedTuple):
    """Some scenarios of one term."""

    tags: Ints
    """These are numbers in the ``TagSpace``, shape (candidates, tags)."""
    rotations: Ints
    """The shape is (candidates, attempts)."""
    log_weights: Floats
    """The mean of weight * f over candidates is the sum of f over all tags, at its mean over rotations."""
    log_harms: Floats
    """This is a guess at the probability that a trial counts for the term, once the tags' errors happen."""

    def scenario(self, index: int, space: TagSpace, term: Term) -> Scenario:
        """Return one of the candidates."""
        tags = tuple(space.tag(tag) for tag in self.tags[index].tolist())
        return Scenario(tags, term.attempt_of_tag, tuple(self.rotations[index].tolist()))


class _Favourites:
    """Chooses among some ways to draw, mostly each candidate's favourite, and keeps the total probability."""

    def __init__(self, ways: int, count: int, rng: Rng) -> None:
        self._rng = rng
        self._shares = _FAVOURITE_SHARE * np.eye(ways) + (1 - _FAVOURITE_SHARE) / ways
        self._favourites = rng.integers(ways, size=count)
        self._given_favourite = np.ones((ways, count))

    def choose(self, draws: list[Ints]) -> Ints:
        """Return one of the draws, which were made in each way, for each candidate."""
        count = len(self._favourites)
        any_way = self._rng.integers(len(draws), size=count)
        ways = np.where(self._rng.random(count) < _FAVOURITE_SHARE, self._favourites, any_way)
        return np.array(draws)[ways, np.arange(count)]

    def record(self, probabilities: list[Floats]) -> None:
        """Take the probability with which each way would have given what was chosen."""
        self._given_favourite *= self._shares @ probabilities

    @property
    def log_probabilities(self) -> Floats:
        """The logarithm of the probability of all that was chosen, whatever the favourite."""
        return np.log(self._given_favourite.mean(axis=0))


def negation_keeps_bits(design: LocalDesign) -> bool:
    """Return whether an input and its negative can share significant bits, as they do modulo a prime."""
    return design.banks[0].plan.product.input_modulus % 2 == 1


def _draw_rotations(design: LocalDesign, attempts: int, count: int, rng: Rng) -> tuple[Ints, Floats]:
    """Return powers of x, and the log weight of each row.

    Each is free, equal to an earlier one or near it, or the one that negates an earlier input.
    """
    rotations = np.zeros((count, attempts), np.int64)
    policy = POLICIES[design.experiment.policy]
    if not policy.rotates:
        return rotations, np.zeros(count)
    period = 2 * design.sizes.degree
    reach = max(round(_NEAR_ROTATION_SHARE * min(design.experiment.design.rows_per_read, period // 2)), 1)
    way_count = 4 if negation_keeps_bits(design) else 3
    ways = _Favourites(way_count, count, rng)
    for attempt in range(1, attempts):
        earlier = rotations[:, :attempt]
        any_earlier = earlier[np.arange(count), rng.integers(attempt, size=count)]
        near = (any_earlier + rng.integers(-reach, reach + 1, count)) % period
        # The first attempt's power is 0, which no retry can have.
        any_retry = earlier[np.arange(count), rng.integers(1, attempt, count)] if attempt > 1 else near
        opposite = (any_earlier + period // 2) % period
        draws = [rng.integers(1, period, count), near, any_retry, opposite]
        rotations[:, attempt] = ways.choose(draws[:way_count])

        distances = circular_distance(earlier, rotations[:, [attempt]], period)
        if_free = (rotations[:, attempt] > 0) / (period - 1)
        if_near = (distances <= reach).mean(axis=1) / (2 * reach + 1)
        if_equal = (distances[:, 1:] == 0).mean(axis=1) if attempt > 1 else if_near
        if_opposite = (distances == period // 2).mean(axis=1)
        ways.record([if_free, if_near, if_equal, if_opposite][:way_count])

    choices = np.full(attempts - 1, period - 1)
    is_possible = rotations[:, 1:].all(axis=1)
    if policy.distinct:
        choices -= np.arange(attempts - 1)
        is_possible = np.diff(np.sort(rotations, axis=1), axis=1).all(axis=1)
    return rotations, np.where(is_possible, -np.log(choices).sum() - ways.log_probabilities, -np.inf)


def same_bit(space: TagSpace, tags: Ints, from_rotations: Ints, to_rotations: Ints, degree: int) -> Ints:
    """Return the sums that push these sums' message bits the same way, under other powers of x."""
    of_tags = space.table[["column", "direction"]][tags]
    outputs, signs = message_bits(of_tags["column"], from_rotations - to_rotations, degree)
    return space.sum_tags(outputs, of_tags["direction"] * signs)


class _Cancellation:
    """Finds the output columns whose wrong bits would cancel those of some others in the CRC."""

    def __init__(self, design: LocalDesign, rotations: Ints, other_sites: Ints) -> None:
        degree = design.sizes.degree
        sites = output_sites(design)
        bits_by_rotation, _ = message_bits(np.arange(degree), np.arange(degree)[:, None], degree)
        by_output = syndromes(design.experiment.crc_bits, degree)[bits_by_rotation]
        site_count = design.banks[0].plan.product.output_columns
        by_site = np.zeros((site_count, degree), np.uint64)
        np.bitwise_xor.at(by_site, sites, by_output.T)

        of_candidates = by_site.T[rotations % degree]
        of_others = np.bitwise_xor.reduce(np.take_along_axis(of_candidates, other_sites, axis=1), axis=1)
        self.cancels: Bools = of_candidates == of_others[:, None]
        np.put_along_axis(self.cancels, other_sites, False, axis=1)
        self.counts: Ints = self.cancels.sum(axis=1)

    def draw_sites(self, rng: Rng) -> Ints:
        """Return one such column for each candidate that has any."""
        ranks = rng.integers(np.maximum(self.counts, 1))
        return np.argmax(self.cancels.cumsum(axis=1) > ranks[:, None], axis=1)


class _TagDrawer:
    """Draws the tags of many candidates, one tag of each at a time."""

    def __init__(self, design: LocalDesign, space: TagSpace, rotations: Ints, rng: Rng) -> None:
        """``rotations`` has the power of x of each tag's attempt, shape (candidates, tags)."""
        self._design = design
        self._space = space
        self._rotations = rotations
        self._rng = rng
        self._kinds = space.table["kind"]
        self.tags = np.zeros(rotations.shape, np.int64)
        # Besides by a relation, a tag can be drawn freely or as a sum in the same message bit.
        self.ways = _Favourites(len(space.relations) + 2, len(rotations), rng)

    def _draws(self, index: int) -> list[Ints]:
        count = len(self.tags)
        kinds = self._space.relations["kind"]
        free = kinds.draw(self._rng.integers(len(kinds.sizes), size=count), self._rng)
        if index == 0:
            return [free] * (len(self._space.relations) + 2)
        parent = (np.arange(count), self._rng.integers(index, size=count))
        parents = self.tags[parent]
        moved = self._space.windows.moved(parents, self._rotations[:, index] - self._rotations[parent])
        related = [
            relation.draw(relation.labels[moved if name in _FOLLOW_THE_INPUT else parents], self._rng)
            for name, relation in self._space.relations.items()
        ]
        return [free, self._same_bit(parents, self._rotations[parent], self._rotations[:, index]), *related]

    def _same_bit(self, tags: Ints, from_rotations: Ints, to_rotations: Ints) -> Ints:
        """Do what ``same_bit`` does for sums, and leave other tags as they are."""
        moved = same_bit(self._space, tags, from_rotations, to_rotations, self._design.sizes.degree)
        return np.where(self._kinds[tags] == Kind.SUM, moved, tags)

    def _probabilities(self, index: int) -> list[Floats]:
        tags = self.tags[:, index]
        kinds = self._space.relations["kind"]
        if_free = 1 / (len(kinds.sizes) * kinds.sizes[kinds.labels[tags]])
        if index == 0:
            return [if_free] * (len(self._space.relations) + 2)
        earlier = self.tags[:, :index]
        in_same_bit = self._same_bit(earlier, self._rotations[:, :index], self._rotations[:, [index]])
        probabilities = [if_free, (in_same_bit == tags[:, None]).mean(axis=1)]
        moved = self._space.windows.moved(earlier, self._rotations[:, [index]] - self._rotations[:, :index])
        for name, relation in self._space.relations.items():
            labels = relation.labels[tags]
            parent_labels = relation.labels[moved if name in _FOLLOW_THE_INPUT else earlier]
            probabilities.append((parent_labels == labels[:, None]).mean(axis=1) / relation.sizes[labels])
        return probabilities

    def draw(self, index: int) -> None:
        """Draw each candidate's tag with this index."""
        self.tags[:, index] = self.ways.choose(self._draws(index))
        self.ways.record(self._probabilities(index))

    def draw_cancelling(self, index: int, cancellation: _Cancellation) -> Bools:
        """Draw a tag that often cancels others in the CRC, and return where it does."""
        by_site = self._space.relations["site"]
        shares = np.where(cancellation.counts > 0, _CANCELLING_SHARE, 0.0)
        cancelling = by_site.draw(cancellation.draw_sites(self._rng), self._rng)
        ordinary = self.ways.choose(self._draws(index))
        self.tags[:, index] = np.where(self._rng.random(len(shares)) < shares, cancelling, ordinary)

        sites = by_site.labels[self.tags[:, index]]
        cancels = cancellation.cancels[np.arange(len(sites)), sites]
        if_cancelling = cancels / np.maximum(cancellation.counts, 1) / by_site.sizes[sites]
        self.ways.record([(1 - shares) * way + shares * if_cancelling for way in self._probabilities(index)])
        return cancels


def draw_candidates(design: LocalDesign, space: TagSpace, term: Term, count: int, rng: Rng) -> Candidates:
    """Draw so many candidates, and return those that can count. Their weights allow for the others."""
    rotations, log_weights = _draw_rotations(design, term.attempts, count, rng)
    drawer = _TagDrawer(design, space, rotations[:, term.attempt_of_tag], rng)
    last = len(term.attempt_of_tag) - 1
    for index in range(last):
        drawer.draw(index)

    sites = space.table["site"]
    log_passing = -np.log(2) * design.experiment.crc_bits * (term.last_tags > 1)
    if 1 < term.last_tags <= MOST_COUNTED_BITS:
        other_sites = sites[drawer.tags[:, term.attempts - 1 : last]]
        cancels = drawer.draw_cancelling(last, _Cancellation(design, rotations[:, -1], other_sites))
        log_passing = np.where(cancels, 0.0, log_passing)
    else:
        drawer.draw(last)

    last_sites = np.sort(sites[drawer.tags[:, term.attempts - 1 :]], axis=1)
    can_count = np.diff(last_sites, axis=1).all(axis=1) & np.isfinite(log_weights)
    log_weights += np.log(can_count.mean()) - drawer.ways.log_probabilities
    # Tags that are the same one do their harm together, unless the scheme's own noise is drawn anew.
    log_harms = np.log(space.table["harm"][drawer.tags])
    log_harms = log_harms.sum(axis=1) * (1.0 if POLICIES[design.experiment.policy].changes_input else 0.6)
    log_harms += log_passing
    return Candidates._make(array[can_count] for array in (drawer.tags, rotations, log_weights, log_harms))
