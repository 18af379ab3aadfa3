"""One read from the row drivers to the code, as one circuit: columns, their TIAs, maybe a SAC, and an ADC."""

from dataclasses import dataclass

from netlists.adc import SarAdc
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.own_adc import OwnAdc
from netlists.sac import Sac
from netlists.tia import Tia

_GAP = 5e-12
"""Seconds between one stage's last sample and the next one's start."""


@dataclass(frozen=True)
class Chain:
    """Each stage, a column's number or ``sac``, ends in an averaging hold ``Xavg<stage>`` with a trim."""

    column: ColumnCircuit
    tia: Tia
    sac: Sac | None
    weights: tuple[int, ...]
    """The SAC's, or (1,)."""
    adc: SarAdc | OwnAdc | None
    settling_time: float
    read_time: float

    @property
    def stages(self) -> list[str]:
        return [*map(str, range(len(self.weights))), *["sac"] * bool(self.sac)]

    @property
    def analog_time(self) -> float:
        return (self.read_time + _GAP) * (2 if self.sac else 1)

    @property
    def duration(self) -> float:
        return self.analog_time + (self.adc.duration(search=True) if self.adc else 0)

    def _hold(self, stage: str, start: float) -> str:
        window = {"start": start + self.settling_time, "end": start + self.read_time}
        return instance_line(f"avg{stage}", f"out{stage} held{stage}", "average", **window)

    def deck(self, state: ColumnState) -> Deck:
        lines = ["Vstep step 0 dc 0 pwl(0 0 1e-12 1)", "Iprobe 0 sum0 dc 0 ac 1", built_in_circuit("average")]
        lines += [f"Ein{row} in{row} 0 step 0 0" for row in range(self.column.rows)]
        for p in range(len(self.weights)):
            lines += [*self.column.elements(state, f"column{p}", f"{p}_"), f"Vsense{p} column{p} sum{p} 0"]
            lines += [*self.tia.elements(f"tia{p}", f"sum{p}", f"out{p}"), self._hold(str(p), 0.0)]
        if self.sac:
            start, feeds = self.read_time + _GAP, [f"feed{p}" for p in range(len(self.weights))]
            lines.append(f"Vlater later 0 pwl(0 0 {spice_number(start)} 0 {spice_number(start + 1e-12)} 1)")
            lines += [f"B{feed} {feed} 0 V=v(held{p})*v(later)" for p, feed in enumerate(feeds)]
            lines += self.sac.cells("sac", feeds, self.weights)
            lines += [
                *self.sac.tia(self.weights).elements("tiasac", "sumsac", "outsac"),
                self._hold("sac", start),
            ]
        if self.adc:
            lines += self.adc.elements(f"held{self.stages[-1]}", self.analog_time, search=True)
        # Gate currents in the first tiny steps are all rounding error at a tighter abstol.
        return Deck("One read, from the rows to the code", (*lines, ".options trtol=1e9 abstol=1e-10"))
