"""Defines the classes that all tables of keys derive from."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from xbarlab._campaign.schema.value_types import Bias, Number, PinName, Sigma

PARAMETER_KEY = re.compile(
    r"(?P<block>cell|tia|sac|adc)"
    r"\.(?P<kind>parameters|parameter_sigmas|absolute_sigmas|pins|bias)"
    r"\.(?P<name>(?<=bias\.)[^\s.\"]+|[a-z_][a-z0-9_]*)"
)
"""This matches a key such as ``tia.parameters.bias``, which is for a subcircuit's parameter or pin."""


class KeyTable(BaseModel):
    """This is one table of a campaign. The docstring below each field becomes that key's description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Join each description into one line, as a TOML comment and a row of the manual must be."""
        super().__pydantic_init_subclass__(**kwargs)
        for field in cls.model_fields.values():
            if field.description:
                field.description = " ".join(field.description.split())


class SubcircuitKeys(KeyTable):
    """This is the table of a block whose subcircuit takes parameters, which are given by their names."""

    parameters: dict[str, Number] = {}
    """These are the parameters' values."""
    parameter_sigmas: dict[str, Sigma] = {}
    """These are relative standard deviations of normal errors, drawn once for each instance."""
    absolute_sigmas: dict[str, Annotated[Number, Field(ge=0)]] = {}
    """These are standard deviations in each parameter's own unit, for one whose mean is 0."""
    pins: dict[str, PinName] = {}
    """These are the subcircuit's own pins, by our names for them."""
    bias: dict[str, Bias] = {}
    """These are the currents and voltages that feed its other pins."""
