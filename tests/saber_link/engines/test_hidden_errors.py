"""Cells that are drawn only when needed are independent, and the same whenever they are asked for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from device_models.cell import Cell, CellSigmas
from saber_link.engines.bitpack import pack_cells, pack_inputs
from saber_link.engines.cell_errors import unpack_block
from saber_link.engines.sparse.hidden_errors import (
    LARGE_SIGMAS,
    HiddenCellErrors,
)
from saber_link.engines.sparse.nearly_normal import hidden_departures, hides_errors
from saber_link.mapping.programming import input_bits
from saber_link.numerics.random_streams import derive

ON_SIGMA = 0.02
OFF_SIGMA = 0.015
"""Both are in units of an ON cell's conductance."""
KEYS = {"model__kind": "ideal", "cell__programming_sigma": ON_SIGMA}


def driven_chip(point, seed, leaks=False):
    """Return a chip's hidden sums, and each cell's error and sigma with each read's sum of them."""
    ((bank, circuits),) = point.experiment.banks_with_circuits
    if leaks:
        circuits = replace(
            circuits, cell=Cell(r_on=1e6, r_off=4e6), programming=CellSigmas(ON_SIGMA, 4 * OFF_SIGMA)
        )
    rng = np.random.default_rng(seed)
    operand = rng.integers(1024, size=(1, 3, 256))
    cells = pack_cells(bank, rng.integers(-4, 5, (1, 3, 256)))
    errors = HiddenCellErrors(bank, circuits, cells, derive(np.zeros(1, np.uint64), seed))
    hidden = errors.apply(np.zeros(1, np.int64), pack_inputs(bank, operand))
    assert errors.apply(np.zeros(1, np.int64), pack_inputs(bank, operand + 1)) is None

    layout = bank.layout
    cell_errors = np.array([errors.of_block(0, block)[0] for block in range(layout.blocks)])
    on = np.array([unpack_block(words, layout.rows) for words in cells.on[0]])
    sigmas = np.where(on, ON_SIGMA, OFF_SIGMA if circuits.cell.leak else 0)
    bits = input_bits(bank, operand[0])
    reads = bank.reads

    def over_reads(per_cell):
        places = zip(
            reads.block,
            [layout.groups[group] for group in reads.group],
            reads.cycle,
            reads.bit_slice,
            strict=True,
        )
        return np.array(
            [
                bits[block, cycle, rows] @ per_cell[block, bit_slice, rows]
                for block, rows, cycle, bit_slice in places
            ]
        ).ravel()

    return (
        hidden,
        cell_errors / np.where(sigmas > 0, sigmas, 1),
        over_reads(cell_errors),
        np.sqrt(over_reads(sigmas**2)),
    )


@pytest.mark.parametrize("keys", [KEYS, KEYS | {"array__rows": 100, "array__rows_per_read": 27}])
def test_cells_and_their_sums_are_normal_out_into_the_tails(rig, keys):
    chips = [driven_chip(rig(**keys).point(), seed, leaks=True) for seed in range(6)]
    normals = np.array([cells for _, cells, _, _ in chips])
    assert stats.kstest(normals[0].ravel(), "norm").pvalue > 1e-3
    assert normals.var() == pytest.approx(1, abs=0.003)
    assert abs(np.mean(normals[..., 1:, :] * normals[..., :-1, :])) < 0.002

    sums = np.concatenate([sums[sigmas > 0] / sigmas[sigmas > 0] for _, _, sums, sigmas in chips])
    for limit in (1, 2.2, LARGE_SIGMAS, 3, 3.7):
        expected = stats.norm.sf(limit) * len(sums)
        for count in ((sums > limit).sum(), (sums < -limit).sum()):
            assert count == pytest.approx(expected, abs=5 * expected**0.5), limit


@pytest.mark.parametrize("keys", [KEYS, KEYS | {"array__rows_per_read": 4}])
@pytest.mark.parametrize("leaks", [False, True])
def test_the_large_sums_are_all_listed_and_are_those_of_the_cells(rig, keys, leaks):
    hidden, _, sums, sigmas = driven_chip(rig(**keys).point(), 7, leaks)
    listed = hidden.sums.large_sites[0, : hidden.sums.large_counts[0]]
    assert sorted(listed) == np.flatnonzero(np.abs(sums) > LARGE_SIGMAS * sigmas).tolist()
    assert hidden.sums.sums[0, listed] == pytest.approx(sums[listed], abs=1e-6)
    assert hidden.sums.is_drawn.mean() < 0.15


def test_lognormal_sums_stay_within_their_bounds_of_the_normal_ones(rig):
    lognormal = rig(**KEYS, cell__distribution="lognormal").point()
    _, _, sums, sigmas = driven_chip(lognormal, 8)
    _, _, normal_sums, _ = driven_chip(rig(**KEYS).point(), 8)
    bounds = hidden_departures(*lognormal.experiment.banks_with_circuits[0])
    shares = np.abs(sums - normal_sums) / bounds[np.rint((sigmas / ON_SIGMA) ** 2).astype(int)]
    assert 0.2 < shares.max() < 1


@pytest.mark.parametrize(
    ("keys", "is_hidden"),
    [
        ({"cell__per_bit": 2}, True),
        ({"cell__distribution": "lognormal"}, True),
        ({"cell__distribution": "lognormal", "cell__programming_sigma": 0.1}, False),
        ({"cell__distribution": "uniform"}, False),
        ({"cell__verify_tolerance": 0.03}, False),
        ({"cell__stuck_on": 1e-6}, False),
        ({"decryptions_per_chip": 2}, False),
        ({"operation": "encrypt"}, False),
    ],
)
def test_only_nearly_normal_cells_with_one_first_input_are_hidden(rig, keys, is_hidden):
    experiment, _ = rig(**KEYS | keys).point()
    assert hides_errors(experiment, experiment.circuits[0]) == is_hidden
