"""Records one transient of a deck in full, with the operating point of each of its transistors."""

from typing import NamedTuple

import pandas as pd

from device_models.array_types import Floats
from netlists.deck import Deck
from pyspice_flows.ngspice.jobs import Analysis
from pyspice_flows.ngspice.simulator import Simulator

_OFF_AMPERES = 1e-10
_COLUMNS_BY_KEY = {
    "id": "id_a",
    "vgs": "vgs_v",
    "vds": "vds_v",
    "vth": "vth_v",
    "vdsat": "vdsat_v",
    "gm": "gm_s",
    "gds": "gds_s",
}
"""These are the columns for ngspice's values of a transistor, with their units."""


class ProbeSetup(NamedTuple):
    """How to look at one block."""

    deck: Deck
    transient: Analysis
    nodes: tuple[str, ...]
    """These are shown unless the user names others."""


class Recording(NamedTuple):
    """All that one simulation showed."""

    time: Floats
    """This is in seconds."""
    waveforms: dict[str, Floats]
    """These are each node's volts and each voltage source's amperes, by ngspice's names."""
    operating_points: pd.DataFrame
    """This has a row for each transistor, at time 0."""
    raw_file: bytes


def _from_true_source(values: dict[str, float]) -> dict[str, float]:
    """Return a transistor's voltages from the terminal that acts as its source, however it was drawn."""
    if values["vds"] >= 0:
        return values
    return values | {"vgs": values["vgs"] - values["vds"], "vds": -values["vds"]}


def _region(values: dict[str, float]) -> str:
    """Return a transistor's region. ngspice gives a PMOS's voltages the signs of an NMOS's."""
    overdrive = values["vgs"] - abs(values["vth"])
    if overdrive < 0 and abs(values["id"]) < _OFF_AMPERES:
        return "off"
    if values["vds"] < abs(values["vdsat"]):
        return "triode"
    return "subthreshold" if overdrive < 0 else "saturation"


def record(setup: ProbeSetup, timeout: float) -> Recording:
    """Simulate a block once, or raise SpiceError."""
    with Simulator(setup.deck.text(), timeout) as spice:
        rows = []
        for name, as_drawn in spice.operating_points().items():
            values = _from_true_source(as_drawn)
            size = spice.transistors[name]
            figures = [values[key] for key in _COLUMNS_BY_KEY]
            rows.append([name, _region(values), size.width * size.multiplier, size.length, *figures])
        waveforms, raw_file = spice.record(setup.transient)
    time = waveforms.pop("time")
    columns = ["transistor", "region", "width_m", "length_m", *_COLUMNS_BY_KEY.values()]
    return Recording(time, waveforms, pd.DataFrame(rows, columns=columns), raw_file)
