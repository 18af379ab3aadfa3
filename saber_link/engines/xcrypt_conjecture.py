"""A guess at how XCRYPT's Figure 14 was computed. It is no circuit, and shares nothing with the engines.

The product is first reduced by the modulus. That value is then multiplied by a cell's error and by a TIA's,
three times over. No analog circuit can reduce a sum before it is converted.
"""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.protocol import Attempt, FindUndecided
from saber_link.numerics.polynomials import inner_product
from saber_link.numerics.random_streams import Seeds, normals

_ROUNDS = 3


class Conjecture:
    """Stands where an engine would. Both errors follow the cells' law."""

    chips_at_once = trials_at_once = 64

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        self._law, self._modulus = (
            points[0].experiment.circuits[0].cell.weight_law,
            points[0].experiment.plan.modulus,
        )
        self._sigmas = np.array([(noise.cells.on, noise.tia) for _, noise in points], np.float32)

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        self._keys = keys

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        reduced = inner_product(operands, self._keys[owners]) % self._modulus

        def attempt(pairs: Ints, seeds: Seeds, doubt: FindUndecided) -> Ints:
            values, sigmas = reduced[pairs[:, 1]], self._sigmas[pairs[:, 0], None, :, None]
            drawn = normals(seeds, 2 * _ROUNDS * values.shape[1]).reshape(len(pairs), _ROUNDS, 2, -1)
            factors = (1 + self._law.from_normal(drawn, sigmas)).prod(axis=(1, 2))
            return np.rint(values * (factors - 1)).astype(np.int64)

        return attempt
