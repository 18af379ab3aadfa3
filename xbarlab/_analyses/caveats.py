"""Gathers what a reader of the results must be told: all that may mislead, and keys that do nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from error_models.storage import Model
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._analyses.characterization import Characterization
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._campaign.keys import DEFAULTS, DESIGN_KEYS, FOLLOWS, in_schema_order
from xbarlab._campaign.sign_off import CORNER_KEYS
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Point, Sweep, build_architecture, describe
from xbarlab._readers.spice_files import SpiceFile

_HELD_AT_CORNERS = ("process.design_supply", "process.design_temperature")


def model_warnings(job: CharacterizationJob, model: Model) -> Iterator[str]:
    """Yield the warnings about one block's model."""
    file = job.model_file(model)
    if model.origin != "ngspice":
        table = model.origin.removeprefix("imported from ")
        yield (
            f"{file} is fitted to the samples of {table} and not to ngspice, so that block's "
            "keys only size it"
        )
    if model.failed_samples:
        yield (
            f"{model.failed_samples} of {model.samples} simulations failed, and {file} rests on the others; "
            f"see status and message in samples/{job.block}.parquet"
        )
    yield from job.fit_warnings(model)


def _idle_axes(points: Sequence[Point], experiments: Sequence[PointExperiment]) -> Iterator[tuple[str, str]]:
    """Yield a case and a warning for each axis along which nothing changes that is simulated or priced."""
    # For each axis, these are the points' fingerprints, in lines along which only that axis varies.
    axes: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for point, experiment in zip(points, experiments, strict=True):
        fingerprint = digest(experiment, point.settings.cost, point.architecture.cost_inputs)
        for key in point.swept:
            lines = axes[point.case, key, point.settings.architecture]
            lines[point.line_along(key)].append(fingerprint)

    for (case, key, architecture), lines in axes.items():
        has_several_points = any(len(fingerprints) > 1 for fingerprints in lines.values())
        has_effect = any(len(set(fingerprints)) > 1 for fingerprints in lines.values())
        if has_several_points and not has_effect:
            yield case, f"sweeping {key} changes nothing for this {architecture} design, given its other keys"


def _resized_axes(points: Sequence[Point]) -> Iterator[tuple[str, str]]:
    """Yield a case and a warning for each sweep of supply or temperature over different chips."""
    for point in points:
        for quantity in ("supply", "temperature"):
            is_held = point.settings[f"process.design_{quantity}"] != "auto"
            if f"process.{quantity}" in point.swept and point.architecture.fitted and not is_held:
                text = f"each value of process.{quantity} is a chip that is sized and trimmed anew"
                yield point.case, f"{text}; [[corner]] tables hold one chip at each"


def _has_effect(key: str, point: Point, sweep: Sweep) -> bool:
    """Return whether a point would be any different with this key at its default."""
    value = point.values[key]
    alternatives = [{name: other for name, other in point.values.items() if name != key}]
    if DEFAULTS.get(key) == "auto" and isinstance(value, float):
        # A key may state the very value that "auto" chooses, as in a sized campaign.
        alternatives.append({**point.values, key: 2 * value})
    try:
        changed = [build_architecture(values, sweep.campaign.files) for values in alternatives]
    except (ImpossibleDesignError, CampaignError):
        return True
    return any(architecture.physics != point.architecture.physics for architecture in changed)


def _idle_keys(sweep: Sweep) -> list[str]:
    """Return the keys with one value, other than their default, that no point would miss."""
    points_by_key: dict[str, list[Point]] = defaultdict(list)
    for point in sweep.points:
        for key, value in point.values.items():
            is_set = key not in point.swept and value != DEFAULTS.get(key)
            if point.corner and key in (*CORNER_KEYS, *_HELD_AT_CORNERS):
                continue  # A corner that changes nothing is warned of as an axis.
            if is_set and key.startswith(DESIGN_KEYS) and key not in FOLLOWS:
                points_by_key[key].append(point)
    idle = []
    for key, points in points_by_key.items():
        if not any(_has_effect(key, point, sweep) for point in points):
            idle.append(key)
    return in_schema_order(idle)


def named_by_cases(warnings: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield each warning once, after the names of all the cases that have it."""
    cases_by_text: dict[str, list[str]] = defaultdict(list)
    for case, text in dict.fromkeys(warnings):
        cases_by_text[text].append(repr(case))
    for text, cases in cases_by_text.items():
        noun = "cases" if len(cases) > 1 else "case"
        yield f"{noun} {', '.join(cases)}: {text}"


def file_warnings(sweep: Sweep) -> list[str]:
    """Return the warnings about the netlists and libraries that a campaign names."""
    files = (file for file in sweep.campaign.files.values() if isinstance(file, SpiceFile))
    return [warning for file in files for warning in file.warnings]


def _circuit_warnings(sweep: Sweep, characterization: Characterization) -> Iterator[str]:
    """Yield what each subcircuit's run without variation has found, with the first point that has it."""
    for job, findings in characterization.findings.items():
        for finding in findings:
            point = next(point for point in sweep.points if job in point.architecture.jobs)
            yield f"the {job.block} ({describe(point.case, point.swept)}): {finding}"


def campaign_warnings(
    sweep: Sweep, characterization: Characterization, experiments: Sequence[PointExperiment]
) -> list[str]:
    """Return the warnings that hold whatever the command.

    There is an experiment for each point, or none at all if some blocks have no model yet.
    """
    warnings = [f"skipped {skipped['point']}: {skipped['reason']}" for skipped in sweep.skipped]
    warnings += file_warnings(sweep)
    idle_keys = _idle_keys(sweep)
    if idle_keys:
        warnings.append(f"no effect, given model.kind, the levels and the other keys: {', '.join(idle_keys)}")

    of_cases = [(point.case, text) for point in sweep.points for text in point.architecture.warnings()]
    for point in sweep.points:
        models = characterization.models_of(point)
        of_cases += [(point.case, text) for text in point.architecture.model_warnings(models)]
    of_cases += _resized_axes(sweep.points)
    if experiments:
        of_cases += _idle_axes(sweep.points, experiments)
    warnings += named_by_cases(of_cases)

    warnings += _circuit_warnings(sweep, characterization)
    for (job, _), model in characterization.models.items():
        warnings += model_warnings(job, model)
    return list(dict.fromkeys(warnings))
