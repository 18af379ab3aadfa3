"""The ``probe`` command simulates one block once, so that its designer can bring it up."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pyspice_flows.benches.diagnosis import Finding
from pyspice_flows.benches.probe import ProbeSetup, Recording, record
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError
from xbarlab._analyses.caveats import file_warnings
from xbarlab._analyses.nominal import BlockError, require_known_pins
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.datasheet import Figures
from xbarlab._base.errors import CampaignError, SimulationError
from xbarlab._base.values import nearest_spelling
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._campaign.schema import Settings
from xbarlab._commands.characterize import require_circuits
from xbarlab._commands.publishing import explain_failure
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.sweep import describe, expand
from xbarlab._results.cache import default_folder
from xbarlab._results.contents import Contents, Delivery
from xbarlab._results.csv_files import to_csv
from xbarlab._results.registry import FAILED_DECK, PROBE
from xbarlab._views.figures.waveforms import waveform_image

_BLOCKS = ("column", "tia", "sac", "adc")


@dataclass(frozen=True, eq=False)
class Probe:
    """What one simulation of a block showed.

    Attributes:
        folder: Where its files are.
        waveforms: The time in seconds, and each node's volts or each source's amperes.
        operating_points: Each transistor's region, size, current, voltages and conductances at time 0.
        figures: The ``quantity``, ``value`` and ``unit`` of an amplifier's figures, such as its phase margin.
        errors: Why the block cannot be sampled, if it cannot.
        warnings: What else its designer should know.
    """

    folder: Path
    waveforms: pd.DataFrame = field(repr=False)
    operating_points: pd.DataFrame = field(repr=False)
    figures: pd.DataFrame = field(repr=False)
    errors: list[str]
    warnings: list[str]


def _vector_name(node: str, vectors: Collection[str]) -> str:
    """Return ngspice's name for a node or for ``i(source)``. The instances above it may be left out."""
    name = node.strip().lower()
    if call := re.fullmatch(r"([vi])\((.*)\)", name):
        name = f"{call[2]}#branch" if call[1] == "i" else call[2]
    if name in vectors:
        return name
    matches = [vector for vector in vectors if vector.endswith(f".{name}")]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise CampaignError(f"several nodes are named {node}; choose from {', '.join(sorted(matches)[:8])}")
    raise CampaignError(f"the deck has no node {node}. Did you mean {nearest_spelling(name, vectors)}?")


def _simulate(job: AnalogJob, settings: Settings) -> tuple[ProbeSetup, Recording]:
    """Return a block's transient, or raise BlockError."""
    require_known_pins(job)
    try:
        setup = job.probe_setup(settings)
        recording = record(setup, settings.model.timeout)
    except SpiceError as error:
        raise BlockError(job, str(error)) from None
    return setup, recording


def _examine(job: AnalogJob, timeout: float) -> tuple[list[Finding], Figures]:
    """Return what is wrong with a block that simulates, and its figures unless it cannot work."""
    try:
        findings = job.diagnose(timeout) if job.subcircuit else []
        cannot_work = any(finding.is_fatal for finding in findings)
        return findings, {} if cannot_work else job.nominal_figures(timeout)
    except SpiceError as error:
        return [Finding(str(error), is_fatal=True)], {}


def probe(
    block: str,
    campaign: Source | None = None,
    *,
    nodes: Sequence[str] = (),
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
) -> Probe:
    """Simulate the ``column``, ``tia``, ``sac`` or ``adc`` of a campaign's first point, without variation.

    It writes ``waveforms.csv``, ``operating_points.csv``, ``probe.png``, and ``probe.raw`` with every node
    for a waveform viewer. A circuit that simulates but cannot work is returned too, with its ``errors``.

    Args:
        nodes: More nodes to list and plot, such as ``"first"``, ``"xtia.first"`` or ``"i(vdd)"``.

    The other arguments are those of ``run``.
    """
    block = read_choice("the block", block, _BLOCKS)
    sweep = expand(read_campaign(campaign, overrides))
    require_circuits(sweep, block)
    point = next(
        point for point in sweep.points if any(job.block == block for job in point.architecture.jobs)
    )
    job = next(job for job in point.architecture.jobs if job.block == block)
    assert isinstance(job, AnalogJob)
    folder = default_folder(sweep.campaign.name) if out is None else Path(out).expanduser()
    Contents(folder).require_free(PROBE.files)

    try:
        setup, recording = _simulate(job, point.settings)
    except NgspiceMissingError as error:
        raise SimulationError(str(error)) from None
    except BlockError as error:
        raise explain_failure(error, folder, suggests_probe=False) from None
    findings, figures = _examine(job, point.settings.model.timeout)
    figure_rows = [(quantity, value, unit) for (quantity, unit), value in figures.items()]

    asked_nodes = [nodes] if isinstance(nodes, str) else nodes
    names = [*setup.nodes, *(_vector_name(node, recording.waveforms) for node in asked_nodes)]
    waveforms = pd.DataFrame({"time_s": recording.time} | {name: recording.waveforms[name] for name in names})
    files = {
        "waveforms.csv": to_csv(waveforms),
        "operating_points.csv": to_csv(recording.operating_points),
        "probe.png": waveform_image(waveforms, f"{block}: {describe(point.case, point.swept)}"),
        "probe.raw": recording.raw_file,
    }
    Contents(folder).publish({PROBE.name: Delivery(files, {}), FAILED_DECK.name: Delivery({}, {})}, {})
    return Probe(
        folder=folder,
        waveforms=waveforms,
        operating_points=recording.operating_points,
        figures=pd.DataFrame(figure_rows, columns=["quantity", "value", "unit"]),
        errors=[finding.text for finding in findings if finding.is_fatal],
        warnings=[
            *file_warnings(sweep),
            *point.architecture.warnings(),
            *(it.text for it in findings if not it.is_fatal),
        ],
    )
