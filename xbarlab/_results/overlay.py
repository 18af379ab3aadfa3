"""Several results as one, in which each folder's cases keep its name."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from xbarlab._campaign.keys import ordered
from xbarlab._results.result import TABLES, Result


def folder_names(results: Sequence[Result]) -> list[str]:
    """The shortest kind of name that tells them apart."""
    options = (
        [own.manifest["campaign"] for own in results],
        [own.folder.resolve().name for own in results],
        [str(own.folder) for own in results],
    )
    return next((names for names in options if len(set(names)) == len(names)), options[-1])


def overlay(results: Sequence[Result]) -> Result:
    points: list[dict[str, Any]] = []
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    for number, (result, name) in enumerate(zip(results, folder_names(results), strict=True), start=1):
        own = result.manifest["points"]
        cases = {point["case"]: f"{name}: {point['case']}" for point in own}
        cases = dict.fromkeys(cases, name) if len(cases) == 1 else cases
        points += [p | {"case": cases[p["case"]], "point_id": f"{p['point_id']}-{number}"} for p in own]
        for kind, parts in tables.items():
            if not (table := getattr(result, kind)).empty:
                parts.append(
                    table.assign(case=table["case"].map(cases), point_id=table["point_id"] + f"-{number}")
                )
    keys = ordered(key for result in results for key in result.manifest["keys"])
    joined = {kind: pd.concat(parts, ignore_index=True) for kind, parts in tables.items() if parts}
    first = ["campaign", "case", "point_id", *keys]
    joined = {kind: own.reindex(columns=list(dict.fromkeys([*first, *own]))) for kind, own in joined.items()}
    return Result(folder=results[0].folder, manifest={"keys": keys, "points": points}, **joined)
