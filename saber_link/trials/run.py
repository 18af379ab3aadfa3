"""Operations on simulated chips, with retries, in batches.

A trial's outcome is one byte: 0 if every attempt was rejected, else twice its attempts, and one more if the
CRC let a wrong message through. It depends only on the point and the trial's number.
"""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.choice import engine_for
from saber_link.engines.protocol import EngineType
from saber_link.engines.sparse.engine import SparseEngine, unit_chips
from saber_link.schemes.operations import OPERATIONS
from saber_link.trials.attempts import KEY, Batch, Decrypting, Encrypting, pieces, seeds_for
from saber_link.trials.decoding import REJECTED, RIGHT


def _retry(
    experiment: Experiment, tiles: list[Decrypting | Encrypting], batch: Batch, outcomes: Ints
) -> None:
    """Fills ``outcomes``, shape (points, trials)."""
    for number in range(experiment.max_retries + 1):
        point, trial = np.nonzero(outcomes.T == 0)[::-1]
        verdicts = np.full(len(trial), RIGHT, np.uint8)
        for tile in tiles:
            if (right := verdicts == RIGHT).any():
                verdicts[right] = tile.attempt(batch, point[right], trial[right], number)
        rejected = verdicts != RIGHT if OPERATIONS[experiment.operation].compares else verdicts == REJECTED
        outcomes[point, trial] = np.where(rejected, 0, 2 * (number + 1) + verdicts)


def _run(points: Sequence[TrialPoint], trials: range, kinds: Sequence[EngineType]) -> Ints:
    experiment, numbers = points[0].experiment, np.arange(trials.start, trials.stop)
    engines = [kind(own) for kind, *own in zip(kinds, *(point.tiles for point in points), strict=True)]
    tiles = [
        (Encrypting if tile.encrypts else Decrypting)(tile, engine)
        for tile, engine in zip(experiment.tiles, engines, strict=True)
    ]
    chips, owners = np.unique(numbers // experiment.decryptions_per_chip, return_inverse=True)
    outcomes = np.zeros((len(points), len(numbers)), np.uint8)
    for some in pieces(len(chips), engines[0].chips_at_once):
        keys = experiment.scheme.draw_keys(
            seeds_for(experiment, KEY, chips[some] // experiment.chips_per_key)
        )
        for tile in tiles:
            tile.load(keys, chips[some])
        first, end = np.searchsorted(owners, [some.start, some.stop])
        for piece in pieces(end - first, engines[0].trials_at_once):
            own = slice(first + piece.start, first + piece.stop)
            batch = Batch(keys, chips[some], owners[own] - some.start, numbers[own])
            _retry(experiment, tiles, batch, outcomes[:, own])
    return outcomes


def run_trials(points: Sequence[TrialPoint], trials: range, engine: EngineType | None = None) -> Ints:
    """Outcomes of shape (points, trials). Points share keys, ciphertexts and chips where they can."""
    groups: dict[tuple[tuple[EngineType, ...], str], list[int]] = {}
    for index, point in enumerate(points):
        point.check()
        kinds = tuple(engine or engine_for(tile) for tile in point.tiles)
        chips = unit_chips(point.experiment)[0] if set(kinds) == {SparseEngine} else point.experiment
        groups.setdefault((kinds, repr(chips)), []).append(index)
    # Freeing one large block teaches glibc to keep memory. Otherwise it hands each batch's arrays back
    # to the kernel, and faulting them in again takes as long as the arithmetic.
    np.empty(31 << 20, dtype=np.uint8)
    outcomes = np.empty((len(points), len(trials)), np.uint8)
    for (kinds, _), members in groups.items():
        outcomes[members] = _run([points[index] for index in members], trials, kinds)
    return outcomes
