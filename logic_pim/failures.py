"""Wrong products from faulty gates: sampled gate by gate, or computed from the harm that one fault does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.vteam import GATE_FAULTS, GATE_PATTERNS
from logic_pim._gates import FIRST_INPUT, OUTPUT, SECOND_INPUT, SETTING, Program, Strikes
from logic_pim.ntt import Multiplier

_MOST_STRIKES = 2048
"""Of one kind in one block. So many spoil a product as surely as more would."""
_PROBED_ROWS = 1 << 15


@dataclass(frozen=True)
class ProductExperiment:
    """What a trial computes. Its repr names all that determines the results."""

    multiplier: Multiplier
    count: int
    chances: tuple[float, ...]
    """Of each of ``GATE_FAULTS``. Every gate draws its own."""
    seed: int


def _table(chances: Sequence[float]) -> Floats:
    table = np.zeros((4, 2, 3))
    for (pattern, cell), chance in zip(GATE_FAULTS, chances, strict=True):
        if pattern.inputs:
            struck = [OUTPUT] if cell == "output" else [FIRST_INPUT, SECOND_INPUT][: len(pattern.inputs)]
            table[struck, len(pattern.inputs) - 1, sum(pattern.inputs)] = chance
        else:
            table[SETTING] = chance
    return table


def _struck(
    table: Floats, rng: np.random.Generator, counts: list[Ints], program: Program, *operands: Ints
) -> Ints:
    """Thins strikes that come at the highest chance of their kind."""
    kinds = np.repeat(np.arange(len(table)), counts.pop(0))
    gates, rows = np.sort(rng.integers(len(program.gates), size=len(kinds))), len(operands[0])
    places = np.column_stack([gates, rng.integers(rows, size=len(kinds)), kinds := rng.permutation(kinds)])
    draws = rng.random(len(kinds)) * table.max(axis=(1, 2))[kinds]
    return program(*operands, strikes=Strikes(places, draws, table))


@cache
def _block_sizes(multiplier: Multiplier) -> Ints:
    """Gates times rows, for each program that a product runs, in turn."""
    sizes, zeros = [], np.zeros(multiplier.degree, int)

    def note(program: Program, *operands: Ints) -> Ints:
        sizes.append(len(program.gates) * len(operands[0]))
        return operands[0]

    multiplier(zeros, zeros, note)
    return np.array(sizes)


def wrong_trials(products: ProductExperiment, trials: range) -> Bools:
    """Each multiplies new, uniform polynomials on a new chip."""
    multiplier, table = products.multiplier, _table(products.chances)

    def is_wrong(trial: int, number: int) -> bool:
        rng = np.random.default_rng(np.random.SeedSequence(products.seed, spawn_key=(3, trial, number)))
        counts = rng.binomial(_block_sizes(multiplier)[:, None], table.max(axis=(1, 2)))
        if not counts.any():
            return False
        a, b = rng.integers(multiplier.modulus, size=(2, multiplier.degree))
        faulty = multiplier(a, b, partial(_struck, table, rng, list(np.minimum(counts, _MOST_STRIKES))))
        return not np.array_equal(faulty, multiplier(a, b))

    return np.array([any(is_wrong(trial, number) for number in range(products.count)) for trial in trials])


def _operands(program: Program, modulus: int, rng: np.random.Generator, rows: int) -> list[Ints]:
    return list(rng.integers(modulus, size=(len(program.widths), rows)))


@cache
def _harmful(program: Program, modulus: int) -> Floats:
    """For each fault, the gates of one row at which it would change the residue. Each probe strikes once."""
    rng, rows, counts = np.random.default_rng(0), _PROBED_ROWS // 8, np.zeros(len(GATE_FAULTS))
    for _ in range(8):
        operands = _operands(program, modulus, rng, rows)
        right, gates = program(*operands), np.sort(rng.integers(len(program.gates), size=rows))
        for index, table in enumerate(map(_table, np.eye(len(GATE_FAULTS)).tolist())):
            for kind in np.flatnonzero(table.any(axis=(1, 2))):
                places = np.column_stack([gates, np.arange(rows), np.full(rows, kind)])
                faulty = program(*operands, strikes=Strikes(places, np.zeros(rows), table))
                counts[index] += np.count_nonzero((faulty - right) % modulus)
    return len(program.gates) * counts / _PROBED_ROWS


def exposures(multiplier: Multiplier) -> Floats:
    """For each fault, the gates of one product at which it would make that wrong."""
    return np.sum([rows * _harmful(own, multiplier.modulus) for own, rows in multiplier.rows.items()], axis=0)


def failure_rate(products: ProductExperiment) -> float:
    return -math.expm1(-products.count * float(exposures(products.multiplier) @ products.chances))


@cache
def pattern_counts(multiplier: Multiplier) -> Floats:
    """How often one product meets each of ``GATE_PATTERNS``. Every gate's output is set first."""
    counts, rng, probed = np.zeros(len(GATE_PATTERNS)), np.random.default_rng(0), 1024
    for program, rows in multiplier.rows.items():
        a, b = program.wires(_operands(program, multiplier.modulus, rng, probed))[program.gates.T]
        is_nor = program.gates[:, 0] != program.gates[:, 1]
        met = [own[is_nor] for own in (~(a | b), a ^ b, a & b)] + [~a[~is_nor], a[~is_nor], a | ~a]
        counts += [rows * np.bitwise_count(own).sum() / probed for own in met]
    return counts
