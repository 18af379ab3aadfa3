"""The engine of last resort. It hands each chip and input to a reader that works out every read."""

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

Reader = Callable[[ReadNoise, np.random.Generator], Ints]
"""A reader is one chip with one input applied. Each call returns its product with fresh noise."""
ReaderType = Callable[[Chip, Bools, np.random.Generator], Reader]
"""A reader is made from a chip, the input's bits, and a generator for what is fixed per chip and input."""


class DenseEngine:
    """The ``Engine`` that serves any design. Its points may differ only in read noise."""

    chips_at_once = 1
    trials_at_once = 2

    def __init__(self, points: Sequence[TrialPoint], reader: ReaderType = MatrixReader) -> None:
        self._experiment = points[0].experiment
        self._reader_type = reader
        self._noises = [point.noise for point in points]

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make every bank of one chip."""
        (self._key,) = keys.astype(np.int64)
        rng = generator(seeds[0])
        write_rng = None if write_seeds is None else generator(write_seeds[0])
        self._banks = [
            Chip(bank, circuits, self._key, rng, write_rng)
            for bank, circuits in self._experiment.banks_with_circuits
        ]

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Drive the chip with each input, and return the function that reads it."""
        exact_products = inner_product(operands, self._key) * self._experiment.plan.divisor
        readers_by_input = [
            self._make_readers(operand, generator(seed))
            for operand, seed in zip(operands, seeds, strict=True)
        ]

        def attempt(pairs: Ints, noise_seeds: Seeds, find_undecided: FindUndecided) -> Ints:
            products = [
                self._read_product(readers_by_input[input_index], self._noises[point], generator(seed))
                for (point, input_index), seed in zip(pairs, noise_seeds, strict=True)
            ]
            return np.array(products) - exact_products[pairs[:, 1]]

        return attempt

    def _make_readers(self, operand: Ints, rng: np.random.Generator) -> list[Reader]:
        """Return a reader for each bank, with this input applied."""
        return [self._reader_type(chip, input_bits(chip.bank, operand), rng) for chip in self._banks]

    def _read_product(self, readers: list[Reader], noise: ReadNoise, rng: np.random.Generator) -> Ints:
        """Read each bank once, and return the product that they make together, shape (degree,)."""
        parts = [
            np.asarray(chip.bank.product.output_map @ read(noise, rng))
            for chip, read in zip(self._banks, readers, strict=True)
        ]
        return np.add.reduce(parts)
