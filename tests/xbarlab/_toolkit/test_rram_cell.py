"""``RramCell`` against SciPy's distributions, and against the measurements that it is fitted to."""

import re

import numpy as np
import pytest
from scipy import stats

from xbarlab import CampaignError, CampaignWarning, CrossbarDesign, RramCell

LOG_SIGMA = np.sqrt(np.log(1 + 0.2**2))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"programming_sigma": 0.03, "read_sigma": 0.04}, stats.norm(1e-6, 0.05e-6)),
        ({"programming_sigma": 0.1, "per_bit": 4}, stats.norm(4e-6, 0.2e-6)),
        ({"programming_sigma": 0.1, "verify_tolerance": 0.05}, stats.truncnorm(-0.5, 0.5, 1e-6, 0.1e-6)),
        (
            {"programming_sigma": 0.2, "distribution": "lognormal"},
            stats.lognorm(LOG_SIGMA, scale=1e-6 * np.exp(-(LOG_SIGMA**2) / 2)),
        ),
        ({"read_sigma": 0.02, "selector": "transistor", "parameters": {"wide": 4}}, stats.norm(1e-6, 2e-8)),
    ],
)
def test_its_samples_follow_the_distribution_that_its_keys_state(keys, expected):
    siemens = RramCell(**keys).sample(20_000, seed=1)
    assert stats.kstest(siemens, expected.cdf).pvalue > 0.01
    assert stats.kstest(siemens * 1.01, expected.cdf).pvalue < 0.01


def test_a_pattern_has_its_stuck_and_drifted_cells():
    cell = RramCell(stuck_on=0.1, drift_exponent=0.05, age=1e4)
    off, on = cell.sample((2, 10_000), on=[[False], [True]], seed=2)
    assert np.mean(off > 0.9e-6) == pytest.approx(0.1, abs=0.01)
    assert np.median(on) == pytest.approx(1e-6 * 1e4**-0.05, rel=1e-5)


def test_a_fitted_cell_has_the_tail_of_its_measurements_and_brings_it_into_a_design():
    measured = stats.johnsonsu(0, 1.5, 20e-6, 0.5e-6)
    on = measured.rvs(5000, random_state=1)
    with pytest.warns(CampaignWarning, match="no cell was read twice"):
        cell = RramCell.fit(on, off=on / 50)
    drawn = cell.sample(400_000, seed=1)
    far = [0.001, 0.999]
    assert np.quantile(drawn, far) - 20e-6 == pytest.approx(measured.ppf(far) - 20e-6, rel=0.15)
    assert cell.describe()["siemens"].tolist() == pytest.approx([on.mean(), on.mean() / 50])
    assert "johnson-su" in cell._repr_html_() or "sinh-arcsinh" in cell._repr_html_()
    assert f"r_cell={1 / on.mean():.0f}"[:11] in CrossbarDesign(cell).block("column").deck()


@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: RramCell(read_sgma=0.1), "Did you mean cell.read_sigma?"),
        (lambda: RramCell(r_on="1M"), "cell.r_on = '1M'"),
        (lambda: RramCell(read_sigma=[0.01, 0.02]), "must be one value"),
        (lambda: RramCell(r_on="1Meg", r_off="10k"), "must be above cell.r_on"),
        (lambda: RramCell().sample(3, on=[True, False]), "does not fill a size of 3"),
        (lambda: RramCell().sample(3, on="off"), "on must be True or False"),
        (lambda: RramCell().sample(3, on=[0, 0.5, 2]), "on must be True or False"),
        (lambda: RramCell().sample(1e4), "size must be a whole number"),
        (lambda: RramCell.fit(np.linspace(20e3, 30e3, 50)), "give conductances in siemens"),
        (lambda: RramCell.fit([1e-6] * 5), "at least 20 cells"),
        (lambda: RramCell.fit([1e-6] * 30 + [np.nan]), "not finite"),
        (lambda: RramCell.fit("lab.csv"), "must be an array"),
        (lambda: RramCell.fit([1e-6] * 30, off=[1e-5] * 30), "give the ON cells first"),
        (lambda: RramCell.fit([1e-6] * 30, distribution="cauchy"), "johnson-su"),
        (lambda: RramCell.fit([1e-6] * 30, read_sigma=0.01), "replaces cell.read_sigma"),
    ],
)
def test_a_bad_argument_is_named(make, complaint):
    with pytest.raises(CampaignError, match=re.escape(complaint)):
        make()
