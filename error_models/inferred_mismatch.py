"""Infers the mismatch of each instance from another simulator's samples, which record only its effects.

A model is fitted against the standard normals that made each instance of a circuit. Our own benches record
those. For imported samples, these functions find normals that would have given the same errors.
"""

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from device_models.array_types import Floats
from error_models.model import ModelError

_LEAST_RMS = 1e-7
"""A principal component with less than this is rounding error, and no mismatch."""
_LEAST_RELATIVE_SPREAD = 0.05
"""An offset is never divided by less, since a fitted spread can pass through zero."""


def _whitened(errors: Floats) -> Floats:
    """Return independent standard normals that span errors of shape (instances, kinds of error).

    They are the errors' principal components, scaled to a sigma of 1, with shape (instances, components).
    """
    directions, sizes, _ = np.linalg.svd(errors - errors.mean(axis=0), full_matrices=False)
    root_count = len(errors) ** 0.5
    return directions[:, sizes > _LEAST_RMS * root_count] * root_count


def amplifier_mismatch(load: Floats, rest: Floats) -> Floats:
    """Return a standard normal for each amplifier, from the part of its offset that its load leaves open.

    Args:
        load: Each instance's source conductance in ON cells, shape (instances,).
        rest: Its output with no signal, in ON-cell currents.

    Returns:
        Normals of shape (instances, 1), or (instances, 0) if all instances are alike.
    """
    offset = rest - Polynomial.fit(load, rest, 2)(load)
    spread = Polynomial.fit(load, np.abs(offset), 1)(load)
    relative_spread = np.maximum(spread / (spread.max() + 1e-30), _LEAST_RELATIVE_SPREAD)
    return _whitened((offset / relative_spread)[:, None])


def converter_mismatch(converters: Floats, codes: Floats, threshold_errors: Floats, bits: int) -> Floats:
    """Return standard normals for each measured threshold, which are the same for all of one converter.

    A threshold's error is taken as its converter's offset plus an error for each bit that is set in the code.

    Args:
        converters: The number of the converter that each threshold belongs to, shape (thresholds,).
        codes: The code that starts at each threshold.
        threshold_errors: How far each threshold lies above its ideal place, in LSB.
        bits: The converters' width.

    Returns:
        Normals of shape (thresholds, components).
    """
    set_bits = codes.astype(int)[:, None] >> np.arange(bits) & 1
    terms = np.column_stack([np.ones_like(codes), set_bits])
    converter_index = pd.factorize(converters)[0]
    errors_by_converter = []
    for index in range(converter_index.max() + 1):
        rows = converter_index == index
        errors, _, rank, _ = np.linalg.lstsq(terms[rows], threshold_errors[rows])
        if rank <= bits:
            raise ModelError(f"each converter needs thresholds enough to show its offset and its {bits} bits")
        errors_by_converter.append(errors)
    return _whitened(np.array(errors_by_converter))[converter_index]
