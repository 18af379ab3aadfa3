"""Writes a converter's latched comparator with its clock, and the decks in which it decides alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from netlists.deck import GATE_CURRENT_TOLERANCE, Deck, spice_number
from netlists.process import Process
from netlists.subcircuit import Subcircuit

COMMON_MODE = 0.55
"""A latch's inputs lie near this fraction of the supply."""
LATCH_TOLERANCES = ".options reltol=1e-4 vntol=1e-6 bypass=1"
"""These save iterations. They move a threshold by microvolts, where the time step moves it by a hundred."""
DECIDED_VOLTS = 0.01
"""Logic takes outputs that differ by this as a 1. They are equal at rest, where 0 would never converge."""

# The timing below is in bit times.
CLOCK_RISE = 0.45
"""The latch's clock rises this far into each bit's step."""
_CLOCK_EDGE = 0.03
_CLOCK_WIDTH = 0.45
LATCHED_AT = 0.88
"""The logic keeps what the comparator shows this far into a bit's step."""
_INPUT_EDGE = 0.1
"""The input changes in this many bit times, as the DAC's does."""

INPUT_SIGNS = (-1, 1, 1, -1, -1)
"""Its input has these signs in successive bit times. A late answer then differs from an inverted one."""


@dataclass(frozen=True)
class Latch:
    """A transistor-level comparator, with the conditions under which its converter runs it."""

    subcircuit: Subcircuit
    """It has the pins ``inp inn clock outp outn vdd vss``."""
    process: Process
    common_mode: float
    """Its inputs lie near this many volts."""
    bit_time: float
    """It decides once in this many seconds."""
    lsb: float
    """The size of its converter's codes, in volts."""
    reference_resistance: float = 0.0
    """The level at ``inn`` comes through this many ohms, as it does from a ladder."""

    @property
    def parameters(self) -> dict[str, float]:
        """The values that it is sized by. Ours keeps its input capacitance, which bends a DAC."""
        return {} if self.subcircuit.origin else {"size": 1 / self.process.slowness}

    def instances(self, nodes: Mapping[str, str]) -> list[str]:
        """Return its definition and its instances, given the nodes of each instance's first five pins."""
        with_rails = {name: f"{pins} adc_vdd 0" for name, pins in nodes.items()}
        return self.subcircuit.instances(with_rails, **self.parameters)

    def supply_and_clock(self, start: float) -> list[str]:
        """Return its transistors, its supply, and a clock whose first bit time starts at so many seconds."""
        supply = spice_number(self.process.supply)
        delay = spice_number(start + CLOCK_RISE * self.bit_time)
        edge = spice_number(_CLOCK_EDGE * self.bit_time)
        width = spice_number(_CLOCK_WIDTH * self.bit_time)
        period = spice_number(self.bit_time)
        return [
            GATE_CURRENT_TOLERANCE,
            *self.process.transistors(),
            f"Vadc adc_vdd 0 {supply}",
            f"Vclock clock 0 pulse(0 {supply} {delay} {edge} {edge} {width} {period})",
        ]

    def decision_deck(self) -> Deck:
        """Return one decision on the volts of ``Vagainst``. Its outputs are ``above`` and ``below``."""
        reference = "top"
        lines = [
            self.process.temperature_line,
            *self.supply_and_clock(0.0),
            f"Vtop top 0 {spice_number(self.common_mode)}",
            "Vagainst against top 0",
        ]
        if self.reference_resistance:
            reference = "tap"
            lines.append(f"Rtap top tap {spice_number(self.reference_resistance)}")
        lines += self.instances({"comparator": f"against {reference} clock above below"})
        return Deck("One decision of a comparator", tuple(lines))

    def timing_deck(self) -> Deck:
        """Return it between ideal sources with the ``INPUT_SIGNS``. Its outputs are ``above`` and ``below``.

        The parameter ``xbarlab_bit_time`` is in seconds, and ``xbarlab_overdrive`` is the input's volts.
        """
        corners = []
        for step, sign in enumerate(INPUT_SIGNS):
            for bit_times in (step + _INPUT_EDGE, step + 1):
                corners.append(f"{{{bit_times}*xbarlab_bit_time}} {{{sign}*xbarlab_overdrive}}")
        timing = [CLOCK_RISE, _CLOCK_EDGE, _CLOCK_EDGE, _CLOCK_WIDTH, 1]
        pulse = " ".join(f"{{{bit_times}*xbarlab_bit_time}}" for bit_times in timing)
        supply = spice_number(self.process.supply)
        bit_time = spice_number(self.bit_time)
        lines = (
            self.process.temperature_line,
            GATE_CURRENT_TOLERANCE,
            f".param xbarlab_bit_time={bit_time} xbarlab_overdrive={spice_number(self.lsb)}",
            *self.process.transistors(),
            f"Vadc adc_vdd 0 {supply}",
            f"Vclock clock 0 pulse(0 {supply} {pulse})",
            f"Vtop top 0 {spice_number(self.common_mode)}",
            f"Vagainst against top pwl(0 0 {' '.join(corners)})",
            *self.instances({"comparator": "against top clock above below"}),
        )
        return Deck("Comparator", lines)
