"""What every block's model has: a format, a range that it enforces, and scores on unseen samples."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PrivateAttr

from device_models.array_types import Bools, Floats
from device_models.stored import FrozenModel

Kind = Literal["lookup", "regression"]
"""A lookup model holds its fitted functions as tables, and a regression model as polynomials."""

FORMAT_VERSION = 1
_HELD_OUT_EVERY = 5
"""One sample or chip in this many is left out of the fit, and scores it."""


class ModelError(ValueError):
    """A model cannot be fitted or read, or was asked about something outside its range."""


@dataclass(frozen=True)
class HeldOutValues:
    """The values behind a score. They are not stored, and so make no two scores differ."""

    actual: Floats = field(compare=False, default_factory=lambda: np.empty(0))
    predicted: Floats = field(compare=False, default_factory=lambda: np.empty(0))


class Score(FrozenModel):
    """How well a model gives one quantity, against ngspice, on samples that it was not fitted to.

    An error is the model's value less ngspice's, in the quantity's own unit.
    """

    quantity: str
    held_out: int
    """This many values were compared."""
    bias: float
    """This is the mean error."""
    rms_error: float
    max_error: float
    r2: float | None
    """This is the share of ngspice's variance that the model explains, or None if there is no variance."""
    spread_ratio: float | None = None
    """This is ngspice's spread over the model's, on the same draws."""
    _values: HeldOutValues = PrivateAttr(default_factory=HeldOutValues)

    @property
    def values(self) -> HeldOutValues:
        """The values that were compared. A score that was read from a file has none."""
        return self._values

    @classmethod
    def of(cls, quantity: str, actual: Floats, predicted: Floats, spread_ratio: float | None = None) -> Self:
        """Return the score of some predictions against the actual values."""
        from sklearn.metrics import r2_score  # It takes a second to import, and only fits need it.

        errors = np.asarray(predicted, dtype=float) - actual
        score = cls(
            quantity=quantity,
            held_out=errors.size,
            bias=errors.mean(),
            rms_error=np.sqrt(np.mean(errors**2)),
            max_error=np.abs(errors).max(),
            r2=r2_score(actual.ravel(), predicted.ravel()) if np.ptp(actual) else None,
            spread_ratio=spread_ratio,
        )
        score._values = HeldOutValues(actual, actual + errors)
        return score


class TailDistribution(FrozenModel):
    """What a model assumes of errors that are rarer than any sample, and how far that was checked."""

    law: str
    """This names the assumed distributions, in words."""
    checked_to_sigma: float
    """This is the largest draw that was compared with ngspice, in standard deviations."""


class BlockModel(FrozenModel):
    """The fields that the model of every block has."""

    format_version: Literal[1] = 1
    block: str
    kind: Kind
    origin: str = "ngspice"
    """This says where the samples came from."""
    samples: int
    """This counts all samples, the failed ones too."""
    failed_samples: int
    tail: TailDistribution | None = None
    scores: tuple[Score, ...] = ()
    circuit: dict[str, object] = Field(default_factory=dict)
    """These are the settings that the block was simulated with, for whoever reads the file."""


@dataclass(frozen=True)
class Samples:
    """The rows of a bench's table whose simulations succeeded."""

    table: pd.DataFrame
    total: int
    """The bench's table had this many rows, the failed ones included."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Return a table's successful rows, or raise ``ModelError`` if over half of its rows failed."""
        succeeded = table["status"] == "ok"
        if 2 * succeeded.sum() < len(table):
            failed = ~succeeded
            cause = table.loc[failed, "message"].mode().iloc[0]
            raise ModelError(
                f"{failed.sum()} of {len(table)} simulations failed, too many to fit. Most said: {cause}"
            )
        return cls(table[succeeded], len(table))

    @property
    def failed(self) -> int:
        """The number of simulations that failed."""
        return self.total - len(self.table)

    @property
    def held_out(self) -> Bools:
        """The fifth of the rows that no fit may use. They are whole chips, if the table has chips."""
        numbers = self.table["chip"].to_numpy() if "chip" in self.table else np.arange(len(self.table))
        return numbers % _HELD_OUT_EVERY == 0

    def __getitem__(self, column: str) -> Floats:
        """Return a column with the shape (samples,), or (samples, elements) if it holds lists."""
        return np.array(self.table[column].tolist(), dtype=float)


def spread_ratio(actual: Floats, predicted_variance: Floats) -> float | None:
    """Return the rms of actual deviations over the rms that a model predicts, or None if it predicts none."""
    total_variance = predicted_variance.sum()
    if not total_variance:
        return None
    return float(np.sqrt(np.sum(actual**2) / total_variance))
