"""Does what every command that writes a results folder does first and last."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from xbarlab._analyses.nominal import BlockError, describe_failure
from xbarlab._base.arguments import PathLike
from xbarlab._base.errors import CampaignError, CampaignWarning, SimulationError
from xbarlab._commands.output_folder import OutputFolder
from xbarlab._hardware.blocks.job import BLOCKS, CharacterizationJob
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.cluster import cluster_pool
from xbarlab._parallel.local import Pool, local_pool
from xbarlab._parallel.workers import Workers
from xbarlab._readers.spice_files import SpiceFile
from xbarlab._results.cache import default_folder, open_cache
from xbarlab._results.contents import Contents, Delivery
from xbarlab._results.registry import FAILED_DECK, PAGE, artifacts_of

_CALLERS_STACK_LEVEL = 4
"""Above a warning here are the context manager, the public function, and then the user's own line."""


class BlockFailure(SimulationError):
    """A block could not be simulated or fitted.

    Attributes:
        job: That block.
    """

    def __init__(self, message: str, job: CharacterizationJob | None = None) -> None:
        super().__init__(message)
        self.job = job


def explain_failure(error: BlockError, folder: Path, suggests_probe: bool = True) -> BlockFailure:
    """Save the deck of a block that failed, and return the error that tells its designer what to try."""
    job, _ = error.args
    lines = [describe_failure(error)]
    with suppress(SpiceError):  # A compact cell that cannot be simulated has no state to write a deck with.
        deck_name = f"failed/{job.block}.cir"
        Contents(folder).publish({FAILED_DECK.name: Delivery({deck_name: job.deck().encode()}, {})}, {})
        lines.append(f"To rerun it by hand: ngspice -b '{folder / deck_name}'")
    if suggests_probe and job.subcircuit and job.block != "gate":
        lines.append(f"`xbarlab probe {job.block}` shows its waveforms and operating points.")
    return BlockFailure("\n".join(lines), job)


def _pool(
    sweep: Sweep, workers: int | None, scheduler: str | None, progress: bool
) -> AbstractContextManager[Pool]:
    if scheduler is None:
        return local_pool(workers)
    spice_files = [file for file in sweep.campaign.files.values() if isinstance(file, SpiceFile)]
    return cluster_pool(scheduler, spice_files, progress)


@contextmanager
def publishing(
    command: str,
    sweep: Sweep,
    out: PathLike | None,
    workers: int | None,
    scheduler: str | None,
    progress: bool,
    blocks: Collection[str] = BLOCKS,
    choose: Callable[[Workers], Sweep] | None = None,
) -> Iterator[OutputFolder]:
    """Lock the folder, start the workers and characterize these blocks. Write it all at the end.

    ``command`` is its name in the registry of artifacts. ``choose`` uses the workers first, to find another
    sweep for the folder to hold. The other arguments are those of ``run``.
    """
    path = default_folder(sweep.campaign.name) if out is None else Path(out).expanduser()
    if scheduler is not None and workers is not None:
        raise CampaignError("give either workers or a scheduler; a cluster brings its own workers")
    # A clash with a user's file is found now, and not after hours of work.
    artifacts = [*artifacts_of(command), PAGE]
    Contents(path).require_free(name for artifact in artifacts for name in artifact.files)

    with _pool(sweep, workers, scheduler, progress) as pool, open_cache(path) as cache:
        try:
            pool_workers = Workers(cache, pool, progress)
            held_sweep = choose(pool_workers) if choose else sweep
            output = OutputFolder(command, held_sweep, path, pool_workers, blocks)
            yield output
        except NgspiceMissingError as error:
            raise SimulationError(str(error)) from None
        except BlockError as error:
            raise explain_failure(error, path) from None
        archive = output.publish()

    if progress and cache.damaged:
        count = len(cache.damaged)
        print(f"Damaged pieces of work in {path / 'cache'} were done again: {count}", file=sys.stderr)
    if progress and archive:
        print(f"The outdated results in {path} have moved to {archive}", file=sys.stderr)
    for text in output.manifest["warnings"]:
        warnings.warn(text, CampaignWarning, stacklevel=_CALLERS_STACK_LEVEL)
