"""The cells of the local model's lines, and the sums of those cells that its reads take.

This follows ``program``, ``ChipColumns`` and ``wire_loads``, for one line at a time.
"""

import math

from saber_link.importance.local.lookups import error_at, outdate, surface_at
from saber_link.importance.local.records import (
    ABSENT,
    ErrorTable,
    Hardware,
    Network,
    Record,
    Stuck,
    inlined,
    internal,
)

_TARGETS = 0
_WORD_LINE_LOADS = 1
_TRANSFERS = 2
"""These are the rows of the network's scratch array."""


@inlined
def add_row(hardware: Hardware, network: Network, read: Record, row: int, sign: float) -> None:
    """Add one row's cell to a read's sums, or with a sign of -1 take it off."""
    cell = network.cells[read.line, row]
    if cell.current == 0 and cell.fixed_error == 0:
        return
    power = sign * cell.current * cell.current
    read.active += sign
    read.count += sign * cell.on
    read.current += sign * cell.current
    read.fixed_error += sign * cell.fixed_error
    read.on_power += cell.on * power
    read.off_power += (1 - cell.on) * power
    if read.first_cell_noise != ABSENT:
        devices = hardware.cell_model[0].read_devices
        first = read.first_cell_noise + row * devices
        for variable in range(first, first + devices):
            if cell.on:
                read.on_errors += sign * error_at(
                    hardware, ErrorTable.ON_READ.value, network.variables[variable]
                )
            else:
                read.off_errors += sign * error_at(
                    hardware, ErrorTable.OFF_READ.value, network.variables[variable]
                )
    outdate(network, read.node)


@inlined
def matrix_row(hardware: Hardware, line: Record, row: int) -> int:
    """Return the row of its bank's matrix that a row of a line holds. It may lie past the matrix's end."""
    return line.block * hardware.banks[line.bank].rows + line.first_row + row


@inlined
def is_driven(hardware: Hardware, network: Network, read: Record, row: int) -> bool:
    """Return whether a read drives this row of its line."""
    line = network.lines[read.line]
    row_in_matrix = matrix_row(hardware, line, row)
    if row_in_matrix >= hardware.placement.shape[1]:
        return False
    value = network.row_values[read.attempt, hardware.banks[line.bank].first_row + row_in_matrix]
    return (value >> read.cycle) & 1 == 1


@inlined
def _fixed_error(
    hardware: Hardware, network: Network, line: Record, row: int, on: float, transfer: float
) -> float:
    """Return the extra current of a cell, as ``draw_cell_errors`` and ``ChipColumns`` make it."""
    model = hardware.cell_model[0]
    variables = network.variables
    target = 1.0 if on else model.leak
    table = ErrorTable.ON_PROGRAMMING.value if on else ErrorTable.OFF_PROGRAMMING.value
    gain = model.on_gain if on else model.off_gain

    total = 0.0
    for device in range(row * model.devices, (row + 1) * model.devices):
        conductance = target * gain
        if line.first_programming != ABSENT:
            share = error_at(hardware, table, variables[line.first_programming + device])
            conductance *= 1 + model.devices * share
        log_drift = model.mean_log_drift
        if line.first_drift != ABSENT:
            log_drift += model.log_drift_sigma * variables[line.first_drift + device]
        if log_drift:
            conductance *= math.exp(log_drift)
        if line.first_stuck != ABSENT and variables[line.first_stuck + device] != Stuck.NOT.value:
            conductance = 1.0 if variables[line.first_stuck + device] == Stuck.ON.value else model.leak
        total += conductance - target

    error = total / model.devices * transfer
    if line.first_selector != ABSENT:
        error += target**2 * hardware.banks[line.bank].selector_sigma * variables[line.first_selector + row]
    return error


@inlined
def update_cell_error(hardware: Hardware, network: Network, line_index: int, row: int) -> None:
    """Follow a change in one of the variables behind a cell's fixed error."""
    line = network.lines[line_index]
    cell = network.cells[line_index, row]
    error = _fixed_error(hardware, network, line, row, cell.on, cell.transfer)
    change = error - cell.fixed_error
    if not change:
        return
    cell.fixed_error = error
    for link in range(line.first_read, line.end_read):
        read = network.reads[network.links[link]]
        if is_driven(hardware, network, read, row):
            read.fixed_error += change
            outdate(network, read.node)


@inlined
def _gather_codes(
    hardware: Hardware, network: Network, line: Record, output: int, start: int, end: int
) -> int:
    """Put the codes that some rows of a block store into the scratch array, and return how many are used."""
    bank = hardware.banks[line.bank]
    outputs, matrix_rows = hardware.placement.shape
    first_row = line.block * bank.rows + start
    height = 0
    if output < outputs and not line.is_reference:
        height = max(min(end - start, matrix_rows - first_row), 0)
    for row in range(height):
        network.scratch_codes[row] = network.stored_codes[
            bank.first_value + hardware.placement[output, first_row + row]
        ]
    return height


@inlined
def _flip_of(bank: Record, network: Network, bit_slice: int, height: int) -> int:
    """Return 1 if one bit slice of the gathered codes is stored as its complement, and else 0."""
    on_cells = 0
    for row in range(height):
        on_cells += (network.scratch_codes[row] >> bit_slice) & 1
    return 1 if bank.flip and on_cells > height // 2 else 0


@inlined
def _fill_targets(hardware: Hardware, network: Network, line: Record, start: int, end: int) -> None:
    """Put the targets of the line's column in these rows, which are whole groups, into the scratch array."""
    bank = hardware.banks[line.bank]
    leak = hardware.cell_model[0].leak
    output = line.output
    bit_slice = line.bit_slice
    for group_start in range(start, end, bank.rows_per_read):
        group_end = min(group_start + bank.rows_per_read, end)
        height = _gather_codes(hardware, network, line, output, group_start, group_end)
        flip = _flip_of(bank, network, bit_slice, height)
        if group_start == line.first_row:
            line.flipped = flip == 1
        for row in range(group_end - group_start):
            is_on = row < height and (network.scratch_codes[row] >> bit_slice) & 1 != flip
            network.scratch[_TARGETS, group_start + row] = 1.0 if is_on else leak


@inlined
def _fill_word_line_loads(hardware: Hardware, network: Network, line: Record) -> None:
    """Put the load on the word line to each of the line's cells into the scratch array."""
    bank = hardware.banks[line.bank]
    leak = hardware.cell_model[0].leak
    pitch_resistance = (1 - bank.driver_share) / (bank.columns * (bank.columns + 1) / 2)
    driver_resistance = bank.driver_share / bank.columns
    own_position = 0 if line.is_reference else line.column % bank.columns
    line_length = 1 if line.is_reference else bank.columns

    for row in range(line.group_rows):
        network.scratch[_WORD_LINE_LOADS, row] = 0.0
    load_if_all_off = 0.0
    height = 0
    for position in range(line_length):
        output, bit_slice = divmod(line.column - own_position + position, bank.bit_slices)
        if position == 0 or bit_slice == 0:
            height = _gather_codes(
                hardware, network, line, output, line.first_row, line.first_row + line.group_rows
            )
        flip = _flip_of(bank, network, bit_slice, height)
        shared_resistance = driver_resistance + pitch_resistance * (min(position, own_position) + 1)
        load_if_all_off += shared_resistance * leak
        extra_if_on = shared_resistance * (1 - leak)
        for row in range(height):
            is_on = ((network.scratch_codes[row] >> bit_slice) & 1) ^ flip
            network.scratch[_WORD_LINE_LOADS, row] += extra_if_on * is_on
    for row in range(line.group_rows):
        network.scratch[_WORD_LINE_LOADS, row] += load_if_all_off


@inlined
def _fill_transfers(hardware: Hardware, network: Network, line: Record, start: int, end: int) -> float:
    """Put the transfers of the line's cells into the scratch array, when these rows are connected.

    Returns:
        The total conductance of the connected cells.
    """
    bank = hardware.banks[line.bank]
    scratch = network.scratch
    total = 0.0
    for row in range(start, end):
        total += scratch[_TARGETS, row]

    full_load = bank.rows * (bank.rows + 1) / 2
    current = total
    drop = current * (bank.rows - end)
    for row in range(end - 1, line.first_row - 1, -1):  # From the TIA outwards.
        drop += current
        current -= scratch[_TARGETS, row]
        row_in_line = row - line.first_row
        if row_in_line < line.group_rows:
            transfer = surface_at(
                hardware, bank.transfer, drop / full_load, scratch[_WORD_LINE_LOADS, row_in_line]
            )
            scratch[_TRANSFERS, row_in_line] = transfer + bank.off_excess * (1 - scratch[_TARGETS, row])
    return total


@inlined
def _set_loads(hardware: Hardware, network: Network, line_index: int, conductance: float) -> None:
    """Tell a fitted line's TIA what it sees, given the total conductance of the connected cells."""
    line = network.lines[line_index]
    bank = hardware.banks[line.bank]
    line.load = conductance * surface_at(hardware, bank.conductance_share, conductance, 0.0)
    if bank.thermal_noise:
        line.thermal_power = conductance * surface_at(hardware, bank.noise_power_per_cell, conductance, 0.0)

    intended = 0.0
    delivered = 0.0
    for row in range(line.group_rows):
        intended += network.scratch[_TARGETS, line.first_row + row]
        delivered += network.cells[line_index, row].current
    tia = network.amplifiers[line.amplifier]
    tia.rest_load = line.load
    tia.driven_load = line.load + bank.conductance_per_count * tia.typical
    tia.delivered_share = (delivered / intended if intended else 1.0) * (1 - hardware.cell_model[0].leak)
    outdate(network, tia.node)


@inlined
def _add_to_reads(hardware: Hardware, network: Network, line: Record, row: int, sign: float) -> None:
    for link in range(line.first_read, line.end_read):
        read = network.reads[network.links[link]]
        if is_driven(hardware, network, read, row):
            add_row(hardware, network, read, row, sign)


@inlined
def _clear_sums(read: Record) -> None:
    read.active = 0.0
    read.count = 0.0
    read.current = 0.0
    read.fixed_error = 0.0
    read.on_power = 0.0
    read.off_power = 0.0
    read.on_errors = 0.0
    read.off_errors = 0.0


@inlined
def _set_cell(
    hardware: Hardware, network: Network, line_index: int, row: int, is_on: bool, transfer: float
) -> None:
    cell = network.cells[line_index, row]
    cell.on = 1.0 if is_on else 0.0
    cell.transfer = transfer
    cell.current = transfer if is_on else transfer * hardware.cell_model[0].leak
    cell.fixed_error = _fixed_error(hardware, network, network.lines[line_index], row, cell.on, transfer)


@internal
def program_line(hardware: Hardware, network: Network, line_index: int) -> None:
    """Work out all of a line's cells from the key, and the sums of all its reads."""
    line = network.lines[line_index]
    bank = hardware.banks[line.bank]
    start = line.first_row
    end = start + line.group_rows
    if bank.is_fitted and not bank.gated:
        start = 0
        end = bank.rows
    _fill_targets(hardware, network, line, start, end)
    conductance = 0.0
    if bank.is_fitted:
        _fill_word_line_loads(hardware, network, line)
        conductance = _fill_transfers(hardware, network, line, start, end)

    line.on_cells = 0
    for row in range(line.group_rows):
        is_on = network.scratch[_TARGETS, line.first_row + row] == 1
        line.on_cells += is_on
        _set_cell(
            hardware,
            network,
            line_index,
            row,
            is_on,
            network.scratch[_TRANSFERS, row] if bank.is_fitted else 1.0,
        )
    if bank.is_fitted:
        _set_loads(hardware, network, line_index, conductance)

    for link in range(line.first_read, line.end_read):
        read = network.reads[network.links[link]]
        _clear_sums(read)
        outdate(network, read.node)
        for row in range(line.group_rows):
            if is_driven(hardware, network, read, row):
                add_row(hardware, network, read, row, 1.0)


@inlined
def follow_stored_value(hardware: Hardware, network: Network, line_index: int, stored: int) -> None:
    """Follow a change of one of the banks' stored values, in a line whose wires are perfect.

    Only the cell that holds it changes, unless that makes the line flip.
    """
    line = network.lines[line_index]
    bank = hardware.banks[line.bank]
    value = stored - bank.first_value
    if not 0 <= value < hardware.row_of_value.shape[1]:
        return
    output = line.output
    bit_slice = line.bit_slice
    first_row = matrix_row(hardware, line, 0)
    height = min(line.group_rows, hardware.placement.shape[1] - first_row)
    row = hardware.row_of_value[output, value] - first_row
    if not 0 <= row < height:
        return
    is_on = ((network.stored_codes[stored] >> bit_slice) & 1 == 1) != line.flipped
    if is_on == (network.cells[line_index, row].on == 1):
        return

    line.on_cells += 1 if is_on else -1
    unflipped_on_cells = height - line.on_cells if line.flipped else line.on_cells
    if line.flipped != (bank.flip and unflipped_on_cells > height // 2):
        program_line(hardware, network, line_index)
        return
    _add_to_reads(hardware, network, line, row, -1.0)
    _set_cell(hardware, network, line_index, row, is_on, 1.0)
    _add_to_reads(hardware, network, line, row, 1.0)
