"""The ``tails`` command computes failure rates that are too small to sample."""

from collections.abc import Mapping

from xbarlab._analyses.rates import TailsMethod, deep_rates, read_method
from xbarlab._analyses.tolerance import SEARCHABLE_KEYS, sigmas_to_search, tolerance_table
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.values import read_rate
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import expand, require_physical
from xbarlab._results.registry import TAILS, TAILS_METHOD, TAILS_WITH_TARGET, TOLERANCE, TOLERANCE_TARGET
from xbarlab._results.result import Result, load


def add_tails(output: OutputFolder, method: TailsMethod) -> None:
    """Add tails.csv and its warnings to a command's output, and from importance sampling causes.csv."""
    output.options[TAILS_METHOD] = digest(method.name, method.goal.width, method.goal.time_limit)
    tables, warnings = deep_rates(output.sweep, output.experiments, method, output.evidence(), output.workers)
    output.tables |= tables
    output.warnings[TAILS] = warnings


def tails(
    campaign: Source,
    *,
    method: str = "convolution",
    width: float | None = None,
    time_limit: float | str | None = None,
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
        method: ``"convolution"`` is a quick approximation. ``"importance"`` gives unbiased estimates with 95%
            intervals, and the result's ``causes``.
        width: Importance sampling goes on until each interval reaches no more bits than this to either side.
            The default is 1.
        time_limit: It stops sooner once a point has taken so many seconds, on all workers together. The
            default is 600. A later call with a longer limit goes on from there.
        max_failure: A rate such as ``1e-6`` or ``"2^-128"``. The result's ``tolerance`` then has the largest
            sigma that meets it.
        key: Which sigma that is; by default the one that is swept, or else set.

    The other arguments are those of ``run``.
    """
    if key is not None and max_failure is None:
        raise CampaignError("key names the sigma to search, which needs a max_failure")
    sweep = expand(read_campaign(campaign, overrides))
    require_physical(sweep)
    tails_method = read_method(sweep, method, width, time_limit)
    if tails_method.name == "importance" and max_failure is not None:
        raise CampaignError(
            "--max-failure needs the convolution; find the sigma first, then estimate the rate there"
        )
    target = None if max_failure is None else read_rate(max_failure)
    if key is not None:
        key = read_choice("the key", key, SEARCHABLE_KEYS)
    searches = sigmas_to_search(sweep, key) if target else []

    command = TAILS_WITH_TARGET if target else "tails"
    with publishing(command, sweep, out, workers, scheduler, progress) as output:
        add_tails(output, tails_method)
        if target:
            output.options[TOLERANCE_TARGET] = digest(target, [search.key for search in searches])
            output.tables["tolerance"], output.warnings[TOLERANCE] = tolerance_table(
                sweep, searches, target, output.characterization, output.evidence(), output.workers
            )
    return load(output.path)
