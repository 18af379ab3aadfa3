"""What passes between a bench and the process that holds ngspice."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from device_models._arrays import Floats

Vectors = dict[str, Floats]


class SpiceError(Exception):
    """A simulation gave no trustworthy result. ``status`` is ``error``, ``timeout`` or ``crash``."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Analysis:
    command: str
    vectors: tuple[str, ...]
    """To read back. Complex ones come as magnitudes. Of ``noise``, only the spectra can be read."""
    end: float | None = None
    """The last value of the first vector, which must then be the sweep's scale, if the run is whole."""

    def __post_init__(self) -> None:
        if self.end is None and self.command.split()[0] in ("tran", "dc"):
            raise ValueError(f"{self.command!r} can stop early, so it must say where it ends")


@dataclass(frozen=True)
class Job:
    analyses: tuple[Analysis, ...]
    values: Mapping[str, float] = field(default_factory=dict)
    """New values by device, such as ``r.x1.rcell``, or by device and parameter, such as ``e1 gain``."""
