"""Draws the manual's schematics into docs/figures/."""

from collections.abc import Callable
from pathlib import Path

import schemdraw
from schemdraw import elements as elm

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
Place = tuple[float, float]


def amplifier(at: Place, feedback: str, output: str) -> None:
    """An inverting one, whose input is held at ground."""
    elm.Line().at(at).right(0.7)
    opamp = elm.Opamp().right().anchor("in1")
    elm.Line().at(opamp.in2).left(0.5)
    elm.Ground()
    elm.Dot().at(at)
    elm.Line().at(at).up(1.3)
    elm.Resistor().right().tox(opamp.out).label(feedback)
    elm.Line().toy(opamp.out).dot()
    elm.Line().right(0.6).dot(open=True).label(output, "right")


def column() -> None:
    for row, y in enumerate((0, -2.2, -4.4)):
        elm.Dot(open=True).at((0, y)).label(f"input bit {('0', '1', 'n')[row]}", "left")
        elm.Resistor().right().label("driver, word line")
        elm.Memristor().right().label("cell")
        elm.Switch().right(2.6).label("selector").dot()
        elm.Resistor().down(2.2).label("bit line", "bottom")
    elm.Line().right(1).dot(open=True).label("to the TIA", "right")


def tia() -> None:
    elm.Dot(open=True).at((0, 0)).label("bit line", "left")
    elm.Line().right(1.5).dot()
    elm.Capacitor().down(1.6).label("wire")
    elm.Ground()
    elm.Line().at((1.5, 0)).right(1.5)
    amplifier((3, 0), "feedback R ∥ C", "to the hold")


def sac() -> None:
    for weight, y in zip((1, 2, 32), (3, 1.5, 0), strict=True):
        elm.Dot(open=True).at((0, y)).label("± held read", "left")
        elm.Memristor().right().label(f"{weight} G").dot()
    elm.Line().at((3, 3)).down(3)
    elm.Line().right(1.5)
    amplifier((4.5, 0), "1 / total G", "next SAC or ADC")


def adc() -> None:
    for name, x in zip(("C", "C", "2 C", "64 C"), (0, 2, 4, 6.5), strict=True):
        elm.Dot().at((x, 0))
        elm.Capacitor().down(1.5).label(name)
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
    for number, y in ((1, 0), (2, -2)):
        elm.Dot(open=True).at((0, y)).label("pulse", "left")
        elm.Switch().right(2.5).label("p-type driver")
        elm.Memristor2().right().label(f"input {number}")
        elm.Line().toy(-1).dot()
    elm.Memristor2().right().reverse().label("output, set to 1")
    elm.Switch().right(2.5).label("n-type driver")
    elm.Ground()


def draw(parts: Callable[[], None]) -> None:
    with schemdraw.Drawing(canvas="svg", show=False, fontsize=12, bgcolor="white", margin=0.3) as drawing:
        parts()
    drawing.save(str(FIGURES / f"{parts.__name__}.svg"))


if __name__ == "__main__":
    FIGURES.mkdir(exist_ok=True)
    for circuit in (column, tia, sac, adc, gate):
        draw(circuit)
