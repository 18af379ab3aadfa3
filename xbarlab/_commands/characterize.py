"""The ``characterize`` command."""

from collections.abc import Mapping

import pandas as pd

from xbarlab._analyses.datasheets import datasheets
from xbarlab._analyses.gate_datasheet import gate_sheets
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.publishing import Folder, publishing
from xbarlab._hardware.blocks.job import BLOCKS, read_block
from xbarlab._hardware.sweep import Sweep, expand
from xbarlab._results.result import Result, load


def characterize(
    campaign: Source,
    *,
    block: str | None = None,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Simulate and fit a campaign's blocks, or only ``block``, and make their data sheets.

    The other arguments are those of ``run``.
    """
    block = None if block is None else read_block(block)
    sweep = expand(read_campaign(campaign, overrides))
    _require_circuits(sweep, block)
    blocks = [block] if block else BLOCKS
    with publishing("characterize", sweep, out, workers, scheduler, progress, blocks) as draft:
        made = [make(sweep, draft.found, draft.workers) for make in (datasheets, gate_sheets)]
        if tables := [table for table, _ in made if not table.empty]:
            draft.tables["datasheet"] = pd.concat(tables, ignore_index=True)
        draft.files |= {name: data for _, files in made for name, data in files.items()}
    return load(draft.folder)


def _require_circuits(sweep: Sweep, block: str | None = None) -> None:
    if not any(block in (None, job.block) for point in sweep.points for job in point.architecture.jobs):
        fix = 'set readout.design = "sac-basic"' if block == "sac" else f'set {block}.level = "behavioural"'
        if block == "gate" or not sweep.crossbars:
            fix = f'set architecture = "{"logic-pim" if block == "gate" else "crossbar"}"'
        if all(point.settings.model.kind in ("ideal", "conjecture") for point in sweep.points):
            fix = 'set model.kind to "lookup" or "regression"'
        raise CampaignError(
            f"{sweep.campaign.origin}: no point has a {block or 'circuit'} to simulate; {fix}"
        )
