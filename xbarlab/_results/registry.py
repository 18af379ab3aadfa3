"""The registry of what a results folder holds: each file, the commands that make it, and what outdates it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

MANIFEST = "manifest.json"
REPORT = "report.html"

# The inputs that a product can depend on.
DESIGN = "design"
"""The campaign without its counts, the content of its files, and the versions of the code."""
COUNTS = "counts"
"""The keys that only say how many trials to run."""
MODELS = "models/"
"""The content of the fitted models. Each model's file is an input of its own, under its path."""
TOLERANCE_TARGET = "tolerance target"
SEARCH_TARGET = "search target"
CELLS = "cells"
"""The content of the cell model that ``import-cells`` made."""

TAILS_WITH_TARGET = "tails --max-failure"
_TAILS = ("tails", TAILS_WITH_TARGET)
_EVERY_COMMAND = ("run", *_TAILS, "cost", "search", "characterize", "validate", "budget")
_ID = "x" + "[0-9a-f]" * 11


@dataclass(frozen=True)
class Artifact:
    """Files that are made together, and that stay or go together with their warnings."""

    name: str
    files: tuple[str, ...]
    """Their paths in the folder, as shell patterns."""
    commands: tuple[str, ...]
    """Each of these makes it anew."""
    inputs: tuple[str, ...] = (DESIGN, MODELS)
    """It moves to ``previous/`` when a later command finds one of these changed."""

    def has(self, file: str) -> bool:
        return any(fnmatchcase(file, pattern) for pattern in self.files)


def _plot(name: str) -> tuple[str, str]:
    return f"{name}.png", f"{name}.svg"


_SAMPLES = tuple(f"samples/{block}.parquet" for block in ("column", "tia", "sac", "adc", "gate"))
_EXPORTED = (
    *("xbarlab*", "README.txt", "model.json", "model.schema.json"),
    *("mem_states.csv", "output_noise.csv", "levels.csv", "laws.csv", "stages.csv"),
)

CAMPAIGN = Artifact("campaign", ("campaign.toml", MANIFEST), _EVERY_COMMAND)
INCLUDED = Artifact("included", ("included/*",), _EVERY_COMMAND, (DESIGN,))
FITS = Artifact("fits", ("fit.csv", f"models/*-{_ID}.json", *_SAMPLES), _EVERY_COMMAND)
DATA_SHEETS = Artifact(
    "data sheets",
    ("datasheet.csv", f"datasheets/*-{_ID}.png", f"samples/gate-{_ID}.parquet"),
    ("characterize",),
)
VALIDATION = Artifact("validation", ("validation.csv", "validation.png"), ("validate",))
CURVES = Artifact(
    "curves", ("curves.csv", "retries.csv", "summary.csv", "spread.csv"), ("run",), (DESIGN, MODELS, COUNTS)
)
BUDGET = Artifact("budget", ("budget.csv",), ("budget",), (DESIGN, MODELS, COUNTS))
TAILS = Artifact("tails", ("tails.csv",), _TAILS)
TOLERANCE = Artifact(
    "tolerance", ("tolerance.csv",), (TAILS_WITH_TARGET,), (DESIGN, MODELS, TOLERANCE_TARGET)
)
COSTS = Artifact("costs", ("costs.csv",), ("cost", "search"))
COST_PLOT = Artifact("cost plot", _plot("costs"), ("cost",))
SEARCH = Artifact(
    "search",
    ("pareto.csv", "confirmation.csv", "best.toml", *_plot("pareto")),
    ("search",),
    (DESIGN, MODELS, COUNTS, SEARCH_TARGET),
)
OVERVIEW = Artifact("overview", ("limits.csv", *_plot("curves"), *_plot("tails")), _EVERY_COMMAND)
"""It joins the curves, the tails and the tolerance, so every command draws it from those that are left."""
PAGE = Artifact("report", (REPORT,), ("report",))
FAILED_DECK = Artifact("failed deck", ("failed/*.cir",), _EVERY_COMMAND, ())
"""A block that does not simulate leaves this, and the next command that succeeds removes it."""
CELL_MODEL = Artifact("cell model", ("cells.json", "cells.csv", "cells.png"), ("import-cells",), (CELLS,))
EXPORT = Artifact("export", tuple(f"export/*/{name}" for name in _EXPORTED), ("export",))
"""A folder has one for each target. An export of a cell model depends on ``CELLS`` alone."""

ARTIFACTS = (
    *(CAMPAIGN, INCLUDED, FITS, DATA_SHEETS, VALIDATION, CURVES, BUDGET, TAILS, TOLERANCE),
    *(COSTS, COST_PLOT, SEARCH, OVERVIEW, PAGE, FAILED_DECK, CELL_MODEL, EXPORT),
)
"""In the order of their warnings."""


def artifacts_of(command: str) -> list[Artifact]:
    """Return all that a command makes anew."""
    return [product for product in ARTIFACTS if command in product.commands]
