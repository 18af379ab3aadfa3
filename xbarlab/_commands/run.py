"""The commands that take a campaign to a results folder."""

from collections.abc import Mapping

from xbarlab._analyses.tables import trial_tables
from xbarlab._analyses.trials import Trials, tally_trials
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import Folder, publishing
from xbarlab._hardware.sweep import expand
from xbarlab._results.result import Result, load


def run(
    campaign: Source,
    *,
    out: Folder | None = None,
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
    with publishing("run", sweep, out, workers, scheduler, progress) as draft:
        pairs = zip(sweep.points, draft.subjects, strict=True)
        trials = [
            Trials(
                point.case,
                own,
                point.settings.trials,
                point.settings.max_failures,
                point.architecture.engine,
            )
            for point, own in pairs
        ]
        draft.tables |= trial_tables(sweep, tally_trials(trials, draft.workers))
    return load(draft.folder)
