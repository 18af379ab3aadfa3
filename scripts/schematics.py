"""Draws the manual's schematics into docs/figures/.

Each schemdraw element adds itself to the open drawing, and starts where the last one ended unless ``at`` says
otherwise. Lengths and positions are in schemdraw's units, in which a resistor with its leads is 3 long.
"""

from collections.abc import Callable
from pathlib import Path

import schemdraw
from schemdraw import elements as elm

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
Position = tuple[float, float]


def inverting_amplifier(summing_node: Position, feedback_label: str, output_label: str) -> None:
    """Draw an op-amp with a feedback resistor, which holds its summing node at ground."""
    elm.Line().at(summing_node).right(0.7)
    opamp = elm.Opamp().right().anchor("in1")
    elm.Line().at(opamp.in2).left(0.5)
    elm.Ground()
    elm.Dot().at(summing_node)
    elm.Line().at(summing_node).up(1.3)
    elm.Resistor().right().tox(opamp.out).label(feedback_label)
    elm.Line().toy(opamp.out).dot()
    elm.Line().right(0.6).dot(open=True).label(output_label, "right")


def column() -> None:
    """Draw three rows of a crossbar column, each with its word line, cell and selector."""
    for row_name, y in (("0", 0), ("1", -2.2), ("n", -4.4)):
        elm.Dot(open=True).at((0, y)).label(f"input bit {row_name}", "left")
        elm.Resistor().right().label("driver, word line")
        elm.Memristor().right().label("cell")
        elm.Switch().right(2.6).label("selector").dot()
        elm.Resistor().down(2.2).label("bit line", "bottom")
    elm.Line().right(1).dot(open=True).label("to the TIA", "right")


def tia() -> None:
    """Draw the transimpedance amplifier, loaded by its bit line's capacitance."""
    elm.Dot(open=True).at((0, 0)).label("bit line", "left")
    elm.Line().right(1.5).dot()
    elm.Capacitor().down(1.6).label("wire")
    elm.Ground()
    elm.Line().at((1.5, 0)).right(1.5)
    inverting_amplifier((3, 0), "feedback R ∥ C", "to the hold")


def sac() -> None:
    """Draw the shift-and-add crossbar, whose cells weight held reads into one amplifier."""
    for weight, y in ((1, 3), (2, 1.5), (32, 0)):
        elm.Dot(open=True).at((0, y)).label("± held read", "left")
        elm.Memristor().right().label(f"{weight} G").dot()
    elm.Line().at((3, 3)).down(3)
    elm.Line().right(1.5)
    inverting_amplifier((4.5, 0), "1 / total G", "next SAC or ADC")


def adc() -> None:
    """Draw the SAR converter: its binary-weighted capacitors, its comparator and its logic."""
    for capacitance, x in (("C", 0), ("C", 2), ("2 C", 4), ("64 C", 6.5)):
        elm.Dot().at((x, 0))
        elm.Capacitor().down(1.5).label(capacitance)
        elm.Switch().down(1.5).dot(open=True)
    elm.Label().at((3.25, -3.6)).label("each to the input, the reference or ground")
    elm.Line().at((0, 0)).right(8)
    comparator = elm.Opamp().right().anchor("in1").label("comparator", "top")
    elm.Line().at(comparator.in2).left(0.5)
    elm.Ground()
    elm.Line().at(comparator.out).right(0.5)
    elm.ResistorIEC().right(2).label("SAR logic")
    elm.Dot(open=True).label("code", "right")


def gate() -> None:
    """Draw an in-memory gate: two input memristors in parallel, in series with the output memristor."""
    for number, y in ((1, 0), (2, -2)):
        elm.Dot(open=True).at((0, y)).label("pulse", "left")
        elm.Switch().right(2.5).label("p-type driver")
        elm.Memristor2().right().label(f"input {number}")
        elm.Line().toy(-1).dot()
    elm.Memristor2().right().reverse().label("output, set to 1")
    elm.Switch().right(2.5).label("n-type driver")
    elm.Ground()


def save_schematic(draw_circuit: Callable[[], None]) -> None:
    """Save what a function draws as an SVG file of the function's name."""
    with schemdraw.Drawing(canvas="svg", show=False, fontsize=12, bgcolor="white", margin=0.3) as drawing:
        draw_circuit()
    drawing.save(str(FIGURES / f"{draw_circuit.__name__}.svg"))


if __name__ == "__main__":
    FIGURES.mkdir(exist_ok=True)
    for circuit in (column, tia, sac, adc, gate):
        save_schematic(circuit)
