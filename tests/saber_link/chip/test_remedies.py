"""Several cells a bit, verifying, votes and the spread between chips, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from device_models.cell import Cell, CellShapes, CellSigmas
from device_models.distributions import DISTRIBUTIONS
from device_models.faults import Faults
from saber_link.chip.chip import Chip, draw_cell_errors
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design, Operands
from saber_link.mapping.programming import input_bits
from saber_link.tails.conversion.distributions import MASSES, NORMALS
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.spread import spread_rows
from saber_link.trials.tally import Tally

ON = np.ones(400_000, bool)


def errors_of(cell, sigma, faults=Faults()):  # noqa: B008
    return draw_cell_errors(Circuits(cell, CellSigmas(sigma, sigma), faults), ON, np.random.default_rng(1))[0]


def test_verified_cells_follow_a_truncated_normal():
    cell = Cell(tolerance=0.04)
    distribution = stats.truncnorm(-0.8, 0.8, scale=0.05)
    assert stats.kstest(errors_of(cell, 0.05), distribution.cdf).pvalue > 1e-3
    passing = cell.programming(CellSigmas(0.05)).on.accepted
    assert passing == pytest.approx(2 * stats.norm.cdf(0.8) - 1)
    assert cell.programming(CellSigmas(0.05)).on.shares(np.array([-1.0, 2])) == pytest.approx(
        distribution.ppf(stats.norm.cdf([-1, 2]))
    )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_tabulated_distribution_of_verified_cells_is_the_drawn_one(distribution):
    cell = Cell(shapes=CellShapes.all(distribution), devices=3, tolerance=0.3)
    drawn, shares = errors_of(cell, 0.15), cell.programming(CellSigmas(0.15)).on.shares(NORMALS)
    mean = MASSES @ shares
    assert (drawn.mean(), drawn.std()) == pytest.approx(
        (3 * mean, (3 * MASSES @ (shares - mean) ** 2) ** 0.5), abs=6e-4
    )


def test_a_bits_cells_err_and_stick_on_their_own():
    errors = errors_of(Cell(shapes=CellShapes.all("uniform"), devices=2), 0.1)
    assert stats.kstest(errors, stats.triang(0.5, -(6**0.5) / 10, 6**0.5 / 5).cdf).pvalue > 1e-3
    lost = np.rint(-4 * errors_of(Cell(devices=4), 0, Faults(stuck_off=0.2))).astype(int)
    assert stats.chisquare(np.bincount(lost), len(ON) * stats.binom.pmf(range(5), 4, 0.2)).pvalue > 1e-3


@pytest.mark.slow
def test_four_cells_a_bit_halve_the_sigma(rig):
    def rate(**keys):
        return failure_tail(rig(model__kind="ideal", retry__max=0, **keys).point()).rates[0]

    assert rate(cell__per_bit=4, cell__read_sigma=0.028) == pytest.approx(3.8e-6, rel=0.04)
    assert rate(cell__sigma_scale=0.5, cell__read_sigma=0.028) == pytest.approx(3.8e-6, rel=0.04)
    # Eight verified cells cannot stray by half a code, so only Saber's own failures are left.
    verified = rate(cell__programming_sigma=0.2, cell__verify_tolerance=0.05, array__rows_per_read=16)
    assert np.log2(verified) == pytest.approx(-136.14, abs=0.25)


@pytest.mark.parametrize("engine", [MatrixReader, CellByCellReader])
def test_a_vote_is_wrong_when_two_of_three_reads_err_the_same_way(engine):
    design = Design(512, 128, 512, flip=False, votes=3)
    (bank,) = compile_plan(Operands(degree=512, rank=1, modulus=2, key_bound=1), design).banks
    rng, operand = np.random.default_rng(1), 1 * (np.arange(512) < 4)[None]
    read = engine(Chip(bank, Circuits(), np.ones((1, 512), int), rng), input_bits(bank, operand), rng)
    rate = np.mean([read(ReadNoise(CellSigmas(0.2)), rng) for _ in range(100)])
    assert rate == pytest.approx(2 * stats.binom.sf(1, 3, stats.norm.sf(1.25)), rel=0.08)


@pytest.mark.slow
def test_votes_cure_read_noise_and_not_programming(rig):
    def rate(kind, votes):
        keys = {f"cell__{kind}_sigma": 0.016, "readout__votes": votes, "retry__max": 0}
        return failure_tail(rig(model__kind="ideal", **keys).point()).rates[0]

    assert rate("programming", 3) == pytest.approx(rate("programming", 1), rel=0.02)
    assert rate("read", 3) < 1e-5 * rate("read", 1)

    # A vote is wrong when two of its three reads err the same way.
    counts = np.arange(1, 65)
    wrong_vote = 2 * stats.binom.sf(1, 3, stats.norm.sf(0.5 / (0.016 * np.sqrt(counts))))
    secrets = np.arange(-4, 5)
    ones = np.arange(129)
    after_flip = np.minimum(ones, 128 - ones)
    expected = 0.0
    for bit in range(4):
        on_share = stats.binom.pmf(secrets + 4, 8, 0.5) @ (secrets >> bit & 1)
        count_chances = stats.binom.pmf(ones, 128, on_share) @ stats.binom.pmf(
            counts, after_flip[:, None], 0.5
        )
        # In each of 6 x 256 columns, a read of weight 512 flips a bit, and one of 256 does half the time.
        expected += 6 * 256 * 1.5 * count_chances @ wrong_vote
    assert rate("read", 3) == pytest.approx(expected, rel=0.04, abs=0)


def test_spread_between_keys_is_told_from_that_between_chips():
    rng = np.random.default_rng(1)
    keys = rng.normal(0.3, 0.04, (8000, 1))
    chips = keys + rng.normal(0, 0.06, (8000, 5))
    outcomes = np.where(rng.random((8000, 5, 200)) < chips[..., None], 0, 2).ravel()
    tally = Tally.of(outcomes[:30_000], 200, 0, 5) + Tally.of(outcomes[30_000:], 200, 0, 5)
    of_chips, of_keys = spread_rows(tally, 0, 200, 5, 0.33)
    assert (of_chips["count"], of_keys["count"], of_keys["trials_each"]) == (40_000, 8000, 1000)
    assert (of_chips["rate_sigma"], of_keys["rate_sigma"]) == pytest.approx(
        (chips.std(), keys.std()), rel=0.03
    )
    assert of_chips["share_low"] < np.mean(chips <= 0.33) < of_chips["share_high"]
    assert of_chips["share_meeting"] == pytest.approx(np.mean(chips <= 0.33), abs=0.04)
    # Too few trials on a chip can show that it misses a small target, and never that it meets it.
    (row,) = spread_rows(Tally.of(np.full(1000, 2), 10, 0), 0, 10, 1, 1e-6)
    assert (row["share_meeting"], row["share_low"], row["share_high"]) == (1, 0, 1)
