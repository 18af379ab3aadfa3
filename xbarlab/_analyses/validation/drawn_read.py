"""Picks one read of a real decryption, and makes the amplifiers and trims of the new chip that it runs on.

Signals are in ON-cell currents, and conductances in ON cells.
"""

import math
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierInstances, AmplifierModel, AnyAmplifier
from error_models.column import ColumnModel
from error_models.flash import FlashModel
from netlists.chain import Chain
from netlists.column import ColumnState
from netlists.subcircuit import MismatchParameter
from pyspice_flows.benches.chain import ChainBench
from saber_link.chip.calibration import Trim, amplifier_trim, column_trim
from saber_link.chip.circuits import Circuits
from saber_link.chip.patterns import real_operands, widened
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import input_bits, program
from xbarlab._hardware.crossbar import Crossbar

MismatchParameters = dict[str, list[MismatchParameter]]
"""These are the chained circuit's, in groups such as ``column0``, ``tia0``, ``tiasac`` and ``adc``."""


def as_array(value: float) -> Floats:
    """Return a number as an array of shape (1,), since the models work on arrays."""
    return np.array([float(value)])


def chain_bench(crossbar: Crossbar) -> ChainBench:
    """Return the first bank's chain up to its first round of SACs, with the ADC if that round is the last."""
    blocks = crossbar.blocks[0]
    tia = blocks.tia.bench
    sac = blocks.sacs[0].bench if blocks.sacs else None
    has_adc = crossbar.design.real_adc and len(blocks.sacs) < 2
    adc = blocks.adc.bench if has_adc else None
    weights = sac.weights if sac else (1,)
    chain = Chain(
        column=blocks.column.bench.circuit,
        tia=tia.drive.tia,
        sac=sac.sac if sac else None,
        weights=weights,
        adc=adc.adc if adc else None,
        settling_time=tia.drive.window.start,
        read_time=tia.drive.window.end,
    )
    drives = [tia.drive] * len(weights)
    if sac:
        drives.append(sac.drive)
    return ChainBench(chain, tuple(drives), adc, blocks.column.bench.state_curve)


@dataclass(frozen=True)
class DrawnAmplifier:
    """One TIA or SAC of the chip, as its model sees it."""

    model: AnyAmplifier
    instance: AmplifierInstances
    rest_load: Floats
    read_load: Floats
    """These are the conductances at its input, at rest and during the read."""
    trim: Trim
    is_nulled: bool
    """This says whether a trim takes off its output at rest."""

    def output(self, signal: float, load_factor: float = 1.0) -> float:
        """Return its output without noise, before the trim's gain, with its nominal loads times a factor."""
        read_load = self.read_load
        rest_load = self.rest_load
        if load_factor != 1 and isinstance(self.model, AmplifierModel):
            load_limit = self.model.range.load_limit
            read_load = np.minimum(load_factor * read_load, load_limit)
            rest_load = np.minimum(load_factor * rest_load, load_limit)
        output = self.model.output(as_array(signal), read_load, self.instance)[0]
        if self.is_nulled:
            output -= self.model.output(as_array(0), rest_load, self.instance)[0]
        return float(output)


@dataclass(frozen=True)
class DrawnColumn:
    """One column of the read, before its cells' errors are drawn. Its arrays have a value for each row."""

    state: ColumnState
    is_on: Floats
    """This is 1 for an ON cell, and 0 for an OFF cell."""
    currents: Floats
    """This is each cell's current after the IR drop, or 0 where its row is inactive."""
    count: int
    """This is the exact number of ON cells in active rows."""
    sign: int
    """This is -1 if the column is stored flipped, and so is subtracted by the SAC."""
    tia: DrawnAmplifier
    noise_sigma: float
    variance_with_thermal_noise: float
    """A noise analysis always finds the cells' thermal noise, even if the campaign leaves it out."""


def _instance(model: AnyAmplifier, variation: Floats) -> AmplifierInstances:
    if isinstance(model, AmplifierModel):
        return model.instances_from(variation[None])
    return AmplifierInstances.nominal((1,))


def _pick_reads(bank: Bank, rng: np.random.Generator) -> Ints:
    """Return one read of a bank, or all the reads of one of its widest sums if it has SACs."""
    lone_read = rng.integers(len(bank.reads.weight))
    if not bank.rounds:
        return np.array([lone_read])
    sums = bank.rounds[0]
    widest_sums = np.flatnonzero(sums.loads == sums.loads.max())
    reads_of_sums: list[Ints] = np.split(sums.source, sums.starts[1:])
    return reads_of_sums[int(rng.choice(widest_sums))]


class DrawnRead:
    """One conversion of a crossbar's first bank: a column, or the columns that one SAC sums.

    Attributes:
        lone_column: The column's model as it was fitted, into a virtual ground.
        variation: A standard normal for each mismatch parameter of the chained circuit, by group.
        weights: The SAC's weight for each column, or a single 1.
        active_rows: Which rows the input drives.
        sac: The SAC's amplifier, or None.
        adc: The converter's model, or None if the chain ends without a real one.
        step: The size of one code, in ON-cell currents.
        exact_sum: What a perfect circuit would read.
    """

    def __init__(
        self,
        crossbar: Crossbar,
        circuits: Circuits,
        lone_column: ColumnModel,
        mismatch_parameters: MismatchParameters,
        rng: np.random.Generator,
    ) -> None:
        assert isinstance(circuits.column, ColumnModel)
        # The chained circuit has lone columns, so the rest of the array is left out of the model too.
        self.column_model = circuits.column.model_copy(update={"coupling": None})
        self.lone_column = lone_column
        self.circuits = circuits
        self.noise = crossbar.noise
        self.bench = chain_bench(crossbar)
        self.bank = bank = crossbar.banks[0]
        self.weights = np.array(self.bench.chain.weights)
        self.is_nulled = circuits.calibration == "trim"
        adc = circuits.adc if self.bench.adc else None
        assert isinstance(adc, AdcModel | FlashModel | None)
        self.adc = adc
        self.step = bank.conversions.step if len(bank.rounds) < 2 else 1

        self.mismatch_parameters = mismatch_parameters
        self.variation: dict[str, Floats] = {
            group: rng.standard_normal(len(parameters)) for group, parameters in mismatch_parameters.items()
        }
        self._pick_columns(crossbar, rng)
        self.sac = self._sac() if bank.rounds else None
        signed_counts = [column.sign * column.count for column in self.columns]
        self.exact_sum = int(self.weights @ signed_counts)

    def _pick_columns(self, crossbar: Crossbar, rng: np.random.Generator) -> None:
        """Draw a key, an input and one conversion's reads, and keep those reads' rows and columns."""
        bank = self.bank
        layout = bank.layout
        key, (operand,) = real_operands(crossbar.scheme, rng)
        cells = program(bank, key)
        reads = _pick_reads(bank, rng)
        block = int(bank.reads.block[reads[0]])
        group = int(bank.reads.group[reads[0]])
        cycle = int(bank.reads.cycle[reads[0]])

        self._group_rows = layout.groups[group]
        self._selected_rows = np.zeros(layout.rows, dtype=bool)
        self._selected_rows[self._group_rows] = True
        inputs = input_bits(bank, widened(operand, crossbar.scheme, bank, rng))
        self.active_rows = inputs[block, cycle] & self._selected_rows

        coefficient = rng.integers(bank.product.output_columns)
        self.columns: list[DrawnColumn] = []
        for place, column in enumerate(coefficient * layout.bit_slices + bank.reads.bit_slice[reads]):
            array, position = divmod(int(column), layout.columns)
            stored = cells.on[block, :, array * layout.columns : (array + 1) * layout.columns]
            is_subtracted = bank.rounds and cells.flipped[block, group, column]
            self.columns.append(self._column(place, stored, position, -1 if is_subtracted else 1))

    def _column(self, place: int, stored: Bools, position: int, sign: int) -> DrawnColumn:
        """Return the column at a position of an array that stores these bits, of shape (rows, columns)."""
        circuits = self.circuits
        model = self.column_model
        layout = self.bank.layout
        rows = self._group_rows
        array_targets = circuits.cell.targets(stored)
        transfers = model.transfers(array_targets[None], layout.columns, layout.groups)[0]
        currents = (array_targets * transfers)[:, position]
        targets = array_targets[:, position]
        count = int((stored[:, position] & self.active_rows).sum())

        # With selectors, only the rows of the group hang on the bit line.
        connected = targets[rows].sum() if model.gated else targets.sum()
        rest_load, thermal_power = model.source(as_array(connected))
        read_load = model.loaded(rest_load, as_array(count))

        instance = _instance(circuits.tia, self.variation[f"tia{place}"])
        typical_count = as_array(layout.typical_count)
        typical_loads = (rest_load, model.loaded(rest_load, typical_count))
        tia_trim = amplifier_trim(circuits.tia, typical_count, typical_loads, instance)
        wire_gain = currents[rows].sum() / targets[rows].sum()
        trim = column_trim("trim" if self.is_nulled else "none", tia_trim, wire_gain, circuits.cell.leak)

        used_power = thermal_power if circuits.thermal_noise else np.zeros_like(thermal_power)
        return DrawnColumn(
            state=ColumnState(array_targets / circuits.cell.r_on, position, self._selected_rows),
            is_on=stored[:, position].astype(float),
            currents=currents * self.active_rows,
            count=count,
            sign=sign,
            tia=DrawnAmplifier(circuits.tia, instance, rest_load, read_load, trim, self.is_nulled),
            noise_sigma=math.sqrt(circuits.tia.noise_variance(read_load, used_power)[0]),
            variance_with_thermal_noise=circuits.tia.noise_variance(read_load, thermal_power)[0],
        )

    def _sac(self) -> DrawnAmplifier:
        model = self.circuits.sacs[0]
        instance = _instance(model, self.variation["tiasac"])
        load = as_array(np.abs(self.weights).sum())
        trim = Trim(as_array(1), as_array(0))
        if self.is_nulled:
            typical_sum = as_array(np.linalg.norm(self.weights) * self.bank.layout.typical_count)
            trim = amplifier_trim(model, typical_sum, (load, load), instance)
        return DrawnAmplifier(model, instance, load, load, trim, self.is_nulled)
