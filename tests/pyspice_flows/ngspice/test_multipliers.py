"""A subcircuit that is called with a multiplier conducts as so many copies of it do."""

import math

import pytest
from scipy.constants import Boltzmann

from netlists.reader.user_circuit import read_user_circuit
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

PARTS = """\
.model square nmos level=1 kp=2m vto=0
.subckt inner a b
R1 a b 1k m=2
.ends
.subckt plain a b
R1 a b 1k
.ends
"""


def deck_of(body, calls, source):
    circuit = read_user_circuit(
        f"{PARTS}.subckt part a b n=2\n{body}\n.ends\n.subckt top a b\n{calls}\n.ends"
    )
    return f"multipliers\n{circuit.text}\n{source}\nX1 in 0 top\n.end"


@pytest.mark.parametrize(
    ("body", "milliamperes"),
    [
        ("R1 a b 1k m=3", 3),
        ("R1 a b 1k M = {n+1} tc1=0\nR2 a b 500", 5),
        ("M1 a a b b square w=1u l=1u m=4", 4),
        ("G1 a b a b 1m m='n'\nI1 a b 1m", 3),
        ("B1 a b I=v(a,b) / 1k", 1),
        ("B1 c b V=2*v(a,b)\nG1 a b POLY(1) c b 0 1m\nR1 a b 1k m=2", 4),
        ("R1 a b {1k*(1+v(a,b))} m=4", 2),
        ("X1 a b inner", 2),
        ("X1 a b inner m=3\nX2 a b plain", 7),
    ],
)
@pytest.mark.parametrize(
    ("calls", "copies"),
    [("X1 a b part", 1), ("X1 a b part m=1", 1), ("X1 a b part m=5\nX2 a b part", 6)],
)
def test_multipliers_multiply(body, milliamperes, calls, copies):
    with Simulator(deck_of(body, calls, "V1 in 0 1")) as spice:
        (rest,) = spice.run(SpiceRun((Analysis("op", ("v1#branch",)),)))
    assert -rest["v1#branch"][0] == pytest.approx(1e-3 * milliamperes * copies)


def test_an_element_that_names_its_subcircuits_multiplier_gets_it_once():
    with Simulator(deck_of("R1 a b 1k m={2*m}", "X1 a b part m=3", "V1 in 0 1")) as spice:
        (rest,) = spice.run(SpiceRun((Analysis("op", ("v1#branch",)),)))
    assert -rest["v1#branch"][0] == pytest.approx(6e-3)


@pytest.mark.parametrize("value", ["6k", "{6k*(1+0*v(a))}"])
def test_all_copies_of_a_resistor_are_noisy(value):
    deck = deck_of(f"R1 a b {value} m=2", "X1 a b part m=3", "I1 0 in dc 1u ac 1")
    with Simulator(deck) as spice:
        (noise,) = spice.run(SpiceRun((Analysis("noise v(in) i1 lin 1 1k 1k", ("onoise_spectrum",)),)))
    assert noise["onoise_spectrum"][0] == pytest.approx(math.sqrt(4 * Boltzmann * 300.15 * 1e3), rel=1e-4)
