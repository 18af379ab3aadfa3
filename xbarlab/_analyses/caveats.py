"""What a reader of the results must be told: the noise that was on, and anything that may mislead."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from device_models.shapes import goes_negative
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from error_models.gate import GateModel
from error_models.storage import Model
from pyspice_flows.benches.adc import ThresholdBench
from saber_link.mapping.adc_sizing import USUAL_ADC_BITS
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._analyses.characterization import Characterization, model_file
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._campaign.keys import DEFAULTS, FOLLOWS, ordered
from xbarlab._hardware.architecture import Architecture, Subject
from xbarlab._hardware.blocks.job import AdcJob, CharacterizationJob
from xbarlab._hardware.blocks.misfit_causes import likely_cause
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep, build_architecture
from xbarlab._readers.spice_files import SpiceFile

_MISFIT = 0.02
"""LSB rms. Below this, no model is worth a warning."""
_SPREAD_MISFIT = 0.02
_NOISE_MISFIT = 0.3
_NO_NOISE = 1e-4
"""LSB rms."""
_EDGE_MISFIT = 0.01
_DESIGN_KEYS: tuple[str, ...] = (
    "scheme",
    "operation",
    "retry",
    "readout",
    "cell",
    "array",
    "tia",
    "sac",
    "hold",
    "adc",
)
_DESIGN_KEYS += ("gate", "ntt", "digital", "process")


def imported_parts(architecture: Architecture) -> str:
    """For a legend, such as ``imported ADC``."""
    blocks = dict.fromkeys(
        own.block if own.block == "column" else own.block.upper() for own in architecture.jobs if own.imported
    )
    return "imported " + " and ".join(blocks) if blocks else ""


def _of_crossbar(crossbar: Crossbar) -> Iterator[str]:
    if crossbar.engine:
        yield "this is a guess at how a paper's figure was made, and no circuit can do it"
        return
    if (bits := max(bank.conversions.bits for bank in crossbar.banks)) > USUAL_ADC_BITS:
        yield f"it takes a {bits}-bit ADC; more than {USUAL_ADC_BITS} bits are impractical at this speed"
    for plan in [bank.conversions for bank in crossbar.banks if not bank.conversions.covers][:1]:
        low, high = plan.span
        yield f"a {plan.bits}-bit ADC holds {low} to {high} and clips beyond, which some inputs can reach"
    cell = crossbar.settings.cell
    yield from crossbar.cells.notes
    if cell.model and not crossbar.fitted:
        yield "in the ideal model OFF cells pass nothing, so the OFF level of cell.model does nothing"
    shapes, root, unverified = crossbar.cell.shapes, math.sqrt(cell.per_bit), not cell.verify_tolerance
    fixed, fresh = crossbar.programming, crossbar.noise.cells
    if (
        goes_negative((shapes.programming, root * fixed.on * unverified), (shapes.read, root * fresh.on))
        or goes_negative(
            (shapes.off_programming, root * fixed.off * unverified), (shapes.off_read, root * fresh.off)
        )
        or goes_negative((shapes.programming, crossbar.weight_sigma))
    ):
        yield "these sigmas draw negative conductances, and trials keep them; one lognormal error draws none"
    if cell.verify_tolerance and not crossbar.programming:
        yield "cell.verify_tolerance acts only on cell.programming_sigma, which is 0"
    if crossbar.design.votes > 1 and all(bank.conversions.votes.max() == 1 for bank in crossbar.banks):
        yield "no read reaches readout.heavy_weight, so none is voted on"
    if crossbar.design.heavy_rows_per_read not in (
        None,
        *(bank.layout.groups[0].stop for bank in crossbar.banks),
    ):
        yield "no read reaches readout.heavy_weight, so array.heavy_rows_per_read does nothing"
    for blocks in crossbar.blocks if crossbar.design.real_adc else ():
        adc = blocks.adc.bench.adc
        if (volts := adc.reference) > 2 * blocks.tia.bench.drive.swing:
            yield (
                f"its {adc.bits}-bit ADC has a reference of {volts:.3g} V, beyond the TIA's swing: a code is "
                "adc.step cells whatever the width, so spare bits add only range and capacitance"
            )
    for bank, blocks in zip(crossbar.banks, crossbar.blocks if crossbar.real_tia else (), strict=False):
        limit, most = blocks.tia.bench.drive.linear_limit, bank.layout.max_counts.max()
        if most > limit:
            yield (
                f"the TIA nears its rail at {limit:.3g} of up to {most} cells, and beyond that its model "
                "is only a clip; lower tia.feedback_resistance"
            )


def _varies(model: ColumnModel | AmplifierModel | AdcModel) -> bool:
    if isinstance(model, AmplifierModel):
        return max(model.offset_sigma(model.range.load_limit / 2), model.gain_sigma) > 1e-6
    if isinstance(model, AdcModel):  # A search for thresholds leaves this much in any fit.
        return max(model.offset_sigma, np.abs(model.bit_weights).max(initial=0)) > 0.002
    return model.selector_sigma > 1e-9


def _place(row: Mapping[Hashable, object]) -> str:
    return f"case {row['case']!r}, point {row['point_id']}"


def validation_warnings(verdicts: pd.DataFrame) -> list[str]:
    """Return a warning for each model that failed validation, and for chained runs that did not simulate."""
    texts = [
        f"{_place(row)}: the {row['block']} model failed validation; see validation.csv"
        for row in verdicts.to_dict("records")
        if not row["passed"]
    ]
    for row in (row for row in verdicts.to_dict("records") if row["block"] == "chain" and row["failed"]):
        count = f"{row['failed']} of {row['reads']}"
        texts.append(f"{_place(row)}: {count} chained runs did not simulate; one said: {row['message']}")
    return texts


def _of_model(job: CharacterizationJob, model: Model) -> Iterator[str]:
    name = model_file(job, model)
    if job.imported:
        yield (
            f"{name} is fitted to the samples of {job.imported.name} and not to ngspice, so that block's "
            "keys only size it"
        )
    if model.failed_samples:
        yield (
            f"{model.failed_samples} of {model.samples} simulations failed, and {name} rests on the others; "
            f"see status and message in samples/{job.block}.parquet"
        )
    advice = f"the likely cause is {likely_cause(job)}. Otherwise more model.samples may help"
    if isinstance(model, GateModel):
        if (error := max(score.rms_error for score in model.scores)) > _EDGE_MISFIT:
            yield f"{name} misses held-out thresholds by {error:.1%} rms; {advice}"
        return
    error = model.scores[0].rms_error
    noise = model.noise_floor if isinstance(model, AmplifierModel) else 0.0
    if error > max(_MISFIT, noise / 4):
        unit = "codes" if isinstance(job, AdcJob) else "ON-cell currents"
        if isinstance(job, AdcJob) and isinstance(job.bench, ThresholdBench):
            advice = "its failure rates, INL and DNL hold only for a binary-weighted converter"
        yield f"{name} misses held-out samples by {error:.2g} {unit} rms; {advice}"
    for score in model.scores:
        if score.quantity == "noise_variance" and score.rms_error > _NOISE_MISFIT * noise**2 > _NO_NOISE**2:
            yield (
                f"{name} misses held-out noise variances by {score.rms_error / noise**2:.0%} of their mean, "
                "so its noise may be far off; the likely cause is an operating point that differs widely "
                f"between samples, which samples/{job.block}.parquet shows"
            )
    if job.imported and job.block != "column" and not _varies(model):
        yield f"{job.imported.name} shows no spread between instances, so every {job.block} is the same"
    elif job.part and not _varies(model):
        yield (
            f"the samples of {job.part.name} show no spread, so every {job.block} is the same. Give it "
            "MOSFETs and a process.mismatch, or sigmas for its parameters"
        )
    ratio = next((score.spread_ratio for score in model.scores if score.spread_ratio), 1.0)
    if abs(ratio - 1) > _SPREAD_MISFIT:
        yield f"ngspice's spread is {ratio:.2f} times that of {name}; {advice}"


def _idle_axes(points: Sequence[Point], subjects: Sequence[Subject]) -> Iterator[tuple[str, str]]:
    """Axes along which nothing that is simulated changes."""
    lines: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for point, subject in zip(points, subjects, strict=True):
        own = (
            point.settings.adc.precision
            if isinstance(point.architecture, Crossbar)
            else point.architecture.physics
        )
        name = digest(subject, point.settings.cost, own, point.architecture.engine)
        for key in point.swept:
            lines[point.case, key, point.settings.architecture][repr(point.swept | {key: None})].append(name)
    for (case, key, architecture), names in lines.items():
        if any(len(line) > 1 for line in names.values()) and all(
            len(set(line)) == 1 for line in names.values()
        ):
            yield case, f"sweeping {key} changes nothing for this {architecture} design, given its other keys"


def _acts(key: str, point: Point, sweep: Sweep) -> bool:
    others = {name: value for name, value in point.values.items() if name != key}
    try:
        return build_architecture(others, sweep.campaign.files).physics != point.architecture.physics
    except (ImpossibleDesignError, CampaignError):
        return True


def _idle_keys(sweep: Sweep) -> list[str]:
    """Keys with one value, other than their default, that no point would miss."""
    setters: dict[str, list[Point]] = defaultdict(list)
    for point in sweep.points:
        for key, value in point.values.items():
            if key.startswith(_DESIGN_KEYS) and key not in point.swept and value != DEFAULTS.get(key):
                setters[key].append(point)
    return [
        key
        for key, points in setters.items()
        if key not in FOLLOWS and not any(_acts(key, p, sweep) for p in points)
    ]


def find_warnings(sweep: Sweep, found: Characterization, subjects: Sequence[Subject]) -> list[str]:
    """``subjects`` has one per point, or none if some blocks have no model yet."""
    notes = [(point.case, text) for point in sweep.crossbars for text in _of_crossbar(point.crossbar)]
    notes += _idle_axes(sweep.points, subjects) if subjects else ()
    texts = [f"skipped {skip['point']}: {skip['reason']}" for skip in sweep.skipped]
    files = (file for file in sweep.campaign.files.values() if isinstance(file, SpiceFile))
    texts += [text for file in files for text in file.warnings]
    if idle := _idle_keys(sweep):
        texts.append(
            f"no effect, given model.kind, the levels and the other keys: {', '.join(ordered(idle))}"
        )
    cases: dict[str, list[str]] = defaultdict(list)
    for case, text in dict.fromkeys(notes):
        cases[text].append(repr(case))
    texts += [f"case{'s' * (len(own) > 1)} {', '.join(own)}: {text}" for text, own in cases.items()]
    texts += [text for (job, _), model in found.models.items() for text in _of_model(job, model)]
    return list(dict.fromkeys(texts))
