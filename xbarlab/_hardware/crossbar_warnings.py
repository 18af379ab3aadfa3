"""Finds the ways in which a crossbar's design may mislead whoever reads its results."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from device_models.shapes import goes_negative
from saber_link.mapping.adc_sizing import USUAL_ADC_BITS

if TYPE_CHECKING:
    from xbarlab._hardware.crossbar import Crossbar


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
        if adc.reference > 2 * blocks.tia.bench.drive.swing:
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
    if crossbar.real_tia:
        yield from _tia_rail_warnings(crossbar)


def cost_warnings(crossbar: "Crossbar", case: str) -> Iterator[str]:
    """Yield the warnings about how a crossbar is priced."""
    settings = crossbar.settings
    if settings.adc.precision == "modulo-published":
        yield (
            'adc.precision = "modulo-published" costs an ADC that yields only low bits, as no SAR can; '
            '"modulo" costs one that can be built'
        )
    is_all_transistors = any(blocks.tia.subcircuit and blocks.adc.subcircuit for blocks in crossbar.blocks)
    if settings.cost.energies == "ngspice" and not is_all_transistors:
        yield (
            f"case {case!r}: ngspice gives energies only for columns and transistor-level "
            "blocks, so the others keep their component figures; see ngspice_energies in costs.csv"
        )
