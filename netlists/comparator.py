"""Writes a deck in which a SAR ADC's comparator decides alone, between ideal sources."""

from netlists.adc import CLOCK_EDGE, CLOCK_RISE, CLOCK_WIDTH, SarAdc
from netlists.deck import GATE_CURRENT_TOLERANCE, Deck, spice_number

INPUT_SIGNS = (-1, 1, 1, -1, -1)
"""Its input has these signs in successive bit times. A late answer then differs from an inverted one."""
_INPUT_EDGE = 0.1
"""The input changes in this many bit times, as the DAC's does."""


def comparator_deck(adc: SarAdc) -> Deck:
    """Return the comparator with the converter's clock. Its outputs are ``above`` and ``below``.

    The parameter ``xbarlab_bit_time`` is in seconds, and ``xbarlab_overdrive`` is the input's size in volts.
    """
    corners = []
    for step, sign in enumerate(INPUT_SIGNS):
        for bit_times in (step + _INPUT_EDGE, step + 1):
            corners.append(f"{{{bit_times}*xbarlab_bit_time}} {{{sign}*xbarlab_overdrive}}")
    timing = [CLOCK_RISE, CLOCK_EDGE, CLOCK_EDGE, CLOCK_WIDTH, 1]
    pulse = " ".join(f"{{{bit_times}*xbarlab_bit_time}}" for bit_times in timing)
    supply = spice_number(adc.process.supply)
    lines = (
        adc.process.temperature_line,
        GATE_CURRENT_TOLERANCE,
        f".param xbarlab_bit_time={spice_number(adc.bit_time)} xbarlab_overdrive={spice_number(adc.lsb)}",
        *adc.process.transistors(),
        f"Vadc adc_vdd 0 {supply}",
        f"Vclock clock 0 pulse(0 {supply} {pulse})",
        f"Vtop top 0 {spice_number(adc.common_mode)}",
        f"Vagainst against top pwl(0 0 {' '.join(corners)})",
        *adc.comparator_lines(),
    )
    return Deck("Comparator", lines)
