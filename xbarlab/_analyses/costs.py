"""costs.csv: each point's latency, energy and area, beside its computed failure rate."""

from collections.abc import Iterator, Sequence
from dataclasses import fields

import pandas as pd

from saber_link.costs.bank import BankCosts, BuildOptions, SimulatedCosts
from saber_link.costs.components import Components
from saber_link.costs.operation import Usage, count_costs
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.datasheets import datasheets
from xbarlab._analyses.tails import evidence_of, log2_of
from xbarlab._commands.publishing import OutputFolder
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.blocks.sizing import Blocks
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.digital import DigitalChip
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._hardware.sweep import Point, Sweep

Figures = dict[tuple[str, str], float]
"""By bench and quantity."""


def _build(crossbar: Crossbar) -> BuildOptions:
    """The ideal model costs the papers' circuit, which is not calibrated and has TIAs only with SACs."""
    settings = crossbar.settings
    calibration = settings.readout.calibration if crossbar.fitted else "none"
    return BuildOptions(
        parts=Components(**{own.name: float(settings[f"cost.{own.name}"]) for own in fields(Components)}),
        read_time=settings.array.read_time * (crossbar.fitted or bool(crossbar.banks[0].rounds)),
        precision=settings.adc.precision,
        trim_bits=settings.readout.trim_bits * (calibration == "trim"),
        reference=calibration == "reference",
        devices=settings.cell.per_bit,
        accepted=crossbar.accepted if settings.cell.verify_tolerance else None,
    )


def _measured(blocks: Blocks, figures: Figures) -> SimulatedCosts:
    def energy(job: CharacterizationJob) -> float | None:
        return figures.get((job.id, "energy per read"))

    adc = figures.get((blocks.adc.id, "energy per conversion"))
    time = adc and figures[blocks.adc.id, "conversion time"]
    return SimulatedCosts(
        energy(blocks.column), energy(blocks.tia), tuple(map(energy, blocks.sacs)), adc, time
    )


def _figures(sweep: Sweep, draft: OutputFolder) -> Figures:
    points = [p for p in sweep.crossbars if p.settings.cost.energies == "ngspice" and p.crossbar.fitted]
    table = datasheets(Sweep(sweep.campaign, points, [], []), draft.found, draft.workers)[0]
    return {(row["bench_id"], row["quantity"]): row["value"] for row in table.to_dict("records")}


def _sources(measured: Sequence[SimulatedCosts]) -> str:
    first = measured[0] if measured else SimulatedCosts()
    blocks = {"column": first.column, "tia": first.tia, "sac": any(first.sacs), "adc": first.adc}
    return " ".join(block for block, energy in blocks.items() if energy) or "none"


def costs_of(
    crossbar: Crossbar, mean_attempts: float = 1.0, measured: Sequence[SimulatedCosts] = ()
) -> dict[str, float]:
    settings, each = crossbar.settings, measured or [SimulatedCosts()] * len(crossbar.banks)
    priced = [BankCosts(bank, _build(crossbar), own) for bank, own in zip(crossbar.banks, each, strict=True)]
    use = Usage(mean_attempts, settings.cost.operations_per_day, settings.cost.keys_per_day)
    return count_costs(crossbar.scheme, settings.operation, crossbar.plans, priced, use)


def _crossbar_costs(crossbar: Crossbar, mean_attempts: float, figures: Figures) -> dict[str, object]:
    cost = crossbar.settings.cost
    measured = [_measured(blocks, figures) for blocks in crossbar.blocks if cost.energies == "ngspice"]
    return {
        **costs_of(crossbar, mean_attempts, measured),
        "node_nm": cost.node_nm,
        "ngspice_energies": _sources(measured),
    }


def _row(point: Point, tail: Tail, figures: Figures, found: Characterization) -> dict[str, object]:
    architecture, work = point.architecture, f"{point.settings.scheme} {point.settings.operation}"
    if isinstance(architecture, LogicPim):
        count, own = point.settings.ntt.products, architecture.multiplier
        work = f"{count} product{'s' * (count > 1)} of degree {own.degree} modulo {own.modulus}"
        costs = architecture.costs(found.models_of(point))
    elif isinstance(architecture, DigitalChip):
        costs = architecture.costs(tail.mean_attempts)
    else:
        costs = _crossbar_costs(point.crossbar, tail.mean_attempts, figures)
    rounded = {
        name: float(f"{value:.6g}") if isinstance(value, float) else value for name, value in costs.items()
    }
    return {
        "work": work,
        **rounded,
        "retries": len(tail.rates) - 1,
        "log2_failure_rate": log2_of(tail.rates[-1]),
    }


def cost_table(sweep: Sweep, draft: OutputFolder, tails: Sequence[Tail]) -> pd.DataFrame:
    """A column that does not apply to a point's architecture is empty."""
    figures, validation = _figures(sweep, draft), draft.table("validation")
    rows = [
        sweep.label(point)
        | _row(point, tail, figures, draft.found)
        | evidence_of(point, draft.found, validation)(tail.depths[-1])
        for point, tail in zip(sweep.points, tails, strict=True)
    ]
    table = pd.DataFrame(rows)
    counts = {
        name for row in rows for name, value in row.items() if type(value) is int and name not in sweep.keys
    }
    return table.astype({name: "Int64" for name in counts if table[name].isna().any()})


def cost_warnings(sweep: Sweep) -> Iterator[str]:
    for point in sweep.crossbars:
        settings, crossbar = point.settings, point.crossbar
        if settings.adc.precision == "modulo-published":
            yield (
                'adc.precision = "modulo-published" costs an ADC that yields only low bits, as no SAR can; '
                '"modulo" costs one that can be built'
            )
        if settings.cost.energies == "ngspice":
            parts = crossbar.blocks[0] if crossbar.fitted else None
            if not (parts and parts.tia.part and parts.adc.part):
                yield (
                    f"case {point.case!r}: ngspice gives energies only for columns and transistor-level "
                    "blocks, so the others keep their component figures; see ngspice_energies in costs.csv"
                )
