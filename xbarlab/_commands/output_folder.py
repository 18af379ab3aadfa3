"""Gathers the tables, files and warnings that a command will write into its results folder."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from xbarlab._analyses.budget import limit_table
from xbarlab._analyses.caveats import campaign_warnings
from xbarlab._analyses.characterization import characterize_points, fit_table, sample_tables
from xbarlab._analyses.tails import Evidence
from xbarlab._base.hashing import code_digest, digest
from xbarlab._campaign.file import FILE_NAME
from xbarlab._commands.manifest import make_manifest
from xbarlab._commands.report import publish_report
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.workers import Workers
from xbarlab._results.contents import Contents, Delivery, Entry, content_digest, inputs_of
from xbarlab._results.csv_files import from_csv, to_csv
from xbarlab._results.registry import (
    ARTIFACTS,
    CAMPAIGN,
    COUNTS,
    DESIGN,
    FITS,
    MANIFEST,
    MODELS,
    OVERVIEW,
    SPEC_LIMITS,
    Artifact,
    artifacts_of,
)
from xbarlab._results.result import Result, load, read_table
from xbarlab._views.answers import find_answers
from xbarlab._views.figures.render import font_warnings, render_figures


class OutputFolder:
    """A characterized campaign, with all that its folder will get. A command adds its own results.

    No result is written before ``publish``, so a command that fails leaves the earlier ones as they were.

    Attributes:
        characterization: The samples and models of the campaign's blocks.
        experiments: One for each point, or none if some blocks have no model yet.
        tables: The CSV files to write, by their names without the suffix.
        files: The other files to write, by their paths in the folder.
        warnings: The warnings, by the artifact that they are about and last as long as.
        options: The command's own inputs, such as its target, by their names in the registry.
    """

    def __init__(
        self, command: str, sweep: Sweep, path: Path, workers: Workers, blocks: Collection[str]
    ) -> None:
        self.path = path
        self.sweep = sweep
        self.workers = workers
        self._artifacts = artifacts_of(command)
        self._design = digest(sweep.campaign.design, code_digest())

        self.characterization = characterize_points(sweep.points, {*blocks, *self._held_blocks()}, workers)
        self.experiments = self._experiments()
        self.manifest = make_manifest(sweep, self.characterization.ngspice)
        self.options: dict[str, str] = {}
        self.tables: dict[str, pd.DataFrame] = {}
        self.files = {name: file.content for name, file in sweep.campaign.files.items() if file.content}
        self.warnings: dict[Artifact, list[str]] = {
            CAMPAIGN: campaign_warnings(sweep, self.characterization, self.experiments)
        }
        self._add_fits()

    def _held_blocks(self) -> list[str]:
        """Return the blocks of this design that the folder has already, which ``--block`` must not lose."""
        fits = Contents(self.path).entries.get(FITS.name)
        if not fits or fits.inputs[DESIGN] != self._design:
            return []
        return [block for block in BLOCKS if f"samples/{block}.parquet" in fits.files]

    def _experiments(self) -> list[PointExperiment]:
        points = self.sweep.points
        if not self.characterization.covers(points):
            return []
        return [point.architecture.with_models(self.characterization.models_of(point)) for point in points]

    def _add_fits(self) -> None:
        characterization = self.characterization
        if characterization.models:
            self.tables["fit"] = fit_table(self.sweep, characterization)
        for block, table in sample_tables(self.sweep.campaign.name, characterization).items():
            self.files[f"samples/{block}.parquet"] = table.to_parquet(index=False)
        for (job, _), model in characterization.models.items():
            self.files[job.model_file(model)] = model.model_dump_json(indent=1).encode()

    def _inputs(self) -> dict[str, str]:
        """Return all that this command's results are made from, by which the folder finds outdated ones."""
        inputs = {DESIGN: self._design, SPEC_LIMITS: digest(self.sweep.campaign.specs)}
        for name, data in self.files.items():
            if name.startswith(MODELS):
                inputs[name] = content_digest(data)
        inputs |= self.options

        counts = json.dumps(self.sweep.campaign.counts)
        runs_trials = any(COUNTS in artifact.inputs for artifact in self._artifacts)
        if not runs_trials:
            # The numbers of trials then stay as the folder has them, and outdate nothing.
            entries = Contents(self.path).current(inputs).values()
            counts = next((entry.inputs[COUNTS] for entry in entries if COUNTS in entry.inputs), counts)
        return inputs | {COUNTS: counts}

    def _kept_entries(self) -> dict[str, Entry]:
        """Return other commands' artifacts that still hold, unless the user has deleted their tables."""
        remade = {artifact.name for artifact in self._artifacts}
        contents = Contents(self.path)
        tables = {name for name in contents.files if name.endswith(".csv")}
        current = contents.current(self._inputs())
        return {
            name: entry for name, entry in current.items() if name not in remade and tables & set(entry.files)
        }

    def _final_table(self, name: str) -> pd.DataFrame:
        """Return a table as the folder will have it after this command, which may be empty."""
        if name in self.tables:
            return from_csv(to_csv(self.tables[name]))
        path = self.path / f"{name}.csv"
        if path.is_file() and any(path.name in entry.files for entry in self._kept_entries().values()):
            return read_table(path)
        return pd.DataFrame()

    def evidence(self) -> Evidence:
        """Return what the fits, and any validation in the folder, have shown of the models."""
        return Evidence(self.characterization, self._final_table("validation"))

    def result(self) -> Result:
        """Return the tables so far, for a view to draw."""
        return Result(folder=self.path, manifest=self.manifest, **self.tables)

    def _add_overview(self) -> None:
        """Draw the failure rates, and find the part that limits each design."""
        sweep = self.sweep
        tables = {name: self._final_table(name) for name in ("curves", "tails", "tolerance")}
        result = Result(folder=self.path, manifest=self.manifest, **tables)
        self.files |= render_figures(result)
        self.warnings[OVERVIEW] = font_warnings(sweep.campaign.cases)

        limiting_sigmas = {answer.point_id: answer.found for answer in find_answers(result)}
        circuits = [point for point in sweep.crossbars if not point.architecture.is_conjecture]
        at_limits = replace(sweep, points=[point for point in circuits if point.id in limiting_sigmas])
        if at_limits.points:
            self.tables["limits"] = limit_table(
                at_limits, self.characterization, self.workers, limiting_sigmas
            )

    def _all_warnings(self) -> list[str]:
        """Return this command's warnings, with those about the other results that stay."""
        by_artifact = {name: entry.warnings for name, entry in self._kept_entries().items()}
        by_artifact |= {artifact.name: texts for artifact, texts in self.warnings.items()}
        in_order = [text for artifact in ARTIFACTS for text in by_artifact.get(artifact.name, ())]
        return list(dict.fromkeys(in_order))

    def publish(self) -> Path | None:
        """Write it all, and return where outdated results have moved to, if there were any."""
        self._add_overview()
        inputs = self._inputs()
        self.manifest["warnings"] = self._all_warnings()
        campaign = self.sweep.campaign.with_counts(json.loads(inputs[COUNTS]))
        outputs = self.files | {f"{name}.csv": to_csv(table) for name, table in self.tables.items()}
        outputs[FILE_NAME] = campaign.to_toml().encode()
        outputs[MANIFEST] = json.dumps(self.manifest, indent=1).encode()

        deliveries = {}
        for artifact in self._artifacts:
            files = {name: data for name, data in outputs.items() if artifact.has(name)}
            warnings = self.warnings.get(artifact, ())
            deliveries[artifact.name] = Delivery(files, inputs_of(artifact, inputs), warnings)
        delivered_files = sum(len(delivery.files) for delivery in deliveries.values())
        assert delivered_files == len(outputs), "each file needs one artifact in _results/registry.py"

        archive = Contents(self.path).publish(deliveries, inputs)
        publish_report(load(self.path))
        return archive
