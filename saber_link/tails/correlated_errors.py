"""Errors that add up in step, not at random, because a line meets the same cells and weights in every cycle.

A line is the wire from one column or SAC to its converter. The part of each of its conversions' errors that
belongs to the chip is taken as one normal variable. A cycle with fewer live bit slices has a part of the
error of a cycle with more, so those variables form a Markov chain, in the order of their variances.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, norm

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import convolve, convolve_power, wrap_pmf
from saber_link.tails.bad_lines import Lines, add_shift
from saber_link.tails.causes import Cause, Causes, Hit
from saber_link.tails.conversion.code_errors import ConditionalErrors, Misreads
from saber_link.tails.conversion.shared_errors import CHIP_SIGMAS
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import TINY

_FULLY_CORRELATED = 0.98
"""Two conversions that share at least this fraction of the chip's variance are taken to share all of it."""
_NEGLIGIBLE_FLIPS = 1e-4
"""A number of flipped groups that is less likely than this is left out."""


class _LineConversion(NamedTuple):
    """One conversion of a line, with what it does to the output."""

    misreads: Misreads
    hit: Hit

    @property
    def chip_variance(self) -> float:
        """The variance of the chip's part of its error, in ON-cell currents squared."""
        return self.misreads.states.mean_chip_variance


class _LineKind(NamedTuple):
    """Some lines that are alike. Each group of rows of a column or SAC counts as a line."""

    conversions: list[_LineConversion]
    lines_per_output: int
    groups_in_step: int
    """As many groups of rows as would give their true variance if they shared all of the chip's error."""

    def errors_of(self, conversion: _LineConversion) -> ConditionalErrors:
        """Return a conversion's errors given what the line shares.

        A SAC's conversions share their kind of line too, unless several groups of rows are taken together.
        """
        misreads = conversion.misreads
        has_kinds = self.groups_in_step == 1 and not misreads.states.cells
        return misreads.new_input if has_kinds else misreads.same_cells


def _chain_step(shared_fraction: float) -> Floats:
    """Return P(next z | z) on ``CHIP_SIGMAS``, for next z = sqrt(f) * z + sqrt(1 - f) * a new normal.

    Here f is ``shared_fraction``. The shape is (values of z, values of the next z).
    """
    means = np.sqrt(shared_fraction) * CHIP_SIGMAS[:, None]
    densities = norm.pdf(CHIP_SIGMAS, means, np.sqrt(1 - shared_fraction))
    return densities / densities.sum(axis=1, keepdims=True)


def _sum_given_flips(line: _LineKind, plain_groups: int, flipped_groups: int, ring_size: int) -> Floats:
    """Return P(sum of a line's shifts over some groups of rows, shared value), shape (phases, values).

    The groups share the chip's errors, which are z sigmas for a plain group and -z for a flipped one. The
    shared value is the line's kind, and the z of the conversion with the largest variance.
    """
    conversions = sorted(line.conversions, key=lambda conversion: conversion.chip_variance)
    (value_probabilities,) = line.errors_of(conversions[0]).value_probabilities
    joint: Floats = np.zeros((ring_size, len(value_probabilities)))
    joint[0] = value_probabilities
    previous_variance = 0.0
    for conversion in conversions:
        variance = max(conversion.chip_variance, TINY)
        shared_fraction = previous_variance / variance
        previous_variance = variance
        if 0 < shared_fraction < _FULLY_CORRELATED:
            joint = (joint.reshape(-1, len(CHIP_SIGMAS)) @ _chain_step(shared_fraction)).reshape(joint.shape)

        (code_error_pmfs,) = line.errors_of(conversion).pmfs
        shift_pmfs = np.array([wrap_pmf(conversion.hit.shifts, pmf, ring_size) for pmf in code_error_pmfs])
        for _ in range(plain_groups):
            joint = add_shift(joint, shift_pmfs)
        for _ in range(flipped_groups):
            joint = add_shift(joint, shift_pmfs[::-1])
    return joint


def _sum_in_step(line: _LineKind, groups: int, ring_size: int) -> Floats:
    """Return P(shared value, sum of shifts) for so many groups, shape (values, phases).

    The shared values are those of ``_sum_given_flips`` for each number of flipped groups in turn.
    """
    largest = max(line.conversions, key=lambda conversion: conversion.chip_variance)
    flipped = np.arange(groups + 1)
    probabilities = binom.pmf(flipped, groups, largest.misreads.states.flip_probability)
    # Only whether signs differ matters, so count the groups that have the rarer sign.
    minority_probabilities = np.bincount(np.minimum(flipped, groups - flipped), probabilities)
    joint = np.vstack(
        [
            minority_probabilities[minority]
            * _sum_given_flips(line, groups - minority, minority, ring_size).T
            for minority in np.flatnonzero(minority_probabilities > _NEGLIGIBLE_FLIPS).tolist()
        ]
    )
    return joint / joint.sum()


def _conversions_among(group: Sequence[Cause], hits: Collection[Hit]) -> list[_LineConversion]:
    """Return the misreads of a group of causes that give one of these hits."""
    conversions = []
    for cause in group:
        for hit, _ in cause.hits:
            if hit in hits and isinstance(hit.errors, Misreads):
                conversions.append(_LineConversion(hit.errors, hit))
    return conversions


class CorrelatedErrors:
    """The sum of some hits on one output, line by line. Each cause must hit that output at most once."""

    def __init__(self, causes: Causes, output: OutputKind, hits: Collection[Hit]) -> None:
        self.output = output
        self._lines: list[_LineKind] = []
        for group, row_groups in causes.row_groups.items():
            conversions = _conversions_among(group, hits)
            if not conversions:
                continue
            # The sum of n errors that share a fraction f has 1 + (n - 1) * f times the variance.
            shared = max(conversion.misreads.states.across_groups_fraction for conversion in conversions)
            groups_in_step = round(1 + (row_groups - 1) * shared)
            lines_per_output = max(causes.by_hardware[group] // output.count, 1)
            self._lines.append(_LineKind(conversions, lines_per_output, groups_in_step))

    def matters(self) -> bool:
        """Return whether any error of the chip's enters more than one of these conversions."""
        for line in self._lines:
            has_several = len(line.conversions) * line.groups_in_step > 1
            if has_several and any(conversion.chip_variance for conversion in line.conversions):
                return True
        return False

    @cached_property
    def independent_lines(self) -> list[Lines]:
        """The lines in sets of ``groups_in_step``, each of which is taken as independent of the others."""
        ring_size = self.output.ring_size
        sets = []
        for line in self._lines:
            full_sets, left_over = divmod(line.lines_per_output, line.groups_in_step)
            if full_sets:
                sets.append(Lines(_sum_in_step(line, line.groups_in_step, ring_size), full_sets))
            if left_over:
                sets.append(Lines(_sum_in_step(line, left_over, ring_size), 1))
        return sets

    @cached_property
    def pmf(self) -> Floats:
        """The distribution of the sum, shape (phases,)."""
        sums = [convolve_power(lines.joint.sum(axis=0), lines.line_count) for lines in self.independent_lines]
        return reduce(convolve, sums)

    def wrong_probability(self) -> float:
        """Return the probability that these errors turn a right output wrong."""
        output = self.output
        return output.wrong_probability(convolve(self.pmf, output.right_part(output.phases)))

    def lasting_fraction(self) -> float:
        """Return the fraction of the output's analog variance that the same input meets again.

        With w for the weights and c for the chip's variances, the chip's part of a line's variance is
        sum over i and j of w_i * w_j * min(c_i, c_j). Every other part is a sum of w_i**2 times a variance.
        """
        of_chip = of_input = fresh = 0.0
        for conversions, lines, groups_in_step in self._lines:
            all_states = [conversion.misreads.states for conversion in conversions]
            weights = np.array([abs(conversion.hit.weight) for conversion in conversions])
            powers = lines * weights**2

            chip_variances = np.array([conversion.chip_variance for conversion in conversions])
            covariances = np.minimum.outer(chip_variances, chip_variances)
            of_chip += (lines * groups_in_step * weights) @ covariances @ weights

            fixed_variances = np.array(
                [states.probabilities @ states.fixed.variance for states in all_states]
            )
            rounding_variances = [(conversion.misreads.step**2 - 1) / 12 for conversion in conversions]
            of_input += powers @ (fixed_variances - chip_variances)
            of_input += powers @ rounding_variances
            fresh += powers @ [states.probabilities @ states.fresh.variance for states in all_states]
        lasting = of_chip + of_input
        return float(lasting / (lasting + fresh))
