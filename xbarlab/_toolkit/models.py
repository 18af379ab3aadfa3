"""Holds a block's fitted error model, which can be scored, plotted, saved and given to a design."""

import html
from pathlib import Path
from typing import Self

import pandas as pd
from matplotlib.axes import Axes
from pydantic_core import to_json

from error_models.model import ModelError
from error_models.storage import Model, load_model
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._hardware.blocks.identity import stored_description
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._results.cache import write_atomically
from xbarlab._views.figures.fits import draw_fit_errors
from xbarlab._views.labels import block_text

_ABOUT_SAMPLES = ("seed", "samples", "imported")
"""These entries of a job's description say how its circuit was sampled, and not what that circuit is."""


def _circuit_text(description: object) -> bytes:
    assert isinstance(description, dict)
    circuit = {name: value for name, value in description.items() if name not in _ABOUT_SAMPLES}
    return to_json(circuit, inf_nan_mode="null")  # A model's file has no infinities.


def is_model_of(model: Model, job: CharacterizationJob) -> bool:
    """Return whether a model was fitted to this job's circuit, from whatever samples."""
    return model.block == job.block and _circuit_text(model.circuit) == _circuit_text(stored_description(job))


class ErrorModel:
    """The errors of one circuit block, as fitted to its samples. ``Block.fit`` and ``load`` make one.

    Signals and errors are in LSB, where one LSB of a column or a TIA is one ON cell's current.

    >>> from xbarlab import CrossbarDesign
    >>> tia = CrossbarDesign(workers=1).block("tia")
    >>> model = tia.fit(tia.sample(200), kind="regression")
    >>> model
    <ErrorModel of the tia: regression, 200 samples, ngspice>
    >>> bool(model.scores.loc["output less rest", "rms_error"] < 0.02)
    True
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return the model in a file that ``save`` wrote, or in one of a results folder's ``models/``."""
        try:
            return cls(load_model(Path(path).expanduser()))
        except (OSError, ModelError) as error:
            raise CampaignError(str(error)) from None

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, in the format of a results folder's ``models/``."""
        write_atomically(Path(path).expanduser(), self._model.model_dump_json(indent=1).encode())

    @property
    def scores(self) -> pd.DataFrame:
        """The model's errors on the fifth of the samples that the fit did not see, by quantity.

        The columns are those of fit.csv. ``spread_ratio`` is the samples' spread over the model's.
        """
        rows = [score.model_dump() for score in self._model.scores]
        return pd.DataFrame(rows).set_index("quantity").astype({"r2": float, "spread_ratio": float})

    def plot(self, quantity: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the model's error on each of those samples, and return the axes.

        Args:
            quantity: A row of ``scores``; the first by default.
            ax: The axes to draw on; those of a new figure by default.
        """
        scores = {score.quantity: score for score in self._model.scores}
        score = scores[read_choice("the quantity", quantity or next(iter(scores)), scores)]
        if not score.values.actual.size:
            raise CampaignError("a model's file keeps its scores but not its samples; plot it after `fit`")
        if ax is None:
            from matplotlib import pyplot  # It chooses a backend, which a script that never plots may lack.

            ax = pyplot.figure(layout="constrained").add_subplot()
        draw_fit_errors(ax, score, f"The {block_text(self._model.block)}'s {self._model.kind} model")
        return ax

    def __repr__(self) -> str:
        model = self._model
        return f"<ErrorModel of the {model.block}: {model.kind}, {model.samples} samples, {model.origin}>"

    def _repr_html_(self) -> str:
        scores = self.scores.to_html(float_format="{:.3g}".format, na_rep="")
        return f"<p>{html.escape(repr(self).strip('<>'))}</p>{scores}"
