"""Sizes the circuits that carry out one bank of a read plan."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from device_models.cell import Cell, CellSigmas
from netlists.adc import SarAdc
from netlists.column import ColumnCircuit, SelectorLoad
from netlists.own_adc import OwnAdc
from netlists.sac import Sac
from netlists.subcircuit import Subcircuit
from netlists.tia import AmplifierCircuit, Tia
from pyspice_flows.benches.adc import AdcBench, ThresholdBench
from pyspice_flows.benches.amplifier import Drive, SacBench, TiaBench
from pyspice_flows.benches.column import ColumnBench
from pyspice_flows.benches.window import Window
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Bank, ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.job import (
    WHOLE_ADC_PINS,
    AdcJob,
    CharacterizationJob,
    ColumnJob,
    ImportedSamples,
    SacJob,
    TiaJob,
)
from xbarlab._hardware.subcircuits import Parts

S = TypeVar("S", bound=CharacterizationJob)
_SWING_USED = 0.8
_LEAST_SIGMA_LIMIT = 0.1
_SLOPE_OF_OWN_CELLS = 3.0
"""Their slope over their conductance, up to which the TIA is fitted. Its model refuses steeper ones."""


@dataclass(frozen=True)
class Blocks:
    """In the order that a signal meets them."""

    column: ColumnJob
    tia: TiaJob
    sacs: tuple[SacJob, ...]
    adc: AdcJob


def _sigma_limit(sigma: float) -> float:
    """The next of 10%, 20%, 40%, ...: points share a bench, yet none depends on what else is swept."""
    return _LEAST_SIGMA_LIMIT * 2.0 ** math.ceil(math.log2(max(1.0, sigma / _LEAST_SIGMA_LIMIT)))


def _require_feedback(amplifier: AmplifierCircuit, fix: str) -> None:
    if isinstance(part := amplifier.core, Subcircuit) and "r_feedback" not in part.defaults:
        problem = f"{part.origin}: {part.name} has no parameter r_feedback to size it by; {fix}"
        if len(part.pins) != len(TiaJob.pins[0].split()):
            problem += (
                f". It also has the pins `{' '.join(part.pins)}`, and a whole TIA has `{TiaJob.pins[0]}`; "
                "an op-amp needs a subcircuit around it that adds the feedback"
            )
        raise CampaignError(problem)


def _column(settings: Settings, parts: Parts, cell: Cell, spread: CellSigmas, bank: Bank) -> ColumnJob:
    array, each, rows_per_read = settings.array, settings.cell.per_bit, bank.layout.groups[0].stop
    wires = array.word_line_resistance * each, array.bit_line_resistance / each, array.driver_resistance
    if (part := parts.selector) and rows_per_read < array.rows and part.mentions(part.pins[-1]) < 2:
        raise ImpossibleDesignError(f"{part.name} ignores its gate, so it cannot select a group of rows")
    devices = parts.nonlinearity, parts.selector, parts.process(parts.selector)
    circuit = ColumnCircuit(array.rows, array.read_voltage, *wires, *devices)
    bench = ColumnBench(circuit, cell, CellSigmas(_sigma_limit(spread.on), _sigma_limit(spread.off)))
    # The patterns do not depend on what follows the column, so readouts share one study.
    design = Design(array.rows, array.columns, rows_per_read, array.multiplier, array.encoding, array.flip)
    return ColumnJob(
        settings.seed, settings.model.samples, bench, settings.scheme, design, bank.product.key_bound
    )


def _tia(settings: Settings, parts: Parts, cell: Cell, rows_per_read: int) -> TiaBench:
    """Sized for a read of the whole column. A larger resistor for fewer rows would not settle in time."""
    array, feedback = settings.array, settings.tia.feedback_resistance
    count, unit_current = array.rows // 2 if array.flip else array.rows, array.read_voltage / cell.r_on
    full_scale = count + (array.rows - count) * cell.leak
    if feedback == "auto":
        _require_feedback(parts.tia, "add one, or state its transimpedance in tia.feedback_resistance")
        feedback = _SWING_USED * parts.swing / (full_scale * unit_current)
    tia = Tia(parts.tia, feedback, array.wire_capacitance * array.rows * settings.cell.per_bit)
    if parts.settling_time >= array.read_time:
        raise ImpossibleDesignError(
            f"tia.settling_time ({parts.settling_time:g} s) must be below array.read_time "
            f"({array.read_time:g} s)"
        )
    window = Window(parts.settling_time, array.read_time)
    steepest = bend / math.tanh(bend) if (bend := parts.nonlinearity) else 1.0
    load_limit = max(array.rows * steepest, parts.own_cell * _SLOPE_OF_OWN_CELLS * full_scale)
    drive = Drive(tia, window, feedback * unit_current, full_scale, parts.swing)
    gates, selector = (rows_per_read, array.rows - rows_per_read), parts.selector
    selectors = SelectorLoad(selector, parts.process(selector), *gates) if selector else None
    return TiaBench(drive, cell.r_on, load_limit, array.rows / 2, selectors)


def _adc(settings: Settings, parts: Parts, bank: Bank, volts_per_unit: float) -> AdcBench | ThresholdBench:
    adc, part = settings.adc, parts.adc if settings.adc.level != "ideal" else None
    sizes, process = (bank.conversions.bits, bank.conversions.step * volts_per_unit), parts.process(part)
    if part and (reference := sizes[1] * 2 ** sizes[0]) > settings.process.supply:
        raise ImpossibleDesignError(
            f"its ADC needs a reference of {reference:.3g} V, which is above the supply"
        )
    if part and len(part.pins) == len(WHOLE_ADC_PINS.split()):
        if adc.bits == "auto" and "bits" not in part.defaults:
            raise CampaignError(f"{part.origin}: {part.name} has no parameter bits; state adc.bits")
        return ThresholdBench(OwnAdc(*sizes, adc.bit_time, adc.comparator_noise, part, process))
    dac = adc.unit_capacitance, adc.parasitic
    sar = SarAdc(*sizes, *dac, adc.bit_time, 0.0 if part else adc.offset_sigma, part, process)
    return AdcBench(sar, adc.mismatch_sigma, adc.comparator_noise)


def size_blocks(
    settings: Settings, parts: Parts, cell: Cell, spread: CellSigmas, weight_sigma: float, bank: Bank
) -> Blocks:
    run, tia = (
        (settings.seed, settings.model.samples),
        _tia(settings, parts, cell, bank.layout.groups[0].stop),
    )
    sac = Sac(
        parts.sac, settings.sac.unit_resistance, settings.array.wire_capacitance, settings.cell.thermal_noise
    )
    drive, sacs = tia.drive, []
    for sums in bank.rounds:
        _require_feedback(parts.sac, "a SAC needs one, so add it or name another file in sac.subcircuit")
        weights = tuple(np.split(sums.weight, sums.starts[1:])[sums.loads.argmax()].tolist())
        total = int(sums.loads.max())
        drive = Drive(
            sac.tia(weights),
            drive.window,
            drive.volts_per_unit / total,
            drive.full_scale * total,
            drive.swing,
        )
        sacs.append(
            SacJob(
                *run,
                SacBench(
                    drive,
                    sac,
                    weights,
                    cell.shapes.programming,
                    _sigma_limit(weight_sigma),
                ),
            )
        )
    adc = AdcJob(*run, _adc(settings, parts, bank, drive.volts_per_unit))
    column = _column(settings, parts, cell, spread, bank)

    def sourced(job: S) -> S:
        if not (name := str(settings[f"{job.block}.samples"])):
            return job
        file = parts.files[name]
        return replace(job, imported=ImportedSamples(file.path.name, file.digest, file.content))

    return Blocks(sourced(column), sourced(TiaJob(*run, tia)), tuple(map(sourced, sacs)), sourced(adc))
