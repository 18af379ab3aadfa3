"""The text that all exports share: a statement of units, range, origin and limits, and the templates."""

import json
import textwrap
from collections.abc import Iterable
from importlib.resources import files
from string import Template

import pandas as pd

from error_models.exports.portable import Portable

Files = dict[str, str | pd.DataFrame]
"""An export's contents, by file name."""
CURVES = ("mean", "fixed_sigma", "noise_sigma")
"""What a stage tabulates against its input."""


def _quoted(text: str) -> str:
    """Return the text as one line of ASCII that ends no comment in any target."""
    return json.dumps(text).replace("*/", "*\\/")


def statement(model: Portable, target_limits: Iterable[str] = ()) -> list[str]:
    """Return the lines that state a model's origin, units, range and limits, with those of its target."""
    lines = [f"Error model {_quoted(model.name)}, exported by xbarlab."]
    lines += [f"Origin: {_quoted(origin)}" for origin in model.origin]

    off = model.levels[0].target
    on = model.levels[-1].target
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
        lines += textwrap.wrap(paragraph, 100, subsequent_indent="  ")
    return lines


def header(comment_mark: str, model: Portable, *target_limits: str) -> str:
    """Return the model's statement as a comment in the target's language."""
    return "\n".join(f"{comment_mark} {line}" for line in statement(model, target_limits))


def fill_template(template: str, /, **values: object) -> str:
    """Return the file of that name in ``templates/``, with the values in place of its ``$`` names."""
    text = files("error_models.exports").joinpath("templates", template).read_text("utf-8")
    return Template(text).substitute(values)
