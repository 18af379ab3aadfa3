"""The export for SPICE: one file, with a behavioural subcircuit for each cell and each stage."""

import itertools
from collections.abc import Sequence

from error_models.exports._text import (
    CURVES,
    HOLDS_LAST_VALUE,
    Files,
    fill_template,
    header,
    named_levels,
    number_list,
)
from error_models.exports.portable import Level, Portable, Quantizer, Stage


def _pwl(signal: str, inputs: Sequence[float], values: Sequence[float]) -> str:
    """Return an expression that interpolates a table at a signal, which is held within the table's range."""
    points = itertools.chain.from_iterable(zip(inputs, values, strict=True))
    held_signal = f"min(max({signal}, {inputs[0]!r}), {inputs[-1]!r})"
    return f"pwl({held_signal},\n+ {number_list(points, indent='+ ')})"


def _quantized(signal: str, quantizer: Quantizer) -> str:
    """Return an expression that rounds a signal to the ADC's step, and clips it."""
    rounded = f"{quantizer.step!r}*floor({signal}/{quantizer.step!r} + 0.5)"
    return f"min(max({rounded}, {quantizer.lowest!r}), {quantizer.highest!r})"


def _cell_subcircuit(name: str, level: Level, normals: Sequence[float]) -> str:
    return fill_template(
        "spice_cell.txt",
        name=name,
        programming=_pwl("v(drawn)", normals, level.programming_law),
        read=_pwl("v(noise)", normals, level.read_law),
        **level.model_dump(),
    )


def _stage_subcircuit(stage: Stage, quantizer: Quantizer) -> str:
    output = _quantized("v(level)", quantizer) if stage.name == "adc" else "v(level)"
    curves = {curve: _pwl("v(in)", stage.inputs, getattr(stage, curve)) for curve in CURVES}
    return fill_template("spice_stage.txt", name=stage.name, meaning=stage.meaning, output=output, **curves)


def spice_files(model: Portable) -> Files:
    """Return a netlist that defines the model's subcircuits."""
    parts = [fill_template("spice.txt", head=header("*", model, HOLDS_LAST_VALUE))]
    parts += [_cell_subcircuit(name, level, model.normals) for name, level in named_levels(model).items()]
    parts += [_stage_subcircuit(stage, model.quantizer) for stage in model.stages]
    return {"xbarlab.cir": "\n".join(parts)}
