"""One bank of a batch of chips, and what an input leaves at its converters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment
from saber_link.engines.bitpack import count_reads, pack_cells, pack_inputs
from saber_link.engines.cell_errors import CellErrors
from saber_link.engines.linear.conversions import BankConversions, ChipAdcs, add_weighted
from saber_link.engines.linear.currents import BankCurrents, ChipCurrents
from saber_link.engines.linear.moments import Moments, Source
from saber_link.engines.linear.noise import NoiseSampler, ReadSums, Signals
from saber_link.engines.linear.reads import BankReads, ChipTias, ReadCurrents
from saber_link.engines.linear.sacs import BankRound, ChipRound
from saber_link.engines.protocol import inputs_by_chip
from saber_link.mapping.plan import Bank
from saber_link.numerics.random_streams import BulkGenerator, Seeds, derive
from saber_link.schemes.operations import POLICIES

# These label the random streams that are derived from a chip's seed.
_CELLS, _CIRCUITS = range(2)
_CONVERSIONS_AT_ONCE = 2**15
"""Attempts are drawn together until they have about this many conversions, which stay in the cache."""


def draws_cells(experiment: Experiment, bank: Bank, circuits: Circuits) -> bool:
    """Return whether each cell's fixed error is drawn.

    A cell that meets only one bit of one input enters only one sum, which can be drawn in its place.
    """
    retries_change_input = experiment.max_retries > 0 and any(POLICIES[experiment.policy])
    one_input = experiment.decryptions_per_chip == 1 and not retries_change_input and not experiment.encrypts
    is_read_once = one_input and bank.reads.copies == bank.product.cycles
    return circuits.has_cell_errors and (bool(circuits.faults) or not is_read_once)


class _Chip(NamedTuple):
    """All that is fixed in one chip's bank, but for its cells."""

    signs: Floats
    """This is -1 for a read of a flipped column and otherwise 1, shape (reads, output columns)."""
    tias: ChipTias | None
    rounds: list[ChipRound]
    adcs: ChipAdcs


class DrivenBank(NamedTuple):
    """One chip's bank with one input applied."""

    signals: Signals
    adcs: ChipAdcs
    signs: Floats
    """This is -1 for a read of a flipped column and otherwise 1, as in ``_Chip``."""
    exact_totals: Floats
    """This is what faultless reads would add up to, shape (output columns,)."""


class LinearBank:
    """One bank of some points that differ only in read noise.

    Attributes:
        bytes_per_input: The memory that a batch needs for each of its inputs.
    """

    def __init__(
        self, experiment: Experiment, bank: Bank, circuits: Circuits, noises: Sequence[ReadNoise]
    ) -> None:
        self.bank = bank
        self._circuits = circuits
        self._draws_cells = draws_cells(experiment, bank, circuits)
        sums_cell_errors = not self._draws_cells

        self._rounds = []
        typical_inputs = np.full((len(bank.reads.weight), 1), bank.layout.typical_count)
        for plan, model in zip(bank.rounds, circuits.sac_models(len(bank.rounds)), strict=True):
            self._rounds.append(BankRound(plan, bank.product.output_columns, typical_inputs, model, circuits))
            typical_inputs = self._rounds[-1].typical
        self._noise = NoiseSampler(bank, circuits, noises, sums_cell_errors)
        self._reads = BankReads(bank, circuits, self._noise.sources, sums_cell_errors)
        self._currents = BankCurrents(bank, circuits, needs_loads=not self._reads.is_perfect)
        self._conversions = BankConversions(bank, circuits)

        # A read takes up to 4 bytes, and 24 if its currents or moments are kept. A conversion takes 32.
        keeps_reads = self._draws_cells or self._noise.needs_reads or not self._reads.is_perfect
        bytes_per_column = (24 if keeps_reads else 4) * len(bank.reads.weight) + 32 * len(
            bank.conversions.weight
        )
        self.bytes_per_input = bytes_per_column * bank.product.output_columns

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None) -> None:
        """Store the keys. The rest of a chip is drawn from its seed whenever it is driven."""
        self._cells = pack_cells(self.bank, keys)
        self._circuit_seeds = derive(seeds, _CIRCUITS)
        self._cell_errors = None
        if self._draws_cells:
            cell_seeds = derive(seeds, _CELLS)
            self._cell_errors = CellErrors(self.bank, self._circuits, self._cells, cell_seeds, write_seeds)

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> list[DrivenBank]:
        """Return the bank under each input. The arguments are those of ``Engine.apply``."""
        reads = self.bank.reads
        inputs = pack_inputs(self.bank, operands)
        counts = count_reads(self.bank, self._cells, owners, inputs)
        driven = inputs[:, reads.block, reads.cycle] & self._cells.masks[reads.block, reads.group]
        active_rows = np.bitwise_count(driven).sum(axis=2, keepdims=True, dtype=np.float32)
        fixed_seeds = self._noise.streams(seeds)

        driven_banks = []
        for chip_index, own_inputs in inputs_by_chip(owners):
            currents = self._currents.of_chip(self._cells, chip_index, inputs[own_inputs], self._cell_errors)
            chip = self._draw_chip(chip_index, currents)
            for own_index, index in enumerate(range(len(owners))[own_inputs]):
                read_currents = ReadCurrents(
                    counts=counts[index],
                    active_rows=active_rows[index],
                    nominal=None if currents.nominal is None else currents.nominal[own_index],
                    errors=None if currents.errors is None else currents.errors[own_index],
                )
                driven_banks.append(self._drive(chip, read_currents, fixed_seeds[index]))
        return driven_banks

    def _draw_chip(self, index: int, currents: ChipCurrents) -> _Chip:
        reads = self.bank.reads
        column_signs = 1 - 2 * self._cells.flipped[index].astype(np.float32)
        signs = column_signs[reads.block, reads.group, reads.bit_slice]
        rng = BulkGenerator(self._circuit_seeds[index])
        tias = None
        if not self._reads.is_perfect:
            tias = self._reads.draw_tias(currents.connected, currents.delivered_share, rng)
        rounds = [sums.draw(rng) for sums in self._rounds]
        return _Chip(signs, tias, rounds, self._conversions.draw(rng))

    def _drive(self, chip: _Chip, currents: ReadCurrents, fixed_seeds: Seeds) -> DrivenBank:
        """Take one input's reads to the converters, and add the errors that are fixed for that input."""
        reads = (
            self._reads.moments(currents, chip.tias) if chip.tias else self._reads.perfect_moments(currents)
        )
        converted, carry = self._through_sacs(chip, reads)
        read_sums = None
        if self._noise.needs_reads:
            read_sums = ReadSums(reads, currents.counts, currents.active_rows, carry)
        exact_totals = np.zeros(self.bank.product.output_columns)
        add_weighted(self.bank.reads.weight, chip.signs, currents.counts, 0, exact_totals)
        return DrivenBank(
            signals=self._noise.with_fixed_errors(Signals(converted, read_sums), fixed_seeds),
            adcs=chip.adcs,
            signs=chip.signs,
            exact_totals=exact_totals,
        )

    def _through_sacs(self, chip: _Chip, reads: Moments) -> tuple[Moments, Callable[[Floats], Floats]]:
        """Return the moments at the converters, and a function that carries small changes of reads there."""
        if not self._rounds:
            return reads, np.asarray
        moments = Moments(reads.mean * chip.signs, self._noise.with_buffer_noise(reads))
        slopes = []
        for sums, sacs in zip(self._rounds, chip.rounds, strict=True):
            adds_tia_noise = Source.TIA in self._noise.sources and sums is not self._rounds[-1]
            moments, slope = sums.carry(sacs, moments, adds_tia_noise)
            slopes.append(slope)

        def carry(changes: Floats) -> Floats:
            changes = changes * chip.signs
            for sums, sacs, slope in zip(self._rounds, chip.rounds, slopes, strict=True):
                changes = slope * sums.weighted_sums(sacs, changes)
            return changes

        return moments, carry

    def errors(self, driven: Sequence[DrivenBank], pairs: Ints, seeds: Seeds) -> Ints:
        """Return this bank's part of the products' errors in one attempt, shape (pairs, degree)."""
        plan = self.bank.conversions
        code_weights = plan.weight * plan.step
        streams_by_pass = [self._noise.streams(derive(seeds, ballot)) for ballot in range(plan.votes.max())]
        errors = -np.array([driven[input_index].exact_totals for input_index in pairs[:, 1].tolist()])
        conversions_per_pair = len(plan.weight) * self.bank.product.output_columns
        pairs_at_once = max(_CONVERSIONS_AT_ONCE // conversions_per_pair, 1)
        for start in range(0, len(pairs), pairs_at_once):
            piece = slice(start, start + pairs_at_once)
            banks = [driven[input_index] for input_index in pairs[piece, 1].tolist()]
            passes = []
            for streams in streams_by_pass:
                values, adc_seeds = self._noise.draw(
                    [bank.signals for bank in banks], pairs[piece, 0], streams[piece]
                )
                passes.append(self._conversions.codes([bank.adcs for bank in banks], values, adc_seeds))
            codes = plan.vote(passes)
            if self._rounds:
                errors[piece] += code_weights.astype(float) @ (codes - float(plan.zero_code))
                continue
            # A flipped column's minus sign is applied in analog ahead of a SAC, and otherwise to its code.
            for bank, own_codes, totals in zip(banks, codes, errors[piece], strict=True):
                add_weighted(code_weights, bank.signs, own_codes, plan.zero_code, totals)
        return np.asarray(self.bank.product.output_map @ errors.astype(np.int64).T).T
