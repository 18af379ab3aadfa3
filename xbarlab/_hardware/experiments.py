"""A point with its fitted models is an experiment, whose failures can be sampled or computed.

The analyses know experiments only through ``PointExperiment``. There is one kind for schemes that run on a
crossbar, and one for polynomial products that in-memory gates compute.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from device_models.array_types import Ints
from logic_pim.failures import ProductExperiment, failure_rate, wrong_trials
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.choice import is_quick, relatives
from saber_link.engines.protocol import EngineType
from saber_link.tails.failure_rate import Tail, failure_tail
from saber_link.trials.run import run_trials
from xbarlab._base.hashing import digest

_MAX_TIMED_POINTS = 12
_TIMED_QUICK_TRIALS = 256
_TIMED_SLOW_TRIALS = (4, 32)
"""A slow experiment is timed over one chip's trials, but over no fewer and no more than these."""
_TIMED_FAULT_PROBABILITY = 1e-6
"""At this probability nearly every product has a faulty gate, and so must be computed gate by gate."""
_RIGHT_AT_FIRST_ATTEMPT = 2
"""This is how a trial's outcome is coded. An error that nothing notices adds 1 to it."""


class ChipSharing(NamedTuple):
    """How many trials share a chip and a key. Such trials are not independent, which widens an interval."""

    trials_per_chip: int = 1
    chips_per_key: int = 1

    @property
    def trials_per_key(self) -> int:
        return self.trials_per_chip * self.chips_per_key


class PointExperiment(ABC):
    """All that decides a point's failures. Its repr names it in the cache."""

    @property
    def max_retries(self) -> int:
        """How often a failed attempt may be repeated."""
        return 0

    @property
    def sharing(self) -> ChipSharing:
        """How its trials share chips and keys."""
        return ChipSharing()

    @property
    def family(self) -> str:
        """A name that is the same for experiments that are cheaper to run together than apart."""
        return digest(self)

    @property
    def is_quick(self) -> bool:
        """Whether a trial should take about a millisecond or less."""
        return False

    def check_model_ranges(self) -> None:
        """Raise a ``ModelError`` if a model would have to extrapolate to reach its sigmas."""
        return

    @classmethod
    @abstractmethod
    def run_trials(cls, family: Sequence[Self], trials: range) -> Sequence[Ints]:
        """Run these trials of a family's experiments. Return each one's outcomes, a byte for each trial."""

    @abstractmethod
    def tail(self) -> Tail:
        """Compute its failure rate after each number of retries, without sampling whole trials."""

    @classmethod
    @abstractmethod
    def timing_sample(cls, family: Sequence[Self]) -> tuple[Sequence[Self], int]:
        """Return the experiments and the number of trials to time, for an estimate of a family's speed."""


@dataclass(frozen=True)
class SchemeExperiment(PointExperiment):
    """The operations of a cryptographic scheme, with their products read from a crossbar."""

    point: TrialPoint
    engine: EngineType | None = None
    """This takes the place of the crossbar. Without it, the fastest engine that supports the point reads."""

    @property
    def max_retries(self) -> int:
        return self.point.experiment.max_retries

    @property
    def sharing(self) -> ChipSharing:
        experiment = self.point.experiment
        return ChipSharing(experiment.decryptions_per_chip, experiment.chips_per_key)

    @property
    def family(self) -> str:
        return digest(relatives(self.point), self.engine)

    @property
    def is_quick(self) -> bool:
        return self.engine is not None or is_quick(self.point)

    def check_model_ranges(self) -> None:
        self.point.check()

    @classmethod
    def run_trials(cls, family: Sequence[Self], trials: range) -> Sequence[Ints]:
        points = [experiment.point for experiment in family]
        return list(run_trials(points, trials, family[0].engine))

    def tail(self) -> Tail:
        return failure_tail(self.point)

    @classmethod
    def timing_sample(cls, family: Sequence[Self]) -> tuple[Sequence[Self], int]:
        stride = math.ceil(len(family) / _MAX_TIMED_POINTS)
        first = family[0]
        if first.is_quick:
            return family[::stride], _TIMED_QUICK_TRIALS
        return family[::stride], int(np.clip(first.sharing.trials_per_chip, *_TIMED_SLOW_TRIALS))


@dataclass(frozen=True)
class GateExperiment(PointExperiment):
    """Polynomial products computed by faulty gates. Nothing checks a product, so there are no retries."""

    products: ProductExperiment

    @classmethod
    def run_trials(cls, family: Sequence[Self], trials: range) -> Sequence[Ints]:
        outcomes = []
        for experiment in family:
            is_wrong = wrong_trials(experiment.products, trials)
            outcomes.append((_RIGHT_AT_FIRST_ATTEMPT + is_wrong).astype(np.uint8))
        return outcomes

    def tail(self) -> Tail:
        return Tail(rates=(failure_rate(self.products),), depths=(0.0,), mean_attempts=1.0, doubts=((),))

    @classmethod
    def timing_sample(cls, family: Sequence[Self]) -> tuple[Sequence[Self], int]:
        products = family[0].products
        probabilities = (_TIMED_FAULT_PROBABILITY,) * len(products.fault_probabilities)
        return [cls(replace(products, fault_probabilities=probabilities))], min(_TIMED_SLOW_TRIALS)
