"""The choice of scenarios, against counts that can be worked out by hand."""

import numpy as np
import pytest

from saber_link.importance.candidates import draw_candidates
from saber_link.importance.features import Group
from saber_link.importance.guide import Observation, fit_guide
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.tag_space import TagSpace
from saber_link.importance.tags import Kind, message_bits
from saber_link.importance.terms import Term, fewest_cancelling_columns
from saber_link.schemes.crc import syndromes


@pytest.fixture
def prepared(rig):
    def prepare(**keys):
        design = LocalDesign(rig(model__kind="ideal", cell__read_sigma=0.01, **keys).point())
        return design, TagSpace(design)

    return prepare


def total(candidates, counts):
    return np.mean(np.exp(candidates.log_weights) * counts)


def test_sabers_misreads_are_the_reads_of_weight_256_and_512(prepared):
    design, space = prepared()
    misreads = space.table[space.table["kind"] == Kind.MISREAD]
    weights = np.abs(design.banks[0].plan.conversions.weight[misreads["conversion"]])
    assert len(misreads) == 6 * 4 * 2 * 256 * 2  # Blocks, bit slices, weights, columns and directions.
    assert misreads["harm"][weights == 512] == pytest.approx(1)
    assert misreads["harm"][weights == 256] == pytest.approx(0.5, abs=0.01)


def test_the_weights_of_candidates_count_scenarios_however_rare(prepared):
    design, space = prepared(retry__policy="rotate")
    candidates = draw_candidates(design, space, Term(3), 60_000, np.random.default_rng(0))
    tags = len(space.table)
    assert total(candidates, 1) == pytest.approx(tags**3, rel=0.1)

    is_one_tag = (candidates.tags == candidates.tags[:, :1]).all(axis=1)
    same_power = candidates.rotations[:, 1] == candidates.rotations[:, 2]
    assert total(candidates, is_one_tag & same_power) == pytest.approx(tags / 511, rel=0.1)

    of_tags = space.table[candidates.tags]
    bits, signs = message_bits(of_tags["column"], candidates.rotations, 256)
    pushes = (1 + bits) * signs * of_tags["direction"]
    in_one_bit = (of_tags["kind"] == Kind.SUM).all(axis=1) & (pushes == pushes[:, :1]).all(axis=1)
    assert total(candidates, in_one_bit) == pytest.approx(2 * 256, rel=0.1)


def test_a_clipping_is_often_drawn_again_where_a_power_of_x_has_moved_its_coefficients(prepared):
    design, space = prepared(adc__bits=4, array__rows_per_read=32, retry__policy="rotate")
    candidates = draw_candidates(design, space, Term(2), 60_000, np.random.default_rng(0))
    assert total(candidates, 1) == pytest.approx(len(space.table) ** 2, rel=0.1)

    first, second = space.table[candidates.tags].T
    shifts = candidates.rotations[:, 1]
    is_image = (first["kind"] == Kind.CLIPPING) & (second["kind"] == Kind.CLIPPING)
    for name in ("polynomial", "cycle", "bit_slice"):
        is_image &= first[name] == second[name]
    is_image &= (first["column"] + shifts) % 256 == second["column"]
    is_image &= (first["position"] + shifts - second["position"] + 16) % 256 < 32
    assert is_image.mean() > 0.02
    assert total(candidates, is_image) == pytest.approx((space.table["kind"] == Kind.CLIPPING).sum(), rel=0.1)


def test_errors_that_cancel_in_the_crc_are_drawn_often_and_weighted_back(prepared):
    design, space = prepared(retry__crc_bits=8)
    candidates = draw_candidates(design, space, Term(1, last_tags=2), 20_000, np.random.default_rng(0))
    of_bits = syndromes(8, 256)
    cancels = np.equal(*of_bits[space.table["site"][candidates.tags]].T)
    ordered_pairs = (of_bits[:, None] == of_bits).sum() - 256
    assert cancels.mean() > 0.3
    assert total(candidates, cancels) == pytest.approx(
        ordered_pairs * (len(space.table) / 256) ** 2, rel=0.05
    )


@pytest.mark.parametrize(("crc_bits", "columns"), [(4, 2), (8, 2), (12, 4), (16, 4), (32, 5)])
def test_no_fewer_columns_than_a_crcs_hamming_distance_can_cancel(rig, crc_bits, columns):
    assert (
        fewest_cancelling_columns(rig(model__kind="ideal", retry__crc_bits=crc_bits).experiment()) == columns
    )


def test_the_guide_finds_the_features_that_matter_and_is_unsure_of_those_never_seen():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.random((200, 2)), np.zeros(200)])
    log_probabilities = features @ [30, 0, 0] - 100 + rng.normal(0, 2, 200)
    observations = [
        Observation(row, value, 0.0, 4) for row, value in zip(features, log_probabilities, strict=True)
    ]
    groups = np.array([Group.SHARED_HARDWARE, Group.CYCLE, Group.SHARED_HARDWARE])
    draws = fit_guide(observations, groups).draw(2000, rng)
    assert draws.mean(axis=0)[:2] == pytest.approx([30, 0], abs=1.5)
    assert draws.std(axis=0)[2] > 20 * draws.std(axis=0)[0]
