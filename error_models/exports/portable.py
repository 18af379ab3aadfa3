"""An error model as plain tables, from which every export is written.

A ``Portable`` has a ``Level`` for each conductance that a cell can be programmed to, a ``Stage`` for each
circuit that the signal passes, and the ADC's ``Quantizer``. A field that ends in ``_law`` is a distribution,
tabulated as its quantiles at the model's ``normals``.

The docstrings of the classes and their fields are the descriptions in the published JSON schema. So
``docs/export.schema.json`` and every JSON export change with them.
"""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

NORMALS = np.linspace(-8, 8, 129)
"""Distributions are tabulated at these values of a standard normal, an eighth of a sigma apart."""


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
        """Return the stage of this name."""
        return next(stage for stage in self.stages if stage.name == name)

    @property
    def off(self) -> Level:
        """The level of an OFF cell."""
        return self.levels[0]

    @property
    def on(self) -> Level:
        """The level of an ON cell."""
        return self.levels[-1]

    @property
    def has_sacs(self) -> bool:
        """Whether the columns are summed in analog before they are converted."""
        return any(stage.name.startswith("sac") for stage in self.stages)
