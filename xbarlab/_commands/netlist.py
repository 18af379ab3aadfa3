"""``netlist``: a block's circuit as a deck for plain ngspice."""

from collections.abc import Mapping

import numpy as np

from saber_link.mapping.plan import Bank
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._hardware.blocks.job import read_block
from xbarlab._hardware.blocks.sizing import Blocks
from xbarlab._hardware.sweep import expand


def _sac_deck(bank: Bank, blocks: Blocks, rng: np.random.Generator) -> str:
    """Every SAC that leads to the widest sum of the last round, fed with made-up counts."""
    last = int(bank.rounds[-1].loads.argmax())
    rounds, wanted = [], [last]
    for sums in reversed(bank.rounds):
        terms = np.split(np.arange(len(sums.source)), sums.starts[1:])
        sources = [int(sums.source[term]) for node in wanted for term in terms[node]]
        rounds.append(
            [{sources.index(sums.source[t]): int(sums.weight[t]) for t in terms[node]} for node in wanted]
        )
        wanted = sources
    counts = rng.integers(bank.layout.max_counts.max() + 1, size=len(wanted))
    bench, volts = blocks.sacs[-1].bench, counts * blocks.tia.bench.drive.volts_per_unit
    deck = bench.drive.printable(bench.sac.deck(rounds[::-1], volts.tolist()))
    exact = counts @ bank.reads.weight[wanted] // bank.conversions.weight[last]
    return deck.replace("\n", f"\n* A perfect circuit would print cells = {exact}.\n", 1)


def netlist(
    block: str, campaign: Source | None = None, *, overrides: Mapping[str, object] | None = None
) -> str:
    """A deck for ``ngspice -b``: the ``column``, ``tia``, ``sac``, ``adc`` or ``gate`` without variation.

    It is that of the campaign's first point that has the block. If none has, it is the one that
    ``sac-basic`` or ``logic-pim`` would add.

    >>> netlist("adc").splitlines()[0]
    '* 7-bit SAR ADC'
    """
    block = read_block(block)
    changes = {**(overrides or {}), "model.kind": "lookup"}  # The ideal model has no circuits to print.
    kind = "logic-pim" if block == "gate" else "crossbar"
    points = expand(read_campaign(campaign, changes)).points
    if not (points := [point for point in points if point.settings.architecture == kind]):
        points = expand(read_campaign(campaign, changes := changes | {"architecture": kind})).points
    if block == "gate":
        return points[0].architecture.jobs[0].printable()
    if block == "sac":
        points = [point for point in points if point.crossbar.banks[0].rounds]
        points = (
            points or expand(read_campaign(campaign, changes | {"readout.design": "sac-basic"})).crossbars
        )
    crossbar = points[0].crossbar
    blocks, rng = crossbar.blocks[0], np.random.default_rng(crossbar.settings.seed)
    if block == "sac":
        return _sac_deck(crossbar.banks[0], blocks, rng)
    return {"column": blocks.column, "tia": blocks.tia, "adc": blocks.adc}[block].printable()
