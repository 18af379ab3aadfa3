"""The ``tails`` command computes failure rates that are too small to sample."""

from collections.abc import Mapping

from xbarlab._analyses.tail_warnings import tail_warnings
from xbarlab._analyses.tails import compute_tails, tail_table
from xbarlab._analyses.tolerance import SEARCHABLE_KEYS, sigmas_to_search, tolerance_table
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import expand, require_physical
from xbarlab._results.registry import TAILS, TAILS_WITH_TARGET, TOLERANCE, TOLERANCE_TARGET
from xbarlab._results.result import Result, load


def tails(
    campaign: Source,
    *,
    max_failure: float | str | None = None,
    key: str | None = None,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Compute every point's failure rates, however small, into the result's ``tails``.

    Args:
        max_failure: A rate such as ``1e-6`` or ``"2^-128"``. The result's ``tolerance`` then has the largest
            sigma that meets it.
        key: Which sigma that is; by default the one that is swept, or else set.

    The other arguments are those of ``run``.
    """
    if key is not None and max_failure is None:
        raise CampaignError("key names the sigma to search, which needs a max_failure")
    sweep = expand(read_campaign(campaign, overrides))
    require_physical(sweep)
    target = None if max_failure is None else read_rate(max_failure)
    if key is not None:
        key = read_choice("the key", key, SEARCHABLE_KEYS)
    searches = sigmas_to_search(sweep, key) if target else []

    command = TAILS_WITH_TARGET if target else "tails"
    with publishing(command, sweep, out, workers, scheduler, progress) as output:
        evidence = output.evidence()
        point_tails = compute_tails(sweep.points, output.experiments, output.workers)
        output.tables["tails"] = tail_table(sweep, point_tails, evidence)
        output.warnings[TAILS] = tail_warnings(sweep.points, point_tails)
        if target:
            output.options[TOLERANCE_TARGET] = digest(target, [search.key for search in searches])
            output.tables["tolerance"], output.warnings[TOLERANCE] = tolerance_table(
                sweep, searches, target, output.characterization, evidence, output.workers
            )
    return load(output.path)
