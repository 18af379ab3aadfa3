"""Real decryptions on simulated chips, with retries."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from device_models._arrays import Bools, Ints
from saber_link._array_engine import ArrayEngine
from saber_link._chip import Chip
from saber_link._circuits import Circuits
from saber_link._compiler import Design, compile_plan
from saber_link._crc import Crc
from saber_link._plan import Plan
from saber_link._polynomials import rotate
from saber_link._programming import input_bits
from saber_link._scheme import Scheme
from saber_link._tally import Outcome, Tally

Engine = Callable[[Chip, Bools, np.random.Generator], Callable[[], Ints]]
_SEED_BYTES = 32


class _Receiver:
    """A key pair, and the chip that holds its secret half."""

    def __init__(self, experiment: "Experiment", index: int) -> None:
        # Chip number `index` has the same key and draws at every point, whoever computes it and when.
        seeds = np.random.SeedSequence(experiment.seed, spawn_key=(0, index)).spawn(4)
        self._messages, making, self._noise, self.retry_rng = map(np.random.default_rng, seeds)
        self._experiment, self.scheme = experiment, experiment.scheme
        random_bytes = self._messages.bytes
        self._public_key, secret_key = self.scheme.generate_keys(
            random_bytes(_SEED_BYTES), random_bytes(_SEED_BYTES)
        )
        key = self.scheme.key_operand(secret_key)
        banks = zip(experiment.plan.banks, experiment.circuits, strict=True)
        self._chips = [Chip(bank, circuits, key, making) for bank, circuits in banks]

    def encrypt(self, message: bytes, rng: np.random.Generator) -> bytes:
        return self.scheme.encrypt(self._public_key, message, rng.bytes(_SEED_BYTES))

    def apply(self, ciphertext: bytes, power: int = 0) -> Callable[[], bytes]:
        """Drive the rows with a ciphertext times x**power. Each call of the result decrypts it."""
        operand = rotate(self.scheme.input_operand(ciphertext), power)
        reads = [
            (c.bank, self._experiment.engine(c, input_bits(c.bank, operand), self._noise))
            for c in self._chips
        ]

        def decrypt() -> bytes:
            product = np.sum([bank.product.output_map @ read() for bank, read in reads], axis=0)
            return self.scheme.decode(ciphertext, rotate(product, -power) % self._experiment.plan.modulus)

        return decrypt

    def trial(self) -> Outcome:
        crc, policy = self._experiment.crc, POLICIES[self._experiment.policy]
        message = crc.seal(self._messages.bytes(self.scheme.message_bytes))
        attempts = policy(self, message, self.encrypt(message, self._messages))
        for count, decrypted in enumerate(
            itertools.islice(attempts, self._experiment.max_retries + 1), start=1
        ):
            if crc.accepts(decrypted):
                return Outcome(count, accepted=True, correct=decrypted == message)
        return Outcome(self._experiment.max_retries + 1, accepted=False, correct=False)


def _repeat(receiver: _Receiver, message: bytes, ciphertext: bytes) -> Iterator[bytes]:
    decrypt = receiver.apply(ciphertext)
    while True:
        yield decrypt()


def _resend(receiver: _Receiver, message: bytes, ciphertext: bytes) -> Iterator[bytes]:
    while True:
        yield receiver.apply(ciphertext)()
        ciphertext = receiver.encrypt(message, receiver.retry_rng)


def _rotate(receiver: _Receiver, message: bytes, ciphertext: bytes) -> Iterator[bytes]:
    power = 0
    while True:
        yield receiver.apply(ciphertext, power)()
        power = int(receiver.retry_rng.integers(1, 2 * receiver.scheme.operands.degree))


POLICIES = {"repeat": _repeat, "resend": _resend, "rotate": _rotate}


@dataclass(frozen=True)
class Experiment:
    """Its repr names all that determines its results."""

    scheme: Scheme
    design: Design
    circuits: tuple[Circuits, ...]
    """One per bank."""
    seed: int = 1
    decryptions_per_chip: int = 1
    policy: str = "repeat"
    max_retries: int = 3
    crc: Crc = Crc(32)  # noqa: RUF009 (frozen)
    engine: Engine = ArrayEngine

    @cached_property
    def plan(self) -> Plan:
        return compile_plan(self.scheme.operands, self.design)

    def run(self, trials: range) -> Tally:
        """Run these trial numbers, which must start on a new chip. Tallies of adjacent ranges add up."""
        if trials.start % self.decryptions_per_chip:
            raise ValueError(f"trial {trials.start} is not the first on its chip")
        # Freeing one large block teaches glibc to keep memory. Otherwise it hands each chip's arrays back
        # to the kernel, and faulting them in again takes as long as the arithmetic.
        np.empty(31 << 20, dtype=np.uint8)
        tally = Tally.empty(self.max_retries)
        for first in trials[:: self.decryptions_per_chip]:
            receiver = _Receiver(self, first // self.decryptions_per_chip)
            count = min(self.decryptions_per_chip, trials.stop - first)
            tally += Tally.of_chip([receiver.trial() for _ in range(count)], self.max_retries)
        return tally
