"""Each reader refuses a damaged file with its own error, or else reads just what the file says."""

import json
import re
import tomllib
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from error_models.model import ModelError
from error_models.storage import parse_model
from xbarlab import CampaignError
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand
from xbarlab._readers.cell_model import parse_cells
from xbarlab._readers.measurements import ImportChoices, MeasurementReader
from xbarlab._readers.sheets import read_sheet

FORMATS = Path(__file__).parents[1] / "formats"
CAMPAIGN = """trials = 250
[cell]
r_on = 2.5e5
read_sigma = [0.01, 0.025]
[array]
rows = 64
flip = false
[[case]]
name = "gates"
architecture = "logic-pim"
gate.voltage = 1.25
"""
MEASUREMENTS = "level,cell,R (ohm)\n" + "".join(f"{'AB'[n % 2]},{n},{25125.5 + 1000 * n}\n" for n in range(6))
MODELS = {path.name: json.loads(path.read_text()) for path in sorted(FORMATS.glob("*/models/*.json"))}
MODELS["cells"] = json.loads((FORMATS / "1-cells" / "cells.json").read_text())
JUNK = [None, True, "", "7", -1, 0, 1e308, float("nan"), [], [[]], {}, 2**70]


def damaged(text):
    """Return a strategy for the text's bytes, with one or two short stretches replaced."""

    def apply(edits):
        data = text.encode()
        for start, length, patch in edits:
            data = data[:start] + patch + data[start + length :]
        return data

    patches = st.binary(max_size=3) | st.text('019.e-"[]{},;=%kM\n\t \0', max_size=4).map(str.encode)
    edits = st.lists(st.tuples(st.integers(0, len(text)), st.integers(0, 6), patches), min_size=1, max_size=2)
    return edits.map(apply)


def flat(table, prefix=""):
    for key, value in table.items():
        yield from flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@pytest.mark.slow
@settings(max_examples=400, deadline=5000)
@given(damaged(CAMPAIGN))
def test_campaigns(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(data)
    try:
        campaign = read_campaign(path)
        expand(campaign)
    except CampaignError:
        return
    content = tomllib.loads(re.sub("\r\n?", "\n", data.decode("latin-1")))
    cases = {case.pop("name"): case for case in content.pop("case", [])}
    for said, read in [(content, campaign.base), *zip(cases.values(), campaign.cases.values(), strict=True)]:
        assert read == dict(flat(said))


@pytest.mark.slow
@settings(max_examples=400, deadline=5000)
@given(damaged(MEASUREMENTS))
def test_measurements(data):
    try:
        reader = MeasurementReader(read_sheet(data, "f"), ImportChoices())
        ohms = 1 / reader.reads()["siemens"].to_numpy()
    except CampaignError:
        return
    assert (np.isfinite(ohms) & (ohms > 0)).all()
    intact = set(data.splitlines()) & set(MEASUREMENTS.encode().splitlines()[1:])
    were_read = [np.isclose(ohms, float(line.split(b",")[2]), rtol=1e-9).any() for line in intact]
    assert all(were_read) or reader.notes


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key)) if key not in ("circuit", "origin") else ()


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=120, deadline=5000)
@given(st.data())
def test_models(name, data):
    content = json.loads(json.dumps(MODELS[name]))
    *parents, key = data.draw(st.sampled_from(list(places(content))[1:]))
    if data.draw(st.booleans()):
        del reduce(getitem, parents, content)[key]
    else:
        reduce(getitem, parents, content)[key] = data.draw(st.sampled_from(JUNK))
    text = json.dumps(content).encode()[: data.draw(st.sampled_from([None, None, None, 200]))]
    try:
        model = (parse_cells if name == "cells" else parse_model)(text, name)
    except (CampaignError, ModelError) as error:
        assert name in str(error)
        return
    assert model.model_dump(mode="json") == content
