"""The campaign engines and the computed tails against the cell-by-cell engine, in every readout and policy.

Usage: python benchmarks/agreement.py [REFERENCE_TRIALS]

LightSaber, with one retry. Column readout has the default circuits' fitted models. SAC readouts have the
ideal one, since theirs fail every time.
"""

import itertools
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import loky
from threadpoolctl import threadpool_limits
from trials import points_of

from saber_link.chip.experiment import TrialPoint
from saber_link.engines.dense.cell_by_cell_read import CellByCellReader
from saber_link.engines.dense.engine import DenseEngine
from saber_link.schemes.operations import POLICIES
from saber_link.tails.failure_rate import failure_tail
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally
from xbarlab._parallel.local import local_pool
from xbarlab._parallel.workers import Workers
from xbarlab._results.cache import open_cache

SIGMAS = {"column": 0.021, "sac-basic": 0.0074, "sac-all": 0.0062}
VARIATIONS = {"read": (1, 0), "programming": (0, 0.95), "both": (0.7, 0.7)}
FAST_FACTOR = 4


def measure(trials: int, point: TrialPoint) -> list[tuple[float, float, float]]:
    """Reference, campaign and computed rates, by budget. The engines get different keys."""
    with threadpool_limits(1):
        slow = run_trials([point], range(trials), partial(DenseEngine, reader=CellByCellReader))[0]
        fast, tail = run_trials([point], range(trials, (1 + FAST_FACTOR) * trials))[0], failure_tail(point)
    tallies = Tally.of(slow, 1, 1), Tally.of(fast, 1, 1)
    return [(*(tally.failures(r) / tally.trials for tally in tallies), tail.rates[r]) for r in (0, 1)]


def main(trials: int) -> None:
    names, points = list(itertools.product(SIGMAS, VARIATIONS, POLICIES)), []
    with tempfile.TemporaryDirectory() as folder, local_pool(None) as pool, open_cache(Path(folder)) as store:
        for readout, variation, policy in names:
            read, programming = (SIGMAS[readout] * share for share in VARIATIONS[variation])
            keys = {"scheme": "lightsaber", "readout.design": readout, "retry.policy": policy, "retry.max": 1}
            keys |= {"cell.read_sigma": read, "cell.programming_sigma": programming, "sac.weight_sigma": 0}
            keys |= {"model.kind": "lookup" if readout == "column" else "ideal"}
            points += points_of(keys, Workers(store, pool, False))
    engines, tails = [], []
    print(f"{'':<32}{'reference, campaign, computed':<32}the same after a retry")
    for name, rows in zip(
        names, loky.get_reusable_executor().map(partial(measure, trials), points), strict=True
    ):
        print(
            f"{' '.join(name):<32}" + "".join(f"{'  '.join(f'{r:.3f}' for r in row):<32}" for row in rows),
            flush=True,
        )
        for slow, fast, computed in rows:
            pooled = (slow + FAST_FACTOR * fast) / (1 + FAST_FACTOR)
            error = math.sqrt(max(pooled * (1 - pooled), 1 / trials) / trials)
            engines.append(abs(slow - fast) / error / math.sqrt(1 + 1 / FAST_FACTOR))
            tails.append(abs(pooled - computed) / error * math.sqrt(1 + FAST_FACTOR))
    print(f"Of {len(engines)} rates, the engines differ by at most {max(engines):.1f} standard errors,")
    print(f"and the computed rates from all samples by at most {max(tails):.1f}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
