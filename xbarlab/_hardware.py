"""Turns one point's settings into a read plan, and sizes the circuits that carry it out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from device_models._cell import Cell, Spread
from error_models._adc import AdcModel
from error_models._amplifier import Amplifier, AmplifierModel, IdealAmplifier
from error_models._column import ColumnModel
from error_models._storage import Model
from netlists._adc import SarAdc
from netlists._column import ColumnCircuit
from netlists._sac import Sac
from netlists._tia import OpAmp, Tia
from pyspice_flows._adc_bench import AdcBench
from pyspice_flows._amplifier_bench import Drive, SacBench, TiaBench
from pyspice_flows._column_bench import ColumnBench
from pyspice_flows._window import Window
from saber_link._circuits import Circuits, ReadNoise
from saber_link._compiler import Design, compile_plan
from saber_link._plan import Bank, ImpossibleDesignError
from saber_link._schemes import SCHEMES
from saber_link._trials import Experiment
from xbarlab._schema import Settings
from xbarlab._studies import AdcStudy, ColumnStudy, SacStudy, Study, TiaStudy

_SWING_USED = 0.8
_LEAST_SIGMA_LIMIT = 0.1


def _sigma_limit(sigma: float) -> float:
    """The next of 10%, 20%, 40%, ...: points share a bench, yet none depends on what else is swept."""
    return _LEAST_SIGMA_LIMIT * 2.0 ** math.ceil(math.log2(max(1.0, sigma / _LEAST_SIGMA_LIMIT)))


@dataclass(frozen=True)
class Blocks:
    """The circuits of one bank, in the order that a signal meets them."""

    column: ColumnStudy
    tia: TiaStudy
    sacs: tuple[SacStudy, ...]
    adc: AdcStudy


class Hardware:
    """Raises ImpossibleDesignError for settings that contradict each other."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.scheme = settings, SCHEMES[settings.scheme]
        cell, array, adc = settings.cell, settings.array, settings.adc
        self.fitted = settings.model.kind != "ideal"
        if self.fitted and cell.r_off <= cell.r_on:
            raise ImpossibleDesignError(
                f"cell.r_off ({cell.r_off:g}) must be above cell.r_on ({cell.r_on:g})"
            )
        if self.fitted and settings.tia.settling_time >= array.read_time:
            raise ImpossibleDesignError(
                f"tia.settling_time ({settings.tia.settling_time:g} s) must be below "
                f"array.read_time ({array.read_time:g} s)"
            )
        real_adc = self.fitted and adc.level != "ideal"
        self.design = Design(
            rows=array.rows,
            columns=array.columns,
            rows_per_read=array.rows_per_read,
            multiplier=array.multiplier,
            encoding=array.encoding,
            flip=array.flip,
            readout=settings.readout.design,
            skip_dead_reads=settings.readout.skip_dead_reads,
            real_adc=real_adc,
            adc_step=None if adc.step == "auto" else adc.step,
            adc_bits=None if adc.bits == "auto" else adc.bits,
            columns_per_adc=adc.columns_per_adc if real_adc else 1,
        )
        self.plan = compile_plan(self.scheme.operands, self.design)
        self.real_tia = self.fitted and settings.tia.level != "ideal"
        self.cell = (
            Cell(cell.r_on, cell.r_off, cell.distribution)
            if self.fitted
            else Cell(distribution=cell.distribution)
        )
        # In the ideal model OFF cells pass nothing, so they have nothing to vary.
        self.programming = Spread(cell.programming_sigma, cell.off_programming_sigma * self.fitted)
        self.noise = ReadNoise(
            Spread(cell.read_sigma, cell.off_read_sigma * self.fitted), settings.tia.noise_sigma
        )
        self.spread = self.programming + self.noise.cells

    @cached_property
    def blocks(self) -> tuple[Blocks, ...]:
        """Every circuit of every bank, whether or not this point takes it as ideal."""
        return tuple(self._blocks(index, bank) for index, bank in enumerate(self.plan.banks))

    @cached_property
    def studies(self) -> list[Study]:
        """The circuits that this point needs models of."""
        studies: list[Study] = []
        for blocks in self.blocks if self.fitted else ():
            studies += [
                blocks.column,
                *[blocks.tia] * self.real_tia,
                *blocks.sacs,
                *[blocks.adc] * self.design.real_adc,
            ]
        return list(dict.fromkeys(studies))

    def _column(self, index: int) -> ColumnStudy:
        settings, array, total = self.settings, self.settings.array, self.spread
        bench = ColumnBench(
            ColumnCircuit(
                array.rows, array.read_voltage, array.word_line_resistance, array.bit_line_resistance
            ),
            self.cell,
            Spread(_sigma_limit(total.on), _sigma_limit(total.off)),
        )
        # The patterns do not depend on what follows the column, so readouts share one study.
        design = Design(
            array.rows, array.columns, array.rows_per_read, array.multiplier, array.encoding, array.flip
        )
        return ColumnStudy(settings.seed, settings.model.samples, bench, settings.scheme, design, index)

    def _blocks(self, index: int, bank: Bank) -> Blocks:
        settings = self.settings
        array, tia, adc = settings.array, settings.tia, settings.adc
        run = settings.seed, settings.model.samples
        opamp = (
            OpAmp(tia.gain, tia.bandwidth, tia.swing, tia.offset_sigma, tia.noise_density)
            if self.real_tia
            else None
        )
        window, unit_current = Window(tia.settling_time, array.read_time), array.read_voltage / self.cell.r_on
        # Sized for a read of the whole column. A larger resistor for fewer rows would not settle in time.
        count = array.rows // 2 if array.flip else array.rows
        full_scale = count + (array.rows - count) * self.cell.leak
        feedback = tia.feedback_resistance
        if feedback == "auto":
            feedback = _SWING_USED * tia.swing / (full_scale * unit_current)
        drive = Drive(
            Tia(opamp, feedback, array.wire_capacitance * array.rows),
            window,
            feedback * unit_current,
            full_scale,
        )
        tia_study = TiaStudy(*run, TiaBench(drive, self.cell.r_on, array.rows))

        sac, sacs = (
            Sac(opamp, settings.sac.unit_resistance, array.wire_capacitance, settings.cell.thermal_noise),
            [],
        )
        for sums in bank.rounds:
            weights = tuple(np.split(sums.weight, sums.starts[1:])[sums.loads.argmax()].tolist())
            total = int(sums.loads.max())
            drive = Drive(sac.tia(weights), window, drive.volts_per_unit / total, drive.full_scale * total)
            bench = SacBench(
                drive, sac, weights, self.cell.distribution, _sigma_limit(settings.sac.weight_sigma)
            )
            sacs.append(SacStudy(*run, bench))

        lsb = bank.conversions.step * drive.volts_per_unit
        sar = SarAdc(bank.conversions.bits, lsb, adc.unit_capacitance, adc.parasitic)
        adc_study = AdcStudy(*run, AdcBench(sar, adc.mismatch_sigma, adc.offset_sigma, adc.comparator_noise))
        return Blocks(self._column(index), tia_study, tuple(sacs), adc_study)

    def _circuits(self, index: int, models: Mapping[Study, Model]) -> Circuits:
        settings = self.settings
        circuits = Circuits(
            self.cell,
            programming=self.programming,
            sac_weight_sigma=settings.sac.weight_sigma if self.plan.banks[index].rounds else 0.0,
        )
        if not self.fitted:
            return circuits
        blocks = self.blocks[index]
        column, adc = models[blocks.column], models[blocks.adc] if self.design.real_adc else None
        assert isinstance(column, ColumnModel) and isinstance(adc, AdcModel | None)
        amplifiers: list[Amplifier] = [IdealAmplifier(blocks.tia.bench.drive.window.noise_bandwidth)] * (
            not self.real_tia
        )
        amplifiers += [
            m
            for s in [*[blocks.tia] * self.real_tia, *blocks.sacs]
            if isinstance(m := models[s], AmplifierModel)
        ]
        return replace(
            circuits,
            column=column,
            tia=amplifiers[0],
            sacs=tuple(amplifiers[1:]),
            adc=adc,
            thermal_noise=settings.cell.thermal_noise,
            calibration=settings.readout.calibration,
            trim_bits=settings.readout.trim_bits * (settings.readout.calibration == "trim"),
        )

    def experiment(self, models: Mapping[Study, Model]) -> Experiment:
        settings = self.settings
        return Experiment(
            self.scheme,
            self.design,
            tuple(self._circuits(index, models) for index in range(len(self.plan.banks))),
            settings.seed,
            settings.decryptions_per_chip,
            settings.retry.policy,
            settings.retry.max,
            settings.retry.crc_bits,
        )
