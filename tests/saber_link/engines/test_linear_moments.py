"""The linear engine's compiled loops give what the models' own methods do, when nothing is random."""

from dataclasses import replace

import numpy as np
import pytest

from device_models.cell import CellSigmas
from error_models.amplifier import AmplifierInstances, AmplifierModel
from error_models.model import ModelError
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import ReadNoise
from saber_link.engines.bitpack import pack_cells
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.engines.linear.amplifiers import CompiledAmplifier
from saber_link.engines.linear.bank import LinearBank
from saber_link.engines.linear.ir_drop import IrDrop
from saber_link.engines.linear.moments import Source
from saber_link.mapping.programming import input_bits, program

SMALL = {"array__rows": 32, "array__columns": 16, "scheme": "lightsaber"}
GATED = {"cell__selector": "transistor", "cell__nonlinearity": 2, "array__rows_per_read": 8}
SLOW_READS = {"array__read_time": "100 ns", "adc__level": "ideal"}
ONE_SEED = np.zeros(1, np.uint64)


def slow(keys):
    return pytest.param(keys, marks=pytest.mark.slow)


def equal_instances(model, rng, shape):
    """Return the same mismatch for every amplifier, since the two engines number theirs differently."""
    return model.mix(np.ones((3, *shape), np.float32))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"readout__calibration": "none", "array__rows_per_read": 12, "array__encoding": "differential"},
        {"tia__level": "ideal", "adc__level": "ideal", "readout__design": "sac-2x"},
        slow({"cell__r_on": 2e4, "tia__level": "ideal"}),
        slow({"model__kind": "regression", **GATED}),
        slow({"readout__design": "sac-basic", **SLOW_READS}),
        slow({"readout__design": "sac-all", "model__kind": "regression", **SLOW_READS}),
    ],
)
def test_each_conversion_has_the_mean_and_the_variance_of_the_dense_engines(rig, monkeypatch, keys):
    monkeypatch.setattr(AmplifierModel, "make", equal_instances)
    experiment, _ = rig(**SMALL | keys).point()
    ((bank, circuits),) = experiment.banks_with_circuits
    circuits = replace(circuits.without_cell_errors(), trim_bits=24)
    if circuits.column.residual_variance:
        still = circuits.column.model_copy(update={"pattern_variance": 0.0, "coupling_variance": 0.0})
        circuits = replace(circuits, column=still)
    rng = np.random.default_rng(1)
    key, operand = rng.integers(-4, 5, (1, 2, 256)), rng.integers(1024, size=(1, 2, 256))
    reader = MatrixReader(Chip(bank, circuits, key[0], rng), input_bits(bank, operand[0]), rng)

    linear = LinearBank(experiment, bank, circuits, [ReadNoise(CellSigmas(0.1, 0.1), 0.01)])
    linear.program(key, ONE_SEED, None)
    (driven,) = linear.apply(np.zeros(1, np.int64), operand, ONE_SEED)
    mean, variances = driven.signals.converted

    expected_mean, circuit_variance = reader.moments(ReadNoise())
    assert (
        np.std(mean - expected_mean)
        < 0.01 * np.std(expected_mean - reader.exact_values()) + 1e-5 * mean.std()
    )
    assert np.abs(mean - expected_mean).max() < 2e-4 * np.abs(mean).max()
    assert np.allclose(variances[Source.CIRCUITS], circuit_variance, rtol=0.003)
    for source, noise in {
        Source.ON_CELLS: ReadNoise(CellSigmas(on=1)),
        Source.OFF_CELLS: ReadNoise(CellSigmas(off=1)),
        Source.TIA: ReadNoise(tia=0.01),
    }.items():
        expected = (reader.moments(noise)[1] - circuit_variance) / (noise.tia or 1) ** 2
        is_clear = expected > 0.05 * expected.mean()
        assert np.quantile(np.abs(variances[source][is_clear] / expected[is_clear] - 1), 0.99) < 0.02, source


@pytest.mark.parametrize(
    "keys",
    [
        {},
        slow({"array__rows": 45, "array__columns": 23, "array__driver_resistance": 300, "cell__r_on": 5e4}),
        slow({"model__kind": "regression", **GATED}),
    ],
)
def test_each_cell_has_the_models_transfer_but_for_rounding(rig, keys):
    ((bank, circuits),) = rig(**SMALL | keys).experiment().banks_with_circuits
    layout = bank.layout
    key = np.random.default_rng(2).integers(-4, 5, (1, 2, 256))
    targets = circuits.cell.targets(program(bank, key[0]).on)

    def by_bit_slice(cells):
        return cells[-1, :, : 256 * layout.bit_slices].reshape(layout.rows, 256, -1).transpose(2, 0, 1)

    expected = by_bit_slice(circuits.column.transfers(targets, layout.columns, layout.groups))
    groups = layout.groups if circuits.column.gated else [slice(None)]
    connected = np.array([by_bit_slice(targets)[:, rows].sum(axis=1) for rows in groups], np.float32)
    cells = IrDrop(bank, circuits.column, circuits.cell.leak).of_block(
        pack_cells(bank, key).on[0, -1], connected
    )

    ends = circuits.column.transfers_at(np.ones(2), np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    assert np.sqrt(np.mean((cells.transfers - expected) ** 2)) < 0.0015 * abs(ends[0] - ends[1])
    assert np.allclose(cells.currents, cells.transfers * by_bit_slice(targets))


@pytest.mark.parametrize("kind", ["lookup", "regression"])
def test_a_compiled_amplifier_is_its_model_from_rail_to_rail(rig, kind):
    model = rig(**SMALL, model__kind=kind).experiment().circuits[0].tia
    rng = np.random.default_rng(3)
    signals = rng.uniform(-1, 1, (1, 5000)) * 0.99 * model.range.signal_limit
    loads = np.linspace(0, model.gain.axes[1].high, 5000)[None]
    instances = model.make(rng, signals.shape)
    compiled = CompiledAmplifier(model, np.float64)
    amplifiers = compiled.loaded(loads, instances)
    only_row = np.zeros(1, np.int64)

    outputs, slopes = compiled.output_and_slope(amplifiers, only_row, signals)
    assert np.abs(outputs - model.output(signals, loads, instances)).max() < 1e-5 * model.range.linear_limit
    true_slopes = (
        model.output(signals + 1e-6, loads, instances) - model.output(signals, loads, instances)
    ) / 1e-6
    assert np.quantile(np.abs(slopes - true_slopes), 0.995) < 0.003

    with pytest.raises(ModelError, match="signal"):
        compiled.output_and_slope(amplifiers, only_row, 1.1 * signals)
    with pytest.raises(ModelError, match="load"):
        compiled.loaded(1.1 * loads, AmplifierInstances.nominal(loads.shape))
