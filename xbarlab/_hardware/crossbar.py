"""The ``crossbar`` architecture: a point's settings as read plans, sized blocks, and an experiment."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from device_models.cell import Cell, CellSigmas
from device_models.faults import Faults
from error_models.amplifier import AmplifierModel, IdealAmplifier
from error_models.column import ColumnModel
from error_models.converter import ConverterModel
from error_models.flash import FlashModel
from netlists.integrator import Integrator
from saber_link.chip.calibration import trimmed_flash
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.chip.load_feedback import with_load_feedback
from saber_link.engines.xcrypt_conjecture import Conjecture
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import ImpossibleDesignError, Plan
from saber_link.schemes.operations import OPERATIONS, tile_operands
from saber_link.schemes.registry import SCHEMES
from xbarlab._campaign.keys import build_settings
from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware import crossbar_costs, crossbar_warnings
from xbarlab._hardware.architecture import Architecture, Columns, MeasuredFigures
from xbarlab._hardware.blocks.bank import BankBlocks, size_blocks
from xbarlab._hardware.blocks.job import CharacterizationJob, Models
from xbarlab._hardware.cells import PointCells, cells_of
from xbarlab._hardware.experiments import SchemeExperiment
from xbarlab._hardware.processes import ProcessChoice
from xbarlab._hardware.subcircuits import CircuitChoices
from xbarlab._readers.spice_files import UserFile

_MAX_WRITES_PER_CELL = 1000
_ALWAYS_ACTING_KEYS = (
    "scheme",
    "operation",
    "retry",
    "adc.precision",
    "readout.calibration",
    "readout.trim_bits",
)
_KEM_CHECK_BITS = 64
"""A KEM notices every error. Engines still use a check, to see early that a message is wrong."""


def _has_drift(settings: Settings) -> bool:
    return bool(settings.cell.drift_exponent or settings.cell.drift_sigma)


def _require_consistent_cells(settings: Settings, cells: PointCells, fitted: bool) -> None:
    keys = settings.cell
    if keys.stuck_on + keys.stuck_off > 1:
        raise ImpossibleDesignError("cell.stuck_on and cell.stuck_off add up to more than all cells")
    if fitted and cells.r_off <= cells.r_on:
        raise ImpossibleDesignError(f"cell.r_off ({cells.r_off:g}) must be above cell.r_on ({cells.r_on:g})")
    if keys.age < 1 and _has_drift(settings):
        raise ImpossibleDesignError("cells drift by their exponent only from a cell.age of 1 s")


def _require_known_to_conjecture(settings: Settings) -> None:
    keys = settings.cell
    has_fixed_errors = any((keys.model, keys.programming_sigma, keys.stuck_on, keys.stuck_off))
    is_schoolbook_decryption = settings.operation == "decrypt" and settings.array.multiplier == "schoolbook"
    if has_fixed_errors or _has_drift(settings) or not is_schoolbook_decryption:
        raise ImpossibleDesignError(
            "the conjecture knows only schoolbook decryption, with read and TIA noise"
        )


def _design(settings: Settings, real_adc: bool) -> Design:
    """Return the choices that decide the read plan."""
    array = settings.array
    adc = settings.adc
    readout = settings.readout
    heavy_rows = None if array.heavy_rows_per_read == array.rows_per_read else array.heavy_rows_per_read
    treats_heavy_reads_apart = heavy_rows or readout.votes > 1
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
        flash_adc=real_adc and adc.architecture == "flash",
        columns_per_adc=adc.columns_per_adc,
        pools_adcs=adc.sharing,
        heavy_weight=readout.heavy_weight if treats_heavy_reads_apart else 1,
        heavy_rows_per_read=heavy_rows,
        votes=readout.votes,
    )


class Crossbar(Architecture):
    """Arrays of RRAM cells that hold a key, with the circuits that read their columns.

    Attributes:
        scheme: The cryptographic scheme that it runs.
        design: The choices that decide its read plans.
        plans: A read plan for each tile. Decryption has one tile, and re-encryption adds another.
        banks: The banks of all the plans, in order.
        has_sacs: Whether any bank sums reads in analog.
        real_tia: Whether its TIAs are simulated, and not taken as ideal.
        cells: One device of its arrays, as the campaign gives it.
        cell: The devices of one bit, taken as one cell.
        programming: The relative sigmas of that cell's programming error, which is fixed per chip.
        noise: The noise that is fresh in every read.
        faults: Its stuck cells and its drift.
        total_sigmas: All of a cell's relative variation together.
        weight_sigma: The relative sigma of its SACs' weights.
        write_pass_probability: The probability that one write passes verifying.
        process_choice: The transistors that its keys choose.
        blocks: Each bank's sized circuits, those taken as ideal too. The ideal model has none.
    """

    sigmas = (
        "cell.read_sigma",
        "cell.programming_sigma",
        "tia.noise_sigma",
        "sac.weight_sigma",
        "cell.sigma_scale",
    )

    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        self.settings = settings = build_settings(values)
        self.fitted = settings.model.kind in ("lookup", "regression")
        self.is_conjecture = settings.model.kind == "conjecture"
        self.real_tia = self.fitted and settings.tia.level != "ideal"
        self.cells = cells_of(settings, values, files)
        _require_consistent_cells(settings, self.cells, self.fitted)
        if self.is_conjecture:
            _require_known_to_conjecture(settings)

        self.scheme = SCHEMES[settings.scheme]
        self.design = _design(settings, real_adc=self.fitted and settings.adc.level != "ideal")
        self.plans = self._compile_plans()
        self.banks = [bank for plan in self.plans for bank in plan.banks]
        self.has_sacs = any(bank.rounds for bank in self.banks)

        keys = settings.cell
        self.cell = replace(self._bench_cell(), devices=keys.per_bit, tolerance=keys.verify_tolerance)
        self.programming = self._sigmas_of_a_bit(self.cells.programming)
        self.noise = ReadNoise(self._sigmas_of_a_bit(self.cells.read), settings.tia.noise_sigma)
        self.faults = self._faults()
        self.total_sigmas = self.programming + self.noise.cells + self.faults.drift
        self.weight_sigma = keys.sigma_scale * self.cells.weight_sigma if self.has_sacs else 0.0
        self.write_pass_probability = self._write_pass_probability()

        self.process_choice = ProcessChoice(settings, files)
        self.blocks = self._size_blocks(files) if self.fitted else []
        self._when_trimmed = self._as_trimmed(values, files)
        self._own_jobs = self._simulated_jobs()
        earlier_jobs = self._when_trimmed.jobs if self._when_trimmed else ()
        self.jobs = list(dict.fromkeys([*self._own_jobs, *earlier_jobs]))

    def _compile_plans(self) -> list[Plan]:
        tiles = tile_operands(self.scheme, self.settings.operation)
        return [compile_plan(operands, self.design) for operands in tiles]

    def _with_values(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> "Crossbar":
        """Return a crossbar that does the same work with other values."""
        return Crossbar(values, files)

    def _as_trimmed(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> "Crossbar | None":
        """Return the same chip at the supply and temperature at which its trims are set, if those differ."""
        readout = self.settings.readout
        process = self.settings.process
        has_changed = (process.supply, process.temperature) != (
            process.sized_supply,
            process.trimmed_temperature,
        )
        if not (self.fitted and readout.calibration == "trim" and readout.trim_at == "once" and has_changed):
            return None
        conditions = {
            "process.supply": process.sized_supply,
            "process.temperature": process.trimmed_temperature,
        }
        return self._with_values({**values, **conditions}, files)

    @property
    def own_jobs(self) -> list[CharacterizationJob]:
        return self._own_jobs

    def _bench_cell(self) -> Cell:
        """Return a bit's devices in parallel, as the one resistor that a bench simulates."""
        cell = Cell(shapes=self.cells.shapes)
        if not self.fitted:
            return cell
        devices = self.settings.cell.per_bit
        return replace(cell, r_on=self.cells.r_on / devices, r_off=self.cells.r_off / devices)

    def _sigmas_of_a_bit(self, device_sigmas: CellSigmas) -> CellSigmas:
        """Return the relative sigmas of a bit's devices together, whose errors average out."""
        keys = self.settings.cell
        scale = keys.sigma_scale / math.sqrt(keys.per_bit)
        # In the ideal model OFF cells pass nothing, so they have nothing to vary.
        off_sigma = scale * device_sigmas.off if self.fitted else 0.0
        return CellSigmas(scale * device_sigmas.on, off_sigma)

    def _faults(self) -> Faults:
        keys = self.settings.cell
        stuck = Faults(keys.stuck_on, keys.stuck_off)
        if "decrypt" not in OPERATIONS[self.settings.operation].tiles:
            return stuck  # An encryption's cells are freshly written, and have not aged.
        if keys.age > 1 and _has_drift(self.settings):
            return replace(
                stuck, drift_exponent=keys.drift_exponent, drift_sigma=keys.drift_sigma, age=keys.age
            )
        on_gain, off_gain = self.cells.gains
        return replace(stuck, gains=(on_gain, off_gain if self.fitted else 1.0))

    def _write_pass_probability(self) -> float:
        probability = min(error.accepted for error in self.cell.programming(self.programming))
        if probability * _MAX_WRITES_PER_CELL < 1:
            raise ImpossibleDesignError(
                f"cell.verify_tolerance would take over {_MAX_WRITES_PER_CELL} writes a cell"
            )
        return probability

    def _size_blocks(self, files: Mapping[str, UserFile]) -> list[BankBlocks]:
        choices = CircuitChoices(self.settings, files)
        cell = self._bench_cell()
        return [
            size_blocks(self.settings, choices, cell, self.total_sigmas, self.weight_sigma, bank)
            for bank in self.banks
        ]

    def _simulated_jobs(self) -> list[CharacterizationJob]:
        """Return the jobs of the blocks that are not taken as ideal, each of them once."""
        jobs: list[CharacterizationJob] = []
        for blocks in self.blocks:
            jobs.append(blocks.column)
            if self.real_tia:
                jobs.append(blocks.tia)
            jobs += blocks.sacs
            if self.design.real_adc:
                jobs.append(blocks.adc)
        return list(dict.fromkeys(jobs))

    @property
    def has_selectors(self) -> bool:
        """Whether its simulated cells have selectors, or are a user's subcircuit."""
        return any(blocks.column.subcircuit for blocks in self.blocks)

    def circuits(self, bank_index: int, models: Models) -> Circuits:
        """Return all that goes into making one bank of a chip."""
        faults = self.faults
        if bank_index >= len(self.plans[0].banks):
            # A re-encryption reads cells that have had no time to drift.
            faults = Faults(faults.stuck_on, faults.stuck_off)
        circuits = Circuits(self.cell, self.programming, faults, self.weight_sigma)
        if not self.fitted:
            return circuits

        blocks = self.blocks[bank_index]
        column = models[blocks.column]
        ideal_tia = IdealAmplifier(blocks.tia.bench.drive.window.noise_bandwidth)
        tia = models[blocks.tia] if self.real_tia else ideal_tia
        sacs = [models[sac] for sac in blocks.sacs]
        adc = models[blocks.adc] if self.design.real_adc else None
        assert isinstance(column, ColumnModel)
        assert isinstance(tia, AmplifierModel | IdealAmplifier)
        assert isinstance(adc, ConverterModel | None)
        readout = self.settings.readout
        when_trimmed = self._when_trimmed.circuits(bank_index, models) if self._when_trimmed else None
        if isinstance(adc, FlashModel) and readout.calibration == "trim":
            earlier_adc = when_trimmed.adc if when_trimmed else adc
            assert isinstance(earlier_adc, FlashModel)
            adc = trimmed_flash(adc, earlier_adc, readout.trim_bits)
        return replace(
            circuits,
            column=with_load_feedback(column, tia, self.banks[bank_index].layout),
            tia=tia,
            sacs=tuple(sac for sac in sacs if isinstance(sac, AmplifierModel)),
            adc=adc,
            thermal_noise=self.settings.cell.thermal_noise,
            calibration=readout.calibration,
            trim_bits=readout.trim_bits if readout.calibration == "trim" else 0,
            when_trimmed=when_trimmed,
        )

    def trial_point(self, models: Models) -> TrialPoint:
        """Return it as ``saber_link`` runs it, given a model for each of its jobs."""
        settings = self.settings
        checks_by_re_encryption = OPERATIONS[settings.operation].compares
        experiment = Experiment(
            scheme=self.scheme,
            design=self.design,
            circuits=tuple(self.circuits(index, models) for index in range(len(self.banks))),
            seed=settings.seed,
            decryptions_per_chip=settings.decryptions_per_chip,
            policy=settings.retry.policy,
            max_retries=settings.retry.max,
            crc_bits=_KEM_CHECK_BITS if checks_by_re_encryption else settings.retry.crc_bits,
            operation=settings.operation,
            chips_per_key=settings.chips_per_key,
        )
        return TrialPoint(experiment, self.noise)

    def with_models(self, models: Models) -> SchemeExperiment:
        return SchemeExperiment(self.trial_point(models), Conjecture if self.is_conjecture else None)

    def _assumed_distributions(self) -> str:
        """Return, in words, the distributions that a computed rate takes its errors to have."""
        keys = self.settings.cell
        distribution = self.cell.shapes.name
        words = f"{distribution} cells"
        if keys.model:
            words += " as fitted in cell.model"
        if keys.verify_tolerance:
            words += ", none past the verifying tolerance"
        if self.fitted:
            words += "; normal circuit errors"
        return words

    def evidence(self, models: Models, depth: float, validated_depth: float) -> Columns:
        tails = [model.tail for model in models.values() if model.tail]
        fitted_depth = min((tail.checked_to_sigma for tail in tails if tail.checked_to_sigma), default=0.0)
        if any(model.origin != "ngspice" for model in models.values()):
            fitted_depth = 0.0  # ngspice has checked nothing of another simulator's samples.
        checked_depth = max(fitted_depth, validated_depth)
        return {
            "method": "convolution and importance sampling" if self.has_sacs else "convolution",
            "extrapolated": depth > checked_depth,
            "depth_sigma": abs(round(depth, 2)),
            "checked_to_sigma": round(checked_depth, 2),
            "tail_law": self._assumed_distributions(),
        }

    def costs(self, models: Models, mean_attempts: float, figures: MeasuredFigures) -> Columns:
        return crossbar_costs.cost_columns(self, mean_attempts, figures)

    @property
    def physics(self) -> tuple[object, ...]:
        return (
            self.jobs,
            self._when_trimmed is None,
            self.design,
            self.cell,
            self.programming,
            self.noise,
            self.faults,
            self.weight_sigma,
            self.fitted and self.settings.cell.thermal_noise,
            [blocks.tia.bench.drive.window for blocks in self.blocks],
            [self.settings[key] for key in _ALWAYS_ACTING_KEYS],
        )

    @property
    def noise_sources(self) -> list[str]:
        settings = self.settings
        array = settings.array
        has_wires = array.word_line_resistance or array.bit_line_resistance or array.driver_resistance
        sources = {
            "cell programming": self.programming,
            "cell reads": self.noise.cells,
            "stuck cells": self.faults.stuck_on or self.faults.stuck_off,
            "drift": self.faults.drift,
            "selectors": self.has_selectors,
            "OFF cells": self.fitted,
            "wires": self.fitted and has_wires,
            "thermal": self.fitted and settings.cell.thermal_noise,
            "TIA circuit": self.real_tia,
            "extra TIA noise": settings.tia.noise_sigma,
            "SAC weights": self.weight_sigma,
            "SAC circuit": self.has_sacs and self.real_tia,
            "ADC circuit": self.design.real_adc,
            "ADC step": any(bank.conversions.step > 1 for bank in self.banks),
            "ADC width": self.design.adc_bits,
        }
        return [name for name, is_on in sources.items() if is_on]

    @property
    def ideal_parts(self) -> str:
        if self.is_conjecture:
            return "a conjecture and no circuit"
        if not self.fitted:
            return "ideal model"
        parts = []
        if not self.real_tia:
            parts.append("TIA")
        if not self.design.real_adc:
            parts.append("ADC")
        return "ideal " + " and ".join(parts) if parts else ""

    @property
    def calibration(self) -> str:
        return self.settings.readout.calibration if self.fitted else super().calibration

    @property
    def is_priced_from_datasheets(self) -> bool:
        return self.fitted and self.settings.cost.energies != "components"

    @property
    def cost_inputs(self) -> object:
        return self.settings.adc.precision

    def automatic_values(self) -> dict[str, list[Any]]:
        """Return the values that it chose. Those of its circuits are listed for each bank."""
        values: dict[str, list[Any]] = {
            "adc.step": [bank.conversions.step for bank in self.banks],
            "adc.bits": [bank.conversions.bits for bank in self.banks],
        }
        if self.cells.levels:
            values["cell.on_level"] = [self.cells.levels[-1].name]
            values["cell.off_level"] = [self.cells.levels[0].name]
        if self.fitted:
            drives = [blocks.tia.bench.drive for blocks in self.blocks]
            values["tia.swing"] = [drive.swing for drive in drives]
            values["tia.settling_time"] = [drive.window.start for drive in drives]
            values["tia.feedback_resistance"] = [drive.tia.feedback_resistance for drive in drives]
            if integrators := [drive.tia for drive in drives if isinstance(drive.tia, Integrator)]:
                values["tia.integration_capacitance"] = [it.capacitance for it in integrators]
        return values

    def deck(self, block: str) -> str | None:
        """Return the deck of a block of its first bank, even of one that its trials take as ideal."""
        blocks = self.blocks[0]
        if block == "sac" and blocks.sacs:
            return blocks.sacs[-1].tree_deck(self.banks[0], blocks.tia.bench.drive.volts_per_unit)
        for job in (blocks.column, blocks.tia, blocks.adc):
            if job.block == block:
                return job.deck()
        return None

    def warnings(self) -> Iterator[str]:
        return crossbar_warnings.design_warnings(self)

    def model_warnings(self, models: Models) -> Iterator[str]:
        return crossbar_warnings.model_warnings(self, models) if self.fitted else iter(())

    def cost_warnings(self, figures: MeasuredFigures) -> Iterator[str]:
        yield from crossbar_warnings.cost_warnings(self)
        yield from crossbar_costs.circuit_warnings(self, figures)
