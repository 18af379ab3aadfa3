"""Sizes a bank's ADCs, and says which of them makes each conversion. The terms are defined in ``plan``."""

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Conversions, ImpossibleDesignError, Layout, Product
from saber_link.mapping.sac_tree import Nodes

USUAL_ADC_BITS = 12
"""Fast converters of more bits are not known to be practical beside a crossbar."""
MAX_ADC_BITS = 30
"""No wider converter is simulated as a circuit."""
MAX_FLASH_CODE = 255
"""No flash converter with more comparators is simulated."""


def plan_conversions(
    nodes: Nodes,
    product: Product,
    layout: Layout,
    design: Design,
    *,
    is_significant: Bools,
    after_sacs: bool,
    slack: float,
) -> Conversions:
    """Return the conversions of a bank's last analog stage.

    Args:
        nodes: The values to convert.
        product, layout, design: The bank's product, where it lies, and the choices that shape it.
        is_significant: Whether each node has high significance, and so is voted on, shape (nodes,).
        after_sacs: Whether the nodes are the outputs of SACs rather than of columns.
        slack: The coarsest step, in ON-cell currents, that a single conversion of weight 1 could have.
    """
    step = design.adc_step or _automatic_step(nodes, product, design, slack)

    # These are in LSB, rounded outward.
    lowest = int(nodes.low.min()) // step
    highest = (int(nodes.high.max()) + step - 1) // step
    bits = design.adc_bits or max((highest - lowest).bit_length(), 1)
    if design.real_adc and bits > MAX_ADC_BITS:
        raise ImpossibleDesignError(
            f"it needs a {bits}-bit ADC, and the widest that is simulated has {MAX_ADC_BITS}"
        )
    covers = highest - lowest < 2**bits

    mid_scale = 2 ** (bits - 1)
    top_code = 2**bits - 1
    if design.real_adc and design.flash_adc and not design.adc_bits:
        zero_code = max(-lowest, 0)
        top_code = max(highest + zero_code, 1)
    elif lowest >= 0:
        zero_code = 0
    elif covers:
        zero_code = mid_scale - (lowest + highest + 1) // 2
    else:
        # An ADC that cannot hold every sum sits where sums are expected, far from the worst cases' middle.
        expected_value = (nodes.mean.min() + nodes.mean.max()) / 2
        zero_code = mid_scale - round(expected_value / step)

    if design.real_adc and design.flash_adc and top_code > MAX_FLASH_CODE:
        raise ImpossibleDesignError(
            f"its flash ADC needs {top_code:,} comparators, and at most {MAX_FLASH_CODE} are simulated; "
            "read fewer rows at once, or raise adc.step"
        )

    kept_bits = _kept_bits(nodes.weight, step, bits, product.modulus)
    route: Ints
    if design.pools_adcs:
        route = np.arange(len(nodes.weight))
        adc = _pooled_adcs(nodes.slot, kept_bits, product.output_columns, design.columns_per_adc)
    else:
        route = nodes.instance
        adc = _wired_adcs(nodes, layout, product.output_columns, design.columns_per_adc, after_sacs)

    return Conversions(
        weight=nodes.weight,
        line=nodes.instance,
        slot=nodes.slot + 1,
        votes=np.where(is_significant, design.votes, 1),
        kept_bits=kept_bits,
        route=route,
        adc=adc,
        step=step,
        bits=bits,
        top_code=top_code,
        zero_code=zero_code,
        clips=design.real_adc or design.adc_bits is not None,
        covers=covers,
    )


def _automatic_step(nodes: Nodes, product: Product, design: Design, slack: float) -> int:
    """Return the LSB in ON-cell currents, a power of two.

    An ideal ADC gets 1. A real one's LSB is doubled until the ADC has a usual width, or until its rounding
    would use up the slack.
    """
    if not design.real_adc:
        return 1
    # The conversions' rounding errors add in quadrature, and then the output map scales them.
    weight_gain = max(float(np.linalg.norm(nodes.weight)), 1)
    output_gain = max(int(product.significance(np.array([1]))[0]), 1)
    coarsest_step = slack / weight_gain / output_gain

    span = int(nodes.high.max()) - int(nodes.low.min())
    step = 1
    while (span // step).bit_length() > USUAL_ADC_BITS and 2 * step <= coarsest_step:
        step *= 2
    return step


def _kept_bits(weights: Ints, step: int, bits: int, modulus: int) -> Ints:
    """Return how many low bits of each conversion's code can change the product.

    Codes that differ by a period give the same product. Top bits drop out only if that is a power of two.
    """
    periods = modulus // np.gcd(weights * step, modulus)
    is_power_of_two = (periods & (periods - 1)) == 0
    period_bits = np.log2(periods).astype(int)
    return np.where(is_power_of_two, np.minimum(period_bits, bits), bits)


def _wired_adcs(
    nodes: Nodes, layout: Layout, output_columns: int, lines_per_adc: int, after_sacs: bool
) -> Ints:
    """Return the ADC that each line is wired to, shape (lines, output columns).

    Neighbouring output columns of one SAC share an ADC. Without SACs, neighbouring columns of one array do.
    """
    if after_sacs:
        sac_or_array = np.arange(nodes.instance.max() + 1)[:, None]
        position = np.arange(output_columns)
    else:
        lines = np.arange(layout.blocks * layout.bit_slices)[:, None]
        block, bit_slice = np.divmod(lines, layout.bit_slices)
        physical_column = np.arange(output_columns) * layout.bit_slices + bit_slice
        array_in_block, position = np.divmod(physical_column, layout.columns)
        sac_or_array = block * layout.arrays + array_in_block
    sites = sac_or_array * (position.max() + 1) + position // lines_per_adc
    _, adc_numbers = np.unique(sites, return_inverse=True)
    return adc_numbers.reshape(sites.shape)


def _pooled_adcs(slots: Ints, kept_bits: Ints, output_columns: int, lines_per_adc: int) -> Ints:
    """Return the ADC of a shared pool that makes each conversion, shape (nodes, output columns).

    In every slot the widest conversions take the first ADCs, so that later ADCs can be narrow.
    """
    order = np.lexsort((-kept_bits, slots))
    sorted_slots = slots[order]
    first_of_slot = np.searchsorted(sorted_slots, sorted_slots)
    rank_in_slot = np.empty_like(order)
    rank_in_slot[order] = np.arange(len(order)) - first_of_slot
    place_in_queue = rank_in_slot[:, None] * output_columns + np.arange(output_columns)
    return place_in_queue // lines_per_adc
