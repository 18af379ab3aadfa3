"""Everything that can put an error into an operation's outputs, grouped by what the causes have in common.

An operation makes thousands of conversions, but only a few kinds. Each kind of code error, hit and cause is
one object, compared by identity, and counters say how many there are of each.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.experiment import TrialPoint
from saber_link.mapping.plan import Bank
from saber_link.numerics.modular_pmf import centred
from saber_link.schemes.protocol import as_scheme
from saber_link.tails.conversion.circuit_moments import circuit_errors
from saber_link.tails.conversion.code_errors import CodeErrors, Misreads, StuckOrClippingErrors
from saber_link.tails.conversion.column_statistics import column_states
from saber_link.tails.conversion.distributions import Median
from saber_link.tails.conversion.ir_drop import ir_drop_errors
from saber_link.tails.conversion.operand_statistics import input_densities
from saber_link.tails.conversion.read_counts import count_distribution
from saber_link.tails.conversion.sac_statistics import clipping_errors, sac_states
from saber_link.tails.conversion.states import ConversionStates
from saber_link.tails.outputs import Effect, OutputKind, input_kinds
from saber_link.tails.precision import ALMOST_CERTAIN

_MAX_COLUMN_ERROR = 64
"""The largest code error of a column that is listed, in ON-cell currents."""
_MAX_SAC_ERROR = 512
"""The same after SACs, or half of the scheme's modulus if that is more, but at most half of the bank's."""
_MAX_INPUT_BITS = 10
"""For a stuck cell, every combination of at most this many bits of its row's input is listed."""


@dataclass(frozen=True, eq=False)
class Hit:
    """What the code errors of a conversion, or of a stuck cell, do to one output."""

    errors: CodeErrors
    output: OutputKind
    weight: float
    """The shift of the output's phase that a code error of 1 gives."""
    shifts: Ints
    """The shift that each code error gives, shape (code errors,)."""


@dataclass(frozen=True, eq=False)
class Cause:
    """One conversion or stuck cell, with all the outputs that its code error reaches."""

    errors: CodeErrors
    hits: tuple[tuple[Hit, float], ...]
    """Each hit, with the number of outputs that get it."""


CauseGroups = Counter[tuple[Cause, ...]]
"""The kinds of group of causes, and how many groups there are of each kind."""


@dataclass(frozen=True)
class Causes:
    """The causes of one tile, grouped in each of the ways in which they can go wrong together."""

    by_input: CauseGroups = field(default_factory=Counter)
    """Groups of one output column that one vector of input bits drives."""
    by_hardware: CauseGroups = field(default_factory=Counter)
    """Groups that meet the same cells."""
    by_converter: CauseGroups = field(default_factory=Counter)
    """Groups that one real ADC converts. There are none if the ADCs are ideal."""
    row_groups: dict[tuple[Cause, ...], int] = field(default_factory=dict)
    """For the groups of ``by_hardware`` that are conversions: how many groups of rows their line serves."""
    by_cycle: dict[tuple[int, int], Counter[Cause]] = field(default_factory=lambda: defaultdict(Counter))
    """The conversions, by their bank and by the last cycle that they sum."""

    def counts(self) -> Counter[Cause]:
        """Return how many there are of each cause in one attempt."""
        counts = Counter[Cause]()
        for group, group_count in self.by_input.items():
            for cause in group:
                counts[cause] += group_count
        return counts


def _reads_of(bank: Bank, conversion: int) -> tuple[Ints, Ints]:
    """Return the indices of the reads that a conversion sums, and the gain on each."""
    matrix = bank.stages[-1]
    terms = slice(matrix.indptr[conversion], matrix.indptr[conversion + 1])
    return matrix.indices[terms], matrix.data[terms]


def _describe_reads(bank: Bank, conversion: int) -> tuple[tuple[int, int, float, int], ...]:
    """Return the bit slice, height, input density and gain of each read of a conversion, sorted."""
    reads = bank.reads
    indices, gains = _reads_of(bank, conversion)
    bit_slices = reads.bit_slice[indices].tolist()
    heights = bank.layout.heights[reads.block[indices], reads.group[indices]].tolist()
    densities = input_densities(bank)[reads.cycle[indices]].tolist()
    return tuple(sorted(zip(bit_slices, heights, densities, gains.tolist(), strict=True)))


def _after_voting(states: ConversionStates, votes: int) -> ConversionStates:
    """Return the states of the median of so many conversions, which differ only in their fresh error."""
    if votes > 1:
        return replace(states, fresh=Median(states.fresh, votes))
    return states


class _ConversionErrors:
    """Works out the code errors of each kind of conversion once, for all the banks of a tile that have it."""

    def __init__(self, point: TrialPoint) -> None:
        self._experiment = point.experiment
        self._noise = point.noise
        self._banks = point.experiment.plan.banks
        self._by_kind: dict[Hashable, list[CodeErrors]] = {}

    def of(self, bank_index: int, conversion: int) -> list[CodeErrors]:
        """Return a conversion's misreads and then, if a SAC's converter is too narrow, its clipping."""
        bank = self._banks[bank_index]
        adc = bank.conversions
        reads = _describe_reads(bank, conversion)
        modulus = bank.product.modulus if bank.rounds else None  # A column's errors do not depend on it.
        rows_per_read = bank.layout.groups[0].stop
        votes = int(adc.votes[conversion])
        kind = (bank.product.key_bound, modulus, adc.step, adc.span, rows_per_read, votes, reads)
        if kind not in self._by_kind:
            if bank.rounds:
                self._by_kind[kind] = self._of_sac(bank_index, conversion, votes)
            else:
                bit_slice, height, density, _ = reads[0]
                self._by_kind[kind] = [self._of_column(bank_index, bit_slice, height, density, votes)]
        return self._by_kind[kind]

    def _of_column(
        self, bank_index: int, bit_slice: int, height: int, density: float, votes: int
    ) -> Misreads:
        """Return the misreads of a column, which include any clipping."""
        bank = self._banks[bank_index]
        circuits = self._experiment.circuits[bank_index]
        circuit = circuit_errors(self._experiment, bank_index)
        counts = count_distribution(self._experiment.scheme, bank, bit_slice, height, density)
        ir_drop = ir_drop_errors(self._experiment, bank_index)
        states = column_states(counts, bank.product.output_columns, circuit, circuits, self._noise, ir_drop)
        states = _after_voting(states, votes)
        return Misreads(states, bank.conversions, circuit.threshold_errors, _MAX_COLUMN_ERROR)

    def _of_sac(self, bank_index: int, conversion: int, votes: int) -> list[CodeErrors]:
        """Return the misreads of a conversion after SACs, and any clipping as an error of its own."""
        scheme = as_scheme(self._experiment.scheme)
        bank = self._banks[bank_index]
        circuits = self._experiment.circuits[bank_index]
        circuit = circuit_errors(self._experiment, bank_index)
        states = sac_states(scheme, bank, conversion, circuit, circuits, self._noise)
        states = _after_voting(states, votes)

        adc = bank.conversions
        max_error = min(bank.product.modulus // 2, max(_MAX_SAC_ERROR, scheme.operands.modulus // 2))
        errors: list[CodeErrors] = [Misreads(states, adc, None, max_error)]
        if adc.clips and not adc.covers:
            code_errors, pmf = clipping_errors(scheme, bank, conversion, max_error)
            errors.append(StuckOrClippingErrors(1.0, code_errors, pmf))
        return errors


def _cell_column_kinds(bank: Bank) -> Counter[tuple[int, int, tuple[int, ...]]]:
    """Count one output column's groups of cells by their bit slice, height and the weights of their reads."""
    reads = bank.reads
    copies = reads.copy_of_cycle[reads.cycle]
    places = np.column_stack([reads.block, reads.group, reads.bit_slice, copies]).tolist()
    weights_by_place = defaultdict[tuple[int, ...], list[int]](list)
    for place, weight in zip(places, reads.weight.tolist(), strict=True):
        weights_by_place[tuple(place)].append(weight)

    kinds = Counter[tuple[int, int, tuple[int, ...]]]()
    for (block, group, bit_slice, _), weights in weights_by_place.items():
        height = int(bank.layout.heights[block, group])
        kinds[bit_slice, height, tuple(weights)] += 1
    return kinds


def _stuck_cell_sums(weights: Iterable[int]) -> Ints:
    """Return the errors of a stuck cell whose reads have these weights, for each input of its row.

    Each comes with either sign. Of many weights, the smallest are taken as never driven.
    """
    largest = sorted(weights, key=abs)[-_MAX_INPUT_BITS:]
    inputs = np.arange(1 << len(largest))
    input_bits = (inputs[:, None] >> np.arange(len(largest))) & 1
    sums = input_bits @ largest
    return np.append(sums, -sums)


class _CauseFinder:
    """Collects the causes of one tile, for one distribution of its message's phases."""

    def __init__(self, point: TrialPoint, phases: Floats, conversion_errors: _ConversionErrors) -> None:
        self._experiment = point.experiment
        self._banks = point.experiment.plan.banks
        self._inputs = input_kinds(point.experiment, phases)
        self._conversion_errors = conversion_errors
        self._known_hits: dict[Hashable, Hit] = {}
        self._known_causes: dict[Hashable, Cause] = {}
        self._causes = Causes()

    def find(self) -> Causes:
        """Return the causes of every bank."""
        for bank_index, circuits in enumerate(self._experiment.circuits):
            self._add_conversions(bank_index)
            if circuits.faults.stuck_on or circuits.faults.stuck_off:
                self._add_stuck_cells(bank_index)
        return self._causes

    def _hit(self, errors: CodeErrors, weight: int, effect: Effect) -> Hit:
        """Return the hit of a code error e, which shifts a phase by (e * weight * factor mod ring) * gain."""
        ring = self._banks[0].product.ring
        output = effect.output
        factor = int(centred(np.array(weight * effect.factor), ring))
        key = (errors, output, factor, effect.gain)
        if key not in self._known_hits:
            size = output.ring_size
            shifts = np.rint(centred(errors.code_errors * factor, ring) * effect.gain)
            unit_shift = factor * effect.gain
            if output.wraps:
                unit_shift = (unit_shift + size / 2) % size - size / 2
            else:
                shifts = np.clip(shifts, -size // 2, size // 2)
            self._known_hits[key] = Hit(errors, output, unit_shift, shifts.astype(np.int64))
        return self._known_hits[key]

    def _cause(self, errors: CodeErrors, weight: int, effects: tuple[Effect, ...]) -> Cause:
        """Return the cause for code errors that enter an output column with this digital weight."""
        key = (errors, weight, effects)
        if key not in self._known_causes:
            hits = tuple((self._hit(errors, weight, effect), effect.outputs_reached) for effect in effects)
            self._known_causes[key] = Cause(errors, hits)
        return self._known_causes[key]

    def _conversion_causes(self, bank_index: int) -> Iterator[tuple[int, int, tuple[int, int], Cause]]:
        """Yield the causes in one output column, leaving out conversions that the modulus hides.

        Yields:
            The conversion; its first read; the input, as its kind and its number in that kind; and the cause.
        """
        bank = self._banks[bank_index]
        weights = bank.conversions.weight
        for conversion in np.flatnonzero(weights % bank.product.modulus).tolist():
            reads, _ = _reads_of(bank, conversion)
            last_cycle = bank.reads.cycle[reads].max()
            for errors in self._conversion_errors.of(bank_index, conversion):
                for kind_index, inputs in enumerate(self._inputs):
                    if last_cycle < inputs.first_cycle:
                        continue
                    cause = self._cause(errors, int(weights[conversion]), inputs.effects[bank_index])
                    for product in range(inputs.products):
                        yield conversion, reads[0], (kind_index, product), cause

    def _add_conversions(self, bank_index: int) -> None:
        """Add a bank's conversions to each of the groupings."""
        bank = self._banks[bank_index]
        reads = bank.reads
        has_real_adcs = self._experiment.circuits[bank_index].adc is not None
        by_input = defaultdict[Hashable, list[Cause]](list)
        by_line = defaultdict[Hashable, list[Cause]](list)
        by_route = defaultdict[int, list[Cause]](list)
        for conversion, read, which_input, cause in self._conversion_causes(bank_index):
            is_misread = isinstance(cause.errors, Misreads)
            kept_apart = None if is_misread else conversion  # Clipping joins no other conversion's group.
            group = reads.group[read]
            by_input[kept_apart, which_input, reads.block[read], group, reads.cycle[read]].append(cause)
            by_line[kept_apart, bank.conversions.line[conversion], group].append(cause)
            last_cycle = int(reads.cycle[_reads_of(bank, conversion)[0]].max())
            self._causes.by_cycle[bank_index, last_cycle][cause] += bank.product.output_columns
            if is_misread and has_real_adcs:
                by_route[int(bank.conversions.route[conversion])].append(cause)

        for causes in by_input.values():
            self._causes.by_input[tuple(causes)] += bank.product.output_columns
        for causes in by_line.values():
            self._causes.by_hardware[tuple(causes)] += bank.product.output_columns
            self._causes.row_groups[tuple(causes)] = len(bank.layout.groups)
        self._add_converters(bank, by_route)

    def _add_converters(self, bank: Bank, by_route: dict[int, list[Cause]]) -> None:
        """Group causes by their ADC. A route leads each output column's conversions to one ADC."""
        by_converter = defaultdict[int, list[Cause]](list)
        for route, causes in by_route.items():
            for converter in bank.conversions.adc[route].tolist():
                by_converter[converter] += causes
        self._causes.by_converter.update(tuple(causes) for causes in by_converter.values())

    def _add_stuck_cells(self, bank_index: int) -> None:
        """Add each of a bank's cells as a group of its own.

        A device is wrong with probability q = P(ON) * stuck_off + P(OFF) * stuck_on. A cell counts as wholly
        wrong if any of its devices is, which has probability 1 - (1 - q) ** devices.
        """
        bank = self._banks[bank_index]
        circuits = self._experiment.circuits[bank_index]
        faults = circuits.faults
        effects = []  # Every input meets the same stuck cell.
        for inputs in self._inputs:
            for effect in inputs.effects[bank_index]:
                effects.append(effect._replace(outputs_reached=effect.outputs_reached * inputs.products))

        for (bit_slice, height, weights), columns in _cell_column_kinds(bank).items():
            counts = count_distribution(self._experiment.scheme, bank, bit_slice, height)
            on_probability = float(counts.probabilities @ counts.mean_stored) / height
            device_is_wrong = on_probability * faults.stuck_off + (1 - on_probability) * faults.stuck_on
            log_all_right = circuits.cell.devices * math.log1p(-min(device_is_wrong, ALMOST_CERTAIN))
            fault_probability = -math.expm1(log_all_right)

            sums = _stuck_cell_sums(weights) % bank.product.modulus
            code_errors, occurrences = np.unique(sums, return_counts=True)
            errors = StuckOrClippingErrors(fault_probability, code_errors, occurrences / occurrences.sum())
            group = (self._cause(errors, 1, tuple(effects)),)
            cells = columns * height * bank.product.output_columns
            self._causes.by_input[group] = cells
            self._causes.by_hardware[group] = cells


def find_causes(point: TrialPoint, phase_pmfs: Iterable[Floats]) -> Iterator[Causes]:
    """Yield the causes of a point with one tile, for each distribution of its message's phases."""
    conversion_errors = _ConversionErrors(point)
    for phases in phase_pmfs:
        yield _CauseFinder(point, phases, conversion_errors).find()
