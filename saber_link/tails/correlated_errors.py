"""A line meets the same cells and weights in every cycle, so its errors add up in step and not at random.

The part of each conversion's error that belongs to the chip is one normal. A cycle with fewer live planes
has a part of the error of a cycle with more, so those normals form a chain.
"""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np
from scipy.stats import binom, norm

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import convolve, convolve_power, wrap_pmf
from saber_link.tails.causes import Causes, Hit
from saber_link.tails.code_errors import OF_CHIP, Misreads
from saber_link.tails.column_statistics import States
from saber_link.tails.outputs import Output

Line = Sequence[tuple[Misreads, Hit]]
"""The conversions of one SAC or column and group of rows, with what each does to one output."""


def _of_chip(states: States) -> float:
    return float(states.chances @ states.of_chip)


def _signed(line: Line, plain: int, flipped: int, modulus: int) -> Floats:
    """The law of the sum of a line's errors over groups of rows that share its normals, with either sign."""
    chances = norm.pdf(OF_CHIP) / norm.pdf(OF_CHIP).sum()
    joint, before = np.outer(np.eye(modulus)[0], chances), 0.0
    for misreads, hit in sorted(line, key=lambda pair: _of_chip(pair[0].states)):
        if 0 < (kept := before / (before := max(_of_chip(misreads.states), 1e-300))) < 0.98:
            moves = norm.pdf(OF_CHIP, np.sqrt(kept) * OF_CHIP[:, None], np.sqrt(1 - kept))
            joint = joint @ (moves / moves.sum(axis=1, keepdims=True))
        laws = np.array([wrap_pmf(hit.shifts, law, modulus) for law in misreads.same_cells.laws[0]])
        for own in [laws] * plain + [laws[::-1]] * flipped:
            joint = np.sum(
                [own[:, k] * np.roll(joint, k, axis=0) for k in np.flatnonzero(laws.any(axis=0))], axis=0
            )
            joint[joint < 1e-150] = 0
    return joint.sum(axis=1)


def _in_step(line: Line, groups: int, modulus: int) -> Floats:
    counts = np.arange(groups + 1)
    chances = binom.pmf(
        counts, groups, max(line, key=lambda pair: _of_chip(pair[0].states))[0].states.flipped
    )
    fewer = np.bincount(np.minimum(counts, groups - counts), chances)  # Only whether signs differ matters.
    kept = np.flatnonzero(fewer > 1e-4).tolist()
    return np.average([_signed(line, groups - k, k, modulus) for k in kept], axis=0, weights=fewer[kept])


class Coherence:
    """Of some hits on one output, for causes that each hit it at most once."""

    def __init__(self, causes: Causes, output: Output, wanted: Collection[Hit]) -> None:
        self._output = output
        self._lines: list[tuple[Line, int, int]] = []
        """With their number, and so many groups of rows as would give their variance by sharing all."""
        for group, row_groups in causes.row_groups.items():
            hits = (hit for cause in group for hit, _ in cause.hits if hit in wanted)
            if line := [(hit.errors, hit) for hit in hits if isinstance(hit.errors, Misreads)]:
                together = round(1 + (row_groups - 1) * max(own.states.across_groups for own, _ in line))
                self._lines.append((line, max(causes.by_hardware[group] // output.number, 1), together))

    def matters(self) -> bool:
        return any(
            len(line) * together > 1 and _of_chip(own.states)
            for line, _, together in self._lines
            for own, _ in line
        )

    def chance(self) -> float:
        """That these errors turn the output wrong."""
        output, size, laws = self._output, len(self._output.phases), []
        for line, number, together in self._lines:
            whole, rest = divmod(number, together)
            parts = (together, whole), (rest, 1)
            laws += [
                convolve_power(_in_step(line, groups, size), count)
                for groups, count in parts
                if groups * count
            ]
        return output.wrong(
            convolve(reduce(convolve, laws), output.phases * (np.arange(size) < output.right))
        )

    def persistence(self, new_input: bool, depth: float) -> float:
        """The part of a coefficient's analog variance that a retry meets again, so many sigmas out."""
        of_chip = of_input = fresh = of_counts = 0.0
        for line, number, together in self._lines:
            weights, states = np.array([abs(hit.weight) for _, hit in line]), [own.states for own, _ in line]
            shared, squares = np.array([_of_chip(own) for own in states]), number * weights**2
            of_chip += number * together * weights @ np.minimum.outer(shared, shared) @ weights
            of_input += squares @ ([own.chances @ own.fixed.variance for own in states] - shared)
            of_input += squares @ [(own.step**2 - 1) / 12 for own, _ in line]
            fresh += squares @ [own.chances @ own.fresh.variance for own in states]
            # The chip's part is in proportion to the counts, which a new input changes.
            of_counts += (
                depth**2 * squares @ (shared - [(own.chances @ own.of_chip**0.5) ** 2 for own in states])
            )
        if new_input:
            return float(of_chip / (of_chip + of_input + fresh + of_counts))
        return float((of_chip + of_input) / (of_chip + of_input + fresh))
