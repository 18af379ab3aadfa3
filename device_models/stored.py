"""What all stored models have in common: they are frozen, and are read back only if whole."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

_LABELS = ("origin", "circuit")


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _gaps(stored: object, whole: object, place: str) -> Iterator[str]:
    if isinstance(whole, dict | list):
        own = dict(enumerate(stored)) if isinstance(stored, list) else stored
        for key, value in whole.items() if isinstance(whole, dict) else enumerate(whole):
            if key in _LABELS:
                continue
            if isinstance(own, dict) and key in own:
                yield from _gaps(own[key], value, f"{place}{key}.")
            else:
                yield f"{place}{key}"


def first_missing(stored: object, model: BaseModel) -> str | None:
    """A field that a file lacks, and that a default would fill in silence."""
    return next(_gaps(stored, model.model_dump(mode="json"), ""), None)
