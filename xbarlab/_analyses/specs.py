"""Makes specs.csv: each spec's value at each corner, and whether it lies within its limits."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from xbarlab._analyses.confirmation import MARKED_EXPONENT_SHARE
from xbarlab._base.errors import CampaignError
from xbarlab._base.rounding import significant
from xbarlab._base.values import nearest_spelling, read_fraction, read_quantity, read_rate
from xbarlab._campaign.file import Campaign
from xbarlab._campaign.sign_off import Limit, Limits
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.blocks.quantities import QUANTITIES
from xbarlab._hardware.sweep import Point, Sweep

FAILURE_RATE = "failure_rate"
_COST_UNITS = {"energy_j": "J", "latency_s": "s", "area_mm2": "mm²", "mean_attempts": ""}
"""A spec may limit these columns of costs.csv."""
_UNITS_WITH_PREFIXES = ("s", "J", "V", "Hz", "Ω", "F", "C")
_OTHER_SPELLINGS = {"degrees": ("deg", "°"), "LSB rms": ("LSB",), "mm²": ("mm2",), "µm²": ("um2",)}
_QUALIFIER = re.compile(r" to 0\.5%|, median|, mean")
"""A spec's name leaves this out of a data sheet's quantity."""
_SUSPICIOUS_MARGIN = 1000
"""A value that meets its limit by this factor suggests that the limit lacks its prefix."""
_NOMINAL = "nominal"
"""This names the one corner of a campaign that lists none."""


class Spec(NamedTuple):
    """A limit on a data sheet's quantity or on a result. A missing limit is NaN."""

    name: str
    block: str
    """This is empty for a result."""
    quantity: str
    unit: str
    lowest: float
    highest: float

    @property
    def is_cost(self) -> bool:
        """Whether it limits a column of costs.csv."""
        return self.quantity in _COST_UNITS


class Reading(NamedTuple):
    """A spec's value at one point, with what a reader must know of it."""

    value: float
    note: str = ""
    bench_id: str = ""
    cautious_value: float | None = None
    """A rate is held to its limit by this, which allows for its uncertainty."""


def _spelling(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


KNOWN_SPECS = {
    **{
        f"{block}.{_spelling(_QUALIFIER.sub('', quantity))}": (block, quantity, unit)
        for block, units in QUANTITIES.items()
        for quantity, unit in units.items()
    },
    **{name: ("", name, unit) for name, unit in {FAILURE_RATE: "", **_COST_UNITS}.items()},
}
"""Each spec's name gives its block, its quantity and its unit."""


def _known_name(name: str, origin: str) -> str:
    """Return a spec's name as ``KNOWN_SPECS`` spells it. A part of a name could mean another quantity."""
    block, dot, quantity = name.partition(".")
    prefix = _spelling(block) + dot
    spelling = prefix + _spelling(quantity)
    for known, (known_block, whole_quantity, _) in KNOWN_SPECS.items():
        if spelling in (known, f"{known_block}.{_spelling(whole_quantity)}"):
            return known
    of_block = [known for known in KNOWN_SPECS if dot and known.startswith(prefix)]
    with_its_words = [known for known in of_block if _spelling(quantity) in known.removeprefix(prefix)]
    suggestions = with_its_words or [nearest_spelling(spelling, of_block or KNOWN_SPECS)]
    raise CampaignError(f"{origin}: specs: unknown spec {name!r}. Did you mean {' or '.join(suggestions)}?")


def _read_limit(limit: Limit | None, quantity: str, unit: str) -> float:
    if limit is None:
        return math.nan
    if quantity == FAILURE_RATE:
        return read_rate(limit)
    if unit in _UNITS_WITH_PREFIXES:
        return read_quantity(limit, unit)
    text = str(limit).strip()
    if text.endswith("%") and not unit:
        return read_fraction(text)
    for spelling in (unit, *_OTHER_SPELLINGS.get(unit, ())):
        text = text.removesuffix(spelling)
    try:
        return read_quantity(text, "")
    except ValueError:
        raise ValueError(f"must be a number of {unit}" if unit else "must be a plain number") from None


def _read_spec(name: str, limits: Limits, origin: str) -> Spec:
    block, quantity, unit = KNOWN_SPECS[_known_name(name, origin)]
    try:
        lowest, highest = (_read_limit(limit, quantity, unit) for limit in limits)
    except (ValueError, CampaignError) as error:
        raise CampaignError(f"{origin}: specs: {name}: a limit {error}") from None
    if lowest > highest:
        raise CampaignError(f"{origin}: specs: {name}: its min is above its max")
    return Spec(name, block, quantity, unit, lowest, highest)


def read_specs(campaign: Campaign) -> list[Spec]:
    """Return a campaign's specs, or raise CampaignError if it has none or one is not understood."""
    if not campaign.specs:
        raise CampaignError(
            f"{campaign.origin}: there is nothing to check; add [specs], with lines such as "
            'failure_rate = { max = "2^-64" }'
        )
    return [_read_spec(name, limits, campaign.origin) for name, limits in campaign.specs.items()]


def _rate_reading(rates: pd.DataFrame) -> Reading:
    """Return a point's failure rate after all retries, from its rows of tails.csv."""
    row = rates.iloc[-1]
    log2_cautious = row["log2_failure_rate"] if math.isnan(row["log2_ci_high"]) else row["log2_ci_high"]
    note = ""
    if row["approximate"]:
        log2_cautious *= MARKED_EXPONENT_SHARE
        note = (
            f"the rate may be far off ({row['approximate']}), "
            f"so it is held to the limit with half its exponent, as 2^{log2_cautious:.1f}"
        )
    elif not math.isnan(row["log2_ci_high"]):
        note = f"the top of its 95% interval, 2^{log2_cautious:.1f}, must meet the limit"
    return Reading(2 ** row["log2_failure_rate"], note, cautious_value=2**log2_cautious)


def _readings(spec: Spec, point: Point, tables: Mapping[str, pd.DataFrame]) -> Iterator[Reading]:
    """Yield a spec's value at a point. A design with several benches of a block has one for each."""
    name = "datasheet" if spec.block else "costs" if spec.is_cost else "tails"
    table = tables.get(name, pd.DataFrame(columns=["point_id", "block", "quantity"]))
    rows = table[table["point_id"] == point.id]
    if spec.is_cost:
        yield Reading(float(rows[spec.quantity].iloc[0]))
    elif not spec.block:
        yield _rate_reading(rows)
    else:
        figures = rows[(rows["block"] == spec.block) & (rows["quantity"] == spec.quantity)]
        for figure in figures.to_dict("records"):
            note = "it has no value" if math.isnan(figure["value"]) else ""
            yield Reading(figure["value"], note, figure["bench_id"])
        if figures.empty:
            yield Reading(math.nan, f"the data sheet of this design's {spec.block} has no {spec.quantity}")


def _prefix_note(spec: Spec, value: float) -> str:
    """Return a question if a limit is so loose that it may be in the wrong unit, as 50 is for 50 ns."""
    is_loose = spec.highest > _SUSPICIOUS_MARGIN * value > 0 or value > _SUSPICIOUS_MARGIN * spec.lowest > 0
    if is_loose and spec.unit in _UNITS_WITH_PREFIXES:
        return f"it meets a limit by over {_SUSPICIOUS_MARGIN} times; is that limit really in {spec.unit}?"
    return ""


def _row(spec: Spec, reading: Reading) -> Columns:
    highest_value = reading.value if reading.cautious_value is None else reading.cautious_value
    is_outside = reading.value < spec.lowest or highest_value > spec.highest
    return {
        "spec": spec.name,
        "value": significant(reading.value, 6) if math.isfinite(reading.value) else reading.value,
        "unit": spec.unit,
        "min": spec.lowest,
        "max": spec.highest,
        "passed": not (is_outside or math.isnan(reading.value)),
        "bench_id": reading.bench_id,
        "note": reading.note or _prefix_note(spec, reading.value),
    }


def spec_table(
    sweep: Sweep, specs: Sequence[Spec], tables: Mapping[str, pd.DataFrame], failures: Mapping[str, str]
) -> pd.DataFrame:
    """Return specs.csv, with a row for each spec at each point.

    Args:
        sweep: All points, with those that could not be simulated.
        specs: What to hold them to.
        tables: The data sheets, tails and costs of the others, as far as the specs need them.
        failures: Why each point could not be simulated, by its id.
    """
    rows = []
    for spec in specs:
        for point in sweep.points:
            label = sweep.label(point) | {"corner": point.corner or _NOMINAL}
            if point.id in failures:
                rows.append(label | _row(spec, Reading(math.nan, failures[point.id])))
            else:
                rows += [label | _row(spec, reading) for reading in _readings(spec, point, tables)]
    return pd.DataFrame(rows)
