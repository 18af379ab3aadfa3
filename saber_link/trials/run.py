"""Runs trials on simulated chips, in batches and with retries.

A trial's outcome is one byte, as ``tally`` describes. It depends only on the point and the trial's number.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.choice import engine_for
from saber_link.engines.protocol import Engine, EngineType
from saber_link.engines.sparse.engine import SparseEngine, unit_chips
from saber_link.schemes.operations import OPERATIONS
from saber_link.trials.attempts import EncryptingTile, StoredKeyTile
from saber_link.trials.batches import Batch, SeedPurpose, even_slices, seeds_for
from saber_link.trials.decoding import REJECTED, RIGHT
from saber_link.trials.tally import UNRESOLVED, accepted_outcomes

_LARGE_BLOCK_BYTES = 31 << 20
"""This is just under 32 MiB, the largest freed block from which glibc learns to keep memory."""


def run_trials(points: Sequence[TrialPoint], trials: range, engine: EngineType | None = None) -> Ints:
    """Run the same trials at each point. Points share keys, inputs and chips where they can.

    Args:
        points: The experiments to run, each with its read noise.
        trials: The numbers of the trials.
        engine: The engine for every tile. By default each tile gets the one that suits it.

    Returns:
        The outcomes, shape (points, trials), for `Tally.of`.
    """
    points_sharing_chips: dict[tuple[tuple[EngineType, ...], str], list[int]] = defaultdict(list)
    for index, point in enumerate(points):
        point.check()
        engine_types = tuple(engine or engine_for(tile) for tile in point.tiles)
        shared = point.experiment
        if set(engine_types) == {SparseEngine}:
            # This engine can scale one chip's errors to several programming sigmas.
            shared, _ = unit_chips(shared)
        points_sharing_chips[engine_types, repr(shared)].append(index)

    # Freeing one large block teaches glibc to keep memory. Otherwise it hands each batch's arrays back
    # to the kernel, and faulting them in again takes as long as the arithmetic.
    np.empty(_LARGE_BLOCK_BYTES, dtype=np.uint8)

    outcomes = np.empty((len(points), len(trials)), np.uint8)
    for (engine_types, _), indices in points_sharing_chips.items():
        outcomes[indices] = _run_on_shared_chips([points[index] for index in indices], trials, engine_types)
    return outcomes


def _make_engines(points: Sequence[TrialPoint], engine_types: Sequence[EngineType]) -> list[Engine]:
    """Return an engine for each tile, which serves that tile of all the points."""
    tiles_by_point = [point.tiles for point in points]
    engines = []
    for tile, engine_type in enumerate(engine_types):
        engines.append(engine_type([tiles[tile] for tiles in tiles_by_point]))
    return engines


def _run_on_shared_chips(
    points: Sequence[TrialPoint], trials: range, engine_types: Sequence[EngineType]
) -> Ints:
    """Return the outcomes, shape (points, trials), of points that can share their chips."""
    experiment = points[0].experiment
    workload = experiment.scheme
    engines = _make_engines(points, engine_types)
    tiles = []
    for tile_experiment, engine in zip(experiment.tiles, engines, strict=True):
        tile_type = EncryptingTile if tile_experiment.encrypts else StoredKeyTile
        tiles.append(tile_type(tile_experiment, workload, engine))

    trial_numbers = np.arange(trials.start, trials.stop)
    all_chips, chip_of_trial = np.unique(
        trial_numbers // experiment.decryptions_per_chip, return_inverse=True
    )
    outcomes = np.full((len(points), len(trial_numbers)), UNRESOLVED, np.uint8)
    for chips in even_slices(len(all_chips), engines[0].chips_at_once):
        chip_numbers = all_chips[chips]
        key_numbers = chip_numbers // experiment.chips_per_key
        keys = workload.draw_keys(seeds_for(experiment, SeedPurpose.KEY, key_numbers))
        for tile in tiles:
            tile.load(keys, chip_numbers)

        first_trial, end_trial = np.searchsorted(chip_of_trial, [chips.start, chips.stop])
        for piece in even_slices(end_trial - first_trial, engines[0].trials_at_once):
            in_batch = slice(first_trial + piece.start, first_trial + piece.stop)
            batch = Batch(keys, chip_numbers, chip_of_trial[in_batch] - chips.start, trial_numbers[in_batch])
            _attempt_until_accepted(experiment, tiles, batch, outcomes[:, in_batch])
    return outcomes


def _attempt_until_accepted(
    experiment: Experiment, tiles: Sequence[StoredKeyTile | EncryptingTile], batch: Batch, outcomes: Ints
) -> None:
    """Retry a batch's trials up to the retry limit, and fill in ``outcomes``, shape (points, trials)."""
    notices_every_error = OPERATIONS[experiment.operation].compares
    for retry in range(experiment.max_retries + 1):
        # The transpose puts the pairs in rising order of trials.
        trials, points = np.nonzero(outcomes.T == UNRESOLVED)
        verdicts = np.full(len(trials), RIGHT, np.uint8)
        for tile in tiles:
            still_right = verdicts == RIGHT
            if still_right.any():
                verdicts[still_right] = tile.attempt(batch, points[still_right], trials[still_right], retry)

        rejected = verdicts != RIGHT if notices_every_error else verdicts == REJECTED
        accepted = accepted_outcomes(attempts=retry + 1, is_wrong=verdicts != RIGHT)
        outcomes[points, trials] = np.where(rejected, UNRESOLVED, accepted)
