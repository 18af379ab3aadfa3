"""Finds how often faulty gates make a product wrong.

``wrong_trials`` samples the faults gate by gate. ``failure_rate`` reaches rates too small to sample, from the
harm that a single fault does. ``pattern_counts`` counts the gates' operations, for their energy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.vteam import GATE_FAULTS, GATE_PATTERNS
from logic_pim._gates import (
    FAULT_TABLE_SHAPE,
    FIRST_INPUT,
    OUTPUT,
    SECOND_INPUT,
    SETTING,
    FaultCandidates,
    Program,
)
from logic_pim.ntt import Multiplier

_MOST_CANDIDATES = 2048
"""A block gets at most this many candidates per target. They spoil a product as surely as more would."""
_PRODUCT_STREAM = 3
"""This number keeps the products' random streams apart from the others that a campaign's seed starts."""
_HARM_PROBES = 1 << 15
"""The harm of a fault is estimated from this many rows, each with one fault."""
_HARM_BATCHES = 8
"""Those rows run in this many batches."""
_PATTERN_PROBES = 1024
"""The patterns that gates meet are counted over this many rows."""


@dataclass(frozen=True)
class ProductExperiment:
    """What a trial computes. Its repr names all that determines the results."""

    multiplier: Multiplier
    count: int
    """The number of products in a trial."""
    fault_probabilities: tuple[float, ...]
    """The probability of each of ``GATE_FAULTS`` in one gate. Every gate draws its own faults."""
    seed: int


def _fault_table(probabilities: Sequence[float]) -> Floats:
    """Return the probabilities of ``GATE_FAULTS`` as the table that ``FaultCandidates`` takes."""
    table = np.zeros(FAULT_TABLE_SHAPE)
    for fault, probability in zip(GATE_FAULTS, probabilities, strict=True):
        inputs = fault.pattern.inputs
        if not inputs:
            table[SETTING] = probability
            continue
        input_targets = [FIRST_INPUT, SECOND_INPUT][: len(inputs)]
        targets = [OUTPUT] if fault.cell == "output" else input_targets
        table[targets, len(inputs) - 1, sum(inputs)] = probability
    return table


def _highest_probabilities(fault_table: Floats) -> Floats:
    """Return each target's highest probability of a fault over all patterns, shape (targets,)."""
    return fault_table.max(axis=(1, 2))


def wrong_trials(products: ProductExperiment, trials: range) -> Bools:
    """Return whether each trial has a wrong product. Each takes new, uniform polynomials and a new chip."""
    fault_table = _fault_table(products.fault_probabilities)

    def has_wrong_product(trial: int) -> bool:
        for product in range(products.count):
            seed = np.random.SeedSequence(products.seed, spawn_key=(_PRODUCT_STREAM, trial, product))
            if _is_product_wrong(products.multiplier, fault_table, np.random.default_rng(seed)):
                return True
        return False

    return np.array([has_wrong_product(trial) for trial in trials])


def _is_product_wrong(multiplier: Multiplier, fault_table: Floats, rng: np.random.Generator) -> bool:
    """Multiply two random polynomials with random faults, and return whether that changed the product.

    Faults are sampled by thinning. Candidates come at the highest probability of their target, and the run
    keeps each in proportion to the probability for the pattern that its gate meets.
    """
    gate_counts = _gates_per_block(multiplier)[:, None]
    candidate_counts = rng.binomial(gate_counts, _highest_probabilities(fault_table))  # (blocks, targets)
    if not candidate_counts.any():
        return False
    counts_of_blocks = iter(np.minimum(candidate_counts, _MOST_CANDIDATES))

    def run_with_faults(program: Program, *operands: Ints) -> Ints:
        faults = _draw_candidates(program, len(operands[0]), next(counts_of_blocks), fault_table, rng)
        return program(*operands, faults=faults)

    a, b = rng.integers(multiplier.modulus, size=(2, multiplier.degree))
    faulty_product = multiplier(a, b, run_with_faults)
    return not np.array_equal(faulty_product, multiplier(a, b))


def _draw_candidates(
    program: Program, rows: int, counts: Ints, fault_table: Floats, rng: np.random.Generator
) -> FaultCandidates:
    """Scatter fault candidates over a block's gates and rows. ``counts`` has their number for each target."""
    ordered_targets = np.repeat(np.arange(len(fault_table)), counts)
    total = len(ordered_targets)
    gates = np.sort(rng.integers(len(program.gates), size=total))
    faulty_rows = rng.integers(rows, size=total)
    targets = rng.permutation(ordered_targets)
    draws = rng.random(total) * _highest_probabilities(fault_table)[targets]
    return FaultCandidates(np.column_stack([gates, faulty_rows, targets]), draws, fault_table)


@cache
def _gates_per_block(multiplier: Multiplier) -> Ints:
    """Return the gates times the rows of each program that a product runs, in turn, shape (blocks,)."""
    gate_counts = []

    def count_gates(program: Program, *operands: Ints) -> Ints:
        gate_counts.append(len(program.gates) * len(operands[0]))
        return operands[0]

    zeros = np.zeros(multiplier.degree, int)
    multiplier(zeros, zeros, count_gates)
    return np.array(gate_counts)


def failure_rate(products: ProductExperiment) -> float:
    """Return the probability that a trial has a wrong product.

    Harmful faults are taken as a Poisson process, so the rate is
    1 - exp(-count * exposures . fault_probabilities).
    """
    harmful_faults_per_product = float(exposures(products.multiplier) @ products.fault_probabilities)
    return -math.expm1(-products.count * harmful_faults_per_product)


def exposures(multiplier: Multiplier) -> Floats:
    """Return for each of ``GATE_FAULTS`` the number of gates at which it would make a product wrong."""
    exposures_of_programs = [
        rows * _exposures_of_row(program, multiplier.modulus)
        for program, rows in multiplier.rows_by_program.items()
    ]
    return np.sum(exposures_of_programs, axis=0)


@cache
def _exposures_of_row(program: Program, modulus: int) -> Floats:
    """Return for each of ``GATE_FAULTS`` the number of a row's gates at which it would change the residue.

    This is estimated by fault injection. Each probe is a row of random operands with one candidate at a
    random gate, which becomes a fault whenever the gate meets that fault's pattern.
    """
    rng = np.random.default_rng(0)
    rows = _HARM_PROBES // _HARM_BATCHES
    certain_faults = [_fault_table(probabilities) for probabilities in np.eye(len(GATE_FAULTS)).tolist()]
    harmful_probes = np.zeros(len(GATE_FAULTS))
    for _ in range(_HARM_BATCHES):
        operands = _random_operands(program, modulus, rng, rows)
        right_results = program(*operands)
        gates = np.sort(rng.integers(len(program.gates), size=rows))
        for fault_index, fault_table in enumerate(certain_faults):
            for target in np.flatnonzero(_highest_probabilities(fault_table)):
                sites = np.column_stack([gates, np.arange(rows), np.full(rows, target)])
                results = program(*operands, faults=FaultCandidates(sites, np.zeros(rows), fault_table))
                harmful_probes[fault_index] += np.count_nonzero((results - right_results) % modulus)
    return len(program.gates) * harmful_probes / _HARM_PROBES


def _random_operands(program: Program, modulus: int, rng: np.random.Generator, rows: int) -> list[Ints]:
    """Return uniform residues of shape (rows,) for each of a program's operands."""
    return list(rng.integers(modulus, size=(len(program.widths), rows)))


@cache
def pattern_counts(multiplier: Multiplier) -> Floats:
    """Return how often the gates of one product meet each of ``GATE_PATTERNS``, on average."""
    rng = np.random.default_rng(0)
    counts = np.zeros(len(GATE_PATTERNS))
    for program, rows in multiplier.rows_by_program.items():
        operands = _random_operands(program, multiplier.modulus, rng, _PATTERN_PROBES)
        first, second = program.wires(operands)[program.gates.T]
        is_nor = program.gates[:, 0] != program.gates[:, 1]
        # Each has a 1 for every gate and row that meets its pattern, in the order of GATE_PATTERNS.
        pattern_masks = [
            ~(first | second)[is_nor],  # nor 00
            (first ^ second)[is_nor],  # nor 01
            (first & second)[is_nor],  # nor 11
            ~first[~is_nor],  # not 0
            first[~is_nor],  # not 1
            first | ~first,  # Every gate's output is set first.
        ]
        counts += [rows * np.bitwise_count(mask).sum() / _PATTERN_PROBES for mask in pattern_masks]
    return counts
