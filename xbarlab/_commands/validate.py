"""The ``validate`` command."""

from collections.abc import Mapping
from pathlib import Path

from error_models.model import ModelError
from error_models.storage import parse_model
from xbarlab._analyses.caveats import validation_warnings
from xbarlab._analyses.characterization import model_file
from xbarlab._analyses.validation.verdicts import validate_points
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.characterize import _require_circuits
from xbarlab._commands.publishing import Folder, OutputFolder, publishing
from xbarlab._hardware.sweep import expand
from xbarlab._results.registry import VALIDATION
from xbarlab._results.result import Result, load


def _use_stored_models(draft: OutputFolder, campaign: Source) -> None:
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
    if not any(point.architecture.jobs for point in sweep.crossbars):
        raise CampaignError(
            f"{sweep.campaign.origin}: `validate` chains a crossbar's blocks; `characterize` holds a gate's "
            "model against fresh ngspice runs"
        )
    if any(job.imported for point in sweep.points for job in point.architecture.jobs):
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
