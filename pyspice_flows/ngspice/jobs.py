"""What passes between a bench and the process that holds ngspice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from device_models.array_types import Floats
from netlists.subcircuit import MismatchParameter

Vectors = dict[str, NDArray[Any]]


class SpiceError(Exception):
    """A simulation gave no trustworthy result. ``status`` is ``error``, ``timeout`` or ``crash``."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Analysis:
    command: str
    vectors: tuple[str, ...]
    """To read back. Of ``noise``, only the spectra can be read."""
    end: float | None = None
    """The last value of the first vector, which must then be the sweep's scale, if the run is whole."""
    phasors: bool = False
    """Complex vectors come whole, and not as magnitudes."""

    def __post_init__(self) -> None:
        if self.end is None and self.command.split()[0] in ("tran", "dc"):
            raise ValueError(f"{self.command!r} can stop early, so it must say where it ends")


@dataclass(frozen=True)
class SpiceRun:
    analyses: tuple[Analysis, ...]
    values: Mapping[str, float] = field(default_factory=dict)
    """New values by device, such as ``r.x1.rcell``, or by device and parameter, such as ``e1 gain``."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """New values of ``.param`` lines."""

    def turning(self, mismatch_parameters: Sequence[MismatchParameter], normals: Floats) -> "SpiceRun":
        """The same job on a chip whose knobs drew these standard normals."""
        values, parameters = dict(self.values), dict(self.parameters)
        for mismatch_parameter, normal in zip(mismatch_parameters, normals.tolist(), strict=True):
            (parameters if mismatch_parameter.is_parameter else values)[mismatch_parameter.target] = (
                mismatch_parameter.nominal + mismatch_parameter.sigma * normal
            )
        return SpiceRun(self.analyses, values, parameters)
