"""Tries each block that has a subcircuit once without variation, before any time goes into sampling it."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial

from netlists.interfaces import guess_pins, lines_to_start_from
from netlists.process import Process
from pyspice_flows.benches.diagnosis import Finding
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import OSDI_ADVICE
from pyspice_flows.ngspice.model_checks import check_models
from pyspice_flows.ngspice.simulator import has_osdi
from xbarlab._base.hashing import digest
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers


class BlockError(Exception):
    """A block could not be simulated or fitted. Its arguments are the job and the reason."""


def pins_advice(job: CharacterizationJob) -> str:
    """Return the lines by which a campaign would name the pins of a job's subcircuit."""
    assert job.subcircuit
    return lines_to_start_from(
        "cell" if job.block == "column" else job.block, job.interface, job.subcircuit.drawn_pins
    )


def _missing_model_hint(process: Process) -> str:
    """Return why ngspice may find no model for a transistor, as it also does if no bin covers its size."""
    if not process.library:
        return f"With no PDK or library, the only transistor models are {process.nmos} and {process.pmos}."
    hint = "Check that transistor's model name, and that the model covers its width and its length."
    if process.library.unit != 1:
        hint += f" This library's sizes are in units of {process.library.unit:g} m, so write W=8, not W=8u."
    return hint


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
    if re.search(r"parameter \(?delvto", complaint):
        yield "Its MOS models are too old to take a threshold shift; set process.mismatch = 0."
    if "valid modelname" in complaint:
        yield _missing_model_hint(job.process)
    if subcircuit and job.process.library:
        assumed = f"process.supply = {job.process.supply:g}"
        if not subcircuit.origin:
            assumed += f" and process.length = {job.process.length:g}"
        yield f"It ran with {assumed}."


def describe_failure(error: BlockError) -> str:
    """Return the lines that tell a block's designer why it failed."""
    job, complaint = error.args
    source = ""
    if job.subcircuit and job.subcircuit.origin:
        source = f" from {job.subcircuit.origin}"
    return "\n".join([f"the {job.block} block{source} failed. {complaint}", *_hints(job, complaint)])


def require_known_pins(job: CharacterizationJob) -> None:
    """Refuse a subcircuit with the wrong number of pins, which ngspice 41 would not notice."""
    subcircuit = job.subcircuit
    if subcircuit and subcircuit.origin and len(subcircuit.pins) != len(job.interface.roles):
        pins = " ".join(subcircuit.drawn_pins)
        raise BlockError(job, f"It has the pins `{pins}`. Name them, starting from:\n{pins_advice(job)}")


def _diagnose(timeout: float, jobs: list[CharacterizationJob]) -> list[bytes]:
    """Run in a worker, and return a job's warnings as JSON."""
    (job,) = jobs
    require_known_pins(job)
    try:
        check_models(job.deck())
        findings: list[Finding] = job.diagnose(timeout)
    except SpiceError as error:
        raise BlockError(job, str(error)) from None
    for finding in findings:
        if finding.is_fatal:
            raise BlockError(job, finding.text)
    return [json.dumps([finding.text for finding in findings]).encode()]


def diagnose_jobs(
    timeouts: Mapping[CharacterizationJob, float], ngspice: int, workers: Workers
) -> dict[CharacterizationJob, list[str]]:
    """Return the warnings about each job with a subcircuit, or raise BlockError if one cannot work."""
    keys = {job: digest("nominal", job, ngspice) for job in timeouts if job.subcircuit}
    tasks = [
        Task(partial(_diagnose, timeouts[job]), {key: job}, runs_ngspice=True) for job, key in keys.items()
    ]
    results = workers.complete("nominal", tasks)
    return {job: json.loads(results[key]) for job, key in keys.items()}
