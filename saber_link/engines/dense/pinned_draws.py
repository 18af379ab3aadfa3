"""Lets a caller choose some of a reader's random draws, as importance sampling does for the rare ones."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from device_models.array_types import Floats
from device_models.compiled import compiled


class Source(NamedTuple):
    """One array of draws that a reader makes."""

    name: Literal["residual", "column noise", "ON cells", "OFF cells", "buffer", "SAC noise", "TIA noise"]
    place: int | Literal["columns", "reference"]
    """This is the index of a round of SACs, or it says which columns are read."""


@compiled(fastmath=True)
def _draw_flat_normals(means: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
    values = np.empty_like(means)
    for index in range(means.size):
        values[index] = means[index] + np.sqrt(variances[index]) * rng.standard_normal()
    return values


class PinnedDraws:
    """The chosen values of some draws. All other draws stay random, and an empty one changes nothing."""

    def __init__(self) -> None:
        self._values: dict[Source, dict[tuple[int, ...], float]] = defaultdict(dict)

    def pin(self, source: Source, index: tuple[int, ...], value: float) -> None:
        """Choose one draw. The value of a normal draw is given in its sigmas."""
        self._values[source][index] = value

    def overwrite(self, source: Source, drawn: Floats) -> Floats:
        """Put the chosen values into an array of random draws, and return it."""
        for index, value in self._values.get(source, {}).items():
            drawn[index] = value
        return drawn

    def normals(self, source: Source, means: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        """Return a normal draw for each mean and variance, without the temporary arrays of numpy's own."""
        drawn = _draw_flat_normals(means.ravel(), variances.ravel(), rng).reshape(means.shape)
        for index, sigmas in self._values.get(source, {}).items():
            drawn[index] = means[index] + np.sqrt(variances[index]) * sigmas
        return drawn


NONE_PINNED = PinnedDraws()
