"""One manufactured and programmed bank: every error that is drawn once and then stays.

Conductances and loads are in units of an ON cell's conductance, and currents in units of its current.
"""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.cell import ConductanceError
from error_models.amplifier import AnyAmplifier
from saber_link.chip.calibration import (
    Trim,
    adc_offsets,
    amplifier_trim,
    amplifier_trim_range,
    amplifiers_when_trimmed,
    column_trim,
    column_trim_range,
)
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Bank, Layout, Round
from saber_link.mapping.programming import program
from saber_link.numerics.kernels import fast_kernel

Rng = np.random.Generator


@fast_kernel
def _fill_targets(on: Bools, leak: np.float32, targets: Floats) -> None:
    for cell in range(len(on)):
        targets[cell] = np.float32(1) if on[cell] else leak


def _target_conductances(circuits: Circuits, on: Bools) -> Floats:
    """Return the conductance that each cell is meant to have, in single precision."""
    targets = np.empty(on.shape, np.float32)
    _fill_targets(on.ravel(), np.float32(circuits.cell.leak), targets.ravel())
    return targets


def _sum_by_group(cells: Floats, groups: Sequence[slice]) -> Floats:
    """Sum values of shape (blocks, rows, columns) over each group, to shape (1, blocks, groups, columns)."""
    return np.stack([cells[:, rows].sum(axis=1) for rows in groups], axis=1)[None]


def _draw_faulty_device(circuits: Circuits, on: Bools, targets: Floats, rng: Rng, write_rng: Rng) -> Floats:
    """Return the conductance error of one device in each cell, which is written and then drifts or sticks."""
    written = targets
    if circuits.programming:
        programming = circuits.cell.programming(circuits.programming)
        written = targets + targets * programming.draw(write_rng, on, ConductanceError.draw_device)
    return circuits.faults.apply(rng, written, on, circuits.cell.leak) - targets


def selector_sigmas(circuits: Circuits, on: Bools) -> Floats:
    """Return the sigma of the extra current that its selector's mismatch gives each cell."""
    # A change of series resistance moves a cell's current in proportion to its conductance squared.
    return _target_conductances(circuits, on) ** 2 * circuits.column.selector_sigma


def draw_cell_errors(
    circuits: Circuits, on: Bools, rng: Rng, write_rng: Rng | None = None
) -> tuple[Floats, Floats]:
    """Draw the fixed errors of a pattern of cells.

    Args:
        circuits: The cells and how they vary.
        on: Which cells are programmed ON, in any shape.
        rng: Draws what manufacturing fixes: faults and the selectors' mismatch.
        write_rng: Draws what a write changes, for a chip that is written more than once. Without it,
            ``rng`` draws that too.

    Returns:
        Each cell's extra conductance, and the extra current from its selector's mismatch. Both broadcast to
        the shape of ``on``.
    """
    cell = circuits.cell
    targets = _target_conductances(circuits, on)
    write_rng = write_rng or rng
    if circuits.faults:
        # Each of a cell's parallel devices drifts and sticks on its own.
        errors = _draw_faulty_device(circuits, on, targets, rng, write_rng)
        for _ in range(1, cell.devices):
            errors += _draw_faulty_device(circuits, on, targets, rng, write_rng)
        errors /= cell.devices
    else:
        errors = cell.programming(circuits.programming).draw(write_rng, on)
        errors *= targets
    if not circuits.column.selector_sigma:
        return errors, np.zeros((), np.float32)
    return errors, selector_sigmas(circuits, on) * rng.standard_normal(on.shape, np.float32)


class ChipColumns:
    """Columns of cells, each with its TIA.

    Per-cell arrays have shape (blocks, rows, columns). Per-column ones have shape (copies, blocks, groups,
    columns), with 1 for an axis along which they do not change.

    Attributes:
        on: Which cells are programmed ON.
        targets: The conductance that each cell is meant to have.
        transfers: The share of each cell's current that arrives in spite of IR drop.
        currents: The current that each cell delivers to its TIA when driven, after IR drop.
        fixed_errors: Each cell's extra current, with an array for each copy of the arrays. The list is empty
            if cells are made perfectly.
        load: The conductance that each column shows its TIA at rest.
        thermal_power: The thermal noise power of each column, per hertz.
        tias: The fixed errors of each column's TIA.
    """

    def __init__(
        self,
        bank: Bank,
        on: Bools,
        line_length: int,
        circuits: Circuits,
        rng: Rng,
        write_rng: Rng | None = None,
    ) -> None:
        """Draw the columns that hold the pattern ``on``, with ``line_length`` cells on each word line."""
        self._circuits = circuits
        self._groups = bank.layout.groups
        self.targets = _target_conductances(circuits, on)
        self.on = on
        self.transfers = circuits.column.transfers(self.targets, line_length, self._groups)
        self.currents = self.targets * self.transfers

        copies = bank.reads.copies
        self.fixed_errors: list[Floats] = []
        if circuits.has_cell_errors:
            for _ in range(copies):
                cell_errors, selector_errors = draw_cell_errors(circuits, on, rng, write_rng)
                self.fixed_errors.append(cell_errors * self.transfers + selector_errors)

        # Selectors connect only the group that is being read. Without them the whole column loads the TIA.
        connected_rows = self._groups if circuits.column.gated else [slice(None)]
        self._connected = _sum_by_group(self.targets, connected_rows)
        self.load, self.thermal_power = circuits.tia_source(self._connected)
        blocks, _, columns = on.shape
        self.tias = circuits.tia.make(rng, (copies, blocks, 1, columns))
        self._line_length = line_length
        self._rng = rng

    def calibrate(self, layout: Layout) -> Trim:
        """Return the correction that calibration sets for each column and group of rows."""
        circuits = self._circuits.when_trimmed or self._circuits
        currents = self.currents
        load = self.load
        if self._circuits.when_trimmed:
            currents = self.targets * circuits.column.transfers(self.targets, self._line_length, self._groups)
            load, _ = circuits.tia_source(self._connected)
        tia, tias = amplifiers_when_trimmed(self._circuits.tia, circuits.tia, self.tias, self._rng)

        intended = _sum_by_group(self.targets, self._groups)
        delivered = _sum_by_group(currents, self._groups)
        delivered_share = np.divide(delivered, intended, out=np.ones_like(intended), where=intended > 0)

        typical = np.full((), layout.typical_count, np.float32)
        driven_load = circuits.column.loaded(load, typical)
        tia_trim = amplifier_trim(tia, typical, (load, driven_load), tias)
        trim = column_trim(circuits.calibration, tia_trim, delivered_share, circuits.cell.leak)
        if circuits.calibration != "trim":
            return trim
        return trim.quantized(column_trim_range(circuits, layout), circuits.trim_bits)


def typical_sums(plan: Round, typical_inputs: Floats) -> Floats:
    """Return the typical size of a round's sums, from that of the stage before. Both are columns."""
    typical_terms = plan.weight[:, None] * typical_inputs[plan.source]
    return np.sqrt(np.add.reduceat(typical_terms**2, plan.starts))


class ChipSacs:
    """The shift-and-add crossbars (SACs) of one round of analog sums.

    Attributes:
        plan: Which nodes each sum takes, and with what nominal weights.
        model: The model of the SACs' amplifiers.
        write_sigma: The relative sigma of a buffer's cells, which are written anew on each attempt. It is
            zero for a SAC whose cells hold fixed weights.
        weights: The weights as programmed, shape (terms, output columns). The arrays below broadcast to
            (sums, output columns).
        load: The total nominal weight of each sum, which loads its amplifier.
        instances: The fixed errors of each sum's amplifier.
        noise_sigma: The rms noise at each sum's output.
        typical: The typical size of each sum, at which it is trimmed.
        trim: The correction that calibration sets for each sum.
    """

    def __init__(
        self,
        plan: Round,
        output_columns: int,
        typical_inputs: Floats,
        model: AnyAmplifier,
        circuits: Circuits,
        rng: Rng,
    ) -> None:
        """Draw a round's SACs. ``typical_inputs`` are sizes of the stage before, shape (nodes, 1)."""
        model.check(circuits.sac_weight_sigma)
        self.plan = plan
        self.model = model

        if plan.rewritten:
            self.write_sigma = circuits.sac_weight_sigma
            fixed_sigma = 0.0
        else:
            self.write_sigma = 0.0
            fixed_sigma = circuits.sac_weight_sigma
        cell_count = int(plan.cell.max()) + 1
        cell_errors = circuits.cell.weight_distribution.draw(rng, fixed_sigma, (cell_count, output_columns))
        self.weights = plan.weight[:, None] * (1 + cell_errors[plan.cell].astype(float))

        self.load = plan.loads[:, None].astype(float)
        amplifier_count = int(plan.instance.max()) + 1
        amplifiers = model.make(rng, (amplifier_count, output_columns))
        self.instances = amplifiers.map(itemgetter(plan.instance))
        self._when_trimmed = None
        if circuits.when_trimmed and circuits.sacs:
            earlier_model = circuits.when_trimmed.sacs[circuits.sacs.index(model)]
            earlier_model, amplifiers = amplifiers_when_trimmed(model, earlier_model, amplifiers, rng)
            self._when_trimmed = (earlier_model, amplifiers.map(itemgetter(plan.instance)))
        self.noise_sigma = np.sqrt(model.noise_variance(self.load))

        self.typical = typical_sums(plan, typical_inputs)
        self.trim = self.calibrate(circuits)

    def calibrate(self, circuits: Circuits) -> Trim:
        """Return the correction that calibration sets for each sum."""
        if circuits.calibration != "trim":
            return Trim(np.ones_like(self.load), np.zeros_like(self.load))
        model, instances = self._when_trimmed or (self.model, self.instances)
        trim = amplifier_trim(model, self.typical, (self.load, self.load), instances)
        trim_range = amplifier_trim_range(model, self.typical, self.load)
        return trim.quantized(trim_range, circuits.trim_bits)


def draw_adcs(bank: Bank, circuits: Circuits, rng: Rng) -> tuple[Floats, Floats]:
    """Return a chip's ``adc_weights`` and ``adc_offsets``. Routes that share a converter share its errors."""
    adc_of_route = bank.conversions.adc
    model = circuits.adc
    if model is None:
        return np.empty(0), np.zeros(adc_of_route.shape)
    weights, offsets = model.draw(rng, int(adc_of_route.max()) + 1)
    weights_by_route = np.ascontiguousarray(weights[adc_of_route].swapaxes(1, 2))
    return weights_by_route, adc_offsets(circuits, offsets, rng)[adc_of_route]


class Chip:
    """One bank of a chip, programmed with a key and calibrated.

    Attributes:
        bank: The bank's read plan.
        circuits: The models that the chip was drawn from.
        program: The cells that hold the key, and which columns are flipped.
        columns: The columns that hold those cells.
        trim: The correction of each column.
        reference: An all-OFF column next to each array's drivers, whose output is subtracted from the
            others'. It is None unless the calibration is "reference".
        sacs: The SACs of each round of analog sums.
        adc_weights: The weights that place the converters' thresholds, shape (routes, weights, output
            columns). The array is empty for ideal converters.
        adc_offsets: Their offsets after calibration in codes, shape (routes, output columns).
    """

    def __init__(
        self, bank: Bank, circuits: Circuits, key: Ints, rng: Rng, write_rng: Rng | None = None
    ) -> None:
        """Draw a chip for a key of shape (rank, degree). See ``draw_cell_errors`` for the generators."""
        layout = bank.layout
        self.bank = bank
        self.circuits = circuits
        self.program = program(bank, key)
        self.columns = ChipColumns(bank, self.program.on, layout.columns, circuits, rng, write_rng)
        self.trim = self.columns.calibrate(layout)
        self.reference: ChipColumns | None = None
        if circuits.calibration == "reference":
            all_off = np.zeros((layout.blocks, layout.rows, layout.arrays), dtype=bool)
            self.reference = ChipColumns(bank, all_off, line_length=1, circuits=circuits, rng=rng)
        self.sacs = self._draw_sacs(rng)
        self.adc_weights, self.adc_offsets = draw_adcs(bank, circuits, rng)

    def _draw_sacs(self, rng: Rng) -> list[ChipSacs]:
        bank = self.bank
        models = self.circuits.sac_models(len(bank.rounds))
        typical_inputs = np.full((len(bank.reads.weight), 1), bank.layout.typical_count)
        rounds = []
        for plan, model in zip(bank.rounds, models, strict=True):
            sacs = ChipSacs(plan, bank.product.output_columns, typical_inputs, model, self.circuits, rng)
            rounds.append(sacs)
            typical_inputs = sacs.typical
        return rounds
