"""The entry to the package: an operation's failure rate for each retry limit, computed and not sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from device_models.array_types import Floats
from saber_link.chip.experiment import TrialPoint
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.protocol import OwnNoise, as_scheme
from saber_link.tails.causes import find_causes
from saber_link.tails.failed_attempts import first_all_fail, first_all_fail_by_either
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.limits import RateParts, doubts_about
from saber_link.tails.tile_failures import TileFailures, scheme_failures
from saber_link.tails.undetected import passing_share

MOST_RETRIES = 15
"""Rates are computed for retry limits up to this."""
_ANY_CHANGE_COUNTS = "after SACs, any change to an encryption's ciphertext counts, so it may be far too high"


@dataclass(frozen=True)
class Tail:
    """The computed failure rates of one point."""

    rates: tuple[float, ...]
    """The probability that an operation fails, for each retry limit from 0."""
    depths: tuple[float, ...]
    """How many sigmas out the reads lie on which each rate rests."""
    mean_attempts: float
    """The mean number of attempts, at the point's own retry limit."""
    doubts: tuple[tuple[str, ...], ...]
    """For each retry limit, the reasons why its rate may be over 2 bits off."""
    bit_rate: float | None = None
    """The rate of wrong message bits in a first attempt, where the operation ends in a message."""


def _counts_any_change(point: TrialPoint) -> bool:
    """Return whether an encryption must be judged as an encapsulation, which any changed ciphertext fails.

    A receiver adds up all of an encryption's errors. Those of SACs go together in ways that are not
    modelled, unless they are only the cells' read noise.
    """
    experiment = point.experiment
    if experiment.operation != "encrypt" or not experiment.banks[0].rounds:
        return False
    circuits = experiment.circuits[0]
    return bool(circuits.sac_weight_sigma or circuits.has_cell_errors or circuits.sacs or point.noise.tia)


def _tiles_by_trial_kind(point: TrialPoint, trial_kinds: Sequence[OwnNoise]) -> list[list[FirstAttempt]]:
    """Return the first attempt on each tile, for each kind of trial."""
    phase_pmfs = [kind.phases for kind in trial_kinds]
    tiles_by_kind: list[list[FirstAttempt]] = [[] for _ in trial_kinds]
    for tile in point.tiles:
        for tiles, causes in zip(tiles_by_kind, find_causes(tile, phase_pmfs), strict=True):
            tiles.append(FirstAttempt(tile.experiment, causes))
    return tiles_by_kind


def _all_wrong(tiles: Sequence[FirstAttempt], scheme_noise: OwnNoise, attempts: int) -> Floats:
    """Return the probability that some tile goes wrong in each of the first 1, 2, ... attempts."""
    failures = [
        TileFailures(tile, None if index else scheme_noise, attempts) for index, tile in enumerate(tiles)
    ]
    return reduce(first_all_fail_by_either, [tile.all_wrong() for tile in failures])


def _mean_attempts(reached_and_wrong: Floats, undetected: float, max_retries: int) -> float:
    """Return 1 plus the probability of each retry. Those past ``MOST_RETRIES`` are as likely as the last."""
    attempt_before = np.minimum(np.arange(max_retries), len(reached_and_wrong) - 1)
    retry_probabilities = (1 - undetected) * reached_and_wrong[attempt_before]
    return 1 + float(retry_probabilities.sum())


def failure_tail(point: TrialPoint) -> Tail:
    """Return a point's failure rates, for each retry limit up to its own or ``MOST_RETRIES``.

    A wrong message that passes the CRC ends the retries. Let W(r) be the probability that attempts 0 to r
    would all be wrong, and u the probability that a wrong one passes. Attempt r is made and is wrong with
    probability R(r) = W(r) * (1 - u)**r, so with a limit of r retries

        rate(r) = R(r) + u * (R(0) + ... + R(r - 1)).

    Raises:
        ModelError: If a model was not fitted for this point.
    """
    point.check()
    experiment = point.experiment
    attempts = min(experiment.max_retries, MOST_RETRIES) + 1
    counts_any_change = _counts_any_change(point)
    judged = replace(experiment, operation="encapsulate") if counts_any_change else experiment

    resends = POLICIES[experiment.policy].resends
    trial_kinds = as_scheme(experiment.scheme).own_noise(resends)
    kind_probabilities = np.array([kind.keys.sum() for kind in trial_kinds])
    tiles_by_kind = _tiles_by_trial_kind(TrialPoint(judged, point.noise), trial_kinds)
    kinds = list(zip(tiles_by_kind, trial_kinds, strict=True))
    all_wrong = kind_probabilities @ [_all_wrong(tiles, kind, attempts) for tiles, kind in kinds]

    passing = passing_share(experiment, float(all_wrong[0]))
    undetected = passing.total
    reached_and_wrong = all_wrong * (1 - undetected) ** np.arange(attempts)
    wrong_earlier = np.append(0, np.cumsum(reached_and_wrong)[:-1])
    rates = np.minimum(reached_and_wrong + undetected * wrong_earlier, 1)

    commonest_tiles = tiles_by_kind[kind_probabilities.argmax()]
    depths = np.max([tile.depths(rates) for tile in commonest_tiles], axis=0)
    bit_rate = None
    if not OPERATIONS[judged.operation].compares:
        bit_rate = float(kind_probabilities @ [tiles[0].bit_rate(kind.bit_rate) for tiles, kind in kinds])

    of_scheme = kind_probabilities @ [
        first_all_fail(scheme_failures(kind, resends, attempts)) for kind in trial_kinds
    ]
    by_coincidence = passing.with_several_causes * wrong_earlier
    doubts = []
    for retries, rate in enumerate(rates):
        parts = RateParts(retries, rate, of_scheme[retries], by_coincidence[retries])
        doubts.append(
            (_ANY_CHANGE_COUNTS,) if counts_any_change else doubts_about(point, commonest_tiles, parts)
        )
    return Tail(
        rates=tuple(rates.tolist()),
        depths=tuple(depths.tolist()),
        mean_attempts=_mean_attempts(reached_and_wrong, undetected, experiment.max_retries),
        bit_rate=bit_rate,
        doubts=tuple(doubts),
    )
