"""The text that all exports share: a statement of units, range, origin and limits, and the templates."""

import json
import textwrap
from collections.abc import Iterable
from importlib.resources import files
from string import Template

import pandas as pd

from error_models.exports.portable import Level, Portable

Files = dict[str, str | pd.DataFrame]
"""These are an export's contents by file name: text, or a table that is written as CSV."""
CURVES = ("mean", "fixed_sigma", "noise_sigma")
"""A stage tabulates these fields against its input."""
DISTRIBUTION_FIELDS = ("programming_law", "read_law")
"""A level tabulates these fields against a standard normal."""
HOLDS_LAST_VALUE = "Beyond its range a stage holds its last value, with no warning."
"""This is a limit of the targets that cannot raise an error."""
_LINE_WIDTH = 100


def _quoted(text: str) -> str:
    """Return the text as one line of ASCII that ends no comment in any target."""
    return json.dumps(text).replace("*/", "*\\/")


def statement(model: Portable, target_limits: Iterable[str] = ()) -> list[str]:
    """Return the lines that state a model's origin, units, range and limits, with those of its target."""
    lines = [f"Error model {_quoted(model.name)}, exported by xbarlab."]
    lines += [f"Origin: {_quoted(origin)}" for origin in model.origin]

    off = model.off.target
    on = model.on.target
    spans = ", ".join(f"{stage.name} {stage.inputs[0]:g} to {stage.inputs[-1]:g}" for stage in model.stages)
    paragraphs = [
        "Units: conductances in siemens unless stated. Signals are in ON-cell currents, so that a "
        "perfect column gives its number of conducting cells.",
        f"Range: conductances from {off:.6g} to {on:.6g} S; inputs of {spans}.",
    ]
    if model.has_sacs:
        paragraphs.append(f"SAC weights have a relative sigma of {model.sac_weight_sigma:.6g}.")
    paragraphs += [f"Limit: {limit}" for limit in (*model.limits, *target_limits)]
    for paragraph in paragraphs:
        lines += textwrap.wrap(paragraph, _LINE_WIDTH, subsequent_indent="  ")
    return lines


def header(comment_mark: str, model: Portable, *target_limits: str) -> str:
    """Return the model's statement as a comment in the target's language."""
    return "\n".join(f"{comment_mark} {line}" for line in statement(model, target_limits))


def fill_template(template: str, /, **values: object) -> str:
    """Return the file of that name in ``templates/``, with the values in place of its ``$`` names."""
    text = files("error_models.exports").joinpath("templates", template).read_text("utf-8")
    return Template(text).substitute(values)


def number_list(values: Iterable[float], indent: str) -> str:
    """Return the numbers in full precision, with commas, on lines that continue after ``indent``."""
    return textwrap.fill(", ".join(map(repr, values)), _LINE_WIDTH, subsequent_indent=indent)


def named_levels(model: Portable) -> dict[str, Level]:
    """Return the two levels that become cells in a netlist or a header, by the names that they get there."""
    return {"on": model.on, "off": model.off}
