"""The export as CSV: a table each of the levels, their distributions and the stages, and a README."""

import pandas as pd

from error_models.exports._text import DISTRIBUTION_FIELDS, Files, statement
from error_models.exports.portable import Portable


def _levels(model: Portable) -> pd.DataFrame:
    """Return a row for each level."""
    rows = [level.model_dump(exclude=set(DISTRIBUTION_FIELDS)) for level in model.levels]
    return pd.DataFrame(rows).assign(name=model.name)


def _distributions(model: Portable) -> pd.DataFrame:
    """Return a row for each level and each of the model's normals."""
    tables = []
    for level in model.levels:
        columns = level.model_dump(include={"target", *DISTRIBUTION_FIELDS})
        tables.append(pd.DataFrame(columns).assign(normal=model.normals))
    return pd.concat(tables)


def _stages(model: Portable) -> pd.DataFrame:
    """Return a row for each stage and each of its inputs."""
    tables = [pd.DataFrame(stage.model_dump(exclude={"meaning"})) for stage in model.stages]
    return pd.concat(tables).rename(columns={"name": "stage", "inputs": "input"})


def _readme(model: Portable) -> str:
    quantizer = model.quantizer
    lines = [
        *statement(model),
        "",
        "levels.csv and laws.csv: a cell holds mean + programming_sigma * programming_law(z), for a "
        "standard normal z.",
        "Each read adds read_sigma * read_law(z).",
        "stages.csv: output = mean + fixed_sigma * (a normal for each instance) + noise_sigma * (one "
        "for each read).",
        *(f"  {stage.name}: {stage.meaning}" for stage in model.stages),
        f"After adc, round to a multiple of {quantizer.step:g} "
        f"from {quantizer.lowest:g} to {quantizer.highest:g}.",
    ]
    return "\n".join(lines) + "\n"


def csv_files(model: Portable) -> Files:
    """Return the model's tables, and a README that says how to use them."""
    return {
        "levels.csv": _levels(model),
        "laws.csv": _distributions(model),
        "stages.csv": _stages(model),
        "README.txt": _readme(model),
    }
