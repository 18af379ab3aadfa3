"""The distribution of a read's count, which is the number of its ON cells whose rows are driven."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy
from scipy.special import gammaln

from device_models.array_types import Floats, Ints
from saber_link.mapping.plan import Bank
from saber_link.schemes.protocol import Scheme
from saber_link.tails.conversion.operand_statistics import cell_patterns
from saber_link.tails.precision import TINY

_FULL_COLUMN_KINDS = 6
"""The half of the columns that store most ON cells is sorted into at most this many kinds, by that number."""
_NEGLIGIBLE = 1e-12
"""A number of ON cells that is rarer than this joins the nearest kind of column."""
_MAX_INPUT_WEIGHTS = 128
"""A read of more rows than this is computed at only some numbers of driven rows, evenly spaced."""


@dataclass(frozen=True)
class CountDistribution:
    """The distribution of one read's count, over keys and inputs.

    An input's weight is the number of the read's rows that it drives.
    """

    height: int
    """The number of rows in the read."""
    density: float
    """The probability that a row is driven."""
    probabilities: Floats
    """P(count), shape (counts,)."""
    given_input_weight: Floats
    """P(count | input weight), shape (input weights, counts)."""
    input_weight_probabilities: Floats
    """P(input weight), shape (input weights,)."""
    mean_stored: Floats
    """The mean number of ON cells that the column stores, given the count, shape (counts,)."""
    stored_variance: float
    """The variance of that number around its mean for the count."""
    column_kinds: list[tuple[Floats, Floats]]
    """Columns are sorted into kinds by how many ON cells they store. Each kind has two arrays here.

    They are P(count and kind), and ``mean_stored`` for that kind alone.
    """


def _log_binomial(size: Ints | int, taken: Ints | int) -> Floats:
    """Return ln C(size, taken), which is minus infinity where there is no such choice."""
    is_possible = (taken >= 0) & (taken <= size)
    logarithms = gammaln(size + 1) - gammaln(np.abs(taken) + 1) - gammaln(np.abs(size - taken) + 1)
    return np.where(is_possible, logarithms, -np.inf)


def _hypergeometric(counts: Ints, stored: Ints, height: int, input_weight: int) -> Floats:
    """Return P(count | stored, weight) = C(stored, count) C(off, weight - count) / C(height, weight).

    Here ``off`` is ``height - stored``. The arguments broadcast.
    """
    on_choices = _log_binomial(stored, counts)
    off_choices = _log_binomial(height - stored, input_weight - counts)
    return np.exp(on_choices + off_choices - _log_binomial(height, input_weight))


def _stored_pmf(scheme: Scheme, bank: Bank, bit_slice: int, height: int) -> Floats:
    """Return the probability that a read's rows store 0, 1, ... ON cells.

    Before flipping that is Binomial(height, p), averaged over the probabilities p of an ON cell in the
    bank's columns and groups of this height. A flip inverts a column in which more than half are ON.
    """
    patterns, pattern_probabilities = cell_patterns(scheme, bank)
    has_height = bank.layout.heights.ravel() == height
    on_probabilities = pattern_probabilities[:, has_height] @ patterns[:, bit_slice]
    on_probabilities, occurrences = np.unique(np.minimum(on_probabilities, 1), return_counts=True)

    on_cells = np.arange(height + 1)
    unflipped = (occurrences / occurrences.sum()) @ scipy.stats.binom.pmf(
        on_cells, height, on_probabilities[:, None]
    )
    is_flipped = bank.layout.flip & (on_cells > height // 2)
    return np.bincount(np.where(is_flipped, height - on_cells, on_cells), unflipped).astype(float)


def _within_range(joint: Floats, stored: Ints) -> tuple[Floats, Floats]:
    """Return P(count and one of ``stored``), and the mean of ``stored`` given the count.

    ``joint`` is P(stored ON cells, count). Both results have shape (counts,).
    """
    probabilities = joint[stored].sum(axis=0)
    return probabilities, stored @ joint[stored] / np.maximum(probabilities, TINY)


def _stored_ranges(stored_pmf: Floats) -> list[Ints]:
    """Return the numbers of stored ON cells that each kind of column has."""
    median = np.searchsorted(np.cumsum(stored_pmf), 0.5)
    full = np.arange(median, np.flatnonzero(stored_pmf > _NEGLIGIBLE)[-1] + 1)
    starts = [stored[0] for stored in np.array_split(full, min(_FULL_COLUMN_KINDS, len(full)))]
    return [stored for stored in np.split(np.arange(len(stored_pmf)), starts) if stored_pmf[stored].any()]


@lru_cache(maxsize=256)
def count_distribution(
    scheme: Scheme, bank: Bank, bit_slice: int, height: int, density: float = 0.5
) -> CountDistribution:
    """Return the distribution of the count of a read of ``height`` rows in one bit slice.

    Each row is driven on its own with probability ``density``, so

        P(count) = sum over stored of P(stored) * Binomial(count; stored, density).
    """
    stored_pmf = _stored_pmf(scheme, bank, bit_slice, height)
    stored = np.arange(len(stored_pmf))
    counts = np.arange(int(bank.layout.max_counts.max()) + 1)
    joint = stored_pmf[:, None] * scipy.stats.binom.pmf(counts, stored[:, None], density)
    probabilities, mean_stored = _within_range(joint, stored)
    stored_variance = float(stored_pmf @ stored**2 - probabilities @ mean_stored**2)

    input_weights = np.arange(0, height + 1, math.ceil(height / _MAX_INPUT_WEIGHTS))
    input_weight_masses = scipy.stats.binom.pmf(input_weights, height, density)
    given_input_weight = [
        stored_pmf @ _hypergeometric(counts, stored[:, None], height, weight)
        for weight in input_weights.tolist()
    ]
    return CountDistribution(
        height=height,
        density=density,
        probabilities=probabilities,
        given_input_weight=np.array(given_input_weight),
        input_weight_probabilities=input_weight_masses / input_weight_masses.sum(),
        mean_stored=mean_stored,
        stored_variance=max(stored_variance, 0),
        column_kinds=[_within_range(joint, stored_range) for stored_range in _stored_ranges(stored_pmf)],
    )
