"""Cycle models of digital multipliers, with the clock, area and power that their papers give."""

import math
import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.protocol import Scheme
from saber_link.schemes.registry import SCHEMES

CHIPS: dict[str, dict[str, Any]] = tomllib.loads(
    files("saber_link.costs").joinpath("digital_chips.toml").read_text("utf-8")
)
"""Each published chip's figures and source, by its name."""
_TOOM_PARTS = 4
"""Toom-Cook-4 splits a polynomial into this many parts."""
_HERTZ_PER_MEGAHERTZ = 1e6


class CycleModel(NamedTuple):
    """How long one kind of digital multiplier takes. Loading and unloading are left out."""

    cycles: Callable[[Operands, int], int]
    """Returns the cycles of one inner product, given how many units work at once."""
    schemes: tuple[str, ...]
    """The schemes that it was built for."""
    inferred: str = ""
    """What the count assumes that its paper does not say."""


def _schoolbook(operands: Operands, multipliers: int) -> int:
    """Return ceil(rank / multipliers) * degree cycles.

    Each multiplier has an accumulator for every coefficient, and takes one coefficient of the input a cycle.
    """
    return math.ceil(operands.rank / multipliers) * operands.degree


def _striding_toom_cook(operands: Operands, accumulators: int) -> int:
    """Return the cycles to evaluate and multiply each polynomial, and then to interpolate.

    The seven points are multiplied at once, and interpolated only after the last polynomial.
    """
    part_length = operands.degree // _TOOM_PARTS
    evaluation = part_length
    multiplication = part_length**2 // accumulators
    interpolation = part_length
    return operands.rank * (evaluation + multiplication) + interpolation


def _kina(operands: Operands, columns: int) -> int:
    """Return degree / (2 * columns) cycles.

    The three products of even and odd halves are made at once, so many columns a cycle.
    """
    return operands.degree // (2 * columns)


_MODELS = {
    "schoolbook": CycleModel(_schoolbook, ("saber",)),
    "striding-toom-cook": CycleModel(
        _striding_toom_cook, ("saber",), "a cycle a coefficient to evaluate and to interpolate"
    ),
    "kina": CycleModel(_kina, ("rblwe-256", "rblwe-512")),
}


def _clock_and_resources(name: str, degree: int, columns: int) -> tuple[float, dict[str, int]]:
    """Return a chip's clock in hertz and, for an FPGA, the resources of its build for this size."""
    chip = CHIPS[name]
    builds = chip.get("builds", {}).get(str(degree))
    if not builds:
        return chip.get("clock", math.nan), {}
    if str(columns) not in builds:
        raise ImpossibleDesignError(f"{name} was built only with digital.columns = {', '.join(builds)}")
    megahertz, luts, flip_flops, slices = builds[str(columns)]
    return _HERTZ_PER_MEGAHERTZ * megahertz, {"luts": luts, "flip_flops": flip_flops, "slices": slices}


def _inner_products(scheme: Scheme, operation: str) -> int:
    """Return how many inner products one attempt takes. A decryption takes one."""
    per_encryption = sum(encryption_pass.products for encryption_pass in scheme.passes)
    return sum(per_encryption if OPERATIONS[tile].encrypts else 1 for tile in OPERATIONS[operation].tiles)


def _quoted_figures(chip: dict[str, Any]) -> str:
    """Return, in words, which of its paper's figures a chip's costs rest on."""
    quoted = ["clock"]
    if "power" in chip:
        quoted.append("the whole chip's power")
    if "area_mm2" in chip:
        quoted.append("the whole chip's area")
    return "; ".join(quoted)


def digital_costs(name: str, scheme_name: str, operation: str, columns: int) -> dict[str, Any]:
    """Return the columns of costs.csv for the multiplications of one attempt on a digital chip.

    The latency is cycles / clock, and the energy is the whole chip's power for that time. What a paper does
    not give is NaN, or left out.

    Args:
        name: One of ``CHIPS``.
        scheme_name: One of ``SCHEMES``.
        operation: One of ``OPERATIONS``.
        columns: How many units work at once, for a chip that was built in several sizes.

    Raises:
        ImpossibleDesignError: If the chip was not built for this scheme or in this size.
    """
    chip = CHIPS[name]
    scheme = SCHEMES[scheme_name]
    model = _MODELS[chip["model"]]
    if scheme_name not in model.schemes:
        raise ImpossibleDesignError(f"{name} was built for {' and '.join(model.schemes)}, not {scheme_name}")
    clock, fpga_resources = _clock_and_resources(name, scheme.operands.degree, columns)
    units = chip.get("multipliers", columns)
    cycles = _inner_products(scheme, operation) * model.cycles(scheme.operands, units)
    quoted_latency, quoted_energy = chip.get("operations", {}).get(operation, (math.nan, math.nan))
    return {
        "latency_s": cycles / clock,
        "energy_j": chip.get("power", math.nan) * cycles / clock,
        "area_mm2": chip.get("area_mm2", math.nan),
        "node_nm": chip["node_nm"],
        "cycles": cycles,
        **fpga_resources,
        "quoted_latency_s": quoted_latency,
        "quoted_energy_j": quoted_energy,
        "quoted": _quoted_figures(chip),
        "inferred": model.inferred,
        "source": chip["source"],
    }
