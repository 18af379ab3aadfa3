"""Simulates one choice of a design's values at every corner, and lists the figures that sizing follows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from error_models.model import ModelError
from saber_link.chip.load_feedback import load_feedback
from saber_link.summaries.read_errors import HardRead
from xbarlab._analyses.characterization import Characterization, characterize_points
from xbarlab._analyses.costs import measured_figures
from xbarlab._analyses.nominal import BlockError
from xbarlab._analyses.sizing.space import Values
from xbarlab._analyses.specs import FAILURE_RATE, Spec
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Campaign
from xbarlab._campaign.schema import Value
from xbarlab._hardware.architecture import MeasuredFigures
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep, expand
from xbarlab._parallel.workers import Workers

_QUICK_MODELS: dict[str, Value] = {"model.kind": "regression", "model.samples": 200}
"""A polynomial follows a smooth circuit better than a table does from so few samples."""
_QUICK_BEHAVIOURAL_CONVERTERS = 40
_QUICK_TRANSISTOR_CONVERTERS = 200
_LEAST_VARIANCE = 1e-12


class Figure(NamedTuple):
    """Names one figure of a candidate."""

    corner: str
    kind: str
    """This is "variance" or "size" for an error, "cost" for a column of costs.csv, "spec", or "rule"."""
    name: str
    block: str = ""


@dataclass(frozen=True)
class Candidate:
    """A design with one choice of values.

    Attributes:
        values: The values of its sized keys.
        sweep: Its campaign, with a point for each corner.
        experiments: What those points give with their fitted models.
        figures: All that was measured of it.
        is_quick: Whether its models are from few samples, and not the campaign's own.
    """

    values: Values
    sweep: Sweep
    experiments: list[PointExperiment]
    figures: dict[Figure, float]
    is_quick: bool


def with_values(campaign: Campaign, values: Mapping[str, Value]) -> Campaign:
    """Return a campaign of one design with these values, whether or not a case has set their keys."""
    cases = {
        name: {key: entry for key, entry in entries.items() if key not in values}
        for name, entries in campaign.cases.items()
    }
    return replace(campaign, base=campaign.base | dict(values), cases=cases)


def _error_figures(point: Point, reads: Sequence[HardRead]) -> dict[Figure, float]:
    """Return each error's variance as a mean over the banks, and its largest size in any."""
    figures: dict[Figure, float] = defaultdict(float)
    for read in reads:
        for error in read.errors():
            variance = Figure(point.corner, "variance", error.quantity, error.block)
            size = variance._replace(kind="size")
            figures[variance] += max(error.variance, _LEAST_VARIANCE) / len(reads)
            figures[size] = max(figures[size], error.size)
    return figures


def _rule_figures(
    point: Point, reads: Sequence[HardRead], characterization: Characterization, sheets: MeasuredFigures
) -> Iterator[tuple[str, float]]:
    """Yield the figures that the rules of a sound circuit limit, for the first bank."""
    crossbar = point.crossbar
    blocks = crossbar.blocks[0]
    layout = crossbar.banks[0].layout
    drive = blocks.tia.bench.drive
    adc = blocks.adc.bench.adc
    models = characterization.models_of(point)
    column = models[blocks.column]
    tia = models[blocks.tia]
    assert isinstance(column, ColumnModel)
    assert isinstance(tia, AmplifierModel)
    yield "settled share", reads[0].tia_gain
    yield "share of the read for settling", drive.window.start / drive.window.end
    yield "share of the TIA's range", layout.max_counts.max() / drive.linear_limit
    yield "bit line's feedback", load_feedback(column, tia, layout)
    yield "reference over supply", adc.reference / crossbar.settings.process.sized_supply
    margins = [
        sheets.get((job.id, "phase margin"), math.nan) for job in (blocks.tia, *blocks.sacs) if job.subcircuit
    ]
    if margins := [margin for margin in margins if math.isfinite(margin)]:
        yield "phase margin", min(margins)
    if math.isfinite(decision_time := sheets.get((blocks.adc.id, "decision time"), math.nan)):
        yield "share of the bit time for deciding", decision_time / adc.bit_time


def _spec_figures(point: Point, spec: Spec, sheets: MeasuredFigures) -> Iterator[tuple[Figure, float]]:
    jobs = [job for job in point.architecture.own_jobs if job.block == spec.block]
    values = [sheets[job.id, spec.quantity] for job in jobs if (job.id, spec.quantity) in sheets]
    if not values:
        raise CampaignError(f"specs: the data sheet of this design's {spec.block} has no {spec.quantity}")
    for number, value in enumerate(values):
        yield Figure(point.corner, "spec", spec.name, str(number)), value


def _figures(
    point: Point, specs: Sequence[Spec], characterization: Characterization, sheets: MeasuredFigures
) -> dict[Figure, float]:
    models = characterization.models_of(point)
    experiment, noise = point.crossbar.trial_point(models)
    reads = [HardRead(bank, circuits, noise) for bank, circuits in experiment.banks_with_circuits]
    figures = dict(_error_figures(point, reads))
    for name, value in _rule_figures(point, reads, characterization, sheets):
        figures[Figure(point.corner, "rule", name)] = value
    for name, cost in point.architecture.costs(models, 1.0, sheets).items():
        if name.endswith(("_j", "_mm2", "_s")):
            figures[Figure(point.corner, "cost", name)] = cost
    for spec in specs:
        if spec.block:
            figures.update(_spec_figures(point, spec, sheets))
        elif spec.quantity != FAILURE_RATE and Figure(point.corner, "cost", spec.quantity) in figures:
            figures[Figure(point.corner, "spec", spec.name)] = figures[
                Figure(point.corner, "cost", spec.quantity)
            ]
    return figures


class Evaluator:
    """Simulates candidates of one campaign. What they have in common is simulated once."""

    def __init__(self, campaign: Campaign, specs: Sequence[Spec], workers: Workers) -> None:
        self._campaign = campaign
        self._specs = specs
        self.workers = workers
        crossbar = expand(campaign).points[0].crossbar
        has_transistors = crossbar.blocks[0].adc.subcircuit
        converters = _QUICK_TRANSISTOR_CONVERTERS if has_transistors else _QUICK_BEHAVIOURAL_CONVERTERS
        self._quick_keys = _QUICK_MODELS | {"model.adc_samples": converters}

    def _sweep(self, values: Values, is_quick: bool) -> Sweep:
        sweep = expand(with_values(self._campaign, {**values, **(self._quick_keys if is_quick else {})}))
        if sweep.skipped:
            raise CampaignError(f"{sweep.skipped[0]['point']} cannot exist: {sweep.skipped[0]['reason']}")
        return sweep

    def _simulate(self, sweeps: Sequence[Sweep]) -> tuple[Characterization, MeasuredFigures]:
        together = replace(sweeps[0], points=[point for sweep in sweeps for point in sweep.points])
        characterization = characterize_points(together.points, BLOCKS, self.workers)
        return characterization, measured_figures(together, characterization, self.workers)

    def _candidate(
        self, values: Values, sweep: Sweep, is_quick: bool, fits: Characterization, sheets: MeasuredFigures
    ) -> Candidate:
        figures: dict[Figure, float] = {}
        for point in sweep.points:
            figures |= _figures(point, self._specs, fits, sheets)
        experiments = [point.architecture.with_models(fits.models_of(point)) for point in sweep.points]
        return Candidate(values, sweep, experiments, figures, is_quick)

    def evaluate(self, values: Values, is_quick: bool = True) -> Candidate:
        """Return a candidate, or raise the error that stops it. A quick one has models of few samples."""
        sweep = self._sweep(values, is_quick)
        return self._candidate(values, sweep, is_quick, *self._simulate([sweep]))

    def workable(self, choices: Sequence[Values], is_quick: bool = True) -> list[Candidate | None]:
        """Return a candidate for each choice of values, or None where its circuits cannot exist or work."""
        sweeps = {}
        for number, values in enumerate(choices):
            try:
                sweeps[number] = self._sweep(values, is_quick)
            except CampaignError:
                continue
        candidates: list[Candidate | None] = [None] * len(choices)
        while sweeps:
            try:
                simulated = self._simulate(list(sweeps.values()))
            except BlockError as error:
                failed_job, _ = error.args
                sweeps = {
                    number: sweep
                    for number, sweep in sweeps.items()
                    if all(failed_job not in point.architecture.jobs for point in sweep.points)
                }
                continue
            for number, sweep in sweeps.items():
                try:
                    candidates[number] = self._candidate(choices[number], sweep, is_quick, *simulated)
                except ModelError:
                    continue
            break
        return candidates
