"""The transistors, supply and temperature that circuits are built with."""

from dataclasses import dataclass, field

from device_models.transistors import CARD
from netlists.deck import spice_number


@dataclass(frozen=True)
class Library:
    """A user's model library."""

    path: str = field(repr=False, compare=False)
    digest: str
    """Of it and of all that it includes."""
    corner: str
    subcircuits: frozenset[str] = field(repr=False, compare=False)
    """The names that it defines as subcircuits, which are called differently from models."""


@dataclass(frozen=True)
class Process:
    temperature: float = 300.15
    supply: float = 1.0
    mismatch: float = 0.0
    """Pelgrom's coefficient, volt metres."""
    length: float = 32e-9
    library: Library | None = None
    nmos: str = "built_in_n"
    pmos: str = "built_in_p"

    @property
    def temperature_line(self) -> str:
        return f".temp {self.temperature - 273.15:.12g}"

    def _wrapper(self, name: str, model: str) -> str:
        letter = "X" if self.library and model.lower() in self.library.subcircuits else "M"
        size = f"w={{wide*{spice_number(self.length)}}} l={{long*{spice_number(self.length)}}} m={{count}}"
        return (
            f".subckt {name} d g s b params: wide=1 long=1 count=1\n{letter}1 d g s b {model} {size}\n.ends"
        )

    def transistors(self) -> list[str]:
        """The models, and ``nfet`` and ``pfet`` for the built-in circuits, sized in least lengths."""
        models = ["\n".join(CARD)] if self.nmos == Process.nmos or self.pmos == Process.pmos else []
        if library := self.library:
            models.append(
                f'.lib "{library.path}" {library.corner}' if library.corner else f'.include "{library.path}"'
            )
        return [*models, self._wrapper("nfet", self.nmos), self._wrapper("pfet", self.pmos)]

    def rails(self) -> list[str]:
        """Around the arrays' ground, which a TIA holds its input at."""
        return [f"Vdd vdd 0 {spice_number(self.supply / 2)}", f"Vss vss 0 {spice_number(-self.supply / 2)}"]
