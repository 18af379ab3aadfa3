"""What trials ask of an engine.

An engine is made for some points, and works on a batch in three steps:

    engine.program(keys, seeds)                        # Make chips.
    attempt = engine.apply(owners, operands, seeds)    # Drive them with inputs.
    errors = attempt(pairs, seeds, find_undecided)     # Read them, once for each attempt.

The steps draw the three kinds of error in turn: fixed per chip, fixed per chip and input, and fresh per read.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.numerics.random_streams import Seeds

BATCH_BYTES = 20 << 20
"""Each large array of an engine is kept to about this size, so that a batch stays near the cache."""


FindUndecided = Callable[[Ints, Ints], Bools]
"""Given the least and the most error of each output, this says which outputs the verdicts depend on.

All three arrays have shape (pairs, degree). An engine may ask it to save work, and need not.
"""


Attempt = Callable[[Ints, Seeds, FindUndecided], Ints]
"""An attempt reads some inputs with fresh noise, and returns the error of each coefficient of their products.

Its arguments are pairs of a point's index and an input's index, shape (pairs, 2), a seed for each pair's
noise, and a ``FindUndecided``. The errors have shape (pairs, degree), and are those before the plan's
division. For an output that is not undecided, any error between the least and the most will do.
"""


def inputs_by_chip(owners: Ints) -> list[tuple[int, slice]]:
    """Return each chip that has inputs, and which they are, given the index of each input's chip.

    >>> inputs_by_chip(np.array([0, 0, 2]))
    [(0, slice(0, 2, None)), (2, slice(2, 3, None))]
    """
    chips, starts = np.unique(owners, return_index=True)
    ends = [*starts[1:].tolist(), len(owners)]
    return list(zip(chips.tolist(), map(slice, starts.tolist(), ends), strict=True))


class Engine(Protocol):
    """A way to read the chips of some points that have one tile.

    No result may depend on what else is in its batch.
    """

    chips_at_once: int
    """``program`` is given at most this many keys."""
    trials_at_once: int
    """``apply`` is given the inputs of at most this many trials."""

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make a chip for each key, in place of those before.

        Args:
            keys: The operands that the chips store, shape (chips, rank, degree).
            seeds: A seed for each chip.
            write_seeds: Separate seeds for the programming errors, if a chip is written more than once.
        """

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Drive the chips with some inputs, and return the function that reads them.

        Args:
            owners: The index of each input's chip, in rising order.
            operands: The inputs, shape (inputs, rank, degree).
            seeds: A seed for each input, for the errors that are fixed per chip and input.
        """


EngineType = Callable[[Sequence[TrialPoint]], Engine]
"""This makes an engine for some points, as an engine's class does."""
