"""The ``tails`` command."""

from collections.abc import Mapping

from xbarlab._analyses.tail_warnings import tail_warnings
from xbarlab._analyses.tails import compute_tails, tail_table
from xbarlab._analyses.tolerance import lines_to_search, read_key, tolerance_table
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import Folder, publishing
from xbarlab._hardware.sweep import expand, require_physical
from xbarlab._results.registry import TAILS, TAILS_WITH_TARGET, TOLERANCE, TOLERANCE_TARGET
from xbarlab._results.result import Result, load


def tails(
    campaign: Source,
    *,
    max_failure: float | str | None = None,
    key: str | None = None,
    out: Folder | None = None,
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
    sweep = require_physical(expand(read_campaign(campaign, overrides)))
    target = None if max_failure is None else read_rate(max_failure)
    lines = lines_to_search(sweep, None if key is None else read_key(key)) if target else ()
    command = TAILS_WITH_TARGET if target else "tails"
    with publishing(command, sweep, out, workers, scheduler, progress) as draft:
        validation = draft.table("validation")
        computed = compute_tails(sweep.points, draft.subjects, draft.workers)
        draft.tables["tails"] = tail_table(sweep, computed, draft.found, validation)
        draft.warnings[TAILS] = tail_warnings(sweep.points, computed)
        if target:
            draft.options[TOLERANCE_TARGET] = digest(target, [sigma for _, sigma in lines])
            draft.tables["tolerance"], draft.warnings[TOLERANCE] = tolerance_table(
                sweep, lines, target, draft.found, validation, draft.workers
            )
    return load(draft.folder)
