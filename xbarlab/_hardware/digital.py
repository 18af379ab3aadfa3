"""The ``digital`` architecture: a published chip, which computes exactly and is priced from its paper."""

from collections.abc import Mapping

from saber_link.costs.digital import digital_costs
from xbarlab._campaign.keys import build_settings
from xbarlab._campaign.schema import Value
from xbarlab._hardware.architecture import Architecture, Columns, MeasuredFigures
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.experiments import PointExperiment
from xbarlab._readers.spice_files import UserFile

_WORKLOAD_KEYS = ("seed", "scheme", "operation", "decryptions_per_chip", "chips_per_key", "retry")
"""These keys and tables say what is computed, and not on what hardware."""
_GIGABITS_PER_BYTE = 8e-9


class DigitalChip(Architecture):
    """A digital accelerator, which fails only as often as its scheme does."""

    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        self.settings = settings = build_settings(values)
        self._costs_per_attempt = digital_costs(
            settings.digital.chip, settings.scheme, settings.operation, settings.digital.columns
        )
        # An ideal crossbar without noise gives the same exact products, so it runs the trials.
        workload = {key: value for key, value in values.items() if key.partition(".")[0] in _WORKLOAD_KEYS}
        self._exact_crossbar = Crossbar(workload | {"model.kind": "ideal"}, {})

    def with_models(self, models: Models) -> PointExperiment:
        return self._exact_crossbar.with_models({})

    def evidence(self, models: Models, depth: float, validated_depth: float) -> Columns:
        return {"method": "convolution", "extrapolated": False, "tail_law": "the scheme's own noise"}

    def costs(self, models: Models, mean_attempts: float, figures: MeasuredFigures) -> Columns:
        per_attempt = self._costs_per_attempt
        latency = mean_attempts * per_attempt["latency_s"]
        energy = mean_attempts * per_attempt["energy_j"]
        gigabits = _GIGABITS_PER_BYTE * self._exact_crossbar.scheme.message_bytes
        return per_attempt | {
            "latency_s": latency,
            "energy_j": energy,
            "computational_efficiency": gigabits / latency / per_attempt["area_mm2"],
            "energy_efficiency": gigabits / energy,
            "mean_attempts": mean_attempts,
        }

    @property
    def physics(self) -> tuple[object, ...]:
        return repr(self._costs_per_attempt), self.with_models({})

    @property
    def noise_sources(self) -> list[str]:
        return []

    @property
    def ideal_parts(self) -> str:
        return "exact arithmetic"
