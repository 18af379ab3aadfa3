"""What a whole operation costs, with its retries, and what its writes leave of the cells' life."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from saber_link.costs.bank import BankCosts, Cost
from saber_link.mapping.plan import Plan
from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.protocol import Scheme

_DAYS_PER_YEAR = 365.25
_UM2_PER_MM2 = 1e6
_BITS_PER_GIGABIT = 1e9


class Usage(NamedTuple):
    """How hard a chip is used."""

    mean_attempts: float
    """The mean number of attempts in one operation."""
    operations_per_day: float
    keys_per_day: float
    """How often a new secret key is stored."""


def _total(tables: Iterable[Mapping[str, float]], name: str) -> float:
    """Return the sum of one entry over some tables, of which some may lack it."""
    return float(sum(table.get(name, 0) for table in tables))


def _parallel_seconds(costs: Sequence[Cost]) -> float:
    """Return the time that banks take if they work at once."""
    return max((cost.seconds for cost in costs), default=0.0)


def _inputs(scheme: Scheme, tile: str) -> list[tuple[int, int]]:
    """Return a tile's kinds of input in one attempt, as how many there are and their first cycle."""
    if not OPERATIONS[tile].encrypts:
        return [(1, 0)]
    return [(encryption_pass.products, encryption_pass.first_cycle) for encryption_pass in scheme.passes]


@dataclass
class _CostLedger:
    """The costs of an operation's tiles, as they are added up."""

    per_attempt: list[Cost] = field(default_factory=list)
    """Every bank's cost for every input of one attempt, and for writing an encryption's secret."""
    per_key: list[Cost] = field(default_factory=list)
    """Every bank's cost for storing a secret key."""
    areas: list[dict[str, float]] = field(default_factory=list)
    """Every bank's square micrometres, by part."""
    read_seconds: float = 0.0
    """The time that one attempt spends on products."""
    write_seconds: float = 0.0
    """The time that one attempt spends writing."""

    def add_tile(self, scheme: Scheme, tile: str, banks: Sequence[BankCosts]) -> None:
        """Add a tile, whose banks work at once and whose inputs come in turn."""
        seconds = []
        for index, (products, first_cycle) in enumerate(_inputs(scheme, tile)):
            costs = [bank.of_input(first_cycle) for bank in banks]
            if index == 0:  # The first kind of input drives every cycle, so it is the costliest.
                self.areas += [bank.areas(cost) for bank, cost in zip(banks, costs, strict=True)]
            self.per_attempt += costs * products
            seconds.append(products * _parallel_seconds(costs))
        self.read_seconds += sum(seconds)

        writing = [bank.of_writing() for bank in banks]
        if OPERATIONS[tile].encrypts:
            self.per_attempt += writing
            self.write_seconds += _parallel_seconds(writing)
        else:
            self.per_key += writing


def _lifetimes(
    scheme: Scheme, operation: str, banks: Sequence[BankCosts], stores_key: bool, use: Usage
) -> dict[str, float]:
    """Return the operations and the years until the most written cells wear out.

    Those are an encryption's, written in each attempt; a buffer's, written for each input; or a key's.
    """
    build = banks[0].build
    writes_per_store = 1 / (build.accepted or 1)
    busiest_tile = OPERATIONS[operation].tiles[-1]  # An encryption, if there is one, comes last.
    secret_writes = writes_per_store if OPERATIONS[busiest_tile].encrypts else 0.0
    inputs = sum(products for products, _ in _inputs(scheme, busiest_tile))
    buffer_writes = inputs * max(bank.buffer_writes for bank in banks)

    writes_per_operation = use.mean_attempts * max(secret_writes, buffer_writes)
    key_writes_per_day = use.keys_per_day * writes_per_store if stores_key else 0.0
    writes_per_day = max(use.operations_per_day * writes_per_operation, key_writes_per_day)
    endurance = build.parts.endurance
    return {
        "lifetime_operations": endurance / writes_per_operation if writes_per_operation else math.inf,
        "lifetime_years": endurance / writes_per_day / _DAYS_PER_YEAR if writes_per_day else math.inf,
    }


def _hardware_counts(banks: Sequence[BankCosts]) -> dict[str, int]:
    """Return what the chip holds."""
    return {
        "arrays": sum(bank.inventory.arrays for bank in banks),
        "cells": sum(bank.build.devices * bank.inventory.bits for bank in banks),
        "tias": sum(bank.tias + bank.inventory.sacs for bank in banks),
        "adcs": sum(len(bank.converter_bits) for bank in banks),
        "widest_adc_bits": int(max(bank.converter_bits.max() for bank in banks)),
    }


def count_costs(
    scheme: Scheme, operation: str, plans: Sequence[Plan], banks: Sequence[BankCosts], use: Usage
) -> dict[str, float]:
    """Return the columns of costs.csv for one operation with its expected retries.

    A tile is the hardware that decrypts, or that encrypts, and tiles work in turn. An encryption writes its
    secret on every attempt, so its writes are in ``energy_j``. A stored key's are in ``key_energy_j``.
    The two efficiencies are XCRYPT's: the message's bits in Gbit/s/mm², and in Gbit/J.

    Args:
        scheme: The scheme whose operation it is.
        operation: One of ``OPERATIONS``.
        plans: The read plan of each of its tiles.
        banks: The costs of every bank of those plans, in order.
        use: The mean number of attempts, and the workload that wears the cells.
    """
    ledger = _CostLedger()
    remaining_banks = iter(banks)
    for tile, plan in zip(OPERATIONS[operation].tiles, plans, strict=True):
        ledger.add_tile(scheme, tile, list(islice(remaining_banks, len(plan.banks))))

    attempts = use.mean_attempts
    attempt_energies = [cost.energy for cost in ledger.per_attempt]
    attempt_counts = [cost.counts for cost in ledger.per_attempt]
    energies = {part: attempts * _total(attempt_energies, part) for part in attempt_energies[0]}
    if retry_energies := [bank.retry_energy for bank in banks if bank.retry_energy is not None]:
        energies["retry"] = (attempts - 1) * sum(retry_energies)
    counts = {name: attempts * _total(attempt_counts, name) for name in ("reads", "conversions", "writes")}
    areas = {part: _total(ledger.areas, part) / _UM2_PER_MM2 for part in ledger.areas[0]}
    latency = attempts * (ledger.read_seconds + ledger.write_seconds)
    energy = sum(energies.values())
    area = sum(areas.values())
    message_bits = 8 * scheme.message_bytes
    return {
        "latency_s": latency,
        "energy_j": energy,
        "area_mm2": area,
        "computational_efficiency": message_bits / latency / area / _BITS_PER_GIGABIT,
        "energy_efficiency": message_bits / energy / _BITS_PER_GIGABIT,
        "mean_attempts": attempts,
        **_hardware_counts(banks),
        **counts,
        "read_latency_s": attempts * ledger.read_seconds,
        "write_latency_s": attempts * ledger.write_seconds,
        **{f"{part}_energy_j": value for part, value in energies.items()},
        **{f"{part}_area_mm2": value for part, value in areas.items()},
        "key_writes": _total((cost.counts for cost in ledger.per_key), "writes"),
        "key_energy_j": _total((cost.energy for cost in ledger.per_key), "write"),
        "key_latency_s": _parallel_seconds(ledger.per_key),
        **_lifetimes(scheme, operation, banks, bool(ledger.per_key), use),
    }
