"""One manufactured and programmed bank: every error that is drawn once and then stays."""

import numpy as np

from device_models._arrays import Bools, Floats, Ints
from error_models._amplifier import Amplifier, IdealAmplifier
from saber_link._circuits import Circuits
from saber_link._plan import Bank, Round
from saber_link._programming import program
from saber_link._trim import Trim, amplifier_trim, settable, wire_share


class Columns:
    """Columns of cells, each with its TIA.

    Per-cell arrays have shape (blocks, rows, columns) and per-column ones (blocks, columns). Those that
    differ between copies of the arrays have a leading axis of copies.
    """

    def __init__(
        self, on: Bools, line_length: int, copies: int, circuits: Circuits, rng: np.random.Generator
    ) -> None:
        cell = circuits.cell
        self.on = on
        self.targets: Floats = np.maximum(on, np.float32(cell.leak))
        self.currents = circuits.column.currents(self.targets, line_length)
        self.programming_errors: list[Floats] = []
        """Each cell's extra current; empty without programming variation."""
        if circuits.programming:
            self.programming_errors = [
                self.currents * cell.draw_errors(rng, circuits.programming, on) for _ in range(copies)
            ]
        self.load, thermal_power = circuits.column.source(self.targets.sum(axis=1))
        self.noise_variance = circuits.tia.noise_variance(self.load, thermal_power * circuits.thermal_noise)
        self.offsets = circuits.tia.draw_offsets(rng, np.tile(self.load, (copies, 1, 1)))


class Sacs:
    """One round. ``weights`` has shape (terms, lanes), and the rest broadcast to (sums, lanes)."""

    def __init__(
        self,
        plan: Round,
        lanes: int,
        inputs: Floats,
        model: Amplifier,
        circuits: Circuits,
        rng: np.random.Generator,
    ) -> None:
        """``inputs`` are typical sizes of the stage before, shape (nodes, 1)."""
        model.check(circuits.sac_weight_sigma)
        self.plan, self.model = plan, model
        errors = circuits.cell.law.draw(rng, circuits.sac_weight_sigma, (int(plan.cell.max()) + 1, lanes))
        self.weights = plan.weight[:, None] * (1 + errors[plan.cell].astype(float))
        self.load = plan.loads[:, None].astype(float)
        self.offset = model.draw_offsets(rng, np.zeros((plan.instance.max() + 1, lanes)))[plan.instance]
        self.noise_sigma = np.sqrt(model.noise_variance(self.load))
        self.typical = np.sqrt(
            np.add.reduceat((plan.weight[:, None] * inputs[plan.source]) ** 2, plan.starts)
        )
        self.trim = Trim(np.ones(()), np.zeros(()))
        if circuits.calibration == "trim":
            gain, rest = amplifier_trim(model, self.typical, self.load, self.offset)
            bits = circuits.trim_bits
            self.trim = Trim(1 + settable(1 / gain - 1, bits), settable(rest, bits))


class Chip:
    def __init__(self, bank: Bank, circuits: Circuits, key: Ints, rng: np.random.Generator) -> None:
        layout, copies = bank.layout, bank.reads.copies
        self.bank, self.circuits = bank, circuits
        self.program = program(bank, key)
        self.columns = Columns(self.program.on, layout.columns, copies, circuits, rng)
        self.trim = self._column_trim()
        self.reference: Columns | None = None
        """An all-OFF column next to each array's drivers, whose output is subtracted from the others'."""
        if circuits.calibration == "reference":
            off = np.zeros((layout.blocks, layout.rows, layout.arrays), dtype=bool)
            self.reference = Columns(off, 1, copies, circuits, rng)
        self.sacs: list[Sacs] = []
        typical = np.full((len(bank.reads.weight), 1), layout.typical_count)
        for plan, model in zip(
            bank.rounds, circuits.sacs or (IdealAmplifier(),) * len(bank.rounds), strict=True
        ):
            self.sacs.append(Sacs(plan, bank.product.lanes, typical, model, circuits, rng))
            typical = self.sacs[-1].typical
        self.adc_weights, self.adc_offsets = self._converters(rng)

    def _column_trim(self) -> Trim:
        """The gain has shape (blocks, groups, columns), and the offset (copies, blocks, columns)."""
        layout, columns, circuits = self.bank.layout, self.columns, self.circuits
        leak = circuits.cell.leak
        if circuits.calibration != "trim":
            gain = 1 / (1 - leak) if circuits.calibration == "reference" else 1.0
            return Trim(np.full(self.program.flipped.shape, gain, np.float32), np.zeros_like(columns.offsets))
        typical = np.full_like(columns.load, layout.typical_count)
        tia_gain, rest = amplifier_trim(circuits.tia, typical, columns.load, columns.offsets)
        one_more_cell = wire_share(layout, columns.targets, columns.currents) * tia_gain[:, None] * (1 - leak)
        bits = circuits.trim_bits
        return Trim(1 + settable(1 / one_more_cell - 1, bits), settable(rest, bits), leak / (1 - leak))

    def _converters(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Bit weights (lines, bits, lanes) and offsets (lines, lanes), in codes."""
        adc, model = self.bank.conversions.adc, self.circuits.adc
        if model is None:
            return np.empty(0), np.zeros(adc.shape)
        weights, offsets = model.draw(rng, int(adc.max()) + 1)
        if self.circuits.calibration == "trim":
            offsets = offsets - settable(offsets, self.circuits.trim_bits)
        return np.ascontiguousarray(weights[adc].swapaxes(1, 2)), offsets[adc]
