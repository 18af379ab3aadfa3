"""The CSV export against the JSON one."""

import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


def test_csv_has_the_same_tables_as_json(export, model):
    files = export("csv")
    stages = pd.read_csv(files["stages.csv"]).query("stage == 'column'")
    assert stages["noise_sigma"].tolist() == model.stages[0].noise_sigma
    assert set(pd.read_csv(files["levels.csv"])["name"]) == {"'" + model.name}
