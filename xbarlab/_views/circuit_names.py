"""Names each simulated circuit by its block and by what sets it apart, where tables have only an id."""

import re
from collections import Counter

import pandas as pd

from xbarlab._results.result import Result
from xbarlab._views.labels import block_text, printable, setting_text, swept_values


def _what_sets_apart(rows: pd.DataFrame, of_block: pd.DataFrame, swept_keys: list[str]) -> list[str]:
    """Return the cases and the swept values that one circuit's rows of fit.csv have, and others lack."""
    parts = []
    cases = rows["case"].unique().tolist()
    if len(cases) < of_block["case"].nunique():
        others = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
        parts.append(f'"{printable(cases[0])}"{others}')
    in_same_cases = of_block[of_block["case"].isin(cases)]
    for key in swept_keys:
        if rows[key].nunique() == 1 < in_same_cases[key].nunique():
            parts.append(setting_text(key, rows[key].iloc[0]))
    return parts


def circuit_names(result: Result, by_corner: bool = True) -> dict[str, str]:
    """Return a name for each ``bench_id`` of a result's fits, such as ``TIA of cell.r_on = 100 kΩ``.

    Without ``by_corner``, only the circuits of the first corner are named, and they stand for all corners.
    """
    fit = result.fit
    if fit.empty:
        return {}
    if not by_corner and "corner" in fit:
        fit = fit[fit["corner"] == fit.groupby("case")["corner"].transform("first")]
    swept = swept_values(result.manifest)
    names = {}
    for block, of_block in fit.groupby("block", sort=False):
        for bench_id, rows in of_block.groupby("bench_id", sort=False):
            parts = _what_sets_apart(rows, of_block, list(swept[rows["point_id"].iloc[0]]))
            name = block_text(str(block))
            names[str(bench_id)] = f"{name} of {', '.join(parts)}" if parts else name

    # One design can have several circuits of a block, for its banks or its rounds of sums.
    totals = Counter(names.values())
    numbers: Counter[str] = Counter()
    for bench_id, name in names.items():
        if totals[name] > 1:
            numbers[name] += 1
            names[bench_id] = f"{name} ({numbers[name]} of {totals[name]})"
    return names


def worded_warnings(result: Result) -> list[str]:
    """Return a result's warnings, with the name of each model's circuit in place of the model's file."""
    names = circuit_names(result)

    def name_of(file: re.Match[str]) -> str:
        return f"the model of the {names[file[1]]}" if file[1] in names else file[0]

    return [re.sub(r"models/\w+-\w+-(\w+)\.json", name_of, text) for text in result.manifest["warnings"]]
