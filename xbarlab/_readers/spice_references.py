"""Finds and rewrites the ``.include``, ``.lib`` and ``pre_osdi`` lines by which a SPICE file names others.

Paths are rewritten in the file's own text, and not in parsed statements, since that text is what ngspice
and the results folder get.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from xbarlab._base.errors import CampaignError

_REFERENCE = re.compile(
    r"(?im)^[ \t]*(?P<directive>\.inc\w*|\.lib|(?:pre_)?osdi)[ \t]+"
    r"""(?:"(?P<double_quoted>[^"\n]+)"|'(?P<single_quoted>[^'\n]+)'|(?P<bare>[^\s;]+))"""
    r"(?P<section>[ \t]+\w+)?"
)
_LTSPICE_STOCK_PARTS = re.compile(r"(?i)\bstandard\.(dio|bjt|mos|jft)\W*$")
"""LTspice names these lists of its stock parts in every netlist that has a diode or a transistor."""
_PDK_MODELS = re.compile(
    r"(?i)libs\.tech|sky130\.lib|sky130_fd_pr|SKYWATER_MODELS|sm141064|design\.ngspice|tran_models"
)
"""The path by which a schematic loads the models of an open PDK has one of these in it."""


class FileReference(NamedTuple):
    """This is one ``.include`` or ``.lib`` line.

    Attributes:
        directive: Its first word, as it was written.
        file_name: The path that it gives, without quotes.
        section: The word after the path, with the space before that word. It is empty if there is none.
    """

    directive: str
    file_name: str
    section: str

    @property
    def is_lib_without_section(self) -> bool:
        """Return whether it is a ``.lib`` with a single word."""
        return self.directive.lower() == ".lib" and not self.section

    @property
    def opens_a_section(self) -> bool:
        """Return whether it is a line such as ``.lib typical``, which refers to no file after all."""
        return self.is_lib_without_section and "." not in self.file_name

    def find_file(self, folder: Path) -> Path | None:
        """Return the absolute path of the file that it refers to from a folder, if that file exists."""
        # Unlike pathlib's, these functions raise nothing for an unknown user or an overlong name.
        name = os.path.expanduser(os.path.expandvars(self.file_name))  # noqa: PTH111
        if self._replace(file_name=name).opens_a_section:
            return None
        path = (folder / name.replace("\\", "/")).resolve()
        return path if os.path.isfile(path) else None  # noqa: PTH113


def _parse_reference(match: re.Match[str]) -> FileReference:
    file_name = match["double_quoted"] or match["single_quoted"] or match["bare"]
    return FileReference(match["directive"], file_name, match["section"] or "")


def rewrite_references(text: str, folder: Path, reword: Callable[[FileReference, Path], str]) -> str:
    """Return the text with each reference to an existing file reworded.

    Args:
        text: The text of a SPICE file.
        folder: The folder that its paths are relative to.
        reword: A function that gives a reference's new text, from the reference and the file's path.
    """

    def replacement(match: re.Match[str]) -> str:
        reference = _parse_reference(match)
        path = reference.find_file(folder)
        return reword(reference, path) if path else match[0]

    return _REFERENCE.sub(replacement, text)


def _with_absolute_path(reference: FileReference, path: Path) -> str:
    # To LTspice a .lib without a section includes the whole file, which ngspice does only for .include.
    directive = ".include" if reference.is_lib_without_section else reference.directive
    if directive.lower().endswith("osdi"):
        directive = "pre_osdi"
    return f'{directive} "{path}"{reference.section}'


def with_absolute_paths(text: str, folder: Path) -> str:
    """Return the text of a SPICE file in a folder, with absolute paths for the files that it refers to."""
    return rewrite_references(text, folder, _with_absolute_path)


def without_pdk_models(text: str) -> str:
    """Return the text of a SPICE file, with an empty line for each that loads an open PDK's models."""
    lines = text.split("\n")
    return "\n".join("" if _REFERENCE.match(line) and _PDK_MODELS.search(line) else line for line in lines)


def without_missing_files(text: str, path: Path) -> str:
    """Return the text of the file at ``path``, without its references to LTspice's missing stock parts.

    If one of those parts is used, ngspice names it. Any other missing file raises CampaignError.
    """
    lines = text.split("\n")
    for index, line in enumerate(lines):
        match = _REFERENCE.match(line)
        if not match:
            continue
        reference = _parse_reference(match)
        if reference.find_file(path.parent):
            continue
        if _LTSPICE_STOCK_PARTS.search(line):
            lines[index] = ""  # The line stays, so that messages give the right numbers for later ones.
        elif not reference.opens_a_section:
            advice = "; process.pdk can take its place" if _PDK_MODELS.search(line) else ""
            raise CampaignError(f"{path}, line {index + 1}: there is no file {reference.file_name}{advice}")
    return "\n".join(lines)
