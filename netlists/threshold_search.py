"""Writes the search with which a SAR ADC's bench finds its latch's threshold.

A latch shows no analog value, so its offset cannot be read off a node. After the conversion it goes on
deciding, against a fine level that is moved by bisection. The DAC stays as it is, so kickback counts.
"""

from dataclasses import dataclass
from typing import Self

from netlists.deck import built_in_circuit, instance_line

_WIDE_STEPS = 12
_WIDE_SPAN_VOLTS = 0.128
_WIDE_SPAN_CODES = 3
"""A wide search spans ``_WIDE_SPAN_VOLTS``, and this many codes more."""
_NARROW_STEPS = 7
_NARROW_SPAN_CODES = 1.1
_NARROW_SPAN_SIGMAS = 5
"""A narrow search spans ``_NARROW_SPAN_CODES``, and this many sigmas of the comparator's noise more."""
_SETTLING_BIT_TIMES = 0.42
"""After its last step, a search ends just before the latch's clock would rise again."""

POSITION_NODE = "search_position"


@dataclass(frozen=True)
class ThresholdSearch:
    """A bisection of ``span`` volts in ``steps`` decisions, around the middle of the converted code."""

    steps: int
    span: float

    @classmethod
    def wide(cls, lsb: float) -> Self:
        """Return the search that serves even where the converter has clipped. ``lsb`` is in volts."""
        return cls(_WIDE_STEPS, _WIDE_SPAN_VOLTS + _WIDE_SPAN_CODES * lsb)

    @classmethod
    def narrow(cls, lsb: float, noise_sigma: float) -> Self:
        """Return the search within the code that the conversion has found. Both arguments are in volts."""
        return cls(_NARROW_STEPS, _NARROW_SPAN_CODES * lsb + _NARROW_SPAN_SIGMAS * noise_sigma)

    @property
    def bit_times(self) -> float:
        """How long it lasts, counted in bit times."""
        return self.steps + _SETTLING_BIT_TIMES

    @property
    def values(self) -> dict[str, float]:
        """What to alter in a loaded deck, so that it makes this search in place of another."""
        return {"e.xsearch.espan gain": self.span}

    def has_found(self, position: float) -> bool:
        """Return whether the latch decided both ways, given the last value of ``POSITION_NODE``."""
        last_step = 2.0 ** -(self.steps + 1)
        return abs(position) < 0.5 - 2 * last_step

    def elements(self, start: float, bit_time: float, lsb: float) -> list[str]:
        """Return the logic that moves the node ``fine`` from ``start`` on. Times are in seconds."""
        nodes = f"keep fine {POSITION_NODE}"
        parameters = {"t_bit": bit_time, "start": start, "centre": lsb / 2, "span": self.span}
        return [
            built_in_circuit("threshold_search"),
            instance_line("search", nodes, "threshold_search", **parameters),
        ]
