"""The ``check`` command holds a campaign's specs at every corner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xbarlab._analyses.rates import TailsMethod, read_method
from xbarlab._analyses.specs import Spec, read_specs, spec_table
from xbarlab._base.arguments import PathLike
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.characterize import add_datasheets
from xbarlab._commands.cost import add_costs
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import BlockFailure, publishing
from xbarlab._commands.tails import add_tails
from xbarlab._hardware.sweep import Sweep, describe, expand, require_physical
from xbarlab._results.registry import CHECK_OF_COSTS
from xbarlab._results.result import Result, load


def _add_results(output: OutputFolder, specs: Sequence[Spec], method: TailsMethod) -> None:
    add_datasheets(output)
    add_tails(output, method)
    if any(spec.is_cost for spec in specs):
        add_costs(output)


def _without_points_of(failure: BlockFailure, sweep: Sweep, reasons: dict[str, str]) -> Sweep:
    """Return a sweep without the points whose block has failed, and note why in ``reasons``."""
    reason = str(failure).splitlines()[0]
    failed = [point for point in sweep.points if failure.job in point.architecture.jobs]
    reasons.update({point.id: reason for point in failed})
    skipped = [{"point": describe(point.case, point.swept), "reason": reason} for point in failed]
    points = [point for point in sweep.points if point.id not in reasons]
    return replace(sweep, points=points, skipped=[*sweep.skipped, *skipped])


def check(
    campaign: Source,
    *,
    method: str = "convolution",
    time_limit: float | str | None = None,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Hold a campaign's ``[specs]`` at each of its corners, into the result's ``specs``.

    The design is signed off if ``result.specs["passed"].all()``. A corner that cannot be simulated fails
    every spec, and the others go on. The result has the data sheets and the tails too.

    ``method`` and ``time_limit`` say how the failure rate is found, as for ``tails``. The other arguments are
    those of ``run``.
    """
    whole_sweep = expand(read_campaign(campaign, overrides))
    require_physical(whole_sweep)
    specs = read_specs(whole_sweep.campaign)
    tails_method = read_method(whole_sweep, method, None, time_limit)
    if whole_sweep.skipped:
        skipped = whole_sweep.skipped[0]
        raise CampaignError(
            f"{skipped['point']} cannot exist, and so cannot be signed off: {skipped['reason']}"
        )

    command = CHECK_OF_COSTS if any(spec.is_cost for spec in specs) else "check"
    sweep = whole_sweep
    reasons: dict[str, str] = {}
    while True:
        try:
            with publishing(command, sweep, out, workers, scheduler, progress) as output:
                _add_results(output, specs, tails_method)
                output.tables["specs"] = spec_table(whole_sweep, specs, output.tables, reasons)
            return load(output.path)
        except BlockFailure as failure:
            sweep = _without_points_of(failure, sweep, reasons)
            if not sweep.points:
                raise
