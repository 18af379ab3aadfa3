"""The ``budget`` command finds which part of a crossbar causes its failures."""

from collections.abc import Mapping

from xbarlab._analyses.budget import budget_table
from xbarlab._base.arguments import PathLike
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import expand, require_crossbars
from xbarlab._results.result import Result, load


def budget(
    campaign: Source,
    *,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Find what cells, wires, TIAs, SACs and ADCs each add to every point's error and failures.

    It runs each point's trials once more for each part. The arguments are those of ``run``.
    """
    sweep = expand(read_campaign(campaign, overrides))
    require_crossbars(sweep, "budget")
    with publishing("budget", sweep, out, workers, scheduler, progress) as output:
        output.tables["budget"] = budget_table(sweep, output.characterization, output.workers)
    return load(output.path)
