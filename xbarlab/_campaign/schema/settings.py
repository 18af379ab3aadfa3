"""Defines the keys above a campaign's first table, and gathers all tables into the settings of one point."""

from operator import attrgetter
from typing import Annotated

from pydantic import Field

from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.registry import SCHEMES
from xbarlab._campaign.schema.circuits import AdcKeys, HoldKeys, ProcessKeys, SacKeys, TiaKeys
from xbarlab._campaign.schema.crossbar import ArrayKeys, CellKeys, ColumnKeys, ReadoutKeys
from xbarlab._campaign.schema.evaluation import CostAssumptionKeys, CostKeys, ModelKeys, RetryKeys
from xbarlab._campaign.schema.rivals import DigitalKeys, GateKeys, NttKeys
from xbarlab._campaign.schema.table import PARAMETER_KEY, KeyTable
from xbarlab._campaign.schema.value_types import Proportion, Value, Whole, one_of


class Settings(KeyTable):
    """This holds the value of every key at one point of a campaign.

    >>> Settings().array.rows, Settings()["array.rows"]
    (128, 128)
    """

    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 1
    """Seeds every random draw, so that the same campaign always gives the same results."""
    architecture: Annotated[str, one_of(["crossbar", "logic-pim", "digital"])] = "crossbar"
    """Chooses the hardware: crossbar is analog, logic-pim is in-memory logic that takes the gate and ntt
    keys, and digital is a published chip."""
    scheme: Annotated[str, one_of(SCHEMES)] = "saber"
    """Chooses the cryptographic scheme: lightsaber, saber, firesaber, ml-kem-512, ml-kem-768, ml-kem-1024,
    rblwe-256 or rblwe-512."""
    operation: Annotated[str, one_of(OPERATIONS)] = "decrypt"
    """Chooses the operation that runs on the crossbar: decrypt, encrypt, encapsulate or decapsulate."""
    trials: Annotated[Whole, Field(ge=1, le=10**10)] = 10_000
    """Sets how many operations are simulated at each point of the sweep."""
    max_failures: Annotated[Whole, Field(ge=0, le=10**8)] = 0
    """Stops a point early once this many trials are still wrong after their last retry. 0 never stops
    early."""
    decryptions_per_chip: Annotated[Whole, Field(ge=1, le=10**6)] = 1
    """Sets how many decryptions each simulated chip performs before a new chip is drawn and programmed."""
    chips_per_key: Annotated[Whole, Field(ge=1, le=10**6)] = 1
    """Sets how many chips in a row are programmed with the same secret key. More than 1 tells the spread
    between keys from that between chips."""
    chip_target: Proportion = 0.01
    """Sets the failure rate that each chip and each secret key must meet to pass in spread.csv."""
    corner: str = ""
    """This is the name of the point's ``[[corner]]``, and no key."""

    # `xbarlab init` and the manual list the tables in this order.
    cell: CellKeys = CellKeys()
    array: ArrayKeys = ArrayKeys()
    column: ColumnKeys = ColumnKeys()
    readout: ReadoutKeys = ReadoutKeys()
    tia: TiaKeys = TiaKeys()
    sac: SacKeys = SacKeys()
    hold: HoldKeys = HoldKeys()
    adc: AdcKeys = AdcKeys()
    gate: GateKeys = GateKeys()
    ntt: NttKeys = NttKeys()
    digital: DigitalKeys = DigitalKeys()
    process: ProcessKeys = ProcessKeys()
    model: ModelKeys = ModelKeys()
    retry: RetryKeys = RetryKeys()
    cost: CostAssumptionKeys = CostKeys()  # CostKeys is made at run time, so a type checker cannot name it.

    def __getitem__(self, key: str) -> Value:
        """Return the value of a dotted key. A subcircuit's parameter that is not set gives "default"."""
        parameter = PARAMETER_KEY.fullmatch(key)
        if not parameter:
            return attrgetter(key)(self)
        block = getattr(self, parameter["block"])
        values_by_name = getattr(block, parameter["kind"])
        return values_by_name.get(parameter["name"], "default")
