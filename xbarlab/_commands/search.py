"""The ``search`` command finds the cheapest design that meets a failure rate."""

import math
from collections.abc import Mapping
from dataclasses import replace

from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.confirmation import confirmation_table
from xbarlab._analyses.pareto import GOALS, free_axis_warnings, pareto_table, require_fair
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.cost import add_cost_figure, add_costs
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import Point, expand, require_crossbars
from xbarlab._results.registry import SEARCH, SEARCH_TARGET
from xbarlab._results.result import Result, load

_MAX_NAME_LENGTH = 190
"""A campaign's name is cut to this length, which leaves room for ``-best``."""


def _add_best_design(output: OutputFolder, point: Point, tail: Tail) -> None:
    """Add best.toml and confirmation.csv for the winning point, and any warnings about that point."""
    campaign = output.sweep.campaign
    name = f"{campaign.name[:_MAX_NAME_LENGTH]}-best"
    best_campaign = replace(campaign, name=name, base=dict(point.values), cases={})
    output.files["best.toml"] = best_campaign.to_toml().encode()
    confirmation = confirmation_table(output.sweep, point, output.workers)
    output.tables["confirmation"] = confirmation

    warnings = output.warnings[SEARCH]
    if tail.doubts:
        warnings.append(
            "the best design may miss the target, since its computed rate is among the unreliable ones. "
            "Sampling at a raised sigma cannot show that, whatever confirmation.csv says"
        )
    if point.settings.cell.verify_tolerance:
        warnings.append(
            "the best design verifies its cells. That is taken to measure exactly, which its own ADC could "
            "not, and storing a secret key (key_energy_j) is in no total"
        )
    if not confirmation["confirmed"].all():
        warnings.append(
            "sampling did not confirm the best: it failed far more often than computed, "
            "or too seldom to count in these trials; see confirmation.csv"
        )


def search(
    campaign: Source,
    *,
    max_failure: float | str,
    minimize: str = "energy",
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Find the Pareto front of a campaign's points, and the cheapest that meets a failure rate.

    The result has ``costs`` and ``pareto``. If a point meets the target, it is written to ``best.toml`` and
    sampled into ``confirmation``.

    Args:
        max_failure: A rate after all retries, such as ``1e-6`` or ``"2^-128"``.
        minimize: What the best has least of: ``"energy"``, ``"area"`` or ``"latency"``.

    The other arguments are those of ``run``.
    """
    target = read_rate(max_failure)
    goal_column = GOALS[read_choice("minimizing", minimize, GOALS)]
    sweep = expand(read_campaign(campaign, overrides))
    require_crossbars(sweep, "search")
    require_fair(sweep)
    with publishing("search", sweep, out, workers, scheduler, progress) as output:
        tails = add_costs(output)
        front = pareto_table(output.tables["costs"], math.log2(target), goal_column)
        output.tables["pareto"] = front
        output.options[SEARCH_TARGET] = digest(target, goal_column)
        output.warnings[SEARCH] = list(free_axis_warnings(sweep, output.tables["costs"]))
        if front["best"].any():
            (best_id,) = front.loc[front["best"], "point_id"]
            best = [point.id for point in sweep.points].index(best_id)
            _add_best_design(output, sweep.points[best], tails[best])
        else:
            output.warnings[SEARCH].append(f"no design fails at most {target:.3g}, so there is no best.toml")
        add_cost_figure(output, "pareto")
    return load(output.path)
