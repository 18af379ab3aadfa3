"""The yardstick for trials: Saber decryptions on an ideal crossbar with read noise, in plain numpy.

One float32 matrix product a decryption, one Gaussian a read, and a new key every ten decryptions.
"""

import time

import numpy as np

N, RANK, ROWS, BIT_SLICES, CYCLES, PER_KEY = 256, 3, 128, 4, 10, 10
TWIST = np.exp(1j * np.pi * np.arange(N) / N)
WEIGHTS = (1 << np.arange(CYCLES))[:, None] * np.array([1, 2, 4, -8])


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    spectrum = (np.fft.fft(left * TWIST) * np.fft.fft(right * TWIST)).sum(axis=-2)
    return np.rint((np.fft.ifft(spectrum) / TWIST).real).astype(np.int64)


def secret(rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(8, 0.5, (RANK, N)) - 4


def program(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells of shape (blocks, rows, planes * lanes), and which columns are flipped."""
    ring = np.concatenate([-key, key], axis=1).astype(np.int8)
    matrix = ring[:, N + np.arange(N) - np.arange(N)[:, None]].reshape(-1, ROWS, 1, N)
    on = (
        (matrix >> np.arange(BIT_SLICES, dtype=np.int8)[:, None] & 1)
        .reshape(-1, ROWS, BIT_SLICES * N)
        .astype(bool)
    )
    flipped = on.sum(axis=1, keepdims=True) > ROWS // 2
    return (on ^ flipped).astype(np.float32), flipped


def failures(trials: int, sigma: float, rng: np.random.Generator) -> int:
    failed = 0
    for trial in range(trials):
        if trial % PER_KEY == 0:
            matrix, key = rng.integers(8192, size=(RANK, RANK, N)), secret(rng)
            public, (cells, flipped) = (multiply(matrix.swapaxes(0, 1), key) + 4) % 8192 >> 3, program(key)
        coins, message = secret(rng), rng.integers(2, size=N)
        operand = (multiply(matrix, coins) + 4) % 8192 >> 3
        rest = (multiply(public, coins) + 4 - 512 * message) % 1024 >> 6
        bits = (operand.reshape(-1, 1, ROWS) >> np.arange(CYCLES)[:, None] & 1).astype(np.float32)
        counts = bits @ cells
        codes = np.rint(counts + sigma * np.sqrt(counts) * rng.standard_normal(counts.shape, np.float32))
        codes = np.where(flipped, bits.sum(axis=2, keepdims=True) - codes, codes).sum(axis=0)
        product = WEIGHTS.ravel() @ codes.reshape(-1, N).astype(np.int64)
        failed += ((product + 228 - (rest << 6)) % 1024 >> 9 != message).any()
    return int(failed)


def seconds_per_trial(trials: int = 1500) -> float:
    start = time.perf_counter()
    rate = failures(trials, 0.022, np.random.default_rng(1)) / trials
    assert 0.19 < rate < 0.29, rate  # It does the whole job: independent models give 0.236.
    return (time.perf_counter() - start) / trials
