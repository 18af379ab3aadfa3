"""Hands a crossbar's settings and its blocks' measured energies to the cost model in ``saber_link``."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from saber_link.costs.bank import BankCosts, BuildOptions, SimulatedCosts
from saber_link.costs.circuit_bank import CircuitBankCosts
from saber_link.costs.operation import Usage, count_costs
from xbarlab._hardware.architecture import Columns, MeasuredFigures
from xbarlab._hardware.block_costs import BankPricing, components_of, technology_of
from xbarlab._hardware.blocks.bank import BankBlocks

if TYPE_CHECKING:
    from xbarlab._hardware.crossbar import Crossbar


def build_options(crossbar: "Crossbar") -> BuildOptions:
    """Return what a crossbar's costs depend on, besides its read plans.

    The ideal model prices the papers' circuit, which is not calibrated and has TIAs only with SACs.
    """
    settings = crossbar.settings
    calibration = settings.readout.calibration if crossbar.fitted else "none"
    has_tias = crossbar.fitted or bool(crossbar.banks[0].rounds)
    return BuildOptions(
        parts=components_of(settings),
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


def _counted(crossbar: "Crossbar", banks: Sequence[BankCosts], mean_attempts: float) -> dict[str, float]:
    settings = crossbar.settings
    usage = Usage(mean_attempts, settings.cost.operations_per_day, settings.cost.keys_per_day)
    return count_costs(crossbar.scheme, settings.operation, crossbar.plans, banks, usage)


def costs_of(
    crossbar: "Crossbar", mean_attempts: float = 1.0, simulated: Sequence[SimulatedCosts] = ()
) -> dict[str, float]:
    """Return the costs of one operation. ``simulated`` has an entry for each bank, or none at all."""
    options = build_options(crossbar)
    simulated = simulated or [SimulatedCosts()] * len(crossbar.banks)
    banks = [BankCosts(bank, options, costs) for bank, costs in zip(crossbar.banks, simulated, strict=True)]
    return _counted(crossbar, banks, mean_attempts)


def _pricings(crossbar: "Crossbar", figures: MeasuredFigures) -> list[BankPricing]:
    """Return what prices each bank from its circuits, or nothing unless it is to be priced so."""
    settings = crossbar.settings
    if not (crossbar.fitted and settings.cost.energies == "circuit"):
        return []
    pdk = crossbar.process_choice.pdk
    technology = technology_of(settings, pdk.description.node_nm if pdk else settings.cost.node_nm)
    banks = zip(crossbar.banks, crossbar.blocks, strict=True)
    return [BankPricing(settings, technology, bank, blocks, figures) for bank, blocks in banks]


def circuit_warnings(crossbar: "Crossbar", figures: MeasuredFigures) -> Iterator[str]:
    """Yield the warnings about the blocks of a crossbar that is priced from its circuits."""
    for pricing in _pricings(crossbar, figures):
        yield from pricing.warnings()


def cost_columns(crossbar: "Crossbar", mean_attempts: float, figures: MeasuredFigures) -> Columns:
    """Return a crossbar's columns of costs.csv."""
    simulated_blocks = "none"
    if pricings := _pricings(crossbar, figures):
        options = build_options(crossbar)
        banks = zip(crossbar.banks, pricings, strict=True)
        priced = [CircuitBankCosts(bank, options, pricing.circuits()) for bank, pricing in banks]
        costs = _counted(crossbar, priced, mean_attempts)
        simulated_blocks = " ".join(pricings[0].simulated_blocks) or "none"
    elif crossbar.is_priced_from_datasheets:
        simulated = [_simulated_costs(blocks, figures) for blocks in crossbar.blocks]
        costs = costs_of(crossbar, mean_attempts, simulated)
        simulated_blocks = _simulated_blocks(simulated[0])
    else:
        costs = costs_of(crossbar, mean_attempts)
    pdk = crossbar.process_choice.pdk
    return {
        **({"pdk": pdk.description.name} if pdk else {}),
        **costs,
        "node_nm": crossbar.settings.cost.node_nm,
        "ngspice_energies": simulated_blocks,
    }
