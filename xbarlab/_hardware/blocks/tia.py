"""The TIA block: the transimpedance amplifier or integrator at the foot of each column, with its hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from device_models.cell import Cell
from netlists.column import SelectorLoad
from netlists.tia import AmplifierCircuit, Tia
from pyspice_flows.benches.amplifier import Drive, TiaBench
from pyspice_flows.benches.window import Window
from saber_link.mapping.plan import Bank, ImpossibleDesignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.adc_sizing import adc_input_capacitance
from xbarlab._hardware.blocks.amplifier import AmplifierJob, require_feedback_parameter
from xbarlab._hardware.blocks.integrator import FullRead, passive_integrator, users_integrator
from xbarlab._hardware.subcircuits import CircuitChoices

_SWING_USED = 0.8
"""The largest faultless read fills this share of the TIA's swing."""
_STEEPEST_USER_CELL = 3.0
"""A TIA is fitted for a user's cells whose dI/dV is up to this times I/V. Its model refuses steeper ones."""
_LOAD_MARGIN = 1.2
"""A real key turns on up to about this many times the usual number of cells."""

_Sizing = Callable[[Settings, AmplifierCircuit, float, FullRead], Tia]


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


def _cells_in_full_read(settings: Settings, cell: Cell, rows: int) -> float:
    """Return what so many rows conduct at most, in ON cells."""
    most_on_cells = rows // 2 if settings.array.flip else rows
    return most_on_cells + (rows - most_on_cells) * cell.leak


def _resistive_tia(
    settings: Settings, circuit: AmplifierCircuit, wire_capacitance: float, full_read: FullRead
) -> Tia:
    feedback_resistance = settings.tia.feedback_resistance
    if feedback_resistance == "auto":
        require_feedback_parameter(circuit, "add one, or state its transimpedance in tia.feedback_resistance")
        feedback_resistance = full_read.volts / full_read.current
    return Tia(circuit, feedback_resistance, wire_capacitance)


def size_tia(settings: Settings, choices: CircuitChoices, cell: Cell, bank: Bank) -> TiaJob:
    """Return the job of a bank's TIAs or integrators.

    With ``auto``, a TIA is sized for a read of the whole column, since a larger resistor settles more slowly.
    An integrator is sized for the rows that hang on its bit line.
    """
    array = settings.array
    unit_current = array.read_voltage / cell.r_on
    rows_per_read = bank.layout.groups[0].stop
    loading_rows = rows_per_read if choices.has_reset and choices.selector else array.rows
    is_sized_for_read = settings.tia.sized_for == "read" and not choices.is_passive
    full_scale = _cells_in_full_read(settings, cell, rows_per_read if is_sized_for_read else loading_rows)
    window = _averaging_window(settings, choices)
    selectors = None
    if choices.selector:
        process = choices.process(choices.selector)
        selectors = SelectorLoad(choices.selector, process, on=rows_per_read, off=array.rows - rows_per_read)
    selector_capacitance = selectors.estimated_capacitance if selectors else 0.0
    full_read = FullRead(full_scale * unit_current, _SWING_USED * choices.swing, window, selector_capacitance)

    size: _Sizing = _resistive_tia
    if choices.has_reset:
        size = passive_integrator if choices.is_passive else users_integrator
    bit_line_capacitance = array.wire_capacitance * array.rows * settings.cell.per_bit
    converter_capacitance = 0.0 if bank.rounds else adc_input_capacitance(settings, bank)
    tia = size(settings, choices.tia.loaded_by(converter_capacitance), bit_line_capacitance, full_read)
    volts_per_unit = tia.feedback_resistance * unit_current
    # A passive integrator has no rail, so its range follows its capacitor.
    swing = full_scale * volts_per_unit / _SWING_USED if choices.is_passive else choices.swing

    bench = TiaBench(
        drive=Drive(tia, window, volts_per_unit, full_scale, swing),
        r_on=cell.r_on,
        load_limit=_load_limit(loading_rows, full_scale, choices),
        usual_load=loading_rows / 2,
        selectors=selectors,
    )
    return TiaJob(settings.seed, settings.model.samples, bench)
