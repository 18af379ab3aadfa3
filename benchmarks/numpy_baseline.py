"""The yardstick for trials: Saber decryptions on an ideal crossbar with varying cells, in plain numpy.

It takes float32 matrix products, and one Gaussian for each cell or read. Its SACs have exact weights.
"""

import time
from typing import NamedTuple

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

TWIST = np.exp(1j * np.pi * np.arange(N) / N)
"""Weighting by this makes the FFT's cyclic convolution a product modulo x^N + 1."""
READ_WEIGHTS = (1 << np.arange(CYCLES))[:, None] * np.array([1, 2, 4, -8])
"""This is the significance of a read, of shape (cycles, bit slices)."""
IS_LIVE = (READ_WEIGHTS % P != 0)[:, :, None]
"""A read whose weight is a multiple of the modulus adds nothing but noise, and so is left out."""


class Job(NamedTuple):
    """A design to simulate. Its sigmas are relative ones of an ON cell."""

    readout: str = "column"
    """This is column, sac-basic or sac-all."""
    read_sigma: float = 0.0
    programming_sigma: float = 0.0
    is_lognormal: bool = False
    """This concerns the programming errors. A read's noise is one Gaussian in any case."""
    decryptions_per_chip: int = 1
    """Each chip has a key of its own."""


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


def misprogrammed(cells: np.ndarray, job: Job, rng: np.random.Generator) -> np.ndarray:
    """Return the cells' conductances with their programming errors."""
    if not job.programming_sigma or job.readout == "sac-all":
        return cells
    errors = job.programming_sigma * rng.standard_normal(cells.shape, np.float32)
    return cells * (np.exp(errors - job.programming_sigma**2 / 2) if job.is_lognormal else 1 + errors)


def read_product(
    input_bits: np.ndarray, conductances: np.ndarray, flipped: np.ndarray, job: Job, rng: np.random.Generator
) -> np.ndarray:
    """Return the product as the crossbar computes it, shape (N,). The bits are (blocks, cycles, rows)."""
    currents = input_bits @ conductances
    sigma = job.read_sigma
    if job.readout == "sac-all":  # Each cycle has its own cells, which are read once.
        sigma = float(np.hypot(sigma, job.programming_sigma))
    if sigma:
        currents += sigma * np.sqrt(currents) * rng.standard_normal(currents.shape, np.float32)
    if job.readout == "column":
        currents = np.rint(currents)

    active_rows = input_bits.sum(axis=2, keepdims=True)
    reads = np.where(flipped, active_rows - currents, currents).reshape(-1, CYCLES, BIT_SLICES, N)
    reads *= IS_LIVE
    if job.readout == "sac-basic":
        reads = np.rint(READ_WEIGHTS[0].astype(np.float32) @ reads)
        return READ_WEIGHTS[:, 0] @ reads.sum(axis=0).astype(np.int64)
    product = READ_WEIGHTS.ravel() @ reads.sum(axis=0).reshape(-1, N).astype(float)
    return np.rint(product).astype(np.int64)


def count_failures(trials: int, job: Job, rng: np.random.Generator) -> int:
    """Return how many of so many decryptions fail."""
    failures = 0
    for trial in range(trials):
        if trial % job.decryptions_per_chip == 0:
            matrix = rng.integers(Q, size=(RANK, RANK, N))
            key = draw_secret(rng)
            public_key = rounded_product(matrix.swapaxes(0, 1), key)
            cells, flipped = program(key)
            conductances = misprogrammed(cells, job, rng)

        # Encrypt a random message.
        ephemeral_secret = draw_secret(rng)
        message = rng.integers(2, size=N)
        ciphertext_vector = rounded_product(matrix, ephemeral_secret)
        mask = multiply(public_key, ephemeral_secret)
        masked_message = ((mask + H1 - (P // 2) * message) % P) >> P_TO_T_BITS

        # Multiply the ciphertext by the key on the crossbar.
        input_bits = (ciphertext_vector.reshape(-1, 1, ROWS) >> np.arange(CYCLES)[:, None]) & 1
        product = read_product(input_bits.astype(np.float32), conductances, flipped, job, rng)

        decrypted = ((product + H2 - (masked_message << P_TO_T_BITS)) % P) >> P_TO_MESSAGE_BITS
        if (decrypted != message).any():
            failures += 1
    return failures


def seconds_per_trial(job: Job, trials: int) -> float:
    """Return the time of one decryption."""
    start = time.perf_counter()
    count_failures(trials, job, np.random.default_rng(1))
    return (time.perf_counter() - start) / trials


KNOWN_RATES = {
    Job(read_sigma=0.022): 0.236,
    Job(programming_sigma=0.022): 0.229,
    Job("sac-basic", read_sigma=0.0075): 0.374,
    Job("sac-all", programming_sigma=0.005): 0.242,
}
"""These failure rates are from independent models. See docs/reference.md."""


def check_known_rates(trials: int = 600) -> None:
    """Show that the baseline does the whole job, by holding it to known rates within four standard errors."""
    for job, rate in KNOWN_RATES.items():
        measured = count_failures(trials, job, np.random.default_rng(1)) / trials
        assert abs(measured - rate) < 4 * np.sqrt(rate * (1 - rate) / trials), (job, measured)
