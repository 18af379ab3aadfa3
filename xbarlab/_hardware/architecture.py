"""An architecture is the hardware of one point: a crossbar, in-memory logic gates, or a digital chip.

Analyses and commands ask it for what they need, and never ask which kind it is. To add a kind, subclass
``Architecture``, and list it in ``sweep.ARCHITECTURES`` and among the choices of the key ``architecture``.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware.blocks.job import CharacterizationJob, Models
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._readers.spice_files import UserFile

Columns = dict[str, Any]
"""These are some of the values of a table's row, by the names of their columns."""
MeasuredFigures = Mapping[tuple[str, str], float]
"""These are the figures of data sheets, by ``bench_id`` and quantity."""


class Architecture(ABC):
    """The hardware that one point's settings describe."""

    settings: Settings
    jobs: Sequence[CharacterizationJob] = ()
    """These are the blocks that ngspice must characterize for it."""
    sigmas: tuple[str, ...] = ()
    """These are the keys whose largest tolerable value can be searched, the usual one first."""
    fitted = False
    """This says whether its trials pass through fitted models of analog circuits."""
    is_conjecture = False
    """This says whether it is a guess at a paper's method, and no circuit."""
    evidence_follows_sigmas = False
    """This says whether ``evidence`` would change with the value of a key in ``sigmas``."""

    @abstractmethod
    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        """Size the hardware, or raise ``ImpossibleDesignError`` if its settings contradict each other.

        Args:
            values: The keys that the campaign sets for the point, by their dotted names.
            files: The user's files that those values name.
        """

    @abstractmethod
    def with_models(self, models: Models) -> PointExperiment:
        """Return the experiment that trials sample and tails compute, given a model for each of its jobs."""

    @abstractmethod
    def evidence(self, models: Models, depth: float, validated_depth: float) -> Columns:
        """Return the columns that say what a computed failure rate rests on.

        Args:
            models: Its fitted models.
            depth: How many sigmas out the errors lie that cause the failures.
            validated_depth: How many sigmas out ``validate`` has checked these models, or 0.
        """

    @abstractmethod
    def costs(self, models: Models, mean_attempts: float, figures: MeasuredFigures) -> Columns:
        """Return its columns of costs.csv, with ``latency_s``, ``energy_j`` and ``area_mm2`` among them.

        Args:
            models: Its fitted models.
            mean_attempts: The attempts that an operation takes on average.
            figures: Its blocks' data sheets, if it ``is_priced_from_datasheets``.
        """

    @property
    @abstractmethod
    def physics(self) -> tuple[object, ...]:
        """All that its keys decide. A key that leaves this as it is has no effect."""

    @property
    @abstractmethod
    def noise_sources(self) -> list[str]:
        """The names of the sources of error that are switched on."""

    @property
    @abstractmethod
    def ideal_parts(self) -> str:
        """What it takes as perfect, in words for a legend, such as ``ideal ADC``."""

    @property
    def own_jobs(self) -> Sequence[CharacterizationJob]:
        """Its jobs at its own supply and temperature, without those that only say how it was trimmed."""
        return self.jobs

    @property
    def imported_parts(self) -> str:
        """What it takes from another simulator's samples, in words for a legend, such as ``imported ADC``."""
        blocks = dict.fromkeys(job.block for job in self.jobs if job.imported)
        if not blocks:
            return ""
        names = [block if block == "column" else block.upper() for block in blocks]
        return "imported " + " and ".join(names)

    @property
    def calibration(self) -> str:
        """How a chip's fixed errors are cancelled."""
        return "not needed"

    @property
    def work(self) -> str:
        """The work that its costs are for, such as ``saber decrypt``."""
        return f"{self.settings.scheme} {self.settings.operation}"

    @property
    def is_priced_from_datasheets(self) -> bool:
        """Whether its costs need the energies that ngspice measures for its blocks."""
        return False

    @property
    def cost_inputs(self) -> object:
        """What decides its costs, besides its experiment and the keys under ``cost``."""
        return self.physics

    def automatic_values(self) -> dict[str, list[Any]]:
        """Return the values that it chose for keys that may be ``"auto"``."""
        return {}

    def deck(self, block: str) -> str | None:
        """Return a block's circuit as a deck for plain ngspice, or None if it has no such block."""
        return None

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each way in which its design may mislead."""
        yield from ()

    def model_warnings(self, models: Models) -> Iterator[str]:
        """Yield a warning for each way in which its fitted models, taken together, may mislead."""
        yield from ()

    def cost_warnings(self, figures: MeasuredFigures) -> Iterator[str]:
        """Yield a warning for each way in which its costs may mislead. ``figures`` are as for ``costs``."""
        yield from ()
