"""The yardstick for trials: Saber decryptions on an ideal crossbar with read noise, in plain numpy.

It takes one float32 matrix product a decryption, one Gaussian a read, and a new key every ten decryptions.
"""

import time

import numpy as np

# These are Saber's parameters. Its polynomials are taken modulo x^N + 1.
N = 256
RANK = 3
Q = 8192
P = 1024
Q_TO_P_BITS = 3
P_TO_T_BITS = 6
P_TO_MESSAGE_BITS = 9
H1 = 4
H2 = 228
"""H1 and H2 are added before a shift, so that it rounds."""

ROWS = 128
BIT_SLICES = 4
"""The key is stored in two's complement, one bit a cell."""
CYCLES = 10
"""The ciphertext enters one bit a cycle."""
DECRYPTIONS_PER_KEY = 10

TWIST = np.exp(1j * np.pi * np.arange(N) / N)
"""Weighting by this makes the FFT's cyclic convolution a product modulo x^N + 1."""
READ_WEIGHTS = (1 << np.arange(CYCLES))[:, None] * np.array([1, 2, 4, -8])
"""This is the significance of a read, of shape (cycles, bit slices)."""


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the inner products of vectors of polynomials, of shape (..., RANK, N)."""
    spectrum = (np.fft.fft(left * TWIST) * np.fft.fft(right * TWIST)).sum(axis=-2)
    return np.rint((np.fft.ifft(spectrum) / TWIST).real).astype(np.int64)


def rounded_product(matrix: np.ndarray, secret: np.ndarray) -> np.ndarray:
    """Return a matrix times a secret vector, rounded from modulus Q to modulus P."""
    return ((multiply(matrix, secret) + H1) % Q) >> Q_TO_P_BITS


def draw_secret(rng: np.random.Generator) -> np.ndarray:
    """Return a vector of polynomials with centred binomial coefficients from -4 to 4."""
    return rng.binomial(8, 0.5, (RANK, N)) - 4


def program(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells, of shape (blocks, rows, bit slices * coefficients), and which columns are flipped."""
    # Entry (i, j) of a polynomial's matrix is its coefficient j - i, negated where that wraps around.
    wrapped_key = np.concatenate([-key, key], axis=1).astype(np.int8)
    matrix = wrapped_key[:, N + np.arange(N) - np.arange(N)[:, None]].reshape(-1, ROWS, 1, N)
    slice_shifts = np.arange(BIT_SLICES, dtype=np.int8)[:, None]
    is_on = ((matrix >> slice_shifts) & 1).reshape(-1, ROWS, BIT_SLICES * N).astype(bool)
    flipped = is_on.sum(axis=1, keepdims=True) > ROWS // 2
    return (is_on ^ flipped).astype(np.float32), flipped


def count_failures(trials: int, read_sigma: float, rng: np.random.Generator) -> int:
    """Return how many decryptions fail when each ON cell's current varies by a relative sigma."""
    failures = 0
    for trial in range(trials):
        if trial % DECRYPTIONS_PER_KEY == 0:
            matrix = rng.integers(Q, size=(RANK, RANK, N))
            key = draw_secret(rng)
            public_key = rounded_product(matrix.swapaxes(0, 1), key)
            cells, flipped = program(key)

        # Encrypt a random message.
        ephemeral_secret = draw_secret(rng)
        message = rng.integers(2, size=N)
        ciphertext_vector = rounded_product(matrix, ephemeral_secret)
        mask = multiply(public_key, ephemeral_secret)
        masked_message = ((mask + H1 - (P // 2) * message) % P) >> P_TO_T_BITS

        # Multiply the ciphertext by the key on the crossbar.
        input_bits = (ciphertext_vector.reshape(-1, 1, ROWS) >> np.arange(CYCLES)[:, None]) & 1
        input_bits = input_bits.astype(np.float32)
        counts = input_bits @ cells
        codes = np.rint(counts + read_sigma * np.sqrt(counts) * rng.standard_normal(counts.shape, np.float32))
        active_rows = input_bits.sum(axis=2, keepdims=True)
        codes = np.where(flipped, active_rows - codes, codes).sum(axis=0)
        product = READ_WEIGHTS.ravel() @ codes.reshape(-1, N).astype(np.int64)

        decrypted = ((product + H2 - (masked_message << P_TO_T_BITS)) % P) >> P_TO_MESSAGE_BITS
        if (decrypted != message).any():
            failures += 1
    return failures


def seconds_per_trial(trials: int = 1500) -> float:
    """Return the time of one decryption at a read sigma of 2.2%."""
    start = time.perf_counter()
    failure_rate = count_failures(trials, 0.022, np.random.default_rng(1)) / trials
    assert 0.19 < failure_rate < 0.29, failure_rate  # It does the whole job: independent models give 0.236.
    return (time.perf_counter() - start) / trials
