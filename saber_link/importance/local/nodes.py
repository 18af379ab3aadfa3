"""Evaluates the local model's nodes, as ``MatrixReader`` does for a whole chip."""

import math

from saber_link.importance.local.conversions import convert, make_converter
from saber_link.importance.local.lookups import error_at, next_outdated, outdate, surface_at
from saber_link.importance.local.records import (
    ABSENT,
    ErrorTable,
    Hardware,
    Network,
    NodeKind,
    Record,
    inlined,
)


@inlined
def _amplify(hardware: Hardware, amplifier: Record, signal: float, load: float) -> float:
    """Return a TIA's or a SAC's output without noise, as ``AmplifierModel.output`` does."""
    model = hardware.amplifier_models[amplifier.model]
    if model.is_ideal:
        return signal
    linear_signal = min(max(signal, -model.linear_limit), model.linear_limit)
    output = signal * surface_at(hardware, model.gain, linear_signal, load) * (1 + amplifier.gain_error)
    output += surface_at(hardware, model.bias, load, 0.0) + amplifier.offset
    output += amplifier.loaded_offset * surface_at(hardware, model.offset_shape, load, 0.0)
    return min(max(output, model.low_rail), model.high_rail)


@inlined
def _make_amplifier(hardware: Hardware, network: Network, amplifier: Record) -> None:
    """Set an amplifier's fixed errors from its variables, and trim it as ``calibration`` does."""
    if amplifier.first_variable != ABSENT:
        mixing = hardware.amplifier_models[amplifier.model].mixing
        amplifier.offset = 0.0
        amplifier.loaded_offset = 0.0
        amplifier.gain_error = 0.0
        for index in range(3):
            normal = network.variables[amplifier.first_variable + index]
            amplifier.offset += mixing[0, index] * normal
            amplifier.loaded_offset += mixing[1, index] * normal
            amplifier.gain_error += mixing[2, index] * normal
    if amplifier.is_trimmed:
        rest_output = _amplify(hardware, amplifier, 0.0, amplifier.rest_load)
        driven_output = _amplify(hardware, amplifier, amplifier.typical, amplifier.driven_load)
        gain = amplifier.typical / (driven_output - rest_output) / amplifier.delivered_share
        amplifier.trim_gain = 1 + round((gain - 1) / amplifier.gain_step) * amplifier.gain_step
        amplifier.trim_offset = round(rest_output / amplifier.offset_step) * amplifier.offset_step


@inlined
def _tia_noise_variance(hardware: Hardware, model: Record, load: float, thermal_power: float) -> float:
    if model.is_ideal:
        return thermal_power * model.ideal_noise_bandwidth
    variance = surface_at(hardware, model.own_noise_variance, load, 0.0)
    variance += thermal_power * surface_at(hardware, model.noise_bandwidth, load, 0.0)
    return max(variance, 0.0)


@inlined
def _tia_output(hardware: Hardware, network: Network, read: Record) -> float:
    """Return the output of a read's TIA, with all its noise."""
    line = network.lines[read.line]
    bank = hardware.banks[line.bank]
    cells = hardware.cell_model[0]
    tia = network.amplifiers[line.amplifier]
    model = hardware.amplifier_models[tia.model]
    variables = network.variables

    sensitivity = 1.0
    signal = read.current
    if bank.is_fitted:
        sensitivity = math.sqrt(
            (bank.sensitivity_intercept + bank.sensitivity_slope * read.count) ** 2 + bank.spill
        )
        signal += math.sqrt(read.count * bank.residual_variance) * variables[read.residual]
    signal += sensitivity * read.fixed_error
    load = line.load + bank.conductance_per_count * read.count
    output = _amplify(hardware, tia, signal, load)

    has_cell_noise = read.cell_noise != ABSENT or read.first_cell_noise != ABSENT
    if not has_cell_noise and read.circuit_noise == ABSENT:
        return output
    noise_gain = sensitivity
    if has_cell_noise and not model.is_ideal:
        noise_gain *= (_amplify(hardware, tia, signal + model.slope_step, load) - output) / model.slope_step
    on_power = noise_gain**2 * max(read.on_power, 0.0)
    off_power = noise_gain**2 * max(read.off_power, 0.0)
    if read.first_cell_noise != ABSENT:
        output += math.sqrt(on_power / max(read.count, 1.0)) * read.on_errors
        output += math.sqrt(off_power / max(read.active - read.count, 1.0)) * read.off_errors

    cell_variance = cells.on_read_variance * on_power + cells.off_read_variance * off_power
    noise = math.sqrt(cell_variance) * variables[read.cell_noise]
    read.noise_sigmas = variables[read.cell_noise]
    if read.circuit_noise != ABSENT:
        circuit_variance = _tia_noise_variance(hardware, model, load, line.thermal_power)
        circuit_variance += cells.tia_noise**2 * (output**2 + cell_variance + circuit_variance)
        noise += math.sqrt(circuit_variance) * variables[read.circuit_noise]
        if circuit_variance:
            read.noise_sigmas = noise / math.sqrt(cell_variance + circuit_variance)
    return output + noise


@inlined
def _evaluate_read(hardware: Hardware, network: Network, node: Record) -> None:
    read = network.reads[node.item]
    line = network.lines[read.line]
    output = _tia_output(hardware, network, read)
    if line.is_reference:
        node.value = output
        return
    if read.reference != ABSENT:
        output -= network.nodes[read.reference].value
    bank = hardware.banks[line.bank]
    tia = network.amplifiers[line.amplifier]
    sign = -1 if bank.has_sacs and line.flipped else 1
    node.value = sign * (tia.trim_gain * (output - tia.trim_offset) - bank.leak_trim * read.active)
    node.exact = sign * read.count


@inlined
def _evaluate_sum(hardware: Hardware, network: Network, node: Record) -> None:
    sac = network.sums[node.item]
    amplifier = network.amplifiers[sac.amplifier]
    signal = 0.0
    exact = 0.0
    for index in range(node.first_input, node.end_input):
        term = network.inputs[index]
        source = network.nodes[term.node]
        weight = term.weight
        exact += weight * source.exact
        if term.error != ABSENT:
            weight *= 1 + error_at(hardware, ErrorTable.SAC_WEIGHT.value, network.variables[term.error])
        signal += weight * source.value
    output = _amplify(hardware, amplifier, signal, amplifier.rest_load)
    output += sac.noise_sigma * network.variables[sac.noise]
    output *= 1 + hardware.cell_model[0].tia_noise * network.variables[sac.relative_noise]
    node.value = amplifier.trim_gain * (output - amplifier.trim_offset)
    node.exact = exact


@inlined
def _median_input(network: Network, node: Record) -> float:
    """Return the median of an odd number of inputs: the least that has most of them at or below it."""
    majority = (node.end_input - node.first_input + 1) // 2
    median = math.inf
    for index in range(node.first_input, node.end_input):
        value = network.nodes[network.inputs[index].node].value
        at_or_below = 0
        for other in range(node.first_input, node.end_input):
            at_or_below += network.nodes[network.inputs[other].node].value <= value
        if at_or_below >= majority:
            median = min(median, value)
    return median


@inlined
def settle(hardware: Hardware, network: Network) -> None:
    """Evaluate every node that is out of date, and those that it feeds, and update the tags' scores."""
    while network.queue_ends[0] != network.queue_ends[1]:
        node = network.nodes[next_outdated(network)]
        value_before = node.value
        if node.kind == NodeKind.READ:
            _evaluate_read(hardware, network, node)
        elif node.kind == NodeKind.CONVERSION:
            node.value = convert(hardware, network, network.conversions[node.item])
        elif node.kind == NodeKind.SUM:
            _evaluate_sum(hardware, network, node)
        elif node.kind == NodeKind.VOTE:
            node.value = _median_input(network, node)
        elif node.kind == NodeKind.AMPLIFIER:
            _make_amplifier(hardware, network, network.amplifiers[node.item])
        else:
            make_converter(hardware, network, network.converters[node.item])

        if node.tag != ABSENT:
            network.tags[node.tag].score += node.weight * (node.value - value_before)
        for link in range(node.first_user, node.end_user):
            outdate(network, network.links[link])
