"""Defines the keys of the crossbar itself: its cells, its arrays, and how they are read."""

from typing import Annotated

from pydantic import Field

from device_models.distributions import DISTRIBUTIONS
from saber_link.mapping.design import READOUTS
from saber_link.mapping.encodings import ENCODINGS
from saber_link.mapping.multipliers import MULTIPLIERS
from xbarlab._campaign.schema.table import KeyTable, SubcircuitKeys
from xbarlab._campaign.schema.value_types import (
    OR_AUTO,
    Auto,
    Farads,
    FileName,
    LevelName,
    NetlistName,
    Number,
    Ohms,
    Proportion,
    Seconds,
    Sigma,
    Switch,
    Volts,
    VoteCount,
    Whole,
    WireOhms,
    one_of,
)


class CellKeys(SubcircuitKeys):
    """The ``[cell]`` table describes one RRAM cell and how it varies."""

    model: FileName = ""
    """Takes the cells' resistances, sigmas and drift from a file that `import-cells` wrote, or from the
    preset milo or wan."""
    on_level: LevelName = "auto"
    """Names the level in the file of cell.model that ON cells are programmed to. auto takes the highest
    level that has at least a quarter as many cells as the fullest."""
    off_level: LevelName = "auto"
    """Names the level in the file of cell.model that OFF cells are programmed to. auto takes the lowest
    level that has at least a quarter as many cells as the fullest."""
    r_on: Ohms = 1e6
    """Sets the resistance of an ON cell, in ohms."""
    r_off: Ohms = 1e8
    """Sets the resistance of an OFF cell, in ohms."""
    selector: Annotated[str, one_of(["none", "transistor"])] = "none"
    """Chooses the access device in series with each cell: none, or transistor for a 1T1R cell."""
    subcircuit: FileName = ""
    """Names a SPICE file with your own selector, or with your own whole cell."""
    subcircuit_name: NetlistName = ""
    """Names the subcircuit to use, if the file of cell.subcircuit has several."""
    state: NetlistName = ""
    """Names the parameter of cell.subcircuit, such as a filament's gap, that sets a compact model's
    conductance."""
    state_min: Annotated[Number | Auto, OR_AUTO] = "auto"
    """Sets the least value that cell.state may take. auto goes as far as the model allows, short of 0."""
    state_max: Annotated[Number | Auto, OR_AUTO] = "auto"
    """Sets the greatest value that cell.state may take. auto goes as far as the model allows."""
    distribution: Annotated[str, one_of(DISTRIBUTIONS)] = "normal"
    """Chooses the distribution of the cells' conductance errors: normal, uniform or lognormal."""
    programming_sigma: Sigma = 0.0
    """Sets the standard deviation of an ON cell's programming error, as a fraction of its target
    conductance. It is drawn once for each programmed cell."""
    read_sigma: Sigma = 0.0
    """Sets the standard deviation of an ON cell's read noise, as a fraction of its target conductance. It
    is drawn for each cell on every read."""
    off_programming_sigma: Sigma = 0.0
    """Sets the standard deviation of an OFF cell's programming error, as a fraction of its target
    conductance."""
    off_read_sigma: Sigma = 0.0
    """Sets the standard deviation of an OFF cell's read noise, as a fraction of its target conductance."""
    sigma_scale: Annotated[Number, Field(ge=0, le=1000)] = 1.0
    """Multiplies the programming and read sigmas of ON and OFF cells and sac.weight_sigma, or the sigmas
    that cell.model gives."""
    per_bit: Annotated[Whole, Field(ge=1, le=64)] = 1
    """Sets how many cells hold one bit, side by side with their bit lines joined. The other cell keys
    describe one of them."""
    verify_tolerance: Proportion = 0.0
    """Writes a cell again until its conductance is within this fraction of its target. 0 turns
    write-verify off."""
    thermal_noise: Switch = True
    """Includes the thermal (Johnson) noise of the cells, their wires and the SACs' cells."""
    nonlinearity: Annotated[Number, Field(ge=0, le=10)] = 0.0
    """Bends a cell's I-V curve, so that its current goes as sinh(nonlinearity × V / read voltage). 0 makes
    it linear."""
    stuck_on: Proportion = 0.0
    """Sets the fraction of cells that are stuck ON, whatever was programmed."""
    stuck_off: Proportion = 0.0
    """Sets the fraction of cells that are stuck OFF, whatever was programmed."""
    age: Annotated[Seconds, Field(ge=0, le=1e10)] = 1.0
    """Sets the time since programming, in seconds. A cell's conductance drifts as age^(−exponent), or as
    cell.model says."""
    drift_exponent: Annotated[Number, Field(ge=-0.2, le=0.2)] = 0.0
    """Sets the mean exponent of the cells' drift, in which conductance goes as cell.age^(−exponent)."""
    drift_sigma: Annotated[Number, Field(ge=0, le=0.2)] = 0.0
    """Sets the standard deviation of the drift exponent from cell to cell."""


class ArrayKeys(KeyTable):
    """The ``[array]`` table describes one array, its wires, and how a key is stored in it."""

    rows: Annotated[Whole, Field(ge=2, le=1024)] = 128
    """Sets the number of rows (word lines) in one array."""
    columns: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Sets the number of columns in one array."""
    rows_per_read: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Sets how many rows are driven together in one read."""
    heavy_rows_per_read: Annotated[Whole, Field(ge=1, le=1024)] = 128
    """Sets how many rows are driven together in a high-significance read (see readout.heavy_weight). With
    fewer rows than other reads, these get arrays of their own."""
    read_voltage: Volts = 0.2
    """Sets the voltage on an active row during a read, in volts."""
    read_time: Annotated[Seconds, Field(ge=1e-10, le=1e-3)] = 11e-9
    """Sets the length of a read, in seconds. The TIA's output is averaged over what is left of it after
    tia.settling_time."""
    wire_resistance: WireOhms = 1.0
    """Sets the resistance of both word lines and bit lines, in ohms per cell pitch."""
    word_line_resistance: WireOhms = 1.0
    """Sets the resistance of a word line, in ohms per cell pitch."""
    bit_line_resistance: WireOhms = 1.0
    """Sets the resistance of a bit line, in ohms per cell pitch."""
    driver_resistance: WireOhms = 0.0
    """Sets the output resistance of each word line's driver, in ohms."""
    wire_capacitance: Annotated[Farads, Field(ge=0, le=1e-12)] = 0.2e-15
    """Sets the capacitance of a bit line, in farads per cell pitch."""
    encoding: Annotated[str, one_of(ENCODINGS)] = "twos-complement"
    """Chooses how a coefficient of the secret key is stored in cells: twos-complement, offset or
    differential."""
    flip: Switch = True
    """Stores a column's group of rows inverted when over half of its cells would be ON."""
    multiplier: Annotated[str, one_of(MULTIPLIERS)] = "schoolbook"
    """Chooses how polynomials are multiplied: schoolbook, karatsuba-2, karatsuba-4, kina, toom-cook-4,
    toom-cook-4-karatsuba-2 or striding-toom-cook-4."""


class ColumnKeys(KeyTable):
    """The ``[column]`` table says where the samples of the column block come from."""

    samples: FileName = ""
    """Names a table of the column's samples from another simulator, which takes the place of ngspice's."""


class ReadoutKeys(KeyTable):
    """The ``[readout]`` table describes how the columns' currents become codes."""

    design: Annotated[str, one_of(READOUTS)] = "column"
    """Chooses what the ADCs convert: column converts each column, while sac-basic, sac-2x to sac-5x,
    sac-all and cascade first sum columns in analog."""
    sensing: Annotated[str, one_of(["tia", "integrating"])] = "tia"
    """Chooses how a column's current becomes a voltage: tia passes it through a feedback resistor, and
    integrating collects it on a capacitor that is reset between reads."""
    calibration: Annotated[str, one_of(["trim", "reference", "none"])] = "trim"
    """Chooses the calibration: trim corrects each block's gain and offset, reference subtracts an all-OFF
    column, and none does nothing."""
    trim_at: Annotated[str, one_of(["each-corner", "once"])] = "each-corner"
    """Chooses when trims are set: each-corner sets them again at every supply and temperature, and once sets
    them at the campaign's own and then holds them."""
    trim_bits: Annotated[Whole, Field(ge=1, le=24)] = 8
    """Sets the resolution of each gain trim and offset trim, in bits."""
    skip_dead_reads: Switch = True
    """Leaves out the reads whose weight is a multiple of the modulus, since they cannot change the result."""
    heavy_weight: Annotated[Whole, Field(ge=1, le=2**20)] = 32
    """Counts a read as high-significance (heavy) if an error of one count in it moves a coefficient of the
    product by at least this much."""
    votes: Annotated[VoteCount, Field(ge=1, le=15)] = 1
    """Sets how many times each high-significance read is made. The number must be odd, and the median is
    used."""
