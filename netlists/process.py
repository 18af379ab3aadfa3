"""Describes the transistors, supply and temperature that circuits are built with."""

from dataclasses import dataclass, field

from scipy.constants import zero_Celsius

from device_models.transistors import CARD
from netlists.deck import spice_number

_BUILT_IN_NMOS = "built_in_n"
_BUILT_IN_PMOS = "built_in_p"


@dataclass(frozen=True)
class Library:
    """A user's library of transistor models."""

    path: str = field(repr=False, compare=False)
    digest: str
    """A hash of the file and of all that it includes."""
    corner: str
    """The ``.lib`` section to load. If it is empty, the whole file is included."""
    subcircuits: frozenset[str] = field(repr=False, compare=False)
    """The names that the library defines as subcircuits, which are called differently from models."""

    @property
    def directive(self) -> str:
        """The line that loads the library into a deck."""
        if self.corner:
            return f'.lib "{self.path}" {self.corner}'
        return f'.include "{self.path}"'


@dataclass(frozen=True)
class Process:
    """A CMOS process, at one supply and temperature."""

    temperature: float = 300.15
    """The temperature, in kelvins."""
    supply: float = 1.0
    """The supply, in volts."""
    mismatch: float = 0.0
    """Pelgrom's coefficient of threshold mismatch, in volt metres."""
    length: float = 32e-9
    """The minimum gate length, in metres. The built-in circuits are sized in multiples of it."""
    library: Library | None = None
    nmos: str = _BUILT_IN_NMOS
    """The name of the NMOS model or subcircuit."""
    pmos: str = _BUILT_IN_PMOS
    """The name of the PMOS model or subcircuit."""

    @property
    def temperature_line(self) -> str:
        """The directive that sets a deck's temperature."""
        return f".temp {self.temperature - zero_Celsius:.12g}"

    def transistors(self) -> list[str]:
        """Return the transistor models, and the subcircuits ``nfet`` and ``pfet`` that wrap them.

        The built-in circuits call only those two, with sizes in minimum lengths, so they suit any process.
        """
        lines = []
        if self.nmos == _BUILT_IN_NMOS or self.pmos == _BUILT_IN_PMOS:
            lines.append("\n".join(CARD))
        if self.library:
            lines.append(self.library.directive)
        lines.append(self._wrapper("nfet", self.nmos))
        lines.append(self._wrapper("pfet", self.pmos))
        return lines

    def _wrapper(self, name: str, model: str) -> str:
        """Return a subcircuit of ``count`` parallel transistors, ``wide`` by ``long`` minimum lengths."""
        is_subcircuit = self.library and model.lower() in self.library.subcircuits
        letter = "X" if is_subcircuit else "M"
        length = spice_number(self.length)
        lines = [
            f".subckt {name} d g s b params: wide=1 long=1 count=1",
            f"{letter}1 d g s b {model} w={{wide*{length}}} l={{long*{length}}} m={{count}}",
            ".ends",
        ]
        return "\n".join(lines)

    def rails(self) -> list[str]:
        """Return sources for ``vdd`` and ``vss``, half the supply above and below ground.

        Ground is that of the arrays, at which a TIA holds its input.
        """
        return [
            f"Vdd vdd 0 {spice_number(self.supply / 2)}",
            f"Vss vss 0 {spice_number(-self.supply / 2)}",
        ]
