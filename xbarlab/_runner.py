"""``run`` and ``characterize``: from a campaign to a results folder."""

import json
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspice_flows._library import NgspiceMissingError
from xbarlab._campaign import FILE_NAME, Source, read_campaign
from xbarlab._caveats import find_warnings
from xbarlab._characterization import characterize_points, model_file
from xbarlab._csv import to_csv
from xbarlab._decryption import decrypt_points
from xbarlab._errors import CampaignError, CampaignWarning, SimulationError
from xbarlab._manifest import make_manifest
from xbarlab._plots import render_figure
from xbarlab._result import Result, load
from xbarlab._store import MANIFEST, default_folder, open_store
from xbarlab._studies import BLOCKS, read_block
from xbarlab._sweep import Sweep, expand
from xbarlab._tables import fit_table, sample_tables, trial_tables
from xbarlab._workers import Workers

Folder = str | os.PathLike[str]


def _execute(
    sweep: Sweep, blocks: Sequence[str], decrypt: bool, out: Folder | None, count: int | None, progress: bool
) -> Result:
    campaign = sweep.campaign
    folder = default_folder(campaign.name) if out is None else Path(out).expanduser()
    with open_store(folder) as store:
        workers = Workers(store, count, progress)
        try:
            found = characterize_points(sweep.points, blocks, workers)
        except NgspiceMissingError as error:
            raise SimulationError(str(error)) from None
        whole = all(study in found.samples for point in sweep.points for study in point.hardware.studies)
        experiments = [point.hardware.experiment(found.models_of(point)) for point in sweep.points if whole]
        manifest = make_manifest(sweep, found.ngspice, find_warnings(sweep, found, experiments))
        tables = {"fit": fit_table(sweep, found)} if found.models else {}
        outputs = {FILE_NAME: campaign.to_toml().encode(), MANIFEST: json.dumps(manifest, indent=1).encode()}
        if decrypt:
            tables |= trial_tables(sweep, decrypt_points(sweep.points, experiments, workers))
            outputs |= render_figure(Result(folder=folder, manifest=manifest, **tables))
        outputs |= {f"{name}.csv": to_csv(table) for name, table in tables.items()}
        for block, table in sample_tables(campaign.name, found).items():
            outputs[f"samples/{block}.parquet"] = table.to_parquet(index=False)
        for (study, _), model in found.models.items():
            outputs[model_file(study, model)] = model.model_dump_json(indent=1).encode()
        if (archive := store.publish(outputs, additive=not decrypt)) and progress:
            print(f"The results that were in {folder} have moved to {archive}", file=sys.stderr)
    for text in manifest["warnings"]:
        warnings.warn(text, CampaignWarning, stacklevel=3)
    return load(folder)


def run(
    campaign: Source,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Result:
    """Characterize a campaign's circuits, then decrypt through their models, skipping finished work.

    Args:
        campaign: A file, a results folder or a built-in name.
        out: The results folder; ``runs/<name>`` by default.
        overrides: Values or lists by dotted key, which hold in every case.
        workers: Processes; all cores by default. Results do not depend on it.
        progress: Whether to draw progress bars.
    """
    return _execute(expand(read_campaign(campaign, overrides)), BLOCKS, True, out, workers, progress)


def characterize(
    campaign: Source,
    *,
    block: str | None = None,
    out: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Result:
    """Simulate and fit a campaign's blocks, or only ``block``. The other arguments are those of ``run``."""
    blocks = BLOCKS if block is None else [read_block(block)]
    sweep = expand(read_campaign(campaign, overrides))
    if not any(study.block in blocks for point in sweep.points for study in point.hardware.studies):
        fix = 'set model.kind to "lookup" or "regression"'
        if any(point.hardware.fitted for point in sweep.points):
            fix = (
                'set readout.design = "sac-basic"'
                if blocks == ["sac"]
                else f'set {blocks[0]}.level = "behavioural"'
            )
        raise CampaignError(
            f"{sweep.campaign.origin}: no point has a {block or 'circuit'} to simulate; {fix}"
        )
    return _execute(sweep, blocks, False, out, workers, progress)
