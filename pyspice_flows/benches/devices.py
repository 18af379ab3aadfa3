"""Adds up the transistors, capacitors and resistors of a block, from which its area follows."""

import re

from pyspice_flows.ngspice.simulator import Simulator

_LARGEST_BUILT_RESISTANCE = 1e8
"""A resistor of more ohms than this is there only to give a node a DC path."""
_MICROMETRES_PER_METRE = 1e6


def device_figures(spice: Simulator, instances: str) -> dict[tuple[str, str], float]:
    """Return the totals of the devices in some of a deck's instances, or nothing if they have no transistor.

    Args:
        spice: A simulator that holds the deck.
        instances: A regular expression for the instances' names, without their X.
    """
    is_inside = re.compile(rf"[mrc]\.x({instances})\.").match
    transistors = [transistor for name, transistor in spice.transistors.items() if is_inside(name)]
    if not transistors:
        return {}
    passives = {name: value for name, value in spice.passives().items() if is_inside(name)}
    farads = [value for name, value in passives.items() if name.startswith("c")]
    ohms = [value for name, value in passives.items() if name.startswith("r")]
    return {
        ("gate area", "µm²"): _MICROMETRES_PER_METRE**2 * sum(it.gate_area for it in transistors),
        ("gate width", "µm"): _MICROMETRES_PER_METRE * sum(it.width * it.multiplier for it in transistors),
        ("total capacitance", "F"): sum(farads),
        ("total resistance", "Ω"): sum(value for value in ohms if value < _LARGEST_BUILT_RESISTANCE),
    }
