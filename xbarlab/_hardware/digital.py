"""A point whose architecture is ``digital``: a published chip, which computes exactly."""

from collections.abc import Mapping
from typing import Any

from error_models.storage import Model
from saber_link.costs.digital import digital_costs
from xbarlab._campaign.keys import resolve
from xbarlab._campaign.schema import Value
from xbarlab._hardware.architecture import Architecture, Subject
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.crossbar import Crossbar

_OF_THE_TASK = ("seed", "scheme", "operation", "decryptions_per_chip", "chips_per_key", "retry")


class DigitalChip(Architecture):
    def __init__(self, values: Mapping[str, Value]) -> None:
        self.settings = settings = resolve(values)
        chip = settings.digital
        self._costs = digital_costs(chip.chip, settings.scheme, settings.operation, chip.columns)
        own = {key: value for key, value in values.items() if key.partition(".")[0] in _OF_THE_TASK}
        self._exact = Crossbar(own | {"model.kind": "ideal"}, {})  # With no noise, its products are exact.

    def subject(self, models: Mapping[CharacterizationJob, Model]) -> Subject:
        return self._exact.subject({})

    @property
    def physics(self) -> tuple[object, ...]:
        return repr(self._costs), self.subject({})

    @property
    def noise_sources(self) -> list[str]:
        return []

    @property
    def ideal_parts(self) -> str:
        return "exact arithmetic"

    def costs(self, mean_attempts: float) -> dict[str, Any]:
        costs = self._costs | {key: mean_attempts * self._costs[key] for key in ("latency_s", "energy_j")}
        gigabits = 8e-9 * self._exact.scheme.message_bytes
        return costs | {
            "computational_efficiency": gigabits / costs["latency_s"] / costs["area_mm2"],
            "energy_efficiency": gigabits / costs["energy_j"],
            "mean_attempts": mean_attempts,
        }
