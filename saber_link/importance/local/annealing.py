"""Draws a scenario's variables given that its errors happen, and estimates how likely that is.

This is annealed importance sampling (Neal, Statistics and Computing 11, 2001). A Markov chain follows

    ordinary probability * exp(-penalty),  where penalty = sum over tags of strength * max(0, -score),

while the strengths rise from 0. The product of the factors by which each rise lowers exp(-penalty) is an
unbiased estimate of the mean of exp(-final penalty), however badly the chain mixes. For that the schedule
must not depend on the chain, so another chain, the pilot, sets it.
"""

import math

import numpy as np

from device_models.array_types import Floats
from device_models.compiled import compiled
from saber_link.importance.local.nodes import settle
from saber_link.importance.local.records import (
    SOFTNESS,
    Hardware,
    MoveKind,
    Network,
    Record,
    Stuck,
    inlined,
    internal,
)
from saber_link.importance.local.variables import evaluate_nodes, swap_variable
from saber_link.importance.tags import Kind
from saber_link.numerics.kernels import kernel

Rng = np.random.Generator

_MAX_PILOT_STEPS = 600
_LEAST_STEP_PENALTY = 2.0
"""A step of the pilot adds about this much penalty, so that it cannot leap over a rare way to succeed."""
_STEP_PENALTY_SHARE = 0.025
"""Or it adds this share of the penalty so far, if that is more."""
_FIRST_STRENGTH = 3.0
_STRENGTH_GROWTH = 0.4
"""No step raises a strength by more than this share of it, and the first strength."""
_HARDENING_PENALTY = 2.0
"""Thresholds are hardened while a sum's mean penalty is below this."""
_FINAL_PENALTY = 0.05
"""A strength is final once a tag's mean penalty is below this. The error then nearly always happens."""
_LEAST_JUDGED_STRENGTH = 20.0
"""The mean penalty is taken at no less a strength. At first it is small only because the strength is."""
_MEMORY = 0.6
"""The mean penalty is a running one, in which each step keeps this share of those before."""
_LEAST_SOFTNESS = 0.02
_HARDENING = 0.4
"""No step takes away more than this share of the softness."""


@inlined
def penalty(network: Network) -> float:
    """Return the penalty of the network's present state."""
    total = 0.0
    for index in range(len(network.tags)):
        tag = network.tags[index]
        total += network.tempering[tag.kind] * max(-tag.score, 0.0)
    return total


@inlined
def _propose_stuck(cells: Record, value: float, rng: Rng) -> tuple[float, float]:
    """Propose to stick a device that is not stuck, or to free one that is."""
    stuck_share = cells.stuck_on + cells.stuck_off
    log_odds = math.log(stuck_share / (1 - stuck_share))
    if value != Stuck.NOT.value:
        return float(Stuck.NOT.value), -log_odds
    is_on = rng.random() * stuck_share < cells.stuck_on
    return float(Stuck.ON.value if is_on else Stuck.OFF.value), log_odds


@inlined
def _propose(
    hardware: Hardware, network: Network, move: Record, value: float, rng: Rng
) -> tuple[float, float]:
    """Return a new value for a variable, and the log of the Hastings ratio without the penalty."""
    if move.kind <= MoveKind.LAST_ERROR:
        start = hardware.urns.starts[move.kind]
        size = hardware.urns.starts[move.kind + 1] - start
        return float(hardware.urns.values[start + int(rng.random() * size)]), 0.0
    if move.kind == MoveKind.STUCK:
        return _propose_stuck(hardware.cell_model[0], value, rng)

    reaches = network.circuit_reaches if move.kind == MoveKind.CIRCUIT else network.cell_reaches
    reach = reaches[int(rng.random() * len(reaches))]
    if not reach or move.size > 1:
        return rng.standard_normal(), 0.0
    proposed = value + reach * (2 * rng.random() - 1)
    return proposed, (value**2 - proposed**2) / 2


@inlined
def _try_move(hardware: Hardware, network: Network, move: Record, present_penalty: float, rng: Rng) -> float:
    """Propose new values for a move's variables, keep or undo them, and return the penalty after that."""
    trial_values = network.trial_values
    allowed_penalty = present_penalty
    for offset in range(move.size):
        value = network.variables[move.variable + offset]
        trial_values[offset], log_ratio = _propose(hardware, network, move, value, rng)
        allowed_penalty += log_ratio
    if trial_values[0] == network.variables[move.variable]:
        return present_penalty
    allowed_penalty += rng.standard_exponential()
    if allowed_penalty < 0:
        return present_penalty

    # The first pass swaps the proposed values in. A second swaps them out again.
    for is_undoing in range(2):
        for offset in range(move.size):
            trial_values[offset] = swap_variable(hardware, network, move, offset, trial_values[offset])
        settle(hardware, network)
        if not is_undoing and penalty(network) <= allowed_penalty:
            return penalty(network)
    return present_penalty


@internal
def sweep(hardware: Hardware, network: Network, rng: Rng) -> None:
    """Try each move as often as its rate says. This leaves the present distribution as it is."""
    present_penalty = penalty(network)
    for index in range(len(network.moves)):
        move = network.moves[index]
        move.credit += move.rate
        if move.credit >= 1:
            move.credit -= 1
            present_penalty = _try_move(hardware, network, move, present_penalty, rng)


@inlined
def _soften(hardware: Hardware, network: Network, softness: float) -> None:
    if softness != network.tempering[SOFTNESS]:
        network.tempering[SOFTNESS] = softness
        evaluate_nodes(hardware, network)


@kernel
def anneal(hardware: Hardware, network: Network, schedule: Floats, rng: Rng) -> float:
    """Take a network from an ordinary draw through a schedule, and return the log of its weight.

    Each row of the schedule is a ``Network.tempering``, and the network must start with the first.
    """
    log_weight = 0.0
    for step in range(1, len(schedule)):
        log_weight += penalty(network)
        for kind in range(SOFTNESS):
            network.tempering[kind] = schedule[step, kind]
        _soften(hardware, network, schedule[step, SOFTNESS])
        log_weight -= penalty(network)
        sweep(hardware, network, rng)
    return log_weight


@compiled(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _sum_scores(network: Network) -> Floats:
    return np.array([tag.score if tag.kind == Kind.SUM else 0.0 for tag in network.tags])


@compiled(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _harden(hardware: Hardware, network: Network, step_penalty: float) -> None:
    """Lower the softness by as much as could add about this much penalty."""
    softness = network.tempering[SOFTNESS]
    scores_before = _sum_scores(network)
    harder = softness * (1 - _HARDENING) if softness > _LEAST_SOFTNESS else 0.0
    _soften(hardware, network, harder)
    change = network.tempering[Kind.SUM.value] * np.abs(_sum_scores(network) - scores_before).sum()
    if harder and change > step_penalty:
        _soften(hardware, network, softness + (harder - softness) * step_penalty / change)


@compiled()
def pilot(hardware: Hardware, network: Network, least_log_weight: float, rng: Rng) -> tuple[Floats, float]:
    """Find a schedule for a network that holds an ordinary draw.

    Returns:
        The schedule, and a rough log of the scenario's probability. The pilot gives up once that is below
        ``least_log_weight``.
    """
    tempering = network.tempering
    schedule = np.empty((_MAX_PILOT_STEPS, len(tempering)))
    tag_counts = np.zeros(SOFTNESS)
    for tag in network.tags:
        tag_counts[tag.kind] += 1
    mean_penalties = np.where(tag_counts > 0, 4 * _HARDENING_PENALTY, 0.0)
    log_weight = 0.0

    for step in range(_MAX_PILOT_STEPS):
        schedule[step] = tempering
        is_final = mean_penalties.max() < _FINAL_PENALTY and not tempering[SOFTNESS]
        if is_final or log_weight < least_log_weight:
            return schedule[: step + 1], log_weight

        step_penalty = max(_LEAST_STEP_PENALTY, -_STEP_PENALTY_SHARE * log_weight)
        shortfalls = np.zeros(SOFTNESS)
        for tag in network.tags:
            shortfalls[tag.kind] += max(-tag.score, 0.0)
        log_weight += penalty(network)
        for kind in np.flatnonzero(tag_counts):
            present = max(tempering[kind], _LEAST_JUDGED_STRENGTH) * shortfalls[kind] / tag_counts[kind]
            if mean_penalties[kind] >= _FINAL_PENALTY or tempering[SOFTNESS]:
                mean_penalties[kind] += (1 - _MEMORY) * (present - mean_penalties[kind])
            if kind == Kind.SUM and tempering[SOFTNESS] and mean_penalties[kind] < _HARDENING_PENALTY:
                _harden(hardware, network, step_penalty)
            elif mean_penalties[kind] >= _FINAL_PENALTY:
                allowed_penalty = step_penalty * tag_counts[kind] / len(network.tags)
                growth = _STRENGTH_GROWTH / max(mean_penalties[kind], 1.0) ** 0.75
                largest_rise = _FIRST_STRENGTH + growth * tempering[kind]
                tempering[kind] += largest_rise / max(1.0, largest_rise * shortfalls[kind] / allowed_penalty)
        log_weight -= penalty(network)
        sweep(hardware, network, rng)
    return schedule, log_weight
