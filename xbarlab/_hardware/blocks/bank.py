"""Sizes the chain of blocks that carries out one bank of a read plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from device_models.cell import Cell, CellSigmas
from saber_link.mapping.plan import Bank
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.adc import AdcJob
from xbarlab._hardware.blocks.adc_sizing import size_adc
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.column import ColumnJob, size_column
from xbarlab._hardware.blocks.job import ImportedSamples
from xbarlab._hardware.blocks.sac import SacJob, size_sacs
from xbarlab._hardware.blocks.tia import TiaJob, size_tia
from xbarlab._hardware.subcircuits import CircuitChoices
from xbarlab._readers.spice_files import UserFile

_Job = TypeVar("_Job", bound=AnalogJob)


@dataclass(frozen=True)
class BankBlocks:
    """The jobs of one bank's blocks, in the order that a signal meets them."""

    column: ColumnJob
    tia: TiaJob
    sacs: tuple[SacJob, ...]
    """There is one for each round of analog sums."""
    adc: AdcJob


def _with_imported_samples(job: _Job, settings: Settings, files: Mapping[str, UserFile]) -> _Job:
    """Return the job with the samples that the campaign names for its block, if it names any."""
    name = str(settings[f"{job.block}.samples"])
    if not name:
        return job
    file = files[name]
    return replace(job, imported=ImportedSamples(file.path.name, file.digest, file.content))


def size_blocks(
    settings: Settings,
    choices: CircuitChoices,
    cell: Cell,
    cell_sigmas: CellSigmas,
    weight_sigma: float,
    bank: Bank,
) -> BankBlocks:
    """Return the blocks of a bank. Each stage is sized for the signal that the one before it gives.

    Args:
        settings: The point's settings.
        choices: What its blocks are made of.
        cell: The cells of one bit, taken as one.
        cell_sigmas: All of their relative variation together, which the column's bench must cover.
        weight_sigma: The relative sigma of the SACs' weights.
        bank: The bank's part of the read plan.
    """
    tia = size_tia(settings, choices, cell, bank)
    sacs = size_sacs(settings, choices, cell, weight_sigma, bank, tia.bench.drive)
    last_amplifier = sacs[-1] if sacs else tia
    adc = size_adc(settings, choices, bank, last_amplifier.bench.drive.volts_per_unit)
    column = size_column(settings, choices, cell, cell_sigmas, bank)
    return BankBlocks(
        column=_with_imported_samples(column, settings, choices.files),
        tia=_with_imported_samples(tia, settings, choices.files),
        sacs=tuple(_with_imported_samples(sac, settings, choices.files) for sac in sacs),
        adc=_with_imported_samples(adc, settings, choices.files),
    )
