"""Changes the local model's variables, and carries each change to the nodes and scores that it reaches."""

import numpy as np

from device_models.array_types import Floats
from device_models.compiled import compiled
from saber_link.importance.local.conversions import code_sign, towards_threshold
from saber_link.importance.local.lines import (
    add_row,
    follow_stored_value,
    is_driven,
    matrix_row,
    program_line,
    update_cell_error,
)
from saber_link.importance.local.lookups import outdate
from saber_link.importance.local.nodes import settle
from saber_link.importance.local.records import Hardware, MoveKind, Network, Record, inlined, internal
from saber_link.importance.tags import Kind
from saber_link.numerics.kernels import kernel


@inlined
def _encode(hardware: Hardware, network: Network, stored: int) -> None:
    """Work out the code of one of the values that the banks store. The key's variables come first of all."""
    key_map = hardware.key_map
    value = 0
    for entry in range(key_map.starts[stored], key_map.starts[stored + 1]):
        value += key_map.values[entry] * int(network.variables[key_map.columns[entry]])
    bank = hardware.bank_of_value[stored]
    network.stored_codes[stored] = hardware.codes[bank, value + hardware.banks[bank].key_bound]


@inlined
def _change_key(hardware: Hardware, network: Network, coefficient: int) -> None:
    users = hardware.key_users
    for entry in range(users.starts[coefficient], users.starts[coefficient + 1]):
        _encode(hardware, network, users.columns[entry])
    for line in range(len(network.lines)):
        if not network.key_reaches_line[coefficient, line]:
            continue
        if hardware.banks[network.lines[line].bank].is_fitted:
            program_line(hardware, network, line)
            continue
        for entry in range(users.starts[coefficient], users.starts[coefficient + 1]):
            follow_stored_value(hardware, network, line, users.columns[entry])


@inlined
def _rotate_into(hardware: Hardware, network: Network, attempt: int, coefficient: int, value: int) -> int:
    """Put a coefficient of its ciphertext into an attempt's rotated input, and return its index there."""
    power = coefficient & (hardware.degree - 1)
    rotated_power = power + network.attempts[attempt].rotation
    index = coefficient - power + (rotated_power & (hardware.degree - 1))
    is_negated = rotated_power & hardware.degree
    network.operands[attempt, index] = hardware.input_modulus - value if is_negated and value else value
    return index


@inlined
def _row_value(hardware: Hardware, network: Network, attempt: int, row: int, modulus: int) -> int:
    input_map = hardware.input_map
    value = 0
    for entry in range(input_map.starts[row], input_map.starts[row + 1]):
        value += input_map.values[entry] * network.operands[attempt, input_map.columns[entry]]
    return value if 0 <= value < modulus else value % modulus


@inlined
def _drive_row(hardware: Hardware, network: Network, attempt: int, row: int) -> None:
    """Bring the value on one of all banks' rows up to date, with the reads that it drives."""
    first_link = network.driven_reads[attempt, row, 0]
    end_link = network.driven_reads[attempt, row, 1]
    if first_link == end_link:
        return
    line = network.lines[network.reads[network.links[first_link]].line]
    bank = hardware.banks[line.bank]
    row_in_line = row - bank.first_row - matrix_row(hardware, line, 0)

    value = _row_value(hardware, network, attempt, row, bank.modulus)
    changed_bits = value ^ network.row_values[attempt, row]
    network.row_values[attempt, row] = value
    for link in range(first_link, end_link):
        read = network.reads[network.links[link]]
        if (changed_bits >> read.cycle) & 1:
            add_row(hardware, network, read, row_in_line, 1.0 if (value >> read.cycle) & 1 else -1.0)


@inlined
def _change_operand(hardware: Hardware, network: Network, move: Record) -> None:
    users = hardware.input_users
    for attempt in range(len(network.attempts)):
        if network.attempts[attempt].ciphertext == move.owner:
            index = _rotate_into(
                hardware, network, attempt, move.position, int(network.variables[move.variable])
            )
            for entry in range(users.starts[index], users.starts[index + 1]):
                _drive_row(hardware, network, attempt, users.columns[entry])


@inlined
def _partner(kind: int) -> int:
    """Return the kind of coefficient that this kind is multiplied by in the scheme's own noise."""
    if kind == MoveKind.KEY:
        return MoveKind.OPERAND_ERROR.value
    if kind == MoveKind.OPERAND_ERROR:
        return MoveKind.KEY.value
    return MoveKind.EPHEMERAL.value if kind == MoveKind.KEY_ERROR else MoveKind.KEY_ERROR.value


@inlined
def _noise_factor(hardware: Hardware, network: Network, tag: Record, kind: int, coefficient: int) -> float:
    """Return the factor with which a coefficient enters the scheme's own noise in a tag's bit."""
    if kind == MoveKind.LAST_ERROR:
        return 1.0 if coefficient == tag.bit else 0.0
    power = coefficient & (hardware.degree - 1)
    first_partner = network.first_coefficient[tag.ciphertext, _partner(kind)] + coefficient - power
    if power <= tag.bit:
        return network.variables[first_partner + tag.bit - power] * hardware.product_scale
    return -network.variables[first_partner + tag.bit - power + hardware.degree] * hardware.product_scale


@inlined
def _change_own_noise(hardware: Hardware, network: Network, move: Record, change: float) -> None:
    for index in range(len(network.tags)):
        tag = network.tags[index]
        if tag.kind == Kind.SUM and (move.kind <= MoveKind.KEY_ERROR or move.owner == tag.ciphertext):
            added_noise = change * _noise_factor(hardware, network, tag, move.kind, move.position)
            tag.own_noise += added_noise
            tag.score += tag.noise_gain * added_noise


@inlined
def _change_cell_noise(
    hardware: Hardware, network: Network, read: Record, row: int, variable: int, before: float
) -> None:
    if not is_driven(hardware, network, read, row):
        return
    after = network.variables[variable]
    network.variables[variable] = before
    add_row(hardware, network, read, row, -1.0)
    network.variables[variable] = after
    add_row(hardware, network, read, row, 1.0)


@inlined
def swap_variable(hardware: Hardware, network: Network, move: Record, offset: int, value: float) -> float:
    """Give one of a move's variables a new value, and return its old one. ``settle`` must follow."""
    variable = move.variable + offset
    value_before = network.variables[variable]
    network.variables[variable] = value
    if move.kind == MoveKind.OPERAND:
        _change_operand(hardware, network, move)
    elif move.kind <= MoveKind.LAST_ERROR:
        _change_own_noise(hardware, network, move, value - value_before)
        if move.kind == MoveKind.KEY:
            _change_key(hardware, network, move.position)
    elif move.kind == MoveKind.CIRCUIT:
        for link in range(move.first_user, move.end_user):
            outdate(network, network.links[link])
    elif move.kind == MoveKind.CELL_NOISE:
        _change_cell_noise(
            hardware, network, network.reads[move.owner], move.position + offset, variable, value_before
        )
    else:
        update_cell_error(hardware, network, move.owner, move.position + offset)
    return value_before


@inlined
def _own_noise(hardware: Hardware, network: Network, tag: Record) -> float:
    first = network.first_coefficient
    noise = network.variables[first[tag.ciphertext, MoveKind.LAST_ERROR.value] + tag.bit]
    for kind in range(MoveKind.KEY_ERROR.value + 1):
        for coefficient in range(network.operands.shape[1]):
            value = network.variables[first[tag.ciphertext, kind] + coefficient]
            noise += value * _noise_factor(hardware, network, tag, kind, coefficient)
    return noise


@internal
def evaluate_nodes(hardware: Hardware, network: Network) -> None:
    """Evaluate every node again, as a change of the thresholds' softness requires."""
    for node in range(len(network.nodes)):
        outdate(network, node)
    settle(hardware, network)


@kernel
def rebuild(hardware: Hardware, network: Network) -> None:
    """Work out a network's whole state from its variables."""
    for stored in range(len(network.stored_codes)):
        _encode(hardware, network, stored)
    attempts, coefficients = network.operands.shape
    matrix_rows = hardware.placement.shape[1]
    for attempt in range(attempts):
        first = network.first_coefficient[network.attempts[attempt].ciphertext, MoveKind.OPERAND.value]
        for coefficient in range(coefficients):
            _rotate_into(hardware, network, attempt, coefficient, int(network.variables[first + coefficient]))
        for row in range(network.row_values.shape[1]):
            modulus = hardware.banks[row // matrix_rows].modulus
            network.row_values[attempt, row] = _row_value(hardware, network, attempt, row, modulus)

    for index in range(len(network.tags)):
        tag = network.tags[index]
        tag.own_noise = _own_noise(hardware, network, tag) if tag.kind == Kind.SUM else 0.0
        tag.score = tag.offset + tag.noise_gain * tag.own_noise
    # Nodes are numbered after their inputs, so in this order each is evaluated once.
    for node in range(len(network.nodes)):
        network.nodes[node].value = 0.0
        outdate(network, node)
    for line in range(len(network.lines)):
        program_line(hardware, network, line)
    evaluate_nodes(hardware, network)


@compiled()
def analog_errors(hardware: Hardware, network: Network) -> Floats:
    """Return how far errors have moved each tag's levels towards their thresholds, in its score's unit."""
    errors = np.zeros(len(network.tags))
    for conversion in network.conversions:
        gain = conversion.gain
        direction = conversion.direction
        if network.tags[conversion.tag].kind == Kind.SUM:
            direction = code_sign(network, conversion) * (1 if gain > 0 else -1)
        errors[conversion.tag] += abs(gain) * towards_threshold(hardware, network, conversion, direction)
    return errors
