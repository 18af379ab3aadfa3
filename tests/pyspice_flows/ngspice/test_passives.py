"""Resistors and capacitors whose values are expressions, in a user's file and in a library."""

import math

import pytest
from scipy.constants import Boltzmann

from netlists.reader.user_circuit import read_user_circuit
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

HEADER = """\
.param hidden='temper'
.subckt part a b hidden=1e5
.param long=7e-5 warm='1+0.01*(temper-27)'
.param hot='1e5*warm'
.func drifted(ohms) {ohms*(1+0.01*(temper-27))}
.model poly r
.model well r tc1=0.02
.model mim c
"""


@pytest.fixture(params=["user's file", "library"])
def deck_around(request, tmp_path):
    def deck(element, multiplier, source):
        text = f"{HEADER}{element}\n.ends\n"
        if request.param == "library":
            (tmp_path / "parts.lib").write_text(text)
            text = f'.include "{tmp_path / "parts.lib"}"'
        else:
            text = read_user_circuit(text).text
        return f"part\n{text}\n.temp 77\n{source}\nX1 top 0 part m={multiplier}\n.end"

    return deck


@pytest.mark.parametrize(
    ("element", "multiplier", "ohms"),
    [
        ("R1 a b poly l=long w=1u r='1e5*(1+0*v(a,b))'", 1, 1e5),
        ("R1 a b r = {1e5*warm*(1+0*abs(v(a, b)))}", 4, 1.5e5 / 4),
        ("R1 a b {1e5*(1+0*v(a))} m=2", 3, 1e5 / 6),
        ("R1 a b {1e5*(1+0.01*(temper-27))}", 2, 1.5e5 / 2),
        ("R1 a b poly l={long} w=1u r={1e5*warm}", 1, 1.5e5),
        ("R1 a b poly l={long} r={1e5*(1+0*v(a))} tc1=0", 1, 1e5),
        ("R1 a b r={1e5*(1+0*v(a))} tc1=0.01 tc2={2e-4}", 4, 2e5 / 4),
        ("R1 a b r={1e5*(1+0*v(a))} tc1=-1m dtemp=50", 2, 0.9e5 / 2),
        ("R1 a b {Hot}", 4, 1.5e5 / 4),
        ("R1 a b {drifted(1e5)}", 3, 1.5e5 / 3),
        ("R1 a b well r={hidden}", 2, 2e5 / 2),
    ],
)
def test_a_resistor_has_its_value_and_its_thermal_noise(deck_around, element, multiplier, ohms):
    analyses = (Analysis("op", ("top",)), Analysis("noise v(top) i1 lin 1 1k 1k", ("onoise_spectrum",)))
    with Simulator(deck_around(element, multiplier, "I1 0 top dc 1u ac 1")) as spice:
        rest, noise = spice.run(SpiceRun(analyses))
    assert rest["top"][0] == pytest.approx(1e-6 * ohms)
    assert noise["onoise_spectrum"][0] == pytest.approx(math.sqrt(4 * Boltzmann * 350.15 * ohms), rel=1e-4)


@pytest.mark.parametrize(
    ("coefficients", "ohms"), [("TC=0.01", 1.5e5), ("tc=0.01 dtemp=50", 2e5), ("tc=0.01,2e-4", 2e5)]
)
@pytest.mark.parametrize("value", ["100k", "{1e5*(1+0*v(a))}"])
@pytest.mark.parametrize("deck_around", ["user's file"], indirect=True)
def test_pspices_temperature_coefficients_count(deck_around, value, coefficients, ohms):
    with Simulator(deck_around(f"R1 a b {value} {coefficients}", 1, "I1 0 top dc 1u")) as spice:
        (rest,) = spice.run(SpiceRun((Analysis("op", ("top",)),)))
    assert rest["top"][0] == pytest.approx(1e-6 * ohms)


def test_a_resistor_can_still_be_noiseless(deck_around):
    deck = deck_around("R1 a b poly l={long} r={1e5*(1+0*v(a))} noisy=0", 1, "I1 0 top dc 1u ac 1")
    with Simulator(deck) as spice:
        (noise,) = spice.run(SpiceRun((Analysis("noise v(top) i1 lin 1 1k 1k", ("onoise_spectrum",)),)))
    assert noise["onoise_spectrum"][0] == 0


@pytest.mark.parametrize("multiplier", [1, 3])
def test_a_capacitor_that_follows_its_voltage_charges_by_the_closed_form(deck_around, multiplier):
    """With C = C0 (1 + v), a charge Q leaves v + v²/2 = Q / C0. Here Q is 1 pC, and C0 is 1.5 pF."""
    source = (
        "I1 0 top pwl(0 0 1n 1m 2n 0)\nR1 top 0 1e9\n.options reltol=1e-6 vntol=1e-9 abstol=1e-15 method=gear"
    )
    deck = deck_around("C1 a b mim l={long} w=1u c='1e-12*warm*(1+v(a,b))'", multiplier, source)
    with Simulator(deck) as spice:
        (transient,) = spice.run(SpiceRun((Analysis("tran 10p 4n", ("time", "top"), end=4e-9),)))
    assert transient["top"][-1] == pytest.approx(math.sqrt(1 + 2 / (1.5 * multiplier)) - 1, rel=2e-3)
