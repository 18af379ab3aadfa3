"""The coordinates in which sizing takes its steps: the logarithms of the values that are free to change."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from device_models.array_types import Floats
from xbarlab._analyses.sizing.variables import Variable
from xbarlab._base.rounding import significant

Values = Mapping[str, float]
"""These are the values of the sized keys."""

_READ_TIME = "array.read_time"
_SETTLING_TIME = "tia.settling_time"
_LEAST_WINDOW = 1e-10
_DIGITS = 4


class Space:
    """Steps between choices of values.

    Noise goes as a power of the time that is left of a read after its settling, and not of the read time. So
    that is the read time's coordinate, and a longer settling lengthens the read.

    Attributes:
        free: The variables whose bounds differ, in the order of a step's entries.
    """

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.free = [variable for variable in variables if variable.lowest < variable.highest]

    @staticmethod
    def _origin(key: str, values: Values) -> float:
        """Return the value from which a key's coordinate is counted."""
        return values[_SETTLING_TIME] if key == _READ_TIME else 0.0

    def position(self, values: Values) -> Floats:
        """Return the coordinates of some values."""
        return np.log([values[it.key] - self._origin(it.key, values) for it in self.free])

    def moved(self, values: Values, step: Floats) -> Values:
        """Return the values after a step, rounded and within their bounds."""
        moved = dict(values)
        targets = zip(self.free, (self.position(values) + step).tolist(), strict=True)
        for variable, coordinate in sorted(targets, key=lambda target: target[0].key == _READ_TIME):
            value = significant(self._origin(variable.key, moved) + math.exp(coordinate), _DIGITS)
            moved[variable.key] = min(max(value, variable.lowest), variable.highest)
        return moved

    def room(self, values: Values, reach: Floats | float) -> tuple[Floats, Floats]:
        """Return the lowest and the highest step within the bounds, and no longer than ``reach``."""
        origins = np.array([self._origin(it.key, values) for it in self.free])
        lowest = np.array([it.lowest for it in self.free]) - origins
        lowest = np.where(origins > 0, np.maximum(lowest, _LEAST_WINDOW), lowest)
        highest = np.array([it.highest for it in self.free]) - origins
        position = self.position(values)
        return np.clip(np.log(lowest) - position, -reach, 0), np.clip(np.log(highest) - position, 0, reach)
