"""The entry to the package: an operation's failure rate for each retry limit, computed and not sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from device_models.array_types import Floats
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.schemes.crc import undetected_share
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.protocol import OwnNoise, as_scheme
from saber_link.tails.causes import find_causes
from saber_link.tails.failed_attempts import first_all_fail_by_either
from saber_link.tails.limits import doubts_about
from saber_link.tails.tile_failures import TileFailures

MOST_RETRIES = 15
"""Rates are computed for retry limits up to this."""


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


def _is_only_bounded(point: TrialPoint) -> bool:
    """Return whether only an upper bound can be computed, which counts any changed ciphertext as a failure.

    A receiver adds up all of an encryption's errors. Those of SACs go together in ways that are not
    modelled, unless they are only the cells' read noise.
    """
    experiment = point.experiment
    if experiment.operation != "encrypt" or not experiment.banks[0].rounds:
        return False
    circuits = experiment.circuits[0]
    return bool(circuits.sac_weight_sigma or circuits.has_cell_errors or circuits.sacs or point.noise.tia)


def _tiles_by_trial_kind(point: TrialPoint, trial_kinds: Sequence[OwnNoise]) -> list[list[TileFailures]]:
    """Return the failures of each tile, for each kind of trial. The first tile has the scheme's own too."""
    phase_pmfs = [kind.phases for kind in trial_kinds]
    tiles_by_kind: list[list[TileFailures]] = [[] for _ in trial_kinds]
    for tile_index, tile in enumerate(point.tiles):
        for kind_index, causes in enumerate(find_causes(tile, phase_pmfs)):
            scheme_noise = trial_kinds[kind_index] if tile_index == 0 else None
            tiles_by_kind[kind_index].append(TileFailures(tile.experiment, causes, scheme_noise))
    return tiles_by_kind


def _all_wrong(tiles: Sequence[TileFailures], attempts: int) -> Floats:
    """Return the probability that some tile goes wrong in each of the first 1, 2, ... attempts."""
    return reduce(first_all_fail_by_either, [tile.all_wrong(attempts) for tile in tiles])


def _undetected_probability(experiment: Experiment, wrong_probability: float) -> float:
    """Return the probability that a wrong attempt passes the CRC. A KEM's comparison lets none pass."""
    if OPERATIONS[experiment.operation].compares:
        return 0.0
    degree = experiment.scheme.operands.degree
    if experiment.encrypts:
        bits_per_cause = degree
    else:
        bits_per_cause = max(bank.product.output_map[:, [0]].nnz for bank in experiment.banks)
    return undetected_share(experiment.crc_bits, degree, wrong_probability, bits_per_cause)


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
    is_only_bounded = _is_only_bounded(point)
    judged = replace(experiment, operation="encapsulate") if is_only_bounded else experiment

    trial_kinds = as_scheme(experiment.scheme).own_noise(POLICIES[experiment.policy].resends)
    kind_probabilities = np.array([kind.keys.sum() for kind in trial_kinds])
    tiles_by_kind = _tiles_by_trial_kind(TrialPoint(judged, point.noise), trial_kinds)
    all_wrong = kind_probabilities @ [_all_wrong(tiles, attempts) for tiles in tiles_by_kind]

    undetected = _undetected_probability(experiment, float(all_wrong[0]))
    reached_and_wrong = all_wrong * (1 - undetected) ** np.arange(attempts)
    accepted_earlier = undetected * np.append(0, np.cumsum(reached_and_wrong)[:-1])
    rates = np.minimum(reached_and_wrong + accepted_earlier, 1)

    commonest_tiles = tiles_by_kind[kind_probabilities.argmax()]
    depths = np.max([tile.depths(rates) for tile in commonest_tiles], axis=0)
    bit_rate = None
    if not OPERATIONS[judged.operation].compares:
        bit_rate = float(kind_probabilities @ [tiles[0].bit_rate for tiles in tiles_by_kind])

    undetected_rate = undetected * float(reached_and_wrong[:-1].sum())
    doubts = list(doubts_about(experiment, rates.tolist(), depths.tolist(), undetected_rate))
    if is_only_bounded:
        doubts.append("rates of an encryption through SACs count any changed ciphertext, so are upper bounds")
    return Tail(
        rates=tuple(rates.tolist()),
        depths=tuple(depths.tolist()),
        mean_attempts=_mean_attempts(reached_and_wrong, undetected, experiment.max_retries),
        bit_rate=bit_rate,
        doubts=(tuple(doubts),) * attempts,
    )
