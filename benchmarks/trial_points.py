"""Takes campaign keys through ngspice and the fits, to the points that the benchmarks run trials on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from saber_link.chip.experiment import TrialPoint
from xbarlab._analyses.characterization import characterize_points
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.sweep import expand
from xbarlab._parallel.local import local_pool
from xbarlab._parallel.workers import Workers
from xbarlab._results.cache import open_cache


@contextmanager
def temporary_workers() -> Iterator[Workers]:
    """Yield workers on all cores that show no progress, with a cache that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder, local_pool(None) as pool, open_cache(Path(folder)) as cache:
        yield Workers(cache, pool, False)


def trial_points(keys: dict[str, object], workers: Workers) -> list[TrialPoint]:
    """Return the points of the default campaign with these keys set, each with its fitted models."""
    points = expand(read_campaign(None, keys)).points
    characterization = characterize_points(points, BLOCKS, workers)
    return [point.crossbar.trial_point(characterization.models_of(point)) for point in points]
