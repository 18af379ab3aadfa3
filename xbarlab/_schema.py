"""Every campaign key: its type, its limits, its default and its meaning."""

from collections.abc import Iterable, Mapping
from functools import cache, partial, reduce
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from device_models._variation import LAWS
from saber_link._compiler import ENCODINGS, MAX_ADC_BITS, MULTIPLIERS, READOUTS
from saber_link._crc import CRCS
from saber_link._schemes import SCHEMES
from saber_link._trials import POLICIES
from xbarlab._values import choice, fraction, quantity, switch, whole

Value = bool | int | float | str


def _in(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(quantity, unit=unit))


def _one_of(options: Iterable[str]) -> BeforeValidator:
    return BeforeValidator(partial(choice, options=tuple(options)))


def _crc_width(value: object) -> int:
    return int(choice(whole(value), map(str, [0, *CRCS])))


_AUTO = BeforeValidator(lambda value: "auto" if str(value).strip().lower() == "auto" else value)
Whole = Annotated[int, BeforeValidator(whole)]
Switch = Annotated[bool, BeforeValidator(switch)]
Sigma = Annotated[float, BeforeValidator(fraction), Field(ge=0, le=10)]
Ohms = Annotated[float, _in("Ω"), Field(ge=1, le=1e24)]
WireOhms = Annotated[float, _in("Ω"), Field(ge=0, le=1e6)]
Volts = Annotated[float, _in("V"), Field(ge=1e-3, le=10)]
VoltsRms = Annotated[float, _in("V"), Field(ge=0, le=0.1)]
Level = Annotated[str, _one_of(["behavioural", "ideal"])]


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, protected_namespaces=()
    )


class _Cell(_Table):
    r_on: Ohms = 1e6
    """Resistance of an ON cell, ohms."""
    r_off: Ohms = 1e8
    """Resistance of an OFF cell, ohms."""
    selector: Annotated[str, _one_of(["none"])] = "none"
    """Access device: none."""
    distribution: Annotated[str, _one_of(LAWS)] = "normal"
    """Law of the conductance errors: normal, uniform or lognormal."""
    programming_sigma: Sigma = 0.0
    """Standard deviation of conductance over its target, drawn once per programmed cell."""
    read_sigma: Sigma = 0.0
    """The same, drawn per cell on every read."""
    off_programming_sigma: Sigma = 0.0
    """For OFF cells."""
    off_read_sigma: Sigma = 0.0
    """For OFF cells."""
    thermal_noise: Switch = True
    """Johnson noise of the cells, their wires and the SAC's cells."""


class _Array(_Table):
    rows: Annotated[Whole, Field(ge=2, le=1024)] = 128
    """Rows of one array."""
    columns: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Columns of one array."""
    rows_per_read: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Rows that are driven together."""
    read_voltage: Volts = 0.2
    """On an active row, volts."""
    read_time: Annotated[float, _in("s"), Field(ge=1e-10, le=1e-3)] = 11e-9
    """Length of a read, seconds. What is left after tia.settling_time is averaged."""
    wire_resistance: WireOhms = 1.0
    """Per cell pitch, ohms."""
    word_line_resistance: WireOhms = 1.0
    """Per cell pitch, ohms."""
    bit_line_resistance: WireOhms = 1.0
    """Per cell pitch, ohms."""
    wire_capacitance: Annotated[float, _in("F"), Field(ge=0, le=1e-12)] = 0.2e-15
    """Of the bit line per cell pitch, farads."""
    encoding: Annotated[str, _one_of(ENCODINGS)] = "twos-complement"
    """How a key coefficient becomes cells: twos-complement."""
    flip: Switch = True
    """Store a column's group of rows inverted when over half of it is ON."""
    multiplier: Annotated[str, _one_of(MULTIPLIERS)] = "schoolbook"
    """Polynomial multiplier: schoolbook."""


class _Readout(_Table):
    design: Annotated[str, _one_of(READOUTS)] = "column"
    """column (each is converted), sac-basic (a cycle's planes are summed first) or sac-all (all is)."""
    calibration: Annotated[str, _one_of(["trim", "reference", "none"])] = "trim"
    """trim (gain and offset per block), reference (an all-OFF column is subtracted) or none."""
    trim_bits: Annotated[Whole, Field(ge=1, le=24)] = 8
    """Resolution of each trim."""
    skip_dead_reads: Switch = True
    """Leave out reads whose weight is a multiple of the modulus."""


class _Tia(_Table):
    level: Level = "behavioural"
    """behavioural or ideal. It covers the SACs' amplifiers too."""
    noise_sigma: Sigma = 0.0
    """Extra noise relative to the output, per read."""
    gain: Annotated[float, _in(""), Field(ge=10, le=1e9)] = 2000.0
    """The op-amp's open-loop gain, as a ratio."""
    bandwidth: Annotated[float, _in("Hz"), Field(ge=1e4, le=1e12)] = 2e9
    """The op-amp's unity-gain frequency, hertz."""
    swing: Volts = 0.6
    """Largest output, volts."""
    offset_sigma: VoltsRms = 0.5e-3
    """Input offset, drawn once per amplifier, volts."""
    noise_density: Annotated[float, _in("V/√Hz"), Field(ge=0, le=1e-5)] = 2e-9
    """The op-amp's input noise, volts per root hertz."""
    feedback_resistance: Annotated[Ohms | Literal["auto"], _AUTO] = "auto"
    """Ohms. auto puts the largest read of a whole column at 80% of the swing."""
    settling_time: Annotated[float, _in("s"), Field(ge=0, le=1e-3)] = 2e-9
    """The first part of a read, which is not averaged, seconds."""


class _Sac(_Table):
    weight_sigma: Sigma = 0.0
    """Error of a weight, drawn once per SAC cell."""
    unit_resistance: Ohms = 32e3
    """Of a cell with weight 1, ohms."""


class _Adc(_Table):
    level: Level = "behavioural"
    """behavioural or ideal."""
    step: Annotated[Annotated[Whole, Field(ge=1, le=2**20)] | Literal["auto"], _AUTO] = "auto"
    """ON-cell currents per code. auto is 1, but coarser after sac-all in a real ADC."""
    bits: Annotated[Annotated[Whole, Field(ge=1, le=MAX_ADC_BITS)] | Literal["auto"], _AUTO] = "auto"
    """auto is enough never to clip at that step."""
    columns_per_adc: Annotated[Whole, Field(ge=1, le=1024)] = 8
    """Neighbouring columns, or SACs, that share a converter and its errors."""
    unit_capacitance: Annotated[float, _in("F"), Field(ge=1e-17, le=1e-10)] = 5e-15
    """The DAC's smallest capacitor, farads. It sets the kT/C noise."""
    mismatch_sigma: Annotated[Sigma, Field(le=0.15)] = 0.005
    """Of a unit capacitor, relative, drawn once per converter."""
    parasitic: Sigma = 0.05
    """Top-plate capacitance to ground, as a share of the DAC's."""
    offset_sigma: VoltsRms = 1e-3
    """Comparator offset, drawn once per converter, volts."""
    comparator_noise: VoltsRms = 0.2e-3
    """Drawn for each decision, volts rms."""


class _Model(_Table):
    kind: Annotated[str, _one_of(["lookup", "regression", "ideal"])] = "lookup"
    """lookup or regression, fitted to ngspice samples; or ideal, where only the relative sigmas act."""
    samples: Annotated[Whole, Field(ge=200, le=200_000)] = 2000
    """ngspice samples per block."""
    timeout: Annotated[float, _in("s"), Field(gt=0, le=86_400)] = 60.0
    """Seconds after which a simulation is counted as hung."""


class _Retry(_Table):
    max: Annotated[Whole, Field(ge=0, le=100)] = 3
    """Retries after a failed CRC."""
    policy: Annotated[str, _one_of(POLICIES)] = "repeat"
    """repeat (the same ciphertext), resend (a new one) or rotate (the same, times a power of x)."""
    crc_bits: Annotated[int, BeforeValidator(_crc_width)] = 32
    """Inside the message: 4, 8, 12, 16, 24, 32 or 64; 0 detects nothing."""


class Settings(_Table):
    """One point of a campaign."""

    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 1
    """Fixes every result."""
    architecture: Annotated[str, _one_of(["crossbar"])] = "crossbar"
    """The engine: crossbar."""
    scheme: Annotated[str, _one_of(SCHEMES)] = "saber"
    """lightsaber, saber or firesaber."""
    operation: Annotated[str, _one_of(["decrypt"])] = "decrypt"
    """What runs on the crossbar: decrypt."""
    trials: Annotated[Whole, Field(ge=1, le=10**8)] = 10_000
    """Decryptions per point."""
    decryptions_per_chip: Annotated[Whole, Field(ge=1, le=10**6)] = 1
    """Then a new key is programmed into a new chip."""
    cell: _Cell = _Cell()
    array: _Array = _Array()
    readout: _Readout = _Readout()
    tia: _Tia = _Tia()
    sac: _Sac = _Sac()
    adc: _Adc = _Adc()
    model: _Model = _Model()
    retry: _Retry = _Retry()

    def __getitem__(self, key: str) -> Value:
        value: Any = self
        return reduce(getattr, key.split("."), value)


def _keys() -> dict[str, FieldInfo]:
    keys: dict[str, FieldInfo] = {}
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, _Table):
            keys |= {f"{name}.{key}": inner for key, inner in type(field.default).model_fields.items()}
        else:
            keys[name] = field
    return keys


KEYS = _keys()
FOLLOWS = {
    "cell.off_programming_sigma": "cell.programming_sigma",
    "cell.off_read_sigma": "cell.read_sigma",
    "array.rows_per_read": "array.rows",
    "array.word_line_resistance": "array.wire_resistance",
    "array.bit_line_resistance": "array.wire_resistance",
    "sac.weight_sigma": "cell.programming_sigma",
}
"""Keys that take another's value unless they are set."""
DEFAULTS: dict[str, Value] = {key: field.default for key, field in KEYS.items() if key not in FOLLOWS}
UNSWEPT = ("trials",)


def is_fraction(key: str) -> bool:
    return key in KEYS and any(getattr(part, "func", None) is fraction for part in KEYS[key].metadata)


def unit_of(key: str) -> str:
    """The SI unit of a key's values, or nothing."""
    annotation = KEYS[key].rebuild_annotation() if key in KEYS else None
    parts = [
        *get_args(annotation),
        *(part for union in get_args(annotation)[:1] for a in get_args(union) for part in get_args(a)),
    ]
    units = (getattr(getattr(part, "func", None), "keywords", {}).get("unit") for part in parts)
    return next((unit for unit in units if unit), "")


@cache
def _adapter(key: str) -> TypeAdapter[Value]:
    return TypeAdapter(Annotated[KEYS[key].annotation, *KEYS[key].metadata])  # type: ignore[arg-type]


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
        automatic = ', or "auto"' * (_AUTO in KEYS[key].metadata)
        raise ValueError(first["msg"].removeprefix("Value error, ") + automatic) from None


def nest(values: Mapping[str, object]) -> dict[str, Any]:
    """Dotted keys as tables."""
    tables: dict[str, Any] = {}
    for key, value in values.items():
        table, _, name = key.rpartition(".")
        (tables.setdefault(table, {}) if table else tables)[name] = value
    return tables


def resolve(values: Mapping[str, Value]) -> Settings:
    """Settings from values that ``read_value`` gave, with defaults and followers filled in."""
    full = DEFAULTS | dict(values)
    tables = nest({key: full[leader] for key, leader in FOLLOWS.items()} | full)
    for name, table in tables.items():
        if isinstance(table, dict):
            tables[name] = getattr(Settings(), name).model_copy(update=table)
    return Settings().model_copy(update=tables)


def writable(key: str, value: Value) -> Value:
    """A form that ``read_value`` reads back: a bare share of 1 or more would be refused."""
    return f"{100 * float(value):.15g}%" if is_fraction(key) and float(value) >= 1 else value
