"""What every scenario of one point has in common, worked out once."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from error_models.column import ColumnModel
from saber_link.chip.calibration import Trim, amplifier_trim_range, column_trim_range, trim_step
from saber_link.chip.chip import Chip, ChipSacs
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import TrialPoint
from saber_link.importance.high_counts import least_high_counts
from saber_link.importance.local.hardware import Fields, describe_hardware
from saber_link.importance.tags import Significance, phase_shifts, significances
from saber_link.mapping.plan import Bank, LinearMap
from saber_link.schemes.protocol import as_scheme

_REMEMBERED_LINES = 4096
_BIT_LINE_IMPORTANCE = 0.03


class Summand(NamedTuple):
    """A low-significance conversion whose error adds to a coefficient of the product."""

    bank: int
    conversion: int
    column: int
    shift: float
    """An error of one ON-cell current moves the coefficient by this much."""


def _trim_fields(trim_range: Trim, circuits: Circuits) -> Fields:
    return {
        "is_trimmed": True,
        "gain_step": trim_step(trim_range.gain, circuits.trim_bits),
        "offset_step": trim_step(trim_range.offset, circuits.trim_bits),
    }


class LocalBank:
    """One bank, with what the builder needs of its plan and circuits.

    Attributes:
        tia_fields: The fields that the amplifier records of all its TIAs share.
        sacs: The SACs of one chip, for their loads, typical signals and noise.
        sac_fields: For each round, the fields that the amplifier records of its SACs share.
        largest_gains: For each stage, the largest factor on a read in each node.
        summed_reads: The number of reads in each conversion.
        least_high_counts: The count from which a misread in each direction has a tag of its own.
        misread_share: A rough weight on its errors beside another bank's, since short reads seldom err.
    """

    def __init__(self, plan: Bank, circuits: Circuits, significance: Significance, key: Ints) -> None:
        self.plan = plan
        self.circuits = circuits
        self.significance = significance
        self.is_fitted = isinstance(circuits.column, ColumnModel)
        self.largest_gains: list[Ints] = [abs(stage).max(axis=1).toarray().ravel() for stage in plan.stages]

        self.summed_reads: list[int] = np.diff(plan.stages[-1].indptr).tolist()
        self.least_high_counts = least_high_counts(plan, circuits)
        self.misread_share = (plan.layout.groups[0].stop / plan.layout.rows) ** 2

        leak_gain = 1 / (1 - circuits.cell.leak) if circuits.calibration == "reference" else 1.0
        self.tia_fields: Fields = {"typical": plan.layout.typical_count, "trim_gain": leak_gain}
        if circuits.calibration == "trim":
            self.tia_fields |= _trim_fields(column_trim_range(circuits, plan.layout), circuits)

        self.sacs: list[ChipSacs] = []
        if plan.rounds:
            self.sacs = Chip(plan, circuits.without_cell_errors(), key, np.random.default_rng(0)).sacs
        self.sac_fields = [self._sac_fields(sacs) for sacs in self.sacs]
        self.key_coefficients = lru_cache(_REMEMBERED_LINES)(self._key_coefficients)
        self.input_coefficients = lru_cache(_REMEMBERED_LINES)(self._input_coefficients)

    def _sac_fields(self, sacs: ChipSacs) -> Fields:
        fields: Fields = {"trim_gain": 1.0, "delivered_share": 1.0}
        if self.circuits.calibration == "trim":
            fields |= _trim_fields(amplifier_trim_range(sacs.model, sacs.typical, sacs.load), self.circuits)
        return fields

    def matrix_rows(self, block: int, group: int) -> range:
        """Return the rows of the product's matrix that a group holds."""
        layout = self.plan.layout
        start = block * layout.rows + layout.groups[group].start
        return range(start, start + layout.heights[block, group])

    def _key_coefficients(self, block: int, group: int, column: int) -> Floats:
        """Return how much each coefficient of the key matters to a line, from 0 to 1.

        In a fitted array those that load its word lines matter too, and a little those on its bit line.
        """
        layout = self.plan.layout
        product = self.plan.product
        rows = self.matrix_rows(block, group)
        output = column // layout.bit_slices
        outputs = slice(output, output + 1)
        if self.is_fitted:
            first_column = column - column % layout.columns
            last_output = (first_column + layout.columns - 1) // layout.bit_slices
            outputs = slice(first_column // layout.bit_slices, last_output + 1)
        importance = _columns_used(product.key_map, product.placement[rows.start : rows.stop, outputs]) * 1.0
        if self.is_fitted and not self.circuits.column.gated:
            on_bit_line = product.placement[block * layout.rows : (block + 1) * layout.rows, output]
            importance = np.maximum(
                importance, _BIT_LINE_IMPORTANCE * _columns_used(product.key_map, on_bit_line)
            )
        return importance

    def _input_coefficients(self, block: int, group: int) -> Bools:
        """Return which coefficients of an input drive a group of rows."""
        return _columns_used(self.plan.product.input_map, np.array(self.matrix_rows(block, group)))


def _columns_used(matrix: LinearMap, rows: Ints) -> Bools:
    """Return which columns of a sparse matrix have an entry in any of these rows."""
    is_chosen = np.zeros(matrix.shape[0], bool)
    is_chosen[rows] = True
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices[np.repeat(is_chosen, np.diff(matrix.indptr))]] = True
    return is_used


class LocalDesign:
    """A point, prepared for building the local models of its scenarios."""

    def __init__(self, point: TrialPoint) -> None:
        self.experiment, self.noise = point
        scheme = as_scheme(self.experiment.scheme)
        self.sizes = scheme.operands
        self.terms = scheme.decryption_terms
        self.hardware = describe_hardware(point)
        any_key = np.zeros((self.sizes.rank, self.sizes.degree), np.int64)
        self.banks = [
            LocalBank(plan, circuits, significance, any_key)
            for (plan, circuits), significance in zip(
                self.experiment.banks_with_circuits, significances(self.experiment), strict=True
            )
        ]

    def summands(self, output: int) -> list[Summand]:
        """Return the conversions that a sum's tag adds up in one coefficient of the product."""
        summands = []
        for index, bank in enumerate(self.banks):
            output_map = bank.plan.product.output_map
            entries = slice(output_map.indptr[output], output_map.indptr[output + 1])
            columns = output_map.indices[entries].tolist()
            shifts = phase_shifts(bank.plan, output_map.data[entries])
            shifts[bank.significance.is_high] = 0
            for conversion, entry in np.argwhere(shifts).tolist():
                summands.append(Summand(index, conversion, columns[entry], shifts[conversion, entry]))
        return summands
