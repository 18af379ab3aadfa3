"""A crossbar that holds a user's matrix in place of a secret key."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from device_models.array_types import Ints
from saber_link.chip.chip import Chip
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.compiler import compile_matrix_plan, compile_plan
from saber_link.mapping.design import MatrixSizes
from saber_link.mapping.plan import Plan
from saber_link.mapping.programming import input_bits
from saber_link.numerics.modular_pmf import centred
from xbarlab._campaign.schema import Value
from xbarlab._hardware.blocks.bank import BankBlocks
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._readers.spice_files import UserFile


class MatrixCrossbar(Crossbar):
    """The arrays and circuits that some settings describe, as many as a matrix of these sizes needs."""

    def __init__(
        self, values: Mapping[str, Value], files: Mapping[str, UserFile], sizes: MatrixSizes
    ) -> None:
        self._sizes = sizes
        super().__init__(values, files)

    def _compile_plans(self) -> list[Plan]:
        return [compile_matrix_plan(self._sizes, self.design)]

    def _with_values(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Crossbar:
        return MatrixCrossbar(values, files, self._sizes)

    def _size_blocks(self, files: Mapping[str, UserFile]) -> list[BankBlocks]:
        """Return its blocks, with the scheme's own column, whose bench covers cells of any density too."""
        key_bound = compile_plan(self.scheme.operands, self.design).banks[0].product.key_bound
        return [
            replace(blocks, column=replace(blocks.column, key_bound=key_bound))
            for blocks in super()._size_blocks(files)
        ]

    def multiply(self, models: Models, inputs: Ints, matrix: Ints, rng: np.random.Generator) -> Ints:
        """Program one new chip with a matrix, and return its product with each input.

        Args:
            models: A model for each of its jobs.
            inputs: Whole numbers from 0 up, shape (inputs, rows).
            matrix: Whole numbers, shape (rows, columns).
            rng: Draws the chip, and then the noise of each read.

        Returns:
            The products as the chip computes them, shape (inputs, columns).
        """
        products = np.zeros((len(inputs), self._sizes.columns), np.int64)
        for index, bank in enumerate(self.banks):
            chip = Chip(bank, self.circuits(index, models), matrix, rng)
            for product, values in zip(products, inputs, strict=True):
                product += MatrixReader(chip, input_bits(bank, values), rng)(self.noise, rng)
        return centred(products, self.plans[0].modulus)
