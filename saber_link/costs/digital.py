"""Cycle models of digital multipliers, with the clock, area and power that their papers give."""

import math
import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.registry import SCHEMES

CHIPS: dict[str, dict[str, Any]] = tomllib.loads(
    files("saber_link.costs").joinpath("digital_chips.toml").read_text("utf-8")
)
_TOOM_PARTS = 4


class CycleModel(NamedTuple):
    cycles: Callable[[Operands, int], int]
    """Of one inner product, given how many units work at once. Loading and unloading are left out."""
    schemes: tuple[str, ...]
    inferred: str = ""


def _schoolbook(operands: Operands, multipliers: int) -> int:
    """Each has an accumulator for every coefficient, and takes one coefficient of the input a cycle."""
    return math.ceil(operands.rank / multipliers) * operands.degree


def _striding_toom_cook(operands: Operands, accumulators: int) -> int:
    """The seven points are multiplied at once, and interpolated only after the last polynomial."""
    part = operands.degree // _TOOM_PARTS
    return operands.rank * (part + part**2 // accumulators) + part


def _kina(operands: Operands, columns: int) -> int:
    """The three products of even and odd halves are made at once, so many columns a cycle."""
    return operands.degree // (2 * columns)


_MODELS = {
    "schoolbook": CycleModel(_schoolbook, ("saber",)),
    "striding-toom-cook": CycleModel(
        _striding_toom_cook, ("saber",), "a cycle a coefficient to evaluate and to interpolate"
    ),
    "kina": CycleModel(_kina, ("rblwe-256", "rblwe-512")),
}


def digital_costs(name: str, scheme_name: str, operation: str, columns: int) -> dict[str, Any]:
    """Of the multiplications of one attempt. What a paper does not give is NaN, or left out."""
    chip, scheme, more = CHIPS[name], SCHEMES[scheme_name], {}
    model, clock = _MODELS[chip["model"]], chip.get("clock", math.nan)
    if scheme_name not in model.schemes:
        raise ImpossibleDesignError(f"{name} was built for {' and '.join(model.schemes)}, not {scheme_name}")
    if builds := chip.get("builds", {}).get(str(scheme.operands.degree)):
        if str(columns) not in builds:
            raise ImpossibleDesignError(f"{name} was built only with digital.columns = {', '.join(builds)}")
        megahertz, *resources = builds[str(columns)]
        clock, more = 1e6 * megahertz, dict(zip(("luts", "flip_flops", "slices"), resources, strict=True))
    encryption = sum(own.products for own in scheme.passes)
    products = sum(encryption if OPERATIONS[tile].encrypts else 1 for tile in OPERATIONS[operation].tiles)
    cycles = products * model.cycles(scheme.operands, chip.get("multipliers", columns))
    latency, energy = chip.get("operations", {}).get(operation, [math.nan] * 2)
    return {
        "latency_s": cycles / clock,
        "energy_j": chip.get("power", math.nan) * cycles / clock,
        "area_mm2": chip.get("area_mm2", math.nan),
        "node_nm": chip["node_nm"],
        "cycles": cycles,
        **more,
        "quoted_latency_s": latency,
        "quoted_energy_j": energy,
        "quoted": "; ".join(
            [
                "clock",
                *(f"the whole chip's {key.split('_')[0]}" for key in ("power", "area_mm2") if key in chip),
            ]
        ),
        "inferred": model.inferred,
        "source": chip["source"],
    }
