"""Makes pareto.csv: the designs that no other beats on energy, area, latency and failure rate at once."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.sweep import Sweep

GOALS = {"energy": "energy_j", "area": "area_mm2", "latency": "latency_s"}
"""These are the costs that a search can minimize, with their columns."""
_CRITERIA = [*GOALS.values(), "log2_failure_rate"]
_SAME_COST = 1e-4
"""Costs that differ by less than this share are the same but for rounding."""
_NOTABLE_LOG2_CHANGE = 0.5


def require_fair(sweep: Sweep) -> None:
    """Refuse a sweep in which a design could win by what cannot be built."""
    if any(point.settings.adc.precision == "modulo-published" for point in sweep.points):
        raise CampaignError(
            f'{sweep.campaign.origin}: adc.precision = "modulo-published" cannot be built, so cannot win a '
            'search; use "modulo" or "full"'
        )
    ideal_parts = {point.architecture.ideal_parts or "nothing ideal" for point in sweep.points}
    if len(ideal_parts) > 1:
        raise CampaignError(
            f"{sweep.campaign.origin}: its points mix {' with '.join(sorted(ideal_parts))}, and an ideal "
            "part would win unfairly; give them one model.kind, tia.level and adc.level"
        )


def at_worst_corners(sweep: Sweep, costs: pd.DataFrame, deciding_ids: Collection[str] = ()) -> pd.DataFrame:
    """Return each design's row of costs.csv at its worst corner, with the greatest of each of its costs.

    That corner is the one among ``deciding_ids``, or else the one with the highest computed rate.
    """
    designs = pd.Series([point.design for point in sweep.points], costs.index)
    badness = costs["log2_failure_rate"].mask(costs["point_id"].isin(deciding_ids), np.inf)
    greatest_costs = costs[list(GOALS.values())].groupby(designs).transform("max")
    worst_rows = badness.groupby(designs, sort=False).idxmax()
    return costs.assign(**{str(name): column for name, column in greatest_costs.items()}).loc[worst_rows]


def cheapest_first(costs: pd.DataFrame, goal_column: str) -> pd.DataFrame:
    """Return the designs in the order of one cost. Of those that tie on all criteria, the first stays."""
    sort_order = list(dict.fromkeys([goal_column, *_CRITERIA]))
    return costs.drop_duplicates(_CRITERIA).sort_values(sort_order, kind="stable")


def pareto_table(
    costs: pd.DataFrame,
    log2_target: float,
    goal_column: str,
    checked: Mapping[str, Columns],
    best_id: str | None,
) -> pd.DataFrame:
    """Return the Pareto front, cheapest first.

    Args:
        costs: The rows of costs.csv.
        log2_target: The failure rate to meet.
        goal_column: The cost by which to sort.
        checked: The columns that replace some designs' computed rates, by ``point_id``. Those designs are
            judged by the tops of their intervals.
        best_id: The design that was accepted, if any was. No cheaper one counts as meeting the target.
    """
    designs = cheapest_first(costs, goal_column).reset_index(drop=True)
    for row, point_id in enumerate(designs["point_id"]):
        for column, value in checked.get(point_id, {}).items():
            designs.loc[row, column] = value
    highest_rate = designs["log2_ci_high"].fillna(designs["log2_failure_rate"])
    is_best = designs["point_id"] == best_id
    designs = designs.assign(
        log2_target=round(log2_target, 4),
        meets_target=(highest_rate <= log2_target) & is_best.cummax(),
        best=is_best,
        # By Markov's inequality, no more than rate / target of all chips can fail more often than the target.
        least_share_of_chips=np.floor(1e6 * (1 - 2.0 ** np.minimum(highest_rate - log2_target, 0))) / 1e6,
    )

    # A design is on the front if it alone is at least as good as itself on every criterion.
    criteria = np.column_stack([designs[list(GOALS.values())], highest_rate])
    is_on_front = np.array([(criteria <= design).all(axis=1).sum() == 1 for design in criteria])
    return designs[is_on_front | is_best].reset_index(drop=True)


def free_axis_warnings(sweep: Sweep, costs: pd.DataFrame) -> Iterator[str]:
    """Yield a warning for each axis along which failures change at no cost but that of their retries."""
    attempts = costs["mean_attempts"].to_numpy()
    attempt_costs = np.column_stack(
        [costs["energy_j"] / attempts, costs["latency_s"] / attempts, costs["area_mm2"]]
    )
    log2_rates = costs["log2_failure_rate"].to_numpy()
    for key in dict.fromkeys(key for point in sweep.points for key in point.swept):
        rows_by_line: dict[str, list[int]] = {}
        for row, point in enumerate(sweep.points):
            rows_by_line.setdefault(point.line_along(key), []).append(row)
        lines = rows_by_line.values()
        is_free = all(
            np.allclose(attempt_costs[rows], attempt_costs[rows[0]], rtol=_SAME_COST, atol=0)
            for rows in lines
        )
        changes_failures = any(np.ptp(log2_rates[rows]) > _NOTABLE_LOG2_CHANGE for rows in lines)
        if is_free and changes_failures and not key.startswith(("retry.", "corner")):
            yield f"{key} changes failures but no cost, so the search takes its best value for free"
