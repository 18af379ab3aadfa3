"""Chooses what a point's blocks are made of: behavioural parts, built-in transistors, or a user's files."""

import re
from collections.abc import Mapping
from dataclasses import replace

from netlists import interfaces
from netlists.column import CompactState
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from netlists.tia import AmplifierCircuit, Hold, OpAmp, ResetSwitch
from xbarlab._base.errors import CampaignError
from xbarlab._base.values import nearest_spelling
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.drawn_circuits import WITH_FEEDBACK, drawn_subcircuit
from xbarlab._hardware.processes import ProcessChoice
from xbarlab._readers.spice_files import SpiceFile, UserFile

_BEHAVIOURAL_SWING_VOLTS = 0.6
_SWING_SHARE_OF_SUPPLY = 0.35
_PASSIVE_SWING_SHARE = 0.3125
"""This share of the read voltage lets a full read raise the bit line by a quarter of that voltage."""
_BEHAVIOURAL_SETTLING_SECONDS = 2e-9
_TRANSISTOR_SETTLING_SECONDS = 4e-9
_SETTLING_TIME_CONSTANTS = 10
"""The feedback around a user's op-amp has so many of its time constants to settle in."""
_STATE_NAMES = re.compile(r"gap|state|filament|ndisc")
"""A parameter with one of these in its name is likely to set a memory cell."""
_SPICE_ZERO = re.compile(r"\W*0[.0]*(e[-+]?\d+)?[a-z]*\W*")
"""This matches a value such as ``0``, ``0.0mV`` or ``{0e-3}``."""
_HOW_TO_SET_A_CELL = (
    "Name the parameter that sets it in cell.state, or declare r_cell and use it in "
    "`Rcell <node> <node> {r_cell}`"
)
_SET_BY_OTHER_KEYS = {
    "r_feedback": "tia.feedback_resistance or sac.unit_resistance",
    "r_cell": "cell.r_on and cell.r_off",
    "bits": "adc.bits",
    "t_bit": "adc.bit_time",
}


def _merged_sigmas(
    inherited: tuple[tuple[str, float], ...], given: Mapping[str, float]
) -> tuple[tuple[str, float], ...]:
    """Return the sigmas that are not zero, sorted by name. Given ones override inherited ones."""
    sigmas = dict(inherited) | dict(given)
    return tuple(sorted((name, sigma) for name, sigma in sigmas.items() if sigma))


def _require_declared(table: str, subcircuit: Subcircuit, name: str) -> None:
    if name in subcircuit.defaults:
        return
    hint = "It declares none."
    if subcircuit.defaults:
        nearest = nearest_spelling(name, subcircuit.defaults)
        hint = f"Did you mean {nearest}? It has {', '.join(subcircuit.defaults)}."
    raise CampaignError(f"{table}: the subcircuit {subcircuit.name} has no parameter {name!r}. {hint}")


def _require_no_cell(selector: Subcircuit) -> None:
    """Refuse a subcircuit that would be taken for a selector, but seems to be a whole cell."""
    has_state = any(_STATE_NAMES.search(parameter) for parameter in selector.defaults)
    is_named_as_cell = selector.pins[:1] == ["word"] and not selector.uses_last_pin
    if selector.mentions("rcell") or ((has_state or is_named_as_cell) and not selector.is_wired):
        raise CampaignError(
            f"{selector.origin}: {selector.name} seems to be a whole cell, but nothing sets its conductance. "
            f"{_HOW_TO_SET_A_CELL}. If it is a selector, say so with `cell.pins.cell`"
        )


def _compact_state(settings: Settings, cell: Subcircuit | None) -> CompactState | None:
    """Return the parameter that sets a whole cell, or None if a plain resistor does."""
    keys = settings.cell
    parameter = keys.state.lower()
    if not cell or not cell.origin:
        if parameter:
            raise CampaignError("cell.state names a parameter of cell.subcircuit, which is not set")
        return None
    if not parameter:
        if not cell.is_cell:
            _require_no_cell(cell)
        if not cell.is_cell or cell.has_plain_cell_resistor:
            return None
        if cell.mentions("r_cell") < 2:  # Its header has the one mention.
            raise CampaignError(f"{cell.origin}: {cell.name} never uses r_cell. {_HOW_TO_SET_A_CELL}")
        parameter = "r_cell"
    _require_declared("cell.state", cell, parameter)
    if parameter in (*keys.parameter_sigmas, *keys.absolute_sigmas):
        raise CampaignError(f"cell: {parameter} varies by cell.programming_sigma and cell.read_sigma")
    lowest = None if keys.state_min == "auto" else keys.state_min
    highest = None if keys.state_max == "auto" else keys.state_max
    if lowest is not None and highest is not None and lowest >= highest:
        raise CampaignError("cell.state_min must be below cell.state_max")
    return CompactState(parameter, lowest, highest)


def _has_reset_pin(integrator: Subcircuit | None) -> bool:
    """Return whether we reset a user's integrator. One that times its own reset is read as a TIA is."""
    assert integrator
    has_pins_of_tia = len(integrator.pins) == len(interfaces.TIA.roles)
    if has_pins_of_tia and not integrator.is_clocked:
        raise CampaignError(
            f'{integrator.origin}: readout.sensing is "integrating", but nothing resets {integrator.name}. '
            f"Give it the pins `{' '.join(interfaces.INTEGRATOR.roles)}`, or name its reset in tia.pins"
        )
    return not has_pins_of_tia


class CircuitChoices:
    """The circuits that a point's blocks are built from, before they are sized.

    Attributes:
        models: The transistors that they are built with.
        selector: The subcircuit at each crossing, which is a selector or a whole cell, or None.
        compact_state: The parameter that sets that cell's conductance, unless a resistor does.
        has_user_cell: Whether that subcircuit is a whole cell.
        nonlinearity: That of our own cell. A user's cell brings its own.
        adc: The subcircuit of a comparator or of a whole converter, or None.
        is_passive: Whether each column has our own integrator, which has no amplifier.
        has_reset: Whether each column has an integrator that we reset, ours or a user's.
        swing: The largest output of a column's amplifier, in volts.
        sac_swing: The same for a SAC's.
        settling_time: The time after which an amplifier's output is averaged, in seconds.
        tia: The amplifier of each column.
        sac: The amplifier of each SAC, which is the TIA's unless the campaign names another.
    """

    def __init__(self, settings: Settings, files: Mapping[str, UserFile]) -> None:
        self._settings = settings
        self.files = files
        self.models = ProcessChoice(settings, files)

        has_transistor_selector = settings.cell.selector == "transistor"
        self.selector = self._subcircuit("cell", "selector" if has_transistor_selector else None)
        self.compact_state = _compact_state(settings, self.selector)
        self.has_user_cell = bool(self.selector and (self.selector.is_cell or self.compact_state))
        self.nonlinearity = 0.0 if self.has_user_cell else settings.cell.nonlinearity

        self.adc = self._subcircuit("adc", "strongarm" if settings.adc.level == "transistor" else None)

        tia = settings.tia
        integrates = settings.readout.sensing == "integrating" and tia.level != "ideal"
        built_in = "passive_integrator" if integrates else "two_stage_tia"
        tia_subcircuit = self._subcircuit("tia", built_in if tia.level == "transistor" else None)
        self.is_passive = integrates and not (tia_subcircuit and tia_subcircuit.origin)
        self.has_reset = self.is_passive or (integrates and _has_reset_pin(tia_subcircuit))
        self.swing = self._swing(tia_subcircuit)
        self.settling_time = self._settling_time(tia_subcircuit)
        if self.is_passive:
            self.tia = replace(
                self._amplifier(tia_subcircuit or ResetSwitch(tia.offset_sigma)), inverts=False
            )
        else:
            self.tia = self._amplifier(tia_subcircuit or self._op_amp(self.swing))

        self.sac_swing = self.swing
        if self.has_reset:  # A SAC sums in a TIA, whatever senses the columns.
            sac_subcircuit = self._sac_after_integrators()
            self.sac_swing = self._usual_swing(sac_subcircuit)
        else:
            sac_subcircuit = self._subcircuit("sac", inherited=tia_subcircuit)
        self.sac = self._amplifier(sac_subcircuit or self._op_amp(self.sac_swing))

    def _sac_after_integrators(self) -> Subcircuit | None:
        return self._subcircuit("sac", "two_stage_tia" if self._settings.tia.level == "transistor" else None)

    def _op_amp(self, swing: float) -> OpAmp:
        keys = self._settings.tia
        return OpAmp(keys.gain, keys.bandwidth, swing, keys.offset_sigma, keys.noise_density)

    def process(self, core: Subcircuit | OpAmp | ResetSwitch | None) -> Process:
        """Return the process of a block. One without a subcircuit depends on the temperature alone."""
        return self.models.process(core if isinstance(core, Subcircuit) else None)

    def _spice_file(self, name: str) -> SpiceFile:
        file = self.files[name]
        assert isinstance(file, SpiceFile)
        return file

    def _swing(self, tia_subcircuit: Subcircuit | None) -> float:
        if self._settings.tia.swing != "auto":
            return self._settings.tia.swing
        if self.is_passive:
            return _PASSIVE_SWING_SHARE * self._settings.array.read_voltage
        return self._usual_swing(tia_subcircuit)

    def _usual_swing(self, subcircuit: Subcircuit | None) -> float:
        if subcircuit:
            return _SWING_SHARE_OF_SUPPLY * self._settings.process.sized_supply
        return _BEHAVIOURAL_SWING_VOLTS

    def _settling_time(self, tia_subcircuit: Subcircuit | None) -> float:
        keys = self._settings.tia
        if keys.settling_time != "auto":
            return keys.settling_time
        if tia_subcircuit and keys.level != "ideal" and not self.is_passive:
            return _TRANSISTOR_SETTLING_SECONDS
        return _BEHAVIOURAL_SETTLING_SECONDS

    def _amplifier(self, core: OpAmp | ResetSwitch | Subcircuit) -> AmplifierCircuit:
        if self._settings.tia.level == "ideal":
            return AmplifierCircuit(None, process=self.process(None))
        keys = self._settings.hold
        hold = Hold(keys.gain_error, keys.offset_sigma, keys.capacitance)
        amplifier = AmplifierCircuit(core, hold, self.process(core))
        if not (isinstance(core, Subcircuit) and core.origin):
            return amplifier
        if self._settings.tia.opamp and core.name.endswith(WITH_FEEDBACK):
            return replace(amplifier, feedback_time=self.settling_time / _SETTLING_TIME_CONSTANTS)
        return replace(amplifier, inverts=self._settings.tia.inverts)

    def _built_in_subcircuit(self, name: str) -> Subcircuit:
        """Return one of our own circuits, with the parameters that suit the PDK."""
        subcircuit = Subcircuit.built_in(name)
        if not self.models.pdk:
            return subcircuit
        parameters = self.models.pdk.description.parameters.get(name, {})
        for parameter in parameters:
            _require_declared(str(self.models.pdk.path), subcircuit, parameter)
        return replace(subcircuit, parameters=tuple(sorted(parameters.items())))

    def _subcircuit(
        self, table: str, built_in: str | None = None, inherited: Subcircuit | None = None
    ) -> Subcircuit | None:
        """Return the subcircuit for a table of the campaign, with that table's parameters and sigmas.

        It is the user's file if the table names one, or else the built-in circuit, or else the inherited one.
        """
        keys = getattr(self._settings, table)
        for name in _SET_BY_OTHER_KEYS:
            if name in keys.parameters:
                raise CampaignError(f"{table}: {name} is set by {_SET_BY_OTHER_KEYS[name]}")
        if "r_cell" in keys.parameter_sigmas or "r_cell" in keys.absolute_sigmas:
            raise CampaignError(f"{table}: r_cell varies by cell.programming_sigma and cell.read_sigma")
        file_name = keys.subcircuit
        if table == "tia" and keys.opamp:
            if file_name:
                raise CampaignError("give either tia.opamp or tia.subcircuit, and not both")
            file_name = keys.opamp
        if file_name:
            subcircuit = drawn_subcircuit(table, self._settings, self._spice_file(file_name), self.models.pdk)
            return self._with_parameters(table, subcircuit)
        if built_in:
            return self._with_parameters(table, self._built_in_subcircuit(built_in))
        if inherited:
            return self._with_parameters(table, inherited)
        return None

    def _with_parameters(self, table: str, subcircuit: Subcircuit) -> Subcircuit:
        """Return a subcircuit with the parameters and the sigmas that a table of the campaign sets."""
        keys = getattr(self._settings, table)
        for name in (*keys.parameters, *keys.parameter_sigmas, *keys.absolute_sigmas):
            _require_declared(table, subcircuit, name)
        parameters = dict(subcircuit.parameters) | keys.parameters
        relative_sigmas = _merged_sigmas(subcircuit.sigmas, keys.parameter_sigmas)
        for name, _ in relative_sigmas:
            nominal = parameters.get(name, subcircuit.defaults[name])
            if _SPICE_ZERO.fullmatch(str(nominal)):
                raise CampaignError(
                    f"{table}: {name} is 0, which no relative sigma varies; use absolute_sigmas.{name}"
                )
        return replace(
            subcircuit,
            parameters=tuple(sorted(parameters.items())),
            sigmas=relative_sigmas,
            absolute_sigmas=_merged_sigmas(subcircuit.absolute_sigmas, keys.absolute_sigmas),
        )
