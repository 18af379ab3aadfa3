"""Fits a cell model to measured conductances.

Means and sigmas are the data's own. A law only gives the shape, and is chosen by cross-validation.
"""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

from device_models.array_types import Floats, Ints
from device_models.measured import FEWEST_CELLS, LevelState, MeasuredLevel, Variation
from device_models.shapes import FAMILIES, FARTHEST, Shape, standardizing

DISTRIBUTION_NAMES = ("normal", *FAMILIES)
_EDGES = np.concatenate([[-np.inf], 0.2 * np.sinh(np.linspace(-6.5, 6.5, 131)), [np.inf]])
"""Of the bins in which likelihoods are taken, in sigmas."""
_FOLDS, _LEAST_GAIN = 5, 3.0
"""Another law must beat the normal one by this much in log likelihood."""
_MOST_TIMES = 24


def _log_chances(normals: Floats) -> Floats:
    below, above = np.diff(ndtr(normals)), -np.diff(ndtr(-normals))
    return np.log(np.maximum(np.where(normals[:-1] > 0, above, below), 1e-300))


@cache
def _candidates(name: str) -> tuple[list[Shape], Floats]:
    """With the log of each one's chance in each bin."""
    if name == "normal":
        return [Shape()], _log_chances(_EDGES)[None]
    family, shapes, rows = FAMILIES[name], [], []
    for skew, weight in itertools.product(np.linspace(*family.skews, 31), np.geomspace(*family.weights, 36)):
        shapes.append(shape := Shape(name, round(float(skew), 4), round(float(weight), 4)))
        mean, sigma = standardizing(shape)
        rows.append(_log_chances(family.unbend(mean + sigma * _EDGES, shape.skew, shape.weight)))
    return shapes, np.array(rows)


def _variation(values: Floats, cells: Ints, sigma: float, mean: float, law: str | None) -> Variation:
    """``values`` show the shape, and ``cells`` number their cells, which are held out whole."""
    if not (sigma and values.std()) or cells.max() + 1 < FEWEST_CELLS:
        return Variation(sigma=sigma)
    bins = np.searchsorted(_EDGES, (values - values.mean()) / values.std(ddof=1)) - 1
    folds = np.bincount(cells % _FOLDS * len(_EDGES) + bins, minlength=_FOLDS * len(_EDGES))
    folds, best, scores = folds.reshape(_FOLDS, -1)[:, :-1].astype(float), {}, {}
    for name in DISTRIBUTION_NAMES:
        shapes, chances = _candidates(name)
        by_fold = chances @ folds.T
        best[name] = shapes[int(by_fold.sum(axis=1).argmax())]
        chosen = (by_fold.sum(axis=1, keepdims=True) - by_fold).argmax(axis=0)
        scores[name] = float(by_fold[chosen, np.arange(_FOLDS)].sum())
    gains = {name: round(score - scores["normal"], 2) for name, score in scores.items()}
    shape = best[law or max(gains, key=lambda name: gains[name] + _LEAST_GAIN * (name == "normal"))]
    if shape.family != "normal" and mean > sigma / 4:
        shape = shape._replace(lowest=round(max(-mean / sigma, -FARTHEST), 4))
    return Variation(sigma=sigma, shape=shape, held_out=gains)


def split_reads(values: Floats, cells: Ints) -> tuple[Floats, Floats, Ints]:
    """Each cell's mean; and where cells were read repeatedly, each read's error and its cell."""
    counts = np.bincount(cells)
    means, own = np.bincount(cells, values) / counts, counts[cells]
    again = own > 1
    return means, (values - means[cells])[again] * np.sqrt(own[again] / (own[again] - 1)), cells[again]


def _state(time: float | None, values: Floats, cells: Ints, law: str | None) -> LevelState:
    means, errors, owners = split_reads(values, cells)
    mean, of_reads = float(means.mean()), float(np.mean(errors**2)) if errors.size else 0.0
    # A cell's mean still holds some of its reads' noise.
    of_cells = means.var(ddof=1) - of_reads * np.mean(1 / np.bincount(cells)) if len(means) > 1 else 0.0
    return LevelState(
        time=time,
        cells=len(means),
        reads=len(values),
        mean=mean,
        between_cells=_variation(means, np.arange(len(means)), max(of_cells, 0) ** 0.5, mean, law),
        between_reads=_variation(errors, pd.factorize(owners)[0], of_reads**0.5, mean, law),
    )


def binned_times(times: Floats) -> Floats:
    """Many distinct times are gathered by half decades, each at its median."""
    if len(pd.unique(times)) <= _MOST_TIMES:
        return times
    bins = np.where(times > 0, np.rint(2 * np.log10(np.maximum(times, 1e-300))), -np.inf)
    return pd.Series(times).groupby(bins).transform("median").to_numpy()


def fit_levels(reads: pd.DataFrame, law: str | None) -> list[MeasuredLevel]:
    """``reads`` has ``level``, ``cell``, ``siemens`` and perhaps ``time``. Levels come by rising mean."""
    levels = []
    for name, own in reads.groupby("level", sort=False, observed=True):
        by_time = own.groupby("time") if "time" in own else [(None, own)]
        states = (
            _state(time, rows["siemens"].to_numpy(), pd.factorize(rows["cell"], sort=True)[0], law)  # type: ignore[arg-type]
            for time, rows in by_time
        )
        levels.append(MeasuredLevel(name=str(name), states=tuple(states)))
    return sorted(levels, key=lambda level: level.states[0].mean)
