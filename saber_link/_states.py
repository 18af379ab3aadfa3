"""The states of a conversion over keys and inputs, with its error in each. A column's are its counts."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaln
from scipy.stats import binom

from device_models._arrays import Bools, Floats, Ints
from saber_link._circuit_errors import CircuitErrors
from saber_link._circuits import Circuits, ReadNoise
from saber_link._error_laws import MASSES, NORMALS, CellSums, ErrorLaw, Normal
from saber_link._keyed import derive
from saber_link._plan import Bank
from saber_link._programming import cell_values
from saber_link._scheme import Scheme


@dataclass(frozen=True)
class Counts:
    """Of one read."""

    chances: Floats
    given_input: Floats
    """Shape (weights of the input, counts)."""
    inputs: Floats
    """The chance of each of those weights."""
    stored: Floats
    """The mean number of ON cells, given the count."""


def _log_choices(size: Ints | int, taken: Ints) -> Floats:
    return np.where(
        (taken >= 0) & (taken <= size),
        gammaln(size + 1) - gammaln(np.abs(taken) + 1) - gammaln(np.abs(size - taken) + 1),
        -np.inf,
    )


@lru_cache(maxsize=8)
def cell_patterns(scheme: Scheme, bank: Bank) -> tuple[Bools, Floats]:
    """The cells that hold a coefficient, shape (patterns, planes), and how common each pattern is."""
    keys = scheme.draw_keys(derive(np.zeros(1024, np.uint64), np.arange(1024))).operands
    values, times = np.unique(cell_values(bank, keys), return_counts=True)
    return (values[:, None] >> np.arange(bank.layout.planes) & 1).astype(bool), times / times.sum()


@lru_cache(maxsize=256)
def read_counts(scheme: Scheme, bank: Bank, plane: int, height: int) -> Counts:
    bits, patterns = cell_patterns(scheme, bank)
    cells, counts = np.arange(height + 1), np.arange(int(bank.layout.max_counts.max()) + 1)
    unflipped = binom.pmf(cells, height, patterns @ bits[:, plane])
    flips = bank.layout.flip & (cells > height // 2)
    stored = np.bincount(np.where(flips, height - cells, cells), unflipped)
    on = np.arange(len(stored))[:, None]
    joint, weights = stored[:, None] * binom.pmf(counts, on, 0.5), cells[:: -(-height // 128)]
    given = [
        stored
        @ np.exp(
            _log_choices(on, counts)
            + _log_choices(height - on, weight - counts)
            - _log_choices(height, weight)
        )
        for weight in weights
    ]
    inputs, chances = binom.pmf(weights, height, 0.5), joint.sum(axis=0)
    mean = (on * joint).sum(axis=0) / np.maximum(chances, 1e-300)
    return Counts(chances, np.array(given), inputs / inputs.sum(), mean)


@dataclass(frozen=True)
class States:
    chances: Floats
    given_setting: Floats
    """Shape (settings, states). A setting, such as an input's weight, is common to a run of lanes."""
    settings: Floats
    run: int
    bias: Floats
    fixed: ErrorLaw
    """What stays for a chip and an input."""
    fresh: ErrorLaw
    of_chip: Floats
    """The part of the fixed variance that another input meets again."""
    of_adc: Floats
    """The part that every conversion of the same converter meets, as if all had one threshold."""
    across_groups: float = 0.0
    """The share of ``of_chip`` that other groups of rows meet too."""
    flipped: float = 0.0
    """The chance that they meet it with the other sign."""


def drift_of(circuits: Circuits) -> tuple[float, Floats]:
    """A cell's mean relative change, and its own less that, at ``NORMALS``."""
    faults = circuits.faults
    change = np.expm1(-np.log(faults.age) * (faults.drift_exponent + faults.drift_sigma * NORMALS))
    return (mean := float(MASSES @ change)), (change - mean) * bool(faults.drift_sigma)


def column_states(
    counts: Counts, lanes: int, errors: CircuitErrors, circuits: Circuits, noise: ReadNoise
) -> States:
    count, law, (shift, drift) = np.arange(len(counts.chances)), circuits.cell.law, drift_of(circuits)

    def summed(sigma: float, others: list[Floats], variance: Floats) -> ErrorLaw:
        parts = [part for part in (law.from_normal(NORMALS, np.array(sigma)), *others) if part.any()]
        if parts and (not law.gaussian or any(part.any() for part in others)):
            return CellSums(parts, np.sqrt(errors.on_gain), variance)
        return Normal(variance + sigma**2 * count * errors.on_gain)

    of_cells = circuits.column.selector_sigma**2 * count * errors.on_gain
    of_cells += (circuits.programming.off**2 + MASSES @ drift**2) * errors.off_power
    fixed = summed(circuits.programming.on * (1 + shift), [drift], errors.fixed + of_cells)
    fresh = errors.fresh + noise.cells.off**2 * errors.off_power + errors.tia_gain * (noise.tia * count) ** 2
    of_chip = errors.fixed + (fixed.variance - errors.fixed) * count / np.maximum(counts.stored, 1)
    bias = errors.bias + shift * count * np.sqrt(errors.on_gain)
    return States(
        counts.chances,
        counts.given_input,
        counts.inputs,
        lanes,
        bias,
        fixed,
        summed(noise.cells.on, [], fresh),
        of_chip,
        errors.of_adc,
    )
