"""Prices each of a bank's blocks as it was simulated, for ``cost.energies = "circuit"``.

A block with transistors is priced from its data sheet. Any other is priced from its specs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields

from netlists.adc import SarAdc
from netlists.flash import FlashAdc
from netlists.integrator import Integrator
from netlists.tia import OpAmp
from pyspice_flows.benches.adc import ComparatorBench
from saber_link.costs import behavioural
from saber_link.costs.behavioural import LEAST_SPECS, ComparatorSpecs, OpAmpSpecs
from saber_link.costs.circuit_bank import BankCircuits
from saber_link.costs.components import Components
from saber_link.costs.technology import DRIVER_OVERHEAD, BlockCost, Devices, Technology
from saber_link.mapping.plan import TYPICAL_CONDUCTING_SHARE, Bank
from saber_link.schemes.operations import POLICIES
from xbarlab._campaign.keys import DEFAULTS
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.architecture import MeasuredFigures
from xbarlab._hardware.blocks.adc_sizing import adc_input_capacitance, stated_comparator_noise
from xbarlab._hardware.blocks.amplifier import AmplifierJob
from xbarlab._hardware.blocks.bank import BankBlocks
from xbarlab._hardware.blocks.job import CharacterizationJob

Sheet = Mapping[str, float]
"""These are the figures of one block's data sheet, by their quantities."""

_NANOMETRES_PER_MICROMETRE = 1e3
_SMALLEST_LOAD = 5e-15
"""An amplifier drives at least so many farads, which are its own feedback's and its wires'."""
_MOST_LATCH_SHARE = 0.01
"""A latch with 3% of a DAC's capacitance moves its thresholds by about a millivolt."""
_PRICED_SPECS = {
    "tia.noise_density": LEAST_SPECS["noise_density"],
    "tia.offset_sigma": LEAST_SPECS["offset_sigma"],
    "adc.offset_sigma": LEAST_SPECS["offset_sigma"],
    "adc.comparator_noise": LEAST_SPECS["comparator_noise"],
    "adc.mismatch_sigma": LEAST_SPECS["mismatch_sigma"],
}


def components_of(settings: Settings) -> Components:
    """Return the figures under ``cost``."""
    return Components(**{field.name: float(settings[f"cost.{field.name}"]) for field in fields(Components)})


def technology_of(settings: Settings, node_nm: float) -> Technology:
    """Return the process that a point is priced in, whose shortest gates are so many nanometres long."""
    process = settings.process
    return Technology(
        parts=components_of(settings),
        supply=process.supply,
        temperature=process.temperature,
        length_um=node_nm / _NANOMETRES_PER_MICROMETRE,
        # A process without mismatch would make every offset free.
        threshold_mismatch=process.mismatch or float(DEFAULTS["process.mismatch"]),
        capacitor_density=process.capacitor_density,
        passive_mismatch=process.capacitor_mismatch,
    )


def _devices(sheet: Sheet) -> Devices:
    quantities = ("gate area", "gate width", "total capacitance", "total resistance")
    return Devices(*(sheet[quantity] for quantity in quantities))


def _sum_of(*costs: BlockCost) -> BlockCost:
    return BlockCost(sum(cost.energy for cost in costs), sum(cost.area_um2 for cost in costs))


class BankPricing:
    """Prices the blocks of one bank.

    Attributes:
        simulated_blocks: The names of the blocks that are priced from their transistors.
    """

    def __init__(
        self,
        settings: Settings,
        technology: Technology,
        bank: Bank,
        blocks: BankBlocks,
        figures: MeasuredFigures,
    ) -> None:
        self._settings = settings
        self._technology = technology
        self._bank = bank
        self._blocks = blocks
        self._figures = figures
        jobs = (blocks.column, blocks.tia, *blocks.sacs, blocks.adc)
        simulated = [job for job in jobs if self._has_transistors(job) or job is blocks.column]
        self.simulated_blocks = list(dict.fromkeys(job.block for job in simulated if self._sheet(job)))

    def _sheet(self, job: CharacterizationJob) -> Sheet:
        job_id = job.id
        return {quantity: value for (bench, quantity), value in self._figures.items() if bench == job_id}

    def _has_transistors(self, job: CharacterizationJob) -> bool:
        sheet = self._sheet(job)
        return "gate area" in sheet and (job.block != "adc" or "energy per conversion" in sheet)

    def _transistor_amplifier(self, sheet: Sheet, read_time: float) -> BlockCost:
        supply_energy = sheet["energy per read"]
        cost = BlockCost(
            energy=supply_energy + DRIVER_OVERHEAD * sheet.get("driver energy", 0.0),
            area_um2=self._technology.area(_devices(sheet)),
            static_power=supply_energy / read_time,
        )
        if "wake time" not in sheet:
            return cost
        return cost._replace(wake_time=sheet["wake time"], wake_energy=sheet["wake energy"])

    def _amplifier(self, job: AmplifierJob, load_capacitance: float) -> BlockCost:
        """Return the cost of a TIA, an integrator or a SAC, with a capacitor that holds what it drives."""
        keys = self._settings.tia
        drive = job.bench.drive
        tia = drive.tia
        core = tia.amplifier.core
        if self._has_transistors(job):
            cost = self._transistor_amplifier(self._sheet(job), drive.window.end)
        elif isinstance(tia, Integrator) and tia.is_passive:
            cost = behavioural.integrator_cost(
                tia.capacitance, tia.reset_resistance, keys.offset_sigma, self._technology
            )
        else:
            specs = OpAmpSpecs(
                gain=keys.gain,
                bandwidth=keys.bandwidth,
                swing=core.swing if isinstance(core, OpAmp) else drive.swing,
                offset_sigma=keys.offset_sigma,
                noise_density=keys.noise_density,
                feedback_resistance=tia.feedback_resistance,
                load_capacitance=load_capacitance + _SMALLEST_LOAD,
            )
            cost = behavioural.op_amp_cost(specs, drive.window.end, self._technology)
        return cost._replace(area_um2=cost.area_um2 + self._technology.capacitor_area(load_capacitance))

    def _sac(self, job: AmplifierJob, load_capacitance: float) -> BlockCost:
        """Return the cost of a SAC, with that of the current that its inputs take from the supply."""
        drive = job.bench.drive
        amplifier = self._amplifier(job, load_capacitance)
        input_current = 2 * TYPICAL_CONDUCTING_SHARE * drive.full_scale * drive.unit_current
        input_energy = input_current * self._technology.supply * drive.window.end
        return amplifier._replace(energy=amplifier.energy + input_energy)

    def _transistor_converter(self, sheet: Sheet, reference: float) -> BlockCost:
        """Return the cost of what a converter's data sheet covers. Its reference comes from the supply."""
        regulator_loss = sheet["reference charge"] * max(self._technology.supply - reference, 0)
        energy = sheet["energy per conversion"] + regulator_loss + DRIVER_OVERHEAD * sheet["driver energy"]
        return BlockCost(energy, self._technology.area(_devices(sheet)))

    def _comparator(self) -> BlockCost:
        keys = self._settings.adc
        specs = ComparatorSpecs(stated_comparator_noise(self._settings), keys.offset_sigma, keys.bit_time)
        return behavioural.comparator_cost(specs, self._technology)

    @property
    def _unit_mismatch(self) -> float:
        bench = self._blocks.adc.bench
        return (
            bench.mismatch_sigma
            if isinstance(bench, ComparatorBench)
            else float(DEFAULTS["adc.mismatch_sigma"])
        )

    def _flash(self, adc: FlashAdc) -> BlockCost:
        technology = self._technology
        resistors = adc.top_code + 1
        own_area = technology.resistor_area(adc.ladder_resistance / resistors)
        ladder_area = resistors * behavioural.unit_area(own_area, self._unit_mismatch, technology)
        if self._has_transistors(self._blocks.adc):
            analog = self._transistor_converter(self._sheet(self._blocks.adc), adc.reference)
        else:
            comparator = self._comparator()
            ladder_energy = adc.reference / adc.ladder_resistance * technology.supply * adc.conversion_time
            analog = BlockCost(
                adc.top_code * comparator.energy + ladder_energy, adc.top_code * comparator.area_um2
            )
        return _sum_of(analog, BlockCost(0.0, ladder_area), technology.flash_logic(adc.top_code))

    def _converter(self) -> BlockCost:
        job = self._blocks.adc
        adc = job.bench.adc
        technology = self._technology
        if isinstance(adc, FlashAdc):
            return self._flash(adc)
        if self._has_transistors(job) and not isinstance(adc, SarAdc):  # A whole converter has its own logic.
            return self._transistor_converter(self._sheet(job), adc.reference)

        unit_capacitance = self._settings.adc.unit_capacitance
        units = adc.top_code + 1
        own_area = technology.capacitor_area(unit_capacitance)
        dac_area = units * behavioural.unit_area(own_area, self._unit_mismatch, technology)
        if self._has_transistors(job):
            analog = self._transistor_converter(self._sheet(job), adc.reference)
            dac_area -= units * own_area  # The data sheet has counted the capacitors themselves.
        else:
            comparator = self._comparator()
            switching = behavioural.dac_switching_cost(
                units * unit_capacitance, adc.reference, adc.bit_time, technology
            )
            analog = _sum_of(comparator._replace(energy=adc.bits * comparator.energy), switching)
        return _sum_of(analog, BlockCost(0.0, dac_area), technology.sar_logic(adc.bits))

    def _selector(self) -> BlockCost:
        sheet = self._sheet(self._blocks.column)
        if "gate area" not in sheet:
            return BlockCost(0.0, 0.0)
        return BlockCost(
            self._technology.gate_energy(sheet["gate area"]), self._technology.area(_devices(sheet))
        )

    def circuits(self) -> BankCircuits:
        """Return all that the bank's circuits take."""
        settings = self._settings
        blocks = self._blocks
        adc = blocks.adc.bench.adc
        rows_per_read = self._bank.layout.groups[0].stop
        mean_read = self._sheet(blocks.column).get("mean read", TYPICAL_CONDUCTING_SHARE * rows_per_read)
        # Only the last amplifier drives the converter.
        loads = [settings.hold.capacitance] * (1 + len(blocks.sacs))
        loads[-1] += adc_input_capacitance(settings, self._bank)
        policy = POLICIES[settings.retry.policy]
        return BankCircuits(
            technology=self._technology,
            read_voltage=settings.array.read_voltage,
            cell_current=mean_read / rows_per_read * blocks.tia.bench.drive.unit_current,
            pitch_capacitance=settings.array.wire_capacitance,
            selector=self._selector(),
            tia=self._amplifier(blocks.tia, loads[0]),
            sacs=tuple(map(self._sac, blocks.sacs, loads[1:])),
            adc=self._converter(),
            conversion_time=adc.conversion_time,
            clock_period=adc.bit_time,
            trims_per_adc=adc.top_code if isinstance(adc, FlashAdc) else 1,
            holds_while_reading=not isinstance(blocks.tia.bench.drive.tia, Integrator),
            rotates_retries=policy.changes_input and not policy.resends,
        )

    @property
    def _has_too_small_a_dac(self) -> bool:
        """Whether it has a behavioural SAR ADC, whose DAC is small beside the latch that is priced."""
        adc = self._blocks.adc.bench.adc
        if not isinstance(adc, SarAdc) or adc.comparator:
            return False
        latch_size = behavioural.latch_size(stated_comparator_noise(self._settings))
        dac_capacitance = (adc.top_code + 1) * self._settings.adc.unit_capacitance
        return latch_size * behavioural.LATCH_INPUT_CAPACITANCE > _MOST_LATCH_SHARE * dac_capacitance

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each block whose price may mislead."""
        blocks = self._blocks
        for job in (blocks.tia, *blocks.sacs, blocks.adc):
            keys = "adc" if job.block == "adc" else "tia"
            reason = ""
            if job.imported:
                reason = "comes from imported samples"
            elif self._settings[f"{keys}.level"] == "ideal":
                reason = "is ideal"
            elif job.subcircuit and not self._has_transistors(job):
                reason = "has no transistors that draw a supply current"
            if reason:
                yield f"the {job.block} {reason}, so it is priced as a behavioural one from the {keys} keys"
        for key, least in _PRICED_SPECS.items():
            value = self._settings[key]
            if value != "auto" and float(value) < least:
                yield f"{key} = {value:g} would cost without limit, and is priced as {least:g}"

        if self._has_too_small_a_dac:
            yield (
                "a real comparator this quiet would bend so small a DAC by its own input capacitance, which "
                'the behavioural one lacks; check the rate with adc.level = "transistor"'
            )
        noise = self._sheet(blocks.adc).get("noise")
        if noise:
            envelope = behavioural.published_envelope(self._bank.conversions.top_code + 1, noise)
            if self._converter().energy < envelope:
                yield (
                    f"its ADC takes less than the {1e12 * envelope:.2g} pJ a conversion that the best "
                    "published ADCs take for its range and noise; its price may be too low"
                )
