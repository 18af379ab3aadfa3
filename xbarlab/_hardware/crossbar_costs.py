"""Hands a crossbar's settings and its blocks' measured energies to the cost model in ``saber_link``."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from saber_link.costs.bank import BankCosts, BuildOptions, SimulatedCosts
from saber_link.costs.components import Components
from saber_link.costs.operation import Usage, count_costs
from xbarlab._hardware.architecture import Columns, MeasuredFigures
from xbarlab._hardware.blocks.bank import BankBlocks

if TYPE_CHECKING:
    from xbarlab._hardware.crossbar import Crossbar


def build_options(crossbar: "Crossbar") -> BuildOptions:
    """Return what a crossbar's costs depend on, besides its read plans.

    The ideal model prices the papers' circuit, which is not calibrated and has TIAs only with SACs.
    """
    settings = crossbar.settings
    components = {field.name: float(settings[f"cost.{field.name}"]) for field in fields(Components)}
    calibration = settings.readout.calibration if crossbar.fitted else "none"
    has_tias = crossbar.fitted or bool(crossbar.banks[0].rounds)
    return BuildOptions(
        parts=Components(**components),
        read_time=settings.array.read_time if has_tias else 0.0,
        precision=settings.adc.precision,
        trim_bits=settings.readout.trim_bits if calibration == "trim" else 0,
        reference=calibration == "reference",
        devices=settings.cell.per_bit,
        accepted=crossbar.write_pass_probability if settings.cell.verify_tolerance else None,
    )


def _simulated_costs(blocks: BankBlocks, figures: MeasuredFigures) -> SimulatedCosts:
    """Return what the data sheets say of a bank's blocks. A behavioural block has no energy."""
    adc_energy = figures.get((blocks.adc.id, "energy per conversion"))
    return SimulatedCosts(
        column=figures.get((blocks.column.id, "energy per read")),
        tia=figures.get((blocks.tia.id, "energy per read")),
        sacs=tuple(figures.get((sac.id, "energy per read")) for sac in blocks.sacs),
        adc=adc_energy,
        conversion_time=figures[blocks.adc.id, "conversion time"] if adc_energy else None,
    )


def _simulated_blocks(costs: SimulatedCosts) -> str:
    """Return the names of the blocks whose energies come from ngspice."""
    energies = {"column": costs.column, "tia": costs.tia, "sac": any(costs.sacs), "adc": costs.adc}
    return " ".join(block for block, energy in energies.items() if energy) or "none"


def costs_of(
    crossbar: "Crossbar", mean_attempts: float = 1.0, simulated: Sequence[SimulatedCosts] = ()
) -> dict[str, float]:
    """Return the costs of one operation. ``simulated`` has an entry for each bank, or none at all."""
    settings = crossbar.settings
    options = build_options(crossbar)
    simulated = simulated or [SimulatedCosts()] * len(crossbar.banks)
    banks = [BankCosts(bank, options, costs) for bank, costs in zip(crossbar.banks, simulated, strict=True)]
    usage = Usage(mean_attempts, settings.cost.operations_per_day, settings.cost.keys_per_day)
    return count_costs(crossbar.scheme, settings.operation, crossbar.plans, banks, usage)


def cost_columns(crossbar: "Crossbar", mean_attempts: float, figures: MeasuredFigures) -> Columns:
    """Return a crossbar's columns of costs.csv."""
    simulated = []
    if crossbar.is_priced_from_datasheets:
        simulated = [_simulated_costs(blocks, figures) for blocks in crossbar.blocks]
    pdk = crossbar.process_choice.pdk
    return {
        **({"pdk": pdk.description.name} if pdk else {}),
        **costs_of(crossbar, mean_attempts, simulated),
        "node_nm": crossbar.settings.cost.node_nm,
        "ngspice_energies": _simulated_blocks(simulated[0]) if simulated else "none",
    }
