from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.linalg import spsolve

from netlists.array import CrossbarArray
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import instance_line
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

OP = (Analysis("op", ("current",)),)


def read(circuit, states):
    """Each state's selected rows are driven."""
    with Simulator(circuit.deck(states[0], states[0].selected).text()) as spice:
        drives = ({f"v{row}": 0.2 * on for row, on in enumerate(state.selected.tolist())} for state in states)
        jobs = [
            SpiceRun(OP, circuit.values(state) | drive) for state, drive in zip(states, drives, strict=True)
        ]
        return np.array([spice.run(job)[0]["current"][0] for job in [SpiceRun(OP), *jobs[1:]]])


def nodal_current(state, volts, word_ohms, bit_ohms, driver=0):
    """Every word line pitch by pitch, the column's bit line likewise, and the other bit lines at 0 V."""
    rows, columns = state.array.shape
    word = np.arange(rows * columns).reshape(rows, columns)
    bit = rows * columns + np.arange(rows)
    entries = []
    sources = np.zeros(rows * columns + rows)

    def join(a, b, conductance):
        entries.append((a, a, conductance))
        if b is not None:
            entries.extend([(b, b, conductance), (a, b, -conductance), (b, a, -conductance)])

    for r in range(rows):
        sources[word[r, 0]] = volts * state.selected[r] / (word_ohms + driver)
        join(bit[r], bit[r + 1] if r + 1 < rows else None, 1 / bit_ohms)
        for c in range(columns):
            join(word[r, c], word[r, c - 1] if c else None, 1 / (word_ohms + driver * (c == 0)))
            join(word[r, c], bit[r] if c == state.position else None, state.array[r, c])
    i, j, values = zip(*entries, strict=True)
    return spsolve(coo_array((values, (i, j))).tocsc(), sources)[bit[-1]] / bit_ohms


def random_state(rng, shape, r_on, position):
    array = np.where(rng.random(shape) < 0.5, 1, 0.01) * rng.lognormal(0, 0.1, shape) / r_on
    return ColumnState(array, position, rng.random(shape[0]) < 0.5)


@pytest.mark.parametrize(
    ("shape", "r_on", "word", "bit", "driver"),
    [
        pytest.param((128, 128), 1e6, 1.0, 2.5, 0, marks=pytest.mark.slow),
        pytest.param((128, 128), 1e4, 2.5, 0.7, 30, marks=pytest.mark.slow),
        ((9, 1), 1e3, 40, 3, 0),
        ((12, 9), 1e4, 2.5, 0.7, 30),
    ],
)
def test_agrees_with_a_nodal_solve(shape, r_on, word, bit, driver):
    rng = np.random.default_rng(1)
    circuit = ColumnCircuit(shape[0], 0.2, word, bit, driver)
    states = [random_state(rng, shape, r_on, p) for p in (0, shape[1] // 3, shape[1] - 1)]
    for state, current in zip(states, read(circuit, states), strict=True):
        assert current == pytest.approx(nodal_current(state, 0.2, word, bit, driver), rel=1e-9, abs=0)
        assert current != pytest.approx(nodal_current(state, 0.2, bit, word, driver), rel=1e-6, abs=0)
        lone = CrossbarArray(circuit, state.array).isolated_column_currents(
            0.2 * state.selected[None], state.position
        )
        assert lone[0] == pytest.approx(current, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("shape", "word", "driver"),
    [pytest.param((64, 64), 2.5, 0, marks=pytest.mark.slow), ((12, 7), 4.0, 50), ((5, 9), 0, 50)],
)
def test_the_array_solver_agrees_with_ngspice(shape, word, driver):
    state = random_state(np.random.default_rng(4), shape, 1e4, 0)
    array = CrossbarArray(ColumnCircuit(shape[0], 0.2, word, 1.0, driver), state.array)
    volts = 0.2 * state.selected
    with Simulator(array.deck(volts).text()) as spice:
        run = spice.run(SpiceRun((Analysis("op", tuple(f"vout{c}#branch" for c in range(shape[1]))),)))[0]
    assert array.currents(volts[None])[0] == pytest.approx(
        np.hstack(list(run.values())), rel=1e-9 if word else 1e-6, abs=0
    )


def test_a_nonlinear_cell_follows_its_sinh_curve():
    state = ColumnState(np.array([[1e-4]]), 0, np.array([True]))
    circuit = ColumnCircuit(1, 0.2, 0, 5e3, nonlinearity=2)
    (current,) = read(circuit, [state])
    assert current == pytest.approx(0.2e-4 * np.sinh(2 * (0.2 - 5e3 * current) / 0.2) / np.sinh(2), rel=1e-6)


def test_selectors_add_a_little_resistance_and_cut_off_other_rows():
    circuit = ColumnCircuit(4, 0.2, 0, 0, selector=Subcircuit.built_in("selector"))
    state = ColumnState(np.full((4, 1), 1e-6), 0, np.array([True, False, False, False]))
    with Simulator(circuit.deck(state, np.ones(4, dtype=bool)).text()) as spice:
        current = spice.run(SpiceRun(OP))[0]["current"][0]
        mismatched = replace(circuit, process=Process(mismatch=2.5e-9))
        sigmas = [parameter.sigma for parameter in mismatched.mismatch_parameters(spice.transistors)]
    assert 2e3 < 0.2 / current - 1e6 < 2e4
    assert sigmas == pytest.approx([2.5e-9 / np.sqrt(2 * 64e-9 * 32e-9)] * 4)


def test_no_wire_resistance_is_really_none():
    # A milliohm would show beside 1 ohm cells.
    state = random_state(np.random.default_rng(2), (16, 4), r_on=1.0, position=2)
    (current,) = read(ColumnCircuit(16, 0.2, 0, 0), [state])
    assert current == pytest.approx(0.2 * state.array[state.selected, 2].sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("r_on", "mean", "spread"), [(1e4, 28.2, 0.46), (1e5, 31.6, 0.06), (1e6, 31.96, 0.006)]
)
def test_ir_drop_of_32_cells_on_a_bit_line(r_on, mean, spread):
    rng = np.random.default_rng(3)
    circuit = ColumnCircuit(128, 0.2, 0, 1.0)
    patterns = [rng.permutation(128) < 32 for _ in range(200)]
    states = [ColumnState(on[:, None] / r_on, 0, on) for on in patterns]
    reads = read(circuit, states) * r_on / 0.2
    assert reads.mean() == pytest.approx(mean, abs=0.08 if r_on < 1e6 else 0.008)
    assert reads.std() == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("ohms", [0.0, -5.0, float("nan"), float("inf")])
def test_a_resistance_that_ngspice_would_bend_is_refused(ohms):
    with pytest.raises(ValueError, match=r"ohms|cannot hold"):
        instance_line("a", "b c", "cell", r_cell=ohms)
