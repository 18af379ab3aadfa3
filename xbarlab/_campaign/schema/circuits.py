"""Defines the keys of the circuits that read a crossbar, and of the process that they are made in."""

from typing import Annotated

from pydantic import Field

from saber_link.costs.components import PRECISIONS
from saber_link.mapping.adc_sizing import MAX_ADC_BITS
from xbarlab._campaign.schema.table import KeyTable, SubcircuitKeys
from xbarlab._campaign.schema.value_types import (
    OR_AUTO,
    Auto,
    CircuitLevel,
    Farads,
    FileName,
    Kelvin,
    Metres,
    NetlistName,
    Number,
    Ohms,
    Relative,
    Seconds,
    Sigma,
    Switch,
    Volts,
    VoltsRms,
    Whole,
    in_unit,
    one_of,
)

_SettlingTime = Annotated[Seconds, Field(ge=0, le=1e-3)]
_Capacitance = Annotated[Farads, Field(ge=0, le=1e-9)]
_IntegrationCapacitance = Annotated[Farads, Field(ge=1e-17, le=1e-9)]
_UnitMismatch = Annotated[Sigma, Field(le=0.15)]
_Temperature = Annotated[Kelvin, Field(ge=4, le=600)]
_AdcStep = Annotated[Whole, Field(ge=1, le=2**20)]
_AdcBits = Annotated[Whole, Field(ge=1, le=MAX_ADC_BITS)]


class TiaKeys(SubcircuitKeys):
    """The ``[tia]`` table describes the transimpedance amplifier or integrator at the foot of each column."""

    level: CircuitLevel = "behavioural"
    """Chooses how the TIAs, the SACs' amplifiers and their sample-and-holds are simulated: behavioural,
    transistor or ideal."""
    subcircuit: FileName = ""
    """Names a SPICE file with your own TIA."""
    opamp: FileName = ""
    """Names a SPICE file with your own op-amp, to which xbarlab adds the feedback."""
    subcircuit_name: NetlistName = ""
    """Names the subcircuit to use, if the file of tia.subcircuit or tia.opamp has several."""
    samples: FileName = ""
    """Names a table of the TIA's samples from another simulator, which takes the place of ngspice's."""
    noise_sigma: Sigma = 0.0
    """Adds noise to a TIA's output on every read, with this standard deviation as a fraction of that
    output."""
    gain: Annotated[Number, Field(ge=10, le=1e9)] = 2000.0
    """Sets the open-loop gain of the behavioural op-amp, as a ratio and not in decibels."""
    bandwidth: Annotated[float, in_unit("Hz"), Field(ge=1e4, le=1e12)] = 2e9
    """Sets the unity-gain frequency of the behavioural op-amp, in hertz."""
    swing: Annotated[Volts | Auto, OR_AUTO] = "auto"
    """Sets the TIA's largest output, in volts. auto is 0.6 V for the behavioural TIA, 31% of
    array.read_voltage for our integrator, and otherwise 35% of process.supply."""
    offset_sigma: VoltsRms = 0.5e-3
    """Sets the standard deviation of the behavioural op-amp's input offset, or of the step that the
    behavioural integrator's reset leaves, in volts. It is drawn once for each amplifier."""
    noise_density: Annotated[float, in_unit("V/√Hz"), Field(ge=0, le=1e-5)] = 2e-9
    """Sets the input noise density of the behavioural op-amp at 27 °C, in volts per root hertz."""
    feedback_resistance: Annotated[Ohms | Auto, OR_AUTO] = "auto"
    """Sets the TIA's feedback resistance, in ohms. auto puts the largest read at 80% of tia.swing."""
    integration_capacitance: Annotated[_IntegrationCapacitance | Auto, OR_AUTO] = "auto"
    """Sets the capacitor of an integrator (see readout.sensing), in farads. auto puts the largest read at 80%
    of tia.swing."""
    inverts: Switch = True
    """States whether the output of tia.subcircuit falls as current flows into it, as a TIA's does."""
    sized_for: Annotated[str, one_of(["column", "read"])] = "column"
    """Chooses what that largest read is: column is one of all array.rows, and read is one of the rows that
    are really read together, which gives a larger LSB and settles more slowly."""
    settling_time: Annotated[_SettlingTime | Auto, OR_AUTO] = "auto"
    """Sets how long the TIA settles at the start of a read before its output is averaged, or how long an
    integrator is reset, in seconds. auto is 2 ns for the behavioural TIA and our integrator, and otherwise
    4 ns."""


class SacKeys(SubcircuitKeys):
    """The ``[sac]`` table describes the shift-and-add crossbars, which sum columns in analog."""

    weight_sigma: Sigma = 0.0
    """Sets the relative standard deviation of a weight in a shift-and-add crossbar (SAC). It is drawn once
    for each SAC cell, and on every write to a cascade's buffer."""
    unit_resistance: Ohms = 32e3
    """Sets the resistance of a SAC's cell of weight 1, in ohms."""
    subcircuit: FileName = ""
    """Names a SPICE file with your own TIA for the SACs. Without one, they use the same TIA as the
    columns."""
    subcircuit_name: NetlistName = ""
    """Names the subcircuit to use, if the file of sac.subcircuit has several."""
    samples: FileName = ""
    """Names a table of the SAC's samples from another simulator, which takes the place of ngspice's."""


class HoldKeys(KeyTable):
    """The ``[hold]`` table describes the sample-and-hold that follows each TIA and each SAC."""

    gain_error: Annotated[Relative, Field(ge=-0.5, le=0.5)] = 0.0
    """Sets the gain error of the sample-and-hold after each TIA and SAC, as a fraction."""
    offset_sigma: VoltsRms = 0.0
    """Sets the standard deviation of a sample-and-hold's pedestal, in volts. It is drawn once for each
    circuit."""
    capacitance: _Capacitance = 0.0
    """Sets a sample-and-hold's capacitance, in farads, which gives it kT/C noise and loads a transistor-level
    amplifier. 0 leaves both out."""


class AdcKeys(SubcircuitKeys):
    """The ``[adc]`` table describes the converters, which are SAR or flash ADCs, or the user's own."""

    architecture: Annotated[str, one_of(["sar", "flash"])] = "sar"
    """Chooses the converter: sar decides one bit at a time against a capacitor DAC, and flash has a
    comparator for each code on a resistor ladder."""
    level: CircuitLevel = "behavioural"
    """Chooses how the ADCs are simulated: behavioural, transistor or ideal."""
    subcircuit: FileName = ""
    """Names a SPICE file with your own whole ADC, or with your own latched comparator for the built-in
    SAR or flash ADC."""
    subcircuit_name: NetlistName = ""
    """Names the subcircuit to use, if the file of adc.subcircuit has several."""
    samples: FileName = ""
    """Names a table of the ADC's samples from another simulator, which takes the place of ngspice's."""
    bit_time: Annotated[Seconds, Field(ge=1e-10, le=1e-7)] = 1e-9
    """Sets the time that the ADC takes to decide each bit, or a flash ADC its whole code, in seconds. MOS
    switches get a third of it to settle."""
    step: Annotated[_AdcStep | Auto, OR_AUTO] = "auto"
    """Sets the size of the ADC's LSB, in ON-cell currents. auto is 1, but coarser for a non-ideal ADC that
    converts a decryption's whole sum."""
    bits: Annotated[_AdcBits | Auto, OR_AUTO] = "auto"
    """Sets the ADC's resolution, in bits. auto takes enough never to clip at adc.step, and gives a flash ADC
    only the comparators that this needs."""
    columns_per_adc: Annotated[Whole, Field(ge=1, le=1024)] = 8
    """Sets how many neighbouring columns, or SACs, share one ADC and its errors."""
    sharing: Switch = False
    """Pools the ADCs of a bank of arrays and starts its blocks on different cycles, so that fewer ADCs are
    needed."""
    precision: Annotated[str, one_of(PRECISIONS)] = "full"
    """Chooses which bits of a conversion are costed: full counts all, modulo resolves the top bits and
    then drops them, and modulo-published does not resolve them."""
    unit_capacitance: Annotated[Farads, Field(ge=1e-17, le=1e-10)] = 5e-15
    """Sets the smallest capacitor of the ADC's DAC, in farads. It decides the ADC's kT/C noise."""
    input_capacitance: Annotated[_Capacitance | Auto, OR_AUTO] = "auto"
    """Sets the capacitance with which the ADC loads an integrator or a transistor-level amplifier, in
    farads. auto is that of
    the built-in DAC, or of a flash ADC's comparators."""
    mismatch_sigma: Annotated[_UnitMismatch | Auto, OR_AUTO] = 0.005
    """Sets the relative standard deviation of a unit capacitor in the ADC's DAC, or of a resistor in its
    ladder. It is drawn once for each ADC. auto derives a capacitor's from its area."""
    ladder_resistance: Annotated[Ohms, Field(le=1e9)] = 1e3
    """Sets the resistance of a flash ADC's whole ladder, in ohms. Less takes more current and adds less
    noise."""
    parasitic: Sigma = 0.05
    """Sets the capacitance from the top plate of the ADC's DAC to ground, as a fraction of the DAC's own
    capacitance."""
    offset_sigma: VoltsRms = 1e-3
    """Sets the standard deviation of the behavioural comparator's offset, in volts. It is drawn once for
    each comparator."""
    comparator_noise: Annotated[VoltsRms | Auto, OR_AUTO] = 0.2e-3
    """Sets the noise of the ADC's comparator, in volts rms. It is drawn for each decision, or for each
    conversion of your own whole ADC. auto derives it from a transistor-level latch, as a flash ADC and
    circuit costs always do."""


class ProcessKeys(KeyTable):
    """The ``[process]`` table describes the transistors, their supply and their temperature."""

    pdk: FileName = ""
    """Chooses a process design kit: sky130, gf180, freepdk45, or a file that describes your own. It sets the
    models, and new defaults for the supply, the devices, their sizes and mismatch, and the ADC."""
    statistics: Annotated[str, one_of(["pelgrom", "pdk"])] = "pelgrom"
    """Chooses where the transistors' mismatch comes from: pelgrom uses process.mismatch, and pdk uses the
    PDK's own mismatch models."""
    temperature: _Temperature = 300.15
    """Sets the temperature of transistors and of thermal noise, in kelvin. Write "85 C" for degrees
    Celsius."""
    supply: Volts = 1.0
    """Sets the supply voltage of transistor-level circuits, in volts."""
    design_supply: Annotated[Volts | Auto, OR_AUTO] = "auto"
    """Sets the supply that resistors and references are sized for, in volts. auto is process.supply, which at
    a corner is the campaign's own."""
    design_temperature: Annotated[_Temperature | Auto, OR_AUTO] = "auto"
    """Sets the temperature at which trims are set once, in kelvin. auto is process.temperature, which at a
    corner is the campaign's own."""
    mismatch: Annotated[float, in_unit("V·m"), Field(ge=0, le=1e-7)] = 2.5e-9
    """Sets Pelgrom's coefficient for the mismatch of threshold voltages, in volt metres. 2.5e-9 is
    2.5 mV·µm."""
    capacitor_density: Annotated[Number, Field(ge=1e-5, le=1)] = 2e-3
    """Sets the capacitance that an area holds, in farads per square metre. 2e-3 is 2 fF/µm²."""
    capacitor_mismatch: Annotated[Metres, Field(ge=0, le=1e-6)] = 1e-8
    """Sets a capacitor's relative standard deviation times the root of its area, in metres. 1e-8 is 1% for
    a square micrometre."""
    library: FileName = ""
    """Names a SPICE file of transistor models, which takes the place of the built-in model card. With a
    PDK, it is loaded too."""
    corner: NetlistName = ""
    """Names the corner of process.pdk, such as ss, or else the .lib section of process.library."""
    nmos: NetlistName = ""
    """Names the model or subcircuit in process.library that the built-in circuits use as their NMOS."""
    pmos: NetlistName = ""
    """Names the model or subcircuit in process.library that the built-in circuits use as their PMOS."""
    length: Annotated[Metres, Field(gt=0, le=10)] = 32e-9
    """Sets the minimum gate length, in metres unless process.library has another unit. The built-in
    circuits are sized in multiples of it."""

    @property
    def sized_supply(self) -> float:
        """The supply that the circuits are sized for, in volts."""
        return self.supply if self.design_supply == "auto" else self.design_supply

    @property
    def trimmed_temperature(self) -> float:
        """The temperature at which trims are set, if they are set once, in kelvins."""
        return self.temperature if self.design_temperature == "auto" else self.design_temperature
