"""Holds the campaign engines and the computed tails to the cell-by-cell engine, in every readout and policy.

Usage: python benchmarks/agreement.py [REFERENCE_TRIALS]

The scheme is LightSaber, with one retry. Column readout has the default circuits' fitted models. SAC readouts
have the ideal model, since their fitted ones fail every time.
"""

import itertools
import math
import sys
from functools import partial
from typing import NamedTuple

import loky
from threadpoolctl import threadpool_limits
from trial_points import temporary_workers, trial_points

from saber_link.chip.experiment import TrialPoint
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.engine import DenseEngine
from saber_link.schemes.operations import POLICIES
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally

MAX_RETRIES = 1
SIGMAS = {"column": 0.021, "sac-basic": 0.0074, "sac-all": 0.0062}
"""At this cell variation a readout fails often enough for a few trials to measure its rate."""
VARIATIONS = {"read": (1, 0), "programming": (0, 0.95), "both": (0.7, 0.7)}
"""These give the read sigma and the programming sigma as shares of the readout's sigma."""
TRIALS_RATIO = 4
"""The campaign engine runs this many trials for each one of the slow reference."""
COLUMN_WIDTH = 32


class ComparedRates(NamedTuple):
    """One point's failure rate at one retry limit, found in three ways."""

    reference: float
    campaign: float
    computed: float


def campaign_keys(readout: str, variation: str, policy: str) -> dict[str, object]:
    """Return the settings of one of the points that are compared."""
    read_share, programming_share = VARIATIONS[variation]
    return {
        "scheme": "lightsaber",
        "readout.design": readout,
        "retry.policy": policy,
        "retry.max": MAX_RETRIES,
        "cell.read_sigma": SIGMAS[readout] * read_share,
        "cell.programming_sigma": SIGMAS[readout] * programming_share,
        "sac.weight_sigma": 0,
        "model.kind": "lookup" if readout == "column" else "ideal",
    }


def measure(reference_trials: int, point: TrialPoint) -> list[ComparedRates]:
    """Return a point's rates at each retry limit. The two engines get different keys."""
    reference_engine = partial(DenseEngine, reader=CellByCellReader)
    all_trials = (1 + TRIALS_RATIO) * reference_trials
    with threadpool_limits(1):
        (reference_outcomes,) = run_trials([point], range(reference_trials), reference_engine)
        (campaign_outcomes,) = run_trials([point], range(reference_trials, all_trials))
        tail = failure_tail(point)
    reference = Tally.of(reference_outcomes, per_chip=1, max_retries=MAX_RETRIES)
    campaign = Tally.of(campaign_outcomes, per_chip=1, max_retries=MAX_RETRIES)
    return [
        ComparedRates(
            reference=reference.failures(retries) / reference.trials,
            campaign=campaign.failures(retries) / campaign.trials,
            computed=tail.rates[retries],
        )
        for retries in range(MAX_RETRIES + 1)
    ]


def deviations(rates: ComparedRates, reference_trials: int) -> tuple[float, float]:
    """Return, in standard errors, how far apart the engines are, and the computed rate from all samples."""
    pooled = (rates.reference + TRIALS_RATIO * rates.campaign) / (1 + TRIALS_RATIO)
    # The binomial variance has a floor, since it would be 0 where every trial fails or none does.
    variance = max(pooled * (1 - pooled), 1 / reference_trials)
    reference_error = math.sqrt(variance / reference_trials)
    engines = abs(rates.reference - rates.campaign) / reference_error / math.sqrt(1 + 1 / TRIALS_RATIO)
    computed = abs(pooled - rates.computed) / reference_error * math.sqrt(1 + TRIALS_RATIO)
    return engines, computed


def rates_text(rates: ComparedRates) -> str:
    """Return three rates as a column of the printed table."""
    return "  ".join(f"{rate:.3f}" for rate in rates).ljust(COLUMN_WIDTH)


def main(reference_trials: int) -> None:
    """Print each point's rates, and the largest deviations among them."""
    designs = list(itertools.product(SIGMAS, VARIATIONS, POLICIES))
    points = []
    with temporary_workers() as workers:
        for design in designs:
            points += trial_points(campaign_keys(*design), workers)

    print(" " * COLUMN_WIDTH + "reference, campaign, computed".ljust(COLUMN_WIDTH) + "the same after a retry")
    all_rates = []
    measurements = loky.get_reusable_executor().map(partial(measure, reference_trials), points)
    for design, point_rates in zip(designs, measurements, strict=True):
        print(" ".join(design).ljust(COLUMN_WIDTH), *map(rates_text, point_rates), sep="", flush=True)
        all_rates += point_rates

    engines, computed = zip(*(deviations(rates, reference_trials) for rates in all_rates), strict=True)
    print(f"Of {len(all_rates)} rates, the engines differ by at most {max(engines):.1f} standard errors,")
    print(f"and the computed rates from all samples by at most {max(computed):.1f}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
