import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.linalg import spsolve

from netlists._column import ColumnCircuit, ColumnState
from netlists._deck import call
from pyspice_flows._jobs import Analysis, Job
from pyspice_flows._simulator import Simulator

OP = (Analysis("op", ("current",)),)


def nodal_current(state, volts, word_ohms, bit_ohms):
    """Every word line pitch by pitch, the column's bit line likewise, and the other bit lines at 0 V."""
    rows, columns = state.array.shape
    word, bit = np.arange(rows * columns).reshape(rows, columns), rows * columns + np.arange(rows)
    entries, sources = [], np.zeros(rows * columns + rows)

    def join(a, b, conductance):
        entries.append((a, a, conductance))
        if b is not None:
            entries.extend([(b, b, conductance), (a, b, -conductance), (b, a, -conductance)])

    for r in range(rows):
        sources[word[r, 0]] = volts * state.active[r] / word_ohms
        join(bit[r], bit[r + 1] if r + 1 < rows else None, 1 / bit_ohms)
        for c in range(columns):
            join(word[r, c], word[r, c - 1] if c else None, 1 / word_ohms)
            join(word[r, c], bit[r] if c == state.position else None, state.array[r, c])
    i, j, values = zip(*entries, strict=True)
    return spsolve(coo_array((values, (i, j))).tocsc(), sources)[bit[-1]] / bit_ohms


def random_state(rng, shape, r_on, position):
    array = np.where(rng.random(shape) < 0.5, 1, 0.01) * rng.lognormal(0, 0.1, shape) / r_on
    return ColumnState(array, position, rng.random(shape[0]) < 0.5)


@pytest.mark.parametrize(
    ("shape", "r_on", "word", "bit"),
    [((128, 128), 1e6, 1.0, 2.5), ((128, 128), 1e4, 2.5, 0.7), ((9, 1), 1e3, 40, 3)],
)
def test_agrees_with_a_nodal_solve(shape, r_on, word, bit):
    rng, circuit = np.random.default_rng(1), ColumnCircuit(shape[0], 0.2, word, bit)
    states = [random_state(rng, shape, r_on, p) for p in (0, shape[1] // 3, shape[1] - 1)]
    with Simulator(circuit.deck(states[0]).text()) as spice:
        for state, job in [(states[0], Job(OP)), *((s, Job(OP, circuit.values(s))) for s in states[1:])]:
            current = spice.run(job)[0]["current"][0]
            assert current == pytest.approx(nodal_current(state, 0.2, word, bit), rel=1e-9, abs=0)
            assert current != pytest.approx(nodal_current(state, 0.2, bit, word), rel=1e-6, abs=0)


def test_no_wire_resistance_is_really_none():
    state = random_state(
        np.random.default_rng(2), (16, 4), 1.0, 2
    )  # A milliohm would show beside 1 ohm cells.
    with Simulator(ColumnCircuit(16, 0.2, 0, 0).deck(state).text()) as spice:
        current = spice.run(Job(OP))[0]["current"][0]
    assert current == pytest.approx(0.2 * state.array[state.active, 2].sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("r_on", "mean", "spread"), [(1e4, 28.2, 0.46), (1e5, 31.6, 0.06), (1e6, 31.96, 0.006)]
)
def test_bit_line_loss_of_32_cells(r_on, mean, spread):
    rng, circuit = np.random.default_rng(3), ColumnCircuit(128, 0.2, 0, 1.0)
    patterns = [rng.permutation(128) < 32 for _ in range(200)]
    states = [ColumnState(on[:, None] / r_on, 0, on) for on in patterns]
    with Simulator(circuit.deck(states[0]).text()) as spice:
        reads = (
            np.array([spice.run(Job(OP, circuit.values(s)))[0]["current"][0] for s in states]) * r_on / 0.2
        )
    assert reads.mean() == pytest.approx(mean, abs=0.08 if r_on < 1e6 else 0.008)
    assert reads.std() == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("ohms", [0.0, -5.0, float("nan"), float("inf")])
def test_a_resistance_that_ngspice_would_bend_is_refused(ohms):
    with pytest.raises(ValueError, match=r"ohms|cannot hold"):
        call("a", "b c", "cell", r_cell=ohms)
