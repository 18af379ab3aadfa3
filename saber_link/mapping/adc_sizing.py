"""Sizes a bank's ADCs, and says which of them makes each conversion."""

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Conversions, ImpossibleDesignError, Layout, Product
from saber_link.mapping.sac_tree import Nodes

USUAL_ADC_BITS = 12
"""Fast converters of more bits are not known to be practical beside a crossbar."""
MAX_ADC_BITS = 30


def _automatic_step(span: int, coarsest: float) -> int:
    step = 1
    while (span // step).bit_length() > USUAL_ADC_BITS and 2 * step <= coarsest:
        step *= 2
    return step


def _kept_bits(weights: Ints, step: int, bits: int, modulus: int) -> Ints:
    """Only a power of two lets the modulus drop a code's top bits."""
    periods = modulus // np.gcd(weights * step, modulus)
    return np.where(periods & (periods - 1), bits, np.minimum(np.log2(periods).astype(int), bits))


def _neighbours(nodes: Nodes, layout: Layout, output_columns: int, after_sacs: bool, each: int) -> Ints:
    """Neighbouring lanes of one SAC share a converter, or neighbouring columns of one array."""
    if after_sacs:
        owner, position = np.arange(nodes.instance.max() + 1)[:, None], np.arange(output_columns)
    else:
        block, bit_slice = np.divmod(np.arange(layout.blocks * layout.bit_slices)[:, None], layout.bit_slices)
        array, position = np.divmod(np.arange(output_columns) * layout.bit_slices + bit_slice, layout.columns)
        owner = block * layout.arrays + array
    sites = owner * (position.max() + 1) + position // each
    return np.unique(sites, return_inverse=True)[1].reshape(sites.shape)


def _pooled(slots: Ints, kept_bits: Ints, output_columns: int, each: int) -> Ints:
    """In every slot the widest conversions take the first converters, so that later ones can be narrow."""
    order = np.lexsort((-kept_bits, slots))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
    return (ranks[:, None] * output_columns + np.arange(output_columns)) // each


def plan_conversions(
    nodes: Nodes,
    heavy: Bools,
    after_sacs: bool,
    product: Product,
    layout: Layout,
    design: Design,
    slack: float,
) -> Conversions:
    """``slack`` is how coarse a step may be on a single conversion of weight 1."""
    low, high = int(nodes.low.min()), int(nodes.high.max())
    coarsest = design.real_adc * slack / max(float(np.linalg.norm(nodes.weight)), 1)
    step = design.adc_step or _automatic_step(
        high - low, coarsest / max(int(product.effects(np.ones(1, int))[0]), 1)
    )
    lowest, highest = low // step, -(-high // step)
    bits = design.adc_bits or max((highest - lowest).bit_length(), 1)
    if design.real_adc and bits > MAX_ADC_BITS:
        raise ImpossibleDesignError(
            f"it needs a {bits}-bit ADC, and the widest that is simulated has {MAX_ADC_BITS}"
        )
    covers = highest - lowest < 2**bits
    # One that cannot hold every sum sits where the sums are expected, far from the worst cases' middle.
    middle = (
        (lowest + highest + 1) // 2 if covers else round((nodes.mean.min() + nodes.mean.max()) / 2 / step)
    )
    kept_bits, each = _kept_bits(nodes.weight, step, bits, product.modulus), design.columns_per_adc
    return Conversions(
        weight=nodes.weight,
        line=nodes.instance,
        slot=nodes.slot + 1,
        votes=np.where(heavy, design.votes, 1),
        kept_bits=kept_bits,
        route=np.arange(len(heavy)) if design.pools_adcs else nodes.instance,
        adc=_pooled(nodes.slot, kept_bits, product.output_columns, each)
        if design.pools_adcs
        else _neighbours(nodes, layout, product.output_columns, after_sacs, each),
        step=step,
        bits=bits,
        zero_code=2 ** (bits - 1) - middle if low < 0 else 0,
        clips=design.real_adc or design.adc_bits is not None,
        covers=covers,
    )
