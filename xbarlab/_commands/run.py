"""The ``run`` command samples each point's failure rate, by decrypting through its fitted models."""

from collections.abc import Mapping

from xbarlab._analyses.rates import counted_rates
from xbarlab._base.arguments import PathLike
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.sweep import expand
from xbarlab._results.result import Result, load


def run(
    campaign: Source,
    *,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Characterize a campaign's circuits, then decrypt through their models, skipping finished work.

    Args:
        campaign: A file, a results folder or a built-in name.
        out: The results folder; ``runs/<name>`` by default.
        overrides: Values or lists by dotted key, which hold in every case.
        workers: Processes; all cores by default. Results do not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Whether to draw progress bars.
    """
    sweep = expand(read_campaign(campaign, overrides))
    # Entering this simulates and fits the blocks. Leaving it draws the plots and writes the folder.
    with publishing("run", sweep, out, workers, scheduler, progress) as output:
        output.tables |= counted_rates(sweep, output.experiments, output.workers)
    return load(output.path)
