"""Each point gets a fast engine only if that engine says that it supports all of the point's features."""

from dataclasses import field, make_dataclass, replace
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest

from device_models.cell import Cell
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import FAST_ENGINES, engine_for, is_quick
from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.linear.engine import LinearEngine
from saber_link.engines.sparse.engine import SparseEngine
from saber_link.engines.support import features_of
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand

SMALL = {"array__rows": 32, "array__columns": 16}
IDEAL = {"model__kind": "ideal"}
SAC_ALL = {"readout__design": "sac-all", **IDEAL}
KEYS_FOR = {SparseEngine: IDEAL, LinearEngine: SAC_ALL}
PINNED_CAMPAIGN = Path(__file__).parents[3] / "scripts" / "pinned" / "engines.toml"


def with_circuits(point, **changes):
    circuits = tuple(replace(bank, **changes) for bank in point.experiment.circuits)
    return point._replace(experiment=replace(point.experiment, circuits=circuits))


def with_new_field(settings, value):
    """Return a dataclass as it would be with one more field, whose default is 0."""
    new_field = ("added_later", float, field(default=0.0))
    extended = make_dataclass("Extended", [new_field], bases=(type(settings),), frozen=True)
    return extended(**vars(settings), added_later=value)


def with_new_field_in(part, point, value):
    experiment, noise = point
    if part == "noise":
        return TrialPoint(experiment, with_new_field(noise, value))
    if part == "experiment":
        return TrialPoint(with_new_field(experiment, value), noise)
    if part == "design":
        return TrialPoint(replace(experiment, design=with_new_field(experiment.design, value)), noise)
    circuits = tuple(with_new_field(bank, value) for bank in experiment.circuits)
    return TrialPoint(replace(experiment, circuits=circuits), noise)


@pytest.mark.parametrize(
    ("engine", "keys"),
    [
        (SparseEngine, IDEAL),
        (SparseEngine, {"cell__distribution": "uniform", "cell__read_sigma": 0.01, **IDEAL}),
        (SparseEngine, {"cell__programming_sigma": 0.02, "cell__verify_tolerance": 0.03, **IDEAL}),
        (SparseEngine, {"cell__stuck_on": 1e-6, "cell__age": 10, "cell__drift_sigma": 0.001, **IDEAL}),
        (SparseEngine, {"cell__per_bit": 2, "tia__noise_sigma": 0.001, "seed": 5, **IDEAL}),
        (SparseEngine, {"cell__distribution": "lognormal", "cell__read_sigma": 0.01, **IDEAL}),
        (SparseEngine, {"cell__read_sigma": 0.02}),
        (SparseEngine, {"cell__read_sigma": 0.02, "tia__level": "ideal", "adc__level": "ideal"}),
        (LinearEngine, {"readout__design": "sac-basic", "cell__read_sigma": 0.2, **IDEAL}),
        (LinearEngine, {"cell__programming_sigma": 0.01, **SAC_ALL}),
        (LinearEngine, {"tia__noise_sigma": 0.05, "adc__step": 64, **SAC_ALL}),
        (LinearEngine, {"readout__design": "cascade", "sac__weight_sigma": 0.001, **IDEAL}),
        (LinearEngine, {"cell__programming_sigma": 0.01, "retry__policy": "rotate", **SAC_ALL}),
        (LinearEngine, {"cell__distribution": "uniform", "cell__read_sigma": 0.01, **SAC_ALL}),
        (LinearEngine, {"cell__stuck_on": 1e-6, "readout__votes": 3, **SAC_ALL}),
        (LinearEngine, {"readout__votes": 3}),
        (LinearEngine, {"adc__step": 2, **IDEAL}),
        (LinearEngine, {"cell__read_sigma": 0.2, **IDEAL}),
        pytest.param(LinearEngine, {"adc__comparator_noise": 0.01}, marks=pytest.mark.slow),
    ],
)
def test_what_a_fast_engine_supports_goes_to_it(rig, engine, keys):
    assert engine_for(rig(**SMALL, **keys).point()) is engine


@pytest.mark.parametrize(
    "keys", [{"tia__noise_sigma": 0.06, **SAC_ALL}, {"readout__calibration": "reference"}]
)
def test_what_the_fast_engines_cannot_do_goes_to_the_dense_engine(rig, keys):
    assert engine_for(rig(**SMALL, **keys).point()) is DenseEngine


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("part", ["experiment", "design", "circuits", "noise"])
def test_a_new_field_goes_to_the_dense_engine_once_it_is_set(rig, engine, part):
    point = rig(**SMALL, **KEYS_FOR[engine]).point()
    assert engine.support.covers(with_new_field_in(part, point, 0.0))
    changed = with_new_field_in(part, point, 0.1)
    assert engine_for(changed) is DenseEngine
    assert not is_quick(changed)


@pytest.mark.parametrize("engine", FAST_ENGINES)
def test_a_new_kind_of_cell_or_calibration_goes_to_the_dense_engine(rig, engine):
    point = rig(**SMALL, **KEYS_FOR[engine]).point()
    assert engine_for(with_circuits(point, cell=with_new_field(Cell(), 0.1))) is DenseEngine
    assert engine_for(with_circuits(point, calibration="added later")) is DenseEngine


def test_a_new_kind_of_converter_goes_to_an_engine_that_calls_its_methods(rig):
    class LaterAdcModel(AdcModel):
        pass

    point = rig(**SMALL, cell__read_sigma=0.02).point()
    adc = LaterAdcModel(**dict(point.experiment.circuits[0].adc))
    assert engine_for(with_circuits(point, adc=adc)) is LinearEngine


def test_a_new_kind_of_amplifier_goes_to_the_dense_engine(rig):
    class LaterAmplifierModel(AmplifierModel):
        pass

    point = rig(**SMALL).point()
    tia = LaterAmplifierModel(**dict(point.experiment.circuits[0].tia))
    assert engine_for(with_circuits(point, tia=tia)) is DenseEngine


def test_features_are_the_fields_that_are_not_at_their_defaults(rig):
    point = rig(**IDEAL, array__flip=False, cell__stuck_on=1e-6, cell__read_sigma=0.02).point()
    assert dict(features_of(point)) == {
        "scheme": point.experiment.scheme,
        "design.flip": False,
        "circuits.faults.stuck_on": 1e-6,
        "noise.cells.on": 0.02,
    }


@pytest.mark.parametrize("engine", FAST_ENGINES)
def test_every_listed_feature_is_a_field(rig, engine):
    """A field that was renamed would otherwise send its points to the dense engine unnoticed."""
    experiment, noise = rig(**IDEAL).point()
    fields = SimpleNamespace(**vars(experiment) | {"circuits": experiment.circuits[0], "noise": noise})
    attrgetter(*engine.support.features)(fields)


@pytest.mark.slow
def test_the_pinned_campaign_reaches_every_engine():
    points = [point.crossbar.trial_point({}) for point in expand(read_campaign(PINNED_CAMPAIGN)).points]
    assert {engine_for(point) for point in points} == {DenseEngine, *FAST_ENGINES}
