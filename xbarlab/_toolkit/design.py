"""Holds a crossbar's design, from which come its blocks, its failure rates and its matrix products."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from device_models.array_types import Ints
from error_models.exports.targets import TARGETS
from error_models.storage import Model
from xbarlab._analyses.caveats import campaign_warnings
from xbarlab._analyses.characterization import Characterization, characterize_points
from xbarlab._analyses.portable_model import portable_model
from xbarlab._analyses.rates import counted_rates, deep_rates, read_method
from xbarlab._analyses.tails import Evidence
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import read_campaign, with_keys
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.job import BLOCKS, Models
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep, expand, only_point, require_crossbars
from xbarlab._parallel.workers import Workers
from xbarlab._results.loose_files import export_files, write_keeping_earlier
from xbarlab._toolkit.blocks import Block
from xbarlab._toolkit.cells import RramCell
from xbarlab._toolkit.matrices import MatrixProduct
from xbarlab._toolkit.models import ErrorModel, is_model_of
from xbarlab._toolkit.session import Session, warn

_ORIGIN = "CrossbarDesign"
_ANALOG_BLOCKS = ("column", "tia", "sac", "adc")
_CAMPAIGN_COLUMNS = ["campaign", "case", "point_id"]
"""These columns of a table tell campaigns and cases apart, of which a design has none."""


class _Fitted:
    """A sweep with a model of each of its blocks.

    Attributes:
        experiments: There is one for each point.
        warnings: These are about the design and its models.
    """

    def __init__(self, sweep: Sweep, given_models: Sequence[Model], workers: Workers) -> None:
        known = _models_by_job(sweep.points, given_models)
        self.characterization: Characterization = characterize_points(sweep.points, BLOCKS, workers, known)
        self.experiments: list[PointExperiment] = [
            point.architecture.with_models(self.models_of(point)) for point in sweep.points
        ]
        self.warnings = campaign_warnings(sweep, self.characterization, self.experiments)

    def models_of(self, point: Point) -> Models:
        """Return a point's models by their jobs."""
        return self.characterization.models_of(point)


def _models_by_job(points: Sequence[Point], models: Sequence[Model]) -> Models:
    """Return these models by the jobs that they are of. Every point must have a job for every model."""
    by_job = {}
    for point in points:
        for model in models:
            jobs = [job for job in point.architecture.jobs if is_model_of(model, job)]
            if not jobs:
                where = f" at {point.swept}" if point.swept else ""
                raise CampaignError(
                    f"the {model.block} model was fitted to another circuit than this design has{where}; "
                    "fit one to the block of a design with these very keys"
                )
            by_job.update(dict.fromkeys(jobs, model))
    return by_job


class CrossbarDesign:
    """Arrays of RRAM cells with their readout circuits, sized for a scheme's decryption.

    A block is simulated in ngspice and fitted when it is first needed, and that work is kept in memory.

    Args:
        cell: The cell, or the keys of a campaign's ``[cell]`` table.
        workers: The number of processes; one for each core by default. Results do not depend on it.
        progress: Whether to draw progress bars.
        **keys: Any other keys of a campaign, with a dictionary for each table, and one value for each key.

    >>> design = CrossbarDesign(RramCell(read_sigma="2.2%"), model={"kind": "ideal"}, retry={"max": 1})
    >>> design.decrypt(trials=1000)[["retries", "failure_rate"]].round(1)
       retries  failure_rate
    0        0           0.2
    1        1           0.1
    """

    def __init__(
        self,
        cell: RramCell | Mapping[str, object] | None = None,
        *,
        workers: int | None = None,
        progress: bool = False,
        **keys: object,
    ) -> None:
        if isinstance(cell, RramCell):
            self._campaign = with_keys(cell._campaign, keys, _ORIGIN)
        elif isinstance(cell, Mapping | None):
            self._campaign = with_keys(read_campaign(None), {"cell": cell or {}, **keys}, _ORIGIN)
        else:
            raise CampaignError(f"cell must be an RramCell or a dictionary, and not a {type(cell).__name__}")
        self._point = only_point(self._campaign)
        require_crossbars(expand(self._campaign), _ORIGIN)
        self._arguments = {"cell": cell, **keys} if cell else keys
        self._session = Session(workers, progress)
        self._given_models: tuple[Model, ...] = ()

    def block(self, name: str, number: int | None = None) -> Block:
        """Return one of the design's circuits, as it has been sized.

        Args:
            name: ``"column"``, ``"tia"``, ``"sac"`` or ``"adc"``. An integrator counts as the ``"tia"``.
            number: Which of several such circuits, counted from 0 in the order that a signal meets them.
        """
        name = read_choice("the block", name, _ANALOG_BLOCKS)
        jobs = [job for job in self._point.architecture.own_jobs if job.block == name]
        if not jobs:
            raise CampaignError(
                f"this design simulates no {name}; see readout.design, model.kind, tia.level and adc.level"
            )
        if number is None and len(jobs) == 1:
            number = 0
        if number is None or number not in range(len(jobs)):
            numbers = " or ".join(map(str, range(len(jobs))))
            raise CampaignError(f"the number of this design's {name} must be {numbers}")
        job = jobs[number]
        assert isinstance(job, AnalogJob)
        return Block(job, self._point.settings, self._session)

    def with_models(self, *models: ErrorModel) -> Self:
        """Return the same design with these models, in place of those that it would fit for their blocks.

        Raises:
            CampaignError: A model was fitted to a circuit that this design does not have.
        """
        if not all(isinstance(model, ErrorModel) for model in models):
            raise CampaignError("each argument must be one ErrorModel, from Block.fit or ErrorModel.load")
        design = copy.copy(self)
        design._given_models += tuple(model._model for model in models)
        _models_by_job([self._point], design._given_models)  # This refuses a model of another circuit.
        return design

    def _sweep(self, overrides: Mapping[str, object] | None) -> Sweep:
        sweep = expand(with_keys(self._campaign, overrides or {}, "overrides"))
        require_crossbars(sweep, _ORIGIN)
        return sweep

    def decrypt(
        self, trials: int | None = None, overrides: Mapping[str, object] | None = None
    ) -> pd.DataFrame:
        """Run decryptions through the models, each with a new key and chip, and count their failures.

        Args:
            trials: The number of decryptions at each point. It is the design's ``trials`` by default.
            overrides: Other values by their dotted keys. A list is swept, and becomes a column of the result.

        Returns:
            A row for each point and each limit of ``retries``, with the columns of curves.csv: the
            ``failure_rate`` with its 95% interval from ``ci_low`` to ``ci_high``, and the ``mean_attempts``.
            ``trials_ended`` counts the trials that took just so many retries.
        """
        count = {} if trials is None else {"trials": trials}
        sweep = self._sweep({**(overrides or {}), **count})
        with self._session.workers() as workers:
            fitted = _Fitted(sweep, self._given_models, workers)
            tables = counted_rates(sweep, fitted.experiments, workers)
        warn(fitted.warnings)
        return (
            tables["curves"].drop(columns=_CAMPAIGN_COLUMNS).assign(trials_ended=tables["retries"]["trials"])
        )

    def tails(
        self,
        method: str = "convolution",
        *,
        width: float | None = None,
        time_limit: float | str | None = None,
        overrides: Mapping[str, object] | None = None,
    ) -> pd.DataFrame:
        """Find failure rates that are too small to count.

        ``method``, ``width`` and ``time_limit`` are those of ``xbarlab.tails``, and ``overrides`` is that of
        ``decrypt``.

        Returns:
            A row for each point and each limit of ``retries``, with the columns of tails.csv. Where
            ``approximate`` is not empty, it says why that ``log2_failure_rate`` may be far off.

        >>> design = CrossbarDesign({"read_sigma": "0.8%"}, model={"kind": "ideal"}, workers=1)
        >>> design.tails(overrides={"retry.max": 0})["log2_failure_rate"].round().item()
        -64.0
        """
        sweep = self._sweep(overrides)
        tails_method = read_method(sweep, method, width, time_limit)
        with self._session.workers() as workers:
            fitted = _Fitted(sweep, self._given_models, workers)
            evidence = Evidence(fitted.characterization, validation=pd.DataFrame())
            tables, doubts = deep_rates(sweep, fitted.experiments, tails_method, evidence, workers)
        warn([*fitted.warnings, *doubts])
        return tables["tails"].drop(columns=_CAMPAIGN_COLUMNS)

    def matmul(
        self, inputs: ArrayLike, matrix: ArrayLike, *, seed: int | np.random.Generator | None = None
    ) -> tuple[Ints, Ints]:
        """Program a matrix into one new chip, and compute ``inputs @ matrix`` on it.

        The chip has as many arrays as the matrix needs. An entry takes a cell for each of its bits, and
        inputs enter one bit at a time. Negative inputs are shifted up, and logic takes the shift off again.

        Args:
            inputs: Whole numbers of up to 16 bits, shape (rows,) or (inputs, rows).
            matrix: Whole numbers of up to 16 bits, shape (rows, columns).
            seed: Fixes the chip and the noise. It is the design's by default.

        Returns:
            The outputs that the chip gives, and those less the exact ones. Both have the shape (columns,) or
            (inputs, columns).

        >>> CrossbarDesign(model={"kind": "ideal"}).matmul([3, -1], [[1, 2, 0], [4, -5, 6]])
        (array([-1, 11, -6]), array([0, 0, 0]))
        """
        product = MatrixProduct(inputs, matrix, self._point, self._campaign.files)
        sweep = replace(expand(self._campaign), points=[product.point])
        rng = np.random.default_rng(self._point.settings.seed if seed is None else seed)
        with self._session.workers() as workers:
            fitted = _Fitted(sweep, self._given_models, workers)
            outputs = product.on_a_chip(fitted.models_of(product.point), rng)
        warn(fitted.warnings)
        return outputs, outputs - product.exact

    def export(self, to: str, out: PathLike) -> list[Path]:
        """Write the design's cells and models into the folder ``out``, and return the files.

        ``to`` names another simulator, as for ``xbarlab.export``.
        """
        target = read_choice("the target", to, TARGETS)
        with self._session.workers() as workers:
            fitted = _Fitted(expand(self._campaign), self._given_models, workers)
            model = portable_model(repr(self), self._point, fitted.models_of(self._point))
        files = export_files(model, target)
        folder = Path(out).expanduser()
        archive = write_keeping_earlier(folder, files)
        warn([*fitted.warnings, f"the earlier export is now in {archive}"] if archive else fitted.warnings)
        return [folder / name for name in files]

    def __repr__(self) -> str:
        return f"CrossbarDesign({', '.join(f'{key}={value!r}' for key, value in self._arguments.items())})"

    def _repr_html_(self) -> str:
        chosen = {key: values[0] for key, values in self._point.architecture.automatic_values().items()}
        values = pd.Series(chosen | self._point.values, dtype=object, name="value")
        return values.to_frame().to_html(float_format="{:.4g}".format)
