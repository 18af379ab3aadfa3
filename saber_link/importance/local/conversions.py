"""The local model's converters, and what each kind of tag makes of a conversion.

Levels and thresholds are in LSB, as in ``error_models.adc``.
"""

import math

from saber_link.importance.local.records import ABSENT, SOFTNESS, Hardware, Network, Record, inlined
from saber_link.importance.tags import Kind

_IMPOSSIBLE = -1.5
"""This is the score of a misread that the converter's range rules out. An ordinary read scores about -0.5."""
_SOFTEST_POWER = 2.0
"""The log probability of a normal error goes as its square, so this power leaves no barrier to a misread."""
_LEAST_CODE_WIDTH = 1e-9
_SCORE_PER_COUNT = 0.25
"""A misread's score falls this steeply outside its tag's counts, so that the count moves before the noise."""


@inlined
def make_converter(hardware: Hardware, network: Network, converter: Record) -> None:
    """Set a converter's weights and its offset from its variables."""
    bank = hardware.banks[converter.bank]
    if bank.has_flash_adc:
        _make_flash(bank, network, converter)
    else:
        _make_sar(hardware, bank, network, converter)


@inlined
def _make_flash(bank: Record, network: Network, converter: Record) -> None:
    """Set a flash converter's thresholds, as ``FlashModel.mix`` does."""
    variables = network.variables
    resistors = bank.top_code + 1
    first_offset = converter.first_variable + resistors
    total = 0.0
    for resistor in range(resistors):
        total += 1 + bank.unit_mismatch * variables[converter.first_variable + resistor]
    below = 0.0
    for tap in range(bank.top_code):
        below += 1 + bank.unit_mismatch * variables[converter.first_variable + tap]
        offset = bank.weight_shift[tap] + bank.comparator_offset * variables[first_offset + tap]
        if bank.adc_trim_step:
            offset -= round(offset / bank.adc_trim_step) * bank.adc_trim_step
        converter.weights[tap] = resistors * below / total - offset


@inlined
def _make_sar(hardware: Hardware, bank: Record, network: Network, converter: Record) -> None:
    """Set a SAR's weights and its trimmed offset, as ``AdcModel.mix`` does."""
    variables = network.variables
    first = converter.first_variable

    total = 1 + bank.unit_mismatch * variables[first + bank.bits]
    for bit in range(bank.bits):
        units = float(1 << bit)
        converter.weights[bit] = units + math.sqrt(units) * bank.unit_mismatch * variables[first + bit]
        total += converter.weights[bit]
    for bit in range(bank.bits):
        share = converter.weights[bit] * (1 << bank.bits) / total
        converter.weights[bit] = share * bank.weight_scale[bit] + bank.weight_shift[bit]

    offset = bank.adc_bias
    for parameter in range(converter.parameters):
        normal = variables[first + bank.bits + 1 + parameter]
        for bit in range(bank.bits):
            converter.weights[bit] += normal * hardware.converter_mixing[converter.bank, parameter, bit]
        offset += normal * hardware.converter_mixing[converter.bank, parameter, bank.bits]
    if bank.adc_trim_step:
        offset -= round(offset / bank.adc_trim_step) * bank.adc_trim_step
    converter.offset = offset


@inlined
def _decision_noise(bank: Record, network: Network, conversion: Record, bit: int) -> float:
    """Return all the noise that adds to the level in one decision: a SAR's bit, or a flash comparator's."""
    sampling = bank.sampling_noise * network.variables[conversion.first_noise]
    decision = bit - conversion.first_decision
    if decision < 0:
        decision += bank.decisions
    return sampling + bank.comparator_noise * network.variables[conversion.first_noise + 1 + decision]


@inlined
def _code(bank: Record, network: Network, conversion: Record) -> int:
    if conversion.converter == ABSENT:
        code = math.floor(conversion.level)
        return min(max(code, 0), bank.top_code) if bank.clips else code
    converter = network.converters[conversion.converter]
    residue = conversion.level
    code = 0
    if bank.has_flash_adc:
        for tap in range(bank.top_code):
            code += residue + _decision_noise(bank, network, conversion, tap) > converter.weights[tap]
        return code
    for bit in range(bank.bits - 1, -1, -1):
        if residue + _decision_noise(bank, network, conversion, bit) > converter.weights[bit]:
            residue -= converter.weights[bit]
            code += 1 << bit
    return code


@inlined
def _has_threshold(bank: Record, code: int) -> bool:
    """Return whether the converter can give this code and the one below it."""
    return not bank.clips or 0 < code <= bank.top_code


@inlined
def _threshold(bank: Record, network: Network, conversion: Record, code: int) -> float:
    """Return the level from which this conversion, with its noise, gives at least this code."""
    if conversion.converter == ABSENT or not _has_threshold(bank, code):
        return float(code)
    converter = network.converters[conversion.converter]
    if bank.has_flash_adc:  # Thresholds are taken to be in order, as they are unless misreads are common.
        return converter.weights[code - 1] - _decision_noise(bank, network, conversion, code - 1)
    # Each bit that is set must be kept, unless a higher bit that is not set was kept.
    threshold = math.inf
    needed_so_far = -math.inf
    kept_weights = 0.0
    for bit in range(bank.bits - 1, -1, -1):
        decision = kept_weights + converter.weights[bit] - _decision_noise(bank, network, conversion, bit)
        if (code >> bit) & 1:
            needed_so_far = max(needed_so_far, decision)
            kept_weights += converter.weights[bit]
        else:
            threshold = min(threshold, max(needed_so_far, decision))
    return min(threshold, needed_so_far)


@inlined
def _next_wrong_code(bank: Record, exact: float, direction: int) -> int:
    """Return the code whose threshold a level must pass to be read as too high, or as too low."""
    if direction > 0:
        return math.floor(exact / bank.step) + bank.zero_code + 1
    return math.ceil(exact / bank.step) + bank.zero_code


@inlined
def towards_threshold(hardware: Hardware, network: Network, conversion: Record, direction: int) -> float:
    """Return by how much errors have brought a level and its threshold in one direction together."""
    bank = hardware.banks[conversion.bank]
    exact = network.nodes[conversion.source].exact
    code = _next_wrong_code(bank, exact, direction)
    level_error = conversion.level - (exact / bank.step + bank.zero_code + 0.5)
    return direction * (level_error - (_threshold(bank, network, conversion, code) - code))


@inlined
def _beyond_range(bank: Record, exact: float, direction: int) -> float:
    """Return how far a value lies past one end of the converter's range, in ON-cell currents."""
    end_code = bank.top_code if direction > 0 else 0
    return direction * (exact - (end_code - bank.zero_code) * bank.step)


@inlined
def _softened_error(bank: Record, network: Network, conversion: Record, exact: float) -> float:
    """Return a conversion's code error in ON-cell currents, with ramps up to its steps while they are soft.

    A chain could not otherwise find a misread, since nothing would draw it towards the threshold.
    """
    code = _code(bank, network, conversion)
    error = (code - bank.zero_code) * bank.step - exact
    softness = network.tempering[SOFTNESS]
    if not softness:
        return error
    low = _threshold(bank, network, conversion, code)
    high = _threshold(bank, network, conversion, code + 1)
    place = min(max((conversion.level - low) / max(high - low, _LEAST_CODE_WIDTH), 0.0), 1.0)
    if bank.step > 1:
        return error + softness * bank.step * (place - 0.5)

    # The ramp leads away from the right code, and is flat where the error before it begins.
    if error > 0:
        progress = place
    elif error < 0:
        progress = place - 1
    else:
        progress = 2 * place - 1
    if not _has_threshold(bank, code + 1 if progress > 0 else code):
        return error
    return error + math.copysign(abs(progress) ** (_SOFTEST_POWER / softness), progress)


@inlined
def code_sign(network: Network, conversion: Record) -> int:
    """Return -1 if logic subtracts this conversion's code because its column is flipped, and else 1."""
    return -1 if conversion.line != ABSENT and network.lines[conversion.line].flipped else 1


@inlined
def convert(hardware: Hardware, network: Network, conversion: Record) -> float:
    """Set a conversion's level, and return its part of its tag's score."""
    bank = hardware.banks[conversion.bank]
    source = network.nodes[conversion.source]
    conversion.level = source.value / bank.step + bank.zero_code + 0.5
    if conversion.converter != ABSENT:
        conversion.level += network.converters[conversion.converter].offset

    kind = network.tags[conversion.tag].kind
    if kind == Kind.SUM:
        return code_sign(network, conversion) * _softened_error(bank, network, conversion, source.exact)
    direction = conversion.direction
    if kind == Kind.CLIPPING:
        return _beyond_range(bank, source.exact, direction) - conversion.least_clipping + 0.5
    excess = max(_beyond_range(bank, source.exact, 1), _beyond_range(bank, source.exact, -1))
    conversion.first_decision = 0
    is_clipped = 0 < conversion.least_clipping <= excess
    wrong_code = _next_wrong_code(bank, source.exact, direction)
    if is_clipped or not _has_threshold(bank, wrong_code):
        return _IMPOSSIBLE
    # One decision sets a code's threshold. Giving it the same variable whatever the count lets the count
    # change while the noise is large.
    if bank.has_flash_adc:
        conversion.first_decision = wrong_code - 1
    elif conversion.converter != ABSENT:  # In a SAR, it is that of the code's lowest set bit.
        while not (wrong_code >> conversion.first_decision) & 1:
            conversion.first_decision += 1
    score = direction * (conversion.level - _threshold(bank, network, conversion, wrong_code))
    counts_outside = max(conversion.least_count - source.exact, source.exact - conversion.most_count)
    if counts_outside > 0:
        return min(score, 0.0) - _SCORE_PER_COUNT * counts_outside
    return score
