"""Draws the errors that can make a read's code wrong, and shifts them out to where it is wrong.

This is importance sampling. Each error is a standard normal, and the read moves nearly in proportion to each.
So the likeliest way to a wrong code is one vector, and a read that is shifted by it lies on a code's edge.
"""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel
from xbarlab._analyses.validation.drawn_read import DrawnRead, as_array

SHIFT_DIRECTIONS = (0, 1, 0, -1)
"""Reads take these in turn: half are left alone, a quarter shifted upwards, and a quarter downwards."""
_UNSHIFTED_SHARE = SHIFT_DIRECTIONS.count(0) / len(SHIFT_DIRECTIONS)
_SHARE_EACH_WAY = SHIFT_DIRECTIONS.count(1) / len(SHIFT_DIRECTIONS)
_DEEPEST_SHIFT_SIGMAS = 10.0
_TINY = 1e-30


class Importance(NamedTuple):
    """How a shifted read counts."""

    weight: float
    """This is the true density of its draws over the density of the mixture that they came from."""
    depth: float
    """This is how many sigmas its draws lie towards a wrong code."""


def _slopes(read: DrawnRead) -> dict[str, Floats]:
    """Return roughly how far each standard normal moves the converter's input, in ON-cell currents."""
    slopes = {}
    for place, (weight, column) in enumerate(zip(read.weights, read.columns, strict=True)):
        signed_weight = weight * column.sign
        for kind, sigmas in (("programming", read.circuits.programming), ("read", read.noise.cells)):
            cell_sigmas = column.is_on * sigmas.on + (1 - column.is_on) * sigmas.off
            slopes[f"{kind}{place}"] = signed_weight * column.currents * cell_sigmas
        noise_sigma = math.hypot(column.noise_sigma, read.noise.tia * column.count)
        slopes[f"noise{place}"] = as_array(signed_weight * noise_sigma)
    if read.sac:
        signed_counts = np.array([column.sign * column.count for column in read.columns])
        slopes["weights"] = read.weights * signed_counts * read.circuits.sac_weight_sigma
        slopes["sac noise"] = np.sqrt(read.sac.model.noise_variance(read.sac.read_load))
    sampling_noise = read.adc.sigmas.sampling_noise if isinstance(read.adc, AdcModel) else 0.0
    slopes["sampling"] = as_array(sampling_noise * read.step)
    # The comparator's noise acts on each decision, and not on the input.
    slopes["decisions"] = np.zeros(read.adc.decisions if read.adc else 0)
    return slopes


class RandomErrors:
    """The standard normals of one read.

    Attributes:
        normals: The draws by their source, such as ``programming0`` for the first column's cells.
        slopes: For each draw, how far it moves the converter's input, in ON-cell currents.
    """

    def __init__(self, read: DrawnRead, rng: np.random.Generator) -> None:
        self._read = read
        self.slopes = _slopes(read)
        self.normals = {source: rng.standard_normal(slope.shape) for source, slope in self.slopes.items()}

    def effect(self, source: str) -> float:
        """Return how far one source's draws move the converter's input, to first order."""
        return float(self.slopes[source] @ self.normals[source])

    def _shift_to_wrong_code(self, direction: int) -> Floats:
        """Return the likeliest draws, joined in the order of ``normals``, that move the read half a code."""
        read = self._read
        slopes = dict(self.slopes)
        if read.adc:
            code = math.floor(read.exact_sum / read.step + read.bank.conversions.zero_code + 0.5)
            # Only one decision matters: a SAR's of the highest bit to change, or one flash comparator's.
            if isinstance(read.adc, AdcModel):
                decisive = (code ^ (code + direction)).bit_length() - 1
            else:
                decisive = min(code, code + direction)
            is_decisive = np.arange(read.adc.decisions) == decisive
            slopes["decisions"] = np.where(is_decisive, read.adc.comparator_noise * read.step, 0.0)
        gradient = np.concatenate(list(slopes.values()))
        sigma = float(np.linalg.norm(gradient))
        if not sigma:
            return gradient
        depth = min(0.5 * read.step / sigma, _DEEPEST_SHIFT_SIGMAS)
        return direction * gradient / sigma * depth

    def shift(self, direction: int) -> Importance:
        """Shift the draws towards a code that is too high (1), too low (-1), or not at all (0).

        With the two shifts s, the weight of draws x is 1 / (1/2 + 1/4 sum_s exp(s.x - |s|^2 / 2)).
        """
        shifts = np.array([self._shift_to_wrong_code(1), self._shift_to_wrong_code(-1)])
        draws = np.concatenate(list(self.normals.values()))
        if direction:
            draws = draws + shifts[0 if direction > 0 else 1]
        ends = np.cumsum([len(normals) for normals in self.normals.values()])
        self.normals = dict(zip(self.normals, np.split(draws, ends[:-1]), strict=True))

        lengths = np.linalg.norm(shifts, axis=1)
        projections = shifts @ draws
        density_ratios = np.exp(projections - lengths**2 / 2)
        weight = 1 / (_UNSHIFTED_SHARE + _SHARE_EACH_WAY * density_ratios.sum())
        depth = np.max(projections / np.maximum(lengths, _TINY))
        return Importance(float(weight), float(depth))
