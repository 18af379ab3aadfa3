"""The general fast engine, which hands each step of a batch to its banks."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.linear.applicability import SUPPORT
from saber_link.engines.linear.bank import LinearBank
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided
from saber_link.engines.support import Support
from saber_link.numerics.random_streams import Seeds, derive

_MOST_PAIRS = 4096
"""A batch has at most this many pairs of point and input, each of which holds an error for every output."""


class LinearEngine:
    """The ``Engine`` that draws each conversion's noise once. Its points may differ only in read noise."""

    support: ClassVar[Support] = SUPPORT

    @staticmethod
    def pays_off(point: TrialPoint) -> bool:
        """Return True, since its work does not grow with the noise."""
        return True

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        experiment = points[0].experiment
        noises = [point.noise for point in points]
        self._banks = [
            LinearBank(experiment, bank, circuits, noises)
            for bank, circuits in experiment.banks_with_circuits
        ]
        bytes_per_trial = sum(bank.bytes_per_input for bank in self._banks)
        self.trials_at_once = max(1, min(BATCH_BYTES // bytes_per_trial, _MOST_PAIRS // len(points)))
        self.chips_at_once = self.trials_at_once

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make a chip for each key."""
        for index, bank in enumerate(self._banks):
            bank.program(
                keys, derive(seeds, index), None if write_seeds is None else derive(write_seeds, index)
            )

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Work out the moments of every conversion, and return the function that draws their noise."""
        driven = [
            bank.apply(owners, operands, derive(seeds, index)) for index, bank in enumerate(self._banks)
        ]

        def attempt(pairs: Ints, noise_seeds: Seeds, find_undecided: FindUndecided) -> Ints:
            errors_by_bank = [
                bank.errors(driven[index], pairs, derive(noise_seeds, index))
                for index, bank in enumerate(self._banks)
            ]
            return np.ascontiguousarray(sum(errors_by_bank[1:], errors_by_bank[0]))

        return attempt
