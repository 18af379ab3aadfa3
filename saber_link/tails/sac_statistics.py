"""The states of a conversion after SACs. They are too many to list, so they are drawn and binned.

A coefficient's planes are far from independent, so whole rows are drawn. Inputs are tilted towards the
rows that add most noise, and the draws reweighted.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import expit, logit, logsumexp, ndtr

from device_models.array_types import Bools, Floats, Ints
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.mapping.plan import Bank
from saber_link.numerics.modular_pmf import centred, wrap_pmf
from saber_link.schemes.protocol import Scheme
from saber_link.tails.circuit_moments import CircuitErrors
from saber_link.tails.column_statistics import States, read_counts, steady_errors
from saber_link.tails.distributions import Normal
from saber_link.tails.operand_statistics import cell_patterns, input_densities

_TILTS = np.array([0, 0, 0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.1, 1.6, 2.5])
"""Per count of the heaviest read."""
_DRAWS, _BINS, _KEY_BINS, _KEYS = 1500, 48, 12, 40_000
_MOST_ROWS = 1_500_000
"""Draws times the kinds of row in each, for one tilt."""


class _Sum:
    """The reads of one conversion. ``gains`` has shape (groups of rows, cycles, planes)."""

    def __init__(self, scheme: Scheme, bank: Bank, node: int) -> None:
        reads, layout, whole = bank.reads, bank.layout, bank.stages[-1][[node]].toarray()[0]
        self.reads = own = np.flatnonzero(whole)
        sites, site = np.unique(reads.block[own] * len(layout.groups) + reads.group[own], return_inverse=True)
        cycles, cycle = np.unique(reads.cycle[own], return_inverse=True)
        self.places, self.densities = (site, cycle, reads.bit_slice[own]), input_densities(bank)[cycles]
        self.gains = np.zeros((len(sites), self.places[1].max() + 1, layout.bit_slices))
        self.gains[self.places], self.heights, self._flips = (
            whole[own],
            layout.heights.ravel()[sites],
            layout.flip,
        )
        self._bits, chances = cell_patterns(scheme, bank)
        self._chances = chances[:, sites]

    def draw_keys(self, rng: np.random.Generator, chances: Floats) -> tuple[Ints, Bools, Floats]:
        """Rows of each pattern (draws, groups, patterns), and by plane, their ON cells and the signs."""
        rows = rng.multinomial(self.heights, chances)
        flipped = (rows @ self._bits > self.heights[:, None] // 2) & self._flips
        return rows, self._bits ^ flipped[:, :, None], 1.0 - 2 * flipped

    def plain(self, count: int) -> Floats:
        """The chances of the patterns in so many lanes, which are spread evenly."""
        return self._chances[np.arange(count) * len(self._chances) // count]

    def draw(self, pulls: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Counts, signs and the counts that each key leads one to expect, all (reads, draws); and weights."""
        draws = int(np.clip(_MOST_ROWS // (self.gains[..., 0].size * len(self._bits)), 50, _DRAWS))
        rng, tilts = np.random.default_rng(0), np.repeat(_TILTS, draws)
        odds, plain = logit(self.densities)[:, None], self.plain(draws)

        def growth(pull: Floats) -> Floats:
            """The logarithm of a row's mean weight. The last axes are cycles and patterns."""
            return np.logaddexp(0, odds + pull) - np.logaddexp(0, odds)

        # Without flips, nothing limits a column's ON cells, so keys are tilted too.
        favour = growth(np.multiply.outer(_TILTS, pulls @ self._bits.T)).sum(axis=2)[:, None] * (
            not self._flips
        )
        favour = favour - logsumexp(favour, axis=3, b=plain, keepdims=True)
        chances = (plain * np.exp(favour)).reshape(-1, *plain.shape[1:])
        rows, on, signs = self.draw_keys(rng, chances / chances.sum(axis=2, keepdims=True))
        pull = np.einsum("gcp,dgkp->dgck", pulls, on, optimize=True)
        active = rng.binomial(rows[:, :, None], expit(odds + tilts[:, None, None, None] * pull))
        ratios = [
            (active * tilt * pull - rows[:, :, None] * growth(tilt * pull)).sum(axis=(1, 2, 3))
            + np.einsum("tdgk,dgk->td", rows.reshape(favour.shape), own).ravel()
            for tilt, own in zip(_TILTS, favour, strict=True)
        ]
        weights, (site, cycle, bit_slice) = np.exp(-logsumexp(ratios, axis=0)), self.places
        counts, stored = active.astype(float) @ on, np.einsum("dgk,dgkp->dgp", rows, on)
        picked = (
            counts[:, *self.places],
            signs[:, site, bit_slice],
            stored[:, site, bit_slice] * self.densities[cycle],
        )
        return picked[0].T, picked[1].T, picked[2].T, weights / weights.sum()


@dataclass(frozen=True)
class _Draws:
    """Sums over the reads of a conversion, each of shape (draws,)."""

    weights: Floats
    value: Floats
    linear: Floats
    """Of each count times its squared gain: the variance for a sigma of 1 on the cells."""
    squares: Floats
    """Of what each node before the last adds: the variance for a sigma of 1 on weights, or on TIAs."""
    buffered: Floats
    """The part of them that passes through a buffer's cells."""
    expected_squares: Floats
    heaviest: Ints
    """That read's count."""
    flipped: float


def _draws(bank: Bank, reads: _Sum) -> _Draws:
    gains = reads.gains[reads.places]
    top = int(np.abs(gains).argmax())
    counts, signs, expected, weights = reads.draw((reads.gains / gains[top]) ** 2)
    feeds = np.vstack([stage[:, reads.reads].toarray() for stage in bank.stages[:-1]]) != 0
    feeds = feeds[feeds.any(axis=1)] * gains
    nodes, by_key = feeds @ (signs * counts), feeds @ (signs * expected)
    sums = (
        gains @ (signs * counts),
        gains**2 @ counts,
        (nodes**2).sum(axis=0),
        bank.rounds[0].rewritten * gains**2 @ counts**2,
        (by_key**2).sum(axis=0),
    )
    return _Draws(weights, *sums, counts[top].astype(int), float(weights @ (signs[top] < 0)))


def _bins(values: Floats, count: int) -> Ints:
    places = (values - values.min()) / (np.ptp(values) + 1e-30) * count
    return np.unique(places.astype(int), return_inverse=True)[1]


@lru_cache(maxsize=32)
def _drawn(scheme: Scheme, bank: Bank, node: int) -> tuple[_Sum, _Draws]:
    reads = _Sum(scheme, bank, node)
    return reads, _draws(bank, reads)


def sum_states(
    scheme: Scheme, bank: Bank, node: int, errors: CircuitErrors, circuits: Circuits, noise: ReadNoise
) -> States:
    """Sums of many cells are taken as normal, whatever the cells' law."""
    (reads, draws), ((of_on, of_off), drift, shifts) = _drawn(scheme, bank, node), steady_errors(circuits)
    weighted = draws.squares - draws.buffered
    linear, off, of_weight = (
        errors.on_gain[node] * draws.linear,
        errors.off_power[node],
        circuits.sac_weight_sigma**2,
    )
    written = of_on.variance * linear + of_off.variance * off
    # The OFF cells of a read, about a quarter of its rows, all drift the same way.
    of_cells = (
        written
        + shifts[1] ** 2 * off * reads.heights.max() / 4
        + (circuits.column.selector_sigma**2 + drift.variance) * linear
        + errors.fixed[node]
    )
    fresh = noise.cells.on**2 * linear + noise.cells.off**2 * off + errors.fresh[node]
    fresh += noise.tia**2 * errors.tia_gain[node] * draws.squares + of_weight * draws.buffered
    bias, fixed = (
        np.abs(errors.bias[node] + shifts[0] * draws.value),
        of_cells + of_weight * weighted,
    )

    bins, weights = _bins(bias + 6 * np.sqrt(fixed + fresh), _BINS), draws.weights
    chances = np.maximum(np.bincount(bins, weights), 1e-300)
    parts = bias, fixed, fresh, (of_cells + errors.of_adc[node]) / 2 + of_weight * weighted, written
    bias, fixed, fresh, of_chip, written = (np.bincount(bins, weights * part) / chances for part in parts)
    across = of_weight * float(weights @ weighted) / max(float(chances @ of_chip), 1e-300)
    if reads.gains[..., 0].size == 1:  # One input drives it, whose weight its heaviest read shows.
        bit_slice = int(np.abs(reads.gains).argmax())
        law = read_counts(scheme, bank, bit_slice, int(reads.heights[0]), float(reads.densities[0]))
        likelihoods = law.given_input / np.maximum(law.chances, 1e-300)
        joint = law.inputs[:, None] * [
            np.bincount(bins, weights * row[draws.heaviest]) for row in likelihoods
        ]
        run = bank.product.output_columns
    else:  # Neighbouring lanes hold nearly the same cells, and flip alike over about half a column's height.
        keys = _bins(np.sqrt(draws.expected_squares), _KEY_BINS)
        joint = np.array([np.bincount(bins, weights * (keys == key)) for key in range(keys.max() + 1)])
        run = int(np.gcd(bank.product.output_columns, 1 << int(np.log2(reads.heights.max() / 2 + 1))))
    settings = joint.sum(axis=1)
    given = joint / np.maximum(settings, 1e-300)[:, None]
    return States(
        chances,
        given,
        settings / settings.sum(),
        run,
        bias,
        Normal(fixed),
        Normal(fresh),
        of_chip,
        [(chances, of_chip)],
        np.full(len(chances), errors.of_adc[node]),
        written,
        across,
        draws.flipped,
    )


def clipping_law(scheme: Scheme, bank: Bank, node: int, most: int) -> tuple[Ints, Floats]:
    """Misses and their chances, from a converter too narrow. For a given key, a sum is taken as normal."""
    reads, modulus = _Sum(scheme, bank, node), 2 * most + bank.product.modulus % 2
    rows, on, signs = reads.draw_keys(np.random.default_rng(0), reads.plain(_KEYS // len(reads.heights)))
    steps = np.einsum("gcp,dgp,dgkp->dgck", reads.gains, signs, on, optimize=True)
    driven = reads.densities[:, None]
    parts = steps * driven, steps**2 * driven * (1 - driven)
    mean, square = (np.einsum("dgck,dgk->d", part, rows) for part in parts)
    excess, law = np.arange(min(modulus, 8 * int(np.sqrt(square.max())) + 2)), np.zeros(modulus)
    for end, sign in zip(bank.conversions.span, (-1, 1), strict=True):
        beyond = np.array(
            [ndtr((sign * (mean - end) - 0.5 - more) / np.sqrt(square + 1e-9)).mean() for more in excess]
        )
        law += wrap_pmf(-sign * excess[1:], -np.diff(beyond), modulus) + beyond[-1] / modulus
    law[0] += 1 - law.sum()
    return centred(np.arange(modulus), modulus), law
