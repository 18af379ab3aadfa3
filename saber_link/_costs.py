"""What a whole operation costs, with its retries, and what its writes leave of the cells' life."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from saber_link._bank_costs import PARTS, BankCosts, Build, Cost, Measured
from saber_link._experiment import Experiment

_DAYS_A_YEAR = 365.25


def _total(parts: Iterable[Mapping[str, float]], name: str) -> float:
    return float(sum(own.get(name, 0) for own in parts))


def _at_once(costs: Sequence[Cost]) -> float:
    return max((cost.seconds for cost in costs), default=0.0)


def count_costs(
    experiment: Experiment,
    build: Build,
    measured: Sequence[Measured],
    mean_attempts: float,
    per_day: tuple[float, float],
) -> dict[str, float]:
    """The columns of costs.csv. ``measured`` has one per bank, and ``per_day`` the operations and the keys.

    A tile's banks work at once. Its inputs, and the tiles, follow one another.
    """
    banks = [BankCosts(bank, build, own) for bank, own in zip(experiment.banks, measured, strict=True)]
    left, areas, reading, writing = iter(banks), [], 0.0, 0.0
    each_attempt, each_key = list[Cost](), list[Cost]()
    for tile in experiment.tiles:
        own = list(islice(left, len(tile.circuits)))
        drives = (
            [(own.products, own.first_cycle) for own in tile.scheme.passes] if tile.encrypts else [(1, 0)]
        )
        inputs = [
            (products, [bank.of_input(first_cycle) for bank in own]) for products, first_cycle in drives
        ]
        areas += [bank.areas(cost) for bank, cost in zip(own, inputs[0][1], strict=True)]
        reading += sum(products * _at_once(costs) for products, costs in inputs)
        each_attempt += [cost for products, costs in inputs for cost in costs * products]
        written = [bank.of_writing() for bank in own]
        (each_attempt if tile.encrypts else each_key).extend(written)
        writing += tile.encrypts * _at_once(written)

    energy = {p: mean_attempts * _total((c.energy for c in each_attempt), p) for p in (*PARTS, "write")}
    area = {part: _total(areas, part) / 1e6 for part in PARTS}
    latency, bits = mean_attempts * (reading + writing), 8 * experiment.scheme.message_bytes
    # The cells that wear out first: an encryption's, else a buffer's.
    rounds = [sums for bank in experiment.banks for sums in bank.rounds[:1] if sums.rewritten]
    inputs_each = sum(own.products for own in experiment.scheme.passes) if experiment.encrypts else 1
    rewrites, votes = 1 / (build.accepted or 1), experiment.design.votes
    wear = mean_attempts * max(experiment.encrypts * rewrites, bool(rounds) * inputs_each * votes)
    daily = max(per_day[0] * wear, per_day[1] * rewrites * bool(each_key))
    return {
        "latency_s": latency,
        "energy_j": sum(energy.values()),
        "area_mm2": sum(area.values()),
        "computational_efficiency": bits / latency / sum(area.values()) / 1e9,
        "energy_efficiency": bits / sum(energy.values()) / 1e9,
        "mean_attempts": mean_attempts,
        "arrays": sum(bank.held.arrays for bank in banks),
        "cells": build.devices * sum(bank.held.bits for bank in banks),
        "tias": sum(bank.tias + bank.held.sacs for bank in banks),
        "adcs": sum(len(bank.converters) for bank in banks),
        "widest_adc_bits": int(max(bank.converters.max() for bank in banks)),
        **{
            n: mean_attempts * _total((c.counts for c in each_attempt), n)
            for n in ("reads", "conversions", "writes")
        },
        "read_latency_s": mean_attempts * reading,
        "write_latency_s": mean_attempts * writing,
        **{f"{part}_energy_j": value for part, value in energy.items()},
        **{f"{part}_area_mm2": value for part, value in area.items()},
        "key_writes": _total((cost.counts for cost in each_key), "writes"),
        "key_energy_j": _total((cost.energy for cost in each_key), "write"),
        "key_latency_s": _at_once(each_key),
        "lifetime_operations": build.parts.endurance / wear if wear else math.inf,
        "lifetime_years": build.parts.endurance / daily / _DAYS_A_YEAR if daily else math.inf,
    }
