"""Decryptions on simulated chips, with retries, in batches.

A trial's outcome is one byte: 0 if every attempt was rejected, else twice its attempts, and one more if the
CRC let a wrong message through. It depends only on the point and the trial's number.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from device_models._arrays import Ints
from saber_link._crc import syndromes
from saber_link._dense_engine import DenseEngine
from saber_link._experiment import POLICIES, Engine, Experiment, Point
from saber_link._keyed import Seeds, derive, words
from saber_link._linear_engine import LinearEngine, is_linear
from saber_link._packed import unpack_words
from saber_link._polynomials import rotate
from saber_link._scheme import Keys
from saber_link._sparse_engine import SparseEngine, can_thin, unit_chips, worth_thinning
from saber_link._verdicts import REJECTED, Decoder, Judgement

EngineType = Callable[[Sequence[Point]], Engine]
_KEY, _CHIP, _MESSAGE, _COINS, _POWER, _INPUT, _NOISE = range(7)


def _seeds(experiment: Experiment, purpose: int, numbers: Ints, *more: int) -> Seeds:
    return derive(np.full(len(numbers), experiment.seed, np.uint64), purpose, numbers, *more)


def _inputs(experiment: Experiment, keys: Keys, trials: Ints, attempt: int) -> tuple[Ints, Decoder]:
    policy, degree = POLICIES[experiment.policy], experiment.scheme.operands.degree
    messages = unpack_words(words(_seeds(experiment, _MESSAGE, trials), -(-degree // 64)), degree)
    coins = _seeds(experiment, _COINS, trials, attempt * policy.resends)
    operands, phases = experiment.scheme.draw_ciphertexts(keys, messages, coins)
    checks = np.tile(syndromes(experiment.crc_bits, degree), (len(trials), 1))
    decoder = Decoder(phases, np.ones(phases.shape, np.int8), messages, checks, experiment.plan.modulus)
    if not (attempt and policy.rotates):
        return operands, decoder
    powers = 1 + (_seeds(experiment, _POWER, trials, attempt) % (2 * degree - 1)).astype(np.int64)
    return rotate(operands, powers), decoder.rotated(powers)


def _decrypt(
    experiment: Experiment, engine: Engine, keys: Keys, owners: Ints, trials: Ints, outcomes: Ints
) -> None:
    """Fills ``outcomes``, shape (points, trials)."""
    for number in range(experiment.max_retries + 1):
        point, trial = np.nonzero(outcomes.T == 0)[::-1]
        if not trial.size:
            break
        if not number or any(POLICIES[experiment.policy]):
            left = np.unique(trial)
            operands, decoder = _inputs(experiment, keys.take(owners[left]), trials[left], number)
            attempt = engine.apply(owners[left], operands, _seeds(experiment, _INPUT, trials[left], number))
        inputs = np.searchsorted(left, trial)
        judged = Judgement(decoder, inputs)
        errors = attempt(
            np.column_stack([point, inputs]), _seeds(experiment, _NOISE, trials[trial], number), judged.doubt
        )
        verdicts = judged.verdicts(errors)
        outcomes[point, trial] = np.where(verdicts == REJECTED, 0, 2 * (number + 1) + verdicts)


def _pieces(size: int, most: int) -> Iterator[slice]:
    """As few as will do, of nearly equal length."""
    ends = np.linspace(0, size, -(-size // most) + 1).astype(int).tolist()
    return map(slice, ends[:-1], ends[1:])


def _run(points: Sequence[Point], trials: range, engine: Engine) -> Ints:
    experiment, numbers = points[0].experiment, np.arange(trials.start, trials.stop)
    chips, owners = np.unique(numbers // experiment.decryptions_per_chip, return_inverse=True)
    outcomes = np.zeros((len(points), len(numbers)), np.uint8)
    for some in _pieces(len(chips), engine.chips_at_once):
        keys = experiment.scheme.draw_keys(_seeds(experiment, _KEY, chips[some]))
        engine.program(keys.operands, _seeds(experiment, _CHIP, chips[some]))
        first, end = np.searchsorted(owners, [some.start, some.stop])
        for piece in _pieces(end - first, engine.trials_at_once):
            own = slice(first + piece.start, first + piece.stop)
            _decrypt(experiment, engine, keys, owners[own] - some.start, numbers[own], outcomes[:, own])
    return outcomes


def engine_for(point: Point) -> EngineType:
    if is_linear(point):
        return LinearEngine
    return SparseEngine if can_thin(point) and worth_thinning(point) else DenseEngine


def relatives(point: Point) -> tuple[bool, bool, Experiment]:
    """The same for points that can share their keys, ciphertexts and chips."""
    thins = can_thin(point)
    return thins, is_linear(point), unit_chips(point.experiment)[0] if thins else point.experiment


def is_quick(point: Point) -> bool:
    """Whether a trial should take well under a millisecond, judged without a pilot."""
    experiment = point.experiment
    redraws_cells = experiment.decryptions_per_chip < 10 and any(
        c.has_cell_errors for c in experiment.circuits
    )
    return is_linear(point) or (can_thin(point) and not redraws_cells)


def run_trials(points: Sequence[Point], trials: range, engine: EngineType | None = None) -> Ints:
    """Outcomes of shape (points, trials). Points share keys, ciphertexts and chips where they can."""
    groups: dict[tuple[EngineType, str], list[int]] = {}
    for index, point in enumerate(points):
        point.check()
        kind = engine or engine_for(point)
        chips = unit_chips(point.experiment)[0] if kind is SparseEngine else point.experiment
        groups.setdefault((kind, repr(chips)), []).append(index)
    # Freeing one large block teaches glibc to keep memory. Otherwise it hands each batch's arrays back
    # to the kernel, and faulting them in again takes as long as the arithmetic.
    np.empty(31 << 20, dtype=np.uint8)
    outcomes = np.empty((len(points), len(trials)), np.uint8)
    for (kind, _), members in groups.items():
        own = [points[index] for index in members]
        outcomes[members] = _run(own, trials, kind(own))
    return outcomes
