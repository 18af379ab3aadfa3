"""Runs the toolkit's work on local workers, and turns what goes wrong into the public errors and warnings."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from error_models.model import ModelError
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from xbarlab._analyses.nominal import BlockError, describe_failure
from xbarlab._base.errors import CampaignWarning, SimulationError
from xbarlab._parallel.local import count_workers, local_pool
from xbarlab._parallel.workers import MemoryCache, Workers

_CALLERS_STACK_LEVEL = 3
"""Above ``warn`` are the public method, and then the user's own line."""


class Session:
    """The workers of one design, with all the work that they have finished."""

    def __init__(self, workers: int | None, progress: bool) -> None:
        self._worker_count = count_workers(workers)
        self._shows_progress = progress
        self._cache = MemoryCache()

    @contextmanager
    def workers(self) -> Iterator[Workers]:
        """Yield the workers. A circuit or a model that fails meanwhile raises a SimulationError."""
        try:
            with local_pool(self._worker_count) as pool:
                yield Workers(self._cache, pool, self._shows_progress)
        except BlockError as error:
            raise SimulationError(describe_failure(error)) from None
        except (NgspiceMissingError, SpiceError, ModelError) as error:
            raise SimulationError(str(error)) from None


def warn(texts: Iterable[str]) -> None:
    """Issue a campaign's warnings at the user's line, without the names of cases and files that it lacks."""
    for text in texts:
        text = re.sub(r"case 'default'[:,] | \(case 'default'\)|; see status and message in \S+", "", text)
        text = re.sub(r"models/(\w+)-\S+\.json", r"the \1's model", text)
        warnings.warn(text, CampaignWarning, stacklevel=_CALLERS_STACK_LEVEL)
