"""Parses a column that names levels or cells, so that different spellings of one name become equal."""

from collections.abc import Iterable

import pandas as pd

from xbarlab._base.values import read_level_name
from xbarlab._readers.measurements.checked_sheet import CheckedSheet

_PLAIN_WHOLE_NUMBER = r"0|[1-9]\d*"
_PADDED_WHOLE_NUMBER = r"^0*(\d+)(?:\.0*)?$"
_NUMBER_WITH_DECIMAL_COMMA = r"^(-?\d+),(\d+(?:[eE][-+]?\d+)?)$"


def _unify_letter_case(labels: Iterable[str]) -> list[str]:
    """Return the labels, with those that differ only in letter case all spelled as the first of them."""
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(label.casefold(), label) for label in labels]


def _standard_spellings(labels: "pd.Series[str]", are_levels: bool) -> list[str]:
    """Return each label in its standard spelling. 3.1 and 3.10 are one level, but they are two cells."""
    labels = labels.str.normalize("NFKC")
    labels = labels.str.replace(_NUMBER_WITH_DECIMAL_COMMA, r"\1.\2", regex=True)
    if are_levels:
        return _unify_letter_case(read_level_name(label) for label in labels)
    return _unify_letter_case(labels.str.replace(_PADDED_WHOLE_NUMBER, r"\1", regex=True))


def read_labels(table: CheckedSheet, position: int, *, are_levels: bool) -> "pd.Series[str]":
    """Return a column's labels as categories, by line number. Empty ones and statistics are rejected."""
    texts = table.sheet.column(position)
    table.reject(texts == "", position, "which names nothing")
    table.reject_statistics(position, holds_levels=are_levels)

    # Each distinct text is respelled only once. Plain whole numbers need nothing, and may be very many.
    text_of_row, distinct_texts = pd.factorize(texts)
    spellings = pd.Series(distinct_texts)
    needs_respelling = ~spellings.str.fullmatch(_PLAIN_WHOLE_NUMBER)
    spellings.loc[needs_respelling] = _standard_spellings(spellings[needs_respelling], are_levels)

    label_of_text, labels = pd.factorize(spellings)
    categories = pd.Categorical.from_codes(label_of_text[text_of_row], pd.Index(labels))
    return pd.Series(categories, texts.index)
