"""Errors that add up in step, not at random, because a line meets the same cells and weights in every cycle.

A line is the wire from one column or SAC to its converter. The part of each of its conversions' errors that
belongs to the chip is taken as one normal variable. A cycle with fewer live bit slices has a part of the
error of a cycle with more, so those variables form a Markov chain, in the order of their variances.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import scipy

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import convolve, convolve_power, wrap_pmf
from saber_link.tails.attribution import FailureShare
from saber_link.tails.bad_lines import Lines, add_shift
from saber_link.tails.causes import Cause, Causes, Hit
from saber_link.tails.conversion.code_errors import ConditionalErrors, Misreads
from saber_link.tails.conversion.shared_errors import CHIP_SIGMAS
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import TINY

_FULLY_CORRELATED = 0.98
"""Two conversions that share at least this fraction of the chip's variance are taken to share all of it."""
_LEAST_SPREAD = 0.12
"""The grid of z cannot hold a normal distribution that is narrower than this."""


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
    """These are in the order of their chip variances."""
    lines_per_output: int
    row_groups: int
    """So many of the lines are groups of rows of one column or SAC."""

    @property
    def common_correlations(self) -> Floats | None:
        """How the error of the largest conversion goes with that of other groups of rows, if it does."""
        return self.conversions[-1].misreads.states.common_correlations if self.row_groups > 1 else None

    @property
    def groups_in_step(self) -> int:
        """As many groups of rows as would give their true variance if they shared all of the chip's error.

        The sum of n errors that share a fraction f has 1 + (n - 1) * f times the variance.
        """
        if self.common_correlations is None:
            return 1
        kinds = self.conversions[-1].misreads.states.column_kinds
        mean_correlation = [kind.probabilities.sum() for kind in kinds] @ self.common_correlations.mean(
            axis=1
        )
        return round(1 + (self.row_groups - 1) * mean_correlation**2)


def _errors_given_line(conversion: _LineConversion, groups: int) -> ConditionalErrors:
    """Return a conversion's errors given what so many groups of rows share. One SAC's group has a kind."""
    misreads = conversion.misreads
    has_kinds = groups == 1 and not misreads.states.cells
    return misreads.new_input if has_kinds else misreads.same_cells


def _next_sigmas(correlation: float) -> Floats:
    """Return P(next z | z) on ``CHIP_SIGMAS`` for two normal scores, shape (values of z, of the next z)."""
    spread = max(np.sqrt(1 - min(correlation**2, 1)), _LEAST_SPREAD)
    densities = scipy.stats.norm.pdf(CHIP_SIGMAS, correlation * CHIP_SIGMAS[:, None], spread)
    return densities / densities.sum(axis=1, keepdims=True)


def _sum_in_step(line: _LineKind, groups: int, ring_size: int) -> Floats:
    """Return P(shared value, sum of shifts) for groups of rows that share all of the chip's error.

    The shared value is the line's kind, and the z of the conversion with the largest variance. The shape is
    (values, phases).
    """
    (value_probabilities,) = _errors_given_line(line.conversions[0], groups).value_probabilities
    joint: Floats = np.zeros((ring_size, len(value_probabilities)))
    joint[0] = value_probabilities
    previous_variance = 0.0
    for conversion in line.conversions:
        variance = max(conversion.chip_variance, TINY)
        shared_fraction = previous_variance / variance
        previous_variance = variance
        if 0 < shared_fraction < _FULLY_CORRELATED:
            step = _next_sigmas(np.sqrt(shared_fraction))
            joint = (joint.reshape(-1, len(CHIP_SIGMAS)) @ step).reshape(joint.shape)

        (code_error_pmfs,) = _errors_given_line(conversion, groups).pmfs
        shift_pmfs = np.array([wrap_pmf(conversion.hit.shifts, pmf, ring_size) for pmf in code_error_pmfs])
        for _ in range(groups):
            joint = add_shift(joint, shift_pmfs)
    return joint.T / joint.sum()


def _sum_over_groups(one_group: Lines, common_correlations: Floats, groups: int) -> Floats:
    """Return the distribution of the sum of a SAC's groups of rows. They are independent given one z."""
    kinds = len(common_correlations)
    kind_probabilities = one_group.value_probabilities.reshape(kinds, -1).sum(axis=1)
    own_given_common = np.hstack(
        [
            probability * np.mean([_next_sigmas(correlation) for correlation in correlations], axis=0)
            for probability, correlations in zip(kind_probabilities, common_correlations, strict=True)
        ]
    )
    sums = [convolve_power(pmf, groups) for pmf in own_given_common @ one_group.pmfs]
    common_probabilities = scipy.stats.norm.pdf(CHIP_SIGMAS)
    return common_probabilities / common_probabilities.sum() @ sums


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
            conversions.sort(key=lambda conversion: conversion.chip_variance)
            lines_per_output = max(causes.by_hardware[group] // output.count, 1)
            self._lines.append(_LineKind(conversions, lines_per_output, row_groups))

    def matters(self) -> bool:
        """Return whether the chip's errors enter several conversions of a line, or those of several SACs."""
        line_count = sum(line.lines_per_output for line in self._lines)
        for line in self._lines:
            is_sac = not line.conversions[0].misreads.states.cells
            has_several = len(line.conversions) > 1 or (is_sac and line_count > 1)
            if has_several and any(conversion.chip_variance for conversion in line.conversions):
                return True
        return False

    @cached_property
    def _single_groups(self) -> list[Lines]:
        """Each kind of line, with its groups of rows one by one."""
        ring_size = self.output.ring_size
        return [Lines(_sum_in_step(line, 1, ring_size), line.lines_per_output) for line in self._lines]

    @cached_property
    def independent_lines(self) -> list[Lines]:
        """The lines in sets of ``groups_in_step``, each of which is taken as independent of the others."""
        ring_size = self.output.ring_size
        sets = []
        for line, single in zip(self._lines, self._single_groups, strict=True):
            if line.groups_in_step == 1:
                sets.append(single)
                continue
            full_sets, left_over = divmod(line.lines_per_output, line.groups_in_step)
            if full_sets:
                sets.append(Lines(_sum_in_step(line, line.groups_in_step, ring_size), full_sets))
            if left_over:
                sets.append(Lines(_sum_in_step(line, left_over, ring_size), 1))
        return sets

    @cached_property
    def pmf(self) -> Floats:
        """The distribution of the sum, shape (phases,)."""
        sums = []
        for line, single in zip(self._lines, self._single_groups, strict=True):
            if line.common_correlations is None:
                sums.append(convolve_power(single.joint.sum(axis=0), single.line_count))
                continue
            sacs = math.ceil(single.line_count / line.row_groups)
            one_sac = _sum_over_groups(single, line.common_correlations, single.line_count // sacs)
            sums.append(convolve_power(one_sac, sacs))
        return reduce(convolve, sums)

    def wrong_probability(self) -> float:
        """Return the probability that these errors turn a right output wrong."""
        output = self.output
        return output.wrong_probability(convolve(self.pmf, output.right_part(output.phases)))

    def lasting_fraction(self, shares: Mapping[Hit, FailureShare]) -> float:
        """Return the fraction of the output's analog variance that the same input meets again.

        With w for the weights and c for the chip's variances, the chip's part of a line's variance is
        sum over i and j of w_i * w_j * min(c_i, c_j). Every other part is a sum of w_i**2 times a variance.

        A converter rounds small errors away, so the digital weights would overrate them. Each w is instead
        such that its conversion's share of the variance is its share of the failures.
        """
        of_chip = of_input = fresh = 0.0
        for line in self._lines:
            conversions = line.conversions
            all_states = [conversion.misreads.states for conversion in conversions]
            fixed_variances = np.array([it.probabilities @ it.fixed.variance for it in all_states])
            fresh_variances = np.array([it.probabilities @ it.fresh.variance for it in all_states])
            rounding_variances = np.array([(it.misreads.step**2 - 1) / 12 for it in conversions])
            variances = np.maximum(fixed_variances + fresh_variances + rounding_variances, TINY)
            weights = np.sqrt([shares[it.hit].probability for it in conversions] / variances)
            powers = line.lines_per_output * weights**2

            chip_variances = np.array([conversion.chip_variance for conversion in conversions])
            covariances = np.minimum.outer(chip_variances, chip_variances)
            of_chip += (line.lines_per_output * line.groups_in_step * weights) @ covariances @ weights

            of_input += powers @ (fixed_variances - chip_variances)
            of_input += powers @ rounding_variances
            fresh += powers @ fresh_variances
        lasting = of_chip + of_input
        return float(lasting / max(lasting + fresh, TINY))
