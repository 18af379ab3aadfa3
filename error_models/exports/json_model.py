"""The export as JSON: the whole portable model, with the schema that it follows."""

import json

from error_models.exports._text import Files
from error_models.exports.portable import Portable


def schema() -> str:
    """Return the JSON schema of a portable model, as ``docs/export.schema.json`` publishes it."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Portable.model_json_schema(), indent=1) + "\n"


def json_files(model: Portable) -> Files:
    """Return the model and its schema."""
    return {"model.json": model.model_dump_json(indent=1), "model.schema.json": schema()}
