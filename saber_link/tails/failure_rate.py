"""Failure rates that are computed and not sampled.

Each cause of error gets its share of the failures. Retries then follow from how much of it attempts share.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import ndtri
from scipy.stats import norm

from device_models.array_types import Floats
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.schemes.crc import undetected_share
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.protocol import OwnNoise
from saber_link.tails.attribution import Share, chance_of, find_shares, hits_by_output, persistence
from saber_link.tails.causes import Cause, CauseGroups, Causes, Hit, find_causes
from saber_link.tails.code_errors import Misreads
from saber_link.tails.correlated_errors import Coherence
from saber_link.tails.failed_attempts import (
    any_of,
    calibrated,
    either,
    independent,
    leading,
    leading_of_either,
    scaled,
)
from saber_link.tails.limits import doubts_about
from saber_link.tails.retries import Retries

MOST_RETRIES = 15
_LIGHT_SHARE = 0.1


@dataclass(frozen=True)
class Tail:
    """Tuples have an entry per retry budget, from 0."""

    rates: tuple[float, ...]
    depths: tuple[float, ...]
    """How many sigmas out the reads lie on which each rate rests."""
    mean_attempts: float
    """With the whole budget."""
    bit_rate: float | None = None
    """Of wrong message bits in a first attempt, where the operation ends in a message."""
    doubts: tuple[str, ...] = ()
    """Each reason why these rates are unreliable."""


def _own_failures(own: OwnNoise, resends: bool, attempts: int) -> Floats:
    """The scheme's. A new ciphertext draws new noise, but a long key makes all of them noisier."""
    keys = own.keys / own.keys.sum()
    if resends:
        return keys @ independent(own.failures, attempts)
    return scaled(np.eye(attempts + 1)[attempts], float(keys @ own.failures))


def _correlated(chance: float, persistence: float, attempts: int) -> Floats:
    """For a coefficient that fails when one normal error is too large, of which a part stays."""
    kept = np.linspace(-38, 38, 7601)
    chances = norm.cdf(
        ndtri(chance / 2), -np.abs(kept) * math.sqrt(persistence), math.sqrt(max(1 - persistence, 1e-12))
    )
    kills = norm.pdf(kept) / norm.pdf(kept).sum() @ independent(np.asarray(chances), attempts)
    return calibrated(kills, np.ones(()), chance)


def _adding_up(hits: Mapping[Hit, int], shares: Mapping[Hit, Share], has_sums: bool) -> set[Hit]:
    """Those whose errors fail an output by their sum. Of columns, that is the light ones, if they matter."""
    analog = {
        hit: number * shares[hit].chance for hit, number in hits.items() if isinstance(hit.errors, Misreads)
    }
    if has_sums:
        return set(analog)
    light = {hit for hit in analog if abs(hit.weight) < len(hit.output.phases) / 6}
    return light if sum(analog[hit] for hit in light) > _LIGHT_SHARE * sum(analog.values()) else set()


class _Tile:
    def __init__(self, experiment: Experiment, causes: Causes, own: OwnNoise | None) -> None:
        """Only one tile of an operation is given the scheme's own failures."""
        self._experiment, self._causes, self._own = experiment, causes, own
        self._numbers = self._causes.numbers
        outputs = hits_by_output(self._numbers)
        shares = find_shares(outputs)
        self._in_step: list[tuple[Coherence, float, int]] = []
        # Other maps scatter a line's errors, so that they do not add up.
        for output, hits in (
            outputs.items() if not self._experiment.encrypts and self._experiment.plan.divisor == 1 else ()
        ):
            analog = _adding_up(hits, shares, has_sums := bool(experiment.banks[0].rounds))
            if (coherence := Coherence(causes, output, analog)).matters():
                apart = sum(hits[hit] * shares[hit].chance for hit in analog)
                factor = -math.log1p(-coherence.chance()) / max(apart, 1e-300)
                factor = factor if has_sums else max(factor, 1)
                shares |= {
                    hit: replace(shares[hit], chance=min(factor * shares[hit].chance, 0.5)) for hit in analog
                }
                self._in_step.append((coherence, min(factor * apart, 0.5), output.number))
        hazard = sum(
            -output.number * number * math.log1p(-min(shares[hit].chance, 1 - 1e-12))
            for output, hits in outputs.items()
            for hit, number in hits.items()
        )
        bits = experiment.scheme.operands.degree
        self.bit_rate = min((own.bit_rate if own else 0) - math.expm1(-hazard / bits), 0.5)
        self._alone = {cause: min(chance_of(cause, shares), 1 - 1e-12) for cause in self._numbers}
        self._retries = Retries(self._alone, shares)
        factor = 1.0 if self._in_step else self._retries.clustering(self._causes.by_hardware, self._alone)
        self._chances = {
            cause: chance * (factor if isinstance(cause.errors, Misreads) else 1)
            for cause, chance in self._alone.items()
        }

    def _rates(self, kills: list[Floats], attempts: int) -> Floats:
        resends = POLICIES[self._experiment.policy].resends
        own = _own_failures(self._own, resends, attempts) if self._own else np.eye(attempts + 1)[0]
        return leading(reduce(either, kills, own))

    def _sharing(self, groups: CauseGroups, what: str, attempts: int) -> Floats:
        return self._rates(self._retries.sharing(groups, self._alone, what, attempts), attempts)

    def _rewritten(self, new_input: bool, attempts: int) -> list[Floats]:
        """Views of a tile whose programming errors are new in each attempt."""
        views = [self._retries.sharing(self._causes.by_hardware, self._chances, "new_write", attempts)]
        if not new_input:
            each = CauseGroups({(cause,): number for cause, number in self._numbers.items()})
            views.append(self._retries.sharing(each, self._chances, "same_state", attempts))
        return [self._rates(kills, attempts) for kills in views]

    def rejections(self, attempts: int) -> Floats:
        """The chance that the first attempt goes wrong, that the first two do, and so on."""
        experiment, causes = self._experiment, self._causes
        new_input = any(POLICIES[experiment.policy])
        rewritten = experiment.encrypts and any(own.programming for own in experiment.circuits)
        repeats = 1 if new_input or rewritten else attempts
        rates = self._rates(self._retries.repeating(causes.by_input, self._chances, repeats), repeats)
        # Each view of what attempts share misses the others' part, so the worst is the closest.
        views, first = [rates], rates[0]
        if repeats < attempts:
            views = (
                self._rewritten(new_input, attempts)
                if rewritten
                else [self._sharing(causes.by_hardware, "new_input", attempts)]
            )
            views = [view * (first / view[0]) if view[0] else view for view in views]
        if causes.by_converter:
            views.append(self._sharing(causes.by_converter, "same_converter", attempts))
        for coherence, chance, number in self._in_step:
            if chance:
                kept = coherence.persistence(new_input, ndtri(chance / 2))
                views.append(leading(any_of(_correlated(chance, kept, attempts), number)))
        return np.minimum(np.max(views, axis=0), first)

    def depths(self, rates: Floats) -> Floats:
        """Of a normal that strays as often as the reads that matter. A retry deepens only its fixed part."""
        analog = Counter[Cause](
            {c: n for c, n in self._numbers.items() if isinstance(c.errors, Misreads) and c.errors.spread}
        )
        if not analog:
            return np.zeros(len(rates))
        most = max(self._alone[cause] for cause in analog)
        reads = sum(number for cause, number in analog.items() if self._alone[cause] >= most / 10)
        first = -math.log1p(-min(rates[0], 1 - 1e-12)) / reads
        return -ndtri(np.clip(first * (rates / rates[0]) ** persistence(self._numbers), 1e-300, 1) / 2)


def is_only_bounded(point: TrialPoint) -> bool:
    """A receiver adds up all of an encryption's errors, and those of SACs go together in ways not modelled.

    Then any changed ciphertext counts as a failure.
    """
    (experiment, noise), circuits = point, point.experiment.circuits[0]
    steady = circuits.sac_weight_sigma or circuits.has_cell_errors or circuits.sacs or noise.tia
    return experiment.operation == "encrypt" and bool(experiment.banks[0].rounds and steady)


def failure_tail(point: TrialPoint) -> Tail:
    """For up to ``MOST_RETRIES``."""
    point.check()
    experiment = point.experiment
    attempts = min(experiment.max_retries, MOST_RETRIES) + 1
    judged = (
        TrialPoint(replace(experiment, operation="encapsulate"), point.noise)
        if is_only_bounded(point)
        else point
    )
    noises = experiment.scheme.own_noise(POLICIES[experiment.policy].resends)
    by_tile = [
        [
            _Tile(tile.experiment, causes, None if index else own)
            for own, causes in zip(noises, find_causes(tile, (own.phases for own in noises)), strict=True)
        ]
        for index, tile in enumerate(judged.tiles)
    ]
    kinds, by_kind = np.array([own.keys.sum() for own in noises]), list(zip(*by_tile, strict=True))
    rejections = kinds @ [reduce(leading_of_either, (t.rejections(attempts) for t in own)) for own in by_kind]
    # A wrong message that passes the CRC ends the retries.
    passes = 0.0
    if not OPERATIONS[experiment.operation].compares:
        output_columns = (bank.product.output_map[:, [0]] for bank in experiment.banks)
        degree = experiment.scheme.operands.degree
        reach = degree if experiment.encrypts else max(output_column.nnz for output_column in output_columns)
        passes = undetected_share(experiment.crc_bits, degree, float(rejections[0]), reach)
    reached = rejections * (1 - passes) ** np.arange(attempts)
    failures = np.minimum(reached + passes * np.append(0, np.cumsum(reached)[:-1]), 1)
    retried = (1 - passes) * reached[np.minimum(np.arange(experiment.max_retries), attempts - 1)]
    depths = np.max([tile.depths(failures) for tile in by_kind[kinds.argmax()]], axis=0)
    bit_rate = float(kinds @ [tile.bit_rate for tile in by_tile[0]])
    undetected = passes * float(reached[:-1].sum())
    doubts = list(doubts_about(experiment, failures.tolist(), depths.tolist(), undetected))
    if is_only_bounded(point):
        doubts.append("rates of an encryption through SACs count any changed ciphertext, so are upper bounds")
    tail = Tail(
        tuple(failures.tolist()), tuple(depths.tolist()), 1 + float(retried.sum()), None, tuple(doubts)
    )
    return tail if OPERATIONS[judged.experiment.operation].compares else replace(tail, bit_rate=bit_rate)
