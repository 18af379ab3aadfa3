"""A column's gain and spread as a data sheet quotes them, straight from its ngspice samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from device_models.cell import Cell
from error_models.model import Samples

_MAX_BINS = 8
_SAMPLES_PER_BIN = 20


class SpreadByCount(NamedTuple):
    """The standard deviation of an error in LSB, in bins of the number of conducting cells."""

    counts: list[float]
    sigmas: list[float]


@dataclass(frozen=True)
class ColumnGain:
    """What a column delivers in typical reads. Each array has an entry for each read."""

    position: Floats
    """This is the column's place along the word line."""
    count: Floats
    """This many of its cells conduct."""
    gain: Floats
    """This is the current that arrives, over the current that the cells would pass without IR drop."""
    trend: Floats
    """This is the part of the gain that follows the position, fitted as a parabola."""
    noise_density: float
    """This is the mean thermal noise, in LSB per root hertz."""
    spread_per_percent: SpreadByCount
    """This is the spread of a read for each 1% of the cells' sigma."""

    @property
    def pattern_error(self) -> Floats:
        """The error in LSB that is left when a read is corrected for its column's position alone."""
        return (self.gain - self.trend) * self.count

    @property
    def pattern_spread(self) -> SpreadByCount:
        """The spread of the pattern's error."""
        return _spread_by_count(self.count, self.pattern_error)


def _spread_by_count(count: Floats, errors: Floats) -> SpreadByCount:
    """Return the errors' spread in bins that hold equally many reads."""
    bin_count = min(_MAX_BINS, len(count) // _SAMPLES_PER_BIN + 1)
    bins = np.array_split(np.argsort(count), bin_count)
    return SpreadByCount([count[reads].mean() for reads in bins], [errors[reads].std() for reads in bins])


def column_gain(table: pd.DataFrame, cell: Cell, sigma_limit: float) -> ColumnGain:
    """Return the gain and spread of a column's typical reads.

    Args:
        table: The samples of a column's bench.
        cell: The cell that the column is made of.
        sigma_limit: The largest relative sigma that the bench gave its ON cells.
    """
    samples = Samples.of(table[table["typical"] & (table["count"] > 0)])
    count = samples["count"]
    position = samples["position"]
    target_currents = samples["input"] * cell.targets(samples["stored"] > 0)
    cell_errors = samples["programming_error"] + samples["read_error"]
    gain = samples["output"] / (target_currents * (1 + cell_errors)).sum(axis=1)

    degree = min(2, len(set(position)) - 1)
    trend = np.polyval(np.polyfit(position, gain, degree), position)

    # Where the cells hardly vary, the pattern's own error would be taken for theirs.
    sigma = np.hypot(samples["programming_sigma"], samples["read_sigma"])
    varied = sigma > sigma_limit / 5
    read_error = samples["output"] - trend * target_currents.sum(axis=1)
    error_per_percent = read_error[varied] / (100 * sigma[varied])
    return ColumnGain(
        position=position,
        count=count,
        gain=gain,
        trend=trend,
        noise_density=float(np.sqrt(samples["noise_power"].mean())),
        spread_per_percent=_spread_by_count(count[varied], error_per_percent),
    )
