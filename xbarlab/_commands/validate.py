"""The ``validate`` command holds the fitted models against fresh ngspice runs of the chained blocks."""

from collections.abc import Mapping
from pathlib import Path

from error_models.model import ModelError
from error_models.storage import parse_model
from xbarlab._analyses.validation.chained_runs import run_chains
from xbarlab._analyses.validation.verdicts import validation_table, validation_warnings
from xbarlab._base.arguments import PathLike
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.characterize import require_circuits
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import Sweep, describe, expand
from xbarlab._results.registry import VALIDATION
from xbarlab._results.result import Result, load
from xbarlab._views.figures.validation import validation_image


def _require_chains(sweep: Sweep) -> None:
    require_circuits(sweep)
    origin = sweep.campaign.origin
    if not any(point.architecture.jobs for point in sweep.crossbars):
        raise CampaignError(
            f"{origin}: `validate` chains a crossbar's blocks; `characterize` holds a gate's "
            "model against fresh ngspice runs"
        )
    if any(job.imported for point in sweep.points for job in point.architecture.jobs):
        raise CampaignError(f"{origin}: imported samples have no circuit to chain; see fit.csv")


def _use_stored_models(output: OutputFolder, campaign: Source) -> None:
    """Put a folder's own models in place of the new fits, since its user may have edited them."""
    models = output.characterization.models
    for (job, kind), fitted in models.items():
        name = job.model_file(fitted)
        candidates = (Path(campaign) / name, output.path / name)
        path = next((candidate for candidate in candidates if candidate.is_file()), None)
        if path is None:
            continue
        output.files[name] = path.read_bytes()
        try:
            stored = parse_model(output.files[name], str(path))
        except ModelError as error:
            raise CampaignError(f"{error}; delete it to fit it again") from None
        if stored.block != fitted.block:
            raise CampaignError(f"{path} holds the model of a {stored.block}; delete it to fit it again")
        models[job, kind] = stored


def validate(
    campaign: Source,
    *,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Hold the fitted models against fresh ngspice runs of the chained blocks.

    The result's ``validation.passed`` has the verdicts. The arguments are those of ``run``.
    """
    sweep = expand(read_campaign(campaign, overrides))
    _require_chains(sweep)
    with publishing("validate", sweep, out, workers, scheduler, progress) as output:
        _use_stored_models(output, campaign)
        all_runs = run_chains(sweep, output.characterization, output.workers)
        verdicts = validation_table(sweep, all_runs, output.characterization)
        reads_by_design = {describe(runs.point.case, runs.point.swept): runs.simulated for runs in all_runs}
        output.tables["validation"] = verdicts
        output.files["validation.png"] = validation_image(reads_by_design)
        output.warnings[VALIDATION] = validation_warnings(verdicts)
    return load(output.path)
