"""Lists what a results folder can hold: each file, the commands that make it, and what outdates it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

MANIFEST = "manifest.json"
REPORT = "report.html"

# These are the names of the inputs that an artifact can depend on.
DESIGN = "design"
"""This input is the campaign without its counts, the content of its files, and the versions of the code."""
COUNTS = "counts"
"""This input is the keys that only say how many trials to run."""
MODELS = "models/"
"""This prefix stands for all fitted models. Each model's file is a separate input, named by its path."""
TOLERANCE_TARGET = "tolerance target"
"""This input is the failure rate that ``tails --max-failure`` was given."""
TAILS_METHOD = "tails method"
"""This input is the method of ``tails``, with the width and the time limit of importance sampling."""
SEARCH_TARGET = "search target"
"""This input is the target that ``search`` was given, with the cost that it minimizes."""
SIZING_TARGET = "sizing target"
"""This input is the same for ``size``."""
SPEC_LIMITS = "specs"
"""This input is the campaign's ``[specs]``."""
CELLS = "cells"
"""This input is the content of the cell model that ``import-cells`` made."""

TAILS_WITH_TARGET = "tails --max-failure"
"""This is listed as a separate command, since it also writes tolerance.csv."""
CHECK_OF_COSTS = "check with a spec on a cost"
_CHECK_COMMANDS = ("check", CHECK_OF_COSTS, "size")
_TAILS_COMMANDS = ("tails", TAILS_WITH_TARGET, *_CHECK_COMMANDS)
_CAMPAIGN_COMMANDS = ("run", *_TAILS_COMMANDS, "cost", "search", "characterize", "validate", "budget")

_ID_PATTERN = "x" + "[0-9a-f]" * 11
"""This matches the hash by which a model or a bench is named."""
_SAMPLE_FILES = tuple(f"samples/{block}.parquet" for block in ("column", "tia", "sac", "adc", "gate"))
_EXPORTED_FILES = (
    "xbarlab*",
    "README.txt",
    "model.json",
    "model.schema.json",
    "mem_states.csv",
    "output_noise.csv",
    "levels.csv",
    "laws.csv",
    "stages.csv",
)


@dataclass(frozen=True)
class Artifact:
    """Files that are made together, and that stay or go together with their warnings.

    Attributes:
        name: Its name in a folder's record.
        files: The paths of its files in the folder, as shell patterns.
        commands: The commands that make it anew.
        inputs: It moves to ``previous/`` when a later command finds one of these inputs changed.
    """

    name: str
    files: tuple[str, ...]
    commands: tuple[str, ...]
    inputs: tuple[str, ...] = (DESIGN, MODELS)

    def has(self, file: str) -> bool:
        """Return whether a path in the folder is one of this artifact's."""
        return any(fnmatchcase(file, pattern) for pattern in self.files)


CAMPAIGN = Artifact("campaign", files=("campaign.toml", MANIFEST), commands=_CAMPAIGN_COMMANDS)
INCLUDED = Artifact("included", files=("included/*",), commands=_CAMPAIGN_COMMANDS, inputs=(DESIGN,))
FITS = Artifact(
    "fits",
    files=("fit.csv", f"models/*-{_ID_PATTERN}.json", *_SAMPLE_FILES),
    commands=_CAMPAIGN_COMMANDS,
)
DATA_SHEETS = Artifact(
    "data sheets",
    files=(
        "datasheet.csv",
        "ranges.csv",
        f"datasheets/*-{_ID_PATTERN}.png",
        f"samples/gate-{_ID_PATTERN}.parquet",
    ),
    commands=("characterize", *_CHECK_COMMANDS),
)
SPECS = Artifact(
    "specs", files=("specs.csv",), commands=_CHECK_COMMANDS, inputs=(DESIGN, MODELS, SPEC_LIMITS)
)
VALIDATION = Artifact("validation", files=("validation.csv", "validation.png"), commands=("validate",))
CURVES = Artifact(
    "curves",
    files=("curves.csv", "retries.csv", "summary.csv", "spread.csv"),
    commands=("run",),
    inputs=(DESIGN, MODELS, COUNTS),
)
BUDGET = Artifact("budget", files=("budget.csv",), commands=("budget",), inputs=(DESIGN, MODELS, COUNTS))
TAILS = Artifact(
    "tails",
    files=("tails.csv", "causes.csv"),
    commands=_TAILS_COMMANDS,
    inputs=(DESIGN, MODELS, TAILS_METHOD),
)
TOLERANCE = Artifact(
    "tolerance",
    files=("tolerance.csv",),
    commands=(TAILS_WITH_TARGET,),
    inputs=(DESIGN, MODELS, TOLERANCE_TARGET),
)
COSTS = Artifact("costs", files=("costs.csv",), commands=("cost", "search", "size", CHECK_OF_COSTS))
COST_PLOT = Artifact("cost plot", files=("costs.png", "costs.svg"), commands=("cost", "size"))
SEARCH = Artifact(
    "search",
    files=("pareto.csv", "candidates.csv", "confirmation.csv", "best.toml", "pareto.png", "pareto.svg"),
    commands=("search",),
    inputs=(DESIGN, MODELS, COUNTS, SEARCH_TARGET),
)
SIZING = Artifact(
    "sizing",
    files=("sized.toml", "sizes.csv", "allocation.csv", "certificate.csv"),
    commands=("size",),
    inputs=(DESIGN, MODELS, SIZING_TARGET),
)
OVERVIEW = Artifact(
    "overview",
    files=("limits.csv", "curves.png", "curves.svg", "tails.png", "tails.svg"),
    commands=_CAMPAIGN_COMMANDS,
)
"""It joins the curves, the tails and the tolerance, so every command draws it from those that are left."""
PAGE = Artifact("report", files=(REPORT,), commands=("report",))
FAILED_DECK = Artifact("failed deck", files=("failed/*.cir",), commands=_CAMPAIGN_COMMANDS, inputs=())
"""A block that does not simulate leaves this, and the next command that succeeds removes it."""
PROBE = Artifact(
    "probe",
    files=("waveforms.csv", "operating_points.csv", "probe.png", "probe.raw"),
    commands=("probe",),
    inputs=(),
)
"""It is one look at one block, and neither outdates other results nor is outdated by them."""
CELL_MODEL = Artifact(
    "cell model",
    files=("cells.json", "cells.csv", "cells.png"),
    commands=("import-cells",),
    inputs=(CELLS,),
)
EXPORT = Artifact(
    "export",
    files=tuple(f"export/*/{name}" for name in _EXPORTED_FILES),
    commands=("export",),
)
"""A folder has one for each target. An export of a cell model depends on ``CELLS`` alone."""

ARTIFACTS = (
    CAMPAIGN,
    INCLUDED,
    FITS,
    DATA_SHEETS,
    SPECS,
    VALIDATION,
    CURVES,
    BUDGET,
    TAILS,
    TOLERANCE,
    COSTS,
    COST_PLOT,
    SEARCH,
    SIZING,
    OVERVIEW,
    PAGE,
    FAILED_DECK,
    PROBE,
    CELL_MODEL,
    EXPORT,
)
"""These are all the artifacts, in the order in which their warnings are shown."""


def artifacts_of(command: str) -> list[Artifact]:
    """Return all that a command makes anew."""
    return [artifact for artifact in ARTIFACTS if command in artifact.commands]
