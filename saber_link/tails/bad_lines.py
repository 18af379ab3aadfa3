"""Retries of an output whose errors add up over several lines, any number of which may be bad.

Given what each line shares between attempts, the output's error is an exact convolution. There are too many
combinations to list, so a few hundred are drawn with a fixed seed, tilted towards bad lines, and reweighted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import FLOOR, centred, convolve, wrap_pmf
from saber_link.tails.causes import Hit
from saber_link.tails.conversion.code_errors import Misreads
from saber_link.tails.failed_attempts import independent
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import TINY

_TILTS = np.geomspace(0.5, 400, 80)
"""These are tried, as the exponent of the factor by which a shift of a quarter of the ring is favoured."""
_AIMED_ATTEMPTS = (1, 2, 3, 4, 6, 10, 16)
"""Draws are tilted for so many failed attempts in turn, up to the first that covers a trial's."""
_CONVOLUTIONS_PER_AIM = 6000
_DRAWS_PER_AIM = (30, 150)
_FEW_SHIFTS = 40
_MERGING_WIDTHS = np.array([[0.08], [0.08], [0.6]])
"""Values are merged if they agree so closely in how often, how far and to which side they are misread."""


class Lines(NamedTuple):
    """Some lines that are alike and independent, and what each adds to an output's phase."""

    joint: Floats
    """P(shared value and shift), shape (values, phases)."""
    line_count: int

    @property
    def value_probabilities(self) -> Floats:
        """P(shared value), shape (values,)."""
        return self.joint.sum(axis=1)

    @property
    def pmfs(self) -> Floats:
        """P(shift | shared value), shape (values, phases)."""
        return self.joint / np.maximum(self.value_probabilities, TINY)[:, None]


def add_shift(joint: Floats, shift_pmfs: Floats) -> Floats:
    """Return P(sum of shifts, shared value) after one more shift, whose distribution depends on that value.

    ``joint`` and the result have shape (phases, values), and ``shift_pmfs`` (values, phases).
    """
    total = np.zeros_like(joint)
    for shift in np.flatnonzero(shift_pmfs.any(axis=0)):
        total += np.roll(shift_pmfs[:, shift] * joint, shift, axis=0)
    total[total < FLOOR] = 0
    return total


def _log_factors(all_lines: Sequence[Lines], output: OutputKind, aims: Sequence[int]) -> list[Floats]:
    """Return, for each kind of line, ln(tilted / true probability) of its values, shape (aims, values).

    For n attempts and a tilt t, a value is favoured by E[exp(t * shift) | value] ** n. The tilt is the one
    that gives the least Chernoff bound on n failures.
    """
    size = output.ring_size
    quarter = size / 4
    shifts = np.minimum(centred(np.arange(size), size) / quarter, 1)  # A larger shift does no more harm.
    growths = np.exp(np.multiply.outer(shifts, _TILTS).clip(min=-700))
    log_generating = [np.log(lines.pmfs @ growths + TINY) for lines in all_lines]
    past_edge = (np.arange(output.right_phases) - output.right_phases) / quarter
    own = output.phases[: output.right_phases, None]
    of_own_noise = logsumexp(np.multiply.outer(past_edge, _TILTS), b=own, axis=0)

    factors: list[list[Floats]] = [[] for _ in all_lines]
    for attempts in aims:
        log_means = [
            logsumexp(attempts * logs, b=lines.value_probabilities[:, None], axis=0)
            for lines, logs in zip(all_lines, log_generating, strict=True)
        ]
        best = np.argmin(
            attempts * of_own_noise + np.dot([lines.line_count for lines in all_lines], log_means)
        )
        for of_kind, logs, log_mean in zip(factors, log_generating, log_means, strict=True):
            of_kind.append(attempts * logs[:, best] - log_mean[best])
    return [np.array(of_kind) for of_kind in factors]


def _add_drawn_shifts(phases: Floats, shift_pmfs: Floats) -> Floats:
    """Do what ``add_shift`` does, in whichever way is quicker."""
    if shift_pmfs.any(axis=0).sum() < _FEW_SHIFTS:
        return add_shift(phases, shift_pmfs)
    return np.column_stack(list(map(convolve, phases.T, shift_pmfs)))


def failed_with_bad_lines(all_lines: Sequence[Lines], output: OutputKind, attempts: int) -> Floats:
    """Return the distribution of the attempts that one output fails, if its own noise is new in each.

    Only phases that are too high are sought, so all entries but that for no failure lack a common factor.
    """
    aims = _AIMED_ATTEMPTS[: np.searchsorted(_AIMED_ATTEMPTS, attempts) + 1]
    line_count = sum(lines.line_count for lines in all_lines)
    draws_per_aim = int(np.clip(_CONVOLUTIONS_PER_AIM // line_count, *_DRAWS_PER_AIM))
    rng = np.random.default_rng(0)

    own_phases = output.right_part(output.phases)
    phases = np.tile(own_phases[:, None], len(aims) * draws_per_aim)
    log_ratios = np.zeros((len(aims), len(aims) * draws_per_aim))
    for lines, log_factors in zip(all_lines, _log_factors(all_lines, output, aims), strict=True):
        pmfs = lines.pmfs
        tilted = softmax(log_factors + np.log(lines.value_probabilities + TINY), axis=1)
        for _ in range(lines.line_count):
            strata = (rng.permutation(draws_per_aim) + rng.random(draws_per_aim)) / draws_per_aim
            values = np.concatenate([np.searchsorted(np.cumsum(of_aim)[:-1], strata) for of_aim in tilted])
            log_ratios += log_factors[:, values]
            phases = _add_drawn_shifts(phases, pmfs[values])

    weights = np.exp(-logsumexp(log_ratios, axis=0)) / draws_per_aim
    wrong_probabilities = phases[output.right_phases :].sum(axis=0)
    return weights @ independent(np.minimum(wrong_probabilities, 1), attempts)


def _conversions_with_same_input(hit: Hit, count: int) -> Lines:
    """Return conversions whose shared value is their state and fixed error. Like values are merged."""
    conditional = hit.errors.same_input
    state_probabilities = hit.errors.states.probabilities if isinstance(hit.errors, Misreads) else [1]
    masses = np.concatenate(list(map(np.multiply, state_probabilities, conditional.value_probabilities)))
    pmfs = np.vstack(conditional.pmfs)

    code_errors = hit.errors.code_errors
    log_misread = np.log(np.maximum(pmfs[:, code_errors != 0].sum(axis=1), FLOOR))
    mean_errors = pmfs @ code_errors
    traits = np.arcsinh([log_misread, mean_errors, mean_errors / np.exp(log_misread)])
    _, merged = np.unique(np.round(traits / _MERGING_WIDTHS), axis=1, return_inverse=True)
    joint = np.zeros((merged.max() + 1, len(code_errors)))
    np.add.at(joint, merged.ravel(), masses[:, None] * pmfs)
    return Lines(np.array([wrap_pmf(hit.shifts, row, hit.output.ring_size) for row in joint]), count)


def failed_with_bad_conversions(hits: Mapping[Hit, int], output: OutputKind, attempts: int) -> Floats:
    """Do what ``failed_with_bad_lines`` does for attempts that all have one input.

    Each conversion then counts as a line, and so does the scheme's own noise, which all attempts share.
    """
    middle = output.right_phases // 2
    own_noise = Lines(np.roll(np.diag(output.phases)[: output.right_phases], -middle, axis=1), 1)
    noiseless_output = replace(output, phases=(np.arange(output.ring_size) == middle).astype(float))
    conversions = [_conversions_with_same_input(hit, count) for hit, count in hits.items()]
    return failed_with_bad_lines([own_noise, *conversions], noiseless_output, attempts)
