"""Says what caused a weighted trial's errors: each part's share, and what its attempts had in common."""

from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from device_models.array_types import Floats
from saber_link.importance.local.model import LocalModel
from saber_link.importance.local.records import Record
from saber_link.importance.local.variables import analog_errors
from saber_link.importance.parts import Part
from saber_link.importance.tags import Kind


class Culprit(StrEnum):
    """What is behind a failure. The values stand in causes.csv."""

    COLUMN = "one bad column"
    CONVERTER = "one bad converter"
    CIPHERTEXT = "one bad ciphertext"
    SEVERAL = "a different fault in each attempt"
    NOISE = "fresh noise"


_COLUMN_PARTS = (
    Part.PROGRAMMING,
    Part.DRIFT,
    Part.STUCK_CELLS,
    Part.SELECTORS,
    Part.IR_DROP,
    Part.TIA_MISMATCH,
    Part.SAC_WEIGHTS,
    Part.SAC_MISMATCH,
)
_CIPHERTEXT_PARTS = (Part.SCHEME, Part.CLIPPING, Part.ADC_ROUNDING)
_FRESH_PARTS = (Part.READ_NOISE, Part.TIA_NOISE, Part.SAC_NOISE, Part.ADC_NOISE)
_NOTABLE_SHARE = 0.25
"""What lasts through all attempts is the culprit if it makes this share of the errors."""
_NO_ERROR = 1e-9


class Attribution(NamedTuple):
    """The causes of one trial's failure."""

    shares: dict[str, float]
    """These are the parts' shares of the errors, which add up to 1."""
    culprit: str
    depth: float
    """The circuits' error in one attempt is as rare as a normal error of so many sigmas."""


def _errors_by_part(model: LocalModel) -> dict[Part, Floats]:
    """Return how much each part adds to each tag's analog error. Parts are switched off one after another."""
    network = model.network
    drawn = network.variables.copy()
    remaining = analog_errors(model.design.hardware, network)
    errors: dict[Part, Floats] = {}
    for part, places in model.names.variables.by_part().items():
        for place in places:
            network.variables[place] = 0
        model.rebuild()
        without_part = analog_errors(model.design.hardware, network)
        errors[part] = remaining - without_part
        remaining = without_part
    errors[Part.IR_DROP] = errors.get(Part.IR_DROP, 0.0) + remaining
    network.variables[:] = drawn
    model.rebuild()
    return errors


def _errors_of_sum(model: LocalModel, tag: Record, level_errors: dict[Part, float]) -> dict[Part, float]:
    """Return the parts of a sum's error, given how far each has moved its conversions' levels."""
    own_noise = tag["noise_gain"] * tag["own_noise"] + tag["offset"] + 0.5
    code_errors = max(tag["score"] + 0.5 - own_noise, 0.0)
    errors = {part: abs(error) for part, error in level_errors.items()}
    plans = [bank.plan.conversions for bank in model.design.banks]
    # A coarse or a narrow converter adds errors of its own. Any other only magnifies the analog ones.
    unexplained = max(code_errors - sum(errors.values()), 0.0)
    if any(plan.step > 1 for plan in plans):
        errors[Part.ADC_ROUNDING] = unexplained
    elif any(plan.clips and not plan.covers for plan in plans):
        errors[Part.CLIPPING] = unexplained
    scale = code_errors / max(sum(errors.values()), _NO_ERROR)
    return {part: scale * error for part, error in errors.items()} | {Part.SCHEME: max(own_noise, _NO_ERROR)}


def _part_shares(model: LocalModel) -> dict[Part, float]:
    tags = model.network.tags
    errors = _errors_by_part(model)
    shares: dict[Part, float] = defaultdict(float)
    for index, tag in enumerate(tags):
        of_tag = {part: values[index] for part, values in errors.items() if abs(values[index]) > _NO_ERROR}
        if tag["kind"] == Kind.SUM:
            of_tag = _errors_of_sum(model, tag, of_tag)
        elif tag["kind"] == Kind.CLIPPING:
            of_tag = {Part.CLIPPING: 1.0}
        of_tag = {part: error for part, error in of_tag.items() if error > 0} or {Part.ADC_ROUNDING: 1.0}
        total = sum(of_tag.values())
        for part, error in of_tag.items():
            shares[part] += float(error / total / len(tags))
    return shares


def _in_every_tag(model: LocalModel) -> tuple[bool, bool]:
    """Return whether all tags meet one column of cells, and whether they all meet one converter."""
    columns: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    converters: dict[int, set[int]] = defaultdict(set)
    for (place, index), conversion in zip(model.names.conversions, model.network.conversions, strict=True):
        line = model.design.banks[place.bank].plan.conversions.line[index]
        columns[conversion["tag"]].add((place.bank, place.column, line))
        converters[conversion["tag"]].add(conversion["converter"])
    if not columns:
        return False, False
    return bool(set.intersection(*columns.values())), bool(set.intersection(*converters.values()))


def attribute(model: LocalModel, log_probability: float) -> Attribution:
    """Return the causes of a local model's present state, whose scenario has this log probability."""
    shares = _part_shares(model)
    share_column, share_converter = _in_every_tag(model)
    share_ciphertext = len(set(model.names.ciphertext_of_attempt)) == 1
    lasting = {
        Culprit.COLUMN: share_column * sum(shares[part] for part in _COLUMN_PARTS),
        Culprit.CONVERTER: share_converter * shares[Part.ADC_MISMATCH],
        Culprit.CIPHERTEXT: share_ciphertext * sum(shares[part] for part in _CIPHERTEXT_PARTS),
    }
    culprit = max(lasting, key=lasting.__getitem__)
    if lasting[culprit] < _NOTABLE_SHARE:
        is_fresh = sum(shares[part] for part in _FRESH_PARTS) > 0.5
        culprit = Culprit.NOISE if is_fresh else Culprit.SEVERAL

    # Each error costs nats in proportion to its share. What lasts is paid for once, and the rest in each tag.
    in_hardware = lasting[Culprit.COLUMN] + lasting[Culprit.CONVERTER]
    paid_once = in_hardware + lasting[Culprit.CIPHERTEXT]
    paid_in_all = paid_once + len(model.scenario.tags) * (1 - paid_once)
    in_circuits = 1 - sum(shares[part] for part in _CIPHERTEXT_PARTS)
    depth = -ndtri_exp(min(log_probability * in_circuits / paid_in_all, np.log(0.5)))
    return Attribution(
        {str(part): share for part, share in shares.items() if share}, str(culprit), float(depth)
    )
