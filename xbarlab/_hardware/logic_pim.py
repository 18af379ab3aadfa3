"""The ``logic-pim`` architecture: CryptoPIM's polynomial multiplier, made of in-memory logic gates."""

from collections.abc import Mapping
from typing import Any

from error_models.gate import FaultProbability, GateModel
from logic_pim.costs import product_costs
from logic_pim.failures import ProductExperiment
from logic_pim.fault_probabilities import fault_evidence, fault_probabilities
from logic_pim.ntt import Multiplier, usual_modulus
from saber_link.costs.components import LISTED_CELLS
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.rounding import significant
from xbarlab._campaign.keys import build_settings
from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware.architecture import Architecture, Columns, MeasuredFigures
from xbarlab._hardware.blocks.gate import gate_sigmas, size_gate
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.experiments import GateExperiment
from xbarlab._readers.spice_files import UserFile

_FIXED_VALUES = {"retry.max": 0, "decryptions_per_chip": 1, "chips_per_key": 1}
"""A product has no check that could call for a retry, and no key."""


def _multiplier(settings: Settings) -> Multiplier:
    ntt = settings.ntt
    modulus = usual_modulus(ntt.degree) if ntt.modulus == "auto" else ntt.modulus
    if (modulus - 1) % (2 * ntt.degree):
        raise ImpossibleDesignError(f"the modulus {modulus} has no transform of degree {ntt.degree}")
    return Multiplier(ntt.degree, modulus)


class LogicPim(Architecture):
    """A multiplier of memristive NOR gates, whose product is wrong if one gate that matters errs."""

    sigmas = ("gate.memristor_sigma", "gate.transistor_sigma")
    evidence_follows_sigmas = True

    def __init__(self, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> None:
        self.settings = settings = build_settings({**values, **_FIXED_VALUES})
        self.multiplier = _multiplier(settings)
        if settings.model.kind == "conjecture":
            raise ImpossibleDesignError("the conjecture is about a crossbar")
        self.job = size_gate(settings, files)
        self.jobs = [] if settings.model.kind == "ideal" else [self.job]
        self.gate_sigmas = gate_sigmas(settings)

    def _gate_model(self, models: Models) -> GateModel | None:
        model = models.get(self.job)
        assert isinstance(model, GateModel | None)
        return model

    def _fault_probabilities(self, models: Models) -> list[FaultProbability]:
        return fault_probabilities(self.multiplier, self._gate_model(models), self.gate_sigmas)

    def with_models(self, models: Models) -> GateExperiment:
        # A gate beyond its model's range counts as faulty.
        totals = [min(fault.fitted + fault.beyond, 1) for fault in self._fault_probabilities(models)]
        probabilities = tuple(significant(total, 6) for total in totals)
        return GateExperiment(
            ProductExperiment(self.multiplier, self.settings.ntt.products, probabilities, self.settings.seed)
        )

    def evidence(self, models: Models, depth: float, validated_depth: float) -> Columns:
        evidence = fault_evidence(self.multiplier, self._fault_probabilities(models))
        method = "importance sampling and fault injection"
        if evidence.is_upper_bound:
            method = "an upper bound from the model's range"
        return {
            "method": method,
            "extrapolated": evidence.is_upper_bound,
            "depth_sigma": round(evidence.depth, 2),
            "tail_law": "lognormal parameters, drawn for every gate" if self.jobs else "gates that never err",
        }

    def costs(self, models: Models, mean_attempts: float, figures: MeasuredFigures) -> Columns:
        settings = self.settings
        return product_costs(
            self.multiplier,
            self._gate_model(models),
            products=settings.ntt.products,
            pipeline_name=settings.ntt.pipeline,
            cycle_time=settings.gate.cycle_time,
            cell_area_um2=float(settings["cost.array_area_um2"]) / LISTED_CELLS,
        )

    @property
    def physics(self) -> tuple[object, ...]:
        settings = self.settings
        if not self.jobs:
            return settings.gate.cycle_time, self.multiplier, settings.ntt
        return self.job, self.gate_sigmas, settings.gate.runs, self.multiplier, settings.ntt

    @property
    def noise_sources(self) -> list[str]:
        if not self.jobs:
            return []
        return [f"{device}s" for device, sigma in self.gate_sigmas.items() if sigma]

    @property
    def ideal_parts(self) -> str:
        return "" if self.jobs else "ideal gates"

    @property
    def work(self) -> str:
        count = self.settings.ntt.products
        noun = "products" if count > 1 else "product"
        return f"{count} {noun} of degree {self.multiplier.degree} modulo {self.multiplier.modulus}"

    def automatic_values(self) -> dict[str, list[Any]]:
        return {"ntt.modulus": [self.multiplier.modulus]}

    def deck(self, block: str) -> str | None:
        return self.job.deck() if block == self.job.block else None
