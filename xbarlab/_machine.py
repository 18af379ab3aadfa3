"""What the commands need from a point of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from error_models._storage import Model
from logic_pim._failures import Products
from saber_link._experiment import TrialPoint
from saber_link._trials import EngineType
from xbarlab._schema import Settings
from xbarlab._studies import Study

Subject = TrialPoint | Products
"""What trials sample and tails compute."""


class Machine(ABC):
    """Its constructor raises ImpossibleDesignError for settings that contradict each other."""

    settings: Settings
    studies: Sequence[Study] = ()
    """Those that it needs models of."""
    engine: EngineType | None = None
    """What takes the place of the crossbar."""
    sigmas: tuple[str, ...] = ()
    """The keys whose largest value can be searched, the usual one first."""

    @abstractmethod
    def subject(self, models: Mapping[Study, Model]) -> Subject: ...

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
