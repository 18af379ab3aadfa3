"""Gives a characterization job the name that a results folder knows it by.

A ``bench_id`` is a hash of a job's description, and so is the name of its model's file. Users' imported
samples select their rows by it, so it must outlive any renaming in the code. The names that enter the
description are therefore listed here, as format version 1 spelled them.
"""

import dataclasses
from typing import Any

from xbarlab._base.hashing import short_name

# Each of today's classes has its stored name and its stored fields. Write a field that has since been
# renamed as stored_name=attribute. A new class needs no entry, and nor does a new field with a default.
_FORMAT_1 = {
    "ColumnJob": ("ColumnStudy", "seed samples imported bench scheme design key_bound"),
    "TiaJob": ("TiaStudy", "seed samples imported bench"),
    "SacJob": ("SacStudy", "seed samples imported bench"),
    "SarAdcJob": ("AdcStudy", "seed samples imported bench"),
    "UserAdcJob": ("AdcStudy", "seed samples imported bench"),
    "GateJob": ("GateStudy", "seed samples imported bench"),
    "ImportedSamples": ("Imported", "name digest"),
    "Cell": ("Cell", "r_on r_off shapes devices tolerance"),
    "CellShapes": ("Shapes", "programming off_programming read off_read"),
    "Shape": ("Shape", "family skew weight lowest"),
    "CellSigmas": ("Spread", "on off"),
    "Vteam": ("Vteam", "r_on r_off v_on v_off k_on k_off alpha_on alpha_off thickness"),
    "Process": ("Process", "temperature supply mismatch length library nmos pmos"),
    "Library": ("Library", "digest corner"),
    "Subcircuit": ("Part", "name digest parameters sigmas absolute_sigmas"),
    "ColumnCircuit": (
        "ColumnCircuit",
        "rows read_voltage word_line_resistance bit_line_resistance driver_resistance nonlinearity "
        "selector process",
    ),
    "SelectorLoad": ("SelectorLoad", "selector process on off"),
    "OpAmp": ("OpAmp", "gain bandwidth swing offset_sigma noise_density"),
    "Hold": ("Hold", "gain_error offset_sigma capacitance"),
    "AmplifierCircuit": ("Amplifier", "core hold process"),
    "Tia": ("Tia", "amplifier feedback_resistance wire_capacitance"),
    "Sac": ("Sac", "amplifier unit_resistance wire_capacitance thermal_noise"),
    "SarAdc": ("SarAdc", "bits lsb unit_capacitance parasitic bit_time offset_sigma comparator process"),
    "OwnAdc": ("OwnAdc", "bits lsb bit_time sampling_sigma part process"),
    "GateCircuit": (
        "GateCircuit",
        "device voltage set_voltage cycle_time driver_width select_voltage process",
    ),
    "ColumnBench": ("ColumnBench", "circuit cell sigma_limit"),
    "Window": ("Window", "start end"),
    "Drive": ("Drive", "tia window volts_per_unit full_scale swing"),
    "TiaBench": ("TiaBench", "drive r_on load_limit usual_load selectors"),
    "SacBench": ("SacBench", "drive sac weights shape sigma_limit"),
    "AdcBench": ("AdcBench", "adc mismatch_sigma noise_sigma"),
    "ThresholdBench": ("ThresholdBench", "adc"),
    "GateBench": ("GateBench", "circuit"),
    "Design": (
        "Design",
        "rows columns rows_per_read multiplier encoding flip readout skip_dead_reads real_adc adc_step "
        "adc_bits columns_per_adc pools_adcs heavy_weight heavy_rows_per_read votes",
    ),
}
_SET_WITHOUT_A_KEY = ("load_capacitance", "least_width")
"""These newer fields can differ from their defaults for a campaign of format version 1."""


def _field_defaults(value: Any) -> dict[str, object] | None:
    """Return the default of each field of a dataclass or a named tuple, and None for any other value.

    A field that is left out of the repr, such as the path of a user's file, says nothing of the circuit.
    """
    if dataclasses.is_dataclass(value):
        return {field.name: field.default for field in dataclasses.fields(value) if field.repr}
    if hasattr(value, "_fields"):
        return {name: value._field_defaults.get(name, dataclasses.MISSING) for name in value._fields}
    return None


def _stored_form(value: Any, defaults: dict[str, object]) -> tuple[str, dict[str, object]]:
    """Return the stored name of a value's class, and its fields by their stored names."""
    class_name = type(value).__name__
    stored_name, listed_fields = _FORMAT_1.get(class_name, (class_name, ""))
    fields = {}
    unlisted = dict(defaults)
    for entry in listed_fields.split():
        stored_field, _, attribute = entry.partition("=")
        attribute = attribute or stored_field
        fields[stored_field] = getattr(value, attribute)
        del unlisted[attribute]
    for attribute, default in unlisted.items():
        if getattr(value, attribute) != default:
            fields[attribute] = getattr(value, attribute)
    return stored_name, fields


class _Spelled:
    """Wraps a value so that its repr has the stored names."""

    def __init__(self, value: object, without_new_fields: bool) -> None:
        self._value = value
        self._without_new_fields = without_new_fields

    def __repr__(self) -> str:
        defaults = _field_defaults(self._value)
        if defaults is None:
            return repr(self._value)
        name, fields = _stored_form(self._value, defaults)
        if self._without_new_fields:
            fields = {field: value for field, value in fields.items() if field not in _SET_WITHOUT_A_KEY}
        arguments = ", ".join(
            f"{field}={_Spelled(value, self._without_new_fields)!r}" for field, value in fields.items()
        )
        return f"{name}({arguments})"


def stable_id(*parts: object, without_new_fields: bool = False) -> str:
    """Return a short name for these values that no renaming of their classes or fields changes."""
    return short_name(*(_Spelled(part, without_new_fields) for part in parts))


def stored_description(value: object) -> object:
    """Return a job as nested dictionaries with the stored names, for the ``circuit`` of a model's file."""
    defaults = _field_defaults(value)
    if defaults is None or isinstance(value, tuple):
        return value
    _, fields = _stored_form(value, defaults)
    return {name: stored_description(field) for name, field in fields.items()}
