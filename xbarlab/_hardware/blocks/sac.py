"""The SAC block: a shift-and-add crossbar, which sums held voltages with weights, and its own TIA."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from device_models.cell import Cell
from netlists.sac import Sac
from pyspice_flows.benches.amplifier import Drive, SacBench
from saber_link.mapping.plan import Bank
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.adc_sizing import adc_input_capacitance
from xbarlab._hardware.blocks.amplifier import AmplifierJob, require_feedback_parameter
from xbarlab._hardware.blocks.analog import sigma_limit
from xbarlab._hardware.subcircuits import CircuitChoices


def _tree_of_widest_sum(bank: Bank) -> tuple[list[list[dict[int, int]]], list[int]]:
    """Return every SAC that leads to the widest sum of the last round, and the reads that feed them.

    The rounds come first to last. Each is a list of SACs, and a SAC maps the places of its inputs among
    the outputs of the round before to their weights.
    """
    rounds: list[list[dict[int, int]]] = []
    needed_nodes = [int(bank.rounds[-1].loads.argmax())]
    for sums in reversed(bank.rounds):
        terms_of_node = np.split(np.arange(len(sums.source)), sums.starts[1:])
        sources = [int(sums.source[term]) for node in needed_nodes for term in terms_of_node[node]]
        sacs = [
            {sources.index(sums.source[term]): int(sums.weight[term]) for term in terms_of_node[node]}
            for node in needed_nodes
        ]
        rounds.insert(0, sacs)
        needed_nodes = sources
    return rounds, needed_nodes


@dataclass(frozen=True)
class SacJob(AmplifierJob):
    """The widest SAC of one round, which stands for all of that round."""

    block: ClassVar[Literal["sac"]] = "sac"

    bench: SacBench

    @property
    def _weight_sigma_limit(self) -> float:
        return self.bench.sigma_limit

    @property
    def _lowest_signal(self) -> float:
        """A flipped column is subtracted, so a sum can be as negative as it can be positive."""
        return -self.bench.drive.full_scale

    @property
    def _highest_load(self) -> float:
        return self.bench.usual_load

    def tree_deck(self, bank: Bank, volts_per_cell: float) -> str:
        """Return a deck of all the SACs that lead to this one, the last, fed with made-up counts."""
        rounds, reads = _tree_of_widest_sum(bank)
        rng = np.random.default_rng(self.seed)
        counts = rng.integers(bank.layout.max_counts.max() + 1, size=len(reads))
        input_volts = counts * volts_per_cell
        deck = self.bench.drive.printable(self.bench.sac.deck(rounds, input_volts.tolist()))

        digital_weight = bank.conversions.weight[bank.rounds[-1].loads.argmax()]
        exact_sum = counts @ bank.reads.weight[reads] // digital_weight
        title, _, body = deck.partition("\n")
        return f"{title}\n* A perfect circuit would print cells = {exact_sum}.\n{body}"


def size_sacs(
    settings: Settings, choices: CircuitChoices, cell: Cell, weight_sigma: float, bank: Bank, drive: Drive
) -> list[SacJob]:
    """Return a job for each round of a bank's SACs, given how the columns' TIAs are driven.

    Each round divides by its total weight, so that its largest sum fills the same swing as its inputs do.
    """
    jobs = []
    for sums in bank.rounds:
        require_feedback_parameter(
            choices.sac, "a SAC needs one, so add it or name another file in sac.subcircuit"
        )
        converter_capacitance = adc_input_capacitance(settings, bank) if sums is bank.rounds[-1] else 0.0
        sac = Sac(
            amplifier=choices.sac.loaded_by(converter_capacitance),
            unit_resistance=settings.sac.unit_resistance,
            wire_capacitance=settings.array.wire_capacitance,
            thermal_noise=settings.cell.thermal_noise,
        )
        weights_of_sums = np.split(sums.weight, sums.starts[1:])
        weights = tuple(weights_of_sums[sums.loads.argmax()].tolist())
        total_weight = int(sums.loads.max())
        drive = Drive(
            tia=sac.tia(weights),
            window=drive.window,
            volts_per_unit=drive.volts_per_unit / total_weight,
            full_scale=drive.full_scale * total_weight,
            swing=choices.sac_swing,
        )
        bench = SacBench(drive, sac, weights, cell.shapes.programming, sigma_limit(weight_sigma))
        jobs.append(SacJob(settings.seed, settings.model.samples, bench))
    return jobs
