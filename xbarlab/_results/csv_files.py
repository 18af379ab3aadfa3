"""CSV in which users' names stay text, in a spreadsheet and when read back."""

import csv
import io

import pandas as pd

_NAMES = ("campaign", "case")
_TEXTS = (
    *_NAMES,
    "ideal_parts",
    "unit",
    "not_checked",
    "message",
    "ngspice_energies",
    "quoted",
    "inferred",
    "source",
)
_FORMULA = r"[=+\-@\t\r']"
"""A name that starts with one of these gets an apostrophe, as spreadsheets expect."""


def to_csv(table: pd.DataFrame) -> bytes:
    guarded = {
        name: table[name].str.replace(rf"^({_FORMULA})", r"'\1", regex=True)
        for name in (*_NAMES, "name", "level")
        if name in table
    }
    # The writer quotes a line feed, but a lone carriage return only if everything is quoted.
    awkward = any(names.str.contains("\r").any() for names in guarded.values())
    quoting = csv.QUOTE_NONNUMERIC if awkward else csv.QUOTE_MINIMAL
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n", quoting=quoting).encode()  # type: ignore[call-overload]


def from_csv(data: bytes) -> pd.DataFrame:
    columns = pd.read_csv(io.BytesIO(data), nrows=0).columns
    table = pd.read_csv(
        io.BytesIO(data),
        dtype={"retries_needed": "Int64"} | dict.fromkeys(_TEXTS, "str"),
        keep_default_na=False,  # A case may be named NA or None, and a key's value may be empty.
        na_values={name: "" for name in columns if name not in _TEXTS and "." not in name},
    )
    return table.assign(
        **{name: table[name].str.replace(rf"^'({_FORMULA})", r"\1", regex=True) for name in _NAMES}
    )
