"""Draws keys and inputs for one conversion after SACs, by importance sampling.

Such a conversion sums many reads, so it has too many states to list. The bit slices of a key coefficient are
far from independent, so whole rows are drawn: first how many rows hold each pattern of cells, and then how
many of those each cycle drives. Inputs are tilted towards the rows that add most noise, and the draws are
reweighted.

Subscripts of ``einsum`` are t for tilts, d for draws, g for groups of rows, c for cycles, k for patterns and
p for bit slices.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit, logsumexp

from device_models.array_types import Bools, Floats, Ints
from saber_link.mapping.plan import Bank
from saber_link.schemes.protocol import Scheme
from saber_link.tails.conversion.operand_statistics import cell_patterns, input_coincidences, input_densities

_TILTS = np.array([0, 0, 0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.1, 1.6, 2.5])
"""The logarithm of the factor by which a draw is favoured, for each count of the most significant read."""
_MIN_DRAWS_PER_TILT = 50
_MAX_DRAWS_PER_TILT = 1500
_MAX_BINOMIALS_PER_TILT = 1_500_000
"""A bound on draws times groups times cycles times patterns, which bounds time and memory."""


class DrawnKeys(NamedTuple):
    """What some keys store in the columns that a conversion sums."""

    rows: Ints
    """The number of rows that hold each pattern, shape (draws, groups, patterns)."""
    on: Bools
    """Which cells of each pattern are ON after flipping, shape (draws, groups, patterns, bit slices)."""
    signs: Floats
    """-1 for a flipped column and 1 for another, shape (draws, groups, bit slices)."""


class _DrawnReads(NamedTuple):
    """The reads of a conversion for some keys and inputs. Shapes are (reads, draws), but for the weights."""

    counts: Floats
    signs: Floats
    stored: Floats
    """The number of ON cells in each read's rows."""
    expected_counts: Floats
    """The mean count over all inputs, for the key that was drawn."""
    weights: Floats
    """The importance weights, which add up to 1, shape (draws,)."""


class SummedReads:
    """The reads that SACs sum into one conversion, whose value is sum(gain * sign * count).

    Attributes:
        indices: Their indices among the bank's reads, shape (reads,).
        gains: The factor on each read, or 0 where there is none, shape (groups, cycles, bit slices).
        positions: The index of each read in ``gains``, as three arrays of shape (reads,).
        heights: The number of rows in each group, shape (groups,).
        densities: The probability that each cycle drives a row, shape (cycles,).
    """

    def __init__(self, scheme: Scheme, bank: Bank, conversion: int) -> None:
        reads = bank.reads
        layout = bank.layout
        gain_of_every_read = bank.stages[-1][[conversion]].toarray()[0]
        self.indices = np.flatnonzero(gain_of_every_read)

        groups_in_bank = reads.block[self.indices] * len(layout.groups) + reads.group[self.indices]
        groups, group_of_read = np.unique(groups_in_bank, return_inverse=True)
        cycles, cycle_of_read = np.unique(reads.cycle[self.indices], return_inverse=True)
        self.positions = (group_of_read, cycle_of_read, reads.bit_slice[self.indices])
        self.gains = np.zeros((len(groups), len(cycles), layout.bit_slices))
        self.gains[self.positions] = gain_of_every_read[self.indices]
        self.heights = layout.heights.ravel()[groups]
        self.densities = input_densities(bank)[cycles]

        self._flips = layout.flip
        self._patterns, pattern_probabilities = cell_patterns(scheme, bank)
        self._pattern_probabilities = pattern_probabilities[:, groups]

    @property
    def input_vectors(self) -> int:
        """The number of separate vectors of input bits that drive these reads: groups times cycles."""
        return self.gains[..., 0].size

    def pattern_probabilities(self, draws: int) -> Floats:
        """Return P(pattern) in evenly spread output columns, one a draw, shape (draws, groups, patterns)."""
        columns = np.arange(draws) * len(self._pattern_probabilities) // draws
        return self._pattern_probabilities[columns]

    def draw_keys(self, rng: np.random.Generator, pattern_probabilities: Floats) -> DrawnKeys:
        """Draw one key for each set of pattern probabilities, whose shape is (draws, groups, patterns)."""
        rows = rng.multinomial(self.heights, pattern_probabilities)
        on_cells = rows @ self._patterns
        flipped = (on_cells > self.heights[:, None] // 2) & self._flips
        return DrawnKeys(rows, self._patterns ^ flipped[:, :, None], 1.0 - 2 * flipped)

    @property
    def _log_odds(self) -> Floats:
        """The log odds that a row is driven without a tilt, shape (cycles, 1)."""
        return logit(self.densities)[:, None]

    def _log_normalizer(self, exponents: Floats) -> Floats:
        """Return ln E[exp(exponent * x)], where x is 1 if a row is driven and 0 if not.

        The last two axes of ``exponents`` are cycles and patterns.
        """
        log_odds = self._log_odds
        return np.logaddexp(0, log_odds + exponents) - np.logaddexp(0, log_odds)

    def _key_log_ratios(self, importance: Floats, untilted: Floats) -> Floats:
        """Return ln(tilted / untilted probability) of each pattern, shape (tilts, draws, groups, patterns).

        Without flips nothing limits a column's ON cells, so keys are tilted as well as inputs.
        """
        if self._flips:
            log_factors = np.zeros((len(_TILTS), 1, len(self.heights), len(self._patterns)))
        else:
            exponents = np.multiply.outer(_TILTS, importance @ self._patterns.T)
            log_factors = self._log_normalizer(exponents).sum(axis=2)[:, None]
        return log_factors - logsumexp(log_factors, axis=3, b=untilted, keepdims=True)

    def _importance_weights(
        self, keys: DrawnKeys, driven_rows: Ints, row_importance: Floats, key_log_ratios: Floats
    ) -> Floats:
        """Return each draw's weight, in proportion to 1 / sum over tilts of (tilted / untilted probability).

        ``driven_rows`` and ``row_importance`` have shape (draws, groups, cycles, patterns).
        """
        rows_by_tilt = keys.rows.reshape(key_log_ratios.shape)
        log_ratios = []
        for tilt, pattern_log_ratios in zip(_TILTS, key_log_ratios, strict=True):
            normalizers = keys.rows[:, :, None] * self._log_normalizer(tilt * row_importance)
            of_input = (driven_rows * tilt * row_importance - normalizers).sum(axis=(1, 2, 3))
            of_key = np.einsum("tdgk,dgk->td", rows_by_tilt, pattern_log_ratios).ravel()
            log_ratios.append(of_input + of_key)
        weights = np.exp(-logsumexp(log_ratios, axis=0))
        return weights / weights.sum()

    def draw(self, importance: Floats) -> _DrawnReads:
        """Draw keys and inputs, equally many for each tilt.

        A tilt multiplies the probability of a draw by exp(tilt * sum over reads of importance * count).
        ``importance`` has the shape of ``gains``.
        """
        rng = np.random.default_rng(0)
        affordable_draws = _MAX_BINOMIALS_PER_TILT // (self.input_vectors * len(self._patterns))
        draws_per_tilt = int(np.clip(affordable_draws, _MIN_DRAWS_PER_TILT, _MAX_DRAWS_PER_TILT))

        untilted = self.pattern_probabilities(draws_per_tilt)
        key_log_ratios = self._key_log_ratios(importance, untilted)
        tilted = (untilted * np.exp(key_log_ratios)).reshape(-1, *untilted.shape[1:])
        keys = self.draw_keys(rng, tilted / tilted.sum(axis=2, keepdims=True))

        tilts = np.repeat(_TILTS, draws_per_tilt)[:, None, None, None]
        row_importance = np.einsum("gcp,dgkp->dgck", importance, keys.on, optimize=True)
        driven_rows = rng.binomial(keys.rows[:, :, None], expit(self._log_odds + tilts * row_importance))
        weights = self._importance_weights(keys, driven_rows, row_importance, key_log_ratios)

        counts = driven_rows.astype(float) @ keys.on
        stored = np.einsum("dgk,dgkp->dgp", keys.rows, keys.on)
        group, cycle, bit_slice = self.positions
        return _DrawnReads(
            counts=counts[:, group, cycle, bit_slice].T,
            signs=keys.signs[:, group, bit_slice].T,
            stored=stored[:, group, bit_slice].T,
            expected_counts=(stored[:, group, bit_slice] * self.densities[cycle]).T,
            weights=weights,
        )


@dataclass(frozen=True)
class SacDraws:
    """Sums over the reads of a conversion, for each draw of a key and an input. Shapes are (draws,).

    No sigma enters them, so one set of draws serves a whole sweep. A power is the variance, in ON-cell
    currents squared, that a source of error gives if its relative sigma is 1.
    """

    weights: Floats
    """The importance weights, which add up to 1."""
    value: Floats
    """The exact value, sum(gain * sign * count)."""
    cell_power: Floats
    """The power of the ON cells, sum(gain**2 * count)."""
    stored_power: Floats
    """The same for all the ON cells that are stored."""
    fixed_cell_power: Floats
    """The power of the ON cells' fixed errors. It is larger if several of the reads meet the same cells."""
    driven_fraction: Floats
    """The share of that power that inputs have in common, which is about the driven share of the cells."""
    node_power: Floats
    """The power of SAC weights, or of TIAs: the sum of the squares of what each node before the last adds."""
    buffer_power: Floats
    """The part of ``node_power`` that passes through a buffer's cells."""
    expected_node_power: Floats
    """``node_power`` for the counts that the key leads one to expect."""
    top_count: Ints
    """The count of the most significant read."""
    alignment: Floats
    """The cosine between the nodes' values and the direction in which they most often lie, over all keys."""


def _node_gains(bank: Bank, reads: SummedReads) -> Floats:
    """Return the gain to the converter of each read that feeds each node, shape (nodes, reads).

    The nodes are those of every analog stage but the last, from the reads themselves on.
    """
    feeds = np.vstack([stage[:, reads.indices].toarray() for stage in bank.stages[:-1]]) != 0
    feeds = feeds[feeds.any(axis=1)]
    return np.where(feeds, reads.gains[reads.positions], 0.0)


def _fixed_cell_powers(bank: Bank, reads: SummedReads, drawn: _DrawnReads) -> tuple[Floats, Floats]:
    """Return the power of the ON cells' fixed errors, and the part that other inputs share, each (draws,).

    A buffer sums the reads that several cycles make of the same column, so a cell's error can enter the sum
    several times. Two such reads, with n and m of the column's s ON cells, have about n * m / s in common.
    """
    group, _, bit_slice = reads.positions
    cycle = bank.reads.cycle[reads.indices]
    columns = np.column_stack([group, bit_slice, bank.reads.copy_of_cycle[cycle]])
    column_of_read = np.unique(columns, axis=0, return_inverse=True)[1].ravel()
    first, second = np.nonzero(column_of_read[:, None] == column_of_read)
    gains = reads.gains[reads.positions]
    amplitudes = gains[:, None] * drawn.counts / np.sqrt(np.maximum(drawn.stored, 1))

    def over_pairs(factors: Floats) -> Floats:
        partners = np.asarray(csr_array((factors, (first, second))) @ amplitudes)
        return (amplitudes * partners).sum(axis=0)

    coincidences = np.where(first == second, 0, input_coincidences(bank)[cycle[first], cycle[second]])
    power = gains**2 @ drawn.counts + over_pairs(coincidences)
    return power, over_pairs(np.ones(len(first)))


def _alignment(node_values: Floats, weights: Floats) -> Floats:
    """Return the cosine of each draw's node values, shape (nodes, draws), with their principal direction."""
    _, directions = np.linalg.eigh((node_values * weights) @ node_values.T)
    return directions[:, -1] @ node_values / np.maximum(np.linalg.norm(node_values, axis=0), 1e-30)


@lru_cache(maxsize=32)
def sample_conversion(scheme: Scheme, bank: Bank, conversion: int) -> tuple[SummedReads, SacDraws]:
    """Return the reads of one of a bank's conversions, and draws that are tilted towards high cell noise."""
    reads = SummedReads(scheme, bank, conversion)
    gains = reads.gains[reads.positions]
    top_read = int(np.abs(gains).argmax())
    drawn = reads.draw(importance=(reads.gains / gains[top_read]) ** 2)

    signed_counts = drawn.signs * drawn.counts
    node_gains = _node_gains(bank, reads)
    node_values = node_gains @ signed_counts
    expected_node_values = node_gains @ (drawn.signs * drawn.expected_counts)
    fixed_cell_power, shared_cell_power = _fixed_cell_powers(bank, reads, drawn)
    has_buffer = bank.rounds[0].rewritten
    return reads, SacDraws(
        weights=drawn.weights,
        value=gains @ signed_counts,
        cell_power=gains**2 @ drawn.counts,
        stored_power=gains**2 @ drawn.stored,
        fixed_cell_power=fixed_cell_power,
        driven_fraction=shared_cell_power / np.maximum(fixed_cell_power, 1e-30),
        node_power=(node_values**2).sum(axis=0),
        buffer_power=gains**2 @ drawn.counts**2 if has_buffer else np.zeros_like(drawn.weights),
        expected_node_power=(expected_node_values**2).sum(axis=0),
        top_count=drawn.counts[top_read].astype(int),
        alignment=_alignment(node_values, drawn.weights),
    )
