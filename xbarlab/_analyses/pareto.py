"""pareto.csv: the designs that no other beats on energy, area, latency and failure rate at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import choice
from xbarlab._hardware.sweep import Sweep

GOALS = {"energy": "energy_j", "area": "area_mm2", "latency": "latency_s"}
_AXES = [*GOALS.values(), "log2_failure_rate"]


def read_goal(goal: str) -> str:
    try:
        return GOALS[choice(goal, GOALS)]
    except ValueError as error:
        raise CampaignError(f"minimizing {goal!r} {error}") from None


def require_fair(sweep: Sweep) -> None:
    if any(point.settings.adc.precision == "modulo-published" for point in sweep.points):
        raise CampaignError(
            f'{sweep.campaign.origin}: adc.precision = "modulo-published" cannot be built, so cannot win a '
            'search; use "modulo" or "full"'
        )
    if len(kinds := {point.architecture.ideal_parts or "nothing ideal" for point in sweep.points}) > 1:
        raise CampaignError(
            f"{sweep.campaign.origin}: its points mix {' with '.join(sorted(kinds))}, and an ideal part "
            "would win unfairly; give them one model.kind, tia.level and adc.level"
        )


def pareto_table(costs: pd.DataFrame, log2_target: float, goal: str) -> pd.DataFrame:
    """Cheapest first. Of points that tie on all four, the first stands for the rest."""
    rows = costs.drop_duplicates(_AXES).sort_values(list(dict.fromkeys([goal, *_AXES])), kind="stable")
    values = rows[_AXES].to_numpy()
    front = rows[[(values <= own).all(axis=1).sum() == 1 for own in values]].reset_index(drop=True)
    meets = front["log2_failure_rate"] <= log2_target
    # No more than rate / target of all chips can fail more often than the target.
    share = np.maximum(1 - 2.0 ** np.minimum(front["log2_failure_rate"] - log2_target, 0), 0)
    return front.assign(
        log2_target=round(log2_target, 4),
        meets_target=meets,
        best=meets & (meets.cumsum() == 1),
        least_share_of_chips=np.floor(1e6 * share) / 1e6,
    )


def free_axes(sweep: Sweep, costs: pd.DataFrame) -> Iterator[str]:
    """Warnings of axes along which failures change at no cost but that of their retries."""
    attempts = costs["mean_attempts"].to_numpy()
    once = np.column_stack([costs["energy_j"] / attempts, costs["latency_s"] / attempts, costs["area_mm2"]])
    for key in dict.fromkeys(key for point in sweep.points for key in point.swept):
        lines: dict[str, list[int]] = {}
        for index, point in enumerate(sweep.points):
            lines.setdefault(repr((point.case, point.swept | {key: None})), []).append(index)
        free = all(np.allclose(once[line], once[line[0]], rtol=1e-4, atol=0) for line in lines.values())
        matters = any(np.ptp(costs["log2_failure_rate"].to_numpy()[line]) > 0.5 for line in lines.values())
        if free and matters and not key.startswith("retry."):
            yield f"{key} changes failures but no cost, so the search takes its best value for free"
