"""Failure rates that are computed and not sampled.

A coefficient's errors are convolved with the scheme's own noise, one kind of cause after another, which
gives each kind its share of the failures. Retries then follow from how much of each cause attempts share.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.linalg import circulant
from scipy.special import ndtri
from scipy.stats import norm

from device_models._arrays import Floats
from saber_link._causes import Cause, Causes, Certain, Misreads, Shared, find_causes
from saber_link._circuit_errors import circuit_errors
from saber_link._coherence import Coherence
from saber_link._crc import undetected_share
from saber_link._experiment import POLICIES, Point
from saber_link._kills import any_of, either, independent, leading, scaled
from saber_link._rings import added, repeated, ring
from saber_link._scheme import PhaseLaw

MOST_RETRIES = 15
_PHASE_BINS, _CODE_PLACES = 128, 17


@dataclass(frozen=True)
class Tail:
    """Tuples have an entry per retry budget, from 0."""

    rates: tuple[float, ...]
    depths: tuple[float, ...]
    """How many sigmas out the reads lie on which each rate rests."""


@dataclass(frozen=True)
class _Share:
    """What one cause does to a coefficient."""

    chance: float
    """That it fails the coefficient."""
    kept: Floats
    """The phase before it, in the part that a repeat meets again."""
    redrawn: Floats


def _wrong(phases: Floats) -> float:
    return float(phases[(len(phases) + 1) // 2 :].sum())


def _stretched(errors: Floats, factor: float) -> Floats:
    size = len(errors)
    return ring(
        np.rint(((np.arange(size) + size // 2) % size - size // 2) * factor).astype(int), errors, size
    )


def _persistence(causes: Counter[Cause]) -> float:
    """The fixed part of the analog variance."""
    states = [cause.errors.states for cause in causes if isinstance(cause.errors, Misreads)]
    fixed = sum(own.chances @ (own.fixed.variance + own.bias**2) for own in states)
    rounding = sum((cause.errors.step**2 - 1) / 12 for cause in causes)
    return float(
        (fixed + rounding)
        / (fixed + rounding + sum(own.chances @ own.fresh.variance for own in states) + 1e-300)
    )


def _shares(phases: Floats, causes: Counter[Cause]) -> dict[Cause, _Share]:
    """Certain causes come first and heavy ones last, so that a failure counts for its largest error."""
    shares, analog, kept, modulus = {}, np.eye(len(phases))[0], _persistence(causes), len(phases)
    for cause in sorted(causes, key=lambda c: (isinstance(c.errors, Misreads), abs(c.weight))):
        one = ring(cause.errors.misses * cause.weight, cause.errors.law, modulus)
        background = (
            added(phases, _stretched(analog, math.sqrt(kept))),
            _stretched(analog, math.sqrt(1 - kept)),
        )
        before, own = added(phases, analog), repeated(one, causes[cause])
        phases, analog = (
            (added(phases, own), analog)
            if isinstance(cause.errors, Certain)
            else (phases, added(analog, own))
        )
        more = _wrong(added(before, own)) - _wrong(before)
        if abs(more) < 1e-9 * _wrong(before):  # Lost in rounding, so count only right phases that it spoils.
            more = _wrong(added(before * (np.arange(modulus) < (modulus + 1) // 2), own))
        hazard = -math.log1p(-min(max(more, 0) / (1 - _wrong(before)), 1 - 1e-12))
        shares[cause] = _Share(-math.expm1(-hazard / causes[cause]), *background)
    return shares


def _spoils(cause: Cause, share: _Share) -> Floats:
    """The chance that each miss turns a right bit wrong, by the kept phase. Shape (misses, phases)."""
    modulus = len(share.kept)
    phase, half = np.arange(modulus), (modulus + 1) // 2
    turns = (phase < half) & ((phase + cause.errors.misses[:, None] * cause.weight) % modulus >= half)
    return turns @ circulant(share.redrawn)


def _with_same_input(cause: Cause, share: _Share, attempts: int) -> Floats:
    """Shape (settings, attempts + 1), up to a factor on all but the first."""
    errors, spoils = cause.errors, _spoils(cause, share)
    # Each bin of phases is stood for by the one that fails most, with a mass that gives the bin's failures.
    failures = share.kept * (errors.law @ spoils)
    bins = np.array_split(np.arange(len(failures)), _PHASE_BINS)
    phases = [own[failures[own].argmax()] for own in bins]
    masses = share.kept[phases] * [failures[own].sum() for own in bins] / np.maximum(failures[phases], 1e-300)
    spoils, kinds = np.unique(spoils[:, phases], axis=1, return_inverse=True)
    masses, shared = np.bincount(kinds.ravel(), masses), errors.same_input
    # A repeat also has its true value at the same place in a coarse code.
    places = np.unique(np.linspace(-(errors.step // 2), errors.step // 2, _CODE_PLACES).round())
    by_state = np.zeros((len(shared.values), attempts + 1))
    for misses in (np.flatnonzero((errors.misses - place) % errors.step == 0) for place in places):
        for state, (values, laws) in enumerate(zip(shared.values, shared.laws, strict=True)):
            chances = np.minimum(errors.step * laws[:, misses] @ spoils[misses], 1)
            by_state[state] += values @ (masses @ independent(chances, attempts))
    return shared.states @ by_state


def _calibrated(kills: Floats, chances: Floats, chance: float) -> Floats:
    """So that on average it fails an attempt with the chance that the convolution gave it."""
    return scaled(kills, chance / max(float(np.sum(chances * leading(kills)[..., 0])), 1e-300))


def _repeating(causes: Causes, shares: dict[Cause, _Share], lanes: int, attempts: int) -> list[Floats]:
    kills = {cause: _with_same_input(cause, share, attempts) for cause, share in shares.items()}
    groups = []
    for group, number in causes.by_input.items():
        first = group[0].errors
        settings, run = (
            (first.states.settings, first.states.run) if isinstance(first, Misreads) else (np.ones(1), 1)
        )
        own = reduce(either, (_calibrated(kills[cause], settings, shares[cause].chance) for cause in group))
        groups.append(any_of(settings @ any_of(own, run), number * lanes // run))
    return groups


def _with_new_input(cause: Cause, share: _Share, shared: Shared) -> Floats:
    """The chance that it fails an attempt, for each value of what the chip holds."""
    chances = shared.laws[0] @ (_spoils(cause, share) @ share.kept)
    mean = float(shared.values[0] @ chances)
    return np.minimum(chances * (share.chance / mean), 1) if mean else np.full(len(chances), share.chance)


def _sharing(
    groups: Counter[tuple[Cause, ...]],
    shares: dict[Cause, _Share],
    what: Callable[[Any], Shared],
    attempts: int,
) -> list[Floats]:
    """For groups of causes that have only one error of the chip in common."""
    chances = {c: _with_new_input(c, shares[c], what(c.errors)) for c in dict.fromkeys(chain(*groups))}
    kills = []
    for group, number in groups.items():
        together = reduce(lambda a, b: a + b * (1 - a), (chances[cause] for cause in group))
        kills.append(any_of(what(group[0].errors).values[0] @ independent(together, attempts), number))
    return kills


def _own_failures(law: PhaseLaw, lanes: int, attempts: int, resends: bool) -> Floats:
    """The scheme's. A new ciphertext draws new noise, but a long key makes all of them noisier."""
    chance = lanes * _wrong(law.chances)
    if not resends:
        return scaled(np.eye(attempts + 1)[attempts], chance)
    keys = np.linspace(-30, 30, 601)
    masses = norm.pdf(keys) / norm.pdf(keys).sum()
    chances = norm.cdf(ndtri(chance / lanes) * np.exp(-law.key_spread * keys / 2))
    return masses @ independent(np.minimum(chances * chance / (masses @ chances), 1), attempts)


def _past_the_crc(rejections: Floats, crc_bits: int, lanes: int) -> Floats:
    """A wrong message that passes the CRC ends the retries."""
    passes = undetected_share(crc_bits, lanes, float(rejections[0]))
    reached = rejections * (1 - passes) ** np.arange(len(rejections))
    return reached + passes * np.append(0, np.cumsum(reached)[:-1])


def _correlated(chance: float, persistence: float, attempts: int) -> Floats:
    """For a coefficient that fails when one normal error is too large, of which a part stays."""
    kept = np.linspace(-38, 38, 7601)
    chances = norm.cdf(
        ndtri(chance / 2), -np.abs(kept) * math.sqrt(persistence), math.sqrt(max(1 - persistence, 1e-12))
    )
    return _calibrated(
        norm.pdf(kept) / norm.pdf(kept).sum() @ independent(np.asarray(chances), attempts),
        np.ones(()),
        chance,
    )


def _depths(failures: Floats, numbers: Counter[Cause], shares: dict[Cause, _Share], lanes: int) -> Floats:
    """Of a normal that strays as often as the reads that matter may. A retry deepens only the fixed part."""
    analog = {
        cause: shares[cause].chance
        for cause in numbers
        if isinstance(cause.errors, Misreads) and cause.errors.spread
    }
    if not analog:
        return np.zeros(len(failures))
    reads = lanes * sum(
        numbers[cause] for cause, chance in analog.items() if chance >= max(analog.values()) / 10
    )
    first = -math.log1p(-min(failures[0], 1 - 1e-12)) / reads
    return -ndtri(np.clip(first * (failures / failures[0]) ** _persistence(numbers), 1e-300, 1) / 2)


def failure_tail(point: Point) -> Tail:
    """For up to ``MOST_RETRIES``, and a plan with one bank whose lanes are the product's coefficients."""
    point.check()
    experiment, noise = point
    (bank,), (errors,), (circuits,) = experiment.plan.banks, circuit_errors(experiment), experiment.circuits
    causes, numbers = find_causes(experiment.scheme, bank, errors, circuits, noise), Counter[Cause]()
    for group, number in causes.by_input.items():
        numbers.update({cause: number * times for cause, times in Counter(group).items()})
    law, lanes, policy = experiment.scheme.phase_law(), bank.product.lanes, POLICIES[experiment.policy]
    shares, attempts = _shares(law.chances, numbers), min(experiment.max_retries, MOST_RETRIES) + 1
    coherence = Coherence(causes.by_hardware, len(bank.layout.groups))
    analog = [cause for cause in shares if isinstance(cause.errors, Misreads)]
    if in_step := bool(bank.rounds) and coherence.matters():
        apart = sum(numbers[cause] * shares[cause].chance for cause in analog)
        factor = -math.log1p(-coherence.chance(law.chances)) / max(apart, 1e-300)
        shares |= {
            cause: replace(shares[cause], chance=min(factor * shares[cause].chance, 0.5)) for cause in analog
        }

    def rates(kills: list[Floats], attempts: int) -> Floats:
        return leading(reduce(either, kills, _own_failures(law, lanes, attempts, policy.resends)))

    repeats = 1 if any(policy) else attempts
    rejections = rates(_repeating(causes, shares, lanes, repeats), repeats)
    if any(policy):
        columns = Counter({group: number * lanes for group, number in causes.by_hardware.items()})
        later = rates(_sharing(columns, shares, attrgetter("new_input"), attempts), attempts)
        rejections = later * (rejections[0] / later[0])
    # Each further view of what attempts share misses the others' part, so the worst is the closest.
    if causes.by_converter:
        later = rates(_sharing(causes.by_converter, shares, attrgetter("same_converter"), attempts), attempts)
        rejections = np.minimum(np.maximum(rejections, later), rejections[0])
    if in_step and (chance := min(sum(numbers[cause] * shares[cause].chance for cause in analog), 0.5)):
        persistence = coherence.persistence(any(policy), ndtri(chance / 2))
        together = leading(any_of(_correlated(chance, persistence, attempts), lanes))
        rejections = np.minimum(np.maximum(rejections, together), rejections[0])
    failures = np.minimum(_past_the_crc(rejections, experiment.crc_bits, lanes), 1)
    return Tail(tuple(failures.tolist()), tuple(_depths(failures, numbers, shares, lanes).tolist()))
