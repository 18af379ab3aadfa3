"""What one point's blocks are made of: behavioural, built-in transistor circuits, or the user's own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from netlists.process import Library, Process
from netlists.subcircuit import Subcircuit
from netlists.tia import AmplifierCircuit, Hold, OpAmp
from xbarlab._base.errors import CampaignError
from xbarlab._base.values import nearest
from xbarlab._campaign.schema import Settings
from xbarlab._readers.spice_files import SpiceFile, UserFile

_BEHAVIOURAL_SWING = 0.6
_SWING_OF_SUPPLY = 0.35
_BEHAVIOURAL_SETTLING, _TRANSISTOR_SETTLING = 2e-9, 4e-9
_ZERO = re.compile(r"\W*0[.0]*(e[-+]?\d+)?[a-z]*\W*")
_SET_FOR_THE_USER = {
    "r_feedback": "tia.feedback_resistance or sac.unit_resistance",
    "r_cell": "cell.r_on and cell.r_off",
    "bits": "adc.bits",
    "t_bit": "adc.bit_time",
}


class Parts:
    def __init__(self, settings: Settings, files: Mapping[str, UserFile]) -> None:
        self._settings, self.files = settings, files
        self._files = {name: file for name, file in files.items() if isinstance(file, SpiceFile)}
        tia, adc = settings.tia, settings.adc
        self.selector = self._part("cell", "selector" * (settings.cell.selector == "transistor"))
        self.own_cell = bool(self.selector and self.selector.is_cell)
        if (
            (cell := self.selector)
            and (cell.is_cell or cell.mentions("rcell"))
            and not cell.holds_its_resistor
        ):
            raise CampaignError(
                f"{cell.origin}: a whole cell declares r_cell and uses it once, in a resistor "
                "`Rcell <node> <node> {r_cell}`. Only that resistor is changed from sample to sample, "
                "so build any other current on the current through it"
            )
        self.nonlinearity = 0.0 if self.own_cell else settings.cell.nonlinearity
        self.adc = self._part("adc", "strongarm" * (adc.level == "transistor"))
        own = self._part("tia", "two_stage_tia" * (tia.level == "transistor"))
        automatic = _SWING_OF_SUPPLY * settings.process.supply if own else _BEHAVIOURAL_SWING
        self.swing = automatic if tia.swing == "auto" else tia.swing
        usual = _TRANSISTOR_SETTLING if own and tia.level != "ideal" else _BEHAVIOURAL_SETTLING
        self.settling_time = usual if tia.settling_time == "auto" else tia.settling_time
        opamp = OpAmp(tia.gain, tia.bandwidth, self.swing, tia.offset_sigma, tia.noise_density)
        self.tia = self._amplifier(own or opamp)
        self.sac = self._amplifier(self._part("sac", "", own) or opamp)

    def process(self, part: object) -> Process:
        """A block without transistors depends on the temperature alone."""
        process, library = self._settings.process, None
        if not isinstance(part, Subcircuit):
            return Process(process.temperature)
        if process.library:
            file = self._files[process.library]
            library = Library(str(file.path), file.digest, process.corner, file.subcircuits)
            if not part.origin and not (process.nmos and process.pmos):
                raise CampaignError(
                    f"the built-in {part.name} does not know which transistors of {file.path.name} to "
                    "use; name them in process.nmos and process.pmos"
                )
        names = process.nmos or Process.nmos, process.pmos or Process.pmos
        return Process(process.temperature, process.supply, process.mismatch, process.length, library, *names)

    def _amplifier(self, core: OpAmp | Subcircuit) -> AmplifierCircuit:
        hold = self._settings.hold
        if self._settings.tia.level == "ideal":
            return AmplifierCircuit(None, process=self.process(None))
        return AmplifierCircuit(
            core, Hold(hold.gain_error, hold.offset_sigma, hold.capacitance), self.process(core)
        )

    def _own(self, name: str) -> Subcircuit:
        file = self._files[name]
        if len(found := file.circuit.tops) != 1:
            listed = ", ".join(found[:12]) + ", ..." * (len(found) > 12) or "none"
            raise CampaignError(
                f"{file.path} must have one .subckt that no other in it calls, but has: {listed}"
            )
        return Subcircuit(found[0], file.circuit.text, file.digest, str(file.path))

    def _part(self, table: str, built_in: str, inherited: Subcircuit | None = None) -> Subcircuit | None:
        block = getattr(self._settings, table)
        for name in _SET_FOR_THE_USER.keys() & block.parameters.keys():
            raise CampaignError(f"{table}: {name} is set by {_SET_FOR_THE_USER[name]}")
        if "r_cell" in block.parameter_sigmas | block.absolute_sigmas:
            raise CampaignError(f"{table}: r_cell varies by cell.programming_sigma and cell.read_sigma")
        part = (
            self._own(block.subcircuit)
            if block.subcircuit
            else Subcircuit.built_in(built_in)
            if built_in
            else inherited
        )
        if part is None:
            return None
        for name in (*block.parameters, *block.parameter_sigmas, *block.absolute_sigmas):
            if name not in part.defaults:
                guess = (
                    f"Did you mean {nearest(name, part.defaults)}?" if part.defaults else "It declares none."
                )
                raise CampaignError(f"{table}: the subcircuit {part.name} has no parameter {name!r}. {guess}")
        parameters = dict(part.parameters) | block.parameters
        relative, absolute = (
            tuple(sorted((name, sigma) for name, sigma in (dict(old) | new).items() if sigma))
            for old, new in (
                (part.sigmas, block.parameter_sigmas),
                (part.absolute_sigmas, block.absolute_sigmas),
            )
        )
        for name, _ in relative:
            if _ZERO.fullmatch(str(parameters.get(name, part.defaults[name]))):
                raise CampaignError(
                    f"{table}: {name} is 0, which no relative sigma varies; use absolute_sigmas.{name}"
                )
        return replace(
            part, parameters=tuple(sorted(parameters.items())), sigmas=relative, absolute_sigmas=absolute
        )
