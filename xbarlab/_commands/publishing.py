"""What every command that writes a results folder does first and last."""

import json
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pyspice_flows.ngspice.library import NgspiceMissingError
from xbarlab._analyses.budget import limit_table
from xbarlab._analyses.caveats import find_warnings
from xbarlab._analyses.characterization import BlockError, characterize_points, model_file
from xbarlab._analyses.tables import fit_table, sample_tables
from xbarlab._base.errors import CampaignError, CampaignWarning, SimulationError
from xbarlab._base.hashing import code_digest, digest
from xbarlab._campaign.file import FILE_NAME
from xbarlab._commands.manifest import make_manifest
from xbarlab._commands.report import publish_report
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.cluster import cluster_pool
from xbarlab._parallel.local import local_pool
from xbarlab._parallel.workers import Workers
from xbarlab._readers.spice_files import SpiceFile
from xbarlab._results.cache import default_folder, open_cache
from xbarlab._results.contents import Contents, Delivery, Entry, Inputs, content_digest, inputs_of
from xbarlab._results.csv_files import from_csv, to_csv
from xbarlab._results.registry import (
    ARTIFACTS,
    CAMPAIGN,
    COUNTS,
    DESIGN,
    FAILED_DECK,
    FITS,
    MANIFEST,
    MODELS,
    OVERVIEW,
    PAGE,
    Artifact,
    artifacts_of,
)
from xbarlab._results.result import Result, load, read_table
from xbarlab._views.answers import find_answers
from xbarlab._views.figures.render import font_warnings, render_figures

Folder = str | os.PathLike[str]


class OutputFolder:
    """A characterized campaign, with the files that it will publish. A command adds its own."""

    def __init__(
        self, command: str, sweep: Sweep, folder: Path, workers: Workers, blocks: Collection[str]
    ) -> None:
        self.folder = folder
        self.workers = workers
        self._sweep = sweep
        self._products = artifacts_of(command)
        self._design = digest(sweep.campaign.design, code_digest())
        self.found = found = characterize_points(sweep.points, {*blocks, *self._held_blocks()}, workers)
        whole = all(job in found.samples for point in sweep.points for job in point.architecture.jobs)
        self.subjects = [
            point.architecture.subject(found.models_of(point)) for point in sweep.points if whole
        ]
        self.manifest = make_manifest(sweep, found.ngspice)
        self.warnings: dict[Artifact, list[str]] = {CAMPAIGN: find_warnings(sweep, found, self.subjects)}
        self.options: dict[str, str] = {}
        """The command's own inputs, such as its target, by their names in the registry."""
        self.tables: dict[str, pd.DataFrame] = {"fit": fit_table(sweep, found)} if found.models else {}
        self.files = {name: file.content for name, file in sweep.campaign.files.items() if file.content}
        for block, table in sample_tables(sweep.campaign.name, found).items():
            self.files[f"samples/{block}.parquet"] = table.to_parquet(index=False)
        for (job, _), model in found.models.items():
            self.files[model_file(job, model)] = model.model_dump_json(indent=1).encode()

    def _held_blocks(self) -> list[str]:
        """The blocks of this design that the folder has already, which ``--block`` must not lose."""
        fits = Contents(self.folder).entries.get(FITS.name)
        if not fits or fits.inputs[DESIGN] != self._design:
            return []
        return [block for block in BLOCKS if f"samples/{block}.parquet" in fits.files]

    def _inputs(self) -> dict[str, str]:
        """A command that runs no trials leaves the counts as the folder has them."""
        models = {name: content_digest(data) for name, data in self.files.items() if name.startswith(MODELS)}
        inputs = {DESIGN: self._design, **models, **self.options}
        counts = json.dumps(self._sweep.campaign.counts)
        if not any(COUNTS in product.inputs for product in self._products):
            held = Contents(self.folder).current(inputs).values()
            counts = next((entry.inputs[COUNTS] for entry in held if COUNTS in entry.inputs), counts)
        return inputs | {COUNTS: counts}

    def _staying(self) -> dict[str, Entry]:
        """Other commands' products that still hold, unless the user has deleted them."""
        remade = {product.name for product in self._products}
        contents = Contents(self.folder)
        tables = {name for name in contents.files if name.endswith(".csv")}
        current = contents.current(self._inputs())
        return {
            name: entry for name, entry in current.items() if name not in remade and tables & set(entry.files)
        }

    def table(self, name: str) -> pd.DataFrame:
        """Return a table as the folder will have it after this command, which may be empty."""
        if name in self.tables:
            return from_csv(to_csv(self.tables[name]))
        path = self.folder / f"{name}.csv"
        if path.is_file() and any(path.name in entry.files for entry in self._staying().values()):
            return read_table(path)
        return pd.DataFrame()

    def _add_overview(self) -> None:
        """Draw the failure rates, and find the part that limits each design."""
        sweep = self._sweep
        tables = {name: self.table(name) for name in ("curves", "tails", "tolerance")}
        result = Result(folder=self.folder, manifest=self.manifest, **tables)
        self.files |= render_figures(result)
        edges = {answer.point_id: answer.found for answer in find_answers(result)}
        if points := [
            point for point in sweep.crossbars if point.id in edges and not point.architecture.engine
        ]:
            self.tables["limits"] = limit_table(
                replace(sweep, points=points), self.found, self.workers, edges
            )
        self.warnings[OVERVIEW] = font_warnings(sweep.campaign.cases)

    def _all_warnings(self) -> list[str]:
        by_name = {name: entry.warnings for name, entry in self._staying().items()}
        by_name |= {product.name: texts for product, texts in self.warnings.items()}
        return list(dict.fromkeys(text for product in ARTIFACTS for text in by_name.get(product.name, ())))

    def _delivery(self, product: Artifact, outputs: dict[str, bytes], inputs: Inputs) -> Delivery:
        files = {name: data for name, data in outputs.items() if product.has(name)}
        return Delivery(files, inputs_of(product, inputs), self.warnings.get(product, ()))

    def publish(self) -> Path | None:
        """Write it all, and return where outdated results have moved to, if there were any."""
        self._add_overview()
        inputs = self._inputs()
        self.manifest["warnings"] = self._all_warnings()
        outputs = self.files | {f"{name}.csv": to_csv(table) for name, table in self.tables.items()}
        outputs[FILE_NAME] = self._sweep.campaign.with_counts(json.loads(inputs[COUNTS])).to_toml().encode()
        outputs[MANIFEST] = json.dumps(self.manifest, indent=1).encode()
        deliveries = {product.name: self._delivery(product, outputs, inputs) for product in self._products}
        assert sum(len(delivery.files) for delivery in deliveries.values()) == len(outputs), "see _registry"
        archive = Contents(self.folder).publish(deliveries, inputs)
        publish_report(load(self.folder))
        return archive


def _explain(error: BlockError, folder: Path) -> SimulationError:
    job, complaint = error.args
    name = f"failed/{job.block}.cir"
    Contents(folder).publish({FAILED_DECK.name: Delivery({name: job.printable().encode()}, {})}, {})
    part, source, contract = job.part, "", ""
    if part and part.origin:
        pins = "word bit gate" if part.is_cell else "` or `".join(job.pins)
        source, contract = f" from {part.origin}", f"\nThe pins of {part.name} are taken as `{pins}`."
    if "delvto" in complaint:
        contract += "\nIts MOS models are too old to take a threshold shift; set process.mismatch = 0."
    if part and (process := job.process).library:
        contract += f"\nIt ran with process.supply = {process.supply:g}"
        contract += "." if part.origin else f" and process.length = {process.length:g}."
    return SimulationError(
        f"the {job.block} block{source} failed. {complaint}{contract}\n"
        f"To rerun it by hand: ngspice -b '{folder / name}'"
    )


@contextmanager
def publishing(
    command: str,
    sweep: Sweep,
    out: Folder | None,
    count: int | None,
    scheduler: str | None,
    progress: bool,
    blocks: Collection[str] = BLOCKS,
) -> Iterator[OutputFolder]:
    """Claim the folder and characterize the blocks. After the command's own work, publish it all."""
    folder = default_folder(sweep.campaign.name) if out is None else Path(out).expanduser()
    if scheduler is not None and count is not None:
        raise CampaignError("give either workers or a scheduler; a cluster brings its own workers")
    products = [*artifacts_of(command), PAGE]
    Contents(folder).require_free(name for product in products for name in product.files)
    files = [file for file in sweep.campaign.files.values() if isinstance(file, SpiceFile)]
    place = local_pool(count) if scheduler is None else cluster_pool(scheduler, files, progress)
    with place as pool, open_cache(folder) as store:
        try:
            yield (draft := OutputFolder(command, sweep, folder, Workers(store, pool, progress), blocks))
        except NgspiceMissingError as error:
            raise SimulationError(str(error)) from None
        except BlockError as error:
            raise _explain(error, folder) from None
        archive = draft.publish()
    if progress and store.damaged:
        print(
            f"Damaged pieces of work in {folder / 'cache'} were done again: {len(store.damaged)}",
            file=sys.stderr,
        )
    if progress and archive:
        print(f"The outdated results in {folder} have moved to {archive}", file=sys.stderr)
    for text in draft.manifest["warnings"]:
        warnings.warn(text, CampaignWarning, stacklevel=4)
