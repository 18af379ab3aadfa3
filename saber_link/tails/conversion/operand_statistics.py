"""How often a bank's cells are ON and its rows are driven, estimated from samples of its operands."""

import math
from functools import lru_cache

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import cell_codes, row_values
from saber_link.numerics.random_streams import derive
from saber_link.schemes.protocol import Scheme
from saber_link.tails.precision import TINY

_SAMPLED_KEYS = 1024
_SAMPLED_OUTPUT_COLUMNS = 32
_SAMPLED_ROW_VALUES = 200_000
_SAMPLING_SCATTER = 0.1
"""Probabilities that differ by less than this from place to place do so only because keys were sampled."""
_DENSITY_STEPS = 64
"""Densities are rounded to this many steps, so that cycles that are alike get the very same density."""


def sample_keys(scheme: Scheme, count: int) -> Ints:
    """Return the operands of some keys, the same on every call, shape (count, rank, degree)."""
    seeds = derive(np.zeros(count, np.uint64), np.arange(count))
    return scheme.draw_keys(seeds).operands


@lru_cache(maxsize=64)
def cell_patterns(scheme: Scheme, bank: Bank) -> tuple[Bools, Floats]:
    """Return the patterns of cells that can hold a key coefficient, and how common each one is.

    Output columns differ for a key whose distribution is not symmetric, since a matrix holds the key on one
    side of its diagonal and the key's negative on the other. Then some evenly spread columns stand for all.

    Returns:
        Which cells of each pattern are ON, shape (patterns, bit slices); and the probability of each
        pattern, shape (output columns, groups of rows, patterns), with one output column if all are alike.
        The groups are those of every block in turn.
    """
    layout = bank.layout
    codes = cell_codes(bank, sample_keys(scheme, _SAMPLED_KEYS))
    distinct_codes = np.unique(codes)
    patterns = ((distinct_codes[:, None] >> np.arange(layout.bit_slices)) & 1).astype(bool)

    by_key_value = np.column_stack([(codes == code).mean(axis=0) for code in distinct_codes])
    overall = by_key_value.mean(axis=0)
    if np.abs(by_key_value - overall).max() < _SAMPLING_SCATTER:
        return patterns, np.broadcast_to(overall, (1, layout.heights.size, len(distinct_codes)))

    odd_numbers = 2 * np.arange(_SAMPLED_OUTPUT_COLUMNS) + 1
    columns = odd_numbers * bank.product.output_columns // (2 * _SAMPLED_OUTPUT_COLUMNS)
    by_row = by_key_value[bank.product.placement[:, columns]]
    by_group = []
    for group_rows in np.split(by_row, np.cumsum(layout.heights)[:-1]):
        rows = group_rows if len(group_rows) else by_row  # An unused group has no rows to average.
        by_group.append(rows.mean(axis=0))
    return patterns, np.stack(by_group, axis=1)


def _row_bits(bank: Bank, sign: int) -> Bools:
    """Return whether rows are driven by uniform operands times a sign, shape (cycles, samples)."""
    product = bank.product
    rows, coefficients = product.input_map.shape
    operand_count = math.ceil(_SAMPLED_ROW_VALUES / rows)
    operands = np.random.default_rng(0).integers(product.input_modulus, size=(operand_count, coefficients))
    values = row_values(bank, sign * operands % product.input_modulus).reshape(operand_count, -1)[:, :rows]
    cycles = np.arange(product.cycles)[:, None]
    return ((values.ravel() >> cycles) & 1).astype(bool)


@lru_cache(maxsize=64)
def negation_correlations(bank: Bank) -> Floats:
    """Return the correlation of bit i of an input with bit j of its negative, at [i, j]."""
    bits = _row_bits(bank, 1).astype(float)
    negated_bits = _row_bits(bank, -1).astype(float)
    both_set = bits @ negated_bits.T / bits.shape[1]
    covariances = both_set - np.outer(bits.mean(axis=1), negated_bits.mean(axis=1))
    return covariances / np.maximum(np.outer(bits.std(axis=1), negated_bits.std(axis=1)), TINY)


@lru_cache(maxsize=64)
def input_coincidences(bank: Bank) -> Floats:
    """Return how many times as often two cycles both drive a row as independent ones would, at [i, j].

    It is 1 for a modulus that is a power of two. A prime's top two bits are seldom both set.
    """
    bits = _row_bits(bank, 1).astype(float)
    densities = bits.mean(axis=1)
    return bits @ bits.T / bits.shape[1] / np.maximum(np.outer(densities, densities), TINY)


@lru_cache(maxsize=64)
def input_densities(bank: Bank) -> Floats:
    """Return the probability that a row is driven in each cycle, for uniform operands, shape (cycles,).

    It is a half for a modulus that is a power of two. A prime's top bits are set less often.
    """
    densities = _row_bits(bank, 1).mean(axis=1)
    return np.clip(np.round(densities * _DENSITY_STEPS), 1, _DENSITY_STEPS - 1) / _DENSITY_STEPS
