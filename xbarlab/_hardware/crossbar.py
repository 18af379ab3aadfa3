"""One point's settings as read plans, the circuits to characterize, and the experiment to run."""

import math
from collections.abc import Mapping
from dataclasses import replace

from device_models.cell import Cell, CellSigmas
from device_models.faults import Faults
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel, IdealAmplifier
from error_models.column import ColumnModel
from error_models.storage import Model
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.xcrypt_conjecture import Conjecture
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.schemes.operations import OPERATIONS, tile_operands
from saber_link.schemes.registry import SCHEMES
from xbarlab._campaign.keys import resolve
from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware.architecture import Architecture
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.blocks.sizing import Blocks, size_blocks
from xbarlab._hardware.cells import Cells, cells_of
from xbarlab._hardware.subcircuits import Parts
from xbarlab._readers.spice_files import UserFile

_MOST_WRITES = 1000
_ALWAYS_ACTING = ("scheme", "operation", "retry", "adc.precision", "readout.calibration", "readout.trim_bits")
_KEM_CHECK_BITS = 64
"""A KEM notices every error. Engines still use a check, to see early that a message is wrong."""


def _check(settings: Settings, cells: Cells, fitted: bool) -> None:
    cell = settings.cell
    if cell.stuck_on + cell.stuck_off > 1:
        raise ImpossibleDesignError("cell.stuck_on and cell.stuck_off add up to more than all cells")
    if fitted and cells.r_off <= cells.r_on:
        raise ImpossibleDesignError(f"cell.r_off ({cells.r_off:g}) must be above cell.r_on ({cells.r_on:g})")
    if cell.age < 1 and (cell.drift_exponent or cell.drift_sigma):
        raise ImpossibleDesignError("cells drift by their exponent only from a cell.age of 1 s")
    others = (
        cell.model,
        cell.programming_sigma,
        cell.stuck_on,
        cell.stuck_off,
        cell.drift_exponent,
        cell.drift_sigma,
    )
    plain = settings.operation == "decrypt" and settings.array.multiplier == "schoolbook" and not any(others)
    if settings.model.kind == "conjecture" and not plain:
        raise ImpossibleDesignError(
            "the conjecture knows only schoolbook decryption, with read and TIA noise"
        )


def _design(settings: Settings, real_adc: bool) -> Design:
    array, adc, readout = settings.array, settings.adc, settings.readout
    heavy_rows = None if array.heavy_rows_per_read == array.rows_per_read else array.heavy_rows_per_read
    return Design(
        rows=array.rows,
        columns=array.columns,
        rows_per_read=array.rows_per_read,
        multiplier=array.multiplier,
        encoding=array.encoding,
        flip=array.flip,
        readout=readout.design,
        skip_dead_reads=readout.skip_dead_reads,
        real_adc=real_adc,
        adc_step=None if adc.step == "auto" else adc.step,
        adc_bits=None if adc.bits == "auto" else adc.bits,
        columns_per_adc=adc.columns_per_adc,
        pools_adcs=adc.sharing,
        heavy_weight=readout.heavy_weight if heavy_rows or readout.votes > 1 else 1,
        heavy_rows_per_read=heavy_rows,
        votes=readout.votes,
    )


class Crossbar(Architecture):
    """A crossbar."""

    sigmas = (
        "cell.read_sigma",
        "cell.programming_sigma",
        "tia.noise_sigma",
        "sac.weight_sigma",
        "cell.sigma_scale",
    )

    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        settings = resolve(values)
        self.cells = cells = cells_of(settings, values, files)
        self.settings, self.scheme, cell = settings, SCHEMES[settings.scheme], settings.cell
        self.fitted = fitted = settings.model.kind in ("lookup", "regression")
        _check(settings, cells, fitted)
        self.engine = Conjecture if settings.model.kind == "conjecture" else None
        self.real_tia = fitted and settings.tia.level != "ideal"
        self.design = _design(settings, fitted and settings.adc.level != "ideal")
        self.plans = [
            compile_plan(own, self.design) for own in tile_operands(self.scheme, settings.operation)
        ]
        """One for each tile."""
        self.banks = [bank for plan in self.plans for bank in plan.banks]
        # In the ideal model OFF cells pass nothing, so they have nothing to vary.
        alike = Cell(shapes=cells.shapes)
        if fitted:
            alike = replace(alike, r_on=cells.r_on / cell.per_bit, r_off=cells.r_off / cell.per_bit)
        scale = cell.sigma_scale / math.sqrt(cell.per_bit)
        self.programming, read = (
            CellSigmas(scale * own.on, scale * own.off * fitted) for own in (cells.programming, cells.read)
        )
        self.noise = ReadNoise(read, settings.tia.noise_sigma)
        self.cell = replace(alike, devices=cell.per_bit, tolerance=cell.verify_tolerance)
        self.accepted = min(own.accepted for own in self.cell.programming(self.programming))
        """The chance that a write passes verifying."""
        if self.accepted * _MOST_WRITES < 1:
            raise ImpossibleDesignError(f"cell.verify_tolerance would take over {_MOST_WRITES} writes a cell")
        self.weight_sigma = cell.sigma_scale * cells.weight_sigma * any(bank.rounds for bank in self.banks)
        self.faults = Faults(cell.stuck_on, cell.stuck_off)
        if "decrypt" in OPERATIONS[settings.operation].tiles:  # An encryption's cells are fresh.
            self.faults = replace(self.faults, gains=(cells.gains[0], cells.gains[1] if fitted else 1.0))
            if cell.age > 1 and (cell.drift_exponent or cell.drift_sigma):
                self.faults = Faults(
                    cell.stuck_on, cell.stuck_off, cell.drift_exponent, cell.drift_sigma, cell.age
                )
        self.spread = self.programming + self.noise.cells + self.faults.drift
        parts = Parts(settings, files) if fitted else None
        self.blocks: list[Blocks] = [
            size_blocks(settings, parts, alike, self.spread, self.weight_sigma, b)
            for b in self.banks
            if parts
        ]
        """Each bank's circuits, those taken as ideal too. The ideal model has none."""
        needed = (
            [own.column, *[own.tia] * self.real_tia, *own.sacs, *[own.adc] * self.design.real_adc]
            for own in self.blocks
        )
        self.jobs = list(dict.fromkeys(job for own in needed for job in own))

    @property
    def physics(self) -> tuple[object, ...]:
        windows = [blocks.tia.bench.drive.window for blocks in self.blocks]
        switches = (
            self.fitted and self.settings.cell.thermal_noise,
            self.weight_sigma,
            *(self.settings[key] for key in _ALWAYS_ACTING),
        )
        return (
            self.jobs,
            self.design,
            self.cell,
            self.programming,
            self.noise,
            self.faults,
            windows,
            switches,
        )

    @property
    def noise_sources(self) -> list[str]:
        settings, array, fitted = self.settings, self.settings.array, self.fitted
        has_sacs = any(bank.rounds for bank in self.banks)
        sources = {
            "cell programming": self.programming,
            "cell reads": self.noise.cells,
            "stuck cells": self.faults.stuck_on or self.faults.stuck_off,
            "drift": self.faults.drift,
            "selectors": any(blocks.column.part for blocks in self.blocks),
            "OFF cells": fitted,
            "wires": fitted
            and (array.word_line_resistance or array.bit_line_resistance or array.driver_resistance),
            "thermal": fitted and settings.cell.thermal_noise,
            "TIA circuit": self.real_tia,
            "extra TIA noise": settings.tia.noise_sigma,
            "SAC weights": self.weight_sigma,
            "SAC circuit": has_sacs and self.real_tia,
            "ADC circuit": self.design.real_adc,
            "ADC step": any(bank.conversions.step > 1 for bank in self.banks),
            "ADC width": self.design.adc_bits,
        }
        return [name for name, on in sources.items() if on]

    @property
    def ideal_parts(self) -> str:
        if not self.fitted:
            return "a conjecture and no circuit" if self.engine else "ideal model"
        parts = ["TIA"] * (not self.real_tia) + ["ADC"] * (not self.design.real_adc)
        return "ideal " + " and ".join(parts) if parts else ""

    def _circuits(self, index: int, models: Mapping[CharacterizationJob, Model]) -> Circuits:
        settings, faults = self.settings, self.faults
        if index >= len(self.plans[0].banks):  # A re-encryption reads cells that have had no time to drift.
            faults = Faults(faults.stuck_on, faults.stuck_off)
        circuits = Circuits(self.cell, self.programming, faults, self.weight_sigma)
        if not self.fitted:
            return circuits
        blocks = self.blocks[index]
        column, adc = models[blocks.column], models[blocks.adc] if self.design.real_adc else None
        tia = (
            models[blocks.tia]
            if self.real_tia
            else IdealAmplifier(blocks.tia.bench.drive.window.noise_bandwidth)
        )
        assert isinstance(column, ColumnModel) and isinstance(adc, AdcModel | None)
        assert isinstance(tia, AmplifierModel | IdealAmplifier)
        return replace(
            circuits,
            column=column,
            tia=tia,
            sacs=tuple(model for sac in blocks.sacs if isinstance(model := models[sac], AmplifierModel)),
            adc=adc,
            thermal_noise=settings.cell.thermal_noise,
            calibration=settings.readout.calibration,
            trim_bits=settings.readout.trim_bits * (settings.readout.calibration == "trim"),
        )

    def experiment(self, models: Mapping[CharacterizationJob, Model]) -> Experiment:
        settings, retry = self.settings, self.settings.retry
        return Experiment(
            scheme=self.scheme,
            design=self.design,
            circuits=tuple(self._circuits(index, models) for index in range(len(self.banks))),
            seed=settings.seed,
            decryptions_per_chip=settings.decryptions_per_chip,
            policy=retry.policy,
            max_retries=retry.max,
            crc_bits=_KEM_CHECK_BITS if OPERATIONS[settings.operation].compares else retry.crc_bits,
            operation=settings.operation,
            chips_per_key=settings.chips_per_key,
        )

    def subject(self, models: Mapping[CharacterizationJob, Model]) -> TrialPoint:
        return TrialPoint(self.experiment(models), self.noise)
