"""The TIA block: the transimpedance amplifier at the foot of each column, with its sample-and-hold."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from device_models.cell import Cell
from netlists.column import SelectorLoad
from netlists.tia import Tia
from pyspice_flows.benches.amplifier import Drive, TiaBench
from pyspice_flows.benches.window import Window
from saber_link.mapping.plan import Bank, ImpossibleDesignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.adc import adc_input_capacitance
from xbarlab._hardware.blocks.amplifier import AmplifierJob, require_feedback_parameter
from xbarlab._hardware.subcircuits import CircuitChoices

_SWING_USED = 0.8
"""The largest faultless read fills this share of the TIA's swing."""
_STEEPEST_USER_CELL = 3.0
"""A TIA is fitted for a user's cells whose dI/dV is up to this times I/V. Its model refuses steeper ones."""
_LOAD_MARGIN = 1.2
"""A real key turns on up to about this many times the usual number of cells."""


@dataclass(frozen=True)
class TiaJob(AmplifierJob):
    """A TIA, loaded by a column."""

    block: ClassVar[Literal["tia"]] = "tia"

    bench: TiaBench

    @property
    def _weight_sigma_limit(self) -> float:
        return 0.0

    @property
    def _lowest_signal(self) -> float:
        return 0.0

    @property
    def _highest_load(self) -> float:
        return _LOAD_MARGIN * self.bench.usual_load


def _load_limit(rows: int, full_scale: float, choices: CircuitChoices) -> float:
    """Return the largest small-signal conductance that a column can show its TIA, in ON cells."""
    # A cell's current goes as sinh(nonlinearity * V / V_read), so at V_read its slope is this times I/V.
    nonlinearity = choices.nonlinearity
    steepness = nonlinearity / math.tanh(nonlinearity) if nonlinearity else 1.0
    limit = rows * steepness
    if choices.has_user_cell:
        limit = max(limit, _STEEPEST_USER_CELL * full_scale)
    return limit


def _averaging_window(settings: Settings, choices: CircuitChoices) -> Window:
    read_time = settings.array.read_time
    if choices.settling_time >= read_time:
        raise ImpossibleDesignError(
            f"tia.settling_time ({choices.settling_time:g} s) must be below array.read_time ({read_time:g} s)"
        )
    return Window(choices.settling_time, read_time)


def size_tia(settings: Settings, choices: CircuitChoices, cell: Cell, bank: Bank) -> TiaJob:
    """Return the job of a bank's TIAs.

    With ``auto``, a TIA is sized for a read of the whole column, since a larger resistor settles more slowly.
    """
    array = settings.array
    unit_current = array.read_voltage / cell.r_on
    rows_per_read = bank.layout.groups[0].stop
    sized_rows = rows_per_read if settings.tia.sized_for == "read" else array.rows
    most_on_cells = sized_rows // 2 if array.flip else sized_rows
    full_scale = most_on_cells + (sized_rows - most_on_cells) * cell.leak

    feedback_resistance = settings.tia.feedback_resistance
    if feedback_resistance == "auto":
        require_feedback_parameter(
            choices.tia, "add one, or state its transimpedance in tia.feedback_resistance"
        )
        feedback_resistance = _SWING_USED * choices.swing / (full_scale * unit_current)
    bit_line_capacitance = array.wire_capacitance * array.rows * settings.cell.per_bit
    converter_capacitance = 0.0 if bank.rounds else adc_input_capacitance(settings, bank)
    drive = Drive(
        tia=Tia(choices.tia.loaded_by(converter_capacitance), feedback_resistance, bit_line_capacitance),
        window=_averaging_window(settings, choices),
        volts_per_unit=feedback_resistance * unit_current,
        full_scale=full_scale,
        swing=choices.swing,
    )

    selectors = None
    if choices.selector:
        process = choices.process(choices.selector)
        selectors = SelectorLoad(choices.selector, process, on=rows_per_read, off=array.rows - rows_per_read)
    bench = TiaBench(
        drive=drive,
        r_on=cell.r_on,
        load_limit=_load_limit(array.rows, full_scale, choices),
        usual_load=array.rows / 2,
        selectors=selectors,
    )
    return TiaJob(settings.seed, settings.model.samples, bench)
