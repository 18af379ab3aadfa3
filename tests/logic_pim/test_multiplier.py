"""CryptoPIM's multiplier: its arithmetic, its faults and its cycle model."""

import math

import numpy as np
import pytest

from device_models.vteam import GATE_FAULTS
from logic_pim._builder import ProgramBuilder
from logic_pim._gates import FaultCandidates
from logic_pim.arithmetic import REDUCTIONS, Arithmetic, programs
from logic_pim.failures import (
    ProductExperiment,
    _fault_table,
    exposures,
    failure_rate,
    pattern_counts,
    wrong_trials,
)
from logic_pim.ntt import Multiplier, usual_modulus
from logic_pim.pipeline import PIPELINES, pipeline_of

# CryptoPIM's Table II: microseconds and products a second, for each degree.
DEGREES = [1 << n for n in range(8, 16)]
LATENCIES = 68.67, 75.90, 83.12, 363.60, 392.69, 421.78, 450.87, 479.95
THROUGHPUTS = [553_311] * 3 + [137_511] * 5


def only(fault):
    """Return a mask of GATE_FAULTS that holds the one of this name."""
    return np.array([str(candidate) == fault for candidate in GATE_FAULTS])


@pytest.mark.parametrize("degree", DEGREES)
def test_the_transform_of_gates_equals_a_schoolbook_product(degree):
    q = usual_modulus(degree)
    rng = np.random.default_rng(degree)
    a, b = rng.integers(q, size=(2, degree))
    a[:4] = q - 1
    b[-4:] = q - 1
    checked = rng.choice(degree, 256, replace=False)
    wrapped = np.concatenate([b, -b])
    expected = [a @ wrapped[k - np.arange(degree)] % q for k in checked]
    assert Multiplier(degree, q)(a, b)[checked].tolist() == expected


@pytest.mark.parametrize("q", REDUCTIONS)
def test_reductions_give_residues(q):
    rng = np.random.default_rng(0)
    builder = Arithmetic(q, q.bit_length() + 1)
    barrett = builder.program(builder.barrett(builder.operands[0]))
    if q < 1e5:
        sums = np.arange(2 * q - 1)
    else:
        sums = np.append(rng.integers(2 * q - 1, size=50_000), [q, 2 * q - 2])
    assert np.array_equal(barrett(sums), sums % q)

    extremes = (q - 1) * np.indices((2, 2, 2)).reshape(3, -1)
    a, b, w = np.hstack([rng.integers(q, size=(3, 4000)), extremes])
    inverse = pow(2, -REDUCTIONS[q].radix_bits, q)
    assert np.array_equal(programs(q).product(a, b), a * b % q * inverse % q)
    assert np.array_equal(programs(q).scaled_difference(a, b, w), (a - b) * w % q * inverse % q)


@pytest.mark.parametrize(
    ("fault", "outputs"),
    [
        ("nor 01, output", [1, 1, 1, 0]),
        ("nor 11, output", [1, 0, 0, 1]),
        ("nor 00, input", [0] * 4),
        ("nor 00, output", [0] * 4),
        ("set, output", [0] * 4),
        ("not 1, output", [1, 0, 0, 0]),
    ],
)
def test_a_fault_strikes_only_its_own_pattern(fault, outputs):
    builder = ProgramBuilder(1, 1)
    nor = builder.program([builder.nor(0, 1)])
    sites = np.array([(0, row, target) for row in range(4) for target in range(4)])
    faults = FaultCandidates(sites, np.zeros(16), _fault_table(only(fault)))
    assert nor(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), faults=faults).tolist() == outputs


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["nor 01, output", "not 1, output", "set, output", "nor 00, input"])
@pytest.mark.parametrize("trials", [400, 2500])
def test_sampled_products_fail_as_single_faults_predict(agrees, fault, trials):
    """400 trials show a fault rate that is 30% off, and 2,500 one that is 12% off."""
    multiplier = Multiplier(16, 7681)
    probabilities = 0.4 * only(fault) / (exposures(multiplier) @ only(fault))
    products = ProductExperiment(multiplier, 2, tuple(probabilities), seed=1)
    failures = wrong_trials(products, range(trials)).sum()
    assert agrees(failures, trials, failure_rate(products), math.inf)
    assert not agrees(failures, trials, 1 - math.exp(-0.4), math.inf)


def test_every_gate_meets_one_pattern_and_is_set_once():
    multiplier = Multiplier(16, 12289)
    *patterns, sets = pattern_counts(multiplier)
    gates = sum(len(program.gates) * rows for program, rows in multiplier.rows_by_program.items())
    assert [sum(patterns), sets] == pytest.approx([gates, gates])


def test_the_cycle_model_gives_table_ii_and_the_three_stage_lengths():
    pipelines = [pipeline_of(Multiplier(degree, usual_modulus(degree)), "cryptopim") for degree in DEGREES]
    latencies = [1.1e-3 * pipeline.stages * pipeline.stage_cycles for pipeline in pipelines]
    throughputs = [1 / (1.1e-9 * pipeline.stage_cycles) for pipeline in pipelines]
    assert latencies == pytest.approx(LATENCIES, rel=1e-3)
    assert throughputs == pytest.approx(THROUGHPUTS, rel=1e-3)
    assert [pipeline_of(Multiplier(256, 7681), kind).stage_cycles for kind in PIPELINES] == [1643, 1756, 2700]
