"""The ``netlist`` command prints a block's circuit as a deck for plain ngspice."""

from collections.abc import Iterator, Mapping

from xbarlab._base.arguments import read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._hardware.blocks.job import BLOCKS
from xbarlab._hardware.sweep import expand


def _changes_to_try(block: str) -> Iterator[dict[str, str]]:
    """Yield ever larger changes to a campaign. With the last of them, every point has the block."""
    architecture = "logic-pim" if block == "gate" else "crossbar"
    for changes in ({}, {"architecture": architecture}):
        yield changes
        if block == "sac":
            yield changes | {"readout.design": "sac-basic"}


def netlist(
    block: str, campaign: Source | None = None, *, overrides: Mapping[str, object] | None = None
) -> str:
    """Return the ``column``, ``tia``, ``sac``, ``adc`` or ``gate`` as a deck for ``ngspice -b``.

    It has no variation, and is that of the campaign's first point that has the block. If none has, it is
    the one that ``sac-basic`` or ``logic-pim`` would add.

    >>> netlist("adc").splitlines()[0]
    '* 7-bit SAR ADC'
    """
    block = read_choice("the block", block, BLOCKS)
    with_circuits = {**(overrides or {}), "model.kind": "lookup"}  # The ideal model has none to print.
    for changes in _changes_to_try(block):
        for point in expand(read_campaign(campaign, with_circuits | changes)).points:
            deck = point.architecture.deck(block)
            if deck is not None:
                return deck
    raise CampaignError(f"no point of the campaign has a {block}")
