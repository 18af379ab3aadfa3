"""Checks a user's matrix and inputs, and brings them into the form that a crossbar multiplies."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from device_models.array_types import Ints
from saber_link.mapping.design import MatrixSizes
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.matrix_crossbar import MatrixCrossbar
from xbarlab._hardware.processes import with_pdk_defaults
from xbarlab._hardware.sweep import Point
from xbarlab._readers.spice_files import UserFile

_LARGEST_MAGNITUDE = 2**16
_MOST_ENTRIES = 2**22
"""A chip for a larger matrix would take gigabytes."""
_POLYNOMIAL_KEYS = {"array.multiplier": "schoolbook", "operation": "decrypt"}
"""Any other value of these keys has a meaning only for a scheme's polynomials."""


def _whole_numbers(name: str, given: ArrayLike, dimensions: tuple[int, ...], shapes: str) -> Ints:
    """Return an argument as 64-bit integers, or raise a CampaignError that names it."""
    try:
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise CampaignError(f"{name} must be an array of whole numbers, of shape {shapes}") from None
    if values.ndim not in dimensions or not values.size:
        raise CampaignError(f"{name} must have the shape {shapes}, and not {values.shape}")
    if not np.isfinite(values).all() or (values != np.rint(values)).any():
        raise CampaignError(f"{name} must hold whole numbers; scale and round it first")
    if np.abs(values).max() >= _LARGEST_MAGNITUDE:
        raise CampaignError(f"{name} reaches {np.abs(values).max():.0f}, and may have at most 16 bits")
    return values.astype(np.int64)


class MatrixProduct:
    """One product of inputs and a matrix, with the hardware that a design needs for it.

    Attributes:
        exact: The product without errors.
        point: The design's point, with a crossbar that holds the matrix.
    """

    def __init__(
        self, inputs: ArrayLike, matrix: ArrayLike, point: Point, files: Mapping[str, UserFile]
    ) -> None:
        inputs = _whole_numbers("inputs", inputs, (1, 2), "(rows,) or (inputs, rows)")
        matrix = _whole_numbers("matrix", matrix, (2,), "(rows, columns)")
        if inputs.shape[-1] != len(matrix):
            raise CampaignError(
                f"each input has {inputs.shape[-1]} values, but the matrix has {len(matrix)} rows"
            )
        for key, value in _POLYNOMIAL_KEYS.items():
            if point.settings[key] != value:
                raise CampaignError(f'a plain matrix product needs {key} = "{value}"')
        self.exact: Ints = inputs @ matrix

        # Rows that are never driven fill the last array, so that its circuits stay those of the design.
        array_rows = point.settings.array.rows
        spare_rows = math.ceil(len(matrix) / array_rows) * array_rows - len(matrix)
        self._matrix = np.pad(matrix, [(0, spare_rows), (0, 0)])
        if self._matrix.size > _MOST_ENTRIES:
            raise CampaignError(f"the matrix may have {_MOST_ENTRIES:,} entries; multiply it in parts")
        lowest_input = min(int(inputs.min()), 0)
        self._inputs = np.pad(np.atleast_2d(inputs) - lowest_input, [(0, 0), (0, spare_rows)])
        self._digital_part = lowest_input * matrix.sum(axis=0)

        sizes = MatrixSizes(
            rows=len(self._matrix),
            columns=matrix.shape[1],
            largest_entry=max(int(np.abs(matrix).max()), 1),
            input_bits=max(int(self._inputs.max()).bit_length(), 1),
        )
        try:
            self._crossbar = MatrixCrossbar(with_pdk_defaults(point.values, files), files, sizes)
        except ImpossibleDesignError as error:
            raise CampaignError(f"this design cannot multiply such numbers: {error}") from None
        self.point = replace(point, architecture=self._crossbar)

    def on_a_chip(self, models: Models, rng: np.random.Generator) -> Ints:
        """Return the product as one new chip computes it, in the shape of ``exact``."""
        outputs = self._crossbar.multiply(models, self._inputs, self._matrix, rng) + self._digital_part
        return outputs.reshape(self.exact.shape)
