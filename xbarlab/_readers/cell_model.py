"""Reads the cell model that ``import-cells`` wrote."""

import json
from functools import lru_cache

from pydantic import ValidationError

from device_models.measured import MeasuredCells
from device_models.stored import first_missing
from xbarlab._base.errors import CampaignError
from xbarlab._readers.text import decode

CELLS_FILE = "cells.json"


@lru_cache(maxsize=8)
def parse_cells(data: bytes, path: str) -> MeasuredCells:
    try:
        cells = MeasuredCells.model_validate_json(text := decode(data, path), strict=True)
    except ValidationError as error:
        problems = {own["loc"]: own for own in error.errors()}
        if ("format_version",) in problems:
            version = problems["format_version",]["input"]
            raise CampaignError(f"{path} has format_version {version!r}, and this xbarlab reads 1") from None
        if () in problems or ("levels",) in problems:
            raise CampaignError(
                f"{path} is not a cell model; `xbarlab import-cells` makes a {CELLS_FILE} from measurements"
            ) from None
        place, first = next(iter(problems.items()))
        raise CampaignError(f"{path} is damaged at {'.'.join(map(str, place))}: {first['msg']}") from None
    if missing := first_missing(json.loads(text), cells):
        raise CampaignError(f"{path} is damaged: it has no {missing}")
    return cells
