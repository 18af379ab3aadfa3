"""What every block's model has: a format, a range that it enforces, and scores on unseen samples."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.metrics import r2_score

from device_models.array_types import Bools, Floats
from device_models.stored import FrozenModel

Kind = Literal["lookup", "regression"]

FORMAT_VERSION = 1
_HELD_OUT_EVERY = 5


class ModelError(ValueError):
    """A model cannot be fitted or read, or was asked about something outside its range."""


class Score(FrozenModel):
    """The model against ngspice, on samples that it was not fitted to."""

    quantity: str
    held_out: int
    bias: float
    rms_error: float
    max_error: float
    r2: float | None
    spread_ratio: float | None = None
    """ngspice's spread over the model's, on the same draws."""

    @classmethod
    def of(cls, quantity: str, actual: Floats, predicted: Floats, spread_ratio: float | None = None) -> Self:
        errors = np.asarray(predicted, dtype=float) - actual
        return cls(
            quantity=quantity,
            held_out=errors.size,
            bias=errors.mean(),
            rms_error=np.sqrt(np.mean(errors**2)),
            max_error=np.abs(errors).max(),
            r2=r2_score(actual.ravel(), predicted.ravel()) if np.ptp(actual) else None,
            spread_ratio=spread_ratio,
        )


class TailDistribution(FrozenModel):
    law: str
    """What the model assumes of errors rarer than any sample."""
    checked_to_sigma: float
    """The largest draw that was held against ngspice, in standard deviations."""


class BlockModel(FrozenModel):
    format_version: Literal[1] = 1
    block: str
    kind: Kind
    origin: str = "ngspice"
    """Of its samples."""
    samples: int
    failed_samples: int
    tail: TailDistribution | None = None
    scores: tuple[Score, ...] = ()
    circuit: dict[str, object] = Field(default_factory=dict)
    """The settings that it was simulated with, for its reader."""


@dataclass(frozen=True)
class Samples:
    """The rows of a bench's table that ran, of which a fifth is held out: whole chips, if it has them."""

    table: pd.DataFrame
    total: int

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        ran = table["status"] == "ok"
        if 2 * ran.sum() < len(table):
            cause = table.loc[~ran, "message"].mode().iloc[0]
            raise ModelError(
                f"{(~ran).sum()} of {len(table)} simulations failed, too many to fit. Most said: {cause}"
            )
        return cls(table[ran], len(table))

    @property
    def failed(self) -> int:
        return self.total - len(self.table)

    @property
    def held_out(self) -> Bools:
        numbers = self.table["chip"].to_numpy() if "chip" in self.table else np.arange(len(self.table))
        return numbers % _HELD_OUT_EVERY == 0

    def __getitem__(self, column: str) -> Floats:
        """Shape (samples,), or (samples, elements) for a column of lists."""
        return np.array(self.table[column].tolist(), dtype=float)


def spread_ratio(actual: Floats, predicted_variance: Floats) -> float | None:
    total = predicted_variance.sum()
    return float(np.sqrt(np.sum(actual**2) / total)) if total else None
