"""What the commands need from a point of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from error_models.storage import Model
from logic_pim.failures import ProductExperiment
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.protocol import EngineType
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.job import CharacterizationJob

Subject = TrialPoint | ProductExperiment
"""What trials sample and tails compute."""


class Architecture(ABC):
    """Its constructor raises ImpossibleDesignError for settings that contradict each other."""

    settings: Settings
    jobs: Sequence[CharacterizationJob] = ()
    """Those that it needs models of."""
    engine: EngineType | None = None
    """What takes the place of the crossbar."""
    sigmas: tuple[str, ...] = ()
    """The keys whose largest value can be searched, the usual one first."""

    @abstractmethod
    def subject(self, models: Mapping[CharacterizationJob, Model]) -> Subject: ...

    @property
    @abstractmethod
    def physics(self) -> tuple[object, ...]:
        """All that its keys decide."""

    @property
    @abstractmethod
    def noise_sources(self) -> list[str]: ...

    @property
    @abstractmethod
    def ideal_parts(self) -> str:
        """For a legend, such as ``ideal ADC``."""
