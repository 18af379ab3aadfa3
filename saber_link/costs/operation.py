"""What a whole operation costs, with its retries, and what its writes leave of the cells' life."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from saber_link.costs.bank import PARTS, BankCosts, Cost
from saber_link.mapping.plan import Plan
from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.protocol import Scheme

_DAYS_A_YEAR = 365.25


def _total(parts: Iterable[Mapping[str, float]], name: str) -> float:
    return float(sum(own.get(name, 0) for own in parts))


def _at_once(costs: Sequence[Cost]) -> float:
    return max((cost.seconds for cost in costs), default=0.0)


class Usage(NamedTuple):
    mean_attempts: float
    operations_per_day: float
    keys_per_day: float


def _lifetimes(
    banks: Sequence[BankCosts], rewritten: bool, keyed: bool, inputs: int, use: Usage
) -> dict[str, float]:
    """Until the most written cells wear out: an encryption's, a buffer's or a key's."""
    build = banks[0].build
    writes, buffered = 1 / (build.accepted or 1), max(bank.buffer_writes for bank in banks)
    wear = use.mean_attempts * max(rewritten * writes, inputs * buffered)
    daily = max(use.operations_per_day * wear, use.keys_per_day * writes * keyed)
    return {
        "lifetime_operations": build.parts.endurance / wear if wear else math.inf,
        "lifetime_years": build.parts.endurance / daily / _DAYS_A_YEAR if daily else math.inf,
    }


def count_costs(
    scheme: Scheme, operation: str, plans: Sequence[Plan], banks: Sequence[BankCosts], use: Usage
) -> dict[str, float]:
    """The columns of costs.csv. A tile's banks work at once, and its inputs and the tiles in turn."""
    left, areas, reading, writing, mean_attempts = iter(banks), [], 0.0, 0.0, use.mean_attempts
    each_attempt, each_key = list[Cost](), list[Cost]()
    for tile, plan in zip(OPERATIONS[operation].tiles, plans, strict=True):
        own, encrypts = list(islice(left, len(plan.banks))), OPERATIONS[tile].encrypts
        drives = [(one.products, one.first_cycle) for one in scheme.passes] if encrypts else [(1, 0)]
        inputs = [
            (products, [bank.of_input(first_cycle) for bank in own]) for products, first_cycle in drives
        ]
        areas += [bank.areas(cost) for bank, cost in zip(own, inputs[0][1], strict=True)]
        reading += sum(products * _at_once(costs) for products, costs in inputs)
        each_attempt += [cost for products, costs in inputs for cost in costs * products]
        written = [bank.of_writing() for bank in own]
        (each_attempt if encrypts else each_key).extend(written)
        writing += encrypts * _at_once(written)

    energy = {p: mean_attempts * _total((c.energy for c in each_attempt), p) for p in (*PARTS, "write")}
    area = {part: _total(areas, part) / 1e6 for part in PARTS}
    latency, bits = mean_attempts * (reading + writing), 8 * scheme.message_bytes
    return {
        "latency_s": latency,
        "energy_j": sum(energy.values()),
        "area_mm2": sum(area.values()),
        "computational_efficiency": bits / latency / sum(area.values()) / 1e9,
        "energy_efficiency": bits / sum(energy.values()) / 1e9,
        "mean_attempts": mean_attempts,
        "arrays": sum(bank.held.arrays for bank in banks),
        "cells": sum(bank.build.devices * bank.held.bits for bank in banks),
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
        **_lifetimes(banks, encrypts, bool(each_key), sum(products for products, _ in drives), use),
    }
