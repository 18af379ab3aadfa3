"""Turns the keys under ``process`` into the transistors that a point's circuits are built with."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from netlists.process import Library, Process
from netlists.reader.library import LibraryIndex
from netlists.subcircuit import Subcircuit
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import DEFAULTS, PDK_KEYS, build_settings
from xbarlab._campaign.named_files import pdk_defaults
from xbarlab._campaign.schema import Settings, Value
from xbarlab._readers.pdk import Pdk, library_index
from xbarlab._readers.spice_files import SpiceFile, UserFile

_USUAL_SUPPLY_SPREAD = 0.25
"""A supply that is further than this share from its PDK's draws a warning."""


def with_pdk_defaults(values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Mapping[str, Value]:
    """Return a point's values, with those of its PDK for the keys that it leaves unset."""
    pdk = files.get(str(values.get("process.pdk")))
    if not isinstance(pdk, Pdk):
        return values
    return pdk_defaults(pdk) | dict(values)


def conditions_of(values: Mapping[str, Value], files: Mapping[str, UserFile]) -> tuple[Value, ...]:
    """Return all that a corner can change, as some values have it."""
    keys = build_settings(with_pdk_defaults(values, files)).process
    pdk = files.get(keys.pdk)
    corner = pdk.corner_named(keys.corner) if isinstance(pdk, Pdk) else keys.corner.lower()
    return corner, keys.library, keys.supply, keys.temperature


@cache
def _least_binned_width(index: LibraryIndex, devices: str) -> float:
    return index.least_width(devices)


class ProcessChoice:
    """The models that a point's keys choose.

    Attributes:
        pdk: The PDK that it names, if any.
    """

    def __init__(self, settings: Settings, files: Mapping[str, UserFile]) -> None:
        self._settings = settings
        keys = self._keys = settings.process
        pdk = files.get(keys.pdk)
        library_file = files.get(keys.library)
        self.pdk = pdk if isinstance(pdk, Pdk) else None
        self._library_file = library_file if isinstance(library_file, SpiceFile) else None
        if keys.statistics == "pdk" and not (self.pdk and self.pdk.description.mismatch_switch):
            lacking = f"{self.pdk.description.name} has none" if self.pdk else "no process.pdk is set"
            raise CampaignError(f'process.statistics = "pdk" needs a PDK\'s mismatch models, and {lacking}')

    def _pdk_library(self, pdk: Pdk) -> Library:
        corner = pdk.corner_named(self._keys.corner)
        lines = pdk.lines(corner)
        digest = pdk.digest
        library_index(lines, digest)  # This refuses a corner whose section is missing.
        subcircuits = pdk.subcircuits
        if extra := self._library_file:
            lines += (f'.include "{extra.path}"',)
            digest += extra.digest
            subcircuits |= extra.subcircuits
        return Library(
            lines=lines,
            digest=digest,
            corner=corner,
            subcircuits=subcircuits,
            unit=pdk.index.unit,
            diffusion_length=round(pdk.description.diffusion_length / pdk.index.unit, 12),
            mismatch_switch=pdk.description.mismatch_switch if self._keys.statistics == "pdk" else "",
        )

    def _with_pdk(self, pdk: Pdk) -> Process:
        keys = self._keys
        least_length = float(pdk_defaults(pdk).get("process.length", 0))
        if not least_length <= keys.length < 1e-4:
            raise CampaignError(
                f"process.length is {keys.length:g} m, and the shortest gate of {pdk.description.name} is "
                f"{least_length:g} m; remove the key"
            )
        unit = pdk.index.unit
        return Process(
            temperature=keys.temperature,
            supply=keys.supply,
            mismatch=keys.mismatch,
            length=round(keys.length / unit, 12),
            library=self._pdk_library(pdk),
            nmos=pdk.respelled(keys.nmos) or Process.nmos,
            pmos=pdk.respelled(keys.pmos) or Process.pmos,
            least_width=round(pdk.description.least_width / unit, 12),
        )

    def _with_library(self, file: SpiceFile | None) -> Process:
        keys = self._keys
        library = None
        least_width = 0.0
        if file:
            line = f'.lib "{file.path}" {keys.corner}' if keys.corner else f'.include "{file.path}"'
            index = library_index((line,), file.digest)
            library = Library((line,), file.digest, keys.corner, file.subcircuits, index.unit)
            least_width = round(_least_binned_width(index, f"{keys.nmos} {keys.pmos}") / index.unit, 12)
        return Process(
            temperature=keys.temperature,
            supply=keys.supply,
            mismatch=keys.mismatch,
            length=keys.length,
            library=library,
            nmos=keys.nmos or Process.nmos,
            pmos=keys.pmos or Process.pmos,
            # No built-in transistor is narrower than it is long.
            least_width=least_width if least_width > keys.length else 0.0,
        )

    def process(self, subcircuit: Subcircuit | None) -> Process:
        """Return the process of a block. One without a subcircuit depends on the temperature alone."""
        keys = self._keys
        if subcircuit is None:
            return Process(keys.temperature)
        models = self.pdk or self._library_file
        is_built_in = not subcircuit.origin
        if models and is_built_in and not (keys.nmos and keys.pmos):
            raise CampaignError(
                f"the built-in {subcircuit.name} does not know which transistors of {models.path.name} to "
                "use; name them in process.nmos and process.pmos"
            )
        return self._with_pdk(self.pdk) if self.pdk else self._with_library(self._library_file)

    def warnings(self, subcircuits: Iterable[Subcircuit]) -> Iterator[str]:
        """Yield the warnings about a PDK's mismatch in these subcircuits, and keys that do not suit it."""
        if not self.pdk:
            return
        if self._keys.statistics == "pdk":
            called = {
                it.name for subcircuit in subcircuits for it in subcircuit.statements if it.letter == "x"
            }
            if passives := sorted(filter(self.pdk.index.is_varying_passive, called)):
                yield f"only transistors get the PDK's mismatch, so that of {', '.join(passives)} is left out"
        name = self.pdk.description.name
        defaults = pdk_defaults(self.pdk)
        for key in PDK_KEYS:
            value = self._settings[key]
            if key != "process.supply" and value == DEFAULTS[key] != defaults.get(key, value):
                yield f"{key} is the built-in process's {value!r}; remove it for {name}'s {defaults[key]!r}"
        usual_supply = float(defaults.get("process.supply", self._keys.supply))
        if abs(self._keys.supply / usual_supply - 1) > _USUAL_SUPPLY_SPREAD:
            yield f"process.supply is {self._keys.supply:g} V, and {name} is for {usual_supply:g} V"
