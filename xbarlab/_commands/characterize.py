"""The ``characterize`` command simulates a campaign's blocks, and makes their models and data sheets."""

from collections.abc import Mapping

import pandas as pd

from xbarlab._analyses.corner_sheets import overlaid_sheets, range_table
from xbarlab._analyses.datasheets import datasheet_rows, measure_datasheets
from xbarlab._analyses.gate_datasheet import gate_rows, run_gate_sheets
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._commands.publishing import publishing
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.sweep import Sweep, expand
from xbarlab._results.result import Result, load
from xbarlab._views.circuit_names import circuit_names
from xbarlab._views.figures.datasheets import datasheet_image
from xbarlab._views.figures.gate import gate_image


def _how_to_get(block: str | None, sweep: Sweep) -> str:
    """Return the change that would give a campaign a block to simulate."""
    if all(point.settings.model.kind in ("ideal", "conjecture") for point in sweep.points):
        return 'set model.kind to "lookup" or "regression"'
    if block == "gate":
        return 'set architecture = "logic-pim"'
    if not sweep.crossbars:
        return 'set architecture = "crossbar"'
    if block == "sac":
        return 'set readout.design = "sac-basic"'
    return f'set {block}.level = "behavioural"'


def require_circuits(sweep: Sweep, block: str | None = None) -> None:
    """Refuse a sweep in which no point simulates this block, or any block at all."""
    simulated = {job.block for point in sweep.points for job in point.architecture.jobs}
    if not simulated or (block and block not in simulated):
        fix = _how_to_get(block, sweep)
        raise CampaignError(
            f"{sweep.campaign.origin}: no point has a {block or 'circuit'} to simulate; {fix}"
        )


def add_datasheets(output: OutputFolder) -> None:
    """Add each block's figures and its page of plots to a command's output."""
    sweep = output.sweep
    characterization = output.characterization
    sheets = measure_datasheets(sweep.points, characterization, output.workers)
    if sweep.campaign.corners and sheets:
        output.tables["ranges"] = range_table(sweep, sheets)
    names = circuit_names(output.result(), by_corner=False)
    for job, sheet in overlaid_sheets(sweep, sheets).items():
        image = datasheet_image(sheet, f"The {names.get(job.id, job.block)}: {sheet.title}")
        output.files[f"datasheets/{job.block}-{job.id}.png"] = image

    gate_sheets = run_gate_sheets(sweep.points, characterization, output.workers)
    for gate_sheet in gate_sheets:
        output.files[f"datasheets/gate-{gate_sheet.id}.png"] = gate_image(gate_sheet.runs, gate_sheet.title)
        output.files[f"samples/gate-{gate_sheet.id}.parquet"] = gate_sheet.runs.to_parquet(index=False)

    rows = datasheet_rows(sweep, sheets) + gate_rows(sweep, gate_sheets, characterization)
    if rows:
        output.tables["datasheet"] = pd.DataFrame(rows)


def characterize(
    campaign: Source,
    *,
    block: str | None = None,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Simulate and fit a campaign's blocks, or only ``block``, and make their data sheets.

    The other arguments are those of ``run``.
    """
    if block is not None:
        block = read_choice("the block", block, BLOCKS)
    sweep = expand(read_campaign(campaign, overrides))
    require_circuits(sweep, block)
    blocks = [block] if block else BLOCKS
    with publishing("characterize", sweep, out, workers, scheduler, progress, blocks) as output:
        add_datasheets(output)
    return load(output.path)
