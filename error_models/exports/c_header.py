"""The export for C, C++ and DPI: one header, with the tables and the functions that interpolate them."""

from collections.abc import Sequence

from error_models.exports._text import (
    CURVES,
    DISTRIBUTION_FIELDS,
    Files,
    fill_template,
    header,
    named_levels,
    number_list,
)
from error_models.exports.portable import Portable

_INDENT = " " * 4


def _array(name: str, values: Sequence[float]) -> str:
    return f"static const double xbarlab_{name}[] = {{\n{_INDENT}{number_list(values, _INDENT)}}};\n"


def _arrays(model: Portable) -> str:
    """Return the definitions of all of the model's tables."""
    arrays = [_array("normals", model.normals)]
    for name, level in named_levels(model).items():
        arrays.append(_array(f"{name}_level", [level.mean, level.programming_sigma, level.read_sigma]))
        for field in DISTRIBUTION_FIELDS:
            arrays.append(_array(f"{name}_{field}", getattr(level, field)))
    for stage in model.stages:
        for field in ("inputs", *CURVES):
            arrays.append(_array(f"{stage.name}_{field}", getattr(stage, field)))
    return "".join(arrays)


def c_files(model: Portable) -> Files:
    """Return a header that needs only the standard library."""
    stage_functions = [
        fill_template("c_stage.txt", name=stage.name, meaning=stage.meaning, size=len(stage.inputs))
        for stage in model.stages
    ]
    text = fill_template(
        "c.txt",
        head=header("//", model, "Beyond its range a stage gives NaN."),
        tables=_arrays(model),
        stages="".join(stage_functions),
        size=len(model.normals),
        **model.quantizer.model_dump(),
    )
    return {"xbarlab.h": text}
