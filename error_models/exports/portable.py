"""An error model as plain tables, from which every export is written. Its JSON schema is published."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

NORMALS = np.linspace(-8, 8, 129)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Level(_Part):
    """A cell that is programmed to one conductance holds mean + programming_sigma * programming_law(z)."""

    target: float
    """Siemens, like the next three."""
    mean: float
    programming_sigma: float
    read_sigma: float
    """Times read_law(z), it is added on each read."""
    programming_law: list[float]
    """Errors in sigmas, at each of the model's normals. Between them it is linear."""
    read_law: list[float]


class Stage(_Part):
    """output = mean(x) + fixed_sigma(x) * one normal for each instance + noise_sigma(x) * one for each read.

    All is in ON-cell currents, and linear between the inputs. Beyond them nothing is known.
    """

    name: str
    meaning: str
    inputs: list[float]
    mean: list[float]
    fixed_sigma: list[float]
    noise_sigma: list[float]


class Quantizer(_Part):
    """It follows the stage adc: the nearest multiple of the step, within these limits."""

    step: float
    lowest: float
    highest: float


class Portable(_Part):
    """An error model of one design, exported by xbarlab."""

    format_version: Literal[1] = 1
    id: str
    """Letters and digits that differ between models."""
    name: str
    origin: list[str]
    limits: list[str]
    """What the model leaves out."""
    normals: list[float]
    levels: list[Level]
    """By rising conductance. The first is the OFF level, and the last the ON level."""
    sac_weight_sigma: float
    """Relative, by the ON level's programming law."""
    stages: list[Stage]
    """In the order of the signal: column, any sac1, sac2 and so on, adc. Last, read sums up a column."""
    quantizer: Quantizer
    fitted_models: list[dict[str, Any]]
    """Those that the stages were worked out from, in the format of a results folder's models."""

    def stage(self, name: str) -> Stage:
        return next(stage for stage in self.stages if stage.name == name)

    @property
    def has_sacs(self) -> bool:
        return any(stage.name.startswith("sac") for stage in self.stages)
