"""One attempt of some trials on one tile: a decryption with the stored key, or an encryption."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.chip.experiment import Experiment
from saber_link.engines.bitpack import unpack_words
from saber_link.engines.protocol import Attempt, Engine
from saber_link.numerics.polynomials import rotate
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.crc import syndromes
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.protocol import Keys
from saber_link.trials.decoding import REJECTED, RIGHT, Decoder, Judgement, judge

KEY, _CHIP, _MESSAGE, _COINS, _POWER, _INPUT, _NOISE, _WRITE, _ENCRYPTING = range(9)


def seeds_for(experiment: Experiment, purpose: int, numbers: Ints, *more: int) -> Seeds:
    return derive(np.full(len(numbers), experiment.seed, np.uint64), purpose, numbers, *more)


def pieces(size: int, most: int) -> Iterator[slice]:
    """As few as will do, of nearly equal length."""
    ends = np.linspace(0, size, -(-size // most) + 1).astype(int).tolist()
    return map(slice, ends[:-1], ends[1:])


class Batch(NamedTuple):
    """Trials on some chips."""

    keys: Keys
    """By chip."""
    chips: Ints
    """Their numbers."""
    owners: Ints
    """Each trial's place among them."""
    trials: Ints
    """Their numbers."""


class _Plaintexts(NamedTuple):
    messages: Bools
    coins: Seeds
    powers: Ints | None
    """Of x, by which the inputs are multiplied."""


def _plaintexts(experiment: Experiment, trials: Ints, attempt: int) -> _Plaintexts:
    policy, degree, powers = POLICIES[experiment.policy], experiment.scheme.operands.degree, None
    messages = unpack_words(words(seeds_for(experiment, _MESSAGE, trials), -(-degree // 64)), degree)
    if attempt and policy.rotates:
        powers = 1 + (seeds_for(experiment, _POWER, trials, attempt) % (2 * degree - 1)).astype(np.int64)
    return _Plaintexts(messages, seeds_for(experiment, _COINS, trials, attempt * policy.resends), powers)


def _decoder(experiment: Experiment, phases: Ints, messages: Bools) -> Decoder:
    checks = np.tile(syndromes(experiment.crc_bits, phases.shape[1]), (len(phases), 1))
    return Decoder(
        phases, np.ones(phases.shape, np.int8), messages, checks, experiment.scheme.operands.modulus
    )


class Decrypting:
    def __init__(self, experiment: Experiment, engine: Engine) -> None:
        self._experiment, self._engine, self._divisor = experiment, engine, experiment.plan.divisor

    def load(self, keys: Keys, chips: Ints) -> None:
        self._engine.program(keys.operands, seeds_for(self._experiment, _CHIP, chips))

    def _apply(self, batch: Batch, left: Ints, number: int) -> tuple[Attempt, Decoder]:
        experiment, owners, trials = self._experiment, batch.owners[left], batch.trials[left]
        messages, coins, powers = _plaintexts(experiment, trials, number)
        operands, phases = experiment.scheme.draw_ciphertexts(batch.keys.take(owners), messages, coins)
        decoder = _decoder(experiment, phases, messages)
        if powers is not None:
            operands, decoder = rotate(operands, powers), decoder.rotated(powers)
        return self._engine.apply(owners, operands, seeds_for(experiment, _INPUT, trials, number)), decoder

    def attempt(self, batch: Batch, point: Ints, trial: Ints, number: int) -> Ints:
        """The verdict on each pair of point and trial, in rising order of trials."""
        if not number or any(POLICIES[self._experiment.policy]):
            self._left = np.unique(trial)
            self._read, self._decoder = self._apply(batch, self._left, number)
        inputs = np.searchsorted(self._left, trial)
        judged = Judgement(self._decoder, inputs, self._divisor)
        seeds = seeds_for(self._experiment, _NOISE, batch.trials[trial], number)
        return judged.verdicts(self._read(np.column_stack([point, inputs]), seeds, judged.doubt))


class Encrypting:
    def __init__(self, experiment: Experiment, engine: Engine) -> None:
        self._experiment, self._engine = experiment, engine
        self._products = sum(own.products for own in experiment.scheme.passes)

    def load(self, keys: Keys, chips: Ints) -> None:
        """It holds no key between attempts."""

    def _seeds(self, purpose: int, numbers: Ints, number: int, each: int = 1) -> Seeds:
        seeds = np.repeat(seeds_for(self._experiment, _ENCRYPTING, numbers, purpose, number), each)
        return derive(seeds, np.arange(len(seeds)) % each)

    def _errors(self, batch: Batch, secrets: Ints, operands: Ints, pairs: Ints, number: int) -> Ints:
        """Shape (pairs, products, degree). The batch has a chip for each trial."""
        each, new_input = self._products, number * any(POLICIES[self._experiment.policy])
        chips, writes = self._seeds(_CHIP, batch.chips, 0), self._seeds(_WRITE, batch.trials, number)
        self._engine.program(secrets, chips, writes)
        read = self._engine.apply(
            np.repeat(batch.owners, each),
            operands.reshape(-1, *secrets.shape[1:]),
            self._seeds(_INPUT, batch.trials, new_input, each),
        )
        products = np.repeat(pairs * np.array([1, each]), each, axis=0)
        products[:, 1] += np.arange(len(products)) % each
        errors = read(products, self._seeds(_NOISE, batch.trials[pairs[:, 1]], number, each), np.not_equal)
        return errors.reshape(len(pairs), each, -1) // self._experiment.plan.divisor

    def _verdicts(self, batch: Batch, pairs: Ints, number: int) -> Ints:
        experiment, scheme, own = self._experiment, self._experiment.scheme, pairs[:, 1]
        messages, coins, powers = _plaintexts(experiment, batch.trials, number)
        secrets, operands, sums = scheme.draw_encryptions(batch.keys, messages, coins)
        errors = self._errors(
            batch, secrets, operands if powers is None else rotate(operands, powers), pairs, number
        )
        errors = errors if powers is None else rotate(errors, -powers[own])
        parts = scheme.rounded((sums[own] + errors) % experiment.plan.modulus)
        phases = scheme.receive(batch.keys.take(own), parts)
        none, decoder = (
            np.zeros(phases.shape, np.int64),
            _decoder(experiment, phases.astype(np.uint16), messages[own]),
        )
        verdicts = judge(decoder, np.arange(len(pairs)), none, none)[0]
        if OPERATIONS[experiment.operation].compares:
            verdicts[(parts != scheme.rounded(sums[own])).any(axis=(1, 2))] = REJECTED
        return verdicts

    def attempt(self, batch: Batch, point: Ints, trial: Ints, number: int) -> Ints:
        left, inputs = np.unique(trial, return_inverse=True)
        most = max(min(self._engine.chips_at_once, self._engine.trials_at_once // self._products), 1)
        verdicts = np.full(len(trial), RIGHT, np.uint8)
        for some in pieces(len(left), most):
            owners, own = batch.owners[left[some]], (inputs >= some.start) & (inputs < some.stop)
            alone = Batch(
                batch.keys.take(owners), batch.chips[owners], np.arange(len(owners)), batch.trials[left[some]]
            )
            verdicts[own] = self._verdicts(
                alone, np.column_stack([point[own], inputs[own] - some.start]), number
            )
        return verdicts
