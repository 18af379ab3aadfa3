"""Finds the ways in which a crossbar's design may mislead whoever reads its results."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from device_models.shapes import goes_negative
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from pyspice_flows.benches.adc import ComparatorBench
from saber_link.chip.load_feedback import MOST_FEEDBACK, NOTABLE_FEEDBACK, load_feedback
from saber_link.mapping.adc_sizing import USUAL_ADC_BITS
from xbarlab._campaign.keys import DEFAULTS
from xbarlab._hardware.blocks.adc import SarAdcJob, UserAdcJob
from xbarlab._hardware.blocks.job import CharacterizationJob, Models

if TYPE_CHECKING:
    from xbarlab._hardware.crossbar import Crossbar

_MOSTLY_UNUSED = 0.3
"""Reads that span less than this share of a TIA's range draw a warning."""


def _adc_width_warnings(crossbar: "Crossbar") -> Iterator[str]:
    conversions = [bank.conversions for bank in crossbar.banks]
    bits = max(plan.bits for plan in conversions)
    if bits > USUAL_ADC_BITS:
        yield f"it takes a {bits}-bit ADC; more than {USUAL_ADC_BITS} bits are impractical at this speed"
    clipping = next((plan for plan in conversions if not plan.covers), None)
    if clipping:
        low, high = clipping.span
        yield f"a {clipping.bits}-bit ADC holds {low} to {high} and clips beyond, which some inputs can reach"


def _draws_negative_conductances(crossbar: "Crossbar") -> bool:
    """Return whether the errors of ON cells, OFF cells or SAC weights can take a device below zero."""
    keys = crossbar.settings.cell
    shapes = crossbar.cell.shapes
    # The sigmas are those of a bit's devices together, but it is one device that would go negative.
    per_device = math.sqrt(keys.per_bit)
    # Verifying cuts off the programming errors' tails.
    programming_scale = 0.0 if keys.verify_tolerance else per_device
    on_errors = [
        (shapes.programming, programming_scale * crossbar.programming.on),
        (shapes.read, per_device * crossbar.noise.cells.on),
    ]
    off_errors = [
        (shapes.off_programming, programming_scale * crossbar.programming.off),
        (shapes.off_read, per_device * crossbar.noise.cells.off),
    ]
    weight_errors = [(shapes.programming, crossbar.weight_sigma)]
    return any(goes_negative(*errors) for errors in (on_errors, off_errors, weight_errors))


def _cell_warnings(crossbar: "Crossbar") -> Iterator[str]:
    keys = crossbar.settings.cell
    yield from crossbar.cells.notes
    if keys.model and not crossbar.fitted:
        yield "in the ideal model OFF cells pass nothing, so the OFF level of cell.model does nothing"
    if _draws_negative_conductances(crossbar):
        yield "these sigmas draw negative conductances, and trials keep them; one lognormal error draws none"
    if keys.verify_tolerance and not crossbar.programming:
        yield "cell.verify_tolerance acts only on cell.programming_sigma, which is 0"


def _significant_read_warnings(crossbar: "Crossbar") -> Iterator[str]:
    """Yield a warning for each protection of high-significance reads that no read is given."""
    design = crossbar.design
    most_votes = max(bank.conversions.votes.max() for bank in crossbar.banks)
    if design.votes > 1 and most_votes == 1:
        yield "no read reaches readout.heavy_weight, so none is voted on"
    rows_per_read = [bank.layout.groups[0].stop for bank in crossbar.banks]
    if design.heavy_rows_per_read is not None and design.heavy_rows_per_read not in rows_per_read:
        yield "no read reaches readout.heavy_weight, so array.heavy_rows_per_read does nothing"


def _adc_reference_warnings(crossbar: "Crossbar") -> Iterator[str]:
    for blocks in crossbar.blocks:
        adc = blocks.adc.bench.adc
        last_amplifier = (blocks.sacs or (blocks.tia,))[-1]
        if adc.reference > 2 * last_amplifier.bench.drive.swing:
            yield (
                f"its {adc.bits}-bit ADC has a reference of {adc.reference:.3g} V, beyond the TIA's swing: "
                "a code is adc.step cells whatever the width, so spare bits add only range and capacitance"
            )


def _tia_rail_warnings(crossbar: "Crossbar") -> Iterator[str]:
    for bank, blocks in zip(crossbar.banks, crossbar.blocks, strict=True):
        linear_limit = blocks.tia.bench.drive.linear_limit
        largest_count = bank.layout.max_counts.max()
        if largest_count > linear_limit:
            yield (
                f"the TIA nears its rail at {linear_limit:.3g} of up to {largest_count} cells, "
                "and beyond that its model is only a clip; lower tia.feedback_resistance"
            )


def _unused_swing_warnings(crossbar: "Crossbar") -> Iterator[str]:
    keys = crossbar.settings.tia
    if keys.feedback_resistance != "auto" or keys.sized_for == "read":
        return
    if crossbar.settings.readout.sensing == "integrating":
        if not crossbar.has_selectors and len(crossbar.banks[0].layout.groups) > 1:
            yield (
                "without selectors, the cells of all rows drain the integrator and shrink its LSB; "
                'set cell.selector = "transistor"'
            )
        return
    used_share = max(
        bank.layout.max_counts.max() / blocks.tia.bench.drive.full_scale
        for bank, blocks in zip(crossbar.banks, crossbar.blocks, strict=True)
    )
    if used_share < _MOSTLY_UNUSED:
        yield (
            f"its reads use {used_share:.0%} of the range that the TIA is sized for; "
            'tia.sized_for = "read" would use all of it, so that the ADC\'s noise matters less. '
            "The TIA then settles more slowly, and may need a longer tia.settling_time and array.read_time"
        )


def _uses_our_transistors(job: CharacterizationJob) -> bool:
    """Return whether a block has an ``nfet`` or a ``pfet``. A comparator brings the DAC's switches."""
    subcircuit = job.subcircuit
    return bool(
        subcircuit
        and (isinstance(job, SarAdcJob) or subcircuit.mentions("nfet") or subcircuit.mentions("pfet"))
    )


def _subcircuit_warnings(crossbar: "Crossbar") -> Iterator[str]:
    settings = crossbar.settings
    for job in crossbar.jobs:
        if job.process.library and job.process.has_built_in_card and _uses_our_transistors(job):
            what = "the DAC's switches are" if job.block == "adc" else f"the {job.block}'s nfet and pfet are"
            yield (
                f"{what} on the built-in 32 nm card, at process.supply = {job.process.supply:g} V; name your "
                "library's devices in process.nmos and process.pmos, and set process.length"
            )
    for blocks in crossbar.blocks:
        selector = blocks.column.subcircuit
        if selector and not blocks.column.bench.circuit.has_user_cell and not selector.uses_last_pin:
            yield (
                f"{selector.name} ignores its gate, and is taken as a selector in series with cell.r_on; "
                "if it is a whole cell, name the parameter that sets it in cell.state"
            )
        is_loaded = crossbar.real_tia and (blocks.sacs or (blocks.tia,))[-1].subcircuit
        if is_loaded and isinstance(blocks.adc, UserAdcJob) and settings.adc.input_capacitance == "auto":
            yield "your ADC is taken to load its amplifier as our DAC would; state adc.input_capacitance"


def _comparator_warnings(crossbar: "Crossbar") -> Iterator[str]:
    keys = crossbar.settings.adc
    bench = crossbar.blocks[0].adc.bench
    is_derived = isinstance(bench, ComparatorBench) and bench.derives_noise
    if keys.comparator_noise == "auto" and not is_derived:
        noise = DEFAULTS["adc.comparator_noise"]
        yield f'adc.comparator_noise = "auto" needs a latch of transistors, so it is taken as {noise:g} V'
    elif is_derived and keys.comparator_noise not in ("auto", DEFAULTS["adc.comparator_noise"]):
        yield "a latch has the noise of its own transistors here, so adc.comparator_noise does not set it"
    has_users_comparators = keys.subcircuit and keys.architecture == "flash"
    if has_users_comparators and keys.input_capacitance == "auto":
        yield "your comparators are taken to load the readout as our latch would; state adc.input_capacitance"


def design_warnings(crossbar: "Crossbar") -> Iterator[str]:
    """Yield the warnings about a crossbar's cells, converters and amplifiers."""
    if crossbar.is_conjecture:
        yield "this is a guess at how a paper's figure was made, and no circuit can do it"
        return
    yield from _adc_width_warnings(crossbar)
    yield from _cell_warnings(crossbar)
    yield from _significant_read_warnings(crossbar)
    if crossbar.design.real_adc:
        yield from _adc_reference_warnings(crossbar)
        yield from _comparator_warnings(crossbar)
    if crossbar.real_tia:
        yield from _tia_rail_warnings(crossbar)
    if crossbar.real_tia and crossbar.design.real_adc:
        yield from _unused_swing_warnings(crossbar)
    yield from _subcircuit_warnings(crossbar)
    if any(job.subcircuit for job in crossbar.jobs):
        yield from crossbar.process_choice.warnings(
            [job.subcircuit for job in crossbar.jobs if job.subcircuit]
        )


def model_warnings(crossbar: "Crossbar", models: Models) -> Iterator[str]:
    """Yield the warnings about a readout that lets its bit line move further than the models follow."""
    for bank, blocks in zip(crossbar.banks, crossbar.blocks, strict=True):
        column = models.get(blocks.column)
        tia = models.get(blocks.tia)
        if not (isinstance(column, ColumnModel) and isinstance(tia, AmplifierModel)):
            continue
        feedback = load_feedback(column, tia, bank.layout)
        effect = f"its bit line moves enough to take back {feedback:.0%} of a cell's error"
        if feedback > MOST_FEEDBACK:
            yield f"{effect}, and the models follow that only up to {MOST_FEEDBACK:.0%}; lower tia.swing"
        elif feedback > NOTABLE_FEEDBACK and (crossbar.faults or blocks.column.bench.circuit.nonlinearity):
            yield (
                f"{effect}. The models follow that for linear cells that neither stick nor drift, so its "
                "failure rates are approximate"
            )


def cost_warnings(crossbar: "Crossbar") -> Iterator[str]:
    """Yield the warnings about how a crossbar is priced."""
    settings = crossbar.settings
    if settings.adc.precision == "modulo-published":
        yield (
            'adc.precision = "modulo-published" costs an ADC that yields only low bits, as no SAR can; '
            '"modulo" costs one that can be built'
        )
    pdk = crossbar.process_choice.pdk
    if pdk and pdk.description.node_nm != settings.cost.node_nm:
        yield (
            f"the component figures under cost are for {settings.cost.node_nm:g} nm, and the circuits are in "
            f"{pdk.description.name} at {pdk.description.node_nm:g} nm; give that process's figures and "
            "cost.node_nm, or take the costs as those of another process"
        )
    if settings.cost.energies == "circuit" and not crossbar.fitted:
        yield "the ideal model has no circuits, so it is priced from the component figures"
    has_new_readout = settings.readout.sensing == "integrating" or settings.adc.architecture == "flash"
    if has_new_readout and settings.cost.energies != "circuit":
        yield (
            'the component figures are those of a TIA and a SAR ADC; set cost.energies = "circuit" to price '
            "an integrator or a flash ADC"
        )
    is_all_transistors = any(blocks.tia.subcircuit and blocks.adc.subcircuit for blocks in crossbar.blocks)
    if settings.cost.energies == "ngspice" and not is_all_transistors:
        yield (
            "ngspice gives energies only for columns and transistor-level blocks, so the others keep their "
            "component figures; see ngspice_energies in costs.csv"
        )
