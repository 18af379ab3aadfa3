"""Chooses the engine for a point."""

from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.dense.engine import DenseEngine
from saber_link.engines.linear import LinearEngine, is_linear
from saber_link.engines.protocol import EngineType
from saber_link.engines.sparse.engine import SparseEngine, can_thin, unit_chips, worth_thinning


def engine_for(point: TrialPoint) -> EngineType:
    """For a point with one tile."""
    if is_linear(point):
        return LinearEngine
    return SparseEngine if can_thin(point) and worth_thinning(point) else DenseEngine


def relatives(point: TrialPoint) -> tuple[bool, bool, Experiment]:
    """The same for points that can share their keys, ciphertexts and chips."""
    thins = can_thin(point)
    return thins, is_linear(point), unit_chips(point.experiment)[0] if thins else point.experiment


def is_quick(point: TrialPoint) -> bool:
    """Whether a trial should take about a millisecond or less, judged without a pilot."""
    experiment = point.experiment
    redraws_cells = (experiment.decryptions_per_chip < 10 or experiment.encrypts) and any(
        c.has_cell_errors for c in experiment.circuits
    )
    return is_linear(point) or (can_thin(point) and not redraws_cells)
