"""Calibration by trimming, limited to what hardware could know.

A trim measures an amplifier's offset and gain, and sets a column's gain from the stored pattern's IR drop
too. It never sees the cells' errors and faults, the SAC's weight errors or the ADC's mismatch, so those
stay whole.

Signals and offsets are in ON-cell currents, and loads in ON-cell conductances.
"""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierInstances, AmplifierModel, AnyAmplifier
from error_models.converter import ConverterModel
from error_models.flash import FlashModel, TrimmedFlashModel
from error_models.same_instance import same_amplifiers, same_offsets
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Layout

_RANGE_SIGMAS = 5.0
"""A trim DAC's range covers this many sigmas. The rare correction beyond it is set all the same."""
_LEAST_STEP = 1e-12
"""A perfect circuit needs a range of zero, and its DAC's step must still be a divisor."""
_MEAN_BIT_LINE_LOAD = 1 / 3
"""With half of the cells ON, this is the mean load along a bit line, as a share of the largest possible."""
_FAR_WORD_LINE_LOAD = 1 / 2
"""A trim is designed for half of all cells ON. A word line's far end then sees half its largest load."""


@dataclass(frozen=True)
class Trim:
    """A correction of amplifiers' outputs: ``gain * (output - offset) - leak * active rows``."""

    gain: Floats
    offset: Floats
    leak: float = 0.0
    """This takes off the current that each active row would add if its cell were OFF."""

    def quantized(self, trim_range: "Trim", bits: int) -> "Trim":
        """Return the nearest trim that DACs of this many bits can set.

        ``trim_range`` holds the largest change of gain and the largest offset that they were designed for.
        """
        gain = 1 + _nearest_settings(self.gain - 1, trim_range.gain, bits)
        offset = _nearest_settings(self.offset, trim_range.offset, bits)
        return Trim(gain, offset, self.leak)


def trim_step(full_scale: Floats | float, bits: int) -> Floats:
    """Return the step of a trim DAC that was designed for corrections within ±full_scale."""
    return np.maximum(full_scale / 2 ** (bits - 1), _LEAST_STEP)


def _nearest_settings(corrections: Floats, full_scale: Floats | float, bits: int) -> Floats:
    """Return the nearest settings of a trim DAC that was designed for corrections within ±full_scale."""
    step = trim_step(full_scale, bits).astype(corrections.dtype)
    return np.rint(corrections / step) * step


def amplifier_trim(
    amplifier: AnyAmplifier, typical: Floats, loads: tuple[Floats, Floats], instances: AmplifierInstances
) -> Trim:
    """Return the two-point trim that makes amplifiers exact at rest and at a typical signal.

        offset = output(0)
        gain = typical / (output(typical) - output(0))

    Args:
        amplifier: The model of a TIA or a SAC.
        typical: The signal at which the gain is measured.
        loads: The amplifiers' loads at rest, and while that signal is applied.
        instances: Each amplifier's fixed errors. All arrays broadcast together.
    """
    rest_load, driven_load = loads
    zero = np.zeros(np.broadcast_shapes(rest_load.shape, instances.offset.shape), rest_load.dtype)
    both_signals = np.stack([zero, zero + typical])
    both_loads = np.stack([zero + rest_load, zero + driven_load])
    rest_output, driven_output = amplifier.output(both_signals, both_loads, instances)
    return Trim(gain=typical / (driven_output - rest_output), offset=rest_output)


def column_trim(calibration: str, tia_trim: Trim, delivered_share: Floats, leak: float) -> Trim:
    """Return the correction that a kind of calibration applies to columns.

    A read of ``count`` ON cells among ``active`` rows carries ``count * (1 - leak) + active * leak``. A trim
    solves that for the count. A reference column subtracts the second term itself, which leaves the gain.

    Args:
        calibration: "trim", "reference" or "none".
        tia_trim: The trim of each column's TIA alone.
        delivered_share: The part of a group's current that reaches its TIA in spite of IR drop.
        leak: An OFF cell's conductance over an ON cell's.
    """
    if calibration == "trim":
        gain = tia_trim.gain / (delivered_share * (1 - leak))
        return Trim(gain, tia_trim.offset, leak / (1 - leak))
    common_gain = 1 / (1 - leak) if calibration == "reference" else 1.0
    return Trim(np.full_like(tia_trim.gain, common_gain), np.zeros_like(tia_trim.offset))


def amplifier_trim_range(
    amplifier: AnyAmplifier, typical: Floats, load: Floats, delivered_share: Floats | float = 1.0
) -> Trim:
    """Return the largest change of gain and the largest offset that an amplifier's trim is designed for.

    Each is the correction of a nominal amplifier that gets ``delivered_share`` of its signal, plus a margin
    for mismatch.
    """
    nominal = amplifier_trim(amplifier, typical, (load, load), AmplifierInstances.nominal())
    gain_range = np.abs(nominal.gain / delivered_share - 1) + _RANGE_SIGMAS * amplifier.gain_sigma
    offset_range = np.abs(nominal.offset).max() + _RANGE_SIGMAS * amplifier.offset_sigma(float(load.max()))
    return Trim(gain_range.max(), offset_range)


def column_trim_range(circuits: Circuits, layout: Layout) -> Trim:
    """Return the range of a column's trim, designed for the farthest column with half of all cells ON."""
    column = circuits.column
    connected_rows = layout.heights.max() if column.gated else layout.rows
    rest_load, _ = column.source(np.array([connected_rows / 2]))
    transfer = column.transfers_at(
        np.ones(1), np.array([_MEAN_BIT_LINE_LOAD]), np.array([_FAR_WORD_LINE_LOAD])
    )
    delivered_share = transfer * (1 - circuits.cell.leak)
    return amplifier_trim_range(circuits.tia, np.array([layout.typical_count]), rest_load, delivered_share)


def adc_trim_range(adc: ConverterModel) -> float:
    """Return the largest offset, in codes, that a converter's trim is designed for."""
    return abs(adc.systematic_offset) + _RANGE_SIGMAS * adc.offset_sigma


def trimmed_flash(adc: FlashModel, when_trimmed: FlashModel, bits: int) -> TrimmedFlashModel:
    """Return a flash converter with a trim DAC of so many bits on each comparator.

    ``when_trimmed`` is its model at the supply and temperature at which those were set.
    """
    trim_range = np.abs(when_trimmed.biases).max() + _RANGE_SIGMAS * when_trimmed.offset_sigma
    return adc.trimmed(when_trimmed, float(trim_step(trim_range, bits)))


def amplifiers_when_trimmed(
    model: AnyAmplifier, earlier_model: AnyAmplifier, instances: AmplifierInstances, rng: np.random.Generator
) -> tuple[AnyAmplifier, AmplifierInstances]:
    """Return some amplifiers as their trims saw them, given their model at that time."""
    if (
        earlier_model is model
        or not isinstance(model, AmplifierModel)
        or not isinstance(earlier_model, AmplifierModel)
    ):
        return model, instances
    return earlier_model, same_amplifiers(model, earlier_model, instances, rng)


def adc_offsets(circuits: Circuits, offsets: Floats, rng: np.random.Generator | None = None) -> Floats:
    """Return what calibration leaves of some converters' offsets. Both are in codes.

    ``rng`` is needed only if the converters have changed since they were trimmed.
    """
    adc = circuits.adc
    if circuits.calibration != "trim" or adc is None:
        return offsets
    earlier_adc = circuits.when_trimmed and circuits.when_trimmed.adc
    if isinstance(adc, AdcModel) and isinstance(earlier_adc, AdcModel):
        assert rng
        earlier_offsets = same_offsets(adc, earlier_adc, offsets, rng)
        return offsets - _nearest_settings(earlier_offsets, adc_trim_range(earlier_adc), circuits.trim_bits)
    return offsets - _nearest_settings(offsets, adc_trim_range(adc), circuits.trim_bits)
