"""Defines the types that keys are declared with. Each reads a value as people write it, and limits it."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from xbarlab._base.values import (
    choice,
    read_bias,
    read_fraction,
    read_level_name,
    read_netlist_name,
    read_path,
    read_pin_name,
    read_quantity,
    read_switch,
    read_temperature,
    read_whole_number,
)

Value = bool | int | float | str
"""This is a key's value once it has been read. A quantity is then a float in its SI unit."""


def in_unit(unit: str) -> BeforeValidator:
    """Return a validator that reads a quantity, which may be written with a prefix and this SI unit."""
    return BeforeValidator(partial(read_quantity, unit=unit))


def one_of(options: Iterable[str]) -> BeforeValidator:
    """Return a validator that takes only these names, however their case, hyphens and spaces are written."""
    return BeforeValidator(partial(choice, options=tuple(options)))


def one_of_numbers(options: Iterable[int]) -> BeforeValidator:
    """Return a validator that takes only these whole numbers."""
    names = [str(option) for option in options]

    def read_option(value: object) -> int:
        return int(choice(read_whole_number(value), names))

    return BeforeValidator(read_option)


def _read_vote_count(value: object) -> int:
    count = read_whole_number(value)
    if count % 2 == 0:
        raise ValueError("must be odd, so that a vote cannot tie")
    return count


def _respell_auto(value: object) -> object:
    """Return "auto" for that word in any letter case, and any other value as it is."""
    if str(value).strip().lower() == "auto":
        return "auto"
    return value


Auto = Literal["auto"]
OR_AUTO = BeforeValidator(_respell_auto)
"""A key that xbarlab can choose by itself is declared as ``Annotated[Volts | Auto, OR_AUTO]``."""

Switch = Annotated[bool, BeforeValidator(read_switch)]
Whole = Annotated[int, BeforeValidator(read_whole_number)]
VoteCount = Annotated[int, BeforeValidator(_read_vote_count)]
Number = Annotated[float, in_unit("")]
"""This is a number that may have an SI prefix, but no unit."""

Relative = Annotated[float, BeforeValidator(read_fraction)]
"""This is a fraction or a percentage, of either sign."""
Sigma = Annotated[Relative, Field(ge=0, le=10)]
Proportion = Annotated[Sigma, Field(le=1)]

Ohms = Annotated[float, in_unit("Ω"), Field(ge=1, le=1e24)]
WireOhms = Annotated[float, in_unit("Ω"), Field(ge=0, le=1e6)]
Volts = Annotated[float, in_unit("V"), Field(ge=1e-3, le=10)]
VoltsRms = Annotated[float, in_unit("V"), Field(ge=0, le=0.1)]
Seconds = Annotated[float, in_unit("s")]
Farads = Annotated[float, in_unit("F")]
Metres = Annotated[float, in_unit("m")]
Kelvin = Annotated[float, BeforeValidator(read_temperature)]

CircuitLevel = Annotated[str, one_of(["behavioural", "transistor", "ideal"])]
FileName = Annotated[str, BeforeValidator(read_path)]
"""This is a path, which is empty for no file. A key of this type must be listed in ``keys.FILE_KEYS`` too."""
NetlistName = Annotated[str, BeforeValidator(read_netlist_name)]
PinName = Annotated[str, BeforeValidator(read_pin_name)]
Bias = Annotated[str, BeforeValidator(read_bias)]
LevelName = Annotated[str, BeforeValidator(read_level_name)]
