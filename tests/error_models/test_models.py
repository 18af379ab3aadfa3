"""Fitted models against fresh ngspice runs and closed forms."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from device_models.cell import CellSigmas
from error_models import load_model
from error_models.adc import AdcSigmas, decide, sar_thresholds
from error_models.amplifier import AmplifierInstances
from error_models.linearity import effective_bits, nonlinearity
from error_models.model import ModelError
from netlists.array import CrossbarArray
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

pytestmark = pytest.mark.parametrize("kind", ["lookup", "regression"])
LOSSY = {"cell__r_on": 1e5, "cell__r_off": 1e7, "array__word_line_resistance": 0.6, "model__samples": 500}


def delivered(hardware, model, on):
    targets = hardware.crossbar.cell.targets(on)
    return targets * model.transfers(targets[None], 128, hardware.crossbar.banks[0].layout.groups)[0]


@pytest.mark.slow
def test_coupling_brings_the_column_model_to_the_whole_array(rig, kind):
    hardware = rig(model__kind=kind, **LOSSY)
    job = hardware.blocks.column
    model = hardware.model(hardware.blocks.column)
    lone = model.model_copy(update={"coupling": None})
    corrected = []
    uncorrected = []
    for seed in (8, 9, 10):
        on, _, _, inputs = next(job.patterns(np.random.default_rng(seed), reads=10))
        whole = CrossbarArray(job.bench.circuit, hardware.crossbar.cell.targets(on) / 1e5).currents(
            1e5 * inputs
        )
        corrected.append(np.mean(inputs @ delivered(hardware, model, on) - whole))
        uncorrected.append(np.mean(inputs @ delivered(hardware, lone, on) - whole))
        assert abs(uncorrected[-1]) > max(0.005, 3 * abs(corrected[-1]))
    # One key's own pattern can hide a correction that is a fifth too small.
    assert abs(np.mean(corrected)) < 0.11 * abs(np.mean(uncorrected))


GATED = LOSSY | {"cell__selector": "transistor", "array__rows_per_read": 32, "array__driver_resistance": 20}


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "error"), [({}, 0.002), (LOSSY, 0.02), (GATED, 0.01)])
def test_column_predicts_reads_of_unseen_keys_with_the_right_spread(rig, kind, keys, error):
    hardware = rig(model__kind=kind, **keys)
    job = hardware.blocks.column
    cell = hardware.crossbar.cell
    rng = np.random.default_rng(99)
    # ngspice's column has its neighbours' bit lines at 0 V.
    model = hardware.model(job).model_copy(update={"coupling": None})
    circuit = job.bench.circuit
    patterns = list(itertools.islice(job.patterns(rng), 60))
    fit_errors = []
    actual = []
    predicted = []
    with Simulator(circuit.deck(job.bench.state(patterns[0]), patterns[0][3][0]).text()) as spice:

        def read(state, active):
            values = circuit.values(state) | {f"v{row}": 0.2 * on for row, on in enumerate(active.tolist())}
            return (
                spice.run(SpiceRun((Analysis("op", ("current",)),), values))[0]["current"][0]
                * cell.r_on
                / 0.2
            )

        for pattern in patterns:
            (on, position, _, (active,)) = pattern
            state = job.bench.state(pattern)
            currents = active * delivered(hardware, model, on)[:, position]
            nominal = read(state, active)
            errors = rng.normal(0, 0.02, 128)
            state.array[:, position] *= 1 + errors
            fit_errors.append(nominal - currents.sum())
            actual.append(read(state, active) - nominal)
            predicted.append(model.sensitivity(np.sum(active & on[:, position])) * currents @ errors)
    assert np.sqrt(np.mean(np.square(fit_errors))) < error
    assert np.linalg.norm(actual) / np.linalg.norm(predicted) == pytest.approx(
        1, abs=0.004 if keys else 0.0005
    )


@pytest.mark.slow
def test_column_and_tia_noise_together_match_one_circuit(rig, kind):
    hardware = rig(model__kind=kind)
    job = hardware.blocks.column
    drive = hardware.blocks.tia.bench.drive
    on, position, selected, _ = pattern = next(job.patterns(np.random.default_rng(5)))
    targets = hardware.crossbar.cell.targets(on)
    column = job.bench.circuit.deck(job.bench.state(pattern), selected & False)
    elements = (*column.elements[:-2], "Iprobe 0 out dc 0 ac 1", *drive.tia.elements("tia", "out", "held"))
    with Simulator(replace(column, elements=elements).text()) as spice:
        analysis = drive.window.noise_analysis("held", "iprobe")
        spectrum = spice.run(SpiceRun((analysis,)))[0]["onoise_spectrum"]
    load, power = hardware.model(job).source(targets[:, position].sum(keepdims=True))
    sigma = np.sqrt(hardware.model(hardware.blocks.tia).noise_variance(load, power)[0])
    assert sigma == pytest.approx(np.sqrt(drive.window.variance(spectrum)) / drive.volts_per_unit, rel=0.002)
    assert 0.03 < sigma < 0.05


def test_tia_matches_the_closed_form_once_settled(rig, kind):
    hardware = rig(
        model__kind=kind, tia__gain=200, tia__swing=5, tia__feedback_resistance=4e4, tia__settling_time=8e-9
    )
    model = hardware.model(hardware.blocks.tia)
    signal = np.array([20.0])
    load = np.array([60.0])
    noise_gain = 1 + 60e-6 * 4e4
    volts_per_cell = 0.2e-6 * 4e4
    expected = (20 - 1e-3 * noise_gain / volts_per_cell) / (1 + noise_gain / 200)
    assert model.output(signal, load, model.instances_from(np.array([[2.0]]))) == pytest.approx(
        expected, abs=0.02
    )


def test_tia_output_ends_at_its_rail(rig, kind):
    hardware = rig(model__kind=kind)
    output, slope = hardware.model(hardware.blocks.tia).output_and_slope(
        np.array([-200.0, 200]), np.ones(2), AmplifierInstances.nominal()
    )
    assert output * hardware.blocks.tia.bench.drive.volts_per_unit == pytest.approx([-0.6, 0.6], rel=1e-3)
    assert not slope.any()


def test_every_block_scores_well_on_held_out_samples(rig, kind):
    hardware = rig(model__kind=kind, readout__design="sac-basic", array__rows=32, array__columns=16)
    assert [job.block for job in hardware.crossbar.jobs] == ["column", "tia", "sac", "adc"]
    for job in hardware.crossbar.jobs:
        model = hardware.model(job)
        assert (model.samples, model.failed_samples) == (300, 0)
        assert 30 < model.scores[0].held_out <= 60
        assert next(score.spread_ratio for score in model.scores if score.spread_ratio) == pytest.approx(
            1, abs=0.02
        )
        assert 1 < model.tail.checked_to_sigma < 5
    assert model.scores[1].max_error == 0  # The ADC's model gave every held-out code.


def test_held_out_samples_do_not_reach_the_fit(rig, kind):
    hardware = rig(model__kind=kind)
    for job in (hardware.blocks.column, hardware.blocks.tia):
        table = hardware.samples(job).copy()
        table.loc[::5, "output"] += 1
        spoiled = job.fit(kind, table)
        model = hardware.model(job)
        assert spoiled.scores[0].bias == pytest.approx(-1, abs=0.03)
        assert spoiled.model_dump(exclude={"scores"}) == model.model_dump(exclude={"scores"})


def test_failed_samples_are_counted_until_too_many_fail(rig, kind):
    hardware = rig()
    table = hardware.samples(hardware.blocks.tia).copy()
    table.loc[:6, ["status", "message", "output"]] = "timeout", "no result", np.nan
    assert hardware.blocks.tia.fit(kind, table).failed_samples == 7
    table.loc[:200, ["status", "message"]] = "error", "singular matrix"
    with pytest.raises(ModelError, match=r"201 of 300.*singular matrix"):
        hardware.blocks.tia.fit(kind, table)


def test_models_refuse_to_extrapolate(rig, kind):
    hardware = rig(model__kind=kind)
    column = hardware.model(hardware.blocks.column)
    tia = hardware.model(hardware.blocks.tia)
    one = np.ones(1)
    for ask in (
        lambda: column.check(hardware.crossbar.cell, CellSigmas(0.11, 0), 128, 128),
        lambda: column.check(hardware.crossbar.cell, CellSigmas(), 64, 128),
        lambda: column.source(200 * one),
        lambda: tia.output(1e4 * one, one, AmplifierInstances.nominal()),
        lambda: tia.output(np.nan * one, one, AmplifierInstances.nominal()),
        lambda: tia.output(one, 200 * one, AmplifierInstances.nominal()),
        lambda: tia.check(0.01),
    ):
        with pytest.raises(ModelError, match=r"simulated|another array"):
            ask()


def test_adc_weights_and_noise_match_closed_forms(rig, kind):
    hardware = rig(
        model__kind=kind, array__rows_per_read=16, adc__comparator_noise=1e-3, adc__mismatch_sigma=0.02
    )
    model = hardware.model(hardware.blocks.adc)
    rng = np.random.default_rng(7)
    lsb = hardware.blocks.adc.bench.adc.lsb
    weights, offsets = model.draw(rng, 100_000)
    assert weights.mean(axis=0) == pytest.approx([1, 2, 4, 8], abs=0.001)
    assert weights[:, 3].std() == pytest.approx(0.02 * np.sqrt(16) / 2, rel=0.01)
    assert offsets.std() == pytest.approx(1e-3 * 1.05 / lsb, rel=0.01)
    # 0.3 below the lowest bit's threshold, only one decision is in doubt.
    levels = np.full((400, 1000), 4.7)
    perfect = np.tile(2.0 ** np.arange(4)[:, None], (1, 1, 1000))
    codes = model.convert(rng, levels, np.zeros(400, dtype=int), perfect)
    sigma = np.hypot(1e-3 * 1.05 / lsb, hardware.blocks.adc.bench.adc.sampling_sigma / lsb)
    assert np.mean(codes == 5) == pytest.approx(stats.norm.sf(0.3 / sigma), rel=0.05)
    assert decide(np.array([-1, 4.7, 99]), 2.0 ** np.arange(4), np.zeros(4)).tolist() == [0, 4, 15]


def test_sampling_noise_alone_misreads_at_its_rate(rig, kind):
    """Beside a real comparator's noise, kT/C is too small for an error in it to show."""
    hardware = rig(
        model__kind=kind, array__rows_per_read=16, adc__comparator_noise=1e-3, adc__mismatch_sigma=0.02
    )
    sigmas = AdcSigmas(mismatch=0, comparator_noise=0, sampling_noise=0.15)
    model = hardware.model(hardware.blocks.adc).model_copy(update={"sigmas": sigmas})
    levels = np.full((400, 1000), 4.7)
    perfect = np.tile(2.0 ** np.arange(4)[:, None], (1, 1, 1000))
    codes = model.convert(np.random.default_rng(7), levels, np.zeros(400, dtype=int), perfect)
    assert np.mean(codes == 5) == pytest.approx(stats.norm.sf(0.3 / 0.15), rel=0.05)


def test_models_survive_a_file_and_damage_is_named(rig, kind, tmp_path):
    hardware = rig(model__kind=kind)
    path = tmp_path / "model.json"
    for job in hardware.crossbar.jobs:
        path.write_text(hardware.model(job).model_dump_json())
        assert load_model(path) == hardware.model(job)
    content = json.loads(path.read_text())
    ragged = content["weight_error"] | {"coefficients": [[1, 2], [3]]}
    for text, cause in [
        (json.dumps(content | {"format_version": 2}), "format_version 2"),
        (json.dumps(content | {"weight_error": ragged}), "damaged at adc.weight_error"),
        (json.dumps(content | {"noise_gain": float("nan")}), "damaged at adc.noise_gain"),
        (path.read_text()[:-9], "not JSON"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            load_model(path)


def test_converter_figures_match_closed_forms(rig, kind):
    inl, dnl = nonlinearity(sar_thresholds(np.array([1, 2, 4.3])))
    assert dnl == pytest.approx(np.array([1, 1, 1.3, 1, 1, 1]) / 1.05 - 1)
    assert inl[[0, 2, -1]] == pytest.approx([0, 2 / 1.05 - 2, 0])
    assert np.sum(nonlinearity(sar_thresholds(np.array([1, 2, 2.5])))[1] == -1) == 1
    hardware = rig(
        model__kind=kind, array__rows_per_read=16, adc__comparator_noise=1e-3, adc__mismatch_sigma=0.02
    )
    model = hardware.model(hardware.blocks.adc)
    noisy = model.model_copy(update={"sigmas": AdcSigmas(0, 0, 0.31)})
    perfect = np.tile(2.0 ** np.arange(4), (100, 1))
    expected = 4 - np.log2(np.sqrt(1 + 12 * 0.31**2))
    assert effective_bits(noisy, perfect, np.random.default_rng(1)) == pytest.approx(expected, abs=0.05)
    # Four bits gain a little by clipping the noise at both ends. Ten bits meet the closed form closely.
    wide = noisy.model_copy(update={"bits": 10})
    perfect = np.tile(2.0 ** np.arange(10), (100, 1))
    assert effective_bits(wide, perfect, np.random.default_rng(1)) == pytest.approx(expected + 6, abs=0.01)


def test_a_pedestal_does_not_grow_with_the_load_but_an_input_offset_does(rig, kind):
    hardware = rig(model__kind=kind, array__rows=16, hold__offset_sigma=2e-3, tia__gain=1e6)
    model = hardware.model(hardware.blocks.tia)
    drive = hardware.blocks.tia.bench.drive
    for load in (1.0, 15.0):
        volts = np.hypot(2e-3, 0.5e-3 * (1 + load * 1e-6 * drive.tia.feedback_resistance))
        drawn = model.output(
            np.zeros(50_000), np.array([load]), model.make(np.random.default_rng(1), (50_000,))
        )
        assert [model.offset_sigma(load), drawn.std()] == pytest.approx(
            [volts / drive.volts_per_unit] * 2, rel=0.01
        )
