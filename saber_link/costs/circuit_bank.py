"""A bank's costs when they follow its simulated circuits, with what lies around those on a real chip.

Groups of rows are taken in turn, each through all cycles, so a column fetches a group's flag and gain once.
Wires are as long as the areas that they cross.
"""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.costs.activity import Activity
from saber_link.costs.bank import TRIMS_PER_AMPLIFIER, BankCosts, BuildOptions, Cost, SimulatedCosts
from saber_link.costs.components import LISTED_CELLS
from saber_link.costs.technology import BlockCost, Technology
from saber_link.mapping.plan import Bank

_DRIVEN_SHARE = 0.5
"""An input drives half of the rows."""
_RISING_SHARE = 0.25
"""A wire of random bits rises, and so takes energy, on a quarter of its uses."""
_CLOCK_TREE_FACTOR = 1.5
"""An H-tree to n points in an area A is this times sqrt(n A) long."""
_ROTATION_STAGES = 8
"""A retry's rotation passes each bit through this many multiplexers, which cost as much as adders."""
_LEAST_WAKE_SHARE = 0.5
"""Power is switched on an edge of the reads' clock, and so at least this share of a read early."""
_UM2_PER_MM2 = 1e6


class BankCircuits(NamedTuple):
    """What a bank's circuits take, in SI units."""

    technology: Technology
    read_voltage: float
    cell_current: float
    """This is the mean current of a bit's cells while their group of rows is read, driven or not."""
    pitch_capacitance: float
    """A line has this many farads along one cell."""
    selector: BlockCost
    tia: BlockCost
    """This is a column's TIA or integrator, with its hold."""
    sacs: tuple[BlockCost, ...]
    adc: BlockCost
    conversion_time: float
    clock_period: float
    trims_per_adc: int
    holds_while_reading: bool
    """This says whether a value can be converted while the next is read. An integrator's cannot."""
    rotates_retries: bool


class CircuitBankCosts(BankCosts):
    """The costs of one bank, from its circuits."""

    def __init__(self, bank: Bank, build: BuildOptions, circuits: BankCircuits) -> None:
        simulated = SimulatedCosts(
            tia=circuits.tia.energy,
            sacs=tuple(sac.energy for sac in circuits.sacs),
            adc=circuits.adc.energy,
            conversion_time=circuits.conversion_time,
        )
        super().__init__(bank, build, simulated)
        self._circuits = circuits
        self._supply_squared = circuits.technology.supply**2
        rows, output_columns = bank.product.placement.shape
        self._input_bits = rows * bank.product.cycles
        self._output_bits = output_columns * (bank.product.modulus - 1).bit_length()
        rotation_energy = self._input_bits * _ROTATION_STAGES * build.parts.adder_energy
        self.retry_energy = rotation_energy if circuits.rotates_retries else 0.0

    def _fetches(self, activity: Activity) -> int:
        return int(self.inventory.copies * self.inventory.column_groups)

    @property
    def _fetch_energy(self) -> float:
        """The joules to fetch one bit from the small memory beside its column, and to keep it."""
        bit_line = len(self._bank.layout.groups) * self._circuits.pitch_capacitance
        return self.build.parts.flip_flop_energy + bit_line * self._supply_squared

    def _sum_bits(self, activity: Activity) -> int:
        """Return the bits that are added, with those that merge each group's sum into its column's."""
        further_groups = self._fetches(activity) - self.inventory.columns
        return super()._sum_bits(activity) + further_groups * (self._bank.product.modulus - 1).bit_length()

    def _array_energy(self, activity: Activity) -> float:
        """Return the joules of the cells, the word lines, their drivers and the selectors for one input."""
        circuits = self._circuits
        parts = self.build.parts
        layout = self._bank.layout
        bits_per_row = layout.bit_slices * self._bank.product.output_columns
        line_per_bit = self.build.devices * circuits.pitch_capacitance
        # A driven row's cells conduct in every column, even in one whose read is dead.
        charge_per_bit = circuits.cell_current * self._on_time
        charge_per_bit += _DRIVEN_SHARE * line_per_bit * circuits.read_voltage
        charge = activity.driven_rows * bits_per_row * charge_per_bit
        energy = charge * circuits.read_voltage / parts.regulator_efficiency
        energy += activity.driven_rows * layout.arrays * parts.dac_power * self._on_time
        if circuits.selector.energy:
            energy += self.inventory.bits * (circuits.selector.energy + line_per_bit * self._supply_squared)
        return energy

    def _sac_energy(self, activity: Activity) -> float:
        sums = [activity.total(times) for times in activity.sums]
        return float(np.dot(sums, [sac.energy for sac in self._circuits.sacs]))

    def _calibration_energy(self, activity: Activity, conversions: int) -> float:
        """Return the joules of stored gains and reference columns. A trim DAC at rest takes nothing."""
        energy = self.build.trim_bits * self._fetches(activity) * self._fetch_energy
        if self.build.reference:
            energy += activity.total(activity.reads) / self._bank.layout.columns * self._tia_energy
        return energy

    def _duration(self, analog_times: Floats, adc_times: Floats) -> float:
        if self._circuits.holds_while_reading:
            return super()._duration(analog_times, adc_times)
        return float(analog_times.sum() + adc_times.sum())

    def _wake_lead(self, block: BlockCost) -> float:
        """Return how many seconds before its read an amplifier is woken."""
        return max(block.wake_time, _LEAST_WAKE_SHARE * self.build.read_time)

    def _waiting_energy(self, block: BlockCost, instances: int, uses: int, seconds: float) -> float:
        """Return the joules that amplifiers take outside their reads. They sleep wherever that takes less."""
        if not (block.static_power and uses):
            return 0.0
        gap = max(instances * seconds / uses - self.build.read_time, 0)
        staying_awake = block.static_power * gap
        if block.wake_time == math.inf:
            return uses * staying_awake
        lead = self._wake_lead(block)
        waking = block.wake_energy + block.static_power * (lead - block.wake_time)
        per_gap = min(staying_awake, waking) if gap >= lead else staying_awake
        return uses * per_gap + instances * waking

    def _amplifiers_waiting(self, activity: Activity, seconds: float) -> tuple[float, float]:
        """Return the joules that the TIAs, and that the SACs, take outside their reads."""
        circuits = self._circuits
        tias = self._waiting_energy(circuits.tia, self.tias, activity.total(activity.reads), seconds)
        rounds = zip(circuits.sacs, self.inventory.sacs_by_round, activity.sums, strict=True)
        return tias, sum(
            self._waiting_energy(sac, count, activity.total(sums), seconds) for sac, count, sums in rounds
        )

    def _wiring_energy(self, activity: Activity, conversions: float, area_um2: float) -> float:
        """Return the joules that carry inputs to the rows, codes to the adders, and sums out of the bank."""
        side = math.sqrt(area_um2)
        local_side = side / math.sqrt(len(self.converter_bits))
        code_bits = conversions * self._bank.conversions.bits
        sum_bits = self._output_bits * self._bank.layout.blocks
        micrometres = activity.driven_rows * side + code_bits * local_side + sum_bits * side / 2
        return _RISING_SHARE * micrometres * self.build.parts.wire_capacitance * self._supply_squared

    def _clock_energy(self, seconds: float, area_um2: float) -> float:
        """Return the joules of the tree that brings the clock to every converter."""
        micrometres = _CLOCK_TREE_FACTOR * math.sqrt(len(self.converter_bits) * area_um2)
        cycles = seconds / self._circuits.clock_period
        return cycles * micrometres * self.build.parts.wire_capacitance * self._supply_squared

    def of_input(self, first_cycle: int) -> Cost:
        parts = self.build.parts
        core = super().of_input(first_cycle)
        activity = Activity(self._bank, first_cycle)
        wake_times = [
            self._wake_lead(it)
            for it in (self._circuits.tia, *self._circuits.sacs)
            if it.wake_time < math.inf
        ]
        seconds = core.seconds + max(wake_times, default=0.0)
        area_um2 = sum(self.areas(core).values())

        energy = dict(core.energy)
        tias_waiting, sacs_waiting = self._amplifiers_waiting(activity, core.seconds)
        energy["tia"] += tias_waiting
        energy["sac"] += sacs_waiting
        # A flip-flop selects each conversion's column at the multiplexer.
        energy["adc"] += core.counts["conversions"] * parts.flip_flop_energy
        # Each bit is written once, and is clocked once more as it leaves.
        energy["register"] = 2 * (self._input_bits + self._output_bits) * parts.flip_flop_energy
        energy["wiring"] = self._wiring_energy(activity, core.counts["conversions"], area_um2)
        energy["clock"] = self._clock_energy(seconds, area_um2)
        energy["leakage"] = parts.leakage_power * area_um2 / _UM2_PER_MM2 * seconds
        return Cost(core.counts, energy, seconds)

    @property
    def _adder_time(self) -> float:
        return self._circuits.clock_period

    def _trim_area(self) -> float:
        inventory = self.inventory
        trims = TRIMS_PER_AMPLIFIER * (inventory.columns + inventory.sacs)
        trims += self._circuits.trims_per_adc * len(self.converter_bits)
        stored_bits = self.build.trim_bits * (inventory.copies * inventory.column_groups - inventory.columns)
        dacs = trims * self._circuits.technology.trim_area(self.build.trim_bits)
        return dacs + stored_bits * self.build.parts.memory_area_um2

    def areas(self, costliest_input: Cost) -> dict[str, float]:
        circuits = self._circuits
        parts = self.build.parts
        inventory = self.inventory
        layout = self._bank.layout
        cell_area = parts.array_area_um2 / LISTED_CELLS
        bit_area = max(
            self.build.devices * cell_area, circuits.selector.area_um2
        )  # Cells lie above selectors.
        sacs = sum(
            count * sac.area_um2 for count, sac in zip(inventory.sacs_by_round, circuits.sacs, strict=True)
        )
        full_width = parts.adc_scale(np.array([self._bank.conversions.bits]))
        return super().areas(costliest_input) | {
            "array": inventory.arrays * layout.rows * (layout.columns * bit_area + parts.dac_area_um2),
            "tia": inventory.columns * circuits.tia.area_um2,
            "sac": sacs + inventory.sac_cells * cell_area,
            "adc": circuits.adc.area_um2 * float((parts.adc_scale(self.converter_bits) / full_width).sum()),
            "calibration": self._trim_area() + self._reference_columns * circuits.tia.area_um2,
            "register": (self._input_bits + self._output_bits) * parts.flip_flop_area_um2,
        }
