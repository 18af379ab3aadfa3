"""Defines the read plan: all that an operation does on the crossbar, as plain data with no key in it.

The crossbar multiplies a stored operand (the key) by an input operand. Values flow through it like this::

    input map -> reads -> rounds of analog sums -> conversions -> output map

The whole project uses the terms below. The figures are those of SABER's decryption in the default design.

Bank
    The arrays, TIAs, SACs and ADCs that compute one vector-matrix product. A multiplier may ask for several
    products, and their banks work at the same time. (There is one, for a matrix of 768 x 256.)
Output column
    One column of that matrix, which gives one coefficient of the bank's product. (There are 256.)
Bit slice
    A cell holds one bit, so an output column takes several physical columns, each with a weight. A bit slice
    is the physical columns that hold the same bit of every entry. (There are 4, of weights 1, 2, 4 and -8.)
Block
    As many of the matrix's rows as one array has. The arrays of a block lie side by side and get the same
    inputs. (There are 6 blocks, each of 8 arrays of 128 x 128 cells.)
Group
    The rows of a block that are read together. (There is one group of 128 rows.)
Cycle
    Inputs enter one bit at a time. Cycle c drives the rows whose input has bit c set. (There are 10.)
Read
    The current of one physical column, from one group of rows in one cycle. Without errors it is a count of
    the ON cells in driven rows. Its weight in the product is its bit slice's weight times 2**cycle.
    (Each output column takes 204 reads.)
Dead read
    A read whose weight is a multiple of the modulus, so that it cannot change the result.
High-significance read
    A read in which a count that is off by one moves the result far. Campaign keys call it heavy.
Flip
    Where more than half of a group's cells in a column would be ON, their complement is stored. The true
    count is then the number of driven rows less the count that is read.
Round
    One layer of shift-and-add crossbars (SACs), which make weighted sums of analog values.
Stage and node
    The reads are the first analog stage, and each round is another. A node is one value of a stage.
Conversion
    An ADC's turning one node of the last stage into a code. (With no rounds, each read has one.)
Slot
    A step of the bank's schedule, counted from 0. Nodes in the same slot are made at the same time.

All output columns are treated alike, so a plan lists the reads, sums and conversions of just one. Analog
values are in units of one ON cell's current.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, eye_array

from device_models.array_types import Ints
from saber_link.mapping.encodings import Encoding
from saber_link.numerics.modular_pmf import centred

LinearMap: TypeAlias = "csr_array[np.int64]"
"""A sparse matrix of whole numbers, shape (outputs, inputs)."""

TYPICAL_CONDUCTING_SHARE = 0.25
"""About half of a column's cells are ON, and about half of its rows are driven."""


class ImpossibleDesignError(ValueError):
    """These settings describe hardware that cannot exist."""


@dataclass(frozen=True, eq=False)
class Product:
    """One vector-matrix product that a multiplier asks for. Operands are flat vectors of coefficients."""

    input_modulus: int
    """The modulus of the workload's input operand and of its result."""
    input_map: LinearMap
    """The map from the input operand, reduced by ``input_modulus``, to the value of each row."""
    cycles: int
    """The number of bits in a row's value, which enter one a cycle."""
    key_map: LinearMap
    """The map from the key operand to the values that cells hold."""
    placement: Ints
    """The index among those values of each entry of the matrix, shape (rows, output columns)."""
    key_bound: int
    """The largest magnitude of such a value."""
    modulus: int
    """The modulus to which the output columns matter."""
    output_map: LinearMap
    """The map from the output columns to their part of the workload's result times the divisor."""
    divisor: int
    """The factor that is divided out after the outputs of all products have been added."""

    @property
    def output_columns(self) -> int:
        """The number of columns in the matrix."""
        return int(self.placement.shape[1])

    @property
    def ring(self) -> int:
        """The modulus of the output map."""
        return self.input_modulus * self.divisor

    def significance(self, weights: Ints) -> Ints:
        """Return, for reads of each weight, the most that a count off by one moves a result's coefficient."""
        output_factors = np.unique(self.output_map.data)
        moves = centred(np.multiply.outer(weights, output_factors), self.ring)
        largest_move = np.abs(moves).max(axis=-1)
        return (largest_move + self.divisor - 1) // self.divisor  # Rounded up.


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a product's matrix lies in the arrays.

    Across the arrays of a block, bit slice s of output column k is physical column ``k * bit_slices + s``.
    """

    rows: int
    """The number of rows in one array."""
    columns: int
    """The number of columns in one array."""
    blocks: int
    arrays: int
    """The number of arrays in one block."""
    groups: tuple[slice, ...]
    """The rows of each group within a block."""
    heights: Ints
    """The number of rows in use, shape (blocks, groups). The matrix may not fill the last block."""
    encoding: Encoding
    flip: bool
    """Whether a group's cells in a column are stored as their complement if most would be ON."""

    @property
    def bit_slices(self) -> int:
        """The number of cells that hold one entry of the matrix."""
        return len(self.encoding.weights)

    @property
    def max_counts(self) -> Ints:
        """The most cells that can conduct in a read, shape (blocks, groups)."""
        return self.heights // 2 if self.flip else self.heights

    @property
    def typical_count(self) -> float:
        """The usual number of cells that conduct in a read of the tallest group."""
        return float(self.heights.max()) * TYPICAL_CONDUCTING_SHARE


@dataclass(frozen=True, eq=False)
class Reads:
    """The reads of one output column. Each array has shape (reads,), unless it says otherwise."""

    block: Ints
    group: Ints
    cycle: Ints
    bit_slice: Ints
    weight: Ints
    """The factor with which each read enters the product."""
    slot: Ints
    copy_of_cycle: Ints
    """The copy of the arrays that each cycle drives, shape (cycles,)."""

    @property
    def copies(self) -> int:
        """The number of copies of the arrays. Cycles that are read at the same time need one each."""
        return int(self.copy_of_cycle.max()) + 1


@dataclass(frozen=True, eq=False)
class Round:
    """The analog sums over the nodes of the stage before. The terms of one sum are adjacent."""

    source: Ints
    """The node that each term takes, shape (terms,)."""
    weight: Ints
    """The factor on each term, shape (terms,)."""
    cell: Ints
    """The physical SAC cell that holds each term's weight, shape (terms,)."""
    starts: Ints
    """The index of each sum's first term, shape (sums,)."""
    instance: Ints
    """The physical SAC that makes each sum, shape (sums,)."""
    slot: Ints
    """The slot of each sum, shape (sums,)."""
    rewritten: bool = False
    """Whether its cells hold the signals themselves, so that every attempt programs them anew."""

    @property
    def loads(self) -> Ints:
        """The total magnitude of each sum's weights, shape (sums,)."""
        return np.add.reduceat(np.abs(self.weight), self.starts)


@dataclass(frozen=True, eq=False)
class Conversions:
    """The conversions of one output column, and the ADCs that make them.

    There is one for each node of the last analog stage. Each array but ``adc`` has shape (nodes,).
    """

    weight: Ints
    """The digital factor on each result."""
    line: Ints
    """The physical wire that carries each node."""
    slot: Ints
    votes: Ints
    """The number of times that each is made, from its reads on. The median counts."""
    kept_bits: Ints
    """The number of low bits of each code that the modulus keeps."""
    route: Ints
    """The row of ``adc`` that serves each conversion."""
    adc: Ints
    """The physical converter, shape (routes, output columns)."""
    step: int
    """The size of one LSB, in ON-cell currents."""
    bits: int
    top_code: int
    """The highest code. It is below 2**bits - 1 for a flash converter that needs no more."""
    zero_code: int
    """The code of a value of zero."""
    clips: bool
    """Whether codes stop at the range's ends. An ideal ADC of unstated width is as wide as noise needs."""
    covers: bool
    """Whether the range holds every faultless value."""

    @property
    def span(self) -> tuple[int, int]:
        """The values of the lowest and the highest code, in ON-cell currents."""
        return -self.zero_code * self.step, (self.top_code - self.zero_code) * self.step

    def vote(self, passes: Sequence[Ints]) -> Ints:
        """Return the codes that count, given those of each pass, all (..., conversions, output columns)."""
        codes = passes[0]
        if len(passes) > 1:
            voted = self.votes > 1
            ballots = [ballot[..., voted, :] for ballot in passes]
            # A selection sort of whole arrays is much faster than numpy's of so many short rows.
            middle = (len(passes) - 1) // 2
            for low in range(middle + 1):
                for high in range(low + 1, len(passes)):
                    smaller = np.minimum(ballots[low], ballots[high])
                    ballots[high] = np.maximum(ballots[low], ballots[high])
                    ballots[low] = smaller
            codes[..., voted, :] = ballots[middle]
        return codes


def stage_maps(reads: Reads, rounds: tuple[Round, ...]) -> list[LinearMap]:
    """Return the map from the reads to each analog stage, shape (nodes, reads). The first is the identity."""
    maps = [csr_array(eye_array(len(reads.weight), dtype=np.int64))]
    for sums in rounds:
        previous = maps[-1]
        term_bounds = np.append(sums.starts, len(sums.source))
        shape = (len(sums.starts), previous.shape[0])
        from_previous = csr_array((sums.weight, sums.source, term_bounds), shape)
        maps.append(csr_array(from_previous @ previous))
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
    def stages(self) -> list[LinearMap]:
        """The map from the reads to the nodes of each analog stage, the reads themselves first."""
        return stage_maps(self.reads, self.rounds)


@dataclass(frozen=True, eq=False)
class Plan:
    """The banks that together compute one inner product of polynomials.

    The result is the sum of the banks' outputs, divided by the divisor and reduced by the modulus.
    """

    banks: tuple[Bank, ...]
    modulus: int

    @property
    def divisor(self) -> int:
        """The divisor of the sum of the banks' outputs. Any remainder that errors leave is dropped."""
        return self.banks[0].product.divisor
