"""Builds a scenario's network: the score of each tag, and the lists that say what a change reaches."""

from collections import defaultdict

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.importance.high_counts import NO_COUNT
from saber_link.importance.local import records
from saber_link.importance.local.circuit_builder import CircuitBuilder
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.local.hardware import Fields, as_records
from saber_link.importance.local.move_rates import (
    CELL_REACHES,
    CHEAP_CELLS,
    CHEAP_IMPORTANCE,
    CHEAP_LINES,
    CHEAP_READS,
    CIRCUIT_REACHES,
    LAST_ERROR_RATE,
    LEAST_IMPORTANCE,
    LEAST_KEY_FACTOR,
    MOST_KEY_FACTOR,
    MOST_ROWS_PER_MOVE,
    RATES,
    READS_PER_ROW_MOVED,
    Rates,
)
from saber_link.importance.local.records import MoveKind, Network, NodeKind
from saber_link.importance.local.sites import Place
from saber_link.importance.tags import Kind, Scenario, Tag, message_bits

_CLIPPING_SCALE = 0.5
"""A clipping's score is in this share of the converter's range, so that it starts near -0.5 as others do."""


class NetworkBuilder(CircuitBuilder):
    """Collects all the records of one scenario."""

    def __init__(self, design: LocalDesign, scenario: Scenario) -> None:
        super().__init__(design, scenario)
        self._tags = [self._add_tag(index, tag) for index, tag in enumerate(scenario.tags)]

    def _count_fields(self, tag: Tag) -> Fields:
        """Return the range of counts in which a misread is this tag's."""
        least_high = self._design.banks[tag.bank].least_high_counts[tag.direction]
        if tag.at_high_count:
            return {"least_count": least_high, "most_count": NO_COUNT}
        return {"least_count": -NO_COUNT, "most_count": least_high - 1}

    def _add_conversion(
        self, index: int, site: tuple[int, int, int], weight: float, gain: float, rates: Rates
    ) -> None:
        """Add a conversion, given by its bank, its index and its column, to the score of one tag."""
        bank_index, conversion, column = site
        bank = self._design.banks[bank_index]
        tag = self._scenario.tags[index]
        votes = int(bank.plan.conversions.votes[conversion])
        fields = {
            "tag": index,
            "direction": tag.direction,
            "gain": weight * (bank.plan.conversions.step if tag.kind == Kind.SUM else 1) / votes,
        }
        fields["least_clipping"] = bank.significance.least_clipping[conversion]
        fields |= self._count_fields(tag)
        # The more reads a conversion sums, the less each must move to bring it over a threshold.
        reads = bank.summed_reads[conversion]
        rows_per_move = min(max(reads // READS_PER_ROW_MOVED, 1), MOST_ROWS_PER_MOVE)
        rates = rates._replace(circuit=rates.circuit * min(2 / reads**0.5, 1), rows_per_move=rows_per_move)
        ballots = []
        for ballot in range(votes):
            place = Place(bank_index, column, self._scenario.attempts[index], ballot)
            ballots.append(self._add_ballot(place, conversion, fields, gain, rates))
        node = ballots[0]
        if votes > 1:
            node = self._add_node(NodeKind.VOTE, {}, ballots)
            self._set_inputs(node, [{"node": ballot} for ballot in ballots])
        self._nodes[node] |= {"tag": index, "weight": weight}

    def _sum_rates(self, total_importance: float) -> Rates:
        """Return the rates of a sum, lowered where a move would have very much to update."""
        plans = [bank.plan for bank in self._design.banks]
        sums = [tag for tag in self._scenario.tags if tag.kind == Kind.SUM]
        lines_per_column = sum(
            plan.layout.blocks * plan.layout.bit_slices * plan.reads.copies for plan in plans
        )
        lines = lines_per_column * len({tag.column for tag in sums})
        reads = len(sums) * sum(len(plan.reads.weight) / len(plan.layout.groups) for plan in plans)
        rates = RATES[Kind.SUM]
        return rates._replace(
            key=rates.key * min(CHEAP_LINES / lines, 1),
            operand=rates.operand * min(CHEAP_READS / reads, 1),
            circuit=rates.circuit * min(CHEAP_IMPORTANCE / max(total_importance, 1), 1),
        )

    def _add_sum(self, index: int, tag: Tag) -> Fields:
        """Add a sum's tag. Its score is how far its bit's phase is past the edge, in half moduli."""
        design = self._design
        half_modulus = design.sizes.modulus // 2
        summands = design.summands(tag.column)
        banks = [design.banks[summand.bank] for summand in summands]
        gains = np.array(
            [abs(summand.shift) * bank.misread_share for summand, bank in zip(summands, banks, strict=True)]
        )
        importances = gains * [
            bank.largest_gains[-1][summand.conversion] for summand, bank in zip(summands, banks, strict=True)
        ]
        largest = importances.max(initial=1e-9)
        rates = self._sum_rates(float(np.maximum(importances / largest, LEAST_IMPORTANCE).sum()))
        for (bank, conversion, column, shift), gain in zip(summands, gains / largest, strict=True):
            self._add_conversion(
                index, (bank, conversion, column), tag.direction * shift / half_modulus, gain, rates
            )

        attempt = self._scenario.attempts[index]
        ciphertext = self.ciphertext_of_attempt[attempt]
        bit, sign = message_bits(
            np.array(tag.column), np.array(self._scenario.rotations[attempt]), design.sizes.degree
        )
        for kind in (MoveKind.KEY_ERROR, MoveKind.OPERAND_ERROR, MoveKind.EPHEMERAL):
            self.variables.move_coefficients(kind, ciphertext, 1.0)
        self.variables.move_coefficients(MoveKind.KEY, ciphertext, self._key_rate(0, rates.key))
        is_bit = np.arange(design.sizes.degree) == bit
        self.variables.move_coefficients(MoveKind.LAST_ERROR, ciphertext, LAST_ERROR_RATE * is_bit)

        # The noise is rounded to the nearest, and a multiplier that divides rounds down.
        rounding = 0.5 if design.banks[0].plan.product.divisor == 1 else 1.5
        direction = tag.direction * sign
        first_wrong_phase = half_modulus if direction > 0 else -1
        offset = direction * (design.terms.centres[bit] - first_wrong_phase) + rounding
        return {
            "ciphertext": ciphertext,
            "bit": bit,
            "offset": offset / half_modulus,
            "noise_gain": direction / half_modulus,
        }

    def _add_tag(self, index: int, tag: Tag) -> Fields:
        if tag.kind == Kind.SUM:
            return {"kind": tag.kind} | self._add_sum(index, tag)
        bank = self._design.banks[tag.bank]
        weight = 1.0
        if tag.kind == Kind.CLIPPING:
            lowest, highest = bank.plan.conversions.span
            weight = 1 / (_CLIPPING_SCALE * (highest - lowest + 1))
        gain = 1 / bank.largest_gains[-1][tag.conversion]
        self._add_conversion(
            index, (tag.bank, tag.conversion, tag.column), weight, gain, RATES[Kind(tag.kind)]
        )
        return {"kind": tag.kind}

    def _key_rate(self, bank_index: int, rate: float) -> float:
        bank = self._design.banks[bank_index]
        if not bank.is_fitted:
            return rate
        layout = bank.plan.layout
        factor = CHEAP_CELLS / (layout.groups[0].stop * layout.columns)
        has_sums = any(tag.kind == Kind.SUM for tag in self._scenario.tags)
        return rate * float(
            np.clip(factor, LEAST_KEY_FACTOR, LEAST_KEY_FACTOR if has_sums else MOST_KEY_FACTOR)
        )

    def _link_key(self) -> Bools:
        """Return which lines each coefficient of the key reaches, and have those coefficients moved."""
        sizes = self._design.sizes
        reaches = np.zeros((sizes.rank * sizes.degree, len(self.lines)), bool)
        for site, line in self.lines.items():
            if not site.is_reference:
                coefficients = self._design.banks[site.bank].key_coefficients(
                    site.block, site.group, site.column
                )
                reaches[:, line] = coefficients > 0
                self.variables.move_coefficients(
                    MoveKind.KEY, 0, coefficients * self._key_rate(site.bank, self._key_rates[site])
                )
        return reaches

    def _link_inputs(self, links: list[int]) -> Ints:
        """Return the reads that each row drives, and have the coefficients behind those rows moved."""
        design = self._design
        reads_by_drive = defaultdict(list)
        for site, read in self.reads.items():
            reads_by_drive[site.attempt, site.line.bank, site.line.block, site.line.group].append(read)

        matrix_rows = design.hardware.placement.shape[1]
        driven_reads = np.zeros((len(self._scenario.rotations), len(design.banks), matrix_rows, 2), np.int64)
        for drive, reads in reads_by_drive.items():
            attempt, bank, block, group = drive
            rows = design.banks[bank].matrix_rows(block, group)
            driven_reads[attempt, bank, rows.start : rows.stop] = (len(links), len(links) + len(reads))
            links += reads
            rotated = design.banks[bank].input_coefficients(block, group).reshape(design.sizes.rank, -1)
            coefficients = np.roll(rotated, -self._scenario.rotations[attempt], axis=1).ravel()
            ciphertext = self.ciphertext_of_attempt[attempt]
            self.variables.move_coefficients(
                MoveKind.OPERAND, ciphertext, coefficients * self._operand_rates[drive]
            )
        return driven_reads.reshape(len(driven_reads), -1, 2)

    def _link_nodes(self, links: list[int]) -> None:
        """Add the users of each node and the reads of each line to ``links``."""
        for fields, users in zip(self._nodes, self._users, strict=True):
            fields |= {"first_user": len(links), "end_user": len(links) + len(users)}
            links += users
        reads_by_line = defaultdict(list)
        for site, read in self.reads.items():
            reads_by_line[self.lines[site.line]].append(read)
        for line, fields in enumerate(self._line_fields):
            fields |= {"first_read": len(links), "end_read": len(links) + len(reads_by_line[line])}
            links += reads_by_line[line]

    def network(self) -> Network:
        """Return the network. Its variables must then be drawn, and its state rebuilt."""
        hardware = self._design.hardware
        links: list[int] = []
        self._link_nodes(links)
        key_reaches_line = self._link_key()
        driven_reads = self._link_inputs(links)
        moves = self.variables.moves(links)
        attempts = [
            {"ciphertext": ciphertext, "rotation": rotation}
            for ciphertext, rotation in zip(self.ciphertext_of_attempt, self._scenario.rotations, strict=True)
        ]
        array_rows = hardware.banks["rows"].max()
        return Network(
            variables=np.zeros(self.variables.size + 1),
            first_coefficient=self.variables.first_coefficient,
            moves=moves,
            cell_reaches=CELL_REACHES,
            circuit_reaches=CIRCUIT_REACHES,
            attempts=as_records(attempts, records.ATTEMPT),
            tags=as_records(self._tags, records.TAG),
            tempering=np.zeros(records.SOFTNESS + 1),
            stored_codes=np.zeros(len(hardware.key_map.starts) - 1, np.int32),
            operands=np.zeros((len(attempts), len(key_reaches_line)), np.int64),
            row_values=np.zeros(driven_reads.shape[:2], np.int64),
            driven_reads=driven_reads,
            key_reaches_line=key_reaches_line,
            lines=as_records(self._line_fields, records.LINE),
            cells=np.zeros((len(self.lines), hardware.banks["rows_per_read"].max()), records.CELL),
            amplifiers=as_records(self._items[NodeKind.AMPLIFIER], records.AMPLIFIER),
            converters=as_records(self._items[NodeKind.CONVERTER], records.CONVERTER),
            reads=as_records(self._items[NodeKind.READ], records.READ),
            sums=as_records(self._items[NodeKind.SUM], records.SUM),
            conversions=as_records(self._items[NodeKind.CONVERSION], records.CONVERSION),
            nodes=as_records(self._nodes, records.NODE),
            inputs=as_records(self._inputs, records.INPUT),
            links=np.array(links, np.int64),
            queue=np.zeros(len(self._nodes) + 1, np.int64),
            queue_ends=np.zeros(2, np.int64),
            trial_values=np.zeros(MOST_ROWS_PER_MOVE),
            scratch_codes=np.zeros(array_rows, np.int32),
            scratch=np.zeros((3, array_rows)),
        )
