"""A bank's calibrated circuits as tables of mean and spread against the signal, for other simulators."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from device_models.array_types import Floats
from device_models.cell import ConductanceError
from error_models.amplifier import IdealAmplifier
from error_models.exports.portable import NORMALS, Quantizer, Stage
from saber_link.chip.chip import ChipSacs
from saber_link.chip.experiment import TrialPoint
from saber_link.tails.circuit_moments import circuit_errors, threshold_errors
from saber_link.tails.column_statistics import column_states, read_counts
from saber_link.tails.distributions import MASSES
from saber_link.tails.distributions import NORMALS as FINE_NORMALS

_INSTANCES, _DRAWS, _MOST_THRESHOLDS = 20_000, 2_000_000, 256


def rounded(values: Floats) -> list[float]:
    return [float(f"{value:.7g}") + 0.0 for value in np.ravel(values)]


def _stage(name: str, meaning: str, inputs: Floats, mean: Floats, fixed: Floats, fresh: Floats) -> Stage:
    """From variances."""
    sigmas = (rounded(np.sqrt(np.maximum(np.broadcast_to(own, inputs.shape), 0))) for own in (fixed, fresh))
    curves = {
        "inputs": rounded(inputs),
        "mean": rounded(mean),
        "fixed_sigma": next(sigmas),
        "noise_sigma": next(sigmas),
    }
    return Stage(name=name, meaning=meaning, **curves)


def distribution_table(
    error: ConductanceError, drift: Floats | None = None
) -> tuple[float, float, list[float]]:
    """A relative error's mean, sigma and law. That law and the factor ``drift`` are at ``NORMALS``."""
    if error.is_normal and drift is None:
        return 0.0, error.sigma, rounded(NORMALS)
    if error.devices == 1 and drift is None:
        fine, values = error.shares(FINE_NORMALS), error.shares(NORMALS)
        mean, sigma = float(MASSES @ fine), float(MASSES @ (fine - MASSES @ fine) ** 2) ** 0.5
    else:  # Sums and products have no closed form. Beyond the draws their law goes straight on.
        rng, factors = np.random.default_rng(0), np.ones(1) if drift is None else drift
        drawn = np.zeros(_DRAWS)
        for _ in range(error.devices):
            factor = np.interp(rng.standard_normal(_DRAWS), np.linspace(-8, 8, len(factors)), factors)
            drawn += ((1 + error.draw_device(rng, _DRAWS)) * factor - 1) / error.devices
        near = NORMALS[np.abs(NORMALS) <= 4]
        known, mean, sigma = (
            np.quantile(drawn, np.interp(near, FINE_NORMALS, np.cumsum(MASSES))),
            drawn.mean(),
            drawn.std(),
        )
        slopes = np.where(NORMALS < 0, known[8] - known[0], known[-1] - known[-9])
        values = np.interp(NORMALS, near, known) + slopes * (NORMALS - np.clip(NORMALS, -4, 4))
    return float(mean), float(sigma), rounded((values - mean) / (sigma or 1))


def _column(point: TrialPoint, name: str) -> Stage:
    """``column`` has perfect cells and no ADC, and ``read`` has both."""
    (experiment, noise), summed = point, bool(point.experiment.banks[0].rounds)
    design, circuits = (
        replace(experiment.design, readout="column", votes=1),
        replace(experiment.circuits[0], sacs=()),
    )
    if summed or name == "column":
        design, circuits = (
            replace(design, real_adc=False, adc_step=None, adc_bits=None),
            replace(circuits, adc=None),
        )
    alone = replace(experiment, design=design, circuits=(circuits,))
    bank, errors = alone.banks[0], circuit_errors(alone, 0)
    count = 1.0 * np.arange(len(errors.bias))
    if name == "column":
        meaning = "A column's wires, TIA and calibration. It takes the count plus the cells' errors."
        fixed = errors.fixed + circuits.column.selector_sigma**2 * count * errors.on_gain
        return _stage(
            name,
            meaning,
            count,
            count + errors.bias,
            fixed,
            errors.fresh + errors.tia_gain * (noise.tia * count) ** 2,
        )
    counts = read_counts(experiment.scheme, bank, 0, int(bank.layout.heights.max()))
    states = column_states(counts, bank.product.output_columns, errors, circuits, noise)
    meaning = (
        "A whole read before rounding, with its cells' errors taken as normal. Its input is the true count."
    )
    mean = count + states.bias - (errors.thresholds[:-1] + errors.thresholds[1:]) / 2
    return _stage(name, meaning, count, mean, states.fixed.variance, states.fresh.variance)


def _sacs(point: TrialPoint) -> Iterator[Stage]:
    bank, circuits, rng = point.experiment.banks[0], point.experiment.circuits[0], np.random.default_rng(0)
    typical, most = (
        np.full((len(bank.reads.weight), 1), bank.layout.typical_count),
        bank.layout.max_counts.max(),
    )
    models = circuits.sacs or (IdealAmplifier(),) * len(bank.rounds)
    for number, (plan, model) in enumerate(zip(bank.rounds, models, strict=True), start=1):
        sacs, node = ChipSacs(plan, _INSTANCES, typical, model, circuits, rng), int(plan.loads.argmax())
        signal, typical = (
            most * abs(bank.stages[number]).sum(axis=1).max() * np.linspace(-1, 1, 33),
            sacs.typical,
        )
        gain, offset = sacs.trim.gain[node], sacs.trim.offset[node]
        made = sacs.made.map(lambda each, node=node: each[node])  # type: ignore[misc]
        outputs = gain * (model.output(signal[:, None] + 0.0 * made.offset, sacs.load[node], made) - offset)
        extra = point.noise.tia * signal * (number < len(bank.rounds))
        meaning = f"Round {number} of SACs, calibrated. It takes the sum with the weights as programmed."
        fresh = np.mean(gain**2) * sacs.noise_sigma[node] ** 2 + extra**2
        yield _stage(f"sac{number}", meaning, signal, outputs.mean(axis=1), outputs.var(axis=1), fresh)


def _adc(point: TrialPoint) -> tuple[Stage, Quantizer]:
    plan, circuits = point.experiment.banks[0].conversions, point.experiment.circuits[0]
    codes = np.linspace(0, 2**plan.bits, min(2**plan.bits, _MOST_THRESHOLDS) + 1).astype(int)
    mean, variance = threshold_errors(circuits, codes)
    if 2**plan.bits > _MOST_THRESHOLDS:  # Codes with few bits set would not be typical.
        variance = threshold_errors(circuits, np.random.default_rng(0).integers(2**plan.bits, size=4096))[
            1
        ].mean()
    inputs, adc = (codes - plan.zero_code - 0.5) * plan.step, circuits.adc
    fresh = np.array(adc.sigmas.sampling_noise**2 + adc.comparator_noise**2 if adc else 0.0)
    meaning = "The converter's thresholds and noise, as an error of its input. It is rounded afterwards."
    stage = _stage(
        "adc", meaning, inputs, inputs - plan.step * mean, plan.step**2 * variance, plan.step**2 * fresh
    )
    return stage, Quantizer(step=plan.step, lowest=plan.span[0], highest=plan.span[1])


def stage_tables(point: TrialPoint) -> tuple[list[Stage], Quantizer]:
    """Of the first bank of a point with one tile."""
    adc, quantizer = _adc(point)
    return [_column(point, "column"), *_sacs(point), adc, _column(point, "read")], quantizer
