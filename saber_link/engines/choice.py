"""Chooses the engine for a point, from what each fast engine says that it supports."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from error_models.column import ColumnModel
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.linear.bank import draws_cells
from saber_link.engines.linear.engine import LinearEngine
from saber_link.engines.protocol import Engine, EngineType
from saber_link.engines.sparse.engine import SparseEngine, unit_chips
from saber_link.engines.sparse.nearly_normal import hides_errors
from saber_link.engines.support import Support


class FastEngine(Engine, Protocol):
    """An engine that is right for only some points, and says which."""

    support: ClassVar[Support]

    def __init__(self, points: Sequence[TrialPoint]) -> None: ...

    @staticmethod
    def pays_off(point: TrialPoint) -> bool:
        """Return whether it is faster than the dense engine at a point that it supports."""


FAST_ENGINES: tuple[type[FastEngine], ...] = (SparseEngine, LinearEngine)
"""These are tried in order."""

_LEAST_TRIALS_TO_HIDE_A_CHIP = 4
"""Drawing a chip's cell errors takes about as long as this many of the sparse engine's trials on it."""


def engine_for(point: TrialPoint) -> EngineType:
    """Return the engine for a point with one tile.

    It is the first fast engine that supports the point and pays off there, or else the dense engine.
    """
    for engine in FAST_ENGINES:
        if engine.support.covers(point) and engine.pays_off(point):
            return engine
    return DenseEngine


def relatives(point: TrialPoint) -> tuple[bool, bool, Experiment]:
    """Return a value that is the same for points that can share their keys, ciphertexts and chips."""
    is_sparse = SparseEngine.support.covers(point)
    is_linear = LinearEngine.support.covers(point)
    chips = point.experiment
    if is_sparse:
        chips, _ = unit_chips(chips)
    return is_sparse, is_linear, chips


def is_quick(point: TrialPoint) -> bool:
    """Return whether a trial should take about a millisecond or less, judged without a pilot."""
    experiment = point.experiment
    if SparseEngine.support.covers(point):
        writes_often = experiment.encrypts or experiment.decryptions_per_chip < _LEAST_TRIALS_TO_HIDE_A_CHIP
        return not writes_often or all(
            hides_errors(experiment, circuits) or not circuits.has_cell_errors
            for circuits in experiment.circuits
        )
    return LinearEngine.support.covers(point) and not any(
        isinstance(circuits.column, ColumnModel) or draws_cells(experiment, bank, circuits)
        for bank, circuits in experiment.banks_with_circuits
    )
