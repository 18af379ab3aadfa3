"""Turns a design's read plan and fitted models into the arrays that the compiled local model reads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from device_models.array_types import Floats, Ints
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel, AnyAmplifier
from error_models.column import ColumnModel
from error_models.converter import ConverterModel
from error_models.flash import FlashModel
from saber_link.chip.calibration import adc_trim_range, trim_step
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import TrialPoint
from saber_link.importance.local.records import (
    AMPLIFIER_MODEL,
    BANK,
    CELL_MODEL,
    ERROR_GRID,
    SURFACE,
    Hardware,
    Records,
    SparseRows,
)
from saber_link.mapping.plan import Bank, Product
from saber_link.schemes.protocol import as_scheme

Fields = dict[str, Any]
CoveredConverter = AdcModel | FlashModel
"""The local model knows how these converters work."""

_POLYNOMIAL_KNOTS = (513, 129)
"""A polynomial is tabulated this finely, which leaves less error than the chips' single precision."""


def as_records(items: Sequence[Fields], record_type: Any) -> Records:
    """Return an array of records with these fields. Any field that is not given is 0."""
    records = np.zeros(len(items), record_type)
    for name in {name for item in items for name in item}:
        default = records[name][0].copy()
        records[name] = [item.get(name, default) for item in items]
    return records


def _sparse_rows(matrix: Any) -> SparseRows:
    rows = csr_array(matrix)
    return SparseRows(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.astype(np.int64))


def _urns(urns: Sequence[Ints]) -> SparseRows:
    starts = np.cumsum([0, *map(len, urns)])
    return SparseRows(starts, np.zeros(0, np.int64), np.concatenate(urns).astype(np.int64))


def drawn_devices(circuits: Circuits) -> int:
    """Return how many draws make a cell's programming error. One serves for a mean of normal errors."""
    is_one_normal = circuits.cell.programming(circuits.programming).are_normal and not circuits.faults
    return 1 if is_one_normal else circuits.cell.devices


def programming_shares(circuits: Circuits, normals: Floats) -> tuple[Floats, Floats]:
    """Return what each of the ``drawn_devices`` adds to an ON and to an OFF cell's relative error."""
    on, off = circuits.cell.programming(circuits.programming)
    if drawn_devices(circuits) < circuits.cell.devices:
        return on.sigma * normals, off.sigma * normals
    return on.shares(normals), off.shares(normals)


def _error_tables(circuits: Circuits, noise: ReadNoise) -> Floats:
    """Return the rows that ``ErrorTable`` names. Read errors that are normal are left at 0."""
    tables = list(programming_shares(circuits, ERROR_GRID))
    for error in circuits.cell.reading(noise.cells):
        tables.append(np.zeros_like(ERROR_GRID) if error.is_normal else error.shares(ERROR_GRID))
    tables.append(
        circuits.cell.weight_distribution.from_normal(ERROR_GRID, np.array(circuits.sac_weight_sigma))
    )
    return np.nan_to_num(np.array(tables), posinf=0.0, neginf=0.0)


def _cell_model(circuits: Circuits, noise: ReadNoise) -> Fields:
    faults = circuits.faults
    log_age = math.log(max(faults.age, 1))
    on_read, off_read = circuits.cell.reading(noise.cells)
    return {
        "devices": drawn_devices(circuits),
        "read_devices": circuits.cell.devices,
        "leak": circuits.cell.leak,
        "on_gain": faults.gains[0],
        "off_gain": faults.gains[1],
        "mean_log_drift": -log_age * faults.drift_exponent,
        "log_drift_sigma": -log_age * faults.drift_sigma,
        "stuck_on": faults.stuck_on,
        "stuck_off": faults.stuck_off,
        "on_read_variance": on_read.sigma**2 if on_read.is_normal else 0.0,
        "off_read_variance": off_read.sigma**2 if off_read.is_normal else 0.0,
        "tia_noise": noise.tia,
    }


class _Surfaces:
    """Collects fitted surfaces as tables in one array."""

    def __init__(self) -> None:
        self.records: list[Fields] = []
        self.values: list[float] = []

    def add(self, surface: Any) -> int:
        """Tabulate one of a fitted model's surfaces, and return its index."""
        knots = np.shape(surface.coefficients) if surface.form == "table" else _POLYNOMIAL_KNOTS
        grids = [
            np.linspace(axis.low, axis.high, count) for axis, count in zip(surface.axes, knots, strict=False)
        ]
        record: Fields = {"first_value": len(self.values), "x_knots": 2, "y_knots": 2}
        for name, grid in zip("xy", grids, strict=False):
            record[f"{name}_knots"] = len(grid)
            record[f"{name}_low"] = grid[0]
            record[f"{name}_scale"] = 1 / (grid[1] - grid[0])
        table = np.atleast_1d(surface(*np.meshgrid(*grids, indexing="ij")))
        shape = (record["x_knots"], record["y_knots"])
        self.values += np.broadcast_to(table.reshape(len(table), -1), shape).ravel().tolist()
        self.records.append(record)
        return len(self.records) - 1


def _amplifier_model(model: AnyAmplifier, surfaces: _Surfaces) -> Fields:
    if not isinstance(model, AmplifierModel):
        return {"is_ideal": True, "ideal_noise_bandwidth": model.noise_bandwidth}
    return {
        "gain": surfaces.add(model.gain),
        "bias": surfaces.add(model.bias),
        "offset_shape": surfaces.add(model.offset_shape),
        "own_noise_variance": surfaces.add(model.own_noise_variance),
        "noise_bandwidth": surfaces.add(model.noise_bandwidth),
        "linear_limit": model.range.linear_limit,
        "low_rail": model.rails[0],
        "high_rail": model.rails[1],
        "slope_step": model.slope_step,
        "mixing": np.array(model.mix(np.eye(3))),
    }


def _plan_fields(bank: Bank, index: int) -> Fields:
    layout = bank.layout
    conversions = bank.conversions
    return {
        "rows": layout.rows,
        "columns": layout.columns,
        "rows_per_read": layout.groups[0].stop,
        "bit_slices": layout.bit_slices,
        "flip": layout.flip,
        "key_bound": bank.product.key_bound,
        "modulus": bank.product.modulus,
        "first_value": index * bank.product.key_map.shape[0],
        "first_row": index * len(bank.product.placement),
        "has_sacs": bool(bank.rounds),
        "step": conversions.step,
        "bits": conversions.bits,
        "top_code": conversions.top_code,
        "zero_code": conversions.zero_code,
        "clips": conversions.clips,
    }


def _column_fields(circuits: Circuits, surfaces: _Surfaces) -> Fields:
    column = circuits.column
    leak = circuits.cell.leak
    fields: Fields = {"leak_trim": leak / (1 - leak) if circuits.calibration == "trim" else 0.0}
    if not isinstance(column, ColumnModel):
        return fields | {"sensitivity_intercept": 1.0}
    return fields | {
        "is_fitted": True,
        "gated": column.gated,
        "thermal_noise": circuits.thermal_noise,
        "transfer": surfaces.add(column.transfer + column.coupling if column.coupling else column.transfer),
        "conductance_share": surfaces.add(column.conductance_share),
        "noise_power_per_cell": surfaces.add(column.noise_power_per_cell),
        "off_excess": column.off_excess,
        "driver_share": column.range.driver_share,
        "sensitivity_intercept": column.sensitivity_line[0],
        "sensitivity_slope": column.sensitivity_line[1],
        "spill": column.spill,
        "residual_variance": column.residual_variance,
        "selector_sigma": column.selector_sigma,
        "conductance_per_count": column.conductance_per_count,
    }


def _padded(values: Floats, field: str) -> Floats:
    """Return values filled up with zeros to the length of one of a bank's arrays."""
    return np.pad(values, (0, BANK[field].shape[0] - len(values)))


def _flash_fields(adc: FlashModel) -> Fields:
    return {
        "has_real_adc": True,
        "has_flash_adc": True,
        "decisions": adc.decisions,
        "unit_mismatch": adc.ladder_sigma,
        "comparator_noise": adc.comparator_noise,
        "comparator_offset": adc.offset_sigma,
        "adc_trim_step": adc.trim_step,
        "weight_shift": _padded(np.array(adc.biases), "weight_shift"),
    }


def _converter_fields(circuits: Circuits) -> Fields:
    """Return what turns a converter's variables into its weights, as its model's ``mix`` does."""
    adc = circuits.adc
    if isinstance(adc, FlashModel):
        return _flash_fields(adc)
    if not isinstance(adc, AdcModel):
        return {}
    bit = np.arange(adc.bits, dtype=float)
    weight_error = adc.weight_error(bit) / adc.input_gain
    mismatch_error = adc.mismatch_error(bit) / adc.input_gain
    is_trimmed = circuits.calibration == "trim"
    return {
        "has_real_adc": True,
        "decisions": adc.decisions,
        "unit_mismatch": adc.sigmas.mismatch,
        "sampling_noise": adc.sigmas.sampling_noise,
        "comparator_noise": adc.comparator_noise,
        "adc_bias": adc.systematic_offset,
        "adc_trim_step": trim_step(adc_trim_range(adc), circuits.trim_bits) if is_trimmed else 0.0,
        "weight_scale": _padded(1 + mismatch_error, "weight_scale"),
        "weight_shift": _padded(2**bit * (weight_error - mismatch_error), "weight_shift"),
    }


def _converter_mixing(adc: ConverterModel | None) -> Floats:
    """Return what a sigma of each parameter but the capacitors adds, shape (parameters, bits + 1)."""
    if not isinstance(adc, AdcModel):
        return np.zeros((0, 0))
    nominal = np.column_stack(adc.mix(np.zeros((1, adc.freedom))))
    parameters = np.eye(adc.freedom)[adc.bits + 1 :]
    return np.column_stack(adc.mix(parameters)) - nominal


def _stacked(arrays: Sequence[Floats | Ints]) -> Any:
    """Return arrays of different shapes as one, filled up with zeros."""
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.array([np.pad(array, [(0, extra) for extra in shape - array.shape]) for array in arrays])


def _row_of_value(product: Product) -> Ints:
    rows, outputs = np.indices(product.placement.shape)
    row_of_value = np.full((product.output_columns, product.key_map.shape[0]), -1)
    row_of_value[outputs, product.placement] = rows
    return row_of_value


def describe_hardware(point: TrialPoint) -> Hardware:
    """Return a point's hardware. Each bank's TIA has an amplifier model, and its SACs have the next ones."""
    experiment, noise = point
    scheme = as_scheme(experiment.scheme)
    terms = scheme.decryption_terms
    surfaces = _Surfaces()
    banks = []
    amplifier_models: list[Fields] = []
    for index, (bank, circuits) in enumerate(experiment.banks_with_circuits):
        fields = _plan_fields(bank, index) | _column_fields(circuits, surfaces) | _converter_fields(circuits)
        banks.append(fields | {"tia": len(amplifier_models)})
        for model in (circuits.tia, *circuits.sac_models(len(bank.rounds))):
            amplifier_models.append(_amplifier_model(model, surfaces))

    products = [bank.product for bank in experiment.banks]
    key_map = vstack([product.key_map for product in products])
    input_map = vstack([product.input_map for product in products])
    cells = experiment.circuits[0]
    urns = (terms.key, terms.key_error, terms.operand, terms.operand_error, terms.ephemeral, terms.last_error)
    return Hardware(
        degree=scheme.operands.degree,
        input_modulus=scheme.operands.modulus,
        product_scale=1 / terms.divisor,
        urns=_urns(urns),
        banks=as_records(banks, BANK),
        placement=np.ascontiguousarray(products[0].placement.T, np.int64),
        row_of_value=_row_of_value(products[0]),
        codes=_stacked([bank.layout.encoding.codes for bank in experiment.banks]),
        key_map=_sparse_rows(key_map),
        bank_of_value=np.repeat(np.arange(len(products)), products[0].key_map.shape[0]),
        key_users=_sparse_rows(key_map.T),
        input_map=_sparse_rows(input_map),
        input_users=_sparse_rows(input_map.T),
        cell_model=as_records([_cell_model(cells, noise)], CELL_MODEL),
        error_tables=_error_tables(cells, noise),
        amplifier_models=as_records(amplifier_models, AMPLIFIER_MODEL),
        surfaces=as_records(surfaces.records, SURFACE),
        surface_values=np.array(surfaces.values, float),
        converter_mixing=_stacked([_converter_mixing(circuits.adc) for circuits in experiment.circuits]),
    )
