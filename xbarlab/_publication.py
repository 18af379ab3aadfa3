"""What every command that writes a results folder does first and last."""

import json
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pyspice_flows._library import NgspiceMissingError
from xbarlab._campaign import FILE_NAME
from xbarlab._caveats import failed_validations, find_warnings
from xbarlab._characterization import BlockError, characterize_points, model_file
from xbarlab._cluster import cluster_pool
from xbarlab._csv import to_csv
from xbarlab._errors import CampaignError, CampaignWarning, SimulationError
from xbarlab._files import SpiceFile
from xbarlab._keys import UNSWEPT
from xbarlab._manifest import make_manifest
from xbarlab._pools import local_pool
from xbarlab._report import render_report
from xbarlab._result import load, read_table
from xbarlab._store import MANIFEST, REPORT, Store, default_folder, open_store, write_atomically
from xbarlab._sweep import Sweep
from xbarlab._tables import fit_table, sample_tables
from xbarlab._workers import Workers

Folder = str | os.PathLike[str]


class Publication:
    """A characterized campaign, with the files that it will publish. A command adds its own."""

    def __init__(self, sweep: Sweep, store: Store, workers: Workers, blocks: Collection[str]) -> None:
        self.folder, self.workers = store.folder, workers
        self.found = found = characterize_points(sweep.points, blocks, workers)
        whole = all(study in found.samples for point in sweep.points for study in point.machine.studies)
        self.subjects = [point.machine.subject(found.models_of(point)) for point in sweep.points if whole]
        self.manifest = make_manifest(sweep, found.ngspice, find_warnings(sweep, found, self.subjects))
        self.tables: dict[str, pd.DataFrame] = {"fit": fit_table(sweep, found)} if found.models else {}
        self.files = {FILE_NAME: sweep.campaign.to_toml().encode()}
        self.files |= {name: file.content for name, file in sweep.campaign.files.items() if file.content}
        for block, table in sample_tables(sweep.campaign.name, found).items():
            self.files[f"samples/{block}.parquet"] = table.to_parquet(index=False)
        for (study, _), model in found.models.items():
            self.files[model_file(study, model)] = model.model_dump_json(indent=1).encode()

    def _unchanged(self, prefixes: str | tuple[str, ...]) -> bool:
        paths = {self.folder / name: data for name, data in self.files.items() if name.startswith(prefixes)}
        return all(path.is_file() and path.read_bytes() == data for path, data in paths.items())

    def _same_points(self) -> bool:
        """Whether the folder holds these points and models, with any number of trials."""
        path, counts = self.folder / FILE_NAME, rb"(?m)^(%s) = .*\n" % "|".join(UNSWEPT).encode()
        texts = path.read_bytes() if path.is_file() else b"", self.files[FILE_NAME]
        return len({re.sub(counts, b"", text) for text in texts}) == 1 and self._unchanged(
            ("models/", "included/")
        )

    def keep(self, *names: str) -> dict[str, pd.DataFrame]:
        """Holds on to another command's files if they are of the same points, and returns its tables."""
        paths = [
            self.folder / name for name in names if (self.folder / name).is_file() and self._same_points()
        ]
        self.files |= {path.name: path.read_bytes() for path in paths}
        return {path.stem: read_table(path) for path in paths if path.suffix == ".csv"}

    def verdicts(self) -> pd.DataFrame:
        """Those that ``validate`` left on these models."""
        return read_table(self.folder / "validation.csv") if self._unchanged("models/") else pd.DataFrame()


def _explain(error: BlockError, folder: Path) -> SimulationError:
    study, complaint = error.args
    write_atomically(deck := folder / "failed" / f"{study.block}.cir", study.printable().encode())
    part, source, contract = study.part, "", ""
    if part and part.origin:
        pins = "word bit gate" if part.is_cell else "` or `".join(study.pins)
        source, contract = f" from {part.origin}", f"\nThe pins of {part.name} are taken as `{pins}`."
    if part and (process := study.process).library:
        contract += f"\nIt ran with process.supply = {process.supply:g}"
        contract += "." if part.origin else f" and process.length = {process.length:g}."
    return SimulationError(
        f"the {study.block} block{source} failed. {complaint}{contract}\n"
        f"To rerun it by hand: ngspice -b '{deck}'"
    )


@contextmanager
def publishing(
    sweep: Sweep,
    blocks: Collection[str],
    out: Folder | None,
    count: int | None,
    scheduler: str | None,
    progress: bool,
) -> Iterator[Publication]:
    folder = default_folder(sweep.campaign.name) if out is None else Path(out).expanduser()
    if scheduler is not None and count is not None:
        raise CampaignError("give either workers or a scheduler; a cluster brings its own workers")
    files = [file for file in sweep.campaign.files.values() if isinstance(file, SpiceFile)]
    place = local_pool(count) if scheduler is None else cluster_pool(scheduler, files, progress)
    with place as pool, open_store(folder) as store:
        try:
            yield (draft := Publication(sweep, store, Workers(store, pool, progress), blocks))
        except NgspiceMissingError as error:
            raise SimulationError(str(error)) from None
        except BlockError as error:
            raise _explain(error, folder) from None
        draft.manifest["warnings"] += failed_validations(folder, draft.tables.get("validation"), draft.files)
        outputs = draft.files | {f"{name}.csv": to_csv(table) for name, table in draft.tables.items()}
        archive = store.publish(outputs | {MANIFEST: json.dumps(draft.manifest, indent=1).encode()})
        write_atomically(folder / REPORT, render_report([load(folder)]))
    if progress and store.damaged:
        print(
            f"Damaged pieces of work in {folder / 'cache'} were done again: {len(store.damaged)}",
            file=sys.stderr,
        )
    if progress and archive:
        print(f"The results that were in {folder} have moved to {archive}", file=sys.stderr)
    for text in draft.manifest["warnings"]:
        warnings.warn(text, CampaignWarning, stacklevel=4)
