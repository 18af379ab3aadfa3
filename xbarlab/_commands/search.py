"""The commands that weigh designs against each other: ``cost`` and ``search``."""

import math
from collections.abc import Mapping
from dataclasses import replace

from xbarlab._analyses.confirmation import confirmation_table
from xbarlab._analyses.pareto import free_axes, pareto_table, read_goal, require_fair
from xbarlab._analyses.tails import compute_tails
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.cost import _count, _draw
from xbarlab._commands.publishing import Folder, OutputFolder, publishing
from xbarlab._hardware.sweep import Sweep, expand, require_crossbars
from xbarlab._results.registry import SEARCH, SEARCH_TARGET
from xbarlab._results.result import Result, load


def _crown(sweep: Sweep, draft: OutputFolder, point_id: str) -> None:
    point = next(point for point in sweep.points if point.id == point_id)
    alone = replace(
        sweep.campaign, name=f"{sweep.campaign.name[:190]}-best", base=dict(point.values), cases={}
    )
    draft.files["best.toml"] = alone.to_toml().encode()
    draft.tables["confirmation"] = table = confirmation_table(sweep, point, draft.workers)
    (tail,) = compute_tails([point], [draft.subjects[sweep.points.index(point)]], draft.workers)
    if tail.doubts:
        draft.warnings[SEARCH].append(
            "the best design may miss the target, since its computed rate is among the unreliable ones. "
            "Sampling at a raised sigma cannot show that, whatever confirmation.csv says"
        )
    if point.settings.cell.verify_tolerance:
        draft.warnings[SEARCH].append(
            "the best design verifies its cells. That is taken to measure exactly, which its own ADC could "
            "not, and storing a secret key (key_energy_j) is in no total"
        )
    if not table["confirmed"].all():
        draft.warnings[SEARCH].append(
            "sampling did not confirm the best: it failed far more often than computed, "
            "or too seldom to count in these trials; see confirmation.csv"
        )


def search(
    campaign: Source,
    *,
    max_failure: float | str,
    minimize: str = "energy",
    out: Folder | None = None,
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
    target, goal = read_rate(max_failure), read_goal(minimize)
    require_fair(sweep := require_crossbars(expand(read_campaign(campaign, overrides)), "search"))
    with publishing("search", sweep, out, workers, scheduler, progress) as draft:
        _count(sweep, draft)
        draft.tables["pareto"] = front = pareto_table(draft.tables["costs"], math.log2(target), goal)
        draft.options[SEARCH_TARGET] = digest(target, goal)
        draft.warnings[SEARCH] = list(free_axes(sweep, draft.tables["costs"]))
        if front["best"].any():
            _crown(sweep, draft, front.loc[front["best"], "point_id"].iloc[0])
        else:
            draft.warnings[SEARCH].append(f"no design fails at most {target:.3g}, so there is no best.toml")
        _draw(draft, "pareto")
    return load(draft.folder)
