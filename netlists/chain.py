"""Writes one read as a single circuit, from the row drivers to the code: columns, TIAs, SAC and ADC."""

from dataclasses import dataclass

from netlists.adc import SarAdc
from netlists.column import ColumnCircuit, ColumnState
from netlists.deck import GATE_CURRENT_TOLERANCE, Deck, built_in_circuit, instance_line, spice_number
from netlists.flash import FlashAdc
from netlists.own_adc import OwnAdc
from netlists.sac import Sac
from netlists.tia import Tia

_STAGE_GAP = 5e-12
"""This many seconds lie between one stage's last sample and the next stage's start."""
_RISE_TIME = 1e-12
"""The SAC's inputs rise in this many seconds, as the rows' do."""


@dataclass(frozen=True)
class Chain:
    """The blocks of one read: a column and a TIA for each bit slice, and optionally a SAC and an ADC.

    Each amplifier is a stage, named by its column's number or ``sac``. Its output ``out<stage>`` passes
    through ``Xavg<stage>``, an averaging hold with a trim, to the node ``held<stage>``.
    """

    column: ColumnCircuit
    tia: Tia
    sac: Sac | None
    weights: tuple[int, ...]
    """The SAC's weight for each column, or (1,) without a SAC."""
    adc: SarAdc | FlashAdc | OwnAdc | None
    settling_time: float
    """A TIA settles, or an integrator is reset, for this many seconds after its stage starts."""
    read_time: float
    """A hold stops averaging this many seconds after its stage starts."""

    @property
    def stages(self) -> list[str]:
        """The names of the stages: the columns' numbers, and then ``sac`` if there is one."""
        stages = [str(bit_slice) for bit_slice in range(len(self.weights))]
        if self.sac:
            stages.append("sac")
        return stages

    @property
    def _stage_time(self) -> float:
        """The time from the start of one stage to the start of the next, in seconds."""
        return self.read_time + _STAGE_GAP

    @property
    def analog_time(self) -> float:
        """The time at which the last stage's output is held and the ADC starts, in seconds."""
        if self.sac:
            return 2 * self._stage_time
        return self._stage_time

    @property
    def duration(self) -> float:
        """The time that the whole read takes, in seconds."""
        if isinstance(self.adc, SarAdc | FlashAdc):
            return self.analog_time + self.adc.duration(self.adc.wide_search)
        if self.adc:
            return self.analog_time + self.adc.duration()
        return self.analog_time

    def deck(self, state: ColumnState) -> Deck:
        """Return the whole read, with every column in this state.

        All rows start out grounded. A bench drives row r by setting the gain of ``Ein<r>`` to its voltage.
        """
        lines = [
            "Vstep step 0 dc 0 pwl(0 0 1e-12 1)",
            "Iprobe 0 sum0 dc 0 ac 1",
            built_in_circuit("average"),
        ]
        lines += [f"Ein{row} in{row} 0 step 0 0" for row in range(self.column.rows)]
        for bit_slice in range(len(self.weights)):
            lines += self._column_stage(state, bit_slice)
        if self.sac:
            lines += self._sac_stage(self.sac)
        adc_input = f"held{self.stages[-1]}"
        if isinstance(self.adc, SarAdc | FlashAdc):
            lines += self.adc.elements(adc_input, self.analog_time, self.adc.wide_search)
        elif self.adc:
            lines += self.adc.elements(adc_input, self.analog_time)
        lines += [".options trtol=1e9", GATE_CURRENT_TOLERANCE]
        return Deck("One read, from the rows to the code", tuple(lines))

    def _column_stage(self, state: ColumnState, bit_slice: int) -> list[str]:
        """Return one column with its TIA and hold. ``Vsense<bit_slice>`` measures the column's current."""
        column_output = f"column{bit_slice}"
        tia_input = f"sum{bit_slice}"
        return [
            *self.column.elements(state, column_output, tag=f"{bit_slice}_"),
            f"Vsense{bit_slice} {column_output} {tia_input} 0",
            *self.tia.elements(f"tia{bit_slice}", tia_input, f"out{bit_slice}"),
            self._hold(str(bit_slice), self.tia, start=0.0),
        ]

    def _sac_stage(self, sac: Sac) -> list[str]:
        """Return the SAC with its TIA and hold. Its inputs stay at 0 until the columns' outputs are held."""
        start = self._stage_time
        lines = [f"Vlater later 0 pwl(0 0 {spice_number(start)} 0 {spice_number(start + _RISE_TIME)} 1)"]
        inputs = [f"feed{bit_slice}" for bit_slice in range(len(self.weights))]
        for bit_slice, node in enumerate(inputs):
            lines.append(f"B{node} {node} 0 V=v(held{bit_slice})*v(later)")
        lines += sac.cells("sac", inputs, self.weights)
        lines += sac.tia(self.weights).elements("tiasac", "sumsac", "outsac")
        lines.append(self._hold("sac", sac.tia(self.weights), start))
        return lines

    def _hold(self, stage: str, tia: Tia, start: float) -> str:
        """Return the averaging hold of a stage that starts at this time, in seconds."""
        return instance_line(
            f"avg{stage}",
            f"out{stage} held{stage}",
            "average",
            start=start + tia.sampled_from(self.settling_time, self.read_time),
            end=start + self.read_time,
        )
