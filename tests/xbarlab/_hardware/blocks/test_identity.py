"""Points and benches keep the ids that the first release gave them, whatever the code now calls them."""

from dataclasses import dataclass, make_dataclass
from pathlib import Path

import pytest

from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.identity import stable_id, stored_description
from xbarlab._hardware.sweep import expand

PINNED = Path(__file__).parents[4] / "scripts" / "pinned"
TRANSISTORS = {"cell.selector": "transistor", "tia.level": "transistor", "adc.level": "transistor"}
OWN_FILES = {"adc.subcircuit": "own-adc.cir", "adc.bits": 4, "tia.samples": "own-tia.cir"}


@pytest.mark.parametrize(
    ("keys", "point_id", "bench_ids"),
    [
        ({}, "x984f473eac4", "x8a7379a8b45 x57f10e92af1 x6992dacd098"),
        (
            {"readout.design": "sac-basic"},
            "x4e69bf3b9f1",
            "x8a7379a8b45 x57f10e92af1 xef102755a65 x5f01096944d",
        ),
        ({"cell.model": "wan"}, "xe192e87f75e", "xc31f6a9eaec x4e6a840de0e x0ce8059b895"),
        ({"architecture": "logic-pim"}, "xa78c247669d", "xe5081a672b8"),
        (OWN_FILES, "xe3dc30e2b1b", "x8a7379a8b45 xfec1d0ce9d1 xacb4dece3ea"),
    ],
)
def test_ids_are_those_of_the_first_release(keys, point_id, bench_ids, monkeypatch):
    monkeypatch.chdir(PINNED)
    (point,) = expand(read_campaign(None, keys)).points
    assert point.id == point_id
    assert [job.id for job in point.architecture.jobs] == bench_ids.split()


def test_a_loaded_tia_is_simulated_anew_and_still_takes_imported_rows_of_its_released_id():
    (point,) = expand(read_campaign(None, TRANSISTORS)).points
    column, tia, adc = point.architecture.jobs
    assert (point.id, column.id, adc.id) == ("xca184110402", "x8b41cf1083a", "x6da7f105d03")
    assert tia.id != "x73968735180"
    assert tia.simulated_ids == (tia.id, "x73968735180")


def test_a_bench_id_follows_a_model_library_as_in_the_first_release(monkeypatch):
    """Its point's id is not pinned, since that holds the library's whole path."""
    monkeypatch.chdir(PINNED)
    (point,) = expand(read_campaign(None, OWN_FILES | {"process.library": "own-cell.cir"})).points
    assert point.architecture.jobs[-1].id == "xa8125190ca0"


def test_a_new_field_changes_an_id_only_where_it_leaves_its_default():
    released = make_dataclass("Window", ["start", "end"])
    grown = make_dataclass("Window", ["start", "end", ("jitter", float, 0.0)])
    assert stable_id(grown(1, 2)) == stable_id(released(1, 2))
    assert stable_id(grown(1, 2, 0.5)) != stable_id(released(1, 2))
    assert stored_description(grown(1, 2, 0.5)) == {"start": 1, "end": 2, "jitter": 0.5}


def test_a_new_class_is_named_by_its_fields():
    @dataclass
    class FlashAdc:
        bits: int

    assert stable_id(FlashAdc(4)) != stable_id(FlashAdc(5))
