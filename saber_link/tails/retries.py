"""How a trial's attempts fail together, given each cause's chance and what the attempts have in common."""

import math
from collections.abc import Mapping
from functools import cache, reduce
from itertools import chain

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.attribution import Share, spoils
from saber_link.tails.causes import Cause, CauseGroups, Hit
from saber_link.tails.code_errors import Misreads
from saber_link.tails.distributions import Normal
from saber_link.tails.failed_attempts import any_of, calibrated, either, independent, scaled

_PHASE_BINS, _CODE_PLACES = 128, 17
Chances = Mapping[Cause, float]


def _with_same_input(hit: Hit, share: Share, attempts: int) -> Floats:
    """Shape (settings, attempts + 1), up to a factor on all but the first."""
    errors, spoiled = hit.errors, spoils(hit, share)
    # Each bin of phases is stood for by the one that fails most, with a mass that gives the bin's failures.
    failures = share.kept * (errors.law @ spoiled)
    bins = np.array_split(np.arange(len(failures)), min(_PHASE_BINS, len(failures)))
    phases = [own[failures[own].argmax()] for own in bins]
    masses = share.kept[phases] * [failures[own].sum() for own in bins] / np.maximum(failures[phases], 1e-300)
    spoiled, kinds = np.unique(spoiled[:, phases], axis=1, return_inverse=True)
    masses, shared = np.bincount(kinds.ravel(), masses), errors.same_input
    # A repeat also has its true value at the same place in a coarse code.
    places = np.unique(np.linspace(-(errors.step // 2), errors.step // 2, _CODE_PLACES).round())
    by_state = np.zeros((len(shared.values), attempts + 1))
    for misses in (np.flatnonzero((errors.misses - place) % errors.step == 0) for place in places):
        for state, (values, laws) in enumerate(zip(shared.values, shared.laws, strict=True)):
            chances = np.minimum(errors.step * laws[:, misses] @ spoiled[misses], 1)
            by_state[state] += values @ (masses @ independent(chances, attempts))
    return shared.states @ by_state


class Retries:
    """Its methods give a distribution of kills for each kind of group."""

    def __init__(self, causes: Chances, shares: Mapping[Hit, Share]) -> None:
        """A cause's most harmful hit shows how its failures go together, and so does any hit much like it."""
        alike: dict[object, Hit] = {}
        self._shown = {}
        for cause in causes:
            hit = max((hit for hit, _ in cause.hits), key=lambda hit: shares[hit].chance)
            octave = math.frexp(hit.weight)[1] if isinstance(hit.errors, Misreads) else None
            self._shown[cause] = alike.setdefault(
                (hit.errors, hit.output.right, octave, not shares[hit].chance), hit
            )
        self._repeated = cache(lambda hit, attempts: _with_same_input(hit, shares[hit], attempts))
        self._spoiled = cache(lambda hit: spoils(hit, shares[hit]) @ shares[hit].kept)

    def repeating(self, groups: CauseGroups, chances: Chances, attempts: int) -> list[Floats]:
        """For groups that one input drives in every attempt."""
        kills = []
        for group, number in groups.items():
            first = group[0].errors
            settings, run = (
                (first.states.settings, first.states.run) if isinstance(first, Misreads) else (np.ones(1), 1)
            )
            each = (calibrated(self._repeated(self._shown[c], attempts), settings, chances[c]) for c in group)
            kills.append(any_of(settings @ any_of(reduce(either, each), run), number // run))
        return kills

    def _given(self, cause: Cause, chance: float, what: str, attempts: int) -> Floats:
        """The chance that it fails an attempt, for each value of what is shared."""
        errors, shared = cause.errors, getattr(cause.errors, what)
        chances = shared.laws[0] @ self._spoiled(self._shown[cause])
        if not (mean := float(shared.values[0] @ chances)):
            return np.full(len(chances), chance)
        factor = chance / mean
        if what != "new_input" or not isinstance(errors, Misreads) or isinstance(errors.states.fixed, Normal):
            return np.minimum(chances * factor, 1)
        if (
            factor < 1
        ):  # Cells with lighter tails than these normal ones make a bad column rarer, not less bad.
            return chances * (factor if attempts == 1 else 1)
        # With heavier tails a bad column is one with a stray cell, which half of the inputs drive.
        stray = 0.5 * chance / max(float(errors.law[errors.misses != 0].sum()), chance)
        return np.clip(chances * factor, chances, np.maximum(chances, stray))

    def sharing(self, groups: CauseGroups, chances: Chances, what: str, attempts: int) -> list[Floats]:
        """For groups whose causes and attempts have only one thing in common, which ``what`` names."""
        given = {c: self._given(c, chances[c], what, attempts) for c in dict.fromkeys(chain(*groups))}
        kills = []
        for group, number in groups.items():
            values = getattr(group[0].errors, what).values[0]
            together = reduce(lambda a, b: a + b * (1 - a), (given[cause] for cause in group))
            wanted, found = (
                sum(chances[cause] for cause in group),
                sum(values @ given[cause] for cause in group),
            )
            own = scaled(values @ independent(together, attempts), wanted / found if found else 1)
            kills.append(any_of(own, number))
        return kills

    def clustering(self, groups: CauseGroups, chances: Chances) -> float:
        """Failed attempts over fatal misreads: bad cells are misread again and again in one attempt."""
        analog = CauseGroups(
            {group: number for group, number in groups.items() if isinstance(group[0].errors, Misreads)}
        )
        if not any(c.errors.states.of_chip.any() for c in chain(*analog) if isinstance(c.errors, Misreads)):
            return 1.0
        kills = self.sharing(CauseGroups(analog.keys()), chances, "new_input", 1)
        together = sum(number * own[1] for number, own in zip(analog.values(), kills, strict=True))
        apart = sum(
            -number * math.expm1(sum(math.log1p(-chances[cause]) for cause in group))
            for group, number in analog.items()
        )
        return min(together / apart, 1.0) if together else 1.0
