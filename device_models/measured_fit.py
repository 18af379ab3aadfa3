"""Fits a cell model to measured conductances.

Means and sigmas are the data's own. A fitted distribution gives only the shape. The values are counted in
bins, the likeliest member of each family is found on a grid of its parameters, and cross-validation chooses
among the families.
"""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

from device_models.array_types import Floats, Ints
from device_models.measured import FEWEST_CELLS, LevelState, MeasuredLevel, Variation
from device_models.shapes import FAMILIES, MAX_SIGMAS, Shape, unscaled_moments

DISTRIBUTION_NAMES = ("normal", *FAMILIES)
"""A fit chooses among these families."""

_BIN_EDGES = np.concatenate([[-np.inf], 0.2 * np.sinh(np.linspace(-6.5, 6.5, 131)), [np.inf]])
"""Likelihoods are taken in these bins, in sigmas. They are narrow at the centre and widen into the tails."""
_SKEW_STEPS = 31
_WEIGHT_STEPS = 36
_DECIMALS = 4
"""A shape's parameters are stored with this many decimals."""
_FOLDS = 5
_LEAST_GAIN = 3.0
"""Another family must beat the normal one by this much in log likelihood."""
_LEAST_PROBABILITY = 1e-300
"""A bin's probability is taken as no less, so that it has a logarithm."""
_MOST_TIMES = 24
"""A level keeps a state for each of up to this many distinct times."""
_BINS_PER_DECADE = 2


def _log_bin_probabilities(normal_edges: Floats) -> Floats:
    """Return the log of the probability that a standard normal lies between each pair of edges."""
    # Each half is measured from its own end, which keeps the precision of small tails.
    from_below = np.diff(ndtr(normal_edges))
    from_above = -np.diff(ndtr(-normal_edges))
    probabilities = np.where(normal_edges[:-1] > 0, from_above, from_below)
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


@cache
def _candidates(family_name: str) -> tuple[list[Shape], Floats]:
    """Return a family's shapes on a grid, and their log probabilities, of shape (shapes, bins)."""
    if family_name == "normal":
        return [Shape()], _log_bin_probabilities(_BIN_EDGES)[None]
    family = FAMILIES[family_name]
    skews = np.linspace(*family.skew_range, _SKEW_STEPS)
    weights = np.geomspace(*family.weight_range, _WEIGHT_STEPS)
    shapes = []
    log_probabilities = []
    for skew, weight in itertools.product(skews, weights):
        shape = Shape(family_name, round(float(skew), _DECIMALS), round(float(weight), _DECIMALS))
        mean, sigma = unscaled_moments(shape)
        normal_edges = family.inverse(mean + sigma * _BIN_EDGES, shape.skew, shape.weight)
        shapes.append(shape)
        log_probabilities.append(_log_bin_probabilities(normal_edges))
    return shapes, np.array(log_probabilities)


def _histograms(values: Floats, cells: Ints) -> Floats:
    """Return the counts of the standardized values, of shape (folds, bins). Each cell is in one fold."""
    standardized = (values - values.mean()) / values.std(ddof=1)
    bins = np.searchsorted(_BIN_EDGES, standardized) - 1
    folds = cells % _FOLDS
    stride = len(_BIN_EDGES)  # This is one more than there are bins.
    counts = np.bincount(folds * stride + bins, minlength=_FOLDS * stride)
    return counts.reshape(_FOLDS, stride)[:, :-1].astype(float)


def _fit_family(family_name: str, histograms: Floats) -> tuple[Shape, float]:
    """Return a family's likeliest shape on all values, and its cross-validated log likelihood."""
    shapes, log_probabilities = _candidates(family_name)
    by_fold = log_probabilities @ histograms.T  # Log likelihoods, of shape (shapes, folds).
    overall = by_fold.sum(axis=1, keepdims=True)
    best_without_fold = (overall - by_fold).argmax(axis=0)
    held_out = by_fold[best_without_fold, np.arange(_FOLDS)].sum()
    return shapes[int(overall.argmax())], float(held_out)


def _best_family(gains: dict[str, float]) -> str:
    """Return the family with the largest gain in log likelihood, where the normal one has a head start."""
    scores = gains | {"normal": gains["normal"] + _LEAST_GAIN}
    return max(scores, key=lambda name: scores[name])


def _fit_variation(values: Floats, cells: Ints, sigma: float, mean: float, family: str | None) -> Variation:
    """Return a variation of a known sigma, with the shape that fits some values.

    Args:
        values: Samples of the variation, in siemens. Only their shape is used.
        cells: Each value's cell, numbered from 0. A cell's values are held out together.
        sigma: The variation's sigma, in siemens.
        mean: The level's mean conductance, in siemens.
        family: The family to use, or None for the best.
    """
    cell_count = cells.max(initial=-1) + 1
    if not (sigma and values.std()) or cell_count < FEWEST_CELLS:
        return Variation(sigma=sigma)
    histograms = _histograms(values, cells)
    shapes = {}
    likelihoods = {}
    for name in DISTRIBUTION_NAMES:
        shapes[name], likelihoods[name] = _fit_family(name, histograms)
    gains = {name: round(likelihoods[name] - likelihoods["normal"], 2) for name in DISTRIBUTION_NAMES}
    shape = shapes[family or _best_family(gains)]

    # Errors stop at zero conductance, unless that lies within a quarter of a sigma of the mean.
    if shape.family != "normal" and mean > sigma / 4:
        zero_conductance = max(-mean / sigma, -MAX_SIGMAS)
        shape = shape._replace(lowest=round(zero_conductance, _DECIMALS))
    return Variation(sigma=sigma, shape=shape, held_out=gains)


def split_reads(values: Floats, cells: Ints) -> tuple[Floats, Floats, Ints]:
    """Separate the variation between cells from that between the reads of one cell.

    Args:
        values: The conductance at each read.
        cells: Each read's cell, numbered from 0.

    Returns:
        Each cell's mean; the error of each read of a cell that was read repeatedly; and that read's cell.
        An error is the distance from the cell's mean, times ``sqrt(n / (n - 1))`` for a cell with n reads,
        so that its variance is unbiased.
    """
    read_counts = np.bincount(cells)
    cell_means = np.bincount(cells, values) / read_counts
    reads_of_its_cell = read_counts[cells]
    repeated = reads_of_its_cell > 1
    repeats = reads_of_its_cell[repeated]
    read_errors = (values - cell_means[cells])[repeated] * np.sqrt(repeats / (repeats - 1))
    return cell_means, read_errors, cells[repeated]


def _fit_state(time: float | None, reads: pd.DataFrame, family: str | None) -> LevelState:
    """Return the statistics of the reads of one level at one time."""
    cells = pd.factorize(reads["cell"], sort=True)[0]
    cell_means, read_errors, error_cells = split_reads(reads["siemens"].to_numpy(), cells)
    cell_count = len(cell_means)
    mean = float(cell_means.mean())

    read_variance = float(np.mean(read_errors**2)) if read_errors.size else 0.0
    cell_variance = 0.0
    if cell_count > 1:
        # A cell's mean still holds some of its reads' noise.
        noise_in_means = read_variance * np.mean(1 / np.bincount(cells))
        cell_variance = max(cell_means.var(ddof=1) - noise_in_means, 0)

    renumbered_cells = pd.factorize(error_cells)[0]
    return LevelState(
        time=time,
        cells=cell_count,
        reads=len(reads),
        mean=mean,
        between_cells=_fit_variation(cell_means, np.arange(cell_count), cell_variance**0.5, mean, family),
        between_reads=_fit_variation(read_errors, renumbered_cells, read_variance**0.5, mean, family),
    )


def binned_times(times: Floats) -> Floats:
    """Return the times as they are if few are distinct, and else each as the median of its half decade."""
    if len(pd.unique(times)) <= _MOST_TIMES:
        return times
    decades = np.log10(np.maximum(times, 1e-300))  # The floor only spares a warning about times of 0.
    bins = np.where(times > 0, np.rint(_BINS_PER_DECADE * decades), -np.inf)
    return pd.Series(times).groupby(bins).transform("median").to_numpy()


def fit_levels(reads: pd.DataFrame, distribution: str | None) -> list[MeasuredLevel]:
    """Return a model of each level, by rising mean conductance.

    Args:
        reads: A row for each read, with ``level``, ``cell``, ``siemens`` and perhaps ``time`` in seconds.
        distribution: One of ``DISTRIBUTION_NAMES``, or None for the one that is best on held-out cells.
    """
    levels = []
    for name, level_reads in reads.groupby("level", sort=False, observed=True):
        if "time" in level_reads:
            states = [_fit_state(time, rows, distribution) for time, rows in level_reads.groupby("time")]  # type: ignore[arg-type]
        else:
            states = [_fit_state(None, level_reads, distribution)]
        levels.append(MeasuredLevel(name=str(name), states=tuple(states)))
    return sorted(levels, key=lambda level: level.states[0].mean)
