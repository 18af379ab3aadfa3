"""The ``cost`` command prices each point in latency, energy and area."""

from collections.abc import Mapping

from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.costs import cost_table, cost_warnings, measured_figures
from xbarlab._analyses.tail_warnings import tail_warnings
from xbarlab._analyses.tails import compute_tails
from xbarlab._base.arguments import PathLike
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import expand, require_physical
from xbarlab._results.registry import COSTS
from xbarlab._results.result import Result, load
from xbarlab._views.figures.render import costs_figure, images_of


def add_costs(output: OutputFolder) -> list[Tail]:
    """Add costs.csv and its warnings to a command's output, and return each point's computed tail."""
    sweep = output.sweep
    tails = compute_tails(sweep.points, output.experiments, output.workers)
    figures = measured_figures(sweep, output.characterization, output.workers)
    output.tables["costs"] = cost_table(sweep, tails, output.characterization, output.evidence(), figures)
    output.warnings[COSTS] = cost_warnings(sweep, figures) + tail_warnings(sweep.points, tails)
    return tails


def add_cost_figure(output: OutputFolder, name: str) -> None:
    """Add the plot of the costs, with the Pareto front if there is one, under this name."""
    output.files |= images_of(name, lambda: costs_figure(output.result()))


def cost(
    campaign: Source,
    *,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Count every point's latency, energy and area into the result's ``costs``, with its failure rate.

    The arguments are those of ``run``.
    """
    sweep = expand(read_campaign(campaign, overrides))
    require_physical(sweep)
    with publishing("cost", sweep, out, workers, scheduler, progress) as output:
        add_costs(output)
        add_cost_figure(output, "costs")
    return load(output.path)
