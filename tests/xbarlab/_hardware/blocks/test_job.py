"""Jobs go to other processes, so whatever they have worked out and kept must be able to go too."""

import pickle
from pathlib import Path

import pytest

from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand

PINNED = Path(__file__).parents[4] / "scripts" / "pinned"


@pytest.mark.parametrize(
    "keys",
    [
        {"readout.design": "sac-basic"},
        {"cell.selector": "transistor", "tia.level": "transistor", "adc.level": "transistor"},
        {"cell.subcircuit": "own-cell.cir", "tia.subcircuit": "own-tia.cir"},
        {"adc.subcircuit": "own-adc.cir", "adc.bits": 4},
        {"architecture": "logic-pim"},
    ],
)
def test_a_job_that_has_written_its_deck_can_be_sent_to_a_worker(keys, monkeypatch):
    monkeypatch.chdir(PINNED)
    (point,) = expand(read_campaign(None, keys)).points
    for job in point.architecture.jobs:
        deck = job.deck()
        received = pickle.loads(pickle.dumps(job))
        assert (received, received.deck()) == (job, deck)
