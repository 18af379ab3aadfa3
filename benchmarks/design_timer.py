"""Times trials for ``designs.py``, with this version's source or the release's on PYTHONPATH.

Each line of input is JSON with a campaign's keys. The answer is a line with the seconds that a trial takes.
"""

import json
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

if sys.argv[1] == "release":
    from benchmarks.trials import Workers, local_pool, open_store, run_trials
    from benchmarks.trials import points_of as trial_points
else:
    from trial_points import Workers, local_pool, trial_points
    from trial_points import open_cache as open_store

    from saber_link.trials.run import run_trials

LEAST_SECONDS = 0.5


def serve(workers: Workers) -> None:
    """Answer each line. A design's first one fits its models and finds how many trials to time."""

    def seconds_for(points: list, trials: int) -> float:
        start = time.process_time()
        run_trials(points, range(trials))
        return time.process_time() - start

    @cache
    def prepare(line: str) -> tuple[list, int]:
        keys = json.loads(line)
        points = trial_points(keys, workers)
        trials = keys.get("decryptions_per_chip", 1)
        seconds_for(points, 8)  # This compiles the kernels.
        while (seconds := seconds_for(points, trials)) < LEAST_SECONDS:
            trials *= 4 if seconds < LEAST_SECONDS / 4 else 2
        return points, trials

    for line in sys.stdin:
        points, trials = prepare(line)
        print(seconds_for(points, trials) / trials / len(points), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, local_pool(None) as pool, open_store(Path(folder)) as store:
        threadpool_limits(1)
        serve(Workers(store, pool, False))
