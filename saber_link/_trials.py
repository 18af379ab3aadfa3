"""Real decryptions on simulated chips, with retries."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from device_models._arrays import Bools, Ints
from device_models._cell import Spread
from saber_link._array_engine import ArrayEngine
from saber_link._chip import Chip
from saber_link._circuits import Circuits, ReadNoise
from saber_link._compiler import Design, compile_plan
from saber_link._crc import Crc
from saber_link._plan import Plan
from saber_link._polynomials import rotate
from saber_link._programming import input_bits
from saber_link._scheme import Scheme
from saber_link._tally import Outcome, Tally

Engine = Callable[[Chip, Bools, np.random.Generator], Callable[[ReadNoise, np.random.Generator], Ints]]
Attempt = Callable[[ReadNoise, np.random.Generator], bytes]
_SEED_BYTES = 32
_CHIP, _INPUT, _NOISE = range(3)


@dataclass(frozen=True)
class Experiment:
    """Its repr, with the read noise's, names all that determines its results."""

    scheme: Scheme
    design: Design
    circuits: tuple[Circuits, ...]
    """One per bank."""
    seed: int = 1
    decryptions_per_chip: int = 1
    policy: str = "repeat"
    max_retries: int = 3
    crc_bits: int = 32
    engine: Engine = ArrayEngine

    @property
    def plan(self) -> Plan:
        return compile_plan(self.scheme.operands, self.design)

    def stream(self, purpose: int, number: int) -> np.random.Generator:
        """A chip's or a trial's own random numbers: the same at every point, whoever computes it and when."""
        return np.random.Generator(
            np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=(0, purpose, number)))
        )

    def run(self, trials: range, noises: Sequence[ReadNoise]) -> list[Tally]:
        """A tally for each noise, none of which depends on the others.

        The trial numbers must start on a new chip. Tallies of adjacent ranges add up.
        """
        if trials.start % self.decryptions_per_chip:
            raise ValueError(f"trial {trials.start} is not the first on its chip")
        for circuits, noise in itertools.product(self.circuits, noises):
            spread = circuits.programming + noise.cells + Spread(circuits.faults.drift, circuits.faults.drift)
            circuits.column.check(circuits.cell, spread, self.design.rows, self.design.columns)
        # Freeing one large block teaches glibc to keep memory. Otherwise it hands each chip's arrays back
        # to the kernel, and faulting them in again takes as long as the arithmetic.
        np.empty(31 << 20, dtype=np.uint8)
        tallies = [Tally.empty(self.max_retries)] * len(noises)
        for first in trials[:: self.decryptions_per_chip]:
            receiver = _Receiver(self, first // self.decryptions_per_chip)
            numbers = range(first, min(first + self.decryptions_per_chip, trials.stop))
            outcomes = zip(*(receiver.trial(number, noises) for number in numbers), strict=True)
            tallies = [t + Tally.of_chip(o, self.max_retries) for t, o in zip(tallies, outcomes, strict=True)]
        return tallies


class _Receiver:
    """A key pair, and the chip that holds its secret half."""

    def __init__(self, experiment: Experiment, number: int) -> None:
        self._experiment, self.scheme, rng = experiment, experiment.scheme, experiment.stream(_CHIP, number)
        self._public_key, secret_key = self.scheme.generate_keys(
            rng.bytes(_SEED_BYTES), rng.bytes(_SEED_BYTES)
        )
        key, banks = (
            self.scheme.key_operand(secret_key),
            zip(experiment.plan.banks, experiment.circuits, strict=True),
        )
        self._chips = [Chip(bank, circuits, key, rng) for bank, circuits in banks]

    def encrypt(self, message: bytes, rng: np.random.Generator) -> bytes:
        return self.scheme.encrypt(self._public_key, message, rng.bytes(_SEED_BYTES))

    def apply(self, ciphertext: bytes, rng: np.random.Generator, power: int = 0) -> Attempt:
        """Drive the rows with a ciphertext times x**power. Each call of the result decrypts it."""
        operand = rotate(self.scheme.input_operand(ciphertext), power)
        engine, modulus = self._experiment.engine, self._experiment.plan.modulus
        reads = [(chip.bank, engine(chip, input_bits(chip.bank, operand), rng)) for chip in self._chips]

        def decrypt(noise: ReadNoise, rng: np.random.Generator) -> bytes:
            product = np.add.reduce(
                [np.asarray(b.product.output_map @ read(noise, rng)) for b, read in reads]
            )
            return self.scheme.decode(ciphertext, rotate(product, -power) % modulus)

        return decrypt

    def trial(self, number: int, noises: Sequence[ReadNoise]) -> list[Outcome]:
        experiment, crc = self._experiment, Crc(self._experiment.crc_bits)
        inputs, most = experiment.stream(_INPUT, number), experiment.max_retries + 1
        message = crc.seal(inputs.bytes(self.scheme.message_bytes))
        outcomes = [Outcome(most, accepted=False, correct=False)] * len(noises)
        pending = {index: experiment.stream(_NOISE, number) for index in range(len(noises))}
        attempts = itertools.islice(POLICIES[experiment.policy](self, message, inputs), most)
        for count, attempt in enumerate(attempts, start=1):
            for index, rng in list(pending.items()):
                if crc.accepts(decrypted := attempt(noises[index], rng)):
                    outcomes[index] = Outcome(count, accepted=True, correct=decrypted == message)
                    del pending[index]
            if not pending:
                break
        return outcomes


def _repeat(receiver: _Receiver, message: bytes, rng: np.random.Generator) -> Iterator[Attempt]:
    return itertools.repeat(receiver.apply(receiver.encrypt(message, rng), rng))


def _resend(receiver: _Receiver, message: bytes, rng: np.random.Generator) -> Iterator[Attempt]:
    while True:
        yield receiver.apply(receiver.encrypt(message, rng), rng)


def _rotate(receiver: _Receiver, message: bytes, rng: np.random.Generator) -> Iterator[Attempt]:
    ciphertext, power = receiver.encrypt(message, rng), 0
    while True:
        yield receiver.apply(ciphertext, rng, power)
        power = int(rng.integers(1, 2 * receiver.scheme.operands.degree))


POLICIES = {"repeat": _repeat, "resend": _resend, "rotate": _rotate}
