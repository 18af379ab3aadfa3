"""A guess at how XCRYPT's Figure 14 was computed. It is no circuit, and shares nothing with the engines.

The product is first reduced by the modulus. That value is then multiplied by a cell's error and by a TIA's,
three times over:

    result = (product mod modulus) * prod over 3 rounds of (1 + cell error) * (1 + TIA error)

No analog circuit can reduce a sum before it is converted.
"""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.protocol import Attempt, FindUndecided
from saber_link.numerics.polynomials import inner_product
from saber_link.numerics.random_streams import Seeds, normals

_ROUNDS = 3
_ERRORS_PER_ROUND = 2
"""One is a cell's, and one a TIA's."""


class Conjecture:
    """The conjecture in the shape of an ``Engine``. Both of its errors follow the cells' distribution."""

    chips_at_once = 64
    trials_at_once = 64

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        experiment = points[0].experiment
        self._distribution = experiment.circuits[0].cell.weight_distribution
        self._modulus = experiment.plan.modulus
        self._sigmas = np.array([(noise.cells.on, noise.tia) for _, noise in points], np.float32)

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Keep the keys. Nothing is fixed per chip."""
        self._keys = keys

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Work out the exact products, and return the function that draws their errors."""
        reduced_products = inner_product(operands, self._keys[owners]) % self._modulus

        def attempt(pairs: Ints, noise_seeds: Seeds, find_undecided: FindUndecided) -> Ints:
            points, inputs = pairs.T
            values = reduced_products[inputs]
            degree = values.shape[1]
            draws = normals(noise_seeds, _ROUNDS * _ERRORS_PER_ROUND * degree)
            draws = draws.reshape(len(pairs), _ROUNDS, _ERRORS_PER_ROUND, degree)
            relative_errors = self._distribution.from_normal(draws, self._sigmas[points, None, :, None])
            factors = (1 + relative_errors).prod(axis=(1, 2))
            return np.rint(values * (factors - 1)).astype(np.int64)

        return attempt
