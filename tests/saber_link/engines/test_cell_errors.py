"""A few columns' errors, drawn alone, are those that their whole block has."""

from dataclasses import replace

import numpy as np
import pytest

from saber_link.engines.bitpack import pack_cells
from saber_link.engines.cell_errors import CellErrors, unpack_block
from saber_link.numerics.random_streams import derive, normals, normals_at

SEEDS = derive(np.zeros(2, np.uint64), np.arange(2))
SELECTOR_SIGMA = 0.004


@pytest.mark.parametrize("count", [1, 8, 1001])
def test_normals_at_some_places_are_those_of_the_whole_stream(count):
    indices = np.random.default_rng(count).integers(count, size=(len(SEEDS), 300))
    expected = np.take_along_axis(normals(SEEDS, count), indices, axis=1)
    assert normals_at(SEEDS, count, indices) == pytest.approx(expected, abs=1e-6)


def chips_of(point, write_seeds=None):
    ((bank, circuits),) = point.experiment.banks_with_circuits
    cell = replace(circuits.cell, r_on=1e6, r_off=2e6)
    column = circuits.column.model_copy(update={"selector_weights": (SELECTOR_SIGMA,)})
    cells = pack_cells(bank, np.random.default_rng(1).integers(-4, 5, (len(SEEDS), 3, 256)))
    return (
        bank,
        cells,
        CellErrors(bank, replace(circuits, cell=cell, column=column), cells, SEEDS, write_seeds),
    )


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"cell__programming_sigma": 0.02, "array__rows": 77},
        {"cell__programming_sigma": 0.02, "cell__distribution": "uniform"},
        {"cell__programming_sigma": 0.02, "cell__stuck_on": 0.01},
    ],
)
def test_columns_have_the_errors_of_their_blocks(rig, keys):
    bank, _, errors = chips_of(rig(**keys).point(), derive(SEEDS, 5))
    limits = (len(SEEDS), bank.layout.blocks, bank.layout.bit_slices, bank.product.output_columns)
    places = np.random.default_rng(2).integers(limits, size=(20, 4))
    drawn_alone = np.stack(errors.of_columns(places), axis=1)
    for (chip, block, bit_slice, column), alone in zip(places, drawn_alone, strict=True):
        assert alone == pytest.approx(
            np.array(errors.of_block(chip, block))[:, bit_slice, :, column], abs=1e-7
        )


def test_programming_errors_and_selectors_are_independent_and_have_their_sigmas(rig):
    bank, cells, errors = chips_of(rig(cell__programming_sigma=0.02).point())
    on = unpack_block(cells.on[0, 0], bank.layout.rows)
    programming, selectors = errors.of_block(0, 0)
    assert programming[on].std() == pytest.approx(0.02, rel=0.02)
    assert selectors[on].std() == pytest.approx(SELECTOR_SIGMA, rel=0.02)
    assert selectors[~on].std() == pytest.approx(SELECTOR_SIGMA / 4, rel=0.02)
    assert abs(np.corrcoef(programming[on], selectors[on])[0, 1]) < 0.02
