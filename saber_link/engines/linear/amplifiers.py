"""Fitted TIAs or SACs as compiled loops over tables. ``error_models.amplifier`` gives their equation.

A lookup model keeps its own knots. A regression's gain is tabulated finely enough to change an output by
under a part in 10^5 of the range.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from error_models.amplifier import AmplifierInstances, AmplifierModel
from saber_link.chip.calibration import Trim
from saber_link.numerics.kernels import fast_kernel

_POLYNOMIAL_KNOTS = (1025, 65)
"""A polynomial is tabulated at so many signals and loads."""
_SCRATCH_ROWS = 3


class _GainTable(NamedTuple):
    """An amplifier's gain, which is bilinear within each patch between four knots."""

    patches: Floats
    """Each row holds the gain at a patch's first corner, and its change with x, with y and with x * y.

    There x runs from 0 to 1 along the signal, and y along the load. The patches of one load are adjacent.
    """
    constants: Floats
    """These are the linear limit, the signal's patches, and the two rails, in the precision of the rest."""


class LoadedAmplifiers(NamedTuple):
    """Some amplifiers, each with a load. Every array has shape (rows, output columns)."""

    rest: Floats
    """This is the output with no signal, before any clipping."""
    gain_factor: Floats
    load_position: Floats
    """This is the load, counted in the table's knots."""


@fast_kernel
def _amplify(
    table: _GainTable,
    amplifiers: LoadedAmplifiers,
    rows: Ints,
    signals: Floats,
    patch: Ints,
    scratch: Floats,
    outputs: Floats,
    slopes: Floats,
) -> None:
    """Fill ``outputs`` and ``slopes``. ``patch`` and ``scratch`` are room for one row's steps.

    Table lookups cannot be vectorized, so they are kept apart from the two loops of arithmetic.
    """
    linear_limit, signal_patches, low_rail, high_rail = table.constants
    last_patch = np.int32(signal_patches - 1)
    patches_per_signal = signal_patches / (linear_limit + linear_limit)
    x = scratch[0]
    y = scratch[1]
    gain_change = scratch[2]
    for index, row in enumerate(rows):
        signal = signals[index]
        output = outputs[index]
        slope = slopes[index]
        rest = amplifiers.rest[row]
        gain_factor = amplifiers.gain_factor[row]
        load_position = amplifiers.load_position[row]
        for n in range(len(signal)):
            position = (min(max(signal[n], -linear_limit), linear_limit) + linear_limit) * patches_per_signal
            signal_knot = min(np.int32(position), last_patch)
            load_knot = np.int32(load_position[n])
            patch[n] = load_knot * np.int32(signal_patches) + signal_knot
            x[n] = position - np.float32(signal_knot)
            y[n] = load_position[n] - np.float32(load_knot)
        for n in range(len(signal)):
            entry = patch[n]
            gain_change[n] = table.patches[entry, 1] + y[n] * table.patches[entry, 3]
            output[n] = table.patches[entry, 0] + y[n] * table.patches[entry, 2]
        for n in range(len(signal)):
            gain = (output[n] + x[n] * gain_change[n]) * gain_factor[n]
            unclipped = signal[n] * gain + rest[n]
            output[n] = min(max(unclipped, low_rail), high_rail)
            bend = signal[n] * gain_change[n] * patches_per_signal * gain_factor[n]
            unclipped_slope = gain + bend if abs(signal[n]) < linear_limit else gain
            slope[n] = unclipped_slope if (low_rail < unclipped) & (unclipped < high_rail) else np.float32(0)


class CompiledAmplifier:
    """An ``AmplifierModel`` whose many outputs share a few loads and instances, and have one precision."""

    def __init__(self, model: AmplifierModel, dtype: type[np.floating]) -> None:
        self._model = model
        self._dtype = dtype
        signal_axis, self._load_axis = model.gain.axes
        is_table = model.gain.form == "table"
        signal_knots, self._load_knots = np.shape(model.gain.coefficients) if is_table else _POLYNOMIAL_KNOTS
        signals = np.linspace(signal_axis.low, signal_axis.high, signal_knots)
        loads = np.linspace(self._load_axis.low, self._load_axis.high, self._load_knots)
        # The last row of gains is repeated, so that a load exactly on the last knot has a patch too.
        gains = model.gain(signals, np.append(loads, loads[-1])[:, None])
        by_signal = np.diff(gains, axis=1)
        by_load = np.diff(gains, axis=0)
        terms = [gains[:-1, :-1], by_signal[:-1], by_load[:, :-1], np.diff(by_signal, axis=0)]
        self._table = _GainTable(
            patches=np.stack(terms, axis=-1).reshape(-1, len(terms)).astype(dtype),
            constants=np.array([model.range.linear_limit, signal_knots - 1, *model.rails], dtype),
        )

    def loaded(self, load: Floats, instances: AmplifierInstances) -> LoadedAmplifiers:
        """Return some instances under their loads. These broadcast, and all leading axes become the rows."""
        rest = self._model.rest(load, instances)
        axis = self._load_axis
        load_position = np.clip((load - axis.low) / (axis.high - axis.low), 0, 1) * (self._load_knots - 1)
        fields = (rest, 1 + instances.gain_error.astype(self._dtype, copy=False), load_position)
        return LoadedAmplifiers(
            *(np.full(rest.shape, field, self._dtype).reshape(-1, rest.shape[-1]) for field in fields)
        )

    def output_and_slope(
        self, amplifiers: LoadedAmplifiers, rows: Ints, signals: Floats
    ) -> tuple[Floats, Floats]:
        """Return outputs without noise, and how much of a small change in the signal reaches them.

        Args:
            amplifiers: What ``loaded`` returned.
            rows: The row of amplifiers that each row of signals passes through.
            signals: Their shape is (rows, output columns), as is that of the results.
        """
        self._model.check_signal(signals)
        columns = signals.shape[1]
        outputs = np.empty_like(signals)
        slopes = np.empty(signals.shape, np.float32)
        scratch = np.empty((_SCRATCH_ROWS, columns), self._dtype)
        _amplify(
            self._table, amplifiers, rows, signals, np.empty(columns, np.uint32), scratch, outputs, slopes
        )
        return outputs, slopes

    def trim(self, at_rest: LoadedAmplifiers, driven: LoadedAmplifiers, typical: Floats) -> Trim:
        """Return what ``amplifier_trim`` does, given the amplifiers under both of its loads."""
        signals = np.full(driven.rest.shape, typical, self._dtype)
        driven_output, _ = self.output_and_slope(driven, np.arange(len(signals)), signals)
        rest_output = np.clip(at_rest.rest, *self._model.rails)
        return Trim(gain=signals / (driven_output - rest_output), offset=rest_output)
