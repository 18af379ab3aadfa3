"""The ``size`` command finds the cheapest circuit values that meet a failure rate and a campaign's specs."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from xbarlab._analyses.confirmation import confirmation_table
from xbarlab._analyses.importance import read_goal
from xbarlab._analyses.pareto import GOALS, require_fair
from xbarlab._analyses.rates import read_method
from xbarlab._analyses.sizing.candidates import Evaluator, with_values
from xbarlab._analyses.sizing.optimizer import LANDING_BITS, Optimizer, Problem, Sizing
from xbarlab._analyses.sizing.tables import (
    allocation_table,
    free_variables,
    size_table,
    what_holds_it,
    what_limits_it,
)
from xbarlab._analyses.sizing.variables import variables_of
from xbarlab._analyses.specs import FAILURE_RATE, Spec, read_specs, spec_table
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.entries import Entries
from xbarlab._campaign.file import Campaign, Source, read_campaign
from xbarlab._commands.characterize import add_datasheets
from xbarlab._commands.cost import add_cost_figure, add_costs
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._commands.tails import add_tails
from xbarlab._hardware.sweep import Sweep, expand, require_crossbars
from xbarlab._parallel.workers import Workers
from xbarlab._results.registry import SIZING, SIZING_TARGET
from xbarlab._results.result import Result, load


def _require_one_real_design(sweep: Sweep) -> None:
    origin = sweep.campaign.origin
    require_crossbars(sweep, "size")
    require_fair(sweep)
    if sweep.skipped:
        raise CampaignError(
            f"{origin}: {sweep.skipped[0]['point']} cannot exist: {sweep.skipped[0]['reason']}"
        )
    if (designs := len({point.design for point in sweep.points})) > 1:
        raise CampaignError(
            f"{origin}: `size` takes one design, and this has {designs}; give each key one value and "
            "keep one case, or size the best.toml that `xbarlab search` writes"
        )
    architecture = sweep.points[0].architecture
    if unsized := architecture.ideal_parts or architecture.imported_parts:
        raise CampaignError(f"{origin}: `size` simulates every circuit, so it cannot take an {unsized}")


def _free_standing(campaign: Campaign, folder: Path) -> Campaign:
    """Return a sized campaign under its own name, with whole paths to the folder's copies of its files."""

    def with_whole_paths(entries: Entries) -> Entries:
        copied = {name for name, file in campaign.files.items() if file.content}
        return {
            key: str(folder.resolve() / entry) if isinstance(entry, str) and entry in copied else entry
            for key, entry in entries.items()
        }

    (case_entries,) = campaign.cases.values() or [{}]
    base: Entries = {
        key: entry[0] if isinstance(entry, list) else entry
        for key, entry in (campaign.base | case_entries).items()
    }
    corners = {name: with_whole_paths(entries) for name, entries in campaign.corners.items()}
    sized = replace(campaign, base=with_whole_paths(base), cases={}, corners=corners, bounds={})
    return sized.renamed("sized")


def _verdict_warnings(problem: Problem, sizing: Sizing, failed_specs: Sequence[str]) -> Iterator[str]:
    """Yield why a design is not certified, or why it lies far below its target."""
    check = sizing.check
    target = f"{problem.target:.3g}"
    holds = what_holds_it(problem, sizing)
    if failed_specs:
        yield f"no values were found that meet {', '.join(failed_specs)}, so there is no sized.toml: {holds}"
    if check is None or check.verdict == "misses":
        yield (
            f"no values were found that fail at most {target}, so there is no sized.toml. "
            f"{what_limits_it(problem, sizing)}; {holds}"
        )
    elif check.verdict == "unproven":
        reason = "; ".join(check.rates[-1].doubts) or "its interval holds the target"
        reason += ". A longer time limit may settle it, and the same folder goes on from where this stopped"
        if check.uncovered:
            reason = f"importance sampling does not cover {check.uncovered}, and its trials are too few"
        yield f"the sized design is not certified to fail at most {target}: {reason}"
    elif check.rates[-1].log2_high < math.log2(problem.target) - LANDING_BITS:
        yield f"the sized design fails far less often than {target}, and no cheaper one was found: {holds}"
    for key in free_variables(problem, sizing):
        yield f"{key} changes the errors but no cost, so it was given its best value for free"


def _add_sizing(output: OutputFolder, problem: Problem, sizing: Sizing) -> None:
    sweep = output.sweep
    add_datasheets(output)
    add_tails(output, read_method(sweep, "convolution", None, None))
    add_costs(output)
    add_cost_figure(output, "costs")
    failed_specs = []
    if problem.specs:
        specs = output.tables["specs"] = spec_table(sweep, problem.specs, output.tables, {})
        failed_specs = specs.loc[~specs["passed"], "spec"].unique().tolist()

    output.options[SIZING_TARGET] = digest(problem.target, problem.cost)
    output.tables["sizes"] = size_table(problem, sizing)
    output.tables["allocation"] = allocation_table(problem, sizing)
    output.warnings[SIZING] = list(_verdict_warnings(problem, sizing, failed_specs))
    if sizing.check:
        certificate = confirmation_table(sweep, sizing.check, output.evidence()).tail(1)
        certificate["confirmed"] &= not failed_specs
        output.tables["certificate"] = certificate.assign(log2_target=round(math.log2(problem.target), 4))
        if sizing.check.verdict != "misses" and not failed_specs:
            output.files["sized.toml"] = _free_standing(sweep.campaign, output.path).to_toml().encode()


def _strictest_rate(max_failure: float | str, specs: Sequence[Spec]) -> float:
    limits = [
        spec.highest for spec in specs if spec.quantity == FAILURE_RATE and not math.isnan(spec.highest)
    ]
    return min([read_rate(max_failure), *limits])


def size(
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
    """Find one design's cheapest circuit values that meet a failure rate and ``[specs]`` at every corner.

    Costs follow the circuits, whatever ``cost.energies`` says. The result describes the sized design:
    ``sizes`` has its values, ``allocation`` what each block may have, and ``certificate`` its rate by
    importance sampling. Its campaign is the folder's ``sized.toml``, which is missing if it misses a limit.

    Args:
        max_failure: A rate after all retries, such as ``1e-6`` or ``"2^-128"``.
        minimize: What it is to have least of: ``"energy"``, ``"area"`` or ``"latency"``.
        time_limit: The seconds that importance sampling may take for a corner, on all workers together. The
            default is 600.

    The other arguments are those of ``run``.
    """
    cost = GOALS[read_choice("minimizing", minimize, GOALS)]
    design = with_values(read_campaign(campaign, overrides), {"cost.energies": "circuit"})
    sweep = expand(design)
    _require_one_real_design(sweep)
    specs = read_specs(design) if design.specs else []
    typical = next((point for point in sweep.points if point.is_typical), sweep.points[0])
    variables = variables_of(design, typical.crossbar)
    if all(variable.lowest == variable.highest for variable in variables):
        raise CampaignError(
            f"{design.origin}: bounds hold every key at one value, so there is nothing to size"
        )
    problem = Problem(
        variables, cost, _strictest_rate(max_failure, specs), specs, read_goal(None, time_limit)
    )
    sizings: list[Sizing] = []

    def report(line: str) -> None:
        if progress:
            print(line, file=sys.stderr)

    def sized_sweep(pool_workers: Workers) -> Sweep:
        evaluator = Evaluator(design, specs, pool_workers.without_progress())
        sizings.append(Optimizer(problem, evaluator, pool_workers, report).run())
        return sizings[0].candidate.sweep

    with publishing("size", sweep, out, workers, scheduler, progress, choose=sized_sweep) as output:
        _add_sizing(output, problem, sizings[0])
    return load(output.path)
