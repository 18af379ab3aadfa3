"""Draws the designs of the audit of tails, and scales each one's variation to a drawn failure rate."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from saber_link.chip.experiment import TrialPoint
from saber_link.tails.failure_rate import failure_tail
from xbarlab._analyses.characterization import characterize_points
from xbarlab._analyses.sigma_search import squared_depth
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import BLOCKS, Models
from xbarlab._hardware.sweep import expand
from xbarlab._parallel.workers import Workers

Keys = dict[str, Any]
Choice = TypeVar("Choice")

LOG2_RATES = (-140, -10)
SHALLOW_SHARE = 0.25
"""This share of the designs fails one first attempt in some hundreds, which ordinary trials can count."""
SHALLOW_LOG2_RATES = (-9, -6)
HIGH_SIGMAS = {"column": 0.022, "sac-basic": 0.007, "cascade": 0.005}
"""With 128 rows a read, a readout fails often at this sigma. Other SACs are like the cascade."""
SCALING_STEPS = 4
LOG_READS = 10

SCHEMES = {"saber": 9, "lightsaber": 3, "firesaber": 1, "ml-kem-512": 2, "ml-kem-768": 3, "rblwe-256": 2}
READOUTS = {"column": 22, "sac-basic": 6, "sac-2x": 1, "sac-5x": 1, "sac-all": 4, "cascade": 1}
MULTIPLIERS = {"schoolbook": 28, "karatsuba-2": 5, "kina": 1, "karatsuba-4": 1, "toom-cook-4": 2}
CELLS = {"normal": 14, "uniform": 2, "lognormal": 2, "verified": 1, "measured": 1}
EXTRAS = {"none": 8, "votes": 1, "heavy rows": 2, "stuck": 1, "clipping": 1, "TIA noise": 1, "drift": 1}
"""In each of these tables, a choice is drawn in proportion to its number."""


class Design(NamedTuple):
    """A design whose sigmas are still high, with the models that were fitted there."""

    keys: Keys
    models: Models
    retries: int
    log2_rate: float
    """It should fail at this rate after so many retries."""


def choose(rng: np.random.Generator, weights: Mapping[Choice, float]) -> Choice:
    """Return one of some choices, each in proportion to its weight."""
    shares = np.array(list(weights.values())) / sum(weights.values())
    return list(weights)[rng.choice(len(weights), p=shares)]


def cell_keys(rng: np.random.Generator, sigma: float) -> Keys:
    """Return the keys of cells that vary by about this much."""
    kind = choose(rng, CELLS)
    if kind == "measured":
        return {"cell.model": "wan", "cell.sigma_scale": round(10 * sigma, 4)}
    programming_share = 1.0 if kind == "verified" else choose(rng, {0.0: 3, 0.6: 2, 0.85: 1, 1.0: 3})
    keys: Keys = {
        "cell.programming_sigma": round(sigma * programming_share, 5),
        "cell.read_sigma": round(sigma * math.sqrt(1 - programming_share**2), 5),
    }
    if kind == "verified":
        return keys | {"cell.verify_tolerance": round(1.5 * sigma, 5)}
    return keys | {"cell.distribution": kind}


def extra_keys(rng: np.random.Generator, rows: int, is_column: bool) -> Keys:
    """Return the keys of one remedy or fault, or none."""
    extras: dict[str, Keys] = {
        "votes": {"readout.votes": 3},
        "heavy rows": {
            "array.heavy_rows_per_read": rows // 4,
            "readout.heavy_weight": choose(rng, {64: 1, 256: 1}),
        },
        "stuck": {"cell.stuck_on": 10.0 ** -rng.integers(9, 25)},
        "clipping": {"adc.bits": rows.bit_length() - 2} if is_column and rows >= 64 else {},
        "TIA noise": {"tia.noise_sigma": 1e-3 if is_column else 1e-4},
        "drift": {
            "cell.age": 1e4,
            "cell.drift_exponent": 5e-5 if is_column else 0.0,
            "cell.drift_sigma": 5e-5,
        },
    }
    return extras.get(choose(rng, EXTRAS), {})


def draw_keys(rng: np.random.Generator) -> Keys:
    """Return the keys of a design that fails often."""
    readout = choose(rng, READOUTS)
    is_column = readout == "column"
    rows = choose(rng, {128: 10, 64: 2, 32: 2, 16: 2} if is_column else {128: 5, 64: 1})
    keys: Keys = {
        "scheme": choose(rng, SCHEMES),
        "readout.design": readout,
        "array.rows_per_read": rows,
        "array.multiplier": choose(rng, MULTIPLIERS),
        "array.encoding": choose(rng, {"twos-complement": 8, "offset": 1, "differential": 1}),
        "retry.policy": choose(rng, {"repeat": 4, "resend": 4, "rotate": 5, "rotate-distinct": 1}),
        "retry.max": choose(rng, {0: 1, 1: 3, 2: 2, 3: 3}),
        "retry.crc_bits": choose(rng, {32: 12, 16: 1, 8: 1}),
        "model.kind": choose(rng, {"ideal": 13, "lookup": 5, "regression": 2}) if is_column else "ideal",
    }
    keys |= cell_keys(rng, HIGH_SIGMAS.get(readout, HIGH_SIGMAS["cascade"]) * math.sqrt(128 / rows))
    if not is_column and rng.random() < 0.6:
        keys["sac.weight_sigma"] = 0.0
    if keys["model.kind"] != "ideal":
        keys["model.samples"] = 600
        keys |= choose_circuits(rng)
    return keys | extra_keys(rng, rows, is_column)


def choose_circuits(rng: np.random.Generator) -> Keys:
    """Return the keys that change one thing about the default circuits, or none."""
    changes: list[Keys] = [
        {},
        {"adc.level": "ideal"},
        {"adc.mismatch_sigma": 0.012},
        {"cell.per_bit": 8, "array.columns": 16},
        {"adc.sharing": True},
        {
            "readout.calibration": "reference",
            "tia.offset_sigma": 5e-5,
            "adc.level": "ideal",
            "array.columns": 16,
        },
    ]
    return changes[rng.integers(len(changes))]


def draw_design(seed: int, number: int, workers: Workers) -> Design:
    """Return one of an audit's designs. Keys that cannot go together are drawn again."""
    rng = np.random.default_rng([seed, number])
    while True:
        keys = draw_keys(rng) | {"seed": seed}
        try:
            (point,) = expand(read_campaign(None, keys)).points
        except CampaignError:
            continue
        models = characterize_points([point], BLOCKS, workers).models_of(point)
        if rng.random() < SHALLOW_SHARE:
            return Design(keys, models, 0, rng.uniform(*SHALLOW_LOG2_RATES))
        return Design(keys, models, keys["retry.max"], rng.uniform(*LOG2_RATES))


def point_of(keys: Keys, models: Models) -> TrialPoint:
    """Return the point of some keys, with models that were fitted at no lower a sigma."""
    (point,) = expand(read_campaign(None, keys)).points
    crossbar = point.crossbar
    return crossbar.trial_point(dict(zip(crossbar.jobs, models.values(), strict=True)))


def scaled_keys(design: Design) -> Keys:
    """Return a design's keys with its sigmas lowered, until it fails at about its rate if it can."""
    high_scale = design.keys.get("cell.sigma_scale", 1.0)
    wanted = squared_depth(2**design.log2_rate, LOG_READS)
    largest_scale = high_scale if design.models else 3 * high_scale
    scale = 0.6 * high_scale
    for _ in range(SCALING_STEPS):
        keys = design.keys | {"cell.sigma_scale": float(f"{scale:.3g}")}
        if "cell.verify_tolerance" in keys:
            keys["cell.verify_tolerance"] = float(f"{scale * keys['cell.verify_tolerance']:.3g}")
        rate = failure_tail(point_of(keys, design.models)).rates[design.retries]
        # The squared depth goes about as one over the square of the sigma.
        step = math.sqrt(max(squared_depth(rate, LOG_READS), 1) / wanted)
        if abs(step - 1) < 0.03:
            break
        scale = min(scale * np.clip(step, 0.6, 1.5), largest_scale)
    return keys
