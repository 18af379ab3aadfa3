"""Takes a block's subcircuit out of a user's file, and connects it as the campaign's keys say."""

from dataclasses import replace

from netlists import interfaces
from netlists.interfaces import Interface, lines_to_start_from
from netlists.reader.statements import read_statements, scoped
from netlists.subcircuit import Subcircuit
from netlists.wiring import Wiring, WiringError, around_op_amp, wired
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._base.listing import list_first
from xbarlab._base.values import nearest_spelling
from xbarlab._campaign.schema import Settings
from xbarlab._readers.pdk import Pdk
from xbarlab._readers.spice_files import SpiceFile

WITH_FEEDBACK = "_with_feedback"
"""The name of a TIA that we have built around an op-amp ends in this."""
_MAX_LISTED_SUBCIRCUITS = 12


def _chosen_subcircuit(table: str, file: SpiceFile, name: str, is_wired: bool) -> Subcircuit:
    """Return the subcircuit of this name, or with no name the file's only one."""
    circuit = file.circuit
    if name:
        statements = scoped(read_statements(circuit.whole_text))
        names = [it.name for scope, it in statements if not scope and it.head == ".subckt"]
        if name.lower() not in names:
            hint = f"Did you mean {nearest_spelling(name, names)}?" if names else "It has none."
            raise CampaignError(f"{table}.subcircuit_name: {file.path} has no subcircuit {name}. {hint}")
    elif len(circuit.top_subcircuits) == 1:
        (name,) = circuit.top_subcircuits
    else:
        listed = list_first(circuit.top_subcircuits, _MAX_LISTED_SUBCIRCUITS) or "none"
        raise CampaignError(
            f"{file.path} must have one .subckt that no other in it calls, but has: {listed}. "
            f"Or name the one to use in {table}.subcircuit_name"
        )
    if name.lower() in circuit.top_subcircuits and not is_wired:
        return Subcircuit(
            name.lower(), circuit.text, file.digest, str(file.path), whole_text=circuit.whole_text
        )
    return Subcircuit(name.lower(), circuit.whole_text, file.digest, str(file.path))


def interface_of(table: str, settings: Settings, subcircuit: Subcircuit) -> Interface:
    """Return the pins that a table's subcircuit is to have."""
    roles = getattr(settings, table).pins
    if table == "cell":
        return interfaces.WHOLE_CELL if subcircuit.is_cell or settings.cell.state else interfaces.SELECTOR
    if table == "adc":
        is_whole = "code" in roles or "code" in subcircuit.pins
        return interfaces.WHOLE_ADC if is_whole else interfaces.COMPARATOR
    if table == "tia" and settings.tia.opamp:
        return interfaces.OP_AMP
    has_reset = table == "tia" and ("reset" in roles or "reset" in subcircuit.pins)
    return (
        interfaces.INTEGRATOR if has_reset and settings.readout.sensing == "integrating" else interfaces.TIA
    )


def _with_our_pins(table: str, subcircuit: Subcircuit, wiring: Wiring) -> Subcircuit:
    try:
        text = wired(subcircuit.text, subcircuit.name, wiring, f"_{table}")
    except WiringError as error:
        pins = subcircuit.drawn_pins
        raise CampaignError(
            f"{subcircuit.origin}: {subcircuit.name} has the pins `{' '.join(pins)}`, but {error}. "
            f"Start from:\n{lines_to_start_from(table, wiring.interface, pins)}"
        ) from None
    connections = (sorted(wiring.pins.items()), sorted(wiring.biases.items()), wiring.adds_selector)
    name = f"{subcircuit.name}_{table}"
    return replace(
        subcircuit, name=name, text=text, digest=digest(subcircuit.digest, connections), is_wired=True
    )


def _with_feedback(op_amp: Subcircuit, sensing: str) -> Subcircuit:
    name = op_amp.name.removesuffix("_tia") + WITH_FEEDBACK
    feedback = around_op_amp(
        "op_amp_integrator" if sensing == "integrating" else "op_amp_tia", name, op_amp.name, op_amp.defaults
    )
    return replace(op_amp, name=name, text=f"{op_amp.text}\n{feedback}")


def drawn_subcircuit(table: str, settings: Settings, file: SpiceFile, pdk: Pdk | None) -> Subcircuit:
    """Return the subcircuit that a table of the campaign takes from a file, with our pins in our order."""
    keys = getattr(settings, table)
    is_op_amp = table == "tia" and bool(settings.tia.opamp)
    is_compact_cell = table == "cell" and bool(settings.cell.state)
    adds_selector = is_compact_cell and settings.cell.selector == "transistor"
    is_wired = bool(keys.pins or keys.bias or is_op_amp or adds_selector)

    subcircuit = _chosen_subcircuit(table, file, keys.subcircuit_name, is_wired)
    if pdk:
        subcircuit = replace(subcircuit, text=pdk.respelled(subcircuit.text))
    if not is_wired:
        return subcircuit
    wiring = Wiring(interface_of(table, settings, subcircuit), keys.pins, keys.bias, adds_selector)
    subcircuit = _with_our_pins(table, subcircuit, wiring)
    return _with_feedback(subcircuit, settings.readout.sensing) if is_op_amp else subcircuit
