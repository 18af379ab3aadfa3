"""The JSON export against its published schema."""

import json
from pathlib import Path

import jsonschema
import pytest

from error_models.exports.json_model import schema

from .reference import NAME

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


def test_json_follows_the_published_schema(export):
    model = json.loads(export("json")["model.json"].read_text())
    published = (Path(__file__).parents[4] / "docs" / "export.schema.json").read_text()
    assert published == schema()
    jsonschema.validate(model, json.loads(published))
    assert model["name"].startswith(NAME) and len(model["fitted_models"]) == 3
