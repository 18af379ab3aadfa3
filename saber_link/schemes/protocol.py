"""Says what a crossbar needs from a workload, and what more the analyses need from a lattice scheme.

A `Workload` draws a matrix to store and inputs to multiply it by, and says how much error each output
tolerates. That is enough to run trials. A `Scheme` is a workload whose product is a decryption. It also has
keys and ciphertexts as bytes, a failure rate of its own, and an encryption that can run on a crossbar.

Outputs are judged by their phases. A phase is a number modulo the workload's modulus, and stands for a 0 in
the lower half of that range and for a 1 in the upper half. The crossbar's error in an output adds to its
phase, and the output is wrong if the phase then stands for the wrong bit.
"""

from functools import cache
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from device_models.array_types import Bools, Floats, Ints
from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.numerics.random_streams import Seeds
from saber_link.schemes.decryption_terms import DecryptionTerms


class Keys(NamedTuple):
    """A batch of what a crossbar stores. For a scheme these are secret keys, with their public keys."""

    operands: Ints
    """The signed polynomials from which the stored matrix is made, shape (keys, rank, degree)."""
    public: tuple[Ints, ...] = ()
    """Whatever else the workload needs to draw inputs. The first axis of each array is the keys."""

    def take(self, indices: Ints) -> "Keys":
        """Return the keys at these indices, which may repeat."""
        return Keys(self.operands[indices], tuple(array[indices] for array in self.public))


class DrawnInputs(NamedTuple):
    """A batch of inputs, with what is needed to judge their outputs. For a scheme these are ciphertexts."""

    operands: Ints
    """The polynomials that drive the crossbar's rows, shape (inputs, rank, degree)."""
    phases: Ints
    """The phase of each output if the crossbar makes no error, shape (inputs, degree)."""


class Workload(Protocol):
    """Anything that multiplies a stored vector of polynomials by inputs, and can judge the outputs.

    Results are cached by a workload's hash and its repr, so a frozen dataclass makes a good one. What it
    draws for a seed must not depend on the rest of the batch.
    """

    def __hash__(self) -> int: ...

    @property
    def operands(self) -> Operands:
        """The sizes of the product."""

    def draw_keys(self, seeds: Seeds) -> Keys:
        """Draw what the crossbar stores, one for each seed.

        A scheme does this as its ``generate_keys`` does, but with random numbers in place of hashes.
        """

    def draw_inputs(self, keys: Keys, messages: Bools, seeds: Seeds) -> DrawnInputs:
        """Draw one input for each key.

        Args:
            keys: What each input will be multiplied by.
            messages: The random bit that each output must stand for, shape (keys, degree). A scheme encrypts
                these. Any other workload puts each phase in its bit's half, as far from that half's ends
                as the output may err.
            seeds: The source of all other randomness, shape (keys,).
        """


class Pass(NamedTuple):
    """Some inner products with an encryption's secret that are rounded alike into the ciphertext."""

    products: int
    """The number of these inner products in one encryption."""
    first_cycle: int
    """The first cycle that drives any row. A narrow input is shifted up, and so starts late."""
    step: int
    """The step of the rounding, to the nearest whole number."""
    gains: tuple[tuple[float, float], ...]
    """Each factor with which a coefficient's error enters the receiver's phases, and how many get it."""


class Encryptions(NamedTuple):
    """A batch of encryptions, as products on a crossbar."""

    secrets: Ints
    """The signed polynomials that the crossbar stores, shape (encryptions, rank, degree)."""
    operands: Ints
    """The polynomials that drive its rows, shape (encryptions, products, rank, degree)."""
    sums: Ints
    """The exact products with all that is added before rounding, shape (encryptions, products, degree)."""


_KEY_SCORES = np.linspace(-30, 30, 601)
"""Keys are sorted into kinds by their noise's variance, in sigmas from the mean. Rare bad keys matter."""


def _bit_error_rate(phases: Floats) -> float:
    """Return the probability that a 0 with this distribution of phases is read as a 1."""
    half = (len(phases) + 1) // 2
    return float(phases[half:].sum())


class OwnNoise(NamedTuple):
    """A scheme's own noise in exact arithmetic, for one kind of trial, whose phases share a distribution."""

    phases: Floats
    """The probability of each phase of a bit that is 0, shape (modulus,)."""
    keys: Floats
    """The probability of each kind of key, or of key and ciphertext. Their sum is that of such a trial."""
    failures: Floats
    """The probability of a wrong message for each of those kinds."""

    @property
    def bit_rate(self) -> float:
        """The probability that one bit of the message is wrong."""
        return _bit_error_rate(self.phases)

    @classmethod
    def of_independent_bits(cls, phases: Floats, bits: int, key_spread: float) -> Self:
        """Return the noise of a scheme whose bits fail independently once the key is given.

        A key whose noise variance is exp(key_spread * z) times the usual one, for a standard normal z, has
        its margin in sigmas multiplied by exp(-key_spread * z / 2). The rates that follow are scaled so that
        their mean is the union bound on the exact bit rate.

        Args:
            phases: The probability of each phase of a bit that is 0, over all keys, shape (modulus,).
            bits: The number of bits in a message.
            key_spread: The relative standard deviation of the noise's variance from key to key.
        """
        bit_rate = _bit_error_rate(phases)
        key_probabilities = softmax(-(_KEY_SCORES**2) / 2)
        margin_factors = np.exp(-key_spread * _KEY_SCORES / 2)
        key_bit_rates = ndtr(ndtri(bit_rate) * margin_factors)
        failures = key_bit_rates * bits * bit_rate / (key_probabilities @ key_bit_rates)
        return cls(phases, key_probabilities, np.minimum(failures, 1))


@runtime_checkable
class Scheme(Workload, Protocol):
    """A public-key encryption scheme, which may be a key encapsulation mechanism (KEM) too.

    As a workload it is its decryption: the crossbar stores the secret key, and ciphertexts drive the rows.
    """

    @property
    def message_bytes(self) -> int:
        """The length of a message."""

    @property
    def is_kem(self) -> bool:
        """Whether it can encapsulate and decapsulate."""

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        """Return the scheme's own noise for each kind of trial.

        A trial's attempts share a key. Unless it ``resends``, they share a ciphertext too.
        """

    @property
    def decryption_terms(self) -> DecryptionTerms:
        """The independent values that make a decryption's operands and phases."""

    # These work on the standard's bytes, one key or ciphertext at a time.

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Return a public and a secret key."""

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Return the ciphertext of a message, with ``coins`` as the randomness."""

    def key_operand(self, secret_key: bytes) -> Ints:
        """Return the signed polynomials that the crossbar stores, shape (rank, degree)."""

    def input_operand(self, ciphertext: bytes) -> Ints:
        """Return the polynomials that drive the crossbar's rows, shape (rank, degree)."""

    # These let a crossbar encrypt.

    @property
    def encryption_operands(self) -> Operands:
        """The sizes of each inner product of an encryption."""

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The inner products of an encryption, in the order in which they are made."""

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        """Draw the encryptions whose ciphertexts ``draw_inputs`` gives for the same arguments."""

    def round_to_ciphertexts(self, sums: Ints) -> Ints:
        """Round encryptions' sums to their ciphertexts. Both have shape (encryptions, products, degree)."""

    def decrypt_to_phases(self, keys: Keys, ciphertexts: Ints) -> Ints:
        """Return the phases that an exact receiver gets from such ciphertexts, shape (keys, degree)."""


@cache
def as_scheme(workload: Workload) -> Scheme:
    """Return the workload as a scheme, for work that needs more than its product.

    Raises:
        ImpossibleDesignError: It is only a workload.
    """
    if not isinstance(workload, Scheme):
        raise ImpossibleDesignError("that workload is not an encryption scheme, and this needs one")
    return workload
