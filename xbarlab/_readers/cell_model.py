"""Reads the cell model that ``import-cells`` wrote."""

import json
from functools import lru_cache

from pydantic import ValidationError

from device_models.measured import MeasuredCells
from device_models.stored import first_missing
from xbarlab._base.errors import CampaignError
from xbarlab._readers.text import decode

CELLS_FILE = "cells.json"


def _explain(error: ValidationError, path: str) -> str:
    """Return a message that says whether a file has another version, is no cell model, or is damaged."""
    problems = {problem["loc"]: problem for problem in error.errors()}
    if version_problem := problems.get(("format_version",)):
        return f"{path} has format_version {version_problem['input']!r}, and this xbarlab reads 1"
    is_no_json_object = () in problems
    if is_no_json_object or ("levels",) in problems:
        return f"{path} is not a cell model; `xbarlab import-cells` makes a {CELLS_FILE} from measurements"
    first_problem = next(iter(problems.values()))
    location = ".".join(map(str, first_problem["loc"]))
    return f"{path} is damaged at {location}: {first_problem['msg']}"


@lru_cache(maxsize=8)  # Every point of a sweep asks for the same few models.
def parse_cells(data: bytes, path: str) -> MeasuredCells:
    """Return the cell model in a file's bytes. ``path`` names the file in messages."""
    text = decode(data, path)
    try:
        cells = MeasuredCells.model_validate_json(text, strict=True)
    except ValidationError as error:
        raise CampaignError(_explain(error, path)) from None
    # pydantic would fill in a lost field that has a default, and so change the model in silence.
    if missing := first_missing(json.loads(text), cells):
        raise CampaignError(f"{path} is damaged: it has no {missing}")
    return cells
