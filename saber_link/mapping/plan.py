"""The read plan: everything that a decryption does on the crossbar, as plain data with no key in it.

Values flow through each bank as  input map -> reads -> rounds of analog sums -> conversions -> output map.
Every node stands for ``lanes`` parallel copies of itself, one per coefficient of the bank's product.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from device_models.array_types import Ints
from saber_link.mapping.encodings import Encoding
from saber_link.numerics.modular_pmf import centred


class ImpossibleDesignError(ValueError):
    """These settings describe hardware that cannot exist."""


@dataclass(frozen=True, eq=False)
class Product:
    """One vector-matrix product that a multiplier asks for. Operands are flat vectors of coefficients."""

    input_modulus: int
    input_map: "csr_array[np.int64]"
    """From the scheme's input operand, reduced by that modulus, to the value of each row."""
    cycles: int
    """Row values enter one bit a cycle."""
    key_map: "csr_array[np.int64]"
    """From the scheme's key operand to the values that cells hold."""
    placement: Ints
    """Which of those values each entry of the matrix is, shape (rows, lanes)."""
    key_bound: int
    modulus: int
    output_map: "csr_array[np.int64]"
    """From the lanes to the scheme's product times the divisor."""
    divisor: int

    @property
    def output_columns(self) -> int:
        return int(self.placement.shape[1])

    @property
    def ring(self) -> int:
        """The modulus of the output map."""
        return self.input_modulus * self.divisor

    def effects(self, weights: Ints) -> Ints:
        """The most that a miss of one, in a read of each weight, moves a coefficient of the result."""
        moves = centred(np.multiply.outer(weights, np.unique(self.output_map.data)), self.ring)
        return -(-np.abs(moves).max(axis=-1) // self.divisor)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a product's matrix lies.

    Its rows are cut into blocks of one array's height. A block is a row of arrays, side by side, in
    which bit plane p of lane k is column ``k * planes + p``. Its rows are read in groups.
    """

    rows: int
    columns: int
    """Of one array, like ``rows``."""
    blocks: int
    arrays: int
    """Per block."""
    groups: tuple[slice, ...]
    heights: Ints
    """The rows in use, shape (blocks, groups)."""
    encoding: Encoding
    flip: bool

    @property
    def bit_slices(self) -> int:
        return len(self.encoding.weights)

    @property
    def max_counts(self) -> Ints:
        """The most cells that can conduct in a read, shape (blocks, groups)."""
        return self.heights // 2 if self.flip else self.heights

    @property
    def typical_count(self) -> float:
        """About half of the cells are ON, and half of the rows active."""
        return float(self.heights.max()) / 4


@dataclass(frozen=True, eq=False)
class Reads:
    """Each is one group of rows of one plane's column, driven by one bit of the inputs. Shapes (reads,)."""

    block: Ints
    group: Ints
    cycle: Ints
    bit_slice: Ints
    weight: Ints
    """In the product."""
    slot: Ints
    copy_of_cycle: Ints
    """Shape (cycles,). Cycles that are read at the same time need their own copies of the arrays."""

    @property
    def copies(self) -> int:
        return int(self.copy_of_cycle.max()) + 1


@dataclass(frozen=True, eq=False)
class Round:
    """Analog sums over the nodes of the stage before. A sum's terms are adjacent."""

    source: Ints
    """The node that each term takes, shape (terms,), like ``weight`` and ``cell``."""
    weight: Ints
    cell: Ints
    """The physical SAC cell that holds the weight."""
    starts: Ints
    """Each sum's first term, shape (sums,), like ``instance`` and ``slot``."""
    instance: Ints
    """The physical SAC."""
    slot: Ints
    rewritten: bool = False
    """Its cells hold the signals themselves, so every attempt programs them anew."""

    @property
    def loads(self) -> Ints:
        """Each sum's total weight."""
        return np.add.reduceat(np.abs(self.weight), self.starts)


@dataclass(frozen=True, eq=False)
class Conversions:
    """One for each node of the last analog stage."""

    weight: Ints
    """The digital factor on each result, shape (nodes,), like all down to ``route``."""
    line: Ints
    """The physical wire that carries it."""
    slot: Ints
    votes: Ints
    """Times that it is made, from its reads on. The median counts."""
    kept_bits: Ints
    """The low bits of its code that the modulus keeps."""
    route: Ints
    adc: Ints
    """The physical converter, shape (routes, lanes)."""
    step: int
    """ON-cell currents per code."""
    bits: int
    zero_code: int
    clips: bool
    """False for an ideal converter of unstated width, which is as wide as any noise needs."""
    covers: bool
    """Whether its range holds every faultless value."""

    @property
    def span(self) -> tuple[int, int]:
        """The values of its lowest and highest code."""
        return -self.zero_code * self.step, (2**self.bits - 1 - self.zero_code) * self.step


def stages_of(reads: Reads, rounds: tuple[Round, ...]) -> list["csr_array[np.int64]"]:
    """From the reads to the nodes of each analog stage, the reads first."""
    maps = [csr_array(eye_array(len(reads.weight), dtype=np.int64))]
    for sums in rounds:
        parts = sums.weight, sums.source, np.append(sums.starts, len(sums.source))
        maps.append(csr_array(csr_array(parts, (len(sums.starts), maps[-1].shape[0])) @ maps[-1]))
    return maps


@dataclass(frozen=True, eq=False)
class Bank:
    """The hardware and the schedule of one product."""

    product: Product
    layout: Layout
    reads: Reads
    rounds: tuple[Round, ...]
    conversions: Conversions

    @cached_property
    def stages(self) -> list["csr_array[np.int64]"]:
        return stages_of(self.reads, self.rounds)


@dataclass(frozen=True, eq=False)
class Plan:
    banks: tuple[Bank, ...]
    modulus: int

    @property
    def divisor(self) -> int:
        """Of the sum of its banks' outputs. Whatever errors leave as a remainder is dropped."""
        return self.banks[0].product.divisor
