"""Netlists as other tools save them, held against ngspice's own reading of a plain one."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netlists.reader.checks import check_library
from netlists.reader.statements import NetlistError, read_statements
from netlists.reader.user_circuit import read_user_circuit
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator


def ohms_of(text):
    """The resistance between the two pins of a file's subcircuit."""
    drawn = read_user_circuit(text)
    (name,) = drawn.top_subcircuits
    with Simulator(f"* test\n{drawn.text}\nIprobe 0 in 1\nXprobed in 0 {name}\n.end\n") as spice:
        return spice.run(SpiceRun((Analysis("op", ("in",)),)))[0]["in"][0]


def subcircuit(body):
    return f".subckt part a b\n{body}\n.ends\n"


@pytest.mark.parametrize(
    ("body", "ohms"),
    [
        ("R1 a b 4k7", 4700),
        ("R1 a b 4K7Ω", 4700),
        ("R1 a b 4R7", 4.7),
        ("R1 a b 1Meg5", 1.5e6),
        ("R1 a b 2x", 2e6),
        ("R1 a b 2\nR2 a gnd! 2", 1),
        ("R1 a $N_0001 1k\nR2 $N_0001 b {1000/pi}", 1000 + 1000 / math.pi),
        ("R1 a b 1\nG1 b a VALUE={LIMIT(v(a,b), 2, -2)/4 + IF(v(a)>1, 0.25, 0)}", 5 / 3),
        ("R1 a b 1\nG1 b a VALUE={LIMIT(v(a)/2+5, -2, 2)}", 3),
        ("R1 a b {2>1?3:4}", 3),
        (".param r 2k2\nR1 a b {2*r+1k5}", 5900),
        ("G1 a b a b 500\N{GREEK SMALL LETTER MU}", 2000),
        ("G1 b a a b \N{MINUS SIGN}500\N{MICRO SIGN}", 2000),
        ("R1 a b {1e6*1mil}", 25.4),
        (".param c=5aF\nR1 a b {c*1e18}", 5),
        ("R1 a b 1\nI1 b a 2A", 3),
        ("R1 a 3V3 1k TC=0,0\nR2 3V3 b 1k\nB1 a b I=V(a,3V3)/1k", 1000),
        ("R1 a 1a 1k\nR2 1a b 1k\nG1 a b VALUE={v(1a)*1m}", 1000),
        ("R1 a b 10\nD1 b a 1N4148\n.model 1N4148 D(Is=2.52n Iave=200m mfg=OnSemi type=silicon)", 10),
        ("R1 a b 1k tol=1 pwr=0.1 noiseless", 1000),
    ],
)
def test_a_value_is_what_its_author_meant(body, ohms):
    assert ohms_of(subcircuit(body)) == pytest.approx(ohms, rel=1e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("R1 a b 2M2", "milli"),
        ("R1 a b 1MΩ", "milli"),
        ("X1 a b other r = 1M", "milli"),
        ("C1 a b 1F", "femto"),
        (".param x=10a", "atto"),
        ("R1 a b 4,7k", "decimal comma"),
        ("R1 a b 1 000", "two values"),
        ("R1 a b 1_000", "no further than 1"),
        ("R1 a b 1.000.000", "no further than 1.000"),
        ("G1 a b a b 1000?", "no further than 1000"),
        ("C1 a b 10\N{REPLACEMENT CHARACTER}F", "no further than 10"),
        ("R1 a b 4.7k5", "drop the digits"),
        ("R1 a b 0", "milliohm"),
        ("R1 a vdd! 1", "nothing drives vdd!"),
        ("R1 A b 1", "differ only in case"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_line(line, cause):
    with pytest.raises(NetlistError, match=f"line 4, .*{cause}"):
        read_user_circuit(subcircuit(f"R0 a b 1\n* a comment\n{line}"))


LTSPICE = r"""* C:\Users\me\bench.asc
XU1 in 0 part params: r=2k
V1 in 0 PULSE(0 1 0 1n 1n 1M) Rser=1
R§9 in 0 1

* block symbol definitions
.subckt part a b params: r=1k
R§1 a N001 {r} ; 1M, see Fig. 3a
R2 N001 b 1k
.ends part

.model NMOS NMOS
.tran 1m
.step param x 1 2 1
.ic v(in)=1
.backanno
.end
"""
XSCHEM = """** sch_path: /home/me/part.sch
**.subckt part a
*+ b
*.iopin a
*.iopin b
R1 a net1 1k m=1
x1 net1 b inner
**** begin user architecture code
.control
tran 1n 1M
.endc
**** end user architecture code
**.ends

* expanding   symbol:  inner.sym # of pins=2
.subckt inner p n
R1 p n 1k
.ends
.GLOBAL GND
.end
"""
KICAD = """.title KiCad schematic
.subckt part
+       /a ; input
+       /b ; output

R1 /a Net-_R1-Pad2_ 1k5
R2 Net-_R1-Pad2_ /b 500R
.ends
.save all
.probe alli
"""
CADENCE = """simulator lang = spice
.GLOBAL vdd!
.TEMP 25.0
.PARAM
.OPTION
+    ARTIST=2
+    INGOLD=2 TEMP=25
.subckt inner p n rval=1e3
r0 p n rval $[RP]
.ends inner
// Cell name: part
.subckt part (a b)
xi0 a net<1> / inner \\
    rval=1.5e3
xi1 net<1> b inner rval='1e3/2'
.ends part
.END
"""
BIASED = "My resistor\n.global bias\nVb high 0 2m\nRa high bias 1\nRb bias 0 1\n"
BIASED += subcircuit("B1 a b I=v(a,b)*(v(bias)/2+1e-12)")


@pytest.mark.parametrize("text", [LTSPICE, XSCHEM, KICAD, CADENCE, BIASED], ids=range(5))
def test_files_run_as_their_tools_save_them(text):
    assert ohms_of(text) == pytest.approx(2000)


def test_what_is_left_out_is_recorded_but_for_the_title():
    assert [element.head for element in read_user_circuit(LTSPICE).test_bench] == ["xu1", "v1", "r§9"]
    assert [statement.line for statement in read_user_circuit(CADENCE).temperatures] == [3, 5]
    assert read_user_circuit(BIASED).test_bench == ()


@pytest.mark.parametrize(
    "source",
    [
        "E1 c 0 POLY(2) (a,b) (d,0) 1 2 3 4 5 6 7 8 9 10",
        "G1 0 c poly(3) a b d 0 a d 1m 2MA {2*3} 4 5 6 7 8 9 10 11",
        "F1 0 c POLY(2) Vd Ve 1 2 3 4 5 6",
        "H1 c 0 POLY(1) Ve 0 2 3",
        "E1 c 0 a b 1 2 3",
    ],
)
def test_a_polynomial_source_gives_what_ngspices_own_does(source):
    text = subcircuit(f"R1 a b 1.5\nVd d 0 0.7\nVe e d 0.2\nRe e 0 3\nRc c 0 1\n{source}")
    assert "VALUE" in read_user_circuit(text).text
    volts = []
    for netlist in (text, read_user_circuit(text).text):
        with Simulator(f"* test\n{netlist}\nI1 0 in 1\nX1 in 0 part\n.end\n") as spice:
            volts.append(spice.run(SpiceRun((Analysis("op", ("x1.c",)),)))[0]["x1.c"][0])
    assert volts[1] == pytest.approx(volts[0], rel=1e-6)


def test_an_included_file_is_written_out_only_if_it_needs_mending():
    files = {"/plain": ".model d1 D(CJO=10F)\n.end", "/nested": '.include "/body"', "/body": "R1 a b 4k7"}
    text = '.include "/plain"\n' + subcircuit('.include "/nested"')
    assert (
        read_user_circuit(text, files.get).text == '.include "/plain"\n' + subcircuit("R1 a b 4.7k").strip()
    )
    files["/plain"] += "\nIbench 0 in 1u"
    drawn = read_user_circuit(text, files.get)
    assert ("/plain" in drawn.text, [element.head for element in drawn.test_bench]) == (False, ["ibench"])
    with pytest.raises(NetlistError, match="includes itself"):
        read_user_circuit(text, (files | {"/body": '.include "/nested"'}).get)


def test_spectres_own_language_is_named():
    with pytest.raises(NetlistError, match=r"line 3, .*Spectre"):
        read_user_circuit("// Generated for: spectre\nsimulator lang=spectre\nglobal 0\n")


def test_a_library_is_refused_only_for_what_ngspice_alone_misreads():
    check_library(
        read_statements("R1 3V3 1a 10M\nC1 a b 10F $ 4k7\nD1 a b 1N4148\nC2 a b 1\N{MICRO SIGN}", "lib")
    )
    for value in ("4k7", "1\N{GREEK SMALL LETTER MU}", "1x"):
        with pytest.raises(NetlistError, match="line 2"):
            check_library(read_statements(f"* parts\nR1 a b {value}"))


COMMENTS = st.text(st.characters(exclude_characters="\n"), max_size=12) | st.sampled_from(
    ["1M \\", '"', "3a"]
)
BREAKS = st.sampled_from([" ", "\t", "\n+ ", "\n+", " \\\n", " \\\\\n  ", "\n\n* {}\n+ ", " ;{}\n+ "])
ENDINGS = st.sampled_from(["\n", " $ {}\n", ";{}\n", " //{}\n", "\n*{}\n"])


@given(st.data())
def test_comments_and_continuations_change_no_statement(data):
    plain = subcircuit("R1 a c 4.7k noisy=0\nX1 c b other gain={2*3}")
    text = ""
    for line in plain.splitlines():
        *words, last = line.split()
        text += "".join(word + data.draw(BREAKS).format(data.draw(COMMENTS)) for word in words)
        text += last + data.draw(ENDINGS).format(data.draw(COMMENTS))
    assert read_user_circuit(text).text.split() == plain.split()
