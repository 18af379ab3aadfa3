"""Chooses and sizes a bank's converters."""

from device_models.passives import capacitor_sigma
from netlists import interfaces
from netlists.adc import SarAdc
from netlists.flash import FlashAdc
from netlists.own_adc import OwnAdc
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import AdcBench, ThresholdBench
from pyspice_flows.benches.flash import FlashBench
from saber_link.costs.behavioural import LATCH_INPUT_CAPACITANCE, latch_size
from saber_link.mapping.plan import Bank, ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import DEFAULTS
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.adc import AdcJob, FlashAdcJob, SarAdcJob, UserAdcJob
from xbarlab._hardware.subcircuits import CircuitChoices

_LATCH_SAMPLES = 300
_LATCH_SAMPLES_PER_CODE = 5
"""A flash converter's latches are all alike, so that these many samples fit it, and each is slow."""


def stated_comparator_noise(settings: Settings) -> float:
    """Return the comparator's noise in volts rms, for a converter whose circuit does not give it."""
    noise = settings.adc.comparator_noise
    return float(DEFAULTS["adc.comparator_noise"]) if noise == "auto" else noise


def derives_noise(settings: Settings) -> bool:
    """Return whether a latch is to have the noise of its own transistors."""
    keys = settings.adc
    return (
        keys.comparator_noise == "auto" or keys.architecture == "flash" or settings.cost.energies == "circuit"
    )


def _unit_mismatch(settings: Settings) -> float:
    """Return the relative sigma of a unit of the DAC or of the ladder."""
    keys = settings.adc
    if keys.mismatch_sigma != "auto":
        return keys.mismatch_sigma
    if keys.architecture == "flash":
        raise CampaignError(
            'adc.mismatch_sigma = "auto" is for a SAR\'s capacitors; state that of the ladder'
        )
    process = settings.process
    return capacitor_sigma(keys.unit_capacitance, process.capacitor_density, process.capacitor_mismatch)


def adc_input_capacitance(settings: Settings, bank: Bank) -> float:
    """Return the farads with which a bank's converter loads the amplifier before it, while it samples."""
    keys = settings.adc
    if keys.level == "ideal":
        return 0.0
    if keys.input_capacitance != "auto":
        return keys.input_capacitance
    if keys.architecture == "sar":
        return keys.unit_capacitance * 2.0**bank.conversions.bits
    is_behavioural = keys.level == "behavioural" and not keys.subcircuit
    size = (
        latch_size(stated_comparator_noise(settings)) if is_behavioural else keys.parameters.get("size", 1.0)
    )
    return bank.conversions.top_code * size * LATCH_INPUT_CAPACITANCE


def _users_adc(settings: Settings, choices: CircuitChoices, bits: int, lsb: float) -> OwnAdc:
    keys = settings.adc
    converter = choices.adc
    assert converter
    if keys.architecture == "flash":
        raise CampaignError(
            f'{converter.origin}: {converter.name} is a whole converter, and adc.architecture = "flash" '
            "takes one comparator; remove that key, or name the comparator in adc.subcircuit_name"
        )
    if keys.bits == "auto" and "bits" not in converter.defaults:
        raise CampaignError(f"{converter.origin}: {converter.name} has no parameter bits; state adc.bits")
    return OwnAdc(
        bits, lsb, keys.bit_time, stated_comparator_noise(settings), converter, choices.process(converter)
    )


def _samples(settings: Settings, bank: Bank, comparator: Subcircuit | None) -> int:
    keys = settings.model
    if keys.adc_samples != "auto":
        return keys.adc_samples
    if comparator and settings.adc.architecture == "flash":
        return min(keys.samples, _LATCH_SAMPLES + _LATCH_SAMPLES_PER_CODE * bank.conversions.top_code)
    return keys.samples


def size_adc(settings: Settings, choices: CircuitChoices, bank: Bank, volts_per_unit: float) -> AdcJob:
    """Return the job of a bank's converters, at whose input one ON cell gives ``volts_per_unit``."""
    keys = settings.adc
    subcircuit = None if keys.level == "ideal" else choices.adc
    conversions = bank.conversions
    lsb = conversions.step * volts_per_unit
    reference = lsb * (conversions.top_code + 1)
    if subcircuit and reference > settings.process.sized_supply:
        raise ImpossibleDesignError(
            f"its ADC needs a reference of {reference:.3g} V, which is above the supply"
        )

    samples = _samples(settings, bank, subcircuit)
    if subcircuit and len(subcircuit.pins) == len(interfaces.WHOLE_ADC.roles):
        converter = _users_adc(settings, choices, conversions.bits, lsb)
        return UserAdcJob(settings.seed, samples, ThresholdBench(converter))

    process = choices.process(subcircuit)
    has_other_supply = subcircuit and settings.process.sized_supply != process.supply
    design_supply = settings.process.sized_supply if has_other_supply else None
    offset_sigma = 0.0 if subcircuit else keys.offset_sigma  # Transistors bring their own mismatch.
    errors = (
        _unit_mismatch(settings),
        stated_comparator_noise(settings),
        bool(subcircuit) and derives_noise(settings),
    )
    if keys.architecture == "flash" and keys.level != "ideal":
        flash = FlashAdc(
            top_code=conversions.top_code,
            lsb=lsb,
            ladder_resistance=keys.ladder_resistance,
            bit_time=keys.bit_time,
            offset_sigma=offset_sigma,
            comparator=subcircuit,
            process=process,
            design_supply=design_supply,
        )
        return FlashAdcJob(settings.seed, samples, FlashBench(flash, *errors))
    sar = SarAdc(
        bits=conversions.bits,
        lsb=lsb,
        unit_capacitance=keys.unit_capacitance,
        parasitic=keys.parasitic,
        bit_time=keys.bit_time,
        offset_sigma=offset_sigma,
        comparator=subcircuit,
        process=process,
        design_supply=design_supply,
    )
    return SarAdcJob(settings.seed, samples, AdcBench(sar, *errors))
