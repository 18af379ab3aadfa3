"""Everything that can put an error into an operation's outputs, grouped by what the causes have in common."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.mapping.plan import Bank
from saber_link.numerics.modular_pmf import centred
from saber_link.tails.circuit_moments import circuit_errors
from saber_link.tails.code_errors import CertainErrors, Misreads
from saber_link.tails.column_statistics import column_states, read_counts
from saber_link.tails.distributions import Median
from saber_link.tails.operand_statistics import input_densities
from saber_link.tails.outputs import Effect, Output, drives_of
from saber_link.tails.sac_statistics import clipping_law, sum_states

Errors = Misreads | CertainErrors
_WIDEST_MISS, _INPUT_BITS = 512, 10


@dataclass(frozen=True, eq=False)
class Hit:
    """What a conversion's misses do to one output."""

    errors: Errors
    output: Output
    weight: float
    """The shift that a miss of one gives."""
    shifts: Ints
    """For each miss."""


@dataclass(frozen=True, eq=False)
class Cause:
    errors: Errors
    hits: tuple[tuple[Hit, float], ...]
    """With the number of outputs that get each."""


CauseGroups = Counter[tuple[Cause, ...]]


@dataclass(frozen=True)
class Causes:
    """Each counter has the kinds of group, and how many of each there are."""

    by_input: CauseGroups = field(default_factory=Counter)
    """Groups of one lane that one input drives."""
    by_hardware: CauseGroups = field(default_factory=Counter)
    """Groups that meet the same cells."""
    by_converter: CauseGroups = field(default_factory=Counter)
    """Groups that one real converter makes."""
    row_groups: dict[tuple[Cause, ...], int] = field(default_factory=dict)
    """For those of ``by_hardware`` that are conversions: the groups of rows that their line serves."""

    @property
    def numbers(self) -> Counter[Cause]:
        numbers = Counter[Cause]()
        for group, number in self.by_input.items():
            numbers.update({cause: number * times for cause, times in Counter(group).items()})
        return numbers


class _Finder:
    """Makes each law, hit and cause once, for all banks that have it."""

    def __init__(self, point: TrialPoint, phases: Floats, laws: dict[Hashable, list[Errors]]) -> None:
        self._experiment, self._noise = point
        self._drives, self._banks = drives_of(self._experiment, phases), self._experiment.plan.banks
        self._laws = laws
        self._hits: dict[Hashable, Hit] = {}
        self._causes: dict[Hashable, Cause] = {}
        self.found = Causes()

    def _hit(self, errors: Errors, weight: int, effect: Effect) -> Hit:
        ring, output = self._banks[0].product.ring, effect.output
        factor = int(centred(np.array(weight * effect.factor), ring))
        if (key := (errors, output, factor, effect.gain)) not in self._hits:
            size, shifts = len(output.phases), np.rint(centred(errors.misses * factor, ring) * effect.gain)
            shifts = shifts if output.wraps else np.clip(shifts, -size // 2, size // 2)
            unit = (
                (factor * effect.gain + size / 2) % size - size / 2 if output.wraps else factor * effect.gain
            )
            self._hits[key] = Hit(errors, output, unit, shifts.astype(np.int64))
        return self._hits[key]

    def _cause(self, errors: Errors, weight: int, effects: tuple[Effect, ...]) -> Cause:
        if (key := (errors, weight, effects)) not in self._causes:
            hits = tuple((self._hit(errors, weight, effect), effect.times) for effect in effects)
            self._causes[key] = Cause(errors, hits)
        return self._causes[key]

    def _new_laws(self, index: int, node: int, bit_slice: int, height: int, density: float) -> list[Errors]:
        scheme, bank, circuits = self._experiment.scheme, self._banks[index], self._experiment.circuits[index]
        plan, errors = bank.conversions, circuit_errors(self._experiment, index)
        if bank.rounds:
            states = sum_states(scheme, bank, node, errors, circuits, self._noise)
        else:
            counts = read_counts(scheme, bank, bit_slice, height, density)
            states = column_states(counts, bank.product.output_columns, errors, circuits, self._noise)
        if (votes := int(plan.votes[node])) > 1:
            states = replace(states, fresh=Median(states.fresh, votes))
        if not bank.rounds:
            return [Misreads(states, plan, errors.thresholds, 64)]
        most = min(bank.product.modulus // 2, max(_WIDEST_MISS, scheme.operands.modulus // 2))
        clipping = (
            [CertainErrors(1.0, *clipping_law(scheme, bank, node, most))]
            if plan.clips and not plan.covers
            else []
        )
        return [Misreads(states, plan, None, most), *clipping]

    def _conversions(self, index: int) -> Iterator[tuple[int, Ints, Errors]]:
        """Those that the modulus does not hide, with their reads."""
        bank = self._banks[index]
        reads, plan, matrix = bank.reads, bank.conversions, bank.stages[-1]
        sizes = bank.product.key_bound, bank.product.modulus * bool(bank.rounds), plan.step, plan.span
        for node in np.flatnonzero(plan.weight % bank.product.modulus).tolist():
            terms = slice(*matrix.indptr[node : node + 2])
            own, gains = matrix.indices[terms], matrix.data[terms]
            heights = bank.layout.heights[reads.block[own], reads.group[own]]
            densities = input_densities(bank)[reads.cycle[own]]
            columns = (part.tolist() for part in (reads.bit_slice[own], heights, densities, gains))
            parts = tuple(sorted(zip(*columns, strict=True)))
            if (kind := (sizes, bank.layout.groups[0].stop, plan.votes[node], parts)) not in self._laws:
                self._laws[kind] = self._new_laws(index, node, *parts[0][:3])
            yield from ((node, own, law) for law in self._laws[kind])

    def _stuck_cells(self, index: int) -> Iterator[tuple[Cause, int]]:
        bank, circuits = self._banks[index], self._experiment.circuits[index]
        effects = tuple(
            effect._replace(times=effect.times * drive.products)
            for drive in self._drives
            for effect in drive.effects[index]
        )
        for (bit_slice, height, *weights), number in _columns(bank).items():
            counts, faults = read_counts(self._experiment.scheme, bank, bit_slice, height), circuits.faults
            on = float(counts.chances @ counts.stored) / height
            chance = 1 - (1 - on * faults.stuck_off - (1 - on) * faults.stuck_on) ** circuits.cell.devices
            misses, times = np.unique(_sums_of(weights) % bank.product.modulus, return_counts=True)
            yield self._cause(CertainErrors(chance, misses, times / times.sum()), 1, effects), number * height

    def add_bank(self, index: int) -> None:
        bank, circuits, found = self._banks[index], self._experiment.circuits[index], self.found
        reads, plan, output_columns = bank.reads, bank.conversions, bank.product.output_columns
        inputs, lines, routes = (defaultdict[Hashable, list[Cause]](list) for _ in range(3))
        for node, own, law in self._conversions(index):
            first, alone = own[0], isinstance(law, CertainErrors) and node + 1
            for number, drive in enumerate(self._drives):
                if reads.cycle[own].max() < drive.first_cycle:
                    continue
                cause = self._cause(law, int(plan.weight[node]), drive.effects[index])
                for product in range(drive.products):
                    place = reads.block[first], reads.group[first], reads.cycle[first]
                    inputs[alone, number, product, place].append(cause)
                    lines[alone, plan.line[node], reads.group[first]].append(cause)
                    routes[int(plan.route[node])] += [cause] * bool(circuits.adc and not alone)
        for groups, counter in ((inputs, found.by_input), (lines, found.by_hardware)):
            counter.update(
                {
                    group: number * output_columns
                    for group, number in Counter(map(tuple, groups.values())).items()
                }
            )
        found.row_groups.update({tuple(line): len(bank.layout.groups) for line in lines.values()})
        converters = defaultdict[int, list[Cause]](list)
        for route, causes in routes.items():
            for converter in plan.adc[route].tolist() if causes else ():  # type: ignore[call-overload]
                converters[converter] += causes
        found.by_converter.update(map(tuple, converters.values()))
        for cause, cells in (
            self._stuck_cells(index) if circuits.faults.stuck_on or circuits.faults.stuck_off else ()
        ):
            found.by_input[cause,] = found.by_hardware[cause,] = cells * output_columns


def _columns(bank: Bank) -> Counter[tuple[int, ...]]:
    """Kinds of a lane's groups of cells: their plane, their height and the weights of their reads."""
    reads, columns = bank.reads, defaultdict[tuple[int, ...], list[int]](list)
    for *column, weight in zip(
        reads.block, reads.group, reads.bit_slice, reads.copy_of_cycle[reads.cycle], reads.weight, strict=True
    ):
        columns[tuple(map(int, column))].append(int(weight))
    return Counter((c[2], int(bank.layout.heights[c[:2]]), *weights) for c, weights in columns.items())


def _sums_of(weights: list[int]) -> Ints:
    """Of either sign, for every input of its row. Of many weights, the least are taken as never driven."""
    own = sorted(weights, key=abs)[-_INPUT_BITS:]
    sums = (np.arange(1 << len(own))[:, None] >> np.arange(len(own)) & 1) @ own
    return np.append(sums, -sums)


def find_causes(point: TrialPoint, phase_laws: Iterable[Floats]) -> Iterator[Causes]:
    """For a point with one tile, and each law of its message's phases."""
    laws: dict[Hashable, list[Errors]] = {}
    for phases in phase_laws:
        finder = _Finder(point, phases, laws)
        for index in range(len(point.experiment.circuits)):
            finder.add_bank(index)
        yield finder.found
