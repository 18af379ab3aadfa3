"""What trials ask of an engine."""

from collections.abc import Callable, Sequence
from typing import Protocol

from device_models.array_types import Bools, Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.numerics.random_streams import Seeds

BATCH_BYTES = 20 << 20
"""For each large array of an engine, so that a batch stays near the cache."""


FindUndecided = Callable[[Ints, Ints], Bools]
"""Given the least and the most error of each output, which of them the verdicts depend on."""


Attempt = Callable[[Ints, Seeds, FindUndecided], Ints]
"""Reads each pair of point and input with its seed's noise, and gives errors of shape (pairs, degree).

They are before the plan's division. Where there is no doubt,
any error between the least and the most will do.
"""


class Engine(Protocol):
    """Made for some points with one tile. No result may depend on what else is in its batch."""

    chips_at_once: int
    trials_at_once: int

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        """Make a chip for each key, in place of those before. ``writes`` seed programming errors apart."""

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Drive those chips, in rising order, with these inputs."""


EngineType = Callable[[Sequence[TrialPoint]], Engine]
