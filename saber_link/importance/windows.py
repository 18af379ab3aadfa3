"""Says which stretches of the key and of the input two clipping conversions share.

A conversion clips because of the coefficients that it reads, whatever cells hold them. It reads a *window* of
the input against a window of the key. A key's window lies on a diagonal of the matrix, so every group of rows
meets it in some column. A power of x moves an input's window to other rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from saber_link.importance.tags import Kind


def circular_distance(first: Ints, second: Ints, period: int) -> Ints:
    """Return how far apart two powers of x are, the shorter way round."""
    return np.abs((first - second + period // 2) % period - period // 2)


class Windows:
    """The windows of a design's clipping tags.

    They only steer the choice of scenarios. So it biases nothing that they are rough for a multiplier which
    adds up parts of its operands, or for a SAC which adds up several windows.
    """

    def __init__(self, table: NDArray[Any], families: Ints, length: int) -> None:
        """Index the windows.

        Args:
            table: The table of a ``TagSpace``.
            families: A label for each tag, which tags share if they differ only in their rows and column.
            length: The number of coefficients in a polynomial that a bank multiplies.
        """
        self._table = table
        self._families = families
        self._length = length

        # A conversion's tags are adjacent, so that of its first column stands for them all.
        firsts = np.flatnonzero((table["kind"] == Kind.CLIPPING) & (table["column"] == 0))
        places = self._place(firsts, table["position"][firsts])
        self._firsts = firsts[np.argsort(places)]
        self._places = np.sort(places)

    def _place(self, tags: Ints, positions: Ints) -> Ints:
        """Return a number that sorts windows by their family, and then by their position in the input."""
        family_starts = self._families[tags] * self._length
        return family_starts + positions % self._length

    def moved(self, tags: Ints, shifts: Ints) -> Ints:
        """Return the tags that read most nearly the same coefficients, once the input is moved up so far.

        Tags that are not clippings stay as they are.
        """
        if not len(self._firsts):
            return tags
        table = self._table
        middles = table["position"][tags] + table["height"][tags] // 2
        places = self._place(tags, middles + shifts)
        firsts = self._firsts[np.searchsorted(self._places, places, side="right") - 1]
        columns = (table["column"][tags] + shifts) % self._length
        return np.where(table["kind"][tags] == Kind.CLIPPING, firsts + columns, tags)

    def overlaps(self, tags: Ints, rotations: Ints, same_ciphertext: bool) -> list[Floats]:
        """Return the shares of their key bits, their input bits and their products that pairs of tags share.

        Both arrays have shape (pairs, 2). A key's bit slices are correlated, so there are shares both for the
        same slice and for any.
        """

        def same(name: str) -> Floats:
            return np.equal(*self._table[name][tags].T)

        def overlap(starts: Ints) -> Floats:
            distance = circular_distance(starts[:, 0], starts[:, 1], period)
            return np.maximum(1 - distance / heights, 0) * same("bank") * same("polynomial")

        period = 2 * self._length
        heights = np.maximum(self._table["height"][tags[:, 0]], 1)
        positions = self._table["position"][tags]
        columns = self._table["column"][tags]
        of_key = overlap(columns - positions)
        of_input = overlap(positions - rotations) * same("cycle") * same_ciphertext
        of_products = of_input * np.equal(*((columns - rotations) % period).T)
        in_same_slice = same("bit_slice")
        return [of_key, of_key * in_same_slice, of_input, of_products, of_products * in_same_slice]
