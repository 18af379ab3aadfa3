"""What all models that are stored in files share: they are frozen, and are read back only if whole."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

_OPTIONAL_LABELS = ("origin", "circuit")
"""These fields only describe a model to its reader, so a file may lack them."""


class FrozenModel(BaseModel):
    """A pydantic model that cannot change, and that refuses unknown fields, infinities and NaNs."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _entries(value: object) -> dict[object, object]:
    """Return a JSON object's entries by key or an array's by index. Any other value has none."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    return {}


def _missing_paths(stored: object, complete: object, prefix: str) -> Iterator[str]:
    """Yield the dotted path of each entry that ``complete`` has and ``stored`` lacks."""
    stored_entries = _entries(stored)
    for key, value in _entries(complete).items():
        if key in _OPTIONAL_LABELS:
            continue
        if key not in stored_entries:
            yield f"{prefix}{key}"
        elif isinstance(value, dict | list):
            yield from _missing_paths(stored_entries[key], value, f"{prefix}{key}.")


def first_missing(stored: object, model: BaseModel) -> str | None:
    """Return the dotted path of a field that a file lacks, and that a default would fill in silence.

    Args:
        stored: The file's parsed JSON.
        model: The model that was validated from it.
    """
    return next(_missing_paths(stored, model.model_dump(mode="json"), ""), None)
