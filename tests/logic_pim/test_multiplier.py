import math

import numpy as np
import pytest

from device_models.vteam import GATE_FAULTS
from logic_pim._gates import Builder, Strikes
from logic_pim.arithmetic import REDUCTIONS, Arithmetic, programs
from logic_pim.failures import (
    ProductExperiment,
    _table,
    exposures,
    failure_rate,
    pattern_counts,
    wrong_trials,
)
from logic_pim.ntt import Multiplier, usual_modulus
from logic_pim.pipeline import PIPELINES, pipeline_of

# CryptoPIM's Table II: microseconds and products a second, from degree 256 up.
LATENCIES = 68.67, 75.90, 83.12, 363.60, 392.69, 421.78, 450.87, 479.95
THROUGHPUTS = [553_311] * 3 + [137_511] * 5


@pytest.mark.parametrize("degree", [1 << n for n in range(8, 16)])
def test_the_transform_of_gates_equals_a_schoolbook_product(degree):
    q, rng = usual_modulus(degree), np.random.default_rng(degree)
    a, b = rng.integers(q, size=(2, degree))
    a[:4], b[-4:], places = q - 1, q - 1, rng.choice(degree, 256, replace=False)
    wrapped = np.concatenate([b, -b])
    assert Multiplier(degree, q)(a, b)[places].tolist() == [
        a @ wrapped[k - np.arange(degree)] % q for k in places
    ]


@pytest.mark.parametrize("q", REDUCTIONS)
def test_reductions_give_residues(q):
    gates, rng = Arithmetic(q, q.bit_length() + 1), np.random.default_rng(0)
    sums = (
        np.arange(2 * q - 1) if q < 1e5 else np.append(rng.integers(2 * q - 1, size=50_000), [q, 2 * q - 2])
    )
    assert np.array_equal(gates.program(gates.barrett(gates.operands[0]))(sums), sums % q)
    a, b, w = np.hstack([rng.integers(q, size=(3, 4000)), (q - 1) * np.indices((2, 2, 2)).reshape(3, -1)])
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
    gates = Builder(1, 1)
    places = np.array([(0, row, kind) for row in range(4) for kind in range(4)])
    strikes = Strikes(places, np.zeros(16), _table([str(own) == fault for own in GATE_FAULTS]))
    assert (
        gates.program([gates.nor(0, 1)])(np.arange(4) >> 1, np.arange(4) & 1, strikes=strikes).tolist()
        == outputs
    )


@pytest.mark.parametrize("fault", ["nor 01, output", "not 1, output", "set, output", "nor 00, input"])
@pytest.mark.parametrize("trials", [400, pytest.param(2500, marks=pytest.mark.slow)])
def test_sampled_products_fail_as_single_faults_predict(agrees, fault, trials):
    """400 trials show a fault rate that is 30% off, and 2,500 one that is 12% off."""
    multiplier, own = Multiplier(16, 7681), np.array([str(own) == fault for own in GATE_FAULTS])
    products = ProductExperiment(multiplier, 2, tuple(0.4 * own / (exposures(multiplier) @ own)), seed=1)
    failures = wrong_trials(products, range(trials)).sum()
    assert agrees(failures, trials, failure_rate(products), math.inf)
    assert not agrees(failures, trials, 1 - math.exp(-0.4), math.inf)


def test_every_gate_meets_one_pattern_and_is_set_once():
    multiplier = Multiplier(16, 12289)
    *patterns, sets = pattern_counts(multiplier)
    assert [sum(patterns), sets] == pytest.approx(
        [sum(len(p.gates) * rows for p, rows in multiplier.rows.items())] * 2
    )


def test_the_cycle_model_gives_table_ii_and_the_three_stage_lengths():
    lines = [pipeline_of(Multiplier(1 << n, usual_modulus(1 << n)), "cryptopim") for n in range(8, 16)]
    assert [1.1e-3 * own.stages * own.stage_cycles for own in lines] == pytest.approx(LATENCIES, rel=1e-3)
    assert [1 / (1.1e-9 * own.stage_cycles) for own in lines] == pytest.approx(THROUGHPUTS, rel=1e-3)
    assert [pipeline_of(Multiplier(256, 7681), kind).stage_cycles for kind in PIPELINES] == [1643, 1756, 2700]
