"""Presents the schema as flat, dotted keys such as ``cell.r_on``.

It reads and writes the value of one key, and builds a point's ``Settings`` from the values of many.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, get_args

from pydantic import BeforeValidator, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from xbarlab._base.values import read_fraction, read_temperature
from xbarlab._campaign.schema import Settings, Value
from xbarlab._campaign.schema.table import PARAMETER_KEY, KeyTable, SubcircuitKeys
from xbarlab._campaign.schema.value_types import OR_AUTO


def _list_keys() -> dict[str, FieldInfo]:
    keys = {}
    for name, field in Settings.model_fields.items():
        if name == "corner":
            continue
        if not isinstance(field.default, KeyTable):
            keys[name] = field
            continue
        table_class = type(field.default)
        for inner_name, inner_field in table_class.model_fields.items():
            if inner_name not in SubcircuitKeys.model_fields:
                keys[f"{name}.{inner_name}"] = inner_field
    return keys


KEYS = _list_keys()
"""This gives each key's field, in the schema's order. Subcircuits' parameters have no fixed keys."""
FOLLOWS = {
    "cell.off_programming_sigma": "cell.programming_sigma",
    "cell.off_read_sigma": "cell.read_sigma",
    "array.rows_per_read": "array.rows",
    "array.heavy_rows_per_read": "array.rows_per_read",
    "array.word_line_resistance": "array.wire_resistance",
    "array.bit_line_resistance": "array.wire_resistance",
    "sac.weight_sigma": "cell.programming_sigma",
}
"""Each of these keys takes another's value unless it is set. One that follows a follower comes after it."""
DEFAULTS: dict[str, Value] = {key: field.default for key, field in KEYS.items() if key not in FOLLOWS}
"""This gives the default of each key that follows no other."""
UNSWEPT_KEYS = ("trials", "max_failures", "chip_target")
"""These keys cannot be lists. They say how a point's trials are counted, and do not change its design."""
DESIGN_KEYS = (
    "scheme",
    "operation",
    "retry",
    "readout",
    "cell",
    "array",
    "tia",
    "sac",
    "hold",
    "adc",
    "gate",
    "ntt",
    "digital",
    "process",
)
"""A key that starts with one of these describes the hardware, and not how it is simulated or priced."""
RESISTANCE_KEYS = ("cell.r_on", "cell.r_off")
"""A cell model chooses these itself."""
PDK_KEYS = (
    "adc.bit_time",
    "adc.unit_capacitance",
    "process.supply",
    "process.mismatch",
    "process.nmos",
    "process.pmos",
    "process.length",
)
"""A PDK can give these other defaults."""
DATA_FILE_KEYS = ("cell.model", "column.samples", "tia.samples", "sac.samples", "adc.samples")
_SPICE_FILE_KEYS = (
    "cell.subcircuit",
    "tia.subcircuit",
    "tia.opamp",
    "sac.subcircuit",
    "adc.subcircuit",
    "process.library",
    "process.pdk",
)
FILE_KEYS = DATA_FILE_KEYS + _SPICE_FILE_KEYS
"""The values of these keys name files."""

_LIMIT_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
"""This words each of pydantic's limits for a message."""


def is_key(key: str) -> bool:
    """Return whether a dotted name is a key of the schema, or one for a subcircuit's parameter."""
    return key in KEYS or bool(PARAMETER_KEY.fullmatch(key))


def in_schema_order(keys: Iterable[str]) -> list[str]:
    """Return keys in the schema's order, followed by subcircuits' parameters in alphabetical order."""
    given = set(keys)
    schema_keys = [key for key in KEYS if key in given]
    parameter_keys = sorted(given - KEYS.keys())
    return schema_keys + parameter_keys


def _type_of(key: str) -> Any:
    """Return the annotated type of a key's values, or None for a name that is no key."""
    if parameter := PARAMETER_KEY.fullmatch(key):
        dict_type = SubcircuitKeys.model_fields[parameter["kind"]].annotation
        _, value_type = get_args(dict_type)
        return value_type
    if key in KEYS:
        return KEYS[key].rebuild_annotation()
    return None


def _readers_in(annotation: Any) -> Iterator[Callable[..., Any]]:
    """Yield the functions that read a type's values, with those of each member of a union."""
    for part in get_args(annotation):
        if isinstance(part, BeforeValidator):
            yield part.func
        else:
            yield from _readers_in(part)


def is_fraction(key: str) -> bool:
    """Return whether a key's values are fractions, which may be written as percentages."""
    return read_fraction in _readers_in(_type_of(key))


def _takes_auto(key: str) -> bool:
    return OR_AUTO.func in _readers_in(_type_of(key))


def unit_of(key: str) -> str:
    """Return the SI unit of a key's values, which is empty if they have none.

    >>> unit_of("tia.swing"), unit_of("process.temperature"), unit_of("array.rows")
    ('V', 'K', '')
    """
    for reader in _readers_in(_type_of(key)):
        if reader is read_temperature:
            return "K"
        if isinstance(reader, partial) and "unit" in reader.keywords:
            return reader.keywords["unit"]
    return ""


@cache
def _validator_of(key: str) -> TypeAdapter[Value]:
    return TypeAdapter(_type_of(key))


def _reason_for_refusal(key: str, error: ValidationError) -> str:
    """Return pydantic's first complaint about a key's value, as the rest of a sentence."""
    problem = error.errors()[0]
    for name, limit in problem.get("ctx", {}).items():
        if name in _LIMIT_WORDS:
            return f"must be {_LIMIT_WORDS[name]} {limit:g} {unit_of(key)}".rstrip()
    reason = problem["msg"].removeprefix("Value error, ")
    if _takes_auto(key):
        reason += ', or "auto"'
    return reason


def read_value(key: str, value: object) -> Value:
    """Return a key's value in its plain form, or raise ValueError with the reason why it is refused.

    >>> read_value("cell.r_on", "100k"), read_value("cell.read_sigma", "2%")
    (100000.0, 0.02)
    """
    try:
        return _validator_of(key).validate_python(value)
    except ValidationError as error:
        raise ValueError(_reason_for_refusal(key, error)) from None


def writable_value(key: str, value: Value) -> Value:
    """Return a value in a form that ``read_value`` reads back.

    That would refuse a bare fraction of 1 or more, and a bare temperature that could be in Celsius.

    >>> writable_value("cell.read_sigma", 1.5), writable_value("process.temperature", 77.0)
    ('150%', '77.0 K')
    """
    if unit_of(key) == "K" and value != "auto":
        return f"{value} K"
    if is_fraction(key) and value != "auto" and float(value) >= 1:
        return f"{100 * float(value):.15g}%"
    return value


def nest(values: Mapping[str, object]) -> dict[str, Any]:
    """Return values by dotted keys as tables within tables.

    >>> nest({"seed": 2, "cell.r_on": 1e5})
    {'seed': 2, 'cell': {'r_on': 100000.0}}
    """
    top_table: dict[str, Any] = {}
    for key, value in values.items():
        *table_names, name = key.split(".")
        table = top_table
        for table_name in table_names:
            table = table.setdefault(table_name, {})
        table[name] = value
    return top_table


def build_settings(values: Mapping[str, Value]) -> Settings:
    """Return the settings for values that ``read_value`` gave, with defaults and followers filled in."""
    all_values = DEFAULTS | dict(values)
    for key, leader in FOLLOWS.items():
        all_values.setdefault(key, all_values[leader])

    # The values are copied in, since to validate a plain value again could refuse it: see writable_value.
    defaults = Settings()
    fields = nest(all_values)
    for name, content in fields.items():
        if isinstance(content, dict):
            default_table = getattr(defaults, name)
            fields[name] = default_table.model_copy(update=content)
    return defaults.model_copy(update=fields)
