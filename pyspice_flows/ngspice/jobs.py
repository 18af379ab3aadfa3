"""Defines the jobs, results and errors that pass between a bench and the process that holds ngspice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from device_models.array_types import Floats
from netlists.subcircuit import MismatchParameter

Vectors = dict[str, NDArray[Any]]
"""The result of one analysis holds each vector that was asked for, by its name in ngspice."""


class SpiceError(Exception):
    """A simulation gave no trustworthy result. ``status`` is ``error``, ``timeout`` or ``crash``."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Analysis:
    """One ngspice analysis, with the vectors to read back from it.

    Attributes:
        command: The command as it is typed at ngspice's prompt, such as ``tran 1e-10 1e-8``.
        vectors: The names of the vectors to read back. Of a ``noise`` analysis, only the spectra can be read.
        end: The value at which the sweep must end, so that a run that stops early is caught. If it is
            given, the first of ``vectors`` must be the sweep's scale, such as ``time``.
        phasors: Whether complex vectors come back whole. Otherwise they come back as magnitudes.
    """

    command: str
    vectors: tuple[str, ...]
    end: float | None = None
    phasors: bool = False

    def __post_init__(self) -> None:
        if self.end is None and self.command.split()[0] in ("tran", "dc"):
            raise ValueError(f"{self.command!r} can stop early, so it must say where it ends")


@dataclass(frozen=True)
class SpiceRun:
    """One job for a loaded deck: values to change, and then analyses to run.

    Attributes:
        analyses: The analyses, in the order in which they run.
        values: New values by device, such as ``r.x1.rcell``, or by device and parameter, such as ``e1 gain``.
        parameters: New values of ``.param`` lines, by name.
    """

    analyses: tuple[Analysis, ...]
    values: Mapping[str, float] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)

    def with_values(self, values: Mapping[str, float]) -> "SpiceRun":
        """Return the same job with these device values added to its own, or in place of them."""
        return SpiceRun(self.analyses, {**self.values, **values}, self.parameters)

    def with_mismatch(self, mismatch_parameters: Sequence[MismatchParameter], normals: Floats) -> "SpiceRun":
        """Return the same job on a chip that drew one of these standard normals per mismatch parameter."""
        values = dict(self.values)
        parameters = dict(self.parameters)
        for mismatch, normal in zip(mismatch_parameters, normals.tolist(), strict=True):
            drawn_value = mismatch.nominal + mismatch.sigma * normal
            if mismatch.is_parameter:
                parameters[mismatch.target] = drawn_value
            else:
                values[mismatch.target] = drawn_value
        return SpiceRun(self.analyses, values, parameters)
