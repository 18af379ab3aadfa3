"""Writes a portable model for each target. Every export opens with its units, range, origin and limits."""

import json
import math
import pprint
import textwrap
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from string import Template

import numpy as np
import pandas as pd

from error_models._portable import Level, Portable, Stage

Files = dict[str, str | pd.DataFrame]
_CURVES = ("mean", "fixed_sigma", "noise_sigma")
_PAIRED = "A weight is a pair of cells, so it has one more OFF cell's error than a bit has in xbarlab."
_CLAMPS = "Beyond its range a stage holds its last value, with no warning."
_NO_SACS = "The SACs and the ADC after them are left out, and each column is rounded by an ideal ADC."


def _quoted(text: str) -> str:
    """One line of ASCII that ends no comment in any target."""
    return json.dumps(text).replace("*/", "*\\/")


def _statement(model: Portable, cannot: Iterable[str] = ()) -> list[str]:
    spans = ", ".join(f"{own.name} {own.inputs[0]:g} to {own.inputs[-1]:g}" for own in model.stages)
    off, on = model.levels[0].target, model.levels[-1].target
    own = [
        "Units: conductances in siemens unless stated. Signals are in ON-cell currents, so that a "
        "perfect column "
        "gives its number of conducting cells.",
        f"Range: conductances from {off:.6g} to {on:.6g} S; inputs of {spans}.",
        f"SAC weights have a relative sigma of {model.sac_weight_sigma:.6g}." * model.has_sacs,
        *(f"Limit: {text}" for text in (*model.limits, *cannot)),
    ]
    origin = [
        f"Error model {_quoted(model.name)}, exported by xbarlab.",
        *(f"Origin: {_quoted(o)}" for o in model.origin),
    ]
    return origin + [line for text in own for line in textwrap.wrap(text, 100, subsequent_indent="  ")]


def _comment(mark: str, model: Portable, *cannot: str) -> str:
    return "\n".join(f"{mark} {line}" for line in _statement(model, cannot))


def _filled(template: str, **values: object) -> str:
    return Template(files("error_models").joinpath("templates", template).read_text("utf-8")).substitute(
        values
    )


def _ends(model: Portable) -> dict[str, Level]:
    return {"on": model.levels[-1], "off": model.levels[0]}


def _listed(values: Iterable[float], indent: str) -> str:
    return textwrap.fill(", ".join(map(repr, values)), 100, subsequent_indent=indent)


def _as_python(model: Portable) -> str:
    parts = model.model_dump(include={"normals", "levels", "quantizer"})
    stages = {stage.name: stage.model_dump(exclude={"name", "meaning"}) for stage in model.stages}
    return pprint.pformat(parts | {"stages": stages}, width=110, compact=True, sort_dicts=False)


def _crosssim(model: Portable) -> Files:
    cannot = [
        _PAIRED,
        "CrossSim cuts conductances at 0. Its own wire model must stay off, since wires are in the column.",
    ]
    head = _comment("#", model, *cannot, *[_NO_SACS] * model.has_sacs)
    return {
        "xbarlab_crosssim.py": _filled(
            "crosssim.txt", head=head, id=model.id, model=_as_python(_columns_only(model))
        )
    }


def _aihwkit(model: Portable) -> Files:
    cannot = [
        _PAIRED,
        "AIHWKit has one output noise. The circuits' errors enter it as their rms at half of the "
        "range, redrawn "
        "on each read, without their bias. Cell read noise enters it too, as a normal.",
        "Cells have the exported age, whatever t_inference is.",
    ]
    head = _comment("#", model, *cannot, *[_NO_SACS] * model.has_sacs)
    return {"xbarlab_aihwkit.py": _filled("aihwkit.txt", head=head, model=_as_python(_columns_only(model)))}


def _columns_only(model: Portable) -> Portable:
    """For targets that convert each column."""
    if not model.has_sacs:
        return model
    column = model.stage("column")
    ends = [column.inputs[0], column.inputs[-1]]
    adc = Stage(name="adc", meaning="", inputs=ends, mean=ends, fixed_sigma=[0, 0], noise_sigma=[0, 0])
    quantizer = model.quantizer.model_copy(update={"step": 1.0, "lowest": ends[0], "highest": ends[1]})
    return model.model_copy(update={"stages": [column, adc, model.stage("read")], "quantizer": quantizer})


def _neurosim(model: Portable) -> Files:
    read, levels = model.stage("read"), (model.levels[0], model.levels[-1])
    bits = int(math.log2(read.inputs[-1]))
    counts = np.arange(2**bits + 1)
    mean, fixed, noise = (np.interp(counts, read.inputs, getattr(read, name)) for name in _CURVES)
    sigmas = [math.hypot(own.programming_sigma, own.read_sigma) for own in levels]
    cannot = [
        "Errors are normal in NeuroSim, whatever the cells' law, so rare misreads come out wrong.",
        "Use one file or the other. mem_states.csv has only the cells, whose read noise then stays fixed.",
        "output_noise.csv has the total error and replaces all device noise. It is redrawn on each "
        "read, so it "
        "cannot express errors that persist. Its step is always 1.",
        *[_NO_SACS] * model.has_sacs,
    ]
    usage = [
        "",
        "--bitcell 1 --mem_states_file mem_states.csv",
        f"--bitcell 1 --adc_precision {bits} --parallel_read {2**bits} --output_noise -1 "
        "--output_noise_file output_noise.csv",
    ]
    return {
        "mem_states.csv": pd.DataFrame(
            {"states": [0, 1], "mean": [own.mean for own in levels], "std": sigmas}
        ),
        "output_noise.csv": pd.DataFrame({"output": counts, "mean": mean, "std": np.hypot(fixed, noise)}),
        "README.txt": "\n".join([*_statement(model, cannot), *usage, ""]),
    }


def _pwl(signal: str, inputs: Sequence[float], values: Sequence[float]) -> str:
    pairs = _listed((number for pair in zip(inputs, values, strict=True) for number in pair), "+ ")
    return f"pwl(min(max({signal}, {inputs[0]!r}), {inputs[-1]!r}),\n+ {pairs})"


def _spice(model: Portable) -> Files:
    parts, q = [_filled("spice.txt", head=_comment("*", model, _CLAMPS))], model.quantizer
    for name, level in _ends(model).items():
        laws = {"programming": ("v(drawn)", level.programming_law), "read": ("v(noise)", level.read_law)}
        tables = {kind: _pwl(signal, model.normals, law) for kind, (signal, law) in laws.items()}
        parts.append(_filled("spice_cell.txt", name=name, **level.model_dump(), **tables))
    for stage in model.stages:
        output = "v(level)"
        if stage.name == "adc":
            output = f"min(max({q.step!r}*floor(v(level)/{q.step!r} + 0.5), {q.lowest!r}), {q.highest!r})"
        curves = {name: _pwl("v(in)", stage.inputs, getattr(stage, name)) for name in _CURVES}
        parts.append(
            _filled("spice_stage.txt", name=stage.name, meaning=stage.meaning, output=output, **curves)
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
    return _filled("verilog_a_function.txt", name=name, low=inputs[0], high=inputs[-1], body=body)


def _verilog_a(model: Portable) -> Files:
    head, q, modules = _comment("//", model, _CLAMPS), model.quantizer, {}
    for name, level in _ends(model).items():
        laws = "".join(
            _function(law, model.normals, getattr(level, law)) for law in ("programming_law", "read_law")
        )
        modules[f"cell_{name}"] = _filled(
            "verilog_a_cell.txt", head=head, name=name, functions=laws, **level.model_dump()
        )
    for stage in model.stages:
        output = "level"
        if stage.name == "adc":
            output = f"min(max({q.step!r} * floor(level / {q.step!r} + 0.5), {q.lowest!r}), {q.highest!r})"
        functions = "".join(_function(name, stage.inputs, getattr(stage, name)) for name in _CURVES)
        values = {"head": head, "name": stage.name, "meaning": stage.meaning, "functions": functions}
        modules[stage.name] = _filled("verilog_a_stage.txt", output=output, **values)
    return {f"xbarlab_{name}.va": text for name, text in modules.items()}


def _array(name: str, values: Sequence[float]) -> str:
    return f"static const double xbarlab_{name}[] = {{\n    {_listed(values, '    ')}}};\n"


def _c(model: Portable) -> Files:
    tables, stages = [_array("normals", model.normals)], []
    for name, level in _ends(model).items():
        tables.append(_array(f"{name}_level", [level.mean, level.programming_sigma, level.read_sigma]))
        tables += [_array(f"{name}_{law}", getattr(level, law)) for law in ("programming_law", "read_law")]
    for stage in model.stages:
        tables += [_array(f"{stage.name}_{name}", getattr(stage, name)) for name in ("inputs", *_CURVES)]
        stages.append(_filled("c_stage.txt", name=stage.name, meaning=stage.meaning, size=len(stage.inputs)))
    head = _comment("//", model, "Beyond its range a stage gives NaN.")
    parts = {"tables": "".join(tables), "stages": "".join(stages), "size": len(model.normals)}
    return {"xbarlab.h": _filled("c.txt", head=head, **parts, **model.quantizer.model_dump())}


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
        "README.txt": "\n".join([*_statement(model), *meanings, ""]),
    }


TARGETS: dict[str, Callable[[Portable], Files]] = {
    "crosssim": _crosssim,
    "aihwkit": _aihwkit,
    "neurosim": _neurosim,
    "spice": _spice,
    "verilog-a": _verilog_a,
    "c": _c,
    "json": _json,
    "csv": _csv,
}
