"""Every campaign key: its type, its limits, its default and its meaning."""

import re
from collections.abc import Iterable
from functools import partial, reduce
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from device_models.distributions import DISTRIBUTIONS
from logic_pim.arithmetic import REDUCTIONS
from logic_pim.pipeline import PIPELINES
from saber_link.costs.components import FIGURES, PRECISIONS
from saber_link.costs.digital import CHIPS
from saber_link.mapping.adc_sizing import MAX_ADC_BITS
from saber_link.mapping.design import READOUTS
from saber_link.mapping.encodings import ENCODINGS
from saber_link.mapping.multipliers import MULTIPLIERS
from saber_link.schemes.crc import CRCS
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.registry import SCHEMES
from xbarlab._base.values import choice, fraction, kelvin, label, path, quantity, switch, whole, word

Value = bool | int | float | str


def _in(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(quantity, unit=unit))


def _one_of(options: Iterable[str]) -> BeforeValidator:
    return BeforeValidator(partial(choice, options=tuple(options)))


def _whole_of(options: Iterable[int]) -> BeforeValidator:
    names = tuple(map(str, options))
    return BeforeValidator(lambda value: int(choice(whole(value), names)))


def _odd(value: object) -> int:
    if whole(value) % 2 == 0:
        raise ValueError("must be odd, so that a vote cannot tie")
    return whole(value)


AUTO = BeforeValidator(lambda value: "auto" if str(value).strip().lower() == "auto" else value)
Whole = Annotated[int, BeforeValidator(whole)]
Switch = Annotated[bool, BeforeValidator(switch)]
Sigma = Annotated[float, BeforeValidator(fraction), Field(ge=0, le=10)]
Ohms = Annotated[float, _in("Ω"), Field(ge=1, le=1e24)]
WireOhms = Annotated[float, _in("Ω"), Field(ge=0, le=1e6)]
Volts = Annotated[float, _in("V"), Field(ge=1e-3, le=10)]
VoltsRms = Annotated[float, _in("V"), Field(ge=0, le=0.1)]
Seconds = Annotated[float, _in("s"), Field(ge=0, le=1e-3)]
Level = Annotated[str, _one_of(["behavioural", "transistor", "ideal"])]
File = Annotated[str, BeforeValidator(path)]
Name = Annotated[str, BeforeValidator(word)]
Share = Annotated[Sigma, Field(le=1)]


PARAMETER = re.compile(
    r"(cell|tia|sac|adc)\.(parameters|parameter_sigmas|absolute_sigmas)\.([a-z_][a-z0-9_]*)"
)
"""Keys that pass a value, or a sigma, to a parameter of a block's subcircuit."""


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, protected_namespaces=()
    )


class Block(Table):
    parameters: dict[str, Annotated[float, _in("")]] = {}
    parameter_sigmas: dict[str, Sigma] = {}
    absolute_sigmas: dict[str, Annotated[float, _in(""), Field(ge=0)]] = {}


class _Cell(Block):
    model: File = ""
    """A file from `import-cells`, or the preset milo or wan. It replaces resistances, sigmas and drift."""
    on_level: Annotated[str, BeforeValidator(label)] = "auto"
    """The level of that file that ON cells have. auto is its highest common one."""
    off_level: Annotated[str, BeforeValidator(label)] = "auto"
    """The same for OFF cells. auto is its lowest."""
    r_on: Ohms = 1e6
    """Resistance of an ON cell, ohms."""
    r_off: Ohms = 1e8
    """Resistance of an OFF cell, ohms."""
    selector: Annotated[str, _one_of(["none", "transistor"])] = "none"
    """Access device: none, or transistor for 1T1R."""
    subcircuit: File = ""
    """A file with your own selector, or your own whole cell."""
    distribution: Annotated[str, _one_of(DISTRIBUTIONS)] = "normal"
    """Law of the conductance errors: normal, uniform or lognormal."""
    programming_sigma: Sigma = 0.0
    """Standard deviation of conductance over its target, drawn once per programmed cell."""
    read_sigma: Sigma = 0.0
    """The same, drawn per cell on every read."""
    off_programming_sigma: Sigma = 0.0
    """For OFF cells."""
    off_read_sigma: Sigma = 0.0
    """For OFF cells."""
    sigma_scale: Annotated[float, _in(""), Field(ge=0, le=1000)] = 1.0
    """A factor on those four sigmas and on sac.weight_sigma, or on those of cell.model."""
    per_bit: Annotated[Whole, Field(ge=1, le=64)] = 1
    """Cells that hold one bit, side by side with their bit lines joined. Other keys describe one of them."""
    verify_tolerance: Share = 0.0
    """A cell that misses its target by more than this share is written again; 0 for no verifying."""
    thermal_noise: Switch = True
    """Johnson noise of the cells, their wires and the SAC's cells."""
    nonlinearity: Annotated[float, _in(""), Field(ge=0, le=10)] = 0.0
    """Current goes as sinh(nonlinearity × V / read voltage); 0 is linear."""
    stuck_on: Share = 0.0
    """Share of cells that are ON whatever was programmed."""
    stuck_off: Share = 0.0
    """The same for OFF."""
    age: Annotated[float, _in("s"), Field(ge=0, le=1e10)] = 1.0
    """Seconds since programming. Conductance goes as age to the power of minus the cell's exponent."""
    drift_exponent: Annotated[float, _in(""), Field(ge=-0.2, le=0.2)] = 0.0
    """The mean of that exponent."""
    drift_sigma: Annotated[float, _in(""), Field(ge=0, le=0.2)] = 0.0
    """Its standard deviation between cells."""


class _Column(Table):
    samples: File = ""
    """A table from another simulator, in place of ngspice's samples of the column."""


class _Array(Table):
    rows: Annotated[Whole, Field(ge=2, le=1024)] = 128
    """Rows of one array."""
    columns: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Columns of one array."""
    rows_per_read: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Rows that are driven together."""
    heavy_rows_per_read: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """The same for heavy reads. If fewer, they get arrays of their own."""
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
    driver_resistance: WireOhms = 0.0
    """Of each word line's driver, ohms."""
    wire_capacitance: Annotated[float, _in("F"), Field(ge=0, le=1e-12)] = 0.2e-15
    """Of the bit line per cell pitch, farads."""
    encoding: Annotated[str, _one_of(ENCODINGS)] = "twos-complement"
    """How a key coefficient becomes cells: twos-complement, offset or differential."""
    flip: Switch = True
    """Store a column's group of rows inverted when over half of it is ON."""
    multiplier: Annotated[str, _one_of(MULTIPLIERS)] = "schoolbook"
    """schoolbook, karatsuba-2 or -4, kina, toom-cook-4, toom-cook-4-karatsuba-2, striding-toom-cook-4."""


class _Readout(Table):
    design: Annotated[str, _one_of(READOUTS)] = "column"
    """column (each is converted), or summed first: sac-basic, sac-2x to sac-5x, sac-all or cascade."""
    calibration: Annotated[str, _one_of(["trim", "reference", "none"])] = "trim"
    """trim (gain and offset per block), reference (an all-OFF column is subtracted) or none."""
    trim_bits: Annotated[Whole, Field(ge=1, le=24)] = 8
    """Resolution of each trim."""
    skip_dead_reads: Switch = True
    """Leave out reads whose weight is a multiple of the modulus."""
    heavy_weight: Annotated[Whole, Field(ge=1, le=2**20)] = 32
    """A read is heavy if a miss of one moves a coefficient of the product by at least this much."""
    votes: Annotated[int, BeforeValidator(_odd), Field(ge=1, le=15)] = 1
    """Times that each heavy read is made. The median counts."""


class _Tia(Block):
    level: Level = "behavioural"
    """behavioural, transistor or ideal. It covers the SACs' amplifiers and the hold too."""
    subcircuit: File = ""
    """A file with your own TIA."""
    samples: File = ""
    """A table from another simulator, in place of ngspice's samples of the TIA."""
    noise_sigma: Sigma = 0.0
    """Extra noise relative to the output, per read."""
    gain: Annotated[float, _in(""), Field(ge=10, le=1e9)] = 2000.0
    """The behavioural op-amp's open-loop gain, as a ratio."""
    bandwidth: Annotated[float, _in("Hz"), Field(ge=1e4, le=1e12)] = 2e9
    """The behavioural op-amp's unity-gain frequency, hertz."""
    swing: Annotated[Volts | Literal["auto"], AUTO] = "auto"
    """Largest output, volts. auto is 0.6 if behavioural, else 35% of the supply."""
    offset_sigma: VoltsRms = 0.5e-3
    """The behavioural op-amp's input offset, drawn once per amplifier, volts."""
    noise_density: Annotated[float, _in("V/√Hz"), Field(ge=0, le=1e-5)] = 2e-9
    """The behavioural op-amp's input noise at 27 C, volts per root hertz."""
    feedback_resistance: Annotated[Ohms | Literal["auto"], AUTO] = "auto"
    """Ohms. auto puts the largest read of a whole column at 80% of the swing."""
    settling_time: Annotated[Seconds | Literal["auto"], AUTO] = "auto"
    """The first part of a read, which is not averaged, seconds. auto is 2 ns if behavioural, else 4 ns."""


class _Sac(Block):
    weight_sigma: Sigma = 0.0
    """Error of a weight, drawn once per SAC cell; and of each write to a cascade's buffer."""
    unit_resistance: Ohms = 32e3
    """Of a cell with weight 1, ohms."""
    subcircuit: File = ""
    """A file with your own TIA for the SACs, if it is not the columns'."""
    samples: File = ""
    """A table from another simulator, in place of ngspice's samples of the SAC."""


class _Hold(Table):
    gain_error: Annotated[float, BeforeValidator(fraction), Field(ge=-0.5, le=0.5)] = 0.0
    """Of the sample-and-hold after each TIA and SAC, relative."""
    offset_sigma: VoltsRms = 0.0
    """Its pedestal, drawn once per circuit, volts."""
    capacitance: Annotated[float, _in("F"), Field(ge=0, le=1e-9)] = 0.0
    """Sets its kT/C noise, farads; 0 for none."""


class _Process(Table):
    temperature: Annotated[float, BeforeValidator(kelvin), Field(ge=4, le=600)] = 300.15
    """Kelvin, or as "85 C"."""
    supply: Volts = 1.0
    """Of transistor-level circuits, volts."""
    mismatch: Annotated[float, _in("V·m"), Field(ge=0, le=1e-7)] = 2.5e-9
    """Pelgrom's coefficient for thresholds, volt metres: 2.5e-9 is 2.5 mV·µm."""
    library: File = ""
    """A file of transistor models, in place of the built-in card."""
    corner: Name = ""
    """Its .lib section, if it has sections."""
    nmos: Name = ""
    """Its model or subcircuit that the built-in circuits should use."""
    pmos: Name = ""
    """Likewise."""
    length: Annotated[float, _in("m"), Field(gt=0, le=10)] = 32e-9
    """The least gate length, in the library's unit. Built-in circuits are sized in it."""


class _Adc(Block):
    level: Level = "behavioural"
    """behavioural, transistor or ideal."""
    subcircuit: File = ""
    """A file with your own whole converter, or your own latched comparator."""
    samples: File = ""
    """A table from another simulator, in place of ngspice's samples of the ADC."""
    bit_time: Annotated[float, _in("s"), Field(ge=1e-10, le=1e-7)] = 1e-9
    """For each decision, seconds. MOS switches get a third of it to settle."""
    step: Annotated[Annotated[Whole, Field(ge=1, le=2**20)] | Literal["auto"], AUTO] = "auto"
    """ON-cell currents per code. auto is 1, but coarser for a real ADC after a decryption's whole sum."""
    bits: Annotated[Annotated[Whole, Field(ge=1, le=MAX_ADC_BITS)] | Literal["auto"], AUTO] = "auto"
    """auto is enough never to clip at that step."""
    columns_per_adc: Annotated[Whole, Field(ge=1, le=1024)] = 8
    """Neighbouring columns, or SACs, that share a converter and its errors."""
    sharing: Switch = False
    """Pool the converters of a bank of arrays, and start its blocks on different cycles."""
    precision: Annotated[str, _one_of(PRECISIONS)] = "full"
    """For costs: full, modulo (top bits are resolved and dropped) or modulo-published (not resolved)."""
    unit_capacitance: Annotated[float, _in("F"), Field(ge=1e-17, le=1e-10)] = 5e-15
    """The DAC's smallest capacitor, farads. It sets the kT/C noise."""
    mismatch_sigma: Annotated[Sigma, Field(le=0.15)] = 0.005
    """Of a unit capacitor, relative, drawn once per converter."""
    parasitic: Sigma = 0.05
    """Top-plate capacitance to ground, as a share of the DAC's."""
    offset_sigma: VoltsRms = 1e-3
    """The behavioural comparator's offset, drawn once per converter, volts."""
    comparator_noise: VoltsRms = 0.2e-3
    """Drawn for each decision, or each conversion of your own converter, volts rms."""


class _Gate(Table):
    voltage: Volts = 1.0
    """Across a NOR or a NOT, volts."""
    set_voltage: Volts = 3.0
    """Sets an output cell to 1 before its gate, volts."""
    cycle_time: Annotated[float, _in("s"), Field(ge=1e-11, le=1e-3)] = 1.1e-9
    """Of either pulse, seconds."""
    memristor_sigma: Annotated[Sigma, Field(le=0.5)] = 0.0
    """Of both resistances, thresholds and rates, each lognormal and drawn for every cell of every gate."""
    transistor_sigma: Annotated[Sigma, Field(le=0.5)] = 0.0
    """Likewise, of each driver's width and threshold."""
    runs: Annotated[Whole, Field(ge=10, le=1_000_000)] = 500
    """Monte Carlo runs of each input pattern, for the data sheet."""
    driver_width: Annotated[float, _in(""), Field(ge=0, le=1e5)] = 200.0
    """A row's share of an n-type driver, in process.length; p-types are thrice that. 0 is perfect."""
    select_voltage: Volts = 2.0
    """From gate to source of a driver, volts."""
    r_on: Ohms = 1e3
    """The VTEAM memristor's resistance as a 1, ohms."""
    r_off: Ohms = 300e3
    """As a 0, ohms."""
    v_on: Annotated[float, _in("V"), Field(ge=-10, le=-1e-3)] = -1.5
    """Its threshold towards 1, volts."""
    v_off: Volts = 0.3
    """Towards 0, volts."""
    k_on: Annotated[float, _in(""), Field(lt=0)] = -216.2
    """Its rate towards 1, metres a second."""
    k_off: Annotated[float, _in(""), Field(gt=0)] = 0.091
    """Towards 0, metres a second."""
    alpha_on: Annotated[float, _in(""), Field(ge=1, le=12)] = 4.0
    """The power of its overdrive towards 1."""
    alpha_off: Annotated[float, _in(""), Field(ge=1, le=12)] = 4.0
    """Towards 0."""
    thickness: Annotated[float, _in("m"), Field(gt=0, le=1)] = 3e-9
    """The range of its state, metres."""


class _Ntt(Table):
    degree: Annotated[int, _whole_of(1 << n for n in range(4, 16))] = 256
    """Of logic-pim's polynomials: a power of two from 16 to 32768."""
    modulus: Annotated[Annotated[int, _whole_of(REDUCTIONS)] | Literal["auto"], AUTO] = "auto"
    """7681, 12289 or 786433. auto is the first up to degree 256, and the second up to 1024."""
    pipeline: Annotated[str, _one_of(PIPELINES)] = "cryptopim"
    """For costs: cryptopim, naive or area-efficient."""
    products: Annotated[Whole, Field(ge=1, le=1000)] = 1
    """Polynomial products in one operation."""


class _Digital(Table):
    chip: Annotated[str, _one_of(CHIPS)] = "saber-parallel-28nm"
    """saber-parallel-28nm, -40nm, -65nm; saber-serial-65nm; saber-low-power-10mhz, -160mhz; kina."""
    columns: Annotated[Whole, Field(ge=1, le=256)] = 2
    """KINA's u, the columns that it takes in a cycle: 1, 2, 4, 8 or 16."""


class _Model(Table):
    kind: Annotated[str, _one_of(["lookup", "regression", "ideal", "conjecture"])] = "lookup"
    """lookup or regression, fitted to ngspice; ideal, where only relative sigmas act; or conjecture."""
    samples: Annotated[Whole, Field(ge=200, le=200_000)] = 2000
    """ngspice samples per block."""
    timeout: Annotated[float, _in("s"), Field(gt=0, le=86_400)] = 60.0
    """Seconds after which a simulation is counted as hung."""
    validation_reads: Annotated[Whole, Field(ge=40, le=100_000)] = 400
    """Chained ngspice runs for each design that `validate` checks."""


class _Retry(Table):
    max: Annotated[Whole, Field(ge=0, le=100)] = 3
    """Retries after a failed CRC."""
    policy: Annotated[str, _one_of(POLICIES)] = "repeat"
    """repeat (the same ciphertext), resend (a new one) or rotate (the same, times a power of x)."""
    crc_bits: Annotated[int, _whole_of([0, *CRCS])] = 32
    """Inside the message: 4, 8, 12, 16, 24, 32 or 64; 0 detects nothing. A KEM needs none."""


class _Use(Table):
    energies: Annotated[str, _one_of(["components", "ngspice"])] = "components"
    """components (the figures below), or ngspice for the columns and every transistor-level block."""
    node_nm: Annotated[float, _in(""), Field(gt=0)] = 32.0
    """The process that those figures are for. It is only a label."""
    operations_per_day: Annotated[float, _in(""), Field(gt=0)] = 1e5
    """For the lifetime."""
    keys_per_day: Annotated[float, _in(""), Field(ge=0)] = 86_400.0
    """New secret keys, for the lifetime."""


def _figure(value: float, unit: str, meaning: str) -> Any:
    return Annotated[float, _in(unit), Field(gt=0, description=meaning)], value


_Cost = create_model("_Cost", __base__=_Use, **{name: _figure(*own) for name, own in FIGURES.items()})


class Settings(Table):
    """One point of a campaign."""

    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 1
    """Fixes every result."""
    architecture: Annotated[str, _one_of(["crossbar", "logic-pim", "digital"])] = "crossbar"
    """crossbar, logic-pim (with the gate and ntt keys) or digital (a published chip)."""
    scheme: Annotated[str, _one_of(SCHEMES)] = "saber"
    """lightsaber, saber, firesaber, ml-kem-512, ml-kem-768, ml-kem-1024, rblwe-256 or rblwe-512."""
    operation: Annotated[str, _one_of(OPERATIONS)] = "decrypt"
    """What runs on the crossbar: decrypt, encrypt, encapsulate or decapsulate."""
    trials: Annotated[Whole, Field(ge=1, le=10**10)] = 10_000
    """Operations per point."""
    max_failures: Annotated[Whole, Field(ge=0, le=10**8)] = 0
    """A point stops early once this many trials are still wrong after the last retry; 0 for never."""
    decryptions_per_chip: Annotated[Whole, Field(ge=1, le=10**6)] = 1
    """Then a key is programmed into a new chip."""
    chips_per_key: Annotated[Whole, Field(ge=1, le=10**6)] = 1
    """Chips in a row that get the same key, which tells the spread between keys from that between chips."""
    chip_target: Share = 0.01
    """The failure rate that spread.csv holds each chip and each key to."""
    cell: _Cell = _Cell()
    array: _Array = _Array()
    column: _Column = _Column()
    readout: _Readout = _Readout()
    tia: _Tia = _Tia()
    sac: _Sac = _Sac()
    hold: _Hold = _Hold()
    adc: _Adc = _Adc()
    gate: _Gate = _Gate()
    ntt: _Ntt = _Ntt()
    digital: _Digital = _Digital()
    process: _Process = _Process()
    model: _Model = _Model()
    retry: _Retry = _Retry()
    cost: _Use = _Cost()

    def __getitem__(self, key: str) -> Value:
        if parameter := PARAMETER.fullmatch(key):
            return getattr(getattr(self, parameter[1]), parameter[2]).get(parameter[3], "default")
        value: Any = self
        return reduce(getattr, key.split("."), value)
