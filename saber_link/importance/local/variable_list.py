"""Numbers the variables of a scenario's local model, and says how often the chain moves each."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.importance.local.records import MOVE, MoveKind, Records
from saber_link.importance.parts import Part
from saber_link.mapping.design import Operands

Name = tuple[Any, ...]
"""A name starts with what its variables stand for, and then says where that is."""

_GOLDEN_RATIO = (5**0.5 - 1) / 2
"""The fractional parts of its multiples are spread evenly."""


@dataclass
class Block:
    """Some adjacent variables that belong to one thing, such as the cells of a line."""

    first: int
    size: int
    kind: MoveKind
    part: Part
    owner: int
    per_row: int
    """So many of the variables belong to each row of a line."""
    rows_per_move: int
    rate: float = 0.0
    users: list[int] = field(default_factory=list)
    """These nodes read the variables."""

    @property
    def indices(self) -> slice:
        """The block's place among all variables."""
        return slice(self.first, self.first + self.size)


def _spread_out(moves: Records) -> Records:
    """Return a sweep in which a move with a rate above 1 comes several times, evenly spaced among the others.

    At a threshold, one variable can move only as far as another has just made room for.
    """
    repeats = np.ceil(moves["rate"]).astype(int)
    moves["rate"] /= repeats
    move = np.repeat(np.arange(len(moves)), repeats)
    repeat = np.arange(len(move)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    place_in_sweep = (repeat + move * _GOLDEN_RATIO % 1) / repeats[move]
    return moves[move[np.argsort(place_in_sweep)]]


class VariableList:
    """The variables of one scenario. The key's coefficients come first, and then each ciphertext's.

    Attributes:
        first_coefficient: Where each of the ``Coefficients`` starts, shape (ciphertexts, 6).
        coefficient_rates: How often each coefficient is moved in a sweep.
        blocks: All the other variables, by a name that says what they stand for.
    """

    def __init__(self, sizes: Operands, ciphertexts: int) -> None:
        vector = sizes.rank * sizes.degree
        key_starts = np.array([0, vector])
        ciphertext_size = 3 * vector + sizes.degree
        ciphertext_starts = (
            2 * vector + ciphertext_size * np.arange(ciphertexts)[:, None] + vector * np.arange(4)
        )
        self.first_coefficient: Ints = np.hstack([np.tile(key_starts, (ciphertexts, 1)), ciphertext_starts])
        self._lengths = [vector] * MoveKind.LAST_ERROR + [sizes.degree]
        self.size = 2 * vector + ciphertext_size * ciphertexts
        self.coefficient_rates: Floats = np.zeros(self.size)
        self.blocks: dict[Name, Block] = {}

    def coefficients(self, kind: int, ciphertext: int) -> slice:
        """Return the place of one of the ``Coefficients`` among all variables."""
        first = self.first_coefficient[ciphertext, kind]
        return slice(first, first + self._lengths[kind])

    def move_coefficients(self, kind: MoveKind, ciphertext: int, rates: Floats | float) -> None:
        """Have the chain move some coefficients at least this often."""
        present_rates = self.coefficient_rates[self.coefficients(kind, ciphertext)]
        np.maximum(present_rates, rates, out=present_rates)

    def add(
        self,
        name: Name,
        part: Part,
        rate: float,
        size: int = 1,
        kind: MoveKind = MoveKind.CIRCUIT,
        owner: int = 0,
        per_row: int = 1,
        rows_per_move: int = 1,
    ) -> Block:
        """Return the block with this name, which is new or shared, and have it moved at least this often."""
        if name not in self.blocks:
            self.blocks[name] = Block(self.size, size, kind, part, owner, per_row, rows_per_move)
            self.size += size
        block = self.blocks[name]
        block.rate = max(block.rate, rate)
        return block

    def by_part(self) -> dict[Part, list[slice]]:
        """Return the places of each part's variables."""
        places = defaultdict(list)
        for block in self.blocks.values():
            places[block.part].append(block.indices)
        return places

    def moves(self, links: list[int]) -> Records:
        """Return a move for each variable that has a rate, and add the lists of their users to ``links``."""
        moves = np.zeros(self.size, MOVE)
        moves["variable"] = np.arange(self.size)
        moves["size"] = 1
        for ciphertext, kind in np.ndindex(self.first_coefficient.shape):
            coefficients = moves[self.coefficients(kind, ciphertext)]
            coefficients["kind"] = kind
            coefficients["owner"] = ciphertext
            coefficients["position"] = np.arange(len(coefficients))
        first_of_blocks = len(self.coefficient_rates)
        moves["rate"][:first_of_blocks] = self.coefficient_rates

        rows = []
        for block in self.blocks.values():
            is_normal_per_row = block.per_row == 1 and block.kind != MoveKind.STUCK
            move_size = block.rows_per_move if is_normal_per_row else 1
            rows.append(
                (
                    block.size,
                    move_size,
                    block.first,
                    block.per_row,
                    block.kind,
                    block.owner,
                    len(links),
                    len(block.users),
                )
            )
            links += block.users
        if rows:
            table = np.array(rows)
            sizes = table[:, 0]
            block_size, move_size, first, per_row, kind, owner, first_user, users = np.repeat(
                table, sizes, axis=0
            ).T
            of_blocks = moves[first_of_blocks:]
            of_blocks["kind"] = kind
            of_blocks["owner"] = owner
            offset = of_blocks["variable"] - first
            of_blocks["position"] = offset // per_row
            of_blocks["size"] = np.minimum(move_size, block_size - offset)
            of_blocks["first_user"] = first_user
            of_blocks["end_user"] = first_user + users
            of_blocks["rate"] = np.repeat([block.rate for block in self.blocks.values()], sizes)
            of_blocks["rate"][offset % move_size > 0] = 0
        return _spread_out(moves[moves["rate"] > 0])
