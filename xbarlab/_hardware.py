"""One point's settings as a read plan, the circuits to characterize, and the experiment to run."""

from collections.abc import Mapping
from dataclasses import replace

from device_models._cell import Cell, Spread
from device_models._faults import Faults
from error_models._adc import AdcModel
from error_models._amplifier import AmplifierModel, IdealAmplifier
from error_models._column import ColumnModel
from error_models._storage import Model
from saber_link._circuits import Circuits, ReadNoise
from saber_link._compiler import Design, compile_plan
from saber_link._experiment import Experiment
from saber_link._plan import ImpossibleDesignError
from saber_link._schemes import SCHEMES
from xbarlab._blocks import Blocks, size_blocks
from xbarlab._files import SpiceFile
from xbarlab._parts import Parts
from xbarlab._schema import Settings
from xbarlab._studies import Study


def _check(settings: Settings, fitted: bool) -> None:
    cell = settings.cell
    if cell.stuck_on + cell.stuck_off > 1:
        raise ImpossibleDesignError("cell.stuck_on and cell.stuck_off add up to more than all cells")
    if fitted and cell.r_off <= cell.r_on:
        raise ImpossibleDesignError(f"cell.r_off ({cell.r_off:g}) must be above cell.r_on ({cell.r_on:g})")


def _design(settings: Settings, real_adc: bool) -> Design:
    array, adc = settings.array, settings.adc
    return Design(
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


class Hardware:
    """Raises ImpossibleDesignError for settings that contradict each other."""

    def __init__(self, settings: Settings, files: Mapping[str, SpiceFile]) -> None:
        self.settings, self.scheme, cell = settings, SCHEMES[settings.scheme], settings.cell
        self.fitted = fitted = settings.model.kind != "ideal"
        _check(settings, fitted)
        self.real_tia = fitted and settings.tia.level != "ideal"
        self.design = _design(settings, fitted and settings.adc.level != "ideal")
        self.plan = compile_plan(self.scheme.operands, self.design)
        # In the ideal model OFF cells pass nothing, so they have nothing to vary.
        self.cell = (
            Cell(cell.r_on, cell.r_off, cell.distribution) if fitted else Cell(distribution=cell.distribution)
        )
        self.programming = Spread(cell.programming_sigma, cell.off_programming_sigma * fitted)
        self.noise = ReadNoise(
            Spread(cell.read_sigma, cell.off_read_sigma * fitted), settings.tia.noise_sigma
        )
        self.faults = Faults(cell.stuck_on, cell.stuck_off, cell.drift_exponent, cell.drift_sigma, cell.age)
        if not self.faults.drift:
            self.faults = Faults(cell.stuck_on, cell.stuck_off)
        self.spread = self.programming + self.noise.cells + Spread(self.faults.drift, self.faults.drift)
        self.blocks: list[Blocks] = []
        """Each bank's circuits, those taken as ideal too. The ideal model has none."""
        self.studies: list[Study] = []
        """Those that it needs models of."""
        for index, bank in enumerate(self.plan.banks if fitted else ()):
            self.blocks.append(
                own := size_blocks(settings, Parts(settings, files), self.cell, self.spread, bank, index)
            )
            needed = [own.column, *[own.tia] * self.real_tia, *own.sacs, *[own.adc] * self.design.real_adc]
            self.studies += [study for study in needed if study not in self.studies]

    @property
    def physics(self) -> tuple[object, ...]:
        """All that the circuit keys decide."""
        settings, has_sacs = self.settings, any(bank.rounds for bank in self.plan.banks)
        windows = [blocks.tia.bench.drive.window for blocks in self.blocks]
        switches = self.fitted and settings.cell.thermal_noise, has_sacs * settings.sac.weight_sigma
        return (
            self.studies,
            self.design,
            self.cell,
            self.programming,
            self.noise,
            self.faults,
            windows,
            switches,
        )

    def _circuits(self, index: int, models: Mapping[Study, Model]) -> Circuits:
        settings = self.settings
        weight_sigma = settings.sac.weight_sigma if self.plan.banks[index].rounds else 0.0
        circuits = Circuits(self.cell, self.programming, self.faults, weight_sigma)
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

    def experiment(self, models: Mapping[Study, Model]) -> Experiment:
        settings, retry = self.settings, self.settings.retry
        circuits = tuple(self._circuits(index, models) for index in range(len(self.plan.banks)))
        run = settings.seed, settings.decryptions_per_chip, retry.policy, retry.max, retry.crc_bits
        return Experiment(self.scheme, self.design, circuits, *run)
