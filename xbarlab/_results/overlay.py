"""Joins several results into one, in which each folder's cases carry that folder's name."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from xbarlab._campaign.keys import in_schema_order
from xbarlab._results.result import TABLES, Result


def folder_names(results: Sequence[Result]) -> list[str]:
    """Return a name for each result, of the shortest kind that tells them apart.

    That is the campaign's name, or else the folder's name, or else the folder's path.
    """
    campaign_names = [result.manifest["campaign"] for result in results]
    last_path_parts = [result.folder.resolve().name for result in results]
    for names in (campaign_names, last_path_parts):
        if len(set(names)) == len(names):
            return names
    return [str(result.folder) for result in results]


def _new_case_names(result: Result, folder_name: str) -> dict[str, str]:
    """Return the name in the overlay of each of a result's cases. A lone case takes the folder's name."""
    cases = {point["case"] for point in result.manifest["points"]}
    if len(cases) == 1:
        return dict.fromkeys(cases, folder_name)
    return {case: f"{folder_name}: {case}" for case in cases}


def _join_tables(tables: Sequence[pd.DataFrame], campaign_keys: Sequence[str]) -> pd.DataFrame:
    """Stack tables of one kind, with the columns that name a point first, as in any results table."""
    joined = pd.concat(tables, ignore_index=True)
    point_columns = ["campaign", "case", "point_id", *campaign_keys]
    other_columns = [column for column in joined if column not in point_columns]
    return joined.reindex(columns=[*point_columns, *other_columns])


def overlay(results: Sequence[Result]) -> Result:
    """Return one result with the points and the tables of all of these.

    Each ``point_id`` gains its result's number, since two folders may hold the same point. The manifest has
    only ``keys`` and ``points``, and the folder is that of the first result.
    """
    points: list[dict[str, Any]] = []
    tables_by_name: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    campaign_keys: list[str] = []
    for number, (result, folder_name) in enumerate(zip(results, folder_names(results), strict=True), start=1):
        case_names = _new_case_names(result, folder_name)
        id_suffix = f"-{number}"
        campaign_keys += result.manifest["keys"]
        for point in result.manifest["points"]:
            renamed = {"case": case_names[point["case"]], "point_id": point["point_id"] + id_suffix}
            points.append(point | renamed)
        for name, tables in tables_by_name.items():
            table = getattr(result, name)
            if not table.empty:
                cases = table["case"].map(case_names)
                point_ids = table["point_id"] + id_suffix
                tables.append(table.assign(case=cases, point_id=point_ids))

    keys = in_schema_order(campaign_keys)
    joined_tables = {name: _join_tables(tables, keys) for name, tables in tables_by_name.items() if tables}
    return Result(folder=results[0].folder, manifest={"keys": keys, "points": points}, **joined_tables)
