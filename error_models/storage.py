"""Reads fitted models from their versioned JSON files, and says where a damaged one is damaged."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Discriminator, Tag, TypeAdapter, ValidationError

from device_models.stored import first_missing
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from error_models.flash import FlashModel
from error_models.gate import GateModel
from error_models.model import FORMAT_VERSION, ModelError

Model = ColumnModel | AmplifierModel | AdcModel | FlashModel | GateModel
"""A file holds one of these. Its field ``architecture`` says which, or without that its field ``block``."""


def _kind_of(content: dict[str, Any]) -> Any:
    return content.get("architecture", content.get("block"))


_ADAPTER: TypeAdapter[Model] = TypeAdapter(
    Annotated[
        Annotated[ColumnModel, Tag("column")]
        | Annotated[AmplifierModel, Tag("tia")]
        | Annotated[AmplifierModel, Tag("sac")]
        | Annotated[AdcModel, Tag("adc")]
        | Annotated[FlashModel, Tag("flash")]
        | Annotated[GateModel, Tag("gate")],
        Discriminator(_kind_of),
    ]
)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file from a results folder's ``models/``. Raises ValueError if it is damaged."""
    return parse_model(Path(path).read_bytes(), str(path))


def parse_model(data: bytes, path: str) -> Model:
    """Return the model in a file's contents, or raise a ``ModelError`` that names the path."""
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not JSON: {error}") from None

    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format_version {version}, and this xbarlab reads model format {FORMAT_VERSION}"
        )

    try:
        model = _ADAPTER.validate_json(json.dumps(content), strict=True)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"]))
        raise ModelError(f"{path} is damaged at {field}: {first_error['msg']}") from None

    missing_field = first_missing(content, model)
    if missing_field:
        raise ModelError(f"{path} is damaged: it has no {missing_field}")
    return model
