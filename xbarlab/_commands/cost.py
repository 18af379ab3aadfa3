"""The ``cost`` command."""

from collections.abc import Mapping

from xbarlab._analyses.costs import cost_table, cost_warnings
from xbarlab._analyses.tail_warnings import tail_warnings
from xbarlab._analyses.tails import compute_tails
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import Folder, OutputFolder, publishing
from xbarlab._hardware.sweep import Sweep, expand, require_physical
from xbarlab._results.registry import COSTS
from xbarlab._results.result import Result, load
from xbarlab._views.figures.render import costs_figure, images_of


def _count(sweep: Sweep, draft: OutputFolder) -> None:
    computed = compute_tails(sweep.points, draft.subjects, draft.workers)
    draft.tables["costs"] = cost_table(sweep, draft, computed)
    draft.warnings[COSTS] = [*cost_warnings(sweep), *tail_warnings(sweep.points, computed)]


def _draw(draft: OutputFolder, name: str) -> None:
    draft.files |= images_of(
        name, lambda: costs_figure(Result(folder=draft.folder, manifest=draft.manifest, **draft.tables))
    )


def cost(
    campaign: Source,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Count every point's latency, energy and area into the result's ``costs``, with its failure rate.

    The arguments are those of ``run``.
    """
    sweep = require_physical(expand(read_campaign(campaign, overrides)))
    with publishing("cost", sweep, out, workers, scheduler, progress) as draft:
        _count(sweep, draft)
        _draw(draft, "costs")
    return load(draft.folder)
