"""Chooses the keys that ``size`` varies, with the value that each starts from and its bounds."""

from collections.abc import Iterator
from typing import NamedTuple

from netlists.adc import SarAdc
from netlists.flash import FlashAdc
from netlists.integrator import Integrator
from netlists.reader.values import number_of
from netlists.subcircuit import Subcircuit
from netlists.tia import OpAmp
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import read_entries
from xbarlab._campaign.file import Campaign
from xbarlab._campaign.schema.table import PARAMETER_KEY
from xbarlab._campaign.sign_off import Limits
from xbarlab._hardware.crossbar import Crossbar

USUAL_BOUNDS = {
    "array.read_voltage": (0.05, 0.3),  # More would disturb the cells.
    "array.read_time": (1e-9, 1e-6),
    "tia.settling_time": (2e-10, 5e-7),
    "tia.feedback_resistance": (1e2, 1e7),
    "tia.integration_capacitance": (1e-15, 1e-10),
    "tia.noise_density": (3e-10, 1e-7),
    "tia.bandwidth": (1e7, 2e10),
    "tia.offset_sigma": (5e-5, 1e-2),
    "tia.parameters.bias": (2e-7, 2e-4),
    "tia.parameters.c_miller": (2e-14, 1e-11),
    "tia.parameters.c_feedback": (1e-15, 1e-12),
    "sac.unit_resistance": (1e3, 1e7),
    "adc.bit_time": (2e-10, 2e-8),
    "adc.comparator_noise": (2e-5, 5e-3),
    "adc.offset_sigma": (1e-4, 2e-2),
    "adc.mismatch_sigma": (5e-4, 5e-2),
    "adc.unit_capacitance": (2e-16, 1e-12),
    "adc.ladder_resistance": (1e2, 1e5),
    "adc.parameters.size": (0.07, 50.0),
    "adc.parameters.load": (0.07, 50.0),
}
"""These keys are sized wherever a design has them, within these bounds unless ``[bounds]`` gives others."""


class Variable(NamedTuple):
    """A key whose value is to be found."""

    key: str
    start: float
    lowest: float
    highest: float


def _amplifier_keys(crossbar: Crossbar) -> Iterator[str]:
    blocks = crossbar.blocks[0]
    tia = blocks.tia.bench.drive.tia
    core = tia.amplifier.core
    yield "tia.settling_time"
    if isinstance(tia, Integrator):
        is_stated = crossbar.settings.tia.feedback_resistance != "auto" and not tia.is_passive
        if not is_stated and (not isinstance(core, Subcircuit) or "c_integrate" in core.defaults):
            yield "tia.integration_capacitance"
    elif not isinstance(core, Subcircuit) or "r_feedback" in core.defaults:
        yield "tia.feedback_resistance"
    if isinstance(core, Subcircuit) and core.name == "two_stage_tia" and not core.origin:
        yield from ("tia.parameters.bias", "tia.parameters.c_miller", "tia.parameters.c_feedback")
    cores = [job.bench.drive.tia.amplifier.core for job in (blocks.tia, *blocks.sacs)]
    if any(isinstance(it, OpAmp) for it in cores):
        yield from ("tia.noise_density", "tia.bandwidth", "tia.offset_sigma")
    if blocks.sacs:
        yield "sac.unit_resistance"


def _converter_keys(crossbar: Crossbar) -> Iterator[str]:
    adc = crossbar.blocks[0].adc.bench.adc
    if not isinstance(adc, SarAdc | FlashAdc):
        return
    yield "adc.bit_time"
    yield "adc.unit_capacitance" if isinstance(adc, SarAdc) else "adc.ladder_resistance"
    if crossbar.settings.adc.mismatch_sigma != "auto":
        yield "adc.mismatch_sigma"
    if not adc.comparator:
        yield from ("adc.comparator_noise", "adc.offset_sigma")
    elif not adc.comparator.origin:
        yield from ("adc.parameters.size", "adc.parameters.load")


def _parameter_value(crossbar: Crossbar, table: str, name: str) -> float | None:
    """Return the value that a subcircuit's parameter has, or None if it is an expression."""
    blocks = crossbar.blocks[0]
    block = "column" if table == "cell" else table
    subcircuit = next((job.subcircuit for job in crossbar.own_jobs if job.block == block), None)
    if not subcircuit or name not in subcircuit.defaults:
        raise CampaignError(f"the design has no {table} subcircuit with a parameter {name}")
    offered: dict[str, float] = {}
    if table == "tia":
        offered = blocks.tia.bench.drive.tia.parameters
    elif table == "adc" and (latch := blocks.adc.bench.adc.latch):
        offered = latch.parameters
    return (offered | dict(subcircuit.parameters)).get(name) or number_of(subcircuit.defaults[name])


def _present_value(crossbar: Crossbar, key: str) -> float | None:
    """Return the value that a design has for a key, or None if that is no number."""
    parameter = PARAMETER_KEY.fullmatch(key)
    if parameter and parameter["kind"] == "parameters":
        return _parameter_value(crossbar, parameter["block"], parameter["name"])
    value = crossbar.settings[key]
    if value == "auto":
        value = crossbar.automatic_values().get(key, [None])[0]
    return value if isinstance(value, float) else None


def _stated_bounds(name: str, limits: Limits, origin: str) -> tuple[str, float, float]:
    """Return the key that a line of ``[bounds]`` names, and its least and its greatest value."""
    if limits.min is None or limits.max is None:
        raise CampaignError(f"{origin}: {name} needs both a min and a max")
    ((key, lowest),) = read_entries({name: limits.min}, origin).items()
    highest = read_entries({name: limits.max}, origin)[key]
    if not (isinstance(lowest, float) and isinstance(highest, float)):
        raise CampaignError(f"{origin}: {name} takes no continuous value; sweep it with `xbarlab search`")
    if not 0 < lowest <= highest:
        raise CampaignError(f"{origin}: {name}: its min must be above 0, and no more than its max")
    return key, lowest, highest


def variables_of(campaign: Campaign, crossbar: Crossbar) -> list[Variable]:
    """Return the keys to size. One whose bounds are equal is held at that value."""
    usual_keys = [
        "array.read_voltage",
        "array.read_time",
        *_amplifier_keys(crossbar),
        *_converter_keys(crossbar),
    ]
    variables = {}
    for key in usual_keys:
        lowest, highest = USUAL_BOUNDS[key]
        start = _present_value(crossbar, key) or (lowest * highest) ** 0.5
        variables[key] = Variable(key, start, min(lowest, start), max(highest, start))

    origin = f"{campaign.origin}: bounds"
    for name, limits in campaign.bounds.items():
        key, lowest, highest = _stated_bounds(name, limits, origin)
        try:
            start = _present_value(crossbar, key) or (lowest * highest) ** 0.5
        except CampaignError as error:
            raise CampaignError(f"{origin}: {name}: {error}") from None
        variables[key] = Variable(key, min(max(start, lowest), highest), lowest, highest)
    return list(variables.values())
