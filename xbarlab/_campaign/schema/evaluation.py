"""Defines the keys that say how a design is judged: its error models, its retries and its costs."""

from typing import Annotated, Any

from pydantic import Field, create_model

from saber_link.costs.components import FIGURES
from saber_link.schemes.crc import CRCS
from saber_link.schemes.operations import POLICIES
from xbarlab._campaign.schema.table import KeyTable
from xbarlab._campaign.schema.value_types import (
    OR_AUTO,
    Auto,
    Number,
    Seconds,
    Whole,
    in_unit,
    one_of,
    one_of_numbers,
)

_SECONDS_IN_DAY = 86_400
_SampleCount = Annotated[Whole, Field(ge=200, le=200_000)]


class ModelKeys(KeyTable):
    """The ``[model]`` table says how the circuits' error models are made and checked."""

    kind: Annotated[str, one_of(["lookup", "regression", "ideal", "conjecture"])] = "lookup"
    """Chooses the error models: lookup and regression are fitted to ngspice, ideal lets only the relative
    sigmas act, and conjecture is a guess at XCRYPT's model that is no circuit."""
    samples: _SampleCount = 2000
    """Sets the number of ngspice samples that are simulated for each block's error model, from 200 up."""
    adc_samples: Annotated[_SampleCount | Auto, OR_AUTO] = "auto"
    """Sets that number for the ADC alone, which at transistor level takes most of ngspice's time. Our 7-bit
    converter needs about 300, and one with more transistors needs more. auto is model.samples."""
    timeout: Annotated[Seconds, Field(gt=0, le=_SECONDS_IN_DAY)] = 60.0
    """Sets how long an ngspice simulation may run before it is counted as hung, in seconds."""
    validation_reads: Annotated[Whole, Field(ge=40, le=100_000)] = 400
    """Sets how many reads `validate` simulates in ngspice for each design, through the whole chain from the
    row drivers to the ADC."""


class RetryKeys(KeyTable):
    """The ``[retry]`` table says how a wrong result is noticed and tried again."""

    max: Annotated[Whole, Field(ge=0, le=100)] = 3
    """Sets the retry limit, which is how many more attempts may follow one that fails its CRC."""
    policy: Annotated[str, one_of(POLICIES)] = "repeat"
    """Chooses the input of a retry: repeat takes the same ciphertext, resend takes a new one, and rotate
    multiplies the same one by a random power of x. So does rotate-distinct, but never by the same twice."""
    crc_bits: Annotated[int, one_of_numbers([0, *CRCS])] = 32
    """Sets how many bits of the message are its CRC: 4, 8, 12, 16, 24, 32 or 64, or 0 to detect nothing. A
    KEM needs no CRC."""


class CostAssumptionKeys(KeyTable):
    """These keys of the ``[cost]`` table say where energies come from, and how much a chip is used."""

    energies: Annotated[str, one_of(["components", "ngspice", "circuit"])] = "components"
    """Chooses where costs come from: components takes all from the cost keys, ngspice simulates the energies
    of the columns and of every transistor-level block, and circuit has energy, time and area all follow the
    simulated circuits."""
    node_nm: Annotated[Number, Field(gt=0)] = 32.0
    """States the process node that the cost keys are for, in nanometres. It is only a label, and scales
    nothing."""
    operations_per_day: Annotated[Number, Field(gt=0)] = 1e5
    """Sets how many operations a chip performs in a day, for computing its lifetime."""
    keys_per_day: Annotated[Number, Field(ge=0)] = 86_400.0
    """Sets how many new secret keys are written into a chip in a day, for computing its lifetime."""


def _component_fields() -> dict[str, Any]:
    """Return a type and a default for each figure in ``saber_link/costs/components.toml``."""
    fields = {}
    for name, (default, unit, description) in FIGURES.items():
        annotation = Annotated[float, in_unit(unit), Field(gt=0, description=description)]
        fields[name] = (annotation, default)
    return fields


CostKeys = create_model("CostKeys", __base__=CostAssumptionKeys, **_component_fields())
"""The whole ``[cost]`` table also has a key for each component's power, energy, time and area."""
