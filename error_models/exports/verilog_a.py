"""The export for Verilog-A: a file with one module for each cell and each stage."""

from collections.abc import Sequence

from error_models.exports._text import (
    CURVES,
    DISTRIBUTION_FIELDS,
    HOLDS_LAST_VALUE,
    Files,
    fill_template,
    header,
    named_levels,
)
from error_models.exports.portable import Level, Portable, Quantizer, Stage

_BODY_INDENT = " " * 6


def _interpolation(name: str, inputs: Sequence[float], values: Sequence[float], indent: str) -> str:
    """Return statements that set ``name`` to a table's value at ``held``.

    They find the table's segment by a binary search in nested ``if``s, which needs no arrays.
    """
    if len(inputs) == 2:
        slope = (values[1] - values[0]) / (inputs[1] - inputs[0])
        return f"{indent}{name} = {values[0]!r} + {slope!r} * (held - ({inputs[0]!r}));"
    middle = len(inputs) // 2
    lower_half = _interpolation(name, inputs[: middle + 1], values[: middle + 1], indent + " ")
    upper_half = _interpolation(name, inputs[middle:], values[middle:], indent + " ")
    return f"{indent}if (held < {inputs[middle]!r})\n{lower_half}\n{indent}else\n{upper_half}"


def _function(name: str, inputs: Sequence[float], values: Sequence[float]) -> str:
    """Return an analog function that interpolates a table."""
    body = _interpolation(name, inputs, values, _BODY_INDENT)
    return fill_template("verilog_a_function.txt", name=name, low=inputs[0], high=inputs[-1], body=body)


def _quantized(signal: str, quantizer: Quantizer) -> str:
    """Return an expression that rounds a signal to the ADC's step, and clips it."""
    rounded = f"{quantizer.step!r} * floor({signal} / {quantizer.step!r} + 0.5)"
    return f"min(max({rounded}, {quantizer.lowest!r}), {quantizer.highest!r})"


def _cell_module(head: str, name: str, level: Level, normals: Sequence[float]) -> str:
    functions = [_function(field, normals, getattr(level, field)) for field in DISTRIBUTION_FIELDS]
    return fill_template(
        "verilog_a_cell.txt", head=head, name=name, functions="".join(functions), **level.model_dump()
    )


def _stage_module(head: str, stage: Stage, quantizer: Quantizer) -> str:
    functions = [_function(curve, stage.inputs, getattr(stage, curve)) for curve in CURVES]
    return fill_template(
        "verilog_a_stage.txt",
        head=head,
        name=stage.name,
        meaning=stage.meaning,
        functions="".join(functions),
        output=_quantized("level", quantizer) if stage.name == "adc" else "level",
    )


def verilog_a_files(model: Portable) -> Files:
    """Return the model's modules, each in a file of its own."""
    head = header("//", model, HOLDS_LAST_VALUE)
    files: Files = {}
    for name, level in named_levels(model).items():
        files[f"xbarlab_cell_{name}.va"] = _cell_module(head, name, level, model.normals)
    for stage in model.stages:
        files[f"xbarlab_{stage.name}.va"] = _stage_module(head, stage, model.quantizer)
    return files
