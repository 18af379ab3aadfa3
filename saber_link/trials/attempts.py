"""Makes one attempt of some trials on one tile, which either stores a key or encrypts.

Several points may run the same trials. An attempt is asked for as two arrays of equal length: the index of a
point, and the index of a trial in the batch, in rising order of trials. Each such pair gets a verdict.
"""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.chip.experiment import Experiment
from saber_link.engines.bitpack import unpack_words
from saber_link.engines.protocol import Engine
from saber_link.numerics.polynomials import rotate
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.encryption import PendingEncryptions, products_per_encryption
from saber_link.schemes.operations import OPERATIONS, POLICIES
from saber_link.schemes.protocol import Keys, Workload
from saber_link.trials.batches import Batch, SeedPurpose, even_slices, seeds_for
from saber_link.trials.decoding import REJECTED, RIGHT, Decoder, Judgement, judge_known_errors

_WORD_BITS = 64


class _AttemptDraws(NamedTuple):
    """The random choices that make each trial's input in one attempt."""

    messages: Bools
    """The bit that each output must stand for, shape (trials, degree)."""
    coins: Seeds
    """The seeds from which the workload draws."""
    rotations: Ints | None
    """The power of x by which each input is multiplied, or None if inputs are not rotated."""


def _draw_powers(experiment: Experiment, degree: int, trial_numbers: Ints, retry: int) -> Ints:
    """Return each trial's power of x in a retry.

    Since x**(2 * degree) is 1, the powers that change an input run from 1 to 2 * degree - 1.
    """
    retries = range(1, retry + 1) if POLICIES[experiment.policy].distinct else [retry]
    drawn: list[Ints] = []
    for number in retries:
        random_words = seeds_for(experiment, SeedPurpose.ROTATION, trial_numbers, number)
        powers = 1 + (random_words % (2 * degree - 1 - len(drawn))).astype(np.int64)
        # That counts among the powers that are left, so it steps over those taken, from the lowest.
        for taken in np.sort(drawn, axis=0):
            powers += powers >= taken
        drawn.append(powers)
    return drawn[-1]


def _draw_attempt(experiment: Experiment, degree: int, trial_numbers: Ints, retry: int) -> _AttemptDraws:
    """Draw what the retry policy allows to change. A trial's message is the same in every attempt."""
    policy = POLICIES[experiment.policy]
    message_seeds = seeds_for(experiment, SeedPurpose.MESSAGE, trial_numbers)
    messages = unpack_words(words(message_seeds, math.ceil(degree / _WORD_BITS)), degree)

    resends = retry if policy.resends else 0
    coins = seeds_for(experiment, SeedPurpose.COINS, trial_numbers, resends)

    rotations = _draw_powers(experiment, degree, trial_numbers, retry) if policy.rotates and retry else None
    return _AttemptDraws(messages, coins, rotations)


class StoredKeyTile:
    """A tile that is programmed once for each chip and then multiplies inputs, as in a decryption."""

    def __init__(self, experiment: Experiment, workload: Workload, engine: Engine) -> None:
        self._experiment = experiment
        self._workload = workload
        self._engine = engine
        self._divisor = experiment.plan.divisor

    def load(self, keys: Keys, chip_numbers: Ints) -> None:
        """Make these chips and program each with its key."""
        self._engine.program(keys.operands, seeds_for(self._experiment, SeedPurpose.CHIP, chip_numbers))

    def attempt(self, batch: Batch, points: Ints, trials: Ints, retry: int) -> Ints:
        """Return the verdict on each pair of point and trial. The first attempt is retry 0."""
        if retry == 0 or POLICIES[self._experiment.policy].changes_input:
            self._apply_inputs(batch, np.unique(trials), retry)
        inputs = np.searchsorted(self._applied_trials, trials)
        noise_seeds = seeds_for(self._experiment, SeedPurpose.READ_NOISE, batch.trial_numbers[trials], retry)

        judgement = Judgement(self._decoder, inputs, self._divisor)
        errors = self._read(np.column_stack([points, inputs]), noise_seeds, judgement.find_undecided)
        return judgement.verdicts(errors)

    def _apply_inputs(self, batch: Batch, trials: Ints, retry: int) -> None:
        """Draw an input for each of these trials, and drive its chip with it until the next call."""
        experiment = self._experiment
        sizes = self._workload.operands
        chips = batch.chip_of_trial[trials]
        trial_numbers = batch.trial_numbers[trials]

        draws = _draw_attempt(experiment, sizes.degree, trial_numbers, retry)
        operands, phases = self._workload.draw_inputs(batch.keys.take(chips), draws.messages, draws.coins)
        decoder = Decoder.unrotated(phases, draws.messages, experiment.crc_bits, sizes.modulus)
        if draws.rotations is not None:
            operands = rotate(operands, draws.rotations)
            decoder = decoder.rotated(draws.rotations)

        input_seeds = seeds_for(experiment, SeedPurpose.INPUT, trial_numbers, retry)
        self._read = self._engine.apply(chips, operands, input_seeds)
        self._decoder = decoder
        self._applied_trials = trials


class EncryptingTile:
    """A tile that is written with a new secret in each attempt, and multiplies it by several inputs."""

    def __init__(self, experiment: Experiment, workload: Workload, engine: Engine) -> None:
        self._experiment = experiment
        self._workload = workload
        self._engine = engine
        self._divisor = experiment.plan.divisor
        self._products = products_per_encryption(workload)

    def load(self, keys: Keys, chip_numbers: Ints) -> None:
        """Do nothing, since this tile holds no key between attempts."""

    def attempt(self, batch: Batch, points: Ints, trials: Ints, retry: int) -> Ints:
        """Return the verdict on each pair of point and trial. The first attempt is retry 0."""
        distinct_trials, encryptions = np.unique(trials, return_inverse=True)
        # To the engine, each encryption is a chip with an input for each product.
        at_once = min(self._engine.chips_at_once, self._engine.trials_at_once // self._products)

        verdicts = np.full(len(trials), RIGHT, np.uint8)
        for piece in even_slices(len(distinct_trials), max(at_once, 1)):
            sub_batch = batch.with_chip_per_trial(distinct_trials[piece])
            in_piece = (encryptions >= piece.start) & (encryptions < piece.stop)
            sub_trials = encryptions[in_piece] - piece.start
            verdicts[in_piece] = self._encrypt_and_judge(sub_batch, points[in_piece], sub_trials, retry)
        return verdicts

    def _encrypt_and_judge(self, batch: Batch, points: Ints, trials: Ints, retry: int) -> Ints:
        """Return the verdicts for a batch that has a chip for each trial and fits the engine."""
        experiment = self._experiment
        sizes = self._workload.operands
        draws = _draw_attempt(experiment, sizes.degree, batch.trial_numbers, retry)
        pending = PendingEncryptions(self._workload, batch.keys, draws.messages, draws.coins)

        operands = pending.operands
        if draws.rotations is not None:
            operands = rotate(operands, draws.rotations)
        self._write_secrets(batch, pending.secrets, retry)
        errors = self._product_errors(batch, operands, points, trials, retry)
        if draws.rotations is not None:
            errors = rotate(errors, -draws.rotations[trials])

        ciphertexts = pending.ciphertexts(trials, errors)
        phases = pending.received_phases(trials, ciphertexts).astype(np.uint16)
        decoder = Decoder.unrotated(phases, draws.messages[trials], experiment.crc_bits, sizes.modulus)
        # The receiver is exact, and the crossbar's errors are already in its phases.
        no_errors = np.zeros(phases.shape, np.int64)
        verdicts = judge_known_errors(decoder, np.arange(len(trials)), no_errors)
        if OPERATIONS[experiment.operation].compares:
            verdicts[pending.are_altered(trials, ciphertexts)] = REJECTED
        return verdicts

    def _write_secrets(self, batch: Batch, secrets: Ints, retry: int) -> None:
        """Program each trial's secret. A retry keeps the chip, and gets new programming errors."""
        chip_seeds = self._seeds(SeedPurpose.CHIP, batch.chip_numbers, retry=0)
        write_seeds = self._seeds(SeedPurpose.WRITE, batch.trial_numbers, retry)
        self._engine.program(secrets, chip_seeds, write_seeds)

    def _product_errors(self, batch: Batch, operands: Ints, points: Ints, trials: Ints, retry: int) -> Ints:
        """Return the errors of each pair's products, shape (pairs, products, degree).

        ``operands`` has shape (trials of the batch, products, rank, degree).
        """
        _, products, rank, degree = operands.shape
        input_changes = retry if POLICIES[self._experiment.policy].changes_input else 0
        input_seeds = self._seeds(SeedPurpose.INPUT, batch.trial_numbers, input_changes, products)
        chip_of_input = np.repeat(batch.chip_of_trial, products)
        read = self._engine.apply(chip_of_input, operands.reshape(-1, rank, degree), input_seeds)

        inputs = trials[:, None] * products + np.arange(products)
        pairs = np.column_stack([np.repeat(points, products), inputs.ravel()])
        noise_seeds = self._seeds(SeedPurpose.READ_NOISE, batch.trial_numbers[trials], retry, products)
        # Any error may change the ciphertext, so an output is undecided whenever its two bounds differ.
        errors = read(pairs, noise_seeds, np.not_equal)
        return errors.reshape(len(trials), products, degree) // self._divisor

    def _seeds(self, purpose: SeedPurpose, numbers: Ints, retry: int, count: int = 1) -> Seeds:
        """Return ``count`` adjacent seeds for each of the chips or trials with these numbers."""
        seeds = seeds_for(self._experiment, SeedPurpose.ENCRYPTING_TILE, numbers, purpose, retry)
        labels = np.tile(np.arange(count), len(numbers))
        return derive(np.repeat(seeds, count), labels)
