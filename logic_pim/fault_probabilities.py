"""Turns a gate's fitted model into the probability of each fault, for the gates of a whole product."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from device_models.vteam import GATE_FAULTS
from error_models.gate import Edge, FaultProbability, GateModel
from logic_pim.failures import exposures
from logic_pim.ntt import Multiplier


class FaultEvidence(NamedTuple):
    """What a product's computed failure rate rests on."""

    is_upper_bound: bool
    """This says whether most of it comes from gates beyond the model's range, which all count as faulty."""
    depth: float
    """This is how many sigmas out the fault lies that spoils the most products."""


def _overwritten_input(multiplier: Multiplier, edge: Edge, sigmas: Mapping[str, float]) -> FaultProbability:
    """Return the probability, per read, that a gate overwrites its input.

    An input drifts on over all the gates that read it. So each wire has one probability for all of its
    reads together, and that is shared among them.
    """
    wires_by_reads = multiplier.reads
    read_counts = np.flatnonzero(wires_by_reads[1:]) + 1
    per_wire = [edge.chance(sigmas, reads) for reads in read_counts.tolist()]
    fitted, beyond, depths = np.array(per_wire).T
    total_reads = wires_by_reads[read_counts] @ read_counts
    wires_per_read = wires_by_reads[read_counts] / total_reads
    likeliest = (wires_per_read * fitted).argmax()
    return FaultProbability(wires_per_read @ fitted, wires_per_read @ beyond, depths[likeliest])


def fault_probabilities(
    multiplier: Multiplier, model: GateModel | None, sigmas: Mapping[str, float]
) -> list[FaultProbability]:
    """Return the probability of each of ``GATE_FAULTS`` at one gate of a product.

    Args:
        multiplier: The circuit that the gates form.
        model: The gates' model, or None for gates that never err.
        sigmas: The relative sigmas of a ``memristor``'s and of a ``transistor``'s parameters.
    """
    if model is None:
        return [FaultProbability(0, 0, 0)] * len(GATE_FAULTS)
    probabilities = []
    for fault, edge in zip(GATE_FAULTS, model.edges, strict=True):
        if fault.cell == "input":
            probabilities.append(_overwritten_input(multiplier, edge, sigmas))
        else:
            probabilities.append(edge.chance(sigmas))
    return probabilities


def fault_evidence(multiplier: Multiplier, probabilities: list[FaultProbability]) -> FaultEvidence:
    """Return what the failure rate rests on that these probabilities give a product."""
    fitted, beyond, depths = np.array(probabilities).T
    exposed_gates = exposures(multiplier)
    harm_within_range = exposed_gates * fitted
    harm_beyond_range = exposed_gates * beyond
    return FaultEvidence(
        is_upper_bound=bool(harm_beyond_range.sum() > harm_within_range.sum()),
        depth=float(depths[harm_within_range.argmax()]),
    )
