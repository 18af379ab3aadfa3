import pytest

from netlists.reader.ideal_sources import has_source_across
from netlists.reader.statements import read_statements

PARTS = """
.subckt buffer a b
e1 b 0 a 0 1
.ends
.subckt floating a b ref
b1 b ref v=v(a)
.ends
.subckt wrapped p q
x1 p q buffer
.ends
.subckt unused in out
e1 out 0 in 0 1
.ends
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("e1 out 0 in 0 1", True),
        ("h1 0 out vsense 1k", True),
        ("x1 in out buffer", True),
        ("x1 in out wrapped", True),
        ("x1 in out 0 floating", True),
        ("x1 out in buffer", False),
        ("x1 in inner buffer\nr1 inner out 100", False),
        ("b1 out 0 i=v(in)", False),
        ("r1 in out 1k", False),
        ("x1 in out tia", False),
    ],
)
def test_a_source_is_found_only_if_it_holds_the_output(body, expected):
    statements = read_statements(f".subckt tia in out\n{body}\n.ends{PARTS}")
    assert has_source_across(statements, "tia", {"out", "0"}) is expected
