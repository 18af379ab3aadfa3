"""Retries of an output whose errors add up over several lines, any number of which may be bad.

Given what each line shares between attempts, the output's error is an exact convolution. There are too many
combinations to list, so a few hundred are drawn with a fixed seed, tilted towards bad lines, and reweighted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import centred, convolve
from saber_link.tails.failed_attempts import independent
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import TINY

_TILTS = np.geomspace(0.5, 400, 80)
"""These are tried, as the exponent of the factor by which a shift of a quarter of the ring is favoured."""
_AIMED_ATTEMPTS = (1, 2, 3, 4, 6, 10, 16)
"""Draws are tilted for so many failed attempts in turn, up to the first that covers a trial's."""
_CONVOLUTIONS_PER_AIM = 900
_DRAWS_PER_AIM = (24, 150)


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


def failed_with_bad_lines(all_lines: Sequence[Lines], output: OutputKind, attempts: int) -> Floats:
    """Return the distribution of the attempts that one output fails, if each has a new input.

    Only phases that are too high are sought, so all entries but that for no failure lack a common factor.
    """
    aims = _AIMED_ATTEMPTS[: np.searchsorted(_AIMED_ATTEMPTS, attempts) + 1]
    line_count = sum(lines.line_count for lines in all_lines)
    draws_per_aim = int(np.clip(_CONVOLUTIONS_PER_AIM // line_count, *_DRAWS_PER_AIM))
    rng = np.random.default_rng(0)

    phases = [output.right_part(output.phases)] * (len(aims) * draws_per_aim)
    log_ratios = np.zeros((len(aims), len(phases)))
    for lines, log_factors in zip(all_lines, _log_factors(all_lines, output, aims), strict=True):
        pmfs = lines.pmfs
        tilted = softmax(log_factors + np.log(lines.value_probabilities + TINY), axis=1)
        for _ in range(lines.line_count):
            strata = (rng.permutation(draws_per_aim) + rng.random(draws_per_aim)) / draws_per_aim
            values = np.concatenate([np.searchsorted(np.cumsum(of_aim)[:-1], strata) for of_aim in tilted])
            log_ratios += log_factors[:, values]
            phases = [convolve(so_far, pmfs[value]) for so_far, value in zip(phases, values, strict=True)]

    weights = np.exp(-logsumexp(log_ratios, axis=0)) / draws_per_aim
    wrong_probabilities = np.array([output.wrong_probability(pmf) for pmf in phases])
    return weights @ independent(np.minimum(wrong_probabilities, 1), attempts)
