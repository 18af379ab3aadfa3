"""Describes the transistors, supply and temperature that circuits are built with."""

from dataclasses import dataclass, field

from scipy.constants import zero_Celsius

from device_models.transistors import CARD
from netlists.deck import spice_number

MISMATCH_SWITCH_NOTE = "* Mismatch is the library's own, as it would be with this parameter at 1: "
"""A deck has this comment, and then the name of the library's mismatch switch, to use the PDK's mismatch.

The simulator then takes each threshold's sigma from the library, and not from Pelgrom's law.
"""
_BUILT_IN_LENGTH = 32e-9
"""The built-in card is for gates of this many metres."""
_BUILT_IN_NMOS = "built_in_n"
_BUILT_IN_PMOS = "built_in_p"


@dataclass(frozen=True)
class Library:
    """A library of transistor models, which is a user's file or a PDK."""

    lines: tuple[str, ...] = field(repr=False, compare=False)
    """These load it into a deck."""
    digest: str
    """A hash of its files and of all that they include."""
    corner: str
    subcircuits: frozenset[str] = field(repr=False, compare=False)
    """The names that the library defines as subcircuits, which are called differently from models."""
    unit: float = field(default=1.0, repr=False, compare=False)
    """Sizes in a netlist are in units of this many metres, as the library's ``.option scale`` has it."""
    diffusion_length: float | None = field(default=None, repr=False, compare=False)
    """A PDK's sources and drains are this long, in that unit."""
    mismatch_switch: str = ""
    """This names the parameter that turns its own mismatch on, if that mismatch is to be used."""


@dataclass(frozen=True)
class Process:
    """A CMOS process, at one supply and temperature."""

    temperature: float = 300.15
    """The temperature, in kelvins."""
    supply: float = 1.0
    """The supply, in volts."""
    mismatch: float = 0.0
    """Pelgrom's coefficient of threshold mismatch, in volt metres."""
    length: float = _BUILT_IN_LENGTH
    """The minimum gate length, in the library's unit. The built-in circuits are sized in multiples of it."""
    library: Library | None = None
    nmos: str = _BUILT_IN_NMOS
    """The name of the NMOS model or subcircuit."""
    pmos: str = _BUILT_IN_PMOS
    """The name of the PMOS model or subcircuit."""
    least_width: float = 0.0
    """No built-in transistor is narrower than this, in the library's unit."""

    @property
    def temperature_line(self) -> str:
        """The directive that sets a deck's temperature."""
        return f".temp {self.temperature - zero_Celsius:.12g}"

    @property
    def slowness(self) -> float:
        """How many times as long as the built-in card's its gates are, but at least 1."""
        metres = self.length * self.library.unit if self.library else self.length
        return max(metres / _BUILT_IN_LENGTH, 1.0)

    @property
    def has_built_in_card(self) -> bool:
        """Whether ``nfet`` or ``pfet`` is a transistor of the built-in card."""
        return self.nmos == _BUILT_IN_NMOS or self.pmos == _BUILT_IN_PMOS

    def transistors(self) -> list[str]:
        """Return the transistor models, and the subcircuits ``nfet`` and ``pfet`` that wrap them.

        The built-in circuits call only those two, with sizes in minimum lengths, so they suit any process.
        """
        lines = []
        if self.has_built_in_card:
            lines.append("\n".join(CARD))
        if self.library:
            lines += self.library.lines
            if self.library.mismatch_switch:
                lines.append(MISMATCH_SWITCH_NOTE + self.library.mismatch_switch)
        lines.append(self._wrapper("nfet", self.nmos))
        lines.append(self._wrapper("pfet", self.pmos))
        return lines

    def _sizes(self) -> str:
        """Return the parameters of ``count`` parallel transistors, ``wide`` by ``long`` minimum lengths."""
        length = spice_number(self.length)
        width = f"wide*{length}"
        if self.least_width:
            width = f"max({width},{spice_number(self.least_width)})"
        if not self.library or self.library.diffusion_length is None:
            return f"w={{{width}}} l={{long*{length}}} m={{count}}"

        # A PDK's subcircuit may ignore m, but each takes fingers, and counts them in its mismatch.
        diffusion = spice_number(self.library.diffusion_length)
        strips = "(count+1)/2"  # Neighbouring fingers share one.
        area = f"{{{strips}*{width}*{diffusion}}}"
        perimeter = f"{{2*{strips}*({width}+{diffusion})}}"
        junctions = f"ad={area} as={area} pd={perimeter} ps={perimeter}"
        return f"w={{count*{width}}} l={{long*{length}}} nf={{count}} {junctions}"

    def _wrapper(self, name: str, model: str) -> str:
        """Return the subcircuit by which the built-in circuits call a model."""
        is_subcircuit = self.library and model.lower() in self.library.subcircuits
        instance = "Xpdk" if is_subcircuit else "M1"
        lines = [
            f".subckt {name} d g s b params: wide=1 long=1 count=1",
            f"{instance} d g s b {model} {self._sizes()}",
            ".ends",
        ]
        return "\n".join(lines)

    def rails(self, rise_time: float = 0.0) -> list[str]:
        """Return sources for ``vdd`` and ``vss``, half the supply above and below ground.

        Ground is that of the arrays, at which a TIA holds its input. With a ``rise_time`` in seconds, both
        start from 0 V.
        """
        levels = {"Vdd vdd": spice_number(self.supply / 2), "Vss vss": spice_number(-self.supply / 2)}
        if rise_time:
            levels = {rail: f"pwl(0 0 {spice_number(rise_time)} {volts})" for rail, volts in levels.items()}
        return [f"{rail} 0 {level}" for rail, level in levels.items()]
