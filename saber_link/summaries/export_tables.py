"""A bank's calibrated circuits as tables of mean and spread against the signal, for other simulators."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from device_models.array_types import Floats
from device_models.cell import ConductanceError
from error_models.amplifier import AnyAmplifier, IdealAmplifier
from error_models.exports.portable import NORMALS, Quantizer, Stage
from saber_link.chip.chip import ChipSacs
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.tails.conversion.circuit_moments import (
    adc_noise_variance,
    adc_threshold_errors,
    circuit_errors,
)
from saber_link.tails.conversion.column_statistics import circuit_variances, column_states
from saber_link.tails.conversion.distributions import MASSES as FINE_MASSES
from saber_link.tails.conversion.distributions import NORMALS as FINE_NORMALS
from saber_link.tails.conversion.read_counts import count_distribution

_SAMPLED_CELLS = 2_000_000
_SAMPLED_SIGMAS = 4
"""So many cells give their quantiles out to this many sigmas."""
_POINTS_PER_SIGMA = 8
"""The number of points of ``NORMALS`` in one sigma."""
_SAMPLED_SACS = 20_000
_SAC_SIGNAL_POINTS = 33
_MAX_THRESHOLDS = 256
"""The table of a wider ADC has only this many steps, evenly spread."""
_SAMPLED_CODES = 4096
"""The variance of a wider ADC's thresholds is averaged over this many random codes."""


def rounded(values: Floats) -> list[float]:
    """Return values to seven significant digits, as a flat list. Adding 0.0 turns -0.0 into 0.0."""
    return [float(f"{value:.7g}") + 0.0 for value in np.ravel(values)]


def _sample_cell_errors(error: ConductanceError, drift: Floats | None) -> Floats:
    """Draw cells' relative errors: the mean over their devices of (1 + error) * drift factor - 1."""
    rng = np.random.default_rng(0)
    drift_quantiles = np.ones(1) if drift is None else drift
    drift_normals = np.linspace(NORMALS[0], NORMALS[-1], len(drift_quantiles))
    errors = np.zeros(_SAMPLED_CELLS)
    for _ in range(error.devices):
        factors = np.interp(rng.standard_normal(_SAMPLED_CELLS), drift_normals, drift_quantiles)
        errors += ((1 + error.draw_device(rng, _SAMPLED_CELLS)) * factors - 1) / error.devices
    return errors


def _sampled_quantiles(samples: Floats) -> Floats:
    """Return the quantiles of some samples at ``NORMALS``.

    Beyond ``_SAMPLED_SIGMAS`` they go straight on, with the slope of the last sigma on that side.
    """
    inner_normals = NORMALS[np.abs(NORMALS) <= _SAMPLED_SIGMAS]
    probabilities = np.interp(inner_normals, FINE_NORMALS, np.cumsum(FINE_MASSES))
    inner = np.quantile(samples, probabilities)
    low_slope = inner[_POINTS_PER_SIGMA] - inner[0]
    high_slope = inner[-1] - inner[-1 - _POINTS_PER_SIGMA]
    slopes = np.where(NORMALS < 0, low_slope, high_slope)
    sigmas_beyond = NORMALS - np.clip(NORMALS, -_SAMPLED_SIGMAS, _SAMPLED_SIGMAS)
    return np.interp(NORMALS, inner_normals, inner) + slopes * sigmas_beyond


def distribution_table(
    error: ConductanceError, drift: Floats | None = None
) -> tuple[float, float, list[float]]:
    """Return the distribution of a cell's relative error.

    Args:
        error: The cell's programming error or read error.
        drift: The quantiles, at ``NORMALS``, of a factor on each device's conductance.

    Returns:
        The mean, the sigma, and the quantiles at ``NORMALS`` in sigmas from the mean.
    """
    if error.is_normal and drift is None:
        return 0.0, error.sigma, rounded(NORMALS)
    if error.devices == 1 and drift is None:
        fine_quantiles = error.shares(FINE_NORMALS)
        mean = float(FINE_MASSES @ fine_quantiles)
        sigma = float(FINE_MASSES @ (fine_quantiles - mean) ** 2) ** 0.5
        quantiles = error.shares(NORMALS)
    else:  # Sums and products have no closed form.
        samples = _sample_cell_errors(error, drift)
        mean = float(samples.mean())
        sigma = float(samples.std())
        quantiles = _sampled_quantiles(samples)
    return mean, sigma, rounded((quantiles - mean) / (sigma or 1))


def _stage(
    name: str, meaning: str, inputs: Floats, mean: Floats, fixed_variance: Floats, fresh_variance: Floats
) -> Stage:
    """Return a stage's table, in ON-cell currents and their squares.

    ``mean`` is the output at each of the ``inputs``. The variances broadcast to that shape: the fixed one is
    between instances of the circuit, and the fresh one is the noise between reads.
    """

    def sigmas(variance: Floats) -> list[float]:
        return rounded(np.sqrt(np.maximum(np.broadcast_to(variance, inputs.shape), 0)))

    return Stage(
        name=name,
        meaning=meaning,
        inputs=rounded(inputs),
        mean=rounded(mean),
        fixed_sigma=sigmas(fixed_variance),
        noise_sigma=sigmas(fresh_variance),
    )


def _column_readout(experiment: Experiment, with_adc: bool) -> Experiment:
    """Return the experiment with each column of its first bank converted once, with no SACs."""
    design = replace(experiment.design, readout="column", votes=1)
    circuits = replace(experiment.circuits[0], sacs=())
    if not with_adc:
        design = replace(design, real_adc=False, adc_step=None, adc_bits=None)
        circuits = replace(circuits, adc=None)
    return replace(experiment, design=design, circuits=(circuits,))


def _column_stage(point: TrialPoint) -> Stage:
    """Return the table of a column with perfect cells and no ADC, by count."""
    experiment = _column_readout(point.experiment, with_adc=False)
    circuit = circuit_errors(experiment, 0)
    fixed_variance, fresh_variance = circuit_variances(circuit, experiment.circuits[0], point.noise)
    count = np.arange(len(circuit.bias), dtype=float)
    meaning = "A column's wires, TIA and calibration. It takes the count plus the cells' errors."
    return _stage("column", meaning, count, count + circuit.bias, fixed_variance, fresh_variance)


def _read_stage(point: TrialPoint) -> Stage:
    """Return the table of a column with its cells' errors, and with its ADC unless SACs come between."""
    has_sacs = bool(point.experiment.banks[0].rounds)
    experiment = _column_readout(point.experiment, with_adc=not has_sacs)
    bank = experiment.banks[0]
    circuit = circuit_errors(experiment, 0)
    counts = count_distribution(experiment.scheme, bank, 0, int(bank.layout.heights.max()))
    states = column_states(counts, bank.product.output_columns, circuit, experiment.circuits[0], point.noise)

    # Thresholds that are too high act as a level that is too low.
    count = np.arange(len(circuit.bias), dtype=float)
    threshold_shift = (circuit.threshold_errors[:-1] + circuit.threshold_errors[1:]) / 2
    mean = count + states.bias - threshold_shift
    meaning = (
        "A whole read before rounding, with its cells' errors taken as normal. Its input is the true count."
    )
    return _stage("read", meaning, count, mean, states.fixed.variance, states.fresh.variance)


def _trimmed_outputs(sacs: ChipSacs, model: AnyAmplifier, node: int, signals: Floats) -> Floats:
    """Return the calibrated outputs of every instance of one SAC, shape (signals, instances)."""
    instances = sacs.instances.map(lambda parameter: parameter[node])
    signal_by_instance = signals[:, None] + np.zeros_like(instances.offset)
    outputs = model.output(signal_by_instance, sacs.load[node], instances)
    return sacs.trim.gain[node] * (outputs - sacs.trim.offset[node])


def _sac_stages(point: TrialPoint) -> Iterator[Stage]:
    """Yield a table for each round of SACs, from many instances of its most heavily loaded one."""
    bank = point.experiment.banks[0]
    circuits = point.experiment.circuits[0]
    rng = np.random.default_rng(0)
    models = circuits.sacs or (IdealAmplifier(),) * len(bank.rounds)
    typical_inputs = np.full((len(bank.reads.weight), 1), bank.layout.typical_count)
    for number, (sums, model) in enumerate(zip(bank.rounds, models, strict=True), start=1):
        sacs = ChipSacs(sums, _SAMPLED_SACS, typical_inputs, model, circuits, rng)
        typical_inputs = sacs.typical
        node = int(sums.loads.argmax())
        full_scale = bank.layout.max_counts.max() * abs(bank.stages[number]).sum(axis=1).max()
        signals = full_scale * np.linspace(-1, 1, _SAC_SIGNAL_POINTS)
        outputs = _trimmed_outputs(sacs, model, node, signals)

        fresh_variance = np.mean(sacs.trim.gain[node] ** 2) * sacs.noise_sigma[node] ** 2
        if number < len(bank.rounds):  # The TIAs' relative noise acts after each round but the last.
            fresh_variance = fresh_variance + (point.noise.tia * signals) ** 2
        meaning = f"Round {number} of SACs, calibrated. It takes the sum with the weights as programmed."
        yield _stage(
            f"sac{number}", meaning, signals, outputs.mean(axis=1), outputs.var(axis=1), fresh_variance
        )


def _adc_stage(point: TrialPoint) -> Stage:
    """Return the table of the ADC's errors, with an entry at each threshold."""
    adc = point.experiment.banks[0].conversions
    circuits = point.experiment.circuits[0]
    code_count = adc.top_code + 1
    codes = np.linspace(0, code_count, min(code_count, _MAX_THRESHOLDS) + 1).astype(int)
    threshold_means, threshold_variances = adc_threshold_errors(circuits, codes)
    if code_count > _MAX_THRESHOLDS:  # Evenly spread codes have few bits set, so they would not be typical.
        random_codes = np.random.default_rng(0).integers(code_count, size=_SAMPLED_CODES)
        _, sampled_variances = adc_threshold_errors(circuits, random_codes)
        threshold_variances = sampled_variances.mean()

    thresholds = (codes - adc.zero_code - 0.5) * adc.step
    return _stage(
        name="adc",
        meaning="The converter's thresholds and noise, as an error of its input. It is rounded afterwards.",
        inputs=thresholds,
        mean=thresholds - adc.step * threshold_means,
        fixed_variance=adc.step**2 * threshold_variances,
        fresh_variance=adc.step**2 * np.array(adc_noise_variance(circuits)),
    )


def stage_tables(point: TrialPoint) -> tuple[list[Stage], Quantizer]:
    """Return the stages and the quantizer of the first bank of a point with one tile.

    The stages are in the order of the signal. The last, ``read``, sums up a whole column.
    """
    adc = point.experiment.banks[0].conversions
    lowest, highest = adc.span
    stages = [_column_stage(point), *_sac_stages(point), _adc_stage(point), _read_stage(point)]
    return stages, Quantizer(step=adc.step, lowest=lowest, highest=highest)
