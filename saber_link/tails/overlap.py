"""How much more often one bad column fails several inputs, because they drive many of the same rows.

The model of a bad column takes two inputs to share as many rows as their counts lead one to expect. New
inputs can share more by chance. Rotated ones do so by design, where their powers of x are close. Each gain is
a ratio of two Chernoff bounds on the probability that all attempts are misread.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import logsumexp, rel_entr

from device_models.array_types import Floats
from saber_link.tails.conversion.code_errors import CodeErrors, Misreads

_TILT_FACTORS = np.geomspace(0.1, 4, 240)
"""Tilts are tried at these multiples of the one that would be best if the count were fixed."""
_LOG_FUGACITIES = np.linspace(-12, 4, 161)
_DRIVEN_FRACTIONS = np.linspace(0, 1, 201)
_OVERLAPS = np.linspace(0, 1, 5)
_MAX_LOG_GAIN = 30
_LEAST_MARGIN = 0.01


class BadColumn(NamedTuple):
    """A column of the kind that is misread most, with normal errors. They are in ON-cell currents."""

    rows: int
    density: float
    """The probability that an input drives a row."""
    on_cells: float
    margin: float
    """The analog error at which it is misread."""
    cell_variance: float
    """That of one ON cell's fixed error."""
    shared_variance: float
    """That of the other errors which all attempts meet."""
    fresh_variance: float
    """That of all that is left."""


def bad_column(errors: CodeErrors, harm_by_code_error: Floats) -> BadColumn | None:
    """Return the column in the state where these errors do most harm, unless its cells are not to blame."""
    if not isinstance(errors, Misreads):
        return None
    states = errors.states
    harms = states.probabilities[:, None] * errors.pmf_by_state * harm_by_code_error
    state, code_index = map(int, np.unravel_index(harms.argmax(), harms.shape))
    cells = states.driven
    count = cells.on_count[state]
    on_cells = cells.stored[state]
    variance = cells.variance[state]
    if errors.is_clipped[state] or not (variance and count):
        return None
    code_error = errors.code_errors[code_index]
    shared_variance = max(states.chip_variance[state] - variance * count / on_cells, 0)
    other_variance = states.fixed.variance[state] + states.fresh.variance[state] - variance
    return BadColumn(
        rows=cells.rows,
        density=cells.density,
        on_cells=min(on_cells, cells.rows),
        margin=max(
            abs(code_error) - errors.step / 2 - np.sign(code_error) * states.bias[state], _LEAST_MARGIN
        ),
        cell_variance=variance / count,
        shared_variance=shared_variance,
        fresh_variance=max(other_variance - shared_variance, 0),
    )


class _Tilts(NamedTuple):
    """The tilts t of a Chernoff bound, as its two kinds of exponent. Each has shape (tilts,)."""

    per_cell: Floats
    """An ON cell that m attempts drive adds m**2 times this."""
    others: Floats
    """This is from the margins, and from the errors that are not the cells'."""


def _tilts(column: BadColumn, attempts: int) -> _Tilts:
    count = column.on_cells * column.density
    lasting_variance = column.cell_variance * count / 2 + column.shared_variance
    variance = attempts * lasting_variance + column.cell_variance * count / 2 + column.fresh_variance
    tilts = _TILT_FACTORS * column.margin / variance
    other_variance = attempts * column.shared_variance + column.fresh_variance
    return _Tilts(
        per_cell=column.cell_variance * tilts**2 / 2,
        others=attempts * (tilts**2 * other_variance / 2 - tilts * column.margin),
    )


def _log_chance_gain(column: BadColumn, attempts: int) -> float:
    """Return by how much chance overlap raises ln P(the column is misread in all attempts).

    In truth, each ON cell is driven by a binomial number m of the k attempts. The model that is corrected
    has each attempt drive a fraction f of them, and puts k * f + k * (k - 1) * f**2 for every m**2.
    """
    tilts = _tilts(column, attempts)
    times_driven = np.arange(attempts + 1)
    drive_probabilities = scipy.stats.binom.pmf(times_driven, attempts, column.density)
    true_exponents = logsumexp(np.outer(tilts.per_cell, times_driven**2), b=drive_probabilities, axis=1)

    mean_squares = attempts * _DRIVEN_FRACTIONS * (1 + (attempts - 1) * _DRIVEN_FRACTIONS)
    rarities = attempts * (
        rel_entr(_DRIVEN_FRACTIONS, column.density) + rel_entr(1 - _DRIVEN_FRACTIONS, 1 - column.density)
    )
    model_exponents = np.max(np.outer(tilts.per_cell, mean_squares) - rarities, axis=1)

    true_bound = np.min(column.on_cells * true_exponents + tilts.others)
    model_bound = np.min(column.on_cells * model_exponents + tilts.others)
    return float(min(true_bound - model_bound, _MAX_LOG_GAIN))


def chance_gains(column: BadColumn, attempts: int) -> Floats:
    """Return how much more often one column fails k new inputs than its model says, for k from 0."""
    gains = np.ones(attempts + 1)
    for count in range(2, attempts + 1):
        gains[count] = np.exp(_log_chance_gain(column, count))
    return gains


def _log_shift_gains(column: BadColumn, attempts: int) -> list[Floats]:
    """Return by how much a shifted input raises ln P(the column is misread in all attempts).

    Two of the inputs are the same bits, shifted so that a fraction f of the rows has a partner. The Chernoff
    bound gives ln P, but for a factor that cancels, as the least over a tilt t and a fugacity u of

        rows * (f * ln(top eigenvalue of T) + (1 - f) * ln(mean of A)) - ON cells * ln u + terms in t.

    A[b, c] = 1 + u * E[exp(t * cell's error * times driven)] is the weight of a row that those two inputs
    drive with bits b and c. Rows that share a bit form chains, whose transfer matrix is
    T[b, c] = A[b, c] * sqrt(P(b) * P(c)).

    Returns:
        The gains at each f of ``_OVERLAPS``, and then those for an input that is negated as well. That
        inverts its bits, which swaps the columns of T and makes the gain a loss.
    """
    tilts = _tilts(column, attempts)
    other_drives = np.arange(attempts - 1)
    times_driven = np.arange(3)[:, None, None] + other_drives
    exponents = tilts.per_cell[:, None] * times_driven**2
    log_cell = logsumexp(
        exponents, b=scipy.stats.binom.pmf(other_drives, attempts - 2, column.density), axis=2
    )
    # A fugacity counts from the one at which as many rows would be ON as OFF.
    pair_probabilities = scipy.stats.binom.pmf(np.arange(3), 2, column.density)
    log_fugacities = _LOG_FUGACITIES - logsumexp(log_cell, b=pair_probabilities[:, None], axis=0)[:, None]
    row_weights = 1 + np.exp(log_fugacities + log_cell[:, :, None])
    log_unchained = np.log(np.tensordot(pair_probabilities, row_weights, 1))
    neither, one, both = row_weights * np.sqrt(pair_probabilities / [1, 2, 1])[:, None, None]
    unchained = column.rows * log_unchained - column.on_cells * log_fugacities + tilts.others[:, None]

    same_bits = (neither + both) / 2 + np.hypot((neither - both) / 2, one)
    inverted_bits = one + np.sqrt(neither * both)
    log_gains = []
    for eigenvalues in (same_bits, inverted_bits):
        with_all_rows = column.rows * (np.log(eigenvalues) - log_unchained)
        bounds = np.array([np.min(unchained + overlap * with_all_rows) for overlap in _OVERLAPS])
        log_gains.append(np.minimum(bounds - bounds[0], _MAX_LOG_GAIN))
    shifted, negated = log_gains
    return [shifted, np.minimum(negated, 0)]


def rotation_gains(column: BadColumn, degree: int, attempts: int) -> Floats:
    """Return how much more often one column fails k rotated inputs than k new ones, for k from 0.

    The gain g of one pair of attempts is a mean over the shift between them, and the shifts of up to a
    column's height leave an overlap. All k attempts can be linked by k - 1 pairs, in k**(k - 2) ways.
    """
    height = min(column.rows, degree)
    overlaps = 1 - np.arange(1, height) / height
    gains = np.ones(attempts + 1)
    for count in range(2, attempts + 1):
        log_gains = [np.interp(overlaps, _OVERLAPS, each) for each in _log_shift_gains(column, count)]
        excess = max(2 * np.expm1(log_gains).sum() / (2 * degree - 1), 0)
        gains[count] = (1 + count * excess) ** (count - 2) * (1 + excess)
    return gains
