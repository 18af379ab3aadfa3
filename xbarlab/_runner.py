"""The commands that take a campaign to a results folder."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from error_models._model import ModelError
from error_models._storage import parse_model
from xbarlab._budget import budget_table
from xbarlab._campaign import Source, read_campaign
from xbarlab._caveats import validation_warnings
from xbarlab._characterization import model_file
from xbarlab._datasheets import datasheets
from xbarlab._errors import CampaignError
from xbarlab._gate_sheets import gate_sheets
from xbarlab._publication import Folder, Publication, publishing
from xbarlab._registry import TAILS, TAILS_WITH_TARGET, TOLERANCE, TOLERANCE_TARGET, VALIDATION
from xbarlab._result import Result, load
from xbarlab._sampling import Trials, tally_trials
from xbarlab._store import digest
from xbarlab._studies import BLOCKS, read_block
from xbarlab._sweep import Sweep, expand, require_crossbars, require_physical
from xbarlab._tables import trial_tables
from xbarlab._tail_warnings import tail_warnings
from xbarlab._tails import compute_tails, tail_table
from xbarlab._tolerance import lines_to_search, read_key, tolerance_table
from xbarlab._validation import validate_points
from xbarlab._values import read_rate


def run(
    campaign: Source,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Characterize a campaign's circuits, then decrypt through their models, skipping finished work.

    Args:
        campaign: A file, a results folder or a built-in name.
        out: The results folder; ``runs/<name>`` by default.
        overrides: Values or lists by dotted key, which hold in every case.
        workers: Processes; all cores by default. Results do not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Whether to draw progress bars.
    """
    sweep = expand(read_campaign(campaign, overrides))
    with publishing("run", sweep, out, workers, scheduler, progress) as draft:
        pairs = zip(sweep.points, draft.subjects, strict=True)
        trials = [
            Trials(
                point.case,
                own,
                point.settings.trials,
                point.settings.max_failures,
                point.machine.engine,
            )
            for point, own in pairs
        ]
        draft.tables |= trial_tables(sweep, tally_trials(trials, draft.workers))
    return load(draft.folder)


def tails(
    campaign: Source,
    *,
    max_failure: float | str | None = None,
    key: str | None = None,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Compute every point's failure rates, however small, into the result's ``tails``.

    Args:
        max_failure: A rate such as ``1e-6`` or ``"2^-128"``. The result's ``tolerance`` then has the largest
            sigma that meets it.
        key: Which sigma that is; by default the one that is swept, or else set.

    The other arguments are those of ``run``.
    """
    if key is not None and max_failure is None:
        raise CampaignError("key names the sigma to search, which needs a max_failure")
    sweep = require_physical(expand(read_campaign(campaign, overrides)))
    target = None if max_failure is None else read_rate(max_failure)
    lines = lines_to_search(sweep, None if key is None else read_key(key)) if target else ()
    command = TAILS_WITH_TARGET if target else "tails"
    with publishing(command, sweep, out, workers, scheduler, progress) as draft:
        validation = draft.table("validation")
        computed = compute_tails(sweep.points, draft.subjects, draft.workers)
        draft.tables["tails"] = tail_table(sweep, computed, draft.found, validation)
        draft.warnings[TAILS] = tail_warnings(sweep.points, computed)
        if target:
            draft.options[TOLERANCE_TARGET] = digest(target, [sigma for _, sigma in lines])
            draft.tables["tolerance"], draft.warnings[TOLERANCE] = tolerance_table(
                sweep, lines, target, draft.found, validation, draft.workers
            )
    return load(draft.folder)


def _require_circuits(sweep: Sweep, block: str | None = None) -> None:
    if not any(block in (None, study.block) for point in sweep.points for study in point.machine.studies):
        fix = 'set readout.design = "sac-basic"' if block == "sac" else f'set {block}.level = "behavioural"'
        if block == "gate" or not sweep.crossbars:
            fix = f'set architecture = "{"logic-pim" if block == "gate" else "crossbar"}"'
        if all(point.settings.model.kind in ("ideal", "conjecture") for point in sweep.points):
            fix = 'set model.kind to "lookup" or "regression"'
        raise CampaignError(
            f"{sweep.campaign.origin}: no point has a {block or 'circuit'} to simulate; {fix}"
        )


def characterize(
    campaign: Source,
    *,
    block: str | None = None,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Simulate and fit a campaign's blocks, or only ``block``, and make their data sheets.

    The other arguments are those of ``run``.
    """
    block = None if block is None else read_block(block)
    sweep = expand(read_campaign(campaign, overrides))
    _require_circuits(sweep, block)
    blocks = [block] if block else BLOCKS
    with publishing("characterize", sweep, out, workers, scheduler, progress, blocks) as draft:
        made = [make(sweep, draft.found, draft.workers) for make in (datasheets, gate_sheets)]
        if tables := [table for table, _ in made if not table.empty]:
            draft.tables["datasheet"] = pd.concat(tables, ignore_index=True)
        draft.files |= {name: data for _, files in made for name, data in files.items()}
    return load(draft.folder)


def _use_stored_models(draft: Publication, campaign: Source) -> None:
    """Models already in the folder are what its curves rest on, or what their user has edited."""
    for key, model in draft.found.models.items():
        name = model_file(key[0], model)
        if path := next(
            (p for folder in (Path(campaign), draft.folder) if (p := folder / name).is_file()), None
        ):
            draft.files[name] = path.read_bytes()
            try:
                draft.found.models[key] = stored = parse_model(draft.files[name], str(path))
            except ModelError as error:
                raise CampaignError(f"{error}; delete it to fit it again") from None
            if stored.block != model.block:
                raise CampaignError(f"{path} holds the model of a {stored.block}; delete it to fit it again")


def validate(
    campaign: Source,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Hold the fitted models against fresh ngspice runs of the chained blocks.

    The result's ``validation.passed`` has the verdicts. The arguments are those of ``run``.
    """
    sweep = expand(read_campaign(campaign, overrides))
    _require_circuits(sweep)
    if not any(point.machine.studies for point in sweep.crossbars):
        raise CampaignError(
            f"{sweep.campaign.origin}: `validate` chains a crossbar's blocks; `characterize` holds a gate's "
            "model against fresh ngspice runs"
        )
    if any(study.imported for point in sweep.points for study in point.machine.studies):
        raise CampaignError(
            f"{sweep.campaign.origin}: imported samples have no circuit to chain; see fit.csv"
        )
    with publishing("validate", sweep, out, workers, scheduler, progress) as draft:
        _use_stored_models(draft, campaign)
        draft.tables["validation"], draft.files["validation.png"] = validate_points(
            sweep, draft.found, draft.workers
        )
        draft.warnings[VALIDATION] = validation_warnings(draft.tables["validation"])
    return load(draft.folder)


def budget(
    campaign: Source,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Find what cells, wires, TIAs, SACs and ADCs each add to every point's error and failures.

    It runs each point's trials once more for each part. The arguments are those of ``run``.
    """
    sweep = require_crossbars(expand(read_campaign(campaign, overrides)), "budget")
    with publishing("budget", sweep, out, workers, scheduler, progress) as draft:
        draft.tables["budget"] = budget_table(sweep, draft.found, draft.workers)
    return load(draft.folder)
