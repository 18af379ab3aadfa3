"""Holds one circuit block of a design: its netlist, its Monte Carlo bench and the fit of its samples."""

from dataclasses import replace
from typing import Any, cast, get_args

import pandas as pd
import pyarrow
from threadpoolctl import threadpool_limits

from error_models.model import Kind
from pyspice_flows.benches.probe import record
from xbarlab._analyses.caveats import model_warnings
from xbarlab._analyses.characterization import checked_import, fit_model, simulate_jobs, table_of
from xbarlab._base.arguments import read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._campaign.entries import read_entries
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.job import ImportedSamples
from xbarlab._toolkit.models import ErrorModel
from xbarlab._toolkit.session import Session, warn


class Block:
    """A column, a TIA or an integrator, a SAC or an ADC, as ``CrossbarDesign.block`` has sized it.

    >>> from xbarlab import CrossbarDesign
    >>> adc = CrossbarDesign(array={"rows_per_read": 16}, workers=1).block("adc")
    >>> adc
    <Block adc: 4-bit SAR ADC>
    >>> samples = adc.sample(200)
    >>> len(samples), set(samples["status"])
    (200, {'ok'})
    """

    def __init__(self, job: AnalogJob, settings: Settings, session: Session) -> None:
        self._job = replace(job, imported=None)
        self._settings = settings
        self._session = session
        self._simulated: dict[AnalogJob, list[bytes]] = {}
        """These are the samples that ngspice has given so far, by which ``fit`` knows them from others."""

    def deck(self) -> str:
        """Return the block without variation, as a deck that ``ngspice -b`` runs."""
        with self._session.workers():
            return self._job.deck()

    def circuit(self) -> Any:
        """Return the block with the stimulus of one read, as a PySpice ``Circuit`` for you to change.

        Its calls, resistors, capacitors and independent sources are PySpice's elements, with plain numbers in
        SI units. The rest is text in its ``raw_spice``. Changing it leaves the block as it is.

        >>> from xbarlab import CrossbarDesign
        >>> circuit = CrossbarDesign(tia={"feedback_resistance": "30k"}).block("tia").circuit()
        >>> circuit["Xtia"].parameters["r_feedback"]
        30000.0
        """
        from pyspice_flows.circuits import pyspice_circuit  # PySpice takes a moment to import.

        with self._session.workers():
            return pyspice_circuit(self._job.probe_setup(self._settings).deck)

    def transient(self, circuit: Any = None) -> pd.DataFrame:
        """Simulate one read in ngspice, and return each node's volts and each voltage source's amperes.

        Args:
            circuit: What ``circuit()`` gave, with your changes. By default it is the block as it is.

        Returns:
            A column for each waveform, by ngspice's name for it. The index is the time in seconds.
        """
        from pyspice_flows.circuits import Circuit, deck_of, unread_parameters

        if not isinstance(circuit, Circuit | None):
            raise CampaignError(f"circuit must be a PySpice Circuit, and not a {type(circuit).__name__}")
        with self._session.workers():
            setup = self._job.probe_setup(self._settings)
            if circuit is not None:
                # A subcircuit in an included file may read what the block's own call passes.
                unread = set(unread_parameters(circuit)) - set(unread_parameters(self.circuit()))
                warn(f"no subcircuit in the circuit's text reads {name}" for name in sorted(unread))
                setup = setup._replace(deck=deck_of(circuit))
            recording = record(setup, self._settings.model.timeout)
        return pd.DataFrame(recording.waveforms, index=pd.Index(recording.time, name="time"))

    def sample(self, count: int | None = None, *, seed: int | None = None) -> pd.DataFrame:
        """Simulate new instances of the block in ngspice, each with its own mismatch and stimulus.

        Args:
            count: The number of samples, from 200 up. It is the design's ``model.samples`` by default.
            seed: It is the design's by default, so that the same call gives the same table.

        Returns:
            A row for each sample, with the columns of ``samples/BLOCK.parquet``. Signals are in LSB. A failed
            simulation keeps its row, with a ``status`` other than ``"ok"``.
        """
        keys = {
            "model.samples": self._job.samples if count is None else count,
            "seed": self._job.seed if seed is None else seed,
        }
        checked_count, checked_seed = read_entries(keys, "sample").values()
        if not (isinstance(checked_count, int) and isinstance(checked_seed, int)):
            raise CampaignError("sample takes one count and one seed")
        job = replace(self._job, samples=checked_count, seed=checked_seed)
        with self._session.workers() as workers:
            simulated = simulate_jobs({job: self._settings.model.timeout}, workers)
        self._simulated[job] = simulated.chunks[job]
        warn(f"the {job.block}: {finding}" for finding in simulated.findings.get(job, ()))
        return table_of(self._simulated[job])

    def _job_and_chunks(self, samples: pd.DataFrame) -> tuple[AnalogJob, list[bytes]]:
        """Return the job that a table belongs to. Any table but one of ``sample`` counts as imported."""
        for job, chunks in self._simulated.items():
            if samples.equals(table_of(chunks)):
                return job, chunks
        try:
            content = samples.to_parquet()
        except (pyarrow.ArrowException, ValueError) as error:
            raise CampaignError(f"your table must hold numbers, or lists of them: {error}") from None
        job = replace(self._job, imported=ImportedSamples("your table", digest(content), content))
        return job, checked_import(job)

    def fit(self, samples: pd.DataFrame, kind: str = "lookup") -> ErrorModel:
        """Fit an error model to four fifths of some samples, and score it on the rest.

        Args:
            samples: A table from ``sample``, or your own with the columns that the manual lists for samples
                from another simulator. It must cover the signals that this design gives the block.
            kind: ``"lookup"`` fits tables, and ``"regression"`` polynomials.
        """
        checked_kind = cast(Kind, read_choice("the kind", kind, get_args(Kind)))
        if not isinstance(samples, pd.DataFrame):
            raise CampaignError(f"samples must be a pandas DataFrame, and not a {type(samples).__name__}")
        job, chunks = self._job_and_chunks(samples)
        with self._session.workers(), threadpool_limits(1):  # Threaded sums would round differently.
            model = fit_model(job, checked_kind, chunks)
        warn(model_warnings(job, model))
        return ErrorModel(model)

    def __repr__(self) -> str:
        title = self.deck().partition("\n")[0].removeprefix("* ")
        return f"<Block {self._job.block}: {title}>"
