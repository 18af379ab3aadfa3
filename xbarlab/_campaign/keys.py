"""The schema as flat, dotted keys: reading a value for one, and building settings from many."""

from collections.abc import Iterable, Mapping
from functools import cache, reduce
from typing import Any, get_args

from pydantic import BeforeValidator, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from xbarlab._base.values import fraction, kelvin
from xbarlab._campaign.schema import AUTO, PARAMETER, Block, Settings, Table, Value


def _keys() -> dict[str, FieldInfo]:
    keys: dict[str, FieldInfo] = {}
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, Table):
            fields = type(field.default).model_fields
            keys |= {f"{name}.{key}": inner for key, inner in fields.items() if key not in Block.model_fields}
        else:
            keys[name] = field
    return keys


KEYS = _keys()
FOLLOWS = {
    "cell.off_programming_sigma": "cell.programming_sigma",
    "cell.off_read_sigma": "cell.read_sigma",
    "array.rows_per_read": "array.rows",
    "array.heavy_rows_per_read": "array.rows_per_read",
    "array.word_line_resistance": "array.wire_resistance",
    "array.bit_line_resistance": "array.wire_resistance",
    "sac.weight_sigma": "cell.programming_sigma",
}
"""Keys that take another's value unless they are set."""
DEFAULTS: dict[str, Value] = {key: field.default for key, field in KEYS.items() if key not in FOLLOWS}
UNSWEPT = ("trials", "max_failures", "chip_target")
RESISTANCES = ("cell.r_on", "cell.r_off")
DATA_FILES = ("cell.model", "column.samples", "tia.samples", "sac.samples", "adc.samples")
FILES = (
    *DATA_FILES,
    "cell.subcircuit",
    "tia.subcircuit",
    "sac.subcircuit",
    "adc.subcircuit",
    "process.library",
)


def is_key(key: str) -> bool:
    return key in KEYS or bool(PARAMETER.fullmatch(key))


def ordered(keys: Iterable[str]) -> list[str]:
    """In the schema's order, with subcircuits' parameters last."""
    given = set(keys)
    return [key for key in KEYS if key in given] + sorted(given - KEYS.keys())


def _type_of(key: str) -> Any:
    if parameter := PARAMETER.fullmatch(key):
        return get_args(Block.model_fields[parameter[2]].annotation)[1]
    return KEYS[key].rebuild_annotation() if key in KEYS else None


def _readers(annotation: Any) -> list[Any]:
    """The functions that read a type's values."""
    parts = get_args(annotation)
    return [part.func for part in parts if isinstance(part, BeforeValidator)] + [
        f for p in parts for f in _readers(p)
    ]


def is_fraction(key: str) -> bool:
    return fraction in _readers(_type_of(key))


def unit_of(key: str) -> str:
    """The SI unit of a key's values, or nothing."""
    units = (
        "K" if reader is kelvin else getattr(reader, "keywords", {}).get("unit")
        for reader in _readers(_type_of(key))
    )
    return next((unit for unit in units if unit), "")


@cache
def _adapter(key: str) -> TypeAdapter[Value]:
    return TypeAdapter(_type_of(key))


def read_value(key: str, value: object) -> Value:
    """The value in its plain form, or ValueError with the reason."""
    try:
        return _adapter(key).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        limits = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
        for name, limit in first.get("ctx", {}).items():
            if name in limits:
                raise ValueError(f"must be {limits[name]} {limit:g} {unit_of(key)}".rstrip()) from None
        automatic = ', or "auto"' * (AUTO.func in _readers(_type_of(key)))
        raise ValueError(first["msg"].removeprefix("Value error, ") + automatic) from None


def nest(values: Mapping[str, object]) -> dict[str, Any]:
    """Dotted keys as tables."""
    tables: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        reduce(lambda table, parent: table.setdefault(parent, {}), parents, tables)[name] = value
    return tables


def resolve(values: Mapping[str, Value]) -> Settings:
    """Settings from values that ``read_value`` gave, with defaults and followers filled in."""
    full = DEFAULTS | dict(values)
    for key, leader in FOLLOWS.items():
        full.setdefault(key, full[leader])
    tables = nest(full)
    for name, table in tables.items():
        if isinstance(table, dict):
            tables[name] = getattr(Settings(), name).model_copy(update=table)
    return Settings().model_copy(update=tables)


def writable(key: str, value: Value) -> Value:
    """A form that ``read_value`` reads back: a bare share of 1 or more would be refused."""
    if unit_of(key) == "K":
        return f"{value} K"
    return f"{100 * float(value):.15g}%" if is_fraction(key) and float(value) >= 1 else value
