"""Says which computed rates may be over 2 bits from the true ones, and why.

Each rule follows an approximation that the method makes, and holds where that carries a notable part of a
rate. docs/tails.md lists them, and benchmarks/tails_audit.py checks that they leave nothing out.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from error_models.flash import FlashModel
from saber_link.chip.experiment import TrialPoint
from saber_link.schemes.operations import POLICIES
from saber_link.tails.causes import Cause
from saber_link.tails.conversion.code_errors import Misreads, StuckOrClippingErrors
from saber_link.tails.conversion.distributions import Normal
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.precision import TINY

_NOTABLE_SHARE = 0.2
_COUNTABLE_RATE = 1e-4
"""Ordinary trials have checked the method on all kinds of design down to about this rate."""
_SATURATED_RATE = 0.99
_CLIPPING_AGAIN = 1 / 8
"""Another input is taken to clip again at most this often."""
_TOLERATED_MISFIT = 3.0
"""The model of a bad column may miss a first attempt's probability by this factor."""
_LOG_READS = 10
"""An operation has about e to this power of reads that matter."""
_TOLERATED_POOLED_NATS = 4.0
"""Errors that are pooled into one normal distribution may supply so much of a rate's exponent."""
_TOLERATED_RARE_KEY_NATS = 22.0
"""The same for errors whose variance is known only for the commoner keys. Several groups of rows halve it."""
_NOTABLE_COINCIDENCE_SHARE = 1 / 64
"""Causes coincide far more often than independent ones would, so even this share of a rate counts."""
_TOLERATED_TRIM_STEP = 7.0
"""A trim leaves a uniform error. Below this step times half a code over the variance, a normal one serves."""
_TOLERATED_STEEPNESS = 22.0
"""The grid on which cells are summed blurs a tail that falls by more than so many nats in a sigma."""
_SURE_EXPONENT_SHARE = 0.75
"""A doubtful rate of 2^-n may really be as high as 2^-(n times this)."""


class RateParts(NamedTuple):
    """A computed rate, with parts of it."""

    retries: int
    rate: float
    of_scheme: float
    """This is the rate in exact arithmetic."""
    by_coincidence: float
    """This is from messages that pass the CRC because the wrong bits of several causes cancel in it."""


def _clipping_hazard(tile: FirstAttempt) -> float:
    """Return the part of one attempt's hazard that is due to values beyond a converter's range."""
    hazard = 0.0
    for cause, count in tile.cause_counts.items():
        errors = cause.errors
        if isinstance(errors, StuckOrClippingErrors):
            share = float(errors.is_clipping)
        else:
            by_state = errors.states.probabilities * (
                errors.pmf_by_state @ tile.retries.harm_by_code_error(cause)
            )
            share = by_state[errors.is_clipped].sum() / max(by_state.sum(), TINY)
        hazard += count * tile.alone[cause] * share
    return hazard


def _clipping_doubts(tile: FirstAttempt, parts: RateParts) -> Iterator[str]:
    has_sacs = bool(tile.experiment.banks[0].rounds)
    new_inputs = parts.retries if POLICIES[tile.experiment.policy].changes_input else 0
    if not (has_sacs or new_inputs):
        return
    if _clipping_hazard(tile) * _CLIPPING_AGAIN**new_inputs > _NOTABLE_SHARE * parts.rate:
        yield "a converter clips, and one large input clips in many columns and attempts"


def _misfits_bad_column(tile: FirstAttempt, cause: Cause, errors: Misreads) -> bool:
    """Return whether the model of what new inputs share fails to give a first attempt's probability."""
    if isinstance(errors.states.fixed, Normal):
        return False
    harms = tile.retries.harm_by_code_error(cause)
    modelled = errors.new_input.value_probabilities[0] @ errors.new_input.pmfs[0] @ harms
    return not 1 / _TOLERATED_MISFIT < modelled / max(float(errors.pmf @ harms), TINY) < _TOLERATED_MISFIT


def _rests_on_worst_columns(tile: FirstAttempt, cause: Cause, errors: Misreads, attempts: int) -> bool:
    """Return whether most failures come from the columns with the worst IR drop that was seen."""
    cells = errors.states.cells
    if not (cells and cells.worst_kinds):
        return False
    given_value = tile.retries.given_shared_value(cause, tile.alone[cause], "new_input")
    failures = errors.new_input.value_probabilities[0] * (given_value / given_value.max()) ** attempts
    by_kind = failures.reshape(len(errors.states.column_kinds), -1).sum(axis=1)
    return bool(by_kind[: cells.worst_kinds].sum() > by_kind.sum() / 2)


def _rests_on_a_bound(tile: FirstAttempt, cause: Cause, errors: Misreads) -> bool:
    """Return whether the most harmful state misreads only if all its cells are close to their bound."""
    states = errors.states
    if isinstance(states.fixed, Normal) and isinstance(states.fresh, Normal):
        return False
    harm_by_state = states.probabilities * (errors.pmf_by_state @ tile.retries.harm_by_code_error(cause))
    return errors.steepness(int(harm_by_state.argmax())) > _TOLERATED_STEEPNESS


def _misread_doubts(tile: FirstAttempt, parts: RateParts) -> Iterator[str]:
    """Yield each doubt that holds for a notable share of the misreads."""
    has_new_inputs = parts.retries > 0 and POLICIES[tile.experiment.policy].changes_input
    exponent = _LOG_READS - math.log(max(parts.rate, TINY))
    misfit_share = worst_share = bound_share = pooled_share = rare_key_share = 0.0
    for cause, errors, share in tile.misreads():
        misfit_share += share * (has_new_inputs and _misfits_bad_column(tile, cause, errors))
        worst_share += share * _rests_on_worst_columns(tile, cause, errors, parts.retries + 1)
        bound_share += share * _rests_on_a_bound(tile, cause, errors)
        pooled_share += share * errors.states.pooled_fraction
        rare_key_share += share * errors.states.rare_key_fraction
    if misfit_share > _NOTABLE_SHARE:
        yield "the errors are so far from normal that what attempts share of them is only roughly known"
    if worst_share > _NOTABLE_SHARE:
        yield "it rests on the worst IR drop in a dozen simulated chips, and rarer keys make worse"
    if bound_share > _NOTABLE_SHARE:
        yield "it rests on reads whose cells are all near the bound of their error, so it may be far too high"
    if pooled_share * exponent > _TOLERATED_POOLED_NATS:
        yield "it rests on the circuits' fixed errors, which are pooled into one normal distribution"
    groups_factor = min(len(tile.experiment.banks[0].layout.groups), 2)
    if groups_factor * rare_key_share * exponent > _TOLERATED_RARE_KEY_NATS:
        yield "it rests on the errors of SAC weights under rare keys, whose flips make the sums large"


def _flash_doubts(tile: FirstAttempt, parts: RateParts) -> Iterator[str]:
    """Yield each doubt about the errors of a flash converter's single thresholds."""
    adc = tile.experiment.circuits[0].adc
    if not isinstance(adc, FlashModel):
        return
    has_new_inputs = parts.retries > 0 and POLICIES[tile.experiment.policy].changes_input
    coarse_share = threshold_share = 0.0
    for _, errors, share in tile.misreads():
        variance = errors.max_sigma**2 / errors.step**2
        coarse_share += share * (0.5 * adc.trim_step > _TOLERATED_TRIM_STEP * variance)
        threshold_share += share * float(errors.states.adc_variance.max()) / max(errors.max_sigma**2, TINY)
    if coarse_share > _NOTABLE_SHARE:
        yield "what the comparators' coarse trims leave is taken as normal, so it may be far too high"
    exponent = _LOG_READS - math.log(max(parts.rate, TINY))
    if has_new_inputs and threshold_share * exponent > _TOLERATED_POOLED_NATS:
        yield "it rests on a flash converter's worst thresholds, and how often retries meet those is a guess"


def _has_normal_cells(point: TrialPoint) -> bool:
    circuits = point.experiment.circuits[0]
    return (
        circuits.cell.programming(circuits.programming).are_normal
        and circuits.cell.reading(point.noise.cells).are_normal
    )


def _design_doubts(point: TrialPoint, parts: RateParts) -> Iterator[str]:
    """Yield each doubt that follows from the design and the size of the rate."""
    experiment = point.experiment
    circuits = experiment.circuits[0]
    is_rare = parts.rate < _COUNTABLE_RATE
    if circuits.cell.devices > 1 and (circuits.faults.stuck_on or circuits.faults.stuck_off):
        yield "a bit counts as lost if one of its cells is stuck, so it may be far too high"
    # A sum has only a few weights, so their distribution shows even in common failures.
    has_odd_weights = circuits.sac_weight_sigma and not circuits.cell.weight_distribution.gaussian
    shows_distribution = (is_rare and not _has_normal_cells(point)) or (
        has_odd_weights and parts.rate < _SATURATED_RATE
    )
    if experiment.banks[0].rounds and shows_distribution:
        yield "the sums after SACs are taken as normal, although the cells are not"
    if is_rare and parts.retries and experiment.encrypts:
        yield "retries of an encryption have been checked only where failures can be counted"
    if (
        parts.retries
        and POLICIES[experiment.policy].resends
        and parts.of_scheme > _NOTABLE_SHARE * parts.rate
    ):
        yield "it rests on how the scheme's own noise differs from key to key, which is only roughly known"
    if is_rare and parts.by_coincidence > _NOTABLE_COINCIDENCE_SHARE * parts.rate:
        yield "it rests on several wrong bits that pass the CRC together, which are taken as independent"


def doubts_about(point: TrialPoint, tiles: Sequence[FirstAttempt], parts: RateParts) -> tuple[str, ...]:
    """Return each reason why a rate that was computed from these tiles may be over 2 bits off."""
    doubts = list(_design_doubts(point, parts))
    # The scheme's own failures can hide the hardware's, which may be far more than computed.
    of_hardware = max(parts.rate - parts.of_scheme, 0)
    hardware_may_matter = of_hardware**_SURE_EXPONENT_SHARE > _NOTABLE_SHARE * parts.rate
    for tile in tiles:
        doubts += _clipping_doubts(tile, parts)
        if hardware_may_matter:
            doubts += _misread_doubts(tile, parts)
            doubts += _flash_doubts(tile, parts)
    return tuple(dict.fromkeys(doubts))
