"""Writes a portable model for each target. Every export opens with its units, range, origin and limits."""

import json
import textwrap
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from error_models.exports._simulators import aihwkit_files, crosssim_files, neurosim_files
from error_models.exports._text import CURVES, Files, fill_template, header, statement
from error_models.exports.portable import Level, Portable

_CLAMPS = "Beyond its range a stage holds its last value, with no warning."


def _ends(model: Portable) -> dict[str, Level]:
    return {"on": model.levels[-1], "off": model.levels[0]}


def _listed(values: Iterable[float], indent: str) -> str:
    return textwrap.fill(", ".join(map(repr, values)), 100, subsequent_indent=indent)


def _pwl(signal: str, inputs: Sequence[float], values: Sequence[float]) -> str:
    pairs = _listed((number for pair in zip(inputs, values, strict=True) for number in pair), "+ ")
    return f"pwl(min(max({signal}, {inputs[0]!r}), {inputs[-1]!r}),\n+ {pairs})"


def _spice(model: Portable) -> Files:
    parts, q = [fill_template("spice.txt", head=header("*", model, _CLAMPS))], model.quantizer
    for name, level in _ends(model).items():
        laws = {"programming": ("v(drawn)", level.programming_law), "read": ("v(noise)", level.read_law)}
        tables = {kind: _pwl(signal, model.normals, law) for kind, (signal, law) in laws.items()}
        parts.append(fill_template("spice_cell.txt", name=name, **level.model_dump(), **tables))
    for stage in model.stages:
        output = "v(level)"
        if stage.name == "adc":
            output = f"min(max({q.step!r}*floor(v(level)/{q.step!r} + 0.5), {q.lowest!r}), {q.highest!r})"
        curves = {name: _pwl("v(in)", stage.inputs, getattr(stage, name)) for name in CURVES}
        parts.append(
            fill_template("spice_stage.txt", name=stage.name, meaning=stage.meaning, output=output, **curves)
        )
    return {"xbarlab.cir": "\n".join(parts)}


def _branches(inputs: Sequence[float], values: Sequence[float], name: str, indent: str = "      ") -> str:
    """A search by halves, which needs no arrays."""
    if len(inputs) == 2:
        slope = (values[1] - values[0]) / (inputs[1] - inputs[0])
        return f"{indent}{name} = {values[0]!r} + {slope!r} * (held - ({inputs[0]!r}));"
    half = len(inputs) // 2
    low, high = (
        _branches(inputs[own], values[own], name, indent + " ")
        for own in (slice(half + 1), slice(half, None))
    )
    return f"{indent}if (held < {inputs[half]!r})\n{low}\n{indent}else\n{high}"


def _function(name: str, inputs: Sequence[float], values: Sequence[float]) -> str:
    body = _branches(inputs, values, name)
    return fill_template("verilog_a_function.txt", name=name, low=inputs[0], high=inputs[-1], body=body)


def _verilog_a(model: Portable) -> Files:
    head, q, modules = header("//", model, _CLAMPS), model.quantizer, {}
    for name, level in _ends(model).items():
        laws = "".join(
            _function(law, model.normals, getattr(level, law)) for law in ("programming_law", "read_law")
        )
        modules[f"cell_{name}"] = fill_template(
            "verilog_a_cell.txt", head=head, name=name, functions=laws, **level.model_dump()
        )
    for stage in model.stages:
        output = "level"
        if stage.name == "adc":
            output = f"min(max({q.step!r} * floor(level / {q.step!r} + 0.5), {q.lowest!r}), {q.highest!r})"
        functions = "".join(_function(name, stage.inputs, getattr(stage, name)) for name in CURVES)
        values = {"head": head, "name": stage.name, "meaning": stage.meaning, "functions": functions}
        modules[stage.name] = fill_template("verilog_a_stage.txt", output=output, **values)
    return {f"xbarlab_{name}.va": text for name, text in modules.items()}


def _array(name: str, values: Sequence[float]) -> str:
    return f"static const double xbarlab_{name}[] = {{\n    {_listed(values, '    ')}}};\n"


def _c(model: Portable) -> Files:
    tables, stages = [_array("normals", model.normals)], []
    for name, level in _ends(model).items():
        tables.append(_array(f"{name}_level", [level.mean, level.programming_sigma, level.read_sigma]))
        tables += [_array(f"{name}_{law}", getattr(level, law)) for law in ("programming_law", "read_law")]
    for stage in model.stages:
        tables += [_array(f"{stage.name}_{name}", getattr(stage, name)) for name in ("inputs", *CURVES)]
        stages.append(
            fill_template("c_stage.txt", name=stage.name, meaning=stage.meaning, size=len(stage.inputs))
        )
    head = header("//", model, "Beyond its range a stage gives NaN.")
    parts = {"tables": "".join(tables), "stages": "".join(stages), "size": len(model.normals)}
    return {"xbarlab.h": fill_template("c.txt", head=head, **parts, **model.quantizer.model_dump())}


def schema() -> str:
    own = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Portable.model_json_schema()
    return json.dumps(own, indent=1) + "\n"


def _json(model: Portable) -> Files:
    return {"model.json": model.model_dump_json(indent=1), "model.schema.json": schema()}


def _csv(model: Portable) -> Files:
    laws = "programming_law", "read_law"
    levels = pd.DataFrame([level.model_dump(exclude=set(laws)) for level in model.levels])
    by_normal = (
        pd.DataFrame(own.model_dump(include={"target", *laws}) | {"normal": model.normals})
        for own in model.levels
    )
    stages = (pd.DataFrame(own.model_dump(exclude={"meaning"})) for own in model.stages)
    q = model.quantizer
    meanings = [
        "",
        "levels.csv and laws.csv: a cell holds mean + programming_sigma * programming_law(z), for a "
        "standard normal z.",
        "Each read adds read_sigma * read_law(z).",
        "stages.csv: output = mean + fixed_sigma * (a normal for each instance) + noise_sigma * (one "
        "for each read).",
        *(f"  {stage.name}: {stage.meaning}" for stage in model.stages),
        f"After adc, round to a multiple of {q.step:g} from {q.lowest:g} to {q.highest:g}.",
    ]
    return {
        "levels.csv": levels.assign(name=model.name),
        "laws.csv": pd.concat(by_normal),
        "stages.csv": pd.concat(stages).rename(columns={"name": "stage", "inputs": "input"}),
        "README.txt": "\n".join([*statement(model), *meanings, ""]),
    }


TARGETS: dict[str, Callable[[Portable], Files]] = {
    "crosssim": crosssim_files,
    "aihwkit": aihwkit_files,
    "neurosim": neurosim_files,
    "spice": _spice,
    "verilog-a": _verilog_a,
    "c": _c,
    "json": _json,
    "csv": _csv,
}
