"""The ``search`` command finds the cheapest design that meets a failure rate."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.confirmation import (
    LEEWAY_BITS,
    Candidate,
    Check,
    candidate_table,
    check_in_turn,
    checked_columns,
    confirmation_table,
)
from xbarlab._analyses.importance import read_goal
from xbarlab._analyses.pareto import (
    GOALS,
    at_worst_corners,
    cheapest_first,
    free_axis_warnings,
    pareto_table,
    require_fair,
)
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.cost import add_cost_figure, add_costs
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import describe, expand, require_crossbars
from xbarlab._results.registry import SEARCH, SEARCH_TARGET
from xbarlab._results.result import Result, load


def _candidates(
    output: OutputFolder, tails: list[Tail], log2_target: float, goal_column: str
) -> list[list[Candidate]]:
    """Return each corner of the designs whose computed rates could meet the target, cheapest first."""
    points = output.sweep.points
    corners: dict[str, list[Candidate]] = defaultdict(list)
    for point, experiment, tail in zip(points, output.experiments, tails, strict=True):
        corners[point.design].append(Candidate(point, experiment, tail))
    designs = cheapest_first(at_worst_corners(output.sweep, output.tables["costs"]), goal_column)
    rows = designs.index[designs["log2_failure_rate"] <= log2_target + LEEWAY_BITS]
    return [corners[points[row].design] for row in rows]


def _add_best_design(output: OutputFolder, check: Check) -> None:
    """Add best.toml and confirmation.csv for the winning point, and any warnings about that point."""
    point = check.candidate.point
    campaign = output.sweep.campaign
    swept = {key: value for key, value in point.swept.items() if key != "corner"}
    entries = campaign.base | campaign.cases.get(point.case, {}) | swept
    best_campaign = replace(campaign, base=entries, cases={}).renamed("best")
    output.files["best.toml"] = best_campaign.to_toml().encode()
    output.tables["confirmation"] = confirmation_table(output.sweep, check, output.evidence())

    warnings = output.warnings[SEARCH]
    if check.verdict != "meets":
        warnings.append(
            f"the best design is not confirmed: importance sampling does not cover {check.uncovered}, and "
            "its trials are too few to show that it meets the target. Only its computed rate says so"
        )
    if point.settings.cell.verify_tolerance:
        warnings.append(
            "the best design verifies its cells. That is taken to measure exactly, which its own ADC could "
            "not, and storing a secret key (key_energy_j) is in no total"
        )


def _passed_over(checks: list[Check]) -> Iterator[str]:
    """Yield a warning for each candidate that was passed over without being shown to miss the target."""
    for check in checks:
        if check.verdict == "unproven" and not check.is_accepted:
            point = check.candidate.point
            reason = "; ".join(check.rates[-1].doubts) or "its interval holds the target"
            yield (
                f"{describe(point.case, point.swept)} may meet the target, but was passed over: {reason}. "
                "A longer time limit may settle it; see candidates.csv"
            )


def search(
    campaign: Source,
    *,
    max_failure: float | str,
    minimize: str = "energy",
    time_limit: float | str | None = None,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Find the Pareto front of a campaign's points, and the cheapest that meets a failure rate.

    The result has ``costs`` and ``pareto``. The designs whose computed rates could meet the target are
    checked by importance sampling, cheapest first, into ``candidates``. The first whose whole interval meets
    it is written to ``best.toml``, with its rates in ``confirmation``. A design with corners is held to the
    target, and priced, at the worst of them.

    Args:
        max_failure: A rate after all retries, such as ``1e-6`` or ``"2^-128"``.
        minimize: What the best has least of: ``"energy"``, ``"area"`` or ``"latency"``.
        time_limit: The seconds that each candidate's check may take, on all workers together. The default
            is 600.

    The other arguments are those of ``run``.
    """
    target = read_rate(max_failure)
    goal_column = GOALS[read_choice("minimizing", minimize, GOALS)]
    goal = read_goal(None, time_limit)
    sweep = expand(read_campaign(campaign, overrides))
    require_crossbars(sweep, "search")
    require_fair(sweep)
    with publishing("search", sweep, out, workers, scheduler, progress) as output:
        tails = add_costs(output)
        costs = output.tables["costs"]
        evidence = output.evidence()
        log2_target = math.log2(target)
        candidates = _candidates(output, tails, log2_target, goal_column)
        checks = list(check_in_turn(candidates, log2_target, goal, output.workers))
        best = next((check for check in checks if check.is_accepted), None)

        best_id = best.candidate.point.id if best else None
        checked = checked_columns(checks, evidence)
        designs = at_worst_corners(sweep, costs, [check.candidate.point.id for check in checks])
        output.tables["pareto"] = pareto_table(designs, log2_target, goal_column, checked, best_id)
        if checks:
            output.tables["candidates"] = candidate_table(sweep, checks, evidence)
        output.options[SEARCH_TARGET] = digest(target, goal_column)
        output.warnings[SEARCH] = [*free_axis_warnings(sweep, costs), *_passed_over(checks)]
        if best:
            _add_best_design(output, best)
        else:
            output.warnings[SEARCH].append(
                f"no design is shown to fail at most {target:.3g}, so there is no best.toml"
            )
        add_cost_figure(output, "pareto")
    return load(output.path)
