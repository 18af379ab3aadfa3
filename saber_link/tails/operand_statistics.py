"""How often a bank's cells are ON and its rows are driven, from samples of its operands."""

from functools import lru_cache

import numpy as np

from device_models.array_types import Bools, Floats
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import cell_codes, row_values
from saber_link.numerics.random_streams import derive
from saber_link.schemes.protocol import Scheme

_KEYS, _OUTPUT_COLUMNS, _ROW_VALUES = 1024, 32, 200_000
_ALIKE = 0.1
"""Chances that differ by less from place to place do so only because keys were sampled."""


@lru_cache(maxsize=64)
def cell_patterns(scheme: Scheme, bank: Bank) -> tuple[Bools, Floats]:
    """The cells that hold a coefficient, shape (patterns, planes), and how common each pattern is.

    That has shape (lanes, groups of rows, patterns), with one lane if all are alike. They differ for a key
    whose law is not symmetric, since a matrix holds the key on one side and its negative on the other.
    """
    layout, product = bank.layout, bank.product
    codes = cell_codes(bank, scheme.draw_keys(derive(np.zeros(_KEYS, np.uint64), np.arange(_KEYS))).operands)
    values = np.unique(codes)
    bits = (values[:, None] >> np.arange(layout.bit_slices) & 1).astype(bool)
    by_value = np.column_stack([(codes == value).mean(axis=0) for value in values])
    if np.abs(by_value - (mean := by_value.mean(axis=0))).max() < _ALIKE:
        return bits, np.broadcast_to(mean, (1, layout.heights.size, len(values)))
    by_row = by_value[
        product.placement[
            :, (2 * np.arange(_OUTPUT_COLUMNS) + 1) * product.output_columns // (2 * _OUTPUT_COLUMNS)
        ]
    ]
    groups = np.split(by_row, np.cumsum(layout.heights)[:-1])
    return bits, np.stack([(own if len(own) else by_row).mean(axis=0) for own in groups], axis=1)


@lru_cache(maxsize=64)
def input_densities(bank: Bank) -> Floats:
    """The chance that a row is driven in each cycle, for uniform operands. A prime's top bits are rarer."""
    product, rng = bank.product, np.random.default_rng(0)
    rows, coefficients = product.input_map.shape
    operands = rng.integers(product.input_modulus, size=(-(-_ROW_VALUES // rows), coefficients))
    values = row_values(bank, operands).reshape(len(operands), -1)[:, :rows]
    densities = np.array([(values >> cycle & 1).mean() for cycle in range(product.cycles)])
    return np.clip(np.round(densities * 64), 1, 63) / 64
