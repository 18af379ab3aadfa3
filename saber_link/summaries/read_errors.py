"""Each block's errors in one hard read, straight from its model and without any sampling.

A hard read has as many conducting cells as those that cause failures. These figures are rough, but they take
no time and change smoothly with the circuits, so that an optimizer can follow them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from error_models.amplifier import AmplifierInstances, AmplifierModel
from error_models.column import ColumnModel
from saber_link.chip.calibration import (
    Trim,
    amplifier_trim,
    amplifier_trim_range,
    column_trim_range,
    trim_step,
)
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.load_feedback import hard_read
from saber_link.mapping.plan import Bank
from saber_link.tails.conversion.circuit_moments import adc_threshold_errors

_NEARBY_SIGNALS = np.linspace(0.2, 1.2, 11)
"""An amplifier's gain error is taken over these multiples of a hard read's signal."""
_MISREAD_SIGMAS = 6.0
"""Misreads lie about so many sigmas out, which decides how much variance a steady error is worth."""


class ReadError(NamedTuple):
    """One kind of error of one block."""

    block: str
    quantity: str
    size: float
    """This is the block's own rms error, before any trim, in its own LSB."""
    variance: float
    """This is what reaches the converter, in ON-cell currents squared."""


class HardRead:
    """One bank's hard read.

    Attributes:
        count: Its number of conducting cells. SACs add so many reads that for them it is the usual number.
        load: The ON cells that hang on its bit line.
    """

    def __init__(self, bank: Bank, circuits: Circuits, noise: ReadNoise) -> None:
        assert isinstance(circuits.column, ColumnModel)
        self._bank = bank
        self._circuits = circuits
        self._noise = noise
        self._column = circuits.column
        self.count, self.load = hard_read(self._column, bank.layout)
        if bank.rounds:
            self.count = bank.layout.typical_count

    def _power_gain(self, stage: int) -> float:
        """Return the factor with which equal variances in a stage's nodes reach the widest conversion."""
        gains = np.ones(self._bank.stages[stage].shape[0])
        for sums in self._bank.rounds[stage:]:
            gains = np.add.reduceat(sums.weight**2 * gains[sums.source], sums.starts)
        return float(gains.max())

    def _trim(self, amplifier: AmplifierModel, typical: float, load: float) -> Trim:
        loads = np.array([load])
        return amplifier_trim(
            amplifier, np.array([typical]), (loads, loads), AmplifierInstances.nominal((1,))
        )

    @property
    def tia_gain(self) -> float:
        """The share of a usual read's signal that its TIA delivers before any trim."""
        tia = self._circuits.tia
        if not isinstance(tia, AmplifierModel):
            return 1.0
        return 1 / float(self._trim(tia, self._bank.layout.typical_count, self.load).gain[0])

    def _column_errors(self, trim_gain: float) -> Iterator[ReadError]:
        circuits = self._circuits
        column = self._column
        cell_variance = (circuits.programming + self._noise.cells + circuits.faults.drift).on ** 2
        sensitivity = float(column.sensitivity(np.array([self.count]))[0])
        variance = self.count * sensitivity**2 * (cell_variance + column.selector_sigma**2)
        variance += (self._noise.tia * self.count) ** 2
        load, thermal_power = circuits.tia_source(np.array([self.load]))
        with_cells, alone = (circuits.tia.noise_variance(load, power)[0] for power in (thermal_power, 0.0))
        for quantity, own_variance in (
            ("cell variation", variance),
            ("IR drop", self.count * column.residual_variance),
            ("thermal noise", trim_gain**2 * float(with_cells - alone)),
        ):
            yield ReadError(
                "column", quantity, math.sqrt(max(own_variance, 0)), own_variance * self._power_gain(0)
            )

    def _steady_error_variance(self, error: float) -> float:
        """Return the variance that harms as much as a steady error does, which takes from the half code."""
        if self._bank.rounds:
            return error**2
        sigma = 0.5 / _MISREAD_SIGMAS
        return error**2 + 2 * sigma**2 * error / 0.5

    def _amplifier_errors(
        self, model: AmplifierModel, signals: tuple[float, float], load: float, trim_range: Trim, stage: int
    ) -> Iterator[ReadError]:
        """Yield a TIA's or a SAC's errors, given the signal at which it is trimmed and the hard one."""
        typical, hard = signals
        is_trimmed = self._circuits.calibration == "trim"
        trim = self._trim(model, typical, load) if is_trimmed else Trim(np.ones(1), np.zeros(1))
        gain = float(trim.gain[0])
        nearby: Floats = hard * _NEARBY_SIGNALS
        if not stage:
            nearby = np.minimum(nearby, self._bank.layout.max_counts.max())
        outputs = model.output(nearby, np.full_like(nearby, load), AmplifierInstances.nominal((1,)))
        steady_error = float(np.sqrt(np.mean((gain * (outputs - trim.offset) - nearby) ** 2)))

        offset_sigma = model.offset_sigma(load)
        offset_left = offset_sigma
        gain_left = model.gain_sigma
        if is_trimmed:  # A trim leaves an error that is uniform over its step.
            offset_left, gain_left = (
                float(trim_step(full_scale, self._circuits.trim_bits)) / math.sqrt(12)
                for full_scale in (trim_range.offset, trim_range.gain)
            )
        noise_variance = float(model.noise_variance(np.array([load]))[0])
        gain_variance = self._steady_error_variance(steady_error) + (gain_left * hard) ** 2
        for quantity, size, variance in (
            ("noise", math.sqrt(noise_variance), gain**2 * noise_variance),
            ("offset", offset_sigma, (gain * offset_left) ** 2),
            ("gain error", math.hypot(steady_error, gain_left * hard), gain_variance),
        ):
            yield ReadError(model.block, quantity, size, variance * self._power_gain(stage))

    def _sac_errors(self) -> Iterator[ReadError]:
        bank = self._bank
        for stage, (sums, model) in enumerate(zip(bank.rounds, self._circuits.sacs, strict=True), start=1):
            typical = self.count * math.sqrt(self._power_gain(0) / self._power_gain(stage))
            weight_error = self._circuits.sac_weight_sigma * typical
            yield ReadError("sac", "weight error", weight_error, weight_error**2 * self._power_gain(stage))
            if isinstance(model, AmplifierModel):
                load = float(sums.loads.max())
                trim_range = amplifier_trim_range(model, np.array([typical]), np.array([load]))
                yield from self._amplifier_errors(model, (typical, typical), load, trim_range, stage)

    def _adc_errors(self) -> Iterator[ReadError]:
        adc = self._circuits.adc
        plan = self._bank.conversions
        if plan.step > 1:
            yield ReadError("adc", "rounding", 1 / math.sqrt(12), (plan.step**2 - 1) / 12)
        if not adc:
            return
        codes = np.rint(plan.zero_code + self.count / plan.step * _NEARBY_SIGNALS).astype(int)
        means, variances = adc_threshold_errors(self._circuits, codes)
        threshold_variance = float(np.mean(means**2 + variances))
        yield ReadError("adc", "noise", math.sqrt(adc.noise_variance), adc.noise_variance * plan.step**2)
        yield ReadError(
            "adc", "threshold error", math.sqrt(threshold_variance), threshold_variance * plan.step**2
        )
        yield ReadError("adc", "offset", adc.offset_sigma, 0.0)  # What a trim leaves is a threshold's error.

    def errors(self) -> list[ReadError]:
        """Return all of its errors, in the order that a signal meets them."""
        circuits = self._circuits
        errors = list(self._column_errors(1 / self.tia_gain if circuits.calibration == "trim" else 1.0))
        if isinstance(circuits.tia, AmplifierModel):
            layout = self._bank.layout
            signals = (layout.typical_count, self.count)
            errors += self._amplifier_errors(
                circuits.tia, signals, self.load, column_trim_range(circuits, layout), 0
            )
        return [*errors, *self._sac_errors(), *self._adc_errors()]
