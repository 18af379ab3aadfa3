"""Reads a process design kit (PDK): its description, and the model files of all its corners."""

import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from netlists.reader.library import LibraryIndex
from netlists.reader.statements import read_statements
from pyspice_flows.ngspice.libraries import load_library
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._readers.pdk_description import STOCK_DESCRIPTIONS, PdkDescription, find_models, read_description
from xbarlab._readers.spice_files import SpiceFile, read_spice_file
from xbarlab._readers.spice_references import with_absolute_paths

_RESISTOR_LINE = re.compile(r"(?im)^[rx]\S* +\S+ +\S+ +(?P<device>\w*res_\w+)(?= +\w+ *=|$)")
"""Versions of a PDK, and its extractor, differ on whether a resistor is a model or a subcircuit."""


@dataclass(frozen=True)
class Pdk(SpiceFile):
    """This is a PDK that a campaign names. Its ``path`` is that of its description.

    Attributes:
        folder: The folder that holds its models.
    """

    description: PdkDescription = field(repr=False, compare=False)
    folder: Path = field(repr=False)

    def corner_named(self, name: str) -> str:
        """Return one of its corners, given that name or the library's own. With none, it is the first."""
        corners = self.description.corners
        if not name:
            return self.description.typical_corner
        for corner, library_name in corners.items():
            if name.lower() in (corner.lower(), library_name.lower()):
                return corner
        choices = ", ".join(corners)
        raise CampaignError(f"{self.description.name} has no corner {name!r}; choose from {choices}")

    def lines(self, corner: str) -> tuple[str, ...]:
        """Return the lines that load a corner into a deck."""
        return tuple(
            with_absolute_paths(line.text, self.folder) for line in self.description.load_lines(corner)
        )

    @cached_property
    def index(self) -> LibraryIndex:
        """All that its typical corner defines."""
        return library_index(self.lines(self.description.typical_corner), self.digest)

    def respelled(self, text: str) -> str:
        """Return a netlist or a name with the device names of this version of the PDK."""
        for synonyms in self.description.synonyms:
            known = next(filter(self.index.defines, synonyms), None)
            for other in synonyms:
                if known and not self.index.defines(other):
                    text = re.sub(rf"(?i)\b{other}\b", known, text)
        return _RESISTOR_LINE.sub(self._with_right_letter, text)

    def _with_right_letter(self, line: re.Match[str]) -> str:
        """Return a resistor's line with an X in front if this PDK has a subcircuit, or an R for a model."""
        device = line["device"].lower()
        if not self.index.defines(device):
            return line[0]
        is_call = line[0][0].lower() == "x"
        if device in self.index.subcircuits:
            return line[0] if is_call else f"X{line[0]}"
        return f"R{line[0]}" if is_call else line[0]


@cache
def library_index(lines: tuple[str, ...], _digest: str) -> LibraryIndex:
    """Return the definitions that some lines load. The digest of their files keeps the cache fresh."""
    try:
        return LibraryIndex(load_library(read_statements("\n".join(lines))))
    except (OSError, LookupError) as error:
        raise CampaignError(str(error)) from None


def _missing_models(description: PdkDescription, path: Path) -> CampaignError:
    if path in STOCK_DESCRIPTIONS.values():
        return CampaignError(
            f"the models of {description.name} are not on this machine; run `xbarlab pdk install "
            f"{description.name}`, or set PDK_ROOT to the folder that holds {description.folders[0]}"
        )
    files = ", ".join(dict.fromkeys(description.files(description.typical_corner)))
    return CampaignError(f"{path}: {files} must lie beside it, or in one of its folders under PDK_ROOT")


def read_pdk(path: Path) -> Pdk:
    """Return the PDK that a file describes, or raise CampaignError if its models are missing or unfit."""
    description = read_description(path)
    folder = find_models(description, path)
    if folder is None:
        raise _missing_models(description, path)
    names = dict.fromkeys(name for corner in description.corners for name in description.files(corner))
    files = [read_spice_file(folder / name, is_library=True) for name in names]
    pdk = Pdk(
        path=path.resolve(),
        text="",
        circuit=files[0].circuit,
        digest=digest(description.model_dump(), [file.digest for file in files]),
        subcircuits=frozenset(),
        sources=tuple(dict.fromkeys(source for file in files for source in file.sources)),
        warnings=tuple(warning for file in files for warning in file.warnings),
        description=description,
        folder=folder.resolve(),
    )
    # Where a model has a subcircuit's name, the subcircuit is the device, since it has the mismatch.
    return replace(pdk, subcircuits=pdk.index.subcircuits)
