"""The commands that weigh designs against each other: ``cost`` and ``search``."""

import math
from collections.abc import Mapping
from dataclasses import replace

from xbarlab._campaign import FILE_NAME, Source, read_campaign
from xbarlab._confirmation import confirmation_table
from xbarlab._costs import cost_table, cost_warnings
from xbarlab._figures import costs_figure, images_of
from xbarlab._pareto import free_axes, pareto_table, read_goal, require_fair
from xbarlab._publication import Folder, Publication, publishing
from xbarlab._result import Result, load
from xbarlab._studies import BLOCKS
from xbarlab._sweep import Sweep, expand, require_crossbars, require_physical
from xbarlab._tails import compute_tails, tail_warnings
from xbarlab._values import read_rate

_OF_OTHERS = (
    FILE_NAME,
    *(
        f"{name}.csv"
        for name in ("curves", "retries", "summary", "spread", "tails", "tolerance", "limits", "budget")
    ),
    *(f"{name}.{kind}" for name in ("curves", "tails") for kind in ("png", "svg")),
)


def _count(sweep: Sweep, draft: Publication) -> None:
    draft.tables["costs"] = cost_table(
        sweep, draft, compute_tails(sweep.points, draft.subjects, draft.workers)
    )
    draft.manifest["warnings"] += dict.fromkeys(
        [*cost_warnings(sweep), *tail_warnings(sweep, draft.subjects)]
    )
    draft.keep(*_OF_OTHERS)


def _draw(draft: Publication, name: str) -> None:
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
    with publishing(sweep, BLOCKS, out, workers, scheduler, progress) as draft:
        _count(sweep, draft)
        _draw(draft, "costs")
    return load(draft.folder)


def _crown(sweep: Sweep, draft: Publication, point_id: str) -> None:
    point = next(point for point in sweep.points if point.id == point_id)
    alone = replace(
        sweep.campaign, name=f"{sweep.campaign.name[:190]}-best", base=dict(point.values), cases={}
    )
    draft.files["best.toml"] = alone.to_toml().encode()
    draft.tables["confirmation"] = table = confirmation_table(sweep, point, draft.workers)
    if point.settings.cell.verify_tolerance:
        draft.manifest["warnings"].append(
            "the best design verifies its cells. That is taken to measure exactly, which its own ADC could "
            "not, and storing a secret key (key_energy_j) is in no total"
        )
    if not table["confirmed"].all():
        draft.manifest["warnings"].append(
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
    with publishing(sweep, BLOCKS, out, workers, scheduler, progress) as draft:
        _count(sweep, draft)
        draft.tables["pareto"] = front = pareto_table(draft.tables["costs"], math.log2(target), goal)
        draft.manifest["warnings"] += free_axes(sweep, draft.tables["costs"])
        if front["best"].any():
            _crown(sweep, draft, front.loc[front["best"], "point_id"].iloc[0])
        else:
            draft.manifest["warnings"].append(
                f"no design fails at most {target:.3g}, so there is no best.toml"
            )
        _draw(draft, "pareto")
    return load(draft.folder)
