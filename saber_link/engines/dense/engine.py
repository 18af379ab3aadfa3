"""Runs batches through a reader that works out every read of one chip and one input. It serves any design."""

from collections.abc import Callable, Sequence

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.engines.protocol import Attempt, FindUndecided
from saber_link.mapping.programming import input_bits
from saber_link.numerics.polynomials import inner_product
from saber_link.numerics.random_streams import Seeds, generator

Read = Callable[[ReadNoise, np.random.Generator], Ints]
Reader = Callable[[Chip, Bools, np.random.Generator], Read]


class DenseEngine:
    """For points that differ only in read noise."""

    chips_at_once, trials_at_once = 1, 2

    def __init__(self, points: Sequence[TrialPoint], reader: Reader = MatrixReader) -> None:
        self._experiment, self._reader = points[0].experiment, reader
        self._noises = [point.noise for point in points]

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        writing = None if writes is None else generator(writes[0])
        (self._key,), rng = keys.astype(np.int64), generator(seeds[0])
        banks = zip(self._experiment.plan.banks, self._experiment.circuits, strict=True)
        self._chips = [Chip(bank, circuits, self._key, rng, writing) for bank, circuits in banks]

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        plan, reads = self._experiment.plan, []
        exact = inner_product(operands, self._key) * plan.divisor
        for operand, rng in zip(operands, map(generator, seeds), strict=True):
            reads.append([self._reader(chip, input_bits(chip.bank, operand), rng) for chip in self._chips])

        def product(point: int, n: int, rng: np.random.Generator) -> Ints:
            banks = zip(self._chips, reads[n], strict=True)
            return np.add.reduce(
                [
                    np.asarray(chip.bank.product.output_map @ read(self._noises[point], rng))
                    for chip, read in banks
                ]
            )

        def attempt(pairs: Ints, seeds: Seeds, doubt: FindUndecided) -> Ints:
            products = [
                product(point, n, generator(seed)) for (point, n), seed in zip(pairs, seeds, strict=True)
            ]
            return np.array(products) - exact[pairs[:, 1]]

        return attempt
