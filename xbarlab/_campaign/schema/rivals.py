"""Defines the keys of the crossbar's rivals: CryptoPIM's in-memory logic, and published digital chips."""

from typing import Annotated

from pydantic import Field

from logic_pim.arithmetic import REDUCTIONS
from logic_pim.pipeline import PIPELINES
from saber_link.costs.digital import CHIPS
from xbarlab._campaign.schema.table import KeyTable
from xbarlab._campaign.schema.value_types import (
    OR_AUTO,
    Auto,
    Metres,
    Number,
    Ohms,
    Seconds,
    Sigma,
    Volts,
    Whole,
    in_unit,
    one_of,
    one_of_numbers,
)

_NTT_DEGREES = [2**exponent for exponent in range(4, 16)]
_NttModulus = Annotated[int, one_of_numbers(REDUCTIONS)]


class GateKeys(KeyTable):
    """The ``[gate]`` table describes logic-pim's MAGIC gates, their drivers and their VTEAM memristor."""

    voltage: Volts = 1.0
    """Sets the pulse across an in-memory NOR or NOT gate, in volts."""
    set_voltage: Volts = 3.0
    """Sets the pulse that writes a 1 into a gate's output cell before the gate operates, in volts."""
    cycle_time: Annotated[Seconds, Field(ge=1e-11, le=1e-3)] = 1.1e-9
    """Sets the length of a gate's pulse, and of the pulse that first writes its output cell, in seconds."""
    memristor_sigma: Annotated[Sigma, Field(le=0.5)] = 0.0
    """Sets the relative sigma of a memristor's two resistances, two thresholds and two rates. Each is
    lognormal, and is drawn for every cell of every gate."""
    transistor_sigma: Annotated[Sigma, Field(le=0.5)] = 0.0
    """Sets the relative sigma of a driver transistor's width and threshold. Each is lognormal, and is
    drawn for every driver of every gate."""
    runs: Annotated[Whole, Field(ge=10, le=1_000_000)] = 500
    """Sets the number of Monte Carlo runs of each input pattern for the gates' data sheet."""
    driver_width: Annotated[Number, Field(ge=0, le=1e5)] = 200.0
    """Sets the width of one row's share of an NMOS driver, in multiples of process.length. PMOS drivers
    are three times as wide, and 0 makes all drivers ideal."""
    select_voltage: Volts = 2.0
    """Sets the gate-to-source voltage that turns a driver transistor on, in volts."""
    r_on: Ohms = 1e3
    """Sets the resistance of the VTEAM memristor when it holds a 1, in ohms."""
    r_off: Ohms = 300e3
    """Sets the resistance of the VTEAM memristor when it holds a 0, in ohms."""
    v_on: Annotated[float, in_unit("V"), Field(ge=-10, le=-1e-3)] = -1.5
    """Sets the negative threshold beyond which the VTEAM memristor switches towards 1, in volts."""
    v_off: Volts = 0.3
    """Sets the positive threshold beyond which the VTEAM memristor switches towards 0, in volts."""
    k_on: Annotated[Number, Field(lt=0)] = -216.2
    """Sets the negative rate constant of the VTEAM memristor's switching towards 1, in metres per second."""
    k_off: Annotated[Number, Field(gt=0)] = 0.091
    """Sets the positive rate constant of the VTEAM memristor's switching towards 0, in metres per second."""
    alpha_on: Annotated[Number, Field(ge=1, le=12)] = 4.0
    """Sets the exponent in the VTEAM memristor's speed towards 1, which is k_on × (V / v_on − 1)^alpha_on."""
    alpha_off: Annotated[Number, Field(ge=1, le=12)] = 4.0
    """Sets the exponent in the VTEAM memristor's speed towards 0, which is
    k_off × (V / v_off − 1)^alpha_off."""
    thickness: Annotated[Metres, Field(gt=0, le=1)] = 3e-9
    """Sets how far the VTEAM memristor's state variable moves between a 0 and a 1, in metres."""


class NttKeys(KeyTable):
    """The ``[ntt]`` table describes logic-pim's multiplier, which uses a number-theoretic transform."""

    degree: Annotated[int, one_of_numbers(_NTT_DEGREES)] = 256
    """Sets the degree of the polynomials that logic-pim multiplies, which is a power of two from 16 to
    32768."""
    modulus: Annotated[_NttModulus | Auto, OR_AUTO] = "auto"
    """Chooses logic-pim's prime modulus: 7681, 12289 or 786433. auto takes the first up to degree 256, the
    second up to 1024, and the third above that."""
    pipeline: Annotated[str, one_of(PIPELINES)] = "cryptopim"
    """Chooses the pipeline that logic-pim's costs are counted for: cryptopim, naive or area-efficient."""
    products: Annotated[Whole, Field(ge=1, le=1000)] = 1
    """Sets the number of polynomial products in one operation of logic-pim."""


class DigitalKeys(KeyTable):
    """The ``[digital]`` table chooses a published digital chip."""

    chip: Annotated[str, one_of(CHIPS)] = "saber-parallel-28nm"
    """Chooses the published digital chip: saber-parallel-28nm, saber-parallel-40nm, saber-parallel-65nm,
    saber-serial-65nm, saber-low-power-10mhz, saber-low-power-160mhz or kina."""
    columns: Annotated[Whole, Field(ge=1, le=256)] = 2
    """Sets how many columns the kina chip takes in one cycle, which its paper calls u: 1, 2, 4, 8 or 16."""
