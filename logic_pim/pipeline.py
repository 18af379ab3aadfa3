"""The cycle model of CryptoPIM (Nejatollahi et al., DAC 2020), from its formulas and its Table I."""

import math
from typing import NamedTuple

from logic_pim.arithmetic import programs
from logic_pim.ntt import Multiplier, usual_modulus

PIPELINES = ("cryptopim", "naive", "area-efficient")
BLOCK_SIZE, NODE_NM = 512, 45
_REDUCTION_CYCLES = {7681: (261, 683), 12289: (239, 461), 786433: (429, 1083)}
"""Barrett's and Montgomery's. The first is blank in the table, and follows from the stage of 2,700 cycles."""
_QUOTED_MICROJOULES = (2.58, 5.02, 11.04, 82.57, 178.62, 384.17, 822.21, 1752.15)
"""Table II's, for degrees from 256 up."""


class Pipeline(NamedTuple):
    stages: int
    stage_cycles: int
    blocks: int
    nor_stage_cycles: int
    """Of the slowest stage, if it ran this package's NOR and NOT gates one by one."""
    inferred: str
    """What the paper does not state."""


def pipeline_of(multiplier: Multiplier, kind: str) -> Pipeline:
    """A step is a multiplication with its reduction, and in a transform a butterfly before it."""
    width, steps = 16 if multiplier.modulus < 1 << 16 else 32, 2 * multiplier.levels + 3
    add, subtract, transfer = 6 * width + 1, 7 * width + 1, 3 * width
    # The paper's stages of 1,643 and, in Table II, 6,611 cycles are 7 cycles a bit longer than it explains.
    multiply = round(6.5 * width**2 - 11.5 * width + 3) + transfer + 7 * width
    reductions = sum(_REDUCTION_CYCLES[multiplier.modulus])
    stages_a_step, cycles = {
        "cryptopim": (2, max(multiply, reductions + add + subtract + transfer)),
        "naive": (2, subtract + multiply),
        "area-efficient": (1, subtract + multiply + reductions),
    }[kind]
    inferred = ["the number of stages", "7 cycles a bit in each multiplication"]
    inferred += ["Barrett's 261 cycles"] * (multiplier.modulus == 7681 and kind == "area-efficient")
    # Both polynomials have blocks of their own up to the pointwise product.
    blocks = stages_a_step * (steps + multiplier.levels + 1) * math.ceil(multiplier.degree / BLOCK_SIZE)
    own = programs(multiplier.modulus)
    counted = math.ceil((len(own.sum.gates) + len(own.scaled_difference.gates)) / stages_a_step) + transfer
    return Pipeline(stages_a_step * steps, cycles, blocks, counted, "; ".join(inferred))


def quoted_energy(multiplier: Multiplier) -> float:
    """Joules of one product, where the paper gives them."""
    listed = multiplier.levels >= 8 and multiplier.modulus == usual_modulus(multiplier.degree)
    return 1e-6 * _QUOTED_MICROJOULES[multiplier.levels - 8] if listed else math.nan
