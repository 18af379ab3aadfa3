"""Cuts trials into batches, and gives each draw a seed that does not depend on its batch."""

import itertools
import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import Experiment
from saber_link.numerics.random_streams import Seeds, derive
from saber_link.schemes.protocol import Keys


class Batch(NamedTuple):
    """Some trials and the chips that they run on. Chips and trials are numbered across the whole run."""

    keys: Keys
    """The key of each chip."""
    chip_numbers: Ints
    """The number of each chip, shape (chips,)."""
    chip_of_trial: Ints
    """The index among those chips of each trial's, in rising order, shape (trials,)."""
    trial_numbers: Ints
    """The number of each trial, shape (trials,)."""

    def with_chip_per_trial(self, trials: Ints) -> "Batch":
        """Return the trials at these indices, each with an entry of its own for its chip and key."""
        chips = self.chip_of_trial[trials]
        return Batch(
            keys=self.keys.take(chips),
            chip_numbers=self.chip_numbers[chips],
            chip_of_trial=np.arange(len(trials)),
            trial_numbers=self.trial_numbers[trials],
        )


class SeedPurpose(IntEnum):
    """What a random stream is for. The values enter the seeds, so changing one changes every result."""

    KEY = 0
    CHIP = 1
    """Whatever is fixed per chip."""
    MESSAGE = 2
    COINS = 3
    """The workload's randomness in drawing an input."""
    ROTATION = 4
    INPUT = 5
    """Whatever is fixed per chip and input."""
    READ_NOISE = 6
    WRITE = 7
    """The programming errors of a tile that is written for each attempt."""
    ENCRYPTING_TILE = 8
    """This sets all streams of an encrypting tile's hardware apart from a decrypting one's."""


def seeds_for(experiment: Experiment, purpose: SeedPurpose, numbers: Ints, *labels: int) -> Seeds:
    """Return a seed for each of the keys, chips or trials with these numbers, and for any further labels."""
    root_seeds = np.full(len(numbers), experiment.seed, np.uint64)
    return derive(root_seeds, purpose, numbers, *labels)


def even_slices(length: int, longest: int) -> list[slice]:
    """Cut a length into as few slices as will do, of nearly equal size.

    >>> even_slices(10, longest=4)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = math.ceil(length / longest)
    edges = np.linspace(0, length, count + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]
