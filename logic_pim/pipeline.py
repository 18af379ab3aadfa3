"""Counts the cycles of CryptoPIM (Nejatollahi et al., DAC 2020), from the paper's formulas and its Table I.

A product is a chain of steps. A step is a multiplication with its reduction, and in a transform it has a
butterfly before it. A pipeline gives each step one stage or two, and its slowest stage sets its pace.
"""

import math
from typing import NamedTuple

from logic_pim.arithmetic import programs
from logic_pim.ntt import Multiplier, usual_modulus

PIPELINES = ("cryptopim", "naive", "area-efficient")
BLOCK_SIZE = 512
"""A memory block has this many rows, and as many columns."""
NODE_NM = 45
"""The paper's process node, in nanometres."""

_BARRETT_CYCLES = {7681: 261, 12289: 239, 786433: 429}
"""These are by modulus. The first is blank in Table I, and follows from the stage of 2,700 cycles."""
_MONTGOMERY_CYCLES = {7681: 683, 12289: 461, 786433: 1083}
_UNEXPLAINED_CYCLES_PER_BIT = 7
"""The paper's stages of 1,643 and, in Table II, 6,611 cycles are this much longer than it explains."""
_QUOTED_MICROJOULES = {
    256: 2.58,
    512: 5.02,
    1024: 11.04,
    2048: 82.57,
    4096: 178.62,
    8192: 384.17,
    16384: 822.21,
    32768: 1752.15,
}
"""Table II gives this energy for one product of each degree."""


class Pipeline(NamedTuple):
    """The length, the pace and the size of a pipelined multiplier."""

    stages: int
    stage_cycles: int
    """The cycles of the slowest stage, by the paper's counts."""
    blocks: int
    """The number of memory blocks."""
    nor_stage_cycles: int
    """The cycles of the slowest stage, if it ran this package's NOR and NOT gates one by one."""
    inferred: str
    """What these figures rest on that the paper does not state."""


def pipeline_of(multiplier: Multiplier, kind: str) -> Pipeline:
    """Return the figures of a multiplier that is cut into stages as one of ``PIPELINES``."""
    stages_per_step, stage_cycles = _stages_and_cycles(multiplier.modulus, kind)

    # The steps are the twist, a transform, the pointwise product, the inverse transform and the untwist.
    steps = 2 * multiplier.levels + 3
    # Both polynomials have blocks of their own up to the pointwise product.
    duplicated_steps = multiplier.levels + 1
    blocks_per_stage = math.ceil(multiplier.degree / BLOCK_SIZE)

    arithmetic = programs(multiplier.modulus)
    butterfly_gates = len(arithmetic.sum.gates) + len(arithmetic.scaled_difference.gates)
    gates_per_stage = math.ceil(butterfly_gates / stages_per_step)

    inferred = ["the number of stages", "7 cycles a bit in each multiplication"]
    if multiplier.modulus == 7681 and kind == "area-efficient":
        inferred.append("Barrett's 261 cycles")
    return Pipeline(
        stages=stages_per_step * steps,
        stage_cycles=stage_cycles,
        blocks=stages_per_step * (steps + duplicated_steps) * blocks_per_stage,
        nor_stage_cycles=gates_per_stage + _transfer_cycles(multiplier.modulus),
        inferred="; ".join(inferred),
    )


def _word_width(modulus: int) -> int:
    """Return the number of bits in which the paper stores a coefficient."""
    return 16 if modulus < 2**16 else 32


def _transfer_cycles(modulus: int) -> int:
    """Return the cycles that it takes to move the coefficients from one block to the next."""
    return 3 * _word_width(modulus)


def _stages_and_cycles(modulus: int, kind: str) -> tuple[int, int]:
    """Return the number of stages that a pipeline gives each step, and the cycles of the slowest stage."""
    width = _word_width(modulus)
    add = 6 * width + 1
    subtract = 7 * width + 1
    transfer = _transfer_cycles(modulus)
    multiply = round(6.5 * width**2 - 11.5 * width + 3) + _UNEXPLAINED_CYCLES_PER_BIT * width
    reductions = _BARRETT_CYCLES[modulus] + _MONTGOMERY_CYCLES[modulus]
    by_kind = {
        "cryptopim": (2, max(multiply, reductions + add + subtract) + transfer),
        "naive": (2, subtract + multiply + transfer),
        "area-efficient": (1, subtract + multiply + reductions + transfer),
    }
    return by_kind[kind]


def quoted_energy(multiplier: Multiplier) -> float:
    """Return the paper's energy for one product in joules, or NaN for a multiplier that it does not list."""
    if multiplier.modulus != usual_modulus(multiplier.degree):
        return math.nan
    return 1e-6 * _QUOTED_MICROJOULES.get(multiplier.degree, math.nan)
