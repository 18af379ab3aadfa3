"""Each cause's share of the failures, from convolving one kind of error after another with a phase.

An output is wrong when the sum of all its errors takes its phase too far, so no single error is to blame.
Errors are therefore added in turn, and each is charged with the rise in the probability of a wrong output.
The shares are such that causes which struck independently with them would give the true probability.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import circulant

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import centred, convolve, convolve_power, wrap_pmf
from saber_link.tails.causes import Cause, Hit
from saber_link.tails.conversion.code_errors import (
    CodeErrors,
    Misreads,
    StuckOrClippingErrors,
    error_probability,
)
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import ALMOST_CERTAIN, TINY

_MAX_BATCHES = 64
"""If an output gets more hits of one class than this, those of similar weight are convolved together."""
_LOST_IN_ROUNDING = 1e-9
"""A rise of a probability by less than this fraction of it cannot be found by subtraction."""


@dataclass(frozen=True)
class FailureShare:
    """What one hit does to its output. The phase that it meets is the sum of a lasting and a redrawn part."""

    probability: float
    """The probability that the hit makes the output wrong."""
    lasting_phase: Floats
    """The distribution of the part that a repeated attempt meets again, shape (phases,)."""
    redrawn_phase: Floats
    """The distribution of the part that is new in each attempt, shape (phases,)."""


def fixed_fraction(all_errors: Sequence[CodeErrors]) -> float:
    """Return the fraction of these conversions' analog variance that a repeated attempt meets again.

    That is fixed / (fixed + fresh). The fixed variance includes the squared bias, and (step**2 - 1) / 12 for
    the rounding to a coarse step.
    """
    analog = [errors.states for errors in all_errors if isinstance(errors, Misreads)]
    fixed = sum(float(states.probabilities @ (states.fixed.variance + states.bias**2)) for states in analog)
    fixed += sum((errors.step**2 - 1) / 12 for errors in all_errors)
    fresh = sum(states.probabilities @ states.fresh.variance for states in analog)
    return float(fixed / (fixed + fresh + TINY))


def _scale_error(pmf: Floats, factor: float) -> Floats:
    """Return the distribution of ``round(factor * error)``, for an error on a ring."""
    size = len(pmf)
    signed_errors = -centred(-np.arange(size), size)  # Half of the ring counts as negative.
    return wrap_pmf(np.rint(signed_errors * factor).astype(int), pmf, size)


def _batches(hits: Mapping[Hit, int]) -> list[list[Hit]]:
    """Return an output's hits in the order in which they are added, in batches.

    Stuck cells and clipping come first, and high-significance misreads last, so that a failure is charged to
    its largest error.
    """
    batches = []
    for error_class in (StuckOrClippingErrors, Misreads):
        of_class = [hit for hit in hits if isinstance(hit.errors, error_class)]
        of_class.sort(key=lambda hit: abs(hit.weight))
        size = max(math.ceil(len(of_class) / _MAX_BATCHES), 1)
        batches += [of_class[start : start + size] for start in range(0, len(of_class), size)]
    return batches


def _added_hazard(output: OutputKind, phases: Floats, error_pmf: Floats) -> float:
    """Return the hazard that adding an error to a phase brings: -ln(1 - (after - before) / (1 - before)).

    Here ``before`` and ``after`` are the probabilities that the output is wrong.
    """
    before = output.wrong_probability(phases)
    rise = output.wrong_probability(convolve(phases, error_pmf)) - before
    if abs(rise) < _LOST_IN_ROUNDING * before:
        # Count only the right phases that the error turns wrong, which needs no subtraction.
        rise = output.wrong_probability(convolve(output.right_part(phases), error_pmf))
    probability = max(rise, 0) / max(1 - before, 1e-12)
    return -math.log1p(-min(probability, ALMOST_CERTAIN))


def _hazard_fractions(output: OutputKind, phases: Floats, shift_pmfs: Floats, hit_counts: Floats) -> Floats:
    """Return the fraction of a batch's hazard that is due to one instance of each hit, shape (hits,).

    It is in proportion to the probability that the hit alone would turn a right phase wrong.

    Args:
        output: The output that they hit.
        phases: The distribution of its phase before the batch, shape (phases,).
        shift_pmfs: The distribution of each hit's shift, shape (hits, phases).
        hit_counts: How many of each hit one output gets, shape (hits,).
    """
    if len(shift_pmfs) > 1:
        is_wrong = (np.arange(output.ring_size) >= output.right_phases).astype(float)
        harm_by_shift = np.correlate(np.tile(is_wrong, 2), output.right_part(phases))[: output.ring_size]
        harms = shift_pmfs @ harm_by_shift
    else:
        harms = np.ones(1)
    return harms / max(float(hit_counts @ harms), TINY)


def find_shares(output: OutputKind, hits: Mapping[Hit, int]) -> tuple[dict[Hit, FailureShare], Floats]:
    """Return the share of each hit on one output, and the distribution of the sum of its misreads.

    ``hits`` says how many of each it gets.
    """
    size = output.ring_size
    fixed = fixed_fraction([hit.errors for hit in hits])
    # The noiseless phase collects the scheme's own noise, stuck cells and clipping. Misreads add up apart.
    noiseless_phase = output.phases
    misread_sum = (np.arange(size) == 0).astype(float)
    shares = {}
    for batch in _batches(hits):
        shift_pmfs = np.array([wrap_pmf(hit.shifts, hit.errors.pmf, size) for hit in batch])
        hit_counts = np.array([hits[hit] for hit in batch], float)
        mean_pmf = hit_counts @ shift_pmfs / hit_counts.sum()
        batch_size = int(hit_counts.sum())
        batch_sum = convolve_power(mean_pmf, batch_size)

        phases = convolve(noiseless_phase, misread_sum)
        hazard = _added_hazard(output, phases, batch_sum)
        fractions = _hazard_fractions(output, phases, shift_pmfs, hit_counts)

        met_misreads = misread_sum
        if batch_size > 1 and isinstance(batch[0].errors, Misreads):
            # One misread may be too small to do harm without the others of its batch.
            met_misreads = convolve(misread_sum, convolve_power(mean_pmf, batch_size - 1))
        # Those misreads are split into two parts whose variances are as the fixed and the fresh one.
        lasting_phase = convolve(noiseless_phase, _scale_error(met_misreads, fixed**0.5))
        redrawn_phase = _scale_error(met_misreads, (1 - fixed) ** 0.5)
        for hit, fraction in zip(batch, fractions, strict=True):
            shares[hit] = FailureShare(-math.expm1(-hazard * fraction), lasting_phase, redrawn_phase)

        if isinstance(batch[0].errors, Misreads):
            misread_sum = convolve(misread_sum, batch_sum)
        else:
            noiseless_phase = convolve(noiseless_phase, batch_sum)
    return shares, misread_sum


def hits_by_output(cause_counts: Counter[Cause]) -> dict[OutputKind, dict[Hit, int]]:
    """Return, for each kind of output, how many of each hit one such output gets: at least one."""
    totals = defaultdict[Hit, float](float)
    for cause, count in cause_counts.items():
        for hit, outputs_reached in cause.hits:
            totals[hit] += count * outputs_reached
    outputs = defaultdict[OutputKind, dict[Hit, int]](dict)
    for hit, total in totals.items():
        outputs[hit.output][hit] = max(round(total / hit.output.count), 1)
    return outputs


def failure_probability(cause: Cause, shares: Mapping[Hit, FailureShare]) -> float:
    """Return the probability that one cause fails an attempt.

    Given that its code is wrong, with probability m, the outputs that it reaches go wrong independently. If
    n_i outputs get a hit whose share is p_i, then

        P(failure) = m * (1 - product over i of (1 - p_i / m) ** n_i).
    """
    hits = np.array([(shares[hit].probability, outputs_reached) for hit, outputs_reached in cause.hits])
    probabilities, outputs_reached = hits.T
    wrong_code = max(error_probability(cause.errors), probabilities.max(), TINY)
    given_wrong_code = np.minimum(probabilities / wrong_code, 1 - 1e-15)
    return -wrong_code * math.expm1(outputs_reached @ np.log1p(-given_wrong_code))


def harm_by_lasting_phase(hit: Hit, share: FailureShare) -> Floats:
    """Return P(a right output turns wrong | code error, lasting phase), shape (code errors, phases)."""
    output = hit.output
    phase = np.arange(output.ring_size)
    shifted = (phase + hit.shifts[:, None]) % output.ring_size
    turns_wrong = (phase < output.right_phases) & (shifted >= output.right_phases)
    redrawn = np.flatnonzero(share.redrawn_phase)
    if len(redrawn) * len(hit.shifts) > output.ring_size:
        return turns_wrong @ circulant(share.redrawn_phase)
    # With so few redrawn phases, building the whole matrix would take most of the time.
    return np.sum(
        [share.redrawn_phase[each] * np.roll(turns_wrong, -each, axis=1) for each in redrawn], axis=0
    )
