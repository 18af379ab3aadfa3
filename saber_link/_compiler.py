"""Compiles a scheme's operands, a multiplier, an encoding and a readout design into a read plan."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from device_models._arrays import Ints
from saber_link._plan import Bank, Conversions, ImpossibleDesignError, Layout, Plan, Product, Reads, Round
from saber_link._scheme import Operands
from saber_link._schoolbook import schoolbook
from saber_link._sums import Nodes, sum_cycles_and_blocks, sum_planes

USUAL_ADC_BITS = 12
"""Fast converters of more bits are not known to be practical beside a crossbar."""
MAX_ADC_BITS = 30


@dataclass(frozen=True)
class Readout:
    sums_planes: bool = False
    sums_cycles: bool = False
    """And blocks. The cycles are then read at once, from copies of the arrays."""


def _twos_complement(bound: int) -> Ints:
    weights = 1 << np.arange(bound.bit_length() + 1)
    weights[-1] *= -1
    return weights


MULTIPLIERS = {"schoolbook": schoolbook}
ENCODINGS = {"twos-complement": _twos_complement}
READOUTS = {
    "column": Readout(),
    "sac-basic": Readout(sums_planes=True),
    "sac-all": Readout(sums_planes=True, sums_cycles=True),
}


@dataclass(frozen=True)
class Design:
    rows: int = 128
    columns: int = 128
    rows_per_read: int = 128
    multiplier: str = "schoolbook"
    encoding: str = "twos-complement"
    flip: bool = True
    readout: str = "column"
    skip_dead_reads: bool = True
    real_adc: bool = False
    adc_step: int | None = None
    adc_bits: int | None = None
    columns_per_adc: int = 8


def _layout(product: Product, design: Design) -> Layout:
    if design.rows_per_read > design.rows:
        raise ImpossibleDesignError(
            f"an array of {design.rows} rows cannot read {design.rows_per_read} at once"
        )
    if design.flip and design.rows_per_read == 1:
        raise ImpossibleDesignError("with one row a read, flipping would move the whole key out of the array")
    weights, used = ENCODINGS[design.encoding](product.key_bound), len(product.placement)
    blocks, starts = math.ceil(used / design.rows), np.arange(0, design.rows, design.rows_per_read)
    ends = np.minimum(starts + design.rows_per_read, design.rows)
    left = used - design.rows * np.arange(blocks)[:, None]
    return Layout(
        rows=design.rows,
        columns=design.columns,
        blocks=blocks,
        arrays=math.ceil(product.lanes * len(weights) / design.columns),
        groups=tuple(map(slice, starts.tolist(), ends.tolist())),
        heights=np.maximum(np.minimum(ends, left) - starts, 0),
        plane_weights=weights,
        flip=design.flip,
    )


def _reads(product: Product, layout: Layout, design: Design) -> Reads:
    shape = layout.blocks, len(layout.groups), product.cycles, layout.planes
    block, group, cycle, plane = np.indices(shape).reshape(4, -1)
    weight = layout.plane_weights[plane] << cycle
    made = layout.heights[block, group] > 0
    if design.skip_dead_reads:
        made &= weight % product.modulus != 0
    at_once = product.cycles if READOUTS[design.readout].sums_cycles else 1
    slot = cycle // at_once * len(layout.groups) + group
    arrays = (array[made] for array in (block, group, cycle, plane, weight, slot))
    return Reads(*arrays, copy_of_cycle=np.arange(product.cycles) % at_once)  # type: ignore[misc]


def _automatic_step(nodes: Nodes, span: int, modulus: int) -> int:
    """Coarsen a very wide converter, but only while rounding stays small against the modulus."""
    coarsest = modulus / 16 / np.linalg.norm(nodes.weight)
    step = 1
    while (span // step).bit_length() > USUAL_ADC_BITS and 2 * step <= coarsest:
        step *= 2
    return step


def _conversions(nodes: Nodes, adc: Ints, modulus: int, design: Design) -> Conversions:
    low, high = int(nodes.low.min()), int(nodes.high.max())
    step = design.adc_step or (_automatic_step(nodes, high - low, modulus) if design.real_adc else 1)
    lowest, highest = low // step, -(-high // step)
    bits = design.adc_bits or (highest - lowest).bit_length()
    if bits > MAX_ADC_BITS:
        raise ImpossibleDesignError(
            f"it needs a {bits}-bit ADC, and the widest that is simulated has {MAX_ADC_BITS}"
        )
    covers = highest - lowest < 2**bits
    # One that cannot hold every sum sits where the sums are expected, far from the worst cases' middle.
    middle = (
        (lowest + highest + 1) // 2 if covers else round((nodes.mean.min() + nodes.mean.max()) / 2 / step)
    )
    zero_code = 2 ** (bits - 1) - middle if low < 0 else 0
    clips = design.real_adc or design.adc_bits is not None
    return Conversions(nodes.weight, nodes.instance, adc, step, bits, zero_code, clips, covers)


def _bank(product: Product, design: Design) -> Bank:
    layout = _layout(product, design)
    reads, readout = _reads(product, layout, design), READOUTS[design.readout]
    nodes, lane = Nodes.of_reads(reads, layout), np.arange(product.lanes)
    rounds: list[Round] = []
    if readout.sums_planes:
        nodes, rounds = sum_planes(nodes, reads, layout)
        if readout.sums_cycles:
            nodes, later = sum_cycles_and_blocks(nodes)
            rounds += later
        # Neighbouring lanes of one SAC share a converter.
        owner, position = np.arange(nodes.instance.max() + 1)[:, None], lane
    else:
        # Neighbouring columns of one array do.
        block, plane = np.divmod(np.arange(layout.blocks * layout.planes)[:, None], layout.planes)
        array, position = np.divmod(lane * layout.planes + plane, layout.columns)
        owner = block * layout.arrays + array
    sites = owner * (position.max() + 1) + position // design.columns_per_adc
    adc = np.unique(sites, return_inverse=True)[1].reshape(sites.shape)
    return Bank(product, layout, reads, tuple(rounds), _conversions(nodes, adc, product.modulus, design))


@functools.lru_cache(maxsize=32)
def compile_plan(operands: Operands, design: Design) -> Plan:
    """Raises ImpossibleDesignError, with the reason, for hardware that cannot exist."""
    products = MULTIPLIERS[design.multiplier](operands)
    return Plan(tuple(_bank(product, design) for product in products), operands.modulus)
