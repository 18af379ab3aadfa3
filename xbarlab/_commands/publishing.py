"""Does what every command that writes a results folder does first and last."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from netlists.interfaces import guess_pins
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import OSDI_ADVICE, NgspiceMissingError
from pyspice_flows.ngspice.simulator import has_osdi
from xbarlab._analyses.nominal import BlockError, pins_advice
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


def _hints(job: CharacterizationJob, complaint: str) -> Iterator[str]:
    """Yield what xbarlab assumed of a block that failed, which its designer may not know."""
    subcircuit = job.subcircuit
    if subcircuit and subcircuit.origin and not subcircuit.is_wired:
        roles = job.interface.roles
        yield f"The pins of {subcircuit.name} are taken as `{' '.join(roles)}`."
        guessed_order = list(guess_pins(job.interface, subcircuit.drawn_pins).values())
        if (
            len(guessed_order) == len(roles) == len(subcircuit.pins)
            and guessed_order != subcircuit.drawn_pins
        ):
            yield f"Their names suggest another order:\n{pins_advice(job)}"
    if re.search("(?i)osdi|unknown device type", complaint) and not has_osdi():
        yield f"{OSDI_ADVICE}."
    if "delvto" in complaint:
        yield "Its MOS models are too old to take a threshold shift; set process.mismatch = 0."
    if subcircuit and job.process.library:
        assumed = f"process.supply = {job.process.supply:g}"
        if not subcircuit.origin:
            assumed += f" and process.length = {job.process.length:g}"
        yield f"It ran with {assumed}."


def explain_failure(error: BlockError, folder: Path, suggests_probe: bool = True) -> BlockFailure:
    """Save the deck of a block that failed, and return the error that tells its designer what to try."""
    job, complaint = error.args
    source = ""
    if job.subcircuit and job.subcircuit.origin:
        source = f" from {job.subcircuit.origin}"
    lines = [
        f"the {job.block} block{source} failed. {complaint}",
        *_hints(job, complaint),
    ]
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
) -> Iterator[OutputFolder]:
    """Lock the folder, start the workers and characterize these blocks. Write it all at the end.

    ``command`` is its name in the registry of artifacts. The other arguments are those of ``run``.
    """
    path = default_folder(sweep.campaign.name) if out is None else Path(out).expanduser()
    if scheduler is not None and workers is not None:
        raise CampaignError("give either workers or a scheduler; a cluster brings its own workers")
    # A clash with a user's file is found now, and not after hours of work.
    artifacts = [*artifacts_of(command), PAGE]
    Contents(path).require_free(name for artifact in artifacts for name in artifact.files)

    with _pool(sweep, workers, scheduler, progress) as pool, open_cache(path) as cache:
        try:
            output = OutputFolder(command, sweep, path, Workers(cache, pool, progress), blocks)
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
