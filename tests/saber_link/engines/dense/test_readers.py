"""The dense engine's matrix reader against the cell-by-cell one, and both against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from device_models.cell import Cell, CellShapes, CellSigmas
from device_models.faults import Faults
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design, Operands
from saber_link.mapping.programming import input_bits
from saber_link.numerics.polynomials import inner_product

READERS = [MatrixReader, CellByCellReader]
SMALL = {"array__rows": 32, "array__columns": 16}
TOY = Operands(degree=128, rank=1, modulus=16, key_bound=4)


def output_column_errors(reader, design, circuits, noise, repeats, seed=1):
    """Return errors of shape (repeats, output columns), for one chip and one input."""
    (bank,) = compile_plan(TOY, design).banks
    rng = np.random.default_rng(seed)
    key = rng.integers(-4, 5, (1, 128))
    operand = rng.integers(16, size=(1, 128))
    read = reader(Chip(bank, circuits, key, rng), input_bits(bank, operand), rng)
    return (np.array([read(noise, rng) for _ in range(repeats)]) - inner_product(operand, key)) % 16


def differ(first, second):
    """Return whether two readers' output columns go wrong at different rates, one by one or overall."""
    (a, n), (b, m) = ((np.mean(errors != 0, axis=0), len(errors)) for errors in (first, second))
    pooled = (a * n + b * m) / (n + m)
    variance = pooled * (1 - pooled) * (1 / n + 1 / m) + 1e-6
    assert 0.05 < pooled.mean() < 0.8, "the comparison has no power at this noise"
    by_output_column = stats.chi2.sf(np.sum((a - b) ** 2 / variance), len(a))
    return by_output_column < 1e-4 or abs(np.sum(a - b)) > 4 * np.sqrt(variance.sum())


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({"cell__read_sigma": 0.06}, marks=pytest.mark.slow),
        {"cell__read_sigma": 0.07, "cell__distribution": "uniform", "model__kind": "ideal"},
        pytest.param(
            {
                "cell__read_sigma": 0.1,
                "cell__distribution": "lognormal",
                "model__kind": "ideal",
                "array__rows_per_read": 8,
            },
            marks=pytest.mark.slow,
        ),
        pytest.param({"cell__off_read_sigma": 0.05, "cell__r_off": 2e6}, marks=pytest.mark.slow),
        pytest.param(
            {"cell__read_sigma": 0.04, "cell__programming_sigma": 0.04, "model__kind": "regression"},
            marks=pytest.mark.slow,
        ),
        pytest.param({"cell__read_sigma": 0.05, "readout__calibration": "reference"}, marks=pytest.mark.slow),
        pytest.param({"cell__read_sigma": 0.06, "readout__calibration": "none"}, marks=pytest.mark.slow),
        pytest.param({"tia__noise_sigma": 0.02}, marks=pytest.mark.slow),
        pytest.param(
            {
                "cell__read_sigma": 0.09,
                "cell__selector": "transistor",
                "cell__nonlinearity": 2,
                "array__rows_per_read": 8,
            },
            marks=pytest.mark.slow,
        ),
        pytest.param({"cell__read_sigma": 0.005, "readout__design": "sac-basic"}, marks=pytest.mark.slow),
        {
            "tia__noise_sigma": 0.001,
            "sac__weight_sigma": 0.001,
            "readout__design": "sac-all",
            "model__kind": "ideal",
        },
        {
            "cell__read_sigma": 0.002,
            "cell__programming_sigma": 0.002,
            "sac__weight_sigma": 0,
            "readout__design": "sac-all",
            "model__kind": "ideal",
        },
        # Weight errors swamp the TIA's noise in the case of sac-all above, so here it is alone.
        {
            "tia__noise_sigma": 0.001,
            "sac__weight_sigma": 0,
            "readout__design": "sac-all",
            "model__kind": "ideal",
        },
        # A reference column holds only OFF cells, so its own noise shows only where those are noisy.
        pytest.param(
            {"cell__off_read_sigma": 0.02, "cell__r_off": 2e6, "readout__calibration": "reference"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_engines_agree_and_a_wrong_sigma_would_show(rig, keys):
    hardware = rig(**SMALL, **keys)
    experiment, noise = hardware.experiment(), hardware.crossbar.noise
    setup = experiment.design, experiment.circuits[0]
    reference = output_column_errors(CellByCellReader, *setup, noise, 100)
    assert not differ(output_column_errors(MatrixReader, *setup, noise, 400), reference)
    louder = ReadNoise(CellSigmas(1.25 * noise.cells.on, 1.25 * noise.cells.off), 1.25 * noise.tia)
    assert differ(output_column_errors(MatrixReader, *setup, louder, 400), reference)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("distribution", "rate"),
    [("normal", 2 * stats.norm.sf(2.5)), ("uniform", 2 * stats.irwinhall(4).sf(2 + 0.5 / (0.1 * 12**0.5)))],
)
def test_misread_rate_of_four_cells_follows_their_distribution(reader, distribution, rate):
    (bank,) = compile_plan(
        Operands(degree=512, rank=1, modulus=2, key_bound=1), Design(512, 128, 512, flip=False)
    ).banks
    rng, operand = np.random.default_rng(1), 1 * (np.arange(512) < 4)[None]
    chip = Chip(bank, Circuits(Cell(shapes=CellShapes.all(distribution))), np.ones((1, 512), dtype=int), rng)
    read = reader(chip, input_bits(bank, operand), rng)
    assert np.mean([read(ReadNoise(CellSigmas(0.1)), rng) for _ in range(600)]) == pytest.approx(
        rate, rel=0.08
    )


@pytest.mark.parametrize("reader", READERS)
def test_fixed_errors_repeat_and_belong_to_their_chip(rig, reader):
    hardware = rig(
        **SMALL,
        cell__programming_sigma=0.07,
        cell__thermal_noise=False,
        tia__level="ideal",
        adc__level="ideal",
    )
    experiment = hardware.experiment()
    (circuits,) = experiment.circuits
    rough = replace(
        circuits,
        programming=CellSigmas(),
        column=circuits.column.model_copy(update={"pattern_variance": 0.005}),
    )
    for fixed in (circuits, rough):
        first, second = (
            output_column_errors(reader, experiment.design, fixed, ReadNoise(), 3, seed) for seed in (1, 2)
        )
        assert first.any()
        assert (first == first[0]).all()
        assert (first != second).any()


def test_shared_hardware_shares_its_errors(rig):
    hardware = rig(**SMALL, readout__design="sac-basic", cell__programming_sigma=0.01, adc__columns_per_adc=4)
    experiment = hardware.experiment()
    chip = Chip(
        experiment.plan.banks[0],
        experiment.circuits[0],
        np.zeros((3, 256), dtype=int),
        np.random.default_rng(1),
    )
    (sacs,) = chip.sacs
    # One SAC for each block and output column serves all ten cycles.
    assert len(np.unique(sacs.instances.offset)) == pytest.approx(24 * 256, abs=3)
    assert len(np.unique(sacs.weights)) == pytest.approx(24 * 256 * 4, rel=0.01)
    assert len(np.unique(chip.adc_weights[:, -1])) == 24 * 256 // 4


def test_sac_all_programs_each_cycles_copy_apart():
    (bank,) = compile_plan(TOY, Design(readout="sac-all")).banks
    chip = Chip(
        bank, Circuits(programming=CellSigmas(0.01)), np.ones((1, 128), dtype=int), np.random.default_rng(1)
    )
    correlations = np.corrcoef([errors.ravel() for errors in chip.columns.fixed_errors])
    assert correlations == pytest.approx(np.eye(4), abs=0.05)


@pytest.mark.parametrize("reader", READERS)
def test_stuck_and_drifted_cells_change_the_product(reader):
    (bank,) = compile_plan(TOY, Design(flip=False)).banks
    rng = np.random.default_rng(1)
    key = rng.integers(-4, 5, (1, 128))
    operand = rng.integers(16, size=(1, 128))

    def product(faults):
        return reader(Chip(bank, Circuits(faults=faults), key, rng), input_bits(bank, operand), rng)(
            ReadNoise(), rng
        )

    assert not product(Faults(stuck_off=1)).any()
    assert (product(Faults(stuck_on=1)) == -operand.sum() % 16).all()  # All ones is -1 in two's complement.
    doubled = Faults(drift_exponent=-0.1, age=2**10)
    assert np.array_equal(product(doubled), 2 * inner_product(operand, key) % 16)
