"""The arrays of the local model. Compiled code can use only arrays and tuples, so objects are records.

A field called ``first_x``, with an ``end_x`` or a known length, gives a range of another array.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.mapping.adc_sizing import MAX_ADC_BITS, MAX_FLASH_CODE

Records = NDArray[Any]
Record = Any

_INTERNAL = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
internal = compiled(**_INTERNAL)
"""This compiles a function that Python cannot call. Unpacking the model for it would triple the time."""
inlined = compiled(**_INTERNAL, forceinline=True)
"""This compiles such a function into its callers. A call would copy the description of every array."""

ABSENT = -1
"""This index stands for no variable, node or tag. The last variable is always 0, so it can be read as one."""

ERROR_GRID = np.linspace(-40, 40, 16_001)
"""The distribution of each kind of error is tabulated at these standard normals."""


def _record_type(integers: str = "", floats: str = "", flags: str = "", **arrays: tuple[int, ...]) -> Any:
    """Return the type of a record whose fields have these names. ``arrays`` gives the shapes of others."""
    fields: list[Any] = [(name, np.int64) for name in integers.split()]
    fields += [(name, np.float64) for name in floats.split()]
    fields += [(name, np.float64, shape) for name, shape in arrays.items()]
    fields += [(name, np.bool_) for name in flags.split()]
    return np.dtype(fields, align=True)


# These describe a design. Most fields have the names that they have in the read plan and the fitted models.

BANK = _record_type(
    integers="""
        rows columns rows_per_read bit_slices key_bound modulus first_value first_row
        step bits top_code zero_code decisions
        transfer conductance_share noise_power_per_cell tia
    """,
    floats="""
        off_excess driver_share sensitivity_intercept sensitivity_slope spill residual_variance
        selector_sigma conductance_per_count leak_trim
        unit_mismatch sampling_noise comparator_noise comparator_offset adc_bias adc_trim_step
    """,
    flags="flip has_sacs clips is_fitted gated thermal_noise has_real_adc has_flash_adc",
    weight_scale=(MAX_ADC_BITS,),
    weight_shift=(MAX_FLASH_CODE,),
)
CELL_MODEL = _record_type(
    integers="devices read_devices",
    floats="""
        leak on_gain off_gain mean_log_drift log_drift_sigma stuck_on stuck_off
        on_read_variance off_read_variance tia_noise
    """,
)
AMPLIFIER_MODEL = _record_type(
    integers="gain bias offset_shape own_noise_variance noise_bandwidth",
    floats="linear_limit low_rail high_rail slope_step ideal_noise_bandwidth",
    flags="is_ideal",
    mixing=(3, 3),
)
SURFACE = _record_type(integers="first_value x_knots y_knots", floats="x_low x_scale y_low y_scale")


class ErrorTable(IntEnum):
    """The rows of ``Hardware.error_tables``."""

    ON_PROGRAMMING = 0
    OFF_PROGRAMMING = 1
    ON_READ = 2
    OFF_READ = 3
    SAC_WEIGHT = 4


class SparseRows(NamedTuple):
    """A sparse matrix, row by row."""

    starts: Ints
    columns: Ints
    values: Ints


class Hardware(NamedTuple):
    """All that the local model needs of a design."""

    degree: int
    """This is a power of two, so that a remainder is a mask."""
    input_modulus: int
    product_scale: float
    """This multiplies the products in the scheme's own noise."""
    urns: SparseRows
    """Row i has the values from which the i-th of the ``Coefficients`` is drawn."""
    banks: Records
    placement: Ints
    """This is the transpose of the products' placement, which all banks have in common."""
    row_of_value: Ints
    """This is the row in which each output column holds each value, or -1, shape (output columns, values)."""
    codes: Ints
    """This has each bank's encoding, shape (banks, values)."""
    key_map: SparseRows
    """The rows of this and of ``input_map`` are those of all banks in turn."""
    bank_of_value: Ints
    key_users: SparseRows
    """This is the transpose of ``key_map``."""
    input_map: SparseRows
    input_users: SparseRows
    cell_model: Records
    """This has one record."""
    error_tables: Floats
    amplifier_models: Records
    surfaces: Records
    surface_values: Floats
    converter_mixing: Floats
    """A sigma of a mismatch parameter adds this to each weight and, last, to the offset.

    The shape is (banks, parameters, bits + 1), filled up with zeros.
    """


# These describe a scenario.

LINE = _record_type(
    integers="""
        bank block first_row group_rows column output bit_slice on_cells amplifier first_read end_read
        first_programming first_drift first_stuck first_selector
    """,
    floats="load thermal_power",
    flags="is_reference flipped",
)
"""A line is one group of rows of one physical column, in one copy of the arrays."""
CELL = _record_type(floats="on transfer current fixed_error")
AMPLIFIER = _record_type(
    integers="node model first_variable",
    floats="""
        typical rest_load driven_load delivered_share gain_step offset_step
        offset loaded_offset gain_error trim_gain trim_offset
    """,
    flags="is_trimmed",
)
CONVERTER = _record_type(
    integers="bank first_variable parameters", floats="offset", weights=(MAX_FLASH_CODE,)
)
READ = _record_type(
    integers="node line attempt cycle reference residual cell_noise circuit_noise first_cell_noise",
    floats="active count current fixed_error on_power off_power on_errors off_errors noise_sigmas",
)
"""Its first floats are sums over the driven rows. The last is its whole normal noise, in sigmas."""
SUM = _record_type(integers="amplifier noise relative_noise", floats="noise_sigma")
CONVERSION = _record_type(
    integers="""
        bank source line converter first_noise first_decision tag direction least_clipping
        least_count most_count
    """,
    floats="gain level",
)
"""Each pass of a vote has its own. ``gain`` is its share of the weight in its tag's score.

Its normals are the sampling noise, and then the comparator's from the bit ``first_decision`` up and around.
A misread belongs to its tag only from ``least_count`` to ``most_count``.
"""
NODE = _record_type(
    integers="kind item first_input end_input first_user end_user tag",
    floats="weight value exact",
    flags="is_queued",
)
"""``item`` is its index among the records of its kind. With a tag, weight * value adds to the score."""
INPUT = _record_type(integers="node error", floats="weight")
TAG = _record_type(integers="kind ciphertext bit", floats="offset noise_gain own_noise score")
"""A tag is one cause of failure. If that is a sum, its score includes ``offset + noise_gain * own_noise``."""
ATTEMPT = _record_type(integers="ciphertext rotation")
MOVE = _record_type(integers="kind variable size owner position first_user end_user", floats="rate credit")
"""A move changes one variable, or the normals of ``size`` adjacent rows, ``rate`` times in a sweep.

The ``owner`` is the ciphertext, line or read that has the variable, and ``position`` its coefficient or row.
"""


class NodeKind(IntEnum):
    """The kinds of node."""

    AMPLIFIER = 0
    CONVERTER = 1
    READ = 2
    SUM = 3
    CONVERSION = 4
    VOTE = 5


class MoveKind(IntEnum):
    """The kinds of variable. The first six are the ``Coefficients``."""

    KEY = 0
    KEY_ERROR = 1
    OPERAND = 2
    OPERAND_ERROR = 3
    EPHEMERAL = 4
    LAST_ERROR = 5
    CIRCUIT = 6
    """This is a normal that some nodes read."""
    CELL = 7
    """This is a normal behind a cell's fixed error."""
    CELL_NOISE = 8
    """This is a normal behind one device's error in one read."""
    STUCK = 9


class Stuck(IntEnum):
    """The values of a device's ``STUCK`` variable."""

    NOT = 0
    ON = 1
    OFF = 2


class Network(NamedTuple):
    """The local model of one scenario, with its present state."""

    variables: Floats
    first_coefficient: Ints
    """The variables of each of the ``Coefficients`` start here, shape (ciphertexts, 6)."""
    moves: Records
    cell_reaches: Floats
    """A move of a cell's normal steps by up to one of these. For a reach of 0 it draws the normal anew."""
    circuit_reaches: Floats
    attempts: Records
    tags: Records
    tempering: Floats
    """This has the strength of the penalty on each kind of tag, and then the softness of the thresholds."""

    stored_codes: Ints
    """This has the code of each row of the key map."""
    operands: Ints
    """This has each attempt's rotated input, shape (attempts, coefficients)."""
    row_values: Ints
    """This is what it puts on each row, shape (attempts, rows of all banks)."""
    driven_reads: Ints
    """Each such row drives the reads in this range of ``links``, shape (attempts, rows of all banks, 2)."""
    key_reaches_line: Bools
    """This has the shape (coefficients, lines)."""

    lines: Records
    cells: Records
    """This has the shape (lines, rows of a group)."""
    amplifiers: Records
    converters: Records
    reads: Records
    sums: Records
    conversions: Records
    nodes: Records
    inputs: Records
    links: Ints
    """This holds all the lists of users and of reads."""

    queue: Ints
    """This is a ring of the nodes that must be evaluated again."""
    queue_ends: Ints
    trial_values: Floats
    scratch_codes: Ints
    """This and the next have room for a value in each row of an array, the next in each of its three rows."""
    scratch: Floats


SOFTNESS = 3
"""This is the index of the softness in ``Network.tempering``."""
