"""The mismatch of integrated capacitors."""

import math


def capacitor_sigma(capacitance: float, density: float, coefficient: float) -> float:
    """Return a capacitor's relative sigma, which is ``coefficient / sqrt(area)``.

    Args:
        capacitance: Its capacitance, in farads.
        density: The process's capacitance per area, in farads per square metre.
        coefficient: The sigma times the root of the area, in metres. 1e-8 is 1% for a square micrometre.

    >>> round(capacitor_sigma(8e-15, 2e-3, 1e-8), 6)
    0.005
    """
    return coefficient / math.sqrt(capacitance / density)
