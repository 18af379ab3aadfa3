"""One manufactured and programmed bank: every error that is drawn once and then stays."""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.cell import ConductanceError
from error_models.amplifier import AnyAmplifier, IdealAmplifier
from saber_link.chip.calibration import (
    Trim,
    adc_offsets,
    amplifier_reach,
    amplifier_trim,
    column_reach,
    column_trim,
)
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Bank, Layout, Round
from saber_link.mapping.programming import program

Rng = np.random.Generator


def _by_group(cells: Floats, groups: Sequence[slice]) -> Floats:
    return np.stack([cells[:, rows].sum(axis=1) for rows in groups], axis=1)[None]


def _faulty_errors(circuits: Circuits, on: Bools, targets: Floats, rng: Rng, writing: Rng) -> Floats:
    """Of one device in each cell."""
    errors = targets * circuits.cell.programming(circuits.programming).draw(
        writing, on, ConductanceError.draw_device
    )
    return circuits.faults.apply(rng, targets + errors, on, circuits.cell.leak) - targets


def draw_cell_errors(
    circuits: Circuits, on: Bools, rng: Rng, writing: Rng | None = None
) -> tuple[Floats, Floats]:
    """Each cell's extra conductance, and the extra current from its selector's mismatch.

    ``writing`` is given for a chip that is written more than once, and draws what a write changes.
    """
    cell, targets, writing = circuits.cell, np.maximum(on, np.float32(circuits.cell.leak)), writing or rng
    if circuits.faults:
        errors = _faulty_errors(circuits, on, targets, rng, writing)
        for _ in range(1, cell.devices):
            errors += _faulty_errors(circuits, on, targets, rng, writing)
        errors /= cell.devices
    else:
        errors = targets * cell.programming(circuits.programming).draw(writing, on)
    if sigma := circuits.column.selector_sigma:
        return errors, targets**2 * sigma * rng.standard_normal(on.shape, np.float32)
    return errors, np.zeros((), np.float32)


class ChipColumns:
    """Columns of cells, each with its TIA.

    Per-cell arrays have shape (blocks, rows, columns). Per-column ones have shape (copies, blocks, groups,
    columns), with 1 for an axis along which they do not change.
    """

    def __init__(
        self,
        bank: Bank,
        on: Bools,
        line_length: int,
        circuits: Circuits,
        rng: Rng,
        writing: Rng | None = None,
    ) -> None:
        self._circuits, self._groups, copies = circuits, bank.layout.groups, bank.reads.copies
        self.on = on
        self._targets: Floats = np.maximum(on, np.float32(circuits.cell.leak))
        transfers = circuits.column.transfers(self._targets, line_length, self._groups)
        self.currents = self._targets * transfers
        self.fixed_errors: list[Floats] = []
        """Each cell's extra current in each copy; empty if cells are made perfectly."""
        if circuits.has_cell_errors:
            drawn = (draw_cell_errors(circuits, on, rng, writing) for _ in range(copies))
            self.fixed_errors = [own * transfers + by_selectors for own, by_selectors in drawn]
        total = _by_group(self._targets, self._groups if circuits.column.gated else [slice(None)])
        self.load, thermal_power = circuits.column.source(total)
        self.thermal_power = thermal_power * circuits.thermal_noise
        self.tias = circuits.tia.make(rng, (copies, len(on), 1, on.shape[2]))

    def trim(self, layout: Layout) -> Trim:
        circuits, wanted = self._circuits, _by_group(self._targets, self._groups)
        share = np.divide(
            _by_group(self.currents, self._groups), wanted, out=np.ones_like(wanted), where=wanted > 0
        )
        typical = np.full((), layout.typical_count, np.float32)
        loads = self.load, circuits.column.loaded(self.load, typical)
        amplifier = amplifier_trim(circuits.tia, typical, loads, self.tias)
        trim = column_trim(circuits.calibration, amplifier, share, circuits.cell.leak)
        if circuits.calibration != "trim":
            return trim
        return trim.settable(column_reach(circuits, layout), circuits.trim_bits)


class ChipSacs:
    """One round. ``weights`` has shape (terms, lanes), and the rest broadcast to (sums, lanes)."""

    def __init__(
        self,
        plan: Round,
        output_columns: int,
        inputs: Floats,
        model: AnyAmplifier,
        circuits: Circuits,
        rng: Rng,
    ) -> None:
        """``inputs`` are typical sizes of the stage before, shape (nodes, 1)."""
        model.check(circuits.sac_weight_sigma)
        self.plan, self.model = plan, model
        self.write_sigma = circuits.sac_weight_sigma * plan.rewritten
        """Of a buffer's cells, on each attempt."""
        sigma = circuits.sac_weight_sigma - self.write_sigma
        errors = circuits.cell.weight_law.draw(rng, sigma, (int(plan.cell.max()) + 1, output_columns))
        self.weights = plan.weight[:, None] * (1 + errors[plan.cell].astype(float))
        self.load = plan.loads[:, None].astype(float)
        self.made = model.make(rng, (int(plan.instance.max()) + 1, output_columns)).map(
            lambda each: each[plan.instance]
        )
        self.noise_sigma = np.sqrt(model.noise_variance(self.load))
        self.typical = np.sqrt(
            np.add.reduceat((plan.weight[:, None] * inputs[plan.source]) ** 2, plan.starts)
        )
        self.trim = Trim(np.ones_like(self.load), np.zeros_like(self.load))
        if circuits.calibration == "trim":
            trim = amplifier_trim(model, self.typical, (self.load, self.load), self.made)
            self.trim = trim.settable(amplifier_reach(model, self.typical, self.load), circuits.trim_bits)


class Chip:
    def __init__(
        self, bank: Bank, circuits: Circuits, key: Ints, rng: Rng, writing: Rng | None = None
    ) -> None:
        layout = bank.layout
        self.bank, self.circuits = bank, circuits
        self.program = program(bank, key)
        self.columns = ChipColumns(bank, self.program.on, layout.columns, circuits, rng, writing)
        self.trim = self.columns.trim(layout)
        self.reference: ChipColumns | None = None
        """An all-OFF column next to each array's drivers, whose output is subtracted from the others'."""
        if circuits.calibration == "reference":
            off = np.zeros((layout.blocks, layout.rows, layout.arrays), dtype=bool)
            self.reference = ChipColumns(bank, off, 1, circuits, rng)
        self.sacs: list[ChipSacs] = []
        typical = np.full((len(bank.reads.weight), 1), layout.typical_count)
        for plan, model in zip(
            bank.rounds, circuits.sacs or (IdealAmplifier(),) * len(bank.rounds), strict=True
        ):
            self.sacs.append(ChipSacs(plan, bank.product.output_columns, typical, model, circuits, rng))
            typical = self.sacs[-1].typical
        self.adc_weights, self.adc_offsets = self._converters(rng)

    def _converters(self, rng: Rng) -> tuple[Floats, Floats]:
        """Bit weights (routes, bits, lanes) and offsets (routes, lanes), in codes."""
        adc, model = self.bank.conversions.adc, self.circuits.adc
        if model is None:
            return np.empty(0), np.zeros(adc.shape)
        weights, offsets = model.draw(rng, int(adc.max()) + 1)
        return np.ascontiguousarray(weights[adc].swapaxes(1, 2)), adc_offsets(self.circuits, offsets)[adc]
